"""Errors for values that are not finite."""

import numpy as np
from sklearn.utils import check_array

from ._typing import Array, Input


class NonFiniteError(ValueError):
    """A sum over X or y was not finite. A caller that still has the user's X can find the position."""


def check_finite_array(values: Input, name: str, ndim: tuple[int, ...]) -> Array:
    """Return `values` as a dense float64 array, or raise an error whose message starts with `name`."""
    try:
        if np.ndim(values) not in ndim:
            expected = " or ".join(f"{n}-D" for n in ndim)
            raise ValueError(f"Expected {expected}, got shape {np.shape(values)}.")
        return check_array(values, dtype=np.float64, ensure_2d=False)
    except (TypeError, ValueError) as error:
        error_type = TypeError if isinstance(error, TypeError) else ValueError
        raise error_type(f"{name} is not valid. {error}") from None
