"""Inputs on which a fit has stopped far from the optimum without a warning, or has not returned."""

import warnings
from fractions import Fraction

import numpy as np
import pandas as pd
import pytest
from adapters import HILL_CLIMB, LOGISTIC_PATH, NEWTON, parametrize_estimators
from certified_reference import compute_certified_optimum, compute_relative_excess
from numpy.testing import assert_allclose
from oracles import build_problem, get_theta
from processes import run_python
from scipy import optimize, sparse
from sklearn.exceptions import ConvergenceWarning
from sklearn.metrics import r2_score

import skhw

ROUNDING_ERROR = 1e-8  # of a relative excess, with timestamps near 1e9

# NIST Statistical Reference Datasets, linear regression. The certified intercept and coefficients are all exactly 1.
WAMPLER4_Y = np.array(
    [
        [75901, -204794, 204863, -204436, 253665, -200894, 214131],
        [-185192, 221249, -138370, 315911, -27644, 455253, 197434],
        [783995, 608816, 1370781, 1303798, 2205519, 2408860, 3444321],
    ],
    dtype=float,
).ravel()


def encode_one_hot(codes, n_levels):
    return sparse.eye_array(n_levels, format="csr")[codes]


def bin_by_quantiles(values, n_classes):
    return np.digitize(values, np.quantile(values, np.arange(1, n_classes) / n_classes))


def make_timestamp_table(n_classes):
    """Return start and end times and two factors, and labels that depend on the duration."""
    rng = np.random.default_rng(0)
    start = 1.6e9 + rng.uniform(0, 1e8, 20_000)
    duration = rng.exponential(10, 20_000)
    frame = pd.DataFrame({"start": start, "end": start + duration})
    for name in "origin", "destination":
        frame[name] = pd.Categorical(rng.integers(500, size=20_000))
    return frame, bin_by_quantiles(0.2 * duration + rng.logistic(size=20_000), n_classes)


def compute_timestamp_excess(frame, y, theta, lam):
    """Rotate (start, end) by 45° and centre it, which keeps the ridge objective and makes it well conditioned."""
    rotation = np.array([[1, -1], [1, 1]]) / np.sqrt(np.longdouble(2))
    times = frame[["start", "end"]].to_numpy(np.longdouble) @ rotation
    means = times.mean(axis=0)
    factors = [encode_one_hot(frame[name].cat.codes.to_numpy(), 500) for name in ("origin", "destination")]
    X = sparse.hstack([np.float64(times - means), *factors], format="csr")
    rotated_theta = theta.astype(np.longdouble)
    rotated_theta[:, :2] = theta[:, :2] @ rotation
    rotated_theta[:, -1] += rotated_theta[:, :2] @ means

    problem = build_problem(skhw.NewtonLogistic(lam), X, y)
    value = problem.compute_value(np.float64(rotated_theta))
    return value / compute_certified_optimum(problem, problem.zeros) - 1


@parametrize_estimators([NEWTON, HILL_CLIMB, LOGISTIC_PATH])
@pytest.mark.parametrize("n_classes", [2, 3])
def test_nearly_equal_timestamps_with_large_factors(adapter, n_classes):
    frame, y = make_timestamp_table(n_classes)
    if adapter.is_estimator:
        fit = adapter.fit(frame, y, lam=1e-3)
        excess = compute_timestamp_excess(frame, y, fit.theta, 1e-3)
        assert excess <= adapter.tol
        assert fit.result.gap_is_bound_
        assert excess - ROUNDING_ERROR <= fit.result.gap_ <= adapter.tol
    else:
        path = skhw.logistic_path(frame, y, [1e-1, 1e-2, 1e-3])
        for index, (lam, coef, intercept) in enumerate(zip(*path, strict=True)):
            theta = np.column_stack([np.atleast_2d(coef), np.atleast_1d(intercept)])
            excess = compute_timestamp_excess(frame, y, theta, lam)
            assert excess <= adapter.tol
            assert excess - ROUNDING_ERROR <= path.gaps[index] <= adapter.tol


def test_sgd_with_an_outlier_in_a_large_sparse_matrix():
    rng = np.random.default_rng(0)
    numeric = rng.normal(size=(6000, 3))
    factors = [encode_one_hot(rng.integers(3100, size=6000), 3100) for _ in range(2)]
    y = 1 * (rng.logistic(size=6000) < numeric @ [1, -1, 0.5])
    numeric[np.argmax(y), 0] = 9_999_999
    X = sparse.hstack([numeric, *factors], format="csr")

    model = skhw.SGDLogistic(1e-3, random_state=0).fit(X, y)
    problem = build_problem(model, X, y)
    excess = problem.compute_value(get_theta(model)) / compute_certified_optimum(problem, problem.zeros) - 1
    assert excess <= model.tol
    assert model.gap_is_bound_
    assert excess - ROUNDING_ERROR <= model.gap_ <= model.tol


@pytest.mark.parametrize(
    ("shape", "common_factor_std", "n_lams", "min_ratio", "seed"),
    [((400, 200), 1, 100, 1e-2, 0), ((400, 200), 1, 100, 1e-2, 1), ((1500, 100), 3, 20, 1e-3, 1)],
    ids=str,
)
def test_every_point_of_an_l1_path_on_ordered_classes_is_within_tol(shape, common_factor_std, n_lams, min_ratio, seed):
    n_samples, n_features = shape
    rng = np.random.default_rng(seed)
    X = rng.normal(size=shape) + common_factor_std * rng.normal(size=(n_samples, 1))
    signal = X @ rng.normal(size=n_features)
    y = bin_by_quantiles(3 * signal / signal.std() + rng.logistic(size=n_samples), 7)
    for lam, coef, intercept in zip(*skhw.logistic_path(X, y, n_lams, l1_ratio=1, min_ratio=min_ratio), strict=True):
        problem = build_problem(skhw.NewtonLogistic(lam, l1_ratio=1), X, y)
        assert compute_relative_excess(problem, np.column_stack([coef, intercept])) <= 1e-6, f"lam={lam}"


def to_fractions(array):
    return np.vectorize(Fraction, otypes=[object])(array)


def compute_exact_minimum_sum_of_squares(A, y):
    """Eliminate the coefficients from the Gram matrix of [A, y], in rational arithmetic."""
    columns = to_fractions(np.column_stack([A, y]))
    gram = columns.T @ columns
    while len(gram) > 1:
        gram = gram[1:, 1:] - np.outer(gram[1:, 0], gram[0, 1:]) / gram[0, 0]
    return gram[0, 0]


def test_least_squares_on_five_powers_of_the_year():
    """The smallest singular value of the scaled columns is near 1e-12, which is above their rounding error."""
    years = np.repeat(np.arange(1990.0, 2021), 10)
    X = years[:, None] ** np.arange(1, 6)
    signal = np.polynomial.Legendre.basis(5)((years - 2005) / 15)
    y = signal / signal.std() + 0.14 * np.random.default_rng(0).normal(size=len(years))
    scaled = (X - X.mean(axis=0)) / X.std(axis=0)
    scaled = np.column_stack([scaled, np.ones(len(X))])
    expected_r2 = r2_score(y, scaled @ np.linalg.lstsq(scaled, y, rcond=1e-15)[0])
    assert expected_r2 == pytest.approx(0.98, abs=0.005)

    # Rounding the optimal coefficients to float64 may cost more than tol, which a fit reports with this warning.
    with warnings.catch_warnings(action="ignore", category=ConvergenceWarning):
        model = skhw.CDLasso(0).fit(X, y)
    assert model.score(X, y) == pytest.approx(expected_r2, abs=1e-3)

    A = np.column_stack([X, np.ones(len(X))])
    residuals = to_fractions(A) @ to_fractions(get_theta(model)[0]) - to_fractions(y)
    excess = float(residuals @ residuals / compute_exact_minimum_sum_of_squares(A, y) - 1)
    assert not model.gap_is_bound_ or excess <= model.gap_ + ROUNDING_ERROR


def test_wampler4_has_seven_correct_digits():
    X = np.arange(21.0)[:, None] ** np.arange(1, 6)
    assert_allclose(get_theta(skhw.CDLasso(0).fit(X, WAMPLER4_Y)), 1, rtol=1e-7)


def test_a_regression_target_passed_as_214_classes_returns_or_warns():
    """It runs in a subprocess so that the timeout of `run_python` ends a fit that does not return."""
    run_python("""
        import warnings
        from sklearn.datasets import load_diabetes
        from sklearn.exceptions import ConvergenceWarning

        with warnings.catch_warnings(record=True, action="always") as caught:
            model = skhw.NewtonLogistic().fit(*load_diabetes(return_X_y=True))
        assert model.coef_.shape == (214, 10)
        assert np.isfinite(model.coef_).all()
        has_warned = any(issubclass(item.category, (ConvergenceWarning, skhw.SeparationWarning)) for item in caught)
        assert has_warned or model.gap_ <= model.tol
    """)


@pytest.mark.parametrize("estimator_class", [skhw.NewtonLogistic, skhw.HillClimbLogistic])
def test_a_penalised_optimum_far_below_the_null_loss_is_reached_within_tol(estimator_class):
    """A column of size 1e6 separates the classes, so the ridge alone keeps the objective above 0."""
    rng = np.random.default_rng(0)
    y = np.arange(200) % 2
    X = np.column_stack([1e6 * (2 * y - 1) * rng.uniform(1, 2, 200), rng.normal(size=200)])
    model = estimator_class(1e-3).fit(X, y)

    def compute_objective(parameters):
        margins = (2 * y - 1) * (parameters[0] * 1e-6 * X[:, 0] + parameters[1])
        return np.log(np.logaddexp(0, -margins).mean() + 1e-15 * parameters[0] ** 2)

    result = optimize.minimize(compute_objective, [20, 0], method="Nelder-Mead", options={"fatol": 1e-12})
    assert np.exp(result.fun) < 1e-11
    assert model.objective(X, y) <= np.exp(result.fun) * (1 + model.tol)
