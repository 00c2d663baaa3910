"""A fixed step size that is too large raises an error, and gives no model."""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from ..._objective.objective import Objective
from ..._objective.protocol import compute_value
from .iterate import Iterate


@dataclass(frozen=True)
class DivergenceCheck:
    step_size: float
    is_stochastic: bool

    def check_iterates(self, objective: Objective, lam: float, iterates: Iterator[Iterate]) -> Iterator[Iterate]:
        l2_strength = lam * objective.penalty.ridge[0] / 2
        if self.step_size * l2_strength >= 1:
            name = "lam" if objective.penalty.is_smooth else "lam × (1 − l1_ratio)"
            raise ValueError(
                f"step_size × {name} must be below 1, got {self.step_size:g} × {l2_strength:g}. Gradient descent "
                f"cannot converge with a weight decay factor of {1 - 2 * self.step_size * l2_strength:g}. "
                "Lower step_size, or use step_size='auto'."
            )
        for iterate in iterates:
            if not compute_value(iterate.point, lam) < np.inf:
                raise self._make_error("overflowed")
            yield iterate

    def check_descent(self, objective: Objective, start_value: float, end_value: float) -> None:
        # Noise alone can leave SGD somewhat above its start, but a valid full-batch step never increases the objective.
        max_value = 2 * max(start_value, objective.null_loss) if self.is_stochastic else start_value
        if end_value > max_value * (1 + 1e-9):
            raise self._make_error(f"rose from {start_value:.4g} to {end_value:.4g}")

    def _make_error(self, symptom: str) -> ValueError:
        return ValueError(
            f"step_size={self.step_size:g} is too large for these data: the objective {symptom}. "
            "Lower step_size, scale the features, or use step_size='auto'."
        )
