"""Validation of single arguments.

Plain NumPy arrays bypass scikit-learn's validation, whose overhead exceeds the run time of a small fit.
"""

import numpy as np
import pandas as pd
from scipy import sparse
from sklearn.utils import check_array, column_or_1d
from sklearn.utils.multiclass import check_classification_targets

from .._typing import Array, Input
from .columns import to_host
from .frames import has_temporal_values

FLOAT_DTYPES = [np.float64, np.float32]


def is_dask(value: Input) -> bool:
    return type(value).__module__.startswith("dask.")


def check_targets(y: Input) -> Array:
    """Return regression targets as finite float64 values of shape (n_samples,) or (n_samples, n_targets)."""
    if type(y) in (np.ndarray, pd.Series) and y.ndim == 1 and isinstance(y.dtype, np.dtype) and y.dtype.kind in "fiub":
        targets = np.asarray(y, dtype=np.float64)
        if np.count_nonzero(np.isfinite(targets)) == len(targets):
            return targets
    reject_masked_and_temporal(y, "y")
    try:
        y = check_array(y, ensure_2d=False, dtype=np.float64, input_name="y", ensure_min_samples=0)
    except ValueError as error:
        if pd.api.types.infer_dtype(np.asarray(y, dtype=object).ravel()) not in ("string", "mixed", "mixed-integer"):
            raise
        raise ValueError(f"y must hold numbers, but has text ({error}). For class labels, use a classifier.") from error
    if not y.ndim:
        raise ValueError(f"y must have one value for each row, got the scalar {y}.")
    return y


def check_labels(y: Input) -> Array:
    """Return discrete class labels of shape (n_samples,), without missing values."""
    if type(y) is not np.ndarray and sparse.issparse(y):
        raise TypeError("y must be a dense array of labels, got a sparse matrix.")
    reject_masked_and_temporal(y, "y")
    labels = np.asarray(y)
    if labels.dtype.kind == "U" and labels is not y and pd.isna(np.asarray(y, dtype=object)).any():
        labels = np.asarray(y, dtype=object)  # the string dtype converts NaN to "nan"
    if labels.dtype.kind == "T":  # scikit-learn does not know StringDType
        labels = labels.astype(object)
    if labels.ndim != 1:
        labels = column_or_1d(labels, warn=True)
    if labels.dtype.kind not in "iubU" and len(labels):
        if pd.isna(labels).any() or (labels.dtype.kind == "f" and np.isinf(labels).any()):
            raise ValueError("y contains NaN, infinity or a missing label.")
        check_classification_targets(labels[:1] if pd.api.types.infer_dtype(labels) == "string" else labels)
    return labels


def check_nonnegative_vector(
    values: Input, name: str, length: int | None = None, allow_infinity: bool = False
) -> Array:
    """Return `values` as a contiguous float64 vector. `name` is the parameter name in error messages."""
    values = to_host(values, name)
    reject_masked_and_temporal(values, name)
    try:
        if np.iscomplexobj(np.asarray(values)):
            raise TypeError("the dtype is complex")
        vector = np.asarray(values, dtype=np.float64, order="C")
    except (TypeError, ValueError) as error:
        raise TypeError(f"{name} must hold real numbers: {error}") from error
    if vector.ndim != 1 or length not in (None, len(vector)):
        raise ValueError(f"{name} must have shape ({length or 'n'},), got {vector.shape}.")
    total = (vector[vector != np.inf] if allow_infinity else vector).sum()
    if not total < np.inf:
        raise ValueError(f"{name} contains NaN or infinity, or its sum overflows.")
    if np.count_nonzero(vector < 0):
        raise ValueError(f"{name} contains a negative value.")
    return vector


def check_sample_weight(sample_weight: Input, length: int | None = None) -> Array:
    return check_nonnegative_vector(sample_weight, "sample_weight", length)


def check_groups(groups: Input, length: int | None = None) -> Array:
    groups = to_host(groups, "groups")
    if np.ma.isMaskedArray(groups):  # other inputs skip the check, because dates are valid group labels
        reject_masked_and_temporal(groups, "groups")
    labels = np.asarray(groups, dtype=object if isinstance(groups, list) else None)
    if labels.dtype.kind == "T":  # pandas does not see the missing values of a StringDType
        labels = labels.astype(object)
    if labels.ndim != 1 or length not in (None, len(labels)):
        raise ValueError(
            f"groups must have one label for each row, and so shape ({length or 'n'},), got {labels.shape}."
        )
    if pd.isna(labels).any():
        raise ValueError("groups has a missing label.")
    return labels


def describe_weights(weights: Array) -> tuple[bool, bool]:
    """Return whether all are whole numbers, and whether all are 0 or 1."""
    is_integer = bool((weights == np.rint(weights)).all())
    return is_integer, is_integer and bool(weights.max(initial=0) <= 1)


def reject_masked_and_temporal(values: Input, name: str) -> None:
    """Raise on masked and temporal values: a cast to float would convert masked values and NaT to finite numbers."""
    if np.ma.isMaskedArray(values) and np.ma.is_masked(values):
        raise ValueError(f"{name} contains masked values. Fill them or drop their rows.")
    if has_temporal_values(values):
        raise TypeError(f"{name} contains dates or durations. Convert them to numbers in a unit of your choice.")


def check_sparse_matrix(X: Input, keep_format: bool) -> Input:
    """Validate X and, unless `keep_format`, convert it to canonical CSR (sorted indices, no duplicates).

    The input matrix is not modified.
    """
    max_column_count = 2**31 - 1  # column indices are int32
    if X.shape[1] > max_column_count:
        raise ValueError(f"X has {X.shape[1]:,} columns, beyond the limit of {max_column_count:,}.")
    try:
        if not keep_format and X.format != "csr":
            X = _check_sparse_structure(X).tocsr()
        X = _check_sparse_structure(X)
    except ValueError as error:
        raise ValueError(f"X is a malformed sparse matrix: {error}") from error
    if not keep_format and not X.has_canonical_format:
        X = X.copy()
        X.sum_duplicates()
    return X


def _check_sparse_structure(X: Input) -> Input:
    """Validate the index arrays, and return a new matrix that shares the arrays of X.

    Neither SciPy's kernels nor skhw's check index bounds.
    """
    if X.format == "coo":
        return sparse.coo_array((X.data, X.coords), shape=X.shape)
    if X.format == "dia":
        return sparse.dia_array((X.data, X.offsets), shape=X.shape)
    if X.format == "lil" and (len(X.rows) != X.shape[0] or list(map(len, X.rows)) != list(map(len, X.data))):
        raise ValueError("each row must have as many indices as values")
    if X.format not in ("csr", "csc", "bsr"):
        return X
    X = getattr(sparse, f"{X.format}_array")((X.data, X.indices, X.indptr), shape=X.shape)
    if (X.indptr[1:] < X.indptr[:-1]).any():
        raise ValueError("indptr must not decrease")
    if X.format == "bsr":
        X.check_format(full_check=True)
        return X
    minor_axis_length = X.shape[1] if X.format == "csr" else X.shape[0]
    # Negative indices are large in the unsigned view, so one scan checks both bounds.
    unsigned_indices = X.indices.view(f"u{X.indices.itemsize}")
    if unsigned_indices.max(initial=0) >= max(minor_axis_length, 1):
        raise ValueError(f"indices must be >= 0 and < {minor_axis_length}")
    return X
