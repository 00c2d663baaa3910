"""Least squares against softmax on all ten digits."""

import numpy as np
import pandas as pd

from skhw import SoftmaxRegression
from skhw.plotting import HistoryDisplay

from . import data_sources
from .report import clip_axis

N_EPOCHS = 60
WINDOW_SIZE = 10

# Least squares has the larger curvature, so it needs the smaller step size.
LOSSES_AND_STEP_SIZES = {"Least squares": ("squared_error", 0.002), "Softmax": ("log_loss", 0.1)}


def count_unbounded_coefficients(X, y):
    """Count the (digit, pixel) pairs whose pixel is non-zero in some image, but in no image of that digit.

    Decreasing the coefficient of such a pair always decreases the log loss, so the loss has no minimum.
    """
    nonzero_mask = np.array([X[y == digit].any(axis=0) for digit in np.unique(y)])
    return np.count_nonzero(nonzero_mask.any(axis=0) & ~nonzero_mask)


def describe_model(name, model, data):
    return {
        "fit": name,
        "objective": model.objective(data.X_train, data.y_train),
        "train accuracy": model.score(data.X_train, data.y_train),
        "test accuracy": model.score(data.X_test, data.y_test),
    }


def describe_convergence(history):
    """Return the change of the objective and of the test accuracy over the last WINDOW_SIZE epochs."""
    objectives = history["objective"][-1 - WINDOW_SIZE :]
    test_errors = history["val_error"][-1 - WINDOW_SIZE :]
    return {
        f"fall of the objective in the last {WINDOW_SIZE}": 1 - objectives[-1] / objectives[0],
        f"range of the test accuracy in the last {WINDOW_SIZE}": np.ptp(test_errors),
    }


def run_study(report, offline):
    data = data_sources.load_mnist(offline)
    report.source = data.source
    X = data.X_train
    y = data.y_train

    rows = []
    sgd_params = {"solver": "sgd", "batch_size": 100, "max_iter": N_EPOCHS, "tol": None, "random_state": 0}
    with report.create_figure("history", 2, 2, figsize=(9, 6), sharex=True) as axes:
        for (objective_ax, error_ax), (name, (loss, step_size)) in zip(
            axes.T, LOSSES_AND_STEP_SIZES.items(), strict=True
        ):
            model = SoftmaxRegression(loss=loss, step_size=step_size, fit_intercept=False, **sgd_params)
            model.fit(X, y, X_val=data.X_test, y_val=data.y_test)
            title = f"{name}, {N_EPOCHS} epochs of {step_size}"
            rows.append(describe_model(title, model, data) | describe_convergence(model.history_))

            HistoryDisplay.from_estimator(model, val_name="Test", ax=objective_ax)
            HistoryDisplay.from_estimator(model, metric="error", val_name="Test", ax=error_ax)
            objective_ax.set(title=f"{name}, η = {step_size}", xlabel="")
            clip_axis(objective_ax, 0, 0.4)
            clip_axis(error_ax, 0, 0.25)
    optimal_model = SoftmaxRegression(loss="squared_error", fit_intercept=False).fit(X, y)
    rows.append(describe_model("Least squares, optimum", optimal_model, data))
    report.write_table("fits", "Classifying by the largest of the ten scores", pd.DataFrame(rows))

    counts = {"weights": X.shape[1] * 10, "unbounded, at least": count_unbounded_coefficients(X, y)}
    report.write_table("unbounded", "Unpenalised softmax has no optimum", pd.DataFrame([counts]))
