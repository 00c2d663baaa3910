"""The warnings of a fit that returns something other than the optimum."""

from collections.abc import Callable

import numpy as np
from sklearn.exceptions import ConvergenceWarning

from .._objective.objective import Objective
from .._solvers.newton import Status
from .._typing import Array
from .._warnings import SeparationWarning, warn
from .path import Path
from .problem import Problem
from .solution import Solution
from .solver_config import SolverConfig

FeatureDescriber = Callable[[int], str]


def warn_about_fit(
    caller_name: str, solution: Solution, solver: SolverConfig, describe: FeatureDescriber, advice: str
) -> None:
    """`advice` ends the warning of a fit that has reached `max_iter`."""
    if solution.status is None:
        return
    objective = solution.objective
    if solution.separated_mask is not None:
        _warn_of_separation(objective, solution.separated_mask, solution.is_complete_separation, describe)
    if solution.status != Status.CONVERGED and (solution.outcome.error or not objective.can_separate):
        _warn_of_failure(caller_name, solution.status, solution.gap, solution.is_bound, solver, advice)


def warn_about_path(
    caller_name: str,
    problem: Problem,
    path: Path,
    solver: SolverConfig,
    describe: FeatureDescriber,
    with_separation: bool = True,
) -> None:
    if with_separation and path.separation:
        mask = problem.find_separated_columns(path.separation, path.last_objective, path.last_theta)
        _warn_of_separation(path.last_objective, mask, path.separation.is_complete, describe)
    if path.worst_failure:
        lam, objective, outcome = path.worst_failure
        if outcome.error or not objective.can_separate:
            advice = " or tol, or end the path at a larger λ"
            subject = f"{caller_name} at λ = {lam:.3g}"
            _warn_of_failure(subject, outcome.status, outcome.gap, outcome.is_bound, solver, advice)


def list_columns(mask: Array, describe: FeatureDescriber) -> str:
    """Name the first ten features in a mask of the columns of θ."""
    features = np.flatnonzero(mask[:-1])
    names = ", ".join(map(describe, features[:10]))
    return f"{names} and {len(features) - 10} more" if len(features) > 10 else names


def _warn_of_failure(
    subject: str, status: Status, gap: float, is_bound: bool, solver: SolverConfig, advice: str
) -> None:
    distance = "the objective cannot be shown to be near its optimum"
    if gap < 1:
        distance = f"the objective is {'at most' if is_bound else 'about'} {gap:.1e} (relative) above its optimum"
    remedy = f"Raise max_iter (now {solver.max_iter}){advice}."
    if status == Status.NEEDS_NEW_MODEL:
        remedy = "It is too large and ill-conditioned for exact steps. Raise lam, or use fewer classes or features."
    elif status != Status.MAX_ITER_REACHED:
        remedy = (
            "Rounding allows no further progress, so more iterations would not help. Raise tol, or centre the columns "
            "before taking their powers and products."
        )
    warn(f"{subject} did not converge: {distance}, and tol={solver.tol:g}. {remedy}", ConvergenceWarning)


def _warn_of_separation(objective: Objective, mask: Array, is_complete: bool, describe: FeatureDescriber) -> None:
    cause = f"Some rows are perfectly separated by the columns {list_columns(mask, describe)}"
    if is_complete:
        cause = "The classes, or some of them, are perfectly separated"
    remedy = "Set lam > 0" if objective.penalty.is_zero else "Give these columns a penalty_factor > 0 with lam"
    if objective.penalty.is_zero and objective.loss_function.n_outputs == 1 and not objective.penalty.is_bounded:
        remedy += ", or use NewtonLogistic(firth=True),"
    warn(
        f"{cause}, so no finite maximum-likelihood estimate exists and the size of the coefficients only "
        f"reflects when the fit stopped. {remedy} for a model that has an optimum.",
        SeparationWarning,
    )
