"""The `Penalty` protocol, which is all that objectives and solvers know about a penalty.

A penalty P(θ) is convex, is given at λ = 1, and includes any bounds. θ has shape (n_outputs, n_features + 1), and its
last column, the intercept, is never penalised. P is a sum over blocks of entries. It is a named tuple under
`compiled_class`, so the Newton loop can call its methods from compiled code.
"""

from typing import Protocol, Self

from .._typing import Array


class Penalty(Protocol):
    # The structure of the penalty.

    @property
    def ridge(self) -> Array:
        """For each column, the second derivative of the quadratic part of P."""

    @property
    def is_zero(self) -> bool:
        """Whether P is 0 wherever it is finite."""

    @property
    def is_smooth(self) -> bool:
        """Whether P equals its quadratic part."""

    @property
    def is_separable(self) -> bool:
        """Whether every block is a single entry."""

    @property
    def is_bounded(self) -> bool:
        """Whether a coefficient that is not fixed has a bound."""

    @property
    def has_offset(self) -> bool:
        """Whether the bounds of some coefficient exclude 0."""

    @property
    def unpenalized_mask(self) -> Array:
        """For each column, whether P is constant within its bounds."""

    # Compiled methods.

    def compute_value(self, theta: Array) -> float:
        """Return P(θ)."""

    def compute_slope(self, theta: Array, step: Array) -> float:
        """Return P(θ + step) − P(θ) with the quadratic part linearised, and without catastrophic cancellation."""

    def add_step(self, column: int, value: float, step: float) -> float:
        """Return value + step within the bounds. A step to a bound ends exactly on it."""

    def find_block_end(self, columns: Array, start: int, size: int) -> int:
        """Return the end of the block that starts at `start` in a working set whose entries are in `columns[:size]`."""

    def is_block_zero(self, theta: Array, output: int, column: int) -> bool:
        """Return whether all of this entry's block is 0."""

    def apply_prox(self, lam: float, column: int, curvature: float, values: Array, start: int, end: int) -> None:
        """Replace c = values[start:end] with the minimiser of ½ curvature ‖w‖² − c · w + λ P(w) on one block."""

    def find_linear_piece(self, column: int, value: float, direction: float) -> tuple[float, float, float]:
        """Return (slope, low, high): an interval of one entry on which P minus its quadratic part is linear.

        The interval contains `value`. At a kink it is the one on the side `direction`, or just [value, value] if
        `direction` is 0. It is also [value, value] where P is not piecewise linear in that entry alone.
        """

    def compute_kkt_violation(self, lam: float, gradient: Array, scales: Array, output: int, column: int) -> float:
        """Return how far the loss's gradient exceeds what λ P balances at 0, in units of the columns' `scales`.

        It can be negative, and is the same for all entries of a block.
        """

    def compute_gap(
        self, lam: float, theta: Array, gradient: Array, errors: Array, mask: Array, max_gap: float
    ) -> tuple[float, float]:
        """Return the Fenchel–Young gap λP(θ) + (λP)*(−s g) + s g · θ, and the scale s ≤ 1 that makes it finite.

        The result holds for every g within `errors` of `gradient`. Only the columns in `mask` count. A term of the
        conjugate that would exceed `max_gap` is removed by scaling instead.
        """

    # Methods for setting up and reporting a fit.

    def project(self, theta: Array) -> Array:
        """Return the nearest θ within the bounds."""

    def compute_lam_max(self, gradient: Array) -> float:
        """Return the smallest λ at which every penalised block is 0, given the loss's gradient there."""

    def find_unbounded_columns(self, theta: Array) -> Array:
        """Return the mask of the unpenalised columns that can grow without limit in the direction of θ."""

    def drop_penalty(self) -> Penalty:
        """Return the penalty at λ = 0, which keeps only the bounds."""

    def select_columns(self, columns: Array) -> Self:
        """Return the penalty on these columns of θ."""
