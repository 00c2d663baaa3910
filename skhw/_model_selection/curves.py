"""The validation scores of the candidates of a search, and the selection of the best candidate."""

import math
from dataclasses import dataclass
from functools import cached_property
from typing import ClassVar, NamedTuple

import numpy as np

from .._typing import Array


class Summary(NamedTuple):
    """Over the folds, for each candidate."""

    means: Array
    deviations: Array
    errors: Array  # the standard errors of the means


@dataclass(frozen=True)
class ValidationCurve:
    """Scores and validation losses of shape (n_folds, n_candidates).

    The losses break ties, which are frequent for discrete scores such as accuracy and ROC AUC.
    """

    tie_rtol: ClassVar[float] = 1e-10  # a smaller relative difference between mean scores is rounding error

    scores: Array
    losses: Array

    def __add__(self, other: ValidationCurve) -> ValidationCurve:
        """Concatenate the candidates."""
        return ValidationCurve(np.hstack([self.scores, other.scores]), np.hstack([self.losses, other.losses]))

    @cached_property
    def score_summary(self) -> Summary:
        return _summarize_folds(self.scores)

    @cached_property
    def negated_loss_summary(self) -> Summary:
        return _summarize_folds(-self.losses)

    def build_cv_results(self) -> dict[str, Array]:
        return {
            "mean_test_score": self.score_summary.means,
            "std_test_score": self.score_summary.deviations,
            "sem_test_score": self.score_summary.errors,
            **{f"split{index}_test_score": self.scores[index] for index in range(len(self.scores))},
        }

    def find_best_index(self, order: Array | None = None, within_error: bool = False) -> int:
        """Return the first index in `order` with the best mean score.

        With `within_error`, apply the one-standard-error rule.
        """
        if order is None:
            order = np.arange(self.scores.shape[1])
        candidates = self._select_near_maximum(self.score_summary, order, within_error)
        if not len(candidates):
            raise ValueError("scoring gave NaN for every candidate. Each test fold may need more samples or classes.")
        means = self.score_summary.means[candidates]
        candidates = candidates[np.abs(means - means[0]) <= self.tie_rtol * abs(means[0])]
        if len(candidates) > 1:
            candidates = self._select_near_maximum(self.negated_loss_summary, candidates, within_error)
        return int(candidates[0])

    def compute_relative_improvement(self, candidate_count: int, min_relative_scale: float) -> float:
        """Return the larger relative improvement, of score or of loss, over the last `candidate_count` candidates.

        A loss can converge to 0, so the denominator is at least `min_relative_scale` times the largest mean.
        """
        min_scale = 1e-300
        improvements = []
        for means in self.score_summary.means, self.negated_loss_summary.means:
            scale = max(abs(means[-1]), min_relative_scale * np.nanmax(np.abs(means)), min_scale)
            baseline = means[max(len(means) - 1 - candidate_count, 0)]
            improvements.append((means[-1] - baseline) / scale)
        return float(np.nanmax(improvements))

    def _select_near_maximum(self, summary: Summary, candidates: Array, within_error: bool) -> Array:
        """Return the candidates whose mean ties with the maximum, or is within one standard error of it."""
        means = summary.means[candidates]
        best_index = (means == np.fmax.reduce(means)).argmax()
        standard_error = summary.errors[candidates[best_index]] if within_error else 0.0
        tolerance = max(standard_error, self.tie_rtol * abs(means[best_index]))
        return candidates[means >= means[best_index] - tolerance]


def _summarize_folds(values: Array) -> Summary:
    """Use hypot instead of squares, because a score can be a squared error that is close to overflow."""
    n_folds = len(values)
    means = np.add.reduce(values) / n_folds
    deviations = np.hypot.reduce(values - means) / math.sqrt(n_folds)
    return Summary(means, deviations, deviations / math.sqrt(max(n_folds - 1, 1)))
