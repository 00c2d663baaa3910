"""Gradient descent, SGD and Newton's method on the digits 2 and 7."""

import numpy as np
import pandas as pd
from sklearn.base import clone

from skhw import HillClimbLogistic, NewtonLogistic, SGDLogistic
from skhw.plotting import HistoryDisplay

from . import data_sources
from .report import clip_axis

LAM = 0.1
CONVERGENCE_TOL = 0.02  # a run has converged once the relative suboptimality of its objective J stays below this


def make_methods(n_samples):
    """Return each method's estimator and candidate step sizes, by name."""
    n_epochs = round(12_000 / n_samples)  # 1 on MNIST; a smaller data set gets the same number of updates
    gradient_descent = HillClimbLogistic(LAM, max_iter=100, tol=None)
    sgd = SGDLogistic(LAM, batch_size=1, max_iter=n_epochs, tol=None, record_every=100, random_state=0)
    minibatch_sgd = SGDLogistic(LAM, batch_size=100, max_iter=2 * n_epochs, tol=None, record_every=2, random_state=0)
    return {
        "Gradient descent": (gradient_descent, [0.03, 0.1, 0.2, 0.3, 0.4, 0.5, 0.7]),
        "SGD, batches of 1": (sgd, [1e-4, 3e-4, 5e-4, 1e-3, 3e-3]),
        "SGD, batches of 100": (minibatch_sgd, [0.01, 0.03, 0.05, 0.1, 0.3]),
    }


def count_updates_to_converge(model, optimum):
    """Return the first update from which J stays within CONVERGENCE_TOL of the optimum, or infinity."""
    suffix_maximum = np.maximum.accumulate(model.history_["objective"][::-1])[::-1]
    converged_mask = suffix_maximum <= (1 + CONVERGENCE_TOL) * optimum
    return min(model.history_["iteration"][converged_mask], default=np.inf)


def fit_clone(model, data, **params):
    model = clone(model).set_params(**params)
    return model.fit(data.X_train, data.y_train, X_val=data.X_test, y_val=data.y_test)


def describe_model(name, model, data):
    last_record = pd.DataFrame(model.history_).iloc[-1]
    return {
        "method": name,
        "lam": model.lam,
        "updates": int(last_record.iteration),
        "train J": last_record.objective,
        "test J": last_record.val_objective,
        "train errors": round(last_record.error * len(data.y_train)),
        "test errors": round(last_record.val_error * len(data.y_test)),
        "intercept": model.intercept_[0],
    }


def report_step_sizes(report, data, optimum):
    """Fit each method at each step size, and return each method's fastest-converging model by title."""
    rows = []
    best_models = {}
    methods = make_methods(len(data.y_train))
    with report.create_figure("steps", ncols=3, figsize=(11, 4.2), sharey=True) as axes:
        for ax, (name, (estimator, step_sizes)) in zip(axes, methods.items(), strict=True):
            models = [fit_clone(estimator, data, step_size=step_size) for step_size in step_sizes]
            update_counts = [count_updates_to_converge(model, optimum) for model in models]
            best_model = models[np.argmin(update_counts)]
            best_models[f"{name}, η = {best_model.step_size:g}"] = best_model
            for model, update_count in zip(models, update_counts, strict=True):
                objectives = model.history_["objective"]
                rows.append(
                    {"method": name, "step": model.step_size, "updates": update_count, "last J": objectives[-1]}
                )
                style = {"label": f"η = {model.step_size:g}", "linewidth": 2.2 if model is best_model else 0.9}
                ax.semilogy(model.history_["iteration"], objectives / optimum - 1, **style)
            ax.axhline(CONVERGENCE_TOL, color="0.4", linestyle=":", label=f"Within {CONVERGENCE_TOL:.0%}")
            ax.set(title=name, xlabel="Update")
            ax.legend(loc="upper center", bbox_to_anchor=(0.5, -0.2), ncols=3, fontsize="small", frameon=False)
        axes[0].set_ylabel("Training J / optimal J − 1")
    title = f"Updates until J stays within {CONVERGENCE_TOL:.0%} of the optimum, λ = {LAM}"
    report.write_table("steps", title, pd.DataFrame(rows))
    return best_models


def plot_histories(report, models):
    for metric, label in (("objective", "Objective J"), ("error", "Misclassification rate")):
        with report.create_figure(metric, 2, 2, figsize=(9, 5.6), sharey=True) as axes:
            for ax, (name, model) in zip(axes.flat, models.items(), strict=True):
                HistoryDisplay.from_estimator(model, metric=metric, val_name="Test", ax=ax)
                ax.set(title=name, xlabel="Update", ylabel=label)
                if metric == "error":
                    clip_axis(ax, 0, 0.1)


def run_study(report, offline):
    data = data_sources.load_mnist(offline, digits=(2, 7))  # the larger label, 7, is the positive class
    report.source = data.source

    newton_model = fit_clone(NewtonLogistic(LAM, solver="exact", tol=1e-12), data)
    models = report_step_sizes(report, data, optimum=newton_model.history_["objective"][-1])
    models["Newton"] = newton_model
    plot_histories(report, models)

    models["Newton, weaker penalty"] = fit_clone(NewtonLogistic(1e-4, tol=1e-12), data)
    rows = [describe_model(name, model, data) for name, model in models.items()]
    report.write_table("fits", "Where each method ends", pd.DataFrame(rows))
