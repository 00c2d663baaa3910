"""What follows a fit from outside: the progress bar, scikit-learn's callbacks, and the routing of their metadata."""

import inspect
from collections.abc import Callable
from typing import Any

from sklearn.base import BaseEstimator
from sklearn.callback import CallbackSupportMixin, with_callbacks
from sklearn.utils.metadata_routing import AutoRequestMixin, MetadataRouter

from .._progress import ProgressBar
from .._typing import Input
from .callbacks import FitTask
from .migrations import migrate_state


class MonitoredEstimator(CallbackSupportMixin, AutoRequestMixin, BaseEstimator):
    """The base of every estimator whose fit has `make_fit_atomic`."""

    # Set only during a fit.
    _progress_bar: ProgressBar | None = None
    _fit_task: FitTask | None = None

    def __getstate__(self) -> dict[str, Any]:
        state = super().__getstate__()
        return {name: value for name, value in state.items() if name not in ("_progress_bar", "_fit_task")}

    def __setstate__(self, state: dict[str, Any]) -> None:
        super().__setstate__(migrate_state(state))

    def __dir__(self) -> list[str]:
        """The HTML display evaluates every attribute. Millions of names would take it seconds."""
        hidden = "coef_names_" if getattr(self, "n_features_in_", 0) > 10_000 else None
        return [name for name in object.__dir__(self) if name != hidden and hasattr(self, name)]

    def get_metadata_routing(self) -> MetadataRouter:
        """Return the routing of metadata. `sample_weight` and any validation data are requested automatically."""
        request = self._get_metadata_request()
        if "X_val" in request.fit.requests:
            request.fit.add_auto_request("X_val", "y_val")
        return self._add_callback_routing(MetadataRouter(owner=type(self).__name__).add_self_request(request))


@with_callbacks
def fit_with_monitoring(
    estimator: Any, method: Callable[..., Any], X: Input, y: Input, args: tuple[Any, ...], kwargs: dict[str, Any]
) -> None:
    """Give the estimator a `_progress_bar` and a `_fit_task` for the duration of `method`."""
    is_shown = estimator.verbose and method.__name__ == "fit"
    with ProgressBar(desc=type(estimator).__name__, disable=not is_shown) as progress_bar:
        estimator._progress_bar = progress_bar if is_shown else None
        task = estimator._fit_task = None
        if hasattr(estimator, "_skl_callbacks"):
            params = dict(zip(list(inspect.signature(method).parameters)[3:], args, strict=False)) | kwargs
            task = estimator._fit_task = FitTask.from_fit(estimator, method.__name__, X, y, params)
            task.begin()
        method(estimator, X, y, *args, **kwargs)
        del estimator._progress_bar, estimator._fit_task
        if is_shown:
            progress_bar.finish(estimator.gap_)
        if task:
            task.end({})
