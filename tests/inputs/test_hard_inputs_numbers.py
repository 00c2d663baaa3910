"""Degenerate, badly scaled and extreme data."""

import numpy as np
import pytest
from adapters import (
    ACCELERATED,
    ALL_ESTIMATORS_AND_PATHS,
    CLASSIFIERS,
    ESTIMATORS,
    HILL_CLIMB,
    ITERATION_SEARCH,
    LASSO,
    LASSO_CV,
    LASSO_PATH,
    LOG_LOSS_CLASSIFIERS,
    LOGISTIC_CV,
    LOGISTIC_PATH,
    OPTIMISERS,
    REGRESSORS,
    SEARCHES,
    SGD,
    SOFTMAX_GD,
    SOFTMAX_SGD,
    TEXTBOOK_LASSO,
    assert_same_coefficients,
    make_dataset,
    make_targets,
    parametrize_estimators,
    parametrize_storages,
)
from numpy.testing import assert_allclose, assert_array_equal
from scipy import special

import skhw

FIXED_STEPS = [HILL_CLIMB, SGD, SOFTMAX_GD, SOFTMAX_SGD]


@parametrize_estimators(REGRESSORS)
@parametrize_storages
@pytest.mark.parametrize("constant", [0.0, 0.1, -3e7])
def test_constant_target(adapter, to_storage, constant):
    X, _ = make_dataset(adapter, 5, 5)
    fit = adapter.fit(to_storage(X), np.full(5, constant))
    assert not fit.coef.any()
    assert fit.intercept == pytest.approx(constant, rel=1e-14)
    assert 0 < fit.lam < np.inf


def test_constant_target_has_a_finite_grid_of_null_models():
    X, y = make_dataset(LASSO, 5, 5)[0], np.full(5, 0.1)
    path = skhw.lasso_path(X, y)
    search = skhw.CDLassoCV().fit(X, y)
    assert skhw.lambda_max(X, y) == 0
    assert np.isfinite(path.lams).all() and not path.coefs.any()
    assert all(np.isfinite(column).all() for column in search.cv_results_.values())


@parametrize_estimators([LASSO, LASSO_PATH, LASSO_CV])
def test_noiseless_wide_data_at_a_tiny_lam_from_a_cold_start(adapter):
    rng = np.random.default_rng(0)
    X = rng.normal(size=(256, 512))
    true_coef = np.append(rng.normal(size=25), np.zeros(487))
    fit = adapter.assert_optimal(X, X @ true_coef, lam=1e-5 * skhw.lambda_max(X, X @ true_coef))
    assert_allclose(fit.coef, true_coef, atol=1e-3)


@parametrize_estimators(OPTIMISERS)
@parametrize_storages
@pytest.mark.parametrize("is_weighted", [False, True])
def test_constant_zero_and_duplicate_columns(adapter, to_storage, is_weighted):
    X, y = make_dataset(adapter)
    X = np.column_stack([X, X[:, 0], np.zeros(100), np.full(100, 0.1), np.full(100, -1e9 / 3)])
    weights = np.random.default_rng(1).uniform(0.1, 3, 100) if is_weighted else None
    fit = adapter.assert_optimal(X, y, weights, to_storage(X), lam=0.05)
    assert not fit.coef[..., -3:].any()


@parametrize_estimators(ALL_ESTIMATORS_AND_PATHS)
@parametrize_storages
def test_a_column_that_varies_only_in_zero_weight_rows_gets_a_zero_coefficient(adapter, to_storage):
    X, y = make_dataset(adapter)
    X[:, 0] = np.append([5, -5], np.full(98, 0.3))
    weights = np.append([0, 0], np.ones(98))
    assert not adapter.fit(to_storage(X), y, weights, lam=0).coef[..., 0].any()


@parametrize_estimators(OPTIMISERS)
@parametrize_storages
def test_all_zero_columns_get_zero_coefficients(adapter, to_storage):
    y = np.arange(30) % 3 // 2
    assert not adapter.assert_optimal(np.zeros((30, 2)), y, stored=to_storage(np.zeros((30, 2)))).coef.any()


@parametrize_estimators(REGRESSORS)
@pytest.mark.parametrize(
    ("lam", "factors"), [(0, [1, 1, 1, 1, 1]), (5, [0, 0, 0, 0, 0]), (1e6, [0, 1, 0, 1, 1])], ids=str
)
def test_unpenalised_columns_get_least_squares(adapter, lam, factors):
    X, y = make_dataset(adapter)
    is_unpenalized = np.append(lam * np.array(factors) == 0, True)
    expected = np.zeros(6)
    expected[is_unpenalized] = np.linalg.lstsq(np.column_stack([X, np.ones(100)])[:, is_unpenalized], y)[0]
    assert_allclose(adapter.fit(X, y, lam=lam, penalty_factor=factors, tol=1e-12).theta[0], expected, atol=1e-5)


@parametrize_estimators([LASSO_PATH, LASSO_CV, LOGISTIC_PATH, LOGISTIC_CV])
@pytest.mark.parametrize("l1_ratio", [0, 1])
@pytest.mark.parametrize("factors", [[0, 0, 0, 0, 0], [0, 1, 0, 1, 1]], ids=str)
def test_default_grids_allow_unpenalised_columns(adapter, l1_ratio, factors):
    assert (
        0
        < adapter.assert_optimal(*make_dataset(adapter), lams=5, l1_ratio=l1_ratio, penalty_factor=factors).lam
        < np.inf
    )


def test_a_positive_grid_starts_from_the_positive_correlation():
    X = np.eye(2)
    y = np.array([1.0, -1000.0])
    options = {"positive": True, "fit_intercept": False}
    path = skhw.lasso_path(X, y, lams=5, **options)
    search = skhw.CDLassoCV(lams=5, cv=[([0, 1], [0, 1])], **options).fit(X, y)
    assert skhw.lambda_max(X, y, **options) == pytest.approx(2)
    assert_allclose([path.lams, search.cv_results_["lam"]], [np.geomspace(2, 2e-3, 5)] * 2)
    assert_allclose(path.coefs, np.column_stack([1 - path.lams / 2, np.zeros(5)]), atol=1e-12)


@parametrize_estimators(ESTIMATORS)
@parametrize_storages
@pytest.mark.parametrize("n_classes", [2, 3])
def test_one_feature_and_one_row_keep_their_axes(adapter, to_storage, n_classes):
    X, y = make_dataset(adapter, n_columns=1, n_classes=n_classes)
    fit = adapter.fit(to_storage(X), y)
    row = to_storage(X[:1])
    assert fit.result.predict(row).shape == (1,)
    if adapter.is_regression:
        assert fit.coef.shape == (1,)
        return
    assert fit.coef.shape == (1 if n_classes == 2 else 3, 1)
    assert fit.result.decision_function(row).shape == ((1,) if n_classes == 2 else (1, 3))
    assert not hasattr(fit.result, "predict_proba") or fit.result.predict_proba(row).shape == (1, n_classes)


@parametrize_estimators([LASSO_PATH, LOGISTIC_PATH])
def test_a_path_of_one_feature_and_one_lam_keeps_its_axes(adapter):
    path = adapter.fit(*make_dataset(adapter, n_columns=1), lams=1).result
    assert [part.shape for part in path] == [(1,), (1, 1), (1,)]


@parametrize_estimators([LASSO, TEXTBOOK_LASSO, LASSO_PATH])
def test_one_training_row_is_fitted_by_the_intercept(adapter):
    assert_allclose(adapter.fit([[1.0, 2.0]], [3.0]).theta, [[0, 0, 3]])


@parametrize_estimators([*ACCELERATED, ITERATION_SEARCH])
@parametrize_storages
@pytest.mark.parametrize(
    ("scales", "offsets"),
    [(2.0 ** np.array([-40, -20, 0, 20, 40]), 0), (1, np.array([1e9, -1e6, 0, 1e3, 1e8])), (1e-100, 0), (1e100, 0)],
    ids=["scales", "offsets", "tiny", "huge"],
)
def test_the_optimum_is_invariant_to_scales_and_offsets(adapter, to_storage, scales, offsets):
    X, y = make_dataset(adapter)
    X = np.round(X * 64) / 64  # so that adding the offsets is exact
    options = {"standardize": True, "lam": 0.02} if adapter.accepts_parameter("standardize") else {"lam": 0}
    plain, transformed = (adapter.fit(to_storage(Z), y, **options) for Z in (X, X * scales + offsets))
    assert_allclose(transformed.coef * scales, plain.coef, atol=adapter.tol**0.5)
    assert_allclose(
        transformed.intercept + (transformed.coef * offsets).sum(axis=-1), plain.intercept, atol=adapter.tol**0.5
    )


@parametrize_estimators(ACCELERATED)
@parametrize_storages
def test_a_plain_penalty_on_unscaled_columns(adapter, to_storage):
    X, y = make_dataset(adapter)
    X = X * [1e-6, 1e6, 1, 1e3, 1e-3] + [0, 0, 1.7e9, 0, 1]
    adapter.assert_optimal(X, y, stored=to_storage(X), lam=0.01)


@parametrize_estimators(REGRESSORS)
@pytest.mark.parametrize(("scale", "offset"), [(1e-100, 0), (1e100, 0), (1, 1e9)])
def test_the_fit_is_equivariant_to_the_scale_and_offset_of_the_target(adapter, scale, offset):
    X, y = make_dataset(adapter)
    transformed = adapter.fit(X, y * scale + offset, lam=20 * scale)
    assert_allclose(transformed.coef / scale, adapter.fit(X, y, lam=20).coef, atol=1e-3)


@parametrize_estimators(ALL_ESTIMATORS_AND_PATHS)
@pytest.mark.parametrize("weight", [1e-100, 1e100])
def test_the_scale_of_the_weights_does_not_matter(adapter, weight):
    X, y = make_dataset(adapter)
    weighted = adapter.fit(X, y, np.full(100, weight), lam=0.05 * (weight if adapter.is_regression else 1))
    assert_same_coefficients(weighted, adapter.fit(X, y, lam=0.05), atol=adapter.tol**0.5)


@parametrize_estimators(OPTIMISERS)
@pytest.mark.parametrize("lam", [1e-300, 1e30])
def test_extreme_penalties(adapter, lam):
    adapter.assert_optimal(*make_dataset(adapter), lam=lam)


@parametrize_estimators(CLASSIFIERS)
@pytest.mark.filterwarnings("ignore::skhw.SeparationWarning")
@pytest.mark.parametrize("lam", [0, 0.1])
def test_a_column_of_0_and_1e100(adapter, lam):
    X = np.array([[0], [1e100]])
    options = {"cv": [([0, 1], [0, 1])]} if adapter in SEARCHES else {}
    fit = adapter.fit(X, [0, 1], lam=lam, **options)
    assert_array_equal(np.sign(X @ fit.coef.ravel() + fit.intercept), [-1, 1])


@parametrize_estimators(OPTIMISERS)
@parametrize_storages
@pytest.mark.parametrize("scale", [1e-170, 1e170])
def test_columns_whose_squares_leave_the_float_range_are_fitted_or_rejected(adapter, to_storage, scale):
    X, y = make_dataset(adapter)
    try:
        fit = adapter.fit(to_storage(X * scale), y, lam=0)
    except ValueError as error:
        assert "X" in str(error) and ("large" in str(error) or "small" in str(error))
    else:
        assert_allclose(fit.coef * scale, adapter.fit(X, y, lam=0).coef, atol=adapter.tol**0.5)


@parametrize_estimators(REGRESSORS)
def test_coefficients_beyond_float32_are_rejected(adapter):
    X, y = make_dataset(adapter)
    with pytest.raises(ValueError, match="float32"):
        adapter.fit((1e-30 * X).astype(np.float32), 1e20 * y, lam=0)


@parametrize_estimators([adapter for adapter in LOG_LOSS_CLASSIFIERS if adapter not in (SGD, SOFTMAX_SGD)])
@pytest.mark.parametrize("size", [1e4, 1e8, 1e12])
def test_a_correctly_classified_outlier_does_not_change_the_fit(adapter, size):
    X, y = make_dataset(adapter, n_columns=1)
    fit = adapter.fit(np.vstack([X, [size]]), np.append(y, 1), lam=0)
    assert_allclose(fit.coef, adapter.fit(X, y, lam=0).coef, rtol=1e-2)


@parametrize_estimators(OPTIMISERS)
def test_wide_data(adapter):
    rng = np.random.default_rng(0)
    X = rng.normal(size=(30, 200))
    adapter.assert_optimal(X, make_targets(adapter, X, rng, 3), lam=5 if adapter.is_regression else 0.5)


@parametrize_estimators([adapter for adapter in [*LOG_LOSS_CLASSIFIERS, ITERATION_SEARCH] if adapter.is_estimator])
def test_probabilities_of_very_negative_scores(adapter):
    fit = adapter.fit(*make_dataset(adapter, n_classes=3), lam=0.1)
    scores = np.array([-1000.0, -900.0, -800.0])
    fit.coef[:] = 0
    fit.intercept[:] = scores
    row = np.zeros((1, 5))
    assert fit.result.predict(row) == 2
    assert_allclose(fit.result.predict_log_proba(row), [scores + 800])
    assert_allclose(fit.result.predict_proba(row), [np.exp(scores + 800)])


@parametrize_estimators([adapter for adapter in LOG_LOSS_CLASSIFIERS if adapter.is_estimator])
def test_probabilities_of_extreme_binary_scores(adapter):
    fit = adapter.fit(*make_dataset(adapter, n_columns=1), lam=0.1)
    fit.coef[:] = 1
    fit.intercept[:] = 0
    X = np.array([[-1000.0], [-50], [0], [1000]])
    assert_array_equal(fit.result.predict(X), [0, 0, 0, 1])
    assert_allclose(fit.result.predict_log_proba(X), -np.logaddexp(0, np.hstack([X, -X])))
    assert_allclose(fit.result.predict_proba(X), special.expit(np.hstack([-X, X])))


@parametrize_estimators([*FIXED_STEPS, ITERATION_SEARCH])
@pytest.mark.parametrize("tol", [None, 1e-3])
@pytest.mark.parametrize(("step_size", "lam"), [(1e3, 0), (1e308, 0), (0.5, 3), (0.5, 1.99)])
def test_a_diverging_step_size_is_named(adapter, tol, step_size, lam):
    with pytest.raises(ValueError, match="step_size"):
        adapter.fit(*make_dataset(adapter), step_size=step_size, lam=lam, tol=tol, max_iter=20)


def test_a_diverging_step_size_is_named_by_least_squares_and_partial_fit():
    X, y = make_dataset(SGD)
    with pytest.raises(ValueError, match="step_size"):
        SOFTMAX_GD.fit(X, y, loss="squared_error", step_size=5)
    with pytest.raises(ValueError, match="step_size"):
        SGD.make_estimator(step_size=1e3).partial_fit(X, y, [0, 1])
