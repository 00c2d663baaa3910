"""Sparse matrices whose arrays contradict each other. Each is tried in a fork, since an undetected one may crash."""

import os
import sys

import numpy as np
from adapters import ALL_ESTIMATORS_AND_PATHS, make_dataset
from scipy import sparse

LARGE_INDEX = 10**8


def make_item_setter(attribute, index, value):
    return lambda X: getattr(X, attribute).__setitem__(index, value)


def make_attribute_mapper(attribute, function):
    return lambda X: setattr(X, attribute, function(getattr(X, attribute)))


def increment_max_index(X):
    X.indices[-1] = X.indices.max() + 1


COMPRESSED_FAULTS = {
    "index off by one": increment_max_index,
    "index out of range": make_item_setter("indices", -1, LARGE_INDEX),
    "negative index": make_item_setter("indices", 0, -1),
    "index that wraps in 32 bits": make_attribute_mapper("indices", lambda indices: indices.astype(np.int64) + 2**32),
    "decreasing indptr": make_item_setter("indptr", 1, LARGE_INDEX),
    "negative indptr": make_item_setter("indptr", 1, -LARGE_INDEX),
    "indptr past the data": make_item_setter("indptr", -1, LARGE_INDEX),
    "indptr not from zero": make_item_setter("indptr", 0, 1),
    "short indptr": make_attribute_mapper("indptr", lambda indptr: indptr[:-1]),
    "short data": make_attribute_mapper("data", lambda data: data[:3]),
    "short indices": make_attribute_mapper("indices", lambda indices: indices[:3]),
}
FAULTS = {
    **dict.fromkeys(["csr", "csc", "bsr"], COMPRESSED_FAULTS),
    "coo": {
        "row out of range": make_item_setter("row", 0, LARGE_INDEX),
        "column off by one": make_item_setter("col", 0, 5),
        "negative row": make_item_setter("row", 0, -1),
        "short data": make_attribute_mapper("data", lambda data: data[:3]),
    },
    "lil": {
        "column out of range": make_item_setter("rows", 0, [0, 1, 2, 3, LARGE_INDEX]),
        "negative column": make_item_setter("rows", 0, [-1, 1, 2, 3, 4]),
        "fewer values than columns": make_item_setter("data", 0, [1.0]),
        "more values than columns": make_item_setter("data", 0, [1.0] * 100_000),
        "missing rows": make_attribute_mapper("rows", lambda rows: rows[:3]),
    },
    "dok": {"row out of range": lambda X: X.setdefault((LARGE_INDEX, 0), 1.0)},
    "dia": {
        "short offsets": make_attribute_mapper("offsets", lambda offsets: offsets[:3]),
        "short data": make_attribute_mapper("data", lambda data: data[:3].copy()),
    },
}


def assert_rejected(X, models):
    for adapter, model in zip(ALL_ESTIMATORS_AND_PATHS, models, strict=True):
        y = make_dataset(adapter, 40)[1]
        calls = [(adapter.fit, X, y)] + ([(model.predict, X)] if adapter.is_estimator else [])
        for function, *arguments in calls:
            try:
                function(*arguments)
            except ValueError as error:
                assert "X is a malformed sparse matrix" in str(error), error
            else:
                raise AssertionError(f"{adapter} accepted it")


def print_unrejected_faults():
    models = [adapter.fit(*make_dataset(adapter, 40), lam=0.1).result for adapter in ALL_ESTIMATORS_AND_PATHS]
    for sparse_format, faults in FAULTS.items():
        for name, corrupt in faults.items():
            X = sparse.csr_array(make_dataset(ALL_ESTIMATORS_AND_PATHS[0], 40)[0]).asformat(sparse_format)
            getattr(X, "has_canonical_format", None)  # SciPy caches this attribute
            corrupt(X)
            sys.stdout.flush()
            if not (child := os.fork()):
                try:
                    assert_rejected(X, models)
                except Exception as error:
                    print(f"{sparse_format}, {name}: {error!r}", flush=True)
                os._exit(0)
            if status := os.waitpid(child, 0)[1]:
                print(f"{sparse_format}, {name}: crashed with status {status}")
