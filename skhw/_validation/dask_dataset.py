"""Dask collections as row blocks, which the workers validate in the same way as in-memory input."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

import dask
import dask.array as da
import numpy as np
import pandas as pd
from dask.highlevelgraph import HighLevelGraph

from .._execution.cluster import ClusterData
from .._execution.shards import Data, Shard
from .._matrices.backend import HOST
from .._matrices.costs import CostModel
from .._typing import Array, Input
from .arrays import check_groups, check_sample_weight, describe_weights
from .columns import get_categories
from .dask_blocks import align_rows, get_block_lengths, is_persisted, prepare_block, split_row_blocks, zip_row_blocks
from .features import encode_in_layout, read_features, store_layout
from .frames import as_frame
from .labels import Labels
from .layout import Layout, Levels
from .local_dataset import LocalDataset, check_outcomes, check_row_counts
from .tables import compute_level_statistics, find_unseen_levels, select_levels, warn_about_unseen_levels

Outcomes = tuple[Array, Array]  # y and the sample weights of one block


class DaskDataset:
    backend = HOST

    def __init__(
        self,
        X: Input,
        y: Input,
        sample_weight: Input,
        groups: Input,
        classify: bool,
        estimator: Any,
        reset: bool,
        is_stream: bool,
    ) -> None:
        declared_levels = _get_declared_levels(X) if reset else estimator._levels
        prototype_row, self.layout = read_features(_make_prototype_row(X, declared_levels), estimator, reset)
        self.X = X
        self.dtype = prototype_row.dtype
        self.is_weighted = sample_weight is not None
        self.y_ndim = np.ndim(y)
        self.n_targets = np.shape(y)[1] if self.y_ndim == 2 else 1
        self.categories = get_categories(y)
        if y is None or np.isscalar(y):
            check_outcomes(y, None, classify)  # raises the error
        if np.isscalar(groups):
            check_groups(groups)  # raises the shape error

        y = align_rows(y, X, "y", lambda values: check_outcomes(values, None, classify)[0])
        sample_weight = align_rows(sample_weight, X, "sample_weight", check_sample_weight)
        groups = align_rows(groups, X, "groups", check_groups)
        self.blocks = zip_row_blocks({"X": X, "y": y, "sample_weight": sample_weight, "groups": groups})
        self.reader = _BlockReader(_list_columns(X), classify)
        # Without X, these are quick to compute. Their order may differ from that of `blocks`, so they only give totals.
        outcome_blocks = zip_row_blocks({"y": y, "sample_weight": sample_weight})
        self.outcomes = list(map(dask.delayed(self.reader.read_outcomes, pure=False), outcome_blocks))

        if reset and declared_levels:
            statistics = self._sum_level_statistics(declared_levels)
            levels = {
                column: select_levels(values, statistics[column], is_ordered=True, is_stream=is_stream)
                for column, values in declared_levels.items()
            }
            self.layout = store_layout(replace(self.layout, levels=levels), estimator)
        elif declared_levels:
            self._warn_about_unseen_levels()

    def _sum_level_statistics(self, declared_levels: Levels) -> dict[int, Array]:
        compute = dask.delayed(partial(self.reader.compute_level_statistics, declared_levels), pure=False)
        by_block = dask.compute(*map(compute, self.blocks))
        return {column: np.sum([block[column] for block in by_block], axis=0) for column in declared_levels}

    def _warn_about_unseen_levels(self) -> None:
        """A worker's warnings do not reach the caller, so this takes a pass of its own."""
        find_unseen = dask.delayed(partial(_find_unseen_levels, self.reader.columns, self.layout.levels), pure=False)
        by_block = dask.compute(*map(find_unseen, split_row_blocks(self.X)))
        for column in self.layout.levels:
            values = dict.fromkeys(value for block in by_block for value in block[column])
            warn_about_unseen_levels(f"column {(self.reader.columns or range(column + 1))[column]!r}", list(values))

    def describe_weights(self) -> tuple[bool, bool]:
        by_block = self.map_blocks(_describe_block_weights) if self.is_weighted else []
        return all(is_integer for is_integer, _ in by_block), all(is_unit for _, is_unit in by_block)

    def map_blocks(self, function: Callable[[Array, Array], Any]) -> list[Any]:
        apply_function = dask.delayed(partial(_apply_to_outcomes, function), name="skhw-map-outcomes", pure=False)
        return list(dask.compute(*map(apply_function, self.outcomes)))

    def to_data(self, labels: Labels | None = None) -> Data:
        data = self.to_data_if_weighted(labels)
        if data is None:
            raise ValueError("sample_weight is zero for every row, or X has no rows.")
        return data

    def to_data_if_weighted(self, labels: Labels | None) -> Data | None:
        row_counts, weight_sums = np.array(self.map_blocks(partial(_compute_block_size, labels))).T
        if not row_counts.any():
            return None
        graph = dict(HighLevelGraph.merge(*(block.dask for block in self.blocks)))
        keys = [block.key for block in self.blocks]
        make_shard = partial(self.reader.make_shard, self.layout, labels)

        # Latency of one pass, in the units of `CostModel`.
        round_trip_cost = 3e7  # from the client to the scheduler and back
        cost_per_block = 1e6
        read_cost_per_entry = 0 if is_persisted(self.X) else 10.0
        layout = self.layout
        row_count = int(row_counts.sum())
        entry_count = row_count * layout.n_columns  # as if dense: counting the stored entries would take a pass
        latency = round_trip_cost + cost_per_block * len(row_counts) + read_cost_per_entry * entry_count
        costs = CostModel(row_count, layout.n_features, entry_count, False, latency, gather_cost=np.inf)
        if layout.levels:
            costs = replace(
                costs, is_sparse=True, n_dense_columns=len(layout.numeric_columns), levels=layout.largest_factor
            )
        return ClusterData(graph, keys, make_shard, costs, weight_sums.sum())


def map_row_blocks(method: Callable[[Input], Array], X: Input, levels: Levels) -> da.Array:
    """Return a lazy array whose chunks are `method(block)` for the row blocks of X."""
    empty_result = method(_make_prototype_row(X, levels))[:0]  # also validates the columns before compute time
    apply_method = dask.delayed(partial(_apply_if_nonempty, method, empty_result, _list_columns(X)))
    chunks = [
        da.from_delayed(apply_method(block), (length, *empty_result.shape[1:]), meta=empty_result)
        for block, length in zip(split_row_blocks(X), get_block_lengths(X), strict=True)
    ]
    return da.concatenate(chunks)


def _list_columns(X: Input) -> list[Any] | None:
    return None if isinstance(X, da.Array) else X.columns.tolist()


def _get_declared_levels(X: Input) -> Levels:
    """Return the categories of each categorical column, from the Dask metadata."""
    frame = None if isinstance(X, da.Array) or X.ndim != 2 else as_frame(X._meta)
    if frame is None:
        return {}
    levels = {}
    for column, kind in frame.get_column_kinds().items():
        if kind == "category" and X.iloc[:, [column]].squeeze(axis=1).cat.known:
            levels[column] = X.dtypes.iloc[column].categories.tolist()
        elif kind != "time" and not pd.api.types.is_object_dtype(X.dtypes.iloc[column]):
            raise TypeError(
                f"In X, column {X.columns[column]!r} has text or categories that Dask does not know in advance. "
                "Call X.categorize() first, or convert it to numbers."
            )
    return levels


def _make_prototype_row(X: Input, levels: Levels) -> Input:
    """Return one row with the columns of X: zero in numeric columns, and the first level in factors."""
    if X.ndim != 2 or np.isnan(X.shape[1]):
        raise ValueError("A Dask X must have two dimensions and a known number of columns.")
    if isinstance(X, da.Array):
        return np.zeros((1, X.shape[1]), X.dtype)
    zero = np.zeros(1, np.float32 if all(X.dtypes == np.float32) else float)
    columns = {j: pd.Categorical(levels[j][:1] or [None]) if j in levels else zero for j in range(X.shape[1])}
    return pd.DataFrame(columns).set_axis(X.columns, axis=1)


def _check_indexes_equal(*blocks: Input) -> None:
    indexes = [block.index for block in blocks if isinstance(block, pd.Series | pd.DataFrame)]
    if not all(index.equals(indexes[0]) for index in indexes[1:]):
        raise ValueError(
            "X and y, or sample_weight or groups, have different indexes in a partition, so their rows may not "
            "match. Take them from one DataFrame."
        )


@dataclass(frozen=True)
class _BlockReader:
    """Validates one block of (X, y, sample_weight, groups) on a worker."""

    columns: list[Any] | None  # of a DataFrame
    classify: bool

    def read_outcomes(self, block: tuple[Input, Input]) -> Outcomes:
        y, sample_weight = block
        return check_outcomes(y, sample_weight, self.classify)

    def compute_level_statistics(self, declared_levels: Levels, block: tuple[Input, ...]) -> dict[int, Array]:
        """Match levels by value, because the order of the categories can differ between partitions."""
        X, _, weights = self._read_block(block)
        frame = as_frame(X)
        assert frame is not None
        return {
            column: compute_level_statistics(frame.read_factor(column).recode(values), weights)
            for column, values in declared_levels.items()
        }

    def make_shard(self, layout: Layout, labels: Labels | None, block: tuple[Input, ...]) -> Shard | None:
        X, y, *others = block
        if labels and isinstance(y, pd.Series) and y.dtype.kind == "O" and len(y):  # every pass repeats this
            codes, distinct = pd.factorize(y)  # `Labels.from_dataset` or `_compute_block_size` has validated the labels
            y = pd.Series(pd.Index(labels.classes).get_indexer(distinct)[codes], y.index)
            labels = replace(labels, classes=np.arange(len(labels.classes)))
        X, y, weights = self._read_block((X, y, *others))
        if not len(y):
            return None
        dataset = LocalDataset(encode_in_layout(X, layout, warns=False), y, weights, layout)
        return dataset.with_groups(block[3]).to_shard(labels)

    def _read_block(self, block: tuple[Input, ...]) -> tuple[Input, Array, Array]:
        X, y, sample_weight, _ = block
        y, weights = check_outcomes(y, sample_weight, self.classify)
        check_row_counts(X, y)
        _check_indexes_equal(*block)
        return prepare_block(X, self.columns), y, weights


def _find_unseen_levels(columns: list[Any] | None, levels: Levels, block: Input) -> dict[int, list[Any]]:
    frame = as_frame(prepare_block(block, columns), accept_array=True)
    return {
        column: find_unseen_levels(frame.read_factor(column), own) if frame else [] for column, own in levels.items()
    }


def _apply_to_outcomes(function: Callable[[Array, Array], Any], outcomes: Outcomes) -> Any:
    return function(*outcomes)


def _compute_block_size(labels: Labels | None, y: Array, weights: Array) -> tuple[int, float]:
    """Return the number of samples with non-zero weight, and the total weight."""
    weights = labels.encode(y, weights)[1] if labels else weights
    return int(np.count_nonzero(weights)), weights.sum()


def _describe_block_weights(y: Array, weights: Array) -> tuple[bool, bool]:
    return describe_weights(weights)


def _apply_if_nonempty(
    method: Callable[[Input], Array], empty: Array, columns: list[Any] | None, block: Input
) -> Array:
    return method(prepare_block(block, columns)) if block.shape[0] else empty
