from collections.abc import Mapping
from typing import Any, Literal

from sklearn.utils import Tags

from .._execution.shards import Data
from .._fitting.absent_classes import drop_absent_classes
from .._fitting.problem import Problem
from .._fitting.solver_config import SolverConfig
from .._typing import Array, Input
from .._validation.dataset import Dataset
from .._validation.labels import Labels
from .._validation.parameters import make_choice_constraint
from .inference_mixin import InferenceMixin
from .iterative import IterativeClassifier


class NewtonLogistic(InferenceMixin, IterativeClassifier):
    """Logistic regression by Newton's method, the fastest of the classifiers' solvers.

    Minimises ``J = mean of log(1 + exp(−y_i (b + x_iᵀw))) + lam · P(w)``, or its multinomial form for more
    than two classes. scikit-learn's ``LogisticRegression`` has ``alpha = 1 / C = 2 n lam`` for a ridge, and
    ``n lam`` for ``l1_ratio=1``.

    Parameters
    ----------
    lam : float, default=0.0
        The penalty strength λ. 0 gives plain maximum likelihood.
    l1_ratio : float, default=0.0
        The fraction of the L1 term in ``P(w) = l1_ratio · Σ f_j |w_j| + (1 − l1_ratio) · Σ f_j w_j²``.
    penalty_factor : array-like or dict, optional
        The factors f: one for each column of X, or a dict by column name with 1 for the rest. A 0 leaves its
        column unpenalised, and ``inf`` excludes it.
    bounds : (low, high) or dict of such pairs, optional
        For all coefficients, or by column name or position. None means unbounded. Equal bounds fix a
        coefficient, which is then not penalised: ``(1, 1)`` makes its column an offset. For two classes only.
    standardize : bool, default=False
        Penalise each coefficient in units of its feature's standard deviation, which is kept as `scale_`.
        `coef_` stays in the original units.
    firth : bool, default=False
        Give Firth's bias-reduced estimate, which is finite even if the classes are separated. It is for two
        classes, with no penalty and no bounds but fixed coefficients, and uses a dedicated solver.
    solver : {"auto", "exact"}, default="auto"
        "exact" takes the textbook Newton step, shortened only if J would increase, and with the minimum ‖Δw‖
        if the Hessian is singular; it allows no L1 term, and no bounds but fixed coefficients. "auto" selects the
        Hessian approximation with the lowest estimated cost for the shape of the data.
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
        Whether `gap_` is a certified bound. It is an estimate with `firth`, or for a large unpenalised problem.
    log_likelihood_, aic_, bic_ : float
        Of an unpenalised fit.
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
    >>> from sklearn.datasets import load_breast_cancer
    >>> from skhw import NewtonLogistic
    >>> X, y = load_breast_cancer(return_X_y=True)
    >>> round(NewtonLogistic(lam=1e-3).fit(X, y).score(X, y), 2)
    0.96
    """

    _solver_constraint = make_choice_constraint("auto", "exact")

    def __init__(
        self,
        lam: float = 0.0,
        *,
        l1_ratio: float = 0.0,
        penalty_factor: Input = None,
        bounds: Input = None,
        standardize: bool = False,
        firth: bool = False,
        solver: Literal["auto", "exact"] = "auto",
        fit_intercept: bool = True,
        class_weight: Mapping[Any, float] | Literal["balanced"] | None = None,
        max_iter: int = 1000,
        tol: float | None = 1e-6,
        warm_start: bool = False,
        verbose: bool = False,
    ) -> None:
        self.lam = lam
        self.l1_ratio = l1_ratio
        self.penalty_factor = penalty_factor
        self.bounds = bounds
        self.standardize = standardize
        self.firth = firth
        self.solver = solver
        self.fit_intercept = fit_intercept
        self.class_weight = class_weight
        self.max_iter = max_iter
        self.tol = tol
        self.warm_start = warm_start
        self.verbose = verbose

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.classifier_tags.multi_class = not self.firth
        return tags

    def _make_solver_config(self) -> SolverConfig:
        self._solver_constraint.check("solver", self.solver)
        if self.firth:
            return self._make_base_solver_config().use_firth()
        solver_config = self._make_base_solver_config()
        if self.solver == "auto":
            return solver_config
        # With centred columns the Hessian's null space has no intercept component, so the minimum-norm step
        # minimises ‖Δw‖.
        return solver_config.use_newton(is_exact=True)._replace(needs_means=True)

    def _make_problem(self, data: Data, solver_config: SolverConfig, start: Array | None = None) -> Problem:
        if not self.firth:
            return super()._make_problem(data, solver_config, start)
        if self.lam:
            raise ValueError(f"firth=True adds the Jeffreys prior as a penalty, and needs lam=0, got {self.lam!r}.")
        n_classes = len(self._get_fitted_classes())
        if n_classes > 2:
            raise ValueError(f"Only binary classification is supported. firth=True needs two classes, not {n_classes}.")
        problem = super()._make_problem(data, solver_config, start)
        if problem.objectives[0].penalty.is_bounded:
            raise ValueError("firth=True allows no bounds but fixed coefficients, such as offsets.")
        return problem.add_jeffreys_prior()

    def _get_fitted_theta(self) -> Array:
        return drop_absent_classes(self._get_theta(), self._is_present, self._make_fit_loss())

    def _make_refit_problem(self, dataset: Dataset, solver_config: SolverConfig) -> tuple[Problem, SolverConfig]:
        solver_config = solver_config.use_firth() if self.firth else solver_config.use_newton(is_exact=True)
        data = dataset.to_data(Labels(self._get_fitted_classes()))
        return self._make_problem(data, solver_config, self._get_fitted_theta()), solver_config
