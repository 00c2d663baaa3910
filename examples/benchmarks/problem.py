"""The optimisation problem that every solver receives. The baseline server imports it, so it must not import skhw."""

from dataclasses import dataclass, replace

import numpy as np
from scipy import sparse


@dataclass(frozen=True)
class Problem:
    """Minimise one of skhw's objectives, with an unpenalised intercept, for each λ in `lams`.

    With `n_classes=0` the objective is the Lasso's. Otherwise y holds 0 … n_classes − 1 and the objective is the mean
    log loss with an elastic-net penalty. `fold_ids` holds each sample's cross-validation fold. `frame` is an optional
    DataFrame of which X is the one-hot encoding.
    """

    X: np.ndarray | sparse.csr_matrix | sparse.csc_matrix
    y: np.ndarray
    lams: np.ndarray
    n_classes: int = 0
    l1_ratio: float = 1.0
    sample_weight: np.ndarray | None = None
    fold_ids: np.ndarray | None = None
    frame: object = None

    @property
    def is_lasso(self):
        return self.n_classes == 0

    @property
    def is_sparse(self):
        return sparse.issparse(self.X)

    @property
    def is_path(self):
        return len(self.lams) > 1

    @property
    def n_outputs(self):
        """The number of coefficient vectors: one per class if there are more than two classes, otherwise 1."""
        return self.n_classes if self.n_classes > 2 else 1

    @property
    def total_weight(self):
        return len(self.y) if self.sample_weight is None else float(self.sample_weight.sum())

    @property
    def alphas(self):
        """`lams` in glmnet's parametrisation: the mean of ½ r² or of the log loss, plus α (ρ ‖w‖₁ + ½ (1 − ρ) ‖w‖²)."""
        if self.is_lasso:
            return self.lams / (2 * self.total_weight)
        return self.lams * (2 - self.l1_ratio)

    @property
    def baseline_l1_ratio(self):
        """`l1_ratio` in glmnet's parametrisation, which is the ρ of `alphas`."""
        return self.l1_ratio / (2 - self.l1_ratio)

    @property
    def skhw_input(self):
        return self.X if self.frame is None else self.frame

    @property
    def cv_splits(self):
        return [
            (np.flatnonzero(self.fold_ids != fold_id), np.flatnonzero(self.fold_ids == fold_id))
            for fold_id in np.unique(self.fold_ids)
        ]

    def select_samples(self, indices):
        """Return the problem on a subset. The Lasso's loss is a sum, so its λ scales with the subset's weight."""
        sample_weight = None if self.sample_weight is None else self.sample_weight[indices]
        subset = replace(
            self, X=self.X[indices], y=self.y[indices], sample_weight=sample_weight, fold_ids=None, frame=None
        )
        if self.is_lasso:
            return replace(subset, lams=self.lams * subset.total_weight / self.total_weight)
        return subset

    def compute_lambda_max(self):
        """Return the smallest λ at which the L1 penalty makes every coefficient zero."""
        sample_weight = np.ones(len(self.y)) if self.sample_weight is None else self.sample_weight
        targets = np.eye(self.n_classes)[self.y] if self.n_classes > 2 else self.y[:, None]
        residuals = sample_weight[:, None] * (targets - np.average(targets, axis=0, weights=sample_weight))
        gradient_scale = 2 if self.is_lasso else 1 / self.total_weight
        return np.abs(self.X.T @ residuals).max() * gradient_scale / self.l1_ratio

    def with_lambda_ratios(self, lambda_ratios):
        """Return the problem with `lams` set to `lambda_ratios` × λ_max."""
        return replace(self, lams=self.compute_lambda_max() * np.atleast_1d(lambda_ratios))

    def make_warm_up_problem(self):
        """Return a 100 × 5 problem of the same types, whose solution triggers a library's imports and compilation."""
        n_samples = 100
        X = np.random.default_rng(0).normal(size=(n_samples, 5)).astype(self.X.dtype)
        y = X[:, 0] if self.is_lasso else np.arange(n_samples) % self.n_classes
        y = y.astype(self.y.dtype)
        X = type(self.X)(X) if self.is_sparse else np.asarray(X, order="F" if np.isfortran(self.X) else "C")
        sample_weight = None if self.sample_weight is None else np.ones(n_samples, self.sample_weight.dtype)
        lams = np.array([0.02, 0.01])[: len(self.lams)]
        return replace(self, X=X, y=y, lams=lams, sample_weight=sample_weight, fold_ids=None, frame=None)
