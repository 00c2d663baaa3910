"""Resolution of the `scoring` parameter to a scorer."""

import warnings
from collections.abc import Callable
from dataclasses import dataclass
from inspect import signature
from typing import Any

import numpy as np
from sklearn.dummy import DummyClassifier
from sklearn.metrics import check_scoring

from .._typing import Array, Input

Scorer = Callable[..., float]


def resolve_scorer(search: Any) -> Scorer | None:
    """Return the scorer for `search.scoring`, or None for the default score of the search."""
    if isinstance(search.scoring, list | tuple | set | dict):
        raise TypeError(f"scoring must be one name or callable, got {search.scoring!r}.")
    if search.scoring in ("neg_log_loss", "neg_brier_score"):
        return _ProbabilityScorer(search.scoring)
    return None if search.scoring is None else check_scoring(search, search.scoring)


def accepts_sample_weight(scorer: Scorer) -> bool:
    if not hasattr(scorer, "get_metadata_routing"):
        return "sample_weight" in signature(scorer).parameters
    # scikit-learn's scorers have the parameter even if their metric does not. In some releases only a call detects it.
    X = np.zeros((2, 1))
    y = np.arange(2)
    try:
        with warnings.catch_warnings(action="ignore"):
            scorer(_ProbeClassifier().fit(X, y), X, y, sample_weight=np.ones(2))
    except Exception as error:
        return not (isinstance(error, TypeError) and "sample_weight" in str(error))
    return True


class _ProbeClassifier(DummyClassifier):
    """It has every response method that a scorer may ask for."""

    def decision_function(self, X: Array) -> Array:
        return X[:, 0]


@dataclass(frozen=True)
class _ProbabilityScorer:
    """Negative log loss or Brier score. scikit-learn's scorers infer the classes from y, which can lack some."""

    name: str

    def __call__(self, estimator: Any, X: Input, y: Input, sample_weight: Array | None = None) -> float:
        is_true_class = np.asarray(y).reshape(-1, 1) == estimator.classes_
        if self.name == "neg_log_loss":
            losses = -np.sum(estimator.predict_log_proba(X), axis=1, where=is_true_class)
        else:
            losses = np.sum((estimator.predict_proba(X) - is_true_class) ** 2, axis=1)
            if is_true_class.shape[1] == 2:  # the binary Brier score counts only one of the two equal terms
                losses = losses / 2
        return -float(np.average(losses, weights=sample_weight))
