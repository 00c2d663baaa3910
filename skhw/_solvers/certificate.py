"""The duality gap of `duality_gap.py` from a fresh, accurate factorisation on some entries of θ.

With all entries that may change, the bound is close to the true gap. With only a small block that includes the
unpenalised columns, it costs about two passes, and the penalty's gap covers the other entries.

An outlier or a separated sample has a probability that every Newton step tries to remove entirely, which makes the dual
point infeasible. Such raw predictions are masked, the step is taken again without them, and their loss is added to the
bound.
"""

from dataclasses import dataclass, replace
from typing import cast

import numpy as np

from .._losses import center_across_classes
from .._objective.cholesky import PivotedCholesky
from .._objective.factorization import HessianFactorization
from .._objective.objective import Objective
from .._objective.predictor import LinearPredictor
from .._objective.protocol import Point, add_step, compute_value
from .._objective.sample_hessians import MAX_RELATIVE_CHANGE
from .._penalties.pieces import find_linear_pieces
from .._precision import EPS
from .._typing import Array
from .duality_gap import add_scaling_cost
from .subproblems.qr_active_set import solve_by_qr
from .working_set import WorkingSetSize, allocate_working_set


@dataclass(frozen=True)
class Certificate:
    point: Point
    absolute_gap: float  # a bound on J − J*, which is infinite if no dual point was found
    loss_gap: float  # the part of it that the step itself would gain
    steps: tuple[Array, ...]  # the Newton steps: first with all samples, and last with those that are not masked
    predictor: LinearPredictor  # with the masks
    factorization: HessianFactorization  # with the masks
    max_probability_decrease: float  # relative, in the last step

    @property
    def is_regular(self) -> bool:
        """Whether nothing was masked and no direction is near the null space. An optimum then exists."""
        return len(self.steps) == 1 and self.factorization.cholesky.is_well_conditioned


def select_certificate_entries(objective: Objective, lam: float, point: Point) -> Array:
    """Return the mask of the entries that a tight certificate needs: the working set, for each coupled output."""
    if objective.penalty.is_smooth:
        return objective.parameter_mask
    size = point.theta.size
    working_set = allocate_working_set(WorkingSetSize(point.theta.shape, size, 0.9, size))
    arrays = point.theta, point.gradient, objective.trainable_mask, objective.column_scales
    working_set.extend(objective.penalty, lam, *arrays)
    return working_set.member_mask.reshape(-1, *objective.parameter_mask.shape).any(axis=0)


def certify(lam: float, point: Point, factorization: HessianFactorization, max_masked_loss: float) -> Certificate:
    """Take the Newton step on the factorisation's entries. Give up if the masked loss exceeds `max_masked_loss`."""
    objective = factorization.objective
    mask = factorization.mask
    is_complete = objective.penalty.is_smooth and np.array_equal(mask, objective.parameter_mask)
    prediction_error = objective.estimate_rounding_errors(point).prediction
    if prediction_error**2 > EPS * compute_value(point, lam):
        prediction_error = min(prediction_error, factorization.estimate_prediction_error(point))

    masked = point
    while True:
        predictor = masked.samples
        step = _compute_newton_step(lam, masked, factorization)
        steps = (*predictor.masking_steps, step)
        products = objective.multiply_hessian(predictor, step[:, None], not is_complete, is_step=True)
        if products.max_probability_decrease <= MAX_RELATIVE_CHANGE:
            break
        if products.can_mask:
            masked = objective.evaluate_predictor(replace(predictor, masking_steps=steps))
        if not (products.can_mask and point.loss - masked.loss <= max_masked_loss):
            return Certificate(point, np.inf, np.inf, steps, predictor, factorization, np.inf)
        factorization = HessianFactorization(objective, lam, masked.samples, mask)

    # A probability p that changes by the fraction a ≥ −t adds at most p a² / (2 − t), and Σ p a² = stepᵀ H step.
    loss_gap = float(products.form[0, 0]) / (2 - products.max_probability_decrease)
    if is_complete:
        absolute_gap = loss_gap + lam * objective.penalty.compute_value(step)
    else:
        predicted = np.add(products.product[:, 0], masked.gradient, out=products.product[:, 0])
        penalty_gap, scale = _compute_penalty_gap(objective, lam, masked, step, predicted, mask)
        absolute_gap = add_scaling_cost(loss_gap, scale, masked.loss, objective.is_quadratic) + penalty_gap
    if len(factorization.cholesky.dependent) and _has_slope_in_null_space(lam, masked, factorization):
        absolute_gap = np.inf
    absolute_gap = (absolute_gap**0.5 + prediction_error) ** 2 + max(point.loss - masked.loss, 0)
    absolute_gap = absolute_gap if absolute_gap < np.inf else np.inf  # and not NaN
    return Certificate(
        point, absolute_gap, loss_gap, steps, predictor, factorization, products.max_probability_decrease
    )


def compute_smooth_gradient(objective: Objective, lam: float, point: Point) -> Array:
    """Return the gradient of the loss plus the quadratic part of the penalty."""
    if objective.penalty.is_zero:
        return point.gradient
    gradient = (lam * objective.penalty.ridge * objective.trainable_mask) * point.theta
    gradient += point.gradient
    return gradient


def _compute_newton_step(lam: float, point: Point, factorization: HessianFactorization) -> Array:
    objective = factorization.objective
    theta = point.theta
    gradient = compute_smooth_gradient(objective, lam, point)
    if objective.smooth_mask[factorization.columns].all():
        step = factorization.solve(gradient)
        np.negative(step, out=step)
    else:
        cholesky = cast(PivotedCholesky, factorization.cholesky)
        whitened = cholesky.whiten(factorization.to_vectors(gradient))
        starts = theta.reshape(-1, factorization.mask.size)[:, factorization.indices]
        vectors = [
            solve_by_qr(cholesky, whitened_gradient, objective.penalty, lam, factorization.columns, start)
            for whitened_gradient, start in zip(whitened, starts, strict=True)
        ]
        step = factorization.to_steps(np.array(vectors)).reshape(theta.shape)
    if objective.is_coupled:  # along a shift of all classes, only the ridge matters, and it is least at a zero sum
        is_shared = factorization.mask.all(axis=0) & objective.smooth_mask
        penalized = theta[:, is_shared] * ~objective.unpenalized_mask[is_shared]
        step[:, is_shared] = center_across_classes(objective.loss_function, step[:, is_shared] + penalized) - penalized
    return step


def _compute_penalty_gap(
    objective: Objective, lam: float, point: Point, step: Array, predicted: Array, mask: Array
) -> tuple[float, float]:
    """On `mask`, the predicted gradient satisfies the KKT conditions but for rounding, which is removed first."""
    penalty = objective.penalty
    outputs, columns = np.broadcast_to(mask, step.shape).nonzero()
    scratch = np.empty(step.shape)
    add_step(penalty, point.theta, step, 1.0, scratch)
    end = scratch[outputs, columns]
    limits = []
    for direction in 1.0, -1.0:
        slopes, low, high = find_linear_pieces(penalty, columns, end, direction)
        limits.append(np.where(low < high, -lam * (slopes + penalty.ridge[columns] * end), -direction * np.inf))
    predicted[outputs, columns] = np.clip(predicted[outputs, columns], *limits)
    scratch[:] = 0
    value = compute_value(point, lam)
    return penalty.compute_gap(lam, point.theta, predicted, scratch, objective.trainable_mask, value)


def _has_slope_in_null_space(lam: float, point: Point, factorization: HessianFactorization) -> bool:
    """A direction below the rank cutoff has almost no slope, unless misclassified samples have saturated along it."""
    cholesky = factorization.cholesky
    objective = factorization.objective
    gradient = compute_smooth_gradient(objective, lam, point)
    slopes = (factorization.to_vectors(gradient) * cholesky.scale) @ cholesky.null_space
    max_lengths = objective.rank_cutoff * np.abs(cholesky.null_space).sum(axis=0)
    return bool((np.abs(slopes) > 2 * max_lengths * max(objective.null_loss, point.loss) ** 0.5).any())
