from collections.abc import Mapping
from typing import Any, Literal

import numpy as np

from .._fitting.model_config import ModelConfig
from .._fitting.solver_config import SolverConfig
from .._losses import Loss, Multinomial, OneHotSquaredError, make_log_loss
from .._typing import Array, Input
from .._validation.dataset import Dataset
from .._validation.parameters import make_choice_constraint
from .iterative import IterativeClassifier, get_fixed_step_size, make_batch_config


class SoftmaxRegression(IterativeClassifier):
    """Multinomial logistic regression, or least squares on one-hot labels.

    Minimises the mean cross-entropy, or the mean of ``½ ‖onehot(y_i) − Wᵀx_i − b‖²``, plus ``lam · P(W)``.
    Every class has its own penalised coefficients, even if there are only two; `coef_` is then their difference.

    Parameters
    ----------
    lam : float, default=0.0
        The penalty strength λ. 0 gives plain maximum likelihood.
    loss : {"log_loss", "squared_error"}, default="log_loss"
        The squared error gives scores but no probabilities.
    l1_ratio : float, default=0.0
        The fraction of the L1 term in ``P(w) = l1_ratio · Σ f_j |w_j| + (1 − l1_ratio) · Σ f_j w_j²``.
    penalty_factor : array-like or dict, optional
        The factors f: one for each column of X, or a dict by column name with 1 for the rest. A 0 leaves its
        column unpenalised, and ``inf`` excludes it.
    bounds : (low, high) or dict of such pairs, optional
        For all coefficients, or by column name or position. None means unbounded. Equal bounds fix a
        coefficient, which is then not penalised: ``(1, 1)`` makes its column an offset. For two classes only, with
        ``solver="auto"`` and ``loss="log_loss"``.
    standardize : bool, default=False
        Penalise each coefficient in units of its feature's standard deviation, which is kept as `scale_`.
        `coef_` stays in the original units.
    solver : {"auto", "gd", "sgd"}, default="auto"
        "auto" is a Newton-type method. "gd" and "sgd" are gradient descent and its stochastic form; they
        take a plain ridge penalty only.
    step_size : float or "auto", default="auto"
        For "gd" and "sgd": a number gives the textbook iteration, and "auto" the default mode of
        `HillClimbLogistic` or `SGDLogistic`.
    batch_size : int, default=32
        The number of samples in one update of "sgd", whose iterations are epochs.
    fit_intercept : bool, default=True
        Fit the unpenalised intercept b.
    class_weight : dict, "balanced" or None, default=None
        Multiplies the sample weights of each class. "balanced" gives all classes the same total weight.
    max_iter : int, default=1000
        The maximum number of iterations.
    tol : float or None, default=1e-6
        Stop when the relative suboptimality is at most `tol`. None runs exactly
        `max_iter` iterations.
    warm_start : bool, default=False
        Start from the previous fit, if it has the same classes and the same number of features.
    random_state : int, RandomState or None, default=None
        Seeds the order of the samples for "sgd".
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

    Examples
    --------
    >>> from sklearn.datasets import load_iris
    >>> from skhw import SoftmaxRegression
    >>> X, y = load_iris(return_X_y=True)
    >>> SoftmaxRegression(lam=0.01).fit(X, y).predict_proba(X[:1]).round(2)
    array([[0.96, 0.04, 0.  ]])
    """

    _common: Array | None = None  # with two classes, the mean of the two rows of θ; `coef_` is their difference

    def __init__(
        self,
        lam: float = 0.0,
        *,
        loss: Literal["log_loss", "squared_error"] = "log_loss",
        l1_ratio: float = 0.0,
        penalty_factor: Input = None,
        bounds: Input = None,
        standardize: bool = False,
        solver: Literal["auto", "gd", "sgd"] = "auto",
        step_size: float | Literal["auto"] = "auto",
        batch_size: int = 32,
        fit_intercept: bool = True,
        class_weight: Mapping[Any, float] | Literal["balanced"] | None = None,
        max_iter: int = 1000,
        tol: float | None = 1e-6,
        warm_start: bool = False,
        random_state: int | np.random.RandomState | None = None,
        verbose: bool = False,
    ) -> None:
        self.lam = lam
        self.loss = loss
        self.l1_ratio = l1_ratio
        self.penalty_factor = penalty_factor
        self.bounds = bounds
        self.standardize = standardize
        self.solver = solver
        self.step_size = step_size
        self.batch_size = batch_size
        self.fit_intercept = fit_intercept
        self.class_weight = class_weight
        self.max_iter = max_iter
        self.tol = tol
        self.warm_start = warm_start
        self.random_state = random_state
        self.verbose = verbose

    def _make_loss(self, n_classes: int) -> Loss:
        if self.loss != "log_loss":
            return OneHotSquaredError(n_classes)
        return Multinomial(n_classes) if self.bounds is None else make_log_loss(n_classes)

    def _make_model_config(self) -> ModelConfig:
        model_config = super()._make_model_config()
        if self._make_fit_loss().n_outputs > 1:
            return model_config
        # Bounds apply to the difference w of the two rows, so only w is fitted. The rows ±w/2 have the ridge ‖w‖²/2.
        return model_config._replace(ridge_factor=0.5)

    def _make_solver_config(self) -> SolverConfig:
        make_choice_constraint("auto", "gd", "sgd").check("solver", self.solver)
        solver_config = self._make_base_solver_config()
        step_size = get_fixed_step_size(self.step_size)
        if self.solver == "auto" and step_size is not None:
            raise ValueError("A step_size needs solver='gd' or solver='sgd'; solver='auto' chooses its own steps.")
        if self.solver != "auto" and (self.l1_ratio or self.penalty_factor is not None or self.standardize):
            raise ValueError("l1_ratio, penalty_factor and standardize need solver='auto'.")
        if self.bounds is not None and (self.solver, self.loss) != ("auto", "log_loss"):
            raise ValueError("bounds need solver='auto' and loss='log_loss'.")
        if self.solver == "sgd":
            return solver_config.use_sgd(step_size, make_batch_config(self.batch_size, self.random_state))
        return (
            solver_config.use_gradient_descent(step_size)
            if self.solver == "gd"
            else solver_config.use_newton(is_exact=False)
        )

    def _is_full_batch(self) -> bool:
        return self.solver != "sgd"

    def _get_convergence_advice(self) -> str:
        return " or tol" if self.solver == "auto" else ", use solver='auto', or set tol=None to run max_iter iterations"

    def _set_theta(self, theta: Array, dataset: Dataset) -> None:
        self._common = None
        if len(theta) == 2:  # scikit-learn's binary `coef_` has one row, which stores the difference
            self._common = theta.mean(axis=0, dtype=np.float64)
            theta = np.diff(theta, axis=0)
        super()._set_theta(theta, dataset)

    def _get_theta(self) -> Array:
        theta = super()._get_theta()
        return theta if self._common is None else self._common + np.array([[-0.5], [0.5]]) * theta
