"""The record of a fit's iterations."""

from collections.abc import Callable
from typing import NamedTuple, Protocol

import numpy as np

from .._compile import compiled_class
from .._objective.protocol import Point, compute_value
from .._progress import ProgressBar
from .._typing import Array

Row = tuple[float, ...]


class Recorder(Protocol):
    def record(self, iteration: int, lam: float, point: Point) -> None:
        """Iteration 0 is the point from which one run of a loop starts."""

    def should_stop(self) -> bool:
        """Return whether the user has asked to end the fit at the last point."""


class _BufferFields(NamedTuple):
    rows: Array


@compiled_class
class HistoryBuffer(_BufferFields):
    """A recorder for compiled code. It holds the value and the error of as many iterations as it has rows."""

    def record(self, iteration: int, lam: float, point: Point) -> None:
        if iteration < len(self.rows):
            self.rows[iteration, 0] = compute_value(point, lam)
            self.rows[iteration, 1] = point.error

    def should_stop(self) -> bool:
        return False


NO_HISTORY = HistoryBuffer(np.empty((0, 2)))


class Monitor(NamedTuple):
    """What follows a fit's iterations."""

    progress_bar: ProgressBar | None = None
    on_iteration: Callable[[Array], bool] | None = None  # takes θ, and returns whether to stop


NO_MONITOR = Monitor()


class History:
    """Each row has the iteration, the value, the error, and what `callback` returns for θ."""

    def __init__(self, callback: Callable[[Array], Row] | None = None, monitor: Monitor = NO_MONITOR) -> None:
        self.rows: list[Row] = []
        self.callback = callback
        self.progress_bar, self.on_iteration = monitor
        self.is_stopped = False
        self.to_theta: Callable[[Array], Array] | None = None  # while the solver works in other coordinates

    @property
    def needs_each_point(self) -> bool:
        return self.callback is not None or self.progress_bar is not None or self.on_iteration is not None

    def should_stop(self) -> bool:
        return self.is_stopped

    def record(self, iteration: int, lam: float, point: Point) -> None:
        if iteration or not self.rows:
            self.append(lam, point)

    def append(self, lam: float, point: Point, label: int | None = None, ends_iteration: bool = True) -> None:
        """`label` replaces the running count in the first column."""
        is_start = not self.rows
        value = compute_value(point, lam)
        row: Row = (self._get_next_label() if label is None else label, value, point.error)
        if self.callback:
            row += self.callback(self._get_theta(point))
        self.rows.append(row)
        if self.on_iteration and ends_iteration and not is_start:
            self.is_stopped |= self.on_iteration(self._get_theta(point))
        if self.progress_bar is not None:
            self.progress_bar.set_postfix(objective=f"{value:.8g}", refresh=False)
            self.progress_bar.update(int(ends_iteration and not is_start))

    def extend(self, buffer: HistoryBuffer, n_iter: int) -> None:
        """Add the rows of a compiled run."""
        rows = buffer.rows[int(bool(self.rows)) : n_iter + 1].tolist()
        self.rows += [(label, *row) for label, row in enumerate(rows, self._get_next_label())]

    def replace_last(self, lam: float, point: Point) -> None:
        self.append(lam, point, int(self.rows.pop()[0]), ends_iteration=False)

    def repeat_last(self, count: int) -> None:
        """Record iterations in which a solver that has converged stays where it is."""
        label, *values = self.rows[-1]
        self.rows += [(label + offset, *values) for offset in range(1, count + 1)]
        if self.progress_bar is not None:
            self.progress_bar.update(count)

    def to_columns(self, objective_scale: float) -> dict[str, Array]:
        names = "iteration", "objective", "error", "val_objective", "val_error"
        columns = list(zip(*self.rows, strict=True))
        columns[1] = tuple([value * objective_scale for value in columns[1]])
        return {names[index]: np.array(column) for index, column in enumerate(columns)}

    def _get_theta(self, point: Point) -> Array:
        return self.to_theta(point.theta) if self.to_theta else point.theta

    def _get_next_label(self) -> int:
        return int(self.rows[-1][0]) + 1 if self.rows else 0
