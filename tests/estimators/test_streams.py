"""Streams on which online learning can diverge, and SGD's L1 term."""

import pickle

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from oracles import make_correlated_data
from pytest import approx
from scipy import sparse
from scipy.special import expit
from sklearn.base import clone
from sklearn.feature_extraction.text import TfidfTransformer

from skhw import NewtonLogistic, SeparationWarning, SGDLogistic


def fit_in_batches(X, y, batch_size, weights=None, **options):
    model = SGDLogistic(random_state=0, **options)
    for start in range(0, len(y), batch_size):
        rows = slice(start, start + batch_size)
        model.partial_fit(X[rows], y[rows], [0, 1], None if weights is None else weights[rows])
    return model


def make_noisy_data(seed, n_rows=1000, intercept=0):
    rng = np.random.default_rng(seed)
    X = rng.normal(size=(n_rows, 10))
    return X, 1 * (X[:, :3] @ [2, 1, 0.5] + intercept + rng.logistic(size=n_rows) > 0)


def test_single_sample_batches_end_near_the_optimum():
    for X, y in map(make_noisy_data, range(30)):
        assert fit_in_batches(X, y, 1).objective(X, y) < 1.05 * NewtonLogistic().fit(X, y).objective(X, y)


def test_a_column_may_change_its_scale():
    rng = np.random.default_rng(0)
    X = rng.normal(size=(100_000, 2))
    y = 1 * (rng.logistic(size=100_000) < 2 * X[:, 0])
    X[:50_000, 1] *= 1e-4
    assert_allclose(fit_in_batches(X, y, 100).coef_, [[2, 0]], atol=0.1)


@pytest.mark.parametrize("step_size", ["auto", 0.003])
@pytest.mark.parametrize("by_class", [False, True])
def test_weights_count_across_calls(step_size, by_class):
    X, y = make_noisy_data(0, 5000, intercept=-4)
    weight_options = {"class_weight": {0: 1, 1: 10}} if by_class else {"weights": 1 + 9 * y}
    recall = NewtonLogistic(class_weight={0: 1, 1: 10}).fit(X, y).predict(X)[y == 1].mean()
    assert fit_in_batches(X, y, 1, step_size=step_size, **weight_options).predict(X)[y == 1].mean() == approx(
        recall, abs=0.06
    )


def test_a_fit_to_separable_text_stops_and_advises_a_penalty():
    words = sparse.random_array((300, 3000), density=0.01, random_state=0) > 0
    y = np.arange(300) % 2
    with pytest.warns(SeparationWarning, match="separa.*lam"):
        model = SGDLogistic(random_state=0).fit(TfidfTransformer().fit_transform(words), y)
    assert model.n_iter_ < 50


def test_partial_fit_state_is_unchanged_by_an_invalid_batch_and_pickling():
    X = sparse.random_array((200, 100_000), density=1e-4, format="csr", random_state=0)
    y = np.arange(200) % 2
    corrupted = X[100:]
    corrupted.data[-1] = np.nan
    model = fit_in_batches(X[:100], y[:100], 100)
    with pytest.raises(ValueError, match="NaN"):
        model.partial_fit(corrupted, y[100:])
    model = pickle.loads(pickle.dumps(model)).partial_fit(X[100:], y[100:])
    assert_array_equal(model.coef_, fit_in_batches(X, y, 100).coef_)


@pytest.mark.parametrize("to_storage", [np.asarray, sparse.csr_array])
@pytest.mark.parametrize("l1_ratio", [0.5, 1])
def test_an_l1_term_gives_the_exact_zeros_of_the_optimum(to_storage, l1_ratio):
    X, y = make_noisy_data(0, 20_000)
    penalty = {"lam": 0.02, "l1_ratio": l1_ratio}
    best = NewtonLogistic(**penalty).fit(X, y)
    assert np.count_nonzero(best.coef_) == 3
    for model in (
        SGDLogistic(random_state=0, **penalty).fit(to_storage(X), y),
        fit_in_batches(to_storage(X), y, 100, **penalty),
    ):
        assert_array_equal(model.coef_ != 0, best.coef_ != 0)
        assert model.objective(X, y) < 1.01 * best.objective(X, y)


@pytest.mark.parametrize("to_storage", [np.asarray, sparse.csr_array])
def test_a_textbook_step_ends_with_a_soft_threshold(to_storage):
    X, y = make_noisy_data(0, 100)
    w = np.zeros(10)
    b = 0.0
    model = SGDLogistic(0.1, l1_ratio=0.5, step_size=0.3, batch_size=100, max_iter=20, tol=None)
    for _ in range(20):
        residuals = expit(X @ w + b) - y
        w = w - 0.3 * (X.T @ residuals / 100 + 0.1 * w)
        b = b - 0.3 * residuals.mean()
        w = np.sign(w) * np.maximum(np.abs(w) - 0.3 * 0.05, 0)
    assert not w.all()
    assert_allclose(clone(model).fit(to_storage(X), y).coef_[0], w)


def test_the_batch_size_only_counts_updates():
    X, y = make_correlated_data(2)
    one, many = (SGDLogistic(batch_size=k, random_state=0).partial_fit(X, y, [0, 1]).partial_fit(X, y) for k in (1, 32))
    assert_array_equal(one.coef_, many.coef_)


def test_a_batch_without_weight_keeps_the_gap_of_a_fit():
    X, y = make_correlated_data(2)
    gap = (model := SGDLogistic(0.1, random_state=0).fit(X, y)).gap_
    assert model.partial_fit(X, y, sample_weight=np.zeros(len(y))).gap_ == gap < np.inf


@pytest.mark.parametrize("n_classes", [2, 3])
def test_a_dense_batch_is_its_rows_one_by_one(n_classes):
    X, y = make_correlated_data(n_classes)
    whole = SGDLogistic(random_state=0).partial_fit(X, y, range(n_classes))
    single = SGDLogistic()
    for i in np.random.default_rng([0, 0]).permutation(len(y)):
        single.partial_fit(X[[i]], y[[i]], range(n_classes))
    assert_allclose(whole.decision_function(X), single.decision_function(X), atol=1e-10)
