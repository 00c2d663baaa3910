"""Ill-conditioned random problems, each reproducible from a `ProblemSpec`."""

import warnings
from dataclasses import dataclass

import numpy as np
from adapters import ONE_HOT, SEARCHES, TEXTBOOK_LASSO, EstimatorAdapter
from hypothesis import strategies as st
from scipy import sparse
from sklearn.exceptions import ConvergenceWarning

import skhw

STORAGES = {"C": np.ascontiguousarray, "F": np.asfortranarray, "csr": sparse.csr_array, "csc": sparse.csc_matrix}


COMPLETE_SEPARATION = "complete separation"  # recorded beside the warning categories
CONVERGENCE_WARNING_FLAGS = []  # whether each fit so far warned that it had not converged


@dataclass(frozen=True)
class ProblemSpec:
    """The parameters that reproduce a generated problem."""

    seed: int
    n_rows: int
    n_columns: int
    n_outputs: int
    density: float
    columns: str
    decades: int
    offset: float
    noise: float
    weights: str
    storage: str
    dtype: str
    strength: float
    l1_ratio: float
    factors: str
    standardize: bool
    fit_intercept: bool
    positive: bool


def sample_from(*values):
    return st.sampled_from(values)


CHOICES = {
    "n_rows": (30, 2, 3, 5, 12, 20, 60, 150),
    "n_columns": (3, 1, 2, 5, 8, 15, 40),
    "n_outputs": (1, 1, 2, 3),
    "density": (1.0, 0.5, 0.15),
    "columns": ("independent", "correlated", "low rank", "counts", "degenerate", "heavy tails", "powers", "outlier"),
    "decades": (0, 1, 4),
    "offset": (0.0, 0.0, 3.0, 1e5),
    "noise": (1.0, 0.1, 0.0, 5.0),
    "weights": ("none", "counts", "uneven"),
    "storage": tuple(STORAGES),
    "dtype": ("float64", "float64", "float32"),
    "strength": (0.1, 0.0, 1e-5, 1e-3, 1e-2, 3.0),
    "l1_ratio": (0.0, 1.0, 0.5),
    "factors": ("none", "uneven", "some zero"),
    "standardize": (False, True),
    "fit_intercept": (True, True, False),
    "positive": (False, False, True),
}
problem_specs = st.builds(
    ProblemSpec, seed=st.integers(0, 2**16), **{name: sample_from(*values) for name, values in CHOICES.items()}
)


def make_features(spec, rng):
    shape = spec.n_rows, spec.n_columns
    X = rng.normal(size=shape)
    if spec.columns == "correlated":
        X = 0.1 * X + rng.normal(size=(len(X), 1))
    elif spec.columns == "counts":
        X = 1.0 * rng.poisson(1, shape)
    elif spec.columns == "heavy tails":
        X = rng.standard_t(1.5, shape)
    elif spec.columns == "low rank":  # of integers, so that rounding to float32 keeps the rank
        X = 1.0 * rng.integers(-2, 3, (len(X), 2)) @ rng.integers(-2, 3, (2, spec.n_columns))
    X *= rng.random(shape) < spec.density
    if spec.columns == "degenerate":
        for j in range(1, spec.n_columns, 2):
            X[:, j] = [X[:, 0], 0, 0.7][rng.integers(3)]
    return X


@dataclass(frozen=True)
class Case:
    adapter: EstimatorAdapter
    X: np.ndarray
    y: np.ndarray
    weights: np.ndarray | None
    storage: str
    options: dict

    @classmethod
    def from_spec(cls, adapter, spec):
        rng = np.random.default_rng(spec.seed)
        n = spec.n_rows
        d = spec.n_columns
        X = make_features(spec, rng)
        n_outputs = spec.n_outputs + (not adapter.is_regression)
        y = X @ rng.normal(size=(d, n_outputs)) / d**0.5 + spec.noise * rng.normal(size=(n, n_outputs))
        if spec.columns == "powers":  # y is nonlinear in the year, so the fit needs the nearly dependent powers
            years = 2000 + np.round(5 * np.arctan(X[:, :1]))
            X[:, :3] = years ** np.arange(1, 4)[:d]
            y = y + np.cos(years / 3 + np.arange(n_outputs))
        elif spec.columns == "outlier":
            X[-1, 0] = 1e7
        if not adapter.is_regression:
            y = np.append([0, 1], y[2:].argmax(axis=1))
        elif n_outputs == 1:
            y = y[:, 0]
        X = (X + spec.offset * rng.integers(-1, 2, d)) * 2.0 ** (3 * rng.integers(-spec.decades, spec.decades + 1, d))
        weights = {
            "none": None,
            "counts": np.append([1, 2], rng.integers(0, 5, n - 2)),
            "uneven": 10 ** rng.uniform(-2, 2, n),
        }
        if spec.weights == "counts" and not adapter.is_regression:  # a class without weight is no part of the fit
            y = np.where(np.isin(y, y[weights["counts"] > 0]), y, 0)
        factors = {"none": None, "uneven": 10 ** rng.uniform(-1, 1, d), "some zero": 1.0 * (rng.random(d) < 0.7)}
        options = vars(spec) | {"penalty_factor": factors[spec.factors]}
        names = ("l1_ratio", "penalty_factor", "standardize", "fit_intercept", "positive")
        options = {name: options[name] for name in names if adapter.accepts_parameter(name)}
        options["lam"] = spec.strength * (n if adapter.is_regression else 1)
        if not (spec.strength or adapter.is_regression or adapter.accepts_parameter("lams")):
            options.pop("l1_ratio", None)  # it would have no effect, and warn
        if adapter is TEXTBOOK_LASSO:  # it would spend long on examples that end in a warning
            options["max_iter"] = 100
        if adapter is ONE_HOT and len(np.unique(y[weights["counts"] > 0])) == 2:
            options["fit_intercept"] = True  # or the difference in coef_ does not determine the two rows
        if adapter in SEARCHES:
            options["cv"] = [(np.arange(n), np.arange(n))]
        return cls(adapter, X.astype(spec.dtype), y, weights[spec.weights], spec.storage, options)

    @property
    def stored(self):
        return STORAGES[self.storage](self.X)

    def make_reference(self, **options):
        return self.adapter.make_reference(self.X, self.y, self.weights, **self.options | options)

    def fit(self):
        return fit_unless_warned(lambda: self.adapter.fit(self.stored, self.y, self.weights, **self.options))

    def assert_equal_objectives(self, fit, other):
        """The optimum need not be unique, so models are compared by their objectives."""
        if fit and other:
            reference = self.make_reference()
            low, high = sorted(
                reference.compute_value(*self.adapter.get_coefficients(result)) for result in (fit, other)
            )
            assert high - low <= reference.compute_tolerance(high, self.adapter.tol, self.X.dtype), (
                f"{high} is {1 - low / high:.1e} above {low}"
            )


def fit_and_record_warnings(fit):
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always", ConvergenceWarning)
        warnings.simplefilter("always", skhw.SeparationWarning)
        result = fit()
    assert np.isfinite(result.theta).all()
    categories = {warning.category for warning in caught}
    if any("The classes" in str(warning.message) for warning in caught):
        categories.add(COMPLETE_SEPARATION)
    return result, categories


def fit_unless_warned(fit):
    """Return None after a `ConvergenceWarning`, or under complete separation, where a relative gap is undefined."""
    result, categories = fit_and_record_warnings(fit)
    CONVERGENCE_WARNING_FLAGS.append(ConvergenceWarning in categories)
    is_unbounded = COMPLETE_SEPARATION in categories
    return None if ConvergenceWarning in categories or is_unbounded else result
