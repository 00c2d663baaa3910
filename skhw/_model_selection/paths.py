"""Regularisation paths: each λ is warm-started from the solution at the next larger λ."""

from collections.abc import Sequence
from numbers import Integral
from typing import Any, NamedTuple

import numpy as np

from .._execution import threads
from .._fitting import grids
from .._fitting.factors import NeutralRule
from .._fitting.path import convert_path, solve_path
from .._fitting.problem import Problem
from .._fitting.reports import warn_about_path
from .._fitting.setup import make_classification_problem, make_regression_problem
from .._fitting.solver_config import SolverConfig
from .._losses import make_log_loss
from .._matrices.costs import check_array_size
from .._progress import ProgressBar
from .._solvers.history import Monitor
from .._typing import Array, Input
from .._validation.arrays import check_nonnegative_vector
from .._validation.dataset import Dataset, read_dataset
from .._validation.features import locate_input_errors
from .._validation.labels import Labels
from .._validation.layout import Layout
from .._validation.model_config import read_model_config
from .._validation.parameters import CONSTRAINTS, check_parameters


class _PathTuple(NamedTuple):
    lams: Array
    coefs: Array
    intercepts: Array


class RegularizationPath(_PathTuple):
    """The models along a path.

    Attributes
    ----------
    lams : ndarray of shape (n_lams,)
    coefs : ndarray of shape (n_lams, n_features)
        Of shape (n_lams, m, n_features) for m targets, or m > 2 classes.
    intercepts : ndarray of shape (n_lams,) or (n_lams, m)
    gaps : ndarray of shape (n_lams,)
        For each λ, a bound on the objective's distance above its optimum, relative to the optimum. It is the
        duality gap that `tol` is compared with. It is not an item of the tuple.
    scale : ndarray of shape (n_features,) or None
        The standard deviations, if the path has ``standardize=True``. It is not an item of the tuple.
    coef_names : ndarray of shape (n_features,)
        As an estimator's `coef_names_`. It is not an item of the tuple.

    Examples
    --------
    >>> from skhw import lasso_path
    >>> lams, coefs, intercepts = lasso_path([[0.0], [2.0]], [0.0, 4.0], lams=[8, 4, 0])
    >>> coefs.ravel().round(6), intercepts.round(6)
    (array([0., 1., 2.]), array([2., 1., 0.]))
    """

    gaps: Array | None = None
    scale: Array | None = None
    _columns: tuple[Any, ...] = ()  # the fields of a `Layout`
    _neutral_rules: tuple[Sequence[NeutralRule], ...] = (), ()  # at λ = 0, and at the other values

    @property
    def coef_names(self) -> Array:
        return self._layout.get_feature_names()

    @property
    def _layout(self) -> Layout:
        return Layout(*self._columns or (self.coefs.shape[-1], None, {}))


@locate_input_errors
def lambda_max(
    X: Input,
    y: Input,
    *,
    sample_weight: Input = None,
    l1_ratio: float = 1.0,
    penalty_factor: Input = None,
    bounds: Input = None,
    positive: bool = False,
    standardize: bool = False,
    fit_intercept: bool = True,
) -> float:
    """Compute the smallest λ at which all penalised coefficients of `CDLasso` are zero.

    With the defaults it is ``2 · max_j |Σ_i x_ij (y_i − ȳ)|``.

    Parameters
    ----------
    X : array, sparse matrix, DataFrame or Dask collection of shape (n_samples, n_features)
    y : array-like of shape (n_samples,) or (n_samples, n_targets)
    sample_weight : array-like of shape (n_samples,), optional
    l1_ratio, penalty_factor, bounds, positive, standardize, fit_intercept
        As in `CDLasso`. `l1_ratio` must be above 0.

    Returns
    -------
    float

    Examples
    --------
    >>> from skhw import lambda_max
    >>> round(lambda_max([[0.0], [2.0]], [0.0, 4.0]), 6)
    8.0
    """
    parameters = locals()
    check_parameters(parameters)
    if not l1_ratio:
        raise ValueError("l1_ratio must be above 0: no λ makes a ridge's coefficients exactly zero.")
    with threads.configure_fit(X):
        dataset = read_dataset(X, y, sample_weight, classify=False)
        data = dataset.to_data()
        model_config = read_model_config(parameters, dataset.layout)
        return grids.compute_lambda_max(make_regression_problem(data, model_config, n_lams=0))


@locate_input_errors
def lasso_path(
    X: Input,
    y: Input,
    lams: Input = 100,
    *,
    min_ratio: float | None = None,
    sample_weight: Input = None,
    l1_ratio: float = 1.0,
    penalty_factor: Input = None,
    bounds: Input = None,
    positive: bool = False,
    standardize: bool = False,
    fit_intercept: bool = True,
    max_iter: int = 1000,
    tol: float = 1e-6,
    verbose: bool = False,
) -> RegularizationPath:
    """Fit `CDLasso` at many values of λ, at little more than the cost of fitting the smallest.

    Parameters
    ----------
    X : array, sparse matrix, DataFrame or Dask collection of shape (n_samples, n_features)
    y : array-like of shape (n_samples,) or (n_samples, n_targets)
    lams : int or array-like, default=100
        The values of λ in any order, or the length of a geometric grid down from `lambda_max`.
    min_ratio : float, optional
        The grid's last value as a fraction of its first: 1e-3 by default. A pure ridge has no λ_max, and its
        grid is derived from the feature variances.
    sample_weight : array-like of shape (n_samples,), optional
    l1_ratio, penalty_factor, bounds, positive, standardize, fit_intercept, max_iter, tol
        As in `CDLasso`, for each λ. With ``tol=None``, only the smallest runs exactly `max_iter` iterations.
    verbose : bool, default=False
        Show a progress bar over the values of λ.

    Returns
    -------
    RegularizationPath

    Examples
    --------
    >>> from sklearn.datasets import load_diabetes
    >>> from skhw import lasso_path
    >>> path = lasso_path(*load_diabetes(return_X_y=True), lams=4)
    >>> (path.coefs != 0).sum(axis=1)
    array([ 0,  5,  8, 10])
    """
    parameters = locals()
    check_parameters(parameters)
    with threads.configure_fit(X):
        dataset = read_dataset(X, y, sample_weight, classify=False)
        data = dataset.to_data()
        model_config = read_model_config(parameters, dataset.layout)
        problem = make_regression_problem(data, model_config, count_lams(lams))
        lams = choose_lams(problem, lams, min_ratio)
        solver_config = SolverConfig(max_iter, tol)
        return _compute_path(
            "lasso_path", problem, lams, solver_config, dataset, verbose, is_single_output=dataset.y_ndim == 1
        )


@locate_input_errors
def logistic_path(
    X: Input,
    y: Input,
    lams: Input = 100,
    *,
    min_ratio: float | None = None,
    sample_weight: Input = None,
    class_weight: Input = None,
    l1_ratio: float = 0.0,
    penalty_factor: Input = None,
    bounds: Input = None,
    standardize: bool = False,
    fit_intercept: bool = True,
    max_iter: int = 1000,
    tol: float = 1e-6,
    verbose: bool = False,
) -> RegularizationPath:
    """Fit `NewtonLogistic` at many values of λ.

    Parameters
    ----------
    X : array, sparse matrix, DataFrame or Dask collection of shape (n_samples, n_features)
    y : array-like of shape (n_samples,)
        Labels of two classes or more. The coefficients follow their sorted order, and omit any class
        with zero weight.
    lams : int or array-like, default=100
        The values of λ in any order, or the length of a geometric grid. With an L1 term the grid starts
        where all penalised coefficients are zero.
    min_ratio : float, optional
        The grid's last value as a fraction of its first: 1e-3 by default with an L1 term. The grid of a pure
        ridge is derived from the feature variances.
    sample_weight : array-like of shape (n_samples,), optional
    class_weight, l1_ratio, penalty_factor, bounds, standardize, fit_intercept, max_iter, tol
        As in `NewtonLogistic`, for each λ. With ``tol=None``, only the smallest runs exactly `max_iter` iterations.
    verbose : bool, default=False
        Show a progress bar over the values of λ.

    Returns
    -------
    RegularizationPath

    Examples
    --------
    >>> from sklearn.datasets import load_breast_cancer
    >>> from skhw import logistic_path
    >>> path = logistic_path(*load_breast_cancer(return_X_y=True), lams=3, l1_ratio=1, standardize=True)
    >>> (path.coefs != 0).sum(axis=1)
    array([ 0,  9, 22])
    """
    parameters = locals()
    check_parameters(parameters)
    with threads.configure_fit(X):
        dataset = read_dataset(X, y, sample_weight, classify=True)
        labels = Labels.from_dataset(dataset, class_weight)
        n_classes = len(labels.classes) if labels.is_present is None else int(labels.is_present.sum())
        if n_classes < 2:
            raise ValueError("y needs two classes or more with non-zero weight, got one class.")
        data = dataset.to_data(labels.renumber_fitted_classes())
        model_config = read_model_config(parameters, dataset.layout, len(labels.classes))
        problem = make_classification_problem(data, make_log_loss(n_classes), model_config)
        count_lams(lams)  # validates `lams`
        lams = choose_lams(problem, lams, min_ratio)
        solver_config = SolverConfig(max_iter, tol)
        return _compute_path(
            "logistic_path", problem, lams, solver_config, dataset, verbose, is_single_output=n_classes == 2
        )


def count_lams(lams: Input) -> int:
    """Validate `lams`, a count or a sequence, and return the number of values."""
    if isinstance(lams, Integral):
        CONSTRAINTS["batch_size"]._replace(expected="a count ≥ 1 or a sequence of values").check("lams", lams)
        return int(lams)
    count = len(check_nonnegative_vector(lams, "lams"))
    if not count:
        raise ValueError("lams must hold at least one value.")
    return count


def choose_lams(problem: Problem, lams: Input, min_ratio: float | None) -> Array:
    """Return the default geometric grid if `lams` is a count, and otherwise its values. `lams` is validated."""
    count = int(lams) if isinstance(lams, Integral) else len(lams)
    n_outputs = sum(map(len, problem.starts))
    check_array_size((count, n_outputs, problem.coordinates.n_features), "λs by scores by features", "Use fewer lams.")
    return (
        grids.make_grid(problem, count, min_ratio) if isinstance(lams, Integral) else np.array(lams, dtype=np.float64)
    )


def _compute_path(
    caller_name: str,
    problem: Problem,
    lams: Array,
    solver_config: SolverConfig,
    dataset: Dataset,
    verbose: bool,
    is_single_output: bool,
) -> RegularizationPath:
    if verbose:
        with ProgressBar(desc=caller_name, total=len(lams) * len(problem.objectives), unit="λ") as progress_bar:
            path = solve_path(problem, lams, solver_config._replace(monitor=Monitor(progress_bar)))
            progress_bar.finish(path.gaps.max())
    else:
        path = solve_path(problem, lams, solver_config)
    warn_about_path(caller_name, problem, path, solver_config, dataset.layout.describe_feature)
    thetas, gaps = convert_path(problem, lams, path, dataset.dtype)
    if is_single_output:
        thetas = thetas[:, 0]
    to_device = dataset.backend.to_device
    result = RegularizationPath(lams, to_device(thetas[..., :-1]), to_device(thetas[..., -1].copy()))
    result.gaps = gaps
    result.scale = None if problem.scale is None else to_device(problem.user_scale)
    result._columns = dataset.layout.n_columns, dataset.layout.names, dataset.layout.levels
    result._neutral_rules = problem.list_neutral_rules(0.0), problem.list_neutral_rules(1.0)
    return result
