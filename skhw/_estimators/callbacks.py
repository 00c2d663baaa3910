"""scikit-learn's callbacks. A fit is a task, whose subtasks are its iterations, or the folds and refit of a search."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, replace
from typing import Any

from sklearn import get_config
from sklearn.utils.metadata_routing import process_routing

from .._typing import Input

FittedAttributes = Callable[[], dict[str, Any]] | dict[str, Any] | None


@dataclass(frozen=True)
class FitTask:
    estimator: Any
    context: Any  # a `CallbackContext`
    X: Input
    y: Input
    metadata: dict[str, Any]  # for each hook

    @classmethod
    def from_fit(cls, estimator: Any, method_name: str, X: Input, y: Input, params: dict[str, Any]) -> FitTask:
        """Set up the callbacks. `params` are the other arguments of the method."""
        context = estimator._init_callback_context(method_name, max_subtasks=None)
        if get_config()["enable_metadata_routing"]:
            metadata = process_routing(estimator, method_name, **params).callback
        else:
            metadata = estimator._get_manual_callback_params(params.get("sample_weight"))
        return cls(
            estimator, context, X, y, {hook: metadata[hook] for hook in ("on_fit_task_begin", "on_fit_task_end")}
        )

    def begin(self) -> None:
        metadata = self.metadata["on_fit_task_begin"]
        self.context.call_on_fit_task_begin(estimator=self.estimator, X=self.X, y=self.y, metadata=metadata)

    def end(self, attributes: FittedAttributes = None) -> bool:
        """`attributes` complete the estimator so that it can predict. Return whether a callback asks to stop."""
        metadata = self.metadata["on_fit_task_end"]
        return self.context.call_on_fit_task_end(
            estimator=self.estimator, X=self.X, y=self.y, metadata=metadata, reconstruction_attributes=attributes
        )

    def make_subtask(self, name: str, max_subtasks: int | None = 0) -> FitTask:
        return replace(self, context=self.context.subcontext(name, max_subtasks=max_subtasks))

    def report_subtask(self, name: str, attributes: FittedAttributes = None) -> bool:
        """Call both hooks for a step that has just finished. Before it, nothing shows that it will be taken."""
        subtask = self.make_subtask(name)
        subtask.begin()
        return subtask.end(attributes)


@contextmanager
def propagate_callbacks(task: FitTask | None, name: str, estimator: Any) -> Iterator[None]:
    """Make the fit of another estimator a subtask."""
    if task is None:
        yield
        return
    subtask = task.make_subtask(name)
    with subtask.context.propagate_callback_context(estimator):
        subtask.begin()
        yield
        subtask.end()
