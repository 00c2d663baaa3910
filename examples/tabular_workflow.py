"""From a DataFrame with categorical and text columns to a cross-validated model, its plots and its p-values.

The customers are generated, so the estimates can be compared with the true effects.
Needs no network. Saves output/tabular_workflow.png under the current directory.
"""

from pathlib import Path

import numpy as np
import pandas as pd
from matplotlib.figure import Figure
from scipy.special import expit
from sklearn.metrics import roc_auc_score
from sklearn.model_selection import train_test_split

from skhw import NewtonLogistic, NewtonLogisticCV
from skhw.plotting import CoefficientPathDisplay, CrossValidationDisplay, SparsityDisplay, TopFeaturesDisplay

# Each column's effect on the log-odds of churn. Age, region and payment have no effect.
TRUE_EFFECTS = pd.Series(
    {
        "intercept": -0.5,
        "months": -0.04,
        "monthly_fee": 0.02,
        "support_calls": 0.35,
        "contract=one year": -0.8,
        "contract=two years": -1.6,
        "plan=premium": 0.5,
    }
)


def generate_customers(n_samples=4000):
    rng = np.random.default_rng(0)
    X = pd.DataFrame(
        {
            "months": rng.integers(1, 73, n_samples),
            "monthly_fee": rng.normal(60, 20, n_samples).clip(10).round(2),
            "support_calls": rng.poisson(1.5, n_samples),
            "age": rng.integers(18, 80, n_samples),
            "contract": pd.Categorical(rng.choice(["monthly", "one year", "two years"], n_samples)),
            "plan": pd.Categorical(rng.choice(["basic", "plus", "premium"], n_samples)),
            "region": rng.choice(["east", "north", "south", "west"], n_samples),
            "payment": rng.choice(["card", "invoice", "transfer"], n_samples),
        }
    )
    design_matrix = pd.get_dummies(X, prefix_sep="=", dtype=float).assign(intercept=1)
    log_odds = design_matrix[TRUE_EFFECTS.index] @ TRUE_EFFECTS
    return X, pd.Series(rng.random(n_samples) < expit(log_odds), name="left")


def main():
    X, y = generate_customers()
    X_train, X_test, y_train, y_test = train_test_split(X, y, stratify=y, random_state=0)
    print(f"Generated data: {len(X)} customers, of whom {y.mean():.0%} left.\n\n{X.head().to_string()}")

    # For prediction: the strongest L1 penalty within one standard error of the best log loss.
    model = NewtonLogisticCV(l1_ratio=1.0, rule="1se", standardize=True).fit(X_train, y_train)
    selected_features = model.coef_names_[model.coef_[0] != 0]
    print(f"\nChose lam={model.lam_:.3g}, which keeps {len(selected_features)} of {len(model.coef_names_)} features:")
    print(", ".join(selected_features))
    print(f"Test AUC: {roc_auc_score(y_test, model.decision_function(X_test)):.3f}")

    figure = Figure(figsize=(12, 7.5), layout="constrained")
    axes = figure.subplots(2, 2)
    CrossValidationDisplay.from_estimator(model, ax=axes[0, 0])
    SparsityDisplay.from_estimator(model, X_train, y_train, ax=axes[0, 1])
    TopFeaturesDisplay.from_estimator(model, ax=axes[1, 0])
    CoefficientPathDisplay.from_estimator(model, X_train, y_train, ax=axes[1, 1])
    figure.suptitle("L1 logistic regression on generated customers")

    # For inference: no penalty, original units and every column. After feature selection, p-values would be too small.
    summary = NewtonLogistic().fit(X_train, y_train).summary()
    summary["true"] = TRUE_EFFECTS.reindex(summary.index, fill_value=0)
    print(f"\nThe unpenalised fit, in log-odds:\n{summary.to_string(float_format='{:.3f}'.format)}")

    Path("output").mkdir(exist_ok=True)
    figure.savefig("output/tabular_workflow.png")
    print("\nSaved output/tabular_workflow.png")


if __name__ == "__main__":
    main()
