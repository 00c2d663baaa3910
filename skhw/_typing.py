"""Type aliases shared by all layers."""

from typing import Any

from numpy.typing import NDArray

Array = NDArray[Any]

# What a user may pass: a list, an array, a sparse matrix, a DataFrame or a Dask collection.
Input = Any
