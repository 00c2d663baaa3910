"""A sparse design matrix in CSR format. It is centred implicitly and never densified."""

from collections.abc import Callable, Iterator
from functools import cached_property

import numpy as np
from scipy import sparse

from .._compile import kernel
from .._typing import Array, Input
from .backend import HOST
from .costs import CostModel, compute_chunk_row_count
from .row_major import BinaryCSRArrays, CSRArrays, RowMajorMatrix, add_scaled, as_read_only, dot


class SparseMatrix:
    backend = HOST
    is_row_major = True

    def __init__(self, arrays: CSRArrays, n_columns: int) -> None:
        self.arrays = CSRArrays(*map(as_read_only, arrays))
        self.shape = (len(arrays.indptr) - 1, n_columns)

    @classmethod
    def from_csr(cls, matrix: Input) -> SparseMatrix:
        values = np.ascontiguousarray(matrix.data, dtype=np.float64)
        indices = np.ascontiguousarray(matrix.indices, dtype=np.int32).view(np.uint32)
        return cls(CSRArrays(values, indices, matrix.indptr.astype(np.uint64)), matrix.shape[1])

    @cached_property
    def _scipy_matrix(self) -> sparse.csr_array:
        """The same entries as a SciPy array."""
        values, indices, indptr = self.arrays
        index_type = np.int32 if len(values) < 2**31 else np.int64
        matrix = sparse.csr_array(self.shape)  # the constructor would copy a view of a larger matrix
        matrix.data = values
        matrix.indptr = indptr.astype(index_type)
        matrix.indices = indices.view(np.int32).astype(index_type, copy=False)
        return matrix

    @cached_property
    def _scipy_transposed(self) -> sparse.csc_array:
        return self._scipy_matrix.T

    @property
    def costs(self) -> CostModel:
        return CostModel(*self.shape, len(self.arrays.values), is_sparse=True)

    def select_rows(self, index: slice | Array) -> SparseMatrix:
        if not isinstance(index, slice):
            return SparseMatrix.from_csr(self._scipy_matrix[index])
        first, end, _ = index.indices(self.shape[0])
        values, indices, indptr = self.arrays
        entries = slice(indptr[first], indptr[end])
        arrays = CSRArrays(values[entries], indices[entries], indptr[first : end + 1] - indptr[first])
        return SparseMatrix(arrays, self.shape[1])

    def select_columns(self, index: Array) -> SparseMatrix:
        return SparseMatrix.from_csr(self._scipy_matrix[:, index])

    def transpose(self) -> SparseMatrix:
        return SparseMatrix.from_csr(self._scipy_matrix.T.tocsr())

    def shift_columns(self, offsets: Array) -> SparseMatrix:
        """Return X − offsets. A column has a large offset only if it is non-zero for nearly all the sample weight."""
        ones = sparse.csr_array(np.ones((self.shape[0], 1)))
        return SparseMatrix.from_csr(self._scipy_matrix - ones @ sparse.csr_array(offsets[None, :]))

    def map_values(self, function: Callable[[Array], Array]) -> SparseMatrix:
        return SparseMatrix(self.arrays._replace(values=function(self.arrays.values)), self.shape[1])

    def drop_empty_columns(self, keep_mask: Array) -> tuple[SparseMatrix, slice | Array]:
        max_entries_per_column = 50  # above this, the stored entries dominate the cost of a pass
        max_kept_fraction = 0.9
        n_columns = self.shape[1]
        if len(self.arrays.values) > max_entries_per_column * n_columns:
            return self, slice(None)
        kept_mask = keep_mask.copy()
        _set_mask(self.arrays.indices, kept_mask)
        kept_columns = np.flatnonzero(kept_mask)
        if not 0 < len(kept_columns) < max_kept_fraction * n_columns:
            return self, slice(None)
        new_indices = np.empty_like(self.arrays.indices)
        _take(build_inverse_index(kept_columns, n_columns).view(np.uint32), self.arrays.indices, new_indices)
        return SparseMatrix(self.arrays._replace(indices=new_indices), len(kept_columns)), kept_columns

    def find_split_indices(self, fractions: Array) -> Array:
        return self.arrays.indptr.searchsorted((fractions * len(self.arrays.values)).astype(np.uint64))

    def iter_chunks(self, width: int = 1) -> Iterator[tuple[slice, SparseMatrix]]:
        """Yield as few chunks as `width` allows, since each one adds a dense vector of sums."""
        chunk_row_count = max(compute_chunk_row_count(width), self.shape[1])
        for start in range(0, self.shape[0], chunk_row_count):
            rows = slice(start, start + chunk_row_count)
            yield rows, self if chunk_row_count >= self.shape[0] else self.select_rows(rows)

    def multiply(self, coefs: Array) -> Array:
        if len(coefs) > 1:
            return self._scipy_matrix @ coefs.T
        dots = np.empty((self.shape[0], 1))
        _compute_row_dots(self.arrays, np.ascontiguousarray(coefs[0]), dots)
        return dots

    def multiply_transposed(self, residuals: Array) -> Array:
        if residuals.shape[1] > 1:
            return (self._scipy_transposed @ residuals).T
        total = np.zeros(self.shape[1])
        _add_scaled_rows(self.arrays, residuals, total)
        return total[None]

    def count_stored_entries(self) -> Array:
        counts = np.zeros(self.shape[1], np.intp)
        _count_indices(self.arrays.indices, counts)  # np.bincount would copy the indices, as 64-bit integers
        return counts

    def compute_max_abs(self) -> float:
        return float(np.maximum(self.arrays.values.max(initial=0), -self.arrays.values.min(initial=0)))

    def get_row(self, i: int) -> Array:
        values, indices, indptr = self.arrays
        row = np.zeros(self.shape[1])
        entries = slice(indptr[i], indptr[i + 1])
        row[indices[entries]] = values[entries]
        return row

    def compute_power_sums(self, weights: Array, origin: Array, squared: bool) -> tuple[Array, Array, int]:
        stored_sums = np.zeros((len(origin), 3))
        total_weight = _add_stored_powers(self.arrays, np.ascontiguousarray(weights), origin, squared, stored_sums)
        stored_weight, sums, squares = stored_sums.T
        u_at_zero = origin**2 if squared else -origin
        sum_over_zeros = (total_weight - stored_weight) * u_at_zero
        nonzero_count = int(np.count_nonzero(self.arrays.values != 0))
        return sums + sum_over_zeros, squares + sum_over_zeros * u_at_zero, nonzero_count

    def compute_gram(self, weights: Array, center: Array, columns: Array, first: int = 0) -> Array:
        size = len(columns) + 1
        gram_indices = build_inverse_index(columns, self.shape[1])
        center = np.append(center[columns], 0)
        gram = np.zeros((size - first, size))
        sums = np.zeros(size)
        row_indices = np.empty(size, np.uint32)
        row_values = np.empty(size)
        weights = np.ascontiguousarray(weights)
        _fill_dense_gram(self.arrays, weights, gram_indices, center, first, gram, sums, row_indices, row_values)
        return gram

    @cached_property
    def transposed(self) -> SparseMatrix:
        return self.transpose()

    @cached_property
    def row_major(self) -> RowMajorMatrix:
        values, indices, indptr = self.arrays
        return BinaryCSRArrays(indices, indptr) if (values == 1).all() else self.arrays

    def to_scaled_columns(self, row_factors: Array) -> RowMajorMatrix:
        arrays = self.transposed.arrays
        return arrays._replace(values=arrays.values * row_factors[arrays.indices])

    @property
    def as_sparse(self) -> SparseMatrix:
        return self

    def to_array(self) -> Array:
        return self._scipy_matrix.toarray()


def build_inverse_index(columns: Array, n_columns: int) -> Array:
    """Return the index of each column in `columns`, or −1 if it is absent."""
    inverse_index = np.full(n_columns, -1, dtype=np.int32)
    inverse_index[columns] = np.arange(len(columns))
    return inverse_index


@kernel
def _set_mask(indices: Array, mask: Array) -> None:
    for j in indices:
        mask[j] = True


@kernel
def _count_indices(indices: Array, counts: Array) -> None:
    for j in indices:
        counts[j] += 1


@kernel
def _take(table: Array, indices: Array, out: Array) -> None:
    for entry in range(len(indices)):
        out[entry] = table[indices[entry]]


@kernel
def _compute_row_dots(arrays: CSRArrays, vector: Array, dots: Array) -> None:
    for i in range(len(dots)):
        dots[i, 0] = dot(arrays, i, vector)


@kernel
def _add_scaled_rows(arrays: CSRArrays, factors: Array, total: Array) -> None:
    for i in range(len(factors)):
        add_scaled(arrays, i, factors[i, 0], total)


@kernel
def _add_stored_powers(arrays: CSRArrays, weights: Array, origin: Array, squared: bool, stored_sums: Array) -> float:
    """Accumulate (Σ s, Σ s u, Σ s u²) over the stored entries of each column. Return the total weight of all rows."""
    total_weight = 0.0  # summed in the same order, so that it equals exactly the weight of a column without zeros
    for i in range(len(weights)):
        for entry in range(arrays.indptr[i], arrays.indptr[i + 1]):
            j = arrays.indices[entry]
            deviation = arrays.values[entry] - origin[j]
            deviation *= deviation if squared else 1.0
            stored_sums[j, 0] += weights[i]
            stored_sums[j, 1] += weights[i] * deviation
            stored_sums[j, 2] += weights[i] * deviation * deviation
        total_weight += weights[i]
    return total_weight


@kernel
def _fill_dense_gram(
    X: CSRArrays,
    weights: Array,
    gram_indices: Array,
    center: Array,
    first: int,
    gram: Array,
    sums: Array,
    row_indices: Array,
    row_values: Array,
) -> None:
    """Sum the weighted outer products of the rows, each with a 1 appended, and then centre the result."""
    size = len(center)
    for i in range(len(weights)):
        count = 0
        for entry in range(X.indptr[i], X.indptr[i + 1]):
            index = gram_indices[X.indices[entry]]
            value = X.values[entry]
            row_indices[count] = index
            row_values[count] = value
            count += index >= 0
        row_indices[count] = size - 1
        row_values[count] = 1.0
        for a in range(count + 1):
            weighted_value = weights[i] * row_values[a]
            sums[row_indices[a]] += weighted_value
            if row_indices[a] >= first:
                gram_row = gram[row_indices[a] - first]
                for b in range(count + 1 if first else a + 1):
                    gram_row[row_indices[b]] += weighted_value * row_values[b]
    if first == 0:  # each pair was counted on only one side of the diagonal
        for a in range(size):
            for b in range(a):
                gram[a, b] = gram[b, a] = gram[a, b] + gram[b, a]
    for a in range(first, size):
        centered_sum = sums[a] - sums[size - 1] * center[a]
        for b in range(size):
            gram[a - first, b] -= center[a] * sums[b] + centered_sum * center[b]
