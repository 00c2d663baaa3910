"""Reference implementation of the objectives in NumPy and float64. It shares no code with any solver.

A solution is a pair (coefs, intercepts) with one model for each λ of the problem.
"""

import numpy as np
from scipy import sparse

TARGET_SUBOPTIMALITY = 1e-6  # a solution is accurate if its relative suboptimality is at most this
MAX_RAW_PREDICTION_COUNT = 4_000_000  # raw predictions in memory at one time


def reshape_solution(problem, solution):
    """Return dense coefs of shape (n_lams, n_outputs, n_features) and intercepts of shape (n_lams, n_outputs)."""
    coefs, intercepts = solution
    if sparse.issparse(coefs):
        coefs = coefs.toarray()
    n_lams = len(problem.lams)
    coefs = np.asarray(coefs, float).reshape(n_lams, problem.n_outputs, problem.X.shape[1])
    intercepts = np.asarray(intercepts, float).reshape(n_lams, problem.n_outputs)
    return coefs, intercepts


def compute_mean_losses(problem, solution):
    """Return the weighted mean squared error or log loss at each λ."""
    coefs, intercepts = reshape_solution(problem, solution)
    batch_size = max(MAX_RAW_PREDICTION_COUNT // (len(problem.y) * problem.n_outputs), 1)
    batches = [slice(start, start + batch_size) for start in range(0, len(coefs), batch_size)]
    return np.concatenate([_compute_batch_losses(problem, coefs[batch], intercepts[batch]) for batch in batches])


def _compute_batch_losses(problem, coefs, intercepts):
    n_lams, n_outputs, n_features = coefs.shape
    raw_prediction = problem.X @ coefs.reshape(n_lams * n_outputs, n_features).T
    raw_prediction = raw_prediction.reshape(-1, n_lams, n_outputs) + intercepts
    y = problem.y[:, None]
    if problem.is_lasso:
        losses = (raw_prediction[..., 0] - y) ** 2
    elif n_outputs == 1:
        losses = np.logaddexp(0, (1 - 2 * y) * raw_prediction[..., 0])
    else:
        raw_prediction -= raw_prediction.max(axis=2, keepdims=True)
        losses = np.log(np.exp(raw_prediction).sum(axis=2)) - raw_prediction[np.arange(len(y)), :, problem.y]
    return np.average(losses, axis=0, weights=problem.sample_weight)


def compute_objectives(problem, solution):
    """Return the penalised objective at each λ, with infinity instead of NaN."""
    coefs, intercepts = reshape_solution(problem, solution)
    penalties = (problem.l1_ratio * np.abs(coefs) + (1 - problem.l1_ratio) * coefs**2).sum(axis=(1, 2))
    loss_scale = problem.total_weight if problem.is_lasso else 1
    objectives = loss_scale * compute_mean_losses(problem, (coefs, intercepts)) + problem.lams * penalties
    return np.where(np.isnan(objectives), np.inf, objectives)


def compute_relative_suboptimality(objectives, optimum):
    """Return the maximum over λ of objective / optimum − 1."""
    return float(np.max(np.asarray(objectives) / optimum - 1))


def compute_relative_difference(actual, expected):
    """Return max |actual − expected| / max |expected|."""
    actual = np.ravel(actual).astype(float)
    expected = np.ravel(expected).astype(float)
    return float(np.abs(actual - expected).max() / max(np.abs(expected).max(), np.finfo(float).tiny))
