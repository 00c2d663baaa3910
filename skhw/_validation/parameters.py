"""One constraint for each parameter name, shared by all estimators and functions."""

import math
from collections.abc import Callable, Mapping
from numbers import Integral, Real
from typing import Any, NamedTuple

import numpy as np

from .._typing import Array


class ParameterConstraint(NamedTuple):
    expected: str  # completes the error message "<name> must be …"
    types: tuple[type, ...] = ()
    predicate: Callable[[Any], bool] = lambda value: True  # applied to values of `types`
    literals: tuple[str | None, ...] = ()  # accepted in addition to values of `types`

    def check(self, name: str, value: Any) -> None:
        if type(value) in self.types and self.predicate(value):
            return
        is_literal = value is None or isinstance(value, str)
        if is_literal and value in self.literals:
            return
        has_valid_type = isinstance(value, self.types) and (bool in self.types or not isinstance(value, bool))
        if not (has_valid_type and self.predicate(value)):
            error_type = ValueError if has_valid_type or (is_literal and self.literals) else TypeError
            raise error_type(f"{name} must be {self.expected}, got {value!r}.")


def make_choice_constraint(*choices: str) -> ParameterConstraint:
    return ParameterConstraint(" or ".join(map(repr, choices)), literals=choices)


def _is_positive(value: float) -> bool:
    return 0 < value < math.inf


# The built-in types come first, because isinstance is faster for them than for the abstract base classes.
REAL_TYPES = float, int, Real
INTEGER_TYPES = int, Integral
CONSTRAINTS = {
    "lam": ParameterConstraint("a finite number ≥ 0", REAL_TYPES, lambda value: 0 <= value < math.inf),
    "l1_ratio": ParameterConstraint("a number from 0 to 1", REAL_TYPES, lambda value: 0 <= value <= 1),
    "min_ratio": ParameterConstraint(
        "a number above 0 and at most 1", REAL_TYPES, lambda value: 0 < value <= 1, (None,)
    ),
    "tol": ParameterConstraint(
        "a finite number > 0, or None to run max_iter iterations", REAL_TYPES, _is_positive, (None,)
    ),
    "step_size": ParameterConstraint("a finite number > 0, or 'auto'", REAL_TYPES, _is_positive, ("auto",)),
    "max_iter": ParameterConstraint("an integer ≥ 0", INTEGER_TYPES, lambda value: value >= 0),
    "batch_size": ParameterConstraint("an integer ≥ 1", INTEGER_TYPES, _is_positive),
    "record_every": ParameterConstraint("an integer ≥ 1, or None", INTEGER_TYPES, _is_positive, (None,)),
    "n_jobs": ParameterConstraint("an integer other than 0, or None", INTEGER_TYPES, bool, (None,)),
    "class_weight": ParameterConstraint("a dict, 'balanced' or None", (Mapping,), literals=("balanced", None)),
    "random_state": ParameterConstraint(
        "an integer ≥ 0, a RandomState or None",
        (*INTEGER_TYPES, np.random.RandomState),
        lambda value: not isinstance(value, INTEGER_TYPES) or int(value) >= 0,
        (None,),
    ),
    "verbose": ParameterConstraint("True or False", (bool, np.bool_, int)),
    "loss": make_choice_constraint("log_loss", "squared_error"),
    "rule": make_choice_constraint("min", "1se"),
    "covariance": make_choice_constraint("auto", "model", "robust"),
    "level": ParameterConstraint("a number between 0 and 1, such as 0.95", REAL_TYPES, lambda value: 0 < value < 1),
    **dict.fromkeys(
        [
            "accelerate",
            "average",
            "firth",
            "fit_intercept",
            "frequency_weights",
            "odds_ratios",
            "positive",
            "standardize",
            "warm_start",
        ],
        ParameterConstraint("True or False", (bool, np.bool_)),
    ),
}


def check_parameters(parameters: Mapping[str, Any], searched_names: tuple[str, ...] = ()) -> None:
    """Validate every parameter that has a constraint, except `searched_names`, whose values may be lists."""
    for name, value in parameters.items():
        if name in CONSTRAINTS and name not in searched_names:
            CONSTRAINTS[name].check(name, value)


def check_l1_ratios(l1_ratio: Any) -> Array:
    """Return a scalar or a non-empty sequence as a vector."""
    constraint = CONSTRAINTS["l1_ratio"]._replace(expected="a number from 0 to 1, or a list of them")
    is_sequence = isinstance(l1_ratio, list | tuple) or np.ndim(l1_ratio) == 1
    ratios = list(l1_ratio) if is_sequence else [l1_ratio]
    for ratio in ratios or [l1_ratio]:  # an empty sequence fails the check
        constraint.check("l1_ratio", ratio)
    return np.array(ratios, dtype=np.float64)
