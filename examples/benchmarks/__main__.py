"""Benchmark skhw against other libraries at equal accuracy, and write the results to output/benchmarks/.

SKHW_DATA names the data directory. SKHW_ADELIE_PYTHON, SKHW_CELER_PYTHON and SKHW_GLUM_PYTHON name the interpreters
of those libraries' environments, and default to the current interpreter.
"""

import argparse
import logging
import sys
from functools import partial
from pathlib import Path

from . import (
    baselines,
    cases,
    factors,
    inference,
    real_workloads,
    report,
    resource_usage,
    streams,
    study_workloads,
    sweep,
)
from .time_to_accuracy import BenchmarkConfig
from .worker import PROJECT_ROOT


def _make_config(options, min_timeout_seconds, min_duration):
    return BenchmarkConfig(
        cache_directory=options.output / "calibration",
        timeout_factor=options.timeout_factor,
        min_timeout_seconds=min_timeout_seconds,
        max_timeout_seconds=options.time_limit,
        min_duration=min_duration,
        repeats=options.repeats,
        ignore_cache=options.fresh,
        libraries=[] if options.no_peers else options.peers,
    )


def _report_comparisons(comparisons, output_stem, ordered_names, options, format_summary):
    stored_comparisons = []
    for comparison in comparisons:
        print(comparison, flush=True)
        if not options.no_peers:
            stored_comparisons = report.store_comparison(output_stem, comparison, ordered_names)
    if stored_comparisons:
        summary = format_summary(stored_comparisons) if format_summary else ""
        report.write_comparisons(output_stem, stored_comparisons, summary)
        print(summary, report.describe_environment(), f"Written to {output_stem}.md, .csv and .png", sep="\n")


def _report_records(record_iterator, output_stem):
    records = []
    for record in record_iterator:
        records.append(record)
        lines = report.format_markdown_table(records).splitlines()
        new_lines = lines if len(records) == 1 else lines[-1:]
        print(*new_lines, sep="\n", flush=True)
    report.write_report(output_stem, records, report.format_markdown_table(records))
    print(f"Written to {output_stem}.md and .csv\n")


def run_workloads(suite_name, workloads, format_summary, options):
    prefixes = tuple(options.workloads or [""])
    selected_workloads = {name: workload for name, workload in workloads.items() if name.startswith(prefixes)}
    config = _make_config(options, min_timeout_seconds=5, min_duration=0.5)
    comparisons = study_workloads.run_workloads(selected_workloads, config)
    _report_comparisons(comparisons, options.output / suite_name, list(workloads), options, format_summary)


def run_sweep(options):
    all_cases = dict(enumerate(cases.generate_cases(options.seed)))
    selected_cases = {index: all_cases[index] for index in options.cases or all_cases}
    if options.list:
        for index, case in selected_cases.items():
            print(f"{index}: {case}")
        return
    config = _make_config(options, min_timeout_seconds=0.5, min_duration=0.05)
    comparisons = sweep.run_cases(selected_cases, options.calls, config)
    ordered_names = [f"{index} {call}" for index in all_cases for call in sweep.CALLS]
    output_stem = options.output / f"sweep-{options.seed}"
    _report_comparisons(comparisons, output_stem, ordered_names, options, sweep.format_summary)


def run_scaling(options):
    _report_records(resource_usage.measure_scaling(options.estimators), options.output / "scaling")


def run_startup(options):
    if options.only in (None, "first-fit"):
        _report_records(resource_usage.measure_first_fits(options.estimators), options.output / "first-fit")
    if options.only in (None, "memory"):
        _report_records(resource_usage.measure_peak_memory(options.estimators), options.output / "memory")


def run_streams(options):
    _report_records(streams.compare_call_times(), options.output / "stream-speeds")
    _report_records(streams.compare_test_losses(), options.output / "stream-losses")


def run_factors(options):
    _report_records(factors.compare_on_tables(options.tables), options.output / "factors")


def run_inference(options):
    _report_records(inference.compare_with_baselines(), options.output / "inference")
    _report_records(inference.measure_overheads(), options.output / "inference-overhead")


def _validate_prefix(names, prefix):
    if not any(name.startswith(prefix) for name in names):
        raise argparse.ArgumentTypeError(f"no workload name starts with {prefix!r}; choose from {', '.join(names)}")
    return prefix


def _add_command(subparsers, name, run, description):
    parser = subparsers.add_parser(name, help=description, description=description)
    parser.set_defaults(run=run)
    parser.add_argument("--output", type=Path, default=PROJECT_ROOT / "output" / "benchmarks", help="output directory")
    return parser


def _add_comparison_arguments(parser, timeout_factor, time_limit):
    parser.add_argument("--no-peers", action="store_true", help="time only skhw and write no report")
    parser.add_argument("--fresh", action="store_true", help="recompute the cached optima and peer tolerances")
    parser.add_argument("--repeats", type=int, help="minimum number of timed calls (default: 3, or 1 if over 3 s)")
    parser.add_argument(
        "--timeout-factor", type=float, default=timeout_factor, help="a peer's timeout, as a multiple of skhw's time"
    )
    parser.add_argument("--time-limit", type=float, default=time_limit, help="maximum timeout of any call, in seconds")
    parser.add_argument("--verbose", action="store_true", help="log every trial")


def _add_workload_command(subparsers, name, description, workloads, format_summary=None):
    parser = _add_command(subparsers, name, partial(run_workloads, name, workloads, format_summary), description)
    _add_comparison_arguments(parser, timeout_factor=12, time_limit=60)
    parser.add_argument(
        "workloads", nargs="*", type=partial(_validate_prefix, workloads), help=f"prefixes of: {', '.join(workloads)}"
    )
    parser.add_argument("--peers", nargs="+", choices=baselines.LIBRARIES)


def _add_estimators_argument(parser):
    names = list(resource_usage.N_CLASSES_BY_ESTIMATOR)
    parser.add_argument("--estimators", nargs="+", choices=names, default=names)


def build_parser():
    root_parser = argparse.ArgumentParser("python -m examples.benchmarks", description=__doc__)
    root_parser.set_defaults(verbose=False)
    subparsers = root_parser.add_subparsers(required=True)

    _add_workload_command(
        subparsers,
        "real",
        "real tables of every shape against every peer",
        real_workloads.WORKLOADS,
        real_workloads.format_summary,
    )
    _add_workload_command(subparsers, "table", "the studies' data against every peer", study_workloads.WORKLOADS)

    parser = _add_command(subparsers, "sweep", run_sweep, "problems generated from a seed against scikit-learn")
    _add_comparison_arguments(parser, timeout_factor=5, time_limit=20)
    parser.set_defaults(peers=["sklearn"])
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--cases", nargs="+", type=int, choices=range(len(cases.generate_cases(0))), metavar="INDEX")
    parser.add_argument("--calls", nargs="+", choices=sweep.CALLS, default=sweep.CALLS, help="fit always runs")
    parser.add_argument("--list", action="store_true", help="list the cases and exit")

    _add_command(subparsers, "streams", run_streams, "one pass of partial_fit against SGDClassifier")

    description = "ridge logistic regression from DataFrames, against encoders and glum"
    parser = _add_command(subparsers, "factors", run_factors, description)
    parser.add_argument("--tables", nargs="+", choices=factors.TABLES, default=list(factors.TABLES))

    description = "clustered standard errors and Firth's estimate, against statsmodels and firthmodels"
    _add_command(subparsers, "inference", run_inference, description)

    parser = _add_command(subparsers, "scaling", run_scaling, "time and memory on ten times the data")
    _add_estimators_argument(parser)

    parser = _add_command(subparsers, "startup", run_startup, "first-fit latency and peak memory, in subprocesses")
    _add_estimators_argument(parser)
    parser.add_argument("--only", choices=["first-fit", "memory"])
    return root_parser


def main():
    sys.stdout.reconfigure(encoding="utf-8")  # on Windows, redirected output cannot otherwise encode Greek letters
    options = build_parser().parse_args()
    if options.verbose:
        logging.basicConfig(format="%(asctime)s%(message)s", datefmt="%X", level=logging.INFO)
    options.run(options)


if __name__ == "__main__":
    main()
