"""Array backends: NumPy on the host, or another array library on its device.

Per-sample arrays stay on their backend, and code that handles them uses only the array API standard. Arrays of the size
of θ are NumPy arrays, and are transferred with `ArrayBackend.to_device` and `to_numpy`.
"""

from dataclasses import dataclass
from typing import Any

import numpy as np
from array_api_compat import array_namespace, device, is_array_api_obj, is_cupy_array, is_torch_array

from .._typing import Array


@dataclass(frozen=True)
class ArrayBackend:
    """An array namespace and a device."""

    xp: Any
    device: Any

    @classmethod
    def from_array(cls, values: Any) -> ArrayBackend:
        return cls(array_namespace(values), device(values)) if is_non_numpy_array(values) else HOST

    def __str__(self) -> str:
        return f"{self.xp.__name__.rpartition('.')[-1]} on {self.device}"

    def to_device(self, values: Any) -> Array:
        """NumPy arrays are copied first, since a library may alias their memory, or reject read-only memory."""
        if self is HOST or is_non_numpy_array(values):
            return values
        return self.xp.asarray(np.array(values, order="C"), device=self.device)

    def zeros(self, shape: int | tuple[int, ...]) -> Array:
        return self.xp.zeros(shape, dtype=self.xp.float64, device=self.device)


HOST = ArrayBackend(np, "cpu")


def is_non_numpy_array(values: Any) -> bool:
    """Whether `values` is a materialised array of another array API library. Dask arrays are not materialised."""
    return not isinstance(values, np.ndarray) and hasattr(values, "__dlpack_device__") and is_array_api_obj(values)


def get_namespace(values: Array) -> Any:
    return np if isinstance(values, np.ndarray) else array_namespace(values)


def to_numpy(values: Any) -> Any:
    """Copy a non-NumPy array to a new NumPy array. Return any other object unchanged."""
    if not is_non_numpy_array(values):
        return values
    if is_cupy_array(values):
        return values.get()
    if not is_torch_array(values):
        return np.array(np.from_dlpack(values, device="cpu"))
    is_narrow_float = values.is_floating_point() and values.itemsize < 4  # NumPy has no bfloat16
    return np.array((values.float() if is_narrow_float else values).numpy(force=True))


def as_float64(values: Array) -> Array:
    xp = get_namespace(values)
    return xp.astype(values, xp.float64, copy=False)


def encode_one_hot(y: Array, n_classes: int) -> Array:
    """Return a boolean mask of shape (n_samples, n_classes) that selects the true class of each sample."""
    return y[:, None] == get_namespace(y).arange(n_classes, device=device(y))
