"""The limited-memory BFGS update (Nocedal & Wright, section 7.2)."""

import math
from collections.abc import Callable

import numpy as np
from scipy.linalg.blas import daxpy, ddot

from ..._objective.protocol import Point
from ..._typing import Array


class LBFGSHistory:
    """The recent curvature pairs: each has a change s of θ, and the change y of the gradient."""

    def __init__(self, size: int, max_pair_count: int, max_storage: int) -> None:
        """θ has `size` entries. The pairs take at most `max_storage` values or 16 MB, but there is at least one."""
        pair_count = max(min(max_pair_count, max(max_storage, 1 << 21) // (2 * size)), 1)
        self.parameter_differences, self.gradient_differences = np.empty((2, pair_count, size))
        self.inner_products = np.empty(pair_count)  # sᵀy
        self.indices: list[int] = []  # of the rows in use, oldest first

    def add_pair(self, before: Point, after: Point, ridge: Array | None) -> None:
        """The points' gradients lack the ridge, whose second derivatives are given for each column."""
        unused = set(range(len(self.inner_products))).difference(self.indices)
        index = min(unused) if unused else self.indices.pop(0)
        np.subtract(after.theta.ravel(), before.theta.ravel(), out=self.parameter_differences[index])
        np.subtract(after.gradient.ravel(), before.gradient.ravel(), out=self.gradient_differences[index])
        self._accept_pair(index, ridge)

    def add_ridge(self, ridge: Array) -> None:
        """Make the pairs those of an objective with this much more curvature in each column."""
        indices = self.indices
        self.indices = []
        for index in indices:
            self._accept_pair(index, ridge)

    def discard_pairs(self, kept_count: int = 0) -> None:
        del self.indices[: max(len(self.indices) - kept_count, 0)]

    def compute_step(self, gradient: Array, precondition: Callable[[Array], Array]) -> Array:
        """Return −H⁻¹ gradient by the two-loop recursion, with the preconditioner scaled to fit the last pair."""
        shape = gradient.shape
        remainder = np.negative(gradient, order="C")
        del gradient  # θ may be as large as the memory allows ten times
        if not self.indices:
            return precondition(remainder)
        s = self.parameter_differences
        y = self.gradient_differences
        alphas = {}
        for index in reversed(self.indices):
            alphas[index] = ddot(s[index], remainder.ravel()) / self.inner_products[index]
            daxpy(y[index], remainder.ravel(), a=-alphas[index])
        step = np.ascontiguousarray(precondition(remainder))
        del remainder
        last = self.indices[-1]
        step *= self.inner_products[last] / max(ddot(y[last], precondition(y[last].reshape(shape)).ravel()), 1e-300)
        for index in self.indices:
            beta = ddot(y[index], step.ravel()) / self.inner_products[index]
            daxpy(s[index], step.ravel(), a=alphas[index] - beta)
        return step

    def _accept_pair(self, index: int, ridge: Array | None) -> None:
        s = self.parameter_differences[index]
        y = self.gradient_differences[index]
        if ridge is not None:
            for start in range(0, len(s), len(ridge)):
                y[start : start + len(ridge)] += ridge * s[start : start + len(ridge)]
        self.inner_products[index] = ddot(s, y)
        if 1e-300 < self.inner_products[index] < math.inf:
            self.indices.append(index)
