"""The benchmarks' reference objective, problem generator and baseline server. No test asserts a time."""

import sys
from dataclasses import replace

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy.special import softmax
from sklearn.linear_model import Lasso
from sklearn.metrics import log_loss

from examples.benchmarks.baselines import environments, list_adapters, scikit_learn
from examples.benchmarks.cases import Case, generate_cases
from examples.benchmarks.problem import Problem
from examples.benchmarks.reference_objective import compute_objectives, compute_relative_suboptimality
from examples.benchmarks.solver_adapter import Operation
from examples.benchmarks.time_to_accuracy import BenchmarkConfig, TimeToAccuracyBenchmark
from examples.benchmarks.worker import start_worker

SERVER_COMMAND = (sys.executable, "-m", "examples.benchmarks.baselines.server")
requires_posix = pytest.mark.skipif(sys.platform == "win32", reason="select() does not support pipes on Windows")


def test_the_lasso_objective_is_a_weighted_sum_with_an_unpenalized_intercept():
    problem = Problem(np.eye(2), np.array([1.0, 4.0]), np.array([3.0, 0.5]), sample_weight=np.array([2.0, 1.0]))
    solution = [[0, 0], [-1, 2]], [2, 1]
    assert_allclose(compute_objectives(problem, solution), [2 * 1 + 4, 2 * 1 + 1 + 0.5 * 3])


@pytest.mark.parametrize("n_classes", [2, 4])
def test_the_logistic_objective_is_the_log_loss_plus_the_penalty(n_classes):
    problem = Case(40, 6, n_classes, is_weighted=True).build_problem()
    rng = np.random.default_rng(0)
    coef = rng.normal(size=(1 if n_classes == 2 else n_classes, 6))
    intercept = rng.normal(size=len(coef))
    raw_prediction = problem.X @ coef.T + intercept
    raw_prediction = np.c_[np.zeros(40), raw_prediction] if n_classes == 2 else raw_prediction
    loss = log_loss(problem.y, softmax(raw_prediction, axis=1), sample_weight=problem.sample_weight)
    assert_allclose(compute_objectives(problem, (coef, intercept)), loss + problem.lams * (coef**2).sum())


def test_suboptimality_is_the_maximum_over_a_path_and_nan_counts_as_infinite():
    assert compute_relative_suboptimality([1.0, 2.2, 300.3], np.array([1.0, 2.0, 300.0])) == pytest.approx(0.1)
    assert compute_objectives(Case(20, 3).build_problem(), (np.full(3, np.nan), 0.0)) == np.inf


def test_lambda_max_is_where_the_first_coefficient_enters():
    problem = Case(60, 8, is_weighted=True).build_problem().with_lambda_ratios([1.001, 0.999])
    models = [Lasso(alpha, tol=1e-12).fit(problem.X, problem.y, problem.sample_weight) for alpha in problem.alphas]
    assert [np.count_nonzero(fit.coef_) for fit in models] == [0, 1]


@pytest.mark.parametrize(
    "case", [Case(60, 8, is_weighted=True), Case(60, 10, 0, "csr", 0.3, is_weighted=True)], ids=str
)
def test_scikit_learns_paths_minimise_the_reference_objective(case):
    problem = case.build_problem().with_lambda_ratios([0.5, 0.1, 0.01])
    models = [Lasso(alpha, tol=1e-12).fit(problem.X, problem.y, problem.sample_weight) for alpha in problem.alphas]
    optimum = compute_objectives(problem, ([fit.coef_ for fit in models], [fit.intercept_ for fit in models]))
    for adapter in scikit_learn.list_adapters(problem):
        assert_allclose(
            compute_objectives(problem, adapter.solve(problem, adapter.reference_tolerance)), optimum, rtol=1e-9
        )


def test_the_seed_determines_the_sweep():
    assert generate_cases(1) == generate_cases(1) != generate_cases(2)
    case = Case(30, 4, 3, seed=5)
    assert_array_equal(case.build_problem().X, case.build_problem().X)
    assert not np.array_equal(case.build_problem().X, replace(case, seed=6).build_problem().X)


@pytest.mark.parametrize("seed", range(3))
def test_every_sweep_covers_every_factor(seed):
    cases = generate_cases(seed)
    assert {case.layout for case in cases} == {"C", "F", "csr", "csc"}
    assert {case.n_classes for case in cases} >= {0, 2, 50}
    assert {case.density for case in cases} >= {1e-4, 0.2, 1}
    assert {(case.n_samples, case.n_features) for case in cases} >= {
        (100, 10),
        (10**6, 100),
        (1000, 10**5),
        (200_000, 10**6),
    }
    for factor in ("correlation", "has_weak_penalty", "dtype", "is_weighted"):
        assert len({getattr(case, factor) for case in cases}) == 2


@pytest.mark.parametrize(("layout", "density"), [("C", 1), ("F", 1), ("csr", 0.05), ("csc", 0.05)])
def test_a_case_builds_the_specified_problem(layout, density):
    problem = Case(4000, 50, 7, layout, density, correlation=0.9, dtype="float32").build_problem()
    X = problem.X.toarray() if problem.is_sparse else problem.X
    assert (problem.X.format if problem.is_sparse else "F" if np.isfortran(X) else "C") == layout
    assert (X.shape, X.dtype, set(problem.y)) == ((4000, 50), np.float32, set(range(7)))
    assert np.mean(X != 0) == pytest.approx(density, rel=0.1)
    assert np.corrcoef(X[:, 0], X[:, 1])[0, 1] == pytest.approx(0.9, abs=0.05)


@requires_posix
@pytest.mark.parametrize("operation", [Operation.SOLVE, Operation.CROSS_VALIDATE])
def test_the_server_returns_the_output_of_a_direct_call(operation):
    problem = Case(60, 4, 3).build_problem()
    problem = replace(problem, lams=np.array([0.1, 0.01]), fold_ids=np.arange(60) % 3)
    adapter = replace(scikit_learn.list_adapters(problem)[0], cross_validate=None, server_command=SERVER_COMMAND)
    expected = adapter.prepare_call(problem, operation, 1e-8)()
    with start_worker(adapter, problem) as worker:
        _, actual = worker.time_call(1e-8, timeout=None, operation=operation)
    if operation == Operation.SOLVE:
        actual = compute_objectives(problem, actual)
        expected = compute_objectives(problem, expected)
    assert_allclose(actual, expected)


@requires_posix
def test_the_server_reports_the_error_of_a_failed_call():
    problem = Case(60, 4).build_problem()
    adapter = replace(scikit_learn.list_adapters(problem)[0], server_command=SERVER_COMMAND)
    with start_worker(adapter, problem) as worker, pytest.raises(RuntimeError, match="'tol' parameter"):
        worker.time_call(-1.0, timeout=None)


@pytest.mark.parametrize("library", environments.ISOLATED_LIBRARIES)
def test_a_baseline_whose_interpreter_does_not_exist_is_reported_as_missing(library, tmp_path, monkeypatch, request):
    interpreter = str(tmp_path / "python")
    monkeypatch.setenv(f"SKHW_{library.upper()}_PYTHON", interpreter)
    environments.get_version.cache_clear()
    request.addfinalizer(environments.get_version.cache_clear)
    problem = Case(60, 4).build_problem()
    (adapter,) = (adapter for adapter in list_adapters(problem) if adapter.library == library)
    assert adapter.server_command[0] == interpreter
    config = BenchmarkConfig(tmp_path, timeout_factor=1, min_timeout_seconds=1, max_timeout_seconds=1, min_duration=0)
    result = TimeToAccuracyBenchmark(problem, config).run_baseline(adapter, timeout=1, best_seconds=np.inf)
    assert result.status == "missing"
