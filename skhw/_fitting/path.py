"""Regularisation paths: each λ starts from the solutions at the larger ones."""

from functools import partial
from typing import NamedTuple

import numpy as np
from numpy.typing import DTypeLike

from .._objective.objective import Objective
from .._objective.passes import sum_targets
from .._progress import ProgressBar
from .._solvers.driver import NewtonSolver
from .._solvers.newton import Status, StoppingRule
from .._solvers.outcome import Outcome
from .._solvers.separation import Separation, detect_separation
from .._typing import Array
from . import downcasting
from .factors import apply_by_penalty
from .problem import DEFAULT_TOL, Problem, complete_gap
from .solver_config import SolverConfig


class Failure(NamedTuple):
    lam: float
    objective: Objective
    outcome: Outcome


class Path(NamedTuple):
    thetas: Array  # in the solvers' coordinates
    gaps: Array  # relative, and the largest of any target
    worst_failure: Failure | None  # the λ with the largest gap among those that have not converged
    last_objective: Objective  # at the smallest λ
    last_theta: Array
    separation: Separation | None  # at the smallest λ
    strategies: list[str]


def solve_path(problem: Problem, lams: Array, solver: SolverConfig, start: Array | None = None) -> Path:
    """Return θ at each λ, in the order given. `start` is the last θ of a path that this one continues."""
    order = np.argsort(-lams, kind="stable") if np.count_nonzero(lams[:-1] < lams[1:]) else None
    sorted_lams = lams if order is None else lams[order]
    starts = [None] * len(problem.objectives) if start is None else np.split(start, len(problem.objectives))
    paths = [_solve_target(problem, target, sorted_lams, solver, theta) for target, theta in enumerate(starts)]
    path = paths[0]
    if len(paths) > 1:
        failures = [path.worst_failure for path in paths if path.worst_failure]
        path = path._replace(
            thetas=np.concatenate([path.thetas for path in paths], axis=1),
            gaps=np.max([path.gaps for path in paths], axis=0),
            worst_failure=max(failures, key=lambda failure: failure.outcome.gap, default=None),
        )
    if order is None:
        return path
    ranks = np.argsort(order)
    return path._replace(thetas=path.thetas[ranks], gaps=path.gaps[ranks])


def compute_unexplained_ratios(problem: Problem, thetas: Array) -> Array:
    """Return the ratio of the loss to the null model's: for each θ, or under least squares only for the last.

    With several targets, it is the largest of their ratios.
    """
    objective = problem.objectives[0]
    if not objective.is_quadratic:
        losses = objective.compute_totals(np.concatenate([fit_null_model(problem, 0)[None], thetas]))[:, 0]
        return losses[1:] / max(losses[0], 1e-300)
    parts = zip(problem.objectives, np.split(thetas[-1], len(problem.objectives)), strict=True)
    return np.array([max(target.compute_mean_loss(theta) / max(target.null_loss, 1e-300) for target, theta in parts)])


def convert_path(problem: Problem, lams: Array, path: Path, dtype: DTypeLike) -> tuple[Array, Array]:
    """Return the user's θ for each λ, and the gaps with the rounding errors of that conversion."""
    thetas = problem.decode(path.thetas)
    if problem.coding:
        thetas = apply_by_penalty(problem.report, thetas, lams)
    if dtype == np.float64 and not problem.objectives[0].has_large_offsets:
        return thetas, path.gaps
    lams = lams / problem.objective_scale
    gaps = path.gaps
    parts = np.split(thetas, len(problem.objectives), axis=1)
    for target, solver_thetas in enumerate(np.split(path.thetas, len(parts), axis=1)):
        objective = problem.objectives[target]
        increases = downcasting.estimate_intercept_increase(objective, solver_thetas)
        if dtype != np.float64:
            parts[target], rounding = problem.downcast(objective, lams, parts[target], dtype, (0.0, np.inf))
            increases += rounding
        optima = objective.compute_values(lams, solver_thetas) / (1 + path.gaps)
        optima = np.maximum(optima, objective.min_optimum)
        gaps = np.maximum(gaps, path.gaps + increases / optima)
    return np.concatenate(parts, axis=1), gaps


def fit_null_model(problem: Problem, target: int) -> Array:
    """Return the θ in which only the intercept and the unpenalised columns are fitted."""
    objective = problem.objectives[target]
    theta = problem.starts[target].copy()
    if not objective.has_unpenalized_features:
        if objective.is_quadratic and not objective.loss_function.is_classification:
            return theta  # it has the best intercept already
        if not objective.trainable_mask[-1]:
            return theta
        target_means = objective.data.sum(sum_targets, objective.loss_function) / objective.data.weight
        if target_means.all() and not objective.penalty.has_offset:
            theta[:, -1] = objective.loss_function.fit_intercept_only(target_means)
            return theta
    restricted = objective.restrict(objective.unpenalized_mask).drop_penalty()
    return NewtonSolver(restricted, np.zeros(1), theta, StoppingRule(100, DEFAULT_TOL**2)).solve().theta


def _solve_target(problem: Problem, target: int, lams: Array, solver: SolverConfig, start: Array | None) -> Path:
    objective = problem.objectives[target]
    if start is None:  # with an L1 term, the first model then has exactly no penalised feature
        start = problem.starts[target] if objective.penalty.is_smooth else fit_null_model(problem, target)
    # Without a tol, the smallest one gives the same result as running all iterations, and a gap too.
    rule = (solver if solver.tol else solver._replace(tol=1e-300)).make_stopping_rule()
    # λ = 0 is another objective, which may be smooth, and may have no optimum.
    positive_count = len(lams) if lams[-1] else np.count_nonzero(lams)
    segments = [(objective, lams[:positive_count])] if positive_count else []
    if positive_count < len(lams):
        segments.append((objective.drop_penalty(), lams[positive_count:]))
    runs = []
    failures = []
    for objective, segment in segments:
        run = NewtonSolver(objective, segment / problem.objective_scale, start, rule)
        if (progress_bar := solver.monitor.progress_bar) is not None:
            run.on_lam = partial(_show_progress, progress_bar, progress_bar.n)
        outcome = run.solve()
        if run.on_lam:
            run.on_lam(len(segment))
        for index, failed in run.failures:
            complete_gap(objective, float(run.lams[index]), failed, rule.tol)
            run.gaps[index] = failed.gap if failed.gap < 1 else np.inf
            if failed.status != Status.CONVERGED and solver.tol:
                failures.append(Failure(float(segment[index]), objective, failed))
        start = outcome.theta
        runs.append(run)
    return Path(
        run.thetas if len(runs) == 1 else np.concatenate([run.thetas for run in runs]),
        run.gaps if len(runs) == 1 else np.concatenate([run.gaps for run in runs]),
        max(failures, key=lambda failure: failure.outcome.gap) if failures else None,
        objective,
        outcome.theta,
        detect_separation(objective, float(run.lams[-1]), outcome) if solver.tol else None,
        [strategy for run in runs for strategy in run.strategies],
    )


def _show_progress(progress_bar: ProgressBar, offset: int, index: int) -> None:
    progress_bar.update(offset + index - progress_bar.n)
