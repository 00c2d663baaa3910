from collections.abc import Callable, Mapping
from functools import partial
from typing import Any, Literal

from .._estimators.classifier import LinearClassifier
from .._fitting.model_config import ModelConfig
from .._fitting.problem import Problem
from .._fitting.setup import make_classification_problem
from .._typing import Array, Input
from .._validation.local_dataset import LocalDataset
from .folds import Fold
from .lam_search import FoldProblem, LamSearch, ProblemFactory


class NewtonLogisticCV(LamSearch, LinearClassifier):
    """`NewtonLogistic` with λ chosen by cross-validation, for two classes or more.

    Parameters
    ----------
    lams : int or array-like, default=30
        The values of λ, or the length of a geometric grid as in `logistic_path`. Without `min_ratio`, the grid
        is extended at the same spacing until the penalty is negligible for the feature of lowest variance, and the
        score has stopped improving.
    min_ratio : float, optional
        The grid's last value as a fraction of its first.
    cv : int, splitter or iterable of (train, test), default=5
        As in scikit-learn.
    rule : {"min", "1se"}, default="min"
        Take the λ with the best mean score, or the largest λ within one standard error of it.
    scoring : str or callable, optional
        A scikit-learn scorer, with ties resolved by the lower validation loss. The default is the negative
        log loss. Scores ignore `class_weight`.
    n_jobs : int, optional
        The number of folds to fit in parallel, on threads unless joblib is configured otherwise.
    l1_ratio : float or list of float
        As in the estimator. Each value in a list has a separate grid.
    penalty_factor, bounds, standardize, fit_intercept, class_weight, max_iter, tol, verbose
        As in `NewtonLogistic`. Each fold is standardised and balanced independently.

    Attributes
    ----------
    lam_ : float
        The value chosen by `rule`: `lam_min_` or `lam_1se_`.
    lam_min_, lam_1se_ : float
    l1_ratio_ : float
    cv_results_ : dict of ndarray with a row for each pair tried
        ``lam``, ``l1_ratio``, ``mean_test_score``, ``std_test_score``, its standard error ``sem_test_score``, and
        ``split0_test_score`` and so on. Higher is better.
    coef_, intercept_, classes_, gap_, gap_is_bound_, n_iter_, history_
        As in `NewtonLogistic`, from the fit on all samples.

    Examples
    --------
    >>> from sklearn.datasets import load_breast_cancer
    >>> from skhw import NewtonLogisticCV
    >>> X, y = load_breast_cancer(return_X_y=True)
    >>> model = NewtonLogisticCV(l1_ratio=1, standardize=True).fit(X, y)
    >>> round(model.score(X, y), 2)
    0.99
    """

    def __init__(
        self,
        lams: Input = 30,
        *,
        min_ratio: float | None = None,
        cv: Any = 5,
        rule: Literal["min", "1se"] = "min",
        scoring: Any = None,
        n_jobs: int | None = None,
        l1_ratio: Input = 0.0,
        penalty_factor: Input = None,
        bounds: Input = None,
        standardize: bool = False,
        fit_intercept: bool = True,
        class_weight: Mapping[Any, float] | Literal["balanced"] | None = None,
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
        self.standardize = standardize
        self.fit_intercept = fit_intercept
        self.class_weight = class_weight
        self.max_iter = max_iter
        self.tol = tol
        self.verbose = verbose

    def _make_problem_factories(
        self, dataset: LocalDataset, folds: list[Fold]
    ) -> tuple[Callable[[ModelConfig], Problem], list[ProblemFactory]]:
        data = self._learn_classes(dataset)
        make_full_problem = partial(make_classification_problem, data, self._make_fit_loss())
        return make_full_problem, [partial(self._make_fold_problem, dataset, fold.train) for fold in folds]

    def _make_fold_problem(self, dataset: LocalDataset, indices: Array, model_config: ModelConfig) -> FoldProblem:
        train = dataset.select_rows(indices)
        data = train.to_data(self._make_fold_labels(train))
        return FoldProblem(make_classification_problem(data, self._make_fit_loss(), model_config))

    def _compute_test_losses(self, problem: Problem, thetas: Array, test: LocalDataset) -> Array:
        evaluation = problem.make_evaluation(test.to_data(self._make_fit_labels()))
        losses, _ = evaluation.compute_losses(self._make_fit_loss(), thetas)
        return losses
