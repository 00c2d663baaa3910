"""The objective as sums over shards, on threads, Dask workers or a device."""

import math
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Self

import numpy as np
from scipy.linalg.blas import dger

from .._compile import kernel
from .._execution.shards import Data
from .._losses import Loss
from .._matrices.costs import MAX_FACTOR_ORDER, estimate_cholesky_cost
from .._matrices.moments import Moments
from .._penalties import Penalty
from .._penalties.pieces import find_smooth_columns
from .._precision import CHOLESKY_PIVOT_TOL, EPS, MIN_CHOLESKY_PIVOT, NULL_SPACE_TOL, SUM_ROUNDING_ERROR
from .._typing import Array
from . import passes
from .gram import GramForm, compute_loss_and_gradient, gather_entries
from .hessians import HessianRequest, estimate_coupled_costs, sum_hessian, sum_hessian_rows
from .passes import HessianProducts
from .predictor import LinearPredictor
from .protocol import (
    MIN_RELATIVE_OPTIMUM,
    DualTerms,
    Point,
    RoundingErrors,
    add_step,
    estimate_sample_rounding_errors,
    make_quadratic_dual_terms,
)
from .sample_hessians import MAX_RELATIVE_CHANGE


@dataclass(eq=False)
class Objective:
    """The raw prediction is W(x − center) + b. It implements `NewtonObjective`.

    λ is an argument of the solvers. Where it is 0, the penalty must be zero too: see `drop_penalty`.
    """

    data: Data
    loss_function: Loss
    penalty: Penalty
    center: Array
    trainable_mask: Array
    known_moments: Moments | None = None
    gram_form: GramForm | None = None  # of least squares, if it is worth computing
    unshifted: tuple[Data, Array] | None = None  # the columns as the user gave them, and `center` in those columns
    min_rank_cutoff: float = MIN_CHOLESKY_PIVOT
    rank_cache: dict[tuple[float, bytes], int] = field(default_factory=dict, init=False)
    hessian_predictor: LinearPredictor | None = field(default=None, init=False)

    is_convex = True

    def drop_penalty(self) -> Self:
        return self if self.penalty.is_zero else replace(self, penalty=self.penalty.drop_penalty())

    def restrict(self, trainable_mask: Array) -> Objective:
        """Return the objective in which the other columns of θ keep their starting values."""
        return replace(self, trainable_mask=trainable_mask)

    # The loss and the penalty.

    @property
    def null_loss(self) -> float:
        return self.loss_function.null_loss

    @property
    def min_optimum(self) -> float:
        """With every feature penalised, a classifier has a positive optimum, and its loss has full precision there."""
        may_be_zero = self.is_quadratic or self.has_unpenalized_features or self.penalty.is_zero
        return max(MIN_RELATIVE_OPTIMUM ** (1 if may_be_zero else 2) * self.null_loss, 1e-300)

    @property
    def is_quadratic(self) -> bool:
        return not self.loss_function.self_concordance

    @property
    def is_coupled(self) -> bool:
        return self.loss_function.is_coupled

    @property
    def can_extend_hessian(self) -> bool:
        return self.loss_function.n_outputs == 1 and not self._included_request

    @property
    def can_separate(self) -> bool:
        loss = self.loss_function
        penalty = self.penalty
        if not penalty.is_zero or penalty.is_bounded or penalty.has_offset:
            return False
        return self.is_convex and loss.is_classification and not self.is_quadratic

    @property
    def n_coupled(self) -> int:
        """The number of outputs that one Hessian covers."""
        return self.loss_function.n_outputs if self.is_coupled else 1

    @cached_property
    def parameter_mask(self) -> Array:
        """The trainable entries of the outputs that one Hessian covers."""
        return self.trainable_mask[None].repeat(self.n_coupled, axis=0)

    @cached_property
    def unpenalized_mask(self) -> Array:
        """The trainable columns that have no penalty."""
        return self.trainable_mask & self.penalty.unpenalized_mask

    @property
    def has_unpenalized_features(self) -> bool:
        is_possible = np.count_nonzero(self.penalty.unpenalized_mask) > 1  # the intercept is never penalised
        return bool(is_possible and self.unpenalized_mask[:-1].any())

    @cached_property
    def smooth_mask(self) -> Array:
        return find_smooth_columns(self.penalty)

    @property
    def fixed_mask(self) -> Array:
        """The columns that the bounds fix."""
        largest, smallest = self.penalty.project(np.outer([1, -1], np.full(len(self.trainable_mask), np.inf)))
        return largest == smallest

    def make_start(self) -> Array:
        """Return the feasible θ that is nearest to 0."""
        zeros = np.zeros((self.loss_function.n_outputs, len(self.trainable_mask)))
        return self.penalty.project(zeros) if self.penalty.has_offset else zeros

    # The columns.

    @property
    def moments(self) -> Moments:
        return self.known_moments or self.data.moments

    @property
    def column_scales(self) -> Array:
        return self._column_norms[0]

    @property
    def column_sizes(self) -> Array:
        """The size of each column's terms in a raw prediction, which is computed from the uncentred columns."""
        return self._column_norms[1]

    @property
    def has_large_offsets(self) -> bool:
        return self.unshifted is not None and self.unshifted[0] is not self.data

    @cached_property
    def means(self) -> Array:
        """The columns' means if an intercept can absorb them, and otherwise the center."""
        return self.moments.mean if self.trainable_mask[-1] else self.center

    @cached_property
    def mean_offsets(self) -> Array:
        """The mean of each centred, trainable column, and 0 for the intercept."""
        return np.append(self.moments.mean - self.center, 0.0) * self.trainable_mask

    @cached_property
    def variances(self) -> Array:
        """The columns' variances, with the squares of `column_scales` in place of zeros."""
        variances = np.append(self.moments.variance, 1.0)
        return np.where(self.trainable_mask & (variances > 0), variances, self.column_scales**2)

    @property
    def mean_squares(self) -> Array:
        """Of the columns about `means`."""
        return self.variances if self.trainable_mask[-1] else self.column_scales**2

    @cached_property
    def column_kurtosis(self) -> Array:
        """It is about 1 / p for a column that is non-zero in a fraction p of the samples."""
        fourth_moments = self.data.sum(passes.sum_fourth_powers, self.means) / self.data.weight
        return np.fmin(np.append(fourth_moments, 1.0) / self.mean_squares**2, self.data.costs.n_rows)

    @cached_property
    def hessian_origin(self) -> Array:
        """Where a factorised Hessian has its intercept. Levels are not centred, so that their block is diagonal."""
        if self.gram_form or not self.trainable_mask[-1]:
            return self.center
        origin = self.moments.implicit_center
        levels = self.data.costs.levels
        if origin[levels.start : levels.stop].any():
            origin = origin.copy()
            origin[levels.start : levels.stop] = 0
        return origin

    @cached_property
    def rank_cutoff(self) -> float:
        """The length, for unit columns, below which a direction may be the rounding error of X itself."""
        given_center = self.unshifted[1] if self.unshifted else self.center
        relative_sizes = np.abs(given_center) / self.column_scales[:-1] * self.trainable_mask[:-1]
        rounding_error = 4 * EPS * float(relative_sizes.max(initial=0))
        return max(self.min_rank_cutoff, min(rounding_error, EPS / NULL_SPACE_TOL))

    # Costs, in the units of `CostModel`.

    @cached_property
    def pass_cost(self) -> float:
        costs = self.data.costs
        n_outputs = self.loss_function.n_outputs
        return costs.estimate_pass_cost(n_outputs) + 10 * costs.effective_row_count * n_outputs / costs.speed

    def estimate_hessian_cost(self, size: int) -> float:
        """Return the cost of the exact Hessian on `size` entries."""
        costs = self.data.costs
        if self.gram_form:
            return size**2
        if not self.is_coupled:
            return costs.estimate_gram_cost(size)
        if size <= self.n_coupled and self.trainable_mask[-1]:  # the intercepts alone
            return costs.estimate_gram_cost(size)
        return min(estimate_coupled_costs(costs, self.n_coupled, size))

    def estimate_factorization_cost(self, mask: Array) -> float:
        """Return the cost of a `HessianFactorization` on these entries, which is infinite above the size limit."""
        size = int(np.count_nonzero(mask))
        levels = self.find_eliminated_levels(mask)
        order = size - int(np.count_nonzero(mask[0, levels.start : levels.stop]))
        if order * size > MAX_FACTOR_ORDER**2:
            return np.inf
        hessian_cost = self.data.costs.estimate_schur_cost(size, order) if levels else self.estimate_hessian_cost(size)
        return hessian_cost + estimate_cholesky_cost(order)

    def find_eliminated_levels(self, mask: Array) -> range:
        """Return the one-hot columns that a factorisation eliminates by a Schur complement."""
        levels = self.data.costs.levels
        if not levels or self.is_coupled or self.gram_form or not self.penalty.is_smooth:
            return range(0)
        # Without a ridge, any number of the levels may be in the null space, whose basis is stored densely.
        is_small = len(self.trainable_mask) <= MAX_FACTOR_ORDER or self.penalty.ridge[levels.start]
        return levels if is_small and mask[0, levels.start : levels.stop].any() else range(0)

    # Values and gradients.

    def make_predictor(self, theta: Array) -> LinearPredictor:
        return LinearPredictor(self.loss_function, theta, self.center)

    def evaluate(self, theta: Array) -> Point:
        return self.evaluate_predictor(self.make_predictor(theta))

    def evaluate_step(self, point: Point, step: Array, length: float) -> Point:
        theta = np.empty(point.theta.shape)
        add_step(self.penalty, point.theta, step, length, theta)
        return self.evaluate(theta)

    def evaluate_predictor(self, predictor: LinearPredictor) -> Point:
        theta = predictor.theta
        if self._included_request:
            sums = self.data.sum(passes.sum_loss_and_hessian, predictor, self._included_request)
            predictor.hessian = self._included_request, sums.hessian / self.data.weight
        else:
            sums = self.data.sum(passes.sum_loss, predictor)
        totals = sums.totals / self.data.weight
        gradient = sums.gradient
        gradient *= 1 / self.data.weight
        gradient[:, -1] = totals[2 : 2 + len(theta)]
        self._center_sums(gradient)
        loss, error = self._read_totals(totals)
        curvatures = totals[2 + len(theta) :] + 1e-30  # never 0, since preconditioners divide by it
        return Point(theta, gradient, loss, self.penalty.compute_value(theta), error, curvatures, predictor)

    def evaluate_without_gradient(self, theta: Array) -> Point:
        """Return a point whose gradient is empty and whose `samples` is None."""
        loss, error = self._read_totals(self.compute_totals(theta[None])[0])
        return Point(theta, np.empty(0), loss, self.penalty.compute_value(theta), error, np.ones(len(theta)), None)

    def compute_totals(self, thetas: Array) -> Array:
        """Return the means of `allocate_totals` for each θ in a stack. The first is the loss."""
        return self.data.sum(passes.sum_loss_batch, self.loss_function, thetas, self.center) / self.data.weight

    def compute_mean_loss(self, theta: Array) -> float:
        if self.gram_form:
            loss = compute_loss_and_gradient(self.gram_form, self.trainable_mask, theta[0], np.empty(theta.shape[1]))
            term_size = float((theta[0, :-1] * self.column_scales[:-1]) @ (theta[0, :-1] * self.column_scales[:-1]))
            if CHOLESKY_PIVOT_TOL * loss > SUM_ROUNDING_ERROR * (term_size + self.null_loss):  # it has enough digits
                return loss
        return float(self.compute_totals(theta[None])[0, 0])

    def compute_gradient(self, theta: Array) -> Array:
        if not self.gram_form:
            return self.evaluate(theta).gradient
        gradient = np.empty(theta.shape)
        compute_loss_and_gradient(self.gram_form, self.trainable_mask, theta[0], gradient[0])
        return gradient

    def compute_values(self, lams: Array, thetas: Array) -> Array:
        """Return J for each λ with its θ."""
        penalties = np.array([self.penalty.compute_value(np.ascontiguousarray(theta)) for theta in thetas])
        return self.compute_totals(thetas)[:, 0] + lams * penalties

    def estimate_rounding_errors(self, point: Point) -> RoundingErrors:
        return estimate_sample_rounding_errors(point, self.column_sizes)

    # Second derivatives.

    def request_exact_hessian(self, mask: Array) -> HessianRequest:
        return HessianRequest("exact", mask, self.hessian_origin, levels=self.find_eliminated_levels(mask))

    def compute_hessian(self, predictor: LinearPredictor, request: HessianRequest) -> Array:
        if self.gram_form and request.form == "exact":
            return self.gram_form.matrix[np.ix_(request.mask[0], request.mask[0])]
        if predictor.hessian and request.form == "exact" and not request.levels:
            included, hessian = predictor.hessian
            is_covered = not (request.mask & ~included.mask).any()
            if is_covered and np.array_equal(request.origin, included.origin):
                return hessian[np.ix_(request.mask[included.mask], request.mask[included.mask])]
        hessian = self.data.sum(sum_hessian, predictor, request)
        hessian *= 1 / self.data.weight
        return hessian

    def multiply_hessian(
        self, predictor: LinearPredictor, directions: Array, with_product: bool = True, is_step: bool = False
    ) -> HessianProducts:
        """Apply the Hessian sample by sample, which is more accurate than a product with the matrix."""
        result = self.data.sum(passes.sum_hessian_products, predictor, directions, with_product, is_step)
        result.form /= self.data.weight
        if with_product:
            result.product *= 1 / self.data.weight
            self._center_sums(result.product)
            result.product = result.product.reshape(directions.shape)
        return result

    def set_hessian_weights(self, point: Point) -> None:
        self.hessian_predictor = point.samples

    def fill_hessian(self, outputs: Array, columns: Array, first: int, size: int, hessian: Array) -> None:
        """If there is an intercept, it is the first entry."""
        assert self.hessian_predictor is not None
        width = len(self.trainable_mask)
        if not self.can_extend_hessian:
            self._fill_whole_hessian(outputs[:size], columns[:size], hessian)
            return
        start = int(columns[0] == width - 1)  # of the features
        first = max(first, start)
        rows = self.data.sum(sum_hessian_rows, self.hessian_predictor, columns[start:size], first - start)
        rows *= 1 / self.data.weight
        hessian[first:size, start:size] = rows[:-1, :-1]
        hessian[start:first, first:size] = rows[:-1, : first - start].T
        if start:
            hessian[0, 0] = rows[-1, -1]
            hessian[0, first:size] = hessian[first:size, 0] = rows[:-1, -1]

    def bound_dual_terms(self, point: Point, step: Array, step_curvature: float) -> DualTerms:
        """With m = X step and V ≤ ratio · the current Hessians, Σ δ² / h ≤ ratio · Σ V m² = ratio · step_curvature."""
        if self.is_quadratic:
            return make_quadratic_dual_terms(step_curvature)
        if self.data.costs.gather_cost:  # a round trip costs as much as a pass
            return DualTerms(np.inf, np.inf, np.inf)
        maxima = self.data.sum(passes.find_curvature_maxima, point.samples, self.hessian_predictor)
        # By Minkowski's inequality, no sample's m is larger. Coupled outputs use differences of m.
        max_change = float((abs(step) @ self._fourth_norms).max()) * maxima.inverse_weight**0.25 * (1 + self.is_coupled)
        relative_change = self.loss_function.self_concordance * maxima.ratio * max_change
        if not relative_change <= MAX_RELATIVE_CHANGE:
            return DualTerms(np.inf, np.inf, np.inf)
        return DualTerms(maxima.ratio * step_curvature / (2 - relative_change), maxima.curvature * step_curvature, 0.0)

    def compute_dual_terms(self, point: Point, step: Array, negligible_curvature: float) -> DualTerms:
        sums = self.data.sum(passes.sum_dual_change, point.samples, self.hessian_predictor, step, negligible_curvature)
        return DualTerms(*(sums / self.data.weight).tolist())

    def _fill_whole_hessian(self, outputs: Array, columns: Array, hessian: Array) -> None:
        assert self.hessian_predictor is not None
        rows = outputs * self.is_coupled
        mask = np.zeros(self.parameter_mask.shape, dtype=bool)
        mask[rows, columns] = True
        masked = self.compute_hessian(self.hessian_predictor, HessianRequest("exact", mask, self.center))
        indices = (mask.cumsum() - 1).reshape(mask.shape)[rows, columns]
        gather_entries(np.ascontiguousarray(masked), indices, 0, len(indices), hessian)
        if not self.is_coupled:
            hessian[: len(outputs), : len(outputs)] *= outputs[:, None] == outputs

    def _read_totals(self, totals: Array) -> tuple[float, float]:
        loss, error = totals[:2].tolist()
        if not loss < np.inf:
            self.data.check_finite()  # raises an error if X is the cause
        return loss, error

    def _center_sums(self, sums: Array) -> None:
        """Turn sums against the uncentred columns into derivatives by θ, in place."""
        if self._padded_center is not None:
            subtract_intercept_multiple(sums, self._padded_center)
        if len(self._fixed_indices):
            sums[:, self._fixed_indices] = 0

    @cached_property
    def _included_request(self) -> HessianRequest | None:
        """The Hessian that every evaluation includes, because on a cluster it costs less than another round trip."""
        costs = self.data.costs
        if not costs.gather_cost or self.gram_form or costs.levels or not self.known_moments:
            return None
        is_cheap = self.estimate_hessian_cost(int(self.parameter_mask.sum())) < costs.latency
        return HessianRequest("exact", self.parameter_mask, self.hessian_origin) if is_cheap else None

    @cached_property
    def _fourth_norms(self) -> Array:
        """(Σ weight · x⁴)^¼ for each centred column."""
        return np.append(self.data.sum(passes.sum_fourth_powers, self.center), self.data.weight) ** 0.25

    @cached_property
    def _column_norms(self) -> tuple[Array, Array]:
        moments = self.moments
        scales = np.empty(len(self.trainable_mask))
        sizes = np.empty(len(self.trainable_mask))
        _fill_column_norms(
            moments.weight, moments.mean, moments.scatter, self.center, self.trainable_mask, scales, sizes
        )
        return scales, sizes

    @cached_property
    def _padded_center(self) -> Array | None:
        return np.append(self.center, 0.0) if self.center.any() else None

    @cached_property
    def _fixed_indices(self) -> Array:
        return np.flatnonzero(~self.trainable_mask)


@kernel
def _fill_column_norms(
    weight: float, mean: Array, scatter: Array, center: Array, trainable_mask: Array, scales: Array, sizes: Array
) -> None:
    for j in range(len(center)):
        mean_square = scatter[j] / weight + (mean[j] - center[j]) ** 2
        scales[j] = math.sqrt(mean_square) if trainable_mask[j] and mean_square > 0 else 1.0
        sizes[j] = scales[j] + abs(center[j])
    scales[len(center)] = sizes[len(center)] = 1.0


def subtract_intercept_multiple(rows: Array, offsets: Array) -> None:
    """Subtract from each row of a C-ordered array its last entry times `offsets`, in place."""
    dger(-1.0, offsets, rows[:, -1].copy(), a=rows.T, overwrite_a=True)
