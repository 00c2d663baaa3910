"""A triangular factor R with RᵀR = H that is accurate in every direction, although the matrix H is not.

A Gram matrix squares the condition number, and so loses the difference between a year's cube and its lower powers.
Pivoted Cholesky (LAPACK dpstrf) factorises the directions that H still resolves. The others are the remainders of some
columns after projecting out the first ones. Those remainders are formed from the samples, where they have all their
digits, and are factorised in turn.
"""

from collections.abc import Callable
from functools import cached_property

import numpy as np
from scipy.linalg import blas, lapack

from .._precision import CHOLESKY_PIVOT_TOL, MIN_CHOLESKY_PIVOT
from .._typing import Array

# Returns HN and NᵀHN, computed from the samples, for the directions in the columns of N.
HessianMultiplier = Callable[[Array], tuple[Array, Array]]

MIN_DIAGONAL = 1e-290  # the inverse of a smaller diagonal entry would overflow in use


def compute_unit_scale(diagonal: Array, default: Array | float) -> Array:
    """Return the factors that give each column length 1. `default` replaces a diagonal entry that is 0."""
    return 1 / np.sqrt(np.where(diagonal > MIN_DIAGONAL, diagonal, default))


class PivotedCholesky:
    """`upper` is R for the columns in the order `pivots`, multiplied by `scale`. It has `rank` rows."""

    def __init__(
        self, matrix: Array, scale: Array, multiply: HessianMultiplier, find_rank: Callable[[Array], int]
    ) -> None:
        """Overwrite `matrix`. `find_rank` returns the number of pivots to keep, given all in decreasing order."""
        self.scale = scale
        matrix *= scale
        matrix *= scale[:, None]
        self.upper, self.pivots = _factorize(matrix, CHOLESKY_PIVOT_TOL)
        self.is_well_conditioned = len(self.upper) == len(matrix)
        if not self.is_well_conditioned:
            while len(self.upper) < len(matrix) and self._factorize_remainders(multiply):
                pass
            self.upper = self.upper[: find_rank(self.diagonal)]
        self.rank = len(self.upper)
        self.independent = self.pivots[: self.rank]
        self.dependent = self.pivots[self.rank :]
        self.square = np.asfortranarray(self.upper[:, : self.rank])

    @property
    def diagonal(self) -> Array:
        """The length of each independent column after projecting out those before it."""
        return self.upper.diagonal()

    @cached_property
    def null_space(self) -> Array:
        """One column for each linear dependency, in scaled units."""
        return self._find_remainders()

    def solve(self, rhs: Array) -> Array:
        """Return a solution of Hx = b for each row b of `rhs`. It is 0 in the dependent columns."""
        solution = np.zeros(rhs.shape)
        scaled = rhs * self.scale
        for k in range(len(rhs) if self.rank else 0):
            whitened = blas.dtrsv(self.square, scaled[k][self.independent], trans=1, overwrite_x=True)
            solution[k][self.independent] = blas.dtrsv(self.square, whitened, overwrite_x=True)
        solution *= self.scale
        return solution

    def whiten(self, rhs: Array) -> Array:
        """Return R⁻ᵀb for each row b of `rhs`."""
        return _solve_triangular(self.square, (rhs * self.scale)[:, self.independent].T, transposed=True).T

    def invert_whitening(self, rows: Array) -> Array:
        """Return R⁻¹u for each row u."""
        solution = np.zeros((len(rows), len(self.scale)))
        solution[:, self.independent] = _solve_triangular(self.square, rows.T).T
        return solution * self.scale

    def to_matrix(self) -> Array:
        """Return R for the columns in their original order and units."""
        return (np.tril(self.upper.T)[self.pivots.argsort()] / self.scale[:, None]).T

    def _find_remainders(self) -> Array:
        rank, size = self.upper.shape
        remainders = np.empty((size, size - rank))
        remainders[self.pivots[:rank]] = -_solve_triangular(self.upper[:, :rank], self.upper[:, rank:])
        remainders[self.pivots[rank:]] = np.eye(size - rank)
        return remainders

    def _factorize_remainders(self, multiply: HessianMultiplier) -> bool:
        """Add the pivots that the remainders' own Gram matrix resolves. Return whether smaller ones could matter."""
        rank = len(self.upper)
        scale = self.scale[:, None]
        product, form = multiply(self._find_remainders() * scale)
        overlap = _solve_triangular(self.upper[:, :rank], (product * scale)[self.pivots[:rank]], transposed=True)
        form -= overlap.T @ overlap
        tolerance = max(CHOLESKY_PIVOT_TOL * form.diagonal().max(), MIN_CHOLESKY_PIVOT**2)
        corner, order = _factorize(form, tolerance)
        self.pivots[rank:] = self.pivots[rank:][order]
        self.upper[:, rank:] = (self.upper[:, rank:] + overlap)[:, order]
        if len(corner):
            self.upper = np.vstack([self.upper, np.pad(corner, [(0, 0), (rank, 0)])])
        return tolerance > MIN_CHOLESKY_PIVOT**2


def _factorize(matrix: Array, tolerance: float) -> tuple[Array, Array]:
    """Return the rows of R whose squared pivots exceed `tolerance`, and the pivots. The lower triangle is undefined."""
    if not len(matrix):
        return matrix, np.arange(0)
    upper, pivots, rank, _ = lapack.dpstrf(matrix.T, tol=tolerance, overwrite_a=True)
    rank = rank if upper[0, 0] ** 2 > tolerance else 0  # LAPACK accepts the first pivot whatever its size
    return upper[:rank], np.subtract(pivots, 1, dtype=np.intp)


def _solve_triangular(upper: Array, rhs: Array, transposed: bool = False) -> Array:
    if rhs.size and rhs.shape[1] == 1:  # several times faster
        return blas.dtrsv(upper, rhs[:, 0], trans=transposed)[:, None]
    return lapack.dtrtrs(upper, rhs, trans=transposed)[0] if rhs.size else rhs
