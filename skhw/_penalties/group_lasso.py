"""The group Lasso (Yuan & Lin, 2006): P(θ) = Σ weight_g ‖θ_g‖₂. No estimator uses it yet.

A group is a range of columns, with the entries of all outputs.
"""

import math
from functools import cached_property
from typing import NamedTuple, Self

import numpy as np

from .._compile import compiled_class, kernel
from .._typing import Array


class _GroupLassoFields(NamedTuple):
    # For each column of θ, the weight and the range of its group.
    weights: Array
    starts: Array
    ends: Array
    ridge: Array  # zeros


@compiled_class
class GroupLasso(_GroupLassoFields):
    is_separable = False
    is_bounded = False
    has_offset = False

    @property
    def is_zero(self) -> bool:
        return not self.weights.any()

    @property
    def is_smooth(self) -> bool:
        return self.is_zero

    @cached_property
    def unpenalized_mask(self) -> Array:
        return self.weights == 0

    @kernel
    def compute_value(self, theta: Array) -> float:
        total = 0.0
        for j in range(len(self.weights)):
            if j == self.starts[j]:
                total += self.weights[j] * self._compute_norm(theta, j)
        return total

    @kernel
    def compute_slope(self, theta: Array, step: Array) -> float:
        total = 0.0
        for j in range(len(self.weights)):
            if j == self.starts[j] and self._compute_norm(step, j):
                norm = self._compute_norm(theta, j)
                square_change = 2 * self._compute_inner_product(theta, step, j) + self._compute_norm(step, j) ** 2
                total += self.weights[j] * square_change / (norm + math.sqrt(max(norm * norm + square_change, 0.0)))
        return total

    def add_step(self, column: int, value: float, step: float) -> float:
        return value + step

    def find_block_end(self, columns: Array, start: int, size: int) -> int:
        end = start + 1
        while self.weights[columns[start]] and end < size and self.starts[columns[end]] == self.starts[columns[start]]:
            end += 1
        return end

    def is_block_zero(self, theta: Array, output: int, column: int) -> bool:
        return self._compute_norm(theta, column) == 0

    def apply_prox(self, lam: float, column: int, curvature: float, values: Array, start: int, end: int) -> None:
        """Block soft-thresholding."""
        square = 0.0
        for a in range(start, end):
            square += values[a] * values[a]
        excess = math.sqrt(square) - lam * self.weights[column]
        for a in range(start, end):
            values[a] = values[a] * excess / (math.sqrt(square) * curvature) if excess > 0 else 0.0

    def find_linear_piece(self, column: int, value: float, direction: float) -> tuple[float, float, float]:
        return (0.0, value, value) if self.weights[column] else (0.0, -np.inf, np.inf)

    def compute_kkt_violation(self, lam: float, gradient: Array, scales: Array, output: int, column: int) -> float:
        return (self._compute_norm(gradient, column) - lam * self.weights[column]) / scales[self.starts[column]]

    @kernel
    def compute_gap(
        self, lam: float, theta: Array, gradient: Array, errors: Array, mask: Array, max_gap: float
    ) -> tuple[float, float]:
        """The conjugate is 0 if no group's gradient is longer than its λ · weight, and is otherwise infinite."""
        gap = inner_product = 0.0
        inverse_scale = 1.0
        for j in range(len(mask)):
            if j == self.starts[j] and self.weights[j]:
                radius = lam * self.weights[j]
                error = self._compute_norm(errors, j)
                gap += (radius + error) * self._compute_norm(theta, j)
                inner_product += self._compute_inner_product(gradient, theta, j)
                inverse_scale = max(inverse_scale, (self._compute_norm(gradient, j) + error) / radius)
            elif mask[j] and not self.weights[j]:
                for k in range(len(theta)):
                    gap += np.inf if gradient[k, j] or errors[k, j] else 0.0
        return max(gap + inner_product / inverse_scale, 0.0), 1 / inverse_scale

    def project(self, theta: Array) -> Array:
        return theta

    def compute_lam_max(self, gradient: Array) -> float:
        return max(
            (self._compute_norm(gradient, j) / weight for j, weight in enumerate(self.weights) if weight), default=0.0
        )

    def find_unbounded_columns(self, theta: Array) -> Array:
        return self.unpenalized_mask

    def drop_penalty(self) -> Self:
        return self._replace(weights=self.ridge)

    def select_columns(self, columns: Array) -> Self:
        """`columns` is sorted."""
        starts = columns.searchsorted(self.starts[columns])
        ends = columns.searchsorted(self.ends[columns])
        return self._replace(weights=self.weights[columns], starts=starts, ends=ends, ridge=self.ridge[columns])

    def _compute_norm(self, values: Array, column: int) -> float:
        return math.sqrt(self._compute_inner_product(values, values, column))

    def _compute_inner_product(self, first: Array, second: Array, column: int) -> float:
        """On the group of this column."""
        total = 0.0
        for k in range(len(first)):
            for j in range(self.starts[column], self.ends[column]):
                total += first[k, j] * second[k, j]
        return total


def make_group_lasso(sizes: Array, weights: Array) -> GroupLasso:
    """The groups are consecutive, and have these numbers of features."""
    sizes = np.append(sizes, 1)  # the intercept
    ends = sizes.cumsum().repeat(sizes)
    return GroupLasso(np.append(weights, 0.0).repeat(sizes), ends - sizes.repeat(sizes), ends, np.zeros(len(ends)))
