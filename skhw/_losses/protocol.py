"""The `Loss` protocol, which is all that objectives and solvers know about a loss.

A loss is a named tuple under `compiled_class`. For each sample and output it gives

- the residual, which is the derivative of the weighted loss by the raw prediction, and
- the curvature h ≥ 0. A sample's Hessian is diag(h), or diag(h) − hhᵀ / Σh if the loss `is_coupled`.

`compute_loss_and_gradient` is a kernel. The other methods follow the array API standard, and so run on any device. They
take raw predictions of shape (n_samples, n_outputs).
"""

from typing import Protocol

import numpy as np

from .._matrices.backend import HOST, ArrayBackend, as_float64, get_namespace
from .._typing import Array

MASKED_LOGIT_MARGIN = 1e4  # a change of the raw prediction after which a saturating residual is exactly 0


class Loss(Protocol):
    """A convex, non-negative loss."""

    @property
    def n_outputs(self) -> int: ...

    @property
    def null_loss(self) -> float:
        """The mean loss at z = 0. It sets the scale below which an objective counts as zero."""

    @property
    def is_coupled(self) -> bool:
        """Whether the outputs share one softmax. If not, all outputs have the same Hessian."""

    @property
    def is_classification(self) -> bool:
        """Whether y holds class indices, and the error is the misclassification rate."""

    @property
    def self_concordance(self) -> float:
        """A constant M with |ℓ'''| ≤ M ℓ''. It is 0 for a quadratic loss.

        This bounds the Fenchel–Young gap of a dual point that differs from the residual by δ, with M |δ| ≤ h, by
        δ² / (2h − M |δ|).
        """

    @property
    def max_second_derivative(self) -> float:
        """The largest curvature of an unweighted sample, or its value at z = 0 if there is no largest."""

    def compute_loss_and_gradient(
        self, raw: Array, intercept: Array, y: Array, sample_weight: Array, curvatures: Array, totals: Array
    ) -> None:
        """Overwrite `raw` with the residuals, fill `curvatures`, and add to `totals` (see `allocate_totals`).

        `raw` holds Wx without the intercept. It and `curvatures` are flat, with one output after another.
        """

    def compute_sample_terms(self, raw: Array, y: Array) -> tuple[Array, Array, Array, Array]:
        """Return each sample's unweighted loss, error, residuals and curvatures, for data on a device."""

    def compute_saturation_signs(self, raw: Array, y: Array) -> Array:
        """Return, for each entry of `raw`, the direction ±1 in which its residual tends to 0, or 0 if there is none.

        No optimum exists if some change of the coefficients moves every raw prediction only in its direction.
        """

    def compute_relative_decrease(self, raw: Array, changes: Array) -> Array:
        """Return the first-order relative decrease of a fitted probability or mean when `raw` moves by `changes`.

        The linearised residuals are a feasible dual point as long as this is at most 1.
        """

    def fit_intercept_only(self, target_means: Array) -> Array:
        """Return the best constant raw predictions, given the weighted means of y, or of its one-hot encoding."""

    def compute_log_likelihood(self, mean_loss: float) -> float:
        """Return the mean log-likelihood of a sample."""

    def get_objective_scale(self, total_weight: float) -> float:
        """Return the ratio of the objective that the user sees to the mean loss."""


def allocate_totals(loss: Loss, backend: ArrayBackend = HOST) -> Array:
    """Return zeros for the weighted sums of the loss, the error, each residual and each diagonal Hessian entry."""
    return backend.zeros(2 + 2 * loss.n_outputs)


def evaluate_loss(
    loss: Loss, raw: Array, intercept: Array, y: Array, sample_weight: Array, totals: Array
) -> tuple[Array, Array]:
    """Return the residuals and curvatures at `raw + intercept` on any backend, and add to `totals`.

    `raw` may be overwritten.
    """
    if isinstance(raw, np.ndarray):
        residuals = np.asfortranarray(raw)
        curvatures = np.empty_like(residuals)
        loss.compute_loss_and_gradient(residuals.T.ravel(), intercept, y, sample_weight, curvatures.T.ravel(), totals)
        return residuals, curvatures
    xp = get_namespace(raw)
    losses, errors, residuals, curvatures = loss.compute_sample_terms(raw + intercept, y)
    diagonals = abs(residuals) * (1 - abs(residuals)) if loss.is_coupled else curvatures
    totals += sample_weight @ xp.concat([losses[:, None], as_float64(errors)[:, None], residuals, diagonals], axis=1)
    return residuals * sample_weight[:, None], curvatures * sample_weight[:, None]


def center_across_classes(loss: Loss, theta: Array, out: Array | None = None) -> Array:
    """Impose the sum-to-zero constraint along axis −2 if the loss is coupled. This changes no sample's loss."""
    if not loss.is_coupled:
        return theta
    return np.subtract(theta, theta.sum(axis=-2, keepdims=True) / loss.n_outputs, out=out)
