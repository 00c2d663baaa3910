"""Metrics of a coefficient vector: recovery of a known support, and the features with the largest coefficients."""

from numbers import Integral

import numpy as np
import pandas as pd
from sklearn.utils import check_scalar
from sklearn.utils.validation import check_is_fitted

from ._coefficients import check_feature_names, get_feature_names, get_scale, select_target
from ._estimators.array_api import copy_to_host
from ._finite import check_finite_array
from ._matrices.backend import to_numpy
from ._typing import Array, Input

__all__ = ["false_discovery_rate", "top_features", "true_positive_rate"]


def false_discovery_rate(true_coef: Input, coef: Input) -> float | Array:
    """Compute the fraction of the selected features whose true coefficient is zero.

    A feature is selected if its coefficient is not exactly zero. With none selected the rate is 0.

    Parameters
    ----------
    true_coef : array-like of shape (n_features,)
        The true coefficients.
    coef : array-like of shape (n_features,) or (n_models, n_features)
        Estimated coefficients, or a stack of them such as the ``coefs`` of a path.

    Returns
    -------
    rate : float or ndarray of shape (n_models,)

    Examples
    --------
    >>> from skhw.metrics import false_discovery_rate
    >>> false_discovery_rate([1, 2, 0, 0], [0.9, 0, 0.1, 0])
    0.5
    """
    is_relevant, is_selected = _compute_supports(true_coef, coef)
    return _compute_fraction(is_selected & ~is_relevant, is_selected)


def true_positive_rate(true_coef: Input, coef: Input) -> float | Array:
    """Compute the fraction of the features with a non-zero true coefficient that are selected.

    A feature is selected if its coefficient is not exactly zero. If all true coefficients are zero the rate is 0.

    Parameters
    ----------
    true_coef : array-like of shape (n_features,)
        The true coefficients.
    coef : array-like of shape (n_features,) or (n_models, n_features)
        Estimated coefficients, or a stack of them such as the ``coefs`` of a path.

    Returns
    -------
    rate : float or ndarray of shape (n_models,)

    Examples
    --------
    >>> from skhw.metrics import true_positive_rate
    >>> true_positive_rate([1, 2, 0], [[0, 0, 0], [0, 1.5, 0], [0.8, 1.9, 0.1]])
    array([0. , 0.5, 1. ])
    """
    is_relevant, is_selected = _compute_supports(true_coef, coef)
    return _compute_fraction(is_selected & is_relevant, is_relevant)


def top_features(
    estimator_or_coef: Input, feature_names: Input = None, *, k: int = 10, target: Input = None
) -> pd.Series:
    """Return the k most positive and the k most negative coefficients, by feature name.

    Parameters
    ----------
    estimator_or_coef : fitted estimator, or array-like of shape (n_features,) or (n_targets, n_features)
        A linear model with ``coef_``, or the coefficients themselves. With ``standardize=True``, a model's
        coefficients are per standard deviation.
    feature_names : array-like of shape (n_features,), default=None
        None means the estimator's ``coef_names_`` or ``feature_names_in_``, the index of a Series, or else x0, x1, ...
    k : int, default=10
        The maximum number of features of each sign. Zero coefficients are never listed.
    target : class label or int, default=None
        The output to rank: a label in a classifier's ``classes_``, or else a row index. Required if there are
        several rows. With two classes, positive coefficients favour `target`, by default the second class.

    Returns
    -------
    weights : Series of length at most 2k
        Indexed by feature name, in decreasing order.

    Examples
    --------
    >>> from skhw.metrics import top_features
    >>> top_features([0.5, -2.0, 0.0, 3.0, -0.1], ["moon", "key", "the", "space", "chip"], k=1).to_dict()
    {'space': 3.0, 'key': -2.0}
    """
    check_scalar(k, "k", Integral, min_val=1)
    coef = _extract_coef(estimator_or_coef, target)
    ranked = pd.Series(coef, _build_feature_index(estimator_or_coef, feature_names, len(coef)), name="weight")
    ranked = ranked.sort_values(ascending=False, kind="stable")
    return pd.concat([ranked[ranked > 0].head(k), ranked[ranked < 0].tail(k)])


def _compute_supports(true_coef: Input, coef: Input) -> tuple[Array, Array]:
    true_coef = check_finite_array(true_coef, "true_coef", ndim=(1,))
    coef = check_finite_array(coef, "coef", ndim=(1, 2))
    if coef.shape[-1] != len(true_coef):
        raise ValueError(f"coef has {coef.shape[-1]} features, but true_coef has {len(true_coef)}.")
    return true_coef != 0, coef != 0


def _compute_fraction(subset_mask: Array, total_mask: Array) -> float | Array:
    """Return the ratio of the counts along the last axis, or 0 if `total_mask` is all False."""
    fraction = subset_mask.sum(axis=-1) / np.maximum(total_mask.sum(axis=-1), 1)
    return fraction if fraction.ndim else float(fraction)


def _extract_coef(model: Input, target: Input) -> Array:
    coef = to_numpy(model)
    if hasattr(model, "fit"):
        check_is_fitted(model)
        if not hasattr(model, "coef_"):
            raise TypeError(
                f"{type(model).__name__} has no coef_. Pass the linear model itself, such as pipeline[-1] "
                "or search.best_estimator_."
            )
        model = copy_to_host(model)
        scale = get_scale(model)
        coef = model.coef_ if scale is None else model.coef_ * scale
    coef = np.atleast_2d(check_finite_array(coef, "estimator_or_coef", ndim=(1, 2)))
    if target is None and len(coef) == 1:
        return coef[0]
    return select_target(coef, getattr(model, "classes_", None), target)


def _build_feature_index(model: Input, names: Input, n_features: int) -> pd.Index:
    if names is None:
        names = model.index if isinstance(model, pd.Series) else get_feature_names(model)
    return pd.Index(check_feature_names(names, n_features), name="feature")
