"""A Cholesky factor of a principal submatrix, updated as entries join and leave (Golub & Van Loan, section 6.5).

Each update takes time quadratic in the size. A tiny ridge keeps the factor valid for dependent columns. The step along
a dependency is then huge, and ends where the first coefficient reaches 0, which removes the dependency.
"""

import math
from typing import NamedTuple

import numpy as np

from ..._compile import bind_lapack, compiled_class, kernel
from ..._typing import Array

JITTER = 1e-11  # the ridge, relative to the diagonal

_dpotrf = bind_lapack("dpotrf", 5)


class _CholeskyFields(NamedTuple):
    upper: Array  # R, in its leading rows and columns
    members: Array  # the entries that R covers, in its order
    counts: Array  # the number of members, and then four int32 arguments for LAPACK
    scratch: Array


@compiled_class
class UpdatedCholesky(_CholeskyFields):
    """RᵀR equals `hessian` on the members, but with `diagonal` (which includes the penalty's ridge) on its diagonal."""

    @kernel
    def append(self, hessian: Array, diagonal: Array, index: int) -> None:
        size = self.counts[0]
        column = self.scratch
        for position in range(size):
            column[position] = hessian[index, self.members[position]]
        self.solve_transposed(column)
        pivot = diagonal[index] * (1 + JITTER)
        for position in range(size):
            self.upper[position, size] = column[position]
            pivot -= column[position] * column[position]
        # A negative pivot shows the size of the rounding errors, which later columns must not magnify.
        self.upper[size, size] = math.sqrt(max(pivot, JITTER * diagonal[index], -100 * pivot))
        self.members[size] = index
        self.counts[0] = size + 1

    @kernel
    def remove(self, position: int) -> None:
        """Delete a column of R, and restore the triangle by Givens rotations."""
        upper = self.upper
        size = self.counts[0] - 1
        one = np.uint64(1)  # unsigned indices spare numba a test for negative ones, so that the loops are vectorised
        end = np.uint64(size)
        for i in range(position + 1):
            for k in range(np.uint64(position), end):
                upper[i, k] = upper[i, k + one]
        for i in range(position, size):
            self.members[i] = self.members[i + 1]
            norm = math.hypot(upper[i, i], upper[i + 1, i + 1])
            cos = upper[i, i] / norm
            sin = upper[i + 1, i + 1] / norm
            for k in range(np.uint64(i), end):
                above = upper[i, k]
                below = upper[i + 1, k + one]
                upper[i, k] = cos * above + sin * below
                self.scratch[k] = cos * below - sin * above
            for k in range(np.uint64(i + 1), end):
                upper[i + 1, k] = self.scratch[k]
        self.counts[0] = size

    @kernel
    def factorize(self, hessian: Array, diagonal: Array, size: int) -> None:
        """Start again with LAPACK, on `members[:size]`. If the matrix is not positive definite, R is left empty."""
        for position in range(size):
            row = hessian[self.members[position]]
            for other in range(position, size):
                self.upper[position, other] = row[self.members[other]]
            self.upper[position, position] = diagonal[self.members[position]] * (1 + JITTER)
        self.counts[1] = 76  # "L": a C-ordered upper triangle is a Fortran-ordered lower one
        self.counts[2] = size
        self.counts[3] = len(self.upper)
        address = self.counts.ctypes.data
        _dpotrf(address + 4, address + 8, self.upper.ctypes.data, address + 12, address + 16)
        self.counts[0] = 0 if self.counts[4] else size

    @kernel
    def solve_transposed(self, vector: Array) -> None:
        """Replace the vector with R⁻ᵀ vector."""
        size = np.uint64(self.counts[0])
        for i in range(self.counts[0]):
            value = vector[i] / self.upper[i, i]
            vector[i] = value
            for k in range(np.uint64(i + 1), size):
                vector[k] -= value * self.upper[i, k]

    @kernel
    def solve_upper(self, vector: Array) -> None:
        """Replace the vector with R⁻¹ vector."""
        size = np.uint64(self.counts[0])
        for i in range(self.counts[0] - 1, -1, -1):
            known = 0.0
            for k in range(np.uint64(i + 1), size):
                known += self.upper[i, k] * vector[k]
            vector[i] = (vector[i] - known) / self.upper[i, i]

    @kernel
    def estimate_conditions(self, diagonal: Array, max_condition: float, conditions: Array) -> None:
        """Estimate for each member the inverse of the least eigenvalue of the scaled matrix up to that member.

        This is LINPACK's estimator: solve Rᵀz = ±√diagonal with the signs that make z grow. A member above
        `max_condition` gets ∞, and does not count for the later ones.
        """
        size = self.counts[0]
        sums = self.scratch
        for position in range(size):
            sums[position] = 0.0
        for position in range(size):
            index = self.members[position]
            rhs = math.copysign(math.sqrt(diagonal[index]), -sums[position])
            z = (rhs - sums[position]) / self.upper[position, position]
            conditions[index] = z * z if z * z < max_condition else np.inf
            for k in range(np.uint64(position + 1), np.uint64(size if z * z < max_condition else 0)):
                sums[k] += z * self.upper[position, k]
