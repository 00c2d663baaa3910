"""The interface of the design matrix X. Implementations compute in float64 and never modify the user's arrays."""

from collections.abc import Callable, Iterator
from typing import Protocol, Self

from .._typing import Array
from .backend import ArrayBackend
from .costs import CostModel
from .row_major import RowMajorMatrix


class Matrix(Protocol):
    """The operations that reductions over the samples need. Per-sample arguments are arrays of `backend`."""

    @property
    def shape(self) -> tuple[int, ...]: ...

    @property
    def costs(self) -> CostModel: ...

    @property
    def backend(self) -> ArrayBackend: ...

    @property
    def is_row_major(self) -> bool:
        """Whether this is a `HostMatrix` whose `row_major` property returns a view of X rather than a copy."""

    # Arithmetic. The two products are for the chunks that `iter_chunks` yields, and return arrays of `backend`.

    def iter_chunks(self, width: int = 1) -> Iterator[tuple[slice, Matrix]]:
        """Yield (row slice, chunk) in cache-sized chunks, allowing for `width` temporary values per row."""

    def multiply(self, coefs: Array) -> Array:
        """Return X coefsᵀ, of shape (n_rows, n_outputs)."""

    def multiply_transposed(self, residuals: Array) -> Array:
        """Return residualsᵀ X, of shape (n_outputs, n_columns)."""

    def compute_gram(self, weights: Array, center: Array, columns: Array, first: int = 0) -> Array:
        """Return rows `first:` of AᵀSA, where A = [(X − center)[:, columns], 1] and S = diag(weights)."""

    def compute_power_sums(self, weights: Array, origin: Array, squared: bool) -> tuple[Array, Array, int]:
        """Return Σ s_i u_ij, Σ s_i u_ij² and the non-zero count of X, where u is X − origin, squared if `squared`."""

    def get_row(self, i: int) -> Array: ...

    # Derived matrices.

    def select_rows(self, index: slice | Array) -> Self: ...

    def select_columns(self, index: Array) -> Self: ...

    def shift_columns(self, offsets: Array) -> Matrix:
        """Return X − offsets."""

    def map_values(self, function: Callable[[Array], Array]) -> Self:
        """Apply `function` elementwise. It must map 0 to 0."""


class HostMatrix(Matrix, Protocol):
    """The additional operations that threads, kernels and in-memory solvers need."""

    def count_stored_entries(self) -> Array:
        """Return the number of stored entries in each column."""

    def compute_max_abs(self) -> float:
        """Return max |x_ij|, or NaN if any entry is NaN."""

    def transpose(self) -> HostMatrix: ...

    def drop_empty_columns(self, keep_mask: Array) -> tuple[Self, slice | Array]:
        """Drop the empty columns that `keep_mask` does not select, if that lowers the cost of a pass.

        Return the resulting matrix and the indices of its columns in X.
        """

    def find_split_indices(self, fractions: Array) -> Array:
        """Return the row indices that split the stored entries at these cumulative fractions."""

    def to_array(self) -> Array: ...

    @property
    def row_major(self) -> RowMajorMatrix: ...

    def to_scaled_columns(self, row_factors: Array) -> RowMajorMatrix:
        """Return a row-major copy of (diag(row_factors) X)ᵀ, in which each column of X is contiguous."""
