"""scikit-learn's callbacks, metadata requests and display, progress bars, and errors that name their cause."""

import copy
import pickle
import re
import subprocess
import sys

import numpy as np
import pytest
import sklearn
from adapters import ESTIMATORS, SEARCHES, make_dataset, parametrize_estimators
from matplotlib import pyplot
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse
from sklearn.callback import AutoPropagatedCallbackMixin, FitCallback, ScoringMonitor
from sklearn.model_selection import cross_validate
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

import skhw
from skhw.plotting import HistoryDisplay, PathErrorDisplay

SINGLE_FITS = [adapter for adapter in ESTIMATORS if adapter not in SEARCHES]


def make_estimator(adapter, **options):
    return adapter.make_estimator(lam=0.01, **options)


class EventLog(FitCallback):
    def __init__(self, stop_after=None):
        self.events = []
        self.stop_after = stop_after

    def setup(self, estimator, context):
        self.events.append("setup")

    def teardown(self, estimator, context):
        self.events.append("teardown")

    def on_fit_task_begin(self, estimator, context):
        self.events.append(f"begin {context.task_name}")

    def on_fit_task_end(self, estimator, context):
        self.events.append(f"end {context.task_name}")
        return self.events.count("end iteration") == self.stop_after


class PropagatedEventLog(AutoPropagatedCallbackMixin, EventLog):
    _max_propagation_depth = None


@parametrize_estimators(ESTIMATORS)
def test_callbacks_follow_a_fit_and_do_not_change_it(adapter):
    X, y = make_dataset(adapter)
    log = EventLog()
    model = make_estimator(adapter).set_callbacks(log).fit(X, y)
    assert log.events[:2] + log.events[-2:] == ["setup", "begin fit", "end fit", "teardown"]
    assert sum(event.startswith("begin") for event in log.events) == len(log.events) / 2 - 1
    assert (
        log.events.count("end fold") >= 3 if adapter in SEARCHES else log.events.count("end iteration") == model.n_iter_
    )
    assert_allclose(model.predict(X), make_estimator(adapter).fit(X, y).predict(X))
    assert_array_equal(pickle.loads(pickle.dumps(model.set_callbacks())).predict(X), model.predict(X))


@parametrize_estimators(SINGLE_FITS)
@pytest.mark.parametrize("tol", [None, 1e-12])
def test_a_callback_can_stop_a_fit(adapter, tol):
    model = make_estimator(adapter, tol=tol, max_iter=50).set_callbacks(EventLog(stop_after=1))
    assert model.fit(*make_dataset(adapter)).n_iter_ == 1


@parametrize_estimators(ESTIMATORS)
def test_a_pipeline_propagates_its_callbacks(adapter):
    log = PropagatedEventLog()
    make_pipeline(StandardScaler(), make_estimator(adapter)).set_callbacks(log).fit(*make_dataset(adapter))
    assert "end iteration" in log.events
    assert log.events.count("setup") == log.events.count("teardown") == 1


def test_partial_fit_is_a_task():
    log = EventLog()
    skhw.SGDLogistic().set_callbacks(log).partial_fit([[0.0], [1.0]], [0, 1], [0, 1])
    assert log.events == ["setup", "begin partial_fit", "end partial_fit", "teardown"]


@pytest.mark.parametrize("is_routed", [False, True])
def test_a_scoring_monitor_sees_each_iterate(is_routed):
    X, y = make_dataset(SINGLE_FITS[-1])
    weights = np.linspace(1, 2, len(y))
    monitor = ScoringMonitor(scoring_train="neg_log_loss")
    with sklearn.config_context(enable_metadata_routing=is_routed):
        model = skhw.HillClimbLogistic(max_iter=4, tol=None).set_callbacks(monitor).fit(X, y, weights)
    scores = [row["neg_log_loss"] for row in monitor.get_logs().train_scores if row["task_name"] == "iteration"]
    assert_allclose(scores, -model.history_["objective"][1:])


@parametrize_estimators(ESTIMATORS)
def test_metadata_is_requested_automatically(adapter):
    X, y = make_dataset(adapter)
    weights = np.linspace(0.1, 3, len(y))
    split = np.arange(70), np.arange(70, 100)
    expected = make_estimator(adapter).fit(X[:70], y[:70], weights[:70]).score(X[70:], y[70:], weights[70:])
    with sklearn.config_context(enable_metadata_routing=True):
        results = cross_validate(make_estimator(adapter), X, y, cv=[split], params={"sample_weight": weights})
        assert_allclose(results["test_score"], expected)
        if adapter not in SEARCHES:
            pipeline = make_pipeline(StandardScaler(), make_estimator(adapter)).fit(X, y, X_val=X, y_val=y)
            assert_allclose(pipeline[-1].history_["val_error"], pipeline[-1].history_["error"])


@pytest.mark.parametrize(
    "call",
    [
        lambda X, y: skhw.NewtonLogistic(verbose=True).fit(X, y),
        lambda X, y: skhw.CDLasso(verbose=True).fit(X, np.column_stack([y, -y])),
        lambda X, y: skhw.NewtonLogisticCV(l1_ratio=[0, 1], verbose=True).fit(X * [1e-4, 1, 1, 1, 1], y),
        lambda X, y: skhw.lasso_path(X, y, verbose=True),
        lambda X, y: skhw.logistic_path(X, y, [1, 0.1, 0], verbose=True),
    ],
)
def test_verbose_shows_one_labelled_bar_that_ends_complete(call, capsys):
    call(*make_dataset(SINGLE_FITS[-1]))
    output = capsys.readouterr().err
    assert output.count("\n") == 1
    assert re.match(r"\w+: 100%.*gap=\d\.\de-\d+", output.rpartition("\r")[2])


@pytest.mark.parametrize("estimator_class", [skhw.NewtonLogistic, skhw.SoftmaxRegression, skhw.SGDLogistic])
def test_l1_ratio_without_lam_warns(estimator_class):
    with pytest.warns(UserWarning, match="l1_ratio=1 has no effect, since lam=0"):
        estimator_class(l1_ratio=1).fit(*make_dataset(SINGLE_FITS[-1]))


@pytest.mark.parametrize(("n_features", "n_classes"), [(10**8, 4), (2 * 10**6, 200)])
def test_a_stream_past_the_size_limit_is_refused(n_features, n_classes):
    with pytest.raises(ValueError, match="features by classes"):
        skhw.SGDLogistic().partial_fit(sparse.csr_array((2, n_features)), [0, 1], range(n_classes))


@pytest.mark.parametrize("estimator", [skhw.HillClimbLogistic(), skhw.SGDLogistic()], ids=repr)
def test_an_iteration_search_past_the_size_limit_is_refused(estimator):
    with pytest.raises(ValueError, match="60,000 × 10,000"):
        skhw.IterationSearchCV(estimator).fit(np.ones((60_000, 1)), np.arange(60_000) % 10_000)


@pytest.mark.parametrize("estimator_class", [skhw.HillClimbLogistic, skhw.NewtonLogistic])
def test_an_iteration_search_needs_an_instance(estimator_class):
    with pytest.raises(TypeError, match=f"must be an instance, such as {estimator_class.__name__}"):
        skhw.IterationSearchCV(estimator_class).fit([[0], [1]], [0, 1])


@pytest.mark.parametrize("name", ["Orders $5_$10", "_held out"])
def test_the_name_of_validation_data_is_drawn_as_typed(name):
    X, y = make_dataset(SINGLE_FITS[0])
    displays = [
        PathErrorDisplay.from_path(skhw.lasso_path(X, y, 3), X, y, X, y, val_name=name),
        HistoryDisplay.from_estimator(skhw.CDLasso().fit(X, y, None, X, y), val_name=name),
    ]
    for display in displays:
        display.figure_.canvas.draw()
        text = display.ax_.get_legend().get_texts()[-1]
        assert (text.get_text(), text.get_parse_math()) == (name, False)
        pyplot.close(display.figure_)


@pytest.mark.parametrize("estimator", [skhw.CDLasso(), skhw.NewtonLogistic(1)], ids=repr)
def test_the_html_display_of_a_wide_model_builds_no_names(estimator, monkeypatch):
    model = sklearn.clone(estimator).fit(sparse.eye_array(4, 2**20, format="csr"), [0, 1, 0, 1])
    assert model.coef_names_[-1] == f"x{2**20 - 1}"
    monkeypatch.setattr("skhw._validation.layout.Layout.get_feature_names", pytest.fail)
    assert "coef_" in model._repr_html_()


@pytest.mark.parametrize("mode", ["normal", "all"])
def test_submodules_and_pickles_with_lazy_imports(mode):
    code = f"""if True:
        import pickle, sys
        sys.set_lazy_imports({mode!r})
        sys.set_lazy_imports_filter(lambda importer, *_: str(importer).startswith("skhw"))  # pandas cannot be lazy
        model = pickle.loads({pickle.dumps(skhw.CDLasso(0).fit([[0.0], [1.0]], [1.0, 3.0]))!r})
        assert round(model.predict([[2.0]])[0]) == 5 and b"_estimators" not in pickle.dumps(model)
        import skhw
        assert skhw.datasets.fetch_mnist and skhw.metrics.top_features and not hasattr(skhw, "other")
    """
    subprocess.run([sys.executable, "-c", code], check=True)


@pytest.mark.parametrize("estimator_class", [skhw.CDLasso, skhw.NewtonLogistic, skhw.SGDLogistic])
def test_a_model_with_assigned_coefficients_is_copied_as_it_is(estimator_class):
    model = estimator_class()
    vars(model).update(coef_=1.0, intercept_=2.0, n_features_in_=1)
    assert vars(copy.deepcopy(model)) == vars(model)
