import os
import re
import shutil
import subprocess
import sys
import warnings
from importlib import import_module
from pathlib import Path
from types import SimpleNamespace
from urllib.error import URLError

import pandas as pd
import pytest
from PIL import Image
from sklearn import config_context

from skhw.datasets import make_sparse_regression

ROOT = Path(__file__).parents[2]
STUDIES = ["synthetic_lasso", "crime", "mnist_binary", "mnist_multiclass", "newsgroups", "svd", "norm_balls"]
FIRST_DATA_FILES = {
    "crime": "crime-train.txt",
    "mnist_binary": "train-images-idx3-ubyte.gz",
    "mnist_multiclass": "train-images-idx3-ubyte.gz",
    "newsgroups": "news_crypt_space.mat",
}


def run_python(*arguments, cwd, **environment):
    """Return the stdout of the interpreter, after asserting that it exits with status 0 and an empty stderr."""
    process = subprocess.run(
        [sys.executable, *map(str, arguments)],
        cwd=cwd,
        env=os.environ | {"PYTHONIOENCODING": "utf-8"} | environment,
        capture_output=True,
        encoding="utf-8",
    )
    assert (process.returncode, process.stderr) == (0, "")
    return process.stdout


def run_script_copy(script, directory):
    stdout = run_python(shutil.copy(ROOT / "examples" / f"{script}.py", directory), cwd=directory)
    assert [file.name for file in (directory / "output").iterdir()] == [f"{script}.png"]
    return stdout


def test_quickstart_fits_all_five_estimators_well(tmp_path):
    rows = {line.split()[0]: line.split() for line in run_script_copy("quickstart", tmp_path).splitlines() if line}
    assert float(rows["CDLasso"][-1]) > 0.3
    for name in ("HillClimbLogistic", "NewtonLogistic", "SGDLogistic", "SoftmaxRegression"):
        assert float(rows[name][-1]) > 0.93


def test_tabular_workflow_recovers_the_effects_that_it_generated(tmp_path):
    stdout = run_script_copy("tabular_workflow", tmp_path)
    assert stdout.startswith("Generated data")
    rows = re.findall(r"^\w[\w =]*?((?: +-?\d+\.\d{3}){7})$", stdout, re.MULTILINE)
    assert len(rows) == 14
    for coef, std_err, *_, true_coef in (map(float, row.split()) for row in rows):
        assert abs(coef - true_coef) < 4 * std_err


def test_the_tensor_example_matches_the_autograd_iterates(mnist, tmp_path):
    pytest.importorskip("torch")
    data_directory = os.environ.get("SKHW_DATA", str(ROOT / "data"))
    stdout = run_python(ROOT / "examples" / "softmax_on_tensors.py", cwd=tmp_path, SKHW_DATA=data_directory)
    difference, after_steps, at_optimum = (float(line.split()[-1]) for line in stdout.splitlines())
    assert difference < 1e-12
    assert 0.87 < after_steps < 0.92 < at_optimum


def test_the_device_benchmark_solvers_reach_the_same_optimum():
    torch = pytest.importorskip("torch")
    devices = import_module("examples.benchmarks.devices")
    X, y = map(torch.asarray, devices.generate_embeddings(SimpleNamespace(seed=0, shape=(200, 5, 3))))
    with config_context(array_api_dispatch=True), warnings.catch_warnings(action="ignore"):
        solutions = [devices.solve_skhw(X, y, 0.01)]
        solutions += [solve(X, y, 0.01, 40) for solve in devices.get_baselines().values()]
    objectives = [
        float(devices.compute_objective(X, y, 0.01, coef.float(), intercept.float())) for coef, intercept in solutions
    ]
    assert objectives == pytest.approx([objectives[0]] * len(objectives), rel=1e-5)


@pytest.fixture
def download_attempts(monkeypatch):
    """Make every download fail before it opens a connection, and list the attempts."""
    attempts = []

    def reject_request(opener, request, *args, **kwargs):
        attempts.append(request)
        raise URLError("no network")

    monkeypatch.setattr("urllib.request.OpenerDirector.open", reject_request)
    return attempts


@pytest.fixture
def run_studies(tmp_path, download_attempts):
    """Return a function that runs the command in this process, with tmp_path as its output directory."""
    main = import_module("examples.studies.__main__").main
    return lambda *arguments: main([*arguments, "--output", str(tmp_path)])


@pytest.mark.parametrize("study", STUDIES)
def test_a_study_runs_offline_and_labels_its_data_source(study, run_studies, download_attempts, tmp_path, capsys):
    assert run_studies(study, "--offline") == 0
    assert download_attempts == []
    tables = list(tmp_path.glob("*.csv"))
    figures = list(tmp_path.glob("*.png"))
    assert tables
    assert capsys.readouterr().out.count("\nData: ") == len(tables)
    captions = [pd.read_csv(table)["data"].iloc[-1] for table in tables]
    for figure in figures:
        with Image.open(figure) as image:
            captions.append(image.info["Description"])
    assert {"standing in" in caption for caption in captions} == {study in FIRST_DATA_FILES}

    documented_names = re.findall(rf"figures/({study}-\w+\.png)", (ROOT / "docs" / "studies.md").read_text("utf-8"))
    committed_names = [figure.name for figure in (ROOT / "docs" / "figures").glob(f"{study}-*")]
    assert sorted(figure.name for figure in figures) == sorted(documented_names) == sorted(committed_names) != []


def test_missing_files_are_named_and_the_other_studies_run(run_studies, tmp_path, monkeypatch, capsys):
    monkeypatch.setenv("SKHW_DATA", str(tmp_path / "empty"))
    monkeypatch.setattr("examples.studies.svd.report_compression", lambda report: None)  # slow, and tested above
    small_dataset = make_sparse_regression(30, 5, 2, random_state=0)
    monkeypatch.setattr(
        "examples.studies.synthetic_lasso.make_sparse_regression", lambda *args, **options: small_dataset
    )
    assert run_studies() == 1
    errors = capsys.readouterr().err
    for study, file in FIRST_DATA_FILES.items():
        assert f"The study {study} was not run: {file} is not in {tmp_path / 'empty'} " in errors
    assert {file.name.split("-")[0] for file in tmp_path.glob("*.png")} == set(STUDIES) - set(FIRST_DATA_FILES)


def test_an_invalid_file_in_the_default_directory_is_named(run_studies, tmp_path, monkeypatch, capsys):
    monkeypatch.delenv("SKHW_DATA", raising=False)
    monkeypatch.setattr("examples.studies.data_sources.PROJECT_ROOT", tmp_path)
    invalid_path = tmp_path / "data" / "crime-train.txt"
    invalid_path.parent.mkdir()
    invalid_path.write_text("<html>Not found</html>\n")
    assert run_studies("crime", "norm_balls") == 1
    assert f"The study crime was not run: Cannot read {invalid_path}" in capsys.readouterr().err
    assert (tmp_path / "norm_balls-sets.png").exists()


def test_an_unknown_study_is_rejected_with_the_choices(run_studies, capsys):
    with pytest.raises(SystemExit, match="2"):
        run_studies("crimes")
    assert f"no study is called crimes; choose from {', '.join(STUDIES)}" in capsys.readouterr().err


def test_the_command_runs_as_a_module(tmp_path):
    run_python("-m", "examples.studies", "norm_balls", "--output", tmp_path / "new", cwd=ROOT)
    midpoints = pd.read_csv(tmp_path / "new" / "norm_balls-midpoints.csv")
    assert midpoints["size of midpoint"].tolist() == pytest.approx([1, 0.5**0.5, 0.5, 8])
    assert midpoints["inside"].tolist() == [True, True, True, False]


def test_the_studies_print_to_a_pipe_in_a_windows_code_page(tmp_path):
    arguments = "-m", "examples.studies", "crime", "--offline", "--output", tmp_path
    assert "λ" in run_python(*arguments, cwd=ROOT, PYTHONIOENCODING="cp1252")


def test_the_crime_study_gives_the_reference_results(crime, run_studies, tmp_path):
    assert run_studies("crime") == 0
    path, fits = (pd.read_csv(tmp_path / f"crime-{table}.csv") for table in ("path", "fits"))
    assert path["non-zeros"].tolist() == [0, 2, 4, 7, 12, 19, 27, 45, 63, 74, 82, 88, 90, 92, 95, 95, 95]
    assert path["fast non-zeros"].equals(path["non-zeros"])
    assert path["largest difference"].max() < 1e-5
    assert fits["objective"].tolist() == pytest.approx([37.2466109997, 27.4957315754, 26.0278059581], 1e-10)
    assert fits.loc[0, ["largest", "most negative"]].tolist() == [
        "PctIlleg 0.069025",
        "PctKids2Par -0.068689",
    ]
