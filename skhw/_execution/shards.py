"""A shard of training samples, and the interface of a collection of shards."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, Self, cast

import numpy as np

from .._matrices import HostMatrix, Matrix
from .._matrices.costs import CostModel
from .._matrices.moments import Moments
from .._typing import Array


@dataclass(eq=False)
class Shard:
    """A non-empty block of samples. Training samples with zero weight have been dropped."""

    X: Matrix
    y: Array
    weights: Array
    groups: Array | None = None  # the cluster label of each sample, as a NumPy array

    @property
    def host_X(self) -> HostMatrix:
        """X, for shards from `Data.gather_rows` or `Data.visit_shards`, which are never on a device."""
        return cast(HostMatrix, self.X)

    def select_rows(self, index: slice | Array) -> Shard:
        groups = None if self.groups is None else self.groups[index]
        return Shard(self.X.select_rows(index), self.y[index], self.weights[index], groups)

    def select_columns(self, index: Array) -> Shard:
        return replace(self, X=self.X.select_columns(index))

    def shift_columns(self, offsets: Array) -> Shard:
        return replace(self, X=self.X.shift_columns(offsets)) if offsets.any() else self

    def compute_raw_predictions(self, coefs: Array) -> Array:
        return np.concatenate([X.multiply(coefs) for _, X in self.X.iter_chunks()])

    def compute_moments(self) -> Moments:
        return Moments.from_matrix(self.X, self.weights)


class Data(ABC):
    """A collection of shards on one execution backend."""

    costs: CostModel
    weight: float  # the sum of the sample weights

    @abstractmethod
    def sum[Result](self, function: Callable[..., Result], *args: Any) -> Result:
        """Return the sum of function(shard, *args) over all shards, computed in one pass."""

    @abstractmethod
    def visit_shards(self, visit: Callable[..., Iterator[Any]], state: Any, rng: np.random.Generator) -> Iterator[Any]:
        """Call visit(shard, state, rng) on the shards sequentially, in random order.

        `visit` updates `state` in place, and yields it whenever there is an intermediate result to record.
        """

    @abstractmethod
    def shift_columns(self, offsets: Array) -> Data:
        """Return the data with X replaced by X − offsets."""

    def drop_empty_columns(self, keep_mask: Array) -> tuple[Data, slice | Array]:
        """See `HostMatrix.drop_empty_columns`. By default, all columns are kept."""
        return self, slice(None)

    @abstractmethod
    def select_columns(self, index: Array) -> Data:
        """Return the data with X replaced by X[:, index]."""

    @abstractmethod
    def derive_dataset(self, transform: Callable[[Shard], Shard | None], n_columns: int) -> Data | None:
        """Return the data that results from `transform` of each shard, or None if it returns None for every shard."""

    @abstractmethod
    def gather_rows(self, purpose: str) -> Shard:
        """Return all samples as one shard, or raise a `ValueError` saying that `purpose` needs them in memory."""

    @cached_property
    def moments(self) -> Moments:
        """The column moments of X. Computing them also validates that X is finite, without a separate pass."""
        moments = self.sum(Shard.compute_moments)
        moments.check_range("X")
        return moments

    @cached_property
    def stored_counts(self) -> Array:
        """The number of stored entries in each column."""
        return self.sum(_count_stored_entries)

    def compress_samples(self) -> Data:
        """Return equivalent data (with the same weighted sums) in a format with faster passes, if one exists."""
        return self

    def shift_large_offsets(self, moments: Moments) -> tuple[Data, Moments]:
        """Shift the columns that are too far from zero to centre implicitly. Return the new data and its moments."""
        offsets = moments.find_large_offsets()
        if not offsets.any():
            return self, moments
        return self.shift_columns(offsets), replace(moments, mean=moments.mean - offsets)

    def check_finite(self) -> Self:
        """Raise `ValueError` unless X is finite, and return `self`."""
        _ = self.moments
        return self


def _count_stored_entries(shard: Shard) -> Array:
    return shard.host_X.count_stored_entries()
