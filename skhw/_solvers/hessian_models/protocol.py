"""What the Newton loop needs from a quadratic model of the loss."""

from typing import Any, Protocol

from ..._objective.protocol import Point
from ..._typing import Array


class HessianModel(Protocol):
    """`objective` is a `NewtonObjective` for the dense model, and an `Objective` for the others."""

    @property
    def step(self) -> Array:
        """The result of `compute_step`, of θ's shape."""

    def update(self, objective: Any, lam: float, point: Point, last_decrease: float) -> bool:
        """Select the working set, and renew the Hessian if that is worth its cost.

        `last_decrease` is the relative decrease that the last step predicted, or 0 before the first step at this λ.
        Return False if another model should take over.
        """

    def compute_step(self, objective: Any, lam: float, point: Point, tol: float) -> None:
        """Minimise the model plus the penalty, accurately enough for a relative duality gap of `tol`."""

    def compute_duality_gap(self, objective: Any, lam: float, point: Point, tol: float) -> float:
        """Return a bound on J − J*, or ∞ if further steps with this Hessian would not give one either."""

    def recover(self, objective: Any, lam: float, point: Point) -> bool:
        """Improve the model after its step or its dual point has failed. Return False if that is not possible."""
