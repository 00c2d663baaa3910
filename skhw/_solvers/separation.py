"""Separation: a direction that increases some margins and decreases none, so that no optimum exists.

A margin is a raw prediction times its saturation sign, and for coupled outputs is relative to the true class. A dual
point in which an entry keeps a positive probability proves that no such direction changes that entry. So any separating
direction is in the null space of the entries that the certificate did not mask. Whether one exists there is the same
question for the margins that those directions change: a smaller problem, with fewer dimensions.
"""

from dataclasses import dataclass, replace
from functools import partial

import numpy as np

from .._execution.shards import Shard
from .._losses import Binomial, center_across_classes
from .._matrices import as_matrix
from .._matrices.backend import as_float64, encode_one_hot, to_numpy
from .._objective.factorization import HessianFactorization
from .._objective.objective import Objective
from .._objective.predictor import LinearPredictor, multiply_centered
from .._penalties import make_elastic_net
from .._precision import CHOLESKY_PIVOT_TOL, NULL_SPACE_TOL
from .._typing import Array
from .certificate import Certificate, certify
from .gap_checker import GapChecker
from .hessian_models.refined import RefinedHessianModel
from .history import NO_HISTORY
from .newton import StoppingRule, minimize
from .outcome import Outcome


@dataclass(frozen=True)
class Separation:
    directions: Array | None  # steps that together change all that has no finite estimate, or None if nothing has one
    is_complete: bool  # at least one whole class is separated. Otherwise the separation is quasi-complete.


def detect_separation(
    objective: Objective, lam: float, outcome: Outcome, at_any_cost: bool = False
) -> Separation | None:
    """Inference needs every separating column, and so asks `at_any_cost`."""
    if objective.is_quadratic or not objective.is_convex:
        return None
    if objective.can_separate and outcome.error == 0:
        return Separation(None, is_complete=True)
    if outcome.has_optimum or not objective.has_unpenalized_features:
        return None
    certificate = outcome.certificate
    if certificate:
        # The certificate's answer takes a pass for each null direction, and a large factor may have thousands.
        cost = len(certificate.factorization.cholesky.dependent) * objective.pass_cost
        if at_any_cost or (outcome.checker or GapChecker(objective, lam)).try_consume_budget(cost):
            return _describe_separation(certificate)
    evident = _detect_without_hessian(objective, outcome.theta) if objective.loss_function.is_classification else None
    return _describe_separation(certificate) if certificate and not evident else evident


def _describe_separation(certificate: Certificate) -> Separation | None:
    found = _find_unbounded_directions(certificate)
    if found is None:
        return None
    factorization, combinations = found
    objective = factorization.objective
    directions = factorization.find_null_directions(combinations, NULL_SPACE_TOL)
    directions = center_across_classes(objective.loss_function, directions)
    is_complete = _isolates_class(directions * objective.column_scales, objective)
    # A dependency among columns is a null direction too, but a column that separates alone is not merely part of one.
    changes_feature = np.any(directions[..., :-1], axis=1)
    is_dependent = factorization.find_dependencies()[..., :-1].any(axis=(0, 1))
    is_informative = (changes_feature.sum(axis=1) == 1) | (changes_feature & ~is_dependent).any(axis=1)
    return Separation(directions[is_informative] if is_informative.any() else directions, is_complete)


def _find_unbounded_directions(certificate: Certificate) -> tuple[HessianFactorization, Array] | None:
    """Return a factorisation, and the combinations of its null directions that no sample constrains."""
    if certificate.is_regular:
        return None
    objective = certificate.factorization.objective
    mask = objective.parameter_mask & objective.penalty.find_unbounded_columns(certificate.point.theta)
    factorization = HessianFactorization(objective, 0.0, replace(certificate.predictor, is_uniform=True), mask)
    count = len(factorization.cholesky.dependent)
    directions = objective.make_predictor(factorization.find_null_directions().swapaxes(0, 1))
    margins = objective.data.derive_dataset(partial(_collect_changed_margins, directions), count) if count else None
    if margins is None:
        return None

    no_penalty = make_elastic_net(0.0, np.zeros(count))
    no_intercept = np.append(np.ones(count, dtype=bool), False)
    smaller = Objective(margins, Binomial(), no_penalty, np.zeros(count), no_intercept, min_rank_cutoff=NULL_SPACE_TOL)
    model = RefinedHessianModel(is_textbook=True)
    point = smaller.evaluate(np.zeros((1, count + 1)))
    # Each step divides the separated samples' loss by e, so these are twice as many as make it negligible.
    for _ in range(-2 * int(np.log(CHOLESKY_PIVOT_TOL))):
        if point.error == 0 and margins.sum(_count_small_margins, point.samples) == 0:
            return factorization, np.eye(count)
        start = point
        point, _ = minimize(smaller, model, NO_HISTORY, start, 0.0, StoppingRule(1, 0.0))
        if model.factorization and start.loss - point.loss < NULL_SPACE_TOL**0.5 * start.loss:
            inner = certify(0.0, start, model.factorization, np.inf)
            if inner.absolute_gap < np.inf:
                found = _find_unbounded_directions(inner)
                return found and (factorization, found[0].find_null_directions(found[1])[:, 0, :-1])
    return None


def _collect_changed_margins(directions: LinearPredictor, shard: Shard) -> Shard | None:
    """Return a row for each margin that the directions change, with those changes scaled to length 1."""
    loss = directions.loss_function
    n_outputs, count, _ = directions.theta.shape
    xp = shard.X.backend.xp
    parts = []
    for rows, X in shard.X.iter_chunks(2 * n_outputs * count):
        changes = multiply_centered(X, directions.theta, directions.center)
        signs = loss.compute_saturation_signs(changes[:, :, 0], shard.y[rows, ...])[:, :, None]
        if loss.is_coupled:
            changes = changes - xp.sum(changes * as_float64(signs == 0), axis=1, keepdims=True)
        changes = xp.reshape(signs * changes, (-1, count))
        is_changed = abs(changes) > NULL_SPACE_TOL
        parts.append(xp.where(is_changed, changes, 0.0)[xp.any(is_changed, axis=1)])
    margins = xp.concat(parts)
    margins /= xp.sqrt(xp.sum(margins * margins, axis=1, keepdims=True))
    ones = xp.ones_like(margins[:, 0])
    return Shard(as_matrix(margins), xp.astype(ones, xp.int64), ones) if margins.shape[0] else None


def _count_small_margins(shard: Shard, predictor: LinearPredictor) -> int:
    """Count the margins that may be rounding error."""
    threshold = NULL_SPACE_TOL * float(np.abs(predictor.theta).max())
    return int(shard.X.backend.xp.count_nonzero(predictor.predict_shard(shard) <= threshold))


def _isolates_class(directions: Array, objective: Objective) -> bool:
    """Return whether some class's intercept is in the span of the directions, so that no sample ties it to another."""
    intercepts = np.zeros((directions.shape[1], *directions.shape[1:]))
    intercepts[..., -1] = center_across_classes(objective.loss_function, np.eye(len(intercepts)))
    targets = intercepts.reshape(len(intercepts), -1).T
    basis = directions.reshape(len(directions), -1).T
    basis = basis / np.maximum(np.linalg.norm(basis, axis=0), 1e-300)
    residuals = basis @ np.linalg.lstsq(basis, targets, rcond=NULL_SPACE_TOL)[0] - targets
    return bool((np.sum(residuals**2, axis=0) < NULL_SPACE_TOL).any())


def _detect_without_hessian(objective: Objective, theta: Array) -> Separation | None:
    """Find a class that its own raw prediction separates, or a column that separates samples by its sign."""
    loss = objective.loss_function
    if objective.penalty.is_zero and loss.is_coupled:
        ranges = objective.data.sum(_find_class_ranges, objective.make_predictor(center_across_classes(loss, theta)))
        if objective.trainable_mask[-1]:
            is_apart = ranges.own_min > ranges.other_max
        else:
            is_apart = (ranges.own_min > 0) & (ranges.other_max < 0)
        if (is_apart & np.isfinite(ranges.own_min)).any():
            return Separation(None, is_complete=True)
    positive, negative = objective.data.sum(_count_signs, max(loss.n_outputs, 2))
    favors_class = (negative == 0) & (positive.sum(axis=0) == positive)
    disfavors_class = (positive == 0) & (negative.sum(axis=0) == negative)
    is_separating = (favors_class | disfavors_class).any(axis=0) & (positive + negative).any(axis=0)
    is_separating &= objective.penalty.find_unbounded_columns(theta)[:-1]
    return Separation(np.append(is_separating, False)[None, None] * 1.0, False) if is_separating.any() else None


@dataclass
class _ClassRanges:
    """Each class's smallest raw prediction among its own samples, and its largest among the others."""

    own_min: Array
    other_max: Array

    def __add__(self, other: _ClassRanges) -> _ClassRanges:
        return _ClassRanges(np.minimum(self.own_min, other.own_min), np.maximum(self.other_max, other.other_max))


def _find_class_ranges(shard: Shard, predictor: LinearPredictor) -> _ClassRanges:
    xp = shard.X.backend.xp
    raw = predictor.predict_shard(shard)
    is_true_class = encode_one_hot(shard.y, predictor.loss_function.n_outputs)
    return _ClassRanges(
        to_numpy(xp.min(xp.where(is_true_class, raw, np.inf), axis=0)),
        to_numpy(xp.max(xp.where(is_true_class, -np.inf, raw), axis=0)),
    )


def _count_signs(shard: Shard, n_classes: int) -> Array:
    """Count the positive and the negative entries that each class has in each column."""
    positive, negative = (shard.X.backend.zeros((n_classes, shard.X.shape[1])) for _ in range(2))
    for rows, X in shard.X.iter_chunks(n_classes):
        indicators = as_float64(encode_one_hot(shard.y[rows], n_classes))
        positive += X.map_values(lambda values: as_float64(values > 0)).multiply_transposed(indicators)
        negative += X.map_values(lambda values: as_float64(values < 0)).multiply_transposed(indicators)
    return np.array([to_numpy(positive), to_numpy(negative)])
