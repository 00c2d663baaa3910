"""The loop that draws iterates from a first-order solver until the gap is within `tol`."""

from collections.abc import Iterator

import numpy as np

from ..._objective.objective import Objective
from ..._objective.protocol import compute_value
from ..duality_gap import compute_relative_gap, is_separated
from ..gap_checker import GapChecker
from ..history import History
from ..newton import Status, StoppingRule
from ..outcome import Outcome
from .iterate import Iterate, SGDState


def run_iterations(
    objective: Objective,
    lam: float,
    iterates: Iterator[Iterate],
    rule: StoppingRule,
    history: History,
    can_fall_back: bool = False,
    stops_on_separation: bool = False,
) -> tuple[Outcome, SGDState | None]:
    """Return the outcome, and the state of SGD.

    If `can_fall_back`, the run ends with NEEDS_NEW_MODEL once Newton's method would evidently do better. If
    `stops_on_separation`, it ends once the classes are separated, since the coefficients would only grow after that.
    """
    checker = GapChecker(objective, lam)
    status = Status.MAX_ITER_REACHED
    n_iter = -1
    gap = np.inf
    for iterate in iterates:
        point = iterate.point
        history.append(lam, point, iterate.label, iterate.ends_iteration)
        if not iterate.ends_iteration:
            continue
        n_iter += 1
        value = compute_value(point, lam)
        checker.add_iteration(value - iterate.excess, iterate.work if rule.tol else 0.0)
        decrease = iterate.decrease + iterate.excess
        if rule.tol:
            absolute_gap = checker.get_known_gap(point)
            if compute_relative_gap(objective, point, value, decrease) <= rule.tol:
                point = objective.evaluate(point.theta) if point.samples is None else point
                absolute_gap = checker.compute_gap(point, decrease, rule.tol)
            gap = compute_relative_gap(objective, point, value, absolute_gap)
            if gap <= rule.tol or (stops_on_separation and is_separated(objective, point)):
                status = Status.CONVERGED
                break
        if n_iter == rule.max_iter or history.is_stopped:
            break
        if can_fall_back and rule.tol and (checker.has_missed_decrease or _has_outlasted_newton(objective, checker)):
            status = Status.NEEDS_NEW_MODEL
            break
    outcome = Outcome(point.theta, status, n_iter, point.loss, point.error, gap, checker.is_bound)
    outcome.point = point
    outcome.checker = checker
    outcome.certificate = checker.certificate
    outcome.decrease = decrease
    return outcome, iterate.sgd_state


def _has_outlasted_newton(objective: Objective, checker: GapChecker) -> bool:
    """Newton's method rarely needs 25 iterations, each with a factorisation or else with ten steps of L-BFGS."""
    newton_iterations = 25
    if len(checker.values) < newton_iterations:
        return False
    step_cost = min(objective.estimate_factorization_cost(objective.parameter_mask), 10 * objective.pass_cost)
    return checker.work > newton_iterations * (step_cost + 3 * objective.pass_cost)
