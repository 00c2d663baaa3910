"""Hessians that are too large or too sparse to store densely, in the forms that coordinate descent can read.

With the intercepts first, the Hessian is [[A, Bᵀ], [B, C]]. Minimising over the intercepts leaves the Schur complement
C − B A⁻¹ Bᵀ. For one output, that centres the columns on their weighted means without touching their zeros.
"""

from typing import NamedTuple

import numpy as np

from .._compile import kernel
from .._matrices import HostMatrix, SparseMatrix
from .._matrices.costs import SCATTER_COST, STREAM_COST
from .._matrices.moments import Moments
from .._matrices.row_major import CSRArrays, RowMajorMatrix, add_scaled, as_read_only
from .._precision import SUM_ROUNDING_ERROR
from .._typing import Array


class ImplicitHessian(NamedTuple):
    matrix: RowMajorMatrix  # C if `is_gram`, and otherwise the transpose of a factor of C
    is_gram: bool
    border: Array  # B A^−½, with one column for each intercept
    whitener: Array  # A^−½, or 0 without an intercept
    diagonal: Array  # of the Schur complement
    sweep_cost: float


def make_column_hessian(X: HostMatrix, weights: Array, has_intercept: bool) -> ImplicitHessian:
    """C = XᵀVX for V = diag(weights), as the columns of √V X."""
    moments = Moments.from_matrix(X, weights)
    root = np.sqrt(np.full((1, 1), moments.weight))
    entry_cost = SCATTER_COST if X.costs.is_sparse else STREAM_COST
    return ImplicitHessian(
        X.to_scaled_columns(np.sqrt(weights)),
        False,
        has_intercept * root * moments.mean[:, None],
        has_intercept / root,
        moments.weight * moments.compute_mean_square(has_intercept),
        2 * entry_cost * X.costs.stored_count + len(weights),
    )


def bound_gram_entry_count(X: SparseMatrix, mask: Array) -> int:
    """Return an upper bound on the non-zeros of the Hessian on `mask`, which has one row for each output."""
    row_lengths = X.map_values(np.ones_like).multiply(mask.sum(axis=0, keepdims=True, dtype=np.float64))
    return int(min(np.count_nonzero(mask) ** 2, np.sum(row_lengths**2)))


def make_gram_hessian(
    X: SparseMatrix, mask: Array, curvatures: Array, sample_weight: Array, has_intercept: bool
) -> ImplicitHessian:
    """C as a sparse matrix, on the entries in `mask`. `curvatures` are unweighted, and coupled if several."""
    n_outputs, width = mask.shape
    size = int(np.count_nonzero(mask))
    entry_indices = np.full((width, n_outputs), -1)
    entry_indices.T[mask] = np.arange(size)
    capacity = bound_gram_entry_count(X, mask) + 1  # most of this memory is never accessed
    gram = CSRArrays(np.empty(capacity), np.empty(capacity, np.uint32), np.zeros(size + 1, np.uint64))
    border = np.zeros((size, n_outputs))
    squares = np.zeros(size)
    corner = np.empty((n_outputs, n_outputs))
    scratch = np.zeros((n_outputs, width)), np.empty(width + 1, np.uint32), np.full(width, -1)
    for k in range(n_outputs):
        weights = _compute_hessian_row(curvatures, k) * sample_weight[:, None]
        corner[k] = weights.sum(axis=0)
        _fill_gram_rows(X.arrays, X.transposed.arrays, weights, entry_indices, k, gram, border, squares, *scratch)
    if n_outputs > 1:  # a common shift of the intercepts changes nothing, so any curvature will do for it
        corner += corner.trace() / corner.size

    eigenvalues, eigenvectors = np.linalg.eigh(corner)
    eigenvalues = np.maximum(eigenvalues, SUM_ROUNDING_ERROR * eigenvalues[-1] + 1e-300)
    whitener = has_intercept * eigenvectors / np.sqrt(eigenvalues) @ eigenvectors.T
    border = border @ whitener
    diagonal = squares - np.vecdot(border, border)
    diagonal[diagonal <= 100 * SUM_ROUNDING_ERROR * squares] = 0
    stored_count = int(gram.indptr[-1])
    matrix = CSRArrays(*map(as_read_only, (gram.values[:stored_count], gram.indices[:stored_count], gram.indptr)))
    return ImplicitHessian(matrix, True, border, whitener, diagonal, SCATTER_COST * (stored_count + 25 * size))


def _compute_hessian_row(curvatures: Array, output: int) -> Array:
    """Return one row of each sample's Hessian, which is diag(p) − ppᵀ for several outputs."""
    if curvatures.shape[1] == 1:
        return curvatures
    row = np.multiply(curvatures, -curvatures[:, output, None], order="C")
    row[:, output] = 0
    row[:, output] = -row @ np.ones(row.shape[1])  # 1 − p as a sum of the other probabilities has no cancellation
    return row


@kernel
def _fill_gram_rows(
    X: CSRArrays,
    X_transposed: CSRArrays,
    weights: Array,
    entry_indices: Array,
    output: int,
    gram: CSRArrays,
    border: Array,
    squares: Array,
    accumulator: Array,
    touched_columns: Array,
    last_entries: Array,
) -> None:
    """Gustavson's sparse product: each row of `gram` is summed from rows of X in `accumulator`, which is left zero."""
    n_outputs, width = accumulator.shape
    for j in range(width):
        a = entry_indices[j, output]
        if a < 0:
            continue
        start = X_transposed.indptr[j]
        end = X_transposed.indptr[j + 1]
        touched_count = 0
        # If the row is expected to be dense, scanning the accumulator is faster than listing its non-zeros.
        is_dense = (end - start) * X.indptr[-1] > width * len(weights)
        for stored in range(start, end):
            i = X_transposed.indices[stored]
            for entry in range(X.indptr[i], X.indptr[i if is_dense else i + 1]):
                touched_columns[touched_count] = X.indices[entry]
                touched_count += last_entries[X.indices[entry]] != a
                last_entries[X.indices[entry]] = a
            for k in range(n_outputs):
                factor = weights[i, k] * X_transposed.values[stored]
                border[a, k] += factor
                add_scaled(X, i, factor, accumulator[k])
        squares[a] = accumulator[output, j]
        stored_count = np.int64(gram.indptr[a])
        for index in range(width if is_dense else touched_count):
            column = index if is_dense else np.int64(touched_columns[index])
            for k in range(n_outputs):
                gram.values[stored_count] = accumulator[k, column]
                gram.indices[stored_count] = entry_indices[column, k]
                stored_count += (accumulator[k, column] != 0) & (entry_indices[column, k] >= 0)
                accumulator[k, column] = 0
        gram.indptr[a + 1] = stored_count
