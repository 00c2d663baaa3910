"""The Hessian in blocks, for a large working set under a separable penalty.

A block is a dense matrix, or is implicit in sweeps over the columns of X or over their sparse Gram matrix. Each output
has its own block, except that one sparse Gram matrix covers all coupled outputs. Where the blocks leave the coupling
out, Anderson acceleration makes up for it.
"""

import math
from typing import Any, Literal, NamedTuple, cast

import numpy as np

from ..._matrices import SparseMatrix
from ..._objective.hessians import HessianRequest
from ..._objective.implicit_hessians import (
    bound_gram_entry_count,
    make_column_hessian,
    make_gram_hessian,
)
from ..._objective.objective import Objective
from ..._objective.protocol import Point, compute_value
from ..._penalties.pieces import find_l1_slopes
from ..._typing import Array
from ..duality_gap import EXACT, INEXACT, compute_step_gap
from ..gap_checker import GapChecker
from ..line_search import compute_slope
from ..subproblems.dense import GRADIENT, VALUE, DenseSubproblem, allocate_dense_subproblem
from ..subproblems.sweeps import SweepSubproblem
from ..working_set import WorkingSet
from .anderson import AndersonAccelerator
from .update_policy import is_converging_slowly, is_renewal_due

BlockForm = Literal["dense", "columns", "sparse_gram"]


class _Block(NamedTuple):
    """It covers the entries θ[outputs, columns]. Sweeps leave the intercepts out, and solve for them separately."""

    outputs: Array | int
    columns: Array
    subproblem: DenseSubproblem | SweepSubproblem
    intercepts: slice = slice(0)  # the outputs whose intercepts the sweeps have eliminated
    mean_offsets: Array = np.zeros((0, 0))  # B A⁻¹ of `ImplicitHessian`, for the centred columns


class PerOutputModel:
    """Implements `HessianModel`, and `StepPrediction` for a single block."""

    checker: GapChecker
    accelerator: AndersonAccelerator

    def __init__(
        self, working_set: WorkingSet, form: BlockForm, iteration_cost: float, renewal_cost: float, budget: float
    ) -> None:
        """`budget` limits the work for one fit, or for about 20 successive values of λ."""
        self.working_set = working_set
        self.form = form
        self.iteration_cost = iteration_cost
        self.renewal_cost = renewal_cost
        self.budget = budget
        self.step, self.dual_gradient, self.dual_errors = np.zeros((3, *working_set.priorities.shape))
        self.blocks: list[_Block] = []
        self.lam = np.nan
        self.work = 0.0
        self.last_work = 0.0  # of one iteration
        self.extra_work = 0.0  # of the iterations after the first at each λ, since the Hessian was computed
        self.earlier_decrease = np.inf
        self.is_fresh = False

    @property
    def is_over_budget(self) -> bool:
        return self.work > self.budget

    def update(self, objective: Objective, lam: float, point: Point, last_decrease: float) -> bool:
        working_set = self.working_set
        if lam != self.lam:
            self.lam = lam
            self.work *= 0.95
            self.checker = GapChecker(objective, lam)
        self.checker.add_iteration(compute_value(point, lam), self.iteration_cost)
        if self.is_over_budget or self.checker.has_missed_decrease:
            return False
        if self._should_renew(objective, last_decrease):
            working_set.clear()
        size = working_set.counts.entry_count
        arrays = point.theta, point.gradient, objective.trainable_mask, objective.column_scales
        if not working_set.extend(objective.penalty, lam, *arrays):
            return False
        self.is_fresh = working_set.counts.entry_count > size or not size
        if self.is_fresh:
            self._build_blocks(objective, point)
        if not last_decrease:
            self.accelerator.restart()
        return True

    def compute_step(self, objective: Objective, lam: float, point: Point, tol: float) -> None:
        end = point.theta.copy()
        self.last_work = self.iteration_cost
        for block in self.blocks:
            entries = block.outputs, block.columns
            if isinstance(block.subproblem, SweepSubproblem):
                self.last_work += self._sweep_block(objective, lam, point, tol, block, end)
            else:
                block.subproblem.vectors[VALUE] = point.theta[entries]
                block.subproblem.vectors[GRADIENT] = point.gradient[entries]
                block.subproblem.minimize(objective.penalty, lam, (0.1 * tol) ** 2 * compute_value(point, lam))
                end[entries] = block.subproblem.vectors[VALUE]
        self.work += self.last_work
        if objective.is_coupled:
            shared = np.flatnonzero(self.mask.all(axis=0))
            end[:, shared] -= _find_best_shifts(objective, shared, end[:, shared])
        if self._omits_coupling(objective):
            end = self._accelerate(objective, lam, point, end)
        np.subtract(end, point.theta, out=self.step)

    def compute_duality_gap(self, objective: Objective, lam: float, point: Point, tol: float) -> float:
        if len(self.blocks) == 1 and self.form != "dense" and not objective.has_unpenalized_features:
            return compute_step_gap(objective, self, lam, point, tol)
        decrease = abs(compute_slope(objective.penalty, lam, point.theta, point.gradient, self.step)) / 2
        return self.checker.compute_gap(point, decrease * len(self.blocks), tol)

    def recover(self, objective: Objective, lam: float, point: Point) -> bool:
        if self.is_fresh or objective.is_quadratic:
            return False
        self.working_set.clear()
        return True

    def predict_gradient(self, objective: Objective, lam: float, point: Point) -> tuple[float, float, float]:
        """The only exact entries are the intercepts."""
        (block,) = self.blocks
        assert isinstance(block.subproblem, SweepSubproblem)
        self.dual_gradient[block.outputs, block.columns] = block.subproblem.workspace.gradient[0]
        self.dual_errors[block.outputs, block.columns] = INEXACT
        self.dual_gradient[:, -1] = 0.0
        self.dual_errors[:, -1] = EXACT
        step_curvature = abs(float(np.vdot(self.dual_gradient - point.gradient, self.step)))
        return step_curvature, 0.0, math.sqrt(len(self.step)) * float(np.linalg.norm(block.subproblem.hessian.whitener))

    def _omits_coupling(self, objective: Objective) -> bool:
        return objective.is_coupled and len(self.blocks) > 1

    def _should_renew(self, objective: Objective, last_decrease: float) -> bool:
        is_linear = self._omits_coupling(objective)  # convergence is then linear, however fresh the blocks are
        is_slow = is_converging_slowly(last_decrease, np.inf if is_linear else self.earlier_decrease)
        self.earlier_decrease = last_decrease or np.inf
        if not last_decrease or objective.is_quadratic:
            return False
        self.extra_work += self.last_work / (8 if is_linear and not is_slow else 1)
        return is_renewal_due(self.extra_work, self.renewal_cost, is_slow)

    def _build_blocks(self, objective: Objective, point: Point) -> None:
        self.blocks = []  # their memory is released first
        self.extra_work = 0.0
        self.mask = self.working_set.member_mask
        objective.set_hessian_weights(point)
        build_blocks = _build_dense_blocks if self.form == "dense" else _build_sweep_blocks
        self.blocks = build_blocks(objective, point, self.mask, self.form)
        self.accelerator = AndersonAccelerator(np.broadcast_to(objective.column_scales, self.mask.shape)[self.mask])

    def _sweep_block(
        self, objective: Objective, lam: float, point: Point, tol: float, block: _Block, end: Array
    ) -> float:
        """Write the block's part of `end`, and return the work."""
        subproblem = cast(SweepSubproblem, block.subproblem)
        start = point.theta[block.outputs, block.columns]
        intercept_gradient = point.gradient[block.intercepts, -1]
        gradient = point.gradient[block.outputs, block.columns] - block.mean_offsets @ intercept_gradient
        # An inexact Newton method: the model is solved only as accurately as it describes the objective.
        is_model_exact = objective.is_quadratic and not (self.working_set.priorities > 0).any()
        forcing = 0.0 if is_model_exact else 0.05
        values, work = subproblem.minimize(
            lam, start, gradient, point.loss, tol / (2 * len(self.blocks)), forcing, objective.is_quadratic
        )
        end[block.outputs, block.columns] = values
        whitener = subproblem.hessian.whitener
        end[block.intercepts, -1] -= whitener @ (whitener @ intercept_gradient) + (values - start) @ block.mean_offsets
        return work

    def _accelerate(self, objective: Objective, lam: float, point: Point, end: Array) -> Array:
        """Return the accelerated end of the step if that is a descent direction, or else `end`."""
        accelerated = end.copy()
        accelerated[self.mask] = self.accelerator.accelerate(point.theta[self.mask], end[self.mask])
        slope = compute_slope(objective.penalty, lam, point.theta, point.gradient, accelerated - point.theta)
        return accelerated if slope < 0 else end


def _find_best_shifts(objective: Objective, columns: Array, coefs: Array) -> Array:
    """Return for each column the c that minimises the penalty of coefs − c, which has the same loss, as in glmnet.

    Between two coefficients the minimiser would be their mean, shifted by the signs. c is the median of all those
    candidates and the coefficients together.
    """
    n_classes = len(coefs)
    l1 = find_l1_slopes(objective.penalty, columns)
    ridge = objective.penalty.ridge[columns]
    spacing = np.divide(l1, n_classes * ridge, out=1e300 * (l1 > 0) / n_classes, where=ridge > 0)
    means = np.where((ridge > 0) | (l1 == 0), coefs.sum(axis=0) / n_classes, 0)
    candidates = np.concatenate([coefs, means + spacing * np.arange(-n_classes, n_classes + 1, 2)[:, None]])
    candidates.partition(n_classes, axis=0)
    return candidates[n_classes]


def _build_dense_blocks(objective: Objective, point: Point, mask: Array, form: BlockForm) -> list[_Block]:
    in_any = np.any(mask, axis=0)
    hessians = objective.compute_hessian(point.samples, HessianRequest("blocks", in_any[None], objective.center))
    blocks = []
    for k, in_own in enumerate(mask):
        subproblem = allocate_dense_subproblem(np.flatnonzero(in_own))
        subproblem.hessian[:] = hessians[k % len(hessians)][in_own[in_any]][:, in_own[in_any]]
        subproblem.set_size(0, len(subproblem.columns), objective.column_scales)
        blocks.append(_Block(k, subproblem.columns, subproblem))
    return blocks


def _build_sweep_blocks(objective: Objective, point: Point, mask: Array, form: BlockForm) -> list[_Block]:
    shard = objective.data.gather_rows("A large L1 or bounded model")
    has_intercept = bool(objective.trainable_mask[-1])
    sample_weight = shard.weights / objective.data.weight
    curvatures = point.samples.get_hessian_weights(shard) / shard.weights[:, None]
    features = np.flatnonzero(mask[:, :-1].any(axis=0))
    mask = mask[:, features]
    X: Any = cast(SparseMatrix, shard.X).as_sparse if form == "sparse_gram" else shard.X
    X = X if len(features) == X.shape[1] else X.select_columns(features)
    # The cost was estimated for rows of the mean length, but one long row can fill the Gram matrix.
    uses_gram = (
        form == "sparse_gram" and bound_gram_entry_count(X, mask) <= 16 * len(mask) ** 2 * shard.X.costs.stored_count
    )
    block_height = objective.n_coupled if uses_gram else 1
    if objective.is_coupled and not uses_gram:
        # `curvatures` is p, and the diagonal is p (1 − p). The floor limits the step of a class that has saturated.
        curvatures = np.maximum(curvatures * (1 - curvatures), 0) + 1e-10 * point.curvatures.mean()

    blocks = []
    for first in range(0, len(mask), block_height):
        span = slice(first, first + block_height)
        outputs, positions = mask[span].nonzero()
        if uses_gram:
            hessian = make_gram_hessian(X, mask[span], curvatures[:, span], sample_weight, has_intercept)
        else:
            own_X = X if len(positions) == X.shape[1] else X.select_columns(positions)
            hessian = make_column_hessian(own_X, curvatures[:, first] * sample_weight, has_intercept)
        columns = features[positions]
        mean_offsets = hessian.border @ hessian.whitener
        mean_offsets[np.arange(len(columns)), outputs] -= objective.center[columns]
        subproblem = SweepSubproblem(hessian, objective.penalty.select_columns(columns), len(sample_weight))
        blocks.append(_Block(first + outputs, columns, subproblem, span, mean_offsets))
    return blocks
