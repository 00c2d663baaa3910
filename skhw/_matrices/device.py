"""A dense design matrix in another array library, on that library's device.

Each chunk of rows is cast to float64 on demand. So no sum depends on the dtype of X, or on a setting that reduces the
precision of float32 products, such as TF32.
"""

from collections.abc import Callable, Iterator

import numpy as np

from .._typing import Array
from .backend import ArrayBackend, as_float64, to_numpy
from .costs import CALL_COST, CostModel

CHUNK_BYTES = 1 << 29  # for a chunk of rows and its raw predictions


class DeviceMatrix:
    is_row_major = False

    def __init__(self, values: Array) -> None:
        self.values = values
        self.shape = tuple(values.shape)
        self.backend = ArrayBackend.from_array(values)
        self.xp = self.backend.xp

    @property
    def costs(self) -> CostModel:
        """Estimates for a data-centre GPU."""
        n_rows, n_columns = self.shape
        latency = 50 * CALL_COST  # a few dozen kernel launches, and the synchronisation after them
        return CostModel(
            n_rows,
            n_columns,
            stored_count=n_rows * n_columns,
            is_sparse=False,
            latency=latency,
            gather_cost=np.inf,
            call=latency / 2,
            speed=500.0,
        )

    def iter_chunks(self, width: int = 1) -> Iterator[tuple[slice, DeviceMatrix]]:
        temporary_count = 4  # arrays of the size of the raw predictions that a loss function holds at once
        chunk_row_count = max(CHUNK_BYTES // (8 * (self.shape[1] + temporary_count * width)), 256)
        for start in range(0, self.shape[0], chunk_row_count):
            rows = slice(start, min(start + chunk_row_count, self.shape[0]))
            yield rows, DeviceMatrix(as_float64(self.values[rows, :]))

    def multiply(self, coefs: Array) -> Array:
        return self.values @ self.backend.to_device(coefs).T

    def multiply_transposed(self, residuals: Array) -> Array:
        return residuals.T @ self.values

    def compute_gram(self, weights: Array, center: Array, columns: Array, first: int = 0) -> Array:
        size = len(columns) + 1
        sqrt_weights = self.xp.sqrt(weights)[:, None]
        center = self.backend.to_device(center[columns])
        gram = self.backend.zeros((size - first, size))
        for rows, chunk in self.select_columns(columns).iter_chunks():
            block = self.xp.concat([(chunk.values - center) * sqrt_weights[rows, :], sqrt_weights[rows, :]], axis=1)
            gram += block[:, first:].T @ block
        return to_numpy(gram)

    def compute_power_sums(self, weights: Array, origin: Array, squared: bool) -> tuple[Array, Array, int]:
        """Every entry is counted as a non-zero: only the sequential solvers use the count."""
        sums = self.backend.zeros((2, self.shape[1]))
        origin = self.backend.to_device(origin)
        for rows, chunk in self.iter_chunks():
            offsets = chunk.values - origin
            offsets = offsets * offsets if squared else offsets
            sums += self.xp.stack([weights[rows] @ offsets, weights[rows] @ (offsets * offsets)])
        return *to_numpy(sums), self.shape[0] * self.shape[1]

    def select_rows(self, index: slice | Array) -> DeviceMatrix:
        return DeviceMatrix(self.xp.take(self.values, self.backend.to_device(index), axis=0))

    def select_columns(self, index: Array) -> DeviceMatrix:
        if np.array_equal(index, np.arange(self.shape[1])):
            return self
        return DeviceMatrix(self.xp.take(self.values, self.backend.to_device(index), axis=1))

    def shift_columns(self, offsets: Array) -> DeviceMatrix:
        return DeviceMatrix(as_float64(self.values) - self.backend.to_device(offsets))

    def map_values(self, function: Callable[[Array], Array]) -> DeviceMatrix:
        return DeviceMatrix(function(self.values))

    def get_row(self, i: int) -> Array:
        return to_numpy(as_float64(self.values[i, :]))
