"""A Lasso path on crime rates, and why a weight is not a cause."""

import numpy as np
import pandas as pd
from sklearn.metrics import mean_squared_error

from skhw import lambda_max
from skhw.metrics import top_features
from skhw.plotting import CoefficientPathDisplay, PathErrorDisplay, SparsityDisplay, TopFeaturesDisplay

from . import data_sources
from .coordinate_descent import build_path, compare_with_default_solver, fit_textbook_models

HIGHLIGHTED_FEATURES = ["agePct12t29", "pctWSocSec", "pctUrban", "agePct65up", "householdsize"]
TOL = 1e-13  # the coefficients are reported to six decimals


def describe_model(model, data):
    extremes = top_features(model, k=1)
    return {
        "lam": model.lam,
        "objective": model.objective(data.X_train, data.y_train),
        "non-zeros": np.count_nonzero(model.coef_),
        "largest": f"{extremes.index[0]} {extremes.iloc[0]:.6f}",
        "most negative": f"{extremes.index[-1]} {extremes.iloc[-1]:.6f}",
        "train MSE": mean_squared_error(data.y_train, model.predict(data.X_train)),
        "test MSE": mean_squared_error(data.y_test, model.predict(data.X_test)),
    }


def report_refit(report, data, model):
    """Refit without the feature with the most negative coefficient, whose effect correlated features then absorb."""
    X = data.X_train
    removed_feature = X.columns[model.coef_.argmin()]
    remaining_features = X.columns.drop(removed_feature)
    (refitted_model,) = fit_textbook_models(X[remaining_features], data.y_train, [model.lam], TOL)
    coef_changes = pd.Series(refitted_model.coef_, remaining_features) - pd.Series(model.coef_, X.columns)
    proxy_feature = coef_changes.abs().idxmax()
    rows = [
        {
            "features": label,
            f"weight of {proxy_feature}": fitted_model.coef_[features.get_loc(proxy_feature)],
            "test MSE": mean_squared_error(data.y_test, fitted_model.predict(data.X_test[features])),
        }
        for label, fitted_model, features in [
            ("all", model, X.columns),
            (f"without {removed_feature}", refitted_model, remaining_features),
        ]
    ]
    correlation = X[removed_feature].corr(X[proxy_feature])
    title = f"Refitting at λ = {model.lam}; {removed_feature} and {proxy_feature} have correlation {correlation:.3f}"
    report.write_table("refit", title, pd.DataFrame(rows))


def run_study(report, offline):
    data = data_sources.load_crime(offline)
    report.source = data.source
    X = data.X_train
    y = data.y_train

    lams = [lambda_max(X, y)]
    while lams[-1] >= 0.01:
        lams.append(lams[-1] / 2)
    path_models = list(fit_textbook_models(X, y, lams, TOL))
    path = build_path(path_models)

    with report.create_figure("path", ncols=2) as (left_ax, right_ax):
        SparsityDisplay.from_path(path, ax=left_ax)
        display = PathErrorDisplay.from_path(path, X, y, data.X_test, data.y_test, val_name="Test", ax=right_ax)
    mse_columns = {"train MSE": display.errors["Training"], "test MSE": display.errors["Test"]}
    table = compare_with_default_solver(path_models, X, y).assign(**mse_columns)
    report.write_table("path", "Halving λ from λ_max", table)

    models = {model.lam: model for model in fit_textbook_models(X, y, [30, 1, 0.01], TOL)}
    report.write_table("fits", "Three fits", pd.DataFrame(describe_model(model, data) for model in models.values()))
    with report.create_figure("weights", ncols=2, figsize=(10, 3.8), width_ratios=[3, 2]) as (left_ax, right_ax):
        CoefficientPathDisplay.from_path(
            path, X.columns, features=None if offline else HIGHLIGHTED_FEATURES, ax=left_ax
        )
        TopFeaturesDisplay.from_estimator(models[30], ax=right_ax)
        left_ax.set_title("Weights along the path")
        right_ax.set_title("Non-zero weights at λ = 30")

    extremes = top_features(models[30], k=1).to_frame()
    extremes["correlation with y"] = X[extremes.index].corrwith(pd.Series(y, X.index))
    correlation = X[extremes.index].corr().iloc[0, 1]
    title = f"The extreme weights at λ = 30, whose features have correlation {correlation:.3f}"
    report.write_table("extremes", title, extremes.reset_index())

    report_refit(report, data, models[30])
