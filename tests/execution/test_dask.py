"""Fits on a cluster of two worker processes, against the same fits in memory."""

import os
import pickle
import signal
import subprocess
import sys

import dask
import dask.array as da
import dask.dataframe as dd
import joblib
import numpy as np
import pandas as pd
import pytest
from distributed import Client, LocalCluster
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse
from sklearn.base import clone
from sklearn.model_selection import GridSearchCV

import skhw
from skhw import CDLasso, HillClimbLogistic, NewtonLogistic, SGDLogistic, SoftmaxRegression
from skhw._objective.objective import Objective

UNEVEN = (250, 0, 1, 149, 200)
NAMES = list("abcdef")


def draw_data(n_rows):
    rng = np.random.default_rng(0)
    X = rng.normal(size=(n_rows, 6)) * (rng.random((n_rows, 6)) < 0.6)
    target = X @ [1, -1, 0.5, 0, 0, 0.2] + rng.logistic(size=n_rows)
    return X, target, rng.integers(0, 4, n_rows) / 2


X, TARGET, WEIGHTS = draw_data(600)
Y = (TARGET > 0).astype(int)
THREE = np.digitize(TARGET, [-1, 1])


@pytest.fixture(scope="module", autouse=True)
def client():
    options = {"host": "127.0.0.1", "dashboard_address": None, "scheduler_kwargs": {"dashboard_address": "127.0.0.1:0"}}
    with LocalCluster(n_workers=2, threads_per_worker=1, **options) as cluster, Client(cluster) as client:
        yield client


@pytest.fixture
def reply_sizes(client, monkeypatch):
    """The size in bytes of everything that the client fetches, one entry for each round trip."""
    sizes = []
    gather = client.gather

    def gather_and_record(*args, **kwargs):
        result = gather(*args, **kwargs)
        sizes.append(len(pickle.dumps(result)))
        return result

    monkeypatch.setattr(client, "gather", gather_and_record)
    return sizes


def to_dask(values, rows=UNEVEN, columns=-1):
    return da.from_array(values, chunks=(rows, columns)[: values.ndim])


def to_dask_with_unknown_chunks(values):
    return to_dask(values)[to_dask(np.ones(len(values), dtype=bool))]


def make_frames(y=Y):
    frame = pd.DataFrame(X, columns=NAMES).assign(y=y, weight=WEIGHTS)
    return frame, dd.from_pandas(frame, npartitions=3)


def assert_same_fit(model, local, remote):
    expected = clone(model).fit(*local)
    actual = clone(model).fit(*remote)
    assert actual.objective(*local) == pytest.approx(expected.objective(*local), rel=1e-6)
    assert actual.history_["objective"][-1] == pytest.approx(actual.objective(*local), rel=1e-6)
    return expected, actual


FULL_BATCH = {
    "newton": (NewtonLogistic(), Y),
    "exact": (NewtonLogistic(0.01, solver="exact", fit_intercept=False), Y),
    "l1": (NewtonLogistic(0.02, l1_ratio=1, standardize=True), Y),
    "balanced": (NewtonLogistic(0.01, class_weight="balanced"), THREE),
    "hill-climb": (HillClimbLogistic(0.1), Y),
    "softmax": (SoftmaxRegression(0.01), THREE),
    "softmax-gd": (SoftmaxRegression(0.1, solver="gd", max_iter=4, tol=None), THREE),
    "least-squares": (SoftmaxRegression(loss="squared_error"), THREE),
    "lasso": (CDLasso(30), TARGET),
    "two-targets": (CDLasso(30, l1_ratio=0.5), np.column_stack([TARGET, Y])),
}


@pytest.mark.parametrize("name", FULL_BATCH)
@pytest.mark.parametrize("block", [np.asarray, sparse.csr_array])
def test_weighted_fits_on_uneven_blocks_match_those_in_memory(name, block):
    model, y = FULL_BATCH[name]
    assert_same_fit(model, (X, y, WEIGHTS), (to_dask(X).map_blocks(block), to_dask(y), to_dask(WEIGHTS)))


LAYOUTS = {
    "persisted": lambda: dask.persist(to_dask(X), to_dask(Y)),
    "one block": lambda: (to_dask(X, -1), to_dask(Y, -1)),
    "many blocks": lambda: (to_dask(X, 30), to_dask(Y, 30)),
    "columns": lambda: (to_dask(X, columns=4), to_dask(Y)),
    "sparse columns": lambda: (to_dask(X, columns=4).map_blocks(sparse.csc_matrix), to_dask(Y)),
    "pydata sparse": lambda: (to_dask(X).map_blocks(pytest.importorskip("sparse").COO.from_numpy), to_dask(Y)),
    "unknown sizes": lambda: (to_dask_with_unknown_chunks(X), to_dask_with_unknown_chunks(Y)),
    "y chunked differently": lambda: (to_dask(X), to_dask(Y, 170)),
    "y in memory": lambda: (to_dask(X), list(Y)),
    "float32": lambda: (to_dask(X.astype(np.float32)), to_dask(Y)),
}


@pytest.mark.parametrize("layout", LAYOUTS)
def test_every_layout_gives_the_same_model_and_predictions(layout):
    remote = LAYOUTS[layout]()
    local = X.astype(remote[0].dtype)
    expected, actual = assert_same_fit(NewtonLogistic(0.01), (local, Y), remote)
    assert actual.coef_.dtype == expected.coef_.dtype
    assert_allclose(actual.predict_proba(remote[0]).compute(), actual.predict_proba(local), rtol=1e-5)


def test_columns_with_large_offsets_lose_no_precision():
    shifted = X + 1e7
    assert_same_fit(NewtonLogistic(0.01), (shifted, Y), (to_dask(shifted), to_dask(Y)))
    assert_same_fit(CDLasso(30), (shifted, TARGET), (to_dask(shifted), to_dask(TARGET)))


@pytest.mark.parametrize("source", ["parquet", "persisted"])
def test_a_dataframe_with_text_labels_and_an_empty_partition(source, tmp_path):
    local, remote = make_frames(np.array(["low", "mid", "high"])[THREE])
    local, remote = (frame.assign(row=frame.index).query("row < 200 or row >= 400") for frame in (local, remote))
    if source == "parquet":
        remote.to_parquet(tmp_path)
    remote = dd.read_parquet(tmp_path) if source == "parquet" else remote.persist()
    _, model = assert_same_fit(SoftmaxRegression(0.01), *((f[NAMES], f.y, f.weight) for f in (local, remote)))
    assert model.feature_names_in_.tolist() == NAMES
    assert model.classes_.tolist() == ["high", "low", "mid"]
    assert_array_equal(model.predict(remote[NAMES]).compute(), model.predict(local[NAMES]))
    with pytest.raises(ValueError, match="feature names"):
        model.predict(remote[NAMES[::-1]])


def test_blocks_may_lack_a_class_or_all_weight():
    order = np.argsort(THREE)
    local = X[order], THREE[order], 1.0 * (np.arange(600) // 100 != 2)
    assert_same_fit(SoftmaxRegression(0.01), local, [to_dask(values, 100) for values in local])


@pytest.mark.filterwarnings("ignore:Running on a single-machine scheduler")
def test_the_threaded_scheduler_works_without_a_cluster():
    with dask.config.set(scheduler="threads"):
        assert_same_fit(NewtonLogistic(), (X, Y), (to_dask(X), to_dask(Y)))


def split_into_delayed_blocks(values, *lengths):
    """An array that does not know the sizes of its blocks."""
    parts = np.split(values, np.cumsum(lengths))[:-1]
    shape = (np.nan, *values.shape[1:])
    return da.concatenate([da.from_delayed(dask.delayed(part), shape, values.dtype) for part in parts])


def reverse_partitions(series):
    return series.map_partitions(lambda part: part[::-1])


BAD_INPUT = {
    "short y": (lambda f: (to_dask(X), to_dask(Y[1:], 100)), "inconsistent numbers"),
    "short weights": (lambda f: (to_dask(X), to_dask(Y), WEIGHTS[1:]), "inconsistent numbers"),
    "other chunks": (
        lambda f: (split_into_delayed_blocks(X, 300, 300), split_into_delayed_blocks(Y, 200, 400)),
        "inconsistent numbers",
    ),
    "empty block of y": (
        lambda f: (split_into_delayed_blocks(X, 300, 300), split_into_delayed_blocks(Y, 0, 300)),
        "inconsistent numbers",
    ),
    "empty block of X": (
        lambda f: (split_into_delayed_blocks(X, 0, 300), split_into_delayed_blocks(Y, 300, 300)),
        "inconsistent numbers",
    ),
    "other partitions": (lambda f: (f[NAMES], f.y.repartition(npartitions=2)), "Partition them alike"),
    "y in another order": (lambda f: (f[NAMES], reverse_partitions(f.y)), "different indexes"),
    "weights in another order": (lambda f: (f[NAMES], f.y, reverse_partitions(f.weight)), "different indexes"),
    "no y": (lambda f: (to_dask(X), None), "requires y"),
    "NaN": (lambda f: (to_dask(np.where(X > 2, np.nan, X)), to_dask(Y)), "X contains NaN"),
    "negative weights": (lambda f: (to_dask(X), to_dask(Y), to_dask(-WEIGHTS)), "negative"),
    "no weight": (lambda f: (to_dask(X), to_dask(Y), 0), "zero for every row"),
    "one dimension": (lambda f: (f.a, f.y), "two dimensions"),
}


@pytest.mark.parametrize("case", BAD_INPUT)
def test_bad_or_misaligned_input_is_an_error(case):
    arguments, message = BAD_INPUT[case]
    with pytest.raises(ValueError, match=message):
        NewtonLogistic().fit(*arguments(make_frames()[1]))


@pytest.mark.parametrize(("model", "y"), [FULL_BATCH["newton"], FULL_BATCH["lasso"]])
def test_validation_score_and_objective(model, y):
    local = (X, y, WEIGHTS)
    remote = (to_dask(X), to_dask(y), to_dask(WEIGHTS))
    model = clone(model).fit(to_dask(X[:300], 100), y[:300], X_val=to_dask(X), y_val=to_dask(y))
    assert model.history_["val_objective"][-1] == pytest.approx(model.objective(X, y), rel=1e-10)
    assert model.objective(*remote) == pytest.approx(model.objective(*local), rel=1e-10)
    assert model.score(*remote) == pytest.approx(model.score(*local), rel=1e-10)


def test_summary_and_the_logistic_path():
    expected, actual = assert_same_fit(NewtonLogistic(tol=1e-12), (X, Y), (to_dask(X), to_dask(Y)))
    assert_allclose(actual.summary().std_err, expected.summary().std_err, rtol=1e-5)
    paths = (skhw.logistic_path(*rows, lams=2, l1_ratio=1, tol=1e-10) for rows in [(to_dask(X), to_dask(Y)), (X, Y)])
    assert_allclose(*(path.coefs for path in paths), atol=1e-4)


@pytest.mark.parametrize("method", ["predict", "predict_proba", "predict_log_proba", "decision_function"])
def test_predictions_are_lazy(method, reply_sizes):
    predict = getattr(SoftmaxRegression(0.01).fit(X, THREE), method)
    lazy = predict(to_dask(X))
    eager = predict(X)
    assert (type(lazy), lazy.shape, lazy.dtype, reply_sizes) == (da.Array, eager.shape, eager.dtype, [])
    assert_allclose(lazy.compute(), eager)


def test_lazy_predictions_keep_a_persisted_array_alive():
    model = CDLasso(30).fit(X, TARGET)
    lazy = model.predict(to_dask(X).persist())
    assert_allclose(lazy.compute(), model.predict(X))


@pytest.mark.parametrize("step_size", ["auto", 0.05])
def test_sgd_ends_near_the_optimum_and_is_reproducible(step_size):
    model = SGDLogistic(0.01, step_size=step_size, batch_size=4, max_iter=4, tol=None, random_state=0)
    first, second = (
        clone(model).fit(*rows) for rows in [(to_dask(X), to_dask(Y)), dask.persist(to_dask(X), to_dask(Y))]
    )
    assert_array_equal(first.coef_, second.coef_)
    assert first.objective(X, Y) < 1.03 * NewtonLogistic(0.01).fit(X, Y).objective(X, Y)
    per_epoch = sum(-(-length // 4) for length in UNEVEN)
    assert first.n_updates_ == 4 * per_epoch
    assert first.partial_fit(to_dask(X), to_dask(Y)).n_updates_ == 4 * per_epoch + (
        len(Y) // 4 if step_size == "auto" else per_epoch
    )


@pytest.mark.parametrize(
    ("model", "error", "message"),
    [
        (CDLasso(accelerate=False), ValueError, "accelerate=False .* cannot run on Dask"),
        (SGDLogistic(record_every=5), ValueError, "record_every .* cannot run on Dask"),
        (skhw.CDLassoCV(), TypeError, "cannot split a Dask collection"),
        (skhw.NewtonLogisticCV(), TypeError, "cannot split a Dask collection"),
        (skhw.IterationSearchCV(HillClimbLogistic()), TypeError, "cannot split a Dask collection"),
    ],
)
def test_modes_that_need_all_rows_refuse(model, error, message):
    with pytest.raises(error, match=message):
        model.fit(to_dask(X), to_dask(Y))


def to_logging_array(values, log):
    """An array that adds a byte to `log` whenever one of its blocks is read."""

    def read_block(block):
        with open(log, "ab") as file:
            file.write(b".")
        return block

    log.touch()
    return to_dask(values, 200).map_blocks(read_block, meta=values[:0])


def test_the_lasso_and_its_path_read_each_block_once(tmp_path):
    log = tmp_path / "reads"
    CDLasso(30).fit(to_logging_array(X, log), TARGET)
    assert log.read_text() == "..."
    path = skhw.lasso_path(to_logging_array(X, log), TARGET, tol=1e-12)
    expected = skhw.lasso_path(X, TARGET, tol=1e-12)
    assert log.read_text() == "......"
    for actual, values in zip(path, expected, strict=True):
        assert_allclose(actual, values, atol=1e-6)


def test_the_lasso_rejects_too_many_features_before_it_reads_any(tmp_path):
    log = tmp_path / "reads"
    with pytest.raises(ValueError, match="limit of 6,000"):
        CDLasso().fit(to_logging_array(np.zeros((2, 6001)), log), [0.0, 1.0])
    assert log.read_text() == ""


@pytest.mark.parametrize("name", ["newton", "exact", "hill-climb", "softmax"])
def test_an_evaluation_is_one_round_trip_and_one_read(name, reply_sizes, monkeypatch, tmp_path):
    model, y = FULL_BATCH[name]
    log = tmp_path / "reads"
    costs = []
    evaluate = Objective.evaluate

    def evaluate_and_count(*args, **kwargs):
        round_trip_count = len(reply_sizes)
        reads = log.stat().st_size
        point = evaluate(*args, **kwargs)
        costs.append((len(reply_sizes) - round_trip_count, log.stat().st_size - reads))
        return point

    monkeypatch.setattr(Objective, "evaluate", evaluate_and_count)
    model = clone(model).fit(to_logging_array(X, log), y)
    assert set(costs) == {(1, 3)}
    assert len(costs) <= model.n_iter_ + 2
    assert len(reply_sizes) <= len(costs) + 5


@pytest.mark.parametrize("model", [NewtonLogistic(), CDLasso(), SGDLogistic(max_iter=1, tol=None)], ids=repr)
def test_what_reaches_the_client_does_not_grow_with_the_rows(model, reply_sizes):
    largest = []
    for n_rows in (1_000, 50_000):
        X, target, weights = (to_dask(values, n_rows // 2) for values in draw_data(n_rows))
        clone(model).fit(X, target > 0, weights).score(X, target > 0)
        largest.append(max(reply_sizes))
    assert largest[1] <= largest[0] + 16 < 2_000


@pytest.mark.parametrize(
    "search",
    [
        GridSearchCV(NewtonLogistic(), {"lam": [0.01, 0.1]}, cv=3),
        skhw.CDLassoCV(3, cv=3),
        skhw.NewtonLogisticCV(3, cv=3),
        skhw.IterationSearchCV(HillClimbLogistic(max_iter=3, tol=None), cv=3),
    ],
    ids=lambda search: type(search).__name__,
)
def test_joblib_s_dask_backend_runs_the_folds_on_the_workers(search, client):
    def get_process_id(estimator, X, y):
        return os.getpid()

    with joblib.parallel_config(backend="dask"):
        remote = clone(search).fit(X, Y).cv_results_
        pid_results = clone(search).set_params(scoring=get_process_id).fit(X, Y).cv_results_
    assert_allclose(remote["mean_test_score"], clone(search).fit(X, Y).cv_results_["mean_test_score"])
    assert {pid for k in range(3) for pid in pid_results[f"split{k}_test_score"]} <= set(client.run(os.getpid).values())


def test_skhw_neither_imports_nor_needs_dask_for_data_in_memory():
    code = (
        "import sys, skhw; skhw.CDLasso().fit([[0], [1]], [0, 1]).predict([[2]]);"
        "assert not {'dask', 'distributed'} & set(sys.modules)"
    )
    subprocess.run([sys.executable, "-c", code], check=True)


def test_a_fit_recovers_from_a_killed_worker(client, monkeypatch):
    rows = dask.persist(to_dask(X, 50), to_dask(Y, 50))
    expected = NewtonLogistic().fit(*rows)
    address = next(iter(client.who_has(rows[0]).values()))[0]  # one that holds a block
    killed_pid = client.run(os.getpid)[address]
    calls = []
    evaluate = Objective.evaluate

    def evaluate_and_kill_worker(*args, **kwargs):
        calls.append(None)
        if len(calls) == 2:
            os.kill(killed_pid, getattr(signal, "SIGKILL", signal.SIGTERM))
        return evaluate(*args, **kwargs)

    monkeypatch.setattr(Objective, "evaluate", evaluate_and_kill_worker)
    actual = NewtonLogistic().fit(*rows)
    client.wait_for_workers(2, timeout=120)  # its Nanny process restarts it
    assert killed_pid not in client.run(os.getpid).values()
    assert len(calls) > 2
    assert_array_equal(actual.coef_, expected.coef_)
    assert_array_equal(actual.intercept_, expected.intercept_)
