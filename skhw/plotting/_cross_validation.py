"""The validation curve of a search over λ or T."""

from dataclasses import dataclass
from itertools import cycle
from typing import Any, Self

from matplotlib.axes import Axes
from sklearn.base import is_classifier

from .._typing import Array
from ._display import Display, format_lambda_axis, select_marker, use_integer_ticks
from ._model import unwrap_estimator


@dataclass(eq=False, repr=False)
class CrossValidationDisplay(Display):
    """The cross-validated score against λ or T, in a band of one standard error.

    Parameters
    ----------
    parameter : {"lam", "max_iter"}
    values, mean, sem : ndarray of shape (n_values,)
        The values tried, the mean score over the folds and its standard error.
    choices : dict of str to float
        A vertical line for each name in the legend.
    score_name : str
        The label of the vertical axis.

    Attributes
    ----------
    ax_ : matplotlib Axes
    figure_ : matplotlib Figure

    Examples
    --------
    >>> from sklearn.datasets import load_diabetes
    >>> from skhw import CDLassoCV
    >>> from skhw.plotting import CrossValidationDisplay
    >>> model = CDLassoCV().fit(*load_diabetes(return_X_y=True))
    >>> CrossValidationDisplay.from_estimator(model).score_name
    'Mean squared error'
    """

    parameter: str
    values: Array
    mean: Array
    sem: Array
    choices: dict[str, float]
    score_name: str

    @classmethod
    def from_estimator(cls, estimator: Any, *, ax: Axes | None = None) -> Self:
        """Draw `cv_results_`. A negated loss, such as "neg_log_loss", is shown as the loss.

        Of several values of `l1_ratio`, the chosen one is drawn.

        Parameters
        ----------
        estimator : fitted CDLassoCV, NewtonLogisticCV or IterationSearchCV
            Alone or in a Pipeline or a search.
        ax : matplotlib Axes, optional

        Returns
        -------
        CrossValidationDisplay
        """
        searches = [
            layer for layer in unwrap_estimator(estimator) if "sem_test_score" in getattr(layer, "cv_results_", ())
        ]
        if not searches:
            raise TypeError(f"{type(estimator).__name__} holds no CDLassoCV, NewtonLogisticCV or IterationSearchCV.")
        search = searches[0]
        results = search.cv_results_
        if "lam" in results:
            is_selected_ratio = results["l1_ratio"] == search.l1_ratio_
            results = {name: column[is_selected_ratio] for name, column in results.items()}
            parameter = "lam"
            default_scoring = "neg_log_loss" if is_classifier(search) else "neg_mean_squared_error"
            choices = {
                f"Best: λ = {search.lam_min_:.3g}": search.lam_min_,
                f"One-standard-error rule: λ = {search.lam_1se_:.3g}": search.lam_1se_,
            }
        else:
            parameter = "max_iter"
            default_scoring = "accuracy"
            choices = {f"Best: T = {search.best_iter_}": search.best_iter_}
        scoring = "score" if callable(search.scoring) else search.scoring or default_scoring
        mean = results["mean_test_score"] * (-1 if scoring.startswith("neg_") else 1)
        score_name = scoring.removeprefix("neg_").replace("_", " ").capitalize()
        return cls(parameter, results[parameter], mean, results["sem_test_score"], choices, score_name).plot(ax)

    def _draw(self, ax: Axes) -> None:
        (line,) = ax.plot(self.values, self.mean, marker=select_marker(self.values), label="Mean over the folds")
        band = self.mean - self.sem, self.mean + self.sem
        ax.fill_between(self.values, *band, facecolor=line.get_color(), alpha=0.2, label="± 1 standard error")
        for (name, value), style in zip(self.choices.items(), cycle(["--", ":"])):
            ax.axvline(value, color="0.25", linestyle=style, linewidth=1, label=name)
        if self.parameter == "lam":
            format_lambda_axis(ax, self.values)
        else:
            ax.set_xlabel("Iterations T")
            use_integer_ticks(ax.xaxis)
        ax.set_ylabel(self.score_name)
        # Above the axes, because the vertical lines can be at any position.
        ax.legend(loc="lower center", bbox_to_anchor=(0.5, 1), ncols=2, fontsize="small", frameon=False)
