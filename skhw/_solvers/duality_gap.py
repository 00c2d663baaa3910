"""The duality gap: a bound on J(θ) − J* that needs no knowledge of the optimum.

Take any dual point u, with one value for each sample and output, and let ĝ = Xᵀu / n. By the Fenchel–Young inequality,

    J(θ) − J* ≤ mean [ℓ(z) + ℓ*(u) − u z]  +  [λP(θ) + (λP)*(−ĝ) + ĝ · θ].
                      the loss's gap              the penalty's gap

The residuals r make the loss's gap 0, but then ĝ is the gradient, and the penalty's gap is infinite unless that is
exactly 0 in every unpenalised column. So take the residuals that the Newton step d predicts:

    u = r + V X d,        ĝ = gradient + H d,        where H = XᵀVX / n.

The step minimises the model, so ĝ satisfies the KKT conditions, and both gaps are second order in d. The samples'
Hessians V need not be those at θ. Any earlier ones do, as long as H was formed from them.

docs/mathematics.md has the derivation.
"""

import math
from typing import Any, Protocol

import numpy as np

from .._compile import kernel, subroutine
from .._objective.protocol import NewtonObjective, Point, compute_value
from .._typing import Array

# The kinds of entry of ĝ. `dual_errors` holds them until `_scale_errors` replaces them with bounds.
OUTSIDE_WORKING_SET, EXACT, INEXACT = -1.0, 0.0, 1.0


class StepPrediction(Protocol):
    """What a model whose Hessian is XᵀVX / n knows about its last step.

    On some entries, the "exact" ones, the step solves the KKT conditions as linear equations. A further correction of
    the step would remove what rounding has left of them, so ĝ counts as exact there, and the correction as an error.
    """

    @property
    def step(self) -> Array: ...

    @property
    def dual_gradient(self) -> Array:
        """Space for ĝ, of θ's shape."""

    @property
    def dual_errors(self) -> Array:
        """Space for a bound on the error of each entry of ĝ."""

    def predict_gradient(self, objective: Any, lam: float, point: Point) -> tuple[float, float, float]:
        """Write ĝ on the working set, and set its `dual_errors` to EXACT or INEXACT.

        Return dᵀHd, the H⁻¹-norm of the residual of the exact equations, and the factor by which an error in the
        gradient of unit columns would increase that norm.
        """


@subroutine
def is_separated(objective: NewtonObjective, point: Point) -> bool:
    """Return whether scaling θ up would take J to 0, which no θ attains."""
    return objective.can_separate and point.error == 0


@subroutine
def compute_relative_gap(objective: NewtonObjective, point: Point, value: float, absolute_gap: float) -> float:
    """Divide a bound on J − J* by the lower bound on J* that it implies, or by the null loss if J* is not attained."""
    if is_separated(objective, point):
        return absolute_gap / objective.null_loss
    return absolute_gap / max(value - absolute_gap, objective.min_optimum)


@subroutine
def add_scaling_cost(loss_gap: float, scale: float, loss: float, is_quadratic: bool) -> float:
    """Return a bound on the loss's gap at the dual point `scale · u`. At u = 0 that gap is at most the loss."""
    if is_quadratic:  # the gap is a squared distance, so the triangle inequality applies
        return (scale * math.sqrt(loss_gap) + (1 - scale) * math.sqrt(loss)) ** 2
    return scale * loss_gap + (1 - scale) * loss


@subroutine
def compute_step_gap(objective: NewtonObjective, model: StepPrediction, lam: float, point: Point, tol: float) -> float:
    """Return the bound on J − J* that the model's last step gives, or ∞ if its dual point is infeasible."""
    _reset_dual_gradient(point.gradient, model.dual_gradient, model.dual_errors)
    step_curvature, residual_norm, amplification = model.predict_gradient(objective, lam, point)
    terms = objective.bound_dual_terms(point, model.step, step_curvature)
    if not (objective.is_quadratic or terms.loss_gap <= tol * compute_value(point, lam) / 2):
        # Samples with less curvature make up under a tenth of H in any direction, so the others can replace them.
        negligible_curvature = 0.1 / max(amplification * amplification, 1.0)
        terms = objective.compute_dual_terms(point, model.step, negligible_curvature)
    if not terms.loss_gap < np.inf:
        return np.inf

    rounding = objective.estimate_rounding_errors(point)
    gradient_error = rounding.gradient + math.sqrt(terms.dropped_square)
    correction = residual_norm + amplification * gradient_error
    # The correction changes a unit column's ĝ by at most its norm times √H_jj. A softmax has curvatures below 1.
    inside_error = gradient_error + correction * math.sqrt(max(point.curvatures[0], 1.0))
    # Outside the working set, ĝ is the gradient plus Xᵀ(VXd) / n, which the Cauchy–Schwarz inequality bounds.
    outside_error = inside_error + math.sqrt(terms.change_square)
    _scale_errors(model.dual_errors, objective.column_scales, inside_error, outside_error)

    penalty_gap, scale = objective.penalty.compute_gap(
        lam, point.theta, model.dual_gradient, model.dual_errors, objective.trainable_mask, compute_value(point, lam)
    )
    loss_gap = (math.sqrt(terms.loss_gap) + correction + rounding.prediction) ** 2
    return add_scaling_cost(loss_gap, scale, point.loss + rounding.value, objective.is_quadratic) + penalty_gap


@kernel
def _reset_dual_gradient(gradient: Array, dual_gradient: Array, errors: Array) -> None:
    for k in range(gradient.shape[0]):
        for j in range(gradient.shape[1]):
            dual_gradient[k, j] = gradient[k, j]
            errors[k, j] = OUTSIDE_WORKING_SET


@kernel
def _scale_errors(errors: Array, column_scales: Array, inside_error: float, outside_error: float) -> None:
    for k in range(errors.shape[0]):
        for j in range(errors.shape[1]):
            error = outside_error if errors[k, j] == OUTSIDE_WORKING_SET else inside_error
            errors[k, j] = 0.0 if errors[k, j] == EXACT else column_scales[j] * error
