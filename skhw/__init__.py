"""Linear models for scikit-learn: fast solvers by default, and the textbook iterations as an option."""

import copyreg as _copyreg
import importlib as _importlib
import sys as _sys
from typing import Any as _Any

from ._estimators.hill_climb import HillClimbLogistic
from ._estimators.lasso import CDLasso
from ._estimators.newton import NewtonLogistic
from ._estimators.sgd import SGDLogistic
from ._estimators.softmax import SoftmaxRegression
from ._model_selection.iteration_search import IterationSearchCV
from ._model_selection.lasso_cv import CDLassoCV
from ._model_selection.logistic_cv import NewtonLogisticCV
from ._model_selection.paths import RegularizationPath, lambda_max, lasso_path, logistic_path
from ._warnings import SeparationWarning

__version__ = "0.2.0"
__all__ = [
    "CDLasso",
    "CDLassoCV",
    "HillClimbLogistic",
    "IterationSearchCV",
    "NewtonLogistic",
    "NewtonLogisticCV",
    "RegularizationPath",
    "SGDLogistic",
    "SeparationWarning",
    "SoftmaxRegression",
    "lambda_max",
    "lasso_path",
    "logistic_path",
]


def __getattr__(name: str) -> _Any:
    """Import a public submodule on first use."""
    if name in ("datasets", "linalg", "metrics", "plotting"):
        return _importlib.import_module(f".{name}", __name__)
    raise AttributeError(f"module {__name__!r} has no attribute {name!r}")


def _new(name: str, *items: _Any) -> _Any:
    """Create an instance of the public class `name`. Existing pickles refer to this function by name."""
    cls = getattr(_sys.modules[__name__], name)  # unlike `globals()`, this resolves a lazy import
    return cls.__new__(cls, *items)


def _reduce_by_public_name(model: _Any) -> tuple[_Any, ...]:
    """Pickle by public class name, so that moving a private module does not break existing pickles."""
    items = model if isinstance(model, tuple) else ()
    return _new, (type(model).__name__, *items), model.__getstate__()


for _export in (getattr(_sys.modules[__name__], name) for name in __all__):
    if isinstance(_export, type) and not issubclass(_export, Warning):
        _copyreg.pickle(_export, _reduce_by_public_name)
