"""The oracle of the medium-size tests, against the direct solver of the small ones."""

import pytest
from adapters import LASSO, NEWTON, make_dataset
from certified_reference import REFERENCE_TOL, compute_certified_optimum, compute_dual_bound
from oracles import build_problem, make_integer_weights


@pytest.mark.parametrize("l1_ratio", [0, 0.5, 1])
@pytest.mark.parametrize(("adapter", "n_classes", "lam"), [(LASSO, 2, 20), (NEWTON, 2, 0.02), (NEWTON, 4, 0.02)])
def test_both_reference_solvers_find_the_same_optimum(adapter, n_classes, lam, l1_ratio):
    X, y = make_dataset(adapter, 120, 10, n_classes)
    weights = make_integer_weights()
    expected = adapter.make_reference(X, y, weights, lam=lam, l1_ratio=l1_ratio).best_value
    problem = build_problem(adapter.make_estimator(lam=lam, l1_ratio=l1_ratio), X, y, weights)
    assert compute_dual_bound(problem, problem.zeros) < expected
    assert compute_certified_optimum(problem, problem.zeros) == pytest.approx(expected, rel=REFERENCE_TOL)
