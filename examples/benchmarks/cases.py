"""Synthetic problems generated from a seed. `generate_cases(seed)[index].build_problem()` builds one."""

from dataclasses import dataclass
from itertools import cycle

import numpy as np
from scipy import sparse

from .problem import Problem

RANDOM_CASE_COUNT = 25
ASPECT_RATIO_RANGES = {"tall": (20, 500), "square": (0.7, 1.5), "wide": (0.005, 0.1)}  # n_samples / n_features


@dataclass(frozen=True)
class Case:
    """`n_classes=0` specifies a Lasso at a fraction of λ_max; otherwise the penalty is L2. `density=1` is dense."""

    n_samples: int
    n_features: int
    n_classes: int = 0
    layout: str = "C"  # "C", "F", "csr" or "csc"
    density: float = 1.0
    correlation: float = 0.0
    has_weak_penalty: bool = False
    dtype: str = "float64"
    is_weighted: bool = False
    seed: int = 0

    @property
    def stored_value_count(self):
        return round(self.n_samples * self.n_features * self.density)

    def __str__(self):
        parts = [
            f"{self.n_classes} classes" if self.n_classes else "Lasso",
            f"{self.n_samples:,} × {self.n_features:,}",
            self.layout if self.density == 1 else f"{self.layout} {100 * self.density:.2g}%",
            f"correlation {self.correlation}" if self.correlation else "",
            "weak penalty" if self.has_weak_penalty else "strong penalty",
            "float32" if self.dtype == "float32" else "",
            "weights" if self.is_weighted else "",
        ]
        return ", ".join(filter(None, parts))

    def build_problem(self):
        rng = np.random.default_rng(self.seed)
        X = self._generate_dense_matrix(rng) if self.density == 1 else self._generate_sparse_matrix(rng)
        # Enough informative features that most rows of a sparse matrix store one.
        n_informative = min(self.n_features, max(20, round(3 / self.density)))
        n_outputs = max(self.n_classes, 1)
        informative_coefs = rng.normal(size=(n_informative, n_outputs))
        coefs = np.zeros((self.n_features, n_outputs), self.dtype)
        coefs[rng.choice(self.n_features, n_informative, replace=False)] = informative_coefs
        raw_prediction = X @ coefs
        raw_prediction *= 2 / raw_prediction.std()
        sample_weight = rng.uniform(0.2, 1.8, self.n_samples).astype(self.dtype) if self.is_weighted else None
        if not self.n_classes:
            y = (raw_prediction[:, 0] + 1 + rng.normal(size=self.n_samples)).astype(self.dtype)
            problem = Problem(X, y, np.ones(1), sample_weight=sample_weight)
            return problem.with_lambda_ratios(0.01 if self.has_weak_penalty else 0.2)
        y = (raw_prediction + rng.gumbel(size=raw_prediction.shape)).argmax(axis=1)
        y[: self.n_classes] = np.arange(self.n_classes)
        lam = self.density * (1e-4 if self.has_weak_penalty else 1e-1)  # a column's mean square equals the density
        return Problem(X, y, np.array([lam]), self.n_classes, l1_ratio=0.0, sample_weight=sample_weight)

    def _generate_dense_matrix(self, rng):
        """Generate equicorrelated columns."""
        if self.layout == "F":
            X = rng.standard_normal((self.n_features, self.n_samples), dtype=self.dtype).T
        else:
            X = rng.standard_normal((self.n_samples, self.n_features), dtype=self.dtype)
        if self.correlation:
            X *= (1 - self.correlation) ** 0.5
            X += self.correlation**0.5 * rng.standard_normal((self.n_samples, 1), dtype=self.dtype)
        return X

    def _generate_sparse_matrix(self, rng):
        """Generate independent columns, or groups of five correlated columns with one sparsity pattern."""
        group_size = 5 if self.correlation else 1
        block_count = self.stored_value_count // group_size
        row_indices = np.sort(rng.integers(self.n_samples, size=block_count, dtype=np.int32)).repeat(group_size)
        group_indices = rng.integers(self.n_features // group_size, size=(block_count, 1), dtype=np.int32)
        column_indices = group_size * group_indices + np.arange(group_size)
        values = (1 - self.correlation) ** 0.5 * rng.normal(size=(block_count, group_size))
        values += self.correlation**0.5 * rng.normal(size=(block_count, 1))
        values = values.ravel().astype(self.dtype)
        X = sparse.coo_matrix((values, (row_indices, column_indices.ravel())), (self.n_samples, self.n_features))
        return X.asformat(self.layout)


def _sample_balanced(rng, levels, count):
    """Repeat `levels` cyclically to `count` values, and return them in random order."""
    return [levels[index % len(levels)] for index in rng.permutation(count)]


def _sample_log_uniform(rng, low, high):
    return float(np.exp(rng.uniform(np.log(low), np.log(high))))


def _generate_dimensions(rng):
    """Return (n_samples, n_features, n_classes, density) for the random cases, then for the extreme ones."""
    shapes = _sample_balanced(rng, list(ASPECT_RATIO_RANGES), RANDOM_CASE_COUNT)
    class_counts = _sample_balanced(rng, [0, 2, 0, 2, 50, 3, 0, 2, 0, 10], RANDOM_CASE_COUNT)
    densities = _sample_balanced(rng, [1, 1e-4, 1, 0.2, 1, 1e-3, 1, 0.02], RANDOM_CASE_COUNT)
    dimensions = []
    for shape, n_classes, density in zip(shapes, class_counts, densities, strict=True):
        value_count = _sample_log_uniform(rng, 1e5, 5e6) / max(1, n_classes / 5) * (1 if density == 1 else 0.2)
        aspect_ratio = _sample_log_uniform(rng, *ASPECT_RATIO_RANGES[shape])
        n_samples = max(round((value_count / density * aspect_ratio) ** 0.5), 50, 5 * n_classes)
        n_samples = min(n_samples, round(value_count / 2))  # at least two stored values per row on average
        n_features = max(10, round(value_count / density / n_samples))
        dimensions.append((n_samples, n_features, n_classes, density))

    dimensions += [(100, 10, 0, 1), (100, 10, 2, 1)]
    largest_sizes = [(1_000_000, 100, 1), (1_000, 100_000, 1), (200_000, 1_000_000, 1e-4)]
    class_counts = _sample_balanced(rng, [0, 2, 2], len(largest_sizes))
    for (n_samples, n_features, density), n_classes in zip(largest_sizes, class_counts, strict=True):
        dimensions.append((n_samples, n_features, n_classes, density))
    return dimensions


def generate_cases(seed):
    """Return random cases that cover every level of every factor, followed by cases of extreme size."""
    rng = np.random.default_rng(seed)
    dimensions = _generate_dimensions(rng)
    factor_levels = {
        "correlation": [0.0, 0.9],
        "has_weak_penalty": [False, True],
        "dtype": ["float64", "float64", "float32"],
        "is_weighted": [False, False, True],
    }
    factor_values = {name: _sample_balanced(rng, levels, len(dimensions)) for name, levels in factor_levels.items()}
    dense_layouts = cycle(["C", "F"])
    sparse_layouts = cycle(["csr", "csc"])
    cases = []
    for index, (n_samples, n_features, n_classes, density) in enumerate(dimensions):
        layout = next(dense_layouts if density == 1 else sparse_layouts)
        factors = {name: values[index] for name, values in factor_values.items()}
        cases.append(Case(n_samples, n_features, n_classes, layout, density, seed=int(rng.integers(2**32)), **factors))
    return cases
