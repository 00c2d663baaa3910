"""A regression problem whose true support is known."""

import math
from numbers import Integral, Real

import numpy as np
from sklearn.utils import check_random_state, check_scalar

from .._typing import Array


def make_sparse_regression(
    n_samples: int = 500,
    n_features: int = 1000,
    n_informative: int = 100,
    *,
    noise: float = 1.0,
    random_state: int | np.random.RandomState | None = None,
) -> tuple[Array, Array, Array]:
    """Draw y = Xw + ε, with standard normal X and only the first k coefficients non-zero: w_j = j / k.

    Parameters
    ----------
    n_samples : int, default=500
        Number of samples.
    n_features : int, default=1000
        Number of features.
    n_informative : int, default=100
        The number k of non-zero coefficients, at most `n_features`.
    noise : float, default=1.0
        Standard deviation of the Gaussian noise ε.
    random_state : int, RandomState or None, default=None
        Seed or generator of X and ε.

    Returns
    -------
    X : ndarray of shape (n_samples, n_features)
    y : ndarray of shape (n_samples,)
    coef : ndarray of shape (n_features,)
        The true coefficients w. The true intercept is 0.

    Examples
    --------
    >>> from skhw.datasets import make_sparse_regression
    >>> X, y, coef = make_sparse_regression(20, 6, 4, random_state=0)
    >>> X.shape, coef.tolist()
    ((20, 6), [0.25, 0.5, 0.75, 1.0, 0.0, 0.0])
    """
    check_scalar(n_samples, "n_samples", Integral, min_val=1)
    check_scalar(n_features, "n_features", Integral, min_val=1)
    check_scalar(n_informative, "n_informative", Integral, min_val=0, max_val=n_features)
    if not math.isfinite(check_scalar(noise, "noise", Real, min_val=0)):
        raise ValueError(f"noise must be finite, got {noise}.")
    rng = check_random_state(random_state)
    coef = np.zeros(n_features)
    coef[:n_informative] = np.arange(1, n_informative + 1) / n_informative
    X = rng.standard_normal((n_samples, n_features))
    y = X @ coef + noise * rng.standard_normal(n_samples)
    return X, y, coef
