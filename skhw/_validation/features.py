"""Conversion of X to a matrix. A fit learns the column layout, and later calls validate X against it."""

from collections import Counter
from collections.abc import Callable
from functools import wraps
from typing import Any, cast

import numpy as np
import pandas as pd
from array_api_compat import is_torch_array
from scipy import sparse
from sklearn.utils import check_array
from sklearn.utils.validation import validate_data

from .._finite import NonFiniteError
from .._typing import Array, Input
from .arrays import FLOAT_DTYPES, check_sparse_matrix, reject_masked_and_temporal
from .frames import Frame, as_frame
from .layout import Layout, format_values
from .tables import check_finite, encode_frame, learn_levels, read_factors


def read_features(
    X: Input, estimator: Any, reset: bool, weights: Array | None = None, is_stream: bool = False
) -> tuple[Input, Layout]:
    if reset:
        return learn_features(X, estimator, weights, is_stream)
    return match_features(X, estimator), Layout.from_estimator(estimator)


def learn_features(
    X: Input, estimator: Any = None, weights: Array | None = None, is_stream: bool = False
) -> tuple[Input, Layout]:
    """Return X as a float array, canonical CSR matrix or `MixedTypeMatrix`, and store its layout on `estimator`."""
    frame = None if type(X) is np.ndarray else _read_frame(X)
    if frame is None:
        X = _check_matrix(X, estimator)
        return X, store_layout(Layout(X.shape[1], None, {}), estimator)
    if len(set(frame.labels)) < len(frame.labels):
        repeated = [label for label, count in Counter(frame.labels).items() if count > 1]
        raise ValueError(f"X has several columns named {format_values(repeated)}. Give each column its own name.")
    if estimator is not None and frame.names is None:
        _check_columns(frame, estimator, reset=True)  # rejects column names of mixed types
    factors = read_factors(frame, is_stream)
    if weights is not None and len(weights) != frame.shape[0]:
        weights = None  # `check_row_counts` reports the length mismatch
    has_own_labels = frame.names is None and frame.labels != list(range(frame.shape[1]))
    labels = frame.labels if has_own_labels else None
    layout = Layout(frame.shape[1], frame.names, learn_levels(factors, weights, is_stream), labels)
    return encode_frame(frame, layout, factors), store_layout(layout, estimator)


def store_layout(layout: Layout, estimator: Any) -> Layout:
    """Set the fitted attributes from which `Layout.from_estimator` restores `layout`."""
    if estimator is not None:
        estimator.n_features_in_ = layout.n_columns
        estimator._levels = layout.levels
        estimator._column_labels = layout.labels
        vars(estimator).pop("feature_names_in_", None)
        if layout.names is not None:
            estimator.feature_names_in_ = layout.names
    return layout


def match_features(X: Input, estimator: Any, for_product: bool = False) -> Input:
    """Return X as a matrix, validated against the columns of a fitted estimator.

    `for_product` accepts all input that a matrix product supports: CSC format, duplicate entries, unsorted indices,
    and NaN in a data frame.
    """
    frame = None if type(X) is np.ndarray and not estimator._levels else _read_frame(X, bool(estimator._levels))
    names = vars(estimator).get("feature_names_in_")
    if frame is None:
        X = _check_matrix(X, estimator, for_product)
        if names is not None or X.shape[1] != estimator.n_features_in_:
            validate_data(estimator, X, reset=False, skip_check_array=True)
        if estimator._levels:
            raise TypeError("X is a sparse matrix, but the model has factors. Pass a table with their values.")
        return X
    if names is None or frame.labels != names.tolist():
        _check_columns(frame, estimator, reset=False)
        labels = estimator._column_labels or list(range(frame.shape[1]))
        if names is None and frame.labels != labels and set(frame.labels) == set(labels):
            raise ValueError(f"X has the columns {format_values(frame.labels)}, but the fit had them in another order.")
    return encode_frame(frame, Layout.from_estimator(estimator), ensure_finite=not for_product)


def encode_in_layout(X: Input, layout: Layout, warns: bool = True) -> Input:
    """Return X as a matrix with `layout`. The column count is validated, but the column names are not."""
    frame = _read_frame(X, bool(layout.levels))
    if frame is None:
        X = _check_matrix(X, None)
    column_count = X.shape[1] if frame is None else frame.shape[1]
    if column_count != layout.n_columns:
        raise ValueError(f"X has {column_count} features, but the model has {layout.n_columns}.")
    return X if frame is None else encode_frame(frame, layout, warns=warns)


def locate_nonfinite_value(X: Input) -> None:
    """Raise an error with the position of the first NaN or infinity, if X is a matrix in memory that has one."""
    if isinstance(X, np.ndarray | list) or sparse.issparse(X):
        check_finite(_check_matrix(X, None), lambda column: f"column {column}")


def locate_input_errors[Function: Callable[..., Any]](function: Function) -> Function:
    """Decorate a function of X with `locate_nonfinite_value`."""

    @wraps(function)
    def call_and_locate(X: Input, *args: Any, **kwargs: Any) -> Any:
        try:
            return function(X, *args, **kwargs)
        except NonFiniteError:
            locate_nonfinite_value(X)
            raise

    return cast(Function, call_and_locate)


def _read_frame(X: Input, accept_array: bool = False) -> Frame | None:
    frame = as_frame(X, accept_array)
    if frame and not all(frame.shape):
        check_array(np.empty(frame.shape))  # raises scikit-learn's error for empty input
    return frame


def _check_columns(frame: Frame, estimator: Any, reset: bool) -> None:
    """Run scikit-learn's check of the column names and count. It is slower than a small fit, so calls are guarded."""
    validate_data(estimator, pd.DataFrame(np.zeros((1, frame.shape[1])), columns=frame.labels), reset=reset)


def _check_matrix(X: Input, estimator: Any, for_product: bool = False) -> Input:
    """Return a non-empty 2-D float matrix. There is no scan for NaN: the first computation on X detects it."""
    is_sparse = type(X) is not np.ndarray and sparse.issparse(X)
    if is_sparse and X.ndim == 2:
        keep_format = for_product and X.format in ("csr", "csc") and X.dtype in FLOAT_DTYPES
        X = check_sparse_matrix(X, keep_format)
    is_matrix = (type(X) is np.ndarray or is_sparse) and X.ndim == 2
    if is_matrix and X.dtype.type in FLOAT_DTYPES and X.dtype.isnative and all(X.shape):
        return X
    if is_torch_array(X):
        X = X.detach()
    reject_masked_and_temporal(X, "X")
    return check_array(X, "csr", dtype=FLOAT_DTYPES, ensure_all_finite=False, estimator=estimator, input_name="X")
