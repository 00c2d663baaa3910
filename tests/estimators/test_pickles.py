"""A model stored by any release must load with every attribute and predict the same."""

import inspect
import io
import json
import pickle
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.base import BaseEstimator, clone

import skhw

STORED = sorted((Path(__file__).parents[1] / "pickles").glob("*/*.pkl"))
parametrize_pickles = pytest.mark.parametrize("path", STORED, ids=lambda path: f"{path.parent.name}-{path.stem}")


def get_class_name(path):
    return path.stem.partition("-")[0]


def load_pickle(path):
    record = json.loads(path.with_suffix(".json").read_text())
    X = pd.DataFrame(record.pop("X"), columns=["a", "b", "c"])
    return pickle.loads(path.read_bytes()), X, np.array(record.pop("y")), record


def list_referenced_modules(stored):
    modules = set()

    class RecordingUnpickler(pickle.Unpickler):
        def find_class(self, module, name):
            modules.add(module)
            return super().find_class(module, name)

    RecordingUnpickler(io.BytesIO(stored)).load()
    return modules


def test_every_estimator_is_stored():
    public = (getattr(skhw, name) for name in skhw.__all__)
    estimators = {kind.__name__ for kind in public if isinstance(kind, type) and issubclass(kind, BaseEstimator)}
    assert {get_class_name(path) for path in STORED if path.parent.name == skhw.__version__} == estimators


@parametrize_pickles
def test_a_loaded_model_predicts_the_same(path):
    model, X, y, expected = load_pickle(path)
    for name, values in expected.items():
        actual = model.objective(X, y) if name == "objective" else getattr(model, name)(X)
        (assert_allclose if np.asarray(values).dtype == float else assert_array_equal)(actual, values)


@parametrize_pickles
def test_a_loaded_model_has_every_fitted_attribute(path):
    model, X, y, _ = load_pickle(path)
    assert vars(model).keys() >= vars(clone(model).fit(X, y)).keys()


@parametrize_pickles
def test_a_pickle_references_no_private_module(path):
    model, X, y, _ = load_pickle(path)
    for stored in (path.read_bytes(), pickle.dumps(clone(model).fit(X, y))):
        assert {module for module in list_referenced_modules(stored) if not module.startswith("numpy")} == {"skhw"}


def test_a_stored_path_names_no_private_module():
    path = skhw.lasso_path([[0.0], [2.0]], [0.0, 4.0], lams=[8, 4], standardize=True)
    assert {module for module in list_referenced_modules(pickle.dumps(path)) if not module.startswith("numpy")} == {
        "skhw"
    }
    loaded = pickle.loads(pickle.dumps(path))
    assert (type(loaded), loaded.scale.tolist(), loaded.coefs.tolist()) == (type(path), [1], path.coefs.tolist())


@pytest.mark.parametrize("name", skhw.__all__)
def test_getsource_finds_public_names(name):
    assert f" {name}(" in inspect.getsource(getattr(skhw, name)).partition('"""')[0]


@pytest.mark.parametrize(
    "path", [path for path in STORED if get_class_name(path) == "NewtonLogistic" or "table" in path.stem]
)
def test_a_stored_fit_has_its_summary(path):
    model, X, y, _ = load_pickle(path)
    pd.testing.assert_frame_equal(model.summary(), clone(model).fit(X, y).summary(), rtol=1e-5)
    tables = (fit.summary(X, y, groups=np.arange(len(y)) % 9) for fit in (model, clone(model).fit(X, y)))
    pd.testing.assert_frame_equal(*tables, rtol=1e-5)


@pytest.mark.parametrize("path", [path for path in STORED if get_class_name(path) == "SGDLogistic"])
def test_a_loaded_model_continues_partial_fit(path):
    model, X, y, _ = load_pickle(path)
    updates = model.n_updates_
    assert model.partial_fit(X, y).n_updates_ == updates + 1
    assert model.objective(X, y) < np.log(len(model.classes_))


@pytest.mark.parametrize("path", [path for path in STORED if path.stem.endswith(("-table", "-firth"))])
def test_a_model_of_release_0_2_gives_an_unseen_level_no_effect(path):
    model, X, _, _ = load_pickle(path)
    predict = getattr(model, "decision_function", model.predict)
    with pytest.warns(UserWarning, match="not seen in training"):
        assert_array_equal(predict(X.assign(c="middle")), predict(X.assign(c="left")))
