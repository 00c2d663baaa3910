"""The Cholesky factor of a Hessian in which the levels of a categorical feature form a diagonal block D.

    H = ⎡ D  Bᵀ ⎤        R = ⎡ √D  √D⁻¹Bᵀ ⎤        SᵀS = A − B D⁻¹ Bᵀ
        ⎣ B  A  ⎦            ⎣ 0   S      ⎦

Only the Schur complement is factorised, so time and memory are linear in the number of levels.
"""

from collections.abc import Callable
from functools import cached_property, partial

import numpy as np

from .._typing import Array
from .cholesky import MIN_DIAGONAL, HessianMultiplier, PivotedCholesky, compute_unit_scale


class SchurComplementCholesky:
    """Has the solves and the null space of `PivotedCholesky`."""

    def __init__(
        self,
        rows: Array,
        indices: tuple[Array, Array],
        ridge: Array,
        default_diagonal: Array,
        multiply: HessianMultiplier,
        find_rank: Callable[[Array], int],
    ) -> None:
        """`rows` is [B A] without the ridge, and `indices` locates the levels and the other entries in a vector.

        The last row belongs to a column of ones, and so is also the diagonal of D.
        """
        self.levels, self.others = indices
        n_levels = len(self.levels)
        n_others = len(self.others)
        self.border = rows[:n_others, :n_levels]
        complement = rows[:n_others, n_levels : n_levels + n_others] + np.diag(ridge[self.others])
        diagonal = np.empty(n_levels + n_others)
        diagonal[self.levels] = rows[-1, :n_levels] + ridge[self.levels]
        diagonal[self.others] = complement.diagonal()
        self.scale = compute_unit_scale(diagonal, default_diagonal)
        self.is_nonzero = diagonal[self.levels] > MIN_DIAGONAL
        self.inverse_roots = self.scale[self.levels] * self.is_nonzero  # √D⁻¹
        block_size = 256  # levels that are eliminated at once, which limits the scratch memory
        for start in range(0, n_levels, block_size):
            block = self.border[:, start : start + block_size] * self.inverse_roots[start : start + block_size]
            complement -= block @ block.T
        self.n_nonzero = n_nonzero = int(self.is_nonzero.sum())
        self.corner = PivotedCholesky(
            np.ascontiguousarray(complement),
            self.scale[self.others],
            partial(self._multiply_complement, multiply),
            lambda pivots: find_rank(np.append(np.ones(n_nonzero), pivots)) - n_nonzero,
        )
        self.rank = n_nonzero + self.corner.rank
        self.is_well_conditioned = self.corner.is_well_conditioned and n_nonzero == n_levels
        self.dependent = np.append(self.others[self.corner.dependent], self.levels[~self.is_nonzero])

    def solve(self, rhs: Array) -> Array:
        solution = self._substitute_back(self.corner.solve(self._eliminate_levels(rhs)))
        solution[:, self.levels] += rhs[:, self.levels] * self.inverse_roots**2
        return solution

    def invert_whitening(self, rows: Array) -> Array:
        solution = self._substitute_back(self.corner.invert_whitening(rows[:, self.n_nonzero :]))
        solution[:, self.levels[self.is_nonzero]] += rows[:, : self.n_nonzero] * self.inverse_roots[self.is_nonzero]
        return solution

    @cached_property
    def null_space(self) -> Array:
        null_space = np.zeros((len(self.scale), len(self.dependent)))
        count = len(self.corner.dependent)
        null_space[:, :count] = (self._substitute_back(self.corner.null_space.T * self.corner.scale) / self.scale).T
        null_space[self.dependent[count:], np.arange(count, len(self.dependent))] = 1
        return null_space

    def _eliminate_levels(self, rhs: Array) -> Array:
        """Return the right-hand sides for the Schur complement."""
        return rhs[:, self.others] - (rhs[:, self.levels] * self.inverse_roots**2) @ self.border.T

    def _substitute_back(self, steps: Array) -> Array:
        """Extend each step of the other entries with the step of the levels that cancels most of it."""
        extended = np.empty((len(steps), len(self.scale)))
        extended[:, self.others] = steps
        extended[:, self.levels] = -(steps @ self.border) * self.inverse_roots**2
        return extended

    def _multiply_complement(self, multiply: HessianMultiplier, directions: Array) -> tuple[Array, Array]:
        product, form = multiply(self._substitute_back(directions.T).T)
        overlap = product[self.levels] * self.inverse_roots[:, None]  # 0 but for rounding
        return self._eliminate_levels(product.T).T, form - overlap.T @ overlap
