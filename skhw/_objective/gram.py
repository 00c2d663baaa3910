"""Least squares from its Gram matrix: loss(θ) = loss(θ₀) + g₀ᵀ(θ − θ₀) + ½ (θ − θ₀)ᵀ G (θ − θ₀).

θ₀ is the null model. Tall data is read once to form G, and again only if G has too few digits for the duality gap.
"""

import math
from typing import NamedTuple

import numpy as np

from .._compile import compiled_class, kernel
from .._matrices.row_major import add_scaled
from .._penalties import Penalty
from .._precision import SUM_ROUNDING_ERROR
from .._typing import Array
from .protocol import DualTerms, Point, RoundingErrors, add_step, make_quadratic_dual_terms


@compiled_class
class GramForm(NamedTuple):
    """The columns are centred if there is an intercept, so that it is independent of them."""

    matrix: Array  # G, whose last row and column are the intercept's
    null_gradient: Array  # g₀
    null_intercept: float
    null_loss: float


class _GramFields(NamedTuple):
    penalty: Penalty
    trainable_mask: Array
    column_scales: Array
    null_loss: float
    min_optimum: float
    form: GramForm
    # Two points share these arrays, along the first axis. `Point.samples` is a point's index on that axis.
    thetas: Array
    gradients: Array
    curvatures: Array


@compiled_class
class GramObjective(_GramFields):
    """Implements `NewtonObjective`."""

    is_quadratic = can_extend_hessian = True
    is_coupled = can_separate = False

    def evaluate(self, theta: Array) -> Point:
        return self._evaluate_into(0, theta, theta, 0.0)

    def evaluate_step(self, point: Point, step: Array, length: float) -> Point:
        return self._evaluate_into(1 - point.samples, point.theta, step, length)

    def estimate_rounding_errors(self, point: Point) -> RoundingErrors:
        size = math.sqrt(2 * self.null_loss) + _compute_term_size(self.form, point.theta[0])
        return RoundingErrors(SUM_ROUNDING_ERROR * size * size, SUM_ROUNDING_ERROR * size, 0.0)

    def set_hessian_weights(self, point: Point) -> None:
        pass

    def fill_hessian(self, outputs: Array, columns: Array, first: int, size: int, hessian: Array) -> None:
        gather_entries(self.form.matrix, columns, first, size, hessian)

    def bound_dual_terms(self, point: Point, step: Array, step_curvature: float) -> DualTerms:
        return make_quadratic_dual_terms(step_curvature)

    def compute_dual_terms(self, point: Point, step: Array, negligible_curvature: float) -> DualTerms:
        """There are no samples to measure, and `bound_dual_terms` is exact."""
        return DualTerms(np.inf, np.inf, np.inf)

    def _evaluate_into(self, index: int, start: Array, step: Array, length: float) -> Point:
        theta = self.thetas[index]
        gradient = self.gradients[index]
        add_step(self.penalty, start, step, length, theta)
        loss = compute_loss_and_gradient(self.form, self.trainable_mask, theta[0], gradient[0])
        return Point(theta, gradient, loss, self.penalty.compute_value(theta), 2 * loss, self.curvatures, index)


def make_gram_objective(
    form: GramForm, penalty: Penalty, trainable_mask: Array, column_scales: Array, min_optimum: float
) -> GramObjective:
    shape = 2, 1, len(trainable_mask)
    arrays = np.empty(shape), np.empty(shape), np.array([1.0])
    return GramObjective(penalty, trainable_mask, column_scales, form.null_loss, min_optimum, form, *arrays)


@kernel
def compute_loss_and_gradient(form: GramForm, trainable_mask: Array, theta: Array, gradient: Array) -> float:
    n_features = len(theta) - 1
    for j in range(n_features):
        gradient[j] = form.null_gradient[j]
    for j in range(n_features):
        if theta[j] != 0:
            add_scaled(form.matrix, j, theta[j], gradient)
    gradient[n_features] = theta[n_features] - form.null_intercept
    change = gradient[n_features] ** 2
    for j in range(n_features):
        change += theta[j] * (gradient[j] + form.null_gradient[j])
        gradient[j] = gradient[j] if trainable_mask[j] else 0.0
    return max(form.null_loss + change / 2, 0.0)


@kernel
def _compute_term_size(form: GramForm, theta: Array) -> float:
    size = 0.0
    for j in range(len(theta) - 1):
        if theta[j] != 0:
            size += abs(theta[j]) * math.sqrt(form.matrix[j, j])
    return size


@kernel
def gather_entries(matrix: Array, columns: Array, first: int, size: int, hessian: Array) -> None:
    for a in range(size):
        row = matrix[columns[a]]
        for b in range(first if a < first else 0, size):
            hessian[a, b] = row[columns[b]]
