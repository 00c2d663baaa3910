"""Estimated costs of the operations on X, from which the solvers choose their strategy.

The unit is about one nanosecond on one core. Only ratios matter. The costs are constants rather than measurements, so
that the same data gives the same model on a busy machine and on an idle one.
"""

import math
from dataclasses import dataclass, replace

from .._typing import Array

CALL_COST = 10_000.0  # a few lines of Python and NumPy
BLAS_COST = 0.1  # a multiply-add in a matrix product
STREAM_COST = 0.4  # a multiply-add on a vector that is streamed from memory
SCATTER_COST = 1.0  # a multiply-add with indirect addressing
MAX_SMALL_SIZE = 1 << 17  # the number of entries up to which X has the cost of a dense matrix, in any format

# The order of the largest square matrix that a solver chooses to factorise: 288 MB.
MAX_FACTOR_ORDER = 6_000


def check_matrix_size(order: int, purpose: str, advice: str, limit: int = 16_000) -> None:
    """Raise `ValueError` if a square matrix of this order exceeds `limit`.

    The default is the largest matrix that a user can request: 2 GB, of which a solver holds about four copies.
    """
    if order > limit:
        raise ValueError(
            f"{purpose} needs a {order:,} × {order:,} matrix ({8e-9 * order**2:,.1f} GB), which exceeds the "
            f"limit of {limit:,} × {limit:,}. {advice}"
        )


def check_array_size(shape: tuple[int, ...], description: str, advice: str, copy_count: int = 1) -> None:
    """Raise `ValueError` if `copy_count` arrays of raw predictions or coefficients would be too large."""
    max_entry_count = 500_000_000  # 4 GB
    entry_count = math.prod(shape)
    if copy_count * entry_count > max_entry_count:
        dimensions = " × ".join(f"{size:,}" for size in shape)
        raise ValueError(
            f"An array of {description} would have {dimensions} entries ({8e-9 * entry_count:,.1f} GB), "
            f"which exceeds the limit of {max_entry_count // copy_count:,}. {advice}"
        )


def compute_chunk_row_count(width: int) -> int:
    """Return the number of rows of `width` float64 values that fit in 32 MB."""
    return max((1 << 22) // width, 1)


def estimate_cholesky_cost(order: int) -> float:
    return 3 * CALL_COST + order**2 * 10 + order**3 / 6 * 1.5 * BLAS_COST


@dataclass(slots=True)
class CostModel:
    """The properties of X and of its execution backend that determine the cost of each operation."""

    n_rows: int
    n_columns: int
    stored_count: int
    is_sparse: bool
    latency: float = CALL_COST  # to start a pass over the data and collect its result
    gather_cost: float = 0.0  # to collect all rows in local memory
    call: float = CALL_COST  # to start a part of a pass, such as one Gram matrix
    speed: float = 1.0  # the throughput on the rows, relative to the host
    n_dense_columns: int = 0  # the columns of a sparse X that are stored densely, and multiplied by BLAS
    levels: range = range(0)  # the one-hot columns of one categorical feature: at most one 1 per row

    def estimate_pass_cost(self, n_vectors: int) -> float:
        """Estimate the cost of one pass that multiplies `n_vectors` vectors by X and then by Xᵀ."""
        indexed_cost = self._indexed_per_row * SCATTER_COST * (1 + n_vectors)
        dense_cost = self._dense_per_row * (STREAM_COST + 4 * BLAS_COST * n_vectors)
        all_rows_cost = self.effective_row_count * (indexed_cost + dense_cost + 10 * n_vectors)
        return self.latency + all_rows_cost / self.speed + 10 * self.n_columns * n_vectors

    def estimate_gram_cost(self, n_columns: int, n_rows: float | None = None) -> float:
        """Estimate the cost of XᵀX for `n_columns` columns and `n_rows` rows (by default, all rows)."""
        all_rows_cost = (n_rows or self.effective_row_count) * self._estimate_gram_row_cost(n_columns)
        return self.call + all_rows_cost / self.speed + 4 * n_columns**2

    def estimate_schur_cost(self, n_columns: int, n_other_columns: int) -> float:
        """Estimate the cost of XᵀX without the diagonal block of `levels`, plus that block's Schur complement."""
        all_rows_cost = self.effective_row_count * self._estimate_gram_row_cost(n_columns)
        elimination_cost = n_columns * n_other_columns * (4 + n_other_columns * BLAS_COST / 2)
        return 10 * self.call + all_rows_cost / self.speed + elimination_cost

    @property
    def thread_work(self) -> int:
        """The work of one pass, in units of one indexed entry."""
        return self.stored_count // (1 if self.is_sparse else 3) + (10 - 2 * self.n_dense_columns // 3) * self.n_rows

    def shift_columns(self, offsets: Array) -> CostModel:
        """Return the model of X − offsets. A shifted one-hot column is dense, so its block is no longer diagonal."""
        return replace(self, levels=range(0)) if offsets[self.levels.start : self.levels.stop].any() else self

    def transpose(self) -> CostModel:
        return CostModel(self.n_columns, self.n_rows, self.stored_count, self.is_sparse)

    def _estimate_gram_row_cost(self, n_columns: int) -> float:
        """Estimate the cost per row of a Gram matrix of `n_columns` columns."""
        indexed = self._indexed_per_row * n_columns / self.n_columns
        dense = min(self._dense_per_row, n_columns) if self.is_indexed else n_columns
        read_cost = 1.5 * (indexed + dense) + self._indexed_per_row * SCATTER_COST
        return read_cost + indexed**2 / 2 * SCATTER_COST + indexed * dense * STREAM_COST + dense**2 / 2 * BLAS_COST

    # Small matrices have the same estimated costs in every format, and whether samples are weighted or repeated.
    # The overhead dominates those differences, and equal estimates give identical iterates.

    @property
    def effective_row_count(self) -> int:
        return max(self.n_rows, min(256, MAX_SMALL_SIZE // self.n_columns))

    @property
    def is_indexed(self) -> bool:
        return self.is_sparse and self.n_rows * self.n_columns > MAX_SMALL_SIZE

    @property
    def _dense_per_row(self) -> int:
        """The number of entries per row that are stored contiguously."""
        return self.n_dense_columns if self.is_indexed else self.n_columns

    @property
    def _indexed_per_row(self) -> float:
        """The mean number of entries per row that are addressed through an index."""
        return self.stored_count / self.n_rows - self.n_dense_columns if self.is_indexed else 0.0
