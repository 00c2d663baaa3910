from collections.abc import Mapping
from typing import Any, Literal

from .._fitting.solver_config import SolverConfig
from .iterative import IterativeClassifier, get_fixed_step_size


class HillClimbLogistic(IterativeClassifier):
    """Logistic regression by gradient ascent on the log-likelihood.

    Minimises ``J = mean of log(1 + exp(−y_i (b + x_iᵀw))) + lam · ‖w‖²``, or its multinomial form for more
    than two classes.

    Parameters
    ----------
    lam : float, default=0.0
        The penalty strength λ. 0 gives plain maximum likelihood.
    step_size : float or "auto", default="auto"
        A number η gives the textbook iteration ``w ← w − η ∇J`` from zero. "auto" runs L-BFGS, which
        also uses only gradients, never increases J, and is invariant to the scales and offsets of the columns.
        If convergence is slow, it switches to coordinates in which the columns are orthonormal.
    average : bool, default=False
        Return the mean of iterates 1 to T, and record that mean in `history_`.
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
    >>> from skhw import HillClimbLogistic
    >>> X, y = [[0.0], [1.0], [2.0], [3.0]], [0, 1, 0, 1]
    >>> model = HillClimbLogistic(step_size=0.5, max_iter=2, tol=None).fit(X, y)
    >>> model.history_["objective"].round(3)
    array([0.693, 0.669, 0.659])
    """

    def __init__(
        self,
        lam: float = 0.0,
        *,
        step_size: float | Literal["auto"] = "auto",
        average: bool = False,
        fit_intercept: bool = True,
        class_weight: Mapping[Any, float] | Literal["balanced"] | None = None,
        max_iter: int = 1000,
        tol: float | None = 1e-6,
        warm_start: bool = False,
        verbose: bool = False,
    ) -> None:
        self.lam = lam
        self.step_size = step_size
        self.average = average
        self.fit_intercept = fit_intercept
        self.class_weight = class_weight
        self.max_iter = max_iter
        self.tol = tol
        self.warm_start = warm_start
        self.verbose = verbose

    def _make_solver_config(self) -> SolverConfig:
        solver_config = self._make_base_solver_config().use_gradient_descent(get_fixed_step_size(self.step_size))
        return solver_config.enable_averaging() if self.average else solver_config

    def _get_convergence_advice(self) -> str:
        return ", use NewtonLogistic, or set tol=None if max_iter is meant as the iteration count"
