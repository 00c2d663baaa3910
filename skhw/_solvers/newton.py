"""The proximal Newton method (Lee, Sun & Saunders, 2014), for every loss, penalty and kind of data.

An iteration minimises a quadratic model of the loss plus the penalty, and searches along the step to that minimum. The
loop ends when a duality gap proves that the objective is within `tol` of its optimum. Least squares is the case of a
constant Hessian, and a path is the same loop started from an extrapolation of the previous solutions.

All work on arrays is in the methods of `objective` and `model`. So these functions run interpreted, with any
implementation of the two, or compiled as a whole by `follow_path_compiled`.
"""

import math
from enum import IntEnum
from typing import NamedTuple

import numpy as np

from .._compile import compiled_class, kernel, subroutine
from .._objective.protocol import NewtonObjective, Point, compute_value, copy_matrix
from .._penalties import Penalty
from .._precision import EPS
from .._typing import Array
from .duality_gap import compute_relative_gap, is_separated
from .hessian_models.protocol import HessianModel
from .history import Recorder
from .line_search import compute_slope, search_line


class Status(IntEnum):
    CONVERGED = 0
    MAX_ITER_REACHED = 1
    STALLED = 2  # the model allows no further progress
    NEEDS_NEW_MODEL = 3  # the working set or the cost has outgrown what the model was chosen for


class StoppingRule(NamedTuple):
    max_iter: int
    tol: float  # on the relative duality gap. With 0, the gap is never computed.
    target_gap: float = math.inf  # the loop continues to this smaller gap for as long as it converges fast


class LoopResult(NamedTuple):
    status: Status
    n_iter: int
    gap: float  # relative
    loss: float
    error: float


@subroutine
def minimize(
    objective: NewtonObjective, model: HessianModel, history: Recorder, point: Point, lam: float, rule: StoppingRule
) -> tuple[Point, LoopResult]:
    """Minimise the objective at one λ, starting from `point`."""
    fast_convergence_ratio = 0.3  # along a separating direction, Newton's method has the ratio 1 / e
    max_stalled_iterations = 5
    n_iter = stalled_iterations = 0
    last_decrease = 0.0  # relative, as the last step predicted it. 0 tells the model that this λ is new.
    least_decrease = np.inf
    history.record(0, lam, point)
    while True:
        value = compute_value(point, lam)
        # No loss is negative, so the value itself bounds the gap.
        gap = compute_relative_gap(objective, point, value, value + objective.estimate_rounding_errors(point).value)
        if gap <= rule.tol:
            status = Status.CONVERGED
            break
        if (n_iter == rule.max_iter and not rule.tol) or history.should_stop():
            status = Status.MAX_ITER_REACHED
            break

        if not model.update(objective, lam, point, last_decrease):
            status = Status.NEEDS_NEW_MODEL
            break
        model.compute_step(objective, lam, point, rule.tol)
        slope = compute_slope(objective.penalty, lam, point.theta, point.gradient, model.step)
        decrease = compute_relative_gap(objective, point, value, abs(slope) / 2)

        # `target_gap` only defers the computation of the gap, which is always compared with `tol`.
        is_converging_fast = n_iter == 0 or decrease < fast_convergence_ratio * last_decrease
        threshold = min(rule.tol, rule.target_gap) if is_converging_fast and n_iter < rule.max_iter else rule.tol
        is_feasible = True
        if rule.tol and decrease <= threshold and not is_separated(objective, point):
            absolute_gap = model.compute_duality_gap(objective, lam, point, rule.tol)
            gap = min(gap, compute_relative_gap(objective, point, value, absolute_gap))
            is_feasible = absolute_gap < np.inf
            if gap <= rule.tol:
                status = Status.CONVERGED
                break
        if n_iter == rule.max_iter:
            status = Status.MAX_ITER_REACHED
            break

        # Near the optimum, a step can shrink the gap although its decrease is below the rounding error of the value.
        if decrease < EPS and not decrease < least_decrease / 2:
            stalled_iterations += 1
        least_decrease = min(least_decrease, decrease)
        has_moved = False
        if is_feasible and stalled_iterations < max_stalled_iterations:
            min_decrease = 0.0 if rule.tol else EPS * value
            point, has_moved = search_line(objective, lam, point, model.step, slope, min_decrease)
        if has_moved:
            n_iter += 1
            last_decrease = decrease
            history.record(n_iter, lam, point)
        elif not model.recover(objective, lam, point):
            status = Status.STALLED
            break
    return point, LoopResult(status, n_iter, gap, point.loss, point.error)


@compiled_class
class PathState(NamedTuple):
    """The last three solutions, oldest first, and then space for their extrapolation."""

    thetas: Array
    gradients: Array
    lams: Array  # of the three, with 0 for a missing one


_EMPTY_PATH_STATE = PathState(np.zeros((0, 0, 0)), np.zeros((0, 0, 0)), np.zeros(3))


def allocate_path_state(shape: tuple[int, ...], n_lams: int) -> PathState:
    if n_lams == 1:
        return _EMPTY_PATH_STATE
    arrays = np.zeros((2, 4, *shape))
    return PathState(arrays[0], arrays[1], np.zeros(3))


@subroutine
def follow_path(
    objective: NewtonObjective,
    model: HessianModel,
    history: Recorder,
    path: PathState,
    rule: StoppingRule,
    point: Point,
    lams: Array,
    thetas: Array,
    gaps: Array,
) -> tuple[Point, LoopResult, int]:
    """Solve for decreasing `lams` until one fails to converge. Return the last point and result, and their index.

    `thetas` and `gaps` receive the solutions.
    """
    index = 0
    while True:
        lam = lams[index]
        if path.lams[2] > lam and rule.max_iter:
            point = _predict_solution(objective, model, path, point, lam, rule.tol)
        point, result = minimize(objective, model, history, point, lam, rule)
        gaps[index] = result.gap
        copy_matrix(point.theta, thetas[index])
        if result.status == Status.CONVERGED and len(path.thetas):
            _append_solution(path, lam, point.theta, point.gradient)
        if result.status != Status.CONVERGED or index == len(lams) - 1:
            return point, result, index
        index += 1


@kernel
def follow_path_compiled(
    objective: NewtonObjective,
    model: HessianModel,
    history: Recorder,
    path: PathState,
    rule: StoppingRule,
    start: Array,
    lams: Array,
    thetas: Array,
    gaps: Array,
) -> tuple[int, int, float, float, float, int]:
    """Return the fields of the result and then its index, as plain numbers."""
    _, result, index = follow_path(objective, model, history, path, rule, objective.evaluate(start), lams, thetas, gaps)
    return result.status.value, result.n_iter, result.gap, result.loss, result.error, index


@subroutine
def _predict_solution(
    objective: NewtonObjective, model: HessianModel, path: PathState, last: Point, lam: float, tol: float
) -> Point:
    """Take one step from the extrapolated θ and gradient, without a pass. The result is often within `tol` already.

    The model's error varies smoothly along the path, so the extrapolation cancels most of it.
    """
    _extrapolate_solutions(objective.penalty, objective.is_quadratic, path, lam)
    theta = path.thetas[3]
    penalty = objective.penalty.compute_value(theta)
    guess = Point(theta, path.gradients[3], last.loss, penalty, last.error, last.curvatures, last.samples)
    if not model.update(objective, lam, guess, 0.0):
        return last
    model.compute_step(objective, lam, guess, tol)
    predicted = objective.evaluate_step(guess, model.step, 1.0)
    return predicted if compute_value(predicted, lam) <= compute_value(last, lam) else last


@kernel
def _extrapolate_solutions(penalty: Penalty, is_quadratic: bool, path: PathState, lam: float) -> None:
    """Lagrange extrapolation in log λ, or in λ for a quadratic loss, whose L1 path is piecewise linear."""
    new, middle, old = path.lams[2], path.lams[1], path.lams[0]
    if is_quadratic:
        new, middle, old = new - lam, middle - lam, 0.0
    else:
        new, middle, old = math.log(new / lam), math.log(middle / lam), math.log(old / lam)
    # A node counts only if its distance from the next is at least half the distance of the extrapolation.
    middle_weight = old_weight = 0.0
    if middle - new > new / 2:
        middle_weight = new / (new - middle)
        if old - middle > new / 2:
            middle_weight *= old / (old - middle)
            old_weight = new * middle / ((new - old) * (middle - old))
    thetas = path.thetas
    gradients = path.gradients
    for k in range(thetas.shape[1]):
        for j in range(thetas.shape[2]):
            last = thetas[2, k, j]
            change = middle_weight * (thetas[1, k, j] - last) + old_weight * (thetas[0, k, j] - last)
            thetas[3, k, j] = penalty.add_step(j, last, change)
            last = gradients[2, k, j]
            change = middle_weight * (gradients[1, k, j] - last) + old_weight * (gradients[0, k, j] - last)
            gradients[3, k, j] = last + change


@kernel
def _append_solution(path: PathState, lam: float, theta: Array, gradient: Array) -> None:
    for age in range(3):
        path.lams[age] = path.lams[age + 1] if age < 2 else lam
        copy_matrix(path.thetas[age + 1] if age < 2 else theta, path.thetas[age])
        copy_matrix(path.gradients[age + 1] if age < 2 else gradient, path.gradients[age])
