"""Run the studies, print their tables, and save their tables and figures."""

import argparse
import sys
from pathlib import Path

import matplotlib

from . import crime, mnist_binary, mnist_multiclass, newsgroups, norm_balls, svd, synthetic_lasso
from .data_sources import PROJECT_ROOT, DataUnavailableError
from .report import Report

STUDIES = {
    study.__name__.rpartition(".")[-1]: study
    for study in (synthetic_lasso, crime, mnist_binary, mnist_multiclass, newsgroups, svd, norm_balls)
}


def parse_arguments(argv):
    parser = argparse.ArgumentParser(
        prog="python -m examples.studies",
        description=__doc__,
        epilog="Data files are stored in the directory SKHW_DATA (default: data/). Missing files are downloaded.",
    )
    parser.add_argument("studies", nargs="*", metavar="study", help=f"{', '.join(STUDIES)} (default: all)")
    parser.add_argument("--offline", action="store_true", help="use bundled or generated data, and no files")
    parser.add_argument(
        "--output",
        type=Path,
        default=PROJECT_ROOT / "output" / "studies",
        help="output directory (default: output/studies)",
    )
    options = parser.parse_intermixed_args(argv)
    unknown_names = [name for name in options.studies if name not in STUDIES]
    if unknown_names:
        parser.error(f"no study is called {', '.join(unknown_names)}; choose from {', '.join(STUDIES)}")
    try:
        options.output.mkdir(parents=True, exist_ok=True)
    except OSError as error:
        parser.error(f"--output must be a directory: {error}")
    return options


def main(argv=None):
    options = parse_arguments(argv)
    matplotlib.use("agg")
    failures = []
    for name in options.studies or STUDIES:
        study = STUDIES[name]
        print(f"\n=== {name}: {study.__doc__.splitlines()[0]}", flush=True)
        try:
            study.run_study(Report(options.output, name), options.offline)
        except DataUnavailableError as error:
            print("Not run: its data is unavailable. The reason follows at the end.")
            failures.append(f"The study {name} was not run: {error}")
    print(f"\nFigures and tables are in {options.output}", flush=True)
    if failures:
        print(*failures, "With --offline every study runs without data files.", sep="\n\n", file=sys.stderr)
    return 1 if failures else 0


if __name__ == "__main__":
    sys.stdout.reconfigure(encoding="utf-8")  # on Windows, redirected output cannot otherwise encode Greek letters
    sys.exit(main())
