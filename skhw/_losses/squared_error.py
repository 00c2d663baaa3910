"""Half the squared error, on a numeric target or on one-hot labels."""

import math
from typing import NamedTuple

import numpy as np

from .._compile import compiled_class, kernel
from .._matrices.backend import as_float64, encode_one_hot, get_namespace
from .._typing import Array


class _SquaredError:
    is_coupled = False
    self_concordance = 0.0
    max_second_derivative = 1.0

    def compute_saturation_signs(self, raw: Array, y: Array) -> Array:
        return get_namespace(raw).zeros_like(raw)

    def compute_relative_decrease(self, raw: Array, changes: Array) -> Array:
        return get_namespace(raw).zeros_like(raw)

    def compute_log_likelihood(self, mean_loss: float) -> float:
        """Under Gaussian noise with the maximum-likelihood variance, which is twice the loss."""
        return -(math.log(4 * math.pi * mean_loss) + 1) / 2 if mean_loss else math.inf


class _GaussianFields(NamedTuple):
    target_index: int  # the column of y
    null_loss: float
    n_outputs: int = 1


@compiled_class
class Gaussian(_GaussianFields, _SquaredError):
    """½ (z − y)². The error is the squared error."""

    is_classification = False

    @kernel
    def compute_loss_and_gradient(
        self, raw: Array, intercept: Array, y: Array, sample_weight: Array, curvatures: Array, totals: Array
    ) -> None:
        offset = intercept[0]
        square_sum = residual_sum = weight_sum = 0.0
        for i in range(len(raw)):
            difference = raw[i] + (offset - y[i, self.target_index])
            weight = sample_weight[i]
            raw[i] = weight * difference
            curvatures[i] = weight
            square_sum += weight * difference * difference
            residual_sum += weight * difference
            weight_sum += weight
        totals[0] += square_sum / 2
        totals[1] += square_sum
        totals[2] += residual_sum
        totals[3] += weight_sum

    def compute_sample_terms(self, raw: Array, y: Array) -> tuple[Array, Array, Array, Array]:
        differences = raw[:, 0] - y[:, self.target_index]
        return differences**2 / 2, differences**2, differences[:, None], get_namespace(raw).ones_like(raw)

    def fit_intercept_only(self, target_means: Array) -> Array:
        return target_means[self.target_index, None]

    def get_objective_scale(self, total_weight: float) -> float:
        """The user's objective is the sum of squared errors."""
        return 2 * total_weight


class _OneHotFields(NamedTuple):
    n_outputs: int
    null_loss: float = 0.5


@compiled_class
class OneHotSquaredError(_OneHotFields, _SquaredError):
    """½ ‖z − onehot(y)‖²."""

    is_classification = True

    @kernel
    def compute_loss_and_gradient(
        self, raw: Array, intercept: Array, y: Array, sample_weight: Array, curvatures: Array, totals: Array
    ) -> None:
        n_classes = len(intercept)
        n_samples = len(raw) // n_classes
        for i in range(n_samples):
            weight = sample_weight[i]
            predicted_class = 0
            max_raw = -np.inf
            for k in range(n_classes):
                z = raw[k * n_samples + i] + intercept[k]
                if z > max_raw:
                    predicted_class = k
                    max_raw = z
                difference = z - (k == y[i])
                raw[k * n_samples + i] = weight * difference
                curvatures[k * n_samples + i] = weight
                totals[0] += 0.5 * weight * difference * difference
                totals[2 + k] += weight * difference
                totals[2 + n_classes + k] += weight
            totals[1] += weight * (predicted_class != y[i])

    def compute_sample_terms(self, raw: Array, y: Array) -> tuple[Array, Array, Array, Array]:
        xp = get_namespace(raw)
        differences = raw - as_float64(encode_one_hot(y, self.n_outputs))
        return xp.sum(differences**2, axis=1) / 2, xp.argmax(raw, axis=1) != y, differences, xp.ones_like(raw)

    def fit_intercept_only(self, target_means: Array) -> Array:
        return target_means

    def get_objective_scale(self, total_weight: float) -> float:
        return 1.0
