"""Every strategy that the cost model can choose reaches the optimum, also on problems too small for it to be chosen."""

import tracemalloc

import numpy as np
import pytest
from adapters import LASSO, LASSO_PATH, LOGISTIC_PATH, NEWTON, parametrize_estimators
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal
from regression_cases import load_case
from scipy import sparse, special
from strategy_control import force_strategy

from skhw import NewtonLogistic
from skhw._matrices import MixedTypeMatrix, as_matrix
from skhw._matrices.compression import find_duplicate_rows, to_mixed_type
from skhw._solvers.strategy import Strategy


def make_dummies(rng, n_rows, n_levels, missing=0.0):
    return np.eye(n_levels)[rng.integers(n_levels, size=n_rows)] * (rng.random((n_rows, 1)) >= missing)


def make_mixed_table(n_classes, n_rows=200):
    rng = np.random.default_rng(0)
    X = np.hstack(
        [make_dummies(rng, n_rows, 7), rng.normal(3, 1, (n_rows, 2)), make_dummies(rng, n_rows, 4, missing=0.2)]
    )
    scores = (X - X.mean(axis=0)) @ rng.normal(size=(13, n_classes or 1)) + rng.gumbel(size=(n_rows, n_classes or 1))
    return X, scores.argmax(axis=1) if n_classes else scores[:, 0], rng.uniform(0.5, 2, n_rows)


def assert_all_optimal(adapter, X, y, weights, to_storage, **options):
    path = adapter.factory(to_storage(X), y, 12, sample_weight=weights, min_ratio=0.01, **options)
    for lam, coef, intercept in zip(*path, strict=True):
        adapter.make_reference(X, y, weights, lam=lam, **options).assert_optimal(coef, intercept)
    return path


OPTIONS = pytest.mark.parametrize(
    "options",
    [{"l1_ratio": 1}, {"l1_ratio": 0.3, "fit_intercept": False}, {"l1_ratio": 1, "penalty_factor": np.arange(13) % 5}],
    ids=["lasso", "net", "free"],
)


L1_STRATEGIES = [
    (Strategy.IN_MEMORY, np.asarray),
    (Strategy.IN_MEMORY, sparse.csr_array),
    (Strategy.DENSE, np.asarray),
    (Strategy.COLUMN_SWEEPS, np.asarray),
    (Strategy.COLUMN_SWEEPS, sparse.csr_array),
    (Strategy.GRAM_SWEEPS, sparse.csr_array),
]


@OPTIONS
@pytest.mark.parametrize(
    ("n_classes", "strategy", "to_storage"),
    [
        (None, Strategy.GRAM, np.asarray),
        (4, Strategy.BLOCKS, np.asarray),
        *((n_classes, *pair) for n_classes in (None, 2, 4) for pair in L1_STRATEGIES),
    ],
)
def test_each_strategy_for_an_l1_term(n_classes, strategy, to_storage, options):
    X, y, weights = make_mixed_table(n_classes)
    with force_strategy(strategy):
        path = assert_all_optimal(LOGISTIC_PATH if n_classes else LASSO_PATH, X, y, weights, to_storage, **options)
    with force_strategy(strategy):
        (NEWTON if n_classes else LASSO).assert_optimal(X, y, weights, to_storage(X), lam=path.lams[-1], **options)


@pytest.mark.parametrize("n_classes", [None, 2, 4])
@pytest.mark.parametrize("strategy", [Strategy.IN_MEMORY, Strategy.DENSE, Strategy.QUASI_NEWTON, Strategy.ROW_SPACE])
def test_each_strategy_for_a_ridge(monkeypatch, strategy, n_classes):
    monkeypatch.setattr("skhw._matrices.costs.MAX_SMALL_SIZE", 0)
    X, y, weights = make_mixed_table(n_classes, n_rows=30)
    X = np.hstack([X, np.random.default_rng(1).normal(size=(30, 40))])
    with force_strategy(strategy):
        assert_all_optimal(LOGISTIC_PATH if n_classes else LASSO_PATH, X, y, weights, np.asarray, l1_ratio=0)
    with force_strategy(strategy):
        (NEWTON if n_classes else LASSO).assert_optimal(X, y, weights, lam=0.01, l1_ratio=0)


def make_documents(n_rows=40, n_words=150):
    rng = np.random.default_rng(0)
    X = rng.exponential(size=(n_rows, n_words)) * (rng.random((n_rows, n_words)) < 0.05)
    return X, 1 * (rng.random(n_rows) < 0.3), rng.uniform(0.5, 2, n_rows)


@pytest.mark.parametrize("is_binary", [True, False])
@pytest.mark.parametrize(
    "options",
    [{}, {"fit_intercept": False}, {"standardize": True}, {"penalty_factor": 1 + np.arange(150) % 5}],
    ids=["plain", "no-intercept", "standardized", "factors"],
)
def test_the_dual_alone_reaches_the_optimum(monkeypatch, is_binary, options):
    monkeypatch.setattr("skhw._matrices.costs.MAX_SMALL_SIZE", 0)
    X, y, weights = make_documents()
    X = 1.0 * (X > 0) if is_binary else X
    with force_strategy(Strategy.DUAL_ASCENT):
        model = NEWTON.assert_optimal(X, y, weights, sparse.csr_array(X), lam=0.005, **options).result
    assert model.gap_is_bound_
    assert model.n_iter_ == 1


def test_abandoned_dual_ascent_does_not_change_the_result(monkeypatch):
    monkeypatch.setattr("skhw._matrices.costs.MAX_SMALL_SIZE", 0)
    X, y, _ = make_documents(20)
    X, y = np.vstack([X, X]), np.append(y, 1 - y * (np.arange(20) % 2))  # rows that contradict each other
    with force_strategy(Strategy.DUAL_ASCENT):
        tried = NEWTON.assert_optimal(X, y, None, sparse.csr_array(X), lam=1e-7).result
    assert_array_equal(tried.coef_, NewtonLogistic(1e-7).fit(sparse.csr_array(X), y).coef_)


def test_a_path_whose_curvature_vanishes_within_a_lam_batch():
    X, y = np.random.default_rng(0).normal(size=(2, 3)), np.array([0, 1])
    for lam, coef, intercept in zip(*LOGISTIC_PATH.factory(X, y, 4, l1_ratio=1), strict=True):
        LOGISTIC_PATH.make_reference(X, y, lam=lam, l1_ratio=1).assert_optimal(coef, intercept)


@given(
    seed=st.integers(0, 10**6),
    parts=st.lists(st.sampled_from(["factor", "factor_with_missing", "flag", "number"]), max_size=5),
    is_corrupted=st.booleans(),
)
def test_a_one_hot_matrix_has_the_same_entries_as_codes(seed, parts, is_corrupted):
    rng = np.random.default_rng(seed)
    n_rows = 300
    makers = {
        "factor": lambda: make_dummies(rng, n_rows, rng.integers(1, 80)),
        "factor_with_missing": lambda: make_dummies(rng, n_rows, rng.integers(1, 9), missing=0.1),
        "flag": lambda: rng.random((n_rows, 1)) < 0.8,
        "number": lambda: rng.normal(size=(n_rows, 1)),
    }
    X = np.hstack([makers[part]() for part in ["factor", *parts]])
    if is_corrupted:  # beyond the rows that are sampled
        X[-1, rng.integers(X.shape[1], size=3)] = 1, 1, 2
    matrix = to_mixed_type(as_matrix(sparse.csr_array(X)))
    assert is_corrupted or isinstance(matrix, MixedTypeMatrix)
    assert_array_equal(matrix.to_array(), X)


def test_only_identical_rows_count_as_repeats():
    rng = np.random.default_rng(0)
    X, y = rng.integers(3, size=(20_000, 3)) * 1.0, rng.integers(2, size=20_000)
    X[1] = np.nextafter(X[0], 9)
    group_indices = find_duplicate_rows(as_matrix(X), y)
    expected = np.unique(np.column_stack([X, y]), axis=0, return_inverse=True)[1]
    assert len(set(zip(group_indices, expected, strict=True))) == len(set(group_indices)) == len(set(expected))
    assert find_duplicate_rows(as_matrix(rng.normal(size=X.shape)), y) is None


@pytest.mark.parametrize("to_storage", [np.asarray, np.asfortranarray, np.float32, sparse.csr_array])
def test_a_table_of_repeated_rows_has_the_fit_and_errors_of_all_its_rows(to_storage):
    rng = np.random.default_rng(0)
    X = np.hstack([make_dummies(rng, 20_000, 5)[:, 1:], rng.integers(1, 4, size=(20_000, 1))])
    y = rng.logistic(size=20_000) < X @ rng.normal(size=5)
    weights = rng.integers(3, size=20_000)
    table = NewtonLogistic().fit(to_storage(X), y, weights).summary(covariance="model")
    A = np.column_stack([np.ones(len(X)), X])
    p = special.expit(A @ table.coef.to_numpy())
    assert_allclose(A.T @ (weights * (y - p)) / len(X), 0, atol=1e-6)
    assert_allclose(table.std_err**2, np.linalg.inv((A.T * weights * p * (1 - p)) @ A).diagonal(), rtol=1e-3)


@parametrize_estimators([LASSO_PATH, LOGISTIC_PATH])
def test_a_path_on_thousands_of_levels_is_coordinatewise_optimal(adapter):
    rng = np.random.default_rng(0)
    parts = [sparse.eye_array(count, format="csr")[rng.integers(count, size=30_000)] for count in (1500, 700, 4)]
    X = sparse.hstack(parts, format="csr")
    y = X @ rng.normal(size=X.shape[1]) + rng.logistic(size=30_000)
    y = y if adapter.is_regression else 1.0 * (y > 0)
    for lam, coef, intercept in zip(*adapter.factory(X, y, 30, min_ratio=1e-3, l1_ratio=1), strict=True):
        scores = X @ coef.ravel() + intercept
        coef = coef.ravel()
        if adapter.is_regression:
            loss = np.sum((y - scores) ** 2)
            residuals = 2 * (y - scores)
            curvatures = np.full(len(y), 2)
        else:
            p = special.expit(scores)
            loss = np.mean(np.logaddexp(0, scores) - y * scores)
            residuals = (y - p) / len(y)
            curvatures = p * (1 - p) / len(y)
        negative_gradient = X.T @ residuals
        hessian_diagonal = X.T @ curvatures
        step = (
            np.sign(free := coef + negative_gradient / hessian_diagonal)
            * np.maximum(abs(free) - lam / hessian_diagonal, 0)
            - coef
        )
        decreases = negative_gradient * step - hessian_diagonal * step**2 / 2 - lam * (abs(coef + step) - abs(coef))
        assert decreases.sum() < 2e-6 * (loss + lam * abs(coef).sum())
    assert np.count_nonzero(coef) > 1000


def test_a_path_with_many_classes_and_saturating_rows_is_within_tol():
    rng = np.random.default_rng(0)
    X = rng.normal(size=(400, 40)) * (rng.random((400, 40)) < 0.08)
    y = np.argsort(np.argsort(X @ rng.normal(size=40) + rng.logistic(size=400) / 2)) * 14 // 400
    default, tight = (LOGISTIC_PATH.factory(X, y, 100, min_ratio=1e-3, l1_ratio=1, tol=tol) for tol in (1e-6, 1e-9))
    for lam, *fits in zip(default.lams, *(zip(*path[1:], strict=True) for path in (default, tight)), strict=True):
        actual, best = (LOGISTIC_PATH.make_reference(X, y, lam=lam, l1_ratio=1).compute_value(*fit) for fit in fits)
        assert actual <= best * (1 + 1e-6)


def test_one_long_row_does_not_fill_a_sparse_gram_matrix():
    rng = np.random.default_rng(0)
    width = 8000
    levels = sparse.eye_array(width, format="csr")[rng.integers(width, size=40_000)]
    X = sparse.vstack([levels, sparse.csr_array(np.full((1, width), 0.01))], format="csr")
    y = X @ rng.normal(size=width)
    LASSO.fit(X, y, lam=0.1)  # compiling takes memory too
    tracemalloc.start()
    fit = LASSO.fit(X, y, lam=0.1)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert np.count_nonzero(fit.coef) > 7000
    assert peak < 2 * width**2


def make_ordered_classes(seed):
    """Factors and correlated columns, with seven classes binned from one score: the classes are strongly coupled."""
    rng = np.random.default_rng(seed)
    X = np.hstack(
        [make_dummies(rng, 150, 3), make_dummies(rng, 150, 10), rng.normal(size=(150, 20)) + rng.normal(size=(150, 1))]
    )
    score = X @ rng.normal(size=33)
    score = 3 * score / score.std() + rng.logistic(size=150)
    return X, np.digitize(score, np.quantile(score, np.arange(1, 7) / 7))


@pytest.fixture
def force_column_sweeps():
    with force_strategy(Strategy.COLUMN_SWEEPS):
        yield


def test_a_path_that_switches_to_newton_steps_is_optimal(force_column_sweeps):
    X, y = make_ordered_classes(0)
    for lam, coef, intercept in zip(*LOGISTIC_PATH.factory(X, y, 6, l1_ratio=1), strict=True):
        LOGISTIC_PATH.make_reference(X, y, lam=lam, l1_ratio=1).assert_optimal(coef, intercept)


def test_sweeps_update_the_coefficients_before_the_intercepts_converge(force_column_sweeps):
    X, y = make_ordered_classes(0)
    model = NewtonLogistic(0.01, l1_ratio=1, tol=1e-12).fit(X, y)
    optimum = model.objective(X, y)
    model.coef_ = 1.002 * model.coef_
    model.intercept_ = model.intercept_ + np.linspace(-1e-4, 1e-4, 7)
    start = model.objective(X, y)
    model.set_params(warm_start=True, max_iter=3, tol=None).fit(X, y)
    assert model.objective(X, y) - optimum < (start - optimum) / 2


@pytest.mark.parametrize("min_ratio", [0.01, 0.001])
def test_uncoupled_classes_under_a_ridge_end_on_the_duality_gap(force_column_sweeps, min_ratio):
    case = load_case("ordered_classes-unbalanced_factors")
    X = case.X
    y = case.y
    weights = case.weights
    path = LOGISTIC_PATH.factory(sparse.csr_array(X), y, 25, sample_weight=weights, l1_ratio=0.3, min_ratio=min_ratio)
    for lam, coef, intercept in zip(*path, strict=True):
        LOGISTIC_PATH.make_reference(X, y, weights, lam=lam, l1_ratio=0.3).assert_optimal(coef, intercept)
