"""Stochastic gradient descent with a fixed step size: θ ← θ − η (mean gradient of a batch + 2λw).

The coefficients are stored as a scalar times a vector, so weight decay is one multiplication and an update modifies
only the columns in which its samples have entries. An L1 penalty soft-thresholds every coefficient after each update.
"""

import math
from collections.abc import Iterator
from functools import partial
from typing import NamedTuple

import numpy as np

from ..._compile import kernel, subroutine
from ..._execution.shards import Shard
from ..._losses import Loss, allocate_totals
from ..._matrices.row_major import RowMajorMatrix, add_scaled, dot
from ..._objective.objective import Objective
from ..._penalties.pieces import find_l1_slopes
from ..._typing import Array
from ..first_order.iterate import Iterate, SGDState, estimate_decrease
from .epochs import BatchConfig


class _StepSettings(NamedTuple):
    loss_function: Loss
    batch_size: int
    step_size: float  # divided by the mean sample weight, which normalises the weights to mean 1
    decay_factor: float
    l1_threshold: float
    fixed_indices: Array  # the parameters that are fixed at zero


def iterate_sgd(
    step_size: float, predicts_decrease: bool, batches: BatchConfig, objective: Objective, lam: float, state: SGDState
) -> Iterator[Iterate]:
    """Yield the iterate before each epoch, with a predicted decrease of the objective if `predicts_decrease`."""
    data = objective.data
    mean_weight = batches.mean_weight or data.weight / data.costs.n_rows
    settings = _StepSettings(
        objective.loss_function,
        batches.size,
        step_size=step_size / mean_weight,
        decay_factor=1 - step_size * (lam * objective.penalty.ridge[0]),
        l1_threshold=step_size * (lam * find_l1_slopes(objective.penalty, np.zeros(1))[0]),
        fixed_indices=np.flatnonzero(~objective.trainable_mask),
    )
    update = partial(_update_state, settings)
    while True:
        evaluate = (
            objective.evaluate if predicts_decrease or state.update_count else objective.evaluate_without_gradient
        )
        point = evaluate(state.theta.copy())
        yield batches.make_iterate(
            objective, state, point, estimate_decrease(objective, lam, point) if predicts_decrease else np.nan
        )
        yield from batches.run_epoch(objective, state, update)


def _update_state(settings: _StepSettings, shard: Shard, rows: Array, state: SGDState) -> None:
    iterate_sum = np.empty((0, 0)) if state.iterate_sum is None else state.iterate_sum
    n_outputs = len(state.theta)
    scratch = (
        *np.empty((2, min(settings.batch_size, len(rows)) * n_outputs)),
        np.empty(n_outputs),
        allocate_totals(settings.loss_function),
    )
    _run_sgd_steps(
        settings, shard.host_X.row_major, rows, shard.y[rows], shard.weights[rows], state.theta, iterate_sum, scratch
    )


@kernel
def _run_sgd_steps(
    settings: _StepSettings,
    X: RowMajorMatrix,
    rows: Array,
    y: Array,
    weights: Array,
    theta: Array,
    iterate_sum: Array,
    scratch: tuple[Array, ...],
) -> None:
    """Inside the loop, w = scale · theta, and the sum of the iterates is iterate_sum + scale_sum · theta.

    `iterate_sum` is empty if the iterates are not averaged.
    """
    min_scale = 1e-4  # bounds theta = w / scale, and with it the cancellation in the sum of the iterates
    loss_function, batch_size, step_size, decay_factor, l1_threshold, fixed_indices = settings
    predictions, curvatures, intercept, totals = scratch
    n_outputs = theta.shape[0]
    n_features = theta.shape[1] - 1
    scale = 1.0
    scale_sum = 0.0
    for start in range(0, len(rows), batch_size):
        row_count = min(batch_size, len(rows) - start)
        for k in range(n_outputs):
            intercept[k] = theta[k, n_features]
            totals[2 + k] = 0.0  # the loss adds the gradient of intercept k here
            for i in range(row_count):
                predictions[k * row_count + i] = scale * dot(X, rows[start + i], theta[k])
        # The loss overwrites the raw predictions with its derivatives.
        residuals = predictions[: row_count * n_outputs]
        loss_function.compute_loss_and_gradient(residuals, intercept, y[start:], weights[start:], curvatures, totals)
        scale *= decay_factor
        if abs(scale) < min_scale:
            _apply_scale(theta, iterate_sum, scale, scale_sum)
            scale = 1.0
            scale_sum = 0.0
        for k in range(n_outputs):
            for i in range(row_count):
                factor = -step_size * predictions[k * row_count + i] / (row_count * scale)
                add_scaled(X, rows[start + i], factor, theta[k])
                if len(iterate_sum):
                    add_scaled(X, rows[start + i], -scale_sum * factor, iterate_sum[k])
            theta[k, n_features] -= step_size * totals[2 + k] / row_count
            for j in fixed_indices:
                theta[k, j] = 0.0
                if len(iterate_sum):
                    iterate_sum[k, j] = 0.0
            if len(iterate_sum):
                iterate_sum[k, n_features] += theta[k, n_features]
        if l1_threshold:
            _apply_scale(theta, iterate_sum, scale, scale_sum)
            scale = 1.0
            scale_sum = 0.0
            for k in range(n_outputs):
                for j in range(n_features):
                    theta[k, j] = math.copysign(max(abs(theta[k, j]) - l1_threshold, 0.0), theta[k, j])
        scale_sum += scale
    _apply_scale(theta, iterate_sum, scale, scale_sum)


@subroutine
def _apply_scale(theta: Array, iterate_sum: Array, scale: float, scale_sum: float) -> None:
    """Multiply the pending factors into `theta` and `iterate_sum`."""
    for k in range(theta.shape[0]):
        for j in range(theta.shape[1] - 1):
            if len(iterate_sum):
                iterate_sum[k, j] += scale_sum * theta[k, j]
            theta[k, j] *= scale
