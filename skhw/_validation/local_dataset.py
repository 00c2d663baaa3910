"""Validated X, y and sample_weight in local memory."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from scipy import sparse

from .._execution.local import LocalData
from .._execution.shards import Data, Shard
from .._finite import NonFiniteError
from .._matrices import MixedTypeMatrix, as_matrix
from .._matrices.backend import ArrayBackend
from .._typing import Array, Input
from .arrays import check_groups, check_labels, check_sample_weight, check_targets, describe_weights
from .columns import to_host
from .labels import Labels
from .layout import Layout


@dataclass
class LocalDataset:
    X: Input
    y: Array
    weights: Array
    layout: Layout
    groups: Array | None = None
    categories: list[Any] | None = None

    @property
    def dtype(self) -> np.dtype[Any]:
        return self.X.dtype

    @property
    def backend(self) -> ArrayBackend:
        return ArrayBackend.from_array(self.X)

    @property
    def y_ndim(self) -> int:
        return self.y.ndim

    @property
    def n_targets(self) -> int:
        return _as_columns(self.y).shape[1]

    def describe_weights(self) -> tuple[bool, bool]:
        return describe_weights(self.weights)

    def with_groups(self, groups: Input) -> LocalDataset:
        """Return the dataset with a cluster label for each sample, unless `groups` is None."""
        return self if groups is None else replace(self, groups=check_groups(groups, len(self.y)))

    def select_rows(self, indices: Array) -> LocalDataset:
        is_row_major = isinstance(self.X, np.ndarray) and self.X.flags.c_contiguous
        X = self.X.take(indices, axis=0) if is_row_major else self.X[indices]  # `take` is faster only in C order
        return LocalDataset(X, self.y[indices], self.weights[indices], self.layout)

    def map_blocks(self, function: Callable[[Array, Array], Any]) -> list[Any]:
        return [function(self.y, self.weights)]

    def to_data(self, labels: Labels | None = None) -> Data:
        data = self.to_data_if_weighted(labels)
        if data is None:
            raise ValueError("sample_weight is zero for every row.")
        return data

    def to_data_if_weighted(self, labels: Labels | None) -> Data | None:
        shard = self.to_shard(labels)
        return LocalData.from_shard(shard) if shard else None

    def encode_outcomes(self, labels: Labels | None) -> tuple[Array, Array]:
        """Return y and the sample weights in the solvers' format: class codes, or one column per target."""
        return labels.encode(self.y, self.weights) if labels else (_as_columns(self.y), self.weights)

    def to_shard(self, labels: Labels | None) -> Shard | None:
        """Return the samples with non-zero weight, or None if there are none."""
        X = self.X
        y, weights = self.encode_outcomes(labels)
        if np.count_nonzero(weights) < len(weights):
            dropped = None if isinstance(X, MixedTypeMatrix) else X[weights == 0]  # `encode_frame` has checked a table
            if dropped is not None and not np.isfinite(dropped.data if sparse.issparse(dropped) else dropped).all():
                raise NonFiniteError("X contains NaN or infinity.")
            is_kept = weights > 0
            X = X[is_kept]
            y = y[is_kept]
            weights = weights[is_kept]
        # The kernels are compiled for C-contiguous, aligned, writeable arrays.
        if not y.flags.carray:
            y = y.copy()
        if not weights.flags.carray:
            weights = weights.copy()
        return Shard(as_matrix(X), y, weights, self.weighted_groups) if len(y) else None

    @property
    def weighted_groups(self) -> Array | None:
        """The group labels of the samples with non-zero weight."""
        return None if self.groups is None else self.groups[self.weights > 0]


def check_row_counts(X: Input, y: Array) -> None:
    if X.shape[0] != len(y):
        raise ValueError(f"X and y have inconsistent numbers of samples: {X.shape[0]} and {len(y)}.")


def check_outcomes(y: Input, sample_weight: Input, classify: bool) -> tuple[Array, Array]:
    if y is None:
        raise ValueError("This model requires y to be passed, but the target y is None.")
    y = to_host(y, "y")
    y = check_labels(y) if classify else check_targets(y)
    if sample_weight is None:
        weights = np.empty(len(y))
        weights.fill(1.0)  # np.ones has five times the overhead
        return y, weights
    if np.isscalar(sample_weight):
        sample_weight = np.full(len(y), sample_weight)
    return y, check_sample_weight(sample_weight, len(y))


def _as_columns(y: Array) -> Array:
    return y[:, None] if y.ndim == 1 else y
