"""X in another array library. array-api-strict's second device refuses every silent conversion, as a GPU does."""

import importlib.util
import pickle
import warnings
from contextlib import contextmanager, suppress
from unittest import SkipTest

import array_api_strict
import matplotlib.pyplot as plt
import numpy as np
import pytest
from adapters import (
    EXACT_NEWTON,
    HILL_CLIMB,
    LASSO,
    LASSO_PATH,
    LOGISTIC_PATH,
    NEWTON,
    ONE_HOT,
    SEARCHES,
    SOFTMAX,
    SOFTMAX_GD,
    STOCHASTIC,
    TEXTBOOK_LASSO,
    FitResult,
    make_dataset,
    parametrize_estimators,
)
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal
from processes import run_python
from sklearn import config_context
from sklearn.base import clone
from sklearn.model_selection import GridSearchCV, KFold
from sklearn.pipeline import make_pipeline
from sklearn.utils import get_tags
from sklearn.utils._array_api import move_estimator_to
from sklearn.utils.estimator_checks import estimator_checks_generator

import skhw
from skhw._losses import Binomial, Gaussian, Multinomial, OneHotSquaredError, allocate_totals, evaluate_loss
from skhw._matrices import device
from skhw._matrices.backend import ArrayBackend, to_numpy
from skhw.metrics import top_features
from skhw.plotting import CoefficientPathDisplay, TopFeaturesDisplay

CLASSIFIERS = [NEWTON, EXACT_NEWTON, HILL_CLIMB, SOFTMAX, SOFTMAX_GD, ONE_HOT]
ESTIMATORS = [LASSO, *CLASSIFIERS]
STRICT = ArrayBackend(array_api_strict, array_api_strict.Device("device1"))


def import_namespace(name):
    return pytest.importorskip(name) and importlib.import_module(f"array_api_compat.{name}")


@pytest.fixture(params=["strict", "torch-cpu", "torch-cpu-unseen", "torch-cuda", "cupy"])
def backend(request, monkeypatch):
    name, device_name, *_ = [*request.param.split("-"), None]
    if "unseen" in request.param:  # PyTorch computes the sums, as it would on a GPU
        monkeypatch.setattr("skhw._validation.devices.HOST_DEVICE_TYPES", ())
    if device_name == "cuda" and not pytest.importorskip("torch").cuda.is_available():
        pytest.skip("needs a GPU")
    selected = STRICT if "strict" in name else ArrayBackend(import_namespace(name), device_name)
    with enable_dispatch():
        yield ArrayBackend.from_array(selected.to_device(np.zeros(1)))


@contextmanager
def enable_dispatch():
    with config_context(array_api_dispatch=True):
        yield


def copy_to_host(fit):
    return FitResult(to_numpy(fit.coef), to_numpy(fit.intercept), fit.lam, fit.result)


def fit_on_backend(backend, adapter, X, y, weights=None, **options):
    arrays = backend.to_device(X), backend.to_device(y), None if weights is None else backend.to_device(weights)
    if adapter.is_estimator:
        fit = adapter.fit(*arrays, **options)
    else:
        path = adapter.factory(*arrays[:2], sample_weight=arrays[2], **adapter.build_arguments(options))
        fit = FitResult(path.coefs[-1, ...], path.intercepts[-1, ...], path.lams[-1], path)
    assert ArrayBackend.from_array(fit.coef) == ArrayBackend.from_array(fit.intercept) == backend
    return copy_to_host(fit)


def assert_optimal(backend, adapter, X, y, weights=None, **options):
    fit = fit_on_backend(backend, adapter, X, y, weights, **options)
    adapter.make_reference(X, y, weights, **options).assert_optimal(*adapter.get_coefficients(fit), adapter.tol)
    return fit


@pytest.mark.parametrize(
    "loss_function", [Binomial(), Multinomial(2), Multinomial(5), OneHotSquaredError(3), Gaussian(1, 0.0)]
)
@given(seed=st.integers(0, 10**6), size=st.sampled_from([0, 1e-9, 1, 30, 600, 1e6]))
def test_the_array_api_loss_equals_the_compiled_kernel(loss_function, seed, size):
    rng = np.random.default_rng(seed)
    products = size * rng.normal(size=(7, loss_function.n_outputs))
    intercept = size * rng.normal(size=loss_function.n_outputs)
    y = (
        rng.normal(size=(7, 2))
        if isinstance(loss_function, Gaussian)
        else rng.integers(max(loss_function.n_outputs, 2), size=7)
    )
    arguments = products, intercept, y, rng.random(7), allocate_totals(loss_function)
    on_device = list(map(STRICT.to_device, arguments))
    device_results = evaluate_loss(loss_function, *on_device)
    for actual, expected in zip(device_results, evaluate_loss(loss_function, *arguments), strict=True):
        assert_allclose(to_numpy(actual), expected, rtol=1e-12, atol=1e-300)
    assert_allclose(to_numpy(on_device[-1]), arguments[-1], rtol=1e-9, atol=1e-15 * max(size, 1))
    assert_allclose(to_numpy(on_device[-1])[0], arguments[-1][0], rtol=1e-12)  # a tiny loss has full relative precision


@parametrize_estimators([*ESTIMATORS, LASSO_PATH, LOGISTIC_PATH])
@pytest.mark.parametrize("n_classes", [2, 4])
@pytest.mark.parametrize("dtype", [np.float32, np.float64])
def test_a_fit_reaches_the_optimum_of_raw_weighted_columns(backend, adapter, n_classes, dtype):
    X, y = make_dataset(adapter, 700, 6, n_classes)
    X = (X * [1, 100, 0.01, 1, 0, 1] + [0, 0, 0, 2000, 3, 0]).astype(dtype)
    assert_optimal(backend, adapter, X, y, np.arange(700) % 4 / 2, lam=1e-3)


@parametrize_estimators([LASSO, NEWTON, SOFTMAX, LOGISTIC_PATH])
@pytest.mark.parametrize("shape", [(200, 12), (25, 80)])
@pytest.mark.parametrize("options", [{"l1_ratio": 1}, {"l1_ratio": 0.5, "standardize": True}, {"l1_ratio": 0}], ids=str)
def test_every_penalty(backend, adapter, shape, options):
    assert_optimal(backend, adapter, *make_dataset(adapter, *shape, 3), lam=0.02, **options)


@parametrize_estimators(ESTIMATORS)
def test_nearly_dependent_columns_in_float32(backend, adapter):
    years = np.repeat(np.arange(1990.0, 2021), 20)
    y = 1 * (np.random.default_rng(0).logistic(size=620) < 2 - ((years - 2005) / 6) ** 2)
    fit = assert_optimal(backend, adapter, np.float32([years, years**2]).T, y, lam=0)
    assert fit.result.gap_is_bound_


@parametrize_estimators(ESTIMATORS)
def test_a_fit_over_many_row_chunks_is_optimal(adapter, monkeypatch):
    monkeypatch.setattr(device, "CHUNK_BYTES", 0)
    with enable_dispatch():
        assert_optimal(STRICT, adapter, *make_dataset(adapter, 1000, 5, 3), lam=0, fit_intercept=False)


@pytest.mark.parametrize("n_classes", [2, 3])
@pytest.mark.parametrize(
    "model",
    [
        skhw.HillClimbLogistic(0.01, step_size=0.3, average=True),
        skhw.SoftmaxRegression(solver="gd", step_size=0.3),
        skhw.SoftmaxRegression(solver="gd", step_size=0.3, loss="squared_error"),
        skhw.NewtonLogistic(solver="exact", class_weight="balanced"),
    ],
    ids=repr,
)
def test_textbook_iterates_and_their_validation_are_numpys(backend, model, n_classes):
    X, y = make_dataset(NEWTON, 90, 4, n_classes)
    arrays = X[:60], y[:60], np.arange(60.0), X[60:], y[60:]
    model = clone(model).set_params(max_iter=4, tol=None)
    expected = clone(model).fit(*arrays)
    actual = model.fit(*map(backend.to_device, arrays))
    assert_allclose(to_numpy(actual.coef_), expected.coef_, atol=1e-12)
    assert "val_error" in actual.history_
    for name, values in expected.history_.items():
        assert_allclose(actual.history_[name], values, atol=1e-12)


@parametrize_estimators(ESTIMATORS)
@pytest.mark.parametrize("n_classes", [2, 3])
def test_a_fitted_model_has_the_methods_and_results_of_a_numpy_fit(backend, adapter, n_classes):
    X, y = make_dataset(adapter, n_classes=n_classes)
    options = {"lam": 0.01, "tol": 1e-12, "warm_start": True}
    expected = adapter.make_estimator(**options).fit(X, y)
    actual = adapter.make_estimator(**options)
    actual = pickle.loads(pickle.dumps(actual.fit(backend.to_device(X), backend.to_device(y))))
    assert actual.fit(backend.to_device(X), backend.to_device(y)).n_iter_ <= 1
    for name in "predict", "decision_function", "predict_proba", "predict_log_proba":
        if hasattr(expected, name):
            result = getattr(actual, name)(backend.to_device(X))
            assert ArrayBackend.from_array(result) == backend
            assert_allclose(to_numpy(result), getattr(expected, name)(X), atol=1e-5)
    for name in "score", "objective":
        assert getattr(actual, name)(backend.to_device(X), backend.to_device(y)) == pytest.approx(
            getattr(expected, name)(X, y)
        )
    target = None if adapter.is_regression else 1
    assert_allclose(top_features(actual, target=target), top_features(expected, target=target), atol=1e-5)


def test_robust_errors_and_firths_fit(backend):
    X, y = make_dataset(NEWTON, n_classes=2)
    groups = np.arange(len(y)) % 7
    model = skhw.NewtonLogistic(firth=True)
    for options in {"groups": groups}, {"covariance": "robust"}:
        actual = model.fit(*(data := (backend.to_device(X), backend.to_device(y)))).summary(*data, **options)
        assert_allclose(actual, model.fit(X, y).summary(X, y, **options), rtol=1e-6)


def test_summary(backend):
    X, y = make_dataset(NEWTON, n_classes=3)
    actual = skhw.NewtonLogistic().fit(backend.to_device(X), backend.to_device(y)).summary()
    assert_allclose(actual, skhw.NewtonLogistic().fit(X, y).summary(), rtol=1e-6)


@pytest.mark.parametrize("n_classes", [2, 3])
@pytest.mark.parametrize("has_proof", [True, False])
def test_a_separating_column_is_named(backend, n_classes, has_proof, monkeypatch):
    X, y = make_dataset(NEWTON, n_classes=n_classes)
    X[:, 3] = (y == 1) & (np.arange(100) < 30)
    if not has_proof:
        monkeypatch.setattr("skhw._objective.objective.MAX_FACTOR_ORDER", 0)
    with pytest.warns(skhw.SeparationWarning, match="by the columns x3,"):
        (skhw.NewtonLogistic() if has_proof else skhw.HillClimbLogistic(tol=1e-3)).fit(
            backend.to_device(X), backend.to_device(y)
        )


def test_labels_may_be_text_on_the_host(backend):
    X, y = make_dataset(NEWTON, n_classes=3)
    labels = np.array(["a", "b", "c"])[y]
    model = skhw.SoftmaxRegression(0.01).fit(backend.to_device(X), list(labels))
    assert_array_equal(model.predict(backend.to_device(X)), skhw.SoftmaxRegression(0.01).fit(X, labels).predict(X))


@pytest.mark.parametrize("dtype", [np.uint8, bool])
def test_whole_numbers_need_no_conversion(backend, dtype):
    X, y = make_dataset(NEWTON)
    X = np.clip(X + 1, 0, None).astype(dtype)
    model = assert_optimal(backend, NEWTON, X, y, lam=0.01).result
    assert to_numpy(model.predict_proba(backend.to_device(X))).dtype == np.float64


@pytest.mark.filterwarnings("ignore::skhw.SeparationWarning", "ignore::sklearn.exceptions.ConvergenceWarning")
@parametrize_estimators(ESTIMATORS)
def test_scikit_learns_array_api_checks_run_and_pass(adapter, present_devices_only):
    passed = 0
    for estimator, check in estimator_checks_generator(adapter.make_estimator()):
        if "array_api" in getattr(check, "func", check).__name__:
            with suppress(SkipTest):  # for a library or a device that is missing
                check(estimator)
                passed += 1
    assert passed >= 2


@parametrize_estimators([LASSO, NEWTON, SOFTMAX])
def test_scikit_learn_can_move_a_model_to_the_host(backend, adapter):
    X, y = make_dataset(adapter)
    model = adapter.fit(backend.to_device(X), backend.to_device(y), lam=0).result
    moved = move_estimator_to(model, np, "cpu")
    assert_allclose(moved.predict(X), to_numpy(model.predict(backend.to_device(X))))
    assert moved.objective(X, y) == pytest.approx(model.objective(backend.to_device(X), y))


def test_the_plots_take_a_model_and_a_path_from_a_device(backend):
    X, y = make_dataset(LASSO)
    model = skhw.CDLasso(standardize=True).fit(backend.to_device(X), y)
    path = skhw.lasso_path(backend.to_device(X), y, standardize=True, lams=5)
    displays = TopFeaturesDisplay.from_estimator(model), CoefficientPathDisplay.from_path(path)
    plt.close("all")
    assert all(display.ax_.has_data() for display in displays)


def test_a_tensor_of_no_conforming_library_is_converted():
    class Tensor:
        device = "cpu"

        def __dlpack_device__(self):
            return 1, 0

        def __array__(self, dtype=None, copy=None):
            return X

    X, y = make_dataset(NEWTON)
    assert_array_equal(skhw.NewtonLogistic().fit(Tensor(), y).coef_, skhw.NewtonLogistic().fit(X, y).coef_)


def test_a_search_around_a_pipeline():
    X, y = make_dataset(NEWTON, n_classes=3)
    search = GridSearchCV(make_pipeline(skhw.SoftmaxRegression()), {"softmaxregression__lam": [0.01, 9]}, cv=KFold(3))
    expected = clone(search).fit(X, y).cv_results_["mean_test_score"]
    with enable_dispatch():
        assert_allclose(search.fit(STRICT.to_device(X), STRICT.to_device(y)).cv_results_["mean_test_score"], expected)


@parametrize_estimators(ESTIMATORS)
def test_only_y_and_sample_weight_are_copied_to_the_host_and_only_once(adapter, monkeypatch):
    sizes = []
    from_dlpack = np.from_dlpack
    monkeypatch.setattr(np, "from_dlpack", lambda values, **to: sizes.append(values.size) or from_dlpack(values, **to))
    monkeypatch.setattr(device, "CHUNK_BYTES", 0)
    X, y = make_dataset(adapter, 3000, 4, 3)
    with enable_dispatch():
        adapter.fit(STRICT.to_device(X), STRICT.to_device(y), STRICT.to_device(np.ones(3000)), lam=0.01)
    assert [size for size in sizes if size > 25] == [3000, 3000] != sizes


@parametrize_estimators([*STOCHASTIC, TEXTBOOK_LASSO, *SEARCHES])
def test_other_modes_refuse_with_the_alternative(backend, adapter):
    assert not get_tags(adapter.make_estimator()).array_api_support
    with pytest.raises(TypeError, match="GridSearchCV" if adapter in SEARCHES else "Use the default mode"):
        adapter.fit(*map(backend.to_device, make_dataset(adapter)))


def test_a_stream_rejects_and_keeps_its_model(backend):
    X, y = make_dataset(NEWTON)
    model = skhw.SGDLogistic().partial_fit(X, y, [0, 1])
    with pytest.raises(TypeError, match="Use the default mode"):
        model.partial_fit(backend.to_device(X), y)
    assert model.n_iter_ == 1


@parametrize_estimators([*ESTIMATORS, *STOCHASTIC, *SEARCHES, LASSO_PATH])
def test_without_the_setting_the_error_names_it(adapter):
    X, y = make_dataset(adapter)
    for name, arrays in ("X", (STRICT.to_device(X), y)), ("y", (X, STRICT.to_device(y))):
        with pytest.raises(ValueError, match=f"{name} is an array of array_api_strict.*array_api_dispatch=True"):
            adapter.fit(*arrays)


def test_a_model_rejects_input_from_another_backend(backend):
    X, y = make_dataset(NEWTON)
    for train, test in (X, backend.to_device(X)), (backend.to_device(X), X):
        with pytest.raises(ValueError, match=r"NewtonLogistic.predict\(\) must use the same namespace"):
            skhw.NewtonLogistic().fit(train, y).predict(test)


@parametrize_estimators([LASSO, NEWTON, SOFTMAX_GD])
@pytest.mark.parametrize("value", [np.nan, np.inf])
@pytest.mark.parametrize("weight", [0, 1])
def test_values_that_are_not_finite_are_rejected(backend, adapter, value, weight):
    X, y = make_dataset(adapter)
    model = adapter.fit(backend.to_device(X), y, lam=0.1).result
    X[5, 2] = value
    with pytest.raises(ValueError, match=r"X contains (NaN|infinity)"):
        adapter.fit(backend.to_device(X), y, np.where(np.arange(100) == 5, weight, 1), lam=0.1)
    with pytest.raises(ValueError, match=r"X contains (NaN|infinity)"), warnings.catch_warnings(action="ignore"):
        model.predict(backend.to_device(X))


@pytest.mark.parametrize(
    ("X", "cause"),
    [(np.ones(4), "2D"), (np.ones((0, 2)), "2D"), (np.ones((4, 2), complex), "real"), (np.ones((3, 2)), "3 and 4")],
)
def test_a_malformed_x_is_named(backend, X, cause):
    with pytest.raises(ValueError, match=cause):
        skhw.NewtonLogistic().fit(backend.to_device(X), [0, 1, 0, 1])


def test_a_device_without_float64_is_rejected():
    X = array_api_strict.ones((2, 1), dtype=array_api_strict.float32, device=array_api_strict.Device("no_float64"))
    with enable_dispatch(), pytest.raises(TypeError, match="float64"):
        skhw.NewtonLogistic().fit(X, [0, 1])


@pytest.mark.parametrize("dtype", ["float16", "bfloat16", "float32"])
def test_low_precision_tensors_that_require_grad(backend, dtype):
    """In low precision, with a gradient, and with float32 products set to keep only a few digits."""
    if "torch" not in str(backend):
        pytest.skip("is about PyTorch")
    torch = pytest.importorskip("torch")
    X, y = make_dataset(SOFTMAX, 2000, 64, 4)
    tensor = backend.to_device(X).to(getattr(torch, dtype)).requires_grad_()
    before = torch.get_float32_matmul_precision()
    torch.set_float32_matmul_precision("medium")
    try:
        model = skhw.SoftmaxRegression(1e-4).fit(tensor, backend.to_device(y))
    finally:
        torch.set_float32_matmul_precision(before)
    assert model.predict_proba(tensor).dtype == torch.float32
    SOFTMAX.make_reference(to_numpy(tensor.double()), y, lam=1e-4).assert_optimal(
        to_numpy(model.coef_), to_numpy(model.intercept_), 1e-6
    )


def test_without_the_setting_a_cpu_tensor_is_read_as_numpys():
    torch = pytest.importorskip("torch")
    X, y = make_dataset(NEWTON)
    model = skhw.SGDLogistic(0.1, random_state=0).fit(torch.asarray(X), torch.asarray(y))
    assert_array_equal(model.predict(torch.asarray(X)), clone(model).fit(X, y).predict(X), strict=True)


def test_no_tensor_library_is_imported():
    code = "skhw.NewtonLogistic(0.1).fit([[0], [1]], [0, 1]); print(*sys.modules)"
    assert not {"torch", "cupy", "jax", "array_api_strict"} & set(run_python(code).split())


@pytest.mark.parametrize("is_dispatched", [False, True])
@pytest.mark.parametrize("dtype_name", ["bfloat16", "float16"])
def test_narrow_floats_and_tensors_that_require_gradients(is_dispatched, dtype_name):
    torch = pytest.importorskip("torch")
    X, y = make_dataset(LASSO)
    y = np.round(y)
    weights = 1.0 + np.arange(len(y)) % 2
    expected = skhw.CDLasso().fit(X, y, weights)
    tensor = torch.tensor(X, requires_grad=True)
    outcomes = [torch.tensor(values).to(getattr(torch, dtype_name)) for values in (y, weights)]
    with config_context(array_api_dispatch=is_dispatched):
        model = skhw.CDLasso().fit(tensor, *outcomes)
        predictions = to_numpy(model.predict(tensor))
        score = model.score(tensor, *outcomes)
    assert_allclose(predictions, expected.predict(X))
    assert score == pytest.approx(expected.score(X, y, weights))


@parametrize_estimators([LASSO, NEWTON])
def test_penalty_factor_on_the_device(backend, adapter):
    X, y = make_dataset(adapter)
    factors = np.arange(5.0)
    fit = adapter.fit(backend.to_device(X), y, lam=0.1, penalty_factor=backend.to_device(factors), tol=1e-12)
    assert_allclose(to_numpy(fit.coef), adapter.fit(X, y, lam=0.1, penalty_factor=factors, tol=1e-12).coef, atol=1e-5)
