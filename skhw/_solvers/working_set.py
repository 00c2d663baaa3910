"""The working set: the entries of θ that a Newton step may change.

It holds every entry that is non-zero or has no kink, and those at 0 whose gradient violates the KKT conditions at
`lookahead · λ`, the worst first. The margin is like that of the strong rule (Tibshirani et al., 2012): it lets one set
serve several iterations and several values of λ. The duality gap covers all entries, so the rule only affects speed.
"""

from typing import Any, NamedTuple

import numpy as np

from .._compile import compiled_class, kernel
from .._penalties import Penalty
from .._typing import Array

COUNTS = np.dtype((np.record, [("entry_count", "i8"), ("required_count", "i8")]))


class _WorkingSetFields(NamedTuple):
    # Entry a is θ[outputs[a], columns[a]]. The entries of a column or a block are adjacent, and the intercept is first.
    outputs: Array
    columns: Array
    priorities: Array  # of θ's shape: how much each entry needs to be added, and −∞ for a member
    counts: Any  # a record with `entry_count`, and the `required_count` that `extend` last needed
    lookahead: float
    min_growth: int  # an extension adds at most this many entries at 0, or as many as are non-zero


@compiled_class
class WorkingSet(_WorkingSetFields):
    @property
    def member_mask(self) -> Array:
        return self.priorities == -np.inf

    @kernel
    def clear(self) -> None:
        for a in range(self.counts.entry_count):
            self.priorities[self.outputs[a], self.columns[a]] = 0.0
        self.counts.entry_count = 0

    @kernel
    def extend(
        self, penalty: Penalty, lam: float, theta: Array, gradient: Array, trainable_mask: Array, column_scales: Array
    ) -> bool:
        """Add entries if any outside the set is not optimal at λ. Return False if they exceed the capacity."""
        n_outputs, width = theta.shape
        is_needed = self.counts.entry_count == 0
        for k in range(n_outputs):
            for j in range(width):
                violation = penalty.compute_kkt_violation(lam, gradient, column_scales, k, j)
                is_violated = (theta[k, j] != 0) | (violation > 0)
                is_needed |= is_violated & trainable_mask[j] & (self.priorities[k, j] > -np.inf)
        if not is_needed:
            return True

        required_count = nonzero_count = 0
        max_priority = 0.0
        for k in range(n_outputs):
            for j in range(width):
                nonzero_count += theta[k, j] != 0
                if not trainable_mask[j] or self.priorities[k, j] == -np.inf:
                    continue
                _, low, high = penalty.find_linear_piece(j, 0.0, 0.0)
                if low < high or not penalty.is_block_zero(theta, k, j):  # low < high: the penalty has no kink at 0
                    self.priorities[k, j] = np.inf
                    required_count += 1
                else:
                    violation = penalty.compute_kkt_violation(self.lookahead * lam, gradient, column_scales, k, j)
                    self.priorities[k, j] = violation
                    max_priority = max(max_priority, violation)
        cutoff = _find_cutoff(self.priorities, max_priority, required_count + max(self.min_growth, nonzero_count))
        self.counts.required_count = self.counts.entry_count + _count_above(self.priorities, cutoff)
        if self.counts.required_count > len(self.columns):
            return False
        for shifted in range(width):
            j = shifted - 1 if shifted else width - 1
            for k in range(n_outputs):
                if self.priorities[k, j] > cutoff:
                    self.outputs[self.counts.entry_count] = k
                    self.columns[self.counts.entry_count] = j
                    self.priorities[k, j] = -np.inf
                    self.counts.entry_count += 1
        return True


class WorkingSetSize(NamedTuple):
    shape: tuple[int, int]  # of θ
    capacity: int
    lookahead: float
    min_growth: int


def allocate_working_set(size: WorkingSetSize) -> WorkingSet:
    outputs, columns = np.empty((2, size.capacity), np.int64)
    return WorkingSet(outputs, columns, np.zeros(size.shape), np.zeros(1, COUNTS)[0], size.lookahead, size.min_growth)


@kernel
def _find_cutoff(priorities: Array, max_priority: float, max_count: int) -> float:
    """Bisect for a value ≥ 0 that at most about `max_count` priorities exceed. The largest always does."""
    if _count_above(priorities, 0.0) <= max_count:
        return 0.0
    low = 0.0
    high = max_priority * (1 - 1e-6)
    for _ in range(30):
        middle = (low + high) / 2
        count = _count_above(priorities, middle)
        if count > max_count:
            low = middle
        else:
            high = middle
            if count > 0.9 * max_count:
                break
    return high


@kernel
def _count_above(priorities: Array, cutoff: float) -> int:
    count = 0
    for k in range(priorities.shape[0]):
        for j in range(priorities.shape[1]):
            count += priorities[k, j] > cutoff
    return count
