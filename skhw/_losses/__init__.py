"""Losses, as functions of the raw prediction z = Wx + b. Each is one file that implements `protocol.Loss`."""

from .binomial import Binomial
from .multinomial import Multinomial
from .protocol import Loss, allocate_totals, center_across_classes, evaluate_loss
from .squared_error import Gaussian, OneHotSquaredError

__all__ = [
    "Binomial",
    "Gaussian",
    "Loss",
    "Multinomial",
    "OneHotSquaredError",
    "allocate_totals",
    "center_across_classes",
    "evaluate_loss",
    "make_log_loss",
]


def make_log_loss(n_classes: int) -> Loss:
    return Binomial() if n_classes == 2 else Multinomial(n_classes)
