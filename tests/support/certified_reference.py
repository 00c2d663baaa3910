"""The optimum of a problem too large for `ReferenceSolver`, certified by a duality gap that shares no code with skhw.

The solver is an orthant-wise Newton-CG method (Andrew and Gao, 2007; Byrd et al., 2016). It may start from skhw's
answer, because the dual bound is valid wherever the iteration started. Every coefficient must be penalised.
"""

import numpy as np
from scipy import special
from scipy.sparse.linalg import LinearOperator, cg

REFERENCE_TOL = 1e-8  # relative duality gap, a hundredth of the default tol
MAX_ITER = 200
DAMPING = 1e-10  # times the Hessian's diagonal: one-hot blocks and softmax make the Hessian singular


def compute_relative_excess(problem, theta):
    """Return objective(θ) / optimum − 1 for an `oracles.Problem`. It is too low by at most REFERENCE_TOL."""
    return problem.compute_value(theta) / compute_certified_optimum(problem, theta) - 1


def compute_certified_optimum(problem, theta):
    """Return an objective value that is attained, and is within REFERENCE_TOL of a lower bound. Start from θ."""
    for _ in range(MAX_ITER):
        value = problem.compute_value(theta)
        relative_gap = 1 - compute_dual_bound(problem, theta) / value
        if relative_gap <= REFERENCE_TOL:
            return value
        theta = take_newton_step(problem, theta, value)
    raise AssertionError(f"The reference solver's relative duality gap is {relative_gap:.1e} after {MAX_ITER} steps")


def compute_dual_bound(problem, theta):
    """Return the Fenchel dual objective at the loss derivatives of θ, scaled to be feasible for a pure L1 penalty."""
    weights = problem.normalize_weights()
    derivatives = problem.compute_losses(theta)[1]
    correlations = np.abs(problem.X.T @ (weights[:, None] * derivatives)).T
    if problem.l2.any():
        penalty_conjugate = np.sum(np.maximum(correlations - problem.l1, 0) ** 2 / (4 * problem.l2))
    else:
        penalty_conjugate = 0.0
        derivatives = derivatives / max(1, np.max(correlations / problem.l1))

    if problem.loss == "sum_of_squares":
        loss_conjugates = derivatives * problem.Y + derivatives**2 / 4
    else:
        probabilities = np.clip(problem.Y + derivatives, 0, 1)
        loss_conjugates = -special.entr(probabilities)
        if problem.loss == "logistic":
            loss_conjugates -= special.entr(1 - probabilities)

    # Dual feasibility needs a zero gradient for the intercept. What remains of it lowers the bound by
    # |gradient · optimal intercept|. This assumes that the optimal intercept is within 1 of θ's.
    intercept_term = np.abs(weights @ derivatives) @ (np.abs(theta[:, -1]) + 1)
    return -weights @ loss_conjugates.sum(axis=1) - penalty_conjugate - intercept_term


def take_newton_step(problem, theta, value):
    """Return θ after one Newton step within an orthant, with a projected backtracking line search."""
    l1 = np.append(problem.l1, 0)
    gradient = problem.compute_gradient(theta)
    signs = np.where(theta == 0, -np.sign(gradient), np.sign(theta))
    is_free = (theta != 0) | (np.abs(gradient) > l1)
    solve = make_newton_solver(problem, theta)
    while True:
        step = solve(-(gradient + l1 * signs), is_free)
        is_toward_zero = (l1 > 0) & (step * signs < 0)
        is_blocked = is_toward_zero & (theta == 0)
        if not is_blocked.any():
            break
        is_free &= ~is_blocked

    # The objective is smooth up to the first sign change, so that step length is always among the trials.
    breakpoints = np.full(theta.shape, np.inf)
    breakpoints[is_toward_zero] = -theta[is_toward_zero] / step[is_toward_zero]
    step_lengths = np.append(0.5 ** np.arange(50), min(1, breakpoints.min()))
    for step_length in np.unique(step_lengths)[::-1]:
        trial = np.where(breakpoints <= step_length, 0, theta + step_length * step)
        if problem.compute_value(trial) <= value * (1 + 1e-14):
            return trial
    return theta


def make_newton_solver(problem, theta):
    """Return a function that solves H step = rhs on the free parameters, by CG with a Jacobi preconditioner."""
    X = problem.X
    weights = problem.normalize_weights()[:, None]
    l2 = np.append(problem.l2, 0)
    probabilities = problem.compute_losses(theta)[1] + problem.Y
    if problem.loss == "sum_of_squares":
        second_derivatives = 2 * weights
    else:
        second_derivatives = weights * probabilities * (1 - probabilities)
    diagonal = np.column_stack([((X**2).T @ second_derivatives).T, second_derivatives.sum(axis=0)]) + 2 * l2

    def multiply_hessian(direction):
        changes = problem.predict_raw(direction)
        if problem.loss == "log_loss":
            changes -= np.sum(probabilities * changes, axis=1, keepdims=True)
            changes *= weights * probabilities
        else:
            changes *= second_derivatives
        loss_product = np.column_stack([(X.T @ changes).T, changes.sum(axis=0)])
        return loss_product + (2 * l2 + DAMPING * diagonal) * direction

    def solve(rhs, is_free):
        scale = diagonal[is_free] ** -0.5

        def expand(values):
            direction = np.zeros(theta.shape)
            direction[is_free] = scale * values
            return direction

        def multiply_scaled_hessian(values):
            return scale * multiply_hessian(expand(values))[is_free]

        operator = LinearOperator((len(scale), len(scale)), multiply_scaled_hessian, dtype=float)
        return expand(cg(operator, scale * rhs[is_free], rtol=1e-4, maxiter=500)[0])

    return solve
