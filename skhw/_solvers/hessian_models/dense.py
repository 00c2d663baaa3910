"""The exact Hessian on a working set, as a dense matrix.

It is kept over iterations and along a path, and is renewed once the extra iterations have cost as much as a new one.
Entries that join the working set add rows with the same sample weights, so the matrix always gives a dual point.
"""

import math
import threading
from functools import lru_cache
from typing import Any, NamedTuple

import numpy as np

from ..._compile import compiled_class, kernel
from ..._objective.protocol import NewtonObjective, Point, compute_value
from ..._penalties import Penalty
from ..._typing import Array
from ..duality_gap import EXACT, INEXACT, compute_step_gap
from ..subproblems.dense import (
    CONDITION,
    DIAGONAL,
    GRADIENT,
    VALUE,
    DenseSubproblem,
    allocate_dense_subproblem,
)
from ..working_set import WorkingSet, WorkingSetSize, allocate_working_set
from .update_policy import is_converging_slowly, is_renewal_due

MAX_DENSE_ITERATIONS = 100  # at one λ, after which the Hessian is evidently too inaccurate

STATE = np.dtype(
    (
        np.record,
        [
            ("renewal_cost", "f8"),  # of a Hessian at full capacity, in iterations
            ("needs_full_rank", "?"),  # whether to give no step if the first Hessian is singular
            ("iteration", "i8"),
            ("extra_iterations", "f8"),
            ("earlier_decrease", "f8"),
            ("is_fresh", "?"),
        ],
    ),
    align=True,
)


class _DenseFields(NamedTuple):
    working_set: WorkingSet
    subproblem: DenseSubproblem
    step: Array
    dual_gradient: Array
    dual_errors: Array
    state: Any


@compiled_class
class DenseHessianModel(_DenseFields):
    """Implements `HessianModel` and `StepPrediction`."""

    def update(self, objective: NewtonObjective, lam: float, point: Point, last_decrease: float) -> bool:
        working_set = self.working_set
        if self._record_iteration(last_decrease) and not objective.is_quadratic:
            working_set.clear()
        first = working_set.counts.entry_count
        theta = point.theta
        fits = working_set.extend(
            objective.penalty, lam, theta, point.gradient, objective.trainable_mask, objective.column_scales
        )
        if not fits or self.state.iteration > MAX_DENSE_ITERATIONS:
            return False
        size = working_set.counts.entry_count
        if size > first and not objective.can_extend_hessian:
            first = 0  # all of it is computed anyway, so the current weights cost nothing
        if first == 0:
            objective.set_hessian_weights(point)
            self.state.is_fresh = True
            self.state.extra_iterations = 0.0
        if size > first:
            objective.fill_hessian(working_set.outputs, working_set.columns, first, size, self.subproblem.hessian)
            if objective.is_coupled:
                self._add_shift_curvature(objective.penalty, len(theta), first, size)
        if size > first or first == 0:
            self.subproblem.set_size(first, size, objective.column_scales)
        return True

    def compute_step(self, objective: NewtonObjective, lam: float, point: Point, tol: float) -> None:
        # A gap that is first order in the subproblem's error needs the square of the accuracy.
        gradient_error = objective.estimate_rounding_errors(point).gradient
        tolerance = (1e-3 * tol) ** 2 * compute_value(point, lam) + (0.1 * gradient_error) ** 2
        self._load_point(point.theta, point.gradient)
        self.subproblem.minimize(objective.penalty, lam, tolerance)
        if self.state.needs_full_rank and self.state.iteration == 0 and self.subproblem.is_singular():
            self._load_point(point.theta, point.gradient)  # a zero step stalls the loop, and the driver selects again
        self._store_step(point.theta)

    def compute_duality_gap(self, objective: NewtonObjective, lam: float, point: Point, tol: float) -> float:
        return compute_step_gap(objective, self, lam, point, tol)

    def recover(self, objective: NewtonObjective, lam: float, point: Point) -> bool:
        if self.state.is_fresh or objective.is_quadratic:
            return False
        self.working_set.clear()
        return True

    def predict_gradient(self, objective: NewtonObjective, lam: float, point: Point) -> tuple[float, float, float]:
        return self._fill_dual_gradient(objective.penalty, lam, point.gradient, objective.column_scales)

    @kernel
    def _record_iteration(self, last_decrease: float) -> bool:
        """Return whether the Hessian is due for renewal."""
        state = self.state
        is_slow = is_converging_slowly(last_decrease, state.earlier_decrease)
        state.is_fresh = False
        state.iteration = state.iteration + 1 if last_decrease else 0
        state.extra_iterations += 1.0 if last_decrease else 0.0
        state.earlier_decrease = last_decrease if last_decrease else np.inf
        cost = state.renewal_cost * (self.working_set.counts.entry_count / len(self.working_set.columns)) ** 2
        return state.iteration > 0 and is_renewal_due(state.extra_iterations, cost, is_slow)

    @kernel
    def _add_shift_curvature(self, penalty: Penalty, n_outputs: int, first: int, size: int) -> None:
        """Adding a constant to a smooth column of all classes changes no loss. Give that direction a curvature.

        The gradient has no component along it, so this changes neither the step nor the predicted gradient.
        """
        hessian = self.subproblem.hessian
        for start in range(first, size):
            _, low, high = penalty.find_linear_piece(self.working_set.columns[start], 0.0, 0.0)
            if self.working_set.outputs[start] == 0 and low == -np.inf and high == np.inf:
                curvature = 0.0
                for a in range(start, start + n_outputs):
                    curvature += hessian[a, a] / n_outputs**2
                for a in range(start, start + n_outputs):
                    for b in range(start, start + n_outputs):
                        hessian[a, b] += curvature

    @kernel
    def _load_point(self, theta: Array, gradient: Array) -> None:
        working_set = self.working_set
        for a in range(working_set.counts.entry_count):
            self.subproblem.vectors[VALUE, a] = theta[working_set.outputs[a], working_set.columns[a]]
            self.subproblem.vectors[GRADIENT, a] = gradient[working_set.outputs[a], working_set.columns[a]]

    @kernel
    def _store_step(self, theta: Array) -> None:
        working_set = self.working_set
        for k in range(theta.shape[0]):
            for j in range(theta.shape[1]):
                self.step[k, j] = 0.0
        for a in range(working_set.counts.entry_count):
            k = working_set.outputs[a]
            j = working_set.columns[a]
            self.step[k, j] = self.subproblem.vectors[VALUE, a] - theta[k, j]

    @kernel
    def _fill_dual_gradient(
        self, penalty: Penalty, lam: float, gradient: Array, column_scales: Array
    ) -> tuple[float, float, float]:
        """The exact entries are those of the support on which the factor is well conditioned."""
        vectors = self.subproblem.vectors
        step_curvature = residual_square = scale_square = max_condition = 0.0
        for a in range(self.working_set.counts.entry_count):
            k = self.working_set.outputs[a]
            j = self.working_set.columns[a]
            predicted = vectors[GRADIENT, a]
            step_curvature += (predicted - gradient[k, j]) * self.step[k, j]
            slope, low, high = penalty.find_linear_piece(j, vectors[VALUE, a], 0.0)
            is_exact = low < high and 0 < vectors[CONDITION, a] < np.inf
            if is_exact:
                target = -lam * (slope + penalty.ridge[j] * vectors[VALUE, a])
                residual_square += (predicted - target) / vectors[DIAGONAL, a] * (predicted - target)
                scale_square += column_scales[j] / vectors[DIAGONAL, a] * column_scales[j]
                max_condition = max(max_condition, vectors[CONDITION, a])
                predicted = target
            self.dual_gradient[k, j] = predicted
            self.dual_errors[k, j] = EXACT if is_exact else INEXACT
        return abs(step_curvature), math.sqrt(max_condition * residual_square), math.sqrt(max_condition * scale_square)


def make_dense_model(
    size: WorkingSetSize, renewal_cost: float, needs_full_rank: bool, is_exclusive: bool
) -> DenseHessianModel:
    """`is_exclusive` promises that this thread makes no other model while it uses this one.

    A small model then reuses the arrays of the last one, since allocating them would take as long as solving.
    """
    is_reused = is_exclusive and size.shape[0] * size.shape[1] <= 100
    model = _get_thread_model(size, threading.get_ident()) if is_reused else _allocate_model(size)
    model.working_set.priorities.fill(0.0)
    model.working_set.counts["entry_count"] = 0
    model.state["renewal_cost"] = renewal_cost
    model.state["needs_full_rank"] = needs_full_rank
    return model


def _allocate_model(size: WorkingSetSize) -> DenseHessianModel:
    working_set = allocate_working_set(size)
    subproblem = allocate_dense_subproblem(working_set.columns)
    step, dual_gradient, dual_errors = np.zeros((3, *size.shape))
    return DenseHessianModel(working_set, subproblem, step, dual_gradient, dual_errors, np.zeros(1, STATE)[0])


@lru_cache(maxsize=16)
def _get_thread_model(size: WorkingSetSize, thread_id: int) -> DenseHessianModel:
    return _allocate_model(size)
