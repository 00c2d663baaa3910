"""Stochastic dual coordinate ascent (Shalev-Shwartz & Zhang, 2013) under a ridge: w = −Σ r_i x_i / ridge.

A step sets one sample's residual r_i to the value at its new raw prediction, and touches only that sample's entries.
Where the features are nearly as many as the stored entries, a sweep costs less than the vector operations of L-BFGS,
and samples that share few features need only a few sweeps.

The intercept requires Σ r_i = 0, which the method of multipliers enforces.
"""

from typing import NamedTuple, cast

import numpy as np

from .._compile import kernel
from .._losses import Loss, allocate_totals
from .._matrices.row_major import BinaryCSRArrays, CSRArrays, dot, get_stored_value
from .._objective.objective import Objective
from .._objective.predictor import compute_intercepts
from .._objective.protocol import Point, compute_value
from .._typing import Array
from .certificate import compute_smooth_gradient
from .strategy import count_dual_sweeps


class _DualState(NamedTuple):
    theta: Array  # with its intercept at x = 0
    raw_predictions: Array
    residuals: Array
    inverse_ridge: Array
    squared_norms: Array  # x_iᵀ diag(inverse_ridge) x_i
    intercept_penalty: float  # of the augmented Lagrangian
    scratch: Array
    totals: Array


def solve_dual(objective: Objective, lam: float, start: Point, tol: float) -> Point | None:
    """Return a point that seems to be within `tol`, or None as soon as the sweeps converge no faster than L-BFGS."""
    loss = objective.loss_function
    shard = objective.data.gather_rows("Dual ascent")
    X = cast(CSRArrays | BinaryCSRArrays, shard.host_X.row_major)
    n_samples = len(shard.y)
    ridge = lam * objective.penalty.ridge[:-1]
    inverse_ridge = np.divide(1 / objective.data.weight, ridge, out=0 * ridge, where=objective.trainable_mask[:-1])
    squared_norms, raw_predictions, residuals = np.zeros((3, n_samples))
    _fill_squared_norms(X, inverse_ridge, squared_norms)
    # The intercept then takes about a dozen samples' worth of each sweep's change.
    typical_curvature = squared_norms.mean() + 1 / (loss.max_second_derivative * shard.weights.mean())
    intercept_penalty = objective.trainable_mask[-1] * 12 * typical_curvature / n_samples
    theta = start.theta.copy()
    arrays = theta[0], raw_predictions, residuals, inverse_ridge, squared_norms
    state = _DualState(*arrays, intercept_penalty, np.empty(2), allocate_totals(loss))
    rng = np.random.default_rng(0)
    previous_gap = np.inf
    while True:
        for _ in range(count_dual_sweeps(objective)):
            theta[0, -1] -= intercept_penalty * residuals.sum()
            _sweep_samples(loss, X, shard.y, shard.weights, state, rng.permutation(n_samples))
        point = objective.evaluate(np.column_stack([theta[:, :-1], compute_intercepts(theta, -objective.center)]))
        gradient = compute_smooth_gradient(objective, lam, point)[0]
        centered = (gradient - gradient[-1] * objective.mean_offsets)[:-1]
        gap = objective.data.weight * (centered**2 @ inverse_ridge) / 2 + gradient[-1] ** 2 / point.curvatures[0]
        if not (gap < 0.1 * previous_gap and compute_value(point, lam) < compute_value(start, lam)):
            return None
        if 2 * gap <= tol * compute_value(point, lam):
            return point
        previous_gap = gap


@kernel
def _fill_squared_norms(X: CSRArrays | BinaryCSRArrays, inverse_ridge: Array, squared_norms: Array) -> None:
    for i in range(len(squared_norms)):
        total = 0.0
        for entry in range(X.indptr[i], X.indptr[i + 1]):
            total += get_stored_value(X, entry) ** 2 * inverse_ridge[X.indices[entry]]
        squared_norms[i] = total


@kernel
def _sweep_samples(
    loss: Loss, X: CSRArrays | BinaryCSRArrays, y: Array, sample_weight: Array, state: _DualState, order: Array
) -> None:
    theta = state.theta
    residual = state.scratch[:1]
    curvature = state.scratch[1:]
    for i in order:
        # Solve z = z_0 − q · (r(z) − r_i) by at most 20 Newton steps, each clipped to ±(2 + |z| / 2) against overshoot.
        z_0 = dot(X, i, theta) + theta[-1]
        q = state.squared_norms[i] + state.intercept_penalty
        z = state.raw_predictions[i] if state.residuals[i] else z_0
        for _ in range(20):
            state.raw_predictions[i] = z
            residual[0] = 0.0
            offset = state.raw_predictions[i:]
            loss.compute_loss_and_gradient(residual, offset, y[i:], sample_weight[i:], curvature, state.totals)
            step = (z_0 - z - q * (residual[0] - state.residuals[i])) / (1 + q * curvature[0])
            if abs(step) < 0.1:
                state.raw_predictions[i] = z + step
                residual[0] += step * curvature[0]
                break
            z += min(max(step, -2 - abs(z) / 2), 2 + abs(z) / 2)
        change = state.residuals[i] - residual[0]
        state.residuals[i] = residual[0]
        for entry in range(X.indptr[i], X.indptr[i + 1]):
            theta[X.indices[entry]] += change * get_stored_value(X, entry) * state.inverse_ridge[X.indices[entry]]
        theta[-1] += change * state.intercept_penalty
