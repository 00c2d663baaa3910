"""The design matrix X, whether dense, sparse, mixed-type or on a device, behind one protocol."""

import numpy as np
from scipy.sparse import issparse

from .._typing import Input
from .backend import is_non_numpy_array
from .dense import DenseMatrix
from .device import DeviceMatrix
from .mixed_type import MixedTypeMatrix
from .protocol import HostMatrix, Matrix
from .sparse import SparseMatrix

__all__ = ["DenseMatrix", "HostMatrix", "Matrix", "MixedTypeMatrix", "SparseMatrix", "as_matrix"]


def as_matrix(X: Input) -> Matrix:
    """Wrap a two-dimensional float array, a non-NumPy array or a CSR matrix in canonical format."""
    if type(X) is np.ndarray:
        return DenseMatrix(X)
    if isinstance(X, MixedTypeMatrix):
        return X
    if issparse(X):
        return SparseMatrix.from_csr(X)
    if is_non_numpy_array(X):
        return DeviceMatrix(X)
    return DenseMatrix(X)
