"""Selection of the iteration count T. One run of `max_iter` iterations per fold yields the iterates for every T."""

import copy
from functools import partial
from typing import Any, Self

import numpy as np
from sklearn.base import ClassifierMixin, MetaEstimatorMixin, clone
from sklearn.utils import Tags
from sklearn.utils.metadata_routing import MetadataRouter
from sklearn.utils.metaestimators import available_if
from sklearn.utils.validation import check_is_fitted

from .._estimators.base import make_fit_atomic
from .._estimators.callbacks import propagate_callbacks
from .._estimators.iterative import IterativeClassifier
from .._estimators.monitoring import MonitoredEstimator
from .._fitting.setup import check_class_count
from .._typing import Array, Input
from .._validation.dataset import read_local_dataset
from .._validation.layout import Levels
from .._validation.local_dataset import LocalDataset
from .._validation.parameters import check_parameters
from .curves import ValidationCurve
from .folds import Fold, build_metadata_router, make_folds, run_folds


def _has_probabilities(search: Any) -> bool:
    return hasattr(search.estimator, "predict_proba")


class IterationSearchCV(MetaEstimatorMixin, ClassifierMixin, MonitoredEstimator):
    """Choose the iteration count T by cross-validation, from one run for each fold.

    The scores are those of ``GridSearchCV`` over ``max_iter = 0, 1, …`` with ``tol=None``. To use it with
    preprocessing, make it the last step of the pipeline.

    Parameters
    ----------
    estimator : HillClimbLogistic, NewtonLogistic, SGDLogistic or SoftmaxRegression
        Its `max_iter` is the largest T tried, and its `tol` is ignored.
    cv : int, splitter or iterable of (train, test), default=5
        As in scikit-learn.
    scoring : str or callable, optional
        A scikit-learn scorer. The default is accuracy.
    n_jobs : int, optional
        The number of folds to fit in parallel, on threads unless joblib is configured otherwise.
    verbose : bool, default=False
        Show a progress bar over the folds.

    Attributes
    ----------
    best_iter_ : int
        The T with the best mean score, and among those with the lowest validation loss.
    best_score_ : float
    best_estimator_ : estimator
        Fitted on all samples with ``max_iter=best_iter_`` and ``tol=None``.
    cv_results_ : dict of ndarray of shape (max_iter + 1,)
        ``max_iter``, ``mean_test_score``, ``std_test_score``, its standard error ``sem_test_score``, and
        ``split0_test_score`` and so on. Higher is better.
    gap_, gap_is_bound_
        Those of `best_estimator_`.
    classes_ : ndarray of shape (n_classes,)

    Examples
    --------
    >>> from sklearn.datasets import load_digits
    >>> from skhw import HillClimbLogistic, IterationSearchCV
    >>> search = IterationSearchCV(HillClimbLogistic(max_iter=40)).fit(*load_digits(return_X_y=True))
    >>> 0 < search.best_iter_ < 40
    True
    """

    _searched_parameters = ()
    _levels: Levels
    _column_labels: list[Any] | None

    def __init__(
        self,
        estimator: Any,
        *,
        cv: Any = 5,
        scoring: Any = None,
        n_jobs: int | None = None,
        verbose: bool = False,
    ) -> None:
        self.estimator = estimator
        self.cv = cv
        self.scoring = scoring
        self.n_jobs = n_jobs
        self.verbose = verbose

    @make_fit_atomic
    def fit(self, X: Input, y: Input, sample_weight: Input = None, **params: Any) -> Self:
        """Choose T, and refit on all samples with it.

        Parameters
        ----------
        X : array, sparse matrix or DataFrame of shape (n_samples, n_features)
        y : array-like of shape (n_samples,)
        sample_weight : array-like of shape (n_samples,), optional
            Weights both the fits and the scores.
        **params
            ``groups`` for the splitter. With metadata routing, whatever the splitter and the scorer request.

        Returns
        -------
        self
        """
        if not isinstance(self.estimator, IterativeClassifier):
            if isinstance(self.estimator, type):
                name = self.estimator.__name__
                raise TypeError(f"estimator must be an instance, such as {name}(), got the class {name}.")
            raise TypeError(
                "estimator must be HillClimbLogistic, NewtonLogistic, SGDLogistic or SoftmaxRegression, "
                f"got {self.estimator!r}. For a pipeline, make the search its last step."
            )
        check_parameters(vars(self.estimator))
        dataset = read_local_dataset(X, y, sample_weight, classify=True, estimator=self, groups=params.get("groups"))
        template = clone(self.estimator).set_params(tol=None).set_callbacks()
        input_attributes = {name: value for name, value in vars(self).items() if name.endswith("_in_")}
        vars(template).update(
            input_attributes, _levels=self._levels, _column_labels=self._column_labels, record_every=None
        )
        check_class_count(template._learn_classes(dataset), template._make_fit_loss())
        self.classes_ = template.classes_

        folds = make_folds(self, (X, y), dataset, sample_weight, params)
        jobs = [partial(_score_iterations, template, fold, dataset) for fold in folds]
        results = np.array(run_folds(self, jobs))  # (n_folds, max_iter + 1, 2)
        curve = ValidationCurve(scores=results[..., 0], losses=results[..., 1])
        self.cv_results_ = {"max_iter": np.arange(results.shape[1]), **curve.build_cv_results()}
        self.best_iter_ = curve.find_best_index()
        self.best_score_ = float(self.cv_results_["mean_test_score"][self.best_iter_])

        best_estimator = clone(self.estimator).set_params(max_iter=self.best_iter_, tol=None)
        with propagate_callbacks(self._fit_task, "refit", best_estimator):
            self.best_estimator_ = best_estimator.fit(X, y, dataset.weights)
        self.gap_ = best_estimator.gap_
        self.gap_is_bound_ = best_estimator.gap_is_bound_
        return self

    def decision_function(self, X: Input) -> Array:
        """Return the decision scores of `best_estimator_`."""
        return self._get_best_estimator().decision_function(X)

    def predict(self, X: Input) -> Array:
        """Predict classes with `best_estimator_`."""
        return self._get_best_estimator().predict(X)

    @available_if(_has_probabilities)
    def predict_proba(self, X: Input) -> Array:
        """Predict class probabilities with `best_estimator_`."""
        return self._get_best_estimator().predict_proba(X)

    @available_if(_has_probabilities)
    def predict_log_proba(self, X: Input) -> Array:
        """Predict class log-probabilities with `best_estimator_`."""
        return self._get_best_estimator().predict_log_proba(X)

    def score(self, X: Input, y: Input, sample_weight: Input = None) -> float:
        """Compute the accuracy of `best_estimator_`."""
        return self._get_best_estimator().score(X, y, sample_weight)

    def get_metadata_routing(self) -> MetadataRouter:
        """Return the routing of metadata from `fit` to the splitter and the scorer."""
        return build_metadata_router(self)

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags.sparse = True
        return tags

    def _get_best_estimator(self) -> IterativeClassifier:
        check_is_fitted(self)
        return self.best_estimator_


def _score_iterations(template: IterativeClassifier, fold: Fold, dataset: LocalDataset) -> Array:
    """Return the test score and the validation loss of each iterate, with shape (max_iter + 1, 2)."""
    estimator = copy.deepcopy(template)
    train = dataset.select_rows(fold.train)
    solver_config = template._make_solver_config()
    problem = estimator._make_problem(train.to_data(estimator._make_fold_labels(train)), solver_config)
    test_data = dataset.select_rows(fold.test).to_data(estimator._make_fit_labels())
    test_evaluation = problem.make_evaluation(test_data, estimator.lam)
    score_estimator = fold.make_test_scorer() if fold.scorer else None

    def evaluate_iterate(objective: Any, lam: float, theta: Array) -> tuple[float, float]:
        (loss,), (error_rate,) = test_evaluation.compute_losses(objective.loss_function, theta[None])
        if score_estimator is None:
            return 1 - error_rate, loss
        estimator._set_iterate(problem, lam, theta, dataset)
        return score_estimator(estimator), loss

    *_, history = problem.run_solver(0, float(estimator.lam), solver_config, evaluate_iterate)
    return np.array([row[-2:] for row in history.rows])  # the callback's results are the last two columns
