"""What the Newton loop and its Hessian models need from an objective."""

import math
from typing import Any, NamedTuple, Protocol

from .._compile import kernel, subroutine
from .._penalties import Penalty
from .._precision import EPS, SUM_ROUNDING_ERROR
from .._typing import Array

# At the default tol, a gap relative to this fraction of the null loss is 1e-15 of that loss: the last digit of a float.
MIN_RELATIVE_OPTIMUM = 1e-9


class Point(NamedTuple):
    """The objective's terms at θ. They do not depend on λ."""

    theta: Array
    gradient: Array  # of the mean loss, and 0 in the columns that are not trainable
    loss: float
    penalty: float  # at λ = 1
    error: float  # the misclassification rate or the mean squared error
    curvatures: Array  # for each output, the mean second derivative of the loss
    samples: Any  # the objective's own handle on each sample's curvature at θ


class RoundingErrors(NamedTuple):
    """Estimates of how far rounding may have changed the terms of a `Point`."""

    value: float
    gradient: float  # for a column with root mean square 1
    prediction: float  # of the raw predictions, in the norm of the Hessian


class DualTerms(NamedTuple):
    """The loss's side of a dual point u = r + δ, where r is the residuals. See `compute_dual_terms`."""

    loss_gap: float  # a bound on the mean Fenchel–Young gap; infinite if u is infeasible
    change_square: float  # the mean square of δ
    dropped_square: float  # the same for the entries that were left out of δ


class NewtonObjective(Protocol):
    @property
    def penalty(self) -> Penalty: ...

    @property
    def trainable_mask(self) -> Array:
        """The columns of θ that may change."""

    @property
    def column_scales(self) -> Array:
        """The root mean square of each centred column, or 1 if it is not trainable."""

    @property
    def null_loss(self) -> float: ...

    @property
    def min_optimum(self) -> float:
        """A gap is relative to the optimum, or to this value if the optimum is smaller."""

    @property
    def is_quadratic(self) -> bool:
        """Whether the Hessian is constant."""

    @property
    def is_coupled(self) -> bool: ...

    @property
    def can_extend_hessian(self) -> bool:
        """Whether `fill_hessian` can add rows to a Hessian."""

    @property
    def can_separate(self) -> bool:
        """Whether J has infimum 0 and no minimum once the error is 0, as for an unpenalised classifier."""

    def evaluate(self, theta: Array) -> Point: ...

    def evaluate_step(self, point: Point, step: Array, length: float) -> Point:
        """Evaluate at θ + length · step. Of all earlier points, only `point` is certain to stay valid."""

    def estimate_rounding_errors(self, point: Point) -> RoundingErrors: ...

    def set_hessian_weights(self, point: Point) -> None:
        """Keep each sample's Hessian V at `point`, for the next two methods."""

    def fill_hessian(self, outputs: Array, columns: Array, first: int, size: int, hessian: Array) -> None:
        """Write rows and columns `first:size` of the mean of XᵀVX, for the entries θ[outputs[a], columns[a]]."""

    def bound_dual_terms(self, point: Point, step: Array, step_curvature: float) -> DualTerms:
        """Return bounds on the result of the next method without reading X, given stepᵀ H step. They may be ∞."""

    def compute_dual_terms(self, point: Point, step: Array, negligible_curvature: float) -> DualTerms:
        """Measure δ = V X step, the change of the residuals that the kept Hessians predict.

        An entry of δ that would be infeasible is left out if its unweighted V is below `negligible_curvature`.
        """


@subroutine
def compute_value(point: Point, lam: float) -> float:
    return point.loss + lam * point.penalty


@subroutine
def make_quadratic_dual_terms(step_curvature: float) -> DualTerms:
    """Every sample has curvature 1, so stepᵀ H step determines the terms."""
    return DualTerms(step_curvature / 2, step_curvature, 0.0)


@kernel
def copy_matrix(source: Array, destination: Array) -> None:
    for k in range(source.shape[0]):
        for i in range(source.shape[1]):
            destination[k, i] = source[k, i]


@kernel
def add_step(penalty: Penalty, theta: Array, step: Array, length: float, out: Array) -> None:
    """Write θ + length · step, within the penalty's bounds."""
    for k in range(theta.shape[0]):
        for j in range(theta.shape[1]):
            out[k, j] = penalty.add_step(j, theta[k, j], length * step[k, j])


@kernel
def compute_prediction_size(theta: Array, column_sizes: Array, curvatures: Array) -> float:
    """Return the size of the terms in a raw prediction, in the norm of the Hessian. They may cancel each other."""
    largest = 0.0
    for k in range(theta.shape[0]):
        total = 0.0
        for j in range(theta.shape[1]):
            total += abs(theta[k, j]) * column_sizes[j]
        largest = max(largest, total * math.sqrt(curvatures[k]))
    return largest


@subroutine
def estimate_sample_rounding_errors(point: Point, column_sizes: Array) -> RoundingErrors:
    """For a point that was summed over the samples. A residual is about √(2 · loss · curvature)."""
    prediction_error = EPS * compute_prediction_size(point.theta, column_sizes, point.curvatures)
    residual_size = math.sqrt(2 * abs(point.loss))
    return RoundingErrors(
        SUM_ROUNDING_ERROR * point.loss + 2 * prediction_error * residual_size,
        SUM_ROUNDING_ERROR * residual_size * math.sqrt(max(point.curvatures[0], 1.0)),
        prediction_error,
    )
