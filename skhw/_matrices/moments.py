"""Weighted column means and variances, which can be merged across blocks of rows."""

from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np

from .._compile import kernel
from .._finite import NonFiniteError
from .._typing import Array
from .backend import HOST
from .protocol import Matrix

# The largest |mean| / standard deviation for implicit centring, which amplifies rounding errors by its square.
MAX_OFFSET_RATIO = 100.0


@dataclass
class Moments:
    weight: float  # Σ s_i
    mean: Array
    scatter: Array  # Σ s_i (x_ij − mean_j)², exactly 0 for a constant column
    nonzero_count: int = 0  # the number of non-zero entries in all columns

    @classmethod
    def from_matrix(cls, X: Matrix, weights: Array) -> Moments:
        """Shifted-data algorithm. The origin is the row of largest weight, which avoids catastrophic cancellation."""
        xp: Any = (
            np.ndarray if X.backend is HOST else X.backend.xp
        )  # NumPy's methods have less overhead than its functions
        origin = X.get_row(int(xp.argmax(weights)))
        weight = float(xp.sum(weights))
        sums, squares, nonzero_count = X.compute_power_sums(weights, origin, squared=False)
        mean = np.empty(len(origin))
        scatter = np.empty(len(origin))
        _fill_moments(weight, origin, np.ascontiguousarray(sums), np.ascontiguousarray(squares), mean, scatter)
        return cls(weight, mean, scatter, nonzero_count)

    def __add__(self, other: Moments) -> Moments:
        """Merge two blocks with the pairwise update of Chan, Golub and LeVeque."""
        weight = self.weight + other.weight
        mean_difference = other.mean - self.mean
        return Moments(
            weight,
            self.mean + mean_difference * (other.weight / weight),
            self.scatter + other.scatter + mean_difference**2 * (self.weight * other.weight / weight),
            self.nonzero_count + other.nonzero_count,
        )

    @cached_property
    def variance(self) -> Array:
        return self.scatter / self.weight

    def compute_mean_square(self, centered: bool) -> Array:
        return self.variance if centered else self.variance + self.mean**2

    @cached_property
    def implicit_center(self) -> Array:
        """The origin for centring each column: its mean, or 0 if that is within one standard deviation of 0.

        An outlier moves the mean far from the other samples, whose raw predictions would then suffer catastrophic
        cancellation. But it always increases the standard deviation by more than it moves the mean.
        """
        return self.mean * (self.mean * self.mean > self.variance)

    def find_large_offsets(self) -> Array:
        """Return the mean of each column that is too far from zero to centre implicitly, and 0 for the others."""
        is_large = (self.mean * self.mean > MAX_OFFSET_RATIO**2 * self.variance) & (self.scatter > 0)
        return self.mean * is_large

    def is_in_range(self) -> bool:
        """Return whether `check_range` would certainly pass."""
        return _is_in_range(self.mean, self.scatter)

    def check_range(self, name: str) -> None:
        """Raise `ValueError` if a column is not finite, or if its square would overflow or underflow in float64."""
        if self.is_in_range():
            return
        max_magnitude = 1e150
        min_magnitude = 1e-140
        min_scatter = 1e-280  # min_magnitude²
        magnitude = np.abs(self.mean)
        if not (magnitude.max(initial=0) < max_magnitude and self.scatter.max(initial=0) < np.inf):
            raise NonFiniteError(f"{name} contains NaN, infinity or a value too large to square (about 1e150).")
        if self.scatter.min(initial=1) < min_scatter:
            underflow_mask = (magnitude > 0) & (magnitude < min_magnitude) & (self.scatter < min_scatter)
            if underflow_mask.any():
                raise ValueError(f"{name} has a column too small to square (about 1e-140). Rescale it.")


@kernel
def _fill_moments(weight: float, origin: Array, sums: Array, squares: Array, mean: Array, scatter: Array) -> None:
    for j in range(len(origin)):
        offset = sums[j] / weight
        mean[j] = origin[j] + offset
        scatter[j] = squares[j] - sums[j] * offset
        if scatter[j] < 0:
            scatter[j] = 0.0


@kernel
def _is_in_range(mean: Array, scatter: Array) -> bool:
    is_in_range = True
    for j in range(len(mean)):
        is_large_enough = (scatter[j] > 1e-200) | (mean[j] == 0) | (abs(mean[j]) > 1e-100)
        is_in_range &= (abs(mean[j]) < 1e100) & (scatter[j] < np.inf) & is_large_enough
    return is_in_range
