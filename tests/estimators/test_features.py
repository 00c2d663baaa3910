"""What every estimator offers, in every mode."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from oracles import (
    build_problem,
    compute_kkt_violation,
    compute_objective,
    get_theta,
    make_correlated_data,
    make_integer_weights,
)
from pytest import approx
from scipy import sparse, special
from sklearn.base import clone
from sklearn.exceptions import ConvergenceWarning

from skhw import CDLasso, HillClimbLogistic, NewtonLogistic, SeparationWarning, SGDLogistic, SoftmaxRegression

TEXTBOOK = [
    (CDLasso(10, accelerate=False), None),
    (HillClimbLogistic(0.02, step_size=0.5), 2),
    (NewtonLogistic(0.02, solver="exact"), 3),
    (SGDLogistic(0.02, step_size=0.5, batch_size=500, random_state=0), 2),
    (SoftmaxRegression(0.02, solver="gd", step_size=0.5), 2),
]
DEFAULT = [
    (CDLasso(10), None),
    (HillClimbLogistic(0.02), 3),
    (NewtonLogistic(0.02), 2),
    (NewtonLogistic(0.02, l1_ratio=0.5, standardize=True), 3),
    (SGDLogistic(0.02, random_state=0), 2),
    (SoftmaxRegression(0.02), 3),
    (SoftmaxRegression(0.02, loss="squared_error"), 3),
    (SoftmaxRegression(0.02, solver="sgd", random_state=0), 3),
]
MODES = TEXTBOOK + DEFAULT
CLASSIFIERS = [mode for mode in MODES if mode[1]]


def parametrize_modes(modes):
    return pytest.mark.parametrize("case", modes, indirect=True, ids=repr)


@pytest.fixture
def case(request):
    model, n_classes = request.param
    return clone(model), *make_correlated_data(n_classes)


def compute_optimum(model, X, y, weights=None):
    """Certified by the optimality conditions."""
    best = clone(model).set_params(tol=None, max_iter=300).fit(X, y, weights)
    assert compute_kkt_violation(best, X, y, weights) < 1e-4
    return compute_objective(best, X, y, weights)


@parametrize_modes(MODES)
def test_a_fit_is_within_tol_on_every_kind_of_input(case):
    model, X, y = case
    best = compute_optimum(model, X, y, make_integer_weights())
    for to_storage in (
        np.asarray,
        np.asfortranarray,
        sparse.csr_array,
        sparse.csc_matrix,
        pd.DataFrame,
        np.ndarray.tolist,
    ):
        value = compute_objective(model.fit(to_storage(X), y, make_integer_weights()), X, y, make_integer_weights())
        assert value == approx(best, rel=model.tol)
        assert model.objective(to_storage(X), y, make_integer_weights()) == approx(value, rel=1e-12)


@parametrize_modes(MODES)
@pytest.mark.parametrize("to_storage", [np.asarray, sparse.csr_array])
def test_history_records_training_and_validation_metrics(case, to_storage):
    model, X, y = case
    train = (X[:80] * [1, 1, 1, 1, 1, 0], y[:80])
    val = (X[80:], y[80:])
    model.set_params(tol=None, max_iter=3).fit(to_storage(train[0]), train[1], X_val=to_storage(val[0]), y_val=val[1])
    history = pd.DataFrame(model.history_)
    assert list(history) == ["iteration", "objective", "error", "val_objective", "val_error"]
    assert len(history) == 4
    fitted = build_problem(model, *train)
    held_out = build_problem(model, *val)
    held_out.l1 = fitted.l1
    held_out.l2 = fitted.l2
    for t, row in history.iterrows():
        theta = get_theta(model.set_params(max_iter=t).fit(to_storage(train[0]), train[1]))
        assert (model.n_iter_, list(model.history_)) == (t, ["iteration", "objective", "error"])
        assert_allclose(row.iloc[[0, 1, 3]], [t, fitted.compute_value(theta), held_out.compute_value(theta)], rtol=1e-9)
        if t:  # at the start, every score is a tie
            assert_allclose(row.iloc[[2, 4]], [fitted.compute_error(theta), held_out.compute_error(theta)], rtol=1e-9)


@parametrize_modes(MODES[:2])
def test_bad_validation_data_is_named(case):
    model, X, y = case
    with pytest.raises(ValueError, match="together"):
        model.fit(X, y, X_val=X)
    with pytest.raises(ValueError, match="X_val"):
        model.fit(X, y, X_val=X[:, :3], y_val=y)


@parametrize_modes(MODES)
def test_without_tol_all_iterations_run(case):
    model, X, y = case
    assert model.set_params(tol=None, max_iter=70).fit(X, y).n_iter_ == 70
    assert_array_equal(model.history_["iteration"], range(71))


@parametrize_modes(CLASSIFIERS)
def test_no_iterations_predict_the_first_class(case):
    model, X, y = case
    model.set_params(tol=None, max_iter=0).fit(X, y)
    assert not model.decision_function(X).any()
    assert_array_equal(model.predict(X), 0)
    assert model.history_["error"] == approx([np.mean(y != 0)])


@parametrize_modes(MODES)
def test_reaching_max_iter_warns(case):
    model, X, y = case
    is_quadratic = (
        isinstance(model, CDLasso) or getattr(model, "loss", None) == "squared_error"
    )  # one step may converge
    with pytest.warns(ConvergenceWarning, match=rf"{type(model).__name__} did not converge.*max_iter") as caught:
        model.set_params(max_iter=0 if is_quadratic else 1).fit(X, y)
    assert [warning.filename for warning in caught] == [__file__]


@pytest.mark.parametrize("estimator_class", [HillClimbLogistic, NewtonLogistic, SoftmaxRegression])
def test_separation_warns_only_a_fit_that_tries_to_converge(estimator_class):
    X, y = [[-2.0], [-1.0], [1.0], [2.0]], [0, 0, 1, 1]
    with pytest.warns(SeparationWarning, match="lam"):
        assert estimator_class().fit(X, y).score(X, y) == 1
    assert estimator_class(tol=None, max_iter=50).fit(X, y).score(X, y) == 1


@pytest.mark.parametrize("estimator_class", [HillClimbLogistic, SGDLogistic])
def test_too_large_a_step_size_raises(estimator_class):
    with pytest.raises(ValueError, match="step_size"):
        estimator_class(step_size=1e4, max_iter=10).fit(*make_correlated_data(2))


@parametrize_modes(TEXTBOOK)
def test_a_warm_start_continues_the_iteration(case):
    model, X, y = case
    uninterrupted = clone(model).set_params(tol=None, max_iter=4).fit(X, y)
    model.set_params(tol=None, max_iter=2, warm_start=True).fit(X, y).fit(X, y)
    assert_allclose(get_theta(model), get_theta(uninterrupted), atol=1e-10)


@parametrize_modes(DEFAULT)
def test_a_warm_start_begins_at_the_last_fit_and_ends_at_the_new_optimum(case):
    model, X, y = case
    cold = clone(model).fit(X, y)
    model.set_params(warm_start=True, lam=2 * cold.lam).fit(X, y).set_params(lam=cold.lam)
    start = compute_objective(model, X, y)
    assert model.fit(X, y).history_["objective"][0] == approx(start, rel=1e-10)
    assert compute_objective(model, X, y) == approx(compute_objective(cold, X, y), rel=model.tol)


@parametrize_modes(MODES)
def test_a_second_fit_is_a_cold_start(case):
    model, X, y = case
    assert_array_equal(get_theta(clone(model).fit(X, y)), get_theta(model.fit(X[:60], y[:60]).fit(X, y)))


@parametrize_modes(MODES)
def test_progress_bar(case, capsys):
    model, X, y = case
    model.set_params(tol=None, max_iter=3).fit(X, y)
    assert capsys.readouterr() == ("", "")
    model.set_params(verbose=True).fit(X, y)
    assert "3/3" in capsys.readouterr().err


@parametrize_modes(MODES)
@pytest.mark.parametrize("to_storage", [np.asarray, sparse.csr_array])
def test_float32_stays_float32(case, to_storage):
    model, X, y = case
    single = to_storage(np.float32(X))
    model.fit(single, y)
    scores = getattr(model, "decision_function", model.predict)(single)
    assert model.coef_.dtype == model.intercept_.dtype == scores.dtype == np.float32
    assert compute_objective(model, X, y) == approx(compute_objective(clone(model).fit(X, y), X, y), rel=model.tol)


@parametrize_modes(MODES)
def test_weights_equal_repeated_rows(case):
    model, X, y = case
    rows = np.arange(120).repeat(make_integer_weights())
    repeated = compute_objective(clone(model).fit(X[rows], y[rows]), X[rows], y[rows])
    assert model.fit(X, y, make_integer_weights()).history_["objective"][-1] == approx(repeated, rel=model.tol)


@parametrize_modes(CLASSIFIERS)
@pytest.mark.parametrize("class_weight", ["balanced", {0: 3, 1: 0.5}], ids=str)
def test_class_weights_multiply_sample_weights(case, class_weight):
    model, X, y = case
    weighted = clone(model).set_params(class_weight=class_weight).fit(X, y, make_integer_weights())
    weights = build_problem(weighted, X, y, make_integer_weights()).weights
    assert_allclose(get_theta(weighted), get_theta(model.fit(X, y, weights)), atol=1e-8)
    assert weighted.objective(X, y, make_integer_weights()) == approx(compute_objective(model, X, y, weights))


@pytest.mark.parametrize("estimator_class", [HillClimbLogistic, NewtonLogistic, SGDLogistic, SoftmaxRegression])
@pytest.mark.parametrize("n_classes", [2, 3])
def test_probabilities(estimator_class, n_classes):
    X, y = make_correlated_data(n_classes)
    model = estimator_class(0.02, tol=None, max_iter=3).fit(X, y)
    scores = X @ model.coef_.T + model.intercept_
    scores = np.column_stack([np.zeros(len(X)), scores])[:, -n_classes:]
    assert_allclose(model.predict_proba(X), special.softmax(scores, axis=1))
    assert_allclose(model.predict_log_proba(X), special.log_softmax(scores, axis=1))
    assert not hasattr(SoftmaxRegression(loss="squared_error"), "predict_proba")


@pytest.mark.parametrize("model", [HillClimbLogistic(), SGDLogistic(random_state=0)], ids=repr)
def test_automatic_steps_ignore_scales_and_offsets(model):
    X, y = make_correlated_data(2)
    model = clone(model).set_params(tol=None, max_iter=4)
    rescaled = X * np.logspace(-4, 4, 6) + 50
    assert_allclose(model.fit(rescaled, y).history_["objective"], model.fit(X, y).history_["objective"], rtol=1e-7)


def test_automatic_steps_can_be_averaged():
    X, y = make_correlated_data(2)
    iterates = [get_theta(HillClimbLogistic(tol=None, max_iter=t).fit(X, y)) for t in range(1, 6)]
    assert_allclose(get_theta(HillClimbLogistic(average=True, tol=None, max_iter=5).fit(X, y)), np.mean(iterates, 0))


def test_random_state_determines_the_sample_order():
    first, again, other = (
        SGDLogistic(tol=None, max_iter=2, random_state=seed).fit(*make_correlated_data(2)) for seed in (0, 0, 1)
    )
    assert_array_equal(first.coef_, again.coef_)
    assert not np.allclose(first.coef_, other.coef_)
