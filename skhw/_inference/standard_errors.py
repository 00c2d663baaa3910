"""Standard errors, from the inverse of the information matrix at the estimate or from the sandwich around it."""

from dataclasses import replace
from typing import NamedTuple

import numpy as np

from .._fitting.problem import DEFAULT_TOL, Problem
from .._fitting.solution import Solution
from .._fitting.solver_config import SolverConfig
from .._objective.cholesky import PivotedCholesky, compute_unit_scale
from .._objective.jeffreys import JeffreysObjective
from .._objective.predictor import compute_intercepts
from .._precision import MIN_CHOLESKY_PIVOT, NULL_SPACE_TOL
from .._typing import Array
from .likelihood import LikelihoodStatistics
from .sandwich import compute_sandwich


class StandardErrors(NamedTuple):
    """For the columns of the user's θ. With more than two classes, each is compared with a reference class."""

    values: Array  # NaN for a parameter that has no test
    dependent_mask: Array  # the columns that are not identifiable
    separated_mask: Array
    has_intercept: bool
    degrees_of_freedom: float = np.inf  # of a t test
    n_clusters: int = 0
    # Of robust errors only:
    degenerate_mask: Array | None = None  # the columns whose variance the clusters or samples cannot show
    effective_counts: Array | None = None  # for each value, if it is far below the number of clusters; or else ∞

    @classmethod
    def from_solution(
        cls,
        problem: Problem,
        solution: Solution,
        reference_class: int,
        is_robust: bool = False,
        is_clustered: bool = False,
    ) -> StandardErrors:
        objective = solution.objective
        coordinates = problem.coordinates
        data = objective.data
        steps = solution.outcome.get_factorization(objective).compute_inverse_root()
        reported_steps = compute_contrasts(steps, reference_class)  # their outer products sum to the reported H⁻¹
        reported_steps[..., -1] = compute_intercepts(reported_steps, coordinates.origin)
        if problem.coding:
            reported_steps = problem.coding.to_reference_coding(reported_steps)

        def expand(values: Array, fill: float) -> Array:
            values = values.reshape(reported_steps.shape[1:])
            return np.column_stack([coordinates.expand_to_all_features(values[:, :-1], fill), values[:, -1]])

        n_samples = data.costs.n_rows if is_robust else data.weight
        degrees_of_freedom = n_samples - len(steps) if objective.is_quadratic else np.inf
        dispersion = 1.0
        if objective.is_quadratic:  # the variance of the noise is estimated too
            dispersion = np.divide(LikelihoodStatistics.from_solution(problem, solution).loss, degrees_of_freedom)
        untested_mask, dependent_mask, separated_mask = _find_untested_columns(problem, solution, is_robust)
        has_intercept = problem.coding.fit_intercept if problem.coding else bool(objective.trainable_mask[-1])
        if not is_robust:
            variances = np.einsum("rkj,rkj->kj", reported_steps, reported_steps) * (dispersion / data.weight)
            values = np.where(untested_mask, np.nan, expand(np.sqrt(variances), np.nan))
            return cls(values, dependent_mask, separated_mask, has_intercept, float(degrees_of_freedom))

        directions = np.tensordot(reported_steps.reshape(len(steps), -1), steps, (0, 0)).swapaxes(0, 1)
        norms = np.sqrt(np.einsum("rkj,rkj->kj", reported_steps, reported_steps)).ravel() + 1e-300
        directions = np.ascontiguousarray(directions / norms[:, None]) / data.weight  # or u² could overflow
        sandwich = compute_sandwich(data, objective.make_predictor(solution.outcome.theta), directions, is_clustered)
        if is_clustered and objective.is_quadratic and degrees_of_freedom > 0:
            degrees_of_freedom = sandwich.n_clusters - 1
        # The residuals of a cluster with its own parameter sum to 0. A contrast of two such clusters has a count of 2.
        is_degenerate = sandwich.effective_counts < 2.5
        noise = 2 * solution.outcome.loss if objective.is_quadratic else 1.0
        is_degenerate |= sandwich.variances < NULL_SPACE_TOL**2 * noise * sandwich.model_variances
        is_degenerate = (expand(is_degenerate * 1.0, 0) > 0) & ~untested_mask
        # From 20 clusters on, a test at 5% rejects about 7% at most. Normal features have a count of a third of all.
        is_concentrated = sandwich.effective_counts < min(20, (sandwich.n_clusters or n_samples) / 4)
        return cls(
            np.where(untested_mask | is_degenerate, np.nan, expand(np.sqrt(sandwich.variances) * norms, np.nan)),
            dependent_mask,
            separated_mask,
            has_intercept,
            float(degrees_of_freedom),
            sandwich.n_clusters,
            is_degenerate.any(axis=0),
            expand(np.where(is_concentrated, sandwich.effective_counts, np.inf), np.inf),
        )

    @classmethod
    def from_information(
        cls, matrix: Array, trainable_mask: Array, separated_mask: Array, origin: Array
    ) -> StandardErrors:
        """For the pickles of 0.1.0, whose matrix covers the trainable columns, with the intercept at `origin`."""
        size = int(trainable_mask.sum())
        n_outputs = max(len(matrix) // max(size, 1), 1)
        to_user = np.eye(size)
        to_user[-1:, :-1] = -origin if trainable_mask[-1] else 0
        reported = np.kron(np.eye(n_outputs), to_user)
        cholesky = PivotedCholesky(
            matrix.copy(),
            compute_unit_scale(matrix.diagonal(), 1.0),
            lambda directions: (matrix @ directions, directions.T @ matrix @ directions),
            lambda pivots: int((pivots * pivots > MIN_CHOLESKY_PIVOT).sum()),
        )
        null_space = np.where(np.abs(cholesky.null_space) > NULL_SPACE_TOL, cholesky.null_space, 0)
        null_space *= cholesky.scale[:, None]
        term_sizes = np.abs(reported) @ np.abs(null_space)
        is_unidentified = (np.abs(reported @ null_space) > NULL_SPACE_TOL * term_sizes).any(axis=1)
        values = np.full((n_outputs, len(trainable_mask)), np.nan)
        norms = np.linalg.norm(cholesky.whiten(reported), axis=1)
        values[:, trainable_mask] = np.where(is_unidentified, np.nan, norms).reshape(n_outputs, -1)
        dependent_mask = np.isnan(values).any(axis=0) & ~separated_mask
        values[:, separated_mask] = np.nan
        return cls(values, dependent_mask, separated_mask, bool(trainable_mask[-1]))


def is_inference_cheap(problem: Problem) -> bool:
    """Return whether a fit should compute its standard errors, in case `summary` is called."""
    objective = problem.objectives[0]
    order = max(objective.loss_function.n_outputs - 1, 1) * int(objective.trainable_mask.sum())
    n_rows = objective.data.costs.n_rows
    return order <= 50 or (n_rows * order**2 <= 1e9 and order <= max(n_rows, objective.data.weight))


def compute_contrasts(theta: Array, reference_class: int = 0) -> Array:
    """Return each other class's parameters relative to the reference class's."""
    if theta.shape[-2] == 1:
        return -theta if reference_class else theta.copy()
    return np.delete(theta, reference_class, axis=-2) - theta[..., reference_class, None, :]


def _find_untested_columns(problem: Problem, solution: Solution, is_robust: bool) -> tuple[Array, Array, Array]:
    """Return the masks of the columns that have no test, and of the dependent and the separating ones that cause it.

    Only the first depends on the reference levels.
    """
    objective = solution.objective
    coordinates = problem.coordinates
    factorization = solution.outcome.get_factorization(objective)
    untested_mask = ~coordinates.expand_mask(objective.trainable_mask)
    untested_mask[problem.pinned_levels] = False
    dependent_mask = untested_mask & ~coordinates.expand_mask(objective.fixed_mask)
    directions = []
    if not factorization.cholesky.is_well_conditioned:
        directions.append(compute_contrasts(factorization.find_dependencies()))
        dependent_mask |= coordinates.find_changed_columns(directions[0])

    if is_robust and isinstance(objective, JeffreysObjective):  # the residuals of separated samples have no spread
        likelihood = replace(problem, objectives=[objective.drop_prior()], may_restart=False)
        solution = likelihood.fit(0.0, SolverConfig(max_iter=100, tol=DEFAULT_TOL))
    separated_mask = np.zeros(len(untested_mask), dtype=bool)
    if solution.separation and solution.separated_mask is not None:
        separated_mask = solution.separated_mask
        directions += [] if solution.separation.directions is None else [solution.separation.directions]

    if problem.coding:
        for group in directions:
            untested_mask |= coordinates.find_changed_columns(group, problem.coding.to_reference_coding)
        untested_mask[problem.coding.reference_levels] = True
        for factor in problem.coding.factors:  # a single level is constant, but is only the reference
            dependent_mask[factor.span] &= len(factor.features) > 1
    else:
        untested_mask |= dependent_mask
    return untested_mask | separated_mask, dependent_mask & ~separated_mask, separated_mask
