"""Polyak averaging: report the mean of θ_1 … θ_t in place of θ_t."""

import itertools
from collections.abc import Iterator

from ..._objective.objective import Objective
from ..._objective.protocol import compute_value
from ..._typing import Array
from .iterate import Iterate, IterateGenerator


def average_iterates(solver: IterateGenerator, objective: Objective, lam: float, theta: Array) -> Iterator[Iterate]:
    iterates = solver(objective, lam, theta)
    iterate = next(iterates)
    mean = iterate.point.theta
    for count in itertools.count():
        if count:
            iterate = next(iterates, iterate)  # the mean still changes after the solver has converged
        state = iterate.sgd_state
        if state and state.iterate_sum is not None and state.update_count:  # SGD does not yield all its iterates
            mean = state.iterate_sum / state.update_count
        else:
            mean = mean + (iterate.point.theta - mean) / max(count, 1)
        point = objective.evaluate_without_gradient(mean)
        excess = max(compute_value(point, lam) - compute_value(iterate.point, lam), 0)
        yield iterate._replace(point=point, excess=excess, work=iterate.work + objective.pass_cost)
