"""All five estimators on data that scikit-learn bundles, with λ and T chosen by GridSearchCV.

Needs no network. Prints a table and saves output/quickstart.png under the current directory.
"""

from pathlib import Path

import pandas as pd
from matplotlib.figure import Figure
from sklearn.base import is_classifier
from sklearn.datasets import load_breast_cancer, load_diabetes, load_wine
from sklearn.model_selection import GridSearchCV, train_test_split
from sklearn.pipeline import Pipeline
from sklearn.preprocessing import StandardScaler

from skhw import CDLasso, HillClimbLogistic, NewtonLogistic, SGDLogistic, SoftmaxRegression
from skhw.plotting import CoefficientPathDisplay, HistoryDisplay, TopFeaturesDisplay

LOADERS = {"diabetes": load_diabetes, "breast cancer": load_breast_cancer, "wine": load_wine}
PENALTIES = [1e-4, 1e-3, 1e-2, 1e-1]

# The data set, the estimator, the hyperparameter to tune and its candidate values.
# With tol=None a model runs exactly T = max_iter iterations, and is regularised by early stopping.
TASKS = [
    ("diabetes", CDLasso(), "lam", [10, 30, 100, 300, 1000, 3000]),
    ("breast cancer", HillClimbLogistic(step_size=0.5, tol=None), "max_iter", [3, 10, 30, 100, 300]),
    ("breast cancer", NewtonLogistic(), "lam", PENALTIES),
    ("breast cancer", SGDLogistic(tol=None, random_state=0), "max_iter", [1, 3, 10, 30]),
    ("wine", SoftmaxRegression(), "lam", PENALTIES),
]


def load_split(dataset):
    return train_test_split(*LOADERS[dataset](return_X_y=True, as_frame=True), random_state=0)


def main():
    print("Fitting. The first run also compiles the solvers.\n", flush=True)
    searches = {}
    rows = []
    for dataset, model, parameter, candidates in TASKS:
        X_train, X_test, y_train, y_test = load_split(dataset)
        pipeline = Pipeline([("scale", StandardScaler()), ("model", model)])
        search = GridSearchCV(pipeline, {f"model__{parameter}": candidates}).fit(X_train, y_train)
        name = type(model).__name__
        searches[name] = search
        best_value = search.best_params_[f"model__{parameter}"]
        rows.append(
            {
                "estimator": name,
                "data": dataset,
                "chosen": f"{parameter}={best_value:g}",
                "score": "accuracy" if is_classifier(model) else "R²",
                "5-fold CV": search.best_score_,
                "test": search.score(X_test, y_test),
            }
        )
    print(pd.DataFrame(rows).to_string(index=False, float_format="{:.3f}".format))

    figure = Figure(figsize=(15, 4), layout="constrained")
    path_ax, history_ax, features_ax = figure.subplots(ncols=3)
    X_train, _, y_train, _ = load_split("diabetes")
    CoefficientPathDisplay.from_estimator(searches["CDLasso"], X_train, y_train, ax=path_ax)
    HistoryDisplay.from_estimator(searches["HillClimbLogistic"], ax=history_ax)
    TopFeaturesDisplay.from_estimator(searches["NewtonLogistic"], k=6, ax=features_ax)
    path_ax.axvline(searches["CDLasso"].best_params_["model__lam"], color="0.3", linestyle=":")
    path_ax.set_title("CDLasso on diabetes (dotted: the chosen λ)")
    history_ax.set_title("HillClimbLogistic on breast cancer")
    features_ax.set(title="NewtonLogistic on breast cancer", xlabel="Weight (positive favours benign)")

    output_path = Path("output", "quickstart.png")
    output_path.parent.mkdir(exist_ok=True)
    figure.savefig(output_path)
    print(f"\nSaved {output_path}")


if __name__ == "__main__":
    main()
