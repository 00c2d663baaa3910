"""The textbook Lasso: each sweep sets b to the mean residual, and then soft-thresholds w_1 … w_d in order."""

from collections.abc import Iterator
from typing import cast

import numpy as np

from ..._losses import Gaussian
from ..._objective.objective import Objective
from ..._objective.protocol import Point
from ..._typing import Array
from ..subproblems.coordinate_descent import ColumnForm, Entries, fill_gradient, sweep
from .iterate import Iterate, estimate_decrease


def iterate_cyclic_lasso(objective: Objective, lam: float, theta: Array) -> Iterator[Iterate]:
    """The sweeps use the columns as the user gave them. Only the yielded points have their intercept at the means."""
    data, means = objective.unshifted or (objective.data, objective.center)
    shard = data.gather_rows("accelerate=False")
    is_trainable = objective.trainable_mask[:-1]
    root_weights = np.sqrt(shard.weights / data.weight)
    coef = theta[0, :-1].copy()
    intercept = theta[0, -1] - coef @ means
    y = shard.y[:, cast(Gaussian, objective.loss_function).target_index]
    residuals = root_weights * (shard.compute_raw_predictions(coef[None])[:, 0] + intercept - y)
    zeros = np.zeros(len(coef))
    form = ColumnForm(
        shard.host_X.to_scaled_columns(root_weights), residuals, zeros, np.zeros((len(coef), 0)), np.zeros(0)
    )
    mean_squares = (objective.column_scales[:-1] ** 2 + means**2) * is_trainable
    order = np.arange(len(coef))
    entries = Entries(order, mean_squares, coef, np.empty(len(coef)))
    while True:
        loss = 0.5 * float(residuals @ residuals)
        mean_residual = float(root_weights @ residuals) * objective.trainable_mask[-1]
        theta = np.append(coef, intercept + coef @ means)[None]
        gradient = np.append(zeros, mean_residual)[None]
        fill_gradient(form, gradient[0, :-1])
        gradient[0, :-1] = (gradient[0, :-1] - mean_residual * means) * is_trainable
        point = Point(theta, gradient, loss, objective.penalty.compute_value(theta), 2 * loss, np.ones(1), None)
        yield Iterate(point, estimate_decrease(objective, lam, point), 2 * objective.pass_cost)
        intercept -= mean_residual
        residuals -= mean_residual * root_weights
        sweep(form, objective.penalty, lam, entries, order)
