"""A common interface to every estimator, path function and search, so that one test can run on all of them."""

import inspect
from dataclasses import dataclass, field
from typing import Any, NamedTuple

import numpy as np
import pytest
from reference_solver import ReferenceSolver
from scipy import sparse

import skhw


class FitResult(NamedTuple):
    """The coefficients of a fitted estimator, or of the last λ of a path."""

    coef: np.ndarray
    intercept: np.ndarray
    lam: float
    result: Any

    @property
    def theta(self):
        return np.column_stack([np.atleast_2d(self.coef), np.atleast_1d(self.intercept)])


@dataclass(frozen=True)
class EstimatorAdapter:
    factory: Any
    defaults: dict = field(default_factory=dict)

    def __repr__(self):
        return "-".join([self.factory.__name__, *(f"{value}" for value in self.defaults.values())])

    @property
    def is_regression(self):
        return "lasso" in self.factory.__name__.lower()

    @property
    def is_estimator(self):
        return inspect.isclass(self.factory)

    @property
    def tol(self):
        return self.resolve_settings({})["tol"]

    def accepts_parameter(self, name):
        is_plain_ridge = self.defaults.get("solver") in ("gd", "sgd")
        if is_plain_ridge and name in ("l1_ratio", "penalty_factor", "standardize"):
            return False
        return name in self.resolve_settings({}) and (name, self.defaults.get("solver")) != ("l1_ratio", "exact")

    def resolve_settings(self, options):
        parameters = inspect.signature(self.factory).parameters
        return {name: parameter.default for name, parameter in parameters.items()} | self.defaults | options

    def build_arguments(self, options):
        """Return the factory's keyword arguments. `lam` becomes `lams=[lam]` for a path or a search."""
        options = self.defaults | ({"random_state": 0} if self.accepts_parameter("random_state") else {}) | options
        if "lam" in options and self.accepts_parameter("lams"):
            options["lams"] = [options.pop("lam")]
        return options

    def make_estimator(self, **options):
        return self.factory(**self.build_arguments(options))

    def fit(self, X, y, sample_weight=None, **options):
        if not self.is_estimator:
            path = self.factory(X, y, sample_weight=sample_weight, **self.build_arguments(options))
            return FitResult(path.coefs[-1], path.intercepts[-1], path.lams[-1], path)
        return to_fit_result(self.make_estimator(**options).fit(X, y, sample_weight))

    def make_reference(self, X, y, sample_weight=None, **options):
        settings = self.resolve_settings(options)
        loss = "sum_of_squares" if self.is_regression else settings.get("loss", "log_loss")
        names = ("lam", "l1_ratio", "penalty_factor", "standardize", "fit_intercept", "positive")
        model = {name: settings[name] for name in names if name in settings}
        return ReferenceSolver(
            X, y, loss, sample_weight, **model, n_outputs=2 if self.factory is skhw.SoftmaxRegression else None
        )

    def get_coefficients(self, fit):
        """Return the coefficients and intercepts in the parametrisation of the objective.

        A two-class softmax reports the difference of its two rows, and an even split minimises any penalty.
        """
        if self.factory is not skhw.SoftmaxRegression or len(fit.coef) > 1:
            return fit.coef, fit.intercept
        halves = np.array([-0.5, 0.5], fit.coef.dtype)
        intercept_offset = 0.5 * (fit.result.loss == "squared_error" and fit.result.fit_intercept)
        return halves[:, None] * fit.coef, halves * fit.intercept + intercept_offset

    def assert_optimal(self, X, y, sample_weight=None, stored=None, **options):
        """Fit `stored`, which is X in any storage, and compare the result with the reference solver's."""
        fit = self.fit(X if stored is None else stored, y, sample_weight, **options)
        self.make_reference(X, y, sample_weight, **options | {"lam": fit.lam}).assert_optimal(
            *self.get_coefficients(fit), self.tol
        )
        return fit


class IterationSearchAdapter(EstimatorAdapter):
    """Passes the options to the wrapped estimator."""

    def __repr__(self):
        return "IterationSearchCV"

    def make_estimator(self, cv=3, **options):
        return skhw.IterationSearchCV(super().make_estimator(**options), cv=cv)


def to_fit_result(estimator):
    model = getattr(estimator, "best_estimator_", estimator)
    return FitResult(model.coef_, model.intercept_, model.lam_ if hasattr(model, "lam_") else model.lam, estimator)


LASSO = EstimatorAdapter(skhw.CDLasso)
TEXTBOOK_LASSO = EstimatorAdapter(skhw.CDLasso, {"accelerate": False})
LASSO_PATH = EstimatorAdapter(skhw.lasso_path)
LASSO_CV = EstimatorAdapter(skhw.CDLassoCV)
NEWTON = EstimatorAdapter(skhw.NewtonLogistic)
EXACT_NEWTON = EstimatorAdapter(skhw.NewtonLogistic, {"solver": "exact"})
LOGISTIC_PATH = EstimatorAdapter(skhw.logistic_path)
LOGISTIC_CV = EstimatorAdapter(skhw.NewtonLogisticCV)
HILL_CLIMB = EstimatorAdapter(skhw.HillClimbLogistic)
SGD = EstimatorAdapter(skhw.SGDLogistic)
SOFTMAX = EstimatorAdapter(skhw.SoftmaxRegression)
ONE_HOT = EstimatorAdapter(skhw.SoftmaxRegression, {"loss": "squared_error"})
SOFTMAX_GD = EstimatorAdapter(skhw.SoftmaxRegression, {"solver": "gd"})
SOFTMAX_SGD = EstimatorAdapter(skhw.SoftmaxRegression, {"solver": "sgd"})
ITERATION_SEARCH = IterationSearchAdapter(skhw.HillClimbLogistic, {"max_iter": 6})

REGRESSORS = [LASSO, TEXTBOOK_LASSO, LASSO_PATH, LASSO_CV]
LOG_LOSS_CLASSIFIERS = [
    NEWTON,
    EXACT_NEWTON,
    LOGISTIC_PATH,
    LOGISTIC_CV,
    HILL_CLIMB,
    SGD,
    SOFTMAX,
    SOFTMAX_GD,
    SOFTMAX_SGD,
]
OPTIMISERS = [*REGRESSORS, *LOG_LOSS_CLASSIFIERS, ONE_HOT]
CLASSIFIERS = [*LOG_LOSS_CLASSIFIERS, ONE_HOT, ITERATION_SEARCH]
ALL_ESTIMATORS_AND_PATHS = REGRESSORS + CLASSIFIERS
ESTIMATORS = [adapter for adapter in ALL_ESTIMATORS_AND_PATHS if adapter.is_estimator]
SEARCHES = [LASSO_CV, LOGISTIC_CV, ITERATION_SEARCH]
STOCHASTIC = [SGD, SOFTMAX_SGD]
ACCELERATED = [adapter for adapter in OPTIMISERS if adapter is not TEXTBOOK_LASSO]

parametrize_storages = pytest.mark.parametrize("to_storage", [np.asarray, sparse.csr_array], ids=["dense", "sparse"])


def parametrize_estimators(adapters):
    return pytest.mark.parametrize("adapter", adapters, ids=repr)


def make_targets(adapter, X, rng, n_classes=2):
    """Return noisy targets or labels that depend on the first three columns."""
    signal = X[:, :3].sum(axis=1)
    y = (signal - signal.mean()) / signal.std() + 1.5 * rng.normal(size=len(X))
    return y if adapter.is_regression else y.argsort().argsort() * n_classes // len(y)


def make_dataset(adapter, n_rows=100, n_columns=5, n_classes=2):
    rng = np.random.default_rng(0)
    X = rng.normal(size=(n_rows, n_columns))
    return X, make_targets(adapter, X, rng, n_classes)


def assert_same_coefficients(fit, other, atol=1e-7):
    np.testing.assert_allclose(fit.theta, other.theta, rtol=0, atol=atol)
