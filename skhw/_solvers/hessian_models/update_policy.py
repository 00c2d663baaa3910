"""When to compute a Hessian.

A Hessian saves iterations, but how many is unknown in advance. So, as in the ski-rental problem, it is computed once
the iterations have cost about as much as it does, and only if enough of them seem to remain. Easy problems never
compute one, small ones do at every step, and none takes much longer than under the best fixed choice.
"""

from typing import NamedTuple

from ..._compile import subroutine
from ..._objective.hessians import HessianRequest

LONG_WAIT_ITERATIONS = 30.25  # before a late resort. It is no integer, so that rounding decides no comparison.


@subroutine
def is_converging_slowly(last_decrease: float, earlier_decrease: float) -> bool:
    """With a current Hessian near the optimum, the decrease would be under 1%, and shrink at least thirtyfold."""
    return last_decrease > min(earlier_decrease / 30, 0.01)


@subroutine
def is_renewal_due(extra_cost: float, renewal_cost: float, is_slow: bool) -> bool:
    """`extra_cost` is of the iterations after the first at each λ. Slow convergence means that more would follow."""
    return (4 if is_slow else 1) * extra_cost >= renewal_cost


class HessianOption(NamedTuple):
    cost: float
    request: HessianRequest

    @property
    def is_permanent(self) -> bool:
        """A shared block is mostly the columns' correlations. A new one is not worth L-BFGS's loss of its pairs."""
        return self.request.form == "shared"


class HessianUpdatePolicy:
    """Chooses among the preconditioners of L-BFGS."""

    def __init__(self, iteration_cost: float, options: list[HessianOption]) -> None:
        """`options` are in order of increasing accuracy."""
        self.iteration_cost = iteration_cost
        self.options = options[-1:]
        for option in reversed(options[:-1]):
            if 2 * option.cost < self.options[0].cost:  # or a more accurate one costs little more
                self.options.insert(0, option)
        self.index = -1  # of the option in use
        self.total_cost = 2.5 * iteration_cost  # nearly every fit takes more iterations than that
        self.cost_since_update = 0.0

    @property
    def is_always_due(self) -> bool:
        return any(option.cost <= self.iteration_cost and not option.is_permanent for option in self.options[-1:])

    @property
    def is_at_best(self) -> bool:
        return self.index == len(self.options) - 1 and not any(option.is_permanent for option in self.options[-1:])

    def select_option(self, is_stale: bool, remaining_iterations: float) -> HessianOption | None:
        """Count an iteration, and return the Hessian to compute now. `is_stale` means that θ has moved far."""
        saved_fraction = 0.4  # of the remaining iterations, by a better Hessian
        self.total_cost += self.iteration_cost
        self.cost_since_update += self.iteration_cost
        max_cost = min(self.total_cost, (0.5 + saved_fraction * remaining_iterations) * self.iteration_cost)
        index = self._find_best(max_cost)
        if index < max(self.index, 0):
            return None
        cost_ratio = 1 if is_stale else 0 if self.options[index].is_permanent else 0.3
        is_due = self.options[index].cost <= cost_ratio * (self.cost_since_update + self.iteration_cost)
        return self._adopt_option(index) if index > self.index or is_due else None

    def select_best_option(self) -> HessianOption | None:
        """Return the best that a long wait would have allowed."""
        index = self._find_best(max(self.total_cost, LONG_WAIT_ITERATIONS * self.iteration_cost))
        return self._adopt_option(index) if index >= 0 else None

    def _find_best(self, max_cost: float) -> int:
        return max((index for index, option in enumerate(self.options) if option.cost <= max_cost), default=-1)

    def _adopt_option(self, index: int) -> HessianOption:
        self.index = index
        self.cost_since_update = 0.0
        return self.options[index]
