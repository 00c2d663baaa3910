"""Lossless compression of the training data: one-hot columns as categorical codes, and duplicate rows merged.

Each structure is first tested on a sample of rows, so the overhead for data without it is negligible.
"""

from typing import Any, cast

import numpy as np
import pandas as pd

from .._compile import kernel, subroutine
from .._typing import Array
from .dense import DenseMatrix
from .mixed_type import MIN_SCHUR_LEVEL_COUNT, MixedTypeMatrix, allocate_codes
from .protocol import HostMatrix
from .row_major import CSRArrays, as_read_only
from .sparse import SparseMatrix


def to_mixed_type(X: HostMatrix) -> HostMatrix:
    """Replace each range of one-hot columns of a sparse X by categorical codes, if that takes less memory per row."""
    sample_size = 256  # rows that show whether a matrix is one-hot
    if not isinstance(X, SparseMatrix) or _find_column_layout(X.select_rows(slice(sample_size))) is None:
        return X
    layout = _find_column_layout(X)
    if layout is None:
        return X
    numeric_mask, target_indices = layout
    n_rows, n_columns = X.shape
    level_counts = np.bincount(target_indices[~numeric_mask], minlength=1)
    codes = allocate_codes(n_rows, len(level_counts), n_columns)
    codes[:] = n_columns
    numeric_values = np.zeros((n_rows, numeric_mask.sum()), order="F")
    _fill_mixed_type(X.arrays, numeric_mask, target_indices, numeric_values.T, codes)
    levels = range(0)
    if level_counts.max() >= MIN_SCHUR_LEVEL_COUNT:
        first_level = int(np.argmax(~numeric_mask & (target_indices == level_counts.argmax())))
        levels = range(first_level, first_level + level_counts.max())
    return MixedTypeMatrix(numeric_values, np.flatnonzero(numeric_mask), codes, n_columns, levels)


def _find_column_layout(X: SparseMatrix) -> tuple[Array, Array] | None:
    """Return the mask of numeric columns, and each column's index among the numeric or the categorical features.

    Return None if there is no categorical feature, or if the mixed-type form would not be smaller.
    """
    csr_entry_size = 1.5  # a float64 value and a 32-bit index, in units of one float64
    numeric_mask = np.zeros(X.shape[1], dtype=bool)
    target_indices = np.full(X.shape[1], -1, np.int64)
    n_factors = _find_factors(X.arrays, numeric_mask, target_indices)
    if n_factors and n_factors + numeric_mask.sum() <= csr_entry_size * len(X.arrays.values) / X.shape[0]:
        return numeric_mask, target_indices
    return None


@kernel
def _find_factors(X: CSRArrays, numeric_mask: Array, target_indices: Array) -> int:
    """Fill in the result of `_find_column_layout`, and return the number of categorical features (factors).

    A factor is a range of binary columns with at most one 1 in each row.
    """
    last_conflict = target_indices  # reused: for each column, the last earlier column that occurs in a row with it
    for i in range(len(X.indptr) - 1):
        previous = -1
        for entry in range(X.indptr[i], X.indptr[i + 1]):
            j = X.indices[entry]
            if X.values[entry] != 1:
                numeric_mask[j] = True
            if previous > last_conflict[j]:
                last_conflict[j] = previous
            previous = int(np.int64(j))
    n_factors = 0
    n_numeric = 0
    factor_start = -1
    for j in range(len(target_indices)):
        if numeric_mask[j]:
            target_indices[j] = n_numeric
            n_numeric += 1
            factor_start = -1
            continue
        if factor_start < 0 or last_conflict[j] >= factor_start:
            n_factors += 1
            factor_start = j
        target_indices[j] = n_factors - 1
    return n_factors


@kernel
def _fill_mixed_type(
    X: CSRArrays, numeric_mask: Array, target_indices: Array, numeric_columns: Array, codes: Array
) -> None:
    for i in range(len(codes)):
        for entry in range(X.indptr[i], X.indptr[i + 1]):
            j = X.indices[entry]
            if numeric_mask[j]:
                numeric_columns[target_indices[j], i] = X.values[entry]
            else:
                codes[i, target_indices[j]] = j


def find_duplicate_rows(X: HostMatrix, y: Array) -> Array | None:
    """Return a group index for each row, which is equal for rows with the same features and label.

    Return None unless at least half of a sample of the rows are duplicates.
    """
    min_sample_size = 200
    sample_stride = max(len(y) >> 13, 32)  # at most 1 row in 32, and about 8,192 rows
    sample = np.arange(0, len(y), sample_stride)
    if len(sample) < min_sample_size or isinstance(X, SparseMatrix):
        return None
    unique_count = len(pd.unique(_hash_rows(X.select_rows(sample), y[sample])))
    if 2 * unique_count > len(sample):
        return None
    return pd.factorize(_hash_rows(X, y))[0]


def _hash_rows(X: HostMatrix, y: Array) -> Array:
    """Return 64-bit hashes. Among a million distinct rows, the probability of a collision is 1 in 4 · 10⁷."""
    hashes = y.astype(np.uint64)
    for rows, chunk in X.iter_chunks():
        if isinstance(chunk, MixedTypeMatrix):
            blocks = [chunk.numeric_values, chunk.codes]
        else:
            blocks = [cast(DenseMatrix, chunk).values]
        for block in blocks:
            bits = as_read_only(np.ascontiguousarray(block, dtype=np.float64)).view(np.uint64)
            _update_row_hashes(bits, hashes[rows])
    return hashes


@subroutine
def _mix_bits(bits: Any) -> Any:
    """Apply two rounds of a xorshift-multiply hash."""
    multiplier = np.uint64(0xD6E8FEB86659FD93)
    bits = (bits ^ (bits >> np.uint64(32))) * multiplier
    return (bits ^ (bits >> np.uint64(32))) * multiplier


@kernel
def _update_row_hashes(bits: Array, hashes: Array) -> None:
    column_salt = np.uint64(0x9E3779B97F4A7C15)  # 2⁶⁴ / the golden ratio
    for i in range(len(bits)):
        total = np.uint64(0)
        for j in range(bits.shape[1]):
            total += _mix_bits(bits[i, j] + np.uint64(j + 1) * column_salt)
        hashes[i] = _mix_bits(hashes[i]) + total
