"""The solver adapter of skhw. The setting None selects its default tolerance."""

import skhw

from .solver_adapter import SolverAdapter


def make_estimator(problem, **params):
    lam = float(problem.lams[0])
    if problem.is_lasso:
        return skhw.CDLasso(lam, **params)
    estimator_class = skhw.NewtonLogistic if problem.n_classes == 2 else skhw.SoftmaxRegression
    return estimator_class(lam, l1_ratio=problem.l1_ratio, **params)


def fit_estimator(model, problem):
    model.fit(problem.skhw_input, problem.y, sample_weight=problem.sample_weight)
    return model.coef_, model.intercept_


def solve_problem(problem, tol=None):
    """Run one cold-started fit or a regularisation path, and return (coefs, intercepts)."""
    params = {} if tol is None else {"tol": tol}
    if not problem.is_path:
        return fit_estimator(make_estimator(problem, **params), problem)
    compute_path = skhw.lasso_path if problem.is_lasso else skhw.logistic_path
    params |= {"sample_weight": problem.sample_weight, "l1_ratio": problem.l1_ratio}
    path = compute_path(problem.skhw_input, problem.y, problem.lams, **params)
    return path.coefs, path.intercepts


def cross_validate(problem, _setting=None):
    """Return the mean validation loss at each λ."""
    search_class = skhw.CDLassoCV if problem.is_lasso else skhw.NewtonLogisticCV
    search = search_class(problem.lams, cv=problem.cv_splits, l1_ratio=problem.l1_ratio)
    search.fit(problem.skhw_input, problem.y)
    return -search.cv_results_["mean_test_score"]


SKHW_ADAPTER = SolverAdapter("skhw", "skhw", solve_problem, reference_tolerance=1e-9, cross_validate=cross_validate)
