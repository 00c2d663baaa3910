"""What a first-order solver yields."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from ..._compile import kernel
from ..._objective.objective import Objective
from ..._objective.protocol import Point
from ..._penalties import Penalty
from ..._typing import Array
from ..certificate import compute_smooth_gradient
from ..hessian_models.preconditioners import make_diagonal_preconditioner


@dataclass
class SGDState:
    """`partial_fit` carries it from call to call."""

    theta: Array
    iterate_sum: Array | None  # if the iterates are averaged
    update_count: int = 0

    @classmethod
    def from_theta(cls, theta: Array, is_averaged: bool = False) -> SGDState:
        return cls(theta.copy(), np.zeros_like(theta) if is_averaged else None)

    def copy(self) -> SGDState:
        iterate_sum = None if self.iterate_sum is None else self.iterate_sum.copy()
        return SGDState(self.theta.copy(), iterate_sum, self.update_count)


class Iterate(NamedTuple):
    point: Point
    decrease: float  # of the objective, that the solver predicts is left; or NaN
    work: float  # since the previous iterate
    excess: float = 0.0  # of the point's value over that of the point which `decrease` refers to
    sgd_state: SGDState | None = None
    label: int | None = None  # in the history, if that counts updates
    ends_iteration: bool = True


# Takes the objective, λ and the starting θ. The first iterate is the starting point.
IterateGenerator = Callable[[Objective, float, Array], Iterator[Iterate]]


def estimate_decrease(objective: Objective, lam: float, point: Point) -> float:
    """Return the decrease that a diagonal Hessian predicts."""
    if objective.penalty.is_smooth:
        gradient = compute_smooth_gradient(objective, lam, point)
        return 0.5 * float(np.vdot(gradient, make_diagonal_preconditioner(objective, lam, point)(gradient)))
    curvatures = objective.column_scales**2 * objective.trainable_mask * point.curvatures.mean()
    return _sum_coordinate_decreases(objective.penalty, lam, point.theta, point.gradient, curvatures, np.empty(1))


@kernel
def _sum_coordinate_decreases(
    penalty: Penalty, lam: float, theta: Array, gradient: Array, curvatures: Array, scratch: Array
) -> float:
    total = 0.0
    for k in range(theta.shape[0]):
        for j in range(theta.shape[1]):
            if curvatures[j] > 0:
                scratch[0] = curvatures[j] * theta[k, j] - gradient[k, j]
                penalty.apply_prox(lam, j, curvatures[j], scratch, 0, 1)
                change = scratch[0] - theta[k, j]
                total += (curvatures[j] + lam * penalty.ridge[j]) * change * change / 2
    return total
