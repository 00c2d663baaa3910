"""A loss and a penalty that no estimator uses are solved by the Newton loop, through the protocols alone."""

import numpy as np
import pytest
import statsmodels.api as sm
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse, special, stats
from sklearn.linear_model import MultiTaskLasso, PoissonRegressor
from strategy_control import force_strategy

from skhw._execution.local import LocalData
from skhw._execution.shards import Shard
from skhw._losses import Binomial, Gaussian, Multinomial, OneHotSquaredError
from skhw._losses.poisson import Poisson
from skhw._matrices import as_matrix
from skhw._objective.objective import Objective
from skhw._penalties import make_elastic_net
from skhw._penalties.group_lasso import make_group_lasso
from skhw._solvers.driver import NewtonSolver
from skhw._solvers.newton import StoppingRule
from skhw._solvers.separation import detect_separation
from skhw._solvers.strategy import Strategy

TOL = 1e-9
RNG = np.random.default_rng(0)
X = RNG.normal(size=(300, 12)) + 0.5 * RNG.normal(size=(300, 1))
SIGNAL = X[:, :5] @ RNG.normal(size=5) / 2
COUNTS = RNG.poisson(np.exp(SIGNAL)).astype(float)
LABELS = np.digitize(SIGNAL + RNG.logistic(size=300), [-1, 1])
GROUP_SIZES = np.array([3, 2, 4, 1, 2])


def make_objective(X, y, loss, penalty):
    data = LocalData.from_shard(Shard(as_matrix(X), y, np.ones(len(y))))
    return Objective(data, loss, penalty, np.zeros(X.shape[1]), np.ones(X.shape[1] + 1, dtype=bool))


def make_poisson_objective(X, counts, l1_ratio):
    loss = Poisson(special.kl_div(counts, 1).mean(), stats.poisson.logpmf(counts, counts).mean())
    return make_objective(X, counts[:, None], loss, make_elastic_net(l1_ratio, np.ones(X.shape[1])))


def solve_path(objective, lams):
    solver = NewtonSolver(objective, np.array(lams, dtype=float), objective.make_start(), StoppingRule(1000, TOL))
    with np.errstate(all="ignore"):
        outcome = solver.solve()
    assert not solver.failures
    assert solver.gaps.max() <= TOL
    return solver.thetas, outcome


def test_poisson_regression_equals_statsmodels():
    objective = make_poisson_objective(X, COUNTS, 0.0).drop_penalty()
    with force_strategy(Strategy.IN_MEMORY):
        _, outcome = solve_path(objective, [0])
    expected = sm.GLM(COUNTS, sm.add_constant(X, prepend=False), sm.families.Poisson()).fit()
    assert_allclose(outcome.theta[0], expected.params, atol=1e-4)
    assert_allclose(len(X) * outcome.error, expected.deviance, rtol=TOL)
    assert_allclose(len(X) * objective.loss_function.compute_log_likelihood(outcome.loss), expected.llf, rtol=TOL)


@pytest.mark.parametrize("strategy", [Strategy.DENSE, Strategy.QUASI_NEWTON])
def test_a_poisson_ridge_path_equals_scikit_learn(strategy):
    lams = [1, 0.1, 0.01]
    with force_strategy(strategy):
        thetas, _ = solve_path(make_poisson_objective(X, COUNTS, 0.0), lams)
    for lam, (theta,) in zip(lams, thetas, strict=True):
        expected = PoissonRegressor(alpha=2 * lam, solver="newton-cholesky", tol=1e-12).fit(X, COUNTS)
        assert_allclose(theta, np.append(expected.coef_, expected.intercept_), atol=1e-4)


@pytest.mark.parametrize("strategy", [Strategy.DENSE, Strategy.COLUMN_SWEEPS])
def test_an_l1_poisson_fit_equals_statsmodels(strategy):
    with force_strategy(strategy):
        _, outcome = solve_path(make_poisson_objective(sparse.csr_array(X), COUNTS, 1.0), [0.1])
    model = sm.Poisson(COUNTS, sm.add_constant(X, prepend=False))
    expected = model.fit_regularized(alpha=np.append(np.full(12, 0.1 * len(X)), 0), acc=1e-12, disp=False).params
    assert_allclose(outcome.theta[0], expected, atol=1e-3)
    assert_array_equal(outcome.theta[0] == 0, expected == 0)


def test_a_level_with_only_zero_counts_has_no_finite_estimate():
    is_level = (COUNTS == 0) & (np.arange(300) < 60)
    objective = make_poisson_objective(np.column_stack([X, is_level]), COUNTS, 0.0).drop_penalty()
    _, outcome = solve_path(objective, [0])
    with np.errstate(all="ignore"):
        separation = detect_separation(objective, 0.0, outcome)
    assert_array_equal(np.flatnonzero(separation.directions.any(axis=(0, 1))), [12])


def solve_by_proximal_gradient(compute_residuals, n_outputs, lam):
    """Return θ for the group Lasso with weights √size, from many fixed steps in plain NumPy."""
    A = np.column_stack([X, np.ones(len(X))])
    step_size = len(A) / np.linalg.norm(A, 2) ** 2
    theta = np.zeros((n_outputs, A.shape[1]))
    for _ in range(3000):
        theta -= step_size * compute_residuals(A @ theta.T).T @ A / len(A)
        for group in np.split(theta[:, :-1], GROUP_SIZES.cumsum()[:-1], axis=1):
            group *= max(1 - step_size * lam * np.sqrt(group.shape[1]) / np.linalg.norm(group), 0)
    return theta


@pytest.mark.parametrize(
    ("loss", "y", "compute_residuals", "strategy"),
    [
        (Gaussian(0, 1.0), COUNTS[:, None], lambda raw: raw - COUNTS[:, None], Strategy.DENSE),
        (Binomial(), 1 * (LABELS > 0), lambda raw: special.expit(raw) - (LABELS > 0)[:, None], Strategy.IN_MEMORY),
        (Multinomial(3), LABELS, lambda raw: special.softmax(raw, axis=1) - np.eye(3)[LABELS], Strategy.DENSE),
    ],
    ids=["gaussian", "binomial", "multinomial"],
)
def test_a_group_lasso_path_equals_proximal_gradient_descent(loss, y, compute_residuals, strategy):
    objective = make_objective(X, y, loss, make_group_lasso(GROUP_SIZES, np.sqrt(GROUP_SIZES)))
    lams = [0.2, 0.06, 0.02]
    with force_strategy(strategy):
        thetas, _ = solve_path(objective, lams)
    for lam, theta in zip(lams, thetas, strict=True):
        expected = solve_by_proximal_gradient(compute_residuals, loss.n_outputs, lam)
        assert_allclose(theta, expected, atol=2e-4)
        assert_array_equal(theta[:, :-1] == 0, expected[:, :-1] == 0)
    assert 0 < np.count_nonzero(thetas[..., :-1]) < thetas[..., :-1].size


def test_groups_across_outputs_equal_the_multi_task_lasso():
    penalty = make_group_lasso(np.ones(12, dtype=int), np.ones(12))
    objective = make_objective(X, LABELS, OneHotSquaredError(3), penalty)
    with force_strategy(Strategy.DENSE):
        _, outcome = solve_path(objective, [0.03])
    expected = MultiTaskLasso(0.03, tol=1e-12).fit(X, np.eye(3)[LABELS])
    assert_allclose(outcome.theta, np.column_stack([expected.coef_, expected.intercept_]), atol=1e-4)
