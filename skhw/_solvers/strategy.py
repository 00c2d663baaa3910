"""The one selector: which Hessian model the Newton loop uses, by estimated cost.

Costs are in the units of `CostModel`, about a nanosecond. They are computed from constants and not measured, so that
the same data gives the same model on a busy machine and an idle one. Every strategy reaches the same optimum.
"""

import math
from collections.abc import Mapping
from enum import StrEnum
from typing import NamedTuple

import numpy as np

from .._matrices.costs import (
    BLAS_COST,
    CALL_COST,
    MAX_FACTOR_ORDER,
    MAX_SMALL_SIZE,
    SCATTER_COST,
    STREAM_COST,
    CostModel,
    check_matrix_size,
    estimate_cholesky_cost,
)
from .._objective.hessians import HessianRequest
from .._objective.objective import Objective
from .._typing import Array
from .hessian_models.preconditioners import AMPLE_SAMPLES_PER_COLUMN
from .hessian_models.update_policy import LONG_WAIT_ITERATIONS, HessianOption, HessianUpdatePolicy

ITERATION_OVERHEAD = 15 * CALL_COST  # of the interpreted loop


class Strategy(StrEnum):
    GRAM = "gram"  # the dense model in the compiled loop, on the Gram matrix of least squares
    IN_MEMORY = "in_memory"  # the dense model in the compiled loop, on a small matrix
    DENSE = "dense"  # the dense model in the interpreted loop, on shards
    BLOCKS = "blocks"  # the per-output model, with a matrix for each output
    COLUMN_SWEEPS = "column_sweeps"  # the same with sweeps over the columns
    GRAM_SWEEPS = "gram_sweeps"  # the same with sweeps over a sparse Gram matrix, which includes any coupling
    QUASI_NEWTON = "quasi_newton"
    ROW_SPACE = "row_space"  # an equivalent problem with at most n features, for which a strategy is selected in turn
    DUAL_ASCENT = "dual_ascent"  # a starting point, which is often within tol
    REFINED = "refined"  # the last resort, which is never selected by cost


class Job(NamedTuple):
    """What remains to be solved."""

    lam: float
    n_lams: int
    size: int  # of the working set
    columns: Array | None = None  # the feature of each entry in and near the working set, if they are known
    start: Array | None = None  # θ, if no strategy has been tried and the fit has a tol


class CostEstimate(NamedTuple):
    total: float  # of the job
    iteration: float  # of one step
    renewal: float  # of the Hessian


class Selection(NamedTuple):
    strategy: Strategy
    estimate: CostEstimate
    budget: float  # the work after which the next best strategy would have been cheaper


def select_strategy(objective: Objective, job: Job, cost_factors: Mapping[Strategy, float]) -> Selection:
    """`cost_factors` corrects the estimates of the strategies that have been tried. ∞ excludes one."""
    if objective.gram_form:  # it exists only where `is_gram_cheaper`
        return Selection(Strategy.GRAM, CostEstimate(0.0, job.size**2, 0.0), np.inf)
    estimates = {Strategy.IN_MEMORY: _estimate_in_memory(objective, job)}
    # The other strategies cannot beat their own overhead, and estimating them would outlast a small fit.
    if cost_factors or estimates[Strategy.IN_MEMORY].total > 5 * ITERATION_OVERHEAD:
        estimates[Strategy.DENSE] = _estimate_dense(objective, job)
        if objective.penalty.is_smooth:
            estimates |= _estimate_smooth_strategies(objective, job)
        elif objective.penalty.is_separable:
            estimates |= _estimate_per_output_strategies(objective, job)
    totals = {strategy: estimate.total * cost_factors.get(strategy, 1.0) for strategy, estimate in estimates.items()}
    best = min(totals, key=totals.__getitem__)
    if totals.pop(best) == np.inf:
        purpose = "An L1 penalty or bound on Dask or a device" if objective.penalty.is_separable else "A block penalty"
        check_matrix_size(job.size, purpose, "Raise lam.", MAX_FACTOR_ORDER)
    if best is Strategy.QUASI_NEWTON:  # it computes an exact Hessian itself once that is worth the cost
        return Selection(best, estimates[best], totals.get(Strategy.ROW_SPACE, np.inf))
    return Selection(best, estimates[best], 1.5 * min(totals.values(), default=np.inf))


def is_gram_cheaper(costs: CostModel, n_lams: int) -> bool:
    """Return whether least squares should form the whole Gram matrix, instead of working sets that take passes."""
    if costs.gather_cost or costs.n_columns <= 32:  # a cluster or a device is then read only once
        return True
    by_working_sets = 8 * costs.estimate_pass_cost(1) + 1.5 * costs.estimate_pass_cost(n_lams) + 2e5
    # What each λ would read of a Gram matrix beyond what sweeps would.
    extra_entries = max(costs.n_columns**2 - max(2 * costs.stored_count, MAX_SMALL_SIZE), 0)
    by_gram = costs.estimate_gram_cost(costs.n_columns) + 2 * STREAM_COST * n_lams * extra_entries
    return costs.n_columns <= MAX_FACTOR_ORDER and by_gram < by_working_sets


def estimate_iteration_cost(objective: Objective) -> float:
    """Of one interpreted iteration: a pass, and the vector operations on θ."""
    size = objective.loss_function.n_outputs * len(objective.trainable_mask)
    return objective.pass_cost + ITERATION_OVERHEAD + 30 * size


def estimate_min_growth(objective: Objective) -> int:
    """Return how many entries a working set can take on for about the cost of the pass that checks the others."""
    costs = objective.data.costs
    max_cost = costs.estimate_pass_cost(1) + ITERATION_OVERHEAD
    size = 32
    while size < costs.n_columns and costs.estimate_gram_cost(2 * size) + 100 * (2 * size) ** 2 < max_cost:
        size *= 2
    return size


def _estimate_exact_total(objective: Objective, job: Job, iteration: float, hessian: float) -> CostEstimate:
    """Count the iterations and Hessians of the dense model. A working set serves about 20 values of λ."""
    later_lams = min(job.n_lams - 1, 20)
    size = float(job.size)
    cholesky = size * size * (2 + size * BLAS_COST / 6)
    iteration += 3 * size * size * STREAM_COST
    if job.size > MAX_FACTOR_ORDER:
        return CostEstimate(np.inf, iteration, np.inf)
    # Along a path, a ridge changes the factor at every other λ.
    refactorizations = later_lams / 2 if later_lams and objective.penalty.ridge.any() else 0
    if objective.is_quadratic:
        total = (3 + later_lams) * iteration + hessian + (1 + refactorizations) * cholesky
    else:
        total = (8 + 2 * later_lams) * iteration + 3 * (hessian + cholesky) + refactorizations * cholesky
    if later_lams and not objective.penalty.is_smooth:  # the factor grows by single rows, which BLAS cannot speed up
        total += size**3 / 6 * STREAM_COST
    return CostEstimate(total, iteration, hessian + cholesky)


def _estimate_in_memory(objective: Objective, job: Job) -> CostEstimate:
    costs = objective.data.costs
    n_outputs = objective.loss_function.n_outputs
    n_rows = costs.effective_row_count
    max_copied_entries = 1 << (18 if costs.is_indexed else 20)  # a sparse pass skips the zeros of a copy
    entry_count = n_rows * costs.n_columns
    if costs.gather_cost or entry_count > max_copied_entries:
        return CostEstimate(np.inf, np.inf, np.inf)
    multiply_add = 0.1 if entry_count < 1e5 else 0.2  # from the second or third cache level
    iteration = n_outputs * (2 * multiply_add * entry_count + 6 * n_rows + 20 * costs.n_columns)
    hessian = job.size * (job.size / 2 * (multiply_add * n_rows + 5) + 0.7 * n_rows * n_outputs)
    # Shards would use threads, and keep each block of samples in the cache.
    slowdown = min(max((entry_count + 4 * n_rows * n_outputs) / 3e5, 1), 3)
    estimate = _estimate_exact_total(objective, job, slowdown * iteration, slowdown * hessian)
    return CostEstimate(estimate.total + 2 * entry_count, estimate.iteration, estimate.renewal)


def _estimate_dense(objective: Objective, job: Job) -> CostEstimate:
    hessian = objective.estimate_hessian_cost(job.size) + ITERATION_OVERHEAD
    return _estimate_exact_total(objective, job, 1.3 * estimate_iteration_cost(objective), hessian)


def _estimate_per_output_strategies(objective: Objective, job: Job) -> dict[Strategy, CostEstimate]:
    costs = objective.data.costs
    n_outputs = objective.loss_function.n_outputs
    later_lams = min(job.n_lams - 1, 20)
    exact_steps = 3 + later_lams if objective.is_quadratic else 8 + 2 * later_lams
    # Without the coupling, convergence is linear, and the gap is first order in the error.
    n_steps = 30 + 25 * later_lams if objective.is_coupled else exact_steps
    n_renewals = 1 if objective.is_quadratic else 3
    iteration = estimate_iteration_cost(objective) + n_outputs * 3 * CALL_COST
    block_size = max(job.size // n_outputs, 1)

    def estimate_total(n_steps: int, subproblem: float, renewal: float) -> CostEstimate:
        return CostEstimate(n_steps * (iteration + subproblem) + n_renewals * renewal, iteration, renewal)

    estimates = {}
    if n_outputs > 1 and n_outputs * block_size**2 <= MAX_FACTOR_ORDER**2:
        union_size = min(job.size, costs.n_columns + 1, 3 * block_size)
        renewal = objective.n_coupled * costs.estimate_gram_cost(union_size)
        renewal += n_outputs * (estimate_cholesky_cost(block_size) + 5 * CALL_COST)
        estimates[Strategy.BLOCKS] = estimate_total(n_steps, n_outputs * 3 * block_size**2 * STREAM_COST, renewal)
    if costs.gather_cost == np.inf or job.columns is None:
        return estimates

    counts = objective.data.stored_counts[job.columns] if len(job.columns) else np.ones(1)
    fraction = min(job.size / len(counts), 1)
    stored = fraction * float(counts.sum())
    setup = n_outputs * (30 * CALL_COST + 3 * costs.stored_count * costs.is_sparse) + 8 * stored
    crowding = min(block_size / costs.effective_row_count, 0.7) ** 0.5  # even independent columns then interfere
    n_sweeps = 20 * (1 + crowding) / (1 - crowding) if objective.is_quadratic else 12
    sweep = 25 * job.size + 2 * (SCATTER_COST if costs.is_sparse else STREAM_COST) * stored + n_outputs * costs.n_rows
    estimates[Strategy.COLUMN_SWEEPS] = estimate_total(
        n_steps, (6 if objective.is_coupled else n_sweeps) * sweep, setup
    )

    n_blocks = n_outputs // objective.n_coupled
    row_length = stored / costs.n_rows / n_blocks
    gram_entries = fraction * float(np.minimum(counts * row_length / 2, job.size / n_blocks / 2).sum())
    if costs.is_sparse and gram_entries < 2 * n_outputs * costs.stored_count:
        renewal = setup + n_outputs * 10 * objective.n_coupled * costs.n_rows + stored * (10 + 3 * row_length)
        estimates[Strategy.GRAM_SWEEPS] = estimate_total(
            exact_steps, n_sweeps * (25 * job.size + gram_entries), renewal
        )
    return estimates


def _estimate_smooth_strategies(objective: Objective, job: Job) -> dict[Strategy, CostEstimate]:
    costs = objective.data.costs
    iteration = estimate_iteration_cost(objective)
    later_lams = min(job.n_lams - 1, 20)
    # L-BFGS needs some 10 iterations with an exact Hessian, and at least twice as many without.
    hessian = objective.estimate_factorization_cost(objective.parameter_mask)
    total = (12 + 6 * later_lams) * iteration + min(1.5 * hessian, (12 + 6 * later_lams) * iteration)
    estimates = {Strategy.QUASI_NEWTON: CostEstimate(total, iteration, hessian)}

    n_features = int(np.count_nonzero(objective.trainable_mask[:-1]))
    n_rows = costs.effective_row_count
    if costs.gather_cost or n_rows >= n_features:
        return estimates
    n_unpenalized = 0 if objective.penalty.is_zero else np.count_nonzero(objective.unpenalized_mask[:-1])
    if n_rows + n_unpenalized < min(n_features, MAX_FACTOR_ORDER):
        reduction = costs.transpose().estimate_gram_cost(costs.n_rows) + 5 * costs.estimate_pass_cost(1)
        reduction += 4 * estimate_cholesky_cost(costs.n_rows)
        estimates[Strategy.ROW_SPACE] = CostEstimate(reduction + total * n_rows / n_features, iteration, reduction)
    is_cold = job.start is not None and not job.start[:, :-1].any()
    if is_cold and job.n_lams == 1 and not n_unpenalized and _suits_dual_ascent(objective, job.lam):
        estimates[Strategy.DUAL_ASCENT] = CostEstimate(6 * iteration, iteration, 0.0)
    return estimates


def count_dual_sweeps(objective: Objective) -> int:
    """Return as many sweeps of dual ascent as cost two iterations of L-BFGS, or as an easy problem takes in all."""
    costs = objective.data.costs
    sweep_cost = 2 * SCATTER_COST * costs.stored_count + 150 * costs.n_rows
    return min(int(2 * estimate_iteration_cost(objective) / sweep_cost), 9)


def _suits_dual_ascent(objective: Objective, lam: float) -> bool:
    """It needs sparse data, one output, and a ridge on every feature that does not dominate the loss."""
    loss = objective.loss_function
    if loss.n_outputs > 1 or objective.penalty.is_zero or objective.penalty.has_offset:
        return False
    if not objective.data.costs.is_indexed or count_dual_sweeps(objective) < 3:
        return False
    ratios = objective.moments.variance / (lam * objective.penalty.ridge[:-1])
    trace = loss.max_second_derivative * float(np.sum(ratios, where=objective.trainable_mask[:-1]))
    return trace > objective.data.costs.n_rows


# The preconditioners of L-BFGS, among which `HessianUpdatePolicy` moves as the iterations add up.


def make_update_policy(objective: Objective, is_first_order: bool = False) -> HessianUpdatePolicy:
    """A first-order fit only changes coordinates, and only after a long wait."""
    iteration = estimate_iteration_cost(objective)
    long_wait = LONG_WAIT_ITERATIONS * iteration
    # The diagonal that needs no pass is nearly as good as the true one, which is therefore a late resort.
    diagonal = HessianOption(long_wait, HessianRequest("diagonal", objective.parameter_mask, objective.means))
    exact = list_exact_option(objective, long_wait if is_first_order else 0.0)
    if is_first_order:
        return HessianUpdatePolicy(iteration, [diagonal, *exact])
    if exact and exact[0].cost <= iteration:
        return HessianUpdatePolicy(iteration, exact)
    options = _list_block_options(objective, exact)
    if min((option.cost for option in options), default=math.inf) >= 5 * iteration:
        options = _list_shared_option(objective) + options
    return HessianUpdatePolicy(iteration, [diagonal, *options])


def list_exact_option(objective: Objective, min_cost: float) -> list[HessianOption]:
    """Return the exact Hessian at no less than `min_cost`, or nothing if it is above the size limit."""
    cost = objective.estimate_factorization_cost(objective.parameter_mask)
    if cost == math.inf or not objective.trainable_mask.any():
        return []
    return [HessianOption(max(cost, min_cost), objective.request_exact_hessian(objective.parameter_mask))]


def _list_shared_option(objective: Objective) -> list[HessianOption]:
    """One block for all outputs. A larger sample than this would save no iterations."""
    costs = objective.data.costs
    size = int(objective.trainable_mask.sum())
    if not (objective.is_coupled and 0 < size <= MAX_FACTOR_ORDER):
        return []
    n_samples = min(16 * size + 300, costs.n_rows)
    cost = costs.estimate_gram_cost(size, n_samples) + estimate_cholesky_cost(size) + 2 * ITERATION_OVERHEAD
    cost += objective.n_coupled * (10 * costs.n_rows / costs.speed + 20 * size**2 * BLAS_COST)  # the weights and solves
    request = HessianRequest("shared", objective.parameter_mask, objective.means, n_samples / costs.n_rows)
    return [HessianOption(cost, request)]


def _list_block_options(objective: Objective, exact: list[HessianOption]) -> list[HessianOption]:
    """One block for each coupled output, from samples that grow fourfold; and then the exact Hessian."""
    costs = objective.data.costs
    n_blocks = objective.n_coupled
    size = int(objective.trainable_mask.sum())
    if not 0 < n_blocks * size**2 <= MAX_FACTOR_ORDER**2:
        return exact
    fixed_cost = estimate_cholesky_cost(size)
    if n_blocks > 1:
        fixed_cost += 25 * CALL_COST + 20 * size**2 * STREAM_COST  # with the solves of ten iterations
    options = []
    n_samples = 2 * size + 300
    cost_multiplier = 1
    while n_samples < costs.n_rows / 3 and cost_multiplier == 1:
        sampling_cost = 25 * CALL_COST + 30 * costs.n_rows / costs.speed
        cost = n_blocks * (costs.estimate_gram_cost(size, n_samples) + fixed_cost + sampling_cost)
        request = HessianRequest("blocks", objective.parameter_mask, objective.means, n_samples / costs.n_rows)
        options.append(HessianOption(cost, request))
        if AMPLE_SAMPLES_PER_COLUMN * size < n_samples < costs.n_rows / 8:  # more would hardly save an iteration
            cost_multiplier = 5
        n_samples *= 4
    if n_blocks > 1:
        cost = cost_multiplier * n_blocks * (costs.estimate_gram_cost(size) + fixed_cost)
        options.append(HessianOption(cost, HessianRequest("blocks", objective.parameter_mask, objective.means)))
    return options + [option._replace(cost=cost_multiplier * option.cost) for option in exact]
