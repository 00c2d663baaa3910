"""Proximal block coordinate descent on a quadratic plus the penalty.

A sweep needs only one entry's derivative and a way to change that entry. Each of the three forms below provides both.
"""

from typing import NamedTuple, Protocol

from ..._compile import compiled_class, kernel
from ..._matrices.row_major import CSRArrays, RowMajorMatrix, add_scaled, dot
from ..._penalties import Penalty
from ..._typing import Array

MAX_KERNEL_WORK = 5e8  # multiply-adds after which a kernel returns, so that KeyboardInterrupt can be raised


class QuadraticForm(Protocol):
    def get_derivative(self, index: int) -> float: ...

    def change_entry(self, index: int, change: float) -> None: ...


class _DenseFields(NamedTuple):
    hessian: Array  # it may have more rows and columns than `gradient` has entries
    gradient: Array


@compiled_class
class DenseForm(_DenseFields):
    """Updates the whole gradient from a row of the Hessian."""

    def get_derivative(self, index: int) -> float:
        return self.gradient[index]

    def change_entry(self, index: int, change: float) -> None:
        row = self.hessian[index]
        for a in range(len(self.gradient)):
            self.gradient[a] += change * row[a]


class _ProductFields(NamedTuple):
    matrix: RowMajorMatrix | CSRArrays
    product: Array  # of the transposed matrix with Δw, the change of the entries
    start_gradient: Array
    border: Array  # as in `ImplicitHessian`
    border_product: Array  # borderᵀ Δw

    def change_entry(self, index: int, change: float) -> None:
        add_scaled(self.matrix, index, change, self.product)
        for k in range(len(self.border_product)):
            self.border_product[k] += change * self.border[index, k]

    def get_offset(self, index: int) -> float:
        """Return the derivative at the start, corrected for the change of the intercepts."""
        offset = self.start_gradient[index]
        for k in range(len(self.border_product)):
            offset -= self.border[index, k] * self.border_product[k]
        return offset


@compiled_class
class ColumnForm(_ProductFields):
    """The rows of `matrix` are the columns of √V X. It updates the change of the predictions."""

    is_gram = False

    def get_derivative(self, index: int) -> float:
        return self.get_offset(index) + dot(self.matrix, index, self.product)


@compiled_class
class SparseGramForm(_ProductFields):
    """`matrix` is XᵀVX in sparse form."""

    is_gram = True

    def get_derivative(self, index: int) -> float:
        return self.get_offset(index) + self.product[index]


class Entries(NamedTuple):
    """The entries of θ that a quadratic covers."""

    columns: Array  # each one's column of θ
    curvatures: Array  # the diagonal of the Hessian
    values: Array
    scratch: Array


@kernel
def sweep(form: QuadraticForm, penalty: Penalty, lam: float, entries: Entries, order: Array) -> tuple[int, float]:
    """Minimise over each block that starts at an index in `order`.

    Return the number of entries that changed, and a lower bound on the decrease of the objective.
    """
    changed_count = 0
    decrease = 0.0
    for start in order:
        end = penalty.find_block_end(entries.columns, start, len(entries.values))
        curvature = 0.0  # the trace bounds a block's Hessian, and equals it for a single entry
        for a in range(start, end):
            curvature += entries.curvatures[a]
        for a in range(start, end):
            entries.scratch[a] = curvature * entries.values[a] - form.get_derivative(a)
        penalty.apply_prox(lam, entries.columns[start], curvature, entries.scratch, start, end)
        for a in range(start, end):
            change = entries.scratch[a] - entries.values[a]
            if change != 0:
                form.change_entry(a, change)
                entries.values[a] = entries.scratch[a]
                changed_count += 1
                decrease += curvature * change * change / 2
    return changed_count, decrease


@kernel
def fill_gradient(form: QuadraticForm, gradient: Array) -> None:
    for a in range(len(gradient)):
        gradient[a] = form.get_derivative(a)
