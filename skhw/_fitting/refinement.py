"""The last digits of a fit whose coefficients may be reported, and the factorised Hessian that goes with them."""

import numpy as np

from .._objective.objective import Objective
from .._objective.protocol import compute_value
from .._precision import SUM_ROUNDING_ERROR
from .._solvers.certificate import certify
from .._solvers.duality_gap import compute_relative_gap
from .._solvers.hessian_models.refined import RefinedHessianModel
from .._solvers.history import History
from .._solvers.newton import StoppingRule, minimize
from .._solvers.outcome import Outcome


def select_target_gap(objective: Objective) -> float:
    """Return the gap at which to take the Hessian, which then has a relative error of about its square root."""
    max_small_work = 500_000  # multiply-adds in a pass, up to which one more iteration takes no noticeable time
    if objective.data.costs.stored_count * objective.loss_function.n_outputs >= max_small_work:
        return 1e-8
    return 1e-15 if objective.is_convex else 1e-12  # Firth's fit converges only linearly


def refine_outcome(objective: Objective, lam: float, outcome: Outcome, history: History, rule: StoppingRule) -> None:
    """Store the factorisation in the outcome, and take one more Newton step with it, which doubles the digits of θ."""
    if objective.is_convex and not objective.is_quadratic:
        _converge_probabilities(objective, lam, outcome, history, rule)
    point = outcome.get_point(objective)
    factorization = outcome.get_factorization(objective) if objective.is_convex else point.samples
    outcome.factorization = factorization
    step = -factorization.solve_min_norm(point.gradient, is_euclidean=True)
    decrease = -float(np.vdot(point.gradient, step)) / 2
    value = compute_value(point, lam)
    outcome.loss = point.loss
    if not (objective.is_quadratic or decrease <= 30 * rule.target_gap * value):
        return  # the Hessian would not hold at the end of so long a step
    is_negligible = decrease <= SUM_ROUNDING_ERROR * value and factorization.cholesky.is_well_conditioned
    if is_negligible:  # the loss stays the same, so no pass is needed
        end = point._replace(theta=point.theta + step, samples=None)
    else:
        end = objective.evaluate_without_gradient(point.theta + step)
    # The step may run into a saturated sample, which no Hessian shows. Only a prior can justify a larger loss.
    max_increase = objective.estimate_rounding_errors(point).value if objective.is_convex else decrease**0.5
    if end.loss <= point.loss + max_increase:
        outcome.point = end._replace(penalty=0.0 if objective.is_convex else value - decrease - end.loss)
        outcome.theta, outcome.loss, outcome.error = end.theta, end.loss, end.error
        history.replace_last(lam, outcome.point)


def _converge_probabilities(
    objective: Objective, lam: float, outcome: Outcome, history: History, rule: StoppingRule
) -> None:
    """A rare level may lag without showing in the gap. Continue until a step changes no probability by much."""
    max_probability_decrease = 30 * rule.target_gap**0.5
    max_steps = 20  # nearly separated samples gain only a factor of e from each
    point = outcome.get_point(objective)
    certificate = outcome.certificate
    if not (certificate and certificate.point is point):
        certificate = certify(lam, point, outcome.get_factorization(objective), 0.0)
    if not (certificate.is_regular and certificate.max_probability_decrease <= max_probability_decrease):
        model = RefinedHessianModel(is_textbook=True, max_probability_decrease=max_probability_decrease)
        rule = StoppingRule(min(max_steps, rule.max_iter - outcome.n_iter), rule.tol)
        point, result = minimize(objective, model, history, point, lam, rule)
        outcome.n_iter += result.n_iter
        outcome.point = point
        outcome.theta, outcome.loss, outcome.error = point.theta, point.loss, point.error
        outcome.factorization = model.factorization if model.point is point else None
        certificate = model.certificate or certificate
    gap = compute_relative_gap(objective, point, compute_value(point, lam), certificate.absolute_gap)
    if gap < outcome.gap or (gap <= rule.tol and not outcome.is_bound):
        outcome.gap = gap
        outcome.is_bound = True
