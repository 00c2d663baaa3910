"""Running the Newton loop with the selected strategy, and selecting again whenever that one can go no further."""

from collections.abc import Callable
from functools import cached_property
from typing import Any

import numpy as np

from .._execution.cancellation import check_cancellation
from .._losses import center_across_classes
from .._matrices.costs import MAX_FACTOR_ORDER
from .._objective.gram import make_gram_objective
from .._objective.in_memory import make_in_memory_objective
from .._objective.objective import Objective
from .._objective.protocol import Point
from .._precision import SUM_ROUNDING_ERROR
from .._typing import Array
from .dual_ascent import solve_dual
from .hessian_models.dense import MAX_DENSE_ITERATIONS, DenseHessianModel, make_dense_model
from .hessian_models.per_output import BlockForm, PerOutputModel
from .hessian_models.quasi_newton import QuasiNewtonModel
from .hessian_models.refined import RefinedHessianModel
from .history import NO_HISTORY, History, HistoryBuffer
from .newton import LoopResult, Status, StoppingRule, allocate_path_state, follow_path, follow_path_compiled, minimize
from .outcome import Outcome
from .row_space import RowSpace
from .strategy import Job, Selection, Strategy, estimate_min_growth, make_update_policy, select_strategy
from .subproblems.coordinate_descent import MAX_KERNEL_WORK
from .working_set import WorkingSetSize, allocate_working_set

_BLOCK_FORMS: dict[Strategy, BlockForm] = {
    Strategy.BLOCKS: "dense",
    Strategy.COLUMN_SWEEPS: "columns",
    Strategy.GRAM_SWEEPS: "sparse_gram",
}


class NewtonSolver:
    """Solves one objective for a decreasing sequence of λ. A fit is a sequence of one.

    After `solve`, `thetas`, `gaps` and `failures` describe every λ.
    """

    def __init__(
        self, objective: Objective, lams: Array, start: Array, rule: StoppingRule, history: History | None = None
    ) -> None:
        self.objective = objective
        self.lams = lams
        self.rule = rule
        self.history = history
        is_smooth = objective.penalty.is_smooth
        needs_centering = is_smooth and objective.is_coupled and start.any()
        self.theta = center_across_classes(objective.loss_function, start) if needs_centering else start
        self.point: Point | None = None  # at θ, if `objective` itself has evaluated it
        self.gaps = np.empty(len(lams))
        self.failures: list[tuple[int, Outcome]] = []  # with the index of λ
        self.index = 0  # of the current λ
        self.n_iter = 0  # at the current λ
        self.path = allocate_path_state(start.shape, len(lams))
        self.is_bound = True  # whether a gap from the row space is a bound, and not an estimate
        self.strategy = Strategy.REFINED
        self.strategies: list[str] = []
        self.cost_factors: dict[Strategy, float] = {}
        self.model: Any = None  # a `HessianModel`, or None if a strategy must be selected
        self.row_space: RowSpace | None = None  # if the problem is to be solved there
        self.loop_objective: Any = objective  # a `NewtonObjective`
        self.lams_per_compiled_call = 0  # 0 if the loop is interpreted
        self.working_set_size = start.size if is_smooth else min(start.size, 32 + 2 * int(np.count_nonzero(start)))
        self.columns: Array | None = None
        self.on_lam: Callable[[int], None] | None = None  # receives the index of the current λ

    @cached_property
    def thetas(self) -> Array:
        return np.empty((len(self.lams), *self.theta.shape))

    def use_model(self, strategy: Strategy, model: Any) -> None:
        """Continue with this model instead of a selected one."""
        self.strategy = strategy
        self.strategies.append(strategy)
        self.model = model
        self.loop_objective = self.objective
        self.lams_per_compiled_call = 0

    def take_step(self, end: Point) -> None:
        """Move from `point` to a point that was found without the loop. That counts as one iteration."""
        assert self.point is not None
        if end is not self.point:
            self.n_iter += 1
            if self.history:
                self.history.record(0, self.lams[self.index], self.point)
                self.history.record(1, self.lams[self.index], end)
        self.point = end
        self.theta = end.theta

    def solve(self) -> Outcome:
        """Return the outcome at the last λ."""
        while True:
            check_cancellation()
            if self.on_lam:
                self.on_lam(self.index)
            if self.model is None and self.row_space is None:
                self._select_model()
                continue
            result = self._solve_in_row_space(self.row_space) if self.row_space else self._run_loop()
            if result is None or self._change_model(result):
                continue
            outcome = self._make_outcome(result)
            if result.status != Status.CONVERGED:
                self.failures.append((self.index, outcome))
            if self.index == len(self.lams) - 1:
                return outcome
            self.index += 1
            self.n_iter = 0
            if self.strategy is Strategy.REFINED or result.status != Status.CONVERGED:
                self.model = None

    def _solve_in_row_space(self, space: RowSpace) -> LoopResult | None:
        """Solve the remaining λs on the equivalent problem. Return None if the gap does not carry over."""
        lams = self.lams[self.index :]
        rule = self.rule._replace(max_iter=self.rule.max_iter - self.n_iter)
        reduced = NewtonSolver(space.objective, lams, space.reduce(self.theta), rule, self.history)
        reduced.cost_factors[Strategy.ROW_SPACE] = self.cost_factors[Strategy.ROW_SPACE] = np.inf
        if self.model is not None:
            reduced.use_model(self.strategy, self.model)
        if self.history:
            self.history.to_theta = space.lift
        outcome = reduced.solve()
        if self.history:
            self.history.to_theta = None
        self.strategies += [Strategy.ROW_SPACE, *reduced.strategies]
        self.model = self.row_space = None

        # The optimum is the same, so its lower bound carries over. Rounding in the lift adds to the gap.
        values = space.objective.compute_values(lams, reduced.thetas)
        thetas = space.lift(reduced.thetas)
        increases = np.maximum(self.objective.compute_values(lams, thetas) - values, 0)
        scales = self.objective.null_loss if self.objective.can_separate and not outcome.error else values
        gaps = reduced.gaps + increases / scales * (1 + np.minimum(reduced.gaps, 1))
        is_final = (gaps <= rule.tol) | (reduced.gaps > rule.tol)
        count = len(lams) if is_final.all() else int(is_final.argmin()) + 1
        self.thetas[self.index : self.index + count] = thetas[:count]
        self.gaps[self.index : self.index + count] = gaps[:count]
        self.failures += [(self.index + index, failure) for index, failure in reduced.failures if index < count - 1]
        self.index += count - 1
        self.n_iter = (outcome.n_iter if count == len(lams) else 0) + (self.n_iter if count == 1 else 0)
        self.is_bound = outcome.is_bound
        self.theta = thetas[count - 1]
        self.point = None
        if not is_final.all():
            return None
        return LoopResult(outcome.status, self.n_iter, float(gaps[-1]), outcome.loss, outcome.error)

    def _select_model(self) -> None:
        """Set `model` or `row_space`, or else leave the choice to the next call."""
        objective = self.objective
        allows_dual_ascent = not self.strategies and self.rule.tol > 0 and self.rule.max_iter > 0
        start = self.theta if allows_dual_ascent else None
        lam = float(self.lams[self.index])
        job = Job(lam, len(self.lams) - self.index, self.working_set_size, self.columns, start)
        selection = select_strategy(objective, job, self.cost_factors)
        strategy = self.strategy = selection.strategy
        if strategy is Strategy.ROW_SPACE:
            self.cost_factors[strategy] = np.inf
            space = RowSpace(objective, is_euclidean=False)
            self.row_space = space if space.is_accurate else None
        elif strategy is Strategy.DUAL_ASCENT:  # an unfinished result is dropped, since L-BFGS converges slowly from it
            self.strategies.append(strategy)
            self.point = objective.evaluate(self.theta)
            self.take_step(solve_dual(objective, lam, self.point, self.rule.tol) or self.point)
        elif strategy is Strategy.QUASI_NEWTON:
            policy = make_update_policy(objective)
            self.use_model(strategy, QuasiNewtonModel(objective, policy, budget=selection.budget))
        else:
            self._build_working_set_model(selection)

    def _build_working_set_model(self, selection: Selection) -> None:
        objective = self.objective
        strategy, estimate, budget = selection
        shape = self.theta.shape
        is_compiled = strategy in (Strategy.GRAM, Strategy.IN_MEMORY)
        # A small set is cheap to extend in compiled code. Otherwise each extension takes a pass, or a new Hessian.
        lookahead = 0.8 if is_compiled else 0.5 if len(self.lams) > 1 else 0.7
        min_growth = 32 if is_compiled else estimate_min_growth(objective)
        if strategy is Strategy.GRAM_SWEEPS and objective.is_quadratic:  # only an extension rebuilds this Hessian
            lookahead /= 2
            min_growth = max(min_growth, 3 * self.working_set_size)
        capacity = min(self.theta.size, (4 if is_compiled else 2) * max(self.working_set_size, min_growth))
        if strategy in _BLOCK_FORMS:
            working_set = allocate_working_set(WorkingSetSize(shape, capacity, lookahead, min_growth))
            form = _BLOCK_FORMS[strategy]
            self.use_model(strategy, PerOutputModel(working_set, form, estimate.iteration, estimate.renewal, budget))
            return
        size = WorkingSetSize(shape, min(capacity, MAX_FACTOR_ORDER + 1), lookahead, min_growth)
        renewal_cost = estimate.renewal / estimate.iteration * (size.capacity / self.working_set_size) ** 2
        loop_objective = self.loop_objective
        # Without a penalty, dependent columns have many solutions. L-BFGS finds the one of least norm.
        needs_full_rank = objective.penalty.is_zero and objective.penalty.is_smooth and not objective.gram_form
        calls_back = bool(self.history and self.history.needs_each_point)
        self.use_model(strategy, make_dense_model(size, renewal_cost, needs_full_rank, is_compiled and not calls_back))
        if not is_compiled:
            return
        if loop_objective is not objective:
            self.loop_objective = loop_objective
        elif objective.gram_form:
            arguments = objective.penalty, objective.trainable_mask, objective.column_scales, objective.min_optimum
            self.loop_objective = make_gram_objective(objective.gram_form, *arguments)
        else:
            self.loop_objective = make_in_memory_objective(objective)
        # The compiled loop cannot be interrupted, or call back. The same loop runs interpreted where that matters.
        max_work = 16 * (estimate.iteration + estimate.renewal)
        if not calls_back:
            self.lams_per_compiled_call = int(MAX_KERNEL_WORK // max_work)

    def _run_loop(self) -> LoopResult:
        rule = self.rule
        if self.n_iter:
            rule = rule._replace(max_iter=rule.max_iter - self.n_iter)
        is_dense = self.strategy in (Strategy.GRAM, Strategy.IN_MEMORY, Strategy.DENSE)
        if is_dense and self.objective.is_quadratic:  # one step gives the exact minimum
            rule = StoppingRule(rule.max_iter, rule.tol, SUM_ROUNDING_ERROR)
        count = (
            1
            if self.n_iter or self.on_lam or self.strategy is Strategy.REFINED
            else self.lams_per_compiled_call or len(self.lams)
        )
        span = slice(self.index, self.index + count)
        if self.strategy is Strategy.REFINED:  # its model needs a real point, and not an extrapolated one
            self.path.lams[:] = 0
        result, index = (self._run_compiled if self.lams_per_compiled_call else self._run_interpreted)(span, rule)
        self.index += index
        self.n_iter = result.n_iter + (0 if index else self.n_iter)
        self.theta = self.thetas[self.index]
        return result

    def _run_compiled(self, span: slice, rule: StoppingRule) -> tuple[LoopResult, int]:
        buffer = HistoryBuffer(np.empty((MAX_DENSE_ITERATIONS + 2, 2))) if self.history else NO_HISTORY
        arrays = np.ascontiguousarray(self.theta), self.lams[span], self.thetas[span], self.gaps[span]
        status, n_iter, gap, loss, error, index = follow_path_compiled(
            self.loop_objective, self.model, buffer, self.path, rule, *arrays
        )
        self.point = None
        if self.history:
            self.history.extend(buffer, n_iter)
        return LoopResult(Status(status), n_iter, gap, loss, error), index

    def _run_interpreted(self, span: slice, rule: StoppingRule) -> tuple[LoopResult, int]:
        objective = self.loop_objective
        history = self.history or NO_HISTORY
        if len(self.lams) == 1:  # θ may be huge, and this saves two copies of it
            point, result = minimize(objective, self.model, history, self._pop_point(), float(self.lams[0]), rule)
            self.thetas = point.theta[None].copy()
            self.gaps[0] = result.gap
            index = 0
        else:
            arrays = self.lams[span], self.thetas[span], self.gaps[span]
            point, result, index = follow_path(
                objective, self.model, history, self.path, rule, self._pop_point(), *arrays
            )
        self.point = point if objective is self.objective else None
        return result, index

    def _pop_point(self) -> Point:
        """Return the starting point without keeping it, so that the loop can release its memory."""
        point = self.point if self.loop_objective is self.objective else None
        self.point = None
        return point or self.loop_objective.evaluate(self.theta.copy())

    def _change_model(self, result: LoopResult) -> bool:
        """Return whether another model will continue at the current λ."""
        model = self.model
        if model is None or result.status in (Status.CONVERGED, Status.MAX_ITER_REACHED):
            return False
        working_set = getattr(model, "working_set", None)
        if (
            result.status == Status.NEEDS_NEW_MODEL
            and working_set
            and working_set.counts.required_count > len(working_set.columns)
        ):
            self.working_set_size = int(working_set.counts.required_count)
            self.columns = ((working_set.priorities > 0) | working_set.member_mask)[:, :-1].nonzero()[1]
            self.model = None
        elif result.status == Status.NEEDS_NEW_MODEL and getattr(model, "is_over_budget", False):
            self.cost_factors[self.strategy] = 3 * self.cost_factors.get(self.strategy, 1.0)
            self.model = None
        elif isinstance(model, DenseHessianModel) and model.state["needs_full_rank"] and not self.n_iter:
            self.cost_factors[Strategy.IN_MEMORY] = self.cost_factors[Strategy.DENSE] = np.inf
            self.model = None
        elif self._can_refine(result):
            self.use_model(Strategy.REFINED, RefinedHessianModel())
        else:
            return False
        return True

    def _can_refine(self, result: LoopResult) -> bool:
        objective = self.objective
        if self.strategy is Strategy.REFINED or not (objective.is_convex and objective.penalty.is_separable):
            return False
        # With more parameters than samples there is hardly ever an optimum, so dozens of slow steps would follow.
        max_fast_order = 1000
        if objective.can_separate and self.theta.size > max(objective.data.costs.n_rows, max_fast_order):
            return False
        return bool(self.rule.tol) or result.status == Status.NEEDS_NEW_MODEL

    def _make_outcome(self, result: LoopResult) -> Outcome:
        model = self.model
        outcome = Outcome(self.theta, result.status, self.n_iter, result.loss, result.error, result.gap)
        outcome.strategies = self.strategies
        outcome.point = self.point
        outcome.checker = getattr(model, "checker", None)
        if outcome.checker:
            outcome.is_bound = outcome.checker.is_bound
            outcome.certificate = outcome.checker.certificate
            outcome.decrease = model.decreases[-1] if getattr(model, "decreases", None) else np.nan
        elif isinstance(model, RefinedHessianModel):
            certificate = model.certificate
            outcome.certificate = certificate if certificate and certificate.absolute_gap < np.inf else None
        elif model is None:
            outcome.is_bound = self.is_bound
        else:  # the dense model's dual point has positive probabilities and a regular Hessian
            outcome.has_optimum = result.status == Status.CONVERGED and result.error > 0
        return outcome
