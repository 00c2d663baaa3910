"""Gradient descent: with a fixed step size, θ ← θ − η ∇J(θ), or by L-BFGS."""

from collections.abc import Iterator

import numpy as np

from ..._losses import center_across_classes
from ..._objective.objective import Objective
from ..._typing import Array
from ..certificate import compute_smooth_gradient
from ..hessian_models.quasi_newton import QuasiNewtonModel
from ..history import NO_HISTORY
from ..newton import Status, StoppingRule, minimize
from ..strategy import make_update_policy
from .iterate import Iterate, estimate_decrease


def iterate_gradient_descent(
    step_size: float, predicts_decrease: bool, objective: Objective, lam: float, theta: Array
) -> Iterator[Iterate]:
    while True:
        point = objective.evaluate(theta)
        decrease = estimate_decrease(objective, lam, point) if predicts_decrease else np.nan
        yield Iterate(point, decrease, objective.pass_cost)
        theta = theta - step_size * compute_smooth_gradient(objective, lam, point)


def make_lbfgs_model(objective: Objective) -> QuasiNewtonModel:
    """Return L-BFGS in standardised coordinates, which changes to whitened ones if it converges slowly."""
    return QuasiNewtonModel(objective, make_update_policy(objective, is_first_order=True), is_first_order=True)


def iterate_lbfgs(objective: Objective, lam: float, theta: Array) -> Iterator[Iterate]:
    """Run the Newton loop one iteration at a time, for a caller that averages the iterates."""
    model = make_lbfgs_model(objective)
    point = objective.evaluate(center_across_classes(objective.loss_function, theta))
    yield Iterate(point, np.inf, objective.pass_cost)
    while True:
        point, result = minimize(objective, model, NO_HISTORY, point, lam, StoppingRule(1, 0.0))
        yield Iterate(point, model.decreases[-1] if model.decreases else 0.0, model.policy.iteration_cost)
        if result.status != Status.MAX_ITER_REACHED:
            return
