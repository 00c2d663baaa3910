"""A fresh exact Hessian at every iteration, factorised to full accuracy.

As the textbook Newton method, it takes the minimum-norm step. As the last resort of the other models, it takes the
steps of its certificate, which are not misled by nearly dependent columns or by outliers.
"""

import numpy as np

from ..._objective.factorization import HessianFactorization
from ..._objective.objective import Objective
from ..._objective.protocol import Point, compute_value
from ..._typing import Array
from ..certificate import Certificate, certify, compute_smooth_gradient, select_certificate_entries
from ..duality_gap import compute_relative_gap
from ..gap_checker import GAP_SAFETY_FACTOR
from ..line_search import compute_slope, search_line


class RefinedHessianModel:
    """Implements `HessianModel`."""

    step: Array

    def __init__(self, is_textbook: bool = False, max_probability_decrease: float = np.inf) -> None:
        """The gap is accepted only once a step is within `max_probability_decrease`, a relative change."""
        self.is_textbook = is_textbook
        self.max_probability_decrease = max_probability_decrease
        self.point: Point | None = None
        self.factorization: HessianFactorization | None = None
        self.certificate: Certificate | None = None  # at `point`, once it has been computed
        self.tol = 0.0
        self.ignores_slopes = False

    def update(self, objective: Objective, lam: float, point: Point, last_decrease: float) -> bool:
        if point is self.point:
            return True
        mask = select_certificate_entries(objective, lam, point)
        if not (self.is_textbook or objective.estimate_factorization_cost(mask) < np.inf):
            return False
        self.point = point
        self.certificate = None
        self.ignores_slopes = False
        if not (objective.is_quadratic and self.factorization and np.array_equal(mask, self.factorization.mask)):
            self.factorization = None  # its memory is released first
            self.factorization = HessianFactorization(objective, lam, point.samples, mask)
        return True

    def compute_step(self, objective: Objective, lam: float, point: Point, tol: float) -> None:
        assert self.factorization is not None
        self.tol = tol
        if self.is_textbook:
            gradient = compute_smooth_gradient(objective, lam, point)
            self.step = -self.factorization.solve_min_norm(gradient, is_euclidean=objective.penalty.is_zero)
            return
        steps = self._get_certificate(lam, point).steps
        self.step = steps[0]
        if self.ignores_slopes:
            self.step = _select_by_value(objective, lam, point, steps[:1] + steps[1:][-1:])
        elif len(steps) > 1 and self._get_certificate(lam, point).absolute_gap > tol * compute_value(point, lam):
            self.step = _select_by_line_search(objective, lam, point, (steps[0], steps[-1]))

    def compute_duality_gap(self, objective: Objective, lam: float, point: Point, tol: float) -> float:
        certificate = self._get_certificate(lam, point)
        value = compute_value(point, lam)
        if self.is_textbook and compute_relative_gap(objective, point, value, certificate.absolute_gap) > tol:
            decrease = abs(compute_slope(objective.penalty, lam, point.theta, point.gradient, self.step)) / 2
            if compute_relative_gap(objective, point, value, GAP_SAFETY_FACTOR * decrease) <= tol:
                return np.inf  # the textbook step overlooks a decrease
        return (
            min(certificate.absolute_gap, value)
            if certificate.max_probability_decrease <= self.max_probability_decrease
            else value
        )

    def recover(self, objective: Objective, lam: float, point: Point) -> bool:
        if not self.tol or self.ignores_slopes:
            return False
        self.ignores_slopes = not self.is_textbook
        self.is_textbook = False
        return True

    def _get_certificate(self, lam: float, point: Point) -> Certificate:
        assert self.factorization is not None
        if self.certificate is None:
            max_masked_loss = max(self.tol, self.tol**0.5) * compute_value(point, lam)
            self.certificate = certify(lam, point, self.factorization, max_masked_loss)
        return self.certificate


def _select_by_line_search(objective: Objective, lam: float, point: Point, steps: tuple[Array, ...]) -> Array:
    """Return the step, shortened as needed, that gives the lowest objective."""
    ends = []
    for step in steps:
        slope = compute_slope(objective.penalty, lam, point.theta, point.gradient, step)
        ends.append(search_line(objective, lam, point, step, slope, 0.0)[0])
    lowest = min(ends, key=lambda end: compute_value(end, lam))
    return steps[0] if lowest is point else lowest.theta - point.theta


def _select_by_value(objective: Objective, lam: float, point: Point, steps: tuple[Array, ...]) -> Array:
    """Return the best of the steps at lengths 1, ½, ¼, …

    This is for a slope that misleads: the rounding error of one sample with huge values can dominate the gradient.
    """
    candidates = np.array([0.5**halvings * step for step in steps for halvings in range(20)])
    thetas = objective.penalty.project(point.theta + candidates)
    values = objective.compute_values(np.full(len(thetas), lam), thetas)
    return candidates[np.nan_to_num(values, nan=np.inf).argmin()]
