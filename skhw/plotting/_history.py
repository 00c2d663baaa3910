"""The convergence history of one fit."""

from dataclasses import dataclass
from typing import Any, Literal, Self

from matplotlib.axes import Axes
from sklearn.base import is_classifier

from .. import SGDLogistic
from .._typing import Array
from ._display import ERROR_NAMES, Display, add_literal_legend, select_marker, use_integer_ticks
from ._model import UnwrappedEstimator


@dataclass(eq=False, repr=False)
class HistoryDisplay(Display):
    """The objective or the error after each iteration, on training and validation data.

    Parameters
    ----------
    iterations : ndarray of shape (n_rows,)
    curves : dict of str to ndarray of shape (n_rows,)
        One curve for each name in the legend.
    iteration_name, metric_name : str
        The labels of the axes.

    Attributes
    ----------
    ax_ : matplotlib Axes
    figure_ : matplotlib Figure

    Examples
    --------
    >>> from sklearn.datasets import load_iris
    >>> from skhw import HillClimbLogistic
    >>> from skhw.plotting import HistoryDisplay
    >>> X, y = load_iris(return_X_y=True)
    >>> model = HillClimbLogistic(max_iter=20, tol=None).fit(X[::2], y[::2], X_val=X[1::2], y_val=y[1::2])
    >>> HistoryDisplay.from_estimator(model, metric="error").curves["Validation"].shape
    (21,)
    """

    iterations: Array
    curves: dict[str, Array]
    iteration_name: str = "Iteration"
    metric_name: str = "Objective"

    @classmethod
    def from_estimator(
        cls,
        estimator: Any,
        *,
        metric: Literal["objective", "error"] = "objective",
        name: str | None = None,
        val_name: str = "Validation",
        ax: Axes | None = None,
    ) -> Self:
        """Draw a fitted model's `history_`.

        Parameters
        ----------
        estimator : fitted estimator
            Alone or in a Pipeline or a search. There is a validation curve if `fit` was given `X_val`.
        metric : {"objective", "error"}, default="objective"
            The error is the misclassification rate, or the mean squared error of a regression.
        name : str, optional
            Names the model in the legend, to compare several on one `ax`.
        val_name : str, default="Validation"
            The legend label of the validation data.
        ax : matplotlib Axes, optional

        Returns
        -------
        HistoryDisplay
        """
        model = UnwrappedEstimator(estimator)
        history = model.get_attribute("history_")
        error_name = ERROR_NAMES["misclassification" if is_classifier(model.final) else "squared"]
        metric_names = {"objective": "Objective", "error": error_name}
        if metric not in metric_names:
            raise ValueError(f"metric must be 'objective' or 'error', got {metric!r}.")
        curves = {}
        for split_name, column in ("Training", metric), (val_name, f"val_{metric}"):
            if column in history:
                label = split_name if name is None else f"{name}, {split_name.lower()}"
                curves[label] = history[column]
        return cls(history["iteration"], curves, _get_iteration_name(model.final), metric_names[metric]).plot(ax)

    def _draw(self, ax: Axes) -> None:
        for index, (name, values) in enumerate(self.curves.items()):
            style = "--" if index else "-"  # curves that coincide both stay visible
            ax.plot(self.iterations, values, linestyle=style, marker=select_marker(values), label=name)
        ax.set(xlabel=self.iteration_name, ylabel=self.metric_name)
        use_integer_ticks(ax.xaxis)
        add_literal_legend(ax)


def _get_iteration_name(model: Any) -> str:
    if getattr(model, "record_every", None):
        return "Update"
    return "Epoch" if isinstance(model, SGDLogistic) or getattr(model, "solver", "") == "sgd" else "Iteration"
