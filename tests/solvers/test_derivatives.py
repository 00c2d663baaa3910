"""The layers under the solvers: derivatives against finite differences, and each storage against NumPy."""

import tracemalloc
from itertools import pairwise

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal
from oracles import Problem, make_correlated_data
from scipy import sparse
from scipy.special import expit

from skhw._execution.local import LocalData
from skhw._execution.shards import Shard
from skhw._fitting.model_config import ModelConfig
from skhw._fitting.setup import make_regression_problem
from skhw._losses import Binomial, Multinomial, OneHotSquaredError
from skhw._matrices import as_matrix
from skhw._matrices.moments import Moments
from skhw._matrices.row_major import CSRArrays
from skhw._objective.factorization import HessianFactorization
from skhw._objective.gram import make_gram_objective
from skhw._objective.hessians import HessianRequest
from skhw._objective.in_memory import make_in_memory_objective
from skhw._objective.objective import Objective
from skhw._objective.protocol import compute_value
from skhw._objective.statistics import compute_statistics
from skhw._penalties import make_elastic_net
from skhw._solvers.certificate import compute_smooth_gradient

LOSS_CLASSES = {"logistic": Binomial, "log_loss": Multinomial, "squared_error": OneHotSquaredError}
STORAGES = {
    "C": np.ascontiguousarray,
    "Fortran": np.asfortranarray,
    "strided": lambda X: X.repeat(2, axis=1)[:, ::2],
    "reversed": lambda X: X[::-1].copy()[::-1],
    "float32": np.float32,
    "CSR": sparse.csr_array,
    "CSR float32": lambda X: sparse.csr_array(X, dtype=np.float32),
}
RNG = np.random.default_rng(0)
MATRIX = np.float64(np.float32(make_correlated_data(None, 600, 7)[0] * [1, 1, 0, 1, 0, 1, 1] + [0, 0, 0, 0, 2, 0, 0]))
WEIGHTS = RNG.uniform(0.1, 2, 600)
CENTRE = RNG.normal(size=7)


def compute_central_differences(function, theta, step=1e-5):
    """Central differences by each entry of θ, along the first axis."""
    perturbations = step * np.eye(theta.size).reshape(-1, *theta.shape)
    return np.array(
        [np.ravel(function(theta + perturbation) - function(theta - perturbation)) for perturbation in perturbations]
    ) / (2 * step)


@st.composite
def tables(draw):
    rng = np.random.default_rng(draw(st.integers(0, 10**6)))
    X = rng.normal(size=(draw(st.integers(1, 25)), draw(st.integers(1, 5))))
    X *= rng.random(X.shape) < draw(st.sampled_from([0.3, 1]))
    return X, draw(st.sampled_from([np.asarray, sparse.csr_array]))(X), rng.uniform(0.1, 3, len(X)), rng


@pytest.mark.parametrize("loss", LOSS_CLASSES)
@given(table=tables(), n_classes=st.integers(2, 4), lam=st.sampled_from([0, 0.3]), size=st.floats(0, 5))
def test_classifier_derivatives(loss, table, n_classes, lam, size):
    X, stored, weights, rng = table
    n_classes, n_scores = (2, 1) if loss == "logistic" else (n_classes, n_classes)
    y = rng.integers(n_classes, size=len(X))
    centre = rng.normal(size=X.shape[1])
    theta = size * rng.normal(size=(n_scores, X.shape[1] + 1))
    penalty = make_elastic_net(0.0, rng.random(X.shape[1]))
    data = LocalData.from_shard(Shard(as_matrix(stored), y, weights))
    objective = Objective(data, LOSS_CLASSES[loss](n_scores), penalty, centre, np.ones(theta.shape[1], dtype=bool))
    oracle = Problem(X - centre, np.eye(n_classes)[y, -n_scores:], loss, weights, 0, lam * penalty.ridge[:-1] / 2)

    point = objective.evaluate(theta)
    values = [compute_value(each, lam) for each in (point, objective.evaluate_without_gradient(theta))]
    assert_allclose(values, oracle.compute_value(theta), rtol=1e-10, atol=1e-14)
    numerical_gradient = compute_central_differences(lambda theta: compute_value(objective.evaluate(theta), lam), theta)
    assert_allclose(compute_smooth_gradient(objective, lam, point).ravel(), numerical_gradient.ravel(), atol=1e-6)

    def compute_hessian(form, mask=objective.parameter_mask):
        return objective.compute_hessian(point.samples, HessianRequest(form, mask, centre))

    hessian = compute_central_differences(lambda theta: objective.evaluate(theta).gradient, theta)
    all_entries = objective.parameter_mask
    coupled = all_entries.size
    some = (rng.random(all_entries.shape) < 0.6) | (np.arange(theta.shape[1]) == 0)
    intercepts = all_entries & (np.arange(theta.shape[1]) == X.shape[1])
    for mask in all_entries, some, intercepts:
        expected = hessian[:coupled, :coupled][mask.ravel()][:, mask.ravel()]
        assert_allclose(compute_hessian("exact", mask), expected, atol=1e-6)
    assert_allclose(np.broadcast_to(compute_hessian("diagonal"), theta.shape).ravel(), hessian.diagonal(), atol=1e-6)
    for k, block in enumerate(compute_hessian("blocks")):
        assert_allclose(block, hessian.reshape(theta.shape * 2)[k, :, k], atol=1e-6)
    (shared,) = compute_hessian("shared")
    assert_allclose(shared, np.einsum("kikj", hessian.reshape(theta.shape * 2)) / n_scores, atol=1e-6)
    step = rng.normal(size=theta.shape)
    products = objective.multiply_hessian(point.samples, step[:, None])
    assert_allclose(products.product.ravel(), hessian @ step.ravel(), atol=1e-5)
    assert_allclose(products.form, step.ravel() @ hessian @ step.ravel(), atol=1e-5)

    for implementation in objective, make_in_memory_objective(objective):
        assert_newton_terms(implementation, theta, point.loss, point.gradient, hessian)


def assert_newton_terms(objective, theta, loss, gradient, hessian):
    """Check a `NewtonObjective`, whose Hessian is filled in two parts as when a working set grows."""
    point = objective.evaluate(theta)
    assert_allclose(point.loss, loss, atol=1e-10)
    assert_allclose(point.gradient, gradient, atol=1e-6)
    n_outputs, width = theta.shape
    outputs = np.tile(np.arange(n_outputs), width)
    columns = np.roll(np.arange(width), 1).repeat(n_outputs)
    is_trainable = objective.trainable_mask[columns]
    outputs, columns = outputs[is_trainable], columns[is_trainable]
    actual = np.zeros((len(columns), len(columns)))
    objective.set_hessian_weights(point)
    for first, size in pairwise(sorted({0, len(columns) // 2, len(columns)})):
        objective.fill_hessian(outputs, columns, first, size, actual)
    indices = outputs * width + columns
    assert_allclose(actual, hessian[np.ix_(indices, indices)], atol=1e-6)


@pytest.mark.parametrize("to_storage", [np.asarray, sparse.csr_array])
@pytest.mark.parametrize("shortest", [1e-2, 1e-6, 3e-9])
def test_the_cholesky_factor_has_every_singular_value_above_the_rank_tolerance(to_storage, shortest):
    rng = np.random.default_rng(0)
    lengths = np.append(np.geomspace(1, shortest, 6), [1e-14, 0])
    X = np.linalg.qr(rng.normal(size=(200, 8)))[0] * lengths @ np.linalg.qr(rng.normal(size=(8, 8)))[0]
    data = LocalData.from_shard(Shard(as_matrix(to_storage(X)), np.arange(200) % 2, np.ones(200)))
    no_penalty = make_elastic_net(0.0, np.zeros(8))
    objective = Objective(data, Binomial(), no_penalty, np.zeros(8), np.arange(9) < 8)
    cholesky = HessianFactorization.from_columns(objective, 0.0, objective.parameter_mask).cholesky
    assert_allclose(np.linalg.svd(cholesky.to_matrix(), compute_uv=False) * np.sqrt(4 * 200), lengths[:6], rtol=1e-4)


@given(table=tables(), fit_intercept=st.booleans())
def test_least_squares_derivatives(table, fit_intercept):
    X, stored, weights, rng = table
    y = rng.normal(size=len(X))
    data = LocalData.from_shard(Shard(as_matrix(stored), y[:, None], weights))
    problem = make_regression_problem(data, ModelConfig(fit_intercept), statistics=compute_statistics(data))
    (objective,) = problem.objectives
    mask = objective.trainable_mask
    theta = rng.normal(size=(1, len(mask))) * mask

    A = np.column_stack([X - problem.coordinates.origin, np.ones(len(X))])
    residuals = A @ theta[0] - y
    weighted = A.T * weights / weights.sum()
    expected = np.average(residuals**2, weights=weights) / 2, [mask * (weighted @ residuals)], weighted @ A
    arguments = objective.penalty, mask, objective.column_scales, objective.min_optimum
    by_gram = make_gram_objective(objective.gram_form, *arguments)
    for implementation in objective, by_gram, make_in_memory_objective(objective):
        assert_newton_terms(implementation, theta, *expected)


@pytest.fixture(params=STORAGES)
def matrix(request):
    return as_matrix(STORAGES[request.param](MATRIX))


def to_dense_array(lines, length):
    if not isinstance(lines, CSRArrays):
        return lines
    parts = lines.values, lines.indices.astype(int), lines.indptr.astype(int)
    return sparse.csr_array(parts, shape=(len(lines.indptr) - 1, length)).toarray()


def test_views(matrix):
    assert matrix.shape == MATRIX.shape
    for rows in slice(100, 300), np.array([5, 2, 2, 599]):
        assert_array_equal(matrix.select_rows(rows).to_array(), MATRIX[rows])
    assert_array_equal(matrix.select_columns(np.array([0, 2, 6])).to_array(), MATRIX[:, [0, 2, 6]])
    assert_array_equal(matrix.transpose().to_array(), MATRIX.T)
    assert_allclose(matrix.shift_columns(CENTRE).to_array(), MATRIX - CENTRE)
    assert_array_equal(matrix.to_array(), MATRIX)


@pytest.mark.parametrize("keep", [False, True])
def test_only_empty_columns_are_dropped(matrix, keep):
    smaller, kept = matrix.drop_empty_columns(np.full(7, keep))
    assert_array_equal(smaller.to_array(), MATRIX[:, kept])
    assert set(range(7)) - set(np.arange(7)[kept]) <= (set() if keep else {2})


@pytest.mark.parametrize("keep", [False, True])
def test_a_short_sparse_matrix_drops_its_empty_column(keep):
    X = MATRIX[:20]  # with many entries in each column, dropping costs more than it saves
    smaller, kept = as_matrix(sparse.csr_array(X)).drop_empty_columns(np.full(7, keep))
    assert_array_equal(smaller.to_array(), X[:, kept])
    assert set(range(7)) - set(np.arange(7)[kept]) == (set() if keep else {2})


@pytest.mark.parametrize("n_vectors", [1, 3])
def test_products_by_chunks(matrix, n_vectors, monkeypatch):
    monkeypatch.setattr("skhw._matrices.dense.CHUNK_BYTES", 1)
    coefs = MATRIX[:n_vectors] + 0.1
    residuals = MATRIX[:, :n_vectors] + 0.1
    assert_allclose(np.vstack([X.multiply(coefs) for _, X in matrix.iter_chunks()]), MATRIX @ coefs.T, atol=1e-12)
    total = sum(X.multiply_transposed(residuals[rows]) for rows, X in matrix.iter_chunks())
    assert_allclose(total, residuals.T @ MATRIX, atol=1e-10)


def test_moments_add_up_over_rows(matrix):
    mean = np.average(MATRIX, axis=0, weights=WEIGHTS)
    first, second = (
        Moments.from_matrix(matrix.select_rows(rows), WEIGHTS[rows]) for rows in (slice(0, 70), slice(70, 600))
    )
    for moments in Moments.from_matrix(matrix, WEIGHTS), first + second:
        assert_allclose(moments.mean, mean, rtol=1e-12)
        assert_allclose(moments.scatter, WEIGHTS @ (MATRIX - mean) ** 2, rtol=1e-12, atol=1e-20)
        assert_array_equal(moments.scatter[[2, 4]], 0)
        assert moments.nonzero_count == np.count_nonzero(MATRIX)


@pytest.mark.parametrize(("columns", "first"), [(range(7), 0), ([5, 0, 3], 0), ([5, 0, 3, 4], 2), ([], 0)])
def test_gram(matrix, columns, first):
    columns = np.array(columns, dtype=np.intp)
    A = np.column_stack([(MATRIX - CENTRE)[:, columns], np.ones(600)])
    assert_allclose(matrix.compute_gram(WEIGHTS, CENTRE, columns, first), (A.T * WEIGHTS @ A)[first:], atol=1e-9)


def test_row_major_and_column_major_views(matrix):
    assert_array_equal(to_dense_array(matrix.row_major, 7), MATRIX)
    assert_allclose(to_dense_array(matrix.to_scaled_columns(WEIGHTS), 600), MATRIX.T * WEIGHTS)


@pytest.mark.parametrize("dtype", [np.float64, np.float32])
def test_gram_of_mostly_zero_columns_over_several_row_blocks(dtype):
    rng = np.random.default_rng(0)
    X = (rng.normal(size=(2500, 260)) * (rng.random((2500, 260)) < rng.choice([0.02, 0.9], 260))).astype(dtype)
    weights = rng.random(2500)
    centre = rng.normal(size=260)
    columns = rng.permutation(260)[:240]
    A = np.column_stack([(X - centre)[:, columns], np.ones(2500)])
    for layout in (X, np.asfortranarray(X)):
        assert_allclose(as_matrix(layout).compute_gram(weights, centre, columns), A.T * weights @ A, atol=1e-9)


def test_the_logistic_loss_is_exact_to_rounding_far_into_both_tails():
    for z in np.concatenate([np.linspace(-690, 690, 277), np.linspace(-3, 3, 200), [1e-300, 1e5]]):
        scores = np.full(9, z)
        totals = np.zeros(4)  # enough rows for the vectorised loop and its remainder
        Binomial().compute_loss_and_gradient(
            scores, np.zeros(1), np.zeros(9, dtype=np.intp), np.ones(9), np.empty(9), totals
        )
        assert_allclose(scores, expit(z), rtol=1e-13)
        assert_allclose(totals[[0, 3]] / 9, [np.logaddexp(0, z), expit(z) * expit(-z)], rtol=1e-13)


def test_counting_stored_entries_copies_none():
    X = sparse.random_array((2000, 100), density=0.5, format="csr", rng=0)
    matrix = as_matrix(X)
    assert_array_equal(matrix.count_stored_entries(), (X != 0).sum(axis=0))
    tracemalloc.start()
    matrix.count_stored_entries()
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < X.indices.nbytes / 10
