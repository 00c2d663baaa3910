"""`Penalty.find_linear_piece` for arrays of entries."""

import numpy as np

from .._compile import kernel
from .._typing import Array
from .protocol import Penalty


def find_linear_pieces(penalty: Penalty, columns: Array, values: Array, direction: Array | float) -> Array:
    """Return an array with the rows slope, low and high."""
    pieces = np.empty((3, len(columns)))
    _fill_pieces(penalty, np.array(columns, np.int64), np.array(values), direction + np.zeros(len(columns)), pieces)
    return pieces


def find_l1_slopes(penalty: Penalty, columns: Array) -> Array:
    """Return the weight of |w| in a separable penalty that is symmetric in w."""
    return find_linear_pieces(penalty, columns, np.zeros(len(columns)), 1.0)[0]


def find_smooth_columns(penalty: Penalty) -> Array:
    """Return the mask of the columns that have no kink and no bound."""
    width = len(penalty.ridge)
    if penalty.is_smooth:
        return np.ones(width, dtype=bool)
    _, low, high = find_linear_pieces(penalty, np.arange(width), np.zeros(width), 0.0)
    return (low == -np.inf) & (high == np.inf)


@kernel
def _fill_pieces(penalty: Penalty, columns: Array, values: Array, directions: Array, pieces: Array) -> None:
    for a in range(len(columns)):
        pieces[0, a], pieces[1, a], pieces[2, a] = penalty.find_linear_piece(columns[a], values[a], directions[a])
