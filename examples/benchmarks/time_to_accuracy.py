"""The time-to-accuracy method: find each baseline's loosest accurate setting, then time it and skhw."""

import hashlib
import json
import logging
import time
from contextlib import suppress
from dataclasses import asdict, dataclass, replace
from pathlib import Path

import numpy as np

from .baselines import list_adapters
from .baselines.environments import is_installed
from .reference_objective import (
    TARGET_SUBOPTIMALITY,
    compute_objectives,
    compute_relative_difference,
    compute_relative_suboptimality,
)
from .skhw_adapter import SKHW_ADAPTER
from .solver_adapter import Operation
from .worker import start_worker

logger = logging.getLogger(__name__)

RETIMING_FACTOR = 1.5  # a baseline within this factor of the fastest is timed again in every run
LONG_CALL_SECONDS = 3.0  # timing noise is negligible above this
SHORT_CALL_SECONDS = 0.2  # timing noise can multiply a time below this
BLAS_SPIN_SECONDS = 0.12  # BLAS threads busy-wait for this long after the reference objective's last product
TRIAL_MIN_DURATION = 0.02  # seconds for which the call is repeated at each setting of a search


@dataclass
class BenchmarkResult:
    """One solver's result. With the status "slower", `seconds` is a lower bound."""

    name: str
    status: str  # "ok", "slower", "slower on one path", "inaccurate", "unverified", "missing" or "failed: …"
    seconds: float = np.nan
    accuracy: float = np.nan
    setting: float | None = None
    is_cached: bool = False

    def to_record(self):
        """Return the fields under their keys in the JSON and CSV files, where `is_cached` is "remembered"."""
        record = asdict(self)
        record["remembered"] = record.pop("is_cached")
        return record

    @classmethod
    def from_record(cls, record):
        fields = dict(record)
        fields["is_cached"] = fields.pop("remembered")
        return cls(**fields)


@dataclass(frozen=True)
class BenchmarkConfig:
    """A baseline times out at `timeout_factor` × skhw's time, but not before `min_timeout_seconds`.

    No call, including skhw's, may exceed `max_timeout_seconds`. A timed call is repeated for at least `min_duration`
    seconds. `libraries=None` enables every baseline.
    """

    cache_directory: Path
    timeout_factor: float
    min_timeout_seconds: float
    max_timeout_seconds: float
    min_duration: float
    repeats: int | None = None
    ignore_cache: bool = False
    libraries: list | None = None

    def is_enabled(self, library):
        return self.libraries is None or library in self.libraries

    def filter_baselines(self, baselines):
        return [baseline for baseline in baselines if self.is_enabled(baseline.library)]

    def compute_timeout(self, skhw_seconds):
        timeout = np.fmax(self.min_timeout_seconds, self.timeout_factor * skhw_seconds)
        return float(min(timeout, self.max_timeout_seconds))

    def should_repeat(self, warm_up_seconds):
        return warm_up_seconds < LONG_CALL_SECONDS or bool(self.repeats)

    def measure_final_time(self, worker, setting, warm_up_seconds, operation=Operation.SOLVE):
        repeats = self.repeats or (3 if warm_up_seconds < LONG_CALL_SECONDS else 1)
        timeout = 5 * warm_up_seconds + 5
        seconds, _ = worker.time_call(setting, timeout, repeats, self.min_duration, operation)
        return seconds


class TimeToAccuracyBenchmark:
    """Compare solvers on one problem. The optimum and the baselines' settings are cached on disk between runs."""

    def __init__(self, problem, config, target_suboptimality=TARGET_SUBOPTIMALITY):
        self.problem = problem
        self.config = config
        self.target_suboptimality = target_suboptimality
        self.skhw_solution = None

        checksums = f"{problem.X[:5].sum():.5g} {problem.y.sum():.5g}"
        cache_key = f"{problem.X.shape} {checksums} {problem.lams} {target_suboptimality}"
        self.cache_path = config.cache_directory / f"{hashlib.sha256(cache_key.encode()).hexdigest()[:16]}.json"
        cache = {}
        if self.cache_path.exists() and not config.ignore_cache:
            cache = json.loads(self.cache_path.read_text())
        self.optimum = np.array(cache.get("optimum", np.full(len(problem.lams), np.inf)))
        self.reference_runs = cache.get("tight_runs", {})  # solver name → whether it finished
        self.cached_results = {
            record["name"]: BenchmarkResult.from_record(record) for record in cache.get("entries", [])
        }

    def run(self, skhw_adapter, baselines):
        """Return skhw's result, followed by those of the enabled `baselines`."""
        baselines = self.config.filter_baselines(baselines)
        max_timeout = self.config.max_timeout_seconds
        if len(skhw_adapter.settings) > 1:  # the search over settings needs the optimum
            self.run_reference_solver(SKHW_ADAPTER, max_timeout)
        skhw_result, self.skhw_solution = self.search_tolerance(
            skhw_adapter, skhw_adapter.settings, max_timeout, best_seconds=np.inf, always_repeat=True
        )
        timeout = self.config.compute_timeout(skhw_result.seconds)
        if self.skhw_solution is not None:
            self.run_reference_solver(SKHW_ADAPTER, max_timeout)
            if baselines:
                self.run_reference_baseline(timeout)
        if not any(self.reference_runs.values()):  # without an optimum, the only solution would count as accurate
            status = "unverified" if skhw_result.status == "ok" else skhw_result.status
            return [replace(skhw_result, status=status, accuracy=np.nan)]

        results_by_name = {}
        best_seconds = np.inf
        for baseline in sorted(baselines, key=self.get_cached_seconds):
            result = self.run_baseline(baseline, timeout, best_seconds)
            results_by_name[baseline.name] = result
            if result.status == "ok":
                best_seconds = min(best_seconds, result.seconds)
        self.save_cache()
        if self.skhw_solution is not None:  # a baseline may have decreased the optimum
            skhw_result.accuracy = self.evaluate_solution(self.skhw_solution)
            skhw_result.status = "ok" if skhw_result.accuracy <= self.target_suboptimality else "inaccurate"
        return [skhw_result, *(results_by_name[baseline.name] for baseline in baselines)]

    def evaluate_solution(self, solution):
        """Update the optimum with `solution`, and return the solution's relative suboptimality."""
        objectives = compute_objectives(self.problem, solution)
        self.optimum = np.minimum(self.optimum, objectives)
        if not np.isfinite(objectives).all():
            return np.inf
        return compute_relative_suboptimality(objectives, self.optimum)

    def run_reference_baseline(self, timeout):
        """Confirm the optimum with the first installed baseline."""
        candidates = list_adapters(self.problem)
        for baseline in self.config.filter_baselines(candidates) or candidates:
            if is_installed(baseline.library):
                self.run_reference_solver(baseline, timeout)
                return

    def run_reference_solver(self, adapter, timeout):
        """Solve at `adapter.reference_tolerance`. Retry an earlier attempt only if no solver has finished."""
        if adapter.name in self.reference_runs and any(self.reference_runs.values()):
            return
        self.reference_runs[adapter.name] = False
        with suppress(TimeoutError, RuntimeError), start_worker(adapter, self.problem) as worker:
            _, solution = worker.time_call(adapter.reference_tolerance, timeout)
            self.evaluate_solution(solution)
            self.reference_runs[adapter.name] = True
        logger.info("  tight runs finished: %s", self.reference_runs)

    def get_cached_seconds(self, baseline):
        cached = self.cached_results.get(baseline.name)
        return cached.seconds if cached and cached.status == "ok" else np.inf

    def run_baseline(self, baseline, timeout, best_seconds):
        """Return the baseline's result, from the cache if that shows that it cannot be the fastest."""
        if not is_installed(baseline.library):
            return BenchmarkResult(baseline.name, "missing")
        settings = baseline.settings
        cached = self.cached_results.get(baseline.name)
        if cached and cached.status in ("ok", "slower", "inaccurate") and cached.setting in settings:
            if cached.status == "ok":
                max_competitive_seconds = RETIMING_FACTOR * best_seconds
            else:
                max_competitive_seconds = min(best_seconds, timeout / RETIMING_FACTOR)
            if cached.status == "inaccurate" or cached.seconds > max_competitive_seconds:
                return replace(cached, is_cached=True)
            settings = settings[settings.index(cached.setting) :]
        timeout = min(timeout, RETIMING_FACTOR * best_seconds + 0.3)
        result, _ = self.search_tolerance(baseline, settings, timeout, best_seconds)
        self.cached_results[baseline.name] = result
        return result

    def search_tolerance(self, adapter, settings, timeout, best_seconds, always_repeat=False):
        """Try `settings` in order until the solution is accurate or takes longer than `best_seconds`.

        Return the result and the last solution, which is None if no call finished.
        """
        result = BenchmarkResult(adapter.name, "inaccurate")
        solution = None
        try:
            with start_worker(adapter, self.problem) as worker:
                for setting in settings:
                    result.setting = setting
                    result.seconds, solution = worker.time_call(setting, timeout, min_duration=TRIAL_MIN_DURATION)
                    result.accuracy = self.evaluate_solution(solution)
                    logger.info("  %s at %s: %.3g s, %.0e", result.name, setting, result.seconds, result.accuracy)
                    if best_seconds < result.seconds < min(SHORT_CALL_SECONDS, 20 * best_seconds):  # may be noise
                        time.sleep(BLAS_SPIN_SECONDS)
                        retry_seconds, _ = worker.time_call(setting, timeout, min_duration=TRIAL_MIN_DURATION)
                        result.seconds = min(result.seconds, retry_seconds)
                    if result.accuracy <= self.target_suboptimality:
                        result.status = "ok"
                        break
                    if result.seconds > best_seconds:
                        result.status = "slower"
                        break
                is_competitive = result.status == "ok" and result.seconds < 2 * RETIMING_FACTOR * best_seconds
                if always_repeat or (is_competitive and self.config.should_repeat(result.seconds)):
                    time.sleep(BLAS_SPIN_SECONDS)
                    result.seconds = self.config.measure_final_time(worker, result.setting, result.seconds)
        except TimeoutError:
            result.status = "slower"
            result.seconds = timeout
            logger.info("  %s at %s: cut off at %.3g s", result.name, result.setting, timeout)
        except RuntimeError as error:
            result.status = f"failed: {error}"
            result.seconds = np.nan
        return result, solution

    def save_cache(self):
        cache = {
            "optimum": self.optimum.tolist(),
            "tight_runs": self.reference_runs,
            "entries": [result.to_record() for result in self.cached_results.values()],
        }
        self.cache_path.parent.mkdir(parents=True, exist_ok=True)
        self.cache_path.write_text(json.dumps(cache))


def compare_at_fixed_settings(
    problem, config, skhw_adapter, baselines, operation=Operation.SOLVE, max_difference=TARGET_SUBOPTIMALITY
):
    """Time each solver at its first setting. Accuracy is the relative difference of skhw's and a baseline's output."""

    def time_solver(adapter, timeout):
        result = BenchmarkResult(adapter.name, "ok", setting=adapter.settings[0])
        output = None
        try:
            with start_worker(adapter, problem) as worker:
                result.seconds, output = worker.time_call(result.setting, timeout, operation=operation)
                if adapter is skhw_adapter or config.should_repeat(result.seconds):
                    result.seconds = config.measure_final_time(worker, result.setting, result.seconds, operation)
        except TimeoutError:
            result.status = "slower"
            result.seconds = timeout
        except RuntimeError as error:
            result.status = f"failed: {error}"
        return result, output

    skhw_result, skhw_output = time_solver(skhw_adapter, config.max_timeout_seconds)
    baseline_results = []
    for baseline in config.filter_baselines(baselines):
        result, output = time_solver(baseline, config.compute_timeout(skhw_result.seconds))
        if output is not None and skhw_output is not None:
            result.accuracy = compute_relative_difference(skhw_output, output)
            skhw_result.accuracy = float(np.fmin(skhw_result.accuracy, result.accuracy))
        baseline_results.append(result)
    if skhw_result.accuracy > max_difference:
        skhw_result.status = "inaccurate"
    return [skhw_result, *baseline_results]


def compare_solvers(problem, config):
    """Compare skhw at its defaults with every baseline that supports `problem`."""
    return TimeToAccuracyBenchmark(problem, config).run(SKHW_ADAPTER, list_adapters(problem))


def compare_cross_validation(problem, config):
    """Time cross-validation for the baselines within 2× of the fastest on the path over all samples.

    Settings and accuracies come from that path, because few libraries expose the paths of their folds. skhw's
    validation curve must match a baseline's to 1%.
    """
    skhw_path_result, *path_results = compare_solvers(problem, config)
    accurate_results = [result for result in path_results if result.status == "ok"]
    best_seconds = min((result.seconds for result in accurate_results), default=np.inf)
    settings_by_name = {result.name: result.setting for result in accurate_results if result.seconds < 2 * best_seconds}
    baselines = [
        replace(baseline, settings=(settings_by_name[baseline.name],))
        for baseline in list_adapters(problem)
        if baseline.name in settings_by_name
    ]
    skhw_result, *cv_results = compare_at_fixed_settings(
        problem, config, SKHW_ADAPTER, baselines, Operation.CROSS_VALIDATE, max_difference=0.01
    )
    skhw_result.accuracy = skhw_path_result.accuracy
    if skhw_result.status == "ok":
        skhw_result.status = skhw_path_result.status

    cv_results_by_name = {result.name: result for result in cv_results}
    results = [skhw_result]
    for path_result in path_results:
        if path_result.name in cv_results_by_name:
            results.append(replace(cv_results_by_name[path_result.name], accuracy=path_result.accuracy))
        else:
            status = "slower on one path" if path_result.status in ("ok", "slower") else path_result.status
            results.append(replace(path_result, status=status, seconds=np.nan))
    return results
