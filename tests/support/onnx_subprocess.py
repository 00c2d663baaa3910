"""A replacement for the `onnxruntime` module that runs each model in the interpreter named by SKHW_ONNXRUNTIME_PYTHON.

onnxruntime has no build for Python 3.15, so it is installed in an environment of its own.
"""

import os
import pickle
import subprocess

PYTHON = os.environ.get("SKHW_ONNXRUNTIME_PYTHON")
RUN_MODEL = """
import pickle, sys
import onnxruntime

model, output_names, inputs = pickle.load(sys.stdin.buffer)
pickle.dump(onnxruntime.InferenceSession(model).run(output_names, inputs), sys.stdout.buffer)
"""


class InferenceSession:
    def __init__(self, model):
        self.model = model

    def run(self, output_names, inputs):
        request = pickle.dumps((self.model, output_names, inputs))
        process = subprocess.run([PYTHON, "-I", "-c", RUN_MODEL], input=request, capture_output=True, timeout=900)
        assert process.returncode == 0, process.stderr.decode()
        return pickle.loads(process.stdout)
