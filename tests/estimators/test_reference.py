"""Results on the real data, computed with scikit-learn at tight tolerance or with plain NumPy loops."""

import numpy as np
import pytest
from oracles import compute_objective
from pytest import approx
from sklearn.datasets import load_breast_cancer

from skhw import (
    CDLasso,
    HillClimbLogistic,
    NewtonLogistic,
    SeparationWarning,
    SGDLogistic,
    SoftmaxRegression,
    lambda_max,
    lasso_path,
)

CRIME = [
    (30, 37.2466109997, 12, ("PctIlleg", 0.069025), ("PctKids2Par", -0.068689), 0.018749, 0.021935),
    (1, 27.4957315754, 76, ("PersPerOccupHous", 0.063566), ("PctKids2Par", -0.083504), 0.016553, 0.021115),
    (0.01, 26.0278059581, 95, ("PersPerOccupHous", 0.103190), ("PctKids2Par", -0.127451), 0.016305, 0.021274),
]


def get_train_split(data):
    return data.X_train, data.y_train


def get_test_split(data):
    return data.X_test, data.y_test


def count_errors(model, X, y):
    return np.sum(model.predict(X) != y)


def to_ten_digits(value):
    return approx(value, abs=1e-10)


def test_crime_path(crime):
    lam_max = lambda_max(*get_train_split(crime))
    assert lam_max == to_ten_digits(541.4826026332)
    path = lasso_path(*get_train_split(crime), lam_max / 2.0 ** np.arange(17))
    assert path.lams[-1] < 0.01 < path.lams[-2]
    sizes = [0, 2, 4, 7, 12, 19, 27, 45, 63, 74, 82, 88, 90, 92, 95, 95, 95]
    assert np.count_nonzero(path.coefs, axis=1).tolist() == sizes


@pytest.mark.parametrize("row", CRIME, ids=lambda row: str(row[0]))
def test_crime_fits(crime, row):
    lam, optimum, n_nonzero, largest, most_negative, *mean_squares = row
    assert compute_objective(CDLasso(lam).fit(*get_train_split(crime)), *get_train_split(crime)) == approx(
        optimum, rel=1e-6
    )
    model = CDLasso(lam, tol=1e-10).fit(*get_train_split(crime))
    assert model.objective(*get_train_split(crime)) == approx(optimum, rel=1e-10)
    assert np.count_nonzero(model.coef_) == n_nonzero
    for j, (name, weight) in [(model.coef_.argmax(), largest), (model.coef_.argmin(), most_negative)]:
        assert (model.feature_names_in_[j], model.coef_[j]) == (name, approx(weight, abs=1e-6))
    actual = [np.mean((model.predict(X) - y) ** 2) for X, y in (get_train_split(crime), get_test_split(crime))]
    assert actual == approx(mean_squares, abs=1e-6)


@pytest.mark.parametrize(("lam", "optimum"), [(0.1, 0.2328556264), (1e-4, 0.0321310211)])
def test_default_fits_of_two_digits(mnist_2_7, lam, optimum):
    # A softmax splits w over two rows, which halves the ridge.
    for model in NewtonLogistic(lam), SoftmaxRegression(2 * lam):
        assert compute_objective(model.fit(*get_train_split(mnist_2_7)), *get_train_split(mnist_2_7)) == approx(
            optimum, rel=1e-6
        )


def test_optimum_of_two_digits(mnist_2_7):
    model = NewtonLogistic(0.1, solver="exact", tol=1e-14).fit(*get_train_split(mnist_2_7))
    assert model.objective(*get_train_split(mnist_2_7)) == to_ten_digits(0.2328556264)
    assert model.objective(*get_test_split(mnist_2_7)) == approx(0.2407870081, rel=1e-7)
    assert model.intercept_[0] == approx(0.659504, abs=1e-6)
    assert (count_errors(model, *get_train_split(mnist_2_7)), count_errors(model, *get_test_split(mnist_2_7))) == (
        349,
        73,
    )


def test_gradient_descent_on_two_digits(mnist_2_7):
    model = HillClimbLogistic(0.1, step_size=0.1, max_iter=100, tol=None)
    model.fit(*get_train_split(mnist_2_7), None, *get_test_split(mnist_2_7))
    assert model.history_["objective"][100] == to_ten_digits(0.2347408295)
    assert model.history_["val_objective"][100] == to_ten_digits(0.2424767190)
    assert model.intercept_[0] == to_ten_digits(0.0825595355)


def test_hill_climbing_on_newsgroups(news):
    model = HillClimbLogistic(step_size=0.25, max_iter=500, tol=None, fit_intercept=False)
    history = model.fit(*get_train_split(news), None, *get_test_split(news)).history_
    expected = [0.6931471806, 0.6282201427, 0.1190004967, 0.0388214066]
    assert history["objective"][[0, 1, 100, 500]] == to_ten_digits(expected)
    assert (count_errors(model, *get_train_split(news)), count_errors(model, *get_test_split(news))) == (1, 23)
    test_errors = np.round(history["val_error"] * len(news.y_test))
    assert (test_errors.min(), test_errors.argmin()) == (22, 448)
    words = np.asarray(news.feature_names)[np.argsort(model.coef_[0])]
    assert " ".join(words[::-1][:10]) == "space nasa pat earth orbit edu moon launch flight was"
    assert " ".join(words[:10]) == "key encryption chip clipper keys nsa netcom your pgp secret"


@pytest.mark.parametrize("solver", ["auto", "exact"])
def test_newsgroups_are_separable(news, solver):
    with pytest.warns(SeparationWarning):
        model = NewtonLogistic(solver=solver, fit_intercept=False).fit(*get_train_split(news))
    assert count_errors(model, *get_train_split(news)) == 0
    assert np.count_nonzero(model.coef_) <= len(np.unique(news.X_train.indices)) == 17_635


@pytest.mark.parametrize(
    "model", [NewtonLogistic(1e-4), NewtonLogistic(1e-4, solver="exact"), SoftmaxRegression(2e-4)], ids=repr
)
def test_optimum_of_newsgroups(news, model):
    assert compute_objective(model.fit(*get_train_split(news)), *get_train_split(news)) == approx(
        0.0152418696, rel=1e-6
    )


@pytest.mark.parametrize(
    ("options", "value", "accuracies"),
    [
        ({"loss": "squared_error"}, approx(0.1955018620, rel=1e-6), [0.8519, 0.8534]),
        (
            {"solver": "gd", "step_size": 0.5, "max_iter": 50, "tol": None},
            to_ten_digits(0.4618787164),
            [0.8810, 0.8894],
        ),
    ],
    ids=["least squares", "gradient descent"],
)
def test_ten_digits_without_penalty(mnist, options, value, accuracies):
    model = SoftmaxRegression(fit_intercept=False, **options).fit(*get_train_split(mnist))
    assert compute_objective(model, *get_train_split(mnist)) == value
    assert [model.score(*get_train_split(mnist)), model.score(*get_test_split(mnist))] == approx(accuracies, abs=5.1e-5)


def test_optimum_of_ten_digits(mnist):
    model = SoftmaxRegression(1e-4).fit(*get_train_split(mnist))
    assert compute_objective(model, *get_train_split(mnist)) == approx(0.2751116700, rel=1e-6)
    assert model.score(*get_test_split(mnist)) == approx(0.9256, abs=2.1e-4)


@pytest.mark.filterwarnings("ignore::skhw.SeparationWarning", "ignore::sklearn.exceptions.ConvergenceWarning")
@pytest.mark.parametrize(
    "model", [HillClimbLogistic(), NewtonLogistic(), SGDLogistic(random_state=0), SoftmaxRegression()], ids=repr
)
def test_defaults_learn_unscaled_breast_cancer(model):
    """The data is separable, barely, so there is no optimum to reach."""
    X, y = load_breast_cancer(return_X_y=True)
    assert model.fit(X, y).score(X, y) >= 0.93
