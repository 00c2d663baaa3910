"""Measure one fit in a subprocess of resource_usage.py. Only the standard library is imported before the timing."""

import ctypes
import importlib
import json
import pickle
import re
import sys
import time
from pathlib import Path


def read_memory_bytes(field):
    """Return a field of /proc/self/status, such as VmRSS, in bytes."""
    return 1024 * int(re.search(rf"{field}:\s+(\d+)", Path("/proc/self/status").read_text())[1])


def measure_fit(input_path):
    start = time.perf_counter()
    skhw = importlib.import_module("skhw")
    measurements = {"import_seconds": time.perf_counter() - start}
    with open(input_path, "rb") as input_file:
        estimator_name, params, problem, measure_memory = pickle.load(input_file)
    estimator_class = getattr(skhw, estimator_name)
    model = estimator_class(**params)
    if measure_memory:  # requires Linux
        estimator_class(**params).fit(problem.X, problem.y)
        ctypes.CDLL(None).malloc_trim(0)  # otherwise the fit reuses freed memory, which is already resident
        Path("/proc/self/clear_refs").write_text("5")  # reset the peak resident size to the current one
        initial_bytes = read_memory_bytes("VmRSS")
    start = time.perf_counter()
    model.fit(problem.X, problem.y)
    measurements["fit_seconds"] = time.perf_counter() - start
    if measure_memory:
        measurements["peak_bytes"] = read_memory_bytes("VmHWM") - initial_bytes
        measurements["coef_bytes"] = model.coef_.nbytes
    return measurements


if __name__ == "__main__":
    print(json.dumps(measure_fit(sys.argv[1])))
