"""A model's objective and error on any samples."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from .._execution.shards import Data
from .._losses import Gaussian, Loss
from .._objective.objective import Objective
from .._objective.passes import sum_loss_batch
from .._objective.statistics import compute_target_moments
from .._penalties import Penalty
from .._typing import Array
from .factors import NeutralRule, center_effects


class Evaluation(NamedTuple):
    """θ has its intercept at x = origin."""

    data: Data
    origin: Array
    neutral_rules: Sequence[NeutralRule] = ()  # for the levels that the training samples lacked

    def compute_losses(self, loss: Loss, thetas: Array) -> tuple[Array, Array]:
        """Return the mean loss and the error of each θ in a stack."""
        thetas = center_effects(thetas, self.neutral_rules, self.origin)
        totals = self.data.sum(sum_loss_batch, loss, thetas, self.origin) / self.data.weight
        return totals[:, 0], totals[:, 1]

    def compute_objective(self, loss: Loss, penalty: Penalty, user_lam: float, theta: Array) -> tuple[float, float]:
        """Return the user's objective and the error."""
        (mean_loss,), (error,) = self.compute_losses(loss, theta[None])
        penalty_value = user_lam * penalty.compute_value(np.ascontiguousarray(theta)) if user_lam else 0.0
        return float(mean_loss * loss.get_objective_scale(self.data.weight) + penalty_value), float(error)

    def evaluate_iterate(self, objective: Objective, lam: float, theta: Array) -> tuple[float, float]:
        """Return the same for an iterate of the training objective."""
        loss = objective.loss_function
        user_lam = lam * loss.get_objective_scale(objective.data.weight)
        return self.compute_objective(loss, objective.penalty, user_lam, theta)


def compute_user_objective(
    evaluation: Evaluation, losses: list[Loss], penalty: Penalty, lam: float, theta: Array
) -> tuple[float, float]:
    """Return the objective and the error at the user's θ, whose rows are divided among the losses."""
    parts = zip(losses, np.split(theta, len(losses)), strict=True)
    values, errors = zip(*(evaluation.compute_objective(loss, penalty, lam, part) for loss, part in parts), strict=True)
    return sum(values), float(np.mean(errors))


def compute_r_squared(evaluation: Evaluation, theta: Array) -> float:
    errors = [
        evaluation.compute_losses(Gaussian(target, 0.0), row[None, None])[1][0] for target, row in enumerate(theta)
    ]
    variances = evaluation.data.sum(compute_target_moments).variance
    return float(np.mean(1 - np.divide(errors, variances, out=1.0 * np.greater(errors, 0), where=variances > 0)))
