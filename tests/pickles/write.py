"""Store this version's models beside those of earlier ones: python tests/pickles/write.py"""

import json
import pickle
from pathlib import Path

import numpy as np
import pandas as pd

import skhw

rng = np.random.default_rng(0)
X = pd.DataFrame(rng.normal(size=(30, 3)).round(2), columns=["a", "b", "c"])
target = X["a"].to_numpy() + rng.normal(size=30).round(2)
binary_labels = np.where(target > 0, "yes", "no")
ternary_labels = np.digitize(target, [-0.5, 0.5])
X_with_factor = X.assign(c=np.where(X["c"] > 0, "left", "right"))
incremental_model = skhw.SGDLogistic(0.01, l1_ratio=0.5, random_state=0).partial_fit(X, ternary_labels, [0, 1, 2])
FITS = [
    (skhw.CDLasso(standardize=True), target),
    (skhw.CDLassoCV(5, cv=2), target),
    (skhw.HillClimbLogistic(class_weight="balanced"), ternary_labels),
    (skhw.IterationSearchCV(skhw.HillClimbLogistic(max_iter=5), cv=2), binary_labels),
    (skhw.NewtonLogistic(), binary_labels),
    (skhw.NewtonLogisticCV(5, cv=2, l1_ratio=1), ternary_labels),
    (skhw.SGDLogistic(average=True, max_iter=3, tol=None, random_state=0), binary_labels),
    (skhw.SoftmaxRegression(0.1, loss="squared_error"), binary_labels),
]
MODELS = {type(model).__name__: (model.fit(X, y), X, y) for model, y in FITS} | {
    "CDLasso-table": (skhw.CDLasso(0, bounds={"b": (1, 1)}).fit(X_with_factor, target), X_with_factor, target),
    "NewtonLogistic-firth": (
        skhw.NewtonLogistic(firth=True).fit(X_with_factor, binary_labels),
        X_with_factor,
        binary_labels,
    ),
    "SGDLogistic-stream": (incremental_model, X, ternary_labels),
}

output_directory = Path(__file__).parent / skhw.__version__
output_directory.mkdir()  # fails if it exists: a release's pickles never change
for stem, (model, rows, y) in MODELS.items():
    (output_directory / f"{stem}.pkl").write_bytes(pickle.dumps(model, protocol=4))
    outputs = {name: getattr(model, name)(rows) for name in ("predict", "decision_function") if hasattr(model, name)}
    if hasattr(model, "objective"):
        outputs["objective"] = model.objective(rows, y)
    record = {"X": rows.to_numpy(), "y": y} | outputs
    (output_directory / f"{stem}.json").write_text(
        json.dumps({name: np.asarray(part).tolist() for name, part in record.items()})
    )
