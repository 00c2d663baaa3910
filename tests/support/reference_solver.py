"""A reference solver that shares no code with skhw, and never starts from skhw's answer.

It takes damped Newton steps from zero. Each is a least-squares problem on X, not on its Gram matrix, so nearly
dependent columns lose no precision. If it stops early, a suboptimal fit may pass, but an optimal fit never fails.
"""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
from oracles import Problem, compute_column_stds
from scipy import optimize

RANK_TOL = 1e-9  # directions below this fraction of the largest singular value need not be fitted


@dataclass
class ReferenceSolver:
    """The objective on given rows, in standardised coordinates."""

    X: np.ndarray
    y: np.ndarray
    loss: str  # "sum_of_squares", "log_loss" or "squared_error"
    sample_weight: np.ndarray | None = None
    lam: float = 0.0
    l1_ratio: float = 0.0
    penalty_factor: np.ndarray | None = None
    standardize: bool = False
    fit_intercept: bool = True
    positive: bool = False
    n_outputs: int | None = None  # by default, one for two classes

    def __post_init__(self):
        weights = np.ones(len(self.y)) if self.sample_weight is None else np.asarray(self.sample_weight, float)
        X, y = np.asarray(self.X, float)[weights > 0], np.asarray(self.y)[weights > 0]
        weights = weights[weights > 0]
        mean = X[0] + np.average(X - X[0], axis=0, weights=weights)
        self.column_offset = mean * self.fit_intercept
        size = np.sqrt(np.average((X - self.column_offset) ** 2, axis=0, weights=weights))
        self.column_scale = np.where(size > 0, size, 1)
        Z = (X.astype(np.longdouble) - self.column_offset) / self.column_scale
        penalty_scale = (compute_column_stds(X, weights) if self.standardize else 1) / self.column_scale
        factors = self.lam * (1 if self.penalty_factor is None else np.asarray(self.penalty_factor))
        l1 = self.l1_ratio * factors * penalty_scale
        l2 = (1 - self.l1_ratio) * factors * penalty_scale**2
        is_regression = self.loss == "sum_of_squares"
        loss = self.loss
        Y = 1.0 * (y.reshape(len(y), -1) if is_regression else y[:, None] == np.unique(y))
        if loss == "log_loss" and Y.shape[1] == 2 and self.n_outputs != 2:
            Y = Y[:, 1:]
            loss = "logistic"
        self.normalized_weights = weights if is_regression else weights / weights.sum()
        self.extended_precision_problem = Problem(Z, Y, loss, weights, l1, l2, self.fit_intercept)
        self.problem = Problem(Z.astype(float), Y, loss, weights, l1, l2, self.fit_intercept)

    def compute_value(self, coef, intercept):
        coef = np.atleast_2d(coef).astype(np.longdouble)
        theta = np.column_stack([coef * self.column_scale, intercept + coef @ self.column_offset])
        return self.extended_precision_problem.compute_value(theta)

    @cached_property
    def best_value(self):
        """The lowest objective found. The optimum is at or below it."""
        theta = self.problem.zeros
        value = self.problem.compute_value(theta)
        for _ in range(100):
            step = self._compute_newton_step(theta)
            previous_value = value
            step[:, -1] *= self.fit_intercept
            if self.problem.loss == "log_loss":  # a common shift of all classes would only lose precision
                step -= step.mean(axis=0) * np.append(self.problem.l1 * self.column_scale == 0, True)
            for step_length in 0.5 ** np.arange(40):
                with np.errstate(over="ignore", invalid="ignore"):  # a step along a separating direction can be huge
                    trial_value = self.problem.compute_value(theta + step_length * step)
                if trial_value < value:
                    theta = theta + step_length * step
                    value = trial_value
                    break
            if previous_value - value <= 1e-14 * value or value < 1e-18 * self._zero_objective:
                break
        return self.extended_precision_problem.compute_value(theta)

    def compute_tolerance(self, value, tol, dtype=np.float64):
        """Return tol × value, plus a floor for objectives near 0, plus the error of rounding to float32."""
        rounding = 5e-7 * (value + 3.2e-5 * self._zero_objective) if dtype == np.float32 else 0
        return tol * (value + 1e-9 * self._zero_objective) + rounding

    def assert_optimal(self, coef, intercept, tol=1e-6):
        assert np.isfinite(coef).all() and np.isfinite(intercept).all()
        assert not self.positive or np.min(coef) >= 0
        assert self.fit_intercept or not np.any(intercept)
        value = self.compute_value(coef, intercept)
        best_value = self.best_value
        assert value - best_value <= self.compute_tolerance(best_value, tol, np.asarray(coef).dtype), (
            f"{value} is {1 - best_value / value:.1e} above {best_value}"
        )

    @property
    def _zero_objective(self):
        """The objective at θ = 0, which is at least the null model's."""
        return self.problem.compute_value(self.problem.zeros)

    def _compute_newton_step(self, theta):
        problem = self.problem
        n_outputs = len(theta)
        l1, l2 = (
            np.tile(np.append(terms * np.ones(len(self.column_scale)), 0), n_outputs)
            for terms in (problem.l1, problem.l2)
        )
        rows, targets = self._build_least_squares_system(theta)
        A = np.vstack([rows, np.diag(np.sqrt(2 * l2))])
        b = np.append(targets, -np.sqrt(2 * l2) * theta.ravel())
        norms = np.linalg.norm(A, axis=0)
        norms[norms == 0] = 1
        A = A / norms
        if not l1.any() and not self.positive:
            return (np.linalg.lstsq(A, b, rcond=RANK_TOL)[0] / norms).reshape(theta.shape)
        is_signed = np.tile(np.append(np.full(len(self.column_scale), not self.positive), True), n_outputs)
        new = solve_l1_least_squares(A, b + A @ (theta.ravel() * norms), l1 / norms, is_signed)
        return (new / norms).reshape(theta.shape) - theta

    def _build_least_squares_system(self, theta):
        """A and b, such that ½‖A step − b‖² has the loss's gradient and nearly its Hessian."""
        problem = self.problem
        n_rows, n_outputs = self.problem.Y.shape
        z = problem.predict_raw(theta)
        identity = np.eye(n_outputs)
        if problem.loss == "logistic":
            residuals = (2 * problem.Y - 1) * np.exp(-np.logaddexp(0, (2 * problem.Y - 1) * z))
            roots = np.sqrt(np.abs(residuals) * np.maximum(1 - np.abs(residuals), 1e-8) + 1e-300)
            factors = roots[:, :, None]
            targets = residuals / roots
        elif problem.loss == "log_loss":
            p = np.exp(z - np.logaddexp.reduce(z, axis=1, keepdims=True))
            roots = np.sqrt(p + 1e-8 * problem.Y + 1e-300)
            factors = roots[:, :, None] * (identity - p[:, None, :])
            targets = (problem.Y - p) / roots
        else:
            root = np.sqrt(2 if problem.loss == "sum_of_squares" else 1)
            factors = np.broadcast_to(root * identity, (n_rows, n_outputs, n_outputs))
            targets = root * (problem.Y - z)
        sqrt_weights = np.sqrt(self.normalized_weights)[:, None]
        X = np.column_stack([problem.X, np.full(n_rows, 1.0 * self.fit_intercept)]) * sqrt_weights
        rows = np.einsum("ikl,ij->iklj", factors, X).reshape(n_rows * n_outputs, -1)
        return rows, (targets * sqrt_weights).ravel()


def solve_l1_least_squares(A, b, l1, is_signed):
    """min ½‖Aw − b‖² + l1 · |w|, with w ≥ 0 unless `is_signed`.

    The dual is a least-distance problem, which one call of NNLS solves (Lawson and Hanson, chapter 23).
    """
    U, singular_values, Vt = np.linalg.svd(A, full_matrices=False)
    kept = singular_values >= RANK_TOL * singular_values[0]
    Q = U[:, kept]
    R = singular_values[kept, None] * Vt[kept]
    size = np.linalg.norm(Q.T @ b) or 1.0
    G = np.hstack([R, -R[:, is_signed]])
    thresholds = np.minimum(np.append(l1, l1[is_signed]) / size, 2)
    h = G.T @ (Q.T @ b / size) - thresholds
    u = optimize.nnls(np.vstack([G, h]), np.append(np.zeros(len(G)), 1), maxiter=100 * len(h))[0]
    parts = size * u / (1 - h @ u)
    w = parts[: len(l1)]
    w[is_signed] -= parts[len(l1) :]
    return w
