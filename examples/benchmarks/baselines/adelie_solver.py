"""adelie on skhw's objectives."""

import os

import numpy as np
from scipy import sparse

from ..solver_adapter import MAX_ITER


def solve_problem(problem, tol):
    import adelie

    y = problem.y.astype(float)
    alphas = problem.alphas
    params = {"n_threads": 1 if problem.is_sparse else os.cpu_count()}
    if problem.is_sparse:
        X = adelie.matrix.sparse(sparse.csc_matrix(problem.X), **params)
    else:
        X = np.asfortranarray(problem.X)

    if problem.n_classes > 2:
        glm = adelie.glm.multinomial(np.eye(problem.n_classes)[problem.y])
        alphas = alphas / problem.n_classes  # adelie divides the multinomial loss by n_classes
        params["penalty"] = np.ones(X.shape[1])
    elif problem.is_lasso:
        glm = adelie.glm.gaussian(y)
    else:
        glm = adelie.glm.binomial(y)

    params |= {"tol": tol, "irls_tol": tol, "max_iters": 100 * MAX_ITER, "early_exit": False}
    state = adelie.grpnet(X, glm, alpha=problem.baseline_l1_ratio, lmda_path=alphas, progress_bar=False, **params)
    if problem.n_classes > 2:
        coefs = state.betas.toarray().reshape(len(alphas), -1, problem.n_classes)
        return coefs.swapaxes(1, 2), state.intercepts
    return state.betas, state.intercepts
