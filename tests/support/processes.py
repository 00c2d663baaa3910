"""Run code in a new interpreter."""

import os
import subprocess
import sys
import textwrap
from pathlib import Path

import pytest

requires_linux = pytest.mark.skipif(sys.platform != "linux", reason="needs fork, signals, affinity and resource limits")

PRELUDE = """
import os, pickle, signal, sys, threading, time
import numpy as np
from scipy import sparse
import skhw
"""


def run_python(code, working_directory=Path(__file__).parent, python=sys.executable, **environment):
    """Run `code` and return its standard output. The timeout only keeps a deadlock from hanging the suite."""
    command = [python, "-X", "faulthandler", "-c", PRELUDE + textwrap.dedent(code)]
    child = subprocess.run(
        command, cwd=working_directory, env=os.environ | environment, capture_output=True, text=True, timeout=900
    )
    assert child.returncode == 0, child.stdout + child.stderr
    return child.stdout
