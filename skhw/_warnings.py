"""Warning classes, and attribution of warnings to the caller's code."""

import inspect
import warnings


class SeparationWarning(UserWarning):
    """The classes are separated, so no finite maximum-likelihood estimate exists.

    The returned coefficients are finite and classify the separated samples correctly, but their magnitude depends only
    on when the solver stopped. With a penalty on the separating features, the problem has an optimum. Fits with
    ``tol=None`` never issue this warning.

    Examples
    --------
    >>> import warnings
    >>> from skhw import NewtonLogistic, SeparationWarning
    >>> with warnings.catch_warnings(action="ignore", category=SeparationWarning):
    ...     NewtonLogistic().fit([[0.0], [1.0]], [0, 1]).predict([[0.0], [1.0]])
    array([0, 1])
    """


def warn(message: str, category: type[Warning]) -> None:
    """Attribute the warning to the first caller outside the package."""
    frame = inspect.currentframe()
    stack_level = 1
    while frame and frame.f_globals.get("__name__", "").startswith("skhw."):
        frame = frame.f_back
        stack_level += 1
    warnings.warn(message, category, stacklevel=stack_level)
