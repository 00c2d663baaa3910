"""celer, skglm, glum and statsmodels on skhw's objectives. Each library is imported only when it runs."""

from functools import partial

import numpy as np
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import FunctionTransformer

from ..solver_adapter import MAX_ITER, SolverAdapter, fit_alpha_sequence, make_tolerance_grid
from .environments import get_server_command
from .scikit_learn import MAX_GRAM_DIMENSION, center_data


def list_adapters(problem):
    if problem.n_classes > 2:
        return []
    is_gram_feasible = problem.X.shape[1] <= MAX_GRAM_DIMENSION
    candidates = [
        ("celer", "celer", _solve_celer, problem.is_lasso),  # its logistic regression has no intercept
        ("skglm", "skglm", _solve_skglm, True),
        ("glum", "glum", partial(_solve_glum, "auto"), is_gram_feasible),
        ("glum, lbfgs", "glum", partial(_solve_glum, "lbfgs"), problem.baseline_l1_ratio == 0),
        ("statsmodels", "statsmodels", _solve_statsmodels, is_gram_feasible and not problem.is_sparse),
    ]
    return [
        SolverAdapter(
            name,
            library,
            solve,
            make_tolerance_grid(1, 12),
            reference_tolerance=1e-8,
            server_command=get_server_command(library),
        )
        for name, library, solve, is_supported in candidates
        if is_supported
    ]


def make_glum_frame_adapter():
    """Return the adapter of glum's ridge logistic regression on `problem.frame`, whose factors it encodes itself."""
    return SolverAdapter(
        "glum",
        "glum",
        _solve_glum_on_frame,
        make_predictor=_make_glum_frame_predictor,
        server_command=get_server_command("glum"),
        supports_warm_up=False,
        uses_frame=True,
    )


def _solve_celer(problem, tol):
    import celer

    if not problem.is_path:
        return fit_alpha_sequence(celer.Lasso(tol=tol, max_iter=1000), problem, problem.alphas)
    X, y, sparse_params, add_intercepts = center_data(problem)
    path = celer.celer_path(X, y, "lasso", alphas=problem.alphas, tol=tol, max_iter=1000, prune=True, **sparse_params)
    return add_intercepts(path[1])


def _solve_skglm(problem, tol):
    import skglm

    params = {"tol": tol, "max_iter": 1000, "warm_start": True}
    if not problem.is_lasso:
        model = skglm.SparseLogisticRegression(l1_ratio=problem.baseline_l1_ratio, **params)
        return fit_alpha_sequence(model, problem, problem.alphas)
    if not problem.is_path:
        return fit_alpha_sequence(skglm.Lasso(**params), problem, problem.alphas)
    parameters = skglm.Lasso(**params).path(problem.X, problem.y, problem.alphas)[1]
    return parameters[:-1].T, parameters[-1]


def _solve_glum(solver, problem, tol):
    import glum

    model = glum.GeneralizedLinearRegressor(
        family="normal" if problem.is_lasso else "binomial",
        l1_ratio=problem.baseline_l1_ratio,
        solver=solver,
        gradient_tol=tol,
        max_iter=MAX_ITER // 100,
    )
    if not problem.is_path:
        return fit_alpha_sequence(model, problem, problem.alphas)
    model.set_params(alpha_search=True, alpha=list(problem.alphas))
    model.fit(problem.X, problem.y)
    return model.coef_path_, model.intercept_path_


def _fit_glum_on_frame(problem, tol):
    import glum

    model = glum.GeneralizedLinearRegressor(family="binomial", alpha=problem.alphas[0], l1_ratio=0, gradient_tol=tol)
    pipeline = make_pipeline(FunctionTransformer(_convert_text_to_categorical), model)
    return pipeline.fit(problem.frame, problem.y)


def _solve_glum_on_frame(problem, tol):
    model = _fit_glum_on_frame(problem, tol)[-1]
    return model.coef_, model.intercept_


def _make_glum_frame_predictor(problem, tol):
    return partial(_fit_glum_on_frame(problem, tol).predict, problem.frame)


def _convert_text_to_categorical(frame):
    """Convert the text columns, which glum would ignore."""
    text_columns = [name for name, dtype in frame.dtypes.items() if dtype == "str"]
    return frame.astype(dict.fromkeys(text_columns, "category")) if text_columns else frame


def _solve_statsmodels(problem, tol):
    import statsmodels.api as sm

    X = sm.add_constant(problem.X, has_constant="add")
    model = sm.OLS(problem.y, X) if problem.is_lasso else sm.GLM(problem.y, X, sm.families.Binomial())
    penalized_mask = np.arange(X.shape[1]) > 0
    params = {"L1_wt": problem.baseline_l1_ratio, "cnvrg_tol": tol, "maxiter": MAX_ITER}
    parameters = np.zeros(X.shape[1])
    path = []
    for alpha in problem.alphas:
        fit = model.fit_regularized(alpha=alpha * penalized_mask, start_params=parameters.copy(), **params)
        parameters = fit.params
        path.append(parameters)
    path = np.array(path)
    return path[:, 1:], path[:, 0]
