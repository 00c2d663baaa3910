"""The cache of compiled kernels is never stale, and no fault in it fails a fit."""

import os
import shutil
import subprocess
import sys
import sysconfig
import venv
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
import pytest
from processes import requires_linux, run_python

ROOT = Path(__file__).parents[2]
COUNT_COMPILATIONS = """
from numba.core import event
compiled = event.RecordingListener()
event.register("numba:compile", compiled)
"""
# The textbook sweep has the kernel that is quickest to compile.
FIT = """
X = np.array([[0, 0], [2, 0]], os.environ.get("DTYPE", "float64"))
model = skhw.CDLasso(lam=4, accelerate=False, tol=None).fit(X, [0.0, 4.0])
assert abs(model.coef_[0] - 1) < 1e-6
"""


def is_compiled_by_fit(cache, setup_code="", **environment):
    code = COUNT_COMPILATIONS + setup_code + FIT + "print(len(compiled.buffer))"
    return int(run_python(code, NUMBA_CACHE_DIR=str(cache), **environment)) > 0


def copy_package(directory):
    return shutil.copytree(ROOT / "skhw", directory / "skhw", ignore=shutil.ignore_patterns("__pycache__"))


@requires_linux
def test_an_upgrade_that_changes_only_a_subroutine_invalidates_the_cache(tmp_path):
    def install_wheel():
        subprocess.run([sys.executable, "-m", "hatchling", "build", "-t", "wheel"], cwd=source, check=True)
        pip = [sys.executable, "-m", "pip", "--python", python, "install", "--no-deps", "--no-index", "--no-compile"]
        subprocess.run([*pip, "--force-reinstall", *source.glob("dist/*.whl")], cwd=tmp_path, check=True)

    def compute_losses_at_zero():
        code = """
            for order in "CF":
                X, y = np.eye(4, 2, order=order), [0, 1, 0, 1]
                print(skhw.HillClimbLogistic(step_size=1, max_iter=0, tol=None).fit(X, y).objective(X, y))
        """
        return list(map(float, run_python(code, tmp_path, python, NUMBA_CACHE_DIR="", PYTHONPATH="").split()))

    source = tmp_path / "source"
    python = tmp_path / "env" / "bin" / "python"
    series = copy_package(source) / "_losses" / "series.py"
    for name in "pyproject.toml", "README.md", "LICENSE":
        shutil.copy(ROOT / name, source)
    venv.create(tmp_path / "env", symlinks=True)
    install_wheel()
    (packages,) = tmp_path.glob("env/lib/*/site-packages")
    (packages / "dependencies.pth").write_text(sysconfig.get_path("purelib"))
    assert compute_losses_at_zero() == pytest.approx([np.log(2)] * 2)
    cache_files = sorted(packages.rglob("*.kernel"))

    series.write_bytes(series.read_bytes().replace(b"2.0 * s * (even", b"4.0 * s * (even"))
    install_wheel()
    assert sorted(packages.rglob("*.kernel")) == cache_files != []
    assert compute_losses_at_zero() == pytest.approx([2 * np.log(2)] * 2)
    assert sorted(packages.rglob("*.kernel")) == cache_files


def test_corrupted_files_are_replaced(tmp_path):
    assert is_compiled_by_fit(tmp_path)
    files = sorted(tmp_path.rglob("*.kernel"))
    corruptions = [lambda raw: b"", lambda raw: raw[:-20], lambda raw: raw[:999] + bytes([raw[999] ^ 1]) + raw[1000:]]
    assert len(files) >= len(corruptions)
    for file, corrupt in zip(files, corruptions, strict=False):
        file.write_bytes(corrupt(file.read_bytes()))
    assert is_compiled_by_fit(tmp_path)
    assert not is_compiled_by_fit(tmp_path)


@requires_linux
def test_a_full_disk(tmp_path):
    assert is_compiled_by_fit(tmp_path, "import resource; resource.setrlimit(resource.RLIMIT_FSIZE, (100, 100))")
    assert not [path for path in tmp_path.rglob("*") if path.is_file()]


def test_processes_compile_both_float_types_at_once(tmp_path):
    types = ["float32", "float64"]
    with ThreadPoolExecutor(4) as pool:
        assert any(list(pool.map(lambda dtype: is_compiled_by_fit(tmp_path, DTYPE=dtype), types * 2)))
    assert not any(is_compiled_by_fit(tmp_path, DTYPE=dtype) for dtype in types)


@requires_linux
def test_the_cache_tries_the_user_directory_and_then_none(tmp_path):
    """A file at the cache directory's path blocks writes even for root."""
    blocked = copy_package(tmp_path) / "__pycache__"
    blocked.touch()
    for home, is_cached in (blocked, False), (tmp_path / "home", True):
        printed = run_python(FIT + "print(skhw.__file__)", tmp_path, NUMBA_CACHE_DIR="", XDG_CACHE_HOME=str(home))
        assert printed.startswith(str(tmp_path))
        assert any(tmp_path.rglob("*.kernel")) == is_cached


def test_nothing_compiles_after_precompile(tmp_path):
    """SKHW_PRECOMPILED_CACHE may name a cache that only `python -m skhw.precompile` has written, as in CI."""
    if "SKHW_PRECOMPILED_CACHE" in os.environ:
        shutil.copytree(os.environ["SKHW_PRECOMPILED_CACHE"], tmp_path, dirs_exist_ok=True)
    else:
        command = "import runpy; runpy.run_module('skhw.precompile', run_name='__main__')"
        run_python(command, NUMBA_CACHE_DIR=str(tmp_path))
    fits = """
import warnings
import pandas as pd
from adapters import ALL_ESTIMATORS_AND_PATHS, make_dataset

warnings.simplefilter("ignore")
def to_read_only_csr(X):
    X = sparse.csr_array(X)
    X.data.flags.writeable = X.indices.flags.writeable = False
    return X

def to_binary_csr(X):
    return sparse.csr_array(X > 1)

converters = [np.asarray, np.float32, pd.DataFrame, sparse.csc_array, to_binary_csr, np.int8, to_read_only_csr]
for adapter in ALL_ESTIMATORS_AND_PATHS:
    for convert in converters:
        for shape in (90, 4, 2), (30, 50, 3):
            X, y = make_dataset(adapter, *shape)
            model = adapter.fit(convert(X), pd.Series(y), pd.Series(np.ones(len(y))), lam=0.05, max_iter=5).result
            if adapter.is_estimator:
                model.predict(convert(X))
print({event.data["dispatcher"].__name__ for _, event in compiled.buffer})
"""
    assert run_python(COUNT_COMPILATIONS + fits, NUMBA_CACHE_DIR=str(tmp_path)).strip() == "set()"


def test_precompile_fails_if_it_cannot_write_the_cache(tmp_path):
    (tmp_path / "file").touch()
    code = "from skhw import precompile; precompile._generate_tables = precompile._list_special_fits = list"
    code += FIT + "print(precompile.main())"
    assert "Set NUMBA_CACHE_DIR to a writable directory" in run_python(code, NUMBA_CACHE_DIR=str(tmp_path / "file"))


def test_a_disabled_compiler_is_one_clear_error():
    code = """
        import pytest
        from adapters import ALL_ESTIMATORS_AND_PATHS, make_dataset

        for adapter in ALL_ESTIMATORS_AND_PATHS:
            with pytest.raises(RuntimeError, match="NUMBA_DISABLE_JIT"):
                adapter.fit(*make_dataset(adapter), lam=0.1)
    """
    run_python(code, NUMBA_DISABLE_JIT="1")
