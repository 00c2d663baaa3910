"""Inside scikit-learn's tools, beside its own linear model of the same objective."""

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from sklearn import ensemble, feature_selection, multiclass, multioutput
from sklearn.calibration import CalibratedClassifierCV
from sklearn.compose import TransformedTargetRegressor
from sklearn.datasets import load_breast_cancer, load_diabetes, load_iris
from sklearn.linear_model import Lasso, LinearRegression, LogisticRegression, RANSACRegressor
from sklearn.model_selection import FixedThresholdClassifier, TunedThresholdClassifierCV
from sklearn.preprocessing import scale
from sklearn.semi_supervised import SelfTrainingClassifier

from skhw import CDLasso, HillClimbLogistic, NewtonLogistic, NewtonLogisticCV, SGDLogistic, SoftmaxRegression

CLASSIFIERS = [NewtonLogistic, HillClimbLogistic, SGDLogistic, SoftmaxRegression]
SELECTORS = {
    "RFE": feature_selection.RFE,
    "RFECV": lambda model: feature_selection.RFECV(model, cv=2),
    "SelectFromModel": feature_selection.SelectFromModel,
    "Sequential": lambda model: feature_selection.SequentialFeatureSelector(model, n_features_to_select=1, cv=2),
}
META_CLASSIFIERS = SELECTORS | {
    "AdaBoost": lambda model: ensemble.AdaBoostClassifier(model, n_estimators=3, random_state=0),
    "Bagging": lambda model: ensemble.BaggingClassifier(model, 3, max_features=3, random_state=0),
    "Calibrated": lambda model: CalibratedClassifierCV(model, cv=2),
    "Chain": multioutput.ClassifierChain,
    "FixedThreshold": lambda model: FixedThresholdClassifier(model, threshold=0.3),
    "MultiOutput": multioutput.MultiOutputClassifier,
    "OneVsOne": multiclass.OneVsOneClassifier,
    "OneVsRest": multiclass.OneVsRestClassifier,
    "OutputCode": lambda model: multiclass.OutputCodeClassifier(model, random_state=0),
    "SelfTraining": SelfTrainingClassifier,
    "Stacking": lambda model: ensemble.StackingClassifier([("model", model)], cv=2),
    "TunedThreshold": lambda model: TunedThresholdClassifierCV(model, cv=2),
    "Voting": lambda model: ensemble.VotingClassifier([("model", model)], voting="soft"),
}
META_REGRESSORS = SELECTORS | {
    "AdaBoost": lambda model: ensemble.AdaBoostRegressor(model, n_estimators=3, random_state=0),
    "Bagging": lambda model: ensemble.BaggingRegressor(model, 3, random_state=0),
    "Chain": multioutput.RegressorChain,
    "MultiOutput": multioutput.MultiOutputRegressor,
    "RANSAC": lambda model: RANSACRegressor(model, min_samples=50, max_trials=5, random_state=0),
    "Stacking": lambda model: ensemble.StackingRegressor([("model", model)], cv=2),
    "TransformedTarget": lambda model: TransformedTargetRegressor(model, func=np.log, inverse_func=np.exp),
    "Voting": lambda model: ensemble.VotingRegressor([("model", model)]),
}


def fit_and_apply(name, meta_estimator, X, y):
    y = np.column_stack([y, np.roll(y, 1)]) if name in ("Chain", "MultiOutput") else y
    y = np.where(np.arange(len(y)) % 5, y, -1) if name == "SelfTraining" else y
    meta_estimator.fit(X, y)
    return next(
        getattr(meta_estimator, name)
        for name in ("transform", "predict_proba", "predict")
        if hasattr(meta_estimator, name)
    )(X)


@pytest.mark.parametrize("name", META_CLASSIFIERS)
@pytest.mark.parametrize("estimator_class", CLASSIFIERS)
def test_a_classifier_acts_as_logistic_regression(name, estimator_class):
    rng = np.random.default_rng(0)
    X = rng.normal(size=(300, 4))
    n_classes = 2 if name in ("Chain", "FixedThreshold", "TunedThreshold") else 3
    y = (X * [1, 2, 0.5, 0] + rng.gumbel(size=X.shape))[:, :n_classes].argmax(axis=1)
    skhw_model = estimator_class(tol=1e-10)
    baseline = LogisticRegression(alpha=1e-12, tol=1e-10)
    assert_allclose(
        *(fit_and_apply(name, META_CLASSIFIERS[name](model), X, y) for model in (skhw_model, baseline)), atol=2e-3
    )


@pytest.mark.parametrize("name", META_REGRESSORS)
def test_the_regressor_acts_as_lasso(name):
    X, y = load_diabetes(return_X_y=True)
    skhw_model = CDLasso(2e-7 * len(y), tol=1e-12)
    baseline = Lasso(1e-7, tol=1e-12, max_iter=100_000)
    if name in ("AdaBoost", "RANSAC"):  # these would spend a random draw on seeding Lasso
        baseline = LinearRegression()
    assert_allclose(
        *(fit_and_apply(name, META_REGRESSORS[name](model), X, y) for model in (skhw_model, baseline)), rtol=1e-3
    )


@pytest.mark.parametrize(
    "model",
    [estimator_class(1e-3, l1_ratio=1) for estimator_class in (NewtonLogistic, SoftmaxRegression, SGDLogistic)]
    + [NewtonLogisticCV(lams=[1e-3], l1_ratio=ratio) for ratio in (1, [1])],
    ids=repr,
)
def test_selection_keeps_every_non_zero_of_an_l1_fit(model):
    X, y = load_breast_cancer(return_X_y=True)
    selector = feature_selection.SelectFromModel(model).fit(scale(X), y)
    assert_array_equal(selector.get_support(), selector.estimator_.coef_[0] != 0)
    assert 14 <= selector.get_support().sum() <= 17


@pytest.mark.parametrize("estimator_class", CLASSIFIERS)
@pytest.mark.parametrize("n_rows", [53, 103])
def test_bagging_with_a_class_of_three_rows(estimator_class, n_rows):
    X, y = (part[:n_rows] for part in load_iris(return_X_y=True))
    bag = ensemble.BaggingClassifier(estimator_class(0.01), 40, random_state=0).fit(X, y)
    lacking = [model for model, rows in zip(bag, bag.estimators_samples_, strict=True) if y[-1] not in y[rows]]
    assert lacking and all(y[-1] in model.classes_ and y[-1] not in model.predict(X) for model in lacking)
    assert np.isfinite(bag.decision_function(X)).all()
    assert bag.score(X, y) > 0.95
