"""An array API matrix X, which stays on its device. y and sample_weight are validated on the host and copied to it."""

from dataclasses import dataclass
from typing import Any

import numpy as np
from array_api_compat import is_torch_array, is_writeable_array

from .._execution.device import DeviceData
from .._execution.shards import Data, Shard
from .._matrices.backend import ArrayBackend
from .._matrices.device import DeviceMatrix
from .._typing import Input
from .devices import is_in_host_memory
from .features import encode_in_layout
from .labels import Labels
from .local_dataset import LocalDataset


def check_device_features(X: Input) -> Input:
    backend = ArrayBackend.from_array(X)
    if is_torch_array(X):
        if "strided" not in str(X.layout):
            raise TypeError("X is a sparse tensor. Pass a dense one, or a SciPy sparse matrix.")
        X = X.detach()
    if not backend.xp.isdtype(X.dtype, ("bool", "integral", "real floating")):
        raise ValueError(f"X must hold real numbers, got {X.dtype}.")
    if X.ndim != 2 or not all(X.shape):
        raise ValueError(f"X must be a 2D array with at least one row and column, got shape {tuple(X.shape)}.")
    return X


def get_float_dtype(X: Input) -> np.dtype[Any]:
    """Return the dtype of the coefficients of a model fitted on X. Half precision is promoted to float32."""
    xp = ArrayBackend.from_array(X).xp
    return np.dtype(np.float32 if xp.isdtype(X.dtype, "real floating") and X.dtype != xp.float64 else np.float64)


@dataclass
class DeviceDataset(LocalDataset):
    @property
    def dtype(self) -> np.dtype[Any]:
        return get_float_dtype(self.X)

    def to_data_if_weighted(self, labels: Labels | None) -> Data | None:
        if is_in_host_memory(self.X):  # the host kernels are several times faster, and np.asarray does not copy
            view = encode_in_layout(np.asarray(self.X), self.layout)
            return LocalDataset(view, self.y, self.weights, self.layout, self.groups).to_data_if_weighted(labels)
        _check_backend_capabilities(self.backend)
        X = DeviceMatrix(self.X)
        y, weights = self.encode_outcomes(labels)
        if not weights.any():
            return None
        if not weights.all():
            dropped_rows = X.select_rows(np.flatnonzero(weights == 0))
            if not X.xp.all(X.xp.isfinite(dropped_rows.values)):
                raise ValueError("X contains NaN or infinity.")
            kept_indices = np.flatnonzero(weights)
            X = X.select_rows(kept_indices)
            y = y[kept_indices]
            weights = weights[kept_indices]
        return DeviceData(Shard(X, X.backend.to_device(y), X.backend.to_device(weights), self.weighted_groups))


def _check_backend_capabilities(backend: ArrayBackend) -> None:
    if "float64" not in backend.xp.__array_namespace_info__().dtypes(device=backend.device):
        raise TypeError(f"A fit accumulates in float64, which {backend} does not support. Move X to the CPU.")
    if not is_writeable_array(backend.zeros(0)):
        raise TypeError(f"A fit updates arrays in place, which {backend} does not allow. Convert X to PyTorch or CuPy.")
