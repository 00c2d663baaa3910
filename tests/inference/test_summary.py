"""`NewtonLogistic.summary` against statsmodels."""

import numpy as np
import pandas as pd
import pytest
import statsmodels.api as sm
from numpy.testing import assert_allclose
from oracles import make_correlated_data, make_integer_weights
from scipy import sparse
from sklearn.exceptions import NotFittedError

from skhw import NewtonLogistic, SeparationWarning


def assert_agrees(table, X, y, fit_intercept=True):
    baseline = sm.Logit if len(np.unique(y)) == 2 else sm.MNLogit
    fit = baseline(y, sm.add_constant(X) if fit_intercept else X).fit(disp=False)
    columns = [values.T.ravel() for values in (fit.params, fit.bse, fit.tvalues, fit.pvalues)]
    assert list(table) == ["coef", "std_err", "z", "p_value", "ci_lower", "ci_upper"]
    assert_allclose(table, np.column_stack([*columns, np.reshape(fit.conf_int(), (-1, 2))]), rtol=1e-5, atol=1e-8)


@pytest.mark.parametrize("to_storage", [np.asarray, sparse.csr_array])
@pytest.mark.parametrize("n_classes", [2, 4])
@pytest.mark.parametrize(
    "options", [{}, {"solver": "exact"}, {"fit_intercept": False}, {"standardize": True}, {"tol": None}], ids=str
)
def test_agrees_with_statsmodels(to_storage, n_classes, options):
    X, y = make_correlated_data(n_classes, 300)
    X = X * [1, 100, 0.01, 1, 1, 1] + [0, 0, 0, 500, 0, 0]
    model = NewtonLogistic(max_iter=50, **options).fit(to_storage(X), y)
    assert_agrees(model.summary(), X, y, model.fit_intercept)


@pytest.mark.parametrize("n_classes", [2, 3])
def test_weights_are_frequencies(n_classes):
    X, y = make_correlated_data(n_classes)
    weights = make_integer_weights()
    table = NewtonLogistic().fit(X, y, weights).summary(covariance="model")
    assert_agrees(table, X.repeat(weights, axis=0), y.repeat(weights))


def test_rows_are_named():
    X, y = make_correlated_data(3, n_features=2)
    assert list(NewtonLogistic().fit(X, y > 0).summary().index) == ["intercept", "x0", "x1"]
    model = NewtonLogistic().fit(pd.DataFrame(X, columns=["age", "dose"]), np.array(["a", "b", "c"])[y])
    assert list(model.summary().index) == [(label, term) for label in "bc" for term in ("intercept", "age", "dose")]


@pytest.mark.parametrize(
    ("options", "cause"),
    [({"lam": 0.1}, "penalty"), ({"class_weight": "balanced"}, "class_weight"), ({"max_iter": 1}, "converged")],
)
def test_summary_errors_name_the_cause(options, cause):
    X, y = make_correlated_data(2)
    model = NewtonLogistic(tol=None, max_iter=20).fit(X, y).set_params(**options).fit(X, y)
    with pytest.raises(ValueError, match=cause):
        model.summary()


def test_rejects_unfitted_and_separated_models():
    model = NewtonLogistic()
    X, _ = make_correlated_data()
    with pytest.raises(NotFittedError):
        model.summary()
    with pytest.warns(SeparationWarning):
        model.fit(X, X[:, 0] > 0.5)
    with pytest.raises(ValueError, match="separated"):
        model.summary()


def test_dependent_columns_get_no_test():
    X, y = make_correlated_data(2)
    model = NewtonLogistic().fit(np.column_stack([X, 2 * X[:, 5]]), y)
    with pytest.warns(UserWarning, match="x5, x6"):
        table = model.summary()
    assert table.p_value[["x5", "x6"]].isna().all()
    assert_allclose(table[:6], NewtonLogistic().fit(X, y).summary()[:6], rtol=1e-5)


def test_a_large_fit_needs_its_data_again():
    X, y = make_correlated_data(2, 8000, 360)
    model = NewtonLogistic().fit(X, y)
    with pytest.raises(ValueError, match=r"summary\(X, y\)"):
        model.summary()
    with pytest.raises(ValueError, match="fitted on"):
        model.summary(X[:4000], y[:4000])
    assert_agrees(model.summary(X, y), X, y)
