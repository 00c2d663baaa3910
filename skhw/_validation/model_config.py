"""Conversion of per-column estimator parameters to a per-feature `ModelConfig`."""

from collections.abc import Mapping
from numbers import Real
from typing import Any

import numpy as np
import pandas as pd

from .._fitting.factors import FactorSpec
from .._fitting.model_config import ModelConfig
from .._typing import Array
from .arrays import check_nonnegative_vector
from .layout import Layout


def read_model_config(parameters: Mapping[str, Any], layout: Layout, n_classes: int = 0) -> ModelConfig:
    fit_intercept = parameters["fit_intercept"]
    l1_ratio = parameters.get("l1_ratio", 0.0)
    standardize = parameters.get("standardize", False)
    penalty_factors = _read_penalty_factors(parameters.get("penalty_factor"), layout)
    bounds = _read_bounds(parameters, layout)
    if n_classes > 2 and bounds is not None and np.isfinite(bounds).any():
        raise ValueError(f"bounds need two classes, so that each feature has one coefficient, but y has {n_classes}.")
    if penalty_factors is None and bounds is None and not layout.levels:
        return ModelConfig(fit_intercept, l1_ratio, None, standardize)

    if penalty_factors is None:
        penalty_factors = np.ones(layout.n_columns)
    if bounds is None:
        bounds = np.repeat([[-np.inf], [np.inf]], layout.n_columns, axis=1)
    bounds[:, penalty_factors == np.inf] = 0

    is_penalized = (penalty_factors > 0).tolist()
    is_bounded = np.isfinite(bounds).any(axis=0).tolist()
    factors = tuple(
        FactorSpec(layout.get_features(column), levels, is_penalized[column], is_bounded[column])
        for column, levels in layout.levels.items()
        if bounds[0, column] < bounds[1, column]
    )
    penalty_factors = layout.expand_to_features(penalty_factors)
    bounds = layout.expand_to_features(bounds)
    return ModelConfig(
        fit_intercept, l1_ratio, penalty_factors, standardize, bounds, factors, parameters.get("lam") != 0
    )


def _read_penalty_factors(penalty_factor: Any, layout: Layout) -> Array | None:
    """Return an array of shape (n_columns,), or None for the default."""
    if penalty_factor is None:
        return None
    is_series = isinstance(penalty_factor, pd.Series)
    has_names = is_series and layout.names is not None and penalty_factor.index.inferred_type == "string"
    if has_names or (is_series and layout.labels and set(penalty_factor.index) == set(layout.labels)):
        penalty_factor = penalty_factor.to_dict()
    if not isinstance(penalty_factor, Mapping):
        return check_nonnegative_vector(penalty_factor, "penalty_factor", layout.n_columns, allow_infinity=True)
    values = check_nonnegative_vector(list(penalty_factor.values()), "penalty_factor", allow_infinity=True)
    factors = np.ones(layout.n_columns)
    factors[layout.find_columns(penalty_factor, "penalty_factor")] = values
    return factors


def _read_bounds(parameters: Mapping[str, Any], layout: Layout) -> Array | None:
    """Return the lower and upper bounds as an array of shape (2, n_columns), or None for the default."""
    user_bounds = parameters.get("bounds")
    is_positive = parameters.get("positive")
    if user_bounds is None and not is_positive:
        return None
    bounds = np.empty((layout.n_columns, 2))
    bounds[:] = -np.inf, np.inf
    if isinstance(user_bounds, Mapping):
        for column, (key, interval) in zip(
            layout.find_columns(user_bounds, "bounds"), user_bounds.items(), strict=True
        ):
            bounds[column] = _check_interval(interval, f"bounds[{key!r}]")
    elif user_bounds is not None:
        bounds[:] = _check_interval(user_bounds, "bounds")
    if is_positive:
        if (bounds[:, 1] < 0).any():
            raise ValueError(f"positive=True requires upper bounds ≥ 0, got {bounds[:, 1].min():g} in bounds.")
        np.maximum(bounds, 0, out=bounds)
    return bounds.T


def _check_interval(interval: Any, name: str) -> tuple[float, float]:
    is_pair = isinstance(interval, tuple | list | np.ndarray) and np.iterable(interval) and len(interval) == 2
    if not (is_pair and all(endpoint is None or isinstance(endpoint, Real) for endpoint in interval)):
        raise TypeError(f"{name} must be a pair (low, high) of numbers or None, got {interval!r}.")
    low = -np.inf if interval[0] is None else float(interval[0])
    high = np.inf if interval[1] is None else float(interval[1])
    if not (low <= high and low < np.inf and high > -np.inf):
        raise ValueError(f"{name} must have low ≤ high and contain a finite value, got {interval!r}.")
    return low, high
