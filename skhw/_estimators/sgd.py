from collections.abc import Mapping
from functools import partial
from typing import Any, Literal, Self

import numpy as np

from .._fitting.absent_classes import reset_masked_intercepts
from .._fitting.factors import FactorCoding, center_effects
from .._fitting.problem import Problem, ValidationCallback
from .._fitting.setup import check_parameter_count
from .._fitting.solution import Solution
from .._fitting.solver_config import BatchConfig, SGDState, SolverConfig
from .._fitting.stream import PartialFitConfig, Stream
from .._typing import Input
from .._validation.arrays import check_labels
from .._validation.columns import to_host
from .._validation.dataset import Dataset, read_dataset
from .._validation.labels import Labels
from .base import make_fit_atomic
from .iterative import IterativeClassifier, get_fixed_step_size, make_batch_config


class SGDLogistic(IterativeClassifier):
    """Logistic regression by stochastic gradient descent.

    Minimises ``J = mean of log(1 + exp(−y_i (b + x_iᵀw))) + lam · P(w)``, or its multinomial form for more
    than two classes. An iteration is an epoch: one pass over the samples in a random order. With batches
    smaller than the data, sample weights equal repeated samples only in expectation.

    Parameters
    ----------
    lam : float, default=0.0
        The penalty strength λ. 0 gives plain maximum likelihood.
    l1_ratio : float, default=0.0
        The fraction of the L1 term in ``P(w) = l1_ratio · Σ |w_j| + (1 − l1_ratio) · Σ w_j²``. It gives exact
        zeros, unless `fit` averages.
    step_size : float or "auto", default="auto"
        A number η gives the textbook update, whose expectation is the gradient step ``−η ∇J``. "auto"
        needs no tuning: it takes variance-reduced steps (SVRG) in standardised coordinates.
    batch_size : int, default=32
        The number of samples in one update.
    average : bool, default=False
        Return the mean of the iterates after each update, and record that mean in `history_`.
    record_every : int, optional
        Also add a row to `history_` at this interval of updates. ``history_["iteration"]`` then counts updates.
    fit_intercept : bool, default=True
        Fit the unpenalised intercept b.
    class_weight : dict, "balanced" or None, default=None
        Multiplies the sample weights of each class. "balanced" gives all classes the same total weight.
    max_iter : int, default=1000
        The maximum number of epochs.
    tol : float or None, default=1e-3
        Stop when the relative suboptimality is at most `tol`. None runs exactly
        `max_iter` epochs.
    warm_start : bool, default=False
        Start from the previous fit, if it has the same classes and the same number of features.
    random_state : int, RandomState or None, default=None
        Seeds the order of the samples.
    verbose : bool, default=False
        Show a progress bar.

    Attributes
    ----------
    coef_ : ndarray of shape (1, n_features) for two classes, or else (n_classes, n_features)
    intercept_ : ndarray of shape (1,) or (n_classes,)
    classes_ : ndarray of shape (n_classes,)
    class_weight_ : ndarray of shape (n_classes,) or None
    gap_ : float
        The relative suboptimality of the objective, which is compared with `tol`.
        It is infinite after `partial_fit`.
    gap_is_bound_ : bool
        Whether `gap_` is a certified bound. It is an estimate only for a large unpenalised problem.
    n_iter_ : int
    history_ : dict of ndarray
        ``iteration``, ``objective`` and ``error`` (the misclassification rate) from the starting point on,
        and ``val_objective`` and ``val_error`` if validation data was given.
    coef_names_ : ndarray of shape (n_features,)
        A numeric column is one feature, and a categorical or text column has one for each level.
    n_features_in_ : int
        The number of columns in X.
    feature_names_in_ : ndarray of shape (n_features_in_,)
        Set if X had string column names.
    n_updates_ : int
        The number of mini-batch updates in the last `fit` and in later calls of `partial_fit`.

    Examples
    --------
    >>> from sklearn.datasets import load_breast_cancer
    >>> from skhw import SGDLogistic
    >>> X, y = load_breast_cancer(return_X_y=True)
    >>> SGDLogistic(lam=0.01, random_state=0).fit(X, y).score(X, y) > 0.94
    True
    """

    _stream: dict[str, Any]  # the fields of a `Stream`

    def __init__(
        self,
        lam: float = 0.0,
        *,
        l1_ratio: float = 0.0,
        step_size: float | Literal["auto"] = "auto",
        batch_size: int = 32,
        average: bool = False,
        record_every: int | None = None,
        fit_intercept: bool = True,
        class_weight: Mapping[Any, float] | Literal["balanced"] | None = None,
        max_iter: int = 1000,
        tol: float | None = 1e-3,
        warm_start: bool = False,
        random_state: int | np.random.RandomState | None = None,
        verbose: bool = False,
    ) -> None:
        self.lam = lam
        self.l1_ratio = l1_ratio
        self.step_size = step_size
        self.batch_size = batch_size
        self.average = average
        self.record_every = record_every
        self.fit_intercept = fit_intercept
        self.class_weight = class_weight
        self.max_iter = max_iter
        self.tol = tol
        self.warm_start = warm_start
        self.random_state = random_state
        self.verbose = verbose

    @make_fit_atomic
    def partial_fit(self, X: Input, y: Input, classes: Input = None, sample_weight: Input = None) -> Self:
        """Run one pass over these samples, starting from the result of the last `fit` or `partial_fit`.

        With ``step_size="auto"``, each sample gives one update with per-feature adaptive step sizes, and the model is
        an average of the recent iterates. The cost is proportional to the stored entries of X, not to `n_features`.
        `history_` then has one row: the mean loss and error, with each sample evaluated just before its update.
        With a fixed step, a call is one textbook epoch.

        Parameters
        ----------
        X : array, sparse matrix, DataFrame or Dask collection of shape (n_samples, n_features)
        y : array-like of shape (n_samples,)
        classes : array-like of shape (n_classes,), optional
            All labels that will ever occur. The first call needs them.
        sample_weight : array-like of shape (n_samples,), optional
            Relative to all samples so far. If all are zero, the model is unchanged.

        Returns
        -------
        self
        """
        is_first_call = not hasattr(self, "coef_")
        dataset = read_dataset(X, y, sample_weight, classify=True, estimator=self, reset=is_first_call, is_stream=True)
        labels = self._learn_stream_labels(dataset, classes)
        if is_first_call:
            self._warn_if_l1_ratio_is_unused()
            self._is_present = None
            self._stream = vars(Stream())
            check_parameter_count(dataset.layout.n_features, self._make_fit_loss())
            self._neutral_rules = []
            theta_shape = self._make_fit_loss().n_outputs, dataset.layout.n_features + 1
            self._set_theta(np.zeros(theta_shape, dataset.dtype), dataset)
            self.n_iter_ = 0
            self.n_updates_ = 0
        data = dataset.to_data_if_weighted(labels)
        if data is not None or not hasattr(self, "gap_"):
            self.gap_ = np.inf
            self.gap_is_bound_ = False
        if data is None:
            return self

        stream = Stream(**self._stream)
        step_size = get_fixed_step_size(self.step_size)
        theta = self._get_theta() if step_size or not stream.learner else None  # an FTRL state replaces θ
        if self._is_present is not None and theta is not None:  # unmask the classes that were absent from `fit`
            theta[:, -1] = reset_masked_intercepts(theta[:, -1])
            self._is_present = None
        model_config = self._make_model_config()
        if theta is not None and self.fit_intercept and not self.lam:  # start from no particular reference level
            theta = center_effects(theta, self._neutral_rules)
        config = PartialFitConfig(
            self._make_fit_loss(), model_config, float(self.lam), self._make_batch_config(), self.average
        )
        if step_size and theta is not None:
            stream, solution = stream.run_sgd_epoch(theta, data, config, step_size)
            self._set_theta(solution.theta.astype(dataset.dtype), dataset)
            self.history_ = solution.history
        else:
            stream, ftrl_state = stream.run_ftrl_pass(theta, data, config, self.coef_.dtype)
            self.coef_ = ftrl_state.coef
            self.intercept_ = ftrl_state.intercept.astype(ftrl_state.coef.dtype)
            mean_loss, error_rate = ftrl_state.totals[:2] / data.weight
            self.history_ = {
                "iteration": np.array([1]),
                "objective": np.array([mean_loss]),
                "error": np.array([error_rate]),
            }
        if model_config.factors:
            self._update_factor_coding(model_config.make_factor_coding(data.moments), dataset)
        self._stream = vars(stream)
        self.n_updates_ = stream.updates
        self.n_iter_ += 1
        return self

    def _update_factor_coding(self, coding: FactorCoding, dataset: Dataset) -> None:
        """Add the weights of the levels in the earlier batches to `coding`, and express the model in it."""
        for start, weights, _ in self._neutral_rules:
            coding.weights[start : start + len(weights)] += weights
        self._neutral_rules = coding.list_neutral_rules()
        self._set_theta(coding.report(self._get_theta()), dataset)

    def _learn_stream_labels(self, dataset: Dataset, classes: Input) -> Labels:
        """Check `classes` against earlier calls, and set `classes_` and `class_weight_`."""
        if isinstance(self.class_weight, str):
            raise ValueError("class_weight='balanced' needs all samples at once. For partial_fit, use a dict.")
        previous_classes = getattr(self, "classes_", None)
        classes = previous_classes if classes is None else np.unique(check_labels(to_host(classes, "classes")))
        if classes is None:
            raise ValueError("classes must be passed on the first call to partial_fit.")
        if previous_classes is not None and not np.array_equal(classes, previous_classes):
            raise ValueError(f"classes={classes} differs from the classes of earlier calls, {previous_classes}.")
        labels = Labels.from_dataset(dataset, self.class_weight, classes)
        self.classes_ = labels.classes
        self.class_weight_ = labels.class_weights
        return labels

    def _make_solver_config(self) -> SolverConfig:
        make_state = partial(SGDState.from_theta, is_averaged=self.average)
        step_size = get_fixed_step_size(self.step_size)
        solver_config = self._make_base_solver_config().use_sgd(step_size, self._make_batch_config(), make_state)
        return solver_config.enable_averaging() if self.average else solver_config

    def _make_batch_config(self) -> BatchConfig:
        return make_batch_config(self.batch_size, self.random_state, self.record_every)

    def _solve(
        self,
        problem: Problem,
        lam: float,
        solver_config: SolverConfig,
        dataset: Dataset,
        callback: ValidationCallback | None = None,
    ) -> Solution:
        solution = super()._solve(problem, lam, solver_config, dataset, callback)
        self.n_updates_ = solution.outcome.sgd_state.update_count
        self._stream = vars(Stream.from_fit(problem, solution, self.n_updates_, self._is_present is None))
        return solution

    def _is_full_batch(self) -> bool:
        return False

    def _get_convergence_advice(self) -> str:
        return ", use NewtonLogistic, or set tol=None to run max_iter epochs"
