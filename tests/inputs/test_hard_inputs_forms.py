"""The same data in other containers gives the same model, and invalid data an error that names the cause."""

import pickle
import warnings

import numpy as np
import pandas as pd
import pytest
from adapters import (
    ALL_ESTIMATORS_AND_PATHS,
    CLASSIFIERS,
    ESTIMATORS,
    HILL_CLIMB,
    ITERATION_SEARCH,
    LASSO,
    LASSO_CV,
    LOGISTIC_CV,
    REGRESSORS,
    SEARCHES,
    SGD,
    SOFTMAX_GD,
    SOFTMAX_SGD,
    EstimatorAdapter,
    assert_same_coefficients,
    make_dataset,
    make_targets,
    parametrize_estimators,
)
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse

import skhw

TEXTBOOK = [
    EstimatorAdapter(adapter.factory, adapter.defaults | {"step_size": 0.01, "max_iter": 5, "tol": None})
    for adapter in (HILL_CLIMB, SGD, SOFTMAX_GD, SOFTMAX_SGD)
]
VALIDATING = [adapter for adapter in ESTIMATORS + TEXTBOOK if adapter not in SEARCHES]


@parametrize_estimators(CLASSIFIERS)
def test_one_class(adapter):
    X, y = make_dataset(adapter)
    with pytest.raises(ValueError, match=r"y needs two classes.*one class"):
        adapter.fit(X, np.ones(100))
    if adapter.is_estimator:
        assert adapter.fit(X, y, y).result.predict(X).all()
    else:
        with pytest.raises(ValueError, match=r"y needs two classes.*one class"):
            adapter.fit(X, y, y)


@parametrize_estimators(CLASSIFIERS)
def test_continuous_and_missing_labels(adapter):
    X, y = make_dataset(adapter)
    with pytest.raises(ValueError, match="continuous"):
        adapter.fit(X, X[:, 0])
    for labels in (pd.array([None, *y[1:]], "Int64"), pd.Categorical([None, *y[1:]]), [None, *y[1:].astype(str)]):
        with pytest.raises(ValueError, match=r"y contains .*missing"):
            adapter.fit(X, labels)


@parametrize_estimators(CLASSIFIERS)
def test_nan_in_a_list_of_text_labels_is_no_class(adapter):
    X, y = make_dataset(adapter)
    with pytest.raises(ValueError, match=r"y contains .*missing"):
        adapter.fit(X, [np.nan] * 10 + ["ab"[label] for label in y[10:]], lam=0.1)


@parametrize_estimators(ALL_ESTIMATORS_AND_PATHS + TEXTBOOK)
@pytest.mark.parametrize("value", [np.nan, np.inf, -np.inf])
def test_nan_and_infinity(adapter, value):
    X, y = make_dataset(adapter)
    corrupted_X = X.copy()
    corrupted_column = np.append(y[1:], value)
    corrupted_X[-1, -1] = value
    for arguments, name in [
        ((corrupted_X, y), "X"),
        ((sparse.csr_array(corrupted_X), y), "X"),
        ((corrupted_X.astype(np.float32), y), "X"),
        ((corrupted_X, y, np.append(np.ones(99), 0)), "X"),
        ((X, corrupted_column), "y"),
        ((X, y, np.append(np.ones(99), value)), "sample_weight"),
    ]:
        with pytest.raises(ValueError, match=rf"\b{name} contains .*(NaN|infinity|negative)"):
            adapter.fit(*arguments)


@parametrize_estimators(ESTIMATORS)
@pytest.mark.parametrize("to_storage", [np.asarray, sparse.csr_array])
def test_nan_at_predict_in_a_column_without_weight(adapter, to_storage):
    X, y = make_dataset(adapter)
    X[:, 0] = 0
    model = adapter.fit(X, y, lam=0.1).result
    X[0, 0] = np.nan
    with pytest.raises(ValueError, match="X contains NaN"):
        model.predict(to_storage(X))


@parametrize_estimators(VALIDATING)
@pytest.mark.parametrize("to_storage", [np.asarray, sparse.csr_array])
def test_nan_in_validation_data(adapter, to_storage):
    X, y = make_dataset(adapter)
    X[:, 0] = 0
    for column in (0, 1):
        X_val = X.copy()
        X_val[0, column] = np.nan
        with pytest.raises(ValueError, match=r"(?s)X_val.*NaN"):
            adapter.make_estimator().fit(to_storage(X), y, X_val=to_storage(X_val), y_val=y)


@parametrize_estimators(ALL_ESTIMATORS_AND_PATHS)
def test_masked_values(adapter):
    X, y = make_dataset(adapter)
    for position, name in enumerate(["X", "y", "sample_weight"]):
        arguments = [X, y, np.ones(100)]
        arguments[position] = np.ma.array(arguments[position])
        arguments[position][0] = np.ma.masked
        with pytest.raises(ValueError, match=f"{name} contains masked"):
            adapter.fit(*arguments)


@parametrize_estimators([LASSO, HILL_CLIMB])
def test_a_missing_duration_is_no_number(adapter):
    X = pd.DataFrame({"wait": pd.to_timedelta([None, *range(99)], unit="D")})
    with pytest.raises((ValueError, TypeError), match=r"\bX\b"):
        adapter.fit(X, make_dataset(adapter)[1], lam=0.1)


@parametrize_estimators(ALL_ESTIMATORS_AND_PATHS)
def test_negative_and_all_zero_weights(adapter):
    X, y = make_dataset(adapter)
    for weights, cause in [(np.append(-1, np.ones(99)), "negative"), (np.zeros(100), "zero")]:
        with pytest.raises(ValueError, match=f"sample_weight.*{cause}"):
            adapter.fit(X, y, weights)


INVALID = {
    "lam": [np.nan, np.inf, -1, "1", None, True, [1.0], 1j],
    "lams": [0, -1, [], [np.nan], [-1], "many", 0.5, None, [[1.0]], True],
    "min_ratio": [0, 2, np.nan, "small"],
    "l1_ratio": [np.nan, -0.1, 1.1, "1", None],
    "penalty_factor": [[1], [1, 1, 1, 1, np.nan], [1, 1, 1, 1, -1], "none", 1.0],
    "tol": [np.nan, -1, 0, "1e-3"],
    "max_iter": [np.nan, -1, 2.5, "10", None],
    "step_size": [np.nan, np.inf, -1, 0, "fast", None],
    "batch_size": [0, -1, 2.5, None],
    "record_every": [0, 2.5],
    "class_weight": ["even", [1, 2], {0: -1}, {0: np.nan}, {0: "a"}, {5: 2}, {0: 0, 1: 0}],
    "random_state": [-1, "seed", 0.5],
    "solver": ["lbfgs", None, 1],
    "loss": ["hinge", None],
    "rule": ["max", None],
    "cv": ["five", 2.5],
    "scoring": ["best", ["r2"]],
    "n_jobs": [0, 1.5],
    **{name: ["False", None] for name in ("fit_intercept", "standardize", "positive", "average", "warm_start")},
}


@parametrize_estimators(ALL_ESTIMATORS_AND_PATHS)
def test_invalid_parameters_are_named(adapter):
    X, y = make_dataset(adapter)
    for name in filter(adapter.accepts_parameter, INVALID):
        for value in INVALID[name]:
            with pytest.raises((ValueError, TypeError), match=rf"\b{name}\b"):
                adapter.fit(X, y, **{name: value})


def test_lambda_max_names_invalid_arguments():
    X, y = make_dataset(LASSO)
    for name, value in [("l1_ratio", 0), ("l1_ratio", np.nan), ("penalty_factor", [1]), ("sample_weight", -y)]:
        with pytest.raises(ValueError, match=name):
            skhw.lambda_max(X, y, **{name: value})
    with pytest.raises(ValueError, match="X contains NaN"):
        skhw.lambda_max(np.where(X > 2, np.nan, X), y)


@parametrize_estimators(ALL_ESTIMATORS_AND_PATHS)
def test_numpy_scalars_are_valid_parameters(adapter):
    X, y = make_dataset(adapter)
    options = {"lam": np.float32(0.5), "max_iter": np.uint8(255), "fit_intercept": np.True_, "batch_size": np.int8(32)}
    options = {name: value for name, value in options.items() if name == "lam" or adapter.accepts_parameter(name)}
    assert_same_coefficients(
        adapter.fit(X, y, **options), adapter.fit(X, y, **{name: v.item() for name, v in options.items()})
    )


@parametrize_estimators(CLASSIFIERS)
def test_label_types(adapter):
    X, y = make_dataset(adapter)
    expected = adapter.fit(X, y, lam=0.1)
    words = np.array(["no", "yes"])[y]
    for labels in (
        words,
        words.astype(object),
        words.tolist(),
        pd.Series(words, dtype="string"),
        pd.Categorical(words, categories=["yes", "unused", "no"]),
        y.astype(bool),
        pd.array(y.astype(bool), "boolean"),
        pd.Series(y, dtype="Int64", index=np.arange(100)[::-1]),
        2 * y - 1,
        2.0 * y - 1,
        (2 + 5 * y).astype(np.uint8),
        2**62 + y,
    ):
        fit = adapter.fit(X, labels, lam=0.1)
        assert_same_coefficients(fit, expected, atol=0)
        if adapter.is_estimator:
            assert_array_equal(fit.result.predict(X), np.unique(np.asarray(labels))[expected.result.predict(X)])
            assert fit.result.score(X, labels) == expected.result.score(X, y)


@parametrize_estimators(REGRESSORS)
def test_target_types(adapter):
    X, y = make_dataset(adapter)
    y = y > 0
    expected = adapter.fit(X, 1.0 * y, lam=1)
    for targets in (y, y.tolist(), y.astype(np.uint8), pd.Series(y, dtype="boolean"), pd.Series(1 * y, dtype="Int64")):
        assert_same_coefficients(adapter.fit(X, targets, lam=1), expected)


def make_count_data(adapter):
    X, y = make_dataset(adapter)
    X = np.floor(np.abs(X) * 1.5)
    X[:, 0] = X[:, 0] > 0
    return X, y


@parametrize_estimators(ALL_ESTIMATORS_AND_PATHS + TEXTBOOK)
def test_nullable_boolean_and_integer_columns(adapter):
    X, y = make_count_data(adapter)
    expected = adapter.fit(X, y, lam=0.1)
    frame = pd.DataFrame(X, columns=list("abcde"))
    for stored in (
        frame.astype({"a": bool, "b": "Int64", "c": "Float64", "d": np.uint8}),
        frame.astype({"a": "boolean", "b": "int64[pyarrow]"}),
        frame.astype(pd.SparseDtype(float, 0)),
        X.astype(np.int8),
        X.astype(">f8"),
        X.astype(object),
        X.tolist(),
        sparse.csr_array(X.astype(np.int8)),
    ):
        assert_same_coefficients(adapter.fit(stored, y, lam=0.1), expected, atol=1e-5)
    with pytest.raises(ValueError, match="NaN"):
        adapter.fit(frame.astype("Int64").mask(frame == 2), y)


@parametrize_estimators([LASSO, HILL_CLIMB])
def test_a_sparse_frame_with_nan_fill_is_not_read_as_zeros(adapter):
    X, y = make_count_data(adapter)
    with pytest.raises(ValueError, match=r"NaN|fill value must be 0"):
        adapter.fit(pd.DataFrame(np.where(X == 2, np.nan, X)).astype(pd.SparseDtype(float, np.nan)), y)


@parametrize_estimators(ESTIMATORS)
def test_reordered_columns_are_rejected(adapter):
    X, y = make_dataset(adapter)
    X = pd.DataFrame(X, columns=list("abcde"))
    model = adapter.fit(X, y, lam=0.1).result
    reordered = X[list("bacde")]
    methods = dict.fromkeys(["predict", "predict_proba", "predict_log_proba", "decision_function"], ())
    for name, arguments in (methods | dict.fromkeys(["score", "objective", "partial_fit"], (y,))).items():
        if hasattr(model, name):
            with pytest.raises(ValueError, match="same order"):
                getattr(model, name)(reordered, *arguments)
    if adapter not in SEARCHES:
        with pytest.raises(ValueError, match=r"(?s)X_val.*same order"):
            model.fit(X, y, X_val=reordered, y_val=y)


@parametrize_estimators(
    [adapter for adapter in ALL_ESTIMATORS_AND_PATHS + TEXTBOOK if adapter not in (LASSO_CV, LOGISTIC_CV)]
)
def test_wide_counts_dense_and_sparse(adapter):
    rng = np.random.default_rng(0)
    X = 1.0 * rng.poisson(0.3, (100, 1000))
    y = make_targets(adapter, X, rng)
    options = {"lam": 20 if adapter.is_regression else 0.5}
    if adapter.factory is not skhw.SGDLogistic and adapter.defaults.get("solver") != "sgd" and adapter.tol:
        options["tol"] = 1e-13  # dense and sparse input may select different solvers
    assert_same_coefficients(adapter.fit(X, y, **options), adapter.fit(sparse.csr_array(X), y, **options), atol=1e-6)


@parametrize_estimators([LASSO_CV, LOGISTIC_CV])
def test_wide_counts_choose_the_same_lam_dense_and_sparse(adapter):
    rng = np.random.default_rng(0)
    X = 1.0 * rng.poisson(0.3, (100, 1000))
    y = make_targets(adapter, X, rng)
    dense, stored = (adapter.fit(Z, y, lams=4, min_ratio=0.1, cv=2, tol=1e-12) for Z in (X, sparse.csr_array(X)))
    assert dense.lam == pytest.approx(stored.lam)
    assert_same_coefficients(dense, stored, atol=1e-5)


def generate_noncanonical_matrices(X):
    n_rows, n_columns = X.shape
    wide_indices = sparse.csr_array(X)
    wide_indices.indices, wide_indices.indptr = (
        a.astype(np.int64) for a in (wide_indices.indices, wide_indices.indptr)
    )
    yield wide_indices
    reversed_columns = np.tile(np.arange(n_columns)[::-1], n_rows)
    indptr = np.arange(n_rows + 1) * n_columns
    yield sparse.csr_array((X.ravel(), reversed_columns[::-1].copy(), indptr))  # stored zeros
    yield sparse.csr_array((X[:, ::-1].ravel(), reversed_columns, indptr))
    duplicated = np.column_stack([X[:, ::-1].ravel() + 1, -np.ones(X.size)]).ravel(), reversed_columns.repeat(2)
    yield sparse.csr_matrix((*duplicated, 2 * indptr))
    yield sparse.coo_array((duplicated[0], (np.arange(n_rows).repeat(2 * n_columns), duplicated[1])))
    reversed_rows = np.tile(np.arange(n_rows)[::-1], n_columns)
    yield sparse.csc_array((X[::-1].T.ravel(), reversed_rows, np.arange(n_columns + 1) * n_rows))
    for sparse_format in ("bsr", "lil", "dok", "csc"):
        yield sparse.csr_array(X).asformat(sparse_format)
    with warnings.catch_warnings(action="ignore", category=sparse.SparseEfficiencyWarning):
        diagonals = sparse.dia_array(X)
    yield diagonals


@parametrize_estimators(ALL_ESTIMATORS_AND_PATHS + TEXTBOOK)
def test_noncanonical_sparse_matrices(adapter):
    X, y = make_count_data(adapter)
    expected = adapter.fit(X, y, lam=0.1)
    for stored in generate_noncanonical_matrices(X):
        before = pickle.dumps(stored)
        fit = adapter.fit(stored, y, lam=0.1)
        assert_same_coefficients(fit, expected, atol=1e-5)
        if adapter.is_estimator:
            assert_allclose(fit.result.predict(stored), fit.result.predict(X))
        assert pickle.dumps(stored) == before


def copy_read_only(array):
    array = array.copy(order="K")
    array.flags.writeable = False
    return array


@parametrize_estimators(ALL_ESTIMATORS_AND_PATHS + TEXTBOOK)
def test_memory_layouts(adapter, tmp_path):
    X, y = make_dataset(adapter)
    weights = np.linspace(0.5, 2, 100)
    options = {"lam": 0.1} | (
        {"penalty_factor": copy_read_only(np.arange(5.0))} if adapter.accepts_parameter("penalty_factor") else {}
    )
    expected = adapter.fit(X, y, weights, **options)
    read_only_matrix = sparse.csr_array(X)
    read_only_matrix.data, read_only_matrix.indices, read_only_matrix.indptr = map(
        copy_read_only, (read_only_matrix.data, read_only_matrix.indices, read_only_matrix.indptr)
    )
    for name, array in {"X": X, "y": y, "weights": weights}.items():
        np.save(tmp_path / name, array)
    for arguments in (
        [np.load(tmp_path / f"{name}.npy", mmap_mode="r") for name in ("X", "y", "weights")],
        [copy_read_only(array.repeat(2, axis=-1))[..., ::2] for array in (X, y, weights)],
        [copy_read_only(array[::-1])[::-1] for array in (X, y, weights)],
        [copy_read_only(np.asfortranarray(X)), y, weights],
        [read_only_matrix, y, weights],
    ):
        assert_same_coefficients(adapter.fit(*arguments, **options), expected, atol=1e-5)


@parametrize_estimators(ALL_ESTIMATORS_AND_PATHS + TEXTBOOK)
@pytest.mark.parametrize("to_storage", [np.ascontiguousarray, np.asfortranarray, sparse.csr_array])
def test_no_input_is_written_to(adapter, to_storage):
    X, y = make_dataset(adapter)
    arguments = to_storage(X + np.array([0, 0, 0, 0, 0 if adapter in TEXTBOOK else 1e6])), y, np.linspace(0.5, 2, 100)
    before = pickle.dumps(arguments)
    options = {"class_weight": {0: 2}} if adapter.accepts_parameter("class_weight") else {"max_iter": 3, "tol": None}
    adapter.fit(*arguments, lam=0.1, **options)
    assert pickle.dumps(arguments) == before


@parametrize_estimators([adapter for adapter in CLASSIFIERS + TEXTBOOK if adapter is not ITERATION_SEARCH])
def test_class_weights_multiply_sample_weights(adapter):
    X, y = make_dataset(adapter, n_classes=3)
    weights = np.linspace(0.5, 2, 100)
    for class_weight, factors in [({0: 3, 2: 0.5}, np.array([3, 1, 0.5])), ("balanced", 1 / np.bincount(y, weights))]:
        fit = adapter.fit(X, y, weights, lam=0.1, class_weight=class_weight)
        assert_same_coefficients(fit, adapter.fit(X, y, weights * factors[y], lam=0.1))
