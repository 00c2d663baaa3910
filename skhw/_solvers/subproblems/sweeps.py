"""A quadratic plus a separable penalty, minimised by sweeps of coordinate descent alone.

This is for working sets that are too large to factorise, or too sparse for that to be worth its cost. A sweep reads the
columns of X, or their sparse Gram matrix. Before each sweep the last move is extended: at first by a line search, and
if that converges slowly by Nesterov's momentum with restarts, which starts more slowly but has the better rate.
"""

from typing import NamedTuple

import numpy as np

from ..._compile import compiled_class, kernel
from ..._objective.implicit_hessians import ImplicitHessian
from ..._penalties import Penalty
from ..._typing import Array
from ..duality_gap import add_scaling_cost
from .coordinate_descent import MAX_KERNEL_WORK, ColumnForm, Entries, SparseGramForm, fill_gradient, sweep

MAX_SWEEPS = 150  # for one step, after which the caller may choose a better method


@compiled_class
class _Workspace(NamedTuple):
    """`position` holds all that a sweep changes: the values, then the form's two products."""

    position: Array
    previous_position: Array
    entries: Entries
    orders: Array  # of the entries, one for each sweep in turn
    start_values: Array
    # These have shape (1, n_entries), as the penalty expects.
    values: Array
    gradient: Array
    zeros: Array
    penalized_mask: Array


class SweepSubproblem:
    def __init__(self, hessian: ImplicitHessian, penalty: Penalty, n_samples: int) -> None:
        """`penalty` has one column for each entry of the Hessian."""
        size, n_intercepts = hessian.border.shape
        self.hessian = hessian
        self.penalty = penalty
        orders = np.arange(size)[None]
        if not hessian.is_gram:  # in a fixed order, a factor common to all columns would slow the sweeps down
            orders = np.random.default_rng(0).permuted(orders.repeat(20, axis=0), axis=1)
        position, previous_position = np.empty((2, size + (size if hessian.is_gram else n_samples) + n_intercepts))
        self.form = (SparseGramForm if hessian.is_gram else ColumnForm)(
            hessian.matrix, position[size:-n_intercepts], np.empty(size), hessian.border, position[-n_intercepts:]
        )
        entries = Entries(np.arange(size), hessian.diagonal, position[:size], np.empty(size))
        rows = position[None, :size], np.empty((1, size)), np.zeros((1, size))
        self.workspace = _Workspace(
            position, previous_position, entries, orders, np.empty(size), *rows, ~penalty.unpenalized_mask
        )

    def minimize(
        self, lam: float, values: Array, gradient: Array, loss: float, tol: float, forcing: float, is_quadratic: bool
    ) -> tuple[Array, float]:
        """Return the minimiser and the work, from a start with this gradient and loss.

        The model's relative duality gap is reduced to `tol`, or by the factor min(`forcing`, that gap) if that is less.
        """
        workspace = self.workspace
        workspace.position[: len(values)] = workspace.start_values[:] = values
        workspace.position[len(values) :] = 0
        self.form.start_gradient[:] = gradient
        arguments = self.form, workspace, self.penalty, lam, loss, is_quadratic
        _, gap = _run_sweeps(*arguments, tol, 0)
        tol = max(tol, min(forcing, gap) * min(gap, 1.0))
        burst_size = int(min(max(MAX_KERNEL_WORK // (self.hessian.sweep_cost + 1), 10), MAX_SWEEPS))
        sweep_count = 0
        while gap > tol and sweep_count < MAX_SWEEPS:
            count, gap = _run_sweeps(*arguments, tol, burst_size)
            sweep_count += max(count, 1)
        return workspace.values[0], sweep_count * self.hessian.sweep_cost


@kernel
def _run_sweeps(
    form: ColumnForm | SparseGramForm,
    workspace: _Workspace,
    penalty: Penalty,
    lam: float,
    start_loss: float,
    is_quadratic: bool,
    tol: float,
    max_sweeps: int,
) -> tuple[int, float]:
    """Return the number of sweeps and the model's relative duality gap."""
    line_search_sweeps = 30
    overshoot = 1.5  # stopping at the minimum along the line would make successive moves zigzag
    worst_condition = 1e12  # assumed of the Hessian where the gap says nothing
    position = workspace.position
    values = workspace.entries.values
    check_period = 1 if form.is_gram else 4  # from the columns, a gradient costs half a sweep
    streak = count = 0
    previous_value = decrease = np.inf
    has_unpenalized = False
    for a in range(len(values)):
        has_unpenalized |= not workspace.penalized_mask[a]
    while True:
        loss = start_loss
        for k in range(len(form.border_product)):
            loss -= form.border_product[k] ** 2 / 2
        for a in range(len(values)):
            change = values[a] - workspace.start_values[a]
            loss += change * (form.start_gradient[a] + (form.product[a] / 2 if form.is_gram else 0.0))
        for i in range(0 if form.is_gram else len(form.product)):
            loss += form.product[i] ** 2 / 2
        value = abs(loss) + lam * penalty.compute_value(workspace.values)
        if count % check_period == 0 or count == max_sweeps:
            fill_gradient(form, workspace.gradient[0])
            gap, scale = penalty.compute_gap(
                lam, workspace.values, workspace.gradient, workspace.zeros, workspace.penalized_mask, value
            )
            gap += add_scaling_cost(0.0, scale, abs(loss), is_quadratic)
            gap = min(np.inf if has_unpenalized else gap, worst_condition * decrease) / max(value, 1e-300)
            if gap <= tol or count == max_sweeps:
                return count, gap
        streak = streak + 1 if count and value <= previous_value else 0
        previous_value = value
        if streak and count < line_search_sweeps:
            extension = overshoot * _minimize_along_last_move(form, workspace, penalty, lam)
        else:
            extension = max(streak - 1, 0) / (streak + 2)
        for a in range(len(position)):
            current = position[a]
            position[a] += extension * (current - workspace.previous_position[a]) if extension else 0.0
            workspace.previous_position[a] = current
        _, decrease = sweep(form, penalty, lam, workspace.entries, workspace.orders[count % len(workspace.orders)])
        count += 1


@kernel
def _minimize_along_last_move(
    form: ColumnForm | SparseGramForm, workspace: _Workspace, penalty: Penalty, lam: float
) -> float:
    """Return −slope / curvature along position − previous_position, on the current linear pieces of the penalty."""
    position = workspace.position
    previous = workspace.previous_position
    size = len(workspace.start_values)
    slope = curvature = 0.0
    for a in range(size + len(form.product), len(position)):
        slope -= position[a] * (position[a] - previous[a])
        curvature -= (position[a] - previous[a]) ** 2
    for a in range(size):
        move = position[a] - previous[a]
        penalty_slope = penalty.find_linear_piece(a, position[a], move)[0] + penalty.ridge[a] * position[a]
        slope += move * (form.start_gradient[a] + lam * penalty_slope)
        curvature += lam * penalty.ridge[a] * move * move
    # The quadratic term is the product times the values for a Gram matrix, and times itself for the columns.
    factor = position[0 if form.is_gram else size :]
    previous_factor = previous[0 if form.is_gram else size :]
    previous_product = previous[size:]
    for i in range(len(form.product)):
        slope += form.product[i] * (factor[i] - previous_factor[i])
        curvature += (form.product[i] - previous_product[i]) * (factor[i] - previous_factor[i])
    return min(max(-slope / curvature, 0.0), MAX_SWEEPS) if curvature > 0 else 0.0
