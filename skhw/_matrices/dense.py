"""A dense design matrix, multiplied by BLAS in chunks of rows that fit in the CPU cache."""

from collections.abc import Callable, Iterator
from functools import cached_property

import numpy as np
from numpy.lib.stride_tricks import as_strided

from .._compile import kernel
from .._typing import Array
from .backend import HOST
from .costs import CostModel, compute_chunk_row_count
from .dense_gram import StridedBuffer, compute_dense_gram
from .row_major import RowMajorMatrix, as_read_only, dot

CHUNK_BYTES = 3 << 20


class DenseMatrix:
    backend = HOST

    def __init__(self, values: Array) -> None:
        if values.itemsize not in values.strides or min(values.strides) <= 0 or not values.flags.aligned:
            values = np.array(values, order="C")  # BLAS needs one unit stride
        self.values = values
        self.shape = values.shape
        self.is_column_major = values.strides[1] != values.itemsize

    @property
    def costs(self) -> CostModel:
        return CostModel(self.shape[0], self.shape[1], self.values.size, is_sparse=False)

    def select_rows(self, index: slice | Array) -> DenseMatrix:
        return DenseMatrix(self.values[index])

    def select_columns(self, index: Array) -> DenseMatrix:
        return DenseMatrix(self.values[:, index] if self.is_column_major else self.values.take(index, axis=1))

    def transpose(self) -> DenseMatrix:
        return DenseMatrix(self.values.T)

    def shift_columns(self, offsets: Array) -> DenseMatrix:
        return DenseMatrix(self.values - offsets)

    def map_values(self, function: Callable[[Array], Array]) -> DenseMatrix:
        return DenseMatrix(function(self.values))

    def drop_empty_columns(self, keep_mask: Array) -> tuple[DenseMatrix, slice]:
        """Keep all columns, since dropping some would copy the others."""
        return self, slice(None)

    def find_split_indices(self, fractions: Array) -> Array:
        return (fractions * self.shape[0]).astype(np.intp)

    def iter_chunks(self, width: int = 1) -> Iterator[tuple[slice, DenseMatrix]]:
        """Yield float64 chunks small enough that a second product finds them still in the CPU cache."""
        max_copy_bytes = 8 << 20  # up to this size, a cached float64 copy saves the cast in every pass
        needs_cast = self.values.dtype != np.float64
        min_row_count = 32
        if self.is_column_major:
            min_row_count = 128 if needs_cast else 1024
        max_row_count = min(1 << 15, compute_chunk_row_count(width))
        row_bytes = 8 * self.shape[1] * (3 if needs_cast else 1)
        chunk_row_count = min(max(CHUNK_BYTES // row_bytes, min_row_count), max_row_count)
        if chunk_row_count >= self.shape[0] and not needs_cast:
            yield slice(None), self
            return
        if needs_cast and 8 * self.values.size <= max_copy_bytes:
            yield from self._float64_copy.iter_chunks(width)
            return
        for start in range(0, self.shape[0], chunk_row_count):
            rows = slice(start, start + chunk_row_count)
            yield rows, DenseMatrix(self.values[rows].astype(np.float64, copy=False))

    def multiply(self, coefs: Array) -> Array:
        # With sparse coefficients, as after an L1 penalty, it is faster to gather the columns of their support.
        if self.shape[1] > 100 and np.count_nonzero(coefs[0]) * 5 < self.shape[1]:
            support = np.flatnonzero(coefs.any(axis=0))
            if len(support) * (5 if len(coefs) > 2 else 16) < self.shape[1]:
                return (coefs[:, support] @ self.select_columns(support).values.T).T
        return (coefs @ self.values.T).T  # column-major, as the loss functions expect

    def multiply_transposed(self, residuals: Array) -> Array:
        """`@` holds the GIL for a small result, however long the sum, and `np.dot` copies non-contiguous inputs."""
        numpy_gil_threshold = 500  # the result size above which `@` releases the GIL
        if residuals.shape[1] * self.shape[1] > numpy_gil_threshold or self.shape[0] < 1000:
            return residuals.T @ self.values
        if not self.is_column_major:
            return np.dot(residuals.T, self.values)
        sums = np.empty((residuals.shape[1], self.shape[1]))
        residual_rows = as_read_only(np.ascontiguousarray(residuals.T))
        _compute_column_dots(self._buffer.values, self._buffer.stride, residual_rows, sums)
        return sums

    def count_stored_entries(self) -> Array:
        return np.full(self.shape[1], self.shape[0])

    def compute_max_abs(self) -> float:
        return float(np.maximum(self.values.max(), -self.values.min()))

    def get_row(self, i: int) -> Array:
        return self.values[i].astype(np.float64)

    def compute_power_sums(self, weights: Array, origin: Array, squared: bool) -> tuple[Array, Array, int]:
        sums = np.zeros(self.shape[1])
        squares = np.zeros(self.shape[1])
        values, stride, is_column_major = self._buffer
        add_powers = _add_column_powers if is_column_major else _add_row_powers
        nonzero_count = add_powers(values, stride, np.ascontiguousarray(weights), origin, squared, sums, squares)
        return sums, squares, nonzero_count

    def compute_gram(self, weights: Array, center: Array, columns: Array, first: int = 0) -> Array:
        return compute_dense_gram(self._buffer, np.sqrt(weights), center, columns, first)

    @property
    def is_row_major(self) -> bool:
        return self.values.flags.c_contiguous

    @cached_property
    def row_major(self) -> RowMajorMatrix:
        return as_read_only(np.ascontiguousarray(self.values))

    def to_scaled_columns(self, row_factors: Array) -> RowMajorMatrix:
        tile_size = 128  # a tiled transpose has fewer cache misses
        transposed = np.empty(self.shape[::-1])
        for start in range(0, self.shape[0], tile_size):
            rows = slice(start, start + tile_size)
            np.multiply(self.values[rows].T, row_factors[rows], out=transposed[:, rows])
        return transposed

    def to_array(self) -> Array:
        return self.values

    @cached_property
    def _float64_copy(self) -> DenseMatrix:
        return DenseMatrix(self.values.astype(np.float64))

    @cached_property
    def _buffer(self) -> StridedBuffer:
        row_major_view = self.values.T if self.is_column_major else self.values
        if row_major_view.flags.c_contiguous:
            return StridedBuffer(
                as_read_only(row_major_view.reshape(-1)), row_major_view.shape[1], self.is_column_major
            )
        stride = row_major_view.strides[0] // row_major_view.itemsize
        length = (len(row_major_view) - 1) * stride + row_major_view.shape[1]
        flat_view = as_strided(row_major_view, (length,), (row_major_view.itemsize,), writeable=False)
        return StridedBuffer(flat_view, stride, self.is_column_major)


@kernel
def _compute_column_dots(buffer: Array, stride: int, residual_rows: Array, sums: Array) -> None:
    for j in range(sums.shape[1]):
        for k in range(len(residual_rows)):
            sums[k, j] = dot(residual_rows, k, buffer[j * stride :])


@kernel
def _add_row_powers(
    buffer: Array, stride: int, weights: Array, origin: Array, squared: bool, sums: Array, squares: Array
) -> int:
    nonzero_count = 0
    for i in range(len(weights)):
        row = buffer[i * stride :]
        weight = weights[i]
        for j in range(len(origin)):
            deviation = row[j] - origin[j]
            deviation *= deviation if squared else 1.0
            sums[j] += weight * deviation
            squares[j] += weight * deviation * deviation
            nonzero_count += row[j] != 0
    return nonzero_count


@kernel
def _add_column_powers(
    buffer: Array, stride: int, weights: Array, origin: Array, squared: bool, sums: Array, squares: Array
) -> int:
    nonzero_count = 0
    for j in range(len(origin)):
        column = buffer[j * stride :]
        total = 0.0
        total_of_squares = 0.0
        for i in range(len(weights)):
            deviation = column[i] - origin[j]
            deviation *= deviation if squared else 1.0
            total += weights[i] * deviation
            total_of_squares += weights[i] * deviation * deviation
            nonzero_count += column[i] != 0
        sums[j] = total
        squares[j] = total_of_squares
    return nonzero_count
