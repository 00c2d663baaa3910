"""The base class of the linear regressors: predictions, objective and R²."""

import numpy as np
from sklearn.base import MultiOutputMixin, RegressorMixin
from sklearn.metrics import r2_score

from .._execution.shards import Data
from .._fitting.evaluation import compute_r_squared
from .._fitting.solution import Solution
from .._losses import Gaussian, Loss
from .._matrices.backend import to_numpy
from .._typing import Array, Input
from .._validation.arrays import is_dask
from .._validation.columns import check_row_order, to_host
from .._validation.dataset import Dataset, read_dataset
from .base import LinearModel, dispatch_to_dask, run_on_host


class LinearRegressor(MultiOutputMixin, RegressorMixin, LinearModel):
    @dispatch_to_dask
    def predict(self, X: Input) -> Array:
        """Predict ``X @ coef_.T + intercept_``.

        Parameters
        ----------
        X : array, sparse matrix, DataFrame or Dask collection of shape (n_samples, n_features)

        Returns
        -------
        ndarray of shape (n_samples,) or (n_samples, n_targets)
            A lazy Dask array if X is a Dask collection.
        """
        return self._compute_raw_prediction(X)

    @run_on_host
    def objective(self, X: Input, y: Input, sample_weight: Input = None) -> float:
        """Compute the sum of squared errors plus the penalty.

        Parameters
        ----------
        X : array, sparse matrix, DataFrame or Dask collection of shape (n_samples, n_features)
        y : array-like of shape (n_samples,) or (n_samples, n_targets)
        sample_weight : array-like of shape (n_samples,), optional

        Returns
        -------
        float
        """
        data = self._read_data(X, y, sample_weight, n_targets=np.size(self.intercept_))
        objective, _ = self._compute_objective_and_error(data)
        return objective

    def score(self, X: Input, y: Input, sample_weight: Input = None) -> float:
        """Compute the coefficient of determination R², averaged over targets.

        Parameters
        ----------
        X : array, sparse matrix, DataFrame or Dask collection of shape (n_samples, n_features)
        y : array-like of shape (n_samples,) or (n_samples, n_targets)
        sample_weight : array-like of shape (n_samples,), optional

        Returns
        -------
        float
        """
        if not is_dask(X):
            check_row_order(X=X, y=y, sample_weight=sample_weight)
            y = to_host(y, "y")
            sample_weight = to_host(sample_weight, "sample_weight")
            return r2_score(y, to_numpy(self.predict(X)), sample_weight=sample_weight)
        self._check_fitted()
        data = self._read_data(X, y, sample_weight, n_targets=np.size(self.intercept_))
        return compute_r_squared(self._make_evaluation(data), self._get_theta())

    def _make_losses(self) -> list[Loss]:
        return [Gaussian(target, 0.0) for target in range(np.size(self.intercept_))]

    def _read_data(self, X: Input, y: Input, sample_weight: Input, n_targets: int = 1) -> Data:
        dataset = read_dataset(X, y, sample_weight, classify=False, estimator=self, reset=False)
        if dataset.n_targets != n_targets:
            raise ValueError(f"y has {dataset.n_targets} columns, but the model has {n_targets} targets.")
        return dataset.to_data()

    def _store_solution(self, solution: Solution, dataset: Dataset) -> None:
        super()._store_solution(solution, dataset)
        self.dual_gap_ = solution.absolute_gap

    def _set_theta(self, theta: Array, dataset: Dataset) -> None:
        coefs = np.ascontiguousarray(theta[:, :-1])
        intercepts = theta[:, -1].copy()
        self.coef_ = coefs[0] if dataset.y_ndim == 1 else coefs
        self.intercept_ = intercepts[0] if dataset.y_ndim == 1 else intercepts
