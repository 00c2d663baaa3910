import io

import matplotlib.pyplot as plt
import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse
from sklearn.compose import make_column_transformer
from sklearn.datasets import load_diabetes, load_iris
from sklearn.exceptions import NotFittedError
from sklearn.linear_model import Ridge
from sklearn.metrics import get_scorer
from sklearn.model_selection import GridSearchCV
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import FunctionTransformer, OneHotEncoder, StandardScaler

from skhw import (
    CDLasso,
    CDLassoCV,
    HillClimbLogistic,
    IterationSearchCV,
    NewtonLogistic,
    NewtonLogisticCV,
    RegularizationPath,
    SGDLogistic,
    SoftmaxRegression,
    lasso_path,
    logistic_path,
)
from skhw.plotting import (
    CoefficientPathDisplay,
    CrossValidationDisplay,
    HistoryDisplay,
    IntervalDisplay,
    PathErrorDisplay,
    SparsityDisplay,
    SupportRecoveryDisplay,
    TopFeaturesDisplay,
)

X, Y = load_diabetes(return_X_y=True, as_frame=True)
HIGH = np.where(Y > 140, "high", "low")
IRIS_X = load_iris().data
SPECIES = load_iris().target_names[load_iris().target]
PATH = RegularizationPath(
    np.array([4.0, 2.0, 1.0]), np.array([[0, 0, 0, 0], [0, 2, 0, 0], [1, 3, -5, 0.0]]), np.zeros(3)
)
SPECIAL_NAMES = ["$5 to $10", r"$\nonsense$", r"a\$b", "_id", r"C:\new", "$"]


@pytest.fixture(autouse=True)
def close_figures():
    yield
    plt.close("all")


def get_legend_labels(display):
    return [text.get_text() for text in display.ax_.get_legend().get_texts()]


def get_curve(display, label):
    (line,) = (line for line in display.ax_.lines if line.get_label() == label)
    return line.get_xydata().T


def get_bar_lengths(display):
    """Name and length of each bar, from the top down."""
    ax = display.ax_
    names = dict(zip(ax.get_yticks(), (label.get_text() for label in ax.get_yticklabels()), strict=True))
    patches = sorted(ax.patches, key=lambda bar: -bar.get_y())
    return {names[round(bar.get_center()[1])]: bar.get_width() for bar in patches}


PLOT_FUNCTIONS = {
    "weights": lambda ax: CoefficientPathDisplay.from_path(PATH, ax=ax),
    "sparsity": lambda ax: SparsityDisplay.from_path(PATH, ax=ax),
    "error": lambda ax: PathErrorDisplay.from_path(PATH, IRIS_X, IRIS_X[:, 0], ax=ax),
    "recovery": lambda ax: SupportRecoveryDisplay.from_path(PATH, [1, 1, 0, 0], ax=ax),
    "history": lambda ax: HistoryDisplay.from_estimator(CDLasso().fit(X, Y), ax=ax),
    "top": lambda ax: TopFeaturesDisplay.from_estimator(CDLasso().fit(X, Y), ax=ax),
    "cv": lambda ax: CrossValidationDisplay.from_estimator(CDLassoCV(5).fit(X, Y), ax=ax),
}


@pytest.mark.parametrize("draw", PLOT_FUNCTIONS.values(), ids=PLOT_FUNCTIONS)
def test_a_display_uses_the_given_axes_and_draws_again_on_new_ones(draw):
    figure, ax = plt.subplots()
    display = draw(ax)
    assert (display.ax_, display.figure_) == (ax, figure)
    assert plt.get_fignums() == [figure.number]
    assert ax.get_xlabel()
    assert (ax.get_xscale() == "log") == ("λ" in ax.get_xlabel())
    assert display.plot() is display
    assert display.figure_ is not figure
    assert len(display.ax_.get_children()) == len(ax.get_children())
    display.figure_.canvas.draw()


def test_coefficient_paths_are_named_by_size_or_as_asked():
    assert get_legend_labels(CoefficientPathDisplay.from_path(PATH)) == ["x1", "x2", "x0"]
    assert get_legend_labels(CoefficientPathDisplay.from_path(PATH, dict.fromkeys("abcd").keys())) == ["b", "c", "a"]
    display = CoefficientPathDisplay.from_path(PATH, list("abcd"), features=["d", "c"])
    assert get_legend_labels(display) == ["d", "c"]
    handles = display.ax_.get_legend().legend_handles
    by_colour = {line.get_color(): line.get_xydata().tolist() for line in display.ax_.lines}
    assert by_colour[handles[1].get_color()] == [[4, 0], [2, 0], [1, -5]]


def test_a_wide_path_names_few_curves_in_a_legend_that_hides_none():
    coefs = np.outer([0, 1, 2], np.arange(2000.0))
    display = CoefficientPathDisplay.from_path(PATH._replace(coefs=coefs))
    display.figure_.canvas.draw()
    assert get_legend_labels(display) == [*(f"x{j}" for j in range(1999, 1992, -1)), "493 more"]
    assert display.coefs.shape == (3, 500)
    box = display.ax_.get_legend().get_window_extent()
    assert display.ax_.bbox.x1 <= box.x0 < box.x1 <= display.figure_.bbox.x1


def test_sparsity_and_recovery_match_a_count_by_hand():
    assert SparsityDisplay.from_path(PATH).ax_.lines[0].get_xydata().tolist() == [[4, 0], [2, 1], [1, 3]]
    points = SupportRecoveryDisplay.from_path(PATH, [1, 1, 0, 0]).ax_.collections[0]
    assert_allclose(points.get_offsets(), [[0, 0], [0, 1 / 2], [1 / 3, 1]])
    assert_array_equal(points.get_array(), PATH.lams)


def test_several_outputs_are_counted_together():
    path = RegularizationPath(PATH.lams, PATH.coefs.reshape(3, 2, 2), np.zeros((3, 2)))
    assert_array_equal(SparsityDisplay.from_path(path).n_nonzero, [0, 1, 3])
    assert_allclose(SupportRecoveryDisplay.from_path(path, [[1, 1], [0, 0]]).fdr, [0, 0, 1 / 3])
    display = CoefficientPathDisplay.from_path(path, ["a", "b"], features="a")
    assert get_legend_labels(display) == ["a (target 0)", "a (target 1)"]
    assert_array_equal(CoefficientPathDisplay.from_path(path, target=1).coefs, [[0], [0], [-5]])


def test_a_zero_penalty_stays_on_the_axis():
    path = PATH._replace(lams=np.array([4, 0.2, 0]))
    ax = SparsityDisplay.from_path(path).ax_
    assert ax.get_xlim()[0] < 0 < 4 < ax.get_xlim()[1]
    SupportRecoveryDisplay.from_path(path, [1, 1, 0, 0]).figure_.canvas.draw()


def test_a_model_without_weights_gives_empty_plots():
    assert get_bar_lengths(TopFeaturesDisplay.from_estimator(CDLasso(lam=1e9).fit(X, Y))) == {}
    display = CoefficientPathDisplay.from_path(PATH._replace(coefs=np.zeros((3, 4))))
    display.figure_.canvas.draw()
    assert display.names == []


@pytest.mark.parametrize(
    ("path_function", "estimator", "data", "y", "lams"),
    [
        (lasso_path, CDLasso, X, Y, [300, 3]),
        (lasso_path, CDLasso, X, np.column_stack([Y, np.sqrt(Y)]), [300, 3]),
        (logistic_path, NewtonLogistic, sparse.csr_array(X), HIGH, [0.1, 1e-4]),
        (logistic_path, NewtonLogistic, IRIS_X, SPECIES, [1, 1e-3]),
    ],
    ids=["regression", "two targets", "binary", "multiclass"],
)
def test_path_errors_are_those_of_separate_fits(path_function, estimator, data, y, lams):
    train = (data[::2], y[::2])
    held_out = (data[1::2], y[1::2])
    display = PathErrorDisplay.from_path(path_function(*train, lams, tol=1e-10), *train, *held_out, val_name="Test")
    models = [estimator(lam, tol=1e-10).fit(*train) for lam in lams]
    for label, (rows, y_true) in {"Training": train, "Test": held_out}.items():
        predictions = [model.predict(rows) for model in models]
        y_true = np.asarray(y_true)
        errors = [np.mean((p - y_true) ** 2 if estimator is CDLasso else p != y_true) for p in predictions]
        assert_allclose(get_curve(display, label), [lams, errors], rtol=1e-4)


def test_a_lasso_on_two_values_is_scored_by_squared_error():
    y = (Y > 140) * 1.0
    by_path = PathErrorDisplay.from_path(lasso_path(X, y, 3), X, y, error="squared")
    by_model = PathErrorDisplay.from_estimator(CDLasso().fit(X, y), X, y, lams=3)
    for display in (by_path, by_model):
        assert display.errors["Training"][0] == pytest.approx(np.var(y))


@pytest.mark.parametrize(
    ("model", "data", "y"),
    [
        (CDLasso(500, l1_ratio=0.9, positive=True, fit_intercept=False), X, Y),
        (CDLassoCV(5, penalty_factor=np.arange(10.0)), X, Y),
        (NewtonLogistic(0.01, l1_ratio=1, class_weight={"high": 3, "low": 1}), X, HIGH),
        (NewtonLogisticCV(4, cv=2), X, HIGH),
        (SoftmaxRegression(0.01), IRIS_X, SPECIES),
        (HillClimbLogistic(0.01), X, HIGH),
    ],
    ids=lambda value: type(value).__name__,
)
def test_the_path_of_a_model_passes_through_the_model(model, data, y):
    pipeline = make_pipeline(StandardScaler(), model.set_params(tol=1e-10)).fit(data, y)
    options = {"lams": [getattr(model, "lam_", None) or model.lam], "tol": 1e-10}
    names = pipeline[0].get_feature_names_out()
    display = CoefficientPathDisplay.from_estimator(pipeline, data, y, features=names, **options)
    assert_allclose(display.coefs[0], model.coef_.T.ravel(), rtol=1e-3, atol=1e-4)
    sparsity = SparsityDisplay.from_estimator(pipeline, data, y, **options)
    assert sparsity.n_nonzero == [np.count_nonzero(model.coef_)]
    errors = PathErrorDisplay.from_estimator(pipeline, data, y, data[:50], y[:50], **options).errors
    prediction = pipeline.predict(data[:50])
    expected = np.mean(prediction != y[:50] if hasattr(model, "classes_") else (prediction - y[:50]) ** 2)
    assert_allclose(errors["Validation"], expected, rtol=1e-4)


@pytest.mark.parametrize(("metric", "label"), [("objective", "Objective"), ("error", "Misclassification rate")])
def test_history_draws_both_curves(metric, label):
    model = HillClimbLogistic(max_iter=5, tol=None).fit(X[:300], HIGH[:300], X_val=X[300:], y_val=HIGH[300:])
    display = HistoryDisplay.from_estimator(model, metric=metric)
    assert_array_equal(get_curve(display, "Training"), [range(6), model.history_[metric]])
    assert_array_equal(get_curve(display, "Validation"), [range(6), model.history_[f"val_{metric}"]])
    assert (display.ax_.get_xlabel(), display.ax_.get_ylabel()) == ("Iteration", label)


def test_histories_name_their_units_and_share_axes():
    epochs, updates = (SGDLogistic(max_iter=2, tol=None, record_every=k).fit(X, HIGH) for k in (None, 5))
    first = HistoryDisplay.from_estimator(epochs, name="A")
    second = HistoryDisplay.from_estimator(updates, name="B", ax=first.ax_)
    assert (first.iteration_name, second.iteration_name) == ("Epoch", "Update")
    assert get_legend_labels(second) == ["A, training", "B, training"]
    lasso = HistoryDisplay.from_estimator(CDLasso().fit(X, Y), metric="error")
    assert lasso.ax_.get_ylabel() == "Mean squared error"


def test_top_features_unwrap_a_search_and_nested_pipelines():
    frame = pd.DataFrame({"size": np.arange(30.0), "colour": ["blue", "green", "red"] * 10})
    y = 2 * frame["size"] + frame["colour"].map({"blue": 0, "green": 5, "red": -3})
    encode = make_column_transformer((OneHotEncoder(drop="first"), ["colour"]), remainder="passthrough")
    encode.set_params(verbose_feature_names_out=False)
    pipeline = make_pipeline(encode, "passthrough", make_pipeline(StandardScaler(with_std=False), CDLasso()))
    search = GridSearchCV(pipeline, {"pipeline__cdlasso__lam": [1e-6, 100]}).fit(frame, y)
    drawn = get_bar_lengths(TopFeaturesDisplay.from_estimator(search))
    assert list(drawn) == ["colour_green", "size", "colour_red"]
    assert_allclose(list(drawn.values()), [5, 2, -3], rtol=1e-4)
    assert set(get_legend_labels(CoefficientPathDisplay.from_estimator(search, frame, y))) == set(drawn)
    assert HistoryDisplay.from_estimator(search).curves["Training"][-1] < 1e-3


def test_a_step_that_cannot_name_its_columns_leaves_them_numbered():
    pipeline = make_pipeline(FunctionTransformer(lambda X: X.to_numpy()[:, 2:3]), Ridge()).fit(X, Y)
    assert list(get_bar_lengths(TopFeaturesDisplay.from_estimator(pipeline))) == ["x0"]
    assert list(get_bar_lengths(TopFeaturesDisplay.from_estimator(pipeline, ["bmi"]))) == ["bmi"]


def test_top_features_of_several_classes_and_targets():
    model = SoftmaxRegression(0.01).fit(IRIS_X, SPECIES)
    row, column = np.unravel_index(model.coef_.argmax(), model.coef_.shape)
    top = next(iter(get_bar_lengths(TopFeaturesDisplay.from_estimator(model)).items()))
    assert top == (f"x{column} (class {model.classes_[row]})", model.coef_.max())
    one_class = get_bar_lengths(TopFeaturesDisplay.from_estimator(model, target="virginica"))
    assert one_class == {f"x{j}": weight for j, weight in enumerate(model.coef_[2])}

    lasso = CDLasso(100).fit(X, np.column_stack([Y, -2 * Y]))
    assert list(get_bar_lengths(TopFeaturesDisplay.from_estimator(lasso, k=1)))[-1].endswith("(target 1)")
    assert get_bar_lengths(TopFeaturesDisplay.from_estimator(lasso, target=1))["bmi"] == lasso.coef_[1, 2]


def test_the_first_of_two_classes_has_the_opposite_weights():
    model = NewtonLogistic(0.01).fit(X, HIGH)
    default, low, high = (
        get_bar_lengths(TopFeaturesDisplay.from_estimator(model, target=target)) for target in (None, "low", "high")
    )
    assert default["bmi"] == low["bmi"] == -high["bmi"] == model.coef_[0, 2]


@pytest.mark.parametrize("kind", ["path", "top"])
def test_names_with_special_characters_are_rendered_literally(kind):
    frame = X.iloc[:, :6].set_axis(SPECIAL_NAMES, axis=1)
    model = CDLasso(1e-3).fit(frame, Y)
    if kind == "path":
        display = CoefficientPathDisplay.from_estimator(model, frame, Y)
    else:
        display = TopFeaturesDisplay.from_estimator(model)
    svg = io.StringIO()
    with plt.rc_context({"svg.fonttype": "none"}):  # each plain string becomes one <text> element
        display.figure_.savefig(svg, format="svg")
    assert [name for name in SPECIAL_NAMES if f">{name}</text>" not in svg.getvalue()] == []


@pytest.mark.parametrize(
    ("search", "y", "label", "sign"),
    [
        (CDLassoCV(8), Y, "Mean squared error", -1),
        (CDLassoCV(8, scoring="r2"), Y, "R2", 1),
        (CDLassoCV(8, scoring=get_scorer("r2")), Y, "Score", 1),
        (NewtonLogisticCV(5), HIGH, "Log loss", -1),
        (IterationSearchCV(HillClimbLogistic(step_size=0.1, max_iter=9, tol=None)), HIGH, "Accuracy", 1),
    ],
)
def test_the_cross_validation_curve_its_band_and_its_choices(search, y, label, sign):
    display = CrossValidationDisplay.from_estimator(make_pipeline(StandardScaler(), search).fit(X, y))
    results = search.cv_results_
    folds = sign * np.array([results[f"split{k}_test_score"] for k in range(5)])
    values = results["lam" if "lam" in results else "max_iter"]
    assert display.ax_.get_ylabel() == label
    assert_allclose(get_curve(display, "Mean over the folds"), [values, folds.mean(axis=0)])
    outline = display.ax_.collections[0].get_paths()[0].vertices
    widths = [np.ptp(outline[outline[:, 0] == value, 1]) for value in values]
    assert_allclose(widths, 2 * results["sem_test_score"])
    chosen = [search.lam_min_, search.lam_1se_] if "lam" in results else [search.best_iter_]
    assert [line.get_xdata()[0] for line in display.ax_.lines[1:]] == chosen


@pytest.mark.parametrize(
    ("draw", "message"),
    [
        (lambda: CoefficientPathDisplay.from_path(PATH, ["a"]), r"must hold 4 names, got shape \(1,\)"),
        (lambda: CoefficientPathDisplay.from_path(PATH, features=["x1", "y"]), r"\['y'\]"),
        (lambda: CoefficientPathDisplay.from_path(PATH, target=3), "target must be"),
        (lambda: SupportRecoveryDisplay.from_path(PATH, [1, 0]), "true_coef must have shape"),
        (lambda: PathErrorDisplay.from_path(PATH, X, Y), "10 features, but the model has 4"),
        (lambda: PathErrorDisplay.from_path(PATH, X, Y, X), "together"),
        (lambda: PathErrorDisplay.from_path(PATH, X, Y, X.iloc[:, ::-1], Y), "same order"),
        (lambda: PathErrorDisplay.from_path(PATH, X, Y, error="mse"), "error must be"),
        (lambda: HistoryDisplay.from_estimator(CDLasso().fit(X, Y), metric="loss"), "metric must be"),
    ],
)
def test_wrong_arguments_are_named_and_leave_no_figure(draw, message):
    with pytest.raises(ValueError, match=message):
        draw()
    assert plt.get_fignums() == []


def test_unsuitable_estimators_are_rejected():
    for unfitted in (CDLasso(), make_pipeline(StandardScaler(), CDLasso()), GridSearchCV(CDLasso(), {})):
        with pytest.raises(NotFittedError):
            TopFeaturesDisplay.from_estimator(unfitted)
    with pytest.raises(TypeError, match="history_, which Ridge"):
        HistoryDisplay.from_estimator(Ridge().fit(X, Y))
    with pytest.raises(TypeError, match="holds no CDLassoCV"):
        CrossValidationDisplay.from_estimator(GridSearchCV(Ridge(), {"alpha": [1]}).fit(X, Y))
    for model in (Ridge(), SoftmaxRegression(0.1), SoftmaxRegression(loss="squared_error")):
        with pytest.raises(TypeError, match="no path"):
            SparsityDisplay.from_estimator(model.fit(X, Y > 140), X, Y > 140)


def test_standardised_weights_are_ranked_and_drawn_per_standard_deviation():
    rng = np.random.default_rng(0)
    Z = rng.normal(size=(200, 3))
    frame = pd.DataFrame(Z * [1e4, 1, 1], columns=["wide", "b", "c"])
    y = Z @ [3, 1, 0.5]
    axes = TopFeaturesDisplay.from_estimator(CDLasso(standardize=True).fit(frame, y), k=1).ax_
    assert [label.get_text() for label in axes.get_yticklabels()] == ["wide"]
    assert "standard deviation" in axes.get_xlabel()
    axes = CoefficientPathDisplay.from_path(lasso_path(frame, y, standardize=True)).ax_
    assert_allclose(max(np.max(line.get_ydata()) for line in axes.lines), 3 * Z[:, 0].std(), rtol=0.01)
    assert "standard deviation" in axes.get_ylabel()


@pytest.mark.parametrize("odds_ratios", [False, True])
def test_intervals_are_the_summarys(odds_ratios):
    frame = pd.DataFrame({"$a$": X.bmi, "sex": pd.Categorical(np.where(X.sex > 0, "f", "m")), "prior": X.bp})
    model = NewtonLogistic(bounds={"prior": (1, 1)}).fit(frame, HIGH)
    options = {"odds_ratios": odds_ratios}
    options |= {"groups": np.arange(len(X)) // 4, "level": 0.9}
    ax = IntervalDisplay.from_estimator(model, frame, HIGH, **options).ax_
    table = model.summary(frame, HIGH, **options)
    labels = ax.get_yticklabels()
    assert [label.get_text() for label in labels] == ["$a$", "sex=f (reference)", "sex=m", "prior (fixed)"]
    assert not labels[0].get_parse_math()
    bars = np.array(ax.collections[0].get_segments())[:, :, 0]
    assert_allclose(bars, table.loc[["$a$", "sex=m"], ["ci_lower", "ci_upper"]])
    assert_allclose(ax.lines[1].get_xdata(), np.exp([0, 1]) if odds_ratios else [0, 1])
    assert ax.get_xscale() == ("log" if odds_ratios else "linear")
    assert "90% interval (low vs high, 111 clusters)" in ax.get_xlabel()


def test_intervals_of_several_classes_in_a_pipeline():
    frame = X[["bmi", "bp"]]
    y = pd.qcut(Y, 3, labels=list("abc"))
    model = make_pipeline(StandardScaler(), NewtonLogistic()).fit(frame, y)
    labels = IntervalDisplay.from_estimator(model, frame, y, covariance="robust").ax_.get_yticklabels()
    assert [label.get_text() for label in labels] == ["b: bmi", "b: bp", "c: bmi", "c: bp"]
