"""The passes of `Objective` over one shard. Each returns a result that can be added across shards."""

from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from .._compile import kernel
from .._execution.shards import Shard
from .._losses import Loss, allocate_totals, evaluate_loss
from .._matrices.backend import to_numpy
from .._matrices.row_major import RowMajorMatrix, add_scaled, dot
from .._typing import Array
from .hessians import HessianRequest, sum_hessian
from .predictor import LinearPredictor, compute_intercepts, multiply_centered
from .sample_hessians import MAX_RELATIVE_CHANGE, center_changes, measure_dual_change

ROW_GROUP_SIZE = 16  # samples whose losses a kernel computes together, while their rows of X are in the cache


@dataclass(slots=True)
class LossSums:
    totals: Array  # as in `allocate_totals`
    gradient: Array  # residualsᵀX, with one unused column for the intercept
    hessian: Any = 0.0  # an array, if it was requested

    def __iadd__(self, other: LossSums) -> LossSums:
        self.totals += other.totals
        self.gradient += other.gradient
        self.hessian += other.hessian
        return self

    def __add__(self, other: LossSums) -> LossSums:
        return LossSums(self.totals + other.totals, self.gradient + other.gradient, self.hessian + other.hessian)


@dataclass(slots=True)
class HessianProducts:
    """The loss's Hessian H applied to directions D of shape (n_outputs, n_directions, n_features + 1)."""

    form: Array  # DᵀHD
    product: Array  # HD, or empty if it was not requested
    max_probability_decrease: float  # for a Newton step, a bound on the relative decrease of any probability
    can_mask: bool  # whether some entry above MAX_RELATIVE_CHANGE is saturating

    def __add__(self, other: HessianProducts) -> HessianProducts:
        return HessianProducts(
            self.form + other.form,
            self.product + other.product,
            max(self.max_probability_decrease, other.max_probability_decrease),
            self.can_mask or other.can_mask,
        )


class CurvatureMaxima(NamedTuple):
    """The largest values over the samples."""

    ratio: float  # of the kept curvature to the current one
    curvature: float  # the kept one, unweighted
    inverse_weight: float

    def __add__(self, other: CurvatureMaxima) -> CurvatureMaxima:  # type: ignore[override]
        return CurvatureMaxima(*map(max, self, other, strict=True))


def sum_loss(shard: Shard, predictor: LinearPredictor) -> LossSums:
    """Sum the loss and its gradient, and cache the curvatures in the predictor."""
    X = shard.X
    backend = X.backend
    loss = predictor.loss_function
    theta = predictor.theta
    totals = allocate_totals(loss, backend)
    gradient = backend.zeros(theta.shape)
    intercept = backend.to_device(compute_intercepts(theta, predictor.center))
    if loss.n_outputs == 1 and X.is_row_major and not predictor.masking_steps:
        curvatures = np.empty((len(shard.y), 1))
        outputs = curvatures.ravel(), totals, gradient[0]
        scratch = np.empty(ROW_GROUP_SIZE)
        _sum_rows(loss, shard.host_X.row_major, shard.y, shard.weights, theta[0], intercept, scratch, *outputs)
        predictor.cache[shard] = [curvatures]
        return LossSums(totals, gradient)

    coefs = backend.to_device(theta[:, :-1])
    is_zero = not (theta[0, 0] or theta[:, :-1].any())
    curvature_chunks = []
    for rows, chunk in X.iter_chunks(len(theta)):
        y = shard.y[rows, ...]
        if predictor.masking_steps:
            raw = predictor.predict_chunk(chunk, y) - intercept
        else:
            raw = backend.zeros((chunk.shape[0], len(theta))) if is_zero else chunk.multiply(coefs)
        residuals, curvatures = evaluate_loss(loss, raw, intercept, y, shard.weights[rows], totals)
        gradient[:, :-1] += chunk.multiply_transposed(residuals)
        curvature_chunks.append(curvatures)
    predictor.cache[shard] = curvature_chunks
    return LossSums(to_numpy(totals), to_numpy(gradient))


def sum_loss_and_hessian(shard: Shard, predictor: LinearPredictor, request: HessianRequest) -> LossSums:
    sums = sum_loss(shard, predictor)
    sums.hessian = sum_hessian(shard, predictor, request)
    return sums


def sum_loss_batch(shard: Shard, loss: Loss, thetas: Array, center: Array) -> Array:
    """Return the totals for each θ in a stack, from one matrix product for all."""
    backend = shard.X.backend
    totals = backend.zeros((len(thetas), 2 + 2 * loss.n_outputs))
    coefs = backend.to_device(thetas[..., :-1].reshape(-1, len(center)))
    intercepts = backend.to_device(compute_intercepts(thetas, center))
    for rows, X in shard.X.iter_chunks(coefs.shape[0]):
        raw = backend.xp.reshape(X.multiply(coefs).T, (len(thetas), loss.n_outputs, -1))
        y = shard.y[rows, ...]
        sample_weight = shard.weights[rows]
        if isinstance(raw, np.ndarray):
            raw = np.ascontiguousarray(raw).reshape(len(thetas), -1)
            _sum_batch(loss, raw, intercepts, y, sample_weight, np.empty(raw.shape[1]), totals)
            continue
        for index in range(len(thetas)):
            sums = allocate_totals(loss, backend)
            evaluate_loss(loss, raw[index, ...].T, intercepts[index, :], y, sample_weight, sums)
            totals[index, :] += sums
    return to_numpy(totals)


def sum_hessian_products(
    shard: Shard, predictor: LinearPredictor, directions: Array, with_product: bool, is_step: bool
) -> HessianProducts:
    """If `is_step`, there is one direction, and its effect on the probabilities is measured too."""
    loss = predictor.loss_function
    backend = shard.X.backend
    xp = backend.xp
    n_outputs, n_directions, width = directions.shape
    form = backend.zeros((n_directions, n_directions))
    product = backend.zeros((n_outputs * n_directions, width) if with_product else 0)
    max_probability_decrease = 0.0
    can_mask = False
    all_weights = predictor.get_hessian_weights(shard)
    for rows, X in shard.X.iter_chunks(n_outputs * n_directions):
        weights = all_weights[rows, :n_outputs]
        changes = multiply_centered(X, directions, predictor.center)
        if loss.is_coupled and not is_step:  # relative to the likeliest class, m̄ has no catastrophic cancellation
            changes = changes - xp.take_along_axis(changes, xp.argmax(weights, axis=1)[:, None, None], axis=1)
        changes = center_changes(loss, changes, weights)
        deltas = changes * weights[:, :, None]
        form += xp.reshape(changes, (-1, n_directions)).T @ xp.reshape(deltas, (-1, n_directions))
        if with_product:
            deltas = xp.reshape(deltas, (X.shape[0], -1))
            product[:, :-1] += X.multiply_transposed(deltas)
            product[:, -1] += xp.sum(deltas, axis=0)
        if not (is_step and loss.self_concordance):
            continue
        decrease = loss.self_concordance * float(xp.max(abs(changes)))
        if not decrease <= MAX_RELATIVE_CHANGE:  # a sharper bound needs the raw predictions
            y = shard.y[rows, ...]
            raw = predictor.predict_chunk(X, y)
            decrease = float(xp.max(xp.where(weights > 0, loss.compute_relative_decrease(raw, changes[:, :, 0]), 0.0)))
            can_mask = can_mask or bool(xp.any(predictor.find_saturating(raw, changes[:, :, 0], y) & (weights > 0)))
        max_probability_decrease = max(max_probability_decrease, decrease)
    return HessianProducts(to_numpy(form), to_numpy(product), max_probability_decrease, can_mask)


def sum_dual_change(
    shard: Shard, current: LinearPredictor, kept: LinearPredictor, step: Array, negligible_curvature: float
) -> Array:
    """Return the sums behind `DualTerms`, for the samples' Hessians at `kept`."""
    weights = kept.get_hessian_weights(shard)
    curvatures = current.get_curvatures(shard)
    sums = np.zeros(3)
    for rows, X in shard.X.iter_chunks(len(step)):
        arrays = multiply_centered(X, step, current.center), weights[rows, :], curvatures[rows, :]
        sums += measure_dual_change(current.loss_function, *arrays, shard.weights[rows], negligible_curvature)
    return sums


def find_curvature_maxima(shard: Shard, current: LinearPredictor, kept: LinearPredictor) -> CurvatureMaxima:
    by_output = [np.ascontiguousarray(predictor.get_curvatures(shard).T) for predictor in (kept, current)]
    return CurvatureMaxima(*_find_curvature_maxima(by_output[0], by_output[1], shard.weights))


def sum_targets(shard: Shard, loss: Loss) -> Array:
    """Return the weighted sums of y, or of its one-hot encoding."""
    if loss.is_classification:
        return np.bincount(to_numpy(shard.y), to_numpy(shard.weights), max(loss.n_outputs, 2))
    return to_numpy(shard.weights @ shard.y)


def sum_fourth_powers(shard: Shard, center: Array) -> Array:
    return shard.X.compute_power_sums(shard.weights, center, True)[1]


@kernel
def _find_curvature_maxima(kept: Array, current: Array, sample_weight: Array) -> tuple[float, float, float]:
    """Non-negative floats have the order of their bits as integers, whose maximum is vectorised."""
    ratio = curvature = inverse_weight = np.int64(0)
    for k in range(len(kept)):
        for i in range(len(sample_weight)):
            inverse = 1 / sample_weight[i]
            ratio = max(ratio, np.float64(kept[k, i] / (current[k, i] + 1e-300)).view(np.int64))
            curvature = max(curvature, np.float64(kept[k, i] * inverse).view(np.int64))
            inverse_weight = max(inverse_weight, np.float64(inverse).view(np.int64))
    return (
        np.int64(ratio).view(np.float64),
        np.int64(curvature).view(np.float64),
        np.int64(inverse_weight).view(np.float64),
    )


@kernel
def _sum_batch(
    loss: Loss, raw: Array, intercepts: Array, y: Array, sample_weight: Array, curvatures: Array, totals: Array
) -> None:
    for index in range(len(raw)):
        loss.compute_loss_and_gradient(raw[index], intercepts[index], y, sample_weight, curvatures, totals[index])


@kernel
def _sum_rows(
    loss: Loss,
    X: RowMajorMatrix,
    y: Array,
    sample_weight: Array,
    coef: Array,
    intercept: Array,
    residuals: Array,
    curvatures: Array,
    totals: Array,
    gradient: Array,
) -> None:
    """Multiply by X and by Xᵀ for one output, a few rows at a time, so that X is read from memory once."""
    for start in range(0, len(y), ROW_GROUP_SIZE):
        count = min(ROW_GROUP_SIZE, len(y) - start)
        for i in range(count):
            residuals[i] = dot(X, start + i, coef)
        loss.compute_loss_and_gradient(
            residuals[:count], intercept, y[start:], sample_weight[start:], curvatures[start:], totals
        )
        for i in range(count):
            add_scaled(X, start + i, residuals[i], gradient)
