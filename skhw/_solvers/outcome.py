"""What any solver returns."""

from dataclasses import dataclass, field
from typing import Any

import numpy as np

from .._objective.factorization import HessianFactorization
from .._objective.objective import Objective
from .._objective.protocol import Point
from .._typing import Array
from .certificate import Certificate
from .gap_checker import GapChecker
from .newton import Status


@dataclass(slots=True)
class Outcome:
    theta: Array
    status: Status
    n_iter: int
    loss: float
    error: float
    gap: float = np.inf  # relative
    is_bound: bool = True  # or an estimate
    strategies: list[str] = field(default_factory=list)  # in the order of their use
    has_optimum: bool = False  # the dual point has shown that the classes are not separated
    point: Point | None = None  # at θ, if the objective's own `evaluate` has computed it
    certificate: Certificate | None = None  # the last one that found a dual point, at θ or before
    checker: GapChecker | None = None
    decrease: float = np.nan  # that the solver predicts is left
    factorization: HessianFactorization | None = None
    sgd_state: Any = None  # an `SGDState`

    def find_factorization(self, objective: Objective) -> HessianFactorization | None:
        """Return the factorised Hessian of all parameters at θ, if it has been computed."""
        certificate = self.certificate
        if self.factorization is None and certificate and certificate.point is self.point:
            is_complete = np.array_equal(certificate.factorization.mask, objective.parameter_mask)
            self.factorization = certificate.factorization if is_complete and len(certificate.steps) == 1 else None
        return self.factorization

    def get_factorization(self, objective: Objective) -> HessianFactorization:
        """Return the same for an unpenalised objective, and compute it if necessary."""
        factorization = self.find_factorization(objective)
        if factorization is None:
            predictor = self.point.samples if self.point and objective.is_convex else None
            predictor = predictor or objective.make_predictor(self.theta)
            factorization = self.factorization = HessianFactorization(
                objective, 0.0, predictor, objective.parameter_mask
            )
        return factorization

    def get_point(self, objective: Objective) -> Point:
        if self.point is None or self.point.samples is None:
            self.point = objective.evaluate(self.theta)
        return self.point
