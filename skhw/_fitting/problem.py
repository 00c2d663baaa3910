"""A model on some data, and the steps from a solver's outcome to the user's solution."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import partial

import numpy as np
from numpy.typing import DTypeLike

from .._execution.shards import Data
from .._losses import center_across_classes
from .._matrices.moments import Moments
from .._objective.coordinates import Coordinates
from .._objective.hessians import HessianRequest
from .._objective.jeffreys import JeffreysObjective
from .._objective.objective import Objective
from .._objective.protocol import compute_value
from .._solvers.duality_gap import compute_relative_gap
from .._solvers.gap_checker import GapChecker
from .._solvers.history import History, Row
from .._solvers.newton import Status
from .._solvers.outcome import Outcome
from .._solvers.separation import Separation, detect_separation
from .._typing import Array
from . import downcasting, refinement
from .evaluation import Evaluation
from .factors import FactorCoding, NeutralRule, apply_by_penalty, center_effects
from .solution import Solution, merge_targets
from .solver_config import SolverConfig

DEFAULT_TOL = 1e-6  # the gap by which a fit without a tol is judged, and that summary() requires

# Takes the objective, λ and a solver's θ, and returns further columns of the history.
ValidationCallback = Callable[[Objective, float, Array], Row]


@dataclass(slots=True)
class Problem:
    """One objective for a classifier, or one for each target, with the θ from which each starts."""

    objectives: list[Objective]
    starts: list[Array]
    coordinates: Coordinates
    moments: Moments | None  # of the kept columns as the user gave them, if they were computed
    scale: Array | None  # the units in which those columns are penalised
    coding: FactorCoding | None  # if there are factors
    pinned_levels: list[int]  # the features that are not trainable only so that the Hessian is regular
    may_restart: bool = False  # whether a warm start may be discarded

    def add_jeffreys_prior(self) -> Problem:
        return replace(self, objectives=[JeffreysObjective.from_likelihood(self.objectives[0])])

    def drop_features(self, features: range, theta: Array) -> Problem | None:
        """Return the problem with these features fixed at 0, starting near θ; or None if they are fixed already."""
        objective = self.objectives[0]
        mask = np.zeros(self.coordinates.n_features, dtype=bool)
        mask[features] = True
        is_dropped = np.append(mask[self.coordinates.kept], False) & objective.trainable_mask
        if not is_dropped.any():
            return None
        restricted = objective.restrict(objective.trainable_mask & ~is_dropped)
        return replace(self, objectives=[restricted], starts=[theta * ~is_dropped])

    def encode_start(self, user_theta: Array) -> Array:
        objective = self.objectives[0]
        if self.coding and self.pinned_levels:
            user_theta = self.coding.subtract_levels(user_theta, self.pinned_levels)
        return objective.penalty.project(self.coordinates.encode(user_theta) * objective.trainable_mask)

    def list_neutral_rules(self, lam: float) -> list[NeutralRule]:
        return self.coding.at_lam(lam).list_neutral_rules() if self.coding else []

    def center_effects(self, thetas: Array, lams: Array) -> Array:
        """Return the solvers' θ for each λ, so that the levels that had no samples get the neutral effect."""
        if not self.coding or all(self.coding.weights[factor.span].all() for factor in self.coding.factors):
            return thetas
        origin = self.coordinates.origin
        return apply_by_penalty(
            lambda stack, lam: center_effects(stack, self.list_neutral_rules(lam), origin), thetas, lams
        )

    def report(self, user_theta: Array, lam: float) -> Array:
        """Return a decoded θ, or a stack of them, with its factors in the reference coding."""
        return self.coding.at_lam(lam).report(user_theta) if self.coding else user_theta

    @property
    def objective_scale(self) -> float:
        """The ratio of the user's objective and λ to the solvers'."""
        objective = self.objectives[0]
        return objective.loss_function.get_objective_scale(objective.data.weight)

    @property
    def user_scale(self) -> Array:
        """`scale` for every feature, with 1 for those that were dropped."""
        assert self.scale is not None
        return self.coordinates.expand_to_all_features(self.scale, fill=1)

    def fit(
        self,
        lam: float,
        solver: SolverConfig,
        dtype: DTypeLike = np.float64,
        callback: ValidationCallback | None = None,
    ) -> Solution:
        solutions = []
        if solver.refines:
            solver = solver._replace(target_gap=refinement.select_target_gap(self.objectives[0]))
        for target in range(len(self.objectives)):
            objective, scaled_lam, outcome, history = self.run_solver(target, lam, solver, callback)
            solutions.append(self.finish_fit(objective, scaled_lam, outcome, history, solver, dtype))
        return merge_targets(solutions)

    def run_solver(
        self, target: int, lam: float, solver: SolverConfig, callback: ValidationCallback | None = None
    ) -> tuple[Objective, float, Outcome, History]:
        """Return the objective and λ that the solver had, and its results. They are not yet checked."""
        objective = self.objectives[target] if lam else self.objectives[target].drop_penalty()
        lam = lam / self.objective_scale if objective.is_convex else 1.0  # Firth's prior has no λ
        start = self.starts[target]
        if self.may_restart and compute_value(objective.evaluate(start), lam) > 2 * objective.null_loss:
            start = objective.make_start()  # the warm start is far worse, and its saturated samples show no way down
        history = History(callback and partial(callback, objective, lam), solver.monitor)
        return objective, lam, solver.run_solver(objective, lam, start, history), history

    def finish_fit(
        self,
        objective: Objective,
        lam: float,
        outcome: Outcome,
        history: History,
        solver: SolverConfig,
        dtype: DTypeLike,
    ) -> Solution:
        """Complete the gap, look for separation, refine θ, and convert it to the user's coordinates and type."""
        tol = solver.make_stopping_rule().tol
        if outcome.status != Status.CONVERGED or not tol:
            complete_gap(objective, lam, outcome, tol or DEFAULT_TOL, solver.refines)
        separation = detect_separation(objective, lam, outcome, solver.refines) if tol or solver.refines else None
        if solver.refines and tol and not history.is_stopped and outcome.status == Status.CONVERGED and not separation:
            refinement.refine_outcome(objective, lam, outcome, history, solver.make_stopping_rule())
        elif solver.refines and not (separation and separation.is_complete):
            outcome.get_factorization(objective)

        theta = self.decode(outcome.theta)
        value = history.rows[-1][1]
        gap = outcome.gap
        status = outcome.status if tol and not history.is_stopped else None
        optimum = max(value / (1 + gap), objective.min_optimum)
        if objective.has_large_offsets:
            gap += float(downcasting.estimate_intercept_increase(objective, outcome.theta)) / optimum
            status = Status.STALLED if outcome.gap <= tol < gap else status
        if dtype != np.float64:
            known = value, min(gap * optimum, value)
            (theta,), (increase,) = self.downcast(objective, np.array([lam]), theta[None], dtype, known)
            gap += float(increase) / optimum
        gap = gap if gap < 1 else np.inf

        scale = self.objective_scale
        return Solution(
            self.report(theta, lam),
            history.to_columns(scale),
            objective,
            outcome,
            status,
            gap,
            outcome.is_bound and gap < 1,
            min(gap * optimum, value) * scale,
            separation,
            self.find_separated_columns(separation, objective, outcome.theta) if separation else None,
        )

    def find_separated_columns(self, separation: Separation, objective: Objective, theta: Array) -> Array:
        """Return the mask of the columns of the user's θ that have no finite estimate.

        A factor's levels are compared with the one that has the most curvature, whichever is the reference.
        """
        if separation.directions is None:
            mask = self.coordinates.expand_mask(objective.trainable_mask)
            mask[self.pinned_levels] = True
            return mask
        if not self.coding:
            return self.coordinates.find_changed_columns(separation.directions)
        coding = self.coding._replace(has_penalty=not objective.penalty.is_zero)
        request = HessianRequest("diagonal", objective.parameter_mask, np.zeros(len(objective.center)))
        levels = coding.select_levels(objective.compute_hessian(objective.make_predictor(theta), request).min(axis=0))
        return self.coordinates.find_changed_columns(
            separation.directions, lambda steps, sign: coding.subtract_levels(steps, levels, sign)
        )

    def decode(self, theta: Array) -> Array:
        """Return the user's θ, or a stack of them. Where only differences matter, the intercepts sum to zero."""
        user_theta = self.coordinates.decode(theta)
        loss = self.objectives[0].loss_function
        if loss.is_coupled:
            # Two outputs are best split evenly under any penalty, and their difference then has no rounding error.
            part = user_theta[..., 0 if loss.n_outputs == 2 else -1 :]
            center_across_classes(loss, part, out=part)
        return user_theta

    def downcast(
        self, objective: Objective, lams: Array, user_thetas: Array, dtype: DTypeLike, known: tuple[float, float]
    ) -> tuple[Array, Array]:
        """Return a stack of θ in `dtype` if that can hold them, and how much this increases each value."""
        typical = np.zeros(len(self.coordinates.origin))
        if self.moments and objective.trainable_mask[-1]:
            typical = self.moments.implicit_center
        rounded = downcasting.downcast_coefficients(
            user_thetas, dtype, self.coordinates.expand_to_all_features(typical)
        )
        increases = downcasting.compute_objective_increases(
            objective, self.coordinates, lams, user_thetas, rounded, known
        )
        return (user_thetas, np.zeros(len(lams))) if increases is None else (rounded, increases)

    def make_evaluation(self, data: Data, lam: float | None = None) -> Evaluation:
        """Return the evaluation of the solvers' θ on other samples. Without `lam`, apply `center_effects` first."""
        rules = [] if lam is None else self.list_neutral_rules(lam)
        return Evaluation(self.coordinates.select_kept_columns(data), self.coordinates.origin, rules)


def complete_gap(objective: Objective, lam: float, outcome: Outcome, tol: float, at_any_cost: bool = False) -> None:
    """Give an outcome that has not converged the best gap that is affordable."""
    checker = outcome.checker or GapChecker(objective, lam)
    checker.remaining_budget += np.inf if at_any_cost else objective.pass_cost
    point = outcome.get_point(objective)
    absolute_gap = checker.compute_gap(point, outcome.decrease, tol, is_final=True)
    gap = compute_relative_gap(objective, point, compute_value(point, lam), absolute_gap)
    outcome.checker = checker
    outcome.certificate = checker.certificate or outcome.certificate
    if gap < outcome.gap:
        outcome.gap = gap
        outcome.is_bound = checker.is_bound
    if outcome.gap <= tol:
        outcome.status = Status.CONVERGED
