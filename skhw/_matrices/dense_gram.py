"""Weighted, centred Gram matrices of dense data, computed in blocks of rows.

BLAS multiplies the dense columns. Sparse columns, such as one-hot features or the border pixels of an image, are
cheaper to accumulate from their non-zero entries.
"""

from typing import NamedTuple

import numpy as np

from .._compile import kernel
from .._typing import Array
from .row_major import add_scaled, as_read_only


class StridedBuffer(NamedTuple):
    """A matrix as a flat array with a stride, so that one compiled kernel serves every memory layout."""

    values: Array
    stride: int  # in elements, between consecutive contiguous rows or columns
    is_column_major: bool

    def compute_row_layout(self, columns: Array) -> tuple[int, Array]:
        """Return the stride between rows, and the offsets of `columns` from the start of a row."""
        if self.is_column_major:
            return 1, columns.astype(np.int64) * self.stride
        return self.stride, columns


def compute_dense_gram(X: StridedBuffer, sqrt_weights: Array, center: Array, columns: Array, first: int) -> Array:
    """Implement `Matrix.compute_gram`."""
    sparse_mask = None if first else _find_sparse_columns(X, len(sqrt_weights), columns)
    if sparse_mask is None:
        return _compute_blas_gram(X, sqrt_weights, center, columns, first)
    selected_center = center[columns]
    sparse_indices = np.flatnonzero(sparse_mask).view(np.uint64)
    dense_indices = np.flatnonzero(np.append(~sparse_mask, True)).view(np.uint64)  # including the column of ones
    gram = _accumulate_sparse_rows(X, sqrt_weights, selected_center, columns.astype(np.uint64), sparse_indices)
    dense_block = _compute_blas_gram(X, sqrt_weights, center, columns[~sparse_mask], 0)
    _complete_gram(gram, selected_center, sparse_indices, dense_indices, dense_block)
    return gram


def _find_sparse_columns(X: StridedBuffer, n_rows: int, columns: Array) -> Array | None:
    """Return a mask of the sparse `columns`, estimated from a sample of rows, or None if too few are sparse."""
    min_size = 200  # for fewer rows or columns, BLAS alone is used
    sample_size = 40
    max_density = 0.15  # at which BLAS and sparse accumulation cost about the same
    min_sparse_fraction = 0.25
    if min(n_rows, len(columns)) < min_size:
        return None
    row_stride, column_offsets = X.compute_row_layout(columns)
    row_offsets = np.arange(0, n_rows, n_rows // sample_size) * row_stride
    sample = X.values[row_offsets[:, None] + column_offsets]
    sparse_mask = (sample != 0).mean(axis=0) < max_density
    return sparse_mask if sparse_mask.mean() > min_sparse_fraction else None


def _accumulate_sparse_rows(
    X: StridedBuffer, sqrt_weights: Array, center: Array, columns: Array, sparse_indices: Array
) -> Array:
    """Return a Gram matrix with only its last row and its rows at `sparse_indices`, centred on one side."""
    size = len(columns) + 1
    gram = np.zeros((size, size))
    scratch = np.empty((1, size))
    if not X.is_column_major:
        _add_sparse_rows(X.values, X.stride, sqrt_weights, center, columns, sparse_indices, scratch, gram)
        return gram
    # Each entry of a row is on a different memory page, so copy blocks of rows to row-major order first.
    block_row_count = 64
    block_columns = np.arange(len(columns), dtype=np.uint64)
    for start in range(0, len(sqrt_weights), block_row_count):
        row_factors = sqrt_weights[start : start + block_row_count]
        block = np.empty((len(row_factors), len(columns)), X.values.dtype)
        _copy_block(X.values, X.stride, start, columns, block)
        values = as_read_only(block.ravel())
        _add_sparse_rows(values, len(columns), row_factors, center, block_columns, sparse_indices, scratch, gram)
    return gram


def _compute_blas_gram(X: StridedBuffer, sqrt_weights: Array, center: Array, columns: Array, first: int) -> Array:
    block_bytes = 1 << 20
    min_block_row_count = 1024
    size = len(columns) + 1
    block_row_count = min(max(block_bytes // (8 * size), min_block_row_count), len(sqrt_weights))
    gather = _gather_columns if X.is_column_major else _gather_rows
    buffer = np.empty(block_row_count * size)
    center = center.take(columns)
    columns = columns.astype(np.uint64)
    for start in range(0, len(sqrt_weights), block_row_count):
        row_factors = sqrt_weights[start : start + block_row_count]
        gather(X.values, X.stride, start, row_factors, center, columns, buffer)
        block = buffer[: len(row_factors) * size]
        block = block.reshape(size, -1).T if X.is_column_major else block.reshape(-1, size)
        trailing = block[:, first:]
        if first:
            product = np.hstack([trailing.T @ block[:, :first], trailing.T @ trailing])
        else:
            product = np.dot(trailing.T, trailing)  # unlike `@`, always releases the GIL
        if not start:
            gram = product
        else:
            gram += product
    return gram


@kernel
def _gather_rows(
    values: Array, stride: int, start: int, sqrt_weights: Array, center: Array, columns: Array, out: Array
) -> None:
    """Write the centred, scaled rows from `start`, followed by a scaled 1, to `out` in row-major order."""
    size = len(columns)
    for i in range(len(sqrt_weights)):
        row = values[(start + i) * stride :]
        out_row = out[i * (size + 1) :]
        sqrt_weight = sqrt_weights[i]
        for j in range(size):
            out_row[j] = sqrt_weight * (row[columns[j]] - center[j])
        out_row[size] = sqrt_weight


@kernel
def _gather_columns(
    values: Array, stride: int, start: int, sqrt_weights: Array, center: Array, columns: Array, out: Array
) -> None:
    """The column-major equivalent of `_gather_rows`."""
    for j in range(len(columns)):
        column = values[np.int64(columns[j]) * stride + start :]
        out_column = out[j * len(sqrt_weights) :]
        for i in range(len(sqrt_weights)):
            out_column[i] = sqrt_weights[i] * (column[i] - center[j])
    for i in range(len(sqrt_weights)):
        out[len(columns) * len(sqrt_weights) + i] = sqrt_weights[i]


@kernel
def _copy_block(values: Array, stride: int, start: int, columns: Array, block: Array) -> None:
    for j in range(len(columns)):
        column = values[np.int64(columns[j]) * stride + start :]
        for i in range(len(block)):
            block[i, j] = column[i]


@kernel
def _add_sparse_rows(
    values: Array,
    stride: int,
    sqrt_weights: Array,
    center: Array,
    columns: Array,
    sparse_indices: Array,
    scratch: Array,
    gram: Array,
) -> None:
    """gram[a] += Σ_i s_i x_ia (centred row i), for each a in `sparse_indices` and for the column of ones."""
    for i in range(len(sqrt_weights)):
        _gather_rows(values, stride, i, sqrt_weights[i : i + 1], center, columns, scratch[0])
        add_scaled(scratch, 0, sqrt_weights[i], gram[-1])
        for a in sparse_indices:
            value = values[np.uint64(i * stride) + columns[a]]
            if value != 0:
                add_scaled(scratch, 0, sqrt_weights[i] * value, gram[a])


@kernel
def _complete_gram(gram: Array, center: Array, sparse_indices: Array, dense_indices: Array, dense_block: Array) -> None:
    """Centre the rows at `sparse_indices`, and fill in the other rows by symmetry and from `dense_block`."""
    tile_size = 16  # rows that stay in the cache while their columns are read
    for a in sparse_indices:
        add_scaled(gram, len(gram) - 1, -center[a], gram[a])
    for start in range(0, len(sparse_indices), tile_size):
        for i in dense_indices:
            for a in sparse_indices[start : start + tile_size]:
                gram[i, a] = gram[a, i]
    for i in range(len(dense_indices)):
        row = gram[dense_indices[i]]
        block_row = dense_block[i]
        for k in range(len(dense_indices)):
            row[dense_indices[k]] = block_row[k]
