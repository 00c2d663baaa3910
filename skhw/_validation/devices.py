"""Selection of the array backend, according to scikit-learn's `array_api_dispatch` setting."""

import numpy as np
from array_api_compat import is_torch_array
from sklearn import get_config

from .._matrices.backend import HOST, ArrayBackend, is_non_numpy_array
from .._typing import Array, Input

HOST_DEVICE_TYPES = 1, 3  # kDLCPU and kDLCUDAHost (pinned memory) in DLPack


def get_backend(values: Input, name: str = "X") -> ArrayBackend:
    """Return the backend of `values`. Without `array_api_dispatch`, only arrays in host memory are accepted."""
    if not is_non_numpy_array(values):
        return HOST
    if get_config()["array_api_dispatch"]:
        return ArrayBackend.from_array(values)
    if not is_in_host_memory(values):
        raise ValueError(
            f"{name} is an array of {ArrayBackend.from_array(values)}. To compute on it, set the environment variable "
            "SCIPY_ARRAY_API=1 and call sklearn.set_config(array_api_dispatch=True). Otherwise convert it to NumPy."
        )
    return HOST


def get_column_backend(values: Input, name: str) -> ArrayBackend:
    """The same for values that are copied to the host, and so may have a dtype that NumPy lacks."""
    is_copied = is_torch_array(values) and values.is_cpu and not get_config()["array_api_dispatch"]
    return HOST if is_copied else get_backend(values, name)


def is_in_host_memory(values: Array) -> bool:
    """Return whether NumPy can read `values` without a transfer."""
    device_type, _ = values.__dlpack_device__()
    if device_type not in HOST_DEVICE_TYPES:
        return False
    backend = ArrayBackend.from_array(values)
    try:
        np.asarray(backend.xp.empty(0, dtype=values.dtype, device=backend.device))
    except TypeError, ValueError, RuntimeError:  # the exception type depends on the array library
        return False
    return True
