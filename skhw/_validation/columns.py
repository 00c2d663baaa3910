"""The arguments that have one value for each row of X: y, sample_weight and groups."""

from typing import Any

import numpy as np
import pandas as pd

from .._matrices.backend import is_non_numpy_array, to_numpy
from .._typing import Input
from .devices import get_column_backend
from .frames import Frame, as_column_frame


def to_host(values: Input, name: str) -> Any:
    """Return the values in a form that NumPy reads correctly. A null becomes None or NaN."""
    if values is None or type(values) is np.ndarray:
        return values
    if is_non_numpy_array(values):
        get_column_backend(values, name)  # refuses a device without `array_api_dispatch`
        return to_numpy(values)
    frame = _wrap_categorical(values)
    if frame is None:
        return values
    codes, levels, _ = frame.read_factor(0)
    if codes.min(initial=0) < 0:
        return np.array([*levels, None], dtype=object)[codes]
    return pd.Index(levels).to_numpy()[codes]


def get_categories(y: Input) -> list[Any] | None:
    """Return the categories in the order of y's dtype, if it defines one."""
    if type(y) is np.ndarray:
        return None
    if isinstance(dtype := getattr(y, "dtype", None), pd.CategoricalDtype):
        return dtype.categories.tolist()
    frame = _wrap_categorical(y)
    factor = frame.read_factor(0) if frame and frame.get_column_kinds()[0] == "category" else None
    return factor.values if factor and factor.is_ordered else None


def check_row_order(**arguments: Input) -> None:
    """Rows are matched by position. Raise if two pandas indexes show that they are in different orders."""
    indexes = [(name, value.index) for name, value in arguments.items() if isinstance(value, pd.Series | pd.DataFrame)]
    for name, index in indexes[1:]:
        first_name, first = indexes[0]
        if len(index) == len(first) and not index.equals(first) and index.isin(first).all() and first.isin(index).all():
            raise ValueError(
                f"{first_name} and {name} have the same index labels in different orders. To match rows by label, pass "
                f"{name}.loc[{first_name}.index]. To match them by position, pass {name}.to_numpy()."
            )


def _wrap_categorical(values: Input) -> Frame | None:
    """NumPy would read a null in an Arrow dictionary as one of its values."""
    frame = as_column_frame(values)
    return frame if frame and frame.get_column_kinds().get(0) in ("category", "text") else None
