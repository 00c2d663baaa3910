"""Data on Dask workers. Only sums are transferred to the client.

Shards are evaluated lazily: a worker loads or looks up its block, uses it and releases it. So the data may exceed the
cluster's memory, and a failed worker costs only the recomputation of its blocks.
"""

import copy
import operator
from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from functools import partial, reduce
from typing import Any
from uuid import uuid4

import numpy as np
from dask.delayed import Delayed
from dask.optimization import cull

from .._matrices.costs import CostModel
from .._typing import Array
from . import threads
from .shards import Data, Shard


@dataclass
class ClusterData(Data):
    """Each pass adds raw tasks to a graph that is built once. `dask.delayed` would rebuild the graph in every pass."""

    graph: dict[Any, Any]
    blocks: list[Any]  # for each block of rows, the key of the argument of `build_shard`
    build_shard: Callable[..., Shard | None]  # returns None for a block whose sample weights are all zero
    costs: CostModel
    weight: float
    transforms: tuple[Callable[[Shard], Shard | None], ...] = ()

    def sum[Result](self, function: Callable[..., Result], *args: Any) -> Result:
        fan_in = 16  # the number of partial sums that one task adds
        pass_id = uuid4().hex
        # The arguments are a single task in the graph, so they are serialised once rather than once per block.
        job_key = f"skhw-job-{pass_id}"
        tasks: dict[Any, Any] = {job_key: _Job(self.build_shard, self.transforms, function, args)}
        level: dict[Any, Any] = {
            (f"skhw-block-{pass_id}", i): (operator.call, job_key, key) for i, key in enumerate(self.blocks)
        }
        # A fixed reduction tree, so that rounding errors do not depend on the order in which tasks complete.
        while len(level) > 1:
            tasks |= level
            child_keys = list(level)
            level = {
                (f"skhw-sum-{pass_id}", len(tasks) + i): (_add_partial_sums, *child_keys[i : i + fan_in])
                for i in range(0, len(child_keys), fan_in)
            }
        return _compute_key(self.graph | tasks | level, *level)

    def visit_shards(self, visit: Callable[..., Iterator[Any]], state: Any, rng: np.random.Generator) -> Iterator[Any]:
        # One block at a time: in a single graph, the workers would load all blocks ahead of their use.
        for index in rng.permutation(len(self.blocks)):
            job = _Job(
                self.build_shard, self.transforms, partial(_visit_with_copied_state, visit), (state, rng.spawn(1)[0])
            )
            visit_key = f"skhw-visit-{uuid4().hex}"
            block_graph, _ = cull(self.graph, [self.blocks[index]])
            new_state = _compute_key(block_graph | {visit_key: (job, self.blocks[index])}, visit_key)
            vars(state).update(vars(new_state or state))
        yield from ()

    def shift_columns(self, offsets: Array) -> ClusterData:
        shift = partial(Shard.shift_columns, offsets=offsets)
        return replace(self, costs=self.costs.shift_columns(offsets), transforms=(*self.transforms, shift))

    def select_columns(self, index: Array) -> ClusterData:
        costs = replace(self.costs, n_columns=len(index), levels=range(0))
        return replace(self, costs=costs, transforms=(*self.transforms, partial(Shard.select_columns, index=index)))

    def derive_dataset(self, transform: Callable[[Shard], Shard | None], n_columns: int) -> ClusterData | None:
        data = replace(self, transforms=(*self.transforms, transform))
        totals = data.sum(_count_rows_and_weight)
        if totals is None:
            return None
        n_rows = int(totals[0])
        costs = replace(
            self.costs,
            n_rows=n_rows,
            n_columns=n_columns,
            stored_count=n_rows * n_columns,
            is_sparse=False,
            levels=range(0),
        )
        return replace(data, costs=costs, weight=totals[1])

    def gather_rows(self, purpose: str) -> Shard:
        raise ValueError(f"{purpose} needs all rows in memory and cannot run on Dask. Use the default mode.")


@dataclass(eq=False, repr=False)
class _Job:
    """A task that builds a shard from a block, transforms it, and applies `function` unless the shard is empty."""

    build_shard: Callable[..., Shard | None]
    transforms: tuple[Callable[[Shard], Shard | None], ...]
    function: Callable[..., Any]
    args: tuple[Any, ...]

    def __call__(self, block: Any) -> Any:
        with threads.limit_blas_threads():
            shard = self.build_shard(block)
            for transform in self.transforms:
                shard = shard and transform(shard)
            return shard and self.function(shard, *self.args)


def _compute_key(graph: dict[Any, Any], key: Any) -> Any:
    return Delayed(key, graph).compute(optimize_graph=False)


def _count_rows_and_weight(shard: Shard) -> Array:
    return np.array([len(shard.y), shard.weights.sum()])


def _add_partial_sums(*partial_sums: Any) -> Any:
    present = [partial_sum for partial_sum in partial_sums if partial_sum is not None]
    return reduce(operator.add, present) if present else None


def _visit_with_copied_state(
    visit: Callable[..., Iterator[Any]], shard: Shard, state: Any, rng: np.random.Generator
) -> Any:
    state, rng = copy.deepcopy((state, rng))  # Dask may run a task more than once
    for _ in visit(shard, state, rng):
        pass
    return state
