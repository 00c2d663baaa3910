"""The change of variables between the user's θ and the solvers'."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from .._compile import kernel
from .._execution.shards import Data
from .._precision import NULL_SPACE_TOL
from .._typing import Array
from .predictor import compute_intercepts


class Coordinates(NamedTuple):
    """A solver's θ has only the kept columns, and its intercept is the raw prediction at x = origin."""

    n_features: int
    kept: slice | Array
    origin: Array

    def encode(self, user_theta: Array) -> Array:
        """Return the solvers' θ, or a stack of them."""
        coefs = user_theta[..., :-1][..., self.kept]
        return np.concatenate([coefs, (user_theta[..., -1] + coefs @ self.origin)[..., None]], axis=-1)

    def decode(self, theta: Array) -> Array:
        """Return the user's θ, or a stack of them."""
        theta = theta if theta.flags.carray else theta.copy()
        if isinstance(self.kept, slice):
            user_theta = theta.copy()
        else:  # only the non-zero columns are written, so that a sparse path leaves most of its memory untouched
            user_theta = np.zeros((*theta.shape[:-1], self.n_features + 1))
            used = np.flatnonzero(theta[..., :-1].reshape(-1, len(self.kept)).any(axis=0))
            user_theta[..., self.kept[used]] = theta[..., used]
        _write_intercepts(theta.reshape(-1, theta.shape[-1]), self.origin, user_theta.reshape(-1, self.n_features + 1))
        return user_theta

    def find_changed_columns(
        self, directions: Array, recode: Callable[[Array, float], Array] = lambda steps, sign: steps
    ) -> Array:
        """Return the mask of the columns of the user's θ that change along any of a stack of directions.

        `recode` is a linear map of θ with its intercept at 0. With `sign=-1` it adds every term that it would subtract.
        """
        steps = directions.copy()
        term_sizes = abs(directions)
        steps[..., -1] = compute_intercepts(directions, self.origin)
        term_sizes[..., -1] = compute_intercepts(term_sizes, -abs(self.origin))
        return self.expand_mask(np.any(abs(recode(steps, 1)) > NULL_SPACE_TOL * recode(term_sizes, -1), axis=(0, 1)))

    def expand_mask(self, mask: Array) -> Array:
        """Return the mask of the user's θ for a mask of the solvers' θ."""
        return np.append(self.expand_to_all_features(mask[:-1]), mask[-1])

    def expand_to_all_features(self, values: Array, fill: float = 0) -> Array:
        """Return one value for each feature, given one for each kept column."""
        shape = (*values.shape[:-1], self.n_features)
        expanded = np.full(shape, fill, values.dtype) if fill else np.zeros(shape, values.dtype)
        expanded[..., self.kept] = values
        return expanded

    def select_kept_columns(self, data: Data) -> Data:
        data = data.check_finite()
        return data if isinstance(self.kept, slice) else data.select_columns(self.kept)


@kernel
def _write_intercepts(theta: Array, origin: Array, user_theta: Array) -> None:
    for k in range(len(theta)):
        intercept = theta[k, len(origin)]
        for j in range(len(origin)):
            intercept -= theta[k, j] * origin[j]
        user_theta[k, user_theta.shape[1] - 1] = intercept
