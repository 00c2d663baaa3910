import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from hypothesis.extra.numpy import arrays
from sklearn.datasets import load_iris
from sklearn.exceptions import NotFittedError
from sklearn.linear_model import RidgeClassifier
from sklearn.metrics import precision_score, recall_score
from sklearn.pipeline import make_pipeline

from skhw.metrics import false_discovery_rate, top_features, true_positive_rate


@given(arrays(float, (4, 6), elements=st.sampled_from([0.0, -0.0, 1e-300, -2.0]), fill=st.nothing()))
def test_rates_agree_with_precision_and_recall(weights):
    true_coef = weights[0]
    path = weights[1:]
    precision = [precision_score(true_coef != 0, coef != 0, zero_division=1) for coef in path]
    recall = [recall_score(true_coef != 0, coef != 0, zero_division=0) for coef in path]
    assert false_discovery_rate(true_coef, path) == pytest.approx(1 - np.array(precision))
    assert true_positive_rate(true_coef, path) == pytest.approx(np.array(recall))


@pytest.mark.parametrize(
    ("true_coef", "coef", "expected"),
    [([1, 0, 0, 0], [0, 0, 0, 0], (0, 0)), ([1, 0, 0, 0], [1, 1, 1, 1], (0.75, 1)), ([0, 0], [1, 0], (1, 0))],
)
def test_rates_at_the_extremes_are_floats(true_coef, coef, expected):
    rates = false_discovery_rate(true_coef, coef), true_positive_rate(true_coef, coef)
    assert rates == expected
    assert {type(rate) for rate in rates} == {float}


@pytest.mark.parametrize("rate", [false_discovery_rate, true_positive_rate])
@pytest.mark.parametrize(
    ("true_coef", "coef", "message"),
    [
        ([1], [1, 0], "coef has 2 features, but true_coef has 1"),
        ([[1, 0]], [1, 0], "^true_coef .*1-D"),
        ([1, 0], [np.nan, 0], "^coef .*NaN"),
    ],
)
def test_rates_name_bad_input(rate, true_coef, coef, message):
    with pytest.raises(ValueError, match=message):
        rate(true_coef, coef)


@pytest.mark.parametrize(("k", "names"), [(1, "db"), (2, "daeb"), (10, "dafeb")])
def test_top_features_decrease_and_leave_out_zeros(k, names):
    weights = {"a": 2.0, "b": -5.0, "c": 0.0, "d": 3.0, "e": -1.0, "f": 0.5}
    top = top_features(list(weights.values()), list(weights), k=k)
    assert list(top.items()) == [(name, weights[name]) for name in names]


def test_top_features_of_a_zero_model_is_empty():
    assert top_features(np.zeros(3)).empty


def test_names_come_from_the_argument_a_series_or_the_position():
    series = pd.Series([-1.0, 2.0], index=["a", "b"])
    assert top_features(series, ["u", "u"]).index.tolist() == ["u", "u"]
    assert top_features(series).index.tolist() == ["b", "a"]
    assert top_features([[1, 0], [-1, 2]], target=1).index.tolist() == ["x1", "x0"]


@pytest.fixture
def iris():
    data = load_iris(as_frame=True)
    return data.data, data.target_names[data.target]


def test_target_is_a_class_label(iris):
    X, y = iris
    model = RidgeClassifier().fit(X, y)
    assert top_features(model, target="virginica").to_dict() == dict(zip(X, model.coef_[2], strict=True))
    for target in (None, 2):
        with pytest.raises(ValueError, match=r"target .*'setosa', 'versicolor', 'virginica'"):
            top_features(model, target=target)


def test_the_first_of_two_classes_has_the_opposite_weights(iris):
    X, y = iris
    model = RidgeClassifier().fit(X[50:], y[50:])
    default = top_features(model)
    assert default.index[0] == "petal width (cm)"
    assert top_features(model, target="virginica").equals(default)
    assert top_features(model, target="versicolor").equals(-default[::-1])


def test_top_features_names_bad_input(iris):
    with pytest.raises(NotFittedError):
        top_features(RidgeClassifier())
    with pytest.raises(TypeError, match="Pipeline has no coef_"):
        top_features(make_pipeline(RidgeClassifier()).fit(*iris))
    with pytest.raises(ValueError, match="feature_names must hold 2 names"):
        top_features([1, 2], ["a"])
    with pytest.raises(ValueError, match="k == 0"):
        top_features([1, 2], k=0)
