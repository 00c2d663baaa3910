"""Run each solver in a worker process, which times its own calls.

A worker can be killed at a timeout, and its idle threads cannot slow down the next solver.

A worker is either a fork of this process or a server: baselines/glmnet.R or baselines/server.py. A server's last
argument is a directory that contains the problem. It prints "ready", and then for each line
"operation setting repeats min_duration" on stdin it writes float64 values to the file "output" and prints the seconds.
"""

import importlib
import multiprocessing
import pickle
import select
import subprocess
import tempfile
import warnings
from collections.abc import Callable
from contextlib import contextmanager, suppress
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np

from .solver_adapter import Operation
from .timing import measure_median_time

PROJECT_ROOT = Path(__file__).parents[2]
STARTUP_TIMEOUT_SECONDS = 120
JIT_COMPILED_LIBRARIES = {"skhw", "skglm"}


@dataclass(frozen=True)
class Worker:
    send_request: Callable

    def time_call(self, setting, timeout, repeats=1, min_duration=0.0, operation=Operation.SOLVE):
        """Return the median seconds of the operation and its output.

        Raise TimeoutError once the calls average over `timeout` seconds (None disables the timeout), and RuntimeError
        if a call fails.
        """
        total_timeout = None if timeout is None else timeout * repeats + min_duration
        return self.send_request((operation, setting, repeats, min_duration), total_timeout)


@contextmanager
def start_worker(adapter, problem):
    """Yield a `Worker` that runs `adapter` on `problem`, and kill its process on exit."""
    start_process = _start_server if adapter.server_command else _start_fork
    with start_process(adapter, problem) as send_request:
        yield Worker(send_request)


def _wait_until_readable(stream, timeout):
    readable_streams, _, _ = select.select([stream], [], [], timeout)
    if not readable_streams:
        raise TimeoutError


@contextmanager
def _start_fork(adapter, problem):
    parent_connection, child_connection = multiprocessing.Pipe()

    def serve_requests():
        try:
            adapter.warm_up(problem)
            child_connection.send(None)
            while True:
                operation, setting, repeats, min_duration = child_connection.recv()
                call = adapter.prepare_call(problem, operation, setting)
                child_connection.send(measure_median_time(call, repeats, min_duration))
        except Exception as error:
            child_connection.send(repr(error))

    def receive_response(timeout):
        _wait_until_readable(parent_connection, timeout)
        try:
            response = parent_connection.recv()
        except EOFError:
            response = "the process died"
        if isinstance(response, str):
            raise RuntimeError(response)
        return response

    def send_request(request, timeout):
        parent_connection.send(request)
        return receive_response(timeout)

    process = multiprocessing.get_context("fork").Process(target=serve_requests, daemon=True)
    # Loose tolerances cause convergence warnings. The reference objective decides whether a solution is accurate.
    with warnings.catch_warnings(action="ignore"):
        importlib.import_module(adapter.library)
        if adapter.library in JIT_COMPILED_LIBRARIES:
            # Every later fork inherits code compiled in the parent. `serve_requests` reports any failure.
            with suppress(Exception):
                adapter.warm_up(problem)
        process.start()
    child_connection.close()
    try:
        receive_response(STARTUP_TIMEOUT_SECONDS)
        yield send_request
    finally:
        process.kill()
        process.join()
        parent_connection.close()


@contextmanager
def _start_server(adapter, problem):
    def receive_line(timeout):
        _wait_until_readable(process.stdout, timeout)
        line = process.stdout.readline()
        if not line:
            raise RuntimeError(" ".join(log_path.read_text().splitlines()[-2:]) or "the process died")
        return line

    def send_request(request, timeout):
        operation, *numeric_arguments = request
        print(operation, *map(float, numeric_arguments), file=process.stdin, flush=True)
        seconds = float(receive_line(timeout))
        output = np.fromfile(directory / "output")
        if operation != Operation.SOLVE:
            return seconds, output
        parameters = output.reshape(-1, 1 + problem.X.shape[1])  # each row is an intercept and its coefficients
        return seconds, (parameters[:, 1:], parameters[:, 0])

    with tempfile.TemporaryDirectory() as directory_name:
        directory = Path(directory_name)
        log_path = directory / "log"
        if adapter.library == "glmnet":
            _write_r_input(problem, directory)
        else:
            _write_python_input(adapter, problem, directory)
        command = [*adapter.server_command, directory_name]
        with (
            log_path.open("w") as log_file,
            subprocess.Popen(
                command, cwd=PROJECT_ROOT, text=True, stdin=subprocess.PIPE, stdout=subprocess.PIPE, stderr=log_file
            ) as process,
        ):
            try:
                receive_line(STARTUP_TIMEOUT_SECONDS)
                yield send_request
            finally:
                process.kill()


def _write_python_input(adapter, problem, directory):
    if not adapter.uses_frame:
        problem = replace(problem, frame=None)
    (directory / "input").write_bytes(pickle.dumps((adapter, problem), protocol=4))  # NumPy 1 can read protocol 4


def _write_r_input(problem, directory):
    if problem.is_sparse:
        X = problem.X.tocsc().sorted_indices()
        arrays = {"x": X.data, "i": X.indices, "p": X.indptr}
    else:
        arrays = {"x": problem.X.T}
    arrays |= {
        "y": problem.y,
        "alphas": problem.alphas,
        "sample_weight": problem.sample_weight,
        "fold_ids": problem.fold_ids,
        "header": [*problem.X.shape, problem.n_classes, problem.baseline_l1_ratio],
    }
    for name, values in arrays.items():
        if values is not None:
            np.ascontiguousarray(values, float).tofile(directory / name)
