"""Arguments that compiled kernels must never see, requests too large to serve, and fits that fail."""

import pickle

import numpy as np
import pandas as pd
import pytest
from adapters import (
    ALL_ESTIMATORS_AND_PATHS,
    ESTIMATORS,
    LASSO,
    LASSO_CV,
    LASSO_PATH,
    LOGISTIC_CV,
    LOGISTIC_PATH,
    NEWTON,
    ONE_HOT,
    SEARCHES,
    SGD,
    SOFTMAX,
    assert_same_coefficients,
    make_dataset,
    parametrize_estimators,
    to_fit_result,
)
from scipy import sparse
from sklearn import datasets
from sklearn.exceptions import NotFittedError

SINGLE_FITS = [adapter for adapter in ESTIMATORS if adapter not in SEARCHES]


@parametrize_estimators(ALL_ESTIMATORS_AND_PATHS)
def test_arguments_of_the_wrong_shape(adapter):
    X, y = make_dataset(adapter)
    for arguments, message in [
        ((X, y[:-1]), "X and y"),
        ((X[:-1], y), "X and y"),
        ((sparse.csr_array(X), np.append(y, y)), "X and y"),
        ((X, None), r"\by\b"),
        ((X, y[0]), r"\by\b"),
        ((X, y.reshape(100, 1, 1)), r"\by\b|dim"),
        ((X, y, np.ones(99)), "sample_weight"),
        ((X, y, np.ones(101)), "sample_weight"),
        ((X, y, np.ones((100, 1))), "sample_weight"),
        ((X[:, 0], y), "2D"),
        ((sparse.coo_array(X[:, 0]), y), "2D"),
        ((X[:, :, None], y), "dim"),
        ((X[:0], y[:0]), "0 sample"),
        ((X[:, :0], y), "0 feature"),
        ((sparse.csr_array((100, 0)), y), "0 feature"),
    ]:
        with pytest.raises((ValueError, TypeError), match=message):
            adapter.fit(*arguments)


@parametrize_estimators(ESTIMATORS)
@pytest.mark.parametrize("to_storage", [np.asarray, sparse.csr_array])
def test_a_fitted_model_checks_shapes(adapter, to_storage):
    X, y = make_dataset(adapter)
    model = adapter.fit(X, y, lam=0.1).result
    for other in (to_storage(X[:, :4]), to_storage(np.hstack([X, X]))):
        for name, arguments in {"predict": (), "score": (y,), "objective": (y,), "partial_fit": (y,)}.items():
            if hasattr(model, name):
                with pytest.raises(ValueError, match="expecting 5 features"):
                    getattr(model, name)(other, *arguments)


@parametrize_estimators(SINGLE_FITS)
def test_validation_data_of_the_wrong_shape(adapter):
    X, y = make_dataset(adapter)
    wrong_y = np.column_stack([y, y]) if adapter.is_regression else y + 1
    for X_val, y_val in [(X[:, :4], y), (X, y[:-1]), (X, None), (None, y), (X, wrong_y)]:
        with pytest.raises(ValueError, match=r"X_val .*y_val"):
            adapter.make_estimator().fit(X, y, X_val=X_val, y_val=y_val)


@pytest.mark.parametrize(("n_fitted", "n_given"), [(1, 2), (2, 1), (2, 3)])
def test_the_objective_checks_the_number_of_targets(n_fitted, n_given):
    X, _ = make_dataset(LASSO)
    with pytest.raises(ValueError, match=r"\by\b"):
        LASSO.make_estimator().fit(X, X[:, :n_fitted]).objective(X, X[:, :n_given])


@parametrize_estimators(SEARCHES)
def test_out_of_range_fold_indices(adapter):
    with pytest.raises((IndexError, ValueError), match=r"cv|out of bounds"):
        adapter.fit(*make_dataset(adapter), cv=[(np.arange(50), np.arange(50, 101))])


def test_partial_fit_checks_its_classes():
    X, y = make_dataset(SGD)
    model = SGD.make_estimator().partial_fit(X, y, [0, 1])
    before = pickle.dumps(model)
    for arguments, message in [((X, y + 1), "outside the classes"), ((X, y, [0, 1, 2]), "differs")]:
        with pytest.raises(ValueError, match=message):
            model.partial_fit(*arguments)
    assert pickle.dumps(model) == before


@parametrize_estimators(SINGLE_FITS)
@pytest.mark.parametrize(
    ("before", "after"),
    [((5, 2), (9, 2)), ((9, 2), (5, 2)), ((5, 2), (5, 3)), ((5, 4), (5, 2)), ((5, 3), (3, 5))],
    ids=str,
)
def test_a_warm_start_of_another_shape_is_a_cold_start(adapter, before, after):
    def make_data(n_columns, n_outputs):
        X, y = make_dataset(adapter, 100, n_columns, n_outputs)
        return X, np.outer(y, np.arange(1, n_outputs)) if adapter.is_regression else y

    model = adapter.make_estimator(lam=0.1, warm_start=True).fit(*make_data(*before))
    assert_same_coefficients(
        to_fit_result(model.fit(*make_data(*after))), adapter.fit(*make_data(*after), lam=0.1), atol=0
    )


@parametrize_estimators([adapter for adapter in SINGLE_FITS if not adapter.is_regression])
def test_a_warm_start_with_other_classes_is_a_cold_start(adapter):
    X, y = make_dataset(adapter)
    model = adapter.make_estimator(lam=0.1, warm_start=True).fit(X, y)
    words = np.array(["b", "a"])[y]
    assert_same_coefficients(to_fit_result(model.fit(X, words)), adapter.fit(X, words, lam=0.1), atol=0)


@parametrize_estimators(SINGLE_FITS)
@pytest.mark.parametrize("scale", [1e3, 1e8])
def test_a_warm_start_far_from_the_optimum(adapter, scale):
    X, y = make_dataset(adapter)
    model = adapter.make_estimator(lam=0, warm_start=True).fit(X, y)
    fit = to_fit_result(model.fit(-scale * X, y))
    adapter.make_reference(-scale * X, y, lam=0).assert_optimal(*adapter.get_coefficients(fit), adapter.tol)


@parametrize_estimators(ESTIMATORS)
def test_a_failed_fit_leaves_the_model_as_it_was(adapter):
    X, y = make_dataset(adapter)
    corrupted = pd.DataFrame(np.where(X > 2, np.nan, X)[:, :3], columns=list("abc")), np.arange(100) % 3
    model = adapter.make_estimator(lam=0.1)
    with pytest.raises(ValueError, match="NaN"):
        model.fit(*corrupted)
    with pytest.raises(NotFittedError):
        model.predict(X)
    before = pickle.dumps(model.fit(X, y))
    with pytest.raises(ValueError, match="NaN"):
        model.fit(*corrupted)
    assert pickle.dumps(model) == before


def test_summary_rejects_the_newsgroups_vocabulary():
    X = sparse.csr_array((np.ones(4), ([0, 1, 2, 3], [0, 0, 61_187, 61_187])), shape=(4, 61_188))
    with pytest.raises(ValueError, match=r"61,189 × 61,189 matrix \(30.0 GB\).*fewer features"):
        NEWTON.fit(X, [0, 1, 0, 1]).result.summary()


@parametrize_estimators([LASSO, LASSO_PATH, LASSO_CV])
@pytest.mark.parametrize("name", ["diabetes", "linnerud", "wine", "digits"])
def test_ordinary_regressions_raise_no_warning(adapter, name):
    adapter.assert_optimal(*getattr(datasets, f"load_{name}")(return_X_y=True))


@parametrize_estimators([LASSO, LASSO_PATH, LASSO_CV])
def test_the_crime_data_raises_no_warning(adapter, crime):
    adapter.assert_optimal(crime.X_train.to_numpy(), crime.y_train.to_numpy())


@parametrize_estimators([NEWTON, SOFTMAX, ONE_HOT, LOGISTIC_PATH, LOGISTIC_CV])
def test_ordinary_classifications_raise_no_warning(adapter):
    """Columns are left out until the classes overlap, so that an optimum exists."""
    cancer = datasets.load_breast_cancer()
    wine = datasets.load_wine()
    iris = datasets.load_iris()
    adapter.assert_optimal(cancer.data[:, :10], cancer.target)
    adapter.assert_optimal(wine.data[:, :4], wine.target)
    adapter.assert_optimal(iris.data[50:], iris.target[50:])
    adapter.assert_optimal(*datasets.make_classification(500, flip_y=0.1, random_state=0))
