"""Which features does the Lasso find when the truth is known?"""

from itertools import count

import numpy as np

from skhw import lambda_max
from skhw.datasets import make_sparse_regression
from skhw.plotting import SparsityDisplay, SupportRecoveryDisplay

from .coordinate_descent import build_path, compare_with_default_solver, fit_textbook_models


def fit_until_support_stops_growing(X, y):
    """Yield models from λ_max, dividing λ by 1.5 until the support stops growing."""
    initial_lam = lambda_max(X, y)
    lams = (initial_lam / 1.5**exponent for exponent in count())
    previous_support_size = -1
    for model in fit_textbook_models(X, y, lams, tol=1e-9):
        support_size = np.count_nonzero(model.coef_)
        if support_size <= previous_support_size:
            return
        yield model
        previous_support_size = support_size


def run_study(report, offline):
    X, y, true_coef = make_sparse_regression(500, 1000, 100, noise=1.0, random_state=0)
    report.source = "generated; n = 500, d = 1000, k = 100 true features, σ = 1"
    models = list(fit_until_support_stops_growing(X, y))
    path = build_path(models)

    with report.create_figure("support", ncols=2) as (left_ax, right_ax):
        SparsityDisplay.from_path(path, ax=left_ax)
        left_ax.axhline(np.count_nonzero(true_coef), color="0.4", linestyle=":", label="True features")
        left_ax.legend()
        recovery = SupportRecoveryDisplay.from_path(path, true_coef, ax=right_ax)

    table = compare_with_default_solver(models, X, y).assign(FDR=recovery.fdr, TPR=recovery.tpr)
    report.write_table("path", "The support along the path", table)
