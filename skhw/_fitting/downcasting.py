"""float32 coefficients for float32 data, unless that would spoil the model.

The coefficients of nearly dependent columns are far larger than the predictions that they sum to, and need all their
digits.
"""

import numpy as np
from numpy.typing import DTypeLike

from .._objective.coordinates import Coordinates
from .._objective.objective import Objective
from .._objective.protocol import MIN_RELATIVE_OPTIMUM
from .._precision import EPS
from .._typing import Array


def downcast_coefficients(user_thetas: Array, dtype: DTypeLike, typical_row: Array) -> Array:
    """The intercept compensates for the rounding of the coefficients at `typical_row`."""
    rounded = user_thetas.astype(dtype)
    rounded[..., -1] = user_thetas[..., -1] + (user_thetas - rounded)[..., :-1] @ typical_row
    if not np.isfinite(rounded).all():
        raise ValueError("The coefficients are too large for float32. Rescale X or y, or pass X as float64.")
    return rounded


def compute_objective_increases(
    objective: Objective,
    coordinates: Coordinates,
    lams: Array,
    user_thetas: Array,
    rounded_thetas: Array,
    known: tuple[float, float],
) -> Array | None:
    """Return bounds on how much the rounding increases J for a stack of θ, or None if one increase is too large.

    `known` has a lower bound on all the values, and an upper bound on their distances from the optimum.
    """
    max_relative_increase = 5e-7  # half the default tol
    min_value, max_distance = known
    exact, rounded = (
        np.where(objective.trainable_mask, coordinates.encode(thetas.astype(np.float64)), objective.make_start())
        for thetas in (user_thetas, rounded_thetas)
    )
    smallest_value = MIN_RELATIVE_OPTIMUM**0.5 * objective.null_loss  # a near-perfect fit cannot demand more digits
    changes = rounded - exact
    curvature = max(objective.loss_function.max_second_derivative, 1.0)
    loss_terms = curvature * (abs(changes) @ objective.column_scales) ** 2
    second_order = (loss_terms + lams[:, None] * (changes**2 @ objective.penalty.ridge)).sum(axis=1) / 2
    increases = second_order + 2 * np.sqrt(second_order * max_distance)  # a larger slope would show in the distance
    if increases.max() <= max_relative_increase * max(min_value, smallest_value):
        return increases
    values = objective.compute_values(lams, exact)
    increases = np.maximum(objective.compute_values(lams, rounded) - values, 0)
    return increases if (increases <= max_relative_increase * np.maximum(values, smallest_value)).all() else None


def estimate_intercept_increase(objective: Objective, thetas: Array) -> Array:
    """Return what even float64 adds to J, since the user's intercept is at x = 0, which may be far from the samples."""
    assert objective.unshifted is not None
    errors = EPS / 2 * (abs(thetas[..., :-1]) @ abs(objective.unshifted[1]))
    return objective.loss_function.max_second_derivative * np.vecdot(errors, errors) / 2
