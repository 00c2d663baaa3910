"""Selection of λ: a warm-started regularisation path on each fold, then a refit on all samples."""

import copy
import math
from collections.abc import Callable
from functools import partial
from numbers import Integral
from typing import Any, NamedTuple, Self

import numpy as np
from sklearn.base import is_classifier
from sklearn.utils.metadata_routing import MetadataRouter

from .._estimators.base import LinearModel, make_fit_atomic
from .._fitting import grids
from .._fitting.model_config import ModelConfig
from .._fitting.path import compute_unexplained_ratios, solve_path
from .._fitting.problem import Problem
from .._fitting.reports import warn_about_path
from .._fitting.solver_config import SolverConfig
from .._objective.statistics import Statistics
from .._typing import Array, Input
from .._validation.dataset import read_local_dataset
from .._validation.local_dataset import LocalDataset
from .._validation.parameters import check_l1_ratios
from .curves import ValidationCurve
from .folds import Fold, build_metadata_router, make_folds, run_folds
from .paths import choose_lams, count_lams


class FoldProblem(NamedTuple):
    problem: Problem  # on the training set
    lam_factor: float = 1.0  # converts a λ for all samples to the equivalent λ for the fold
    test_statistics: Statistics | None = None  # of least squares, if they are known


ProblemFactory = Callable[[ModelConfig], FoldProblem]


class LamSearch(LinearModel):
    _searched_parameters = ("l1_ratio",)

    @make_fit_atomic
    def fit(self, X: Input, y: Input, sample_weight: Input = None, **params: Any) -> Self:
        """Choose λ, and refit on all samples with it.

        Parameters
        ----------
        X : array, sparse matrix or DataFrame of shape (n_samples, n_features)
        y : array-like of shape (n_samples,)
        sample_weight : array-like of shape (n_samples,), optional
            Weights both the fits and the scores.
        **params
            ``groups`` for the splitter. With metadata routing, whatever the splitter and the scorer request.

        Returns
        -------
        self
        """
        dataset = read_local_dataset(X, y, sample_weight, is_classifier(self), self, groups=params.get("groups"))
        count_lams(self.lams)  # validates `lams`
        l1_ratios = check_l1_ratios(self.l1_ratio)
        folds = make_folds(self, (X, y), dataset, sample_weight, params)
        if self.rule == "1se" and len(folds) < 2:
            raise ValueError("rule='1se' needs two folds or more: one score has no standard error.")
        make_full_problem, fold_factories = self._make_problem_factories(dataset, folds)
        model_configs = [self._read_model_config(vars(self) | {"l1_ratio": l1_ratio}) for l1_ratio in l1_ratios]
        full_problems = [make_full_problem(model_config) for model_config in model_configs]

        lam_grids = []
        curves = []
        for model_config, full_problem in zip(model_configs, full_problems, strict=True):
            lam_grid, curve = self._search_grid(model_config, full_problem, dataset, folds, fold_factories)
            lam_grids.append(lam_grid)
            curves.append(curve)
        lams = np.concatenate(lam_grids)
        curve = sum(curves[1:], start=curves[0])
        ratio_indices = np.repeat(np.arange(len(l1_ratios)), [len(lam_grid) for lam_grid in lam_grids])
        self.cv_results_ = {"lam": lams, "l1_ratio": l1_ratios[ratio_indices], **curve.build_cv_results()}

        order = np.argsort(-lams, kind="stable")  # ties resolve to the largest λ
        best_index = curve.find_best_index(order)
        best_ratio_index = ratio_indices[best_index]
        same_ratio_order = order[ratio_indices[order] == best_ratio_index]
        self.l1_ratio_ = float(l1_ratios[best_ratio_index])
        self.lam_min_ = float(lams[best_index])
        self.lam_1se_ = float(lams[curve.find_best_index(same_ratio_order, within_error=True)])
        self.lam_ = self.lam_min_ if self.rule == "min" else self.lam_1se_

        refit_target_gap = 1e-10  # one or two iterations beyond `tol`, a negligible cost relative to the search
        solver_config = SolverConfig(self.max_iter, self.tol, target_gap=refit_target_gap)
        self._solve(full_problems[best_ratio_index], self.lam_, solver_config, dataset)
        return self

    def get_metadata_routing(self) -> MetadataRouter:
        """Return the routing of metadata from `fit` to the splitter and the scorer."""
        return build_metadata_router(self)

    def _is_full_batch(self) -> bool:
        return False

    def _make_model_config(self) -> ModelConfig:
        return self._read_model_config(vars(self) | {"l1_ratio": self.l1_ratio_})

    def _search_grid(
        self,
        model_config: ModelConfig,
        full_problem: Problem,
        dataset: LocalDataset,
        folds: list[Fold],
        fold_factories: list[ProblemFactory],
    ) -> tuple[Array, ValidationCurve]:
        """Return the λ grid and its scores. A default grid is extended while a smaller λ can improve the score."""
        saturation_ratio = 1e-3  # of the training loss to the null model's, as in glmnet
        lams = choose_lams(full_problem, self.lams, self.min_ratio)
        is_extensible = isinstance(self.lams, Integral) and self.min_ratio is None and len(lams) > 1
        # Separable classes have a loss that tends to 0 with λ, while ever more features enter.
        can_separate = not full_problem.objectives[0].is_quadratic
        requested_count = len(lams)
        pending_lams = lams
        curve: ValidationCurve | None = None
        starts: tuple[Array | None, ...] = (None,) * len(folds)
        while len(pending_lams):
            jobs = [
                partial(self._score_path, model_config, dataset, pending_lams, is_extensible, fold, factory, start)
                for fold, factory, start in zip(folds, fold_factories, starts, strict=True)
            ]
            scores, losses, starts, unexplained_ratios = zip(*run_folds(self, jobs), strict=True)
            segment = ValidationCurve(np.array(scores), np.array(losses))
            curve = segment if curve is None else curve + segment
            if not is_extensible:
                break
            is_saturated = np.max(unexplained_ratios, axis=0) < saturation_ratio
            if can_separate and is_saturated.any():
                count = max(len(lams) - len(pending_lams) + int(is_saturated.argmax()) + 1, requested_count)
                return lams[:count], ValidationCurve(curve.scores[:, :count], curve.losses[:, :count])
            lower_bound = None if is_saturated[-1] else grids.compute_grid_lower_bound(full_problem, lams[0])
            pending_lams = _compute_grid_extension(lams, curve, lower_bound, 1.0 if can_separate else 1e-3)
            lams = np.concatenate([lams, pending_lams])
        assert curve is not None
        return lams, curve

    def _score_path(
        self,
        model_config: ModelConfig,
        dataset: LocalDataset,
        lams: Array,
        is_extensible: bool,
        fold: Fold,
        make_problem: ProblemFactory,
        start: Array | None,
    ) -> tuple[Array, Array, Array, Array]:
        """Solve the path on the training set of `fold`, warm-started at `start`, and evaluate it on the test set.

        Return the scores, the test losses, the last θ, and `compute_unexplained_ratios`.
        """
        problem, lam_factor, test_statistics = make_problem(model_config)
        solver_config = SolverConfig(self.max_iter, self.tol)
        path = solve_path(problem, lams * lam_factor, solver_config, start)
        describe_feature = dataset.layout.describe_feature
        warn_about_path(type(self).__name__, problem, path, solver_config, describe_feature, with_separation=False)
        losses = None
        thetas = problem.center_effects(path.thetas, lams)
        if test_statistics:
            losses = test_statistics.compute_squared_errors(thetas, problem.coordinates.origin)
        if losses is None:
            losses = self._compute_test_losses(problem, thetas, dataset.select_rows(fold.test))
        last_theta = path.thetas[-1]
        unexplained_ratios = compute_unexplained_ratios(problem, path.thetas) if is_extensible else np.zeros(0)
        if fold.scorer is None:
            return -losses, losses, last_theta, unexplained_ratios

        score_estimator = fold.make_test_scorer()
        estimator = copy.copy(self)
        estimator.l1_ratio_ = model_config.l1_ratio
        scores = []
        for lam, theta in zip(lams, thetas, strict=True):
            estimator._set_iterate(problem, lam, theta, dataset)
            estimator.lam_ = float(lam * lam_factor)
            scores.append(score_estimator(estimator))
        return np.array(scores), losses, last_theta, unexplained_ratios

    def _make_problem_factories(
        self, dataset: LocalDataset, folds: list[Fold]
    ) -> tuple[Callable[[ModelConfig], Problem], list[ProblemFactory]]:
        """Return the factory of the problem on all samples, and one factory for each fold."""
        raise NotImplementedError

    def _compute_test_losses(self, problem: Problem, thetas: Array, test: LocalDataset) -> Array:
        raise NotImplementedError


def _compute_grid_extension(lams: Array, curve: ValidationCurve, lower_bound: float | None, min_scale: float) -> Array:
    """Return the next values of the geometric grid `lams`, or an empty array if the search is complete.

    The grid extends towards `lower_bound`, and beyond it while its last value is the best and the score improves.
    `min_scale` is as in `compute_relative_improvement`.
    """
    min_improvement_per_decade = 1e-4  # relative; a smaller improvement does not justify another decade
    max_decade_count = 3  # per extension, so that saturation is checked again in between
    common_ratio = lams[1] / lams[0]
    lams_per_decade = max(round(-1 / math.log10(common_ratio)), 1)
    count = 0
    is_last_best = curve.find_best_index() == len(lams) - 1
    if is_last_best and curve.compute_relative_improvement(lams_per_decade, min_scale) > min_improvement_per_decade:
        count = lams_per_decade
    if lower_bound and lower_bound < lams[-1]:
        count_to_bound = round(math.log(lower_bound / lams[-1], common_ratio))
        count = max(count, min(count_to_bound, max_decade_count * lams_per_decade))
    return lams[-1] * common_ratio ** np.arange(1, count + 1)
