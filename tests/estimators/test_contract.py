"""scikit-learn's estimator contract."""

import pytest
from sklearn.base import clone
from sklearn.utils.estimator_checks import (
    check_class_weight_classifiers,
    check_dataframe_column_names_consistency,
    check_estimator,
)

from skhw import (
    CDLasso,
    CDLassoCV,
    HillClimbLogistic,
    IterationSearchCV,
    NewtonLogistic,
    NewtonLogisticCV,
    SGDLogistic,
    SoftmaxRegression,
)

# Much of the checks' own data is separable.
ignore_fit_warnings = pytest.mark.filterwarnings(
    "ignore::skhw.SeparationWarning",
    "ignore::sklearn.exceptions.ConvergenceWarning",
)
pytestmark = [ignore_fit_warnings, pytest.mark.usefixtures("present_devices_only")]

DEFAULTS = [
    CDLasso(),
    HillClimbLogistic(),
    NewtonLogistic(),
    SGDLogistic(),
    SoftmaxRegression(),
    CDLassoCV(),
    NewtonLogisticCV(),
    IterationSearchCV(HillClimbLogistic(max_iter=20)),
]
FIXED_STEPS = [HillClimbLogistic(), SGDLogistic(), SoftmaxRegression(solver="gd")]
OTHER_MODES = [
    CDLasso(accelerate=False),
    CDLasso(l1_ratio=0.5, standardize=True, positive=True),
    HillClimbLogistic(lam=0.01, average=True, max_iter=30),
    NewtonLogistic(solver="exact"),
    NewtonLogistic(firth=True),
    NewtonLogistic(lam=0.01, l1_ratio=0.5, standardize=True),
    SGDLogistic(lam=0.01, average=True, max_iter=30),
    SoftmaxRegression(loss="squared_error"),
    SoftmaxRegression(lam=0.01, l1_ratio=0.5),
    SoftmaxRegression(solver="sgd", max_iter=30),
    CDLassoCV(lams=10, cv=3, rule="1se", scoring="neg_mean_absolute_error"),
    NewtonLogisticCV(lams=4, cv=3, l1_ratio=0.5),
    IterationSearchCV(SoftmaxRegression(solver="gd", max_iter=10), cv=3),
]


def collect_failed_checks(estimator):
    results = check_estimator(estimator, on_fail=None, on_skip=None)
    assert sum(result["status"] == "passed" for result in results) > 50
    return {result["check_name"]: result["exception"] for result in results if result["status"] == "failed"}


@pytest.mark.parametrize("estimator", DEFAULTS + OTHER_MODES, ids=repr)
def test_every_check_passes(estimator):
    failed = collect_failed_checks(estimator)
    assert not failed, "\n".join(f"{name}: {error!r}" for name, error in failed.items())


@pytest.mark.parametrize("estimator", FIXED_STEPS, ids=repr)
def test_every_check_passes_with_a_fixed_step_that_suits_its_data(estimator):
    """Features near 100 need a small step_size, and the check of class weights a larger one to move the intercept."""
    estimator = clone(estimator).set_params(max_iter=100)
    assert set(collect_failed_checks(estimator.set_params(step_size=1e-4))) <= {"check_class_weight_classifiers"}
    check_class_weight_classifiers(type(estimator).__name__, estimator.set_params(step_size=0.01))


def test_small_batches_fail_only_the_equivalence_of_weights_and_repeats():
    """That holds in expectation, as test_textbook.py shows."""
    failed = collect_failed_checks(SGDLogistic(batch_size=4, max_iter=30))
    assert all(name.startswith("check_sample_weight_equivalence") for name in failed), failed


@pytest.mark.parametrize("estimator", DEFAULTS, ids=repr)
def test_column_names_are_checked(estimator):
    check_dataframe_column_names_consistency(type(estimator).__name__, estimator)
