"""The full penalty against scikit-learn, explicit rescaling and the optimality conditions."""

import numpy as np
import pytest
from adapters import parametrize_storages
from numpy.testing import assert_allclose, assert_array_equal
from oracles import (
    build_problem,
    compute_column_stds,
    compute_kkt_violation,
    compute_objective,
    get_theta,
    make_correlated_data,
    make_integer_weights,
)
from pytest import approx
from scipy import sparse
from sklearn.base import clone
from sklearn.linear_model import ElasticNet, LinearRegression, LogisticRegression

from skhw import CDLasso, NewtonLogistic, SoftmaxRegression

parametrize_models = pytest.mark.parametrize(
    ("model", "n_classes"),
    [
        (CDLasso(20, tol=1e-11), None),
        (NewtonLogistic(0.02, tol=1e-11), 2),
        (NewtonLogistic(0.02, tol=1e-11), 3),
        (SoftmaxRegression(0.02, tol=1e-11), 3),
        (SoftmaxRegression(0.02, loss="squared_error", tol=1e-11), 2),
        (SoftmaxRegression(0.02, loss="squared_error", tol=1e-11), 3),
    ],
    ids=repr,
)
FACTORS = np.array([2, 0.5, 1, 3, 0.1, 1])


@parametrize_storages
@pytest.mark.parametrize("shape", [(120, 10), (40, 90)])
@pytest.mark.parametrize("l1_ratio", [1, 0.4])
@pytest.mark.parametrize("options", [{}, {"positive": True}, {"fit_intercept": False}], ids=str)
def test_lasso_agrees_with_elastic_net(to_storage, shape, l1_ratio, options):
    X, y = make_correlated_data(None, *shape)
    weights = make_integer_weights(shape[0])
    model = CDLasso(10, l1_ratio=l1_ratio, **options).fit(to_storage(X), y, weights)
    alpha = 10 * (2 - l1_ratio) / (2 * weights.sum())
    baseline = ElasticNet(alpha, l1_ratio=l1_ratio / (2 - l1_ratio), tol=1e-12, max_iter=10**5, **options)
    optimum = build_problem(model, X, y, weights).compute_value(get_theta(baseline.fit(X, y, weights)))
    assert compute_objective(model, X, y, weights) == approx(optimum, rel=1e-6)
    assert compute_objective(model, X, y, weights) - optimum <= model.dual_gap_ + 1e-10 * optimum
    assert model.objective(to_storage(X), y, weights) == approx(compute_objective(model, X, y, weights), rel=1e-12)


@pytest.mark.parametrize("shape", [(120, 10), (40, 60)])
@pytest.mark.parametrize("l1_ratio", [1, 0.4, 0])
@pytest.mark.parametrize(
    ("estimator_class", "n_classes"), [(NewtonLogistic, 2), (NewtonLogistic, 3), (SoftmaxRegression, 3)]
)
def test_classifiers_agree_with_logistic_regression(shape, l1_ratio, estimator_class, n_classes):
    X, y = make_correlated_data(n_classes, *shape)
    model = estimator_class(0.03, l1_ratio=l1_ratio)
    baseline_l1_ratio = l1_ratio / (2 - l1_ratio)
    baseline = LogisticRegression(
        alpha=len(y) * 0.03 * (2 - l1_ratio),
        l1_ratio=baseline_l1_ratio,
        solver="saga",
        tol=1e-9,
        max_iter=10**5,
        random_state=0,
    )
    optimum = build_problem(model, X, y).compute_value(get_theta(baseline.fit(X, y)))
    for stored in X, sparse.csr_array(X):
        assert compute_objective(model.fit(stored, y), X, y) == approx(optimum, rel=1e-6)


@parametrize_storages
@parametrize_models
@pytest.mark.parametrize(("l1_ratio", "power"), [(1, 1), (0, 0.5)])
def test_penalty_factors_equal_rescaled_columns(to_storage, model, n_classes, l1_ratio, power):
    X, y = make_correlated_data(n_classes)
    model = clone(model).set_params(l1_ratio=l1_ratio)
    rescaled = clone(model).fit(X / FACTORS**power, y)
    model.set_params(penalty_factor=FACTORS).fit(to_storage(X), y)
    assert_allclose(model.coef_, rescaled.coef_ / FACTORS**power, atol=1e-4)
    assert model.objective(X, y) == approx(rescaled.objective(X / FACTORS**power, y), rel=1e-9)


@parametrize_storages
@parametrize_models
@pytest.mark.parametrize("l1_ratio", [1, 0.5, 0])
@pytest.mark.parametrize("fit_intercept", [True, False])
def test_standardize_equals_rescaled_columns(to_storage, model, n_classes, l1_ratio, fit_intercept):
    X, y = make_correlated_data(n_classes)
    weights = make_integer_weights()
    X = X * [1e3, 1, 1e-3, 10, 0, 1]
    scale = compute_column_stds(X, weights)
    model = clone(model).set_params(l1_ratio=l1_ratio, fit_intercept=fit_intercept)
    rescaled = clone(model).fit(X / scale, y, weights)
    model.set_params(standardize=True).fit(to_storage(X), y, weights)
    assert_allclose(model.scale_, scale)
    assert_allclose(model.coef_ * scale, rescaled.coef_, atol=1e-4)
    assert model.objective(X, y, weights) == approx(rescaled.objective(X / scale, y, weights), rel=1e-9)


@parametrize_storages
@parametrize_models
@pytest.mark.parametrize("l1_ratio", [1, 0.5, 0])
@pytest.mark.parametrize("shape", [(120, 6), (60, 100)])
def test_unpenalised_columns_meet_the_optimality_conditions(to_storage, model, n_classes, l1_ratio, shape):
    X, y = make_correlated_data(n_classes, *shape)
    factors = np.resize(FACTORS, shape[1]) * (np.arange(shape[1]) != 3)
    model = clone(model).set_params(l1_ratio=l1_ratio, penalty_factor=factors).fit(to_storage(X), y)
    assert compute_kkt_violation(model, X, y) < 1e-5


@parametrize_models
def test_a_huge_penalty_leaves_the_fit_of_the_unpenalised_columns(model, n_classes):
    X, y = make_correlated_data(n_classes)
    unpenalized = clone(model).set_params(lam=0).fit(X[:, :2], y)
    model = clone(model).set_params(lam=1e6, l1_ratio=1, penalty_factor=[0, 0, 1, 1, 1, 1]).fit(X, y)
    assert_array_equal(model.coef_[..., 2:], 0)
    assert model.objective(X, y) == approx(unpenalized.objective(X[:, :2], y), rel=1e-9)


@pytest.mark.parametrize("accelerate", [True, False])
def test_positive_without_a_penalty_is_non_negative_least_squares(accelerate):
    X, y = make_correlated_data()
    model = CDLasso(0, positive=True, accelerate=accelerate, tol=None, max_iter=200).fit(X, y)
    assert 0 < np.count_nonzero(model.coef_) < 6
    assert_allclose(model.coef_, LinearRegression(positive=True).fit(X, y).coef_, atol=1e-8)


@parametrize_storages
@pytest.mark.parametrize("accelerate", [True, False])
@pytest.mark.parametrize("n_targets", [1, 3])
def test_targets_are_fitted_independently(to_storage, accelerate, n_targets):
    X, y = make_correlated_data()
    Y = np.column_stack([y, X[:, 3] - 10 * y, np.full(len(y), 4.0)])[:, :n_targets]
    model = CDLasso(20, accelerate=accelerate, tol=1e-11).fit(to_storage(X), Y)
    assert model.predict(X).shape == Y.shape
    assert_allclose(get_theta(model), [get_theta(clone(model).fit(X, column))[0] for column in Y.T], atol=1e-5)
    assert model.history_["objective"][-1] == approx(compute_objective(model, X, Y))


@pytest.mark.parametrize(
    ("model", "cause"),
    [
        (NewtonLogistic(0.1, l1_ratio=0.5, solver="exact"), "l1_ratio"),
        (SoftmaxRegression(0.1, l1_ratio=0.5, solver="gd"), "l1_ratio"),
        (SoftmaxRegression(0.1, standardize=True, solver="sgd"), "standardize"),
        (SoftmaxRegression(step_size=0.1), "step_size"),
        (CDLasso(penalty_factor=[1, 1]), "penalty_factor"),
        (CDLasso(penalty_factor=-FACTORS), "penalty_factor"),
        (CDLasso(l1_ratio=1.5), "l1_ratio"),
    ],
)
def test_invalid_options_are_named(model, cause):
    with pytest.raises(ValueError, match=cause):
        model.fit(*make_correlated_data(2))
