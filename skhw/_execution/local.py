"""Data in local memory, with one shard per thread."""

import operator
from collections.abc import Callable, Iterator
from dataclasses import replace
from functools import cached_property, reduce
from itertools import pairwise
from typing import Any

import numpy as np

from .._matrices.compression import find_duplicate_rows, to_mixed_type
from .._matrices.costs import CostModel
from .._typing import Array
from . import threads
from .cancellation import check_cancellation
from .shards import Data, Shard


class LocalData(Data):
    # In the units of `CostModel.thread_work`:
    min_shard_work = 60_000  # below this, waking a thread takes longer than the work
    wakeup_work = 35_000  # what the calling thread completes while the workers wake up

    def __init__(self, load_shard: Callable[[], Shard], costs: CostModel, weight: float) -> None:
        """`load_shard` is called on first access to the samples, so a copy that is never read is never made."""
        self.load_shard = load_shard
        self.costs = costs
        self.weight = weight

    @classmethod
    def from_shard(cls, shard: Shard) -> LocalData:
        data = cls(lambda: shard, shard.X.costs, float(shard.weights.sum()))
        data.full_shard = shard
        return data

    @cached_property
    def full_shard(self) -> Shard:
        return self.load_shard()

    @cached_property
    def shards(self) -> list[Shard]:
        work = self.costs.thread_work
        costs = self.full_shard.X.costs
        # Each shard also adds a vector of `n_columns` sums, so it must have several times as many stored entries.
        shard_count = min(work // self.min_shard_work, costs.stored_count // (3 * costs.n_columns))
        if shard_count > 1:
            shard_count = min(shard_count, threads.get_thread_count())
        if shard_count < 2:
            return [self.full_shard]
        fractions = np.linspace(self.wakeup_work / work, 1, shard_count + 1)[1:-1]
        bounds = np.unique([0, *self.full_shard.host_X.find_split_indices(fractions), costs.n_rows]).tolist()
        return [self.full_shard.select_rows(slice(start, end)) for start, end in pairwise(bounds)]

    def sum[Result](self, function: Callable[..., Result], *args: Any) -> Result:
        check_cancellation()
        if self.costs.thread_work < self.min_shard_work:
            return function(self.full_shard, *args)
        return reduce(operator.iadd, threads.map_in_threads(self.shards, function, *args))

    def visit_shards(self, visit: Callable[..., Iterator[Any]], state: Any, rng: np.random.Generator) -> Iterator[Any]:
        return visit(self.full_shard, state, rng)

    def shift_columns(self, offsets: Array) -> LocalData:
        return LocalData(lambda: self.full_shard.shift_columns(offsets), self.costs.shift_columns(offsets), self.weight)

    def drop_empty_columns(self, keep_mask: Array) -> tuple[LocalData, slice | Array]:
        X, kept_columns = self.full_shard.host_X.drop_empty_columns(keep_mask)
        if X is self.full_shard.X:
            return self, kept_columns
        return LocalData.from_shard(replace(self.full_shard, X=X)), kept_columns

    def compress_samples(self) -> LocalData:
        if self.costs.thread_work < self.min_shard_work:
            return self
        shard = replace(self.full_shard, X=to_mixed_type(self.full_shard.host_X))
        group_indices = find_duplicate_rows(shard.host_X, shard.y)
        if group_indices is not None:
            group_weights = np.bincount(group_indices, shard.weights)
            representative_rows = np.empty(len(group_weights), np.intp)
            representative_rows[group_indices] = np.arange(len(group_indices))
            shard = replace(shard.select_rows(representative_rows), weights=group_weights)
        return self if shard.X is self.full_shard.X else LocalData.from_shard(shard)

    def select_columns(self, index: Array) -> LocalData:
        return LocalData.from_shard(self.full_shard.select_columns(index))

    def derive_dataset(self, transform: Callable[[Shard], Shard | None], n_columns: int) -> LocalData | None:
        shard = transform(self.full_shard)
        return LocalData.from_shard(shard) if shard else None

    def gather_rows(self, purpose: str) -> Shard:
        return self.full_shard
