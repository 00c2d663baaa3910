"""Plots of fitted models and regularization paths, following scikit-learn's Display API.

`from_estimator` and `from_path` compute the values, draw them and return the Display, whose `plot(ax)` draws
them again. An estimator may be the last step of a Pipeline, the `best_estimator_` of a search, or both.
"""

from ._cross_validation import CrossValidationDisplay
from ._history import HistoryDisplay
from ._intervals import IntervalDisplay
from ._path_coefficients import CoefficientPathDisplay, SparsityDisplay
from ._path_quality import PathErrorDisplay, SupportRecoveryDisplay
from ._top_features import TopFeaturesDisplay

__all__ = [
    "CoefficientPathDisplay",
    "CrossValidationDisplay",
    "HistoryDisplay",
    "IntervalDisplay",
    "PathErrorDisplay",
    "SparsityDisplay",
    "SupportRecoveryDisplay",
    "TopFeaturesDisplay",
]
