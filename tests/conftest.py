import os
from importlib.util import find_spec
from pathlib import Path

import pytest
from hypothesis import HealthCheck, settings

ROOT = Path(__file__).parents[1]


os.environ["MPLBACKEND"] = "agg"
os.environ["SCIPY_ARRAY_API"] = "1"  # or check_estimator skips a check
# The test workers occupy every core, so idle OpenBLAS and OpenMP threads must sleep and not busy-wait.
os.environ.setdefault("OPENBLAS_THREAD_TIMEOUT", "4")  # log₂ of the number of cycles
os.environ.setdefault("OMP_WAIT_POLICY", "passive")

no_deadline_settings = {"deadline": None, "database": None, "suppress_health_check": list(HealthCheck)}
settings.register_profile("quick", max_examples=40, derandomize=True, **no_deadline_settings)
settings.register_profile("thorough", max_examples=1500, **no_deadline_settings)
settings.load_profile("quick")


def load_real_data(fetcher, *files, **options):
    """With SKHW_DATA set, a missing file is a failure and not a skip."""
    from skhw import datasets

    directory = Path(os.environ.get("SKHW_DATA", ROOT / "data"))
    for file in files:
        if not (directory / file).exists():
            fail_or_skip = pytest.fail if "SKHW_DATA" in os.environ else pytest.skip
            fail_or_skip(f"{file} is not in {directory}; see docs/datasets.md")
    return getattr(datasets, fetcher)(data_home=directory, **options)


@pytest.fixture
def present_devices_only(monkeypatch):
    """scikit-learn's checks take a CUDA build of PyTorch for a GPU, and fail before they reach the estimator."""
    if find_spec("torch"):
        import torch

        monkeypatch.setattr(torch.backends.cuda, "is_built", torch.cuda.is_available)


MNIST_FILES = [f"{part}-{kind}-ubyte.gz" for part in ("train", "t10k") for kind in ("images-idx3", "labels-idx1")]


@pytest.fixture(scope="session")
def crime():
    return load_real_data("fetch_crime", "crime-train.txt", "crime-test.txt")


@pytest.fixture(scope="session")
def mnist():
    return load_real_data("fetch_mnist", *MNIST_FILES)


@pytest.fixture(scope="session")
def mnist_2_7():
    return load_real_data("fetch_mnist", *MNIST_FILES, digits=(2, 7))


@pytest.fixture(scope="session")
def news():
    return load_real_data("fetch_crypt_space", "news_crypt_space.mat", "news.vocab.txt")


def pytest_addoption(parser):
    parser.addoption("--null-samples", type=int, default=200, help="samples in each simulation of the tests' level")
