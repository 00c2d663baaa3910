"""A Lasso path by unaccelerated coordinate descent, compared with the default solver."""

import copy

import numpy as np
import pandas as pd

from skhw import CDLasso, RegularizationPath, lasso_path


def fit_textbook_models(X, y, lams, tol):
    """Yield a model for each λ. The first starts from zero, and each later one is warm-started from the previous."""
    model = CDLasso(accelerate=False, warm_start=True, tol=tol, max_iter=1_000_000)
    for lam in lams:
        model.set_params(lam=lam).fit(X, y)
        yield copy.deepcopy(model)


def build_path(models):
    lams = np.array([model.lam for model in models])
    coefs = np.array([model.coef_ for model in models])
    intercepts = np.array([model.intercept_ for model in models])
    return RegularizationPath(lams, coefs, intercepts)


def compare_with_default_solver(models, X, y):
    textbook_path = build_path(models)
    default_path = lasso_path(X, y, textbook_path.lams, tol=models[0].tol)
    return pd.DataFrame(
        {
            "lam": textbook_path.lams,
            "sweeps": [model.n_iter_ for model in models],
            "non-zeros": np.count_nonzero(textbook_path.coefs, axis=1),
            "fast non-zeros": np.count_nonzero(default_path.coefs, axis=1),
            "largest difference": np.abs(default_path.coefs - textbook_path.coefs).max(axis=1),
        }
    )
