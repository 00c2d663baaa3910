"""Coefficients or odds ratios with their confidence intervals."""

from dataclasses import dataclass
from typing import Any, Self

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.ticker import LogLocator, NullFormatter, StrMethodFormatter

from .._typing import Input
from ._display import LITERAL_TEXT_OPTIONS, Display
from ._model import UnwrappedEstimator


@dataclass(eq=False, repr=False)
class IntervalDisplay(Display):
    """A dot and a bar for each row of a summary. Reference levels and fixed coefficients get a hollow dot.

    Parameters
    ----------
    summary : pandas DataFrame
        As an estimator's `summary` returns it, or some of its rows. Odds ratios get a logarithmic axis.

    Attributes
    ----------
    ax_ : matplotlib Axes
    figure_ : matplotlib Figure

    Examples
    --------
    >>> from sklearn.datasets import load_diabetes
    >>> from skhw import CDLasso
    >>> from skhw.plotting import IntervalDisplay
    >>> model = CDLasso(lam=0).fit(*load_diabetes(return_X_y=True, as_frame=True))
    >>> IntervalDisplay.from_estimator(model, level=0.9).ax_.get_xlabel()
    'Coefficient with 90% interval (model-based)'
    """

    summary: pd.DataFrame

    @classmethod
    def from_estimator(
        cls,
        estimator: Any,
        X: Input = None,
        y: Input = None,
        sample_weight: Input = None,
        *,
        ax: Axes | None = None,
        **options: Any,
    ) -> Self:
        """Draw an unpenalised model's summary, without the intercept.

        Parameters
        ----------
        estimator : fitted NewtonLogistic or CDLasso
            Alone or in a Pipeline or a search.
        X, y, sample_weight : optional
            The training data, where `summary` needs it.
        ax : matplotlib Axes, optional
        **options
            For `summary`: `covariance`, `groups`, `level` and `odds_ratios`.

        Returns
        -------
        IntervalDisplay
        """
        model = UnwrappedEstimator(estimator)
        summarize = model.get_attribute("summary")
        if X is not None:
            X = model.transform(X)
        table = summarize(X, y, sample_weight, **options)
        coef_names = model.final.coef_names_
        n_intercepts = int(model.final.fit_intercept)
        term_indices = np.arange(len(table)) % (n_intercepts + len(coef_names))  # each class starts with its intercept
        table = table[term_indices >= n_intercepts]
        feature_names = model.get_feature_names()
        if feature_names is not None:
            table = table.rename(index=dict(zip(coef_names, feature_names, strict=True)), level=table.index.nlevels - 1)
        return cls(table).plot(ax)

    def _draw(self, ax: Axes) -> None:
        table = self.summary
        y_positions = -np.arange(len(table))
        is_odds_ratio = "odds_ratio" in table
        values = table["odds_ratio" if is_odds_ratio else "coef"].to_numpy()
        notes = np.asarray(table.get("note", np.full(len(table), "")), dtype=object)
        notes = np.where((notes == "") & table["std_err"].isna(), "no estimate", notes)
        is_tested = notes == ""
        is_fixed = np.isin(notes, ["reference", "fixed"])
        ax.hlines(y_positions[is_tested], table["ci_lower"][is_tested], table["ci_upper"][is_tested], color="C0")
        ax.plot(values[is_tested], y_positions[is_tested], "o", color="C0")
        ax.plot(values[is_fixed], y_positions[is_fixed], "o", color="C0", markerfacecolor="white")
        ax.axvline(float(is_odds_ratio), color="black", linewidth=0.6, zorder=0)
        terms = [f"{key[0]}: {key[1]}" if isinstance(key, tuple) else str(key) for key in table.index]
        labels = [f"{term} ({note})" if note else term for term, note in zip(terms, notes, strict=True)]
        ax.set_yticks(y_positions, labels, **LITERAL_TEXT_OPTIONS)
        ax.set_ylim(0.5 - max(len(y_positions), 1), 0.5)
        if is_odds_ratio:
            _format_ratio_axis(ax)
        level = f"{100 * table.attrs['level']:g}% " if "level" in table.attrs else ""
        description = f" ({table.columns.name})" if table.columns.name else ""
        quantity = "Odds ratio" if is_odds_ratio else "Coefficient"
        ax.set_xlabel(f"{quantity} with {level}interval{description}", **LITERAL_TEXT_OPTIONS)


def _format_ratio_axis(ax: Axes) -> None:
    """Use a logarithmic x axis with tick labels in decimal notation."""
    max_subdivided_range = 1000  # over more than three decades, ticks at 1, 2 and 5 are too dense
    ax.set_xscale("log")
    low, high = ax.get_xlim()
    if high < max_subdivided_range * low:
        ax.xaxis.set_major_locator(LogLocator(subs=(1, 2, 5)))
    ax.xaxis.set_major_formatter(StrMethodFormatter("{x:g}"))
    ax.xaxis.set_minor_formatter(NullFormatter())
