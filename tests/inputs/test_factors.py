"""A table with factors gives the model of its one-hot matrix."""

import pickle
import warnings

import dask.dataframe as dd
import numpy as np
import pandas as pd
import pytest
import statsmodels.formula.api as smf
from adapters import (
    ALL_ESTIMATORS_AND_PATHS,
    ESTIMATORS,
    EXACT_NEWTON,
    HILL_CLIMB,
    ITERATION_SEARCH,
    LASSO,
    LASSO_CV,
    LASSO_PATH,
    LOGISTIC_CV,
    LOGISTIC_PATH,
    NEWTON,
    ONE_HOT,
    SGD,
    SOFTMAX,
    STOCHASTIC,
    TEXTBOOK_LASSO,
    make_targets,
    parametrize_estimators,
)
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse
from sklearn.base import clone
from sklearn.compose import make_column_transformer
from sklearn.feature_selection import RFE, SelectFromModel
from sklearn.model_selection import GridSearchCV, KFold
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import OneHotEncoder

import skhw
from skhw import plotting
from skhw._matrices import as_matrix
from skhw._validation.features import learn_features
from skhw.metrics import top_features

LEVELS = {"shop": ["west", "east", "north"], "zip": [30, 10, 20, 40], "word": ["a", "b", "c", None]}
NAMES = ["shop=west", "shop=east", "shop=north", "age", "zip=30", "zip=10", "zip=20", "zip=40", "size"]
NAMES += ["word=a", "word=b", "word=c", "word=<missing>"]


def draw_frame(rng, n_rows, levels=LEVELS):
    """Declared categories of text and of numbers, and plain text with missing values, among numeric columns."""
    shop, zips, word = ([values[k] for k in rng.permutation(n_rows) % len(values)] for values in levels.values())
    return pd.DataFrame(
        {
            "shop": pd.Categorical(shop, levels["shop"]),
            "age": rng.normal(size=n_rows) + 2,
            "zip": pd.Categorical(zips, levels["zip"]),
            "size": rng.integers(3, size=n_rows),
            "word": word,
        }
    )


def encode_one_hot(frame, without_first=(), levels=LEVELS):
    columns = []
    for name, column in frame.items():
        masks = [column.isna() if level is None else column == level for level in levels.get(name, [])]
        columns += [0 * masks[0], *masks[1:]] if name in without_first else masks or [column]
    return np.array(columns, dtype=float).T


def make_factor_dataset(adapter, seed=0, n_rows=240, n_classes=2, levels=LEVELS):
    rng = np.random.default_rng(seed)
    frame = draw_frame(rng, n_rows, levels)
    return frame, make_targets(adapter, encode_one_hot(frame, levels=levels)[:, 1:], rng, n_classes)


def predict_raw(fit, X):
    model = fit.result
    if not hasattr(model, "predict"):
        return X @ np.atleast_2d(fit.coef).T + fit.intercept
    return getattr(model, "decision_function", model.predict)(X).reshape(len(X), -1)


def assert_same_factor_model(model, expected, frame, atol):
    """`expected` has a coefficient for every level. Without a penalty, `model` subtracts each factor's first."""
    theta = np.append(expected.coef_, expected.intercept_)
    names = list(model.coef_names_)
    for name in frame.columns.intersection([] if model.lam else LEVELS):
        columns = [index for index, feature in enumerate(names) if feature.startswith(f"{name}=")]
        theta[-1] += theta[columns[0]]
        theta[columns] -= theta[columns[0]]
    assert_allclose(np.append(model.coef_, model.intercept_), theta, atol=atol)


@parametrize_estimators(ALL_ESTIMATORS_AND_PATHS)
@settings(max_examples=12)
@given(seed=st.integers(0, 10**6), flags=st.tuples(*[st.booleans()] * 5))
def test_the_same_predictions_as_the_one_hot_matrix(adapter, seed, flags):
    is_weighted, standardize, is_penalised, has_l1, is_multiclass = flags
    rng = np.random.default_rng(seed)
    frame, y = make_factor_dataset(adapter, seed, n_classes=2 + is_multiclass)
    weights = rng.integers(0, 4, len(y)) / 2 if is_weighted else None
    options = {
        "lam": 0.01 * (is_penalised or adapter.accepts_parameter("lams")),
        "max_iter": 30 if adapter in STOCHASTIC else 9999,
    }
    options["lam"] *= len(y) if adapter.is_regression else 1
    options |= {"max_iter": 5} if adapter is ITERATION_SEARCH else {"tol": None if adapter in STOCHASTIC else 1e-13}
    options |= {
        name: on
        for name, on in [("standardize", standardize), ("l1_ratio", 0.5 * has_l1 * bool(options["lam"]))]
        if adapter.accepts_parameter(name)
    }
    fit = adapter.fit(frame, y, weights, **options)
    X = encode_one_hot(frame)
    dropped = () if options["lam"] else LEVELS
    expected = adapter.fit(encode_one_hot(frame, dropped), y, weights, **options)
    is_stopped_early = adapter in STOCHASTIC or adapter is ITERATION_SEARCH
    if dropped and is_stopped_early:  # the iterates are those of the matrix without each factor's heaviest level
        for name, levels in LEVELS.items():
            columns = [index for index, feature in enumerate(NAMES) if feature.startswith(f"{name}=")]
            totals = (np.ones(len(y)) if weights is None else weights) @ X[:, columns]
            X[:, columns[min(range(len(levels)), key=lambda k: (-totals[k], repr(levels[k])))]] = 0
        if adapter is ITERATION_SEARCH:  # each fold has its own heaviest level
            adapter = HILL_CLIMB
            options |= {"max_iter": fit.result.best_iter_, "tol": None}
        expected = adapter.fit(X, y, weights, **options)
        assert_allclose(predict_raw(fit, frame), predict_raw(expected, X), atol=1e-4)
        return
    assert_allclose(fit.theta, expected.theta, atol=3e-5)
    if adapter.is_estimator:
        new = draw_frame(
            rng, 30, {"shop": ["south", "north", "east", "west"], "zip": [40, 20, 10], "word": ["c", None]}
        )
        new_X = encode_one_hot(new)
        if dropped:  # an unseen level is the weighted mean of the others
            new_X[new.shop == "south", :3] = np.average(X[:, :3], axis=0, weights=weights)
        with pytest.warns(UserWarning, match="'shop' has levels not seen in training.*'south'"):
            assert_allclose(predict_raw(fit, new), predict_raw(expected, new_X), atol=1e-4)


@pytest.mark.parametrize(
    "model",
    [
        skhw.HillClimbLogistic(step_size=0.3),
        skhw.SGDLogistic(step_size=0.3, random_state=0, average=True),
        skhw.SoftmaxRegression(solver="sgd", step_size=0.1, random_state=0),
        skhw.CDLasso(accelerate=False),
        skhw.NewtonLogistic(solver="exact"),
    ],
    ids=repr,
)
@pytest.mark.parametrize("lam", [0, 0.01])
def test_textbook_iterates_are_those_of_the_matrix(model, lam):
    frame, y = make_factor_dataset(NEWTON)
    model = clone(model).set_params(lam=lam, max_iter=2, tol=None)
    expected = clone(model).fit(encode_one_hot(frame), y)
    assert_same_factor_model(model.fit(frame, y), expected, frame, 1e-11)


@given(seed=st.integers(0, 10**6), n_rows=st.sampled_from([1, 9, 300]), names=st.permutations([*LEVELS, "age", "size"]))
def test_a_mixed_type_matrix_equals_its_dense_matrix(seed, n_rows, names):
    rng = np.random.default_rng(seed)
    frame = draw_frame(rng, 300)[[name for k, name in enumerate(names) if name == "zip" or k < seed % 6]]
    mixed_type = learn_features(frame)[0].select_rows(slice(n_rows))
    dense = as_matrix(encode_one_hot(frame)[:n_rows])
    width = dense.shape[1]
    weights = rng.random(n_rows)
    centre = rng.normal(size=width)
    columns = rng.permutation(width)[: rng.integers(1, 9)]
    coefs = rng.normal(size=(1 + seed % 3, width))
    residuals = rng.random((n_rows, 1 + seed % 3))
    first = seed % 2
    for operation in (
        lambda X: X.to_array(),
        lambda X: X.get_row(0),
        lambda X: X.multiply(coefs),
        lambda X: X.multiply_transposed(residuals),
        lambda X: X.compute_gram(weights, centre, columns, first * len(columns) // 2),
        lambda X: np.hstack(X.compute_power_sums(weights, centre, bool(first))),
        lambda X: X.select_columns(columns).compute_gram(weights, centre[columns], np.arange(len(columns))),
        lambda X: X.select_rows(np.array([0, 0])).to_array(),
        lambda X: X.shift_columns(centre).to_array(),
        lambda X: X.map_values(lambda values: 1.0 * (values < 0)).multiply_transposed(residuals),
        lambda X: X.transpose().to_array(),
    ):
        assert_allclose(operation(mixed_type), operation(dense), atol=1e-10)


MANY_LEVELS = LEVELS | {"zip": list(range(150))}


@parametrize_estimators([NEWTON, EXACT_NEWTON, HILL_CLIMB, SGD, ONE_HOT, SOFTMAX, LASSO, LOGISTIC_PATH])
@pytest.mark.parametrize("lam", [0, 1e-5])
@pytest.mark.parametrize("fit_intercept", [True, False])
def test_a_factor_of_many_levels(adapter, lam, fit_intercept):
    frame, y = make_factor_dataset(adapter, n_rows=6000, n_classes=2 + (adapter is ONE_HOT), levels=MANY_LEVELS)
    frame.loc[:3300, "zip"] = np.where(np.arange(3301) % 20, 7, frame.zip[:3301])  # most rows have one level
    frame["region"] = pd.Categorical(frame.zip.astype(int) // 50)  # and this one is dependent
    X = encode_one_hot(frame, levels=MANY_LEVELS | {"region": [0, 1, 2]})
    fit = adapter.assert_optimal(X, y, stored=frame, lam=lam, fit_intercept=fit_intercept)
    assert not adapter.is_estimator or adapter is SGD or fit.result.gap_is_bound_


def test_the_gap_is_a_bound_beyond_the_matrix_size_limit():
    levels = LEVELS | {"zip": list(range(70_000))}
    frame = draw_frame(np.random.default_rng(0), 200_000, levels)
    y = np.random.default_rng(1).logistic(size=len(frame)) < frame.age - 2 + frame.zip.astype(int) % 3
    model = skhw.NewtonLogistic(1e-7, penalty_factor={"age": 0}, tol=1e-12).fit(frame, y)
    X = OneHotEncoder().fit_transform(frame[["zip"]])
    assert model.gap_is_bound_ and model.gap_ <= 1e-12
    negative_gradient = (y - model.predict_proba(frame)[:, 1]).to_numpy() @ X / len(y)
    assert_allclose(negative_gradient, 2e-7 * model.coef_[0, 4:70_004], atol=1e-8)


def test_levels_that_separate_are_named():
    frame, y = make_factor_dataset(NEWTON, n_rows=6000, levels=MANY_LEVELS)
    y[frame.zip == 5] = 1
    y[frame.zip == 9] = 0
    with pytest.warns(skhw.SeparationWarning, match="columns 'zip=5', 'zip=9', so"):
        model = skhw.NewtonLogistic().fit(frame, y)
    with pytest.warns(skhw.SeparationWarning):
        errors = model.summary().std_err
    is_other_level = ~frame.zip.isin([5, 9])
    expected = skhw.NewtonLogistic().fit(frame[is_other_level], y[is_other_level]).summary().std_err
    assert_allclose(errors.dropna(), expected.dropna(), rtol=1e-4)


@parametrize_estimators(ESTIMATORS[:-1])
def test_names_and_counts(adapter):
    model = adapter.fit(*make_factor_dataset(adapter), lam=2).result
    assert (list(model.coef_names_), model.coef_.shape[-1]) == (NAMES, 13)
    assert (list(model.feature_names_in_), model.n_features_in_) == (["shop", "age", "zip", "size", "word"], 5)
    assert_array_equal(
        pickle.loads(pickle.dumps(model)).predict(make_factor_dataset(adapter)[0]),
        model.predict(make_factor_dataset(adapter)[0]),
    )
    assert list(model.fit(np.eye(2)[[0, 1] * 10], [0, 0, 1, 1] * 5).coef_names_) == ["x0", "x1"]


@parametrize_estimators([LASSO, NEWTON, SOFTMAX, LASSO_PATH, LOGISTIC_CV])
def test_an_unpenalised_factor_has_a_reference(adapter):
    frame, y = make_factor_dataset(adapter)
    fit = adapter.fit(frame, y, lam=0.01, l1_ratio=0, penalty_factor={"zip": 0, "word": np.inf})
    assert [name for name, w in zip(NAMES, fit.coef.ravel(), strict=True) if not w] == ["zip=30", *NAMES[-4:]]
    assert_array_equal(adapter.fit(frame, y, lam=0.01, l1_ratio=0, penalty_factor=[1, 1, 0, 1, np.inf]).coef, fit.coef)


def test_the_reference_is_a_level_with_weight():
    frame, y = make_factor_dataset(NEWTON)
    is_kept = (frame.shop != "west").to_numpy()
    dropped = skhw.NewtonLogistic().fit(frame[is_kept], y[is_kept])
    weighted = skhw.NewtonLogistic().fit(frame, y, is_kept)
    assert "shop=west" not in dropped.coef_names_
    assert_allclose(weighted.coef_[0, weighted.coef_names_ != "shop=west"], dropped.coef_[0], atol=1e-7)


def test_the_summary_is_that_of_a_formula():
    frame, y = make_factor_dataset(NEWTON)
    formula = smf.logit("y ~ shop + age + zip + size + word", frame.assign(y=y).fillna({"word": "z"})).fit(disp=0)
    table = skhw.NewtonLogistic().fit(frame, y).summary()
    assert list(table.index) == ["intercept", *NAMES]
    assert list(table.index[table.std_err.isna()]) == ["shop=west", "zip=30", "word=a"]
    assert_allclose(np.sort(table.std_err.dropna()), np.sort(formula.bse), rtol=1e-6)


@pytest.mark.parametrize("step_size", ["auto", 0.1])
@pytest.mark.parametrize("lam", [0, 1e-3])
def test_a_stream_takes_its_levels_from_the_dtypes(step_size, lam):
    frame, y = make_factor_dataset(SGD)
    frame = frame.drop(columns="word")
    model, expected = (skhw.SGDLogistic(lam, step_size=step_size, random_state=0) for _ in range(2))
    for rows in np.split(np.arange(len(y)), [1, 3, 100]):
        batch = frame.iloc[rows]
        later = batch.assign(shop=batch.shop.astype(str), zip=batch.zip.cat.reorder_categories([10, 20, 30, 40]))
        model.partial_fit(later if rows[0] else batch, y[rows], classes=[0, 1])
        expected.partial_fit(encode_one_hot(batch), y[rows], classes=[0, 1])
    assert list(model.coef_names_) == NAMES[:9]
    assert_same_factor_model(model, expected, frame, 1e-10)
    with pytest.warns(UserWarning, match="'south'"):
        model.partial_fit(frame.assign(shop="south"), y)


def test_a_stream_after_a_fit_keeps_the_reference():
    frame, y = make_factor_dataset(SGD)
    model = skhw.SGDLogistic(random_state=0).fit(frame, y).partial_fit(frame, y)
    assert list(model.coef_names_[model.coef_[0] == 0]) == ["shop=west", "zip=30", "word=a"]


@pytest.mark.parametrize(("adapter", "plain"), [(LASSO_CV, None), (LOGISTIC_CV, skhw.NewtonLogistic())], ids=repr)
def test_own_folds_do_not_warn_of_a_level_that_they_lack(adapter, plain):
    frame, y = make_factor_dataset(adapter)
    frame.loc[0, "word"] = "rare"
    scoring = "r2" if adapter.is_regression else "neg_log_loss"
    search = adapter.make_estimator(lams=[0.1, 0.01], scoring=scoring, cv=KFold(3), tol=1e-12).fit(frame, y)
    if plain:
        with warnings.catch_warnings(action="ignore"):
            grid = GridSearchCV(plain, {"lam": [0.1, 0.01]}, scoring=scoring, cv=KFold(3)).fit(frame, y)
        assert_allclose(search.cv_results_["mean_test_score"], grid.cv_results_["mean_test_score"], atol=1e-4)
    assert "word=rare" in search.coef_names_


@parametrize_estimators([LASSO, NEWTON, SOFTMAX, HILL_CLIMB, LASSO_PATH, LOGISTIC_PATH])
@pytest.mark.parametrize("levels", [LEVELS, MANY_LEVELS], ids=["few", "many"])
def test_dask_frames_with_known_categories(adapter, levels):
    frame, y = make_factor_dataset(adapter, n_rows=900, levels=levels)
    frame = frame.assign(word=pd.Categorical(frame.word, ["unused", "a", "b", "c"]), y=y).sort_values("shop")
    frame = frame.reset_index(drop=True)
    options = {"lam": 0.01, "tol": 1e-12}
    remote = dd.from_pandas(frame, npartitions=4)
    expected = adapter.fit(frame.drop(columns="y"), frame.y, **options)
    fit = adapter.fit(remote.drop(columns="y"), remote.y, **options)
    # Under an L1 penalty, the intercept can trade against all of an even number of levels at no cost.
    features = np.column_stack([as_matrix(learn_features(frame.drop(columns="y"))[0]).to_array(), np.ones(len(y))])
    assert_allclose(features @ fit.theta.T, features @ expected.theta.T, atol=1e-4)
    assert_allclose(np.abs(fit.coef).sum(), np.abs(expected.coef).sum(), rtol=1e-5)
    if not adapter.is_regression:
        assert_allclose(fit.theta, expected.theta, atol=1e-4)
    if adapter.is_estimator:
        assert_array_equal(fit.result.coef_names_, expected.result.coef_names_)
        assert_allclose(
            expected.result.predict(remote.drop(columns="y")), expected.result.predict(frame.drop(columns="y"))
        )
        assert fit.result.score(remote.drop(columns="y"), remote.y) == pytest.approx(
            fit.result.score(frame.drop(columns="y"), frame.y)
        )


def test_dask_frames_in_a_summary_and_a_stream():
    frame, y = make_factor_dataset(NEWTON)
    frame = frame.astype({"word": "category"})
    X = dd.from_pandas(frame, npartitions=3)
    labels = dd.from_pandas(pd.Series(y), npartitions=3)
    pd.testing.assert_frame_equal(
        skhw.NewtonLogistic().fit(X, labels).summary(), skhw.NewtonLogistic().fit(frame, y).summary()
    )
    assert list(skhw.SGDLogistic().partial_fit(X, labels, classes=[0, 1]).coef_names_) == NAMES
    assert skhw.SGDLogistic(0.01, random_state=0).fit(X, labels).gap_ <= 1e-3


@pytest.mark.parametrize("unknown", [lambda column: column.cat.as_unknown(), lambda column: column.astype("string")])
def test_dask_frames_with_unknown_categories(unknown):
    frame, y = make_factor_dataset(NEWTON)
    X = dd.from_pandas(frame.drop(columns="word"), npartitions=1)
    with pytest.raises(TypeError, match=r"'shop'.*categorize"):
        skhw.NewtonLogistic().fit(X.assign(shop=unknown(X.shop)), y)


def test_plots_and_rankings_name_the_levels():
    frame, y = make_factor_dataset(LASSO)
    axes = plotting._display.plt.Figure().subplots(3)
    model = skhw.CDLasso(1, standardize=True).fit(frame, y)
    expected = pd.Series(model.coef_ * encode_one_hot(frame).std(axis=0), NAMES)
    for weights in top_features(model, k=2), plotting.TopFeaturesDisplay.from_estimator(model, k=2, ax=axes[0]).weights:
        assert_allclose(weights, expected[weights.index])
        assert weights.index[0] == expected.idxmax()
    assert set() < set(plotting.CoefficientPathDisplay.from_estimator(model, frame, y, ax=axes[1]).names) <= set(NAMES)
    path = skhw.lasso_path(frame, y, lams=5)
    assert list(path.coef_names) == NAMES
    assert set() < set(plotting.CoefficientPathDisplay.from_path(path, ax=axes[1]).names) <= set(NAMES)
    display = plotting.PathErrorDisplay.from_path(path, frame, y, frame[:2].astype({"shop": str}), y[:2], ax=axes[2])
    residuals = encode_one_hot(frame[:2]) @ path.coefs.T + path.intercepts - y[:2, None]
    assert_allclose(display.errors["Validation"], np.mean(residuals**2, axis=0))


def compute_column_importances(model):
    columns = [name.partition("=")[0] for name in model.coef_names_]
    return pd.Series(np.abs(model.coef_).reshape(-1, len(columns)).max(axis=0)).groupby(columns, sort=False).max()


def test_selecting_whole_columns():
    frame, _ = make_factor_dataset(LASSO)
    y = 3.0 * (frame.zip == 20) + frame.age
    for name in frame.columns[frame.isna().any()]:  # scikit-learn's selectors refuse missing values themselves
        frame[name] = frame[name].astype(object).fillna("unknown")
    selector = SelectFromModel(skhw.CDLasso(10), importance_getter=compute_column_importances).set_output(
        transform="pandas"
    )
    model = make_pipeline(selector, skhw.CDLasso(0)).fit(frame, y)
    assert list(model[-1].coef_names_) == ["age", *NAMES[4:8]]
    assert_allclose(model.predict(frame), y, atol=1e-6)


def test_eliminating_single_levels():
    frame, _ = make_factor_dataset(LASSO)
    y = 3.0 * (frame.zip == 20) + frame.age
    encoder = make_column_transformer(
        (OneHotEncoder(), list(LEVELS)), remainder="passthrough", verbose_feature_names_out=False
    )
    model = make_pipeline(encoder, RFE(skhw.CDLasso(1), n_features_to_select=2)).fit(frame, y)
    assert list(model.get_feature_names_out()) == ["zip_20", "age"]


@parametrize_estimators([LASSO, TEXTBOOK_LASSO, NEWTON])
def test_factors_beside_sparse_columns(adapter):
    frame, y = make_factor_dataset(adapter)
    dummies = sparse.random_array((len(y), 30), density=0.05, rng=0).toarray()
    dense = pd.concat([pd.DataFrame(dummies).add_prefix("d"), frame], axis=1)
    stored = dense.astype({f"d{j}": pd.SparseDtype(float, 0) for j in range(30)})
    assert sparse.issparse(learn_features(stored)[0])
    fit, expected = (adapter.fit(X, y, lam=0.1, tol=1e-12, max_iter=9999) for X in (stored, dense))
    assert_allclose(predict_raw(fit, stored), predict_raw(expected, dense), atol=1e-4)


@pytest.mark.parametrize("lam", [0, 1e-7])
def test_a_level_that_has_nearly_all_the_weight(lam):
    rng = np.random.default_rng(0)
    codes = np.arange(640) % 64
    y = 1 * (np.arange(640) // 64 < rng.integers(1, 10, 64)[codes])
    weights = np.where(codes == 5, 1e6, 1)
    frame = pd.DataFrame({"shop": pd.Categorical(codes)})
    dummies = np.eye(64)[codes]
    actual, expected = (skhw.NewtonLogistic(lam, tol=1e-10).fit(X, y, weights) for X in (frame, dummies))
    assert actual.gap_is_bound_
    assert_allclose(actual.predict_proba(frame), expected.predict_proba(dummies), atol=1e-3)
