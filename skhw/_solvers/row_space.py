"""Wide data under a ridge or no penalty, as an equivalent problem with at most n features.

Gradients and minimum-norm Newton steps are combinations of the samples. If XXᵀ = ZZᵀ, the same problem on Z has the
same raw predictions and the same penalty, and so the same optimum.
"""

from functools import partial

import numpy as np

from .._execution.local import LocalData
from .._execution.shards import Shard
from .._matrices import DenseMatrix
from .._objective.cholesky import PivotedCholesky, compute_unit_scale
from .._objective.objective import Objective
from .._objective.predictor import compute_intercepts
from .._penalties import make_elastic_net
from .._precision import EPS, MIN_CHOLESKY_PIVOT, NULL_SPACE_TOL
from .._typing import Array


class RowSpace:
    """The columns of Z are combinations of most columns of X, followed by the others, which are kept separate."""

    def __init__(self, objective: Objective, is_euclidean: bool) -> None:
        """Without a penalty, the solution has least norm: in the units of X if `is_euclidean`, or else standardised."""
        self.original = objective
        self.shard = shard = objective.data.gather_rows("A solve in the row space")
        n_rows = len(shard.y)
        self.metric, self.separate = _compute_metric(objective, is_euclidean, n_rows)

        transposed = LocalData.from_shard(Shard(shard.host_X.transpose(), self.metric, self.metric))
        kernel_matrix = np.ascontiguousarray(transposed.sum(_sum_kernel_matrix, n_rows))
        self.cholesky = PivotedCholesky(
            kernel_matrix,
            compute_unit_scale(kernel_matrix.diagonal(), 1.0),
            partial(_multiply_kernel_matrix, transposed),
            lambda pivots: int((pivots > EPS / NULL_SPACE_TOL).sum()),
        )
        self.rank = self.cholesky.rank
        # `lift` goes through XXᵀ, and so cannot follow a direction that this matrix does not resolve.
        self.is_accurate = bool(self.cholesky.diagonal.min(initial=1) ** 2 > MIN_CHOLESKY_PIVOT)

        Z = np.hstack([self.cholesky.to_matrix().T, shard.host_X.select_columns(self.separate).to_array()])
        data = LocalData.from_shard(Shard(DenseMatrix(Z), shard.y, shard.weights))
        mask = objective.trainable_mask
        trainable_mask = np.concatenate([np.ones(self.rank, dtype=bool), mask[self.separate], mask[-1:]])
        ridge = objective.penalty.ridge
        penalty = make_elastic_net(0.0, np.append(np.full(self.rank, ridge.max()), ridge[self.separate]) / 2)
        penalty = penalty._replace(has_offset=objective.penalty.has_offset)
        center = data.moments.mean if mask[-1] else np.zeros(Z.shape[1])
        self.objective = Objective(data, objective.loss_function, penalty, center, trainable_mask)

    def reduce(self, theta: Array) -> Array:
        """Return the reduced θ with the same raw predictions."""
        combined = self.cholesky.whiten(self.shard.compute_raw_predictions(theta[:, :-1] * (self.metric > 0)).T)
        coefs = np.hstack([combined, theta[:, self.separate]])
        return np.column_stack([coefs, compute_intercepts(theta, self.original.center) + coefs @ self.objective.center])

    def lift(self, reduced: Array) -> Array:
        """Return the original θ for a reduced one, or for a stack of them."""
        flat = reduced.reshape(-1, reduced.shape[-1])
        dual = np.ascontiguousarray(self.cholesky.invert_whitening(flat[:, : self.rank]).T)
        coefs = self.metric * sum(X.multiply_transposed(dual[rows]) for rows, X in self.shard.X.iter_chunks())
        coefs[:, self.separate] = flat[:, self.rank : -1]
        intercepts = compute_intercepts(flat, self.objective.center) + coefs @ self.original.center
        return np.column_stack([coefs, intercepts]).reshape(*reduced.shape[:-1], -1)


def _compute_metric(objective: Objective, is_euclidean: bool, n_rows: int) -> tuple[Array, Array]:
    """Return each feature's weight in XXᵀ, which makes all their penalties equal; and the features kept separate."""
    is_trainable = objective.trainable_mask[:-1]
    mean_squares = objective.column_scales[:-1] ** 2
    ridge = objective.penalty.ridge[:-1]
    if objective.penalty.is_zero:
        metric = is_trainable / (1.0 if is_euclidean else mean_squares)
    else:
        metric = np.divide(ridge.max(), ridge, out=np.zeros_like(ridge), where=is_trainable & (ridge > 0))
    # Unpenalised and fixed columns cannot be combined, and huge ones would round the others away in XXᵀ.
    sizes = metric * mean_squares
    is_huge = sizes > 1e6 * (np.partition(sizes, -n_rows)[-n_rows] if n_rows <= len(sizes) else np.inf)
    separate = np.flatnonzero(is_trainable & ((metric == 0) | is_huge) | (objective.make_start()[0, :-1] != 0))
    metric[separate] = 0
    return metric, separate


def _sum_kernel_matrix(features: Shard, n_rows: int) -> Array:
    return features.X.compute_gram(features.weights, np.zeros(n_rows), np.arange(n_rows))[:-1, :-1]


def _multiply_kernel_matrix(features: LocalData, directions: Array) -> tuple[Array, Array]:
    result = features.sum(_sum_kernel_products, np.ascontiguousarray(directions.T))
    return result[:, : len(directions)].T, result[:, len(directions) :]


def _sum_kernel_products(features: Shard, directions: Array) -> Array:
    """Return [DK, DKDᵀ] for the kernel matrix K, with the products taken through X."""
    result = np.zeros((len(directions), sum(directions.shape)))
    for rows, X in features.X.iter_chunks(len(directions)):
        products = X.multiply(directions)
        weighted = products * features.weights[rows, None]
        result += np.hstack([X.multiply_transposed(weighted), products.T @ weighted])
    return result
