"""Robust variances: the sum of the squared influences of the samples, or of the clusters, on an estimate.

A sample's influence on θ is −H⁻¹ times its gradient. Squaring that, instead of multiplying H⁻¹ · Σ ggᵀ · H⁻¹, keeps the
digits of nearly dependent columns.

The sandwich is reliable only if many clusters contribute to it. With u_g for the variance that the model gives to the
influence of cluster g, (Σ u_g)² / Σ u_g² is the effective number of clusters (Carter, Schnepel & Steigerwald, 2017).
"""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
import pandas as pd

from .._compile import kernel
from .._execution.shards import Data, Shard
from .._losses import allocate_totals, evaluate_loss
from .._matrices.backend import to_numpy
from .._matrices.costs import check_array_size
from .._matrices.row_major import add_scaled
from .._objective.predictor import LinearPredictor, multiply_centered
from .._objective.sample_hessians import center_changes
from .._typing import Array


class Sandwich(NamedTuple):
    """For each estimate. Without clusters, each sample counts as one."""

    variances: Array
    model_variances: Array  # Σ u_g
    effective_counts: Array
    n_clusters: int  # or 0


def compute_sandwich(data: Data, predictor: LinearPredictor, directions: Array, is_clustered: bool) -> Sandwich:
    """Each direction is an estimate's column of H⁻¹."""
    if is_clustered:
        influences, shares = np.split(data.sum(_sum_by_cluster, predictor, directions).sums, 2, axis=1)
        n_clusters = len(shares)
        if n_clusters < 2:
            raise ValueError("groups has one cluster among the rows that have weight. Clustered errors need many.")
        variances = np.einsum("gq,gq->q", influences, influences) * n_clusters / (n_clusters - 1)
        totals = shares.sum(axis=0)
        squares = np.einsum("gq,gq->q", shares, shares)
    else:
        n_clusters = 0
        variances, totals, squares = data.sum(_sum_over_samples, predictor, directions)
    return Sandwich(variances, totals, totals * totals / squares, n_clusters)


@dataclass
class _ClusterSums:
    """They are matched by label, since a cluster may span shards."""

    labels: Array
    sums: Array

    def __add__(self, other: _ClusterSums) -> _ClusterSums:
        codes, labels = pd.factorize(pd.Index(self.labels).append(pd.Index(other.labels)))
        sums = _allocate_sums(len(labels), self.sums.shape[1])
        sums[: len(self.sums)] = self.sums
        sums[codes[len(self.sums) :]] += other.sums
        return _ClusterSums(labels, sums)


def _allocate_sums(n_clusters: int, n_estimates: int) -> Array:
    check_array_size((n_clusters, n_estimates), "clusters by parameters", "Use fewer features or larger clusters.")
    return np.zeros((n_clusters, n_estimates))


def _iter_influences(
    shard: Shard, predictor: LinearPredictor, directions: Array
) -> Iterator[tuple[slice, Array, Array, Array]]:
    """Yield chunks of samples, with their residuals, the model's variances of those, and the changes of their raw
    predictions along each direction.
    """
    loss = predictor.loss_function
    intercept = shard.X.backend.zeros(loss.n_outputs)
    totals = allocate_totals(loss, shard.X.backend)
    for rows, X in shard.X.iter_chunks(directions[..., 0].size):
        y = shard.y[rows, ...]
        weights = shard.weights[rows]
        residuals, curvatures = evaluate_loss(loss, predictor.predict_chunk(X, y), intercept, y, weights, totals)
        changes = center_changes(loss, multiply_centered(X, directions, predictor.center), curvatures)
        yield rows, residuals, curvatures * weights[:, None], changes


def _sum_over_samples(shard: Shard, predictor: LinearPredictor, directions: Array) -> Array:
    """Return the sums of the squared influences, of u, and of u²."""
    xp = shard.X.backend.xp
    sums = shard.X.backend.zeros((3, directions.shape[1]))
    for _, residuals, curvatures, changes in _iter_influences(shard, predictor, directions):
        influences = xp.sum(changes * residuals[:, :, None], axis=1)
        shares = xp.sum(changes * changes * curvatures[:, :, None], axis=1)
        sums += xp.stack([xp.sum(terms, axis=0) for terms in (influences * influences, shares, shares * shares)])
    return to_numpy(sums)


def _sum_by_cluster(shard: Shard, predictor: LinearPredictor, directions: Array) -> _ClusterSums:
    """Each cluster has the influences on all estimates, followed by all u."""
    codes, labels = pd.factorize(shard.groups)
    sums = _allocate_sums(len(labels), 2 * directions.shape[1])
    for rows, *arrays in _iter_influences(shard, predictor, directions):
        residuals, curvatures, changes = (np.ascontiguousarray(to_numpy(values)) for values in arrays)
        _add_to_clusters(codes[rows], residuals, curvatures, changes, sums)
    return _ClusterSums(labels, sums)


@kernel
def _add_to_clusters(codes: Array, residuals: Array, curvatures: Array, changes: Array, sums: Array) -> None:
    n_samples, n_outputs, n_estimates = changes.shape
    for i in range(n_samples):
        shares = sums[codes[i], n_estimates:]
        for k in range(n_outputs):
            add_scaled(changes[i], k, residuals[i, k], sums[codes[i]])
            for q in range(n_estimates):
                shares[q] += curvatures[i, k] * changes[i, k, q] * changes[i, k, q]
