"""Default grids of λ, from the null model to one that is nearly unpenalised."""

import numpy as np

from .._objective.objective import Objective
from .._penalties.pieces import find_l1_slopes
from .._typing import Array
from .path import fit_null_model
from .problem import Problem


def make_grid(problem: Problem, count: int, min_ratio: float | None) -> Array:
    objective = problem.objectives[0]
    if not objective.penalty.ridge.any() or _get_l1_slopes(objective).any():
        return _make_geometric_grid(compute_lambda_max(problem), min_ratio or 1e-3, count)
    halving_lams = _compute_halving_lams(objective)
    largest = 100 * halving_lams.max()
    min_ratio = min_ratio or 1e-4 * np.median(halving_lams) / largest
    return problem.objective_scale * _make_geometric_grid(largest, min_ratio, count)


def compute_grid_lower_bound(problem: Problem, largest: float) -> float:
    """Return the λ that shrinks even the column of least variance by only 1%, for a grid that starts at `largest`."""
    objective = problem.objectives[0]
    lams = [problem.objective_scale * _compute_halving_lams(objective).min()] if objective.penalty.ridge.any() else []
    l1 = _get_l1_slopes(objective)
    has_l1 = objective.trainable_mask & (l1 > 0)
    if has_l1.any():
        relative_scales = np.sqrt(objective.mean_squares[has_l1]) / l1[has_l1]
        lams.append(largest * relative_scales.min() / relative_scales.max())
    return 1e-2 * min(lams, default=np.inf)


def compute_lambda_max(problem: Problem) -> float:
    """Return the smallest λ at which every penalised coefficient is 0."""
    lam_max = 0.0
    for target, objective in enumerate(problem.objectives):
        if not objective.penalty.is_zero:
            gradient = objective.compute_gradient(fit_null_model(problem, target))
            lam_max = max(lam_max, objective.penalty.compute_lam_max(gradient))
    return problem.objective_scale * lam_max


def _get_l1_slopes(objective: Objective) -> Array:
    return find_l1_slopes(objective.penalty, np.arange(len(objective.trainable_mask)))


def _compute_halving_lams(objective: Objective) -> Array:
    """A ridge has no λ_max. It halves an uncorrelated column's coefficient where it equals that column's curvature."""
    has_ridge = objective.trainable_mask & (objective.penalty.ridge > 0)
    curvatures = objective.mean_squares[has_ridge] * objective.loss_function.max_second_derivative
    return curvatures / objective.penalty.ridge[has_ridge] if has_ridge.any() else np.ones(1)


def _make_geometric_grid(largest: float, min_ratio: float, count: int) -> Array:
    """If no λ changes the model, `largest` is 0 and any grid will do."""
    return (largest or 1.0) * min_ratio ** (np.arange(count) / max(count - 1, 1))
