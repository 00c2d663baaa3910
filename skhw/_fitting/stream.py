"""The state that SGD carries from one call of `partial_fit` to the next, in the user's coordinates."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

import numpy as np

from .._execution.shards import Data, Shard
from .._finite import NonFiniteError
from .._losses import Loss, allocate_totals
from .._matrices.moments import Moments
from .._solvers.first_order.iterate import SGDState
from .._solvers.stochastic.epochs import BatchConfig
from .._solvers.stochastic.online import FTRLConfig, FTRLState
from .._typing import Array
from .model_config import ModelConfig
from .problem import Problem
from .setup import check_class_count, make_problem
from .solution import Solution
from .solver_config import SolverConfig

# A single sample needs no shuffling, and creating a generator takes longer than the update for that sample.
_placeholder_rng = np.random.default_rng(0)


@dataclass(frozen=True)
class PartialFitConfig:
    """The estimator parameters that control one call of `partial_fit`."""

    loss_function: Loss
    model: ModelConfig
    lam: float
    batches: BatchConfig
    is_averaged: bool

    def to_ftrl_config(self) -> FTRLConfig:
        l1_ratio = float(self.model.l1_ratio)
        # With an exponent of 2, early iterates soon have negligible weight in the average, and little noise remains.
        averaging_exponent = 0.0 if self.is_averaged else 2.0
        return FTRLConfig(
            self.loss_function,
            l1=self.lam * l1_ratio,
            l2=self.lam * (1 - l1_ratio),
            fit_intercept=bool(self.model.fit_intercept),
            averaging_exponent=averaging_exponent,
        )


@dataclass(frozen=True)
class Stream:
    """Estimators pickle `vars(stream)`, so fields hold only numbers and arrays, and renaming one needs a migration."""

    updates: int = 0
    n_rows: float = 0
    weight_totals: tuple[float, float] = (0, 0)  # the count and total weight of the samples whose weights are known
    sgd_state: tuple[Array, Array | None] | None = None  # for a fixed step size: θ, and the iterate sum if averaging
    column_statistics: Array | None = None  # from `fit`: the density, mean and variance of each column
    learner: dict[str, Any] | None = None  # the fields of an `FTRLState`

    @classmethod
    def from_fit(cls, problem: Problem, solution: Solution, updates: int, has_all_classes: bool) -> Stream:
        """Return the state after `fit`. The solver's θ has the shape of the model's only if `has_all_classes`."""
        data = problem.objectives[0].data
        coordinates = problem.coordinates
        last_state = solution.outcome.sgd_state
        column_statistics = None
        sgd_state = None
        if problem.moments:
            column_statistics = coordinates.expand_to_all_features(_compute_column_statistics(data, problem.moments))
        elif last_state and has_all_classes:
            iterate_sum = None if last_state.iterate_sum is None else coordinates.decode(last_state.iterate_sum)
            sgd_state = (coordinates.decode(last_state.theta), iterate_sum)
        return cls(updates, data.costs.n_rows, (data.costs.n_rows, data.weight), sgd_state, column_statistics)

    def run_sgd_epoch(
        self, theta: Array, data: Data, config: PartialFitConfig, step_size: float
    ) -> tuple[Stream, Solution]:
        """Run one epoch of SGD with a fixed step size, from `sgd_state` if it is set and otherwise from `theta`."""
        check_class_count(data, config.loss_function)
        theta, iterate_sum = self.sgd_state or (theta, None)
        model = config.model._replace(pins_levels=False)
        problem = make_problem(data, config.loss_function, model, None, theta, data.costs.n_columns)
        if not config.is_averaged:
            iterate_sum = None
        elif iterate_sum is None:  # averaging was off, so treat all previous iterates as equal to θ
            iterate_sum = theta * self.updates
        else:
            iterate_sum = iterate_sum.copy()
        state = SGDState(problem.starts[0].copy(), iterate_sum, self.updates)
        sample_count = self.weight_totals[0] + data.costs.n_rows
        total_weight = self.weight_totals[1] + data.weight
        batches = replace(config.batches, mean_weight=total_weight / sample_count)
        solver_config = SolverConfig(1, None).use_sgd(step_size, batches, lambda _: state)
        solver_config = solver_config.enable_averaging() if config.is_averaged else solver_config
        objective, _, outcome, history = problem.run_solver(0, config.lam, solver_config)
        solution = Solution(problem.decode(outcome.theta), history.to_columns(1.0), objective, outcome)
        n_rows = self.n_rows + data.costs.n_rows
        return Stream(
            state.update_count, n_rows, (sample_count, total_weight), (state.theta, state.iterate_sum)
        ), solution

    def run_ftrl_pass(
        self, theta: Array | None, data: Data, config: PartialFitConfig, dtype: np.dtype[Any]
    ) -> tuple[Stream, FTRLState]:
        """Run one pass of FTRL (the default mode), starting from `theta`, or from `learner` if `theta` is None."""
        ftrl_config = config.to_ftrl_config()
        if theta is None:
            state = self._restore_ftrl_state(data)
        else:
            state = self._create_ftrl_state(theta, data, config, ftrl_config, dtype)
        state.totals = allocate_totals(config.loss_function)
        rng = _placeholder_rng
        if data.costs.n_rows > 1:
            rng = np.random.default_rng([config.batches.seed, int(self.n_rows)])
        for _ in data.visit_shards(partial(_update_from_shard, ftrl_config), state, rng):
            pass
        if config.lam:
            # Bounded by the size of the batch, so that the cost of a call does not grow with the feature count.
            column_count = data.costs.stored_count // 8 + 1000
            state.apply_pending_penalty(ftrl_config, column_count)
        n_rows, weight_totals = state.get_sample_totals()
        batch_count = -(-data.costs.n_rows // config.batches.size)  # ceiling division
        return Stream(self.updates + batch_count, n_rows, weight_totals, learner=vars(state)), state

    def _restore_ftrl_state(self, data: Data) -> FTRLState:
        """The state is updated in place only if copying it would cost more than processing `data`."""
        assert self.learner is not None
        feature_table = self.learner["feature_table"]
        max_copy_size = 5 * data.costs.stored_count + 10_000
        if feature_table.size > max_copy_size and feature_table.flags.writeable:
            return FTRLState(**self.learner)
        return FTRLState(**{name: np.array(values) for name, values in self.learner.items()})

    def _create_ftrl_state(
        self, theta: Array, data: Data, config: PartialFitConfig, ftrl_config: FTRLConfig, dtype: np.dtype[Any]
    ) -> FTRLState:
        check_class_count(data, config.loss_function)
        column_statistics = self.column_statistics
        if column_statistics is None and self.n_rows:  # fixed-step SGD stores none, so estimate them from this batch
            column_statistics = _compute_column_statistics(data, data.moments)
        return FTRLState.from_theta(theta, column_statistics, self.n_rows, self.weight_totals, ftrl_config, dtype)


def _compute_column_statistics(data: Data, moments: Moments) -> Array:
    return np.array([data.stored_counts / data.costs.n_rows, moments.mean, moments.variance])


def _update_from_shard(config: FTRLConfig, shard: Shard, state: FTRLState, rng: np.random.Generator) -> Iterator[None]:
    max_magnitude = 1e150
    if not shard.host_X.compute_max_abs() < max_magnitude:
        raise NonFiniteError("X contains NaN, infinity or a value too large to square (about 1e150).")
    state.update(config, shard, rng.permutation(len(shard.y)))
    yield from ()
