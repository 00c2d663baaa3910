"""The sufficient statistics of least squares on a block of samples. They can be added across shards and folds."""

import math
from typing import NamedTuple

import numpy as np

from .._compile import kernel
from .._execution.shards import Data, Shard
from .._matrices import DenseMatrix, as_matrix
from .._matrices.backend import to_numpy
from .._matrices.costs import MAX_FACTOR_ORDER, MAX_SMALL_SIZE, check_matrix_size
from .._matrices.moments import Moments
from .._matrices.row_major import dot
from .._typing import Array
from .gram import GramForm


class Statistics(NamedTuple):
    """The variables are the features, followed by the targets. Their products are about their weighted means."""

    weight: float
    means: Array
    scatter: Array  # the weighted sum of squares of each variable
    products: Array  # the weighted sum of products of each variable with each feature

    def __add__(self, other: Statistics) -> Statistics:  # type: ignore[override]
        """Merge by the pairwise update of Chan, Golub and LeVeque."""
        arrays = np.empty(len(self.means)), np.empty(len(self.means)), np.empty(self.products.shape)
        merged = Statistics(self.weight + other.weight, *arrays)
        _merge_statistics(self, other, merged)
        return merged

    def get_feature_moments(self) -> Moments:
        n_features = self.products.shape[1]
        return Moments(self.weight, self.means[:n_features], self.scatter[:n_features])

    def get_target_moments(self) -> Moments:
        n_features = self.products.shape[1]
        return Moments(self.weight, self.means[n_features:], self.scatter[n_features:])

    def to_gram_forms(self, fit_intercept: bool) -> list[GramForm]:
        """Return one for each target. They share their matrix."""
        n_variables, n_features = self.products.shape
        matrix = np.zeros((n_features + 1, n_features + 1))
        gradients = np.empty((n_variables - n_features, n_features))
        _fill_gram_forms(self, fit_intercept, matrix, gradients)
        forms = []
        for index in range(n_features, n_variables):
            mean = float(self.means[index])
            mean_square = float(self.scatter[index]) / self.weight + (0.0 if fit_intercept else mean * mean)
            forms.append(GramForm(matrix, gradients[index - n_features], mean * fit_intercept, mean_square / 2))
        return forms

    def compute_squared_errors(self, thetas: Array, origin: Array) -> Array | None:
        """Return the mean squared error over all targets for each θ, whose intercept is at x = origin.

        The result is None if the errors are so small that the statistics have too few digits for them.
        """
        errors = np.empty(len(thetas))
        return errors if _fill_squared_errors(self, thetas, origin, errors) else None


def compute_statistics(data: Data) -> Statistics:
    if data.costs.gather_cost:
        advice = "Select fewer features, or fit in memory with NumPy."
        check_matrix_size(data.costs.n_columns, "The Lasso on Dask or a device", advice, MAX_FACTOR_ORDER)
    return check_statistics(data.sum(sum_statistics))


def check_statistics(statistics: Statistics) -> Statistics:
    if not Moments(statistics.weight, statistics.means, statistics.scatter).is_in_range():
        statistics.get_feature_moments().check_range("X")
        statistics.get_target_moments().check_range("y")
    return statistics


def compute_target_moments(shard: Shard) -> Moments:
    return Moments.from_matrix(as_matrix(shard.y), shard.weights)


def sum_statistics(shard: Shard) -> Statistics:
    X = shard.X
    n_samples, n_features = X.shape
    n_variables = n_features + shard.y.shape[1]
    if isinstance(X, DenseMatrix) and n_samples * n_variables * max(n_features, 8) <= 8 * MAX_SMALL_SIZE:
        variables = np.empty((n_variables + 1, n_samples))
        variables[:n_features] = X.values.T
        variables[n_features:-1] = shard.y.T
        arrays = np.empty(n_variables), np.empty(n_variables), np.empty((n_variables, n_features))
        return Statistics(_fill_statistics(variables, shard.weights, *arrays), *arrays)

    x_moments = shard.compute_moments()
    y_moments = compute_target_moments(shard)
    offsets = x_moments.find_large_offsets()
    X = shard.shift_columns(offsets).X
    center = x_moments.mean - offsets
    residuals = (shard.y - X.backend.to_device(y_moments.mean)) * shard.weights[:, None]
    target_products = -X.backend.xp.sum(residuals, axis=0)[:, None] * X.backend.to_device(center)
    for rows, chunk in X.iter_chunks():
        target_products += chunk.multiply_transposed(residuals[rows, :])
    gram = X.compute_gram(shard.weights, center, np.arange(n_features))
    products = np.concatenate([gram[:-1, :-1], to_numpy(target_products)])
    is_constant = x_moments.scatter == 0
    if is_constant.any():
        products[:, is_constant] = products[:n_features][is_constant] = 0
    means = np.append(x_moments.mean, y_moments.mean)
    return Statistics(x_moments.weight, means, np.append(x_moments.scatter, y_moments.scatter), products)


@kernel
def _fill_statistics(variables: Array, weights: Array, means: Array, scatter: Array, products: Array) -> float:
    """Overwrite `variables`, which has one spare row, and return the total weight."""
    roots = variables[len(means)]
    total_weight = 0.0
    heaviest = 0
    for i in range(len(weights)):
        total_weight += weights[i]
        roots[i] = math.sqrt(weights[i])
        heaviest = i if weights[i] > weights[heaviest] else heaviest
    for a in range(len(means)):
        values = variables[a]
        origin = values[heaviest]  # the mean of a constant column is then exact
        offset = 0.0
        for i in range(len(weights)):
            values[i] -= origin
            offset += weights[i] * values[i]
        offset /= total_weight
        for i in range(len(weights)):
            values[i] = roots[i] * (values[i] - offset)
        means[a] = origin + offset
        scatter[a] = dot(variables, a, values)
        for b in range(min(a + 1, products.shape[1])):
            products[a, b] = dot(variables, b, values)
            if a < products.shape[1]:
                products[b, a] = products[a, b]
    return total_weight


@kernel
def _merge_statistics(first: Statistics, second: Statistics, merged: Statistics) -> None:
    fraction = second.weight / merged.weight
    for a in range(len(merged.means)):
        difference = second.means[a] - first.means[a]
        weighted = first.weight * fraction * difference
        merged.means[a] = first.means[a] + fraction * difference
        merged.scatter[a] = first.scatter[a] + second.scatter[a] + weighted * difference
        for b in range(merged.products.shape[1]):
            between = weighted * (second.means[b] - first.means[b])
            merged.products[a, b] = first.products[a, b] + second.products[a, b] + between


@kernel
def _fill_gram_forms(statistics: Statistics, fit_intercept: bool, matrix: Array, gradients: Array) -> None:
    n_variables, n_features = statistics.products.shape
    inverse_weight = 1 / statistics.weight
    for a in range(n_variables):
        mean = 0.0 if fit_intercept else statistics.means[a]
        row = matrix[a] if a < n_features else gradients[a - n_features]
        sign = 1.0 if a < n_features else -1.0
        for b in range(n_features):
            row[b] = sign * (statistics.products[a, b] * inverse_weight + mean * statistics.means[b])
    matrix[n_features, n_features] = 1.0


@kernel
def _fill_squared_errors(statistics: Statistics, thetas: Array, origin: Array, errors: Array) -> bool:
    min_relative_error = 1e-5  # of the size of the terms, which leaves about ten digits
    n_lams, n_targets, _ = thetas.shape
    n_features = len(origin)
    for index in range(n_lams):
        errors[index] = 0.0
        for target in range(n_targets):
            theta = thetas[index, target]
            scatter = term_size = statistics.scatter[n_features + target]
            bias = theta[n_features] - statistics.means[n_features + target]
            for j in range(n_features):
                if theta[j] != 0:
                    product = dot(statistics.products, j, theta) - 2 * statistics.products[n_features + target, j]
                    scatter += theta[j] * product
                    term_size += theta[j] * theta[j] * statistics.scatter[j]
                    bias += theta[j] * (statistics.means[j] - origin[j])
            if scatter < min_relative_error * term_size:
                return False
            errors[index] += (scatter / statistics.weight + bias * bias) / n_targets
    return True
