"""Compile every solver now and keep the machine code, so that no later fit has to: ``python -m skhw.precompile``."""

import sys
import warnings
from collections.abc import Callable, Iterator
from itertools import product
from typing import Any

import numpy as np
import pandas as pd
from scipy import sparse
from tqdm import tqdm

from . import CDLasso, CDLassoCV, NewtonLogistic, SGDLogistic, SoftmaxRegression, lasso_path, logistic_path
from ._compile import cache


def _generate_tables() -> Iterator[Any]:
    """Each layout that has kernels of its own, tall and wide, with enough zeros for the shortcuts."""
    rng = np.random.default_rng(0)
    for shape in (300, 220), (40, 4000):
        X = rng.normal(size=shape) * (rng.random(shape) < 0.02)
        for dense in X, X.astype(np.float32):
            yield from (dense, np.asfortranarray(dense))
        yield from (sparse.csr_array(X), sparse.csr_array(X != 0))
    yield pd.DataFrame({"number": rng.normal(size=300), "factor": pd.Categorical(rng.integers(100, size=300))})


def _fit_wide_codes() -> None:
    """From 2¹⁶ features, codes have another type."""
    X = pd.DataFrame({"factor": pd.Categorical(np.arange(1 << 16))})
    NewtonLogistic(0.01, tol=1e-13).fit(X, np.arange(len(X)) % 3 > 0)


def _fit_tall() -> None:
    """Only a large matrix is worth coding or merging."""
    rng, y = np.random.default_rng(0), np.arange(20_000) % 3 > 0
    for X in sparse.eye_array(4, format="csr")[rng.integers(4, size=len(y))], rng.normal(size=(3, len(y))).T:
        NewtonLogistic(0.01).fit(X, y)


def _fit_wide() -> None:
    """Only a large matrix is worth solving in the dual."""
    X = sparse.random_array((200, 20_000), density=1e-3, format="csr", rng=0)
    for rows in X, X > 0:
        NewtonLogistic(1e-4).fit(rows, np.arange(200) % 2)


def _fit_sparse_working_sets() -> None:
    """Only a large working set is solved by sweeps, over a sparse Gram matrix or over the columns."""
    rng = np.random.default_rng(0)
    levels = sparse.eye_array(2000, format="csr")[rng.integers(2000, size=10_000)]
    for X in levels, sparse.random_array((1000, 4000), density=0.02, format="csr", rng=0), rng.normal(size=(600, 2000)):
        y = rng.normal(size=X.shape[0])
        lasso_path(X, y, 2, min_ratio=0.05)
        logistic_path(X, y > 0, 2, min_ratio=0.05, l1_ratio=1)


def _fit_small() -> None:
    """The compiled loop has one kernel for each loss."""
    X = np.random.default_rng(0).normal(size=(60, 4))
    numbers = np.arange(60)
    CDLassoCV().fit(X, numbers)
    for y in numbers % 2, numbers % 3:
        NewtonLogistic(0.01).fit(X, y)
        SoftmaxRegression(0.01, loss="squared_error").fit(X, y)


def _fit_all(X: Any) -> None:
    numbers = np.arange(X.shape[0])
    stochastic: list[Any] = [{"lam": 0.01, "max_iter": 2, "step_size": step} for step in ("auto", 0.01)]
    for accelerate, tol in product((True, False), (1e-4, None)):
        CDLasso(0.1, accelerate=accelerate, tol=tol, max_iter=5).fit(X, numbers)
    CDLasso(0).fit(few := numbers[:, None] % 7, numbers).summary(few, numbers, groups=numbers)
    for y in numbers % 2, numbers % 3:
        logistic_path(X, y, lams=5)
        for model in NewtonLogistic(0.01), NewtonLogistic(0.01, solver="exact"), NewtonLogistic(1e-3, l1_ratio=1):
            model.fit(X, y)
        SGDLogistic(0.01, l1_ratio=0.5, max_iter=2).fit(X, y).partial_fit(X, y)
        for options in stochastic:
            SGDLogistic(**options).fit(X, y).partial_fit(X, y)
            SoftmaxRegression(solver="sgd", loss="log_loss", **options).fit(X, y)
            SoftmaxRegression(solver="sgd", loss="squared_error", **options).fit(X, y)


def _list_special_fits() -> list[Callable[[], None]]:
    return [_fit_small, _fit_wide_codes, _fit_tall, _fit_wide, _fit_sparse_working_sets]


def main() -> str | None:
    """Compile every kernel, and return an error message if some could not be kept."""
    with warnings.catch_warnings(action="ignore"):  # these fits need not converge
        for X in tqdm(list(_generate_tables()), "Compiling", disable=None):
            _fit_all(X)
        for fit in _list_special_fits():
            fit()
    if cache.unsaved_kernels:
        directories = " or ".join(map(str, cache.list_cache_directories()))
        count = len(cache.unsaved_kernels)
        return f"Could not save {count} kernel(s) in {directories}. Set NUMBA_CACHE_DIR to a writable directory."
    return None


if __name__ == "__main__":
    sys.exit(main())
