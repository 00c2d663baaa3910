"""Approximations of H⁻¹ for L-BFGS, one for each form of `HessianRequest`. None changes its argument."""

from collections.abc import Callable
from functools import partial

import numpy as np
from scipy.linalg import blas, lapack

from ..._losses import center_across_classes
from ..._objective.factorization import HessianFactorization
from ..._objective.hessians import HessianRequest
from ..._objective.objective import Objective, subtract_intercept_multiple
from ..._objective.protocol import Point
from ..._precision import SUM_ROUNDING_ERROR
from ..._typing import Array

Preconditioner = Callable[[Array], Array]

AMPLE_SAMPLES_PER_COLUMN = 100  # a Hessian from so many samples is nearly as good as one from all


def make_diagonal_preconditioner(
    objective: Objective, lam: float, point: Point, variances: Array | None = None
) -> Preconditioner:
    """Return H⁻¹ for uncorrelated columns and samples that all have the mean curvature. It needs no pass."""
    curvatures = point.curvatures[:, None]
    inverse = curvatures * (objective.variances if variances is None else variances)
    inverse += lam * objective.penalty.ridge
    np.reciprocal(inverse, out=inverse)
    if objective.trainable_mask[-1]:
        return partial(_solve_about_means, objective, lambda gradient: np.multiply(gradient, inverse, out=gradient))

    # Without an intercept the columns' means add a term of rank one, which the Sherman–Morrison formula inverts.
    scaled_means = inverse * objective.mean_offsets
    correction = scaled_means / (1 / curvatures + scaled_means @ objective.mean_offsets[:, None])

    def solve_with_means(gradient: Array) -> Array:
        step = gradient * inverse - correction * np.vecdot(gradient, scaled_means)[:, None]
        return center_across_classes(objective.loss_function, step)

    return solve_with_means


def make_preconditioner(objective: Objective, lam: float, point: Point, request: HessianRequest) -> Preconditioner:
    """Compute the requested Hessian at the point, and factorise it."""
    if request.form == "exact":
        return HessianFactorization(objective, lam, point.samples, request.mask).solve_min_norm
    hessian = objective.compute_hessian(point.samples, request)
    ridge = lam * objective.penalty.ridge
    if request.form == "diagonal":
        diagonal = hessian + ridge + 1e-30 * objective.variances
        return partial(_solve_about_means, objective, lambda gradient: gradient / diagonal)
    if request.form == "blocks":
        pairs = zip(hessian, point.curvatures, strict=False)
        factors = [_factorize_block(objective, ridge, request, *pair) for pair in pairs]
        return partial(_solve_about_means, objective, partial(_solve_blocks, objective, factors))

    # Each output has the mean block, rescaled to the diagonal that its own curvature would give.
    mean = point.curvatures.mean()
    squares = objective.mean_squares
    scales = np.sqrt((mean * squares + ridge) / (point.curvatures[:, None] * squares + ridge))
    factors = [_factorize_block(objective, ridge, request, hessian[0], mean)]
    return partial(_solve_about_means, objective, lambda g: scales * _solve_blocks(objective, factors, scales * g))


def add_exact_block(precondition: Preconditioner, factorization: HessianFactorization) -> Preconditioner:
    """Return the additive Schwarz preconditioner that is exact on the factorisation's features."""
    is_outside = ~factorization.mask[0]
    is_outside[-1] = True  # both parts need the intercept, to centre their columns

    def solve_both(gradient: Array) -> Array:
        return precondition(gradient * is_outside) * is_outside + factorization.solve_min_norm(gradient)

    return solve_both


def compute_wide_variances(objective: Objective) -> Array | None:
    """For wide data under a ridge, return variances that treat all but the largest columns alike.

    Steps then stay near the span of the samples, where the optimum is. Scaling each column separately would lead them
    into the many directions that only the ridge constrains.
    """
    ridge = objective.penalty.ridge
    n_rows = objective.data.costs.effective_row_count
    if objective.penalty.is_zero or len(ridge) <= n_rows:
        return None
    largest_count = int(0.15 * n_rows) + 1
    variances = objective.variances
    ratios = np.divide(variances, ridge, out=np.zeros_like(ridge), where=objective.trainable_mask & (ridge > 0))
    return np.maximum(variances, ridge * np.partition(ratios, -largest_count)[-largest_count])


def _solve_about_means(objective: Objective, solve: Preconditioner, gradient: Array) -> Array:
    """Apply the inverse of a Hessian whose intercept is at the columns' means. `solve` may overwrite its argument."""
    centered = gradient.copy()
    if objective.trainable_mask[-1]:
        subtract_intercept_multiple(centered, objective.mean_offsets)
    step = solve(centered)
    if objective.trainable_mask[-1]:
        step[:, -1] -= step @ objective.mean_offsets
    return center_across_classes(objective.loss_function, step, out=step)


def _factorize_block(
    objective: Objective, ridge: Array, request: HessianRequest, block: Array, curvature: float
) -> Array:
    mask = objective.trainable_mask
    diagonal = block.diagonal()
    expected = curvature * objective.mean_squares[mask]
    if request.sample_fraction < 1:  # a sample misses the rows of rare columns, so add about two such rows to each
        n_samples = request.sample_fraction * objective.data.costs.n_rows
        kurtosis = objective.column_kurtosis[mask] if n_samples < AMPLE_SAMPLES_PER_COLUMN * len(block) else 1
        diagonal = np.maximum(diagonal + 2 * expected * kurtosis / n_samples, 0.3 * expected)
    diagonal = diagonal + ridge[mask]
    jitter = 100 * SUM_ROUNDING_ERROR
    while True:
        matrix = block.copy()
        np.fill_diagonal(matrix, diagonal + jitter * np.maximum(diagonal, expected))
        lower, has_failed = lapack.dpotrf(matrix.T, lower=True, clean=False, overwrite_a=True)
        jitter *= 100
        if not has_failed or jitter > 1e3:
            return lower


def _solve_blocks(objective: Objective, factors: list[Array], gradient: Array) -> Array:
    step = np.zeros(gradient.shape)
    mask = objective.trainable_mask
    if len(factors) < len(gradient):
        step[:, mask] = lapack.dpotrs(factors[0], gradient.compress(mask, axis=1).T, lower=True)[0].T
        return step
    for k, (lower, rhs) in enumerate(zip(factors, gradient[:, mask], strict=True)):
        step[k, mask] = blas.dtrsv(lower, blas.dtrsv(lower, rhs, lower=True), lower=True, trans=1)
    return step
