"""The base class of the linear models: atomic fits, storage of the parameters θ, and the linear predictor."""

import copy
from collections.abc import Callable, Mapping, Sequence
from functools import partial, wraps
from typing import Any, cast

import numpy as np
from sklearn.exceptions import NotFittedError
from sklearn.utils import Tags

from .._execution import threads
from .._execution.shards import Data
from .._finite import NonFiniteError
from .._fitting.evaluation import Evaluation, compute_user_objective
from .._fitting.factors import NeutralRule, center_effects
from .._fitting.model_config import ModelConfig
from .._fitting.problem import Problem, ValidationCallback
from .._fitting.reports import warn_about_fit
from .._fitting.solution import Solution
from .._fitting.solver_config import SolverConfig
from .._losses import Loss
from .._matrices import MixedTypeMatrix
from .._matrices.backend import is_non_numpy_array
from .._solvers.history import Monitor
from .._typing import Array, Input
from .._validation.arrays import is_dask
from .._validation.dataset import Dataset
from .._validation.device_dataset import check_device_features
from .._validation.features import locate_nonfinite_value, match_features
from .._validation.layout import Layout, Levels
from .._validation.model_config import read_model_config
from .._validation.parameters import check_parameters
from .array_api import (
    check_same_backend,
    copy_to_host,
    get_fit_backend,
    get_host_arrays,
    move_fitted_arrays,
    predict_on_device,
)
from .monitoring import MonitoredEstimator, fit_with_monitoring


def make_fit_atomic[Function: Callable[..., Any]](method: Function) -> Function:
    """Decorate a fit method: validate the parameters, limit the BLAS threads, and restore the estimator on failure.

    Inside `method`, the fitted attributes are NumPy arrays for every backend of X.
    """

    @wraps(method)
    def fit_atomically(self: Any, X: Input, y: Input, *args: Any, **kwargs: Any) -> Any:
        previous_state = vars(self).copy()
        check_parameters(previous_state, self._searched_parameters)
        backend = get_fit_backend(self, X)
        try:
            vars(self).update(get_host_arrays(self))
            with threads.configure_fit(X):
                if self.verbose or "_skl_callbacks" in previous_state:
                    fit_with_monitoring(self, method, X, y, args, kwargs)
                else:
                    method(self, X, y, *args, **kwargs)
            vars(self).update(move_fitted_arrays(self, backend, y))
        except BaseException as error:
            self.__dict__ = previous_state
            if isinstance(error, NonFiniteError):
                locate_nonfinite_value(X)
            raise
        return self

    return cast(Function, fit_atomically)


def run_on_host[Function: Callable[..., Any]](method: Function) -> Function:
    """Decorate a method of a fitted model: limit the BLAS threads, and convert the fitted arrays to NumPy."""

    @wraps(method)
    def call_on_host_copy(self: Any, *args: Any, **kwargs: Any) -> Any:
        self._check_fitted()
        with threads.limit_blas_threads():
            return method(copy_to_host(self), *args, **kwargs)

    return cast(Function, call_on_host_copy)


def dispatch_to_dask[Function: Callable[..., Any]](method: Function) -> Function:
    """Decorate a prediction method: for a Dask collection, return a lazy array of its result on each row block."""

    @wraps(method)
    def dispatch_method(self: Any, X: Input) -> Any:
        self._check_fitted()
        check_same_backend(self, method.__name__, X)
        if not is_dask(X):
            return method(self, X)
        from .._validation.dask_dataset import map_row_blocks

        snapshot = copy.copy(self)
        snapshot.coef_ = self.coef_.copy()  # `partial_fit` may change it in place before the result is computed
        predict_block = partial(getattr(type(self), method.__name__), snapshot)
        return map_row_blocks(predict_block, X, self._levels)

    return cast(Function, dispatch_method)


@np.errstate(all="ignore")
def _predict_on_host(X: Input, coef: Array, intercept: Array) -> Array:
    raw_prediction = X @ coef.T
    raw_prediction += intercept
    return raw_prediction


class LinearModel(MonitoredEstimator):
    coef_: Array
    intercept_: Any
    n_features_in_: int
    lam: float
    max_iter: int
    tol: float | None
    warm_start: bool
    verbose: bool
    _levels: Levels = {}  # noqa: RUF012  (never mutated; the default for a model whose `coef_` was assigned manually)
    _column_labels: list[Any] | None = None  # as in `Layout`
    _neutral_rules: Sequence[NeutralRule] = ()
    _searched_parameters: tuple[str, ...] = ()  # parameters that may be lists

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags.sparse = True
        tags.array_api_support = self._is_full_batch()
        return tags

    @property
    def penalty(self) -> str:
        """scikit-learn's name of the penalty. For "l1", `SelectFromModel` keeps every non-zero coefficient."""
        l1_ratio = getattr(self, "l1_ratio_", getattr(self, "l1_ratio", 0))
        if np.all(np.equal(l1_ratio, 1)):
            return "l1"
        return "l2" if np.all(np.equal(l1_ratio, 0)) else "elasticnet"

    @property
    def coef_names_(self) -> Array:
        """The name of each feature in `coef_`: ``age`` for a numeric column, and ``race=white`` for a level."""
        self._check_fitted()
        return Layout.from_estimator(self).get_feature_names()

    def _is_full_batch(self) -> bool:
        """Return whether the solver uses only reductions over all samples, which a fit on a device requires."""
        return True

    def _check_fitted(self) -> None:
        if not hasattr(self, "coef_"):
            raise NotFittedError(f"This {type(self).__name__} instance is not fitted yet. Call fit first.")

    def _compute_raw_prediction(self, X: Input) -> Array:
        """Return the linear predictor ``X @ coef_.T + intercept_``."""
        if is_non_numpy_array(self.coef_):
            X = check_device_features(X)
            match_features(np.zeros((1, X.shape[1])), self)
            return predict_on_device(X, self.coef_, self.intercept_)
        features = match_features(X, self, for_product=True)
        coef = self.coef_
        intercept = self.intercept_
        if self._neutral_rules and (not isinstance(features, MixedTypeMatrix) or features.has_missing_codes):
            theta = center_effects(np.concatenate([coef, np.expand_dims(intercept, -1)], axis=-1), self._neutral_rules)
            coef = theta[..., :-1]
            intercept = theta[..., -1]
        raw_prediction = _predict_on_host(features, coef, intercept)
        # NaN and infinity in X propagate to the result, which is much faster to scan than X.
        if np.count_nonzero(np.isfinite(raw_prediction)) < raw_prediction.size:
            locate_nonfinite_value(match_features(X, self))
            raise ValueError("X contains values so large that the scores overflow.")
        return raw_prediction

    def _get_theta(self) -> Array:
        """Return θ = [coef_, intercept_] as float64, of shape (n_outputs, n_features + 1)."""
        return np.column_stack([np.atleast_2d(self.coef_), np.atleast_1d(self.intercept_)]).astype(np.float64)

    def _make_model_config(self) -> ModelConfig:
        return self._read_model_config(vars(self))

    def _read_model_config(self, parameters: Mapping[str, Any]) -> ModelConfig:
        n_classes = len(getattr(self, "classes_", ()))
        return read_model_config(parameters, Layout.from_estimator(self), n_classes)

    def _make_base_solver_config(self) -> SolverConfig:
        """Return the stopping criteria, with the default solver."""
        return SolverConfig(self.max_iter, self.tol)

    def _make_evaluation(self, data: Data) -> Evaluation:
        return Evaluation(data.check_finite(), np.zeros(self.coef_.shape[-1]), self._neutral_rules)

    def _compute_objective_and_error(self, data: Data) -> tuple[float, float]:
        lam = self.lam_ if hasattr(self, "lam_") else self.lam
        penalty = self._make_model_config().make_penalty(self.coef_.shape[-1], scale=getattr(self, "scale_", None))
        return compute_user_objective(
            self._make_evaluation(data), self._make_losses(), penalty, float(lam), self._get_theta()
        )

    def _solve(
        self,
        problem: Problem,
        lam: float,
        solver_config: SolverConfig,
        dataset: Dataset,
        callback: ValidationCallback | None = None,
    ) -> Solution:
        """Solve `problem`, set the fitted attributes and emit the warnings of the fit."""
        if self._progress_bar is not None or self._fit_task:
            solver_config = solver_config._replace(monitor=self._make_monitor(problem, lam, dataset))
        solution = problem.fit(float(lam), solver_config, dataset.dtype, callback)
        self._store_solution(solution, dataset)
        self._set_column_statistics(problem, lam)
        advice = self._get_convergence_advice()
        warn_about_fit(type(self).__name__, solution, solver_config, dataset.layout.describe_feature, advice)
        return solution

    def _make_monitor(self, problem: Problem, lam: float, dataset: Dataset) -> Monitor:
        task = self._fit_task
        progress_bar = None if hasattr(self, "cv") else self._progress_bar  # a search counts its folds
        if progress_bar is not None:
            progress_bar.total = self.max_iter * len(problem.objectives)
        if task is None:
            return Monitor(progress_bar)

        def get_attributes(theta: Array) -> dict[str, Any]:
            estimator = copy.copy(self)
            estimator._set_iterate(problem, lam, theta, dataset)
            return vars(estimator) | move_fitted_arrays(estimator, dataset.backend, task.y)

        def report_iteration(theta: Array) -> bool:
            is_whole_model = len(problem.objectives) == 1  # targets are solved one after another
            return task.report_subtask("iteration", partial(get_attributes, theta) if is_whole_model else None)

        return Monitor(progress_bar, report_iteration)

    def _store_solution(self, solution: Solution, dataset: Dataset) -> None:
        self._set_fitted_theta(solution.theta, dataset)
        self.n_iter_ = solution.outcome.n_iter
        self.history_ = solution.history
        self.gap_ = solution.gap
        self.gap_is_bound_ = solution.is_bound

    def _set_column_statistics(self, problem: Problem, lam: float) -> None:
        self._neutral_rules = problem.list_neutral_rules(lam)
        self.__dict__.pop("scale_", None)
        if problem.scale is not None:
            self.scale_ = problem.user_scale

    def _set_iterate(self, problem: Problem, lam: float, theta: Array, dataset: Dataset) -> None:
        """Make the estimator predict with a solver's θ."""
        self._set_column_statistics(problem, lam)
        self._set_fitted_theta(problem.report(problem.decode(theta), lam), dataset)

    def _set_fitted_theta(self, theta: Array, dataset: Dataset) -> None:
        """Set `coef_` and `intercept_` from the θ of a solution, which omits any absent classes."""
        self._set_theta(theta, dataset)

    def _make_validation_callback(self, problem: Problem, X_val: Input, y_val: Input) -> ValidationCallback | None:
        if X_val is None and y_val is None:
            return None
        if X_val is None or y_val is None:
            raise ValueError("X_val and y_val must be given together.")
        try:
            validation_data = self._read_validation_data(X_val, y_val, len(problem.objectives))
            return problem.make_evaluation(validation_data, self.lam).evaluate_iterate
        except ValueError as error:
            raise ValueError(f"Invalid X_val or y_val: {error}") from error

    def _get_convergence_advice(self) -> str:
        """Return the suffix of the advice in the warning of a fit that reaches `max_iter`."""
        return " or tol"

    def _make_losses(self) -> list[Loss]:
        """Return the loss function of each target."""
        raise NotImplementedError

    def _set_theta(self, theta: Array, dataset: Dataset) -> None:
        """Set `coef_` and `intercept_`. This is the inverse of `_get_theta`."""
        raise NotImplementedError

    def _read_data(self, X: Input, y: Input, sample_weight: Input, n_targets: int = 1) -> Data:
        """Validate and encode samples with the features and classes of the fitted model."""
        raise NotImplementedError

    def _read_validation_data(self, X: Input, y: Input, n_targets: int) -> Data:
        """Validate and encode validation samples, with the same class codes as in the fit."""
        return self._read_data(X, y, None, n_targets)
