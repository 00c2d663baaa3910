"""Hessians of the loss, summed over one shard."""

from dataclasses import dataclass
from itertools import combinations
from typing import Any, Literal, cast

import numpy as np

from .._execution.shards import Shard
from .._matrices import Matrix
from .._matrices.backend import as_float64, get_namespace, to_numpy
from .._matrices.costs import CALL_COST, CostModel
from .._matrices.moments import Moments
from .._typing import Array
from .predictor import LinearPredictor


@dataclass(frozen=True)
class HessianRequest:
    """Second derivatives by the entries in `mask`, with the intercept at x = origin.

    `mask` has one row for each coupled output. "exact" gives one matrix. The other forms ignore the coupling:
    "diagonal" gives one vector for each output, "blocks" one matrix estimated from about `sample_fraction` of the
    samples, and "shared" only the mean of those matrices.

    `levels` are one-hot columns, whose block of the Hessian is diagonal. An exact matrix then leaves that block out:
    its columns are in the order of `split_indices`, and its rows are those of the other features and the intercept.
    """

    form: Literal["diagonal", "shared", "blocks", "exact"]
    mask: Array
    origin: Array
    sample_fraction: float = 1.0
    levels: range = range(0)

    def split_indices(self) -> tuple[Array, Array]:
        """Return the indices, among the entries in `mask`, of the levels and of the others."""
        start, stop = self.mask[0].nonzero()[0].searchsorted([self.levels.start, self.levels.stop])
        return np.arange(start, stop), np.r_[:start, stop : self.mask.sum()]


def sum_hessian(shard: Shard, predictor: LinearPredictor, request: HessianRequest) -> Array:
    weights = predictor.get_hessian_weights(shard).T
    is_coupled = predictor.loss_function.is_coupled
    if request.form == "exact":
        if is_coupled:
            return _sum_coupled(shard, weights, request)
        return _sum_gram(shard.X, weights[0, :], request.mask[0], request)

    weights = weights * (1 - weights / shard.weights) if is_coupled else weights[:1, :]
    weights = shard.X.backend.xp.clip(weights, min=0.0)
    if request.form == "shared":
        weights = shard.X.backend.xp.mean(weights, axis=0, keepdims=True)
    sum_part = _sum_diagonal if request.form == "diagonal" else _sum_sampled_gram
    first = sum_part(shard.X, weights[0, :], request)
    if weights.shape[0] == 1:
        return first[None]
    parts = np.empty((weights.shape[0], *first.shape))  # filled one by one, so that scratch memory is reused
    parts[0] = first
    for k in range(1, len(parts)):
        parts[k] = sum_part(shard.X, weights[k, :], request)
    return parts


def sum_hessian_rows(shard: Shard, predictor: LinearPredictor, features: Array, first: int) -> Array:
    """Return rows `first:` of a single output's Hessian on these features, followed by the intercept."""
    return shard.X.compute_gram(predictor.get_hessian_weights(shard)[:, 0], predictor.center, features, first)


def estimate_coupled_costs(costs: CostModel, n_outputs: int, size: int) -> tuple[float, float]:
    """Return the cost of an exact Hessian on `size` entries by pairs of classes, and by one stacked product."""
    pair_cost = costs.estimate_gram_cost(min(2 * size // n_outputs, costs.n_columns + 1)) + 4 * CALL_COST
    stacked_cost = 0.6 * costs.estimate_gram_cost(size) + n_outputs * costs.estimate_gram_cost(size // n_outputs + 1)
    return n_outputs * (n_outputs - 1) / 2 * pair_cost, np.inf if costs.is_sparse else stacked_cost


def _sum_coupled(shard: Shard, weights: Array, request: HessianRequest) -> Array:
    """Sum (diag(p) − ppᵀ) ⊗ xxᵀ. Neither method subtracts p² from p, which could cancel catastrophically."""
    mask = request.mask
    ends = np.cumsum(mask.sum(axis=1)).tolist()
    spans = list(map(slice, [0, *ends[:-1]], ends, strict=True))
    scaled = weights / shard.X.backend.xp.sqrt(shard.weights)  # the product of two classes' rows is w p_k p_l
    if mask[:, -1].all() and not mask[:, :-1].any():
        pairs = to_numpy(scaled @ scaled.T) * (1 - np.eye(len(mask)))
        return np.diag(pairs.sum(axis=1)) - pairs

    pair_cost, stacked_cost = estimate_coupled_costs(shard.X.costs, len(mask), ends[-1])
    if stacked_cost < pair_cost:
        hessian = -_sum_stacked_gram(shard.X, scaled, request)
        other_classes = shard.X.backend.to_device(1 - np.eye(len(mask))) @ scaled
        for k, span in enumerate(spans):
            hessian[span, span] = _sum_gram(shard.X, scaled[k, :] * other_classes[k, :], mask[k], request)
        return hessian

    hessian = np.zeros((ends[-1], ends[-1]))
    for a, b in combinations(range(len(mask)), 2):  # diag(p) − ppᵀ = Σ_{a<b} p_a p_b (e_a − e_b)(e_a − e_b)ᵀ
        either = mask[a] | mask[b]
        gram = _sum_gram(shard.X, scaled[a, :] * scaled[b, :], either, request)
        in_a = _to_index(mask[a][either])
        in_b = _to_index(mask[b][either])
        hessian[spans[a], spans[a]] += gram[in_a][:, in_a]
        hessian[spans[b], spans[b]] += gram[in_b][:, in_b]
        hessian[spans[a], spans[b]] = -gram[in_a][:, in_b]
        hessian[spans[b], spans[a]] = hessian[spans[a], spans[b]].T
    return hessian


def _sum_stacked_gram(X: Matrix, factors: Array, request: HessianRequest) -> Array:
    """Return GGᵀ for dense X, where G has the row factors[k] · (X[:, j] − origin[j]) for each entry (k, j)."""
    backend = X.backend
    xp = backend.xp
    outputs, columns = request.mask.nonzero()
    features = np.flatnonzero(request.mask[:, :-1].any(axis=0))
    origin = backend.to_device(request.origin[features, None])
    output_indices = backend.to_device(outputs)
    feature_indices = backend.to_device(features.searchsorted(columns))  # the intercept follows the features
    gram = backend.zeros((len(outputs), len(outputs)))
    for rows, chunk in X.iter_chunks(8 * len(outputs)):
        centered = as_float64(cast(Any, chunk.select_columns(features)).values).T - origin
        centered = xp.concat([centered, backend.zeros((1, chunk.shape[0])) + 1])
        stacked = xp.take(centered, feature_indices, axis=0)
        stacked *= xp.take(factors[:, rows], output_indices, axis=0)
        gram += stacked @ stacked.T
    return to_numpy(gram)


def _sum_gram(X: Matrix, weights: Array, column_mask: Array, request: HessianRequest) -> Array:
    features = column_mask[:-1].nonzero()[0]
    if request.levels:
        levels, others = request.split_indices()
        features = features[np.append(levels, others[: len(others) - column_mask[-1]])]
        return X.compute_gram(weights, request.origin, features, len(levels))
    if len(features):
        gram = X.compute_gram(weights, request.origin, features)
    else:
        gram = np.array([[float(X.backend.xp.sum(weights))]])
    return gram if column_mask[-1] else gram[:-1, :-1]


def _sum_sampled_gram(X: Matrix, weights: Array, request: HessianRequest) -> Array:
    if request.sample_fraction < 1 and X.backend.xp.any(weights > 0):
        rows, weights = _sample_rows(weights, request.sample_fraction * X.shape[0])
        X = X.select_rows(rows)
    return _sum_gram(X, weights, request.mask[0], request)


def _sum_diagonal(X: Matrix, weights: Array, request: HessianRequest) -> Array:
    moments = Moments.from_matrix(X, weights + 1e-300)  # a mean needs some weight
    return np.append(moments.scatter + moments.weight * (moments.mean - request.origin) ** 2, moments.weight)


def _sample_rows(weights: Array, count: float) -> tuple[Array, Array]:
    """Draw about `count` rows by systematic sampling in proportion to `weights`. Return them and their new weights."""
    xp = get_namespace(weights)
    interval = float(xp.sum(weights)) / max(count, 1)
    drawn_counts = xp.floor(xp.cumulative_sum(xp.clip(weights / interval, max=1.0), include_initial=True) + 0.5)
    (rows,) = xp.nonzero(drawn_counts[1:] != drawn_counts[:-1])
    return rows, xp.clip(xp.take(weights, rows), min=interval)


def _to_index(mask: Array) -> slice | Array:
    return slice(None) if mask.all() else mask
