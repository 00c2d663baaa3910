"""Prediction error and support recovery along a regularization path."""

from dataclasses import dataclass
from typing import Any, Literal, Self

import numpy as np
from matplotlib.axes import Axes
from sklearn.base import is_classifier
from sklearn.metrics import mean_squared_error, zero_one_loss

from .. import RegularizationPath
from .._fitting.factors import center_effects
from .._matrices.backend import to_numpy
from .._typing import Array, Input
from .._validation.features import encode_in_layout
from ..metrics import false_discovery_rate, true_positive_rate
from ._display import ERROR_NAMES, Display, add_literal_legend, format_lambda_axis, select_marker
from ._model import UnwrappedEstimator, get_path_coefs


@dataclass(eq=False, repr=False)
class PathErrorDisplay(Display):
    """Training and validation error against λ.

    Parameters
    ----------
    lams : ndarray of shape (n_lams,)
    errors : dict of str to ndarray of shape (n_lams,)
        One curve for each name in the legend.
    error_name : str
        The label of the vertical axis.

    Attributes
    ----------
    ax_ : matplotlib Axes
    figure_ : matplotlib Figure

    Examples
    --------
    >>> from sklearn.datasets import load_diabetes
    >>> from skhw import lasso_path
    >>> from skhw.plotting import PathErrorDisplay
    >>> X, y = load_diabetes(return_X_y=True)
    >>> path = lasso_path(X[:300], y[:300])
    >>> display = PathErrorDisplay.from_path(path, X[:300], y[:300], X[300:], y[300:])
    >>> display.error_name, list(display.errors)
    ('Mean squared error', ['Training', 'Validation'])
    """

    lams: Array
    errors: dict[str, Array]
    error_name: str

    @classmethod
    def from_path(
        cls,
        path: RegularizationPath,
        X: Input,
        y: Input,
        X_val: Input = None,
        y_val: Input = None,
        *,
        error: Literal["auto", "squared", "misclassification"] = "auto",
        val_name: str = "Validation",
        ax: Axes | None = None,
    ) -> Self:
        """Score the result of `lasso_path` or `logistic_path`, and draw it.

        Parameters
        ----------
        path : RegularizationPath
        X : array-like or sparse matrix of shape (n_samples, n_features)
        y : array-like of shape (n_samples,) or (n_samples, n_targets)
            The data that the path was computed on.
        X_val, y_val : array-like, optional
            Validation data, for a second curve.
        error : {"auto", "squared", "misclassification"}, default="auto"
            "auto" counts misclassifications if y is a vector with as many values as a logistic path of this
            shape has classes. Pass "squared" for a Lasso on a two-valued y. Errors are unweighted means.
        val_name : str, default="Validation"
            The legend label of the validation data.
        ax : matplotlib Axes, optional

        Returns
        -------
        PathErrorDisplay
        """
        if error not in ("auto", *ERROR_NAMES):
            raise ValueError(f"error must be 'auto', 'squared' or 'misclassification', got {error!r}.")
        if (X_val is None) != (y_val is None):
            raise ValueError("X_val and y_val must be given together.")
        if hasattr(X, "columns") and hasattr(X_val, "columns") and list(X.columns) != list(X_val.columns):
            raise ValueError("X_val must have the columns of X, in the same order.")
        classes = np.unique(y)
        if error == "auto":
            has_labels = np.ndim(y) == 1 and len(classes) == max(get_path_coefs(path).shape[1], 2)
            error = "misclassification" if has_labels else "squared"
        labels = None if error == "squared" else classes
        errors = {"Training": _compute_path_errors(path, X, y, labels)}
        if X_val is not None:
            errors[val_name] = _compute_path_errors(path, X_val, y_val, labels)
        return cls(path.lams, errors, ERROR_NAMES[error]).plot(ax)

    @classmethod
    def from_estimator(
        cls,
        estimator: Any,
        X: Input,
        y: Input,
        X_val: Input = None,
        y_val: Input = None,
        *,
        val_name: str = "Validation",
        ax: Axes | None = None,
        **path_options: Any,
    ) -> Self:
        """Compute the path with a fitted model's parameters on X and y, score it and draw it.

        Parameters
        ----------
        estimator, X, y, **path_options
            As in `CoefficientPathDisplay.from_estimator`.
        X_val, y_val, val_name, ax
            As in `from_path`.

        Returns
        -------
        PathErrorDisplay
        """
        model = UnwrappedEstimator(estimator)
        return cls.from_path(
            model.compute_path(X, y, **path_options),
            model.transform(X),
            y,
            None if X_val is None else model.transform(X_val),
            y_val,
            error="misclassification" if is_classifier(model.final) else "squared",
            val_name=val_name,
            ax=ax,
        )

    def _draw(self, ax: Axes) -> None:
        for name, errors in self.errors.items():
            ax.plot(self.lams, errors, marker=select_marker(self.lams), label=name)
        format_lambda_axis(ax, self.lams)
        ax.set_ylabel(self.error_name)
        add_literal_legend(ax)


def _compute_path_errors(path: RegularizationPath, X: Input, y: Input, classes: Array | None) -> Array:
    """Return the error at each λ: the misclassification rate, or with `classes=None` the mean squared error."""
    X = encode_in_layout(X, path._layout)
    errors = []
    thetas = np.concatenate([to_numpy(path.coefs), to_numpy(path.intercepts)[..., None]], axis=-1)
    for lam, theta in zip(path.lams, thetas, strict=True):
        theta = center_effects(theta, path._neutral_rules[bool(lam)])
        raw_prediction = X @ theta[..., :-1].T + theta[..., -1]
        if not np.isfinite(raw_prediction).all():
            raise ValueError("X contains NaN, infinity or values so large that the scores overflow.")
        if classes is None:
            errors.append(mean_squared_error(y, raw_prediction))
        else:
            is_multiclass = raw_prediction.ndim == 2
            class_indices = raw_prediction.argmax(axis=1) if is_multiclass else (raw_prediction > 0).astype(int)
            errors.append(zero_one_loss(y, classes[class_indices]))
    return np.array(errors)


@dataclass(eq=False, repr=False)
class SupportRecoveryDisplay(Display):
    """True positive rate against false discovery rate along a path, given the true coefficients.

    Perfect recovery is the top left corner. The colour of a point gives its λ.

    Parameters
    ----------
    lams, fdr, tpr : ndarray of shape (n_lams,)

    Attributes
    ----------
    ax_ : matplotlib Axes
    figure_ : matplotlib Figure

    Examples
    --------
    >>> from skhw import lasso_path
    >>> from skhw.datasets import make_sparse_regression
    >>> from skhw.plotting import SupportRecoveryDisplay
    >>> X, y, coef = make_sparse_regression(200, 20, 4, noise=0.1, random_state=0)
    >>> SupportRecoveryDisplay.from_path(lasso_path(X, y), coef).tpr[[0, -1]]
    array([0., 1.])
    """

    lams: Array
    fdr: Array
    tpr: Array

    @classmethod
    def from_path(cls, path: RegularizationPath, true_coef: Input, *, ax: Axes | None = None) -> Self:
        """Compare the result of `lasso_path` or `logistic_path` with `true_coef`, and draw it.

        Parameters
        ----------
        path : RegularizationPath
        true_coef : array-like of shape (n_features,) or (n_outputs, n_features)
            The coefficients that generated the data. Only their support is used.
        ax : matplotlib Axes, optional

        Returns
        -------
        SupportRecoveryDisplay
        """
        if np.atleast_2d(true_coef).shape != get_path_coefs(path).shape[1:]:
            raise ValueError(f"true_coef must have shape {path.coefs.shape[1:]}, got {np.shape(true_coef)}.")
        true_coef = np.ravel(true_coef)
        coefs = to_numpy(path.coefs).reshape(len(path.lams), -1)
        fdr = np.asarray(false_discovery_rate(true_coef, coefs))
        tpr = np.asarray(true_positive_rate(true_coef, coefs))
        return cls(path.lams, fdr, tpr).plot(ax)

    def _draw(self, ax: Axes) -> None:
        ax.plot(self.fdr, self.tpr, color="0.7", label="The path, in order of λ")
        scale = "log" if self.lams.min() > 0 else "symlog"
        points = ax.scatter(self.fdr, self.tpr, c=self.lams, norm=scale, s=22, zorder=3)
        ax.figure.colorbar(points, ax=ax, label="Penalty λ")
        ax.set(xlabel="False discovery rate", ylabel="True positive rate")
        ax.set(xlim=(-0.04, 1.04), ylim=(-0.04, 1.04))
        ax.legend(loc="lower right")
