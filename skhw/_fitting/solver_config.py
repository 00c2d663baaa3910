"""The solvers that users choose among, each with the conditions under which it runs."""

import math
from collections.abc import Callable, Iterator
from functools import partial
from typing import NamedTuple

import numpy as np

from .._matrices.costs import MAX_FACTOR_ORDER, check_matrix_size
from .._objective.jeffreys import JeffreysObjective
from .._objective.objective import Objective
from .._objective.protocol import Point, compute_value
from .._precision import SUM_ROUNDING_ERROR
from .._solvers.driver import NewtonSolver
from .._solvers.first_order.averaging import average_iterates
from .._solvers.first_order.cyclic_lasso import iterate_cyclic_lasso
from .._solvers.first_order.divergence import DivergenceCheck
from .._solvers.first_order.gradient_descent import iterate_gradient_descent, iterate_lbfgs, make_lbfgs_model
from .._solvers.first_order.iterate import Iterate, IterateGenerator, SGDState
from .._solvers.first_order.loop import run_iterations
from .._solvers.hessian_models.quasi_newton import ApproachModel, FisherScoringModel
from .._solvers.hessian_models.refined import RefinedHessianModel
from .._solvers.history import NO_MONITOR, History, Monitor
from .._solvers.newton import Status, StoppingRule
from .._solvers.outcome import Outcome
from .._solvers.row_space import RowSpace
from .._solvers.stochastic.epochs import BatchConfig
from .._solvers.stochastic.sgd import iterate_sgd
from .._solvers.stochastic.svrg import can_whiten_soon, iterate_svrg
from .._solvers.strategy import Strategy, make_update_policy
from .._typing import Array


class SolverConfig(NamedTuple):
    """By default, the Newton loop with the selected strategy."""

    max_iter: int
    tol: float | None
    monitor: Monitor = NO_MONITOR
    target_gap: float = math.inf  # see `StoppingRule`
    refines: bool = False  # whether to continue to the last digits, as inference needs
    prepare_newton: Callable[[NewtonSolver], None] | None = None  # gives the Newton loop its first model
    generate_iterates: IterateGenerator | None = None  # a first-order solver, in place of the Newton loop
    divergence_check: DivergenceCheck | None = None
    is_svrg: bool = False
    is_averaged: bool = False
    is_textbook: bool = False  # the solver takes the columns as they are given
    needs_means: bool = False  # it takes them exactly centred
    keeps_rows: bool = False  # it needs the samples one by one, and not only their sums

    def use_newton(self, is_exact: bool) -> SolverConfig:
        return self._replace(prepare_newton=_prepare_exact if is_exact else _prepare_min_norm)

    def use_firth(self) -> SolverConfig:
        return self._replace(prepare_newton=_prepare_firth, refines=True)

    def use_cyclic_lasso(self) -> SolverConfig:
        return self._replace(generate_iterates=iterate_cyclic_lasso, is_textbook=True)

    def use_gradient_descent(self, step_size: float | None) -> SolverConfig:
        if step_size is None:
            return self._replace(prepare_newton=_prepare_lbfgs)
        return self._replace(
            generate_iterates=partial(iterate_gradient_descent, step_size, self.tol is not None),
            divergence_check=DivergenceCheck(step_size, is_stochastic=False),
            is_textbook=True,
        )

    def use_sgd(
        self,
        step_size: float | None,
        batches: BatchConfig,
        make_state: Callable[[Array], SGDState] = SGDState.from_theta,
    ) -> SolverConfig:
        """`make_state` returns the state of SGD at a starting θ."""
        if step_size is None:
            generate_iterates = partial(_start_sgd, partial(iterate_svrg, batches), make_state)
            return self._replace(generate_iterates=generate_iterates, is_svrg=True, needs_means=True, keeps_rows=True)
        iterate = partial(iterate_sgd, step_size, self.tol is not None, batches)
        return self._replace(
            generate_iterates=partial(_start_sgd, iterate, make_state),
            divergence_check=DivergenceCheck(step_size, is_stochastic=True),
            is_textbook=True,
        )

    def enable_averaging(self) -> SolverConfig:
        generate_iterates = partial(average_iterates, self.generate_iterates or iterate_lbfgs)
        return self._replace(generate_iterates=generate_iterates, is_averaged=True)

    def make_stopping_rule(self) -> StoppingRule:
        min_tol = 10 * SUM_ROUNDING_ERROR  # no solver can see a smaller decrease
        return StoppingRule(int(self.max_iter), max(float(self.tol), min_tol) if self.tol else 0.0, self.target_gap)

    def run_solver(self, objective: Objective, lam: float, start: Array, history: History) -> Outcome:
        """Without a tol, the history has exactly `max_iter` iterations."""
        rule = self.make_stopping_rule()
        if self.generate_iterates:
            outcome = self._run_first_order(objective, lam, start, rule, history)
        else:
            solver = NewtonSolver(objective, np.array([lam]), start, rule, history)
            if self.prepare_newton:
                self.prepare_newton(solver)
            outcome = solver.solve()
        if not rule.tol and not history.is_stopped:
            history.repeat_last(rule.max_iter - outcome.n_iter)
            outcome.n_iter = rule.max_iter
        return outcome

    def _run_first_order(
        self, objective: Objective, lam: float, start: Array, rule: StoppingRule, history: History
    ) -> Outcome:
        assert self.generate_iterates is not None
        iterates = self.generate_iterates(objective, lam, start.copy())
        if self.divergence_check:
            iterates = self.divergence_check.check_iterates(objective, lam, iterates)
        # SVRG passes nearly dependent columns and outliers by whitening. Where it cannot, Newton's method takes over.
        can_fall_back = self.is_svrg and not (self.is_averaged or can_whiten_soon(objective))
        outcome, state = run_iterations(objective, lam, iterates, rule, history, can_fall_back, self.is_svrg)
        if self.divergence_check:
            self.divergence_check.check_descent(objective, history.rows[0][1], history.rows[-1][1])
        if outcome.status == Status.NEEDS_NEW_MODEL:
            assert state is not None
            n_epochs = outcome.n_iter
            rule = rule._replace(max_iter=rule.max_iter - n_epochs)
            outcome = NewtonSolver(objective, np.array([lam]), outcome.theta, rule, history).solve()
            state = SGDState(outcome.theta, None, state.update_count + outcome.n_iter)  # a step counts as one update
            outcome.n_iter += n_epochs
        outcome.sgd_state = state
        return outcome


def _start_sgd(
    iterate: Callable[[Objective, float, SGDState], Iterator[Iterate]],
    make_state: Callable[[Array], SGDState],
    objective: Objective,
    lam: float,
    theta: Array,
) -> Iterator[Iterate]:
    return iterate(objective, lam, make_state(theta))


def _prepare_lbfgs(solver: NewtonSolver) -> None:
    solver.use_model(Strategy.QUASI_NEWTON, make_lbfgs_model(solver.objective))


def _prepare_min_norm(solver: NewtonSolver) -> None:
    """Unpenalised least squares on one-hot labels takes one textbook step, to the minimum-norm solution."""
    objective = solver.objective
    if objective.is_quadratic and objective.penalty.is_zero and _compute_exact_order(objective) <= MAX_FACTOR_ORDER:
        _prepare_exact(solver)


def _prepare_exact(solver: NewtonSolver) -> None:
    objective = solver.objective
    if not objective.penalty.is_smooth:
        raise ValueError(
            "solver='exact' needs l1_ratio=0 and no bounds but fixed coefficients, since the objective must be twice "
            "differentiable. Use solver='auto'."
        )
    check_matrix_size(_compute_exact_order(objective), "Exact Newton", 'Use solver="auto".')
    solver.use_model(Strategy.REFINED, RefinedHessianModel(is_textbook=True))
    costs = objective.data.costs
    if objective.trainable_mask[:-1].sum() > max(costs.n_rows, 64) + costs.gather_cost:
        space = RowSpace(objective, is_euclidean=True)
        if space.is_accurate or objective.parameter_mask.sum() > MAX_FACTOR_ORDER:
            solver.row_space = space


def _compute_exact_order(objective: Objective) -> int:
    """Return the order of the matrix that the textbook Newton method factorises."""
    costs = objective.data.costs
    return int(min(objective.trainable_mask.sum(), costs.n_rows + 1 + costs.gather_cost)) * objective.n_coupled


def _prepare_firth(solver: NewtonSolver) -> None:
    objective = solver.objective
    assert isinstance(objective, JeffreysObjective)
    solver.use_model(Strategy.QUASI_NEWTON, FisherScoringModel(objective))
    solver.point = start = objective.evaluate(solver.theta)
    # The prior shifts the log-likelihood by about 1 for each parameter. Ten times as far away, it can be ignored.
    prior_size = objective.trainable_mask.sum() / objective.data.weight
    decrease = float(np.vdot(start.gradient, start.samples.solve(start.gradient))) / 2
    if solver.rule.max_iter and decrease > 10 * prior_size:
        solver.take_step(_approach_by_likelihood(objective, start, prior_size))


def _approach_by_likelihood(objective: JeffreysObjective, start: Point, prior_size: float) -> Point:
    """Return a better point by maximum likelihood, whose iterations need no leverages; or else `start`."""
    likelihood = objective.drop_prior()
    # With many samples, the two estimates are only about prior_size² apart. Slow convergence indicates separation.
    rule = StoppingRule(100, prior_size / start.loss, prior_size**2 / start.loss)
    solver = NewtonSolver(likelihood, np.zeros(1), start.theta, rule)
    solver.use_model(Strategy.QUASI_NEWTON, ApproachModel(likelihood, make_update_policy(likelihood)))
    point = objective.evaluate(solver.solve().theta)
    return point if compute_value(point, 1.0) < compute_value(start, 1.0) else start
