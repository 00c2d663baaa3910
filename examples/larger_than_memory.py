"""Fit a logistic regression to Parquet files that are larger than the cluster's memory.

    python examples/larger_than_memory.py [--rows 8200000]

The files are generated in a temporary directory. The client's peak memory does not increase with --rows.
Requires skhw[dask], and Linux or macOS to read the peak memory.
"""

import argparse
import resource
import sys
import tempfile
from pathlib import Path

import dask.dataframe as dd
import numpy as np
import pandas as pd
from distributed import Client, LocalCluster

from skhw import NewtonLogistic

N_WORKERS = 2
WORKER_MEMORY_BYTES = 800_000_000
ROWS_PER_FILE = 25_000
FEATURES = [f"x{index}" for index in range(100)]
TRUE_COEF = np.linspace(-0.3, 0.3, len(FEATURES))


def write_parquet_file(first_row, n_rows, data_directory):
    rng = np.random.default_rng(first_row)
    X = rng.standard_normal((min(ROWS_PER_FILE, n_rows - first_row), len(FEATURES)))
    frame = pd.DataFrame(X, columns=FEATURES, copy=False)
    frame["label"] = rng.logistic(size=len(X)) < X @ TRUE_COEF
    frame.to_parquet(Path(data_directory, f"{first_row}.parquet"), compression=None, use_dictionary=False)


def get_peak_memory():
    """Return the peak resident bytes of this process, which runs both the client and the scheduler."""
    return resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * (1 if sys.platform == "darwin" else 1024)


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--rows", type=int, default=4_100_000, help="default: %(default)s")
    n_rows = parser.parse_args().rows
    if n_rows < 1_000:
        parser.error("--rows must be at least 1000")

    with (
        tempfile.TemporaryDirectory() as data_directory,
        LocalCluster(
            n_workers=N_WORKERS,
            threads_per_worker=1,
            memory_limit=WORKER_MEMORY_BYTES,
            dashboard_address=None,
            scheduler_kwargs={"dashboard_address": "127.0.0.1:0"},  # its health checks stay on loopback
        ) as cluster,
        Client(cluster) as client,
    ):
        client.gather(
            client.map(
                write_parquet_file, range(0, n_rows, ROWS_PER_FILE), n_rows=n_rows, data_directory=data_directory
            )
        )
        data_bytes = sum(path.stat().st_size for path in Path(data_directory).iterdir())
        memory_limit_bytes = N_WORKERS * WORKER_MEMORY_BYTES
        print(f"Generated data: {n_rows:,} rows × {len(FEATURES)} features in {data_bytes / 1e9:.2f} GB of Parquet")
        size_ratio = data_bytes / memory_limit_bytes
        print(f"That is {size_ratio:.1f} times the workers' combined memory limit of {memory_limit_bytes / 1e9:.1f} GB")

        peak_mb_before = get_peak_memory() / 1e6
        frame = dd.read_parquet(data_directory)
        model = NewtonLogistic().fit(frame[FEATURES], frame["label"])

    print(f"Iterations: {model.n_iter_}, training error: {model.history_['error'][-1]:.4f}")
    print(f"Largest distance from a true coefficient: {np.abs(model.coef_ - TRUE_COEF).max():.4f}")
    peak_mb_after = get_peak_memory() / 1e6
    print(f"Client's peak memory: {peak_mb_before:.0f} MB before the fit, {peak_mb_after:.0f} MB after it")


if __name__ == "__main__":
    main()
