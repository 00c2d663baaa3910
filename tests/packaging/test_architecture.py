"""Each layer imports only from lower layers, and there are no import cycles."""

import ast
import graphlib
from importlib.util import resolve_name
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[2]
LAYERS = [
    "_matrices",
    "_execution",
    "_losses",
    "_penalties",
    "_objective",
    "_solvers",
    "_fitting",
    "_inference",
    "_validation",
    "_estimators",
    "_model_selection",
]
FILES = {
    ".".join(p.relative_to(ROOT).with_suffix("").parts).removesuffix(".__init__"): p for p in ROOT.glob("skhw/**/*.py")
}


def iterate_imports(module):
    """Yield the imported skhw modules, including imports inside functions and under TYPE_CHECKING."""
    path = FILES[module]
    package = module if path.stem == "__init__" else module.rpartition(".")[0]
    for node in ast.walk(ast.parse(path.read_text(encoding="utf-8"))):
        if isinstance(node, ast.ImportFrom) and node.level:
            source = resolve_name("." * node.level + (node.module or ""), package)
            yield from (name if (name := f"{source}.{alias.name}") in FILES else source for alias in node.names)


def get_layer_index(module):
    package_name = [*module.split("."), ""][1]
    return LAYERS.index(package_name) if package_name in LAYERS else None


def test_no_import_cycle():
    order = graphlib.TopologicalSorter({module: set(iterate_imports(module)) for module in FILES}).static_order()
    assert set(order) == set(FILES)


@pytest.mark.parametrize("package_name", LAYERS)
def test_a_layer_imports_from_below(package_name):
    used = {
        get_layer_index(source)
        for module in FILES
        if get_layer_index(module) == LAYERS.index(package_name)
        for source in iterate_imports(module)
    }
    assert max(used - {None}) <= LAYERS.index(package_name)
