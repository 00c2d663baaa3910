"""Firth's objective: J(θ) = mean loss + log(det I(0) / det I(θ)) / 2n, where I is the Hessian of the loss.

The second term is the Jeffreys prior (Firth, 1993). It removes the first-order bias of the estimate. It also grows
without limit along a separating direction, so that a minimum always exists. J need not be convex.
"""

from dataclasses import dataclass, fields, replace
from functools import cached_property
from typing import Any, cast

import numpy as np

from .._execution.shards import Shard
from .._matrices.backend import to_numpy
from .._matrices.costs import MAX_FACTOR_ORDER, check_matrix_size
from .._typing import Array
from .cholesky import PivotedCholesky
from .factorization import HessianFactorization
from .objective import Objective
from .predictor import LinearPredictor, multiply_centered
from .protocol import Point


@dataclass(eq=False, kw_only=True)
class JeffreysObjective(Objective):
    """For two classes. The prior is `Point.penalty`, to be used with λ = 1, and is part of `Point.gradient`.

    `Point.samples` is the factorised information matrix I on the trainable columns.
    """

    unrestricted: JeffreysObjective | None = None  # a test fixes some columns at 0, but keeps them in the determinant

    is_convex = False

    @classmethod
    def from_likelihood(cls, objective: Objective) -> JeffreysObjective:
        check_matrix_size(int(objective.trainable_mask.sum()), "firth=True", "Use a penalty instead.", MAX_FACTOR_ORDER)
        return cls(**_get_arguments(objective.drop_penalty()))

    def drop_prior(self) -> Objective:
        return Objective(**_get_arguments(self))

    def restrict(self, trainable_mask: Array) -> JeffreysObjective:
        return replace(self, trainable_mask=trainable_mask, unrestricted=self.unrestricted or self)

    def evaluate(self, theta: Array) -> Point:
        """Take three passes: for the loss, for I, and for the samples' leverages."""
        point = super().evaluate(theta)
        predictor = point.samples
        unrestricted = self.unrestricted or self
        if theta.any() or self.unrestricted:
            information = HessianFactorization(self, 0.0, predictor, self.parameter_mask)
        else:
            information = self._null_information
        basis_mask, null_log_determinant = unrestricted._basis
        on_basis = information
        if not np.array_equal(basis_mask, self.parameter_mask):
            on_basis = HessianFactorization(unrestricted, 0.0, predictor, basis_mask)
        prior = np.inf
        if not len(on_basis.cholesky.dependent):
            prior = (null_log_determinant - _compute_log_determinant(on_basis)) / (2 * self.data.weight)
        if theta.any() and prior < np.inf:
            prior_gradient = self.data.sum(_sum_prior_gradient, predictor, on_basis.compute_inverse_root()[:, 0])
            self._center_sums(prior_gradient)
            point.gradient[:] += prior_gradient / (2 * self.data.weight**2)
        return point._replace(penalty=prior, samples=information)

    def compute_values(self, lams: Array, thetas: Array) -> Array:
        points = map(self.evaluate, np.ascontiguousarray(thetas))
        return np.array([point.loss + point.penalty for point in points])

    def find_eliminated_levels(self, mask: Array) -> range:
        return range(0)  # the leverages need the whole factor anyway

    @cached_property
    def _null_information(self) -> HessianFactorization:
        return HessianFactorization.from_columns(self, 0.0, self.parameter_mask)

    @cached_property
    def _basis(self) -> tuple[Array, float]:
        """The mask of independent columns that span the others, since det I may be 0; and their log det I(0)."""
        information = self._null_information
        mask = self.parameter_mask.copy()
        mask.flat[information.indices[information.cholesky.dependent]] = False
        return mask, _compute_log_determinant(information)


def _get_arguments(objective: Objective) -> dict[str, Any]:
    return {field.name: getattr(objective, field.name) for field in fields(Objective) if field.init}


def _compute_log_determinant(information: HessianFactorization) -> float:
    """On the independent columns."""
    cholesky = cast(PivotedCholesky, information.cholesky)
    return 2 * float(np.log(cholesky.diagonal / cholesky.scale[cholesky.independent]).sum())


def _sum_prior_gradient(shard: Shard, predictor: LinearPredictor, inverse_root: Array) -> Array:
    """Return Σ h_i (2 p_i − 1) x_i, where h_i is n times the leverage. This is n² times the gradient of −log det I."""
    xp = shard.X.backend.xp
    total = shard.X.backend.zeros(predictor.theta.shape)
    curvatures = predictor.get_hessian_weights(shard)
    for rows, X in shard.X.iter_chunks(len(inverse_root)):
        raw = predictor.predict_chunk(X, shard.y[rows])
        whitened = multiply_centered(X, inverse_root, predictor.center)
        whitened *= whitened
        leverages = curvatures[rows, :] * (whitened @ xp.ones_like(whitened[0, :]))[:, None]
        residuals = leverages * (1 - 2 / (1 + xp.exp(raw)))
        total[:, :-1] += X.multiply_transposed(residuals)
        total[:, -1] += xp.sum(residuals)
    return to_numpy(total)
