"""Reading pandas, polars and pyarrow tables, and what is refused."""

import datetime
import decimal
import pickle
import tracemalloc
from pathlib import Path

import dask
import dask.array as da
import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
import xarray
from adapters import (
    ALL_ESTIMATORS_AND_PATHS,
    LASSO,
    LASSO_CV,
    LOGISTIC_PATH,
    NEWTON,
    assert_same_coefficients,
    make_dataset,
    parametrize_estimators,
)
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse

import skhw

parametrize_libraries = pytest.mark.parametrize(
    "make_table", [pd.DataFrame, pl.DataFrame, pa.table], ids=["pandas", "polars", "arrow"]
)
WORDS = ["b", "a", None, "c"] * 25


def make_columns(**extra_columns):
    return {"age": make_dataset(NEWTON)[0][:, 0], **extra_columns}


@parametrize_estimators(ALL_ESTIMATORS_AND_PATHS)
def test_every_library_and_dtype_gives_one_model(adapter):
    y = make_dataset(adapter)[1]
    levels = ["a", "b", "c"]
    numbers = make_columns(count=np.arange(100) % 3, flag=np.arange(100) % 7 == 0)
    expected = adapter.fit(pd.DataFrame(numbers | {"word": pd.Series(WORDS, dtype=object)}), y, lam=0.1)
    frames = [pd.DataFrame(numbers | {"word": pd.Series(WORDS, dtype=dtype)}) for dtype in ("string", "category")]
    frames += [
        pl.DataFrame(numbers | {"word": pl.Series(WORDS, dtype=dtype)})
        for dtype in (None, pl.Categorical, pl.Enum(levels))
    ]
    frames += [pa.table(numbers | {"word": WORDS}), pa.Table.from_pandas(frames[1])]
    frames += [frames[-2].to_pandas(types_mapper=pd.ArrowDtype), frames[-1].to_pandas(types_mapper=pd.ArrowDtype)]
    for frame in frames:
        assert_same_coefficients(adapter.fit(frame, y, lam=0.1), expected)
        if adapter.is_estimator:
            assert_allclose(expected.result.predict(frame), expected.result.predict(frames[0]))


@pytest.mark.parametrize(
    "frame",
    [
        pd.DataFrame({"size": pd.Categorical(["L", "S", "M"] * 4, ["S", "XS", "M", "L"])}),
        pl.DataFrame({"size": pl.Series(["L", "S", "M"] * 4, dtype=pl.Enum(["S", "XS", "M", "L"]))}),
        pa.table({"size": pa.DictionaryArray.from_arrays([3, 0, 2] * 4, ["S", "XS", "M", "L"])}),
    ],
)
def test_declared_levels_keep_their_order(frame):
    model = skhw.CDLasso(0).fit(frame, [5, 1, 2] * 4)
    assert list(model.coef_names_) == ["size=S", "size=M", "size=L"]
    assert_allclose(model.coef_, [0, 1, 4], atol=1e-6)
    assert len(skhw.SGDLogistic().partial_fit(frame, [0, 1] * 6, [0, 1]).coef_names_) == 4


@parametrize_libraries
def test_postcodes_are_levels_matched_by_value(make_table):
    model = skhw.CDLasso(0).fit(pd.DataFrame({"zip": pd.Categorical([10001, 94103, 60601] * 5)}), [1, 2, 9] * 5)
    for zips in [60601, 10001], [60601.0, 10001.0]:
        assert_allclose(model.predict(make_table({"zip": zips})), [9, 1], atol=1e-6)
    with pytest.warns(UserWarning, match="'zip' has levels not seen.*'60601', '<missing>'"):
        assert_allclose(model.predict(make_table({"zip": ["60601", None]})), [4, 4], atol=1e-6)


def test_rows_without_names_are_read_by_position():
    frame = pd.DataFrame(make_columns(word=WORDS))
    model = skhw.CDLasso().fit(frame, np.arange(100) % 4)
    with pytest.warns(UserWarning, match="valid feature names"):
        assert_allclose(model.predict(frame.to_numpy().tolist()), model.predict(frame))
    with pytest.warns(UserWarning, match="valid feature names"), pytest.raises(TypeError, match="has factors"):
        model.predict(sparse.csr_array(np.ones((3, 2))))


def test_binned_and_boolean_and_decimal_columns():
    X, y = make_dataset(LASSO)
    frame = pd.DataFrame({"bin": pd.cut(X[:, 0], [-9, 0, 9]), "flag": pd.Categorical(X[:, 1] > 0)})
    frame["price"] = [decimal.Decimal(x) for x in X[:, 2]]
    model = skhw.CDLasso(0).fit(frame, y)
    assert list(model.coef_names_) == ["bin=(-9, 0]", "bin=(0, 9]", "flag=False", "flag=True", "price"]
    assert_allclose(model.coef_[[1, 3, 4]], skhw.CDLasso(0).fit(np.c_[X[:, :2] > 0, X[:, 2]], y).coef_, atol=1e-6)


@parametrize_libraries
@pytest.mark.parametrize(
    "values",
    [["10001", "94103"], ["12.5", "3", "n/a"], ["1,200.50", "7"], ["12,5", "-3,1"], ["$5", "$1,000"], ["5%", "1e-3"]],
)
def test_text_that_looks_like_numbers(make_table, values):
    with pytest.raises(ValueError, match=r"'price' is text that mostly looks like numbers.*to_numeric.*category"):
        skhw.NewtonLogistic().fit(make_table(make_columns(price=(values * 50)[:100])), make_dataset(NEWTON)[1])


def test_numbers_among_words_as_a_spreadsheet_gives_them():
    with pytest.raises(ValueError, match="'price' is text that mostly looks like numbers"):
        skhw.CDLasso().fit(pd.DataFrame({"price": [1.5, 2, "?", "?", "?"]}), range(5))


@parametrize_libraries
def test_an_identifier_is_rejected_unless_it_is_categorical(make_table):
    data = make_columns(user=[f"u{i // 1.1}" for i in range(100)])
    y = make_dataset(NEWTON)[1]
    with pytest.raises(ValueError, match="'user' has 90 different values in 100 rows"):
        skhw.NewtonLogistic(0.1).fit(make_table(data), y)
    assert len(skhw.NewtonLogistic(0.1).fit(pd.DataFrame(data).astype({"user": "category"}), y).coef_names_) == 91


@parametrize_libraries
@pytest.mark.parametrize("extra_columns", [{}, {"word": WORDS}], ids=["numbers", "factors"])
@pytest.mark.parametrize(
    ("bad", "message"), [(None, "NaN"), (np.nan, "NaN"), (np.inf, "infinity"), (1e200, "too large")]
)
def test_a_bad_number_is_named(make_table, extra_columns, bad, message):
    y = make_dataset(NEWTON)[1]
    good = [1.0, 2.0, 4.0, 3.0] * 25
    frame = make_table(make_columns(**extra_columns, dose=[*good[:7], bad, *good[8:]]))
    with pytest.raises(ValueError, match=f"{message}.* in column 'dose', first in row 7"):
        skhw.NewtonLogistic().fit(frame, y)
    if bad != 1e200:
        with pytest.raises(ValueError, match=f"{message}.* in column 'dose'"):
            skhw.CDLasso(1e9).fit(make_table(make_columns(**extra_columns, dose=good)), y).predict(frame)


@parametrize_libraries
def test_text_where_the_model_has_a_number(make_table):
    model = skhw.CDLasso().fit(make_table({"a": [1, 2], "b": [0, 3], "c": [1, 1]}), [0, 1])
    with pytest.raises(ValueError, match="'b' must hold real numbers"):
        model.predict(make_table({"a": [1], "b": ["high"], "c": [1]}))


@parametrize_libraries
def test_a_column_of_lists(make_table):
    with pytest.raises((TypeError, ValueError), match="column 'tags'"):
        skhw.CDLasso().fit(make_table({"a": [1, 2], "tags": [[1], [2, 3]]}), [0, 1])


@parametrize_libraries
@parametrize_estimators([LASSO, NEWTON, LASSO_CV])
@pytest.mark.parametrize("time", [datetime.date(2020, 1, 1), datetime.datetime(2020, 1, 1), datetime.timedelta(1)])
def test_dates_and_durations(make_table, adapter, time):
    frame = make_table(make_columns(when=[time] * 99 + [None]))
    X, y = make_dataset(adapter)
    with pytest.raises(TypeError, match="dates or durations in column 'when'"):
        adapter.fit(frame, y)
    for times in frame["when"], make_table({"when": [time] * 100}):
        with pytest.raises(TypeError, match="y contains dates or durations"):
            adapter.fit(X, times)


def test_lazy_and_empty_tables():
    with pytest.raises(TypeError, match="lazy"):
        skhw.CDLasso().fit(pl.LazyFrame({"a": [1, 2]}), [0, 1])
    with pytest.raises(ValueError, match="0 sample"):
        skhw.CDLasso().fit(pl.DataFrame({"a": []}), [])


def test_sparse_dummies_beside_a_dense_column_stay_sparse():
    rng = np.random.default_rng(0)
    frame = pd.get_dummies(rng.integers(1000, size=20_000), prefix="d", sparse=True).assign(age=rng.normal(size=20_000))
    model = skhw.NewtonLogistic(1e-3)
    y = rng.logistic(size=20_000) < frame.age
    expected = model.fit(sparse.csr_array(frame.to_numpy(float)), y).coef_
    tracemalloc.start()
    model.fit(frame, y).predict(frame)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 16e6  # a tenth of the dense matrix
    assert_allclose(model.coef_, expected)


@parametrize_libraries
def test_a_path_names_the_column_that_separates(make_table):
    y = make_dataset(LOGISTIC_PATH)[1]
    with pytest.warns(skhw.SeparationWarning, match="columns 'flag', so"):
        skhw.logistic_path(make_table(make_columns(flag=y * (np.arange(100) < 20))), y, [0])


@parametrize_estimators([LASSO, NEWTON])
def test_xarray_is_an_array(adapter):
    X, y = make_dataset(adapter)
    fit = adapter.fit(xarray.DataArray(X), xarray.DataArray(y))
    assert_same_coefficients(fit, adapter.fit(X, y))
    assert_array_equal(fit.result.predict(xarray.DataArray(X)), fit.result.predict(X))


def test_labels_in_memory_are_checked_beside_a_dask_x():
    X, y = make_dataset(NEWTON)
    for labels, message in [(np.ma.masked_equal(y, 1), "masked"), ([np.nan, *y[1:].astype(str).tolist()], "NaN")]:
        with pytest.raises(ValueError, match=message):
            skhw.NewtonLogistic().fit(da.from_array(X, (30, -1)), labels)


def test_balanced_weights_with_dask_delayed_pure():
    X, y = make_dataset(NEWTON)[0], np.arange(100) < 20
    with dask.config.set(delayed_pure=True):
        model = skhw.NewtonLogistic(class_weight="balanced").fit(da.from_array(X, (30, -1)), y)
    assert_allclose(model.class_weight_, [100 / 160, 100 / 40])


@pytest.mark.parametrize(
    "path", sorted(Path(__file__).parents[1].glob("pickles/0.1.0/*.pkl")), ids=lambda path: path.stem
)
def test_an_older_model_reads_a_category_as_its_number(path):
    model = pickle.loads(path.read_bytes())
    frame = pd.DataFrame({"a": [0.5, 1, -2], "b": [3, -1, 3], "c": [1, 0, 2]})
    method = getattr(model, "decision_function", model.predict)
    for stored in (
        frame.astype({"b": "category"}),
        frame.astype({"b": str}),
        frame.astype({"b": str}).astype("category"),
    ):
        assert_array_equal(method(stored), method(frame))
