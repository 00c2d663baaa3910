"""Operations on one row of a row-major matrix, for use inside kernels.

The matrix is a C-contiguous array or is in CSR format, and holds either X or Xᵀ. numba selects the implementation by
type at compile time, so coordinate descent and SGD are each written once.
"""

from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np
from numba import types
from numba.extending import overload

from .._compile import SUBROUTINE_OPTIONS
from .._typing import Array


class CSRArrays(NamedTuple):
    """A CSR matrix. The integers are unsigned, so that numba omits its check for negative indices."""

    values: Array
    indices: Array
    indptr: Array


class BinaryCSRArrays(NamedTuple):
    """A CSR matrix whose values are all 1 and so need not be read, such as one-hot or word-occurrence features."""

    indices: Array
    indptr: Array


RowMajorMatrix = Array | CSRArrays | BinaryCSRArrays


def as_read_only(values: Array) -> Array:
    """Return a read-only view, so that a kernel compiles once for both writable and read-only inputs."""
    view = values.view()
    view.flags.writeable = False
    return view


def dot(matrix: RowMajorMatrix, i: int, vector: Array) -> float:
    """Return matrix[i] · vector."""
    raise TypeError("dot can be called only from a compiled kernel")


def add_scaled(matrix: RowMajorMatrix, i: int, factor: float, vector: Array) -> None:
    """vector += factor · matrix[i]."""
    raise TypeError("add_scaled can be called only from a compiled kernel")


def extract_nonzeros(matrix: RowMajorMatrix, i: int, indices: Array, values: Array) -> int:
    """Write the non-zero entries of matrix[i] to `indices` and `values` in column order, and return their count."""
    raise TypeError("extract_nonzeros can be called only from a compiled kernel")


def get_stored_value(matrix: CSRArrays | BinaryCSRArrays, entry: Any) -> float:
    """Return the stored value at index `entry`."""
    raise TypeError("get_stored_value can be called only from a compiled kernel")


@overload(get_stored_value, jit_options=SUBROUTINE_OPTIONS, strict=False)
def _overload_get_stored_value(matrix: Any, entry: Any) -> Callable[..., float]:
    def read_binary(matrix: BinaryCSRArrays, entry: Any) -> float:
        return 1.0

    def read_csr(matrix: CSRArrays, entry: Any) -> float:
        return matrix.values[entry]

    return read_binary if matrix.instance_class is BinaryCSRArrays else read_csr


@overload(dot, jit_options=SUBROUTINE_OPTIONS, strict=False)
def _overload_dot(matrix: Any, i: Any, vector: Any) -> Callable[..., float]:
    def read_dense(matrix: Array, i: int, vector: Array) -> float:
        row = matrix[i]
        total = 0.0
        for j in range(len(row)):
            total += row[j] * vector[j]
        return total

    def read_csr(matrix: CSRArrays, i: int, vector: Array) -> float:
        total = 0.0
        for entry in range(matrix.indptr[i], matrix.indptr[i + 1]):
            total += get_stored_value(matrix, entry) * vector[matrix.indices[entry]]
        return total

    return read_dense if isinstance(matrix, types.Array) else read_csr


@overload(add_scaled, jit_options=SUBROUTINE_OPTIONS, strict=False)
def _overload_add_scaled(matrix: Any, i: Any, factor: Any, vector: Any) -> Callable[..., None]:
    def read_dense(matrix: Array, i: int, factor: float, vector: Array) -> None:
        row = matrix[i]
        for j in range(len(row)):
            vector[j] += factor * row[j]

    def read_csr(matrix: CSRArrays, i: int, factor: float, vector: Array) -> None:
        entry = matrix.indptr[i]
        end = matrix.indptr[i + 1]
        indices = matrix.indices
        one = np.uint64(1)  # a plain 1 would make the sums signed
        # Unrolled as four loads, then four stores. The processor cannot know that the indices are distinct, so it
        # would otherwise wait for each store before the next load.
        while entry + np.uint64(4) <= end:
            entry0, entry1, entry2, entry3 = entry, entry + one, entry + one + one, entry + one + one + one
            j0, j1, j2, j3 = indices[entry0], indices[entry1], indices[entry2], indices[entry3]
            vector[j0], vector[j1], vector[j2], vector[j3] = (
                vector[j0] + factor * get_stored_value(matrix, entry0),
                vector[j1] + factor * get_stored_value(matrix, entry1),
                vector[j2] + factor * get_stored_value(matrix, entry2),
                vector[j3] + factor * get_stored_value(matrix, entry3),
            )
            entry = entry3 + one
        for tail_entry in range(entry, end):
            vector[indices[tail_entry]] += factor * get_stored_value(matrix, tail_entry)

    return read_dense if isinstance(matrix, types.Array) else read_csr


@overload(extract_nonzeros, jit_options=SUBROUTINE_OPTIONS, strict=False)
def _overload_extract_nonzeros(matrix: Any, i: Any, indices: Any, values: Any) -> Callable[..., int]:
    def read_dense(matrix: Array, i: int, indices: Array, values: Array) -> int:
        count = 0
        for j in range(matrix.shape[1]):
            indices[count] = j
            values[count] = matrix[i, j]
            count += matrix[i, j] != 0
        return count

    def read_csr(matrix: CSRArrays, i: int, indices: Array, values: Array) -> int:
        count = 0
        for entry in range(matrix.indptr[i], matrix.indptr[i + 1]):
            indices[count] = matrix.indices[entry]
            values[count] = get_stored_value(matrix, entry)
            count += get_stored_value(matrix, entry) != 0
        return count

    return read_dense if isinstance(matrix, types.Array) else read_csr
