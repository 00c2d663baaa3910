"""The epoch loop that SGD and SVRG share: a shuffled pass over the samples, split into kernel calls."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass

import numpy as np

from ..._execution.shards import Shard
from ..._objective.objective import Objective
from ..._objective.protocol import Point
from ..._typing import Array
from ..first_order.iterate import Iterate, SGDState


def estimate_epoch_cost(objective: Objective) -> float:
    passes_per_epoch = 4  # the cost of an epoch in shuffled order, in sequential passes
    return passes_per_epoch * objective.pass_cost


@dataclass(frozen=True)
class BatchConfig:
    """The mini-batch settings."""

    size: int
    record_every: int | None
    seed: int
    mean_weight: float | None = None  # the mean sample weight, if it differs from that of the current data

    def make_iterate(
        self, objective: Objective, state: SGDState, point: Point, decrease: float, ends_epoch: bool = True
    ) -> Iterate:
        update_count = state.update_count if self.record_every else None
        cost = estimate_epoch_cost(objective)
        return Iterate(point, decrease, cost, sgd_state=state.copy(), label=update_count, ends_iteration=ends_epoch)

    def run_epoch(self, objective: Objective, state: SGDState, update: Callable[..., None]) -> Iterator[Iterate]:
        """Call update(shard, rows, state) until every sample is used, and yield the iterates for `record_every`."""
        if self.record_every:
            objective.data.gather_rows("record_every")
        visit = _ShardVisitor(update, self.size, self.record_every)
        rng = np.random.default_rng([self.seed, state.update_count])  # so that resuming needs no generator state
        for _ in objective.data.visit_shards(visit, state, rng):
            yield self.make_iterate(
                objective, state, objective.evaluate_without_gradient(state.theta.copy()), np.nan, ends_epoch=False
            )


@dataclass(frozen=True)
class _ShardVisitor:
    update: Callable[..., None]
    batch_size: int
    record_every: int | None

    def __call__(self, shard: Shard, state: SGDState, rng: np.random.Generator) -> Iterator[SGDState]:
        remaining_rows = rng.permutation(len(shard.y))
        max_batch_count = self._compute_max_batch_count(state.theta)
        while len(remaining_rows):
            batch_count = max_batch_count
            if self.record_every:
                batch_count = min(batch_count, self.record_every - state.update_count % self.record_every)
            rows = remaining_rows[: batch_count * self.batch_size]
            remaining_rows = remaining_rows[len(rows) :]
            self.update(shard, rows, state)
            state.update_count += -(-len(rows) // self.batch_size)  # ceiling division
            if self.record_every and len(remaining_rows) and state.update_count % self.record_every == 0:
                yield state

    def _compute_max_batch_count(self, theta: Array) -> int:
        """Limit the batches per kernel call, so that `KeyboardInterrupt` can be raised between calls.

        The limit depends only on the shape of `theta`, so that dense and sparse data are split at the same samples.
        """
        max_entries_per_call = 5e7
        max_entries_per_row = 5_000  # a wider matrix is assumed to be sparse
        entries_per_sample = min(theta.size, max_entries_per_row * len(theta))
        return max(int(max_entries_per_call / (self.batch_size * entries_per_sample)), 1)
