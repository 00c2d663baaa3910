"""The base class of the linear classifiers: classes, predictions, objective and accuracy."""

from typing import Any

import numpy as np
from scipy import special
from sklearn.base import ClassifierMixin
from sklearn.metrics import accuracy_score
from sklearn.utils.metaestimators import available_if

from .._execution.shards import Data
from .._fitting.absent_classes import insert_absent_classes, select_fitted_classes
from .._fitting.problem import Problem, ValidationCallback
from .._fitting.solution import Solution
from .._fitting.solver_config import SolverConfig
from .._losses import Loss, make_log_loss
from .._matrices.backend import ArrayBackend, get_namespace, is_non_numpy_array, to_numpy
from .._typing import Array, Input
from .._validation.arrays import check_labels, is_dask
from .._validation.columns import check_row_order, to_host
from .._validation.dataset import Dataset, read_dataset
from .._validation.labels import Labels
from .base import LinearModel, dispatch_to_dask, run_on_host


def _has_probabilities(estimator: Any) -> bool:
    return getattr(estimator, "loss", None) != "squared_error"


def _compute_softmax(logits: Array) -> Array:
    """Compute the softmax in class-major order, because NumPy reduces slowly along a short last axis."""
    terms = np.array([-logits[:, 0], logits[:, 0]]) / 2 if logits.shape[1] == 1 else np.ascontiguousarray(logits.T)
    terms -= terms.max(axis=0)
    np.exp(terms, out=terms)
    terms /= terms.sum(axis=0)
    return terms.T


def _compute_log_softmax(logits: Array) -> Array:
    """Compute the log-softmax on a device. SciPy's functions may copy their input to the host."""
    xp = get_namespace(logits)
    if logits.shape[1] == 1:
        return -xp.logaddexp(xp.zeros_like(logits), xp.concat([logits, -logits], axis=1))
    logits = logits - xp.max(logits, axis=1, keepdims=True)
    return logits - xp.log(xp.sum(xp.exp(logits), axis=1, keepdims=True))


class LinearClassifier(ClassifierMixin, LinearModel):
    classes_: Array
    class_weight: Any
    _is_present: Array | None = None  # mask of the classes with non-zero weight; None if that is all of them

    @dispatch_to_dask
    def decision_function(self, X: Input) -> Array:
        """Compute the decision scores ``X @ coef_.T + intercept_``.

        Parameters
        ----------
        X : array, sparse matrix, DataFrame or Dask collection of shape (n_samples, n_features)

        Returns
        -------
        ndarray of shape (n_samples,) for two classes, or else (n_samples, n_classes)
            With two classes, a positive score favours ``classes_[1]``.
        """
        scores = self._compute_raw_prediction(X)
        return scores[:, 0] if scores.shape[1] == 1 else scores

    @dispatch_to_dask
    def predict(self, X: Input) -> Array:
        """Predict the class with the highest score. Ties resolve to the first class.

        Parameters
        ----------
        X : array, sparse matrix, DataFrame or Dask collection of shape (n_samples, n_features)

        Returns
        -------
        ndarray of shape (n_samples,)
        """
        scores = self._compute_raw_prediction(X)
        # With the squared error an absent class has the score 0, which can be the maximum, so mask it.
        if self._is_present is not None and scores.shape[1] > 1:
            scores = scores + ArrayBackend.from_array(scores).to_device(np.where(self._is_present, 0, -np.inf))
        classes = to_numpy(self.classes_)
        if not is_non_numpy_array(scores):
            return classes.take(scores[:, 0] > 0 if scores.shape[1] == 1 else scores.argmax(axis=1))
        xp = get_namespace(scores)
        class_indices = xp.astype(scores[:, 0] > 0, xp.int64) if scores.shape[1] == 1 else xp.argmax(scores, axis=1)
        if classes.dtype.kind not in "biuf":  # device arrays have no string dtype
            return classes.take(to_numpy(class_indices))
        return xp.take(ArrayBackend.from_array(class_indices).to_device(classes), class_indices)

    @available_if(_has_probabilities)
    @dispatch_to_dask
    def predict_proba(self, X: Input) -> Array:
        """Predict the probability of each class.

        Parameters
        ----------
        X : array, sparse matrix, DataFrame or Dask collection of shape (n_samples, n_features)

        Returns
        -------
        ndarray of shape (n_samples, n_classes)
        """
        scores = self._compute_raw_prediction(X)
        if is_non_numpy_array(scores):
            return get_namespace(scores).exp(_compute_log_softmax(scores))
        return _compute_softmax(scores)

    @available_if(_has_probabilities)
    @dispatch_to_dask
    def predict_log_proba(self, X: Input) -> Array:
        """Predict the log-probability of each class, which is finite even if the probability underflows.

        Parameters
        ----------
        X : array, sparse matrix, DataFrame or Dask collection of shape (n_samples, n_features)

        Returns
        -------
        ndarray of shape (n_samples, n_classes)
        """
        scores = self._compute_raw_prediction(X)
        if is_non_numpy_array(scores):
            return _compute_log_softmax(scores)
        if scores.shape[1] == 1:
            return special.log_expit(np.hstack([-scores, scores]))
        return special.log_softmax(scores, axis=1)

    @run_on_host
    def objective(self, X: Input, y: Input, sample_weight: Input = None) -> float:
        """Compute the mean loss, weighted by `sample_weight` and `class_weight_`, plus the penalty.

        Parameters
        ----------
        X : array, sparse matrix, DataFrame or Dask collection of shape (n_samples, n_features)
        y : array-like of shape (n_samples,)
        sample_weight : array-like of shape (n_samples,), optional

        Returns
        -------
        float
        """
        objective, _ = self._compute_objective_and_error(self._read_data(X, y, sample_weight))
        return objective

    def score(self, X: Input, y: Input, sample_weight: Input = None) -> float:
        """Compute the accuracy: the fraction of samples that are classified correctly.

        Parameters
        ----------
        X : array, sparse matrix, DataFrame or Dask collection of shape (n_samples, n_features)
        y : array-like of shape (n_samples,)
        sample_weight : array-like of shape (n_samples,), optional

        Returns
        -------
        float
        """
        if not is_dask(X):
            check_row_order(X=X, y=y, sample_weight=sample_weight)
            y = check_labels(to_host(y, "y"))
            sample_weight = to_host(sample_weight, "sample_weight")
            return accuracy_score(y, to_numpy(self.predict(X)), sample_weight=sample_weight)
        self._check_fitted()
        dataset = read_dataset(X, y, sample_weight, classify=True, estimator=self, reset=False)
        _, error_rate = self._compute_objective_and_error(dataset.to_data(Labels(self.classes_)))
        return 1 - error_rate

    def _get_fitted_classes(self) -> Array:
        """Return the classes that are included in the fit."""
        if self._is_present is None:
            return self.classes_
        return self.classes_[select_fitted_classes(self._is_present)]

    def _make_loss(self, n_classes: int) -> Loss:
        return make_log_loss(n_classes)

    def _make_fit_loss(self) -> Loss:
        """Return the loss function over the classes that are included in the fit."""
        return self._make_loss(len(self._get_fitted_classes()))

    def _make_losses(self) -> list[Loss]:
        return [self._make_loss(len(self.classes_))]

    def _read_data(self, X: Input, y: Input, sample_weight: Input, n_targets: int = 1) -> Data:
        dataset = read_dataset(X, y, sample_weight, classify=True, estimator=self, reset=False)
        return dataset.to_data(Labels(self.classes_, self.class_weight_))

    def _read_validation_data(self, X: Input, y: Input, n_targets: int) -> Data:
        dataset = read_dataset(X, y, None, classify=True, estimator=self, reset=False)
        return dataset.to_data(self._make_fit_labels(self.class_weight_))

    def _make_fit_labels(self, class_weights: Array | None = None) -> Labels:
        """Return the label encoding of the fit. Samples of a class that the fit excludes get zero weight."""
        if self._is_present is not None:
            class_weights = select_fitted_classes(self._is_present) * (1.0 if class_weights is None else class_weights)
        return Labels(self.classes_, class_weights, self._is_present).renumber_fitted_classes()

    def _make_fold_labels(self, train: Dataset) -> Labels:
        """Return the label encoding of the fit, with class weights computed from the training set of a fold."""
        return self._make_fit_labels(Labels.from_dataset(train, self.class_weight, self.classes_).class_weights)

    def _learn_classes(self, dataset: Dataset) -> Data:
        """Set the class attributes from `dataset`, and return it encoded for the fit."""
        labels = Labels.from_dataset(dataset, self.class_weight)
        self.classes_ = labels.classes
        self.class_weight_ = labels.class_weights
        self._is_present = labels.is_present
        return dataset.to_data(labels.renumber_fitted_classes())

    def _solve(
        self,
        problem: Problem,
        lam: float,
        solver_config: SolverConfig,
        dataset: Dataset,
        callback: ValidationCallback | None = None,
    ) -> Solution:
        if self._is_present is not None and self._is_present.sum() == 1:  # one class needs no iterations
            solver_config = solver_config._replace(max_iter=0, tol=None, refines=False)
        return super()._solve(problem, lam, solver_config, dataset, callback)

    def _set_fitted_theta(self, theta: Array, dataset: Dataset) -> None:
        if self._is_present is not None:
            theta = insert_absent_classes(theta, self._is_present, *self._make_losses())
        self._set_theta(theta, dataset)

    def _set_theta(self, theta: Array, dataset: Dataset) -> None:
        self.coef_ = np.ascontiguousarray(theta[:, :-1])
        self.intercept_ = theta[:, -1].copy()
