"""A quadratic plus the penalty, minimised with its Hessian as a dense matrix.

The support is the entries at which the penalty has no kink. While it and its signs stay fixed, the minimum solves a
linear system. So sweeps of coordinate descent find the support, and an active-set method (Osborne, Presnell & Turlach,
2000) finishes with exact solves. Sweeps continue until they have cost about as much as updating the factor would.
"""

import math
from typing import Any, NamedTuple

import numpy as np

from ..._compile import compiled_class, kernel
from ..._penalties import Penalty
from ..._precision import CHOLESKY_PIVOT_TOL
from ..._typing import Array
from .coordinate_descent import MAX_KERNEL_WORK, DenseForm, Entries, sweep
from .updated_cholesky import UpdatedCholesky

# The rows of `DenseSubproblem.vectors`, which has one column for each entry.
(VALUE, GRADIENT, CURVATURE, DIAGONAL, CONDITION, RESIDUAL, LOW, HIGH, SCRATCH) = range(9)

STATE = np.dtype(
    (np.record, [("size", "i8"), ("step_count", "i8"), ("factor_lam", "f8"), ("sweep_work", "f8"), ("last_norm", "f8")])
)


class _DenseFields(NamedTuple):
    hessian: Array  # of the loss, in its leading rows and columns
    columns: Array  # each entry's column of θ
    vectors: Array
    order: Array  # scratch
    factor: UpdatedCholesky  # on the support
    state: Any


@compiled_class
class DenseSubproblem(_DenseFields):
    """To use it, fill `hessian` and call `set_size`, then fill the rows VALUE and GRADIENT and call `minimize`."""

    @kernel
    def set_size(self, first: int, size: int, column_scales: Array) -> None:
        """Adopt the entries from `first` on. With `first=0`, the Hessian is new."""
        for a in range(first, size):
            # Saturation can leave a column without curvature. Its rounding errors then make the duality gap large.
            self.hessian[a, a] = max(self.hessian[a, a], 1e-30 * column_scales[self.columns[a]] ** 2)
            self.vectors[CURVATURE, a] = self.hessian[a, a]
            self.vectors[CONDITION, a] = 0.0
        self.state.size = size
        if first == 0:
            self.factor.counts[0] = 0

    def minimize(self, penalty: Penalty, lam: float, tolerance: float) -> None:
        """Stop when the remaining decrease is at most `tolerance`, or is rounding error."""
        is_resumed = False
        while not self._advance(penalty, lam, tolerance, is_resumed):
            is_resumed = True

    @kernel
    def is_singular(self) -> bool:
        """Return whether the last call of `minimize` has found nearly dependent columns in the support."""
        max_condition = 0.0
        for a in range(self.state.size):
            max_condition = max(max_condition, self.vectors[CONDITION, a])
        return max_condition == np.inf

    @kernel
    def _advance(self, penalty: Penalty, lam: float, tolerance: float, is_resumed: bool) -> bool:
        """Return False to let Python handle signals, and True when done."""
        max_steps = 3000
        state = self.state
        size = state.size
        vectors = self.vectors
        form = DenseForm(self.hessian, vectors[GRADIENT, :size])
        entries = Entries(self.columns, vectors[CURVATURE], vectors[VALUE, :size], vectors[SCRATCH])
        if not is_resumed:
            state.step_count = 0
            state.sweep_work = 0.0
            state.last_norm = np.inf
            self._update_diagonal(penalty, lam)
        work = 0.0
        while work < MAX_KERNEL_WORK:
            state.step_count += 1
            support_size = self._find_support(penalty, lam)
            update_work = self._estimate_update_work(support_size)
            uses_factor = update_work <= 3 * (state.sweep_work + support_size * size) + 1e3
            is_solved = False
            if uses_factor:
                work += update_work + self._update_factor(support_size, update_work)
                norm = self._compute_residual_norm()
                # Another solve helps only until rounding error is all that is left.
                is_solved = norm * norm <= tolerance or norm > state.last_norm / 2
                if not is_solved:
                    state.last_norm = norm
                    work += self._solve_on_support(form)

            block_count = start = 0
            while start < size:  # after a solve, only the entries at a kink can decrease the objective
                self.order[block_count] = start
                block_count += not (uses_factor and vectors[LOW, start] < vectors[HIGH, start])
                start = penalty.find_block_end(self.columns, start, size)
            changed_count, decrease = sweep(form, penalty, lam, entries, self.order[:block_count])
            state.sweep_work += (changed_count + 1) * size
            work += (changed_count + 20) * size
            if decrease > tolerance:
                state.last_norm = np.inf
            elif is_solved:
                return True
            elif not uses_factor:
                state.sweep_work = np.inf  # sweeps can stall far from the minimum
            if state.step_count > max_steps:
                return True
        return False

    @kernel
    def _update_diagonal(self, penalty: Penalty, lam: float) -> None:
        """Add the ridge to the diagonal. A large factor is kept while its λ is close, at the cost of more solves."""
        max_lam_change = 0.15 if self.factor.counts[0] > 50 else 0.0
        is_outdated = abs(lam - self.state.factor_lam) > max_lam_change * lam or not self.factor.counts[0]
        if is_outdated:
            self.state.factor_lam = lam
        for a in range(self.state.size):
            ridge = penalty.ridge[self.columns[a]]
            self.vectors[DIAGONAL, a] = self.vectors[CURVATURE, a] + self.state.factor_lam * ridge
            if is_outdated and ridge > 0:
                self.factor.counts[0] = 0

    @kernel
    def _find_support(self, penalty: Penalty, lam: float) -> int:
        """Store each entry's linear piece of the penalty, and the negative gradient of the whole objective on it."""
        vectors = self.vectors
        support_size = 0
        for a in range(self.state.size):
            column = self.columns[a]
            slope, low, high = penalty.find_linear_piece(column, vectors[VALUE, a], 0.0)
            vectors[LOW, a] = low
            vectors[HIGH, a] = high
            vectors[RESIDUAL, a] = -vectors[GRADIENT, a] - lam * (slope + penalty.ridge[column] * vectors[VALUE, a])
            support_size += low < high
        return support_size

    @kernel
    def _estimate_update_work(self, support_size: int) -> float:
        """Return the multiply-adds that make the factor cover the support, by updates or else by LAPACK."""
        member_count = self.factor.counts[0]
        removal_work = kept_count = 0.0
        for position in range(member_count):
            a = self.factor.members[position]
            if self.vectors[LOW, a] < self.vectors[HIGH, a]:
                kept_count += 1.0
            else:
                removal_work += 2.0 * member_count * (member_count - position)
        update_work = removal_work + (float(support_size) ** 3 - kept_count**3) / 6
        return min(update_work, _estimate_lapack_work(support_size))

    @kernel
    def _update_factor(self, support_size: int, update_work: float) -> float:
        """Make the factor cover the support, and estimate its conditioning. Return the work beyond `update_work`."""
        factor = self.factor
        vectors = self.vectors
        size = self.state.size
        if not update_work and vectors[CONDITION, factor.members[0] if support_size else 0]:
            return 0.0
        if update_work >= _estimate_lapack_work(support_size):
            count = 0
            for a in range(size):
                if vectors[LOW, a] < vectors[HIGH, a]:
                    factor.members[count] = a
                    count += 1
            factor.factorize(self.hessian, vectors[DIAGONAL], count)
        for a in range(size):
            vectors[CONDITION, a] = 0.0  # from here on, it is non-zero for the members only
        for position in range(factor.counts[0] - 1, -1, -1):
            a = factor.members[position]
            if vectors[LOW, a] < vectors[HIGH, a]:
                vectors[CONDITION, a] = 1.0
            else:
                factor.remove(position)
        for a in range(size):
            if vectors[LOW, a] < vectors[HIGH, a] and not vectors[CONDITION, a]:
                factor.append(self.hessian, vectors[DIAGONAL], a)
        factor.estimate_conditions(vectors[DIAGONAL], 1 / CHOLESKY_PIVOT_TOL, vectors[CONDITION])
        return float(support_size * support_size)

    @kernel
    def _compute_residual_norm(self) -> float:
        """Return an estimate from above of the H⁻¹-norm of the objective's gradient on the support."""
        total = 0.0
        max_condition = 1.0
        for position in range(self.factor.counts[0]):
            a = self.factor.members[position]
            total += self.vectors[RESIDUAL, a] / self.vectors[DIAGONAL, a] * self.vectors[RESIDUAL, a]
            max_condition = max(max_condition, min(self.vectors[CONDITION, a], 1 / CHOLESKY_PIVOT_TOL**1.5))
        return math.sqrt(total * max_condition)

    @kernel
    def _solve_on_support(self, form: DenseForm) -> float:
        """Move to the minimum on the current pieces, and drop each entry that reaches a kink. Return the work."""
        factor = self.factor
        vectors = self.vectors
        target = vectors[SCRATCH]
        step = factor.scratch
        work = 0.0
        for a in range(self.state.size):
            target[a] = vectors[VALUE, a]
        while work < MAX_KERNEL_WORK:
            count = factor.counts[0]
            for position in range(count):
                step[position] = vectors[RESIDUAL, factor.members[position]]
            factor.solve_transposed(step)
            factor.solve_upper(step)
            work += 2.0 * count * count
            length = 1.0
            blocking_position = -1
            kink = 0.0
            for position in range(count):
                a = factor.members[position]
                end = vectors[HIGH, a] if step[position] > 0 else vectors[LOW, a]
                if abs(end - target[a]) < length * abs(step[position]):
                    length = abs((end - target[a]) / step[position])
                    blocking_position = position
                    kink = end
            for position in range(count):
                a = factor.members[position]
                target[a] = min(max(target[a] + length * step[position], vectors[LOW, a]), vectors[HIGH, a])
                vectors[RESIDUAL, a] *= 1 - length
            if blocking_position < 0:
                break
            a = factor.members[blocking_position]
            target[a] = vectors[LOW, a] = vectors[HIGH, a] = kink
            factor.remove(blocking_position)
            vectors[CONDITION, factor.members[0]] = 0.0  # the estimates are out of date
            self.state.last_norm = np.inf
        for a in range(self.state.size):
            if target[a] != vectors[VALUE, a]:
                form.change_entry(a, target[a] - vectors[VALUE, a])
                vectors[VALUE, a] = target[a]
                work += self.state.size
        return work


def allocate_dense_subproblem(columns: Array) -> DenseSubproblem:
    """Its capacity is the length of `columns`."""
    capacity = len(columns)
    matrices = np.empty((2, capacity, capacity))
    vectors = np.zeros((10, capacity))
    indices = np.zeros((2, capacity), np.int64)
    factor = UpdatedCholesky(matrices[1], indices[0], np.zeros(5, np.int32), vectors[9])
    return DenseSubproblem(matrices[0], columns, vectors, indices[1], factor, np.zeros(1, STATE)[0])


@kernel
def _estimate_lapack_work(size: int) -> float:
    """In multiply-adds of the update loops, which LAPACK exceeds several times in speed."""
    return size * size * (size / 25 + 5.0) + 1e4
