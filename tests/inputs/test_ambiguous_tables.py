"""Tables and columns as other libraries save them give the right model, or an error that names the cause."""

import io

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse

import skhw
from skhw import CDLasso, NewtonLogistic

RNG = np.random.default_rng(0)
X = RNG.normal(size=(60, 3))
LEVELS = np.resize(["low", "high", "medium"], 60)
Y = X @ [3, -1, 0] + (LEVELS == "high") + RNG.normal(size=60)
LABELS = np.where(RNG.random(60) < 0.5, "yes", "no")


def read_through_parquet(table, read=pq.read_table):
    buffer = io.BytesIO()
    pq.write_table(table, buffer)
    return read(io.BytesIO(buffer.getvalue()))


def to_dictionary_column(values):
    return read_through_parquet(pa.table({"v": pa.array(values).dictionary_encode()}))["v"]


@pytest.mark.parametrize(
    "convert",
    [
        to_dictionary_column,
        lambda values: pa.array(values).dictionary_encode(),
        lambda values: pa.array(values, pa.string_view()),
        lambda values: pd.Series(pd.arrays.ArrowExtensionArray(to_dictionary_column(values))),
        lambda values: pl.Series(values, dtype=pl.Categorical),
        lambda values: np.array(values, np.dtypes.StringDType(na_object=None)),
    ],
    ids=["parquet", "dictionary", "string view", "pandas with Arrow", "polars", "StringDType"],
)
def test_labels_and_groups_in_any_container(convert):
    labels = convert(LABELS.tolist())
    model = NewtonLogistic().fit(X, labels)
    assert_array_equal(model.coef_, NewtonLogistic().fit(X, LABELS).coef_)
    assert model.score(X, labels) == np.mean(model.predict(X) == LABELS)
    with_null = convert([*LABELS[:-1].tolist(), None])
    for call in NewtonLogistic().fit, model.score, skhw.NewtonLogisticCV().fit:
        with pytest.raises(ValueError, match="missing label"):
            call(X, with_null)
    with pytest.raises(ValueError, match="groups has a missing label"):
        model.summary(X, labels, groups=with_null)


@pytest.mark.parametrize("argument", ["y", "sample_weight"])
def test_a_null_among_numbers_in_a_dictionary(argument):
    column = pa.chunked_array([pa.array([1.0, 2.0] * 29 + [1.0, None]).dictionary_encode()])
    with pytest.raises(ValueError, match="NaN"):
        CDLasso().fit(X, **{"y": Y, argument: column})


@pytest.mark.parametrize("has_factor", [False, True])
def test_a_record_batch_is_a_table(has_factor):
    columns = {"a": X[:, 0], "b": LEVELS if has_factor else X[:, 1]}
    model = CDLasso().fit(pa.record_batch(columns), Y)
    assert_allclose(
        model.predict(pa.record_batch(columns)), CDLasso().fit(pd.DataFrame(columns), Y).predict(pa.table(columns))
    )
    with pytest.raises(ValueError, match="same order"):
        model.predict(pa.record_batch(dict(reversed(columns.items()))))


@pytest.mark.parametrize("dtype", [pl.String, pl.Categorical])
def test_an_arrow_table_from_polars(dtype):
    table = pa.table(pl.DataFrame({"f": pl.Series([*LEVELS[:-1].tolist(), None], dtype=dtype)}))
    model = CDLasso(0).fit(table, Y)
    assert set(model.coef_names_) == {"f=high", "f=low", "f=medium", "f=<missing>"}
    assert model.predict(table)[-1] == pytest.approx(Y[-1])


@pytest.mark.parametrize("chunk_count", [1, 2])
def test_nan_in_a_dictionary_is_missing(chunk_count):
    values = np.resize([1.0, 2.0, np.nan], 60)
    chunks = [pa.array(part).dictionary_encode() for part in np.split(values, [1] * (chunk_count - 1))]
    table = pa.table({"f": pa.chunked_array(chunks)})
    model = CDLasso(0).fit(table, Y)
    assert model.coef_names_.tolist() == ["f=1.0", "f=2.0", "f=<missing>"]
    assert_allclose(model.predict(table)[:3], Y.reshape(20, 3).mean(axis=0))


@pytest.mark.parametrize("is_ordered", [True, False])
def test_an_arrow_backed_categorical_keeps_its_order(is_ordered):
    frame = pd.DataFrame({"f": pd.Categorical(LEVELS, ["low", "medium", "high"], ordered=is_ordered)})
    stored = read_through_parquet(pa.table(frame), lambda file: pd.read_parquet(file, dtype_backend="pyarrow"))
    pd.testing.assert_frame_equal(CDLasso(0).fit(stored, Y).summary(), CDLasso(0).fit(frame, Y).summary())


@pytest.mark.parametrize(("name", "value"), [("penalty_factor", np.inf), ("bounds", (0, 0))])
@pytest.mark.parametrize("labels", [[1, 2, 3], [2, 1, 0]])
def test_a_key_is_a_label_before_it_is_a_position(name, value, labels):
    frame = pd.DataFrame(X, columns=labels)
    model = CDLasso(0, **{name: {labels[0]: value}}).fit(frame, Y)
    assert (model.coef_ == 0).tolist() == [True, False, False]
    with pytest.raises(ValueError, match="another order"):
        model.predict(frame[labels[::-1]])


@pytest.mark.parametrize(
    ("labels", "keys", "message"), [([1, 2, 3], [0, 2], "ambiguous"), (list("abc"), ["c", -1], "same column")]
)
def test_ambiguous_keys_are_refused(labels, keys, message):
    with pytest.raises(ValueError, match=message):
        CDLasso(penalty_factor=dict.fromkeys(keys, 0)).fit(pd.DataFrame(X, columns=labels), Y)


@pytest.mark.parametrize("labels", [["v", "v", "w"], [7, 8, 7]])
def test_repeated_column_names_are_refused(labels):
    with pytest.raises(ValueError, match=f"several columns named {labels[0]!r}"):
        CDLasso().fit(pd.DataFrame(X, columns=labels), Y)


@pytest.mark.parametrize(
    "columns",
    [
        {"a": np.resize(["x", "y"], 60), "a=y": X[:, 0]},
        {"intercept": X[:, 0]},
        {"f": pd.Categorical([1, "1", "b"] * 20)},
        {"f": ["<missing>", None, "b"] * 20},
    ],
)
def test_terms_have_unique_names(columns):
    assert CDLasso(0).fit(pd.DataFrame(columns), Y).summary().index.is_unique


@pytest.mark.parametrize(
    "date_format", ["%Y-%m-%d", "%Y-%m-%dT%H:%M:%SZ", "%m/%d/%y", "%d.%m.%Y", "%d %b %Y", "%B %d, %Y"]
)
def test_dates_as_text_are_refused(date_format):
    dates = pd.date_range("2018-03-01", periods=20).strftime(date_format).repeat(3)
    with pytest.raises(TypeError, match="dates or durations in column 'day'"):
        CDLasso().fit(pd.DataFrame({"day": dates}), Y)


@pytest.mark.parametrize(
    "levels", [["March", "May", "June"], ["2018-19", "2019-20", "2020-21"], ["0-9", "10-19", "v1.2.3"]]
)
def test_text_that_only_resembles_dates_is_a_factor(levels):
    assert len(CDLasso().fit(pd.DataFrame({"f": levels * 20}), Y).coef_) == 3


@pytest.mark.parametrize("table", [pd.DataFrame({"f": LEVELS}), pl.DataFrame({"f": LEVELS}).cast(pl.Categorical)])
def test_a_stream_needs_declared_levels(table):
    with pytest.raises(TypeError, match="all levels of column 'f'"):
        skhw.SGDLogistic().partial_fit(table, LABELS, ["no", "yes"])


@pytest.mark.parametrize("values", [[{"a": 1.0, "b": 2.0}] * 60, [[1.0, 2.0]] * 60])
def test_nested_columns_are_refused(values):
    with pytest.raises(TypeError, match="column 's' holds structs or lists"):
        CDLasso().fit(pl.DataFrame({"x": X[:, 0], "s": values}), Y)


@pytest.mark.parametrize("name", ["^g$", "*"])
def test_a_column_name_is_not_a_pattern(name):
    columns = {name: LEVELS, "g": X[:, 0], "^.*$": X[:, 1]}
    model = CDLasso(0).fit(pl.DataFrame(columns), Y)
    assert_allclose(model.coef_, CDLasso(0).fit(pd.DataFrame(columns), Y).coef_)
    assert model.coef_names_[0] == f"{name}=high"


@pytest.mark.parametrize("to_storage", [np.asarray, sparse.csr_array])
@pytest.mark.parametrize(("value", "cause"), [(np.nan, "NaN"), (np.inf, "infinity")])
def test_an_error_gives_the_position_of_a_value_that_is_not_finite(to_storage, value, cause):
    broken = X.copy()
    broken[17, 2] = value
    calls = [
        lambda X: CDLasso().fit(X, Y),
        lambda X: NewtonLogistic().fit(X, LABELS, np.arange(60) != 17),
        lambda X: skhw.lasso_path(X, Y),
        lambda X: skhw.SGDLogistic().partial_fit(X, LABELS, ["no", "yes"]),
        CDLasso().fit(X, Y).predict,
    ]
    for call in calls:
        with pytest.raises(ValueError, match=f"{cause}.* in column 2, first in row 17"):
            call(to_storage(broken))


@pytest.mark.parametrize("convert", [np.asarray, pd.Series, pl.Series])
def test_text_is_no_target_for_the_lasso(convert):
    with pytest.raises(ValueError, match=r"y must hold numbers.*use a classifier"):
        CDLasso().fit(X, convert(LABELS))


@pytest.mark.parametrize(
    "labels", [pa.chunked_array([pa.array(LABELS, pa.string_view())]), LABELS.astype(np.dtypes.StringDType())]
)
def test_a_search_scores_string_views(labels):
    columns = {"x": X[:, 0], "f": LEVELS}
    search = skhw.NewtonLogisticCV(2, scoring="accuracy")
    expected = search.fit(pd.DataFrame(columns), LABELS).cv_results_["mean_test_score"]
    assert_allclose(search.fit(pa.table(pl.DataFrame(columns)), labels).cv_results_["mean_test_score"], expected)
    with pytest.raises(ValueError, match="groups has a missing label"):
        search.fit(X, labels, groups=to_dictionary_column(["a", "b", None] * 20))
