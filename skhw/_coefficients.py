"""Access to the coefficients of a linear model by feature name and by target, and in the units of the penalty."""

from typing import Any

import numpy as np

from ._typing import Array, Input


def get_scale(model: Any) -> Array | None:
    """Return the feature standard deviations of a model with `standardize=True`, and otherwise None."""
    return model.scale_ if getattr(model, "standardize", False) else None


def get_feature_names(model: Any) -> Array | None:
    """Return the feature names, or None if the model was fitted without column names and without factors."""
    if not (hasattr(model, "feature_names_in_") or getattr(model, "_levels", None)):
        return None
    return model.coef_names_ if hasattr(model, "coef_names_") else model.feature_names_in_


def check_feature_names(names: Input, n_features: int) -> Input:
    if names is None:
        return [f"x{j}" for j in range(n_features)]
    if np.shape(names) != (n_features,):
        raise ValueError(f"feature_names must hold {n_features} names, got shape {np.shape(names)}.")
    return names


def list_targets(coefs: Array, classes: Input) -> list[Any]:
    """Return the class labels, or else the output indices. `coefs` has shape (..., n_outputs, n_features)."""
    return list(range(coefs.shape[-2])) if classes is None else np.asarray(classes).tolist()


def select_target(coefs: Array, classes: Input, target: Any) -> Array:
    targets = list_targets(coefs, classes)
    if target not in targets:
        raise ValueError(f"target must be one of {targets}, got {target!r}.")
    if coefs.shape[-2] < len(targets):  # a binary model has one row, for the second class
        coefs = np.concatenate([-coefs, coefs], axis=-2)
    return coefs[..., targets.index(target), :]
