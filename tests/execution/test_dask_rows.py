"""On Dask, each row of X keeps its own y, and the caller gets what a fit in memory would give."""

import dask.array as da
import dask.dataframe as dd
import numpy as np
import pandas as pd
import pytest
from distributed import Client
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse

import skhw
from skhw import CDLasso


def make_table(n_rows=800):
    rng = np.random.default_rng(0)
    table = pd.DataFrame({"id": np.arange(n_rows), "a": rng.normal(size=n_rows), "b": rng.normal(size=n_rows)})
    return table.assign(y=3 * table.a - table.b, w=rng.uniform(1, 2, n_rows), g=table.id % 60)


def merge_halves(table):
    left = dd.from_pandas(table[["id", "a", "w"]], npartitions=8)
    right = table.drop(columns=["a", "w"]).sample(frac=1, random_state=0).reset_index(drop=True)
    return left.merge(dd.from_pandas(right, npartitions=8), on="id")


parametrize_reorderings = pytest.mark.parametrize(
    "reorder",
    [
        merge_halves,
        lambda table: dd.from_pandas(table, npartitions=8).shuffle("id", ignore_index=True),
        lambda table: merge_halves(table).query("a > -5").assign(b=lambda frame: frame.b * 1),
    ],
    ids=["merge", "shuffle", "merge and filter"],
)


@parametrize_reorderings
def test_rows_stay_together(reorder):
    table = make_table()
    frame = reorder(table)
    model = CDLasso(0).fit(frame[["a", "b"]], frame.y)
    assert_allclose(model.coef_, [3, -1])
    assert model.score(frame[["a", "b"]], frame.y) == pytest.approx(1)

    def summarize(frame):
        data = frame[["a"]], frame.y, frame.w
        return CDLasso(0).fit(*data).summary(*data, groups=frame.g)

    pd.testing.assert_frame_equal(summarize(frame), summarize(table))


@parametrize_reorderings
def test_arrays_from_separate_executions_are_never_paired(reorder):
    frame = reorder(make_table())
    try:  # the two arrays share their shuffle only if Dask cannot select the columns before it
        assert_allclose(CDLasso(0).fit(frame[["a", "b"]].to_dask_array(), frame.y.to_dask_array()).coef_, [3, -1])
    except ValueError as error:
        assert "same shuffle or join" in str(error)
    with pytest.raises(ValueError, match="same shuffle or join"):
        CDLasso(0).fit(frame[["a", "b"]].persist(), frame.y)
    values = frame[["a", "b", "y"]].to_dask_array(lengths=True)
    assert_allclose(CDLasso(0).fit(values[:, :2], values[:, 2]).coef_, [3, -1])
    frame = frame.persist()
    assert_allclose(CDLasso(0).fit(frame[["a", "b"]].to_dask_array(), frame.y.to_dask_array()).coef_, [3, -1])


@pytest.mark.parametrize("second_order", [["b", "a", "y"], ["y", "b", "a"]])
def test_partitions_are_read_by_name(tmp_path, second_order):
    table = make_table()
    table[["a", "b", "y"]][:400].to_csv(tmp_path / "0.csv", index=False)
    table[second_order][400:].to_csv(tmp_path / "1.csv", index=False)
    frame = dd.read_csv(tmp_path / "*.csv")
    for X in frame[["a", "b"]], frame.drop(columns="y"):
        model = CDLasso(0).fit(X, frame.y)
        assert_allclose(model.coef_, [3, -1])
        assert_allclose(model.predict(X).compute(), table.y, atol=1e-9)


@pytest.mark.parametrize("method", ["predict", "decision_function"])
def test_a_lazy_prediction_uses_the_model_as_it_was(method):
    rng = np.random.default_rng(0)
    X = rng.normal(size=(20, 30_000)) * (rng.random((20, 30_000)) < 0.001)
    y = np.arange(20) % 2
    batches = [sparse.csr_array(part) for part in np.split(X, 2)]
    model = skhw.SGDLogistic(random_state=0).partial_fit(batches[0], y[:10], [0, 1])
    expected = getattr(model, method)(X[10:])
    lazy = getattr(model, method)(da.from_array(X[10:]))
    model.partial_fit(batches[1], y[10:])
    assert not np.array_equal(getattr(model, method)(X[10:]), expected)
    assert_array_equal(lazy.compute(), expected)


def test_the_caller_is_warned_of_unseen_levels_on_worker_processes():
    table = make_table(40).assign(f=pd.Categorical(list("uv") * 20))
    model = CDLasso().fit(table[["a", "f"]], table.y)
    frame = dd.from_pandas(table.assign(f=pd.Categorical(list("uz") * 20)), npartitions=2)
    with Client(n_workers=1, threads_per_worker=1, dashboard_address=None):
        for call in model.score, model.objective:
            with pytest.warns(UserWarning, match="column 'f' has levels not seen in training.*'z'"):
                call(frame[["a", "f"]], frame.y)
