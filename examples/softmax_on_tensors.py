"""Softmax regression on MNIST tensors: an autograd loop, the same iterates from skhw, and then the optimum.

SCIPY_ARRAY_API=1 python examples/softmax_on_tensors.py      # needs PyTorch, and uses a GPU if there is one
"""

import os
from pathlib import Path

import sklearn
import torch

from skhw import SoftmaxRegression
from skhw.datasets import fetch_mnist

STEP_SIZE = 0.5
N_STEPS = 50


def run_autograd_descent(X, y):
    coef = X.new_zeros((10, X.shape[1]), requires_grad=True)
    for _ in range(N_STEPS):
        loss = torch.nn.functional.cross_entropy(X @ coef.T, y)
        (gradient,) = torch.autograd.grad(loss, coef)
        with torch.no_grad():
            coef -= STEP_SIZE * gradient
    return coef.detach()


def main():
    sklearn.set_config(array_api_dispatch=True)
    mnist = fetch_mnist(data_home=os.environ.get("SKHW_DATA") or Path(__file__).parents[1] / "data")
    device = "cuda" if torch.cuda.is_available() else "cpu"
    X, y, X_test, y_test = (
        torch.asarray(mnist[key], device=device) for key in ("X_train", "y_train", "X_test", "y_test")
    )

    gd_model = SoftmaxRegression(solver="gd", step_size=STEP_SIZE, max_iter=N_STEPS, tol=None, fit_intercept=False)
    gd_model.fit(X, y)
    difference = (gd_model.coef_ - run_autograd_descent(X, y)).abs().max()
    print(f"On {gd_model.coef_.device}, the weights after {N_STEPS} steps differ from autograd's by {difference:.0e}")
    print(f"Test accuracy after those steps: {gd_model.score(X_test, y_test):.4f}")

    optimal_model = SoftmaxRegression(lam=1e-4).fit(X, y)
    accuracy = optimal_model.score(X_test, y_test)
    print(f"Test accuracy at the optimum, after {optimal_model.n_iter_} iterations: {accuracy:.4f}")


if __name__ == "__main__":
    main()
