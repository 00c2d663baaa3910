"""The elastic net with bounds: P(θ) = Σ l1_j |w_j| + ½ Σ ridge_j w_j², for low_j ≤ w_j ≤ high_j."""

import math
from functools import cached_property
from typing import NamedTuple

import numpy as np

from .._compile import compiled_class, kernel
from .._precision import SUM_ROUNDING_ERROR
from .._typing import Array


class _ElasticNetFields(NamedTuple):
    l1: Array
    ridge: Array
    low: Array
    high: Array
    has_l1: bool
    has_ridge: bool
    is_bounded: bool
    has_offset: bool


@compiled_class
class ElasticNet(_ElasticNetFields):
    is_separable = True

    @property
    def is_zero(self) -> bool:
        return not (self.has_l1 or self.has_ridge)

    @property
    def is_smooth(self) -> bool:
        return not (self.has_l1 or self.is_bounded)

    @cached_property
    def unpenalized_mask(self) -> Array:
        return self.l1 + self.ridge == 0

    @kernel
    def compute_value(self, theta: Array) -> float:
        total = 0.0
        for k in range(len(theta)):
            for j in range(len(self.l1)):
                total += (self.l1[j] + 0.5 * self.ridge[j] * abs(theta[k, j])) * abs(theta[k, j])
        return total

    @kernel
    def compute_slope(self, theta: Array, step: Array) -> float:
        total = 0.0
        for k in range(len(theta)):
            for j in range(len(self.l1)):
                start = theta[k, j]
                change = step[k, j]
                end = start + change
                keeps_sign = (start > 0) & (end > 0) | (start < 0) & (end < 0)
                norm_change = (change if start > 0 else -change) if keeps_sign else abs(end) - abs(start)
                total += self.l1[j] * norm_change + self.ridge[j] * start * change
        return total

    def add_step(self, column: int, value: float, step: float) -> float:
        low = self.low[column]
        high = self.high[column]
        return low if step <= low - value else high if step >= high - value else value + step

    def find_block_end(self, columns: Array, start: int, size: int) -> int:
        return start + 1

    def is_block_zero(self, theta: Array, output: int, column: int) -> bool:
        return theta[output, column] == 0

    def apply_prox(self, lam: float, column: int, curvature: float, values: Array, start: int, end: int) -> None:
        """Soft-thresholding, followed by projection onto the bounds."""
        threshold = lam * self.l1[column]
        target = values[start]
        minimizer = 0.0
        # The margin keeps rounding from selecting a feature at exactly λ_max.
        if abs(target) > threshold * (1 + 100 * SUM_ROUNDING_ERROR) and curvature > 0:
            minimizer = (target - math.copysign(threshold, target)) / (curvature + lam * self.ridge[column])
        values[start] = min(max(minimizer, self.low[column]), self.high[column])

    def find_linear_piece(self, column: int, value: float, direction: float) -> tuple[float, float, float]:
        l1 = self.l1[column]
        low = self.low[column]
        high = self.high[column]
        side = value if value != 0 else direction
        if (value <= low and direction <= 0) or (value >= high and direction >= 0) or (l1 > 0 and side == 0):
            return 0.0, value, value
        if l1 == 0:
            return 0.0, low, high
        if side > 0:
            return l1, max(low, 0.0), high
        return -l1, low, min(high, 0.0)

    def compute_kkt_violation(self, lam: float, gradient: Array, scales: Array, output: int, column: int) -> float:
        upward = -gradient[output, column] if self.high[column] > 0 else 0.0
        downward = gradient[output, column] if self.low[column] < 0 else 0.0
        return (max(upward, downward) - lam * self.l1[column]) / scales[column]

    @kernel
    def compute_gap(
        self, lam: float, theta: Array, gradient: Array, errors: Array, mask: Array, max_gap: float
    ) -> tuple[float, float]:
        """Each entry is measured from its origin, the feasible value nearest to 0, where its penalty is least."""
        gap = inner_product = 0.0
        inverse_scale = 1.0
        for k in range(len(theta)):
            for j in range(len(mask)):
                l1 = lam * self.l1[j]
                slope = gradient[k, j]
                error = errors[k, j]
                if (theta[k, j] == 0 and abs(slope) + error <= l1) or not mask[j]:
                    continue
                ridge = lam * self.ridge[j]
                origin = min(max(0.0, self.low[j]), self.high[j])
                value = theta[k, j] - origin
                l1 += ridge * abs(origin)
                gap += (l1 + 0.5 * ridge * abs(value) + error) * abs(value)
                inner_product += slope * value
                for sign, distance in (1.0, self.high[j] - origin), (-1.0, origin - self.low[j]):
                    violation = error - sign * slope - l1
                    if violation <= 0 or distance == 0:
                        continue
                    maximizer = min(violation / ridge, distance)
                    conjugate = maximizer * (violation - 0.5 * ridge * maximizer) if maximizer < np.inf else np.inf
                    if conjugate < max_gap or l1 == 0 or abs(value) == distance:
                        gap += conjugate
                    else:
                        inverse_scale = max(inverse_scale, 1 + violation / l1)
        return max(gap + inner_product / inverse_scale, 0.0), 1 / inverse_scale

    def project(self, theta: Array) -> Array:
        return np.minimum(np.maximum(theta, self.low), self.high)

    def compute_lam_max(self, gradient: Array) -> float:
        magnitudes = np.abs(gradient)
        if self.is_bounded:
            origin = np.clip(0, self.low, self.high)
            magnitudes = np.maximum(-gradient * (self.high > origin), gradient * (self.low < origin))
        has_l1 = self.l1 > 0
        return float((magnitudes[:, has_l1] / self.l1[has_l1]).max(initial=0))

    def find_unbounded_columns(self, theta: Array) -> Array:
        origin = np.clip(0, self.low, self.high)
        meets_bound = (self.high < np.inf) & (theta >= origin) | (self.low > -np.inf) & (theta <= origin)
        return self.unpenalized_mask & ~meets_bound.any(axis=0)

    def drop_penalty(self) -> ElasticNet:
        zeros = np.zeros(len(self.l1))
        return ElasticNet(zeros, zeros, self.low, self.high, False, False, self.is_bounded, self.has_offset)

    def select_columns(self, columns: Array) -> ElasticNet:
        return self._replace(
            l1=self.l1[columns], ridge=self.ridge[columns], low=self.low[columns], high=self.high[columns]
        )


def make_elastic_net(
    l1_ratio: float,
    factors: Array,
    scale: Array | None = None,
    bounds: Array | None = None,
    ridge_factor: float = 1.0,
) -> ElasticNet:
    """Return Σ factors_j (l1_ratio |v_j| + ridge_factor (1 − l1_ratio) v_j²), where v = scale · w.

    `bounds` has a row of lower and a row of upper bounds. A coefficient that they fix is not penalised.
    """
    l1, ridge, low, high = np.zeros((4, len(factors) + 1))
    low[:] = -np.inf
    high[:] = np.inf
    is_bounded = has_offset = False
    if bounds is not None:
        low[:-1], high[:-1] = bounds
        is_variable = bounds[0] < bounds[1]
        factors = np.where(is_variable, factors, 0)
        is_bounded = bool(np.isfinite(bounds[:, is_variable]).any())
        has_offset = bool(np.clip(0, low, high).any())
    l1[:-1] = l1_ratio * factors
    ridge[:-1] = 2 * ridge_factor * (1 - l1_ratio) * factors
    if scale is not None:
        l1[:-1] *= scale
        ridge[:-1] *= scale**2
    has_any = bool(factors.any())
    return ElasticNet(l1, ridge, low, high, has_any and l1_ratio > 0, has_any and l1_ratio < 1, is_bounded, has_offset)
