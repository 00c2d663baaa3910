"""Stopping the jobs that run on other threads. Only the main thread receives `KeyboardInterrupt`."""

from concurrent.futures import CancelledError
from contextvars import ContextVar
from dataclasses import dataclass


@dataclass
class CancellationToken:
    """Unlike a `threading.Event`, it can be sent to another process. joblib terminates those itself."""

    is_cancelled: bool = False


current_token: ContextVar[CancellationToken | None] = ContextVar("current_token", default=None)


def check_cancellation() -> None:
    token = current_token.get()
    if token and token.is_cancelled:
        raise CancelledError
