"""The largest coefficients of a model."""

from dataclasses import dataclass
from typing import Any, Self

import numpy as np
import pandas as pd
from matplotlib.axes import Axes

from .._typing import Input
from ..metrics import top_features
from ._display import LITERAL_TEXT_OPTIONS, Display
from ._model import UnwrappedEstimator, flatten_coefficients


@dataclass(eq=False, repr=False)
class TopFeaturesDisplay(Display):
    """Bars for the most positive and the most negative coefficients.

    Parameters
    ----------
    weights : pandas Series
        Indexed by name, from the top bar down, as `skhw.metrics.top_features` returns them.
    is_standardized : bool, default=False
        Whether they are per standard deviation.

    Attributes
    ----------
    ax_ : matplotlib Axes
    figure_ : matplotlib Figure

    Examples
    --------
    >>> from sklearn.datasets import load_diabetes
    >>> from skhw import CDLasso
    >>> from skhw.plotting import TopFeaturesDisplay
    >>> model = CDLasso(lam=100).fit(*load_diabetes(return_X_y=True, as_frame=True))
    >>> list(TopFeaturesDisplay.from_estimator(model, k=1).weights.index)
    ['bmi', 's3']
    """

    weights: pd.Series
    is_standardized: bool = False

    @classmethod
    def from_estimator(
        cls,
        estimator: Any,
        feature_names: Input = None,
        *,
        k: int = 10,
        target: Any = None,
        ax: Axes | None = None,
    ) -> Self:
        """Draw a fitted model's `coef_`, per standard deviation if it has ``standardize=True``.

        Parameters
        ----------
        estimator : fitted estimator
            Any linear model, scikit-learn's included, alone or in a Pipeline or a search.
        feature_names : array-like of shape (n_features,), optional
            By default the feature names of the model or of its Pipeline, or else x0, x1, ...
        k : int, default=10
            The maximum number of bars of each sign.
        target : class label or int, optional
            Draw one class, or one column of a 2-D y. By default the coefficients of all are ranked together.
        ax : matplotlib Axes, optional

        Returns
        -------
        TopFeaturesDisplay
        """
        model = UnwrappedEstimator(estimator)
        coef = np.atleast_2d(model.get_attribute("coef_")) * (1 if model.scale is None else model.scale)
        weights, _, labels = flatten_coefficients(coef, model.get_feature_names(feature_names), model.classes, target)
        return cls(top_features(weights, labels, k=k), model.scale is not None).plot(ax)

    def _draw(self, ax: Axes) -> None:
        y_positions = -np.arange(len(self.weights))
        ax.barh(y_positions, self.weights, color=["C0" if weight > 0 else "C1" for weight in self.weights])
        ax.set_yticks(y_positions, list(map(str, self.weights.index)), **LITERAL_TEXT_OPTIONS)
        ax.axvline(0, color="black", linewidth=0.6)
        ax.margins(y=0.02)
        ax.set_xlabel("Weight per standard deviation" if self.is_standardized else "Weight")
