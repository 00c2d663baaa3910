from collections.abc import Callable
from functools import partial
from itertools import accumulate
from typing import Any, Literal

import numpy as np

from .._estimators.regressor import LinearRegressor
from .._execution.local import LocalData
from .._execution.shards import Shard
from .._fitting.model_config import ModelConfig
from .._fitting.problem import Problem
from .._fitting.setup import make_regression_problem
from .._objective.statistics import Statistics, compute_statistics
from .._solvers.strategy import is_gram_cheaper
from .._typing import Array, Input
from .._validation.local_dataset import LocalDataset
from .folds import Fold, is_partition
from .lam_search import FoldProblem, LamSearch, ProblemFactory
from .paths import count_lams


class CDLassoCV(LamSearch, LinearRegressor):
    """`CDLasso` with λ chosen by cross-validation.

    The Lasso's loss is a sum, so each fold uses λ times its fraction of the total weight.

    Parameters
    ----------
    lams : int or array-like, default=100
        The values of λ, or the length of a geometric grid as in `lasso_path`. Without `min_ratio`, the grid
        is extended at the same spacing until the penalty is negligible for the feature of lowest variance, and the
        score has stopped improving.
    min_ratio : float, optional
        The grid's last value as a fraction of its first.
    cv : int, splitter or iterable of (train, test), default=5
        As in scikit-learn.
    rule : {"min", "1se"}, default="min"
        Take the λ with the best mean score, or the largest λ within one standard error of it.
    scoring : str or callable, optional
        A scikit-learn scorer, with ties resolved by the lower validation loss. The default is the negative mean
        squared error.
    n_jobs : int, optional
        The number of folds to fit in parallel, on threads unless joblib is configured otherwise.
    l1_ratio : float or list of float
        As in the estimator. Each value in a list has a separate grid.
    penalty_factor, bounds, positive, standardize, fit_intercept, max_iter, tol, verbose
        As in `CDLasso`. Each fold is standardised independently.

    Attributes
    ----------
    lam_ : float
        The value chosen by `rule`: `lam_min_` or `lam_1se_`.
    lam_min_, lam_1se_ : float
    l1_ratio_ : float
    cv_results_ : dict of ndarray with a row for each pair tried
        ``lam``, ``l1_ratio``, ``mean_test_score``, ``std_test_score``, its standard error ``sem_test_score``, and
        ``split0_test_score`` and so on. Higher is better.
    coef_, intercept_, gap_, gap_is_bound_, dual_gap_, n_iter_, history_
        As in `CDLasso`, from the fit on all samples.

    Examples
    --------
    >>> from sklearn.datasets import load_diabetes
    >>> from skhw import CDLassoCV
    >>> model = CDLassoCV(rule="1se").fit(*load_diabetes(return_X_y=True))
    >>> model.coef_.nonzero()[0]
    array([1, 2, 3, 6, 8, 9])
    """

    def __init__(
        self,
        lams: Input = 100,
        *,
        min_ratio: float | None = None,
        cv: Any = 5,
        rule: Literal["min", "1se"] = "min",
        scoring: Any = None,
        n_jobs: int | None = None,
        l1_ratio: Input = 1.0,
        penalty_factor: Input = None,
        bounds: Input = None,
        positive: bool = False,
        standardize: bool = False,
        fit_intercept: bool = True,
        max_iter: int = 1000,
        tol: float = 1e-6,
        verbose: bool = False,
    ) -> None:
        self.lams = lams
        self.min_ratio = min_ratio
        self.cv = cv
        self.rule = rule
        self.scoring = scoring
        self.n_jobs = n_jobs
        self.l1_ratio = l1_ratio
        self.penalty_factor = penalty_factor
        self.bounds = bounds
        self.positive = positive
        self.standardize = standardize
        self.fit_intercept = fit_intercept
        self.max_iter = max_iter
        self.tol = tol
        self.verbose = verbose

    def _make_problem_factories(
        self, dataset: LocalDataset, folds: list[Fold]
    ) -> tuple[Callable[[ModelConfig], Problem], list[ProblemFactory]]:
        data = dataset.to_data()
        n_lams = count_lams(self.lams)
        n_rows, n_features = dataset.X.shape
        max_fold_count = 20  # for the method below, which stores Gram matrices for every fold
        max_entry_count = max(data.costs.stored_count, 1 << 20)
        is_memory_bounded = len(folds) <= max_fold_count and len(folds) * n_features**2 <= max_entry_count
        if not (is_memory_bounded and is_gram_cheaper(data.costs, n_lams) and is_partition(folds, n_rows)):
            make_problem = partial(self._make_problem_from_rows, dataset)
            return partial(make_regression_problem, data), [partial(make_problem, fold.train) for fold in folds]

        # Each training set is the union of the other test sets, so its statistics are a prefix sum plus a suffix sum
        # of theirs. All folds and the refit together then cost one Gram matrix computation.
        test_statistics = [compute_statistics(dataset.select_rows(fold.test).to_data()) for fold in folds]
        prefix_sums = list(accumulate(test_statistics))  # entry k is the sum over the folds ≤ k
        suffix_sums = list(accumulate(reversed(test_statistics[1:])))[::-1]  # entry k is the sum over the folds > k
        factories: list[ProblemFactory] = []
        for k, fold in enumerate(folds):
            summands = prefix_sums[k - 1 : k] + suffix_sums[k : k + 1]  # one slice is empty at either end
            train_statistics = sum(summands[1:], start=summands[0])
            # The samples are copied lazily, only if the Gram matrix is not accurate enough.
            train = LocalData(partial(_load_rows, dataset, fold.train), data.costs, train_statistics.weight)
            factories.append(
                partial(_make_problem_from_statistics, train, data.weight, train_statistics, test_statistics[k])
            )
        return partial(make_regression_problem, data, statistics=prefix_sums[-1]), factories

    def _make_problem_from_rows(self, dataset: LocalDataset, indices: Array, model_config: ModelConfig) -> FoldProblem:
        train = dataset.select_rows(indices).to_data()
        problem = make_regression_problem(train, model_config, count_lams(self.lams))
        return FoldProblem(problem, train.weight / dataset.weights.sum())

    def _compute_test_losses(self, problem: Problem, thetas: Array, test: LocalDataset) -> Array:
        """Return the mean squared error of each θ, averaged over the targets."""
        evaluation = problem.make_evaluation(test.to_data())
        target_errors = []
        for target, objective in enumerate(problem.objectives):
            _, errors = evaluation.compute_losses(objective.loss_function, thetas[:, target, None])
            target_errors.append(errors)
        return np.mean(target_errors, axis=0)


def _load_rows(dataset: LocalDataset, indices: Array) -> Shard:
    return dataset.select_rows(indices).to_data().gather_rows("Cross-validation")


def _make_problem_from_statistics(
    train: LocalData,
    total_weight: float,
    train_statistics: Statistics,
    test_statistics: Statistics,
    model_config: ModelConfig,
) -> FoldProblem:
    problem = make_regression_problem(train, model_config, statistics=train_statistics)
    return FoldProblem(problem, train.weight / total_weight, test_statistics)
