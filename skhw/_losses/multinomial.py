"""The cross-entropy of a softmax, with one output for each class. The curvatures are the class probabilities."""

import math
from typing import NamedTuple

import numpy as np

from .._compile import TILE_SIZE, allocate_tile, compiled_class, kernel
from .._matrices.backend import as_float64, encode_one_hot, get_namespace
from .._typing import Array
from .series import compute_exp, compute_log1p


class _MultinomialFields(NamedTuple):
    n_outputs: int


@compiled_class
class Multinomial(_MultinomialFields):
    is_coupled = True
    is_classification = True
    self_concordance = 1.0
    max_second_derivative = 0.25

    @property
    def null_loss(self) -> float:
        return math.log(self.n_outputs)

    @kernel
    def compute_loss_and_gradient(
        self, raw: Array, intercept: Array, y: Array, sample_weight: Array, curvatures: Array, totals: Array
    ) -> None:
        """Every inner loop runs along a tile of samples, and so is vectorised."""
        n_classes = len(intercept)
        n_samples = len(raw) // n_classes
        max_raw = allocate_tile()
        predicted_class = allocate_tile()
        other_terms = allocate_tile()  # Σ exp(z − max z) without the true class, whose term could round it away
        normalizer = allocate_tile()  # first the true class's term, then 1 / the sum of all terms
        for start in range(0, n_samples, TILE_SIZE):
            count = min(TILE_SIZE, n_samples - start)
            labels = y[start:]
            weights = sample_weight[start:]
            loss_sum = error_sum = 0.0
            for i in range(count):
                max_raw[i] = -np.inf
                predicted_class[i] = other_terms[i] = normalizer[i] = 0.0
            for k in range(n_classes):
                values = raw[k * n_samples + start :]
                offset = intercept[k]
                for i in range(count):
                    z = values[i] + offset
                    previous_max = max_raw[i]
                    previous_class = predicted_class[i]
                    values[i] = z
                    predicted_class[i] = float(k) if z > previous_max else previous_class
                    max_raw[i] = z if z > previous_max else previous_max
            for k in range(n_classes):
                values = raw[k * n_samples + start :]
                for i in range(count):
                    shifted = values[i] - max_raw[i]
                    is_true_class = labels[i] == k
                    weight = weights[i]
                    term = compute_exp(shifted)
                    values[i] = term
                    loss_sum -= weight * shifted if is_true_class else 0.0
                    other_terms[i] += 0.0 if is_true_class else term
                    normalizer[i] += term if is_true_class else 0.0
            for i in range(count):
                excess = other_terms[i] if normalizer[i] == 1 else other_terms[i] + normalizer[i] - 1.0
                loss_sum += weights[i] * compute_log1p(excess)
                error_sum += weights[i] * (predicted_class[i] != labels[i])
                normalizer[i] = 1.0 / (other_terms[i] + normalizer[i])
            for k in range(n_classes):
                values = raw[k * n_samples + start :]
                probabilities = curvatures[k * n_samples + start :]
                residual_sum = diagonal_sum = 0.0
                for i in range(count):
                    others = other_terms[i]
                    term = values[i]
                    weight = weights[i]
                    residual = normalizer[i] * (-others if labels[i] == k else term)
                    probabilities[i] = weight * normalizer[i] * term
                    values[i] = weight * residual
                    residual_sum += weight * residual
                    diagonal_sum += weight * abs(residual) * (1.0 - abs(residual))
                totals[2 + k] += residual_sum
                totals[2 + n_classes + k] += diagonal_sum
            totals[0] += loss_sum
            totals[1] += error_sum

    def compute_sample_terms(self, raw: Array, y: Array) -> tuple[Array, Array, Array, Array]:
        xp = get_namespace(raw)
        is_true_class = encode_one_hot(y, self.n_outputs)
        shifted = raw - xp.max(raw, axis=1, keepdims=True)
        terms = xp.exp(shifted)
        true_shifted = xp.sum(xp.where(is_true_class, shifted, 0.0), axis=1)
        other_terms = xp.sum(xp.where(is_true_class, 0.0, terms), axis=1)
        losses = xp.log1p(other_terms + (xp.exp(true_shifted) - 1)) - true_shifted
        normalizer = xp.sum(terms, axis=1, keepdims=True)
        residuals = xp.where(is_true_class, -other_terms[:, None], terms) / normalizer
        return losses, xp.argmax(raw, axis=1) != y, residuals, terms / normalizer

    def compute_saturation_signs(self, raw: Array, y: Array) -> Array:
        """The directions are relative to the true class."""
        return as_float64(encode_one_hot(y, self.n_outputs)) - 1

    def compute_relative_decrease(self, raw: Array, changes: Array) -> Array:
        return -changes

    def fit_intercept_only(self, target_means: Array) -> Array:
        logits = np.log(target_means)
        return logits - logits.sum() / self.n_outputs

    def compute_log_likelihood(self, mean_loss: float) -> float:
        return -mean_loss

    def get_objective_scale(self, total_weight: float) -> float:
        return 1.0
