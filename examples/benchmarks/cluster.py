"""NewtonLogistic at its defaults against each dask-glm solver, at equal accuracy on one cluster.

    python -m examples.benchmarks.cluster

The model is unpenalised, which is the only objective that all five solvers support. Each runs with and without
dask-glm's normalisation, at the loosest tolerance with a relative suboptimality of at most 1e-6. The data is
persisted, and adding dask-glm's intercept column is not timed. The timeout requires Linux or macOS.
"""

import argparse
import signal
import time
import warnings
from contextlib import contextmanager
from functools import partial

import dask.array as da
import numpy as np
from dask_glm import algorithms
from distributed import Client, LocalCluster, wait
from sklearn.linear_model import LogisticRegression

from skhw import NewtonLogistic

from .problem import Problem
from .reference_objective import TARGET_SUBOPTIMALITY, compute_objectives, compute_relative_suboptimality
from .solver_adapter import MAX_ITER, make_tolerance_grid
from .timing import measure_median_time

TOLERANCES = {
    "newton": make_tolerance_grid(-1, 8),  # on the change in a coefficient
    "lbfgs": make_tolerance_grid(-4, 8),  # on the gradient of the summed loss
    "admm": make_tolerance_grid(-1, 8),
    "gradient_descent": make_tolerance_grid(3, 14),
    "proximal_grad": make_tolerance_grid(3, 14),
}


class SolverTimeout(BaseException):
    """Derives from BaseException so that a library's `except Exception` does not catch it."""


@contextmanager
def enforce_timeout(seconds):
    """Raise SolverTimeout in the block after `seconds`. Zero disables the timeout."""

    def raise_timeout(_signal_number, _frame):
        raise SolverTimeout

    signal.signal(signal.SIGALRM, raise_timeout)
    signal.setitimer(signal.ITIMER_REAL, seconds)
    try:
        yield
    finally:
        signal.setitimer(signal.ITIMER_REAL, 0)


def generate_problem(n_samples, n_features):
    """Generate AR(1) features with unit variance and a correlation of 0.5 between adjacent columns."""
    rng = np.random.default_rng(0)
    X = rng.standard_normal((n_samples, n_features))
    for column_index in range(1, n_features):
        X[:, column_index] = 0.5 * X[:, column_index - 1] + 0.75**0.5 * X[:, column_index]
    raw_prediction = X @ rng.normal(scale=2 / n_features**0.5, size=n_features) - 0.5
    y = (raw_prediction > rng.logistic(size=n_samples)).astype(int)
    return Problem(X, y, np.zeros(1), n_classes=2, l1_ratio=0.0)


def scatter_array(client, values, n_blocks):
    """Return a persisted Dask array. Blocks with the same index are on the same worker for every array."""
    workers = list(client.nthreads())
    blocks = []
    for block_index, block in enumerate(np.array_split(values, n_blocks)):
        future = client.scatter(block, workers=[workers[block_index % len(workers)]], hash=False)
        blocks.append(da.from_delayed(future, block.shape, block.dtype))
    array = da.concatenate(blocks).persist()
    wait(array)
    return array


def solve_skhw(X, y, _tol=None):
    model = NewtonLogistic().fit(X, y)
    return model.coef_, model.intercept_


def solve_dask_glm(solver, normalize, X, y, tol):
    params = {"abstol": tol / 100, "reltol": tol} if solver == "admm" else {"tol": tol}
    params |= {"regularizer": None if solver == "lbfgs" else "l2", "lamduh": 0.0}
    parameters = np.asarray(getattr(algorithms, solver)(X, y, normalize=normalize, max_iter=MAX_ITER, **params))
    return parameters[:-1], parameters[-1]


def measure_time_to_accuracy(solve, tolerances, compute_suboptimality, timeout, repeats):
    """Return (seconds, description). The seconds are `timeout` after a timeout, and infinite if never accurate."""
    for tol in tolerances:
        setting = "defaults" if tol is None else f"tol {tol:g}"
        call = partial(solve, tol)
        try:
            with enforce_timeout(timeout):
                first_seconds, solution = measure_median_time(call)
        except SolverTimeout:
            return timeout, f"or more: cut off at {setting}"
        except Exception as error:
            return np.inf, f"failed: {error!r}"
        suboptimality = compute_suboptimality(solution)
        if suboptimality <= TARGET_SUBOPTIMALITY:
            durations = [first_seconds] + [measure_median_time(call)[0] for _ in range(repeats - 1)]
            return np.median(durations), f"{setting}, {suboptimality:.0e} above the optimum"
    return np.inf, f"still {suboptimality:.0e} above the optimum at {setting}"


def wait_until_idle(client):
    """Wait for the tasks of a run that timed out, which would slow down the next run."""
    while any(client.run(lambda dask_worker: dask_worker.state.executing_count).values()):
        time.sleep(0.1)


def compare_solvers(client, problem, n_blocks, timeout, repeats):
    reference = LogisticRegression(alpha=0, solver="newton-cholesky", tol=1e-12).fit(problem.X, problem.y)
    optimum = compute_objectives(problem, (reference.coef_, reference.intercept_))

    def compute_suboptimality(solution):
        return compute_relative_suboptimality(compute_objectives(problem, solution), optimum)

    def run_solver(name, solve, tolerances, timeout):
        wait_until_idle(client)
        seconds, description = measure_time_to_accuracy(solve, tolerances, compute_suboptimality, timeout, repeats)
        print(f"{name:<40}{seconds:7.2f} s  {description}", flush=True)
        return seconds, name, description

    X = scatter_array(client, problem.X, n_blocks)
    X_with_intercept = scatter_array(client, np.column_stack([problem.X, np.ones(len(problem.y))]), n_blocks)
    y = scatter_array(client, problem.y, n_blocks)
    solve_skhw(X, y)  # warm-up: the workers import and compile
    client.run(exec, "import dask_glm.algorithms", {})

    skhw_seconds, _, _ = run_solver("NewtonLogistic", partial(solve_skhw, X, y), [None], timeout=0)
    results = []
    for solver, tolerances in TOLERANCES.items():
        for normalize in (False, True):
            solve = partial(solve_dask_glm, solver, normalize, X_with_intercept, y)
            results.append(run_solver(f"dask-glm {solver}, {normalize=}", solve, tolerances, timeout))
    seconds, name, description = min(results)
    if np.inf in (seconds, skhw_seconds):
        raise SystemExit("No comparison: one side did not reach the optimum.")
    if seconds == timeout:
        print(f"\nNo dask-glm solver finished in time: each takes at least {timeout / skhw_seconds:.1f}× as long.")
    else:
        print(f"\nThe best rival, {name} ({description}), takes {seconds / skhw_seconds:.1f}× as long.")


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--rows", type=int, default=1_000_000)
    parser.add_argument("--features", type=int, default=100)
    parser.add_argument("--blocks", type=int, default=8)
    parser.add_argument("--limit", type=float, default=8, help="timeout of one dask-glm fit, in seconds")
    parser.add_argument("--repeats", type=int, default=3)
    options = parser.parse_args()
    warnings.filterwarnings("ignore", "Dask configuration key", FutureWarning)  # from dask-glm's lbfgs
    print(f"{options.rows:,} × {options.features} in {options.blocks} blocks, on 2 worker processes of 1 thread")
    loopback_params = {"dashboard_address": None, "scheduler_kwargs": {"dashboard_address": "127.0.0.1:0"}}
    with LocalCluster(n_workers=2, threads_per_worker=1, **loopback_params) as cluster, Client(cluster) as client:
        problem = generate_problem(options.rows, options.features)
        compare_solvers(client, problem, options.blocks, options.limit, options.repeats)


if __name__ == "__main__":
    main()
