"""The server for a baseline with its own Python environment. worker.py describes the protocol.

The modules that it imports, directly or by unpickling an adapter, must not import skhw and must run on Python 3.12,
the latest version with an adelie wheel.
"""

import importlib
import os
import pickle
import sys
import warnings
from dataclasses import replace
from functools import lru_cache, partial
from pathlib import Path

import numpy as np

from ..reference_objective import reshape_solution
from ..solver_adapter import Operation
from ..timing import measure_median_time


def serve_requests(directory, response_stream):
    adapter, problem = pickle.loads((directory / "input").read_bytes())
    if adapter.uses_column_major and problem.fold_ids is None:  # as for glmnet, the conversion is not timed
        problem = replace(problem, X=problem.X.tocsc() if problem.is_sparse else np.asfortranarray(problem.X))
    importlib.import_module(adapter.library)
    adapter.warm_up(problem)
    # Preparing a prediction fits a model, which consecutive requests reuse.
    prepare_call = lru_cache(maxsize=1)(partial(adapter.prepare_call, problem))
    print("ready", file=response_stream, flush=True)

    for request in sys.stdin:
        operation, *numeric_arguments = request.split()
        setting, repeats, min_duration = map(float, numeric_arguments)
        seconds, output = measure_median_time(prepare_call(operation, setting), repeats, min_duration)
        if operation == Operation.SOLVE:
            coefs, intercepts = reshape_solution(problem, output)
            output = np.concatenate([intercepts[..., None], coefs], axis=2)
        np.asarray(output, float).tofile(directory / "output")
        print(seconds, file=response_stream, flush=True)


def main():
    # Reserve stdout for the protocol, and redirect whatever a library prints to stderr.
    response_stream = os.fdopen(os.dup(sys.stdout.fileno()), "w")
    os.dup2(sys.stderr.fileno(), sys.stdout.fileno())
    warnings.simplefilter("ignore")  # loose tolerances cause convergence warnings
    try:
        serve_requests(Path(sys.argv[1]), response_stream)
    except Exception as error:
        # The client reads the log when `response_stream` closes, so write the message first.
        print(repr(error), file=sys.stderr, flush=True)
        sys.exit(1)


if __name__ == "__main__":
    main()
