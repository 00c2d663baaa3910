import numpy as np
import pytest
from adapters import parametrize_storages
from numpy.testing import assert_allclose, assert_array_equal
from oracles import compute_objective, get_theta, make_correlated_data, make_integer_weights
from scipy import sparse
from sklearn.base import clone

from skhw import NewtonLogistic, SGDLogistic


@parametrize_storages
@pytest.mark.parametrize("n_classes", [2, 3])
@pytest.mark.parametrize("average", [False, True])
@pytest.mark.parametrize("fitted_epochs", [0, 2])
def test_each_call_is_the_next_textbook_epoch(to_storage, n_classes, average, fitted_epochs):
    X, y = make_correlated_data(n_classes)
    X = to_storage(X * [1, 1, 0, 1, 1, 1])
    model = SGDLogistic(0.02, step_size=0.1, batch_size=7, average=average, class_weight={0: 2}, random_state=0)
    uninterrupted = clone(model).set_params(tol=None, max_iter=4).fit(X, y, make_integer_weights())
    if fitted_epochs:
        model.set_params(tol=None, max_iter=fitted_epochs).fit(X, y, make_integer_weights())
    for _ in range(4 - fitted_epochs):
        model.partial_fit(X, y, range(n_classes), make_integer_weights())
    assert_allclose(get_theta(model), get_theta(uninterrupted), atol=1e-12)
    assert (model.n_iter_, model.n_updates_) == (4, uninterrupted.n_updates_)


@pytest.mark.parametrize("n_classes", [2, 3])
@pytest.mark.parametrize(
    ("to_storage", "batch_size", "average", "max_relative_gap"),
    [
        (np.asarray, 1, False, 0.5),  # a short stream, and the noise of single rows
        (np.asarray, 10, False, 0.2),
        (sparse.csr_array, 10, False, 0.2),
        (np.asarray, 10, True, 0.2),
        (sparse.csr_array, 200, False, 0.2),
    ],
)
def test_one_pass_over_unscaled_batches_closes_most_of_the_gap(
    n_classes, to_storage, batch_size, average, max_relative_gap
):
    X, y = make_correlated_data(n_classes, 600 if batch_size == 1 else 2000)
    X = X * np.logspace(-2, 3, 6) + [0, 5, 0, 100, 0, 0]
    model = SGDLogistic(average=average, random_state=0)
    for start in range(0, len(y), batch_size):
        model.partial_fit(to_storage(X[start : start + batch_size]), y[start : start + batch_size], range(n_classes))
    best = compute_objective(NewtonLogistic().fit(X, y), X, y)
    assert compute_objective(model, X, y) - best < max_relative_gap * (np.log(n_classes) - best)


@parametrize_storages
@pytest.mark.parametrize("average", [False, True])
def test_small_batches_after_a_fit_keep_the_objective_low(to_storage, average):
    X, y = make_correlated_data(2, 2000)
    X = X * np.logspace(-2, 3, 6)
    model = SGDLogistic(average=average, random_state=0).fit(to_storage(X[:1500]), y[:1500])
    before = compute_objective(model, X, y)
    coef = model.coef_.copy()
    for rows in np.split(np.arange(1500, 2000), 100):
        model.partial_fit(to_storage(X[rows]), y[rows])
        assert compute_objective(model, X, y) < 1.03 * before
    assert not np.array_equal(model.coef_, coef)


def test_a_batch_without_weight_changes_nothing():
    X, y = make_correlated_data(2)
    model = SGDLogistic(random_state=0).partial_fit(X, y, [0, 1])
    before = get_theta(model)
    assert_array_equal(get_theta(model.partial_fit(X, y, sample_weight=np.zeros(len(y)))), before)


def test_invalid_arguments_raise_and_leave_the_model_unchanged():
    X, y = make_correlated_data(2)
    with pytest.raises(ValueError, match="classes"):
        SGDLogistic().partial_fit(X, y)
    with pytest.raises(ValueError, match="balanced"):
        SGDLogistic(class_weight="balanced").partial_fit(X, y, [0, 1])
    model, expected = (SGDLogistic(random_state=0).partial_fit(X, y, [0, 1]) for _ in range(2))
    for arguments, cause in [((X, y, [0, 1, 2]), "classes"), ((X, 7 * y), "7"), ((X[:, :2], y), "features")]:
        with pytest.raises(ValueError, match=cause):
            model.partial_fit(*arguments)
    assert_array_equal(get_theta(model.partial_fit(X, y)), get_theta(expected.partial_fit(X, y)))
