import numpy as np
import pytest
from adapters import parametrize_storages
from numpy.testing import assert_allclose, assert_array_equal
from oracles import build_problem, compute_objective, make_correlated_data, make_integer_weights
from pytest import approx
from sklearn.exceptions import ConvergenceWarning

from skhw import CDLasso, NewtonLogistic, SeparationWarning, lambda_max, lasso_path, logistic_path

SHARED = [
    {"l1_ratio": 1},
    {"l1_ratio": 0.3, "standardize": True},
    {"l1_ratio": 1, "fit_intercept": False},
    {"l1_ratio": 1, "penalty_factor": np.array([0, 2, 1, 0.5, 0, 1])},
]
LASSO_OPTIONS = [*SHARED, {"positive": True}]
parametrize_paths = pytest.mark.parametrize(("function", "n_classes"), [(lasso_path, None), (logistic_path, 2)])


def assert_optimal(path, estimator_class, options, X, y, weights=None):
    for lam, coef, intercept in zip(*path, strict=True):
        model = estimator_class(lam, tol=1e-10, **options).fit(X, y, weights)
        theta = np.column_stack([np.atleast_2d(coef), np.atleast_1d(intercept)])
        value = build_problem(model, X, y, weights).compute_value(theta)
        assert value == approx(compute_objective(model, X, y, weights), rel=1e-6), lam


def select_penalized(coefs, options):
    return coefs[..., options.get("penalty_factor", np.ones(6)) > 0]


def test_lambda_max_formula():
    X, y = make_correlated_data()
    assert lambda_max(X, y) == approx(2 * np.abs(X.T @ (y - y.mean())).max(), rel=1e-12)
    assert lambda_max(X, np.column_stack([y, -3 * y])) == approx(3 * lambda_max(X, y), rel=1e-12)
    with pytest.raises(ValueError, match="l1_ratio"):
        lambda_max(X, y, l1_ratio=0)


@parametrize_storages
@pytest.mark.parametrize("options", LASSO_OPTIONS, ids=str)
def test_lambda_max_is_the_smallest_lam_that_gives_the_null_model(to_storage, options):
    X, y = make_correlated_data()
    weights = make_integer_weights()
    lam_max = lambda_max(to_storage(X), y, sample_weight=weights, **options)
    at, below = (
        CDLasso(lam, tol=1e-11, **options).fit(to_storage(X), y, weights) for lam in (lam_max, 0.999 * lam_max)
    )
    assert not select_penalized(at.coef_, options).any()
    assert select_penalized(below.coef_, options).any()


@parametrize_storages
@pytest.mark.parametrize("options", [*LASSO_OPTIONS, {"l1_ratio": 0}], ids=str)
def test_lasso_path_equals_single_fits(to_storage, options):
    X, y = make_correlated_data()
    weights = make_integer_weights()
    assert_optimal(lasso_path(to_storage(X), y, 8, sample_weight=weights, **options), CDLasso, options, X, y, weights)


@parametrize_storages
@pytest.mark.parametrize("n_classes", [2, 3])
@pytest.mark.parametrize("options", [*SHARED, {}, {"class_weight": "balanced"}], ids=str)
def test_logistic_path_equals_single_fits(to_storage, n_classes, options):
    X, y = make_correlated_data(n_classes)
    weights = make_integer_weights()
    path = logistic_path(to_storage(X), y, 5, sample_weight=weights, **options)
    assert path.coefs.shape == ((5, 6) if n_classes == 2 else (5, 3, 6))
    assert path.intercepts.shape == path.coefs.shape[:-1]
    assert_optimal(path, NewtonLogistic, options, X, y, weights)


@parametrize_storages
@pytest.mark.parametrize("l1_ratio", [1, 0.5, 0])
def test_wide_paths(to_storage, l1_ratio):
    X, y = make_correlated_data(None, 40, 150)
    options = {"l1_ratio": l1_ratio}
    assert_optimal(lasso_path(to_storage(X), y, 6, **options), CDLasso, options, X, y)
    assert_optimal(logistic_path(to_storage(X), y > 2, 6, **options), NewtonLogistic, options, X, y > 2)


@pytest.mark.parametrize(("function", "n_classes"), [(lasso_path, None), (logistic_path, 2), (logistic_path, 3)])
@pytest.mark.parametrize("options", SHARED, ids=str)
def test_grid_is_geometric_from_lambda_max(function, n_classes, options):
    lams, coefs, _ = function(*make_correlated_data(n_classes), 4, min_ratio=0.97, **options)
    assert_allclose(lams, np.geomspace(lams[0], 0.97 * lams[0], 4))
    assert not select_penalized(coefs[0], options).any()
    assert select_penalized(coefs[1], options).any()


def test_default_grid():
    X, y = make_correlated_data()
    assert_allclose(lasso_path(X, y).lams, lambda_max(X, y) * np.geomspace(1, 1e-3, 100))


def test_path_of_several_targets():
    X, y = make_correlated_data()
    Y = np.column_stack([y, X[:, 4] - y])
    path = lasso_path(X, Y, 5)
    assert (path.coefs.shape, path.intercepts.shape) == ((5, 2, 6), (5, 2))
    assert_optimal(path, CDLasso, {}, X, Y)


@parametrize_paths
def test_given_values_keep_their_order(function, n_classes):
    X, y = make_correlated_data(n_classes)
    mixed = function(X, y, [0.1, 0, 50, 1])
    ordered = function(X, y, [50, 1, 0.1, 0])
    for actual, expected in zip(mixed, ordered, strict=True):
        assert_array_equal(actual, expected[[2, 3, 0, 1]])


@parametrize_paths
def test_float32_stays_float32(function, n_classes):
    X, y = make_correlated_data(n_classes)
    path = function(np.float32(X), y, 4)
    assert path.coefs.dtype == path.intercepts.dtype == np.float32
    assert_allclose(path.coefs, function(X, y, 4).coefs, atol=1e-4)


@parametrize_paths
@pytest.mark.parametrize("lams", [0, [], [1, -1], [np.nan], [[1.0]]], ids=str)
def test_bad_values_are_named(function, n_classes, lams):
    with pytest.raises(ValueError, match="lams"):
        function(*make_correlated_data(n_classes), lams)


@parametrize_paths
def test_an_unconverged_path_warns(function, n_classes):
    with pytest.warns(ConvergenceWarning, match="λ = .*max_iter"):
        function(*make_correlated_data(n_classes, 60, 3000), [1e-3], max_iter=1)


def test_a_path_to_zero_warns_of_separation():
    X, _ = make_correlated_data()
    with pytest.warns(SeparationWarning):
        logistic_path(X, X[:, 0] > 0.5, [1, 0])
