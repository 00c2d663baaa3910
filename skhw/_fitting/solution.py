"""The result of a fit, in the user's terms."""

from typing import NamedTuple

import numpy as np

from .._objective.objective import Objective
from .._solvers.newton import Status
from .._solvers.outcome import Outcome
from .._solvers.separation import Separation
from .._typing import Array


class Solution(NamedTuple):
    theta: Array
    history: dict[str, Array]
    objective: Objective
    outcome: Outcome  # in the solver's coordinates
    status: Status | None = None  # None if the fit had no tol, or a callback stopped it
    gap: float = np.inf  # (J − J*) / J*
    is_bound: bool = False  # or an estimate
    absolute_gap: float = np.inf  # J − J*
    separation: Separation | None = None
    separated_mask: Array | None = None  # the columns of θ that cause it

    @property
    def is_complete_separation(self) -> bool:
        return bool(self.separation and self.separation.is_complete)


def merge_targets(solutions: list[Solution]) -> Solution:
    """Each target is a separate problem. In the history, one that has converged keeps its last values."""
    if len(solutions) == 1:
        return solutions[0]
    n_iter = max(solution.outcome.n_iter for solution in solutions)
    history: dict[str, Array] = {"iteration": np.arange(n_iter + 1)}
    for name in list(solutions[0].history)[1:]:
        columns = [np.pad(each.history[name], (0, n_iter - each.outcome.n_iter), "edge") for each in solutions]
        history[name] = (np.mean if "error" in name else np.sum)(columns, axis=0)
    worst = max(solutions, key=lambda solution: solution.gap)
    worst.outcome.n_iter = n_iter
    return worst._replace(
        theta=np.concatenate([solution.theta for solution in solutions]),
        history=history,
        is_bound=all(solution.is_bound for solution in solutions),
        absolute_gap=sum(solution.absolute_gap for solution in solutions),
    )
