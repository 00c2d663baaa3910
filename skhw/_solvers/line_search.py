"""A line search that takes the full step unless the objective fails to decrease.

A saturated sample adds no curvature to the Hessian, but its loss increases abruptly once a step reverses its sign. If a
shortened step stopped well before that, the next one would be just as bad. So a shortened step continues until the
slope has begun to flatten.
"""

import math
from typing import NamedTuple

from .._compile import kernel, subroutine
from .._objective.protocol import NewtonObjective, Point, compute_value
from .._penalties import Penalty
from .._typing import Array


class _Trial(NamedTuple):
    length: float
    change: float  # of the objective
    slope: float


@kernel
def compute_slope(penalty: Penalty, lam: float, theta: Array, gradient: Array, step: Array) -> float:
    """Return the change of the objective over the step if its smooth part were linear."""
    slope = lam * penalty.compute_slope(theta, step)
    for k in range(step.shape[0]):
        for j in range(step.shape[1]):
            slope += gradient[k, j] * step[k, j]
    return slope


@subroutine
def search_line(
    objective: NewtonObjective, lam: float, start: Point, step: Array, slope: float, min_decrease: float
) -> tuple[Point, bool]:
    """Search along `step`, from length 1, for a point that satisfies the Armijo condition.

    A shortened step also aims at the Wolfe curvature condition. Return the point and True, or `start` and False if no
    length is accepted or the predicted decrease is at most `min_decrease`.
    """
    armijo_constant = 1e-4
    wolfe_constant = 0.9
    max_trials = 40
    value = compute_value(start, lam)
    low = _Trial(0.0, 0.0, slope)  # the bracket: `low` is acceptable, and `high` is not
    high = _Trial(math.inf, math.inf, math.inf)
    length = 1.0
    for trial_index in range(max_trials):
        if not abs(slope) * length > min_decrease:
            break
        point = objective.evaluate_step(start, step, length)
        change = compute_value(point, lam) - value
        is_accepted = change < 0 and change <= armijo_constant * length * slope
        if is_accepted and trial_index == 0:
            return point, True
        if slope > 0:
            break
        slope_change = _compute_slope_change(objective.penalty, lam * length, start.gradient, point.gradient, step)
        trial = _Trial(length, change, slope + slope_change)
        errors = objective.estimate_rounding_errors(start)
        if not is_accepted and max(change, -slope * length) <= errors.value:
            if -slope <= errors.prediction**2:
                break
            is_accepted = trial.slope < -0.5 * slope  # the values are below the rounding error, but the slopes are not
        if is_accepted and (trial_index == 0 or trial.slope > wolfe_constant * slope):
            return point, True
        if is_accepted:
            low = trial
        else:
            high = trial
        length = _intersect_tangents(low, high) if low.length else high.length * _minimize_cubic(low, high)
    if low.length:
        return objective.evaluate_step(start, step, low.length), True
    return start, False


@kernel
def _compute_slope_change(penalty: Penalty, ridge_factor: float, before: Array, after: Array, step: Array) -> float:
    """`before` and `after` are the loss's gradients, and `ridge_factor` is λ times the step length."""
    change = 0.0
    for k in range(step.shape[0]):
        for j in range(step.shape[1]):
            change += (after[k, j] - before[k, j] + ridge_factor * penalty.ridge[j] * step[k, j]) * step[k, j]
    return change


@subroutine
def _minimize_cubic(start: _Trial, end: _Trial) -> float:
    """Return the minimiser of the interpolating cubic (Nocedal & Wright, eq. 3.59), as a fraction in [0.01, 0.6]."""
    start_slope = start.slope * end.length
    end_slope = end.slope * end.length
    d1 = start_slope + end_slope - 3 * end.change
    discriminant = d1 * d1 - start_slope * end_slope
    if not (end_slope > 0 and discriminant < math.inf):  # after an overflow, or at a kink of the penalty
        return 0.5 if end.change < -start_slope else 0.01
    d2 = math.sqrt(discriminant)
    return min(max(1 - (end_slope + d2 - d1) / (end_slope - start_slope + 2 * d2), 0.01), 0.6)


@subroutine
def _intersect_tangents(low: _Trial, high: _Trial) -> float:
    """The tangents meet where the curvature increases abruptly. If that is outside the bracket, bisect it."""
    width = high.length - low.length
    slope_change = high.slope - low.slope
    fraction = (high.slope * width - (high.change - low.change)) / (slope_change * width) if slope_change > 0 else 0.5
    return low.length + width * (fraction if 1e-3 < fraction < 1 - 1e-9 else 0.5)
