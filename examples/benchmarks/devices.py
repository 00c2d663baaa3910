"""SoftmaxRegression at its defaults against scikit-learn's array API solvers and torch.optim.LBFGS, on one device.

    SCIPY_ARRAY_API=1 python -m examples.benchmarks.devices --device cuda

All solvers receive the same float32 tensors and must reach a relative suboptimality of 1e-6. A baseline runs without a
stopping criterion, for the fewest iterations that reach it, and runs a second time with X converted to float64.
"""

import argparse
import warnings
from functools import partial

import numpy as np
import sklearn
import torch
from sklearn.linear_model import LogisticRegression
from sklearn.utils import get_tags
from threadpoolctl import ThreadpoolController

from skhw import SoftmaxRegression

from ..studies.data_sources import load_mnist
from .reference_objective import TARGET_SUBOPTIMALITY
from .timing import measure_median_time

OPENBLAS_CONTROLLER = ThreadpoolController().select(internal_api="openblas")


def load_mnist_arrays(_options):
    data = load_mnist(offline=False)
    return data.X_train.astype(np.float32), data.y_train


def generate_embeddings(options):
    """Imitate a network's last layer: a common mean, variances proportional to 1 / rank, and overlapping classes."""
    rng = np.random.default_rng(options.seed)
    n_samples, n_features, n_classes = options.shape
    rotation, _ = np.linalg.qr(rng.normal(size=(n_features, n_features)))
    mixing_matrix = (rotation / np.sqrt(np.arange(1, n_features + 1))[:, None]).astype(np.float32)
    class_means = rng.normal(size=(n_classes, n_features)) * 4 / np.sqrt(n_features)
    y = rng.integers(n_classes, size=n_samples)
    latent = rng.standard_normal((n_samples, n_features), np.float32)
    latent += (class_means + rng.normal(size=n_features) / 2).astype(np.float32)[y]
    return latent @ mixing_matrix, y


WORKLOADS = {"mnist": load_mnist_arrays, "embeddings": generate_embeddings}


def compute_objective(X, y, lam, coef, intercept):
    return torch.nn.functional.cross_entropy(torch.addmm(intercept, X, coef.T), y) + lam * (coef**2).sum()


def solve_skhw(X, y, lam, **params):
    model = SoftmaxRegression(lam, **params).fit(X, y)
    return model.coef_, model.intercept_


def solve_sklearn(solver, X, y, lam, n_iter):
    # OpenBLAS only processes short vectors here, and its threads would compete with PyTorch's for the cores.
    with OPENBLAS_CONTROLLER.limit(limits=1):
        model = LogisticRegression(alpha=2 * len(y) * lam, solver=solver, tol=0, max_iter=n_iter).fit(X, y)
    return model.coef_, model.intercept_


def solve_torch_lbfgs(history_size, X, y, lam, n_iter):
    n_classes = int(y.max()) + 1
    coef = X.new_zeros((n_classes, X.shape[1]), requires_grad=True)
    intercept = X.new_zeros(n_classes, requires_grad=True)
    optimizer = torch.optim.LBFGS(
        [coef, intercept],
        history_size=history_size,
        line_search_fn="strong_wolfe",
        max_iter=n_iter,
        max_eval=2 * n_iter,
        tolerance_grad=0,
        tolerance_change=0,
    )

    def evaluate_objective():
        optimizer.zero_grad()
        objective = compute_objective(X, y, lam, coef, intercept)
        objective.backward()
        return objective

    optimizer.step(evaluate_objective)
    return coef.detach(), intercept.detach()


def solve_in_float64(solve, X, *arguments):
    return solve(X.double(), *arguments)


def get_baselines():
    baselines = {f"torch.optim.LBFGS, history {size}": partial(solve_torch_lbfgs, size) for size in (10, 100)}
    for solver in ("lbfgs", "newton-cg"):
        if get_tags(LogisticRegression(alpha=1, solver=solver)).array_api_support:
            baselines[f"scikit-learn {solver}"] = partial(solve_sklearn, solver)
    return baselines | {f"{name}, in float64": partial(solve_in_float64, solve) for name, solve in baselines.items()}


def measure_device_time(call, repeats=1):
    """Time `call` including the copy of its output to the host, which synchronises with the device."""
    return measure_median_time(lambda: [tensor.cpu() for tensor in call()], repeats)


def search_iteration_count(solve, compute_suboptimality, timeout, repeats):
    """Find the fewest iterations that are accurate, by exponential search followed by bisection.

    Return (seconds, description), with infinite seconds if the solver stalls or exceeds `timeout`.
    """
    solve(1)  # loads the kernels
    n_iter_low = 0
    n_iter_high = 4
    previous_suboptimality = np.inf
    while True:
        seconds, solution = measure_device_time(partial(solve, n_iter_high))
        suboptimality = compute_suboptimality(solution)
        if suboptimality <= TARGET_SUBOPTIMALITY:
            break
        if suboptimality >= previous_suboptimality:
            return np.inf, f"stalls {suboptimality:.0e} above"
        if seconds > timeout:
            return np.inf, f"still {suboptimality:.0e} above after {seconds:.3g} s"
        growth_factor = np.clip(1.1 * timeout / seconds, 1.25, 4)
        n_iter_low = n_iter_high
        n_iter_high = int(n_iter_high * growth_factor)
        previous_suboptimality = suboptimality

    while n_iter_high - n_iter_low > max(n_iter_high // 12, 1):
        n_iter = (n_iter_low + n_iter_high) // 2
        trial_seconds, solution = measure_device_time(partial(solve, n_iter))
        if compute_suboptimality(solution) <= TARGET_SUBOPTIMALITY:
            n_iter_high = n_iter
            seconds = trial_seconds
        else:
            n_iter_low = n_iter
    if repeats > 1:
        seconds, _ = measure_device_time(partial(solve, n_iter_high), repeats)
    return seconds, f"{n_iter_high} iterations"


def compare_solvers(X, y, options):
    def evaluate_solution(solution):
        coef, intercept = (tensor.to(X.device).double() for tensor in solution)
        return float(compute_objective(X.double(), y, options.lam, coef, intercept))

    def compute_suboptimality(solution):
        return evaluate_solution(solution) / optimum - 1

    optimum = evaluate_solution(solve_skhw(X.double(), y, options.lam, tol=1e-10))
    solve_skhw(X, y, options.lam)  # loads the kernels
    skhw_seconds, solution = measure_device_time(partial(solve_skhw, X, y, options.lam), options.repeats)
    suboptimality = compute_suboptimality(solution)
    print(f"  {'skhw':44}{skhw_seconds:8.3f} s  {suboptimality:.0e} above", flush=True)
    if suboptimality > TARGET_SUBOPTIMALITY:
        raise SystemExit(f"skhw's relative suboptimality of {suboptimality:.1e} exceeds {TARGET_SUBOPTIMALITY:g}.")

    max_timeout = options.timeout_factor * skhw_seconds
    best_seconds = np.inf
    for name, solve in get_baselines().items():
        seconds, description = search_iteration_count(
            partial(solve, X, y, options.lam), compute_suboptimality, min(best_seconds, max_timeout), options.repeats
        )
        time_text = f"{seconds:8.3f} s" if np.isfinite(seconds) else ""
        print(f"  {name:44}{time_text:10}  {description}", flush=True)
        best_seconds = min(best_seconds, seconds)
    ratio = f"{best_seconds / skhw_seconds:.1f}" if best_seconds <= max_timeout else f"over {options.timeout_factor:g}"
    print(f"  The fastest peer takes {ratio} times as long.")


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--device", type=torch.device, default="cpu")
    parser.add_argument("--workloads", nargs="+", choices=WORKLOADS, default=list(WORKLOADS))
    parser.add_argument("--shape", nargs=3, type=int, default=(200_000, 768, 100), help="samples, features and classes")
    parser.add_argument("--seed", type=int, default=0, help="seed of the embeddings")
    parser.add_argument("--lam", type=float, default=1e-4)
    parser.add_argument(
        "--timeout-factor", type=float, default=10, help="a peer's timeout, as a multiple of skhw's time"
    )
    parser.add_argument("--repeats", type=int, default=3)
    options = parser.parse_args()
    device_name = torch.cuda.get_device_name(options.device) if options.device.type == "cuda" else options.device
    versions = f"PyTorch {torch.__version__}, scikit-learn {sklearn.__version__}"
    print(f"{device_name}, {torch.get_num_threads()} threads, {versions}")
    with sklearn.config_context(array_api_dispatch=True), warnings.catch_warnings():
        warnings.filterwarnings("ignore", module="sklearn|scipy")  # a baseline warns when it reaches max_iter
        for name in options.workloads:
            X, y = (torch.asarray(array, device=options.device) for array in WORKLOADS[name](options))
            print(f"\n{name}: {len(X):,} x {X.shape[1]}, {len(y.unique())} classes, lam = {options.lam:g}")
            compare_solvers(X, y, options)


if __name__ == "__main__":
    main()
