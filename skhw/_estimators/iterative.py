"""The `fit` method of the four classifiers, which differ only in their solver configuration."""

from typing import Any, Self

import numpy as np
from sklearn.utils import check_random_state

from .._execution.shards import Data
from .._fitting.problem import Problem
from .._fitting.setup import make_classification_problem
from .._fitting.solver_config import BatchConfig, SolverConfig
from .._typing import Array, Input
from .._validation.dataset import read_dataset
from .._warnings import warn
from .base import make_fit_atomic
from .classifier import LinearClassifier


class IterativeClassifier(LinearClassifier):
    @make_fit_atomic
    def fit(self, X: Input, y: Input, sample_weight: Input = None, X_val: Input = None, y_val: Input = None) -> Self:
        """Fit the model.

        Parameters
        ----------
        X : array, sparse matrix, DataFrame or Dask collection of shape (n_samples, n_features)
        y : array-like of shape (n_samples,)
            Labels of two classes or more.
        sample_weight : array-like of shape (n_samples,), optional
            A sample of weight k is equivalent to k repeated samples.
        X_val, y_val : optional
            Validation data to evaluate in `history_`. It does not affect the fit.

        Returns
        -------
        self
        """
        self._warn_if_l1_ratio_is_unused()
        dataset = read_dataset(X, y, sample_weight, classify=True, estimator=self)
        can_warm_start = self.warm_start and hasattr(self, "coef_") and self._is_present is None
        start = self._get_theta() if can_warm_start else None
        previous_classes: Any = getattr(self, "classes_", [])
        data = self._learn_classes(dataset)
        if not np.array_equal(previous_classes, self._get_fitted_classes()):
            start = None
        solver_config = self._make_solver_config()
        problem = self._make_problem(data, solver_config, start)
        callback = self._make_validation_callback(problem, X_val, y_val)
        self._solve(problem, self.lam, solver_config, dataset, callback)
        return self

    def _warn_if_l1_ratio_is_unused(self) -> None:
        if not self.lam and (l1_ratio := getattr(self, "l1_ratio", 0)):
            warn(f"l1_ratio={l1_ratio:g} has no effect, since lam=0 means no penalty. Set lam > 0.", UserWarning)

    def _make_solver_config(self) -> SolverConfig:
        raise NotImplementedError

    def _make_problem(self, data: Data, solver_config: SolverConfig, start: Array | None = None) -> Problem:
        return make_classification_problem(data, self._make_fit_loss(), self._make_model_config(), solver_config, start)


def get_fixed_step_size(step_size: float | str) -> float | None:
    """Return None for "auto"."""
    return None if isinstance(step_size, str) else float(step_size)


def make_batch_config(batch_size: int, random_state: Any, record_every: int | None = None) -> BatchConfig:
    seed = random_state
    if not isinstance(seed, int | np.integer):
        seed = check_random_state(random_state).randint(2**31 - 1)
    return BatchConfig(int(batch_size), record_every, int(seed))
