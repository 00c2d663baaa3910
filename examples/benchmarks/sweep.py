"""Every public call on the synthetic cases, against scikit-learn."""

from dataclasses import replace

import numpy as np

from . import api_comparisons
from .baselines import list_adapters
from .report import Comparison, compute_geometric_mean
from .skhw_adapter import SKHW_ADAPTER
from .time_to_accuracy import TimeToAccuracyBenchmark, compare_solvers

CALLS = ("fit", "predict", "predict_proba", "lasso_path", "partial_fit", "GridSearchCV")
MAX_PATH_VALUE_COUNT = 10**7  # lasso_path runs only on cases with fewer stored values
MAX_GRID_SEARCH_FIT_SECONDS = 0.03  # GridSearchCV runs only if one skhw fit is faster


def make_path_problem(problem, n_lams=20):
    """Return the Lasso path from λ_max to the problem's λ."""
    lambda_max = problem.with_lambda_ratios(1).lams[0]
    return replace(problem, lams=np.geomspace(lambda_max, problem.lams[0], n_lams))


def _compare_calls(case, calls, config):
    problem = case.build_problem()
    benchmark = TimeToAccuracyBenchmark(problem, config)
    fit_results = benchmark.run(SKHW_ADAPTER, list_adapters(problem))
    yield "fit", fit_results
    skhw_result, *baseline_results = fit_results
    if skhw_result.status != "ok":
        return
    for method in ["predict"] if problem.is_lasso else ["predict", "predict_proba"]:
        if method in calls:
            yield (
                method,
                api_comparisons.compare_prediction(problem, config, benchmark.skhw_solution, problem.X, method),
            )
    if "lasso_path" in calls and problem.is_lasso and case.stored_value_count < MAX_PATH_VALUE_COUNT:
        yield "lasso_path", compare_solvers(make_path_problem(problem), config)
    if "partial_fit" in calls and not problem.is_lasso:
        yield "partial_fit", api_comparisons.compare_partial_fit(problem, config)
    if "GridSearchCV" in calls and skhw_result.seconds < MAX_GRID_SEARCH_FIT_SECONDS:
        yield "GridSearchCV", api_comparisons.compare_grid_search(problem, config, baseline_results)


def run_cases(cases_by_index, calls, config):
    for index, case in cases_by_index.items():
        print(f"\n{index}: {case}", flush=True)
        for call, results in _compare_calls(case, calls, config):
            yield Comparison(f"{index} {call}", f"{index} {call}: {case}", 1, results)


def format_summary(comparisons):
    lines = []
    for call in CALLS:
        call_comparisons = [
            comparison
            for comparison in comparisons
            if comparison.name.split()[1] == call and np.isfinite(comparison.speedup)
        ]
        if not call_comparisons:
            continue
        speedups = np.array([comparison.speedup for comparison in call_comparisons])
        lower_bound_count = sum(comparison.fastest_baseline.status != "ok" for comparison in call_comparisons)
        worst_case_index = call_comparisons[speedups.argmin()].name.split()[0]
        lines.append(
            f"- {call}: geometric mean {compute_geometric_mean(speedups):.2f}× over {len(speedups)} cases "
            f"({lower_bound_count} of them lower bounds), minimum {speedups.min():.2f}× (case {worst_case_index})"
        )
    failed_names = [comparison.name for comparison in comparisons if comparison.skhw_result.status != "ok"]
    lines.append(f"- skhw was inaccurate, failed or was cut off in: {', '.join(failed_names) or 'none'}")
    return "\n".join(lines)
