"""Statistical inference for unpenalised models: Wald tests, likelihood-ratio tests and information criteria."""

import copy
from dataclasses import replace
from typing import Any, Literal

import numpy as np
import pandas as pd

from .._fitting.problem import DEFAULT_TOL, Problem, ValidationCallback
from .._fitting.solution import Solution
from .._fitting.solver_config import SolverConfig
from .._inference import (
    LikelihoodStatistics,
    StandardErrors,
    build_wald_table,
    compute_ratio_tests,
    is_inference_cheap,
    warn_about_untested,
)
from .._matrices.costs import MAX_FACTOR_ORDER, check_matrix_size
from .._typing import Array, Input
from .._validation.dataset import Dataset, read_dataset
from .._validation.layout import Layout
from .._validation.parameters import check_parameters
from .base import LinearModel, run_on_host
from .classifier import LinearClassifier


class InferenceMixin(LinearModel):
    _no_summary: str  # the reason that summary() is invalid, or "" if it is valid
    _errors: tuple[Any, ...] | None  # the fields of `StandardErrors`, if the fit computed them
    _evidence: tuple[Any, ...] | None  # the fields of `LikelihoodStatistics`, if the objective is a likelihood
    _reference_class: int  # the index, among the fitted classes, of the one that `_errors` compares with

    @property
    def log_likelihood_(self) -> float:
        """The training log-likelihood of an unpenalised fit, with `sample_weight` as frequency weights."""
        return self._get_likelihood().log_likelihood

    @property
    def aic_(self) -> float:
        """2k − 2 `log_likelihood_`, where k is the number of identifiable parameters."""
        return self._get_criterion_likelihood().aic

    @property
    def bic_(self) -> float:
        """k log n − 2 `log_likelihood_`, where n is the total weight."""
        return self._get_criterion_likelihood().bic

    @run_on_host
    def summary(
        self,
        X: Input = None,
        y: Input = None,
        sample_weight: Input = None,
        *,
        covariance: Literal["auto", "model", "robust"] = "auto",
        groups: Input = None,
        level: float = 0.95,
        odds_ratios: bool = False,
        reference_class: Any = None,
    ) -> pd.DataFrame:
        """Compute the standard errors, Wald tests and confidence intervals of an unpenalised fit.

        Dependent and separating columns get NaN, and a warning names them.

        Parameters
        ----------
        X, y, sample_weight : optional
            The training data again. Robust errors need it, and so does a fit with ``accelerate=False``, or one
            with over 50 parameters that has fewer rows than parameters or rows × parameters² above 10⁹.
        covariance : {"auto", "model", "robust"}, default="auto"
            "model" assumes a correctly specified model and frequency weights. "robust" is the sandwich estimator
            HC0, and assumes sampling weights. "auto" is "robust" if `groups` is given or `sample_weight` has
            non-integer values, and refuses whole weights other than 0 and 1, which could be of either kind. It also
            lowers the degrees of freedom of a robust test that rests on few samples or clusters.
        groups : array-like of shape (n_samples,), optional
            The cluster label of each sample. Samples within a cluster may be correlated.
        level : float, default=0.95
            The confidence level of the intervals.
        odds_ratios : bool, default=False
            Add the column ``odds_ratio``, and give the intervals on its scale.
        reference_class : optional
            The class that the others are compared with. By default it is the first category of a categorical y, or
            else ``classes_[0]``. With more than two classes, any other needs the training data.

        Returns
        -------
        DataFrame
            Columns ``coef``, ``std_err``, ``z`` (``t`` for least squares), ``p_value``, ``ci_lower`` and
            ``ci_upper``, and one row for each parameter, intercept first. A column ``note`` marks any reference
            levels, fixed coefficients and lowered degrees of freedom. With more than two classes, the rows are indexed
            by class and term. `attrs` has ``covariance``, ``n_clusters``, ``level``,
            ``class`` and ``reference_class``.

        Examples
        --------
        >>> from skhw import NewtonLogistic
        >>> model = NewtonLogistic().fit([[0], [1], [2], [3], [4], [5]], [0, 0, 1, 0, 1, 1])
        >>> model.summary()[["coef", "std_err", "p_value"]].round(2)
        1 vs 0, model-based  coef  std_err  p_value
        intercept           -3.04     2.55     0.23
        x0                   1.21     0.91     0.18
        """
        check_parameters({"covariance": covariance, "level": level, "odds_ratios": odds_ratios})
        likelihood = self._check_inference_valid("summary()")
        classes = self._get_fitted_classes() if isinstance(self, LinearClassifier) else None
        if odds_ratios and classes is None:
            raise ValueError("odds_ratios=True is for classifiers. Least squares has no odds.")
        if groups is not None and covariance == "model":
            raise ValueError("groups clusters the robust covariance. Omit it for covariance='model'.")
        if (
            covariance == "auto"
            and groups is None
            and likelihood.has_integer_weights
            and not likelihood.has_unit_weights
        ):
            raise ValueError(
                "sample_weight has whole numbers, which could be of two kinds. If each counts identical rows, pass "
                "covariance='model'. For sampling weights, as in a survey, pass the data and covariance='robust'."
            )
        reference = self._find_reference_class(classes, reference_class)
        has_sampling_weights = covariance == "auto" and not likelihood.has_integer_weights
        is_clustered = groups is not None
        is_robust = has_sampling_weights or covariance == "robust" or is_clustered
        is_stored = not is_robust and (reference == self._reference_class or len(self._get_fitted_theta()) == 1)
        if X is None and y is None and sample_weight is None and is_stored and self._errors is not None:
            theta = self._get_fitted_theta()
            errors = StandardErrors(*self._errors)
        else:
            subject = "Robust errors need" if is_robust else "summary() needs"
            if has_sampling_weights and not is_clustered:
                subject = "Weights that are not whole numbers get robust errors, unless covariance='model'. Those need"
            problem, _, solution = self._refit_for_inference(subject, X, y, sample_weight, groups)
            theta = solution.theta
            errors = StandardErrors.from_solution(problem, solution, reference, is_robust, is_clustered)
        if not errors.degrees_of_freedom > 0:
            raise ValueError("summary() needs more samples, or more total weight, than there are parameters.")
        if covariance != "auto":
            errors = errors._replace(effective_counts=None)
        warn_about_untested(errors, Layout.from_estimator(self).describe_feature)
        notes = self._build_notes()
        table = build_wald_table(theta, errors, self.coef_names_, notes, classes, reference, level, odds_ratios)
        return _annotate_summary(table, classes, reference, is_robust, errors.n_clusters, level)

    @run_on_host
    def likelihood_ratio_tests(
        self, X: Input, y: Input, sample_weight: Input = None, *, frequency_weights: bool = False
    ) -> pd.DataFrame:
        """Test each column of X by refitting without it. A factor's levels are tested together.

        The tests assume a correctly specified model and independent samples.

        Parameters
        ----------
        X, y, sample_weight
            The training data again.
        frequency_weights : bool, default=False
            Confirm that each weight counts identical rows. Otherwise weights other than 0 and 1 are refused.

        Returns
        -------
        DataFrame
            Columns ``df``, ``statistic`` and ``p_value``, and one row for each column of X. A column that is fixed,
            or collinear with the others, has 0 degrees of freedom and no test. A column ``note`` marks any p-values
            that are corrected for a small sample.

        Examples
        --------
        >>> from skhw import NewtonLogistic
        >>> X, y = [[0], [1], [2], [3], [4], [5]], [0, 0, 1, 0, 1, 1]
        >>> NewtonLogistic().fit(X, y).likelihood_ratio_tests(X, y).round(2)
            df  statistic  p_value       note
        x0   1       3.36     0.09  corrected
        """
        check_parameters({"frequency_weights": frequency_weights})
        likelihood = self._check_inference_valid("likelihood_ratio_tests()")
        if not ((likelihood.has_unit_weights and likelihood.has_integer_weights) or frequency_weights):
            raise ValueError(
                "Likelihood-ratio tests hold only if each sample_weight counts identical rows. If so, pass "
                "frequency_weights=True. For survey or other sampling weights, use summary with covariance='robust'."
            )
        problem, solver_config, solution = self._refit_for_inference("The tests need", X, y, sample_weight)
        refitted = LikelihoodStatistics.from_solution(problem, solution)
        if solution.objective.is_quadratic and not refitted.weight > refitted.n_parameters:
            raise ValueError(
                "likelihood_ratio_tests() needs more samples, or more total weight, than there are parameters."
            )
        layout = Layout.from_estimator(self)
        column_features = [layout.get_features(column) for column in range(layout.n_columns)]
        column_names = [layout.get_column_name(column) for column in range(layout.n_columns)]
        return compute_ratio_tests(problem, solver_config, solution, column_features).set_axis(column_names)

    def _solve(
        self,
        problem: Problem,
        lam: float,
        solver_config: SolverConfig,
        dataset: Dataset,
        callback: ValidationCallback | None = None,
    ) -> Solution:
        self._no_summary = self._diagnose_problem(problem, lam)
        self._errors = None
        self._evidence = None
        self._reference_class = self._select_reference_class(dataset)
        if self._no_summary:
            return super()._solve(problem, lam, solver_config, dataset, callback)
        should_refine = solver_config.refines or (is_inference_cheap(problem) and not solver_config.is_textbook)
        solution = super()._solve(problem, lam, solver_config._replace(refines=should_refine), dataset, callback)
        likelihood = LikelihoodStatistics.from_solution(problem, solution)
        has_integer_weights, has_unit_weights = dataset.describe_weights()
        self._evidence = tuple(
            likelihood._replace(has_integer_weights=has_integer_weights, has_unit_weights=has_unit_weights)
        )
        self._no_summary = _diagnose_solution(solution)
        if should_refine and not self._no_summary:
            self._errors = tuple(StandardErrors.from_solution(problem, solution, self._reference_class))
        return solution

    def _diagnose_problem(self, problem: Problem, lam: float) -> str:
        """Return the reason that likelihood inference is invalid for `problem`, or "" if it is valid."""
        penalty = problem.objectives[0].penalty
        is_present = getattr(self, "_is_present", None)
        if is_present is not None and is_present.sum() == 1:
            return "only one class has weight."
        if lam and not penalty.is_zero:
            return "a penalty biases the coefficients, which invalidates the tests. Fit with lam=0."
        if penalty.is_bounded:
            return "an estimate near a bound is not normally distributed. Fit without bounds."
        if getattr(self, "class_weight", None) is not None:
            return "with class_weight the objective is not a likelihood. Fit without it."
        if len(problem.objectives) > 1:
            return "y has several targets. Fit one at a time."
        return ""

    def _get_likelihood(self) -> LikelihoodStatistics:
        self._check_fitted()
        if self._evidence is None or np.isnan(self._evidence[0]):
            raise AttributeError(f"This fit has no likelihood: {self._no_summary or 'it is from release 0.1.0.'}")
        return LikelihoodStatistics(*self._evidence)

    def _get_criterion_likelihood(self) -> LikelihoodStatistics:
        likelihood = self._get_likelihood()
        if not likelihood.has_integer_weights:
            raise AttributeError("This fit has no information criteria: its sample_weight does not count rows.")
        if np.isnan(likelihood.n_parameters):
            raise AttributeError("This fit has no information criteria: it is too large for the rank of X to be known.")
        return likelihood

    def _select_reference_class(self, dataset: Dataset) -> int:
        """Return the index of the first category of y that is a fitted class."""
        if dataset.categories is None or not isinstance(self, LinearClassifier):
            return 0
        classes = self._get_fitted_classes().tolist()
        return next((classes.index(category) for category in dataset.categories if category in classes), 0)

    def _find_reference_class(self, classes: Array | None, label: Any) -> int:
        if label is None:
            return self._reference_class
        if classes is None or label not in classes.tolist():
            raise ValueError(f"reference_class must be one of the classes, {classes}, got {label!r}.")
        return classes.tolist().index(label)

    def _check_inference_valid(self, caller_name: str) -> LikelihoodStatistics:
        if self._no_summary or self._evidence is None:
            raise ValueError(f"{caller_name} is not valid for this fit: {self._no_summary}")
        parameter_count = max(len(self._get_fitted_theta()) - 1, 1) * (self.coef_.shape[-1] + 1)
        advice = "Select fewer features first, as l1_ratio=1 does."
        check_matrix_size(parameter_count, caller_name, advice, MAX_FACTOR_ORDER)
        return LikelihoodStatistics(*self._evidence)

    def _refit_for_inference(
        self, subject: str, X: Input, y: Input, sample_weight: Input, groups: Input = None
    ) -> tuple[Problem, SolverConfig, Solution]:
        """Check that the input is the training data, and refine the fitted θ to machine precision on it.

        `subject` is the start of the error message for missing data, such as "summary() needs".
        """
        if X is None or y is None:
            raise ValueError(
                f"{subject} the training data, which the model does not store. Pass it again, as in summary(X, y)."
            )
        classify = isinstance(self, LinearClassifier)
        dataset = read_dataset(X, y, sample_weight, classify, estimator=self, reset=False, groups=groups)
        unpenalized = copy.copy(self)
        unpenalized.lam = 0.0  # it may have been changed since the fit
        solver_config = SolverConfig(max_iter=100, tol=DEFAULT_TOL, keeps_rows=True)
        problem, solver_config = unpenalized._make_refit_problem(dataset, solver_config)

        objective = problem.objectives[0]
        likelihood = LikelihoodStatistics(*self._evidence or ())
        loss = objective.compute_mean_loss(problem.coordinates.encode(self._get_fitted_theta()))
        # The relative term covers float32 coefficients, which can increase the loss by half of DEFAULT_TOL. The
        # absolute term covers a perfect fit, whose loss is only rounding error.
        loss_tolerance = 2 * DEFAULT_TOL * loss + DEFAULT_TOL**1.5 * objective.null_loss
        loss_matches = abs(loss - likelihood.loss / problem.objective_scale) <= loss_tolerance
        weight_differs = abs(objective.data.weight - likelihood.weight) > DEFAULT_TOL * likelihood.weight
        if weight_differs or not loss_matches:
            raise ValueError("X, y and sample_weight must be the data that the model was fitted on.")

        solver_config = solver_config._replace(refines=True)
        solution = replace(problem, may_restart=False).fit(0.0, solver_config)  # the initial θ was validated above
        if reason := _diagnose_solution(solution):
            raise ValueError(f"This fit has no valid tests: {reason}")
        return problem, solver_config, solution

    def _build_notes(self) -> Array:
        """Return "fixed", "reference" or "" for each feature."""
        model_config = self._make_model_config()
        notes = np.full(self.coef_.shape[-1], "", dtype=object)
        if model_config.bounds is not None:
            notes[model_config.bounds[0] == model_config.bounds[1]] = "fixed"
        for factor in model_config.factors[not model_config.fit_intercept :]:
            notes[factor.features.start] = "reference"
        return notes

    def _get_fitted_theta(self) -> Array:
        """Return θ without any absent classes."""
        return self._get_theta()

    def _make_refit_problem(self, dataset: Dataset, solver_config: SolverConfig) -> tuple[Problem, SolverConfig]:
        """Return the problem warm-started at the fitted θ, and `solver_config` with the solver for it."""
        raise NotImplementedError


def _diagnose_solution(solution: Solution) -> str:
    """Return the reason that tests are invalid at `solution`, or "" if they are valid."""
    if solution.is_complete_separation:
        return "the classes are separated, so no estimate exists. Use fewer features, or firth=True for two classes."
    objective = solution.objective
    if objective.is_quadratic and solution.outcome.point:
        rounding_error = 100 * objective.estimate_rounding_errors(solution.outcome.point).prediction
        if solution.outcome.loss <= rounding_error**2:
            return "it fits y exactly, so no variance is left to test against. It needs more samples than parameters."
    if solution.gap > DEFAULT_TOL:
        return "it has not converged. Use the default tol and a larger max_iter."
    return ""


def _annotate_summary(
    table: pd.DataFrame, classes: Array | None, reference: int, is_robust: bool, n_clusters: int, level: float
) -> pd.DataFrame:
    """Set `table.attrs`, and a short form of it as the name of the column axis, which pandas prints."""
    table.attrs = {"covariance": "robust" if is_robust else "model", "n_clusters": n_clusters or None, "level": level}
    label = "robust" if is_robust else "model-based"
    if n_clusters:
        label = f"{n_clusters:,} clusters"
    if classes is not None:
        other_classes = classes.tolist()
        reference_class = other_classes.pop(reference)
        is_binary = len(other_classes) == 1
        table.attrs["class"] = other_classes[0] if is_binary else other_classes
        table.attrs["reference_class"] = reference_class
        label = f"{other_classes[0] if is_binary else 'each'} vs {reference_class}, {label}"
    table.columns.name = label
    return table
