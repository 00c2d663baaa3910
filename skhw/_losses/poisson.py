"""Half the Poisson deviance with a log link: μ − y − y log(μ / y), where μ = eᶻ. No estimator uses it yet."""

import math
from typing import NamedTuple

import numpy as np

from .._compile import compiled_class, kernel
from .._matrices.backend import as_float64, get_namespace
from .._typing import Array


class _PoissonFields(NamedTuple):
    null_loss: float
    saturated_log_likelihood: float  # the mean log-likelihood at μ = y
    n_outputs: int = 1


@compiled_class
class Poisson(_PoissonFields):
    """y has one column of counts. The error is the mean deviance."""

    is_coupled = False
    is_classification = False
    self_concordance = 1.0
    max_second_derivative = 1.0

    @kernel
    def compute_loss_and_gradient(
        self, raw: Array, intercept: Array, y: Array, sample_weight: Array, curvatures: Array, totals: Array
    ) -> None:
        for i in range(len(raw)):
            z = raw[i] + intercept[0]
            count = y[i, 0]
            mean = math.exp(z)
            log_ratio = z - math.log(count)
            loss = count * (math.expm1(log_ratio) - log_ratio) if count else mean
            raw[i] = sample_weight[i] * (mean - count)
            curvatures[i] = sample_weight[i] * mean
            totals[0] += sample_weight[i] * loss
            totals[1] += sample_weight[i] * loss * 2
            totals[2] += raw[i]
            totals[3] += curvatures[i]

    def compute_sample_terms(self, raw: Array, y: Array) -> tuple[Array, Array, Array, Array]:
        xp = get_namespace(raw)
        means = xp.exp(raw)
        log_ratios = raw - xp.log(xp.where(y > 0, y, 1.0))
        losses = xp.where(y > 0, y * (xp.expm1(log_ratios) - log_ratios), means)[:, 0]
        return losses, 2 * losses, means - y, means

    def compute_saturation_signs(self, raw: Array, y: Array) -> Array:
        return -as_float64(y == 0)

    def compute_relative_decrease(self, raw: Array, changes: Array) -> Array:
        return -changes

    def fit_intercept_only(self, target_means: Array) -> Array:
        return np.log(target_means)

    def compute_log_likelihood(self, mean_loss: float) -> float:
        return self.saturated_log_likelihood - mean_loss

    def get_objective_scale(self, total_weight: float) -> float:
        return 1.0
