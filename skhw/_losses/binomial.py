"""The logistic loss log(1 + exp(−s z)) for two classes, where s = ±1 is the label."""

import math
from typing import NamedTuple

import numpy as np

from .._compile import compiled_class, kernel
from .._matrices.backend import as_float64, get_namespace
from .._typing import Array
from .series import compute_exp, compute_log1p_of_fraction


class _BinomialFields(NamedTuple):
    n_outputs: int = 1
    null_loss: float = math.log(2)


@compiled_class
class Binomial(_BinomialFields):
    is_coupled = False
    is_classification = True
    self_concordance = 1.0
    max_second_derivative = 0.25

    @kernel
    def compute_loss_and_gradient(
        self, raw: Array, intercept: Array, y: Array, sample_weight: Array, curvatures: Array, totals: Array
    ) -> None:
        offset = intercept[0]
        loss_sum = error_sum = residual_sum = curvature_sum = 0.0
        for i in range(len(raw)):
            z = raw[i] + offset
            weight = sample_weight[i]
            sign = 1.0 if y[i] > 0 else -1.0
            odds = compute_exp(-abs(z))
            larger_probability = 1.0 / (1.0 + odds)
            loss = compute_log1p_of_fraction(odds) + (0.0 if sign * z > 0 else abs(z))
            residual = -sign * weight * larger_probability * (odds if sign * z > 0 else 1.0)
            curvature = weight * odds * larger_probability * larger_probability
            raw[i] = residual
            curvatures[i] = curvature
            loss_sum += weight * (loss + 0.0 * z)  # 0 · ∞ is NaN, which reports an overflow
            error_sum += weight if (z > 0) != (sign > 0) else 0.0
            residual_sum += residual
            curvature_sum += curvature
        totals[0] += loss_sum
        totals[1] += error_sum
        totals[2] += residual_sum
        totals[3] += curvature_sum

    def compute_sample_terms(self, raw: Array, y: Array) -> tuple[Array, Array, Array, Array]:
        xp = get_namespace(raw)
        signs = self.compute_saturation_signs(raw, y)
        is_correct = signs * raw > 0
        odds = xp.exp(-abs(raw))
        larger_probability = 1 / (1 + odds)
        losses = xp.log1p(odds) + xp.where(is_correct, 0 * raw, abs(raw))
        errors = (raw > 0) != (signs > 0)
        residuals = -signs * xp.where(is_correct, odds * larger_probability, larger_probability)
        return losses[:, 0], errors[:, 0], residuals, odds * larger_probability**2

    def compute_saturation_signs(self, raw: Array, y: Array) -> Array:
        return 2 * as_float64(y)[:, None] - 1

    def compute_relative_decrease(self, raw: Array, changes: Array) -> Array:
        xp = get_namespace(raw)
        probabilities = 1 / (1 + xp.exp(-raw))
        return xp.maximum(probabilities * changes, (probabilities - 1) * changes)

    def fit_intercept_only(self, target_means: Array) -> Array:
        return np.log(target_means[1:] / target_means[0])

    def compute_log_likelihood(self, mean_loss: float) -> float:
        return -mean_loss

    def get_objective_scale(self, total_weight: float) -> float:
        return 1.0
