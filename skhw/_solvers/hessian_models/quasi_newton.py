"""L-BFGS on top of as accurate a preconditioner as is worth its cost, for smooth penalties.

The first preconditioner is diagonal, which already makes the method independent of the columns' scales. The update
policy replaces it by sampled or exact Hessians. With an exact one at every step, this is Newton's method.
"""

import math
from typing import cast

import numpy as np

from ..._objective.factorization import HessianFactorization
from ..._objective.objective import Objective
from ..._objective.protocol import Point, compute_value
from ..._typing import Array
from ..certificate import compute_smooth_gradient
from ..gap_checker import GapChecker
from .lbfgs import LBFGSHistory
from .preconditioners import (
    Preconditioner,
    add_exact_block,
    compute_wide_variances,
    make_diagonal_preconditioner,
    make_preconditioner,
)
from .update_policy import LONG_WAIT_ITERATIONS, HessianOption, HessianUpdatePolicy


class QuasiNewtonModel:
    """Implements `HessianModel`. It keeps its curvature information from one λ to the next."""

    step: Array
    checker: GapChecker

    def __init__(
        self, objective: Objective, policy: HessianUpdatePolicy, is_first_order: bool = False, budget: float = np.inf
    ) -> None:
        """If `is_first_order`, the fit may be stopped after T steps, so the early steps must not depend on costs."""
        size = objective.loss_function.n_outputs * len(objective.trainable_mask)
        # Many pairs are useful only where a pass costs far more than the two-loop recursion.
        pair_count = 10 if is_first_order else int(min(max(objective.pass_cost / (3 * size), 7), 30))
        self.pairs = LBFGSHistory(size, pair_count, objective.data.costs.stored_count)
        self.policy = policy
        self.is_first_order = is_first_order
        self.budget = budget
        self.variances = None if is_first_order else compute_wide_variances(objective)
        self.precondition: Preconditioner | None = None
        self.exact_block: HessianFactorization | None = None  # on the columns that the ridge constrains least
        self.hessian_loss = np.inf  # the loss where the preconditioner was computed
        self.point: Point | None = None
        self.lam = np.nan
        self.lam_count = 0
        self.work = 0.0
        self.decreases: list[float] = []  # that the steps at this λ predicted
        self.has_recovered = False  # at this point

    @property
    def is_over_budget(self) -> bool:
        return self.work > self.budget

    def update(self, objective: Objective, lam: float, point: Point, last_decrease: float) -> bool:
        if lam != self.lam:
            self._start_lam(objective, lam)
        previous = self.point
        if previous is not None and point.samples is previous.samples:  # the same point, or an extrapolated one
            return True
        self.point = point
        self.has_recovered = False
        if previous is not None:
            self.pairs.add_pair(previous, point, None if objective.penalty.is_zero else lam * objective.penalty.ridge)
        del previous
        if self.is_over_budget or not self._adopt_certificate_factorization(objective):
            return False
        option = self._select_option(lam, point)
        if option:
            self._renew_preconditioner(objective, lam, point, option)
        elif len(self.decreases) % int(LONG_WAIT_ITERATIONS) == int(LONG_WAIT_ITERATIONS) - 1:
            self._renew_exact_block(objective, lam, point)
        work = self.policy.iteration_cost + (option.cost if option else 0)
        self.work += work
        self.checker.add_iteration(compute_value(point, lam), work)
        return True

    def compute_step(self, objective: Objective, lam: float, point: Point, tol: float) -> None:
        self.step = np.empty(0)  # its memory is released first
        gradient = compute_smooth_gradient(objective, lam, point)
        step = self.pairs.compute_step(gradient, self._get_preconditioner(objective, lam, point))
        decrease = abs(float(np.vdot(gradient, step))) / 2
        self.decreases.append(decrease)
        value = compute_value(point, lam)
        if decrease > 0.025 * value:
            # Far from the optimum, the curvature decreases along a step, so Newton's is too short. But J stays above 0.
            is_newton = self.precondition and not self.pairs.indices and not objective.is_quadratic
            step *= min(1.5 if is_newton else 1.0, value / (2 * decrease))
        self.step = step

    def compute_duality_gap(self, objective: Objective, lam: float, point: Point, tol: float) -> float:
        return self.checker.compute_gap(point, self.decreases[-1], tol)

    def recover(self, objective: Objective, lam: float, point: Point) -> bool:
        """Try once more without the pairs, and with the best preconditioner."""
        if self.has_recovered:
            return False
        self.has_recovered = True
        self.pairs.discard_pairs()
        if option := self.policy.select_best_option():
            self._renew_preconditioner(objective, lam, point, option)
        self._renew_exact_block(objective, lam, point)
        return True

    def _start_lam(self, objective: Objective, lam: float) -> None:
        if self.lam_count:  # the pairs are corrected exactly, and the preconditioner stays until it is renewed
            self.pairs.add_ridge((lam - self.lam) * objective.penalty.ridge)
        self.lam = lam
        self.lam_count += 1
        self.decreases = []
        self.checker = GapChecker(objective, lam)

    def _adopt_certificate_factorization(self, objective: Objective) -> bool:
        """Use the factorisation that has revealed a decrease. Return False if its own steps should take over."""
        certificate = self.checker.missed_decrease_certificate
        self.checker.missed_decrease_certificate = None
        if certificate is None:
            return True
        if np.array_equal(certificate.factorization.mask, objective.parameter_mask):
            return self.is_first_order
        self.exact_block = certificate.factorization
        self.pairs.discard_pairs()
        return True

    def _select_option(self, lam: float, point: Point) -> HessianOption | None:
        policy = self.policy
        decreases = self.decreases
        if not decreases and self.lam_count == 1:  # only a Hessian that costs well under the iteration that it saves
            return policy.select_option(is_stale=True, remaining_iterations=0)
        if policy.is_always_due:
            return policy.select_best_option()
        # On a path, a Hessian also serves the values of λ to come.
        remaining = np.inf if self.lam_count > 1 else _estimate_remaining(decreases, compute_value(point, lam))
        is_slow = len(decreases) > 1 and decreases[-1] > 0.1 * decreases[-2]
        return policy.select_option(point.loss < 0.9 * self.hessian_loss or (is_slow and policy.is_at_best), remaining)

    def _renew_preconditioner(self, objective: Objective, lam: float, point: Point, option: HessianOption) -> None:
        self.precondition = None  # its memory is released first
        self.precondition = make_preconditioner(objective, lam, point, option.request)
        self.hessian_loss = point.loss
        self.pairs.discard_pairs(kept_count=0 if option.request.form == "exact" else 2)
        if option.request.form == "exact":
            self.exact_block = None

    def _renew_exact_block(self, objective: Objective, lam: float, point: Point) -> None:
        if self.policy.index >= 0 and self.policy.options[self.policy.index].request.form != "diagonal":
            return
        mask = self.checker.select_dominant_entries(LONG_WAIT_ITERATIONS / 2 * self.policy.iteration_cost)
        if mask is not None:
            self.exact_block = HessianFactorization(objective, lam, point.samples, mask)
            self.pairs.discard_pairs(kept_count=2)

    def _get_preconditioner(self, objective: Objective, lam: float, point: Point) -> Preconditioner:
        precondition = self.precondition or make_diagonal_preconditioner(objective, lam, point, self.variances)
        return add_exact_block(precondition, self.exact_block) if self.exact_block else precondition


class FisherScoringModel(QuasiNewtonModel):
    """For Firth's objective: the preconditioner is the information matrix, and the pairs add the prior's curvature."""

    def __init__(self, objective: Objective) -> None:
        super().__init__(objective, HessianUpdatePolicy(objective.pass_cost, []))

    def _get_preconditioner(self, objective: Objective, lam: float, point: Point) -> Preconditioner:
        return cast(HessianFactorization, point.samples).solve_min_norm


class ApproachModel(QuasiNewtonModel):
    """For a starting point that needs no certificate: the predicted decrease stands in for the gap."""

    def compute_duality_gap(self, objective: Objective, lam: float, point: Point, tol: float) -> float:
        return self.decreases[-1]


def _estimate_remaining(decreases: list[float], value: float) -> float:
    """Return the number of iterations to a relative decrease of 1e-8, at the recent rate of convergence."""
    span = max(2, len(decreases) // 3)
    if len(decreases) <= span or not 1e-10 * value < decreases[-1] < decreases[-1 - span]:
        return np.inf
    return max(span * math.log(decreases[-1] / (1e-8 * value)) / math.log(decreases[-1 - span] / decreases[-1]), 0)
