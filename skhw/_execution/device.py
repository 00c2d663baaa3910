"""Data on the device of another array library, as one shard. Only sums are transferred to the host."""

from collections.abc import Callable, Iterator
from typing import Any

import numpy as np

from .._matrices.backend import get_namespace
from .._typing import Array
from .shards import Data, Shard


class DeviceData(Data):
    def __init__(self, shard: Shard) -> None:
        self.shard = shard
        self.costs = shard.X.costs
        self.weight = float(get_namespace(shard.weights).sum(shard.weights))

    def sum[Result](self, function: Callable[..., Result], *args: Any) -> Result:
        return function(self.shard, *args)

    def visit_shards(self, visit: Callable[..., Iterator[Any]], state: Any, rng: np.random.Generator) -> Iterator[Any]:
        return visit(self.gather_rows("Stochastic gradient descent"), state, rng)

    def shift_columns(self, offsets: Array) -> DeviceData:
        return DeviceData(self.shard.shift_columns(offsets))

    def select_columns(self, index: Array) -> DeviceData:
        return DeviceData(self.shard.select_columns(index))

    def derive_dataset(self, transform: Callable[[Shard], Shard | None], n_columns: int) -> DeviceData | None:
        shard = transform(self.shard)
        return DeviceData(shard) if shard else None

    def gather_rows(self, purpose: str) -> Shard:
        raise ValueError(f"{purpose} needs all rows in NumPy and cannot run on a device. Use the default mode.")
