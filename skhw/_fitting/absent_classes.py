"""Classes without weight. The fit excludes them, and the model keeps a row for each and never predicts it."""

import numpy as np

from .._losses import Loss
from .._losses.protocol import MASKED_LOGIT_MARGIN
from .._typing import Array


def select_fitted_classes(is_present: Array) -> Array:
    """A fit needs two classes, so if only one is present, the first absent one is included too."""
    is_placeholder = (np.arange(len(is_present)) == is_present.argmin()) & (is_present.sum() == 1)
    return is_present | is_placeholder


def insert_absent_classes(theta: Array, is_present: Array, loss: Loss) -> Array:
    """Return θ for all classes, given that of the fit. `loss` is the one for all classes."""
    expanded = np.zeros((len(is_present), theta.shape[1]), theta.dtype)
    if is_present.sum() > 1:
        expanded[np.flatnonzero(is_present)[-len(theta) :]] = theta  # a single output is relative to the first class
    else:
        expanded[is_present, -1] = 1
    expanded[~is_present, -1] = -MASKED_LOGIT_MARGIN if loss.self_concordance else 0
    return expanded if loss.n_outputs > 1 else expanded[1:] - expanded[:1]


def drop_absent_classes(theta: Array, is_present: Array | None, loss: Loss) -> Array:
    return theta if is_present is None else theta[is_present][-loss.n_outputs :]


def reset_masked_intercepts(intercepts: Array) -> Array:
    return np.where(np.abs(intercepts) < MASKED_LOGIT_MARGIN, intercepts, 0)
