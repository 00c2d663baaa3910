"""Thread management for a fit.

A fit uses as many threads as BLAS was allowed, so it respects joblib, threadpoolctl and OMP_NUM_THREADS, and runs one
shard on each. Meanwhile BLAS is limited to one thread: NumPy and SciPy each bundle a BLAS thread pool, and the two
would oversubscribe the cores. Workers persist between fits, since starting one takes as long as a small pass.

OpenBLAS has one limit per process, which only the thread that set it can restore, and MKL has one limit per thread.
One rule works for both: a thread sets the limit if none is set, and restores only a limit that it has set.
"""

import os
import threading
from collections.abc import Callable, Iterator, Sequence
from contextlib import AbstractContextManager, ExitStack, contextmanager
from contextvars import Context, copy_context
from functools import cache
from queue import SimpleQueue
from typing import Any

import joblib
import numpy as np
import pandas as pd
from threadpoolctl import ThreadpoolController


class _ProcessState:
    def __init__(self) -> None:
        self.lock = threading.Lock()
        self.active_limits: list[_BlasThreadLimit] = []  # those that currently restrict BLAS to one thread
        self.idle_pools: list[_ThreadPool] = []
        self.thread_local = threading.local()  # has the attribute `blas_limit` inside `limit_blas_threads`


def _shutdown_idle_pools() -> None:
    with _process_state.lock:
        pools = _process_state.idle_pools
        _process_state.idle_pools = []
    for pool in pools:
        pool.shutdown()


_process_state = _ProcessState()
if hasattr(os, "register_at_fork"):  # a fork is safe only without other threads, and the child inherits none
    os.register_at_fork(before=_shutdown_idle_pools, after_in_child=lambda: _ProcessState.__init__(_process_state))


@cache
def _get_blas_controller() -> ThreadpoolController:
    return ThreadpoolController().select(user_api="blas")


def _get_blas_thread_counts() -> list[int]:
    return [library.num_threads or 1 for library in _get_blas_controller().lib_controllers]


class _BlasThreadLimit:
    """One fit's limit on BLAS threads, and the thread pool that it uses in their place."""

    def __init__(self) -> None:
        self.exit_stack = ExitStack()
        self.pool: _ThreadPool | None = None
        self.n_threads = self.apply()

    def apply(self) -> int | None:
        """Limit BLAS to one thread. Return the thread count that the fit may use, or None if no BLAS is detected."""
        with _process_state.lock:
            thread_counts = _get_blas_thread_counts()
            if not thread_counts:
                return None
            if max(thread_counts) == 1:
                return _process_state.active_limits[0].n_threads if _process_state.active_limits else 1
            self.exit_stack.enter_context(_get_blas_controller().limit(limits=1))
            if max(_get_blas_thread_counts()) > 1:  # another thread's limit takes precedence, so BLAS keeps its threads
                self.exit_stack.close()
                return 1
            self.n_threads = min(thread_counts)
            _process_state.active_limits.append(self)
            return self.n_threads

    def acquire_pool(self, worker_count: int) -> _ThreadPool:
        if not self.pool:
            with _process_state.lock:
                self.pool = _process_state.idle_pools.pop() if _process_state.idle_pools else _ThreadPool()
        self.pool.start_workers(worker_count)
        return self.pool

    def close(self) -> None:
        with _process_state.lock:
            _process_state.active_limits = [
                blas_limit for blas_limit in _process_state.active_limits if blas_limit is not self
            ]
            if self.pool:
                _process_state.idle_pools.append(self.pool)
            self.exit_stack.close()


class _ThreadPool:
    """A pool on plain queues. An executor's futures would add a tenth of the time of a pass over a small shard."""

    def __init__(self) -> None:
        self.jobs: SimpleQueue[Any] = SimpleQueue()
        self.workers: list[threading.Thread] = []

    def start_workers(self, worker_count: int) -> None:
        while len(self.workers) < worker_count:
            worker = threading.Thread(target=self._run_worker, name="skhw", daemon=True)
            worker.start()
            self.workers.append(worker)

    def shutdown(self) -> None:
        self.jobs.put(None)
        for worker in self.workers:
            worker.join()

    def _run_worker(self) -> None:
        with _process_state.lock:
            # An active limit that does not apply to this thread is thread-local, so set it here too.
            if _process_state.active_limits and max(_get_blas_thread_counts()) > 1:
                _get_blas_controller().limit(limits=1)
        while job := self.jobs.get():
            _run_job(*job)
            del job  # release the references to the arrays of the pass
        self.jobs.put(None)  # pass the shutdown sentinel to the next worker


def configure_fit(X: Any) -> AbstractContextManager[Any]:
    """Return the context of a fit. BLAS uses no threads on a tiny table, and limiting them would outlast the fit."""
    is_tiny = type(X) in (np.ndarray, pd.DataFrame) and X.ndim == 2 and X.shape[1] <= 32 and X.size <= 1 << 14
    return np.errstate(all="ignore") if is_tiny else limit_blas_threads()


@contextmanager
def limit_blas_threads() -> Iterator[None]:
    """Limit BLAS to one thread and enable `map_in_threads`. A nested context reuses the outer one's limit."""
    outer_limit = _get_current_limit()
    blas_limit = outer_limit or _BlasThreadLimit()
    _process_state.thread_local.blas_limit = blas_limit
    try:
        with np.errstate(all="ignore"):  # solvers check for NaN themselves, and report its cause
            yield
    finally:
        if not outer_limit:
            _process_state.thread_local.blas_limit = None
            blas_limit.close()


def _get_current_limit() -> _BlasThreadLimit | None:
    return getattr(_process_state.thread_local, "blas_limit", None)


def get_thread_count() -> int:
    """Return the number of threads that the current fit may use."""
    blas_limit = _get_current_limit()
    if not blas_limit:
        return 1
    return blas_limit.n_threads or _get_thread_count_without_blas()


def _get_thread_count_without_blas() -> int:
    """joblib's CPU count respects affinity and quotas, and joblib limits its workers through OMP_NUM_THREADS."""
    requested = os.environ.get("OMP_NUM_THREADS", "").partition(",")[0].strip()
    cpu_count = joblib.cpu_count()
    if requested.isdecimal() and int(requested) > 0:
        return min(int(requested), cpu_count)
    return cpu_count


def map_in_threads[Result](items: Sequence[Any], function: Callable[..., Result], *args: Any) -> list[Result]:
    """Return function(item, *args) for all items, computed in parallel. The calling thread processes the first."""
    blas_limit = _get_current_limit()
    if len(items) == 1 or not blas_limit:
        return [function(item, *args) for item in items]
    if not _process_state.active_limits:  # the fit whose limit this one shared has ended
        blas_limit.apply()
    pool = blas_limit.acquire_pool(len(items) - 1)
    result_queues: list[SimpleQueue[Any]] = [SimpleQueue() for _ in items[1:]]
    for item, result_queue in zip(items[1:], result_queues, strict=True):
        pool.jobs.put((copy_context(), function, item, args, result_queue))  # the context has NumPy's error state
    results = [function(items[0], *args), *(result_queue.get() for result_queue in result_queues)]
    for result in results:
        if isinstance(result, Exception):
            raise result
    return results


def _run_job(
    context: Context, function: Callable[..., Any], item: Any, args: Any, result_queue: SimpleQueue[Any]
) -> None:
    try:
        result_queue.put(context.run(function, item, *args))
    except Exception as error:
        result_queue.put(error)
