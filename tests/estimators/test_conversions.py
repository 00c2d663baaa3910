"""The conversions in docs/other-libraries.md that its Python examples cannot check by themselves."""

import re
import shutil
import subprocess
from pathlib import Path

import numpy as np
import pytest
from numpy.testing import assert_allclose
from oracles import make_correlated_data
from sklearn.linear_model import ElasticNet, LogisticRegression

from skhw import CDLasso, NewtonLogistic

PAGE = (Path(__file__).parents[2] / "docs" / "other-libraries.md").read_text(encoding="utf-8")


def extract_code_blocks(language):
    return re.findall(rf"^```{language}\n(.*?)^```", PAGE, re.DOTALL | re.MULTILINE)


def run_rscript(code):
    return subprocess.run(["Rscript", "-e", code], capture_output=True, text=True)


def test_the_pages_models_are_glmnets():
    if not shutil.which("Rscript") or run_rscript("library(glmnet)").returncode:
        pytest.skip("needs R with glmnet")
    variables = {}
    names = ["net", "signed", "two", "three"]
    exec("\n".join(block for block in extract_code_blocks("python") if "onnx" not in block), variables)
    tight_fit_template = "{}\ncat(predict(update({}, thresh = 1e-20), X, type = 'response'))"
    for name in names:
        model = variables[name]
        X = variables["X"]
        process = run_rscript(tight_fit_template.format(*extract_code_blocks("r"), name))
        assert process.returncode == 0, process.stderr
        actual = model.predict_proba(X).T[name == "two" :] if hasattr(model, "classes_") else model.predict(X)
        assert_allclose(np.array(process.stdout.split(), float), actual.ravel(), atol=1e-4)


@pytest.mark.parametrize("rho", [0, 0.4, 1])
@pytest.mark.parametrize("n_classes", [2, 3])
def test_to_and_from_logistic_regression(rho, n_classes):
    X, y = make_correlated_data(n_classes)
    lam = 0.02
    alpha = len(y) * lam * (2 - rho)
    r = rho / (2 - rho)
    baseline = LogisticRegression(
        alpha=alpha, l1_ratio=r, solver="saga", tol=1e-10, max_iter=10**5, random_state=0
    ).fit(X, y)
    a = alpha * r / len(y)
    b = alpha * (1 - r) / (2 * len(y))
    actual = NewtonLogistic(a + b, l1_ratio=a / (a + b), tol=1e-12).fit(X, y)
    assert (actual.lam, actual.l1_ratio) == pytest.approx((lam, rho))
    assert_allclose(actual.predict_proba(X), baseline.predict_proba(X), atol=1e-5)


@pytest.mark.parametrize("rho", [0.4, 1])
def test_to_elastic_net(rho):
    X, y = make_correlated_data()
    lam = 20.0
    baseline = ElasticNet(lam * (2 - rho) / (2 * len(y)), l1_ratio=rho / (2 - rho), tol=1e-12).fit(X, y)
    assert_allclose(CDLasso(lam, l1_ratio=rho, tol=1e-12).fit(X, y).coef_, baseline.coef_, atol=1e-6)
