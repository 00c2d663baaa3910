"""Measurements of skhw only: scaling with the data size, first-fit latency in a new process, and peak memory."""

import json
import os
import pickle
import subprocess
import sys
import tempfile
import tracemalloc
from dataclasses import dataclass, replace
from functools import partial

import skhw

from .cases import Case
from .report import format_duration
from .skhw_adapter import fit_estimator
from .timing import measure_median_time
from .worker import PROJECT_ROOT

N_CLASSES_BY_ESTIMATOR = {
    "CDLasso": 0,
    "HillClimbLogistic": 2,
    "NewtonLogistic": 2,
    "SGDLogistic": 2,
    "SoftmaxRegression": 5,
}
MAX_GROWTH_FACTOR = 12  # of time and of memory, on ten times the data
MAX_FIRST_FIT_SECONDS = {"empty": 5.0, "warm": 0.6}  # by state of the compilation cache
MEGABYTE = 1e6


@dataclass(frozen=True)
class FitCost:
    seconds: float
    peak_bytes: int
    n_iter: int


def _format_target_status(is_met):
    return "met" if is_met else "MISSED"


def _get_params(estimator_name, problem):
    """Return the parameters that differ from the defaults: the penalty and the seed."""
    params = {"lam": float(problem.lams[0])}
    if estimator_name == "SGDLogistic":
        params["random_state"] = 0
    return params


def _build_problem(estimator_name, case):
    return replace(case, n_classes=N_CLASSES_BY_ESTIMATOR[estimator_name]).build_problem()


def measure_peak_allocation(call):
    """Return the peak bytes allocated by `call`. tracemalloc counts NumPy's and numba's arrays exactly."""
    tracemalloc.start()
    call()
    _, peak_bytes = tracemalloc.get_traced_memory()
    tracemalloc.stop()
    return peak_bytes


def _measure_fit_cost(estimator_name, case):
    problem = _build_problem(estimator_name, case)
    model = getattr(skhw, estimator_name)(**_get_params(estimator_name, problem))
    fit = partial(fit_estimator, model, problem)
    fit()
    seconds, _ = measure_median_time(fit, repeats=3, min_duration=0.3)
    peak_bytes = measure_peak_allocation(fit)  # the resident size is too coarse for small fits
    return FitCost(seconds, peak_bytes, model.n_iter_)


def measure_scaling(estimator_names):
    dense_case = Case(50_000, 100)
    sparse_case = Case(30_000, 5_000, layout="csr", density=0.004)
    case_pairs = {
        "dense, 10× rows": (dense_case, replace(dense_case, n_samples=500_000)),
        "sparse, 10× rows": (sparse_case, replace(sparse_case, n_samples=300_000)),
        "sparse, 10× density": (sparse_case, replace(sparse_case, density=0.04)),
    }
    for estimator_name in estimator_names:
        for title, (small_case, large_case) in case_pairs.items():
            small_cost = _measure_fit_cost(estimator_name, small_case)
            large_cost = _measure_fit_cost(estimator_name, large_case)
            time_factor = large_cost.seconds / small_cost.seconds
            memory_factor = large_cost.peak_bytes / small_cost.peak_bytes
            yield {
                "Estimator": estimator_name,
                "Data": title,
                "Time": f"{format_duration(small_cost.seconds)} → {format_duration(large_cost.seconds)}",
                "Time factor": round(time_factor, 1),
                "Peak MB": f"{small_cost.peak_bytes / MEGABYTE:.1f} → {large_cost.peak_bytes / MEGABYTE:.1f}",
                "Memory factor": round(memory_factor, 1),
                "Iterations": f"{small_cost.n_iter} → {large_cost.n_iter}",
                "Result": _format_target_status(max(time_factor, memory_factor) <= MAX_GROWTH_FACTOR),
            }


def _fit_in_subprocess(estimator_name, problem, measure_memory=False, **environment):
    with tempfile.NamedTemporaryFile() as input_file:
        arguments = (estimator_name, _get_params(estimator_name, problem), problem, measure_memory)
        pickle.dump(arguments, input_file, protocol=5)
        input_file.flush()
        command = [sys.executable, "-m", f"{__package__}.fit_subprocess", input_file.name]
        return json.loads(subprocess.check_output(command, cwd=PROJECT_ROOT, env=os.environ | environment))


def measure_first_fits(estimator_names):
    for estimator_name in estimator_names:
        for layout, density in [("C", 1), ("csr", 0.1)]:
            problem = _build_problem(estimator_name, Case(1000, 50, layout=layout, density=density))
            with tempfile.TemporaryDirectory() as cache_directory:
                runs = {
                    cache_state: _fit_in_subprocess(estimator_name, problem, NUMBA_CACHE_DIR=cache_directory)
                    for cache_state in MAX_FIRST_FIT_SECONDS
                }
            is_met = all(run["fit_seconds"] <= MAX_FIRST_FIT_SECONDS[cache_state] for cache_state, run in runs.items())
            yield {
                "Estimator": estimator_name,
                "X, 1,000 × 50": layout,
                "Import": format_duration(runs["warm"]["import_seconds"]),
                "First fit, empty cache": format_duration(runs["empty"]["fit_seconds"]),
                "First fit, warm cache": format_duration(runs["warm"]["fit_seconds"]),
                "Result": _format_target_status(is_met),
            }


def measure_peak_memory(estimator_names):
    """Measure the increase in resident memory during a fit, after an earlier fit has compiled and loaded the code."""
    dense_case = Case(100_000, 200)
    cases = {
        "C": dense_case,
        "Fortran": replace(dense_case, layout="F"),
        "float32": replace(dense_case, dtype="float32"),
        "CSR": Case(100_000, 10_000, layout="csr", density=0.01),
    }
    for estimator_name in estimator_names:
        for title, case in cases.items():
            problem = _build_problem(estimator_name, case)
            X = problem.X
            X_bytes = X.data.nbytes + X.indices.nbytes + X.indptr.nbytes if problem.is_sparse else X.nbytes
            run = _fit_in_subprocess(estimator_name, problem, measure_memory=True)
            yield {
                "Estimator": estimator_name,
                "X": title,
                "X, MB": round(X_bytes / MEGABYTE),
                "Peak beyond X, MB": round(run["peak_bytes"] / MEGABYTE, 1),
                "Copies of X": round(run["peak_bytes"] / X_bytes, 2),
                "Result": _format_target_status(run["peak_bytes"] <= X_bytes + run["coef_bytes"]),
            }
