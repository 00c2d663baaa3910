"""Separated classes, dependent dummies, and folds or batches that lack a class or have no weight."""

import numpy as np
import pandas as pd
import pytest
from adapters import (
    ALL_ESTIMATORS_AND_PATHS,
    EXACT_NEWTON,
    HILL_CLIMB,
    ITERATION_SEARCH,
    LASSO_CV,
    LOG_LOSS_CLASSIFIERS,
    LOGISTIC_CV,
    LOGISTIC_PATH,
    NEWTON,
    SEARCHES,
    SGD,
    SOFTMAX,
    SOFTMAX_GD,
    STOCHASTIC,
    assert_same_coefficients,
    make_dataset,
    parametrize_estimators,
    to_fit_result,
)
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.datasets import load_iris
from sklearn.exceptions import ConvergenceWarning
from sklearn.model_selection import KFold

import skhw

parametrize_step_rules = pytest.mark.parametrize("step_size", ["auto", 0.1])


def predict_labels(fit, X):
    scores = X @ fit.theta[:, :-1].T + fit.theta[:, -1]
    return scores[:, 0] > 0 if scores.shape[1] == 1 else scores.argmax(axis=1)


@parametrize_estimators(LOG_LOSS_CLASSIFIERS)
@pytest.mark.filterwarnings("ignore::sklearn.exceptions.ConvergenceWarning")
@pytest.mark.parametrize("n_rows", [100, 150], ids=["two species", "three species"])
def test_separable_iris(adapter, n_rows):
    X, y = (part[:n_rows] for part in load_iris(return_X_y=True))
    with pytest.warns(skhw.SeparationWarning, match="lam"):
        fit = adapter.fit(X, y, lam=0)
    assert np.isfinite(fit.theta).all()
    assert_array_equal(predict_labels(fit, X) == 0, y == 0)


@parametrize_estimators([NEWTON, SOFTMAX, HILL_CLIMB, SGD, LOGISTIC_PATH])
def test_separable_newsgroups(adapter, news):
    with pytest.warns(skhw.SeparationWarning, match="lam"):
        fit = adapter.fit(news.X_train, news.y_train, lam=0)
    assert np.isfinite(fit.theta).all()
    assert_array_equal(predict_labels(fit, news.X_train), news.y_train > 0)


def make_separating_flag_data():
    X, y = make_dataset(NEWTON, n_columns=2)
    return pd.DataFrame(X, columns=["age", "income"]).assign(flag=y * (np.arange(100) < 20)), y


@parametrize_estimators([NEWTON, EXACT_NEWTON, LOGISTIC_PATH, LOGISTIC_CV])
def test_a_separating_column_is_named(adapter):
    with pytest.warns(skhw.SeparationWarning, match="columns 'flag', so"):
        adapter.fit(*make_separating_flag_data(), lam=0)


@parametrize_estimators([NEWTON, EXACT_NEWTON])
def test_a_separating_column_gets_no_p_value(adapter):
    X, y = make_separating_flag_data()
    with pytest.warns(skhw.SeparationWarning):
        model = adapter.fit(X, y).result
    with pytest.warns(skhw.SeparationWarning, match="columns 'flag' separate"):
        summary = model.summary()
    assert summary.loc["flag"].drop("coef").isna().all()
    others = adapter.fit(X[X.flag == 0].drop(columns="flag"), y[X.flag == 0]).result.summary()
    assert_allclose(summary.drop("flag"), others, atol=1e-4)


def make_weekend_dummy_data():
    X, y = make_dataset(NEWTON, 210, 1)
    days = pd.DataFrame(np.eye(7)[np.arange(210) % 7, 1:], columns=["tue", "wed", "thu", "fri", "sat", "sun"])
    return days.assign(weekend=days.sat + days.sun, price=X[:, 0]), y


@parametrize_estimators([adapter for adapter in LOG_LOSS_CLASSIFIERS if adapter.is_estimator])
def test_a_redundant_dummy_does_not_change_the_probabilities(adapter):
    X, y = make_weekend_dummy_data()
    independent = X.drop(columns="weekend")
    expected = NEWTON.fit(independent, y).result.predict_proba(independent)
    assert_allclose(adapter.fit(X, y, lam=0).result.predict_proba(X), expected, atol=2 * adapter.tol**0.5)


@parametrize_estimators([NEWTON, EXACT_NEWTON])
def test_summary_names_dependent_dummies(adapter):
    X, y = make_weekend_dummy_data()
    with pytest.warns(UserWarning, match="columns 'sat', 'sun', 'weekend' are"):
        summary = adapter.fit(X, y).result.summary()
    expected = adapter.fit(X.drop(columns="weekend"), y).result.summary().drop(["sat", "sun"])
    assert_allclose(summary.dropna(), expected, atol=1e-5)


@parametrize_estimators([adapter for adapter in ALL_ESTIMATORS_AND_PATHS if adapter not in STOCHASTIC])
def test_integer_weights_equal_repeated_rows(adapter):
    X, y = make_dataset(adapter)
    weights = np.random.default_rng(1).integers(0, 5, 100)
    fits = []
    for rows, sample_weight in [(np.arange(100), weights), (np.repeat(np.arange(100), weights), None)]:
        folds = [(np.flatnonzero(rows % 3 != k), np.flatnonzero(rows % 3 == k)) for k in range(3)]
        fits.append(adapter.fit(X[rows], y[rows], sample_weight, **({"cv": folds} if adapter in SEARCHES else {})))
    assert_same_coefficients(*fits, atol=1e-5)
    assert fits[0].lam == pytest.approx(fits[1].lam)
    for name, column in getattr(fits[0].result, "cv_results_", {}).items():
        assert_allclose(column, fits[1].result.cv_results_[name], rtol=1e-4, atol=1e-5)


@parametrize_estimators(STOCHASTIC)
def test_integer_weights_equal_repeated_rows_in_one_batch(adapter):
    X, y = make_dataset(adapter)
    weights = np.random.default_rng(1).integers(0, 5, 100)
    repeated = adapter.fit(X.repeat(weights, axis=0), y.repeat(weights), batch_size=500)
    assert_same_coefficients(adapter.fit(X, y, weights, batch_size=500), repeated)


@parametrize_estimators(SEARCHES)
def test_a_zero_weight_fold_is_skipped(adapter):
    X, y = make_dataset(adapter, 90)
    weights = np.repeat([0, 1, 1], 30)
    with pytest.warns(UserWarning, match="Skipped 1 fold"):
        fit = adapter.fit(X, y, weights, cv=KFold(3))
    expected = adapter.fit(X[30:], y[30:], cv=KFold(2))
    assert_same_coefficients(fit, expected)
    assert_allclose(fit.result.cv_results_["mean_test_score"], expected.result.cv_results_["mean_test_score"])


@parametrize_estimators(SEARCHES)
def test_no_fold_has_weight_on_both_sides(adapter):
    with pytest.raises(ValueError, match=r"no fold .* sample_weight"):
        adapter.fit(*make_dataset(adapter, 90), np.repeat([1, 0, 0], 30), cv=KFold(3))


@parametrize_estimators([LOGISTIC_CV, ITERATION_SEARCH])
@pytest.mark.parametrize("scoring", [None, "accuracy"])
@pytest.mark.parametrize("n_rows", [100, 150])
def test_a_training_fold_that_lacks_a_class(adapter, scoring, n_rows):
    X, y = (part[:n_rows] for part in load_iris(return_X_y=True))
    search = adapter.make_estimator(cv=KFold(n_rows // 50)).set_params(scoring=scoring)
    with pytest.warns(UserWarning, match="lack the classes"):
        search.fit(X, np.array(["a", "b", "c"])[y])
    assert_array_equal(search.classes_, ["a", "b", "c"][: n_rows // 50])
    assert np.isfinite(search.cv_results_["mean_test_score"]).all()
    if scoring or adapter is ITERATION_SEARCH:  # a fold with its own encoding would score by accident
        assert not search.cv_results_["mean_test_score"][1:].any()


@parametrize_estimators([LASSO_CV, LOGISTIC_CV])
def test_a_column_that_only_one_fold_has(adapter):
    X, y = make_dataset(adapter)
    X[1:, 0] = 0
    fit = adapter.assert_optimal(X, y, lams=5, standardize=True)
    assert np.isfinite(fit.result.cv_results_["mean_test_score"]).all()


@parametrize_estimators([NEWTON, SOFTMAX, SOFTMAX_GD, HILL_CLIMB])
def test_a_class_of_one_row(adapter):
    X, y = make_dataset(adapter, 1000)
    adapter.assert_optimal(X, np.append(2, y[1:]), lam=1e-3)


@parametrize_step_rules
def test_a_zero_weight_batch_changes_nothing(step_size):
    X, y = make_dataset(SGD)
    interrupted, plain = (SGD.make_estimator(lam=0.1, step_size=step_size) for _ in range(2))
    for _ in range(2):
        interrupted.partial_fit(X, y, [0, 1], np.zeros(100)).partial_fit(X, y)
        plain.partial_fit(X, y, [0, 1])
    assert_same_coefficients(
        to_fit_result(interrupted.partial_fit(X, y, sample_weight=np.zeros(100))), to_fit_result(plain), atol=0
    )


def test_a_batch_of_one_class_is_a_gradient_step():
    X = make_dataset(SGD, 10)[0]
    model = SGD.make_estimator(step_size=0.1).partial_fit(X, np.ones(10), [0, 1])
    assert_allclose(to_fit_result(model).theta[0], 0.1 / 2 * np.append(X.mean(axis=0), 1))


@parametrize_step_rules
@pytest.mark.parametrize("size", [1, 10])
def test_a_stream_of_one_class_batches_learns(step_size, size):
    X, y = make_dataset(SGD, 200)
    model = SGD.make_estimator(step_size=step_size)
    for pair in zip(*(np.flatnonzero(y == label).reshape(-1, size) for label in (0, 1)), strict=True):
        for rows in pair:
            model.partial_fit(X[rows], y[rows], [0, 1])
    assert model.objective(X, y) < 0.97 * np.log(2)


@pytest.mark.parametrize("class_weight", [{0: 1, 1: 1, 2: 0}, {2: 0}], ids=str)
def test_a_search_leaves_out_a_class_of_weight_zero(class_weight):
    X, y = load_iris(return_X_y=True)
    folds = list(KFold(3, shuffle=True, random_state=0).split(X))
    others = [(train[y[train] < 2], test[y[test] < 2]) for train, test in folds]
    for make_search in (
        lambda cv, **weights: skhw.NewtonLogisticCV([1, 0.1], cv=cv, **weights),
        lambda cv, **weights: skhw.IterationSearchCV(skhw.HillClimbLogistic(0.1, max_iter=3, **weights), cv=cv),
    ):
        actual = make_search(folds, class_weight=class_weight).fit(X, y)
        expected = make_search(others).fit(X[:100], y[:100])
        assert_allclose(actual.cv_results_["mean_test_score"], expected.cv_results_["mean_test_score"], rtol=1e-5)
        assert_array_equal(actual.predict(X), expected.predict(X))


def test_validation_rows_may_have_a_class_without_weight():
    X, y = load_iris(return_X_y=True)
    history = skhw.NewtonLogistic(0.01).fit(X, y, sample_weight=y != 2, X_val=X, y_val=y).history_
    assert_allclose(history["val_objective"], history["objective"])


def test_one_class_with_weight_has_no_likelihood():
    X, y = load_iris(return_X_y=True)
    model = skhw.NewtonLogistic().fit(X[:100], y[:100], sample_weight=y[:100] == 1)
    assert not hasattr(model, "aic_")
    with pytest.raises(ValueError, match="only one class has weight"):
        model.summary()


@pytest.mark.parametrize("estimator_class", [skhw.NewtonLogistic, skhw.SoftmaxRegression])
def test_a_warm_start_from_coefficients_set_by_hand(estimator_class):
    X, y = load_iris(return_X_y=True)
    model = estimator_class(0.01, warm_start=True)
    fitted = estimator_class(0.01, tol=1e-10).fit(X, y)
    model.coef_ = fitted.coef_
    model.intercept_ = fitted.intercept_
    model.classes_ = fitted.classes_
    assert model.fit(X, y).n_iter_ <= 1 < fitted.n_iter_


def test_an_empty_column_separates_nothing():
    rng = np.random.default_rng(0)
    X = rng.normal(size=(5000, 500)) * (np.arange(500) > 0)
    with pytest.warns(ConvergenceWarning) as caught:
        skhw.HillClimbLogistic(step_size=0.1, max_iter=5).fit(X, rng.integers(2, size=5000))
    assert [warning.category for warning in caught] == [ConvergenceWarning]


def test_least_squares_never_predicts_a_class_without_weight():
    X, y = load_iris(return_X_y=True)
    model = skhw.SoftmaxRegression(loss="squared_error", fit_intercept=False).fit(X, y, sample_weight=y != 2)
    assert 2 not in model.predict(np.vstack([X, -X]))
