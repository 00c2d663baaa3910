from typing import Self

from .._fitting.problem import Problem
from .._fitting.setup import make_regression_problem
from .._fitting.solver_config import SolverConfig
from .._typing import Input
from .._validation.dataset import Dataset, read_dataset
from .base import make_fit_atomic
from .inference_mixin import InferenceMixin
from .regressor import LinearRegressor


class CDLasso(InferenceMixin, LinearRegressor):
    """The Lasso and the elastic net, by coordinate descent.

    Minimises ``Σ s_i (x_iᵀw + b − y_i)² + lam · P(w)``, where s is `sample_weight` and
    ``P(w) = l1_ratio · Σ f_j |w_j| + (1 − l1_ratio) · Σ f_j w_j²``. The loss is a sum, not a mean:
    scikit-learn's ``Lasso`` has ``alpha = lam / (2 n)``.

    Parameters
    ----------
    lam : float, default=1.0
        The penalty strength λ. 0 gives least squares.
    l1_ratio : float, default=1.0
        The fraction of the L1 term: 1 is the Lasso, and 0 is ridge regression.
    penalty_factor : array-like or dict, optional
        The factors f: one for each column of X, or a dict by column name with 1 for the rest. A 0 leaves its
        column unpenalised, and ``inf`` excludes it.
    bounds : (low, high) or dict of such pairs, optional
        For all coefficients, or by column name or position. None means unbounded. Equal bounds fix a
        coefficient, which is then not penalised: ``(1, 1)`` makes its column an offset.
    positive : bool, default=False
        Allow no negative coefficients, as ``bounds=(0, None)`` does.
    standardize : bool, default=False
        Penalise each coefficient in units of its feature's standard deviation. `coef_` stays in the
        original units.
    fit_intercept : bool, default=True
        Fit the unpenalised intercept b.
    accelerate : bool, default=True
        Use working sets and exact solves on the support. With False, an iteration is the textbook sweep:
        set b, then soft-threshold w_1 … w_d in order.
    max_iter : int, default=1000
        The maximum number of iterations.
    tol : float or None, default=1e-6
        Stop when the relative suboptimality is at most `tol`. None runs exactly `max_iter`
        iterations.
    warm_start : bool, default=False
        Start from the previous fit, if it has the same shape.
    verbose : bool, default=False
        Show a progress bar.

    Attributes
    ----------
    coef_ : ndarray of shape (n_features,) or (n_targets, n_features)
    intercept_ : float or ndarray of shape (n_targets,)
    gap_ : float
        The relative suboptimality of the objective, which is compared with `tol`.
    gap_is_bound_ : bool
        Whether `gap_` is a certified bound. It is an estimate only for a large unpenalised problem.
    dual_gap_ : float
        The absolute suboptimality, in the units of the objective.
    log_likelihood_, aic_, bic_ : float
        Of an unpenalised fit to one target.
    n_iter_ : int
    history_ : dict of ndarray
        ``iteration``, ``objective`` and ``error`` (the mean squared error) from the starting point on,
        and ``val_objective`` and ``val_error`` if validation data was given.
    scale_ : ndarray of shape (n_features,)
        The standard deviations, if `standardize` is set.
    coef_names_ : ndarray of shape (n_features,)
        A numeric column is one feature, and a categorical or text column has one for each level.
    n_features_in_ : int
        The number of columns in X.
    feature_names_in_ : ndarray of shape (n_features_in_,)
        Set if X had string column names.

    Examples
    --------
    >>> from sklearn.datasets import load_diabetes
    >>> from skhw import CDLasso
    >>> X, y = load_diabetes(return_X_y=True)
    >>> CDLasso(lam=1000).fit(X, y).coef_.round()
    array([  0.,   0., 329.,   0.,   0.,   0.,   0.,   0., 269.,   0.])
    """

    def __init__(
        self,
        lam: float = 1.0,
        *,
        l1_ratio: float = 1.0,
        penalty_factor: Input = None,
        bounds: Input = None,
        positive: bool = False,
        standardize: bool = False,
        fit_intercept: bool = True,
        accelerate: bool = True,
        max_iter: int = 1000,
        tol: float | None = 1e-6,
        warm_start: bool = False,
        verbose: bool = False,
    ) -> None:
        self.lam = lam
        self.l1_ratio = l1_ratio
        self.penalty_factor = penalty_factor
        self.bounds = bounds
        self.positive = positive
        self.standardize = standardize
        self.fit_intercept = fit_intercept
        self.accelerate = accelerate
        self.max_iter = max_iter
        self.tol = tol
        self.warm_start = warm_start
        self.verbose = verbose

    @make_fit_atomic
    def fit(self, X: Input, y: Input, sample_weight: Input = None, X_val: Input = None, y_val: Input = None) -> Self:
        """Fit the model.

        Parameters
        ----------
        X : array, sparse matrix, DataFrame or Dask collection of shape (n_samples, n_features)
        y : array-like of shape (n_samples,) or (n_samples, n_targets)
            Each column is an independent problem.
        sample_weight : array-like of shape (n_samples,), optional
            A sample of weight k is equivalent to k repeated samples.
        X_val, y_val : optional
            Validation data to evaluate in `history_`. It does not affect the fit.

        Returns
        -------
        self
        """
        dataset = read_dataset(X, y, sample_weight, classify=False, estimator=self)
        start = self._get_theta() if self.warm_start and hasattr(self, "coef_") else None
        solver_config = self._make_base_solver_config()
        if not self.accelerate:
            solver_config = solver_config.use_cyclic_lasso()
        problem = make_regression_problem(
            dataset.to_data(), self._make_model_config(), is_textbook=solver_config.is_textbook, start=start
        )
        callback = self._make_validation_callback(problem, X_val, y_val)
        self._solve(problem, self.lam, solver_config, dataset, callback)
        return self

    def _make_refit_problem(self, dataset: Dataset, solver_config: SolverConfig) -> tuple[Problem, SolverConfig]:
        data = dataset.to_data()
        problem = make_regression_problem(data, self._make_model_config(), self.coef_.size, start=self._get_theta())
        return problem, solver_config

    def _is_full_batch(self) -> bool:
        return bool(self.accelerate)

    def _get_convergence_advice(self) -> str:
        return " or tol" if self.accelerate else ", or use accelerate=True"
