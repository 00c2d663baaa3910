"""Anderson acceleration (Walker & Ni, 2011) of the fixed-point iteration θ ← θ + step(θ)."""

import numpy as np

from ..._typing import Array


class AndersonAccelerator:
    """It learns how the step depends on θ from the differences between iterations, which stay valid along a path."""

    def __init__(self, scales: Array, max_count: int = 12) -> None:
        """Steps are compared after multiplication by `scales`."""
        self.scales = scales
        self.step_differences, self.end_differences = np.empty((2, max_count, len(scales)))
        self.count = 0
        self.last: tuple[Array, Array] | None = None

    def restart(self) -> None:
        """The fixed point has moved, so the next iteration forms no difference with the last."""
        self.last = None

    def accelerate(self, start: Array, end: Array) -> Array:
        """Return the combination of the recent ends for which the same combination of the steps is shortest."""
        step = (end - start) * self.scales
        if self.last is not None:
            index = self.count % len(self.step_differences)
            self.step_differences[index] = step - self.last[0]
            self.end_differences[index] = end - self.last[1]
            self.count += 1
        self.last = step, end
        if not self.count:
            return end
        differences = self.step_differences[: self.count]
        gram = differences @ differences.T
        gram.flat[:: len(gram) + 1] = gram.diagonal() * (1 + 1e-8) + 1e-300
        combination = end - np.linalg.solve(gram, differences @ step) @ self.end_differences[: self.count]
        return np.where(combination * end > 0, combination, end)  # the zeros and the signs stay as they are
