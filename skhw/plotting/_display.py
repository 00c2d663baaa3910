"""The base class of the Displays, and shared axis formatting."""

from abc import ABC, abstractmethod
from typing import Any, Self

import matplotlib.pyplot as plt
import numpy as np
from matplotlib.axes import Axes
from matplotlib.axis import Axis
from matplotlib.ticker import MaxNLocator

from .._typing import Array

# For user-supplied text. By default matplotlib parses text between two $ as mathtext.
LITERAL_TEXT_OPTIONS: dict[str, Any] = {"parse_math": False, "usetex": False}

ERROR_NAMES = {"squared": "Mean squared error", "misclassification": "Misclassification rate"}


class Display(ABC):
    def plot(self, ax: Axes | None = None) -> Self:
        """Draw the stored values, and set `ax_` and `figure_`.

        Parameters
        ----------
        ax : matplotlib Axes, optional
            The axes to draw on. By default a new figure is created.

        Returns
        -------
        self
        """
        self.ax_ = plt.subplots(layout="constrained")[1] if ax is None else ax
        self.figure_ = self.ax_.figure
        self._draw(self.ax_)
        return self

    @abstractmethod
    def _draw(self, ax: Axes) -> None: ...


def format_lambda_axis(ax: Axes, lams: Array) -> None:
    ax.set_xlabel("Penalty λ")
    positive_lams = lams[lams > 0]
    if len(positive_lams) == len(lams):
        ax.set_xscale("log")
    elif len(positive_lams):  # a log axis would drop λ = 0
        ax.set_xscale("symlog", linthresh=10 ** np.floor(np.log10(positive_lams.min())))


def add_literal_legend(ax: Axes) -> None:
    """Name every labelled line as typed. `legend` alone would parse "$", and skip a label that starts with "_"."""
    lines = [line for line in ax.get_lines() if not str(line.get_label()).startswith("_child")]
    legend = ax.legend(lines, [" "] * len(lines))
    for text, line in zip(legend.get_texts(), lines, strict=True):
        text.set(text=line.get_label(), **LITERAL_TEXT_OPTIONS)


def use_integer_ticks(axis: Axis) -> None:
    if axis.get_scale() == "linear":  # the caller's axes may already have a non-linear scale
        axis.set_major_locator(MaxNLocator("auto", integer=True, steps=[1, 2, 5, 10]))


def select_marker(x: Array) -> str:
    """Return a marker for the data points, or none if they are too many to distinguish."""
    max_marker_count = 40
    return "." if len(x) <= max_marker_count else ""
