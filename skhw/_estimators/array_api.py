"""scikit-learn's array API convention: fitted arrays use the backend of X, and `classes_` uses the backend of y."""

import copy
from typing import Any

from sklearn.utils import get_tags

from .._matrices.backend import HOST, ArrayBackend, get_namespace, is_non_numpy_array, to_numpy
from .._typing import Array, Input
from .._validation.device_dataset import get_float_dtype
from .._validation.devices import get_backend, get_column_backend

FITTED_ARRAY_NAMES = "coef_", "intercept_", "scale_", "classes_", "class_weight_", "_is_present", "_common"


def get_fit_backend(estimator: Any, X: Input) -> ArrayBackend:
    """Return the backend of X, or raise TypeError if `estimator` does not support it."""
    backend = get_backend(X)
    if backend is HOST or get_tags(estimator).array_api_support:
        return backend
    if hasattr(estimator, "cv"):
        reason = "splits the samples on the host. Use GridSearchCV around the base estimator, or convert X to NumPy."
    else:
        reason = (
            "iterates over single rows or columns, which is slow on a device. Use the default mode of NewtonLogistic, "
            "SoftmaxRegression or CDLasso, which has the same optimum, or convert X to NumPy."
        )
    raise TypeError(f"X is an array of {backend}, but {estimator!r} {reason}")


def check_same_backend(estimator: Any, method_name: str, X: Input) -> None:
    input_backend = get_backend(X)
    model_backend = ArrayBackend.from_array(estimator.coef_)
    if input_backend is not model_backend and input_backend != model_backend:
        raise ValueError(
            f"X in {type(estimator).__name__}.{method_name}() must use the same namespace and device as in fit(), "
            f"with array_api_dispatch=True unless that is NumPy. The model has {model_backend}, "
            f"and X is read as {input_backend}."
        )


def predict_on_device(X: Input, coef: Array, intercept: Array) -> Array:
    xp = get_namespace(X)
    dtype = xp.float32 if coef.dtype == xp.float32 and get_float_dtype(X) == "float32" else xp.float64
    X = xp.astype(X, dtype, copy=False)
    coef = xp.astype(coef, dtype, copy=False)
    raw_prediction = X @ (coef.T if coef.ndim == 2 else coef) + intercept
    if not xp.all(xp.isfinite(raw_prediction)):
        raise ValueError("X contains NaN, infinity or values so large that the scores overflow.")
    return raw_prediction


def get_host_arrays(estimator: Any) -> dict[str, Any]:
    """Return NumPy conversions of the fitted arrays that belong to another array library, by attribute name."""
    state = vars(estimator)
    if not (is_non_numpy_array(state.get("coef_")) or is_non_numpy_array(state.get("classes_"))):
        return {}
    return {name: to_numpy(state[name])[()] for name in FITTED_ARRAY_NAMES if is_non_numpy_array(state.get(name))}


def copy_to_host(estimator: Any) -> Any:
    """Return a shallow copy with NumPy arrays, or `estimator` itself if it has only NumPy arrays."""
    if arrays := get_host_arrays(estimator):
        estimator = copy.copy(estimator)
        vars(estimator).update(arrays)
    return estimator


def move_fitted_arrays(estimator: Any, backend: ArrayBackend, y: Input) -> dict[str, Any]:
    """Return the fitted arrays by attribute name: `classes_` on the backend of y, and the others on `backend`."""
    if backend is HOST and not is_non_numpy_array(y):
        return {}
    state = vars(estimator)
    label_backend = get_column_backend(y, "y")
    return {
        name: (label_backend if name == "classes_" else backend).to_device(state[name])
        for name in FITTED_ARRAY_NAMES
        if state.get(name) is not None
    }
