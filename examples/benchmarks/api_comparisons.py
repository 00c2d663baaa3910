"""Comparisons of calls that do not converge to an optimum, or that wrap a fit."""

from dataclasses import replace
from functools import partial

import numpy as np
from scipy.special import expit
from sklearn.base import clone
from sklearn.linear_model import LassoLars
from sklearn.model_selection import GridSearchCV, KFold

import skhw

from .baselines import scikit_learn
from .skhw_adapter import fit_estimator, make_estimator
from .solver_adapter import MAX_ITER, SolverAdapter
from .time_to_accuracy import TimeToAccuracyBenchmark, compare_at_fixed_settings

EPOCH_COUNTS = tuple(sorted({round(1.25**exponent) for exponent in range(32)}))


def _make_call_adapter(name, library, call):
    """Adapt a call without arguments, which is bound to its data."""
    return SolverAdapter(name, library, lambda _problem, _setting: call(), supports_warm_up=False)


def _make_fit_adapter(name, library, make_model, settings=(None,)):
    """Adapt the fit of the estimator `make_model(problem, setting)`."""

    def solve(problem, setting):
        return fit_estimator(make_model(problem, setting), problem)

    return SolverAdapter(name, library, solve, settings)


def _make_skhw_sgd(problem, n_epochs=1, **params):
    return skhw.SGDLogistic(float(problem.lams[0]), max_iter=n_epochs, tol=None, random_state=0, **params)


def compare_sgd_to_one_percent(problem, config):
    """Time the fewest epochs that end within 1% of the optimum, with default parameters and no stopping criterion."""

    def make_sag(solver, problem, n_epochs):
        return scikit_learn.make_logistic(problem, 0.0, solver=solver, max_iter=n_epochs)

    def make_sgd(average, problem, n_epochs):
        return scikit_learn.make_sgd_classifier(problem, average=average, max_iter=n_epochs)

    model_factories = {
        "sag": partial(make_sag, "sag"),
        "saga": partial(make_sag, "saga"),
        "SGDClassifier": partial(make_sgd, False),
        "SGDClassifier, averaged": partial(make_sgd, True),
    }
    baselines = [_make_fit_adapter(name, "sklearn", factory, EPOCH_COUNTS) for name, factory in model_factories.items()]
    skhw_adapter = _make_fit_adapter("skhw", "skhw", _make_skhw_sgd, EPOCH_COUNTS)
    return TimeToAccuracyBenchmark(problem, config, target_suboptimality=0.01).run(skhw_adapter, baselines)


def compare_sgd_epoch(problem, config, step_size=0.01):
    """Time one shuffled epoch with batch size 1 and equal step sizes. Accuracy is reported but has no target."""

    def make_skhw_model(problem, _setting):
        return _make_skhw_sgd(problem, step_size=step_size, batch_size=1)

    baseline_model = scikit_learn.make_sgd_classifier(problem, learning_rate="constant", eta0=step_size, max_iter=1)
    skhw_adapter = _make_fit_adapter("skhw", "skhw", make_skhw_model)
    baseline = _make_fit_adapter("SGDClassifier", "sklearn", lambda _problem, _setting: baseline_model)
    return TimeToAccuracyBenchmark(problem, config, target_suboptimality=np.inf).run(skhw_adapter, [baseline])


def _make_hill_climb_model():
    return skhw.HillClimbLogistic(step_size=0.25, max_iter=500, tol=None, fit_intercept=False)


def compare_hill_climbing(problem, config):
    X = problem.X
    y = problem.y
    model = _make_hill_climb_model()

    def run_gradient_ascent():
        coef = np.zeros(X.shape[1])
        X_transposed = X.T
        for _ in range(model.max_iter):
            coef += X_transposed @ (model.step_size / len(y) * (y - expit(X @ coef)))
        return coef

    skhw_adapter = _make_call_adapter("skhw", "skhw", lambda: model.fit(X, y).coef_)
    baseline = _make_call_adapter("plain SciPy loop", "scipy", run_gradient_ascent)
    return compare_at_fixed_settings(problem, replace(config, libraries=None), skhw_adapter, [baseline])


def compare_iteration_search(problem, config):
    """Compare the search for the iteration count T with one fit of the same estimator."""

    def fit_model(model):
        model.fit(problem.X, problem.y)

    search = skhw.IterationSearchCV(_make_hill_climb_model(), cv=problem.cv_splits)
    skhw_adapter = _make_call_adapter("skhw", "skhw", partial(fit_model, search))
    baseline = _make_call_adapter("one fit", "skhw", partial(fit_model, _make_hill_climb_model()))
    return compare_at_fixed_settings(problem, replace(config, libraries=None), skhw_adapter, [baseline])


def _make_sklearn_estimator(problem, tol=1e-4, use_lars=False, **params):
    if use_lars:
        return LassoLars(max_iter=MAX_ITER, fit_path=False, **params)
    make_model = scikit_learn.make_lasso if problem.is_lasso else scikit_learn.make_logistic
    return make_model(problem, tol, **params)


def compare_prediction(problem, config, solution, X, method):
    """Time the prediction `method` on X, with the coefficients of `solution` in both libraries."""

    def make_adapter(name, library, model):
        model.coef_, model.intercept_ = solution
        model.n_features_in_ = X.shape[1]
        if not problem.is_lasso:
            model.classes_ = np.arange(problem.n_classes)
        return _make_call_adapter(name, library, partial(getattr(model, method), X))

    skhw_adapter = make_adapter("skhw", "skhw", make_estimator(problem))
    baseline_model = _make_sklearn_estimator(problem)
    baseline = make_adapter(type(baseline_model).__name__, "sklearn", baseline_model)
    return compare_at_fixed_settings(problem, config, skhw_adapter, [baseline], max_difference=1e-4)


def compare_partial_fit(problem, config, n_batches=10):
    """Time one pass of `partial_fit`. Each library uses its default step size, so only the times are comparable."""
    batches = [problem.select_samples(indices) for indices in np.array_split(np.arange(len(problem.y)), n_batches)]

    def fit_batches(model):
        model = clone(model)
        for batch in batches:
            model.partial_fit(batch.X, batch.y, np.arange(problem.n_classes), sample_weight=batch.sample_weight)

    skhw_adapter = _make_call_adapter("skhw", "skhw", partial(fit_batches, _make_skhw_sgd(problem)))
    baseline_model = scikit_learn.make_sgd_classifier(problem)
    baseline = _make_call_adapter("SGDClassifier", "sklearn", partial(fit_batches, baseline_model))
    return compare_at_fixed_settings(problem, config, skhw_adapter, [baseline])


def _get_sklearn_variants(problem):
    """Return the parameters of `_make_sklearn_estimator` by baseline name."""
    if not problem.is_lasso:
        return scikit_learn.get_logistic_variants(problem)
    variants = {"Lasso": {}, "Lasso, Gram": {"precompute": True}}
    if problem.sample_weight is None:  # LassoLars does not support sample_weight
        variants["lars_path"] = {"use_lars": True, "precompute": False}
        variants["lars_path, Gram"] = {"use_lars": True}
    return variants


def compare_grid_search(problem, config, fit_results, lam_factors=(9, 3, 1)):
    """Time GridSearchCV on three values of λ and three folds, against the fastest baseline in `fit_results`."""
    folds = KFold(3, shuffle=True, random_state=0)
    train_indices, _ = next(folds.split(problem.y))
    fold_problem = replace(problem, lams=problem.lams * lam_factors).select_samples(train_indices)
    fit_params = {} if problem.sample_weight is None else {"sample_weight": problem.sample_weight}

    def run_search(model, grid):
        scoring = "r2" if problem.is_lasso else "accuracy"
        search = GridSearchCV(model, grid, cv=folds, scoring=scoring, error_score="raise")
        search.fit(problem.X, problem.y, **fit_params)
        return 1 + search.cv_results_["mean_test_score"]

    skhw_search = partial(run_search, make_estimator(problem), {"lam": fold_problem.lams})
    skhw_adapter = _make_call_adapter("skhw", "skhw", skhw_search)
    variants = _get_sklearn_variants(problem)
    candidates = [result for result in fit_results if result.name in variants and result.status in ("ok", "slower")]
    baselines = []
    if candidates:
        fastest = min(candidates, key=lambda result: (result.status != "ok", result.seconds))
        model = _make_sklearn_estimator(problem, fastest.setting, **variants[fastest.name])
        grid = {"alpha": fold_problem.alphas * (1 if problem.is_lasso else fold_problem.total_weight)}
        baselines.append(_make_call_adapter(fastest.name, "sklearn", partial(run_search, model, grid)))
    return compare_at_fixed_settings(problem, config, skhw_adapter, baselines, max_difference=0.02)
