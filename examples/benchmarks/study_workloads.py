"""The workloads of the `table` command, on the studies' data. `WORKLOADS[name].build_problem()` loads one."""

import os
from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cache, partial

import numpy as np
from sklearn.datasets import load_breast_cancer

from skhw import datasets

from . import api_comparisons
from .problem import Problem
from .report import Comparison
from .skhw_adapter import solve_problem
from .time_to_accuracy import compare_cross_validation, compare_solvers
from .worker import PROJECT_ROOT

DATASET_TITLES = {
    "synthetic": "synthetic",
    "crime": "crime",
    "mnist27": "MNIST 2/7",
    "mnist27-4000": "MNIST 2/7",
    "news": "newsgroups",
    "cancer": "unscaled breast cancer",
}
PATH_MIN_RATIOS = {"synthetic": 1e-3, "crime": 1e-4, "mnist27": 1e-3, "news": 1e-2}
PATH_TARGET_SPEEDUPS = {"synthetic": 5, "crime": 4, "mnist27": 3, "news": 3}


@dataclass(frozen=True)
class Workload:
    title: str
    target_speedup: float
    build_problem: Callable
    compare: Callable = compare_solvers


@cache
def load_dataset(name):
    """Return X and y, with class labels 0, 1, …"""
    data_home = os.environ.get("SKHW_DATA", PROJECT_ROOT / "data")
    match name:
        case "synthetic":
            return datasets.make_sparse_regression(random_state=0)[:2]
        case "tiny":
            X, y, _ = datasets.make_sparse_regression(100, 10, 5, random_state=0)
            return X, (y > 0).astype(int)
        case "cancer":
            return load_breast_cancer(return_X_y=True)
        case "crime":
            data = datasets.fetch_crime(data_home=data_home)
            return data.X_train.to_numpy(), data.y_train.to_numpy()
        case "mnist":
            data = datasets.fetch_mnist(data_home=data_home)
            return data.X_train, data.y_train.astype(int)
        case "mnist27":
            data = datasets.fetch_mnist(digits=(2, 7), data_home=data_home)
            return data.X_train, (data.y_train == 7).astype(int)
        case "mnist27-4000":
            X, y = load_dataset("mnist27")
            return X[:4000], y[:4000]
        case "news":
            data = datasets.fetch_crypt_space(data_home=data_home)
            return data.X_train, (data.y_train > 0).astype(int)
    raise KeyError(name)


def build_lasso_problem(dataset, lambda_ratios):
    X, y = load_dataset(dataset)
    if y.dtype.kind == "i":
        y = 2.0 * y - 1
    return Problem(X, y, np.ones(1)).with_lambda_ratios(lambda_ratios)


def build_ridge_problem(dataset, lams):
    X, y = load_dataset(dataset)
    return Problem(X, y, np.atleast_1d(lams), n_classes=int(y.max()) + 1, l1_ratio=0.0)


def build_l1_logistic_problem(dataset, lambda_ratios):
    return replace(build_ridge_problem(dataset, 1.0), l1_ratio=1.0).with_lambda_ratios(lambda_ratios)


def build_cv_problem(build_problem, *arguments):
    """Return `build_problem(*arguments)` with five random folds."""
    problem = build_problem(*arguments)
    return replace(problem, fold_ids=np.random.default_rng(0).permutation(len(problem.y)) % 5)


def make_geometric_grid(min_value, count=100):
    return np.geomspace(1, min_value, count)


def compare_single_sample_prediction(problem, config):
    return api_comparisons.compare_prediction(problem, config, solve_problem(problem), problem.X[:1], "predict")


def compare_with_sklearn(problem, config):
    return compare_solvers(problem, replace(config, libraries=["sklearn"] if config.is_enabled("sklearn") else []))


def _generate_workloads():
    for dataset, min_ratio in PATH_MIN_RATIOS.items():
        title = f"Lasso path, {DATASET_TITLES[dataset]}, to {min_ratio:g}"
        build_problem = partial(build_lasso_problem, dataset, make_geometric_grid(min_ratio))
        yield f"path-{dataset}", Workload(title, PATH_TARGET_SPEEDUPS[dataset], build_problem)
    for dataset in PATH_MIN_RATIOS:
        for divisor in (10, 100):
            title = f"CDLasso, {DATASET_TITLES[dataset]}, λ_max/{divisor}"
            build_problem = partial(build_lasso_problem, dataset, 1 / divisor)
            yield f"cold-{dataset}-{1 / divisor:g}", Workload(title, 2, build_problem)
    for dataset, lam, target_speedup in [
        ("mnist27", 0.1, 2),
        ("mnist27", 1e-4, 3),
        ("news", 1e-4, 3),
        ("cancer", 1e-3, 2),
    ]:
        title = f"NewtonLogistic, {DATASET_TITLES[dataset]}, λ = {lam:g}"
        yield f"newton-{dataset}-{lam:g}", Workload(title, target_speedup, partial(build_ridge_problem, dataset, lam))
    yield "softmax", Workload("SoftmaxRegression, MNIST, λ = 0.0001", 8, partial(build_ridge_problem, "mnist", 1e-4))

    build_digits_problem = partial(build_ridge_problem, "mnist27", 1e-4)
    build_news_problem = partial(build_cv_problem, build_ridge_problem, "news", 0.0)
    title = "SGDLogistic, fewest epochs to within 1%, MNIST 2/7, λ = 0.0001"
    yield "sgd-1-percent", Workload(title, 3, build_digits_problem, api_comparisons.compare_sgd_to_one_percent)
    title = "SGDLogistic, one epoch at batch 1, MNIST 2/7"
    yield "sgd-epoch", Workload(title, 1.4, build_digits_problem, api_comparisons.compare_sgd_epoch)
    title = "HillClimbLogistic, 500 steps, newsgroups"
    yield "hill-climb", Workload(title, 1.5, build_news_problem, api_comparisons.compare_hill_climbing)

    for model_name, estimator_name, build_problem in [
        ("lasso", "CDLasso", partial(build_lasso_problem, "tiny", 0.01)),
        ("logistic", "NewtonLogistic", partial(build_ridge_problem, "tiny", 0.01)),
    ]:
        title = f"{estimator_name}, a tiny fit"
        yield f"tiny-fit-{model_name}", Workload(title, 1, build_problem, compare_with_sklearn)
        title = f"{estimator_name}, predict one row"
        yield f"tiny-predict-{model_name}", Workload(title, 1, build_problem, compare_single_sample_prediction)

    for dataset in ("mnist27", "news"):
        title = f"CDLassoCV, {DATASET_TITLES[dataset]}, 100 values, 5 folds"
        lambda_ratios = make_geometric_grid(PATH_MIN_RATIOS[dataset])
        build_problem = partial(build_cv_problem, build_lasso_problem, dataset, lambda_ratios)
        yield f"cv-lasso-{dataset}", Workload(title, 3, build_problem, compare_cross_validation)
    for dataset in ("mnist27-4000", "news"):
        title = f"NewtonLogisticCV, {DATASET_TITLES[dataset]}, 20 values, 5 folds"
        build_problem = partial(build_cv_problem, build_ridge_problem, dataset, make_geometric_grid(1e-4, 20))
        yield f"cv-logistic-{dataset}", Workload(title, 3, build_problem, compare_cross_validation)
    for dataset in ("mnist27-4000", "news"):
        title = f"L1 logistic path, {DATASET_TITLES[dataset]}, to 0.01"
        build_problem = partial(build_l1_logistic_problem, dataset, make_geometric_grid(1e-2))
        yield f"l1-path-{dataset}", Workload(title, 3, build_problem)
    title = "IterationSearchCV, T = 0 … 500, newsgroups, 5 folds"
    yield "iteration-search", Workload(title, 1 / 10, build_news_problem, api_comparisons.compare_iteration_search)


WORKLOADS = dict(_generate_workloads())


def run_workloads(workloads, config):
    """Yield a `Comparison` for each workload whose data is available."""
    for name, workload in workloads.items():
        try:
            problem = workload.build_problem()
        except OSError as error:
            print(f"{name}: skipped. {error}")
            continue
        n_samples, n_features = problem.X.shape
        class_suffix = f", {problem.n_classes} classes" if problem.n_classes > 2 else ""
        title = f"{workload.title} ({n_samples:,} × {n_features:,}{class_suffix})"
        yield Comparison(name, title, workload.target_speedup, workload.compare(problem, config))
