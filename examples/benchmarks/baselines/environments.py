"""The environment in which each baseline library runs, and its installed version."""

import importlib.metadata
import importlib.util
import os
import subprocess
import sys
from functools import cache
from pathlib import Path

# These have no wheel for Python 3.15, and adelie also pins NumPy < 2. Each runs in server.py, on the interpreter
# that SKHW_<LIBRARY>_PYTHON names or, by default, on the current one.
ISOLATED_LIBRARIES = ("adelie", "celer", "glum")


def get_interpreter(library):
    return os.environ.get(f"SKHW_{library.upper()}_PYTHON") or sys.executable


def get_server_command(library):
    """Return the command that starts the server of `library`, or () if it runs in a fork of this process."""
    if library == "glmnet":
        return ("Rscript", str(Path(__file__).with_name("glmnet.R")))
    if library in ISOLATED_LIBRARIES:
        return (get_interpreter(library), "-m", f"{__package__}.server")
    return ()


@cache
def get_version(library):
    """Return the version of `library` in its environment, or None if it is not installed there."""
    if library == "glmnet":
        return _read_command_output("Rscript", "-e", "cat(format(packageVersion('glmnet')))")
    if library in ISOLATED_LIBRARIES:
        script = f"from importlib.metadata import version; print(version({library!r}))"
        return _read_command_output(get_interpreter(library), "-c", script)
    if importlib.util.find_spec(library) is None:
        return None
    return importlib.metadata.version("scikit-learn" if library == "sklearn" else library)


def is_installed(library):
    return get_version(library) is not None


def _read_command_output(*command):
    try:
        return subprocess.run(command, capture_output=True, text=True).stdout.strip() or None
    except OSError:
        return None
