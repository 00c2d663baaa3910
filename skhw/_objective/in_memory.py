"""The objective on one small matrix in memory, written for the compiled Newton loop."""

from typing import NamedTuple

import numpy as np

from .._compile import compiled_class, flatten, kernel
from .._losses import Loss
from .._matrices.row_major import add_scaled, as_read_only, dot
from .._penalties import Penalty
from .._typing import Array
from .objective import Objective
from .protocol import (
    DualTerms,
    Point,
    RoundingErrors,
    add_step,
    copy_matrix,
    estimate_sample_rounding_errors,
    make_quadratic_dual_terms,
)
from .sample_hessians import sum_dual_terms


@compiled_class
class _Samples(NamedTuple):
    """The data, and arrays of shape (n_outputs, n_samples)."""

    columns: Array  # Xᵀ
    center: Array
    y: Array
    weights: Array  # they sum to 1
    curvatures: Array  # at each of the two points
    hessian_weights: Array
    scratch: Array


class _InMemoryFields(NamedTuple):
    loss_function: Loss
    penalty: Penalty
    trainable_mask: Array
    column_scales: Array
    null_loss: float
    min_optimum: float
    is_quadratic: bool
    is_coupled: bool
    can_separate: bool
    samples: _Samples
    # Two points share these arrays, along the first axis. `Point.samples` is a point's index on that axis.
    thetas: Array
    gradients: Array
    totals: Array
    column_sizes: Array


@compiled_class
class InMemoryObjective(_InMemoryFields):
    """Implements `NewtonObjective`."""

    can_extend_hessian = True

    def evaluate(self, theta: Array) -> Point:
        return self._evaluate_into(0, theta, theta, 0.0)

    def evaluate_step(self, point: Point, step: Array, length: float) -> Point:
        return self._evaluate_into(1 - point.samples, point.theta, step, length)

    def estimate_rounding_errors(self, point: Point) -> RoundingErrors:
        return estimate_sample_rounding_errors(point, self.column_sizes)

    def set_hessian_weights(self, point: Point) -> None:
        copy_matrix(self.samples.curvatures[point.samples], self.samples.hessian_weights)

    def fill_hessian(self, outputs: Array, columns: Array, first: int, size: int, hessian: Array) -> None:
        _fill_hessian(self.loss_function, self.samples, outputs, columns, first, size, hessian)

    def bound_dual_terms(self, point: Point, step: Array, step_curvature: float) -> DualTerms:
        """For other losses, a bound would cost nearly as much as the terms themselves."""
        return make_quadratic_dual_terms(step_curvature if self.is_quadratic else np.inf)

    def compute_dual_terms(self, point: Point, step: Array, negligible_curvature: float) -> DualTerms:
        samples = self.samples
        _multiply(samples, step, samples.scratch)
        return sum_dual_terms(
            self.loss_function,
            samples.scratch,
            samples.hessian_weights,
            samples.curvatures[point.samples],
            samples.weights,
            negligible_curvature,
        )

    def _evaluate_into(self, index: int, start: Array, step: Array, length: float) -> Point:
        theta = self.thetas[index]
        gradient = self.gradients[index]
        totals = self.totals[index]
        add_step(self.penalty, start, step, length, theta)
        _sum_loss(self.loss_function, self.samples, self.trainable_mask, index, theta, gradient, totals)
        penalty = self.penalty.compute_value(theta)
        return Point(theta, gradient, totals[0], penalty, totals[1], totals[2 + len(theta) :], index)


def make_in_memory_objective(objective: Objective) -> InMemoryObjective:
    """Copy X to a dense array in column order, unless it is one already."""
    shard = objective.data.gather_rows("The compiled solver")
    columns = as_read_only(np.ascontiguousarray(shard.host_X.to_array().T, dtype=np.float64))
    loss = objective.loss_function
    shape = loss.n_outputs, len(objective.trainable_mask)
    arrays = np.empty((4, loss.n_outputs, len(shard.y)))
    weights = shard.weights / objective.data.weight
    samples = _Samples(columns, objective.center, shard.y, weights, arrays[:2], arrays[2], arrays[3])
    return InMemoryObjective(
        loss,
        objective.penalty,
        objective.trainable_mask,
        objective.column_scales,
        loss.null_loss,
        objective.min_optimum,
        objective.is_quadratic,
        loss.is_coupled,
        objective.can_separate,
        samples,
        np.empty((2, *shape)),
        np.empty((2, *shape)),
        np.empty((2, 2 + 2 * loss.n_outputs)),
        objective.column_sizes,
    )


@kernel
def _multiply(samples: _Samples, theta: Array, raw: Array) -> None:
    """Write W(x − center) + b."""
    for k in range(len(theta)):
        intercept = theta[k, len(samples.center)]
        for j in range(len(samples.center)):
            intercept -= theta[k, j] * samples.center[j]
        for i in range(raw.shape[1]):
            raw[k, i] = intercept
    for j in range(len(samples.center)):
        for k in range(len(theta)):
            if theta[k, j] != 0:
                add_scaled(samples.columns, j, theta[k, j], raw[k])


@kernel
def _sum_loss(
    loss: Loss, samples: _Samples, trainable_mask: Array, index: int, theta: Array, gradient: Array, totals: Array
) -> None:
    n_outputs, width = theta.shape
    residuals = samples.scratch
    _multiply(samples, theta, residuals)
    for a in range(len(totals)):
        totals[a] = 0.0
    no_intercept = flatten(gradient)[:n_outputs]
    for k in range(n_outputs):
        no_intercept[k] = 0.0
    curvatures = flatten(samples.curvatures[index])
    loss.compute_loss_and_gradient(flatten(residuals), no_intercept, samples.y, samples.weights, curvatures, totals)
    for j in range(width):
        for k in range(n_outputs):
            gradient[k, j] = _multiply_column(samples, j, residuals[k], totals[2 + k]) if trainable_mask[j] else 0.0


@kernel
def _fill_hessian(
    loss: Loss, samples: _Samples, outputs: Array, columns: Array, first: int, size: int, hessian: Array
) -> None:
    """Each row of the Hessian is Xᵀ times the samples' Hessians V applied to one column of X."""
    v = samples.hessian_weights
    products = samples.scratch
    n_outputs, n_samples = v.shape
    for a in range(first, size):
        output = outputs[a]
        own = products[output]
        is_feature = columns[a] < len(samples.center)
        offset = -samples.center[columns[a]] if is_feature else 1.0
        for i in range(n_samples):
            own[i] = offset
        if is_feature:
            add_scaled(samples.columns, columns[a], 1.0, own)
        for i in range(n_samples):
            own[i] *= v[output, i]
        if loss.is_coupled:
            _couple_outputs(samples, output)
        for k in range(n_outputs):
            is_zero = k != output and not loss.is_coupled
            total = 0.0
            for i in range(n_samples):
                total += products[k, i]
            for b in range(a + 1):
                if outputs[b] == k:
                    entry = 0.0 if is_zero else _multiply_column(samples, columns[b], products[k], total)
                    hessian[a, b] = hessian[b, a] = entry


@kernel
def _couple_outputs(samples: _Samples, output: int) -> None:
    """Turn w p_k x, in row k = `output` of the scratch array, into w p_k (δ_kl − p_l) x in each row l."""
    products = samples.scratch
    own = products[output]
    for k in range(len(products)):
        if k != output:
            for i in range(len(own)):
                products[k, i] = -own[i] * samples.hessian_weights[k, i] / samples.weights[i]
    for i in range(len(own)):
        own[i] = 0.0
    for k in range(len(products)):  # 1 − p_k as a sum of the other probabilities has no cancellation
        if k != output:
            add_scaled(products, k, -1.0, own)


@kernel
def _multiply_column(samples: _Samples, column: int, vector: Array, total: float) -> float:
    """Return the product of a centred column, or of the intercept's ones, with a vector whose sum is `total`."""
    if column == len(samples.center):
        return total
    return dot(samples.columns, column, vector) - samples.center[column] * total
