"""The log-likelihood of a fit, and tests that compare it with that of a smaller model."""

import math
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
import pandas as pd
from scipy import special

from .._fitting.problem import Problem
from .._fitting.solution import Solution
from .._fitting.solver_config import SolverConfig
from .._objective.factorization import HessianFactorization
from .._objective.passes import sum_targets
from .._solvers.gap_checker import INITIAL_COST_BUDGET
from .._typing import Array


class LikelihoodStatistics(NamedTuple):
    log_likelihood: float
    n_parameters: float  # that are identifiable, or NaN if that is unknown
    weight: float
    loss: float  # in the user's units
    has_integer_weights: bool = True
    has_unit_weights: bool = True  # all are 0 or 1

    @classmethod
    def from_solution(cls, problem: Problem, solution: Solution) -> LikelihoodStatistics:
        objective = solution.objective
        outcome = solution.outcome
        loss = outcome.loss if outcome.point else objective.compute_mean_loss(outcome.theta)
        weight = objective.data.weight
        log_likelihood = weight * objective.loss_function.compute_log_likelihood(loss)
        return cls(log_likelihood, _count_parameters(solution), weight, loss * problem.objective_scale)

    @property
    def aic(self) -> float:
        return 2 * (self.n_parameters - self.log_likelihood)

    @property
    def bic(self) -> float:
        return self.n_parameters * math.log(self.weight) - 2 * self.log_likelihood


def compute_ratio_tests(
    problem: Problem, solver: SolverConfig, full: Solution, columns: Sequence[range]
) -> pd.DataFrame:
    """Fit again without each column's features."""
    full_likelihood, full_count = _summarize_fit(problem, full)
    rows = []
    for features in columns:
        smaller = problem.drop_features(features, full.outcome.theta)
        likelihood, count = _summarize_fit(smaller, smaller.fit(0.0, solver)) if smaller else (np.nan, full_count)
        df = int(full_count - count)
        statistic = max(2 * (full_likelihood - likelihood), 0.0) if df > 0 else np.nan
        # The χ² distribution is kept wherever a test at 5% would reject at most 6%.
        critical_value = special.chdtri(df, 0.05)
        size, p_value = _compute_corrected_tails(problem, features, df, count, np.array([critical_value, statistic]))
        rows.append((df, statistic, *((p_value, "corrected") if size > 0.06 else (special.chdtrc(df, statistic), ""))))
    table = pd.DataFrame(rows, columns=["df", "statistic", "p_value", "note"])
    return table if table.note.any() else table.drop(columns="note")


def _compute_corrected_tails(problem: Problem, features: range, df: int, null_count: float, statistics: Array) -> Array:
    """Return the probabilities of exceeding these statistics in a finite sample.

    Least squares has the exact F test. A classifier has Bartlett's correction of the mean, with a term for the other
    parameters and Williams's (1976) for each level. Firth's prior already reduces that mean.
    """
    objective = problem.objectives[0]
    n_samples = objective.data.weight
    if objective.is_quadratic:
        residual_df = n_samples - null_count - df
        return special.fdtrc(df, residual_df, np.expm1(statistics / n_samples) * residual_df / max(df, 1))
    if not objective.is_convex:
        return special.chdtrc(df, statistics)
    shares = objective.data.sum(sum_targets, objective.loss_function) / n_samples
    n_contrasts = len(shares) - 1
    inflation = n_samples / max(n_samples - null_count / n_contrasts, 1)
    if problem.coding and len(features) > 1:
        counts = problem.coding.weights[features]
        max_excess = 0.6 * n_contrasts  # the formula fails below a few samples, where the mean deviance peaks near 1.6
        excesses = np.minimum((np.sum(1 / shares) - 1) / (6 * counts[counts > 0]), max_excess)
        inflation *= 1 + excesses.sum() / max(df, 1)
    return special.chdtrc(df, statistics / inflation)


def _summarize_fit(problem: Problem, solution: Solution) -> tuple[float, float]:
    """Return the log-likelihood, which includes Firth's prior, and the number of parameters."""
    solution.outcome.get_factorization(solution.objective)
    statistics = LikelihoodStatistics.from_solution(problem, solution)
    prior = solution.outcome.point.penalty if solution.outcome.point else 0.0
    return statistics.log_likelihood - statistics.weight * prior, statistics.n_parameters


def _count_parameters(solution: Solution) -> float:
    """The rank comes from a factorised Hessian. Without one, nothing shows dependent columns."""
    objective = solution.objective
    outcome = solution.outcome
    n_columns = int(objective.trainable_mask.sum())
    n_shifts = objective.is_coupled * n_columns  # of all classes together, which change nothing
    factorization = outcome.find_factorization(objective)
    if factorization is None and outcome.has_optimum and not objective.gram_form:  # the dense model has full rank
        return objective.n_coupled * n_columns - n_shifts
    if factorization is None and outcome.certificate and len(outcome.certificate.steps) == 1:
        factorization = outcome.certificate.factorization
    max_cost = np.inf if objective.gram_form else INITIAL_COST_BUDGET  # a Gram matrix has cost as much already
    if factorization is None and objective.estimate_factorization_cost(objective.parameter_mask) < max_cost:
        factorization = HessianFactorization.from_columns(objective, 0.0, objective.parameter_mask)
    if factorization is None or not np.array_equal(factorization.mask, objective.parameter_mask):
        return np.nan
    return factorization.cholesky.rank - n_shifts
