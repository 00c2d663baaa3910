"""The objectives, their gradients and their optimality conditions in plain NumPy, independent of skhw.

A model is θ: one row for each output, with the intercept in the last column. Y has one column for each output.
"""

from dataclasses import dataclass

import numpy as np


@dataclass
class Problem:
    X: np.ndarray  # dense or sparse
    Y: np.ndarray
    loss: str  # "sum_of_squares", "logistic", "log_loss" or "squared_error"
    weights: np.ndarray
    l1: np.ndarray
    l2: np.ndarray
    fit_intercept: bool = True
    positive: bool = False

    @property
    def zeros(self):
        return np.zeros((self.Y.shape[1], self.X.shape[1] + 1))

    def predict_raw(self, theta):
        return self.X @ theta[:, :-1].T + theta[:, -1]

    def compute_value(self, theta):
        coef = theta[:, :-1]
        return float(
            self.normalize_weights() @ self.compute_losses(theta)[0]
            + np.sum(self.l1 * np.abs(coef) + self.l2 * coef**2)
        )

    def compute_error(self, theta):
        """The mean squared error, or the misclassification rate."""
        z = self.predict_raw(theta)
        if self.loss == "sum_of_squares":
            return np.average(np.mean((z - self.Y) ** 2, axis=1), weights=self.weights)
        is_misclassified = (z > 0)[:, 0] != self.Y[:, 0] if self.loss == "logistic" else z.argmax(1) != self.Y.argmax(1)
        return np.average(is_misclassified, weights=self.weights)

    def compute_gradient(self, theta):
        """Return the gradient of the objective without its L1 term."""
        residuals = self.normalize_weights()[:, None] * self.compute_losses(theta)[1]
        coef_gradient = (self.X.T @ residuals).T + 2 * self.l2 * theta[:, :-1]
        return np.column_stack([coef_gradient, residuals.sum(axis=0) * self.fit_intercept])

    def compute_hessian(self, theta):
        """Return the Hessian of a classifier's objective on dense X, with respect to θ.ravel()."""
        A = np.column_stack([self.X, np.full(len(self.Y), float(self.fit_intercept))])
        p = self.compute_losses(theta)[1] + self.Y
        identity = np.eye(len(theta))
        loss_hessians = p[:, :, None] * (identity - p[:, None, :])
        if self.loss == "squared_error":
            loss_hessians = np.broadcast_to(identity, loss_hessians.shape)
        hessian = np.einsum("i,ikl,ia,ib->kalb", self.normalize_weights(), loss_hessians, A, A, optimize=True)
        return hessian.reshape(theta.size, -1) + np.diag(np.tile(np.append(2 * self.l2, 0), len(theta)))

    def compute_kkt_violation(self, theta):
        """Return the magnitudes of the minimum-norm subgradient at θ, which is 0 exactly at an optimum."""
        gradient = self.compute_gradient(theta)
        coef = theta[:, :-1]
        coef_gradient = gradient[:, :-1]
        descent_rate = -coef_gradient if self.positive else np.abs(coef_gradient)
        gradient[:, :-1] = np.where(
            coef == 0, np.maximum(descent_rate - self.l1, 0), coef_gradient + self.l1 * np.sign(coef)
        )
        return np.full(theta.shape, np.inf) if self.positive and (coef < 0).any() else np.abs(gradient)

    def normalize_weights(self):
        return self.weights if self.loss == "sum_of_squares" else self.weights / self.weights.sum()

    def compute_losses(self, theta):
        """Return each sample's loss, and its derivatives with respect to the raw predictions."""
        z = self.predict_raw(theta)
        Y = self.Y
        if self.loss == "logistic":
            return np.logaddexp(0, (1 - 2 * Y) * z)[:, 0], np.exp(-np.logaddexp(0, -z)) - Y
        if self.loss == "log_loss":
            log_p = z - np.logaddexp.reduce(z, axis=1, keepdims=True)
            return -np.sum(Y * log_p, axis=1), np.exp(log_p) - Y
        loss_scale = 1.0 if self.loss == "sum_of_squares" else 0.5
        return loss_scale * np.sum((z - Y) ** 2, axis=1), 2 * loss_scale * (z - Y)


def build_problem(model, X, y, sample_weight=None):
    """The problem that an estimator's parameters describe. It need not be fitted, unless it chooses λ."""
    options = model.get_params()
    name = type(model).__name__
    y = np.asarray(y)
    X = X.astype(np.float64) if hasattr(X, "tocsr") else np.asarray(X, dtype=np.float64)
    weights = np.ones(len(y)) if sample_weight is None else np.asarray(sample_weight, dtype=np.float64)
    if "Lasso" in name:
        loss = "sum_of_squares"
        Y = y.reshape(len(y), -1).astype(np.float64)
    else:
        classes = np.unique(y)
        Y = 1.0 * (y[:, None] == classes)
        weights = weights * (Y @ compute_class_weights(options["class_weight"], classes, weights @ Y))
        loss = options.get("loss", "logistic" if len(classes) == 2 else "log_loss")
        Y = Y[:, 1:] if loss == "logistic" else Y
    factors = np.ones(X.shape[1]) if options.get("penalty_factor") is None else np.asarray(options["penalty_factor"])
    scale = compute_column_stds(X, weights) if options.get("standardize") else 1.0
    lam = getattr(model, "lam_", options.get("lam"))
    ratio = options.get("l1_ratio", 0.0)
    l1 = lam * ratio * factors * scale
    l2 = lam * (1 - ratio) * factors * scale**2
    return Problem(X, Y, loss, weights, l1, l2, options["fit_intercept"], options.get("positive", False))


def get_theta(model):
    """A softmax on two classes reports the difference of its rows, which are symmetric about a known point."""
    theta = np.column_stack([np.atleast_2d(model.coef_), np.atleast_1d(model.intercept_)]).astype(np.float64)
    if hasattr(model, "loss") and len(theta) == 1:
        theta = np.vstack([-theta, theta]) / 2
        theta[:, -1] += 0.5 * (model.loss == "squared_error")  # at an optimum with an intercept
    return theta


def compute_objective(model, X, y, sample_weight=None):
    return build_problem(model, X, y, sample_weight).compute_value(get_theta(model))


def compute_kkt_violation(model, X, y, sample_weight=None):
    """Return the max-norm of the fit's minimum-norm subgradient, relative to that of the gradient at zero."""
    problem = build_problem(model, X, y, sample_weight)
    return problem.compute_kkt_violation(get_theta(model)).max() / max(
        np.abs(problem.compute_gradient(problem.zeros)).max(), 1e-300
    )


def compute_class_weights(class_weight, classes, totals):
    if class_weight == "balanced":
        return totals.sum() / (len(classes) * totals)
    return np.array([(class_weight or {}).get(label, 1.0) for label in classes])


def compute_column_stds(X, weights=None):
    """Weighted standard deviations, and 1 for a constant column."""
    X = X.toarray() if hasattr(X, "toarray") else X
    X = X - X[0 if weights is None else np.argmax(weights)]
    variances = np.average((X - np.average(X, axis=0, weights=weights)) ** 2, axis=0, weights=weights)
    return np.sqrt(np.where(variances > 0, variances, 1))


def make_correlated_data(n_classes=None, n_rows=120, n_features=6, seed=0):
    """Correlated, uncentred columns with many zeros, and noisy labels or, without classes, numbers."""
    rng = np.random.default_rng(seed)
    X = rng.normal(size=(n_rows, n_features)) + 0.5 * rng.normal(size=(n_rows, 1)) + 0.3
    X *= rng.uniform(0.5, 2, n_features) * (rng.random(X.shape) < 0.7)
    coef = rng.normal(size=(n_features, n_classes or 1)) / np.arange(1, n_features + 1)[:, None]
    raw_prediction = (X - X.mean(axis=0)) @ coef
    if n_classes is None:
        return X, 2 + raw_prediction[:, 0] + 0.5 * rng.normal(size=n_rows)
    return X, np.argmax(0.7 * raw_prediction + rng.gumbel(size=raw_prediction.shape), axis=1)


def make_integer_weights(n_rows=120):
    """Return integer sample weights, some of them zero."""
    return np.random.default_rng(1).integers(0, 4, n_rows)
