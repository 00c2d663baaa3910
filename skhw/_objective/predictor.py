"""The linear predictor at one θ, which each shard evaluates when it needs it."""

from dataclasses import dataclass, field
from typing import Any
from weakref import WeakKeyDictionary

from .._execution.shards import Shard
from .._losses import Loss, allocate_totals, evaluate_loss
from .._losses.protocol import MASKED_LOGIT_MARGIN
from .._matrices import Matrix
from .._matrices.backend import get_namespace
from .._precision import CHOLESKY_PIVOT_TOL, MIN_CHOLESKY_PIVOT
from .._typing import Array
from .sample_hessians import MAX_RELATIVE_CHANGE, center_changes


def compute_intercepts(theta: Array, center: Array) -> Array:
    """Return the raw predictions at x = 0, for a θ whose intercept is at x = center."""
    return theta[..., -1] - theta[..., :-1] @ center


def multiply_centered(X: Matrix, theta: Array, center: Array) -> Array:
    """Return W(x − center) + b for a chunk of samples. θ may be an array of shape (..., n_features + 1)."""
    flat = theta.reshape(-1, theta.shape[-1])
    raw = X.multiply(flat[:, :-1])
    raw += X.backend.to_device(compute_intercepts(flat, center))
    return X.backend.xp.reshape(raw, (-1, *theta.shape[:-1]))


@dataclass(eq=False)
class LinearPredictor:
    """z = W(x − center) + b, in which some saturating entries may be masked, so that they have no loss.

    Each of `masking_steps` in turn masks the entries that `find_saturating` gives for it. If `is_uniform`, the entries
    with a negligible residual are masked too, and all others get z = 0.
    """

    loss_function: Loss
    theta: Array
    center: Array
    masking_steps: tuple[Array, ...] = ()
    is_uniform: bool = False
    # The curvatures, in chunks, of each shard that is still in memory.
    cache: WeakKeyDictionary[Shard, list[Array]] = field(default_factory=WeakKeyDictionary, init=False)
    hessian: tuple[Any, Array] | None = field(default=None, init=False)  # with its request, if the evaluation made one

    def __reduce__(self) -> tuple[Any, ...]:
        """Dask workers receive the predictor without what it has cached."""
        return type(self), (self.loss_function, self.theta, self.center, self.masking_steps, self.is_uniform)

    def predict_chunk(self, X: Matrix, y: Array) -> Array:
        loss = self.loss_function
        raw = multiply_centered(X, self.theta, self.center)
        xp = get_namespace(raw)
        for step in self.masking_steps:
            mask = self.find_saturating(raw, multiply_centered(X, step, self.center), y)
            raw = xp.where(mask, raw + MASKED_LOGIT_MARGIN * loss.compute_saturation_signs(raw, y), raw)
        if self.is_uniform:
            is_negligible = abs(loss.compute_sample_terms(raw, y)[2]) < CHOLESKY_PIVOT_TOL
            raw = xp.where(is_negligible, MASKED_LOGIT_MARGIN * loss.compute_saturation_signs(raw, y), 0.0)
        return raw

    def predict_shard(self, shard: Shard) -> Array:
        chunks = shard.X.iter_chunks(self.loss_function.n_outputs)
        return shard.X.backend.xp.concat([self.predict_chunk(X, shard.y[rows, ...]) for rows, X in chunks])

    def find_saturating(self, raw: Array, changes: Array, y: Array) -> Array:
        """Return the mask of the entries with a small residual that `changes` would reduce by more than the limit."""
        loss = self.loss_function
        _, _, residuals, curvatures = loss.compute_sample_terms(raw, y)
        changes = center_changes(loss, changes, curvatures)
        is_infeasible = (loss.compute_relative_decrease(raw, changes) > MAX_RELATIVE_CHANGE) & (curvatures > 0)
        return is_infeasible & (loss.compute_saturation_signs(raw, y) * changes > 0) & (abs(residuals) < 0.5)

    def get_curvatures(self, shard: Shard) -> Array:
        """Return the weighted curvatures, of shape (n_samples, n_outputs). The last evaluation usually has them."""
        loss = self.loss_function
        backend = shard.X.backend
        chunks = self.cache.get(shard)
        if chunks is None:
            raw = self.predict_shard(shard)
            intercept = backend.zeros(loss.n_outputs)
            chunks = [evaluate_loss(loss, raw, intercept, shard.y, shard.weights, allocate_totals(loss, backend))[1]]
        if len(chunks) > 1:
            chunks = [backend.xp.concat([chunk.T for chunk in chunks], axis=1).T]
        self.cache[shard] = chunks
        return chunks[0]

    def get_hessian_weights(self, shard: Shard) -> Array:
        """Return the curvatures, with those set to 0 that are too small to give any direction a measurable length."""
        curvatures = self.get_curvatures(shard)
        xp = shard.X.backend.xp
        if self.loss_function.self_concordance and xp.min(curvatures) < MIN_CHOLESKY_PIVOT**2 * xp.max(curvatures):
            # A probability near 1 has almost no curvature itself.
            largest = xp.max(xp.where(curvatures <= 0.5 * shard.weights[:, None], curvatures, 0.0))
            curvatures[curvatures < MIN_CHOLESKY_PIVOT**2 * largest] = 0
        return curvatures
