"""Fits and paths are within `tol` and their bounds hold, on shapes that select the strategies for large problems."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cache

import numpy as np
import pytest
from certified_reference import compute_relative_excess
from oracles import build_problem, get_theta
from scipy import sparse

import skhw

TOL = 1e-6  # the default
ROUNDING_ERROR = 1e-11  # of a relative excess
N_LAMS = 6


def make_correlated_features(rng, n_samples, n_features):
    return rng.normal(size=(n_samples, n_features)) + 0.5 * rng.normal(size=(n_samples, 1))


def make_one_hot_features(rng, n_samples, n_features):
    """Return three factors with skewed level frequencies, the first of which has most of the levels."""
    blocks = []
    for n_levels in n_features - 105, 100, 5:
        codes = (n_levels * rng.random(n_samples) ** 2).astype(int)
        blocks.append(sparse.eye_array(n_levels, format="csr")[codes])
    return sparse.hstack(blocks, format="csr")


def make_text_features(rng, n_samples, n_features):
    """Return log word counts of documents of 40 words, drawn from Zipf's law."""
    frequencies = 1 / np.arange(10, n_features + 10)
    words = rng.choice(n_features, size=40 * n_samples, p=frequencies / frequencies.sum())
    documents = np.arange(n_samples).repeat(40)
    return sparse.csr_array((np.ones(len(words)), (documents, words)), shape=(n_samples, n_features)).log1p()


@dataclass(frozen=True)
class Shape:
    make_features: Callable
    n_samples: int
    n_features: int
    n_classes: int | None  # None for least squares
    min_ratio: float = 0.02  # λ / λ_max with an L1 term


SHAPES = {
    # Newton steps in the row space.
    "wide_dense-least_squares": Shape(make_correlated_features, 100, 1500, None),
    "wide_dense-2_classes": Shape(make_correlated_features, 150, 2000, 2),
    "wide_dense-4_classes": Shape(make_correlated_features, 60, 600, 4),
    # Sampled and block-diagonal Hessians.
    "tall-least_squares": Shape(make_correlated_features, 20_000, 60, None),
    "tall-6_classes": Shape(make_correlated_features, 10_000, 20, 6),
    "tall-12_classes": Shape(make_correlated_features, 5000, 40, 12),
    # A sparse Gram matrix, and the Schur complement of the largest factor.
    "one_hot-least_squares": Shape(make_one_hot_features, 15_000, 3000, None, min_ratio=2e-3),
    "one_hot-2_classes": Shape(make_one_hot_features, 15_000, 3000, 2, min_ratio=2e-3),
    "one_hot-3_classes": Shape(make_one_hot_features, 6000, 1200, 3, min_ratio=2e-3),
    # Too many features for a Hessian.
    "text-least_squares": Shape(make_text_features, 1500, 15_000, None),
    "text-2_classes": Shape(make_text_features, 2000, 20_000, 2),
    "text-4_classes": Shape(make_text_features, 500, 4000, 4),
}

parametrize_shapes = pytest.mark.parametrize("shape_name", SHAPES)


@dataclass(frozen=True)
class Dataset:
    X: np.ndarray | sparse.csr_array
    y: np.ndarray
    sample_weight: np.ndarray | None
    estimator_class: type
    lam_max: float  # of an L1 penalty, without the ill-conditioned columns
    min_ratio: float

    def compute_min_lam(self, l1_ratio):
        return self.lam_max * (self.min_ratio if l1_ratio else 1e-3)

    def compute_excess(self, theta, lam, l1_ratio):
        model = self.estimator_class(lam, l1_ratio=l1_ratio)
        return compute_relative_excess(build_problem(model, self.X, self.y, self.sample_weight), theta)


@cache
def make_dataset(shape_name, is_ill_conditioned):
    """If `is_ill_conditioned`, add sample weights, two badly scaled columns and a nearly dependent pair."""
    shape = SHAPES[shape_name]
    rng = np.random.default_rng([shape.n_samples, shape.n_features, is_ill_conditioned])
    X = shape.make_features(rng, shape.n_samples, shape.n_features)
    n_outputs = shape.n_classes or 1
    true_coef = rng.normal(size=(shape.n_features, n_outputs)) * (rng.random((shape.n_features, 1)) < 0.3)
    signal = X @ true_coef
    signal = 1.5 * (signal - signal.mean(axis=0)) / signal.std()

    latent = rng.normal(size=(shape.n_samples, 4))
    signal += is_ill_conditioned * 0.3 * latent @ rng.normal(size=(4, n_outputs))
    signal += rng.gumbel(size=signal.shape)
    y = signal.argmax(axis=1) if shape.n_classes else signal[:, 0]
    sample_weight = 10 ** rng.uniform(-1, 1, shape.n_samples) if is_ill_conditioned else None

    estimator_class = skhw.NewtonLogistic if shape.n_classes else skhw.CDLasso
    problem = build_problem(estimator_class(0), X, y, sample_weight)
    null_residuals = problem.Y - np.average(problem.Y, axis=0, weights=problem.weights)
    correlations = X.T @ (problem.normalize_weights()[:, None] * null_residuals)
    lam_max = np.abs(correlations).max() * (1 if shape.n_classes else 2)

    if is_ill_conditioned:
        large, small, common, difference = latent.T
        columns = np.column_stack([1e3 * large, 1e-3 * small, 100 * common, 100 * common + 0.1 * difference])
        X = sparse.hstack([X, columns], format="csr") if sparse.issparse(X) else np.hstack([X, columns])
    return Dataset(X, y, sample_weight, estimator_class, lam_max, shape.min_ratio)


@pytest.mark.parametrize("is_ill_conditioned", [False, True], ids=["plain", "weighted_ill_conditioned"])
@pytest.mark.parametrize("l1_ratio", [0, 0.5, 1], ids=["ridge", "elastic_net", "l1"])
@parametrize_shapes
def test_a_fit_is_within_tol_and_within_its_bound(shape_name, l1_ratio, is_ill_conditioned):
    dataset = make_dataset(shape_name, is_ill_conditioned)
    lam = dataset.compute_min_lam(l1_ratio)
    model = dataset.estimator_class(lam, l1_ratio=l1_ratio).fit(dataset.X, dataset.y, dataset.sample_weight)
    excess = dataset.compute_excess(get_theta(model), lam, l1_ratio)
    assert excess <= TOL
    assert excess - ROUNDING_ERROR <= model.gap_ <= TOL
    assert model.gap_is_bound_


@pytest.mark.parametrize(
    ("l1_ratio", "is_ill_conditioned"),
    [(0, True), (0.5, False), (1, True)],
    ids=["ridge-weighted_ill_conditioned", "elastic_net-plain", "l1-weighted_ill_conditioned"],
)
@parametrize_shapes
def test_every_point_of_a_path_is_within_tol_and_within_its_bound(shape_name, l1_ratio, is_ill_conditioned):
    dataset = make_dataset(shape_name, is_ill_conditioned)
    lams = np.geomspace(dataset.lam_max, dataset.compute_min_lam(l1_ratio), N_LAMS)
    path_function = skhw.logistic_path if SHAPES[shape_name].n_classes else skhw.lasso_path
    path = path_function(dataset.X, dataset.y, lams, sample_weight=dataset.sample_weight, l1_ratio=l1_ratio)
    excesses = np.empty(N_LAMS)
    for index, (lam, coef, intercept) in enumerate(zip(*path, strict=True)):
        theta = np.column_stack([np.atleast_2d(coef), np.atleast_1d(intercept)])
        excesses[index] = dataset.compute_excess(theta, lam, l1_ratio)
    assert excesses.max() <= TOL
    assert path.gaps.shape == (N_LAMS,)
    assert np.all(excesses - ROUNDING_ERROR <= path.gaps)
    assert path.gaps.max() <= TOL
