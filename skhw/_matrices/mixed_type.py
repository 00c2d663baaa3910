"""A design matrix of dense numeric columns and categorical features (factors), with one code per row and factor.

A code is the index of the one-hot column of X in which the row has a 1. The code `n_columns` means that the row has no
1 for that factor, so every array that codes index has one extra entry.
"""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
from scipy import sparse
from scipy.linalg import blas

from .._compile import kernel
from .._typing import Array, Input
from .backend import HOST
from .costs import CostModel, compute_chunk_row_count
from .dense import CHUNK_BYTES, DenseMatrix
from .row_major import RowMajorMatrix, as_read_only
from .sparse import SparseMatrix, build_inverse_index

MIN_SCHUR_LEVEL_COUNT = 64  # the level count from which a factor's diagonal block is eliminated separately


def allocate_codes(n_rows: int, n_factors: int, n_columns: int) -> Array:
    return np.empty((n_rows, n_factors), np.uint16 if n_columns < 2**16 else np.uint32)


@dataclass(frozen=True, eq=False)
class MixedTypeMatrix:
    numeric_values: Array  # float64
    numeric_indices: Array  # the column indices of `numeric_values` in X
    codes: Array  # shape (n_rows, n_factors), C-contiguous
    n_columns: int
    levels: range = range(0)  # as in `CostModel`
    level_value: float = 1.0  # the entry that a code represents; only `map_values` changes it, for the two products

    backend = HOST
    is_row_major = False
    dtype = np.dtype(np.float64)

    @property
    def shape(self) -> tuple[int, int]:
        return len(self.codes), self.n_columns

    @property
    def has_missing_codes(self) -> bool:
        """Whether some row has no level of some factor."""
        return bool(self.codes.max(initial=0) == self.n_columns)

    @property
    def costs(self) -> CostModel:
        stored_count = self.numeric_values.size + self.codes.size
        return CostModel(
            *self.shape, stored_count, is_sparse=True, n_dense_columns=len(self.numeric_indices), levels=self.levels
        )

    def select_rows(self, index: slice | Array) -> MixedTypeMatrix:
        codes = self.codes[index] if isinstance(index, slice) or index.dtype == bool else self.codes.take(index, axis=0)
        return MixedTypeMatrix(
            self.numeric_values[index], self.numeric_indices, codes, self.n_columns, self.levels, self.level_value
        )

    __getitem__ = select_rows

    def select_columns(self, index: Array) -> MixedTypeMatrix:
        new_indices = build_inverse_index(index, self.n_columns + 1)
        is_selected = new_indices[self.numeric_indices] >= 0
        new_codes = np.where(new_indices < 0, len(index), new_indices).astype(self.codes.dtype)
        return MixedTypeMatrix(
            self.numeric_values[:, is_selected],
            new_indices[self.numeric_indices[is_selected]],
            new_codes[self.codes],
            len(index),
        )

    def shift_columns(self, offsets: Array) -> MixedTypeMatrix | SparseMatrix:
        """A one-hot column has a large offset only if nearly all rows have that level."""
        if np.count_nonzero(offsets[self.numeric_indices]) < np.count_nonzero(offsets):
            return self.as_sparse.shift_columns(offsets)
        return replace(self, numeric_values=self.numeric_values - offsets[self.numeric_indices])

    def map_values(self, function: Callable[[Array], Array]) -> MixedTypeMatrix:
        level_value = float(function(np.array([self.level_value]))[0])
        return replace(self, numeric_values=function(self.numeric_values), level_value=level_value)

    def drop_empty_columns(self, keep_mask: Array) -> tuple[MixedTypeMatrix, slice]:
        return self, slice(None)

    def find_split_indices(self, fractions: Array) -> Array:
        return (fractions * self.shape[0]).astype(np.intp)

    def iter_chunks(self, width: int = 1) -> Iterator[tuple[slice, MixedTypeMatrix]]:
        """Yield cache-sized chunks, or larger ones if the per-level sums that each chunk adds would dominate."""
        row_bytes = 8 * (len(self.numeric_indices) + 16 + width)
        min_row_count = max(1024, 4 * self.n_columns)
        max_row_count = max(compute_chunk_row_count(width), self.n_columns)
        chunk_row_count = min(max(CHUNK_BYTES // row_bytes, min_row_count), max_row_count)
        for start in range(0, self.shape[0], chunk_row_count):
            rows = slice(start, start + chunk_row_count)
            yield rows, self if chunk_row_count >= self.shape[0] else self.select_rows(rows)

    def multiply(self, coefs: Array) -> Array:
        padded_coefs = np.zeros((len(coefs), self.n_columns + 1))
        np.multiply(coefs, self.level_value, out=padded_coefs[:, :-1])
        if len(self.numeric_indices):
            products = coefs[:, self.numeric_indices] @ self.numeric_values.T
        else:
            products = np.zeros((len(coefs), self.shape[0]))
        _add_level_coefs(as_read_only(self.codes), padded_coefs, products)
        return products.T

    def __matmul__(self, coefs: Array) -> Array:
        return self.multiply(np.atleast_2d(coefs.T)).reshape(-1, *coefs.shape[1:])

    def multiply_transposed(self, residuals: Array) -> Array:
        totals = self._sum_by_level(residuals)[0] * self.level_value
        if len(self.numeric_indices):
            totals[:, self.numeric_indices] = DenseMatrix(self.numeric_values).multiply_transposed(residuals)
        return totals

    def compute_power_sums(self, weights: Array, origin: Array, squared: bool) -> tuple[Array, Array, int]:
        level_sums, total_weight = self._sum_by_level(weights[:, None])
        level_weights = level_sums[0]
        u_at_one = (1 - origin) ** 2 if squared else 1 - origin
        u_at_zero = origin**2 if squared else -origin
        sum_over_ones = level_weights * u_at_one
        sum_over_zeros = (total_weight - level_weights) * u_at_zero
        sums = sum_over_ones + sum_over_zeros
        squares = sum_over_ones * u_at_one + sum_over_zeros * u_at_zero
        nonzero_count = 0
        if len(self.numeric_indices):
            numeric_sums = DenseMatrix(self.numeric_values).compute_power_sums(
                weights, origin[self.numeric_indices], squared
            )
            sums[self.numeric_indices], squares[self.numeric_indices], nonzero_count = numeric_sums
        return sums, squares, nonzero_count + int(np.count_nonzero(self.codes < self.n_columns))

    def compute_gram(self, weights: Array, center: Array, columns: Array, first: int = 0) -> Array:
        size = len(columns) + 1
        gram_indices = build_inverse_index(columns, self.n_columns + 1)
        is_selected = gram_indices[self.numeric_indices] >= 0
        # The positions in the Gram matrix of the selected numeric columns and of the column of ones.
        dense_indices = np.append(gram_indices[self.numeric_indices[is_selected]], size - 1)

        # `gram` holds the transpose of the result, so that the entries that one level updates are contiguous.
        gram = np.zeros((size, size - first))
        scratch = np.empty((2, self.codes.shape[1] + 1), np.uint64)
        row_weights = as_read_only(np.ascontiguousarray(weights))
        _add_level_pairs(as_read_only(self.codes), row_weights, gram_indices, first, gram, gram.ravel(), scratch)

        dense_block, level_sums = self._compute_dense_products(weights, center, is_selected)
        dense_columns = level_sums.T[np.append(columns, -1)]  # the columns of the full Gram matrix at `dense_indices`
        dense_columns[dense_indices] = dense_block
        np.fill_diagonal(gram[first:], dense_columns[first:, -1])

        # Few one-hot columns are centred, if any, so they are centred afterwards by a rank-two update.
        offsets = np.append(center[columns], 0)
        level_weights = dense_columns[:, -1].copy()
        offsets[dense_indices] = 0
        level_weights[dense_indices] = 0
        if offsets.any():
            centered_sums = level_weights - dense_columns[-1, -1] * offsets
            blas.dger(-1.0, centered_sums[first:], offsets, a=gram.T, overwrite_a=True)
            blas.dger(-1.0, offsets[first:], level_weights, a=gram.T, overwrite_a=True)
            dense_columns -= np.outer(offsets, dense_columns[-1])

        is_trailing = dense_indices >= first
        gram[dense_indices] = dense_columns[first:].T
        gram[:, dense_indices[is_trailing] - first] = dense_columns[:, is_trailing]
        return gram.T

    def _compute_dense_products(self, weights: Array, center: Array, is_selected: Array) -> tuple[Array, Array]:
        """Return DᵀSD and the weighted sums of D per level, where D is the selected numeric columns, centred, and 1."""
        selected_center = center[self.numeric_indices[is_selected]]
        size = len(selected_center) + 1
        dense_block = np.zeros((size, size))
        level_sums = np.zeros((size, self.n_columns + 1))
        for rows, chunk in self.iter_chunks(2 * size):
            selected_values = chunk.numeric_values if is_selected.all() else chunk.numeric_values[:, is_selected]
            sqrt_weights = np.sqrt(weights[rows, None])
            block = np.ones((chunk.shape[0], size), order="F")
            np.subtract(selected_values, selected_center, out=block[:, :-1])
            block *= sqrt_weights
            dense_block += np.dot(block.T, block)
            block *= sqrt_weights
            _add_level_sums(as_read_only(chunk.codes), as_read_only(block.T), level_sums)
        return dense_block, level_sums

    def get_row(self, i: int) -> Array:
        row = np.zeros(self.n_columns + 1)
        row[self.codes[i]] = self.level_value
        row[self.numeric_indices] = self.numeric_values[i]
        return row[:-1]

    def _sum_by_level(self, values: Array) -> tuple[Array, float]:
        """Return the sums of each column of `values` per level, and the sum of all `values`."""
        totals = np.zeros((values.shape[1], self.n_columns + 1))
        transposed = as_read_only(np.ascontiguousarray(values.T))
        grand_total = _add_level_sums(as_read_only(self.codes), transposed, totals)
        return totals[:, :-1], grand_total

    def compute_max_abs(self) -> float:
        return float(np.abs(self.numeric_values).max(initial=self.level_value))

    def count_stored_entries(self) -> Array:
        counts = self._sum_by_level(np.ones((self.shape[0], 1)))[0][0]
        counts[self.numeric_indices] = self.shape[0]
        return counts

    # The solvers that iterate over single rows or columns read the entries in CSR format.

    @cached_property
    def as_sparse(self) -> SparseMatrix:
        return SparseMatrix.from_csr(
            build_one_hot_csr(sparse.csr_array(self.numeric_values), self.numeric_indices, self.codes, self.n_columns)
        )

    @property
    def row_major(self) -> RowMajorMatrix:
        return self.as_sparse.arrays

    def to_scaled_columns(self, row_factors: Array) -> RowMajorMatrix:
        return self.as_sparse.to_scaled_columns(row_factors)

    def transpose(self) -> SparseMatrix:
        return self.as_sparse.transpose()

    def to_array(self) -> Array:
        return self.as_sparse.to_array()


def build_one_hot_csr(numeric_values: Input, numeric_indices: Array, codes: Array, n_columns: int) -> Input:
    """Return a CSR matrix with the CSR `numeric_values` in the columns `numeric_indices`, and a 1 for each code."""
    shape = (len(codes), n_columns)
    has_level = codes < n_columns
    indptr = np.append(0, has_level.sum(axis=1).cumsum())
    one_hot = sparse.csr_array((np.ones(indptr[-1]), codes[has_level], indptr), shape)
    numeric = sparse.csr_array(
        (numeric_values.data, numeric_indices[numeric_values.indices], numeric_values.indptr), shape
    )
    matrix = one_hot + numeric
    matrix.sort_indices()
    return matrix


@kernel
def _add_level_coefs(codes: Array, padded_coefs: Array, products: Array) -> None:
    """products[k, i] += Σ_f padded_coefs[k, codes[i, f]]."""
    block_row_count = 1024  # rows whose codes stay in the cache from one value of k to the next
    for start in range(0, len(codes), block_row_count):
        block = codes[start : start + block_row_count]
        for k in range(len(products)):
            coefs = padded_coefs[k]
            out = products[k, start:]
            for f in range(codes.shape[1]):
                for i in range(len(block)):
                    out[i] += coefs[block[i, f]]


@kernel
def _add_level_sums(codes: Array, values: Array, totals: Array) -> float:
    """totals[k, codes[i, f]] += values[k, i]. Return the sum of all `values`.

    That sum is accumulated in the same order, so for one row of `values` it equals exactly the total of a level that
    every sample has.
    """
    grand_total = 0.0
    block_row_count = 1024  # rows whose codes stay in the cache from one value of k to the next
    for start in range(0, len(codes), block_row_count):
        block = codes[start : start + block_row_count]
        for k in range(len(values)):
            level_totals = totals[k]
            block_values = values[k, start:]
            for i in range(len(block)):
                value = block_values[i]
                grand_total += value
                for f in range(codes.shape[1]):
                    level_totals[block[i, f]] += value
    return grand_total


@kernel
def _add_level_pairs(
    codes: Array, weights: Array, gram_indices: Array, first: int, gram: Array, flat_gram: Array, scratch: Array
) -> None:
    """Set gram[a, b − first] to the weight of the rows that have both levels a and b, for a ≠ b and b ≥ first."""
    tile_size = 32  # columns that stay in the cache during the symmetrisation
    width = np.uint64(gram.shape[1])
    leading_offsets = scratch[0]  # for the levels of one sample before `first`: their row offsets in `flat_gram`
    trailing_columns = scratch[1]  # for its other levels: their columns in `gram`
    first_offset = np.uint64(first) * width
    for i in range(len(codes)):
        n_leading = np.uint64(0)
        n_trailing = np.uint64(0)
        weight = weights[i]
        for f in range(codes.shape[1]):
            index = gram_indices[codes[i, f]]
            if index >= first:
                row_offset = first_offset + np.uint64(index - first) * width
                for b in range(n_trailing):
                    flat_gram[row_offset + trailing_columns[b]] += weight
                trailing_columns[n_trailing] = index - first
                n_trailing += np.uint64(1)
            elif index >= 0:
                leading_offsets[n_leading] = np.uint64(index) * width
                n_leading += np.uint64(1)
        for a in range(n_leading):
            for b in range(n_trailing):
                flat_gram[leading_offsets[a] + trailing_columns[b]] += weight
    # Each pair of trailing levels was counted on only one side of the diagonal.
    for start in range(0, gram.shape[1], tile_size):
        for c in range(start, gram.shape[1]):
            for d in range(start, min(c, start + tile_size)):
                gram[first + c, d] = gram[first + d, c] = gram[first + c, d] + gram[first + d, c]
