"""Every example that a reader can copy must run."""

import doctest
import inspect
import re
import sys
from pathlib import Path

import matplotlib.pyplot as plt
import onnx_subprocess
import pytest
from sklearn import config_context

import skhw
from skhw import datasets, linalg, metrics, plotting

ROOT = Path(__file__).parents[2]
PUBLIC = {
    f"{module.__name__}.{name}": getattr(module, name)
    for module in (skhw, datasets, linalg, metrics, plotting)
    for name in module.__all__
}
PAGES = {
    page.name: blocks
    for page in [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]
    if (blocks := re.findall(r"^```python\n(.*?)^```", page.read_text(encoding="utf-8"), re.DOTALL | re.MULTILINE))
}


@pytest.fixture(autouse=True)
def use_temporary_directory(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    with config_context():  # undoes a page's set_config
        yield
    plt.close("all")


@pytest.mark.parametrize("name", PUBLIC)
def test_docstring_examples(name):
    owner = PUBLIC[name]
    assert ">>>" in owner.__doc__
    members = vars(owner).values() if inspect.isclass(owner) else []
    text = "\n\n".join(inspect.getdoc(part) or "" for part in [owner, *filter(inspect.isfunction, members)])
    runner = doctest.DocTestRunner(optionflags=doctest.NORMALIZE_WHITESPACE)
    assert not runner.run(doctest.DocTestParser().get_doctest(text, {}, name, None, None)).failed


@pytest.mark.filterwarnings("ignore:.*enable_iterative_imputer")  # skl2onnx imports it
@pytest.mark.parametrize("page", PAGES)
def test_page_examples(page, monkeypatch):
    """A page's blocks share their variables, as they would in a reader's notebook."""
    variables = {"__name__": "__main__"}
    for block in PAGES[page]:
        for optional in re.findall(r"^import (torch|onnxruntime)$", block, re.MULTILINE):
            if optional == "onnxruntime" and onnx_subprocess.PYTHON:
                monkeypatch.setitem(sys.modules, optional, onnx_subprocess)
            pytest.importorskip(optional)
        exec(compile(block, page, "exec"), variables)
    assert any(getattr(value, "__module__", "").startswith("skhw") for value in variables.values())


@pytest.mark.parametrize("name", [name for name in PUBLIC if name.count(".") == 1])
def test_the_reference_lists(name):
    pages = "".join(page.read_text(encoding="utf-8") for page in (ROOT / "docs" / "api").glob("*.md"))
    assert f"::: {name}\n" in pages
