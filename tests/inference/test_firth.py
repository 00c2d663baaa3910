"""Firth's estimate against its modified score equations, in plain NumPy."""

import dask.array as da
import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose
from oracles import make_correlated_data, make_integer_weights
from scipy import optimize, sparse, special

from skhw import IterationSearchCV, NewtonLogistic


def compute_score_norm(model, X, y, weights=1, offset=0):
    """The norm of the modified score, in standard errors."""
    A = np.column_stack([X, np.ones(len(X))]) if model.fit_intercept else X
    scores = X @ model.coef_[0, : X.shape[1]] + model.intercept_ + offset
    p = special.expit(scores)
    U, singular_values, Vt = np.linalg.svd(
        A * np.sqrt(weights * p * special.expit(-scores))[:, None], full_matrices=False
    )
    is_nonzero = singular_values > 1e-9 * singular_values[0]
    score = A.T @ (weights * (y - p) + np.sum(U[:, is_nonzero] ** 2, axis=1) * (0.5 - p))
    return np.linalg.norm(Vt[is_nonzero] @ score / singular_values[is_nonzero])


@given(st.integers(0, 10**6), st.integers(8, 200), st.integers(1, 12), st.sampled_from([0, 0.1, 3]), st.booleans())
def test_the_score_equations_hold(seed, n_rows, n_features, noise, fit_intercept):
    rng = np.random.default_rng(seed)
    X = rng.normal(size=(n_rows, n_features))
    weights = rng.integers(1, 4, n_rows)
    scores = X[:, 0] + noise * rng.normal(size=n_rows)
    y = scores > np.median(scores)
    X = X * 10.0 ** rng.integers(-2, 3, n_features)
    assert (
        compute_score_norm(NewtonLogistic(firth=True, fit_intercept=fit_intercept).fit(X, y, weights), X, y, weights)
        < 1e-4
    )


def test_a_factor_adds_a_half_to_each_cell():
    rng = np.random.default_rng(0)
    X = pd.DataFrame({"site": pd.Categorical(np.minimum(rng.zipf(1.5, 20_000), 150))})
    y = pd.Series(rng.random(len(X)) < np.where(X.site == 1, 0.7, 0.05))
    cells = y.groupby(X.site).transform
    assert (cells("sum") == 0).any()
    actual = NewtonLogistic(firth=True).fit(X, y).predict_proba(X)[:, 1]
    assert_allclose(actual, (cells("sum") + 0.5) / (cells("size") + 1), rtol=1e-4)


@pytest.mark.parametrize("to_storage", [np.asarray, sparse.csr_array, lambda X: da.from_array(X, (30, -1))])
def test_with_weights_an_offset_and_a_dependent_column(to_storage):
    X, y = make_correlated_data(2)
    weights = make_integer_weights()
    free = np.column_stack([X[:, 1:], X[:, 1] - X[:, 2]])
    offset = X[:, 0]
    model = NewtonLogistic(firth=True, bounds={-1: (1, 1)}).fit(to_storage(np.column_stack([free, offset])), y, weights)
    assert compute_score_norm(model, free, y, weights, offset) < 1e-5
    assert not model.gap_is_bound_


def test_ratio_tests_keep_the_full_models_prior():
    X, _ = make_correlated_data(2, 60, 3)
    y = X[:, 0] > 0.5
    A = np.column_stack([X, np.ones(60)])

    def minimize_objective(free):
        def compute_objective(theta):
            scores = A[:, free] @ theta
            variances = special.expit(scores) * special.expit(-scores)
            return np.sum(np.logaddexp(0, scores) - y * scores) - np.linalg.slogdet(A.T * variances @ A)[1] / 2

        return optimize.minimize(compute_objective, np.zeros(len(free))).fun

    expected = [2 * (minimize_objective(np.delete(range(4), j)) - minimize_objective([0, 1, 2, 3])) for j in range(3)]
    assert_allclose(NewtonLogistic(firth=True).fit(X, y).likelihood_ratio_tests(X, y).statistic, expected, atol=1e-5)


@pytest.mark.parametrize(
    ("options", "n_classes", "cause"), [({"lam": 1}, 2, "lam=0"), ({"bounds": (0, 1)}, 2, "bounds"), ({}, 3, "two")]
)
def test_refusals(options, n_classes, cause):
    with pytest.raises(ValueError, match=f"firth=True.*{cause}"):
        NewtonLogistic(firth=True, **options).fit(*make_correlated_data(n_classes))


def test_in_a_search_for_the_iteration_count():
    X, y = make_correlated_data(2)
    best = IterationSearchCV(NewtonLogistic(firth=True, max_iter=6)).fit(X, y).best_estimator_
    assert best.firth
    assert (np.diff(best.history_["objective"]) <= 0).all()
