"""What must hold for any data. `--hypothesis-profile=thorough` tries many more examples."""

import pickle
from dataclasses import replace

import numpy as np
import pytest
from adapters import (
    ACCELERATED,
    EXACT_NEWTON,
    HILL_CLIMB,
    LASSO,
    LASSO_PATH,
    LOGISTIC_PATH,
    NEWTON,
    ONE_HOT,
    OPTIMISERS,
    SEARCHES,
    SGD,
    SOFTMAX,
    TEXTBOOK_LASSO,
    parametrize_estimators,
    to_fit_result,
)
from hypothesis import given
from hypothesis import strategies as st
from problem_specs import (
    CONVERGENCE_WARNING_FLAGS,
    Case,
    fit_and_record_warnings,
    fit_unless_warned,
    problem_specs,
    sample_from,
)
from scipy import optimize
from sklearn.exceptions import ConvergenceWarning

import skhw

SINGLE_FITS = [adapter for adapter in ACCELERATED if adapter not in SEARCHES]
SINGLE_ESTIMATORS = [adapter for adapter in SINGLE_FITS if adapter.is_estimator]


@pytest.fixture(autouse=True)
def limit_convergence_warnings(request):
    """An example that warns is not checked, so a solver that always warned would otherwise pass."""
    CONVERGENCE_WARNING_FLAGS.clear()
    yield
    adapter = getattr(request.node, "callspec", None) and request.node.callspec.params["adapter"]
    max_warning_fraction = (
        0.6 if adapter is TEXTBOOK_LASSO else 0.05
    )  # plain sweeps are as slow as the columns are correlated
    assert sum(CONVERGENCE_WARNING_FLAGS) <= max_warning_fraction * len(CONVERGENCE_WARNING_FLAGS), (
        f"{sum(CONVERGENCE_WARNING_FLAGS)} of {len(CONVERGENCE_WARNING_FLAGS)} fits did not converge"
    )


@parametrize_estimators(OPTIMISERS)
@given(spec=problem_specs)
def test_a_fit_is_optimal_and_within_its_bound(adapter, spec):
    case = Case.from_spec(adapter, spec)
    if fit := case.fit():
        reference = case.make_reference()
        reference.assert_optimal(*adapter.get_coefficients(fit), adapter.tol)
        if adapter.is_estimator:
            assert fit.result.gap_is_bound_
            gap = reference.compute_value(*adapter.get_coefficients(fit)) - reference.best_value
            assert gap <= reference.compute_tolerance(reference.best_value, fit.result.gap_ + 1e-7, fit.coef.dtype)


@parametrize_estimators([LASSO_PATH, LOGISTIC_PATH])
@given(spec=problem_specs)
def test_a_whole_path_is_optimal_or_warns(adapter, spec):
    case = Case.from_spec(adapter, spec)
    del case.options["lam"]
    case.options["lams"] = 4
    if fit := case.fit():
        assert np.isfinite(fit.result.lams).all() and (np.diff(fit.result.lams) < 0).all()
        for lam, coef, intercept in zip(*fit.result, strict=True):
            case.make_reference(lam=lam).assert_optimal(coef, intercept, adapter.tol)


@parametrize_estimators([LASSO, NEWTON, SOFTMAX, ONE_HOT])
@given(spec=problem_specs)
def test_the_default_solvers_converge_where_all_columns_are_penalised(adapter, spec):
    spec = replace(spec, strength=max(spec.strength, 1e-3), factors="none", standardize=True, fit_intercept=True)
    assert Case.from_spec(adapter, spec).fit()


def is_separated(X, y):
    """Whether some direction decreases no sample's margin and increases one, by linear programming."""
    rows = np.column_stack([X, np.ones(len(X))])
    codes = np.eye(y.max() + 1)
    margins = np.vstack([((codes[y] - other)[:, :, None] * rows[:, None]).reshape(len(X), -1) for other in codes])
    return -optimize.linprog(-margins.sum(axis=0), -margins, np.zeros(len(margins)), bounds=(-1, 1)).fun > 1e-5


@given(adapter=sample_from(NEWTON, EXACT_NEWTON, SOFTMAX, HILL_CLIMB, SGD, LOGISTIC_PATH), spec=problem_specs)
def test_separation_is_reported_if_and_only_if_it_exists(adapter, spec):
    spec = replace(spec, strength=0.0, weights="none", fit_intercept=True, dtype="float64", offset=0.0)
    if spec.columns in ("powers", "outlier"):  # beyond the linear program's own tolerance
        spec = replace(spec, columns="counts")
    case = Case.from_spec(adapter, spec)
    plain = Case.from_spec(adapter, replace(spec, decades=0))
    _, categories = fit_and_record_warnings(lambda: adapter.fit(case.stored, case.y, **case.options))
    assert ConvergenceWarning not in categories
    assert (skhw.SeparationWarning in categories) == is_separated(plain.X, np.unique_inverse(plain.y)[1])


@given(adapter=sample_from(*ACCELERATED), spec=problem_specs)
def test_dense_equals_sparse(adapter, spec):
    case = Case.from_spec(adapter, spec)
    case.assert_equal_objectives(replace(case, storage="C").fit(), replace(case, storage="csr").fit())


@given(adapter=sample_from(*SINGLE_FITS), spec=problem_specs)
def test_weights_equal_repeats(adapter, spec):
    case = Case.from_spec(adapter, replace(spec, weights="counts"))
    rows = np.repeat(np.arange(len(case.y)), case.weights)
    case.assert_equal_objectives(case.fit(), replace(case, X=case.X[rows], y=case.y[rows], weights=None).fit())


@given(adapter=sample_from(*ACCELERATED), spec=problem_specs)
def test_row_order_does_not_matter(adapter, spec):
    case = Case.from_spec(adapter, spec)
    rows = np.random.default_rng(spec.seed).permutation(len(case.y))
    shuffled = replace(
        case, X=case.X[rows], y=case.y[rows], weights=None if case.weights is None else case.weights[rows]
    )
    case.assert_equal_objectives(case.fit(), shuffled.fit())


@given(
    adapter=sample_from(*(adapter for adapter in OPTIMISERS if not adapter.is_regression)),
    spec=problem_specs,
    names=sample_from(["a", "b", "c", "d"], [-1, 1, 2, 7], [-3.0, 0.0, 5.0, 1e9]),
    is_reversed=st.booleans(),
)
def test_label_values_do_not_matter(adapter, spec, names, is_reversed):
    case = Case.from_spec(adapter, spec)
    fit = case.fit()
    other = replace(case, y=np.array(names[::-1] if is_reversed else names)[case.y]).fit()
    if other and is_reversed:
        is_binary = len(other.theta) == 1
        theta = -other.theta if is_binary else other.theta[::-1]
        other = other._replace(coef=theta[:, :-1], intercept=theta[:, -1])
    case.assert_equal_objectives(fit, other)


@given(adapter=sample_from(*SINGLE_ESTIMATORS), spec=problem_specs, earlier_spec=problem_specs)
def test_warm_equals_cold(adapter, spec, earlier_spec):
    """The earlier fit has other rows, scales and parameters."""
    case = Case.from_spec(adapter, spec)
    earlier = Case.from_spec(adapter, replace(earlier_spec, n_columns=spec.n_columns, n_outputs=spec.n_outputs))
    model = adapter.make_estimator(warm_start=True, **earlier.options)
    fit_and_record_warnings(lambda: to_fit_result(model.fit(earlier.stored, earlier.y, earlier.weights)))
    model.set_params(**case.options)
    case.assert_equal_objectives(
        case.fit(), fit_unless_warned(lambda: to_fit_result(model.fit(case.stored, case.y, case.weights)))
    )


@given(adapter=sample_from(*(adapter for adapter in OPTIMISERS if adapter.is_estimator)), spec=problem_specs)
def test_a_pickle_predicts_the_same(adapter, spec):
    case = Case.from_spec(adapter, spec)
    model = fit_and_record_warnings(lambda: adapter.fit(case.stored, case.y, case.weights, **case.options))[0].result
    loaded = pickle.loads(pickle.dumps(model))
    for method in ("predict", "predict_proba", "decision_function"):
        if hasattr(model, method):
            np.testing.assert_array_equal(getattr(loaded, method)(case.stored), getattr(model, method)(case.stored))
    assert loaded.objective(case.stored, case.y, case.weights) == model.objective(case.stored, case.y, case.weights)


def test_the_reference_solver_rejects_a_fit_that_stopped_early():
    rng = np.random.default_rng(0)
    X, y = rng.normal(size=(40, 3)), rng.integers(0, 2, 40)
    for adapter in (LASSO, NEWTON):
        fit = adapter.fit(X, y, lam=0.01)
        reference = adapter.make_reference(X, y, lam=0.01)
        assert np.isclose(reference.compute_value(fit.coef, fit.intercept), fit.result.objective(X, y), rtol=1e-12)
        assert reference.best_value == pytest.approx(fit.result.objective(X, y), rel=1e-6)
        with pytest.raises(AssertionError, match="above"):
            reference.assert_optimal(1.05 * fit.coef, fit.intercept)
