"""The three searches against single fits on the same folds."""

import numpy as np
import pandas as pd
import pytest
from adapters import parametrize_storages
from numpy.testing import assert_allclose, assert_array_equal
from oracles import compute_objective, make_correlated_data, make_integer_weights
from pytest import approx
from scipy import sparse
from sklearn import config_context
from sklearn.base import clone
from sklearn.metrics import get_scorer, log_loss, mean_squared_error
from sklearn.model_selection import GridSearchCV, GroupKFold, KFold, ShuffleSplit, StratifiedKFold
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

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

FOLDS = KFold(3, shuffle=True, random_state=0)
GROUPS = np.arange(120) % 7
parametrize_searches = pytest.mark.parametrize(
    ("search", "n_classes", "scoring"),
    [
        (CDLassoCV(5, cv=FOLDS), None, "neg_mean_squared_error"),
        (NewtonLogisticCV(5, cv=FOLDS), 3, "neg_log_loss"),
        (IterationSearchCV(HillClimbLogistic(max_iter=5), cv=FOLDS), 2, "accuracy"),
    ],
    ids=["lasso", "logistic", "iterations"],
)


def get_split_scores(search):
    return np.array([scores for name, scores in search.cv_results_.items() if name.startswith("split")])


@parametrize_storages
@pytest.mark.parametrize("n_targets", [1, 2])
@pytest.mark.parametrize(
    "options",
    [{}, {"l1_ratio": 0.5, "standardize": True, "positive": True}, {"penalty_factor": [0, 1, 2, 1, 1, 3]}],
    ids=str,
)
def test_lasso_folds_scale_lam_by_their_fraction_of_the_weight(to_storage, n_targets, options):
    X, y = make_correlated_data()
    weights = make_integer_weights()
    y = y if n_targets == 1 else np.column_stack([y, X[:, 0] * X[:, 1]])
    search = CDLassoCV(5, cv=FOLDS, tol=1e-11, **options).fit(to_storage(X), y, weights)
    for scores, (train, test) in zip(get_split_scores(search), FOLDS.split(X), strict=True):
        for score, lam in zip(scores, search.cv_results_["lam"], strict=True):
            model = CDLasso(lam * weights[train].sum() / weights.sum(), tol=1e-11, **options)
            predicted = model.fit(X[train], y[train], weights[train]).predict(X[test])
            assert -score == approx(mean_squared_error(y[test], predicted, sample_weight=weights[test]), rel=1e-5)
    assert_allclose(search.coef_, CDLasso(search.lam_, tol=1e-11, **options).fit(X, y, weights).coef_, atol=1e-5)


@parametrize_storages
@pytest.mark.parametrize("n_classes", [2, 3])
@pytest.mark.parametrize(
    "options",
    [{}, {"l1_ratio": 1, "standardize": True}, {"class_weight": "balanced", "penalty_factor": [0, 1, 2, 1, 1, 3]}],
    ids=str,
)
def test_logistic_folds_equal_single_fits(to_storage, n_classes, options):
    X, y = make_correlated_data(n_classes)
    weights = make_integer_weights()
    search = NewtonLogisticCV(4, cv=3, tol=1e-11, **options).fit(to_storage(X), y, weights)
    for scores, (train, test) in zip(get_split_scores(search), StratifiedKFold(3).split(X, y), strict=True):
        for score, lam in zip(scores, search.cv_results_["lam"], strict=True):
            model = NewtonLogistic(lam, tol=1e-11, **options).fit(X[train], y[train], weights[train])
            expected = log_loss(y[test], model.predict_proba(X[test]), sample_weight=weights[test])
            assert -score == approx(expected, rel=1e-4)
    model = NewtonLogistic(search.lam_, tol=1e-11, **options).fit(X, y, weights)
    assert search.objective(X, y, weights) == approx(compute_objective(model, X, y, weights), rel=1e-9)


@pytest.mark.parametrize(("estimator_class", "n_classes"), [(CDLassoCV, None), (NewtonLogisticCV, 2)])
@pytest.mark.parametrize("rule", ["min", "1se"])
def test_rules(estimator_class, n_classes, rule):
    X, y = make_correlated_data(n_classes, n_features=20)
    search = estimator_class(30, rule=rule, l1_ratio=1).fit(X, y)
    table = pd.DataFrame(search.cv_results_)
    scores = pd.DataFrame(get_split_scores(search))
    assert_allclose(table.mean_test_score, scores.mean())
    assert_allclose(table.std_test_score, scores.std(ddof=0))
    assert_allclose(table.sem_test_score, scores.sem())
    best = table.loc[table.mean_test_score.idxmax()]
    within = table.lam[table.mean_test_score >= best.mean_test_score - best.sem_test_score]
    assert search.lam_min_ == best.lam < within.max() == search.lam_1se_
    assert search.lam_ == getattr(search, f"lam_{rule}_")
    assert search.history_["objective"][-1] == approx(compute_objective(search, X, y))


@pytest.mark.parametrize("scoring", ["roc_auc", "f1_macro", lambda model, X, y: -np.abs(model.coef_).sum()])
def test_any_scorer_agrees_with_grid_search(scoring):
    X, y = make_correlated_data(2)
    X = pd.DataFrame(X, columns=list("abcdef"))
    y = np.array(["no", "yes"])[y]
    lams = [0.01, 1, 0.1]
    search = NewtonLogisticCV(lams, cv=FOLDS, scoring=scoring, tol=1e-11).fit(X, y)
    grid = GridSearchCV(NewtonLogistic(tol=1e-11), {"lam": lams}, cv=FOLDS, scoring=scoring).fit(X, y)
    assert_allclose(get_split_scores(search), get_split_scores(grid), rtol=1e-4)
    assert search.lam_ == grid.best_params_["lam"]


@pytest.mark.parametrize(
    ("model", "n_classes"),
    [
        (HillClimbLogistic(step_size=0.3), 2),
        (HillClimbLogistic(average=True, class_weight="balanced"), 3),
        (SGDLogistic(step_size=0.1, batch_size=8, average=True, record_every=3, random_state=0), 2),
        (SGDLogistic(random_state=0), 3),
        (SoftmaxRegression(0.01, l1_ratio=0.5), 3),
        (SoftmaxRegression(solver="gd", step_size=0.3), 2),
        (SoftmaxRegression(solver="sgd", random_state=0), 3),
    ],
    ids=repr,
)
@pytest.mark.parametrize(("scoring", "to_storage"), [(None, np.asarray), ("neg_log_loss", sparse.csr_array)])
def test_iteration_search_agrees_with_grid_search(model, n_classes, scoring, to_storage):
    X, y = make_correlated_data(n_classes)
    X = to_storage(X)
    model = clone(model).set_params(max_iter=5)
    search = IterationSearchCV(model, cv=FOLDS, scoring=scoring).fit(X, y)
    grid = GridSearchCV(clone(model).set_params(tol=None), {"max_iter": range(6)}, cv=FOLDS, scoring=scoring).fit(X, y)
    assert_array_equal(search.cv_results_["max_iter"], range(6))
    assert_allclose(get_split_scores(search), get_split_scores(grid), rtol=1e-9)
    assert search.best_score_ == approx(grid.best_score_)
    tied = np.flatnonzero(np.isclose(grid.cv_results_["mean_test_score"], grid.best_score_, 1e-10, 0))
    by_loss = clone(grid).set_params(scoring="neg_log_loss").fit(X, y).cv_results_["mean_test_score"][tied]
    assert search.best_iter_ == tied[np.isclose(by_loss, by_loss.max(), 1e-10, 0).argmax()]
    refit = clone(model).set_params(max_iter=search.best_iter_, tol=None).fit(X, y)
    assert_allclose(search.predict_proba(X), refit.predict_proba(X))


def test_iteration_search_goes_at_the_end_of_a_pipeline():
    X, y = make_correlated_data(2)
    assert make_pipeline(StandardScaler(), IterationSearchCV(HillClimbLogistic(max_iter=9))).fit(X, y).score(X, y) > 0.6
    with pytest.raises(TypeError, match="last step"):
        IterationSearchCV(make_pipeline(StandardScaler(), HillClimbLogistic())).fit(X, y)


@parametrize_searches
@pytest.mark.parametrize("routing", [False, True])
@pytest.mark.parametrize("has_scorer", [False, True])
def test_groups_and_weights_equal_explicit_folds_of_repeated_rows(search, n_classes, scoring, routing, has_scorer):
    X, y = make_correlated_data(n_classes)
    weights = make_integer_weights()
    splitter = GroupKFold(3)
    rows = np.arange(len(y)).repeat(weights)
    folds = [[np.flatnonzero(np.isin(rows, part)) for part in fold] for fold in splitter.split(X, y, GROUPS)]
    repeated = clone(search).set_params(cv=folds).fit(X[rows], y[rows])
    with config_context(enable_metadata_routing=routing):
        scorer = get_scorer(scoring).set_score_request(sample_weight=True) if routing else scoring
        search = clone(search).set_params(cv=splitter, scoring=scorer if has_scorer else None)
        search.fit(X, y, sample_weight=weights, groups=GROUPS)
    assert_allclose(get_split_scores(search), get_split_scores(repeated), rtol=1e-4)


@parametrize_searches
def test_metadata_reaches_a_search_inside_a_pipeline(search, n_classes, scoring):
    X, y = make_correlated_data(n_classes)
    search = clone(search).set_params(cv=GroupKFold(3))
    standalone = clone(search).fit(X, y, make_integer_weights(), groups=GROUPS)
    with config_context(enable_metadata_routing=True):
        pipeline = make_pipeline(search.set_fit_request(sample_weight=True))
        pipeline.fit(X, y, sample_weight=make_integer_weights(), groups=GROUPS)
    assert_allclose(get_split_scores(search), get_split_scores(standalone))


@parametrize_searches
def test_a_scorer_can_decline_the_weights(search, n_classes, scoring):
    X, y = make_correlated_data(n_classes)
    with config_context(enable_metadata_routing=True):
        unweighted_scorer = get_scorer(scoring).set_score_request(sample_weight=False)
        search = clone(search).set_params(scoring=unweighted_scorer).fit(X, y, sample_weight=make_integer_weights())
    unweighted = clone(search).set_params(scoring=lambda model, X, y, **_: get_scorer(scoring)(model, X, y))
    with pytest.warns(UserWarning, match="does not support sample_weight"):
        unweighted.fit(X, y, make_integer_weights())
    assert_allclose(get_split_scores(search), get_split_scores(unweighted))


@parametrize_searches
def test_jobs_do_not_change_the_result(search, n_classes, scoring):
    serial, parallel = (
        clone(search).set_params(n_jobs=n_jobs).fit(*make_correlated_data(n_classes)) for n_jobs in (None, 2)
    )
    assert_allclose(get_split_scores(parallel), get_split_scores(serial), rtol=1e-12)


@parametrize_searches
def test_a_single_hold_out(search, n_classes, scoring):
    search = (
        clone(search)
        .set_params(cv=ShuffleSplit(1, test_size=0.3, random_state=0))
        .fit(*make_correlated_data(n_classes))
    )
    assert_array_equal(get_split_scores(search), [search.cv_results_["mean_test_score"]])
    assert_array_equal(search.cv_results_["sem_test_score"], 0)


@parametrize_searches
def test_progress_bar_counts_the_folds(search, n_classes, scoring, capsys):
    options = {"lams": [1, 0.1]} if hasattr(search, "lams") else {}
    clone(search).set_params(verbose=True, **options).fit(*make_correlated_data(n_classes))
    assert "3/3" in capsys.readouterr().err


@parametrize_searches
def test_invalid_arguments_are_named(search, n_classes, scoring):
    X, y = make_correlated_data(n_classes)
    with pytest.raises(TypeError, match="grops"):
        clone(search).fit(X, y, grops=GROUPS)
    with pytest.raises(ValueError, match="groups"):
        clone(search).set_params(cv=GroupKFold(3)).fit(X, y)
    with pytest.raises(TypeError, match="scoring"):
        clone(search).set_params(scoring=[scoring]).fit(X, y)
