"""Wall-clock timing of a call."""

import time

import numpy as np


def measure_median_time(call, repeats=1, min_duration=0.0):
    """Run `call` at least `repeats` times and for `min_duration` seconds. Return (median seconds, last output)."""
    durations = []
    deadline = time.perf_counter() + min_duration
    while len(durations) < repeats or time.perf_counter() < deadline:
        output = None  # deallocate the previous output outside the timed region
        start = time.perf_counter()
        output = call()
        durations.append(time.perf_counter() - start)
    return float(np.median(durations)), output
