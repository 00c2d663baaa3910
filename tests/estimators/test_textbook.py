"""Each textbook mode against a NumPy transcription of its formula, iterate by iterate."""

import itertools

import numpy as np
import pytest
from adapters import parametrize_storages
from numpy.testing import assert_allclose, assert_array_equal
from oracles import build_problem, get_theta, make_correlated_data, make_integer_weights
from sklearn.base import clone

from skhw import CDLasso, HillClimbLogistic, NewtonLogistic, SGDLogistic, SoftmaxRegression

parametrize_weights = pytest.mark.parametrize(
    "weights", [None, make_integer_weights() + 0.5], ids=["plain", "weighted"]
)
parametrize_intercept = pytest.mark.parametrize("fit_intercept", [True, False])


def iterate_sweeps(problem):
    X = problem.X
    y = problem.Y[:, 0]
    s = problem.weights
    (theta,) = problem.zeros
    w = theta[:-1]
    while True:
        yield theta[None].copy()
        theta[-1] = np.average(y - X @ w, weights=s) * problem.fit_intercept
        for j, x in enumerate(X.T):
            a = 2 * s @ x**2
            c = 2 * (s * x) @ (y - theta[-1] - X @ w + x * w[j])
            w[j] = np.sign(c) * max(abs(c) - problem.l1[j], 0) / (a + 2 * problem.l2[j])


def iterate_gradient_steps(problem, step_size):
    theta = problem.zeros
    while True:
        yield theta
        theta = theta - step_size * problem.compute_gradient(theta)


def iterate_newton_steps(problem):
    theta = problem.zeros
    while True:
        yield theta
        inverse = np.linalg.pinv(problem.compute_hessian(theta), rcond=1e-11, hermitian=True)
        theta = theta - (inverse @ problem.compute_gradient(theta).ravel()).reshape(theta.shape)


def get_row_order(seed, updates, n_rows):
    return np.random.default_rng([seed, updates]).permutation(n_rows)


def iterate_stochastic_steps(problem, model):
    """θ after every update."""
    theta = problem.zeros
    updates = 0
    n_rows = len(problem.Y)
    yield theta
    while True:
        order = get_row_order(model.random_state, updates, n_rows)
        for rows in np.split(order, range(model.batch_size, n_rows, model.batch_size)):
            gradient = problem.zeros
            for i in rows:
                (z,) = problem.predict_raw(theta)[[i]]
                x = np.append(problem.X[i], problem.fit_intercept)
                predicted = {"logistic": 1 / (1 + np.exp(-z)), "log_loss": np.exp(z) / np.exp(z).sum()}
                residual = predicted.get(problem.loss, z) - problem.Y[i]
                gradient += np.outer(residual, x) * problem.weights[i] / problem.weights.mean() / len(rows)
            gradient[:, :-1] += 2 * problem.l2 * theta[:, :-1]
            theta = theta - model.step_size * gradient
            updates = updates + 1
            yield theta


def iterate_running_means(iterates):
    yield next(iterates)
    for count, total in enumerate(itertools.accumulate(iterates), 1):
        yield total / count


def assert_iterates_equal(model, problem, iterates, X, y, weights=None, count=5):
    thetas = list(itertools.islice(iterates, count + 1))
    for t, theta in enumerate(thetas):
        model.set_params(max_iter=t, tol=None).fit(X, y, weights)
        assert_allclose(get_theta(model), theta, atol=1e-9, err_msg=f"iterate {t}")
    assert_array_equal(model.history_["iteration"], range(count + 1))
    assert_allclose(model.history_["objective"], [problem.compute_value(theta) for theta in thetas], rtol=1e-9)
    assert_allclose(model.history_["error"], [problem.compute_error(theta) for theta in thetas], rtol=1e-9)


@parametrize_storages
@parametrize_weights
@parametrize_intercept
@pytest.mark.parametrize("penalty", [{}, {"l1_ratio": 0.5, "penalty_factor": [0, 1, 2, 1, 3, 1], "standardize": True}])
def test_lasso_sweeps(to_storage, weights, fit_intercept, penalty):
    X, y = make_correlated_data()
    model = CDLasso(30, accelerate=False, fit_intercept=fit_intercept, **penalty)
    problem = build_problem(model, X, y, weights)
    assert_iterates_equal(model, problem, iterate_sweeps(problem), to_storage(X), y, weights)


@pytest.mark.parametrize(
    "model",
    [
        CDLasso(2, accelerate=False),
        CDLasso(2),
        CDLasso(2, l1_ratio=0.5, positive=True),
        HillClimbLogistic(0.01),
        NewtonLogistic(0.01),
        NewtonLogistic(0.01, solver="exact"),
        NewtonLogistic(0.01, l1_ratio=1),
    ],
    ids=repr,
)
@pytest.mark.parametrize("shape", [(120, 20), (40, 150)])
def test_objective_never_increases(model, shape):
    X, y = make_correlated_data(None if isinstance(model, CDLasso) else 2, *shape)
    values = clone(model).set_params(max_iter=40, tol=None).fit(X, y).history_["objective"]
    assert np.diff(values).max() <= 1e-12 * values[0]
    assert values[-1] < values[0]


@parametrize_storages
@parametrize_weights
@parametrize_intercept
@pytest.mark.parametrize(
    ("model", "n_classes"),
    [
        (HillClimbLogistic(), 2),
        (HillClimbLogistic(), 3),
        (HillClimbLogistic(average=True), 2),
        (SoftmaxRegression(solver="gd"), 2),
        (SoftmaxRegression(solver="gd"), 4),
        (SoftmaxRegression(solver="gd", loss="squared_error"), 3),
    ],
    ids=repr,
)
def test_gradient_descent(to_storage, weights, fit_intercept, model, n_classes):
    X, y = make_correlated_data(n_classes)
    model = clone(model).set_params(lam=0.05, step_size=0.1, fit_intercept=fit_intercept)
    problem = build_problem(model, X, y, weights)
    steps = iterate_gradient_steps(problem, 0.1)
    steps = iterate_running_means(steps) if getattr(model, "average", False) else steps
    assert_iterates_equal(model, problem, steps, to_storage(X), y, weights)


def test_first_direction_is_the_signed_sum_of_the_rows():
    X, y = make_correlated_data(2)
    model = HillClimbLogistic(step_size=0.25, max_iter=1, tol=None, fit_intercept=False).fit(X, y)
    assert_allclose(model.coef_[0], (2 * y - 1) @ X / (8 * len(y)))


@parametrize_storages
@parametrize_weights
@parametrize_intercept
@pytest.mark.parametrize(("n_classes", "n_features", "lam"), [(2, 6, 0), (2, 6, 0.05), (3, 6, 0.05), (2, 150, 0.05)])
def test_newton_steps(to_storage, weights, fit_intercept, n_classes, n_features, lam):
    X, y = make_correlated_data(n_classes, n_features=n_features)
    model = NewtonLogistic(lam, solver="exact", fit_intercept=fit_intercept)
    problem = build_problem(model, X, y, weights)
    assert_iterates_equal(model, problem, iterate_newton_steps(problem), to_storage(X), y, weights, count=3)


@parametrize_storages
@pytest.mark.parametrize("shape", [(120, 6), (30, 80)])
@pytest.mark.parametrize("is_singular", [False, True])
def test_first_newton_step_is_twice_the_minimum_norm_least_squares(to_storage, shape, is_singular):
    X, y = make_correlated_data(2, *shape)
    if is_singular:
        X = np.column_stack([X, 3 * X[:, 0] - X[:, 1], np.zeros(len(X))])
        X[-1] = X[0]
    model = NewtonLogistic(solver="exact", fit_intercept=False, max_iter=1, tol=None).fit(to_storage(X), y)
    assert_allclose(model.coef_[0], 2 * np.linalg.lstsq(X, 2 * y - 1.0)[0], atol=1e-9)


@parametrize_storages
@pytest.mark.parametrize("batch_size", [1, 7, 500])
@pytest.mark.parametrize(
    ("model", "n_classes"),
    [
        (SGDLogistic(), 2),
        (SGDLogistic(fit_intercept=False), 3),
        (SGDLogistic(average=True), 2),
        (SGDLogistic(average=True), 3),
        (SoftmaxRegression(solver="sgd"), 3),
        (SoftmaxRegression(solver="sgd", loss="squared_error"), 3),
    ],
    ids=repr,
)
def test_stochastic_epochs(to_storage, batch_size, model, n_classes):
    X, y = make_correlated_data(n_classes)
    weights = make_integer_weights() + 0.5
    model = clone(model).set_params(lam=0.05, step_size=0.01, batch_size=batch_size, random_state=3)
    problem = build_problem(model, X, y, weights)
    steps = iterate_stochastic_steps(problem, model)
    steps = iterate_running_means(steps) if getattr(model, "average", False) else steps
    epochs = itertools.islice(steps, 0, None, -(-len(y) // batch_size))
    assert_iterates_equal(model, problem, epochs, to_storage(X), y, weights, count=3)


def test_a_strong_penalty_loses_no_precision_over_an_epoch():
    X, y = make_correlated_data(2)
    model = SGDLogistic(10, step_size=0.02, batch_size=1, average=True, random_state=0)
    problem = build_problem(model, X, y)
    epochs = itertools.islice(iterate_running_means(iterate_stochastic_steps(problem, model)), 0, None, len(y))
    assert_iterates_equal(model, problem, epochs, X, y, count=2)


@pytest.mark.parametrize("average", [False, True])
@pytest.mark.parametrize("every", [1, 5, 12, 100])
def test_record_every_adds_rows_to_the_ends_of_epochs(every, average):
    X, y = make_correlated_data(2)
    model = SGDLogistic(0.05, step_size=0.1, batch_size=10, record_every=every, average=average, random_state=0)
    model.set_params(max_iter=3, tol=None).fit(X, y)
    problem = build_problem(model, X, y)
    steps = iterate_stochastic_steps(problem, model)
    thetas = list(itertools.islice(iterate_running_means(steps) if average else steps, 37))
    updates = sorted({*range(0, 37, every), 12, 24, 36})
    assert_array_equal(model.history_["iteration"], updates)
    assert_allclose(model.history_["objective"], [problem.compute_value(thetas[t]) for t in updates], rtol=1e-10)
    assert (model.n_iter_, model.n_updates_) == (3, 36)


@pytest.mark.parametrize("batch_size", [1, 2, 3])
@pytest.mark.parametrize("weights", [np.ones(4, dtype=int), np.array([1, 3, 2, 5])], ids=["plain", "weighted"])
def test_expected_update_is_the_gradient_step_on_the_repeated_rows(batch_size, weights):
    """The mean over all orders of four rows, with a step_size so small that an epoch's updates start from one θ."""
    X = make_correlated_data(2, 4, 3)[0]
    y = np.array([0, 1, 1, 0])
    step_size = 1e-7
    seeds = {tuple(get_row_order(seed, 0, 4)): seed for seed in range(300)}
    assert len(seeds) == 24
    mean_updates = []
    for seed in seeds.values():
        model = SGDLogistic(0.3, step_size=0.3, max_iter=1, tol=None, warm_start=True, random_state=seed)
        start = get_theta(model.fit(X, y))
        model.set_params(step_size=step_size, batch_size=batch_size).fit(X, y, weights)
        mean_updates.append((get_theta(model) - start) / (step_size * model.n_updates_))
    repeated = build_problem(model, X.repeat(weights, axis=0), y.repeat(weights))
    assert_allclose(np.mean(mean_updates, axis=0), -repeated.compute_gradient(start), atol=1e-6)


@parametrize_storages
def test_the_intercept_does_not_count_in_the_norm_of_a_newton_step(to_storage):
    X, y = np.eye(4)[np.arange(120) % 4], 1 * (np.random.default_rng(0).random(120) < 0.8)
    model = NewtonLogistic(solver="exact", max_iter=1, tol=None).fit(to_storage(X), y)
    assert_allclose(model.coef_[0], 2 * np.linalg.lstsq(X - X.mean(axis=0), 2 * y - 1.0)[0], atol=1e-9)
