"""scikit-learn's solvers on skhw's objectives."""

from dataclasses import replace
from functools import partial

import numpy as np
from sklearn import linear_model

from ..solver_adapter import MAX_ITER, SolverAdapter, fit_alpha_sequence, make_tolerance_grid

MAX_GRAM_DIMENSION = 5000  # above this, solvers that form a Gram matrix or a Hessian are excluded


def list_adapters(problem):
    adapters = _list_lasso_adapters(problem) if problem.is_lasso else _list_logistic_adapters(problem)
    if problem.X.dtype == np.float32:  # in float32 a solver can stall above the target suboptimality
        adapters += [
            replace(adapter, name=f"{adapter.name}, in float64", solve=partial(_solve_in_float64, adapter.solve))
            for adapter in adapters[:2]
        ]
    return adapters


def _solve_in_float64(solve, problem, tol):
    return solve(replace(problem, X=problem.X.astype(float)), tol)


def _list_lasso_adapters(problem):
    n_samples, n_features = problem.X.shape
    if problem.is_sparse or n_features > MAX_GRAM_DIMENSION:
        gram_options = [False]
    else:
        gram_options = [True, False] if n_samples > n_features else [False, True]
    suffixes = {True: ", Gram", False: ""}
    name = "lasso_path" if problem.is_path else "Lasso"
    descent_adapters = [
        SolverAdapter(
            name + suffixes[use_gram],
            "sklearn",
            partial(_solve_coordinate_descent, use_gram),
            make_tolerance_grid(2, 12),
            reference_tolerance=1e-10,
            cross_validate=partial(_cross_validate_lasso, use_gram),
        )
        for use_gram in gram_options
    ]
    if problem.is_sparse:
        return descent_adapters
    lars_adapters = [
        SolverAdapter(f"lars_path{suffixes[use_gram]}", "sklearn", partial(_solve_lars, use_gram))
        for use_gram in gram_options
    ]
    return lars_adapters + descent_adapters if problem.is_path else descent_adapters + lars_adapters


def center_data(problem):
    """Centre X and y for the path functions, which fit no intercept.

    Return X, y, the extra parameters for sparse X, and a function from the path's coefs to (coefs, intercepts).
    """
    X = problem.X
    y = problem.y.astype(X.dtype)
    n_samples = len(y)
    if problem.sample_weight is None:
        normalized_weight = np.full(n_samples, 1 / n_samples)
    else:
        normalized_weight = problem.sample_weight / problem.total_weight
    normalized_weight = normalized_weight.astype(X.dtype)
    X_mean = normalized_weight @ X
    y_mean = normalized_weight @ y
    y = y - y_mean
    sparse_params = {}
    if problem.is_sparse:
        X = X.tocsc()
        sparse_params = {"X_offset": X_mean, "X_scale": np.ones_like(X_mean)}
        if problem.sample_weight is not None:
            sparse_params["sample_weight"] = n_samples * normalized_weight
    else:
        X = X - X_mean
        if problem.sample_weight is not None:
            sqrt_weight = np.sqrt(n_samples * normalized_weight)
            X *= sqrt_weight[:, None]
            y *= sqrt_weight

    def add_intercepts(coefs):
        return coefs.T, y_mean - X_mean @ coefs

    return X, y, sparse_params, add_intercepts


def make_lasso(problem, tol, **params):
    return linear_model.Lasso(problem.alphas[0], tol=tol, max_iter=MAX_ITER, **params)


def _solve_coordinate_descent(use_gram, problem, tol):
    if not problem.is_path:
        return fit_alpha_sequence(make_lasso(problem, tol, precompute=use_gram), problem, problem.alphas)
    X, y, sparse_params, add_intercepts = center_data(problem)
    _, coefs, _ = linear_model.lasso_path(
        X, y, alphas=problem.alphas, precompute=use_gram, tol=tol, max_iter=MAX_ITER, copy_X=False, **sparse_params
    )
    return add_intercepts(coefs)


def _cross_validate_lasso(use_gram, problem, tol):
    search = linear_model.LassoCV(
        alphas=problem.alphas, cv=problem.cv_splits, precompute=use_gram, tol=tol, max_iter=MAX_ITER, n_jobs=-1
    )
    return search.fit(problem.X, problem.y).mse_path_.mean(axis=1)


def _solve_lars(use_gram, problem, _setting):
    """Interpolate the LARS path at `problem.alphas`. The path is linear between its knots, so this is exact."""
    X, y, _, add_intercepts = center_data(problem)
    # lars_path stops within an absolute 1e-7 of alpha_min, so rescale the problem to alpha_min >= 1.
    scale = max(1.0, 1 / problem.alphas[-1])
    alphas = scale * problem.alphas
    params = {"Gram": X.T @ X if use_gram else None, "copy_X": False, "copy_Gram": False, "max_iter": MAX_ITER}
    knots, _, knot_coefs = linear_model.lars_path(X, scale * y, method="lasso", alpha_min=alphas[-1], **params)
    fractional_indices = np.interp(-alphas, -knots, np.arange(len(knots)))
    lower_indices = np.floor(fractional_indices).astype(int)
    upper_indices = np.ceil(fractional_indices).astype(int)
    differences = knot_coefs[:, upper_indices] - knot_coefs[:, lower_indices]
    coefs = knot_coefs[:, lower_indices] + (fractional_indices - lower_indices) * differences
    return add_intercepts(coefs / scale)


def get_logistic_variants(problem):
    """Return the parameters of each LogisticRegression variant that supports `problem`, by name."""
    n_samples, n_features = problem.X.shape
    coef_count = n_features * problem.n_outputs
    is_ridge = problem.baseline_l1_ratio == 0
    solvers = []
    if is_ridge:
        solvers += ["newton-cg", "lbfgs"]
        if coef_count <= 2 * MAX_GRAM_DIMENSION:
            solvers.insert(0 if coef_count <= 200 else 2, "newton-cholesky")
    if coef_count <= MAX_GRAM_DIMENSION:
        solvers.append("newton-cd-gram")
    solvers.append("newton-cd")
    variants = {solver: {"solver": solver} for solver in solvers}
    if problem.n_classes == 2 and problem.baseline_l1_ratio in (0, 1):
        # liblinear penalises the intercept. A larger intercept_scaling weakens that penalty.
        for scaling in (100, 10, 1000) if is_ridge else (1000, 10_000):
            variants[f"liblinear, scaling {scaling}"] = {"solver": "liblinear", "intercept_scaling": scaling}
        if n_features > n_samples and is_ridge:
            variants["liblinear, dual"] = {"solver": "liblinear", "intercept_scaling": 10, "dual": True}
    stochastic_solvers = ["sag", "saga"] if is_ridge else ["saga"]
    return variants | {solver: {"solver": solver} for solver in stochastic_solvers}


def _list_logistic_adapters(problem):
    return [
        SolverAdapter(
            name,
            "sklearn",
            partial(_solve_logistic, params),
            make_tolerance_grid(1, 12),
            reference_tolerance=1e-8,
            cross_validate=partial(_cross_validate_logistic, params),
        )
        for name, params in get_logistic_variants(problem).items()
    ]


def make_logistic(problem, tol, **params):
    params = {"l1_ratio": problem.baseline_l1_ratio, "max_iter": MAX_ITER, "random_state": 0} | params
    return linear_model.LogisticRegression(alpha=problem.total_weight * problem.alphas[0], tol=tol, **params)


def _solve_logistic(params, problem, tol):
    model = make_logistic(problem, tol, warm_start=True, **params)
    return fit_alpha_sequence(model, problem, problem.total_weight * problem.alphas)


def _cross_validate_logistic(params, problem, tol):
    # The penalty is added to a loss that is summed over the training folds, so alpha scales with their size.
    train_indices, _ = problem.cv_splits[0]
    train_fraction = len(train_indices) / len(problem.y)
    search = linear_model.LogisticRegressionCV(
        alphas=train_fraction * problem.total_weight * problem.alphas,
        l1_ratios=[problem.baseline_l1_ratio],
        cv=problem.cv_splits,
        scoring="neg_log_loss",
        tol=tol,
        max_iter=MAX_ITER,
        **params,
    )
    return -search.fit(problem.X, problem.y).scores_.mean(axis=0).ravel()


def make_sgd_classifier(problem, **params):
    return linear_model.SGDClassifier("log_loss", alpha=problem.alphas[0], tol=None, random_state=0, **params)
