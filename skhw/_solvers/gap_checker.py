"""The gap of a solver whose own model gives no dual point: L-BFGS, uncoupled blocks or a first-order method.

It tries the cheapest certificate first: on the unpenalised columns, then on all entries, or else on the columns that
the penalty constrains least. Only Firth's objective, or an unpenalised one too large to factorise, gets an estimate.
"""

import math

import numpy as np

from .._matrices.costs import CALL_COST, estimate_cholesky_cost
from .._objective.factorization import HessianFactorization
from .._objective.objective import Objective
from .._objective.protocol import Point, compute_value
from .._precision import SUM_ROUNDING_ERROR
from .._typing import Array
from .certificate import Certificate, certify, select_certificate_entries
from .duality_gap import add_scaling_cost, compute_relative_gap

# A certificate may cost as much as the iterations so far plus this much, which is about 10 ms.
INITIAL_COST_BUDGET = 1e7

# A solver's model may overestimate the curvature, and so underestimate the remaining decrease, by about the factor by
# which curvature varies between samples: p (1 − p) is 10 times smaller at p = 0.025 than at ½.
GAP_SAFETY_FACTOR = 10.0


class GapChecker:
    """Follows one run at one λ. All gaps here are differences of values, and only `tol` is relative."""

    def __init__(self, objective: Objective, lam: float, budget: float = INITIAL_COST_BUDGET) -> None:
        self.objective = objective
        self.lam = lam
        self.remaining_budget = budget
        self.work = 0.0  # of all iterations
        self.work_since_estimate = -1.0  # since the solver first estimated that it had converged, or −1
        self.values: list[float] = []
        self.failure_count = 0  # each doubles the wait for the next certificate
        self.lower_bound = 0.0  # on J*
        self.is_bound = True  # of the last gap
        self.has_missed_decrease = False  # a certificate has shown a decrease that the solver did not predict
        self.certificate: Certificate | None = None  # the last one that found a dual point
        self.missed_decrease_certificate: Certificate | None = None

    def add_iteration(self, value: float, work: float) -> None:
        self.values.append(value)
        self.work += work
        self.remaining_budget += work
        self.work_since_estimate += work if self.work_since_estimate >= 0 else 0

    def get_known_gap(self, point: Point) -> float:
        """Return the bound that earlier dual points give."""
        value = compute_value(point, self.lam)
        if not self.lower_bound:
            return value
        return max(value - self.lower_bound, 0) + self.objective.estimate_rounding_errors(point).value

    def compute_gap(self, point: Point, decrease: float, tol: float, is_final: bool = False) -> float:
        """`decrease` is what the solver's model predicts is left. If `is_final`, no further iteration will follow."""
        objective = self.objective
        value = compute_value(point, self.lam)

        def is_within_tol(absolute_gap: float) -> bool:
            return compute_relative_gap(objective, point, value, absolute_gap) <= tol

        self.is_bound = objective.is_convex
        if not objective.is_convex:
            return GAP_SAFETY_FACTOR * decrease
        absolute_gap = self.get_known_gap(point)
        if is_within_tol(absolute_gap):
            return absolute_gap

        unpenalized = objective.parameter_mask & objective.unpenalized_mask
        unpenalized_cost = self._estimate_cost(unpenalized)
        # Every certificate factorises the unpenalised columns, so they must be just the intercept, or be affordable.
        can_certify = not objective.penalty.is_zero and (
            unpenalized_cost <= self.remaining_budget + 4 * objective.pass_cost or not unpenalized[0, :-1].any()
        )
        residual_gap = self._compute_residual_gap(point) if can_certify else np.inf
        if is_within_tol(residual_gap):
            absolute_gap = min(
                absolute_gap, self._certify(point, unpenalized, tol) if unpenalized.any() else residual_gap
            )
        is_estimate_within_tol = is_within_tol(GAP_SAFETY_FACTOR * decrease)
        if is_within_tol(absolute_gap) or not (is_estimate_within_tol or is_final):
            return absolute_gap

        max_cost = self.remaining_budget if is_final else self.remaining_budget / 2.0**self.failure_count
        if can_certify and not is_final:
            max_cost = min(max_cost, self._estimate_iteration_work(residual_gap / (tol * value), tol))
        mask = self._select_entries(point, max_cost, can_certify)
        if mask is not None:
            self.remaining_budget -= 0 if is_final else self._estimate_cost(mask) * 2.0**self.failure_count
            absolute_gap = min(absolute_gap, self._certify(point, mask, tol, is_estimate_within_tol))
            self.failure_count += not is_within_tol(absolute_gap)
        elif can_certify and is_final and residual_gap < value:
            absolute_gap = min(
                absolute_gap, self._certify(point, unpenalized, tol) if unpenalized.any() else residual_gap
            )
        elif not (can_certify or self.certificate or self.has_missed_decrease):
            estimate = self._estimate_gap(decrease, value, is_final)
            self.is_bound = not estimate < absolute_gap
            return min(absolute_gap, estimate) if estimate >= 0 else absolute_gap
        return absolute_gap

    def try_consume_budget(self, cost: float) -> bool:
        is_affordable = cost < np.inf and cost <= self.remaining_budget
        self.remaining_budget -= cost if is_affordable else 0
        return is_affordable

    def select_dominant_entries(self, max_cost: float) -> Array | None:
        """Return the unpenalised columns and those whose curvature exceeds their ridge the most, up to this cost.

        On these, such as raw timestamps beside one-hot columns, the ridge alone bounds the gap too weakly.
        """
        objective = self.objective
        if not objective.penalty.is_smooth or objective.penalty.is_zero:
            return None
        ratios = np.where(objective.trainable_mask, objective.column_scales**2 / objective.penalty.ridge, 0)
        dominant = np.flatnonzero(ratios > 30 * np.median(ratios[objective.trainable_mask]))
        dominant = dominant[np.argsort(-ratios[dominant], kind="stable")]
        while len(dominant) > np.count_nonzero(objective.unpenalized_mask):
            mask = np.zeros(objective.parameter_mask.shape, dtype=bool)
            mask[:, dominant] = True
            if self._estimate_cost(mask) <= max_cost:
                return mask
            dominant = dominant[: len(dominant) * 2 // 3]
        return None

    def _select_entries(self, point: Point, max_cost: float, can_certify: bool) -> Array | None:
        if self.objective.penalty.is_separable:
            mask = select_certificate_entries(self.objective, self.lam, point)
            if (cost := self._estimate_cost(mask)) <= max_cost and cost < np.inf:
                return mask
        return self.select_dominant_entries(max_cost) if can_certify else None

    def _estimate_cost(self, mask: Array) -> float:
        objective = self.objective
        cost = objective.estimate_factorization_cost(mask) + objective.pass_cost + 30 * CALL_COST
        if not objective.smooth_mask[mask.any(axis=0)].all():  # for the QR factorisation
            cost += 8 * estimate_cholesky_cost(int(np.count_nonzero(mask)))
        return cost

    def _estimate_iteration_work(self, excess: float, tol: float) -> float:
        """Return the work until the residuals' gap, which is `excess` times too large, would be within `tol`."""
        self.work_since_estimate = max(self.work_since_estimate, 0)
        remaining_digits = math.log(min(max(excess, 1), 1e100)) / -math.log(min(tol, 0.1))
        return max(self.work * remaining_digits, self.work_since_estimate)

    def _compute_residual_gap(self, point: Point) -> float:
        """Return the gap of the residuals as a dual point. It is a bound only if every column is penalised."""
        objective = self.objective
        gradient = point.gradient
        if objective.trainable_mask[-1] and objective.known_moments:  # as it will be once the intercept is optimal
            gradient = gradient - gradient[:, -1:] * objective.mean_offsets
        errors = np.empty(gradient.shape)
        errors[:] = objective.estimate_rounding_errors(point).gradient * objective.column_scales
        mask = objective.trainable_mask & ~objective.unpenalized_mask
        value = compute_value(point, self.lam)
        gap, scale = objective.penalty.compute_gap(self.lam, point.theta, gradient, errors, mask, value)
        return gap + add_scaling_cost(0.0, scale, point.loss, objective.is_quadratic)

    def _certify(self, point: Point, mask: Array, tol: float, is_estimate_within_tol: bool = False) -> float:
        value = compute_value(point, self.lam)
        factorization = HessianFactorization(self.objective, self.lam, point.samples, mask)
        certificate = certify(self.lam, point, factorization, max(tol, tol**0.5) * value)
        if certificate.absolute_gap < np.inf:
            self.certificate = certificate
            self.lower_bound = max(self.lower_bound, value - certificate.absolute_gap)
        is_tight = (
            np.array_equal(mask, select_certificate_entries(self.objective, self.lam, point))
            if is_estimate_within_tol
            else False
        )
        shown_decrease = certificate.absolute_gap if is_tight else certificate.loss_gap
        if is_estimate_within_tol and compute_relative_gap(self.objective, point, value, shown_decrease) > tol:
            self.has_missed_decrease = True
            self.missed_decrease_certificate = certificate
        return certificate.absolute_gap

    def _estimate_gap(self, decrease: float, value: float, is_final: bool) -> float:
        """Nearly dependent columns can hide a decrease from any inexact model.

        So the square root of the relative estimate is reported, and the fit continues to twice the digits.
        """
        estimate = GAP_SAFETY_FACTOR * float(np.fmax(decrease, _extrapolate_decrease(self.values)))
        return estimate if is_final else max(estimate, math.sqrt(estimate * value))


def _extrapolate_decrease(values: list[float]) -> float:
    """Return the remaining decrease if the recent decreases continue to shrink geometrically."""
    window = max(2, len(values) // 5)
    if len(values) <= 2 * window:
        return np.inf
    old, middle, new = values[-2 * window - 1 :: window]
    earlier_decrease = old - middle
    later_decrease = abs(middle - new)
    if later_decrease <= SUM_ROUNDING_ERROR * new:
        return 0.0
    return later_decrease**2 / (earlier_decrease - later_decrease) if earlier_decrease > later_decrease else np.inf
