"""Hill climbing on word vectors, where the number of steps is the regulariser."""

import numpy as np
import pandas as pd
from sklearn.base import clone
from sklearn.linear_model import LogisticRegression
from sklearn.metrics import log_loss

from skhw import HillClimbLogistic, IterationSearchCV, NewtonLogistic
from skhw.metrics import top_features
from skhw.plotting import CrossValidationDisplay, HistoryDisplay, TopFeaturesDisplay

from . import data_sources
from .report import clip_axis

# A step size of 1/4 on the mean log-likelihood equals one of 1/(4n) on the sum.
HILL_CLIMB_ESTIMATOR = HillClimbLogistic(step_size=0.25, max_iter=500, tol=None, fit_intercept=False)


def describe_model(name, model, data):
    return {
        "fit": name,
        "iterations": np.max(model.n_iter_),
        "train log loss": log_loss(data.y_train, model.predict_proba(data.X_train)),
        "train errors": np.sum(model.predict(data.X_train) != data.y_train),
        "test errors": np.sum(model.predict(data.X_test) != data.y_test),
    }


def report_history(report, model):
    history = pd.DataFrame({"t": model.history_["iteration"], "log-likelihood": -model.history_["objective"]})
    report.write_table("likelihood", "Mean log-likelihood after t updates", history.iloc[[0, 1, 100, 500]])
    with report.create_figure("history", ncols=2) as (left_ax, right_ax):
        left_ax.plot(history["t"], history["log-likelihood"])
        left_ax.set(xlabel="Update t", ylabel="Mean training log-likelihood")
        HistoryDisplay.from_estimator(model, metric="error", val_name="Test", ax=right_ax)
        right_ax.set(xlabel="Update t")
        clip_axis(right_ax, 0, 0.2)


def report_early_stopping(report, models, n_test_samples):
    errors = {name: np.rint(model.history_["val_error"] * n_test_samples).astype(int) for name, model in models.items()}
    table = pd.DataFrame(errors).iloc[[1, 10, 30, 100, 300, 500]].rename_axis("T").reset_index()
    report.write_table("stopping", "Test errors after T updates", table)


def report_top_words(report, models, words):
    word_columns = {}
    with report.create_figure("words", ncols=2, figsize=(9, 5)) as axes:
        for ax, (name, model) in zip(axes, models.items(), strict=True):
            TopFeaturesDisplay.from_estimator(model, words, ax=ax)
            ax.set_title(name)
            top_words = top_features(model, words).index
            word_columns |= {f"{name}: positive": top_words[:10], f"{name}: negative": top_words[:-11:-1]}
    report.write_table("words", "The ten top words each way", pd.DataFrame(word_columns))


def report_hessian_size(report, X):
    # There are more words than messages, so the d × d Hessian is singular as well as large. The Newton step lies in
    # the row space of X, where solver="exact" computes it from an n × n system.
    n_samples, n_features = X.shape
    row = {
        "words": n_features,
        "rank, at most": np.linalg.matrix_rank((X @ X.T).toarray(), hermitian=True),
        "GB as d × d": 8e-9 * n_features * n_features,
        "GB as n × n": 8e-9 * n_samples * n_samples,
    }
    report.write_table("hessian", "The Hessian", pd.DataFrame([row]))


def run_study(report, offline):
    data = data_sources.load_newsgroups(offline)
    report.source = data.source
    X = data.X_train
    y = data.y_train

    hill_climb_model = clone(HILL_CLIMB_ESTIMATOR).fit(X, y, X_val=data.X_test, y_val=data.y_test)
    report_history(report, hill_climb_model)
    sklearn_model = LogisticRegression(alpha=0, fit_intercept=False).fit(X, y)
    report_top_words(report, {"Hill climbing": hill_climb_model, "scikit-learn": sklearn_model}, data.feature_names)

    best_test_iteration = int(hill_climb_model.history_["val_error"].argmin())
    averaged_model = (
        clone(HILL_CLIMB_ESTIMATOR).set_params(average=True).fit(X, y, X_val=data.X_test, y_val=data.y_test)
    )
    report_early_stopping(
        report, {"last iterate": hill_climb_model, "mean of the iterates": averaged_model}, len(data.y_test)
    )
    iteration_search = IterationSearchCV(HILL_CLIMB_ESTIMATOR).fit(X, y)
    with report.create_figure("choice", figsize=(7, 3.6)) as ax:
        CrossValidationDisplay.from_estimator(iteration_search, ax=ax)
        clip_axis(ax, iteration_search.best_score_ - 0.1, 1)

    report_hessian_size(report, X)
    # The classes are separable, so without a penalty there is no optimum: stop after ten steps.
    newton_model = NewtonLogistic(solver="exact", max_iter=10, tol=None, fit_intercept=False).fit(X, y)
    penalized_model = NewtonLogistic(lam=1e-4, tol=1e-10).fit(X, y)

    models = {
        "Hill climbing": hill_climb_model,
        "T by hold-out on the test set": clone(HILL_CLIMB_ESTIMATOR).set_params(max_iter=best_test_iteration).fit(X, y),
        "T by IterationSearchCV": iteration_search.best_estimator_,
        "Mean of the iterates": averaged_model,
        "scikit-learn, no penalty": sklearn_model,
        "Newton, no penalty": newton_model,
        f"Newton, λ = 1e-4, intercept (J = {penalized_model.objective(X, y):.10f})": penalized_model,
    }
    rows = [describe_model(name, model, data) for name, model in models.items()]
    report.write_table("fits", f"Errors in {len(y)} training and {len(data.y_test)} test messages", pd.DataFrame(rows))
