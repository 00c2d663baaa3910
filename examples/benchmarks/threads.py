"""Fit time as a function of the thread count, on generated data.

python -m examples.benchmarks.threads --threads 1 2 4 8 16
"""

import argparse
from functools import partial

import joblib
from threadpoolctl import threadpool_limits

import skhw

from .cases import Case
from .timing import measure_median_time

WORKLOADS = [
    ("NewtonLogistic", skhw.NewtonLogistic(1e-5).fit, Case(1_000_000, 50, 2, correlation=0.2)),
    ("NewtonLogistic, sparse", skhw.NewtonLogistic(1e-5).fit, Case(500_000, 100_000, 2, "csr", 4e-4)),
    ("SoftmaxRegression", skhw.SoftmaxRegression(1e-5).fit, Case(100_000, 300, 10, correlation=0.2)),
    ("logistic_path", skhw.logistic_path, Case(100_000, 100, 2, correlation=0.2)),
    ("CDLassoCV", skhw.CDLassoCV().fit, Case(200_000, 300, correlation=0.2)),
    ("NewtonLogistic, small", skhw.NewtonLogistic(1e-5).fit, Case(10_000, 30, 2, correlation=0.2)),
]


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--threads", nargs="+", type=int, default=[1, joblib.cpu_count()])
    options = parser.parse_args()
    print(f"{'Milliseconds by threads':44}", *(f"{thread_count:8}" for thread_count in options.threads))
    for name, fit_function, case in WORKLOADS:
        problem = case.build_problem()
        fit = partial(fit_function, problem.X, problem.y)
        fit()  # loads the compiled kernels
        cells = []
        for thread_count in options.threads:
            with threadpool_limits(thread_count):
                seconds, _ = measure_median_time(fit, repeats=3, min_duration=0.3)
            cells.append(f"{1e3 * seconds:8.1f}")
        title = f"{name}, {case.n_samples:,} x {case.n_features:,}"
        print(f"{title:44}", *cells, flush=True)


if __name__ == "__main__":
    main()
