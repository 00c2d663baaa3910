"""The coefficients and their sparsity along a regularization path."""

from dataclasses import dataclass
from typing import Any, Self

import numpy as np
from matplotlib.axes import Axes

from .. import RegularizationPath
from .._matrices.backend import to_numpy
from .._typing import Array, Input
from ._display import LITERAL_TEXT_OPTIONS, Display, format_lambda_axis, select_marker, use_integer_ticks
from ._model import UnwrappedEstimator, flatten_coefficients, get_path_coefs


@dataclass(eq=False, repr=False)
class CoefficientPathDisplay(Display):
    """Each coefficient against λ.

    Parameters
    ----------
    lams : ndarray of shape (n_lams,)
    coefs : ndarray of shape (n_lams, n_curves)
    names : list of str
        The legend, for the first `len(names)` curves. The others are drawn in grey.
    is_standardized : bool, default=False
        Whether the coefficients are per standard deviation, as they are for a path with ``standardize=True``.

    Attributes
    ----------
    ax_ : matplotlib Axes
    figure_ : matplotlib Figure

    Examples
    --------
    >>> from sklearn.datasets import load_diabetes
    >>> from skhw import lasso_path
    >>> from skhw.plotting import CoefficientPathDisplay
    >>> X, y = load_diabetes(return_X_y=True, as_frame=True)
    >>> CoefficientPathDisplay.from_path(lasso_path(X, y), features=["bmi", "bp"]).names
    ['bmi', 'bp']
    """

    lams: Array
    coefs: Array
    names: list[str]
    is_standardized: bool = False

    @classmethod
    def from_path(
        cls,
        path: RegularizationPath,
        feature_names: Input = None,
        *,
        features: Input = None,
        classes: Input = None,
        target: Any = None,
        ax: Axes | None = None,
    ) -> Self:
        """Draw the result of `lasso_path` or `logistic_path`.

        Parameters
        ----------
        path : RegularizationPath
        feature_names : array-like of shape (n_features,), optional
            By default the path's `coef_names`.
        features : list of str, optional
            Draw these features only. By default the seven coefficients that are largest over the path are
            named, and the other non-zero ones are grey, up to 500 in all.
        classes : array-like of shape (n_classes,), optional
            The sorted class labels of a multiclass path. By default outputs are numbered from 0.
        target : class label or int, optional
            Draw one class, or one column of a 2-D y. By default each has its own curves.
        ax : matplotlib Axes, optional

        Returns
        -------
        CoefficientPathDisplay
        """
        path_coefs = get_path_coefs(path)
        if path.scale is not None:
            path_coefs = path_coefs * to_numpy(path.scale)
        if feature_names is None:
            feature_names = path.coef_names
        coefs, names, labels = flatten_coefficients(path_coefs, feature_names, classes, target)
        if features is None:
            max_labeled_count = 7  # the colours of matplotlib's default cycle that precede grey
            max_curve_count = 500  # additional grey curves only increase the drawing time
            magnitudes = np.abs(coefs).sum(axis=0)
            curve_count = min(np.count_nonzero(magnitudes), max_curve_count)
            indices = list(np.argsort(-magnitudes, kind="stable")[:curve_count])
            labeled_indices = indices[:max_labeled_count]
        else:
            requested_names = [features] if isinstance(features, str) else list(map(str, features))
            if unknown := sorted(set(requested_names).difference(names)):
                raise ValueError(f"features contains {unknown}, which are not among the feature names.")
            indices = [index for feature in requested_names for index, name in enumerate(names) if name == feature]
            labeled_indices = indices
        legend_labels = [labels[index] for index in labeled_indices]
        return cls(path.lams, coefs[:, indices], legend_labels, path.scale is not None).plot(ax)

    @classmethod
    def from_estimator(
        cls,
        estimator: Any,
        X: Input,
        y: Input,
        *,
        feature_names: Input = None,
        features: Input = None,
        target: Any = None,
        ax: Axes | None = None,
        **path_options: Any,
    ) -> Self:
        """Compute the path with a fitted model's parameters on X and y, and draw it.

        Parameters
        ----------
        estimator : fitted estimator
            One of skhw's, alone or in a Pipeline or a search. SoftmaxRegression needs the log loss and
            more than two classes.
        X : array-like of shape (n_samples, n_features)
            As given to `fit`.
        y : array-like of shape (n_samples,) or (n_samples, n_targets)
        feature_names : array-like, optional
            By default the feature names of the model or of its Pipeline.
        features, target, ax
            As in `from_path`.
        **path_options
            For `lasso_path` or `logistic_path`, such as `lams` or `sample_weight`.

        Returns
        -------
        CoefficientPathDisplay
        """
        model = UnwrappedEstimator(estimator)
        path = model.compute_path(X, y, **path_options)
        names = model.get_feature_names(feature_names)
        return cls.from_path(path, names, features=features, classes=model.classes, target=target, ax=ax)

    def _draw(self, ax: Axes) -> None:
        labeled_coefs, other_coefs = np.hsplit(self.coefs, [len(self.names)])
        ax.axhline(0, color="black", linewidth=0.6)
        format_lambda_axis(ax, self.lams)
        ax.set_ylabel("Weight per standard deviation" if self.is_standardized else "Weight")
        lines = ax.plot(self.lams, labeled_coefs, marker=select_marker(self.lams), zorder=3) if self.names else []
        lines += ax.plot(self.lams, other_coefs, color="0.8", linewidth=0.7)[:1]
        if lines:
            # Outside the axes, the legend hides no curve. Labels are set afterwards: legend() may skip "_name".
            legend = ax.legend(lines, [" "] * len(lines), loc="center left", bbox_to_anchor=(1, 0.5))
            for text, name in zip(legend.get_texts(), [*self.names, f"{other_coefs.shape[1]} more"], strict=False):
                text.set(text=name, **LITERAL_TEXT_OPTIONS)


@dataclass(eq=False, repr=False)
class SparsityDisplay(Display):
    """The number of non-zero coefficients against λ, summed over classes or targets.

    Parameters
    ----------
    lams : ndarray of shape (n_lams,)
    n_nonzero : ndarray of shape (n_lams,)

    Attributes
    ----------
    ax_ : matplotlib Axes
    figure_ : matplotlib Figure

    Examples
    --------
    >>> from sklearn.datasets import load_diabetes
    >>> from skhw import lasso_path
    >>> from skhw.plotting import SparsityDisplay
    >>> SparsityDisplay.from_path(lasso_path(*load_diabetes(return_X_y=True), lams=4)).n_nonzero
    array([ 0,  5,  8, 10])
    """

    lams: Array
    n_nonzero: Array

    @classmethod
    def from_path(cls, path: RegularizationPath, *, ax: Axes | None = None) -> Self:
        """Draw the result of `lasso_path` or `logistic_path`.

        Parameters
        ----------
        path : RegularizationPath
        ax : matplotlib Axes, optional

        Returns
        -------
        SparsityDisplay
        """
        return cls(path.lams, np.count_nonzero(get_path_coefs(path), axis=(1, 2))).plot(ax)

    @classmethod
    def from_estimator(cls, estimator: Any, X: Input, y: Input, *, ax: Axes | None = None, **path_options: Any) -> Self:
        """Compute the path with a fitted model's parameters on X and y, and draw it.

        Parameters
        ----------
        estimator, X, y, ax, **path_options
            As in `CoefficientPathDisplay.from_estimator`.

        Returns
        -------
        SparsityDisplay
        """
        return cls.from_path(UnwrappedEstimator(estimator).compute_path(X, y, **path_options), ax=ax)

    def _draw(self, ax: Axes) -> None:
        ax.plot(self.lams, self.n_nonzero, marker=select_marker(self.lams))
        format_lambda_axis(ax, self.lams)
        ax.set_ylabel("Non-zero weights")
        use_integer_ticks(ax.yaxis)
