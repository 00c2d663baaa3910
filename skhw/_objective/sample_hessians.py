"""Each sample's Hessian V, applied to a change m of its raw predictions.

With curvatures v, Vm = v · m. If the outputs are coupled, Vm = v · (m − m̄), where m̄ is the v-weighted mean of m.
"""

import numpy as np

from .._compile import TILE_SIZE, allocate_tile, kernel
from .._losses import Loss
from .._matrices.backend import get_namespace
from .._typing import Array
from .protocol import DualTerms

# The largest relative change of a fitted probability that a dual point may have. Up to 1 is feasible. Along a
# separating direction, a Newton step changes some probability by exactly 1, so the limit is halfway, clear of rounding.
MAX_RELATIVE_CHANGE = 0.5


def center_changes(loss: Loss, changes: Array, curvatures: Array) -> Array:
    """Return m − m̄ for a coupled loss, and otherwise m. Axes after (sample, output) are kept."""
    if not loss.is_coupled:
        return changes
    xp = get_namespace(changes)
    probabilities = curvatures / xp.sum(curvatures, axis=1, keepdims=True)
    probabilities = xp.reshape(probabilities, probabilities.shape + (1,) * (changes.ndim - 2))
    return changes - xp.sum(probabilities * changes, axis=1, keepdims=True)


def measure_dual_change(
    loss: Loss, changes: Array, weights: Array, curvatures: Array, sample_weight: Array, negligible_curvature: float
) -> Array:
    """Return the sums behind `DualTerms` on any backend. V has `weights`, and the samples now have `curvatures`."""
    if isinstance(changes, np.ndarray):
        changes, weights, curvatures = (np.ascontiguousarray(values.T) for values in (changes, weights, curvatures))
        return np.array([*sum_dual_terms(loss, changes, weights, curvatures, sample_weight, negligible_curvature)])
    xp = get_namespace(changes)
    deltas = weights * center_changes(loss, changes, weights)
    sizes = loss.self_concordance * abs(deltas)
    is_feasible = sizes <= MAX_RELATIVE_CHANGE * curvatures
    is_negligible = weights < negligible_curvature * sample_weight[:, None]
    squares = deltas * deltas / sample_weight[:, None]
    gaps = xp.where(is_feasible & (sizes > 0), deltas * deltas / (2 * curvatures - sizes), 0.0)
    loss_gap = float(xp.sum(gaps)) if xp.all(is_feasible | is_negligible) else np.inf
    return np.array([loss_gap, float(xp.sum(squares)), float(xp.sum(xp.where(is_feasible, 0.0, squares)))])


@kernel
def sum_dual_terms(
    loss: Loss, changes: Array, weights: Array, curvatures: Array, sample_weight: Array, negligible_curvature: float
) -> DualTerms:
    """The same on the host, for arrays of shape (n_outputs, n_samples)."""
    loss_gap = change_square = dropped_square = infeasible_count = 0.0
    mean_change = allocate_tile()
    inverse_weight = allocate_tile()
    for start in range(0, changes.shape[1], TILE_SIZE):
        count = min(TILE_SIZE, changes.shape[1] - start)
        tile_weight = sample_weight[start:]
        for i in range(count):
            mean_change[i] = 0.0
            inverse_weight[i] = 1 / tile_weight[i]
        for k in range(len(changes) if loss.is_coupled else 0):
            m = changes[k, start:]
            v = weights[k, start:]
            for i in range(count):
                mean_change[i] += v[i] * m[i] * inverse_weight[i]
        for k in range(len(changes)):
            m = changes[k, start:]
            v = weights[k, start:]
            h = curvatures[k, start:]
            for i in range(count):
                delta = v[i] * (m[i] - mean_change[i])
                size = loss.self_concordance * abs(delta)
                square = delta * inverse_weight[i] * delta
                is_feasible = size <= MAX_RELATIVE_CHANGE * h[i]
                is_negligible = v[i] * inverse_weight[i] < negligible_curvature
                gap = delta / (2 * h[i] - size) * delta
                loss_gap += gap if is_feasible & (delta != 0) else 0.0
                change_square += square
                dropped_square += 0.0 if is_feasible else square
                infeasible_count += 0.0 if is_feasible | is_negligible else 1.0
    return DualTerms(np.inf if infeasible_count else loss_gap, change_square, dropped_square)
