"""Stochastic variance-reduced gradient (SVRG) in standardised coordinates, with an adaptive step size.

The history needs a pass after each epoch in any case, and that pass also computes the full gradient at the snapshot. A
batch then estimates only the change of the gradient since the snapshot, so the variance vanishes without a decaying
step size. The step size grows after each epoch that does not increase the objective. Otherwise the epoch is reverted
and the step size is reduced (the "bold driver" rule).

Nearly collinear columns and outliers make any such step converge slowly. A fit that has not converged after some epochs
therefore switches to whitened coordinates, in which the columns are orthonormal when each sample is weighted by its
loss curvature. An L1 penalty adds soft-thresholding to each step, which rules out whitening.
"""

import math
from collections.abc import Iterator
from functools import partial
from typing import NamedTuple

import numpy as np

from ..._compile import kernel
from ..._execution.shards import Shard
from ..._losses import Loss, allocate_totals
from ..._matrices.costs import MAX_FACTOR_ORDER, estimate_cholesky_cost
from ..._matrices.row_major import RowMajorMatrix, add_scaled, dot
from ..._objective.factorization import HessianFactorization
from ..._objective.objective import Objective
from ..._objective.passes import ROW_GROUP_SIZE
from ..._objective.predictor import compute_intercepts
from ..._objective.protocol import Point, compute_value
from ..._penalties.pieces import find_l1_slopes
from ..._typing import Array
from ..certificate import compute_smooth_gradient
from ..first_order.iterate import Iterate, SGDState, estimate_decrease
from ..hessian_models.update_policy import HessianUpdatePolicy
from ..strategy import ITERATION_OVERHEAD, list_exact_option
from .epochs import BatchConfig, estimate_epoch_cost


class _EpochSettings(NamedTuple):
    loss_function: Loss
    snapshot: Array  # θ at the start of the epoch
    snapshot_intercept: Array
    gradient: Array  # the full gradient at `snapshot`
    step_sizes: Array  # for each column of θ
    whitener: Array  # T, if the step is preconditioned by TᵀT instead of `step_sizes`; otherwise empty
    ridge: Array
    l1: Array
    center: Array
    batch_size: int
    effective_batch_size: int  # the number of samples between two updates of θ
    mean_weight: float


def iterate_svrg(batches: BatchConfig, objective: Objective, lam: float, state: SGDState) -> Iterator[Iterate]:
    growth_factor = 1.3  # of the step size, after an accepted epoch
    shrink_factor = 0.3  # after a reverted epoch
    point = objective.evaluate(state.theta.copy())
    yield batches.make_iterate(objective, state, point, estimate_decrease(objective, lam, point))
    policy = _make_whitening_policy(objective)
    whitener = np.empty((0, 0))
    damping_factor = 0.0
    value_at_whitening = compute_value(point, lam)
    effective_batch_size = _compute_effective_batch_size(objective, batches)
    step_size = _compute_initial_step_size(objective, lam, point, effective_batch_size)
    while True:
        previous_state = state.copy()
        if len(whitener):
            step_sizes = np.zeros_like(objective.column_scales)
        else:
            step_sizes = step_size / _estimate_hessian_diagonal(objective, lam, point.curvatures.mean())
        preconditioner = step_sizes, step_size**0.5 * whitener
        yield from _run_epoch(objective, lam, point, *preconditioner, effective_batch_size, state, batches)
        trial = objective.evaluate(state.theta.copy())
        if compute_value(trial, lam) <= compute_value(point, lam):
            point = trial
            step_size *= growth_factor
        else:
            step_size *= shrink_factor
            state.theta = previous_state.theta
            if previous_state.iterate_sum is not None:
                state.iterate_sum = (
                    previous_state.iterate_sum
                    + (state.update_count - previous_state.update_count) * previous_state.theta
                )
        if len(whitener):
            whitened_gradient = (
                compute_smooth_gradient(objective, lam, point).reshape(-1, whitener.shape[1]) @ whitener.T
            )
            decrease = 0.5 * float(np.sum(whitened_gradient**2))
        else:
            decrease = estimate_decrease(objective, lam, point)
        yield batches.make_iterate(objective, state, point, decrease)
        if policy.select_option(is_stale=True, remaining_iterations=np.inf):
            # Curvatures at a damped θ are more uniform, and so safer. Move the factor towards 1 while that succeeds.
            damping_factor = (
                (1 + damping_factor) / 2 if compute_value(point, lam) < value_at_whitening else damping_factor / 2
            )
            value_at_whitening = compute_value(point, lam)
            predictor = objective.make_predictor(damping_factor * point.theta)
            basis = HessianFactorization(objective, lam, predictor, objective.parameter_mask).compute_inverse_root()
            whitener = basis.reshape(len(basis), objective.parameter_mask.size)
            # Applying T costs one pass over θ per row of T. The initial step sizes of an epoch then sum to 1.
            effective_batch_size = _compute_effective_batch_size(objective, batches, len(whitener))
            step_size = effective_batch_size / objective.data.costs.n_rows


def can_whiten_soon(objective: Objective) -> bool:
    """Return whether whitening is possible, and costs less than a hundred epochs."""
    max_cost = 100 * (estimate_epoch_cost(objective) + ITERATION_OVERHEAD)
    return any(option.cost < max_cost for option in _make_whitening_policy(objective).options)


def _make_whitening_policy(objective: Objective) -> HessianUpdatePolicy:
    whitening_interval = 12.25  # epochs before the first whitening, and between two whitenings
    epoch_cost = estimate_epoch_cost(objective) + ITERATION_OVERHEAD
    n_parameters = int(objective.parameter_mask.sum())
    # T is dense even if the Hessian is not.
    if not objective.penalty.is_smooth or n_parameters > MAX_FACTOR_ORDER:
        return HessianUpdatePolicy(epoch_cost, [])
    interval_cost = max(whitening_interval * epoch_cost, estimate_cholesky_cost(n_parameters))
    return HessianUpdatePolicy(epoch_cost, list_exact_option(objective, interval_cost))


def _estimate_hessian_diagonal(objective: Objective, lam: float, curvature: float) -> Array:
    """Return the Hessian's diagonal if every sample and class had the loss curvature `curvature`."""
    return curvature * objective.column_scales**2 + lam * objective.penalty.ridge


def _compute_effective_batch_size(objective: Objective, batches: BatchConfig, passes_per_update: int = 1) -> int:
    """An update costs `passes_per_update` passes over θ, so batches with too few non-zeros for that cost are merged."""
    n_rows = objective.data.costs.n_rows
    nonzero_count = max(objective.data.moments.nonzero_count, 1)
    update_cost = passes_per_update * objective.trainable_mask.sum()
    batch_count = max(int(update_cost * n_rows / (4 * batches.size * nonzero_count)), 1)
    return min(batch_count * batches.size, n_rows)


def _run_epoch(
    objective: Objective,
    lam: float,
    point: Point,
    step_sizes: Array,
    whitener: Array,
    effective_batch_size: int,
    state: SGDState,
    batches: BatchConfig,
) -> Iterator[Iterate]:
    settings = _EpochSettings(
        objective.loss_function,
        point.theta,
        compute_intercepts(point.theta, objective.center),
        compute_smooth_gradient(objective, lam, point),
        step_sizes * objective.trainable_mask,
        whitener,
        lam * objective.penalty.ridge,
        lam * find_l1_slopes(objective.penalty, np.arange(point.theta.shape[1])),
        objective.center,
        batches.size,
        effective_batch_size,
        objective.data.weight / objective.data.costs.n_rows,
    )
    return batches.run_epoch(objective, state, partial(_update_state, settings))


def _compute_initial_step_size(objective: Objective, lam: float, point: Point, batch_size: int) -> float:
    """Return 1 / (curvature along the first direction + mini-batch variance term), in standardised coordinates."""
    diagonal = _estimate_hessian_diagonal(objective, lam, point.curvatures.mean())
    trace = float(((1 - lam * objective.penalty.ridge / diagonal) * objective.trainable_mask).sum())
    gradient = compute_smooth_gradient(objective, lam, point)
    direction = gradient / diagonal
    slope = float(np.vdot(gradient, direction))
    trial_step = 1 / max(trace, 1)
    trial_gradient = compute_smooth_gradient(objective, lam, objective.evaluate(point.theta - trial_step * direction))
    slope_change = float(np.vdot(gradient - trial_gradient, direction))
    curvature = max(slope_change / (trial_step * slope), 1) if slope > 0 else 1
    n_rows = objective.data.costs.n_rows
    return 1 / (curvature + trace * (n_rows - batch_size) / (batch_size * max(n_rows - 1, 1)))


def _update_state(settings: _EpochSettings, shard: Shard, rows: Array, state: SGDState) -> None:
    iterate_sum = np.empty((0, 0)) if state.iterate_sum is None else state.iterate_sum
    n_outputs = len(state.theta)
    batch_gradient = np.zeros(state.theta.shape)
    block_size = settings.whitener.shape[1] or state.theta.size  # T is applied to each block of this many parameters
    scratch = (
        *np.empty((3, ROW_GROUP_SIZE * n_outputs)),
        np.empty(n_outputs),
        allocate_totals(settings.loss_function),
        batch_gradient,
        state.theta.reshape(-1, block_size),
        batch_gradient.reshape(-1, block_size),
    )
    _run_svrg_steps(
        settings, shard.host_X.row_major, rows, shard.y[rows], shard.weights[rows], state.theta, iterate_sum, scratch
    )


@kernel
def _run_svrg_steps(
    settings: _EpochSettings,
    X: RowMajorMatrix,
    rows: Array,
    y: Array,
    weights: Array,
    theta: Array,
    iterate_sum: Array,
    scratch: tuple[Array, ...],
) -> None:
    """Take proximal SVRG steps over `rows`. `iterate_sum` is empty if the iterates are not averaged."""
    n_outputs = theta.shape[0]
    n_features = theta.shape[1] - 1
    snapshot = settings.snapshot
    gradient = settings.gradient
    step_sizes = settings.step_sizes
    ridge = settings.ridge
    center = settings.center
    l1 = settings.l1
    current_outputs, snapshot_outputs, curvatures, intercept, totals = scratch[:5]
    batch_gradient, theta_blocks, gradient_blocks = scratch[5:]
    for start in range(0, len(rows), settings.effective_batch_size):
        row_count = min(settings.effective_batch_size, len(rows) - start)
        for k in range(n_outputs):
            center_offset = 0.0
            for j in range(n_features):
                center_offset += theta[k, j] * center[j]
            intercept[k] = theta[k, n_features] - center_offset
        # Sum the differences between the loss gradients at θ and at the snapshot.
        for group_start in range(start, start + row_count, ROW_GROUP_SIZE):
            group = rows[group_start : min(group_start + ROW_GROUP_SIZE, start + row_count)]
            for i in range(len(group)):
                for k in range(n_outputs):
                    current_outputs[k * len(group) + i] = dot(X, group[i], theta[k])
                    snapshot_outputs[k * len(group) + i] = dot(X, group[i], snapshot[k])
            # The loss overwrites the raw predictions with its derivatives.
            settings.loss_function.compute_loss_and_gradient(
                current_outputs[: len(group) * n_outputs],
                intercept,
                y[group_start:],
                weights[group_start:],
                curvatures,
                totals,
            )
            settings.loss_function.compute_loss_and_gradient(
                snapshot_outputs[: len(group) * n_outputs],
                settings.snapshot_intercept,
                y[group_start:],
                weights[group_start:],
                curvatures,
                totals,
            )
            for i in range(len(group)):
                for k in range(n_outputs):
                    difference = current_outputs[k * len(group) + i] - snapshot_outputs[k * len(group) + i]
                    add_scaled(X, group[i], difference, batch_gradient[k])
                    batch_gradient[k, n_features] += difference
        # A partial last batch takes a proportionally shorter step, so that its samples are not overweighted.
        batch_fraction = row_count / settings.effective_batch_size
        sample_factor = 1 / (settings.effective_batch_size * settings.mean_weight)
        for k in range(n_outputs):
            residual_sum = batch_gradient[k, n_features]
            for j in range(n_features):
                full_gradient = gradient[k, j] + ridge[j] * (theta[k, j] - snapshot[k, j])
                batch_gradient[k, j] = batch_fraction * full_gradient + sample_factor * (
                    batch_gradient[k, j] - residual_sum * center[j]
                )
            batch_gradient[k, n_features] = batch_fraction * gradient[k, n_features] + sample_factor * residual_sum
        for k in range(len(theta_blocks)):
            for a in range(len(settings.whitener)):
                add_scaled(settings.whitener, a, -dot(settings.whitener, a, gradient_blocks[k]), theta_blocks[k])
        for k in range(n_outputs):
            for j in range(n_features + 1):
                updated = theta[k, j] - step_sizes[j] * batch_gradient[k, j]
                theta[k, j] = math.copysign(max(abs(updated) - batch_fraction * step_sizes[j] * l1[j], 0.0), updated)
                batch_gradient[k, j] = 0.0
            if len(iterate_sum):
                add_scaled(theta, k, float(-(-row_count // settings.batch_size)), iterate_sum[k])
