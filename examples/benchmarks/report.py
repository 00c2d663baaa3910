"""Format benchmark results as text, Markdown, CSV and a plot."""

import json
import os
import platform
from dataclasses import dataclass, field
from datetime import date
from pathlib import Path

import numpy as np
import pandas as pd

from .baselines import LIBRARIES
from .baselines.environments import get_version
from .time_to_accuracy import BenchmarkResult

LEGEND = """\
Accuracy is the relative distance above the optimum at the worst point or, for calls that seek no optimum,
the relative difference between the two sides' answers. "> t" marks a peer that was abandoned or cut off at t,
"≥" a ratio that is therefore a lower bound, and † a time kept from an earlier run. Where no peer
finished, no peer has confirmed the optimum either."""
LINE_FORMAT = "{:<26}{:>10} {:>6} | {:<24}{:>10} {:>6} | {:>9} of {:<7} {}"


@dataclass
class Comparison:
    """The results on one workload: skhw's first, then the baselines'."""

    name: str
    title: str
    target_speedup: float
    results: list
    run_date: str = field(default_factory=lambda: date.today().isoformat())

    @property
    def skhw_result(self):
        return self.results[0]

    @property
    def fastest_baseline(self):
        """The fastest accurate baseline or, if there is none, the one with the smallest lower bound on its time."""
        timed_results = [result for result in self.results[1:] if result.status in ("ok", "slower")]
        return min(timed_results, key=lambda result: (result.status != "ok", result.seconds), default=None)

    @property
    def speedup(self):
        return self.fastest_baseline.seconds / self.skhw_result.seconds if self.fastest_baseline else np.nan

    @property
    def target_status(self):
        if self.skhw_result.status != "ok":
            return f"MISSED ({self.skhw_result.status.replace('slower', 'cut off')})"
        if self.fastest_baseline is None:
            return "no peer"
        if self.speedup >= self.target_speedup:
            return "met"
        return "MISSED" if self.fastest_baseline.status == "ok" else "undecided"

    def format_cells(self):
        baseline = self.fastest_baseline
        ratio = f"{self.speedup:.2f}×" if baseline else ""
        target = f"{self.target_speedup:g}×"
        if baseline and self.target_speedup < 1:  # a time budget, shown as a multiple of the baseline's time
            ratio = f"{1 / self.speedup:.1f} fits"
            target = f"{1 / self.target_speedup:g} fits"
        if baseline and baseline.status != "ok":
            ratio = f"≥ {ratio}"
        return {
            "skhw": _format_time(self.skhw_result),
            "Accuracy": _format_accuracy(self.skhw_result),
            "Fastest peer": baseline.name if baseline else "",
            "Its time": _format_time(baseline) if baseline else "",
            "Its accuracy": _format_accuracy(baseline) if baseline else "",
            "Ratio": ratio,
            "Target": target,
            "Result": self.target_status,
        }

    def __str__(self):
        lines = [LINE_FORMAT.format(self.name, *self.format_cells().values())]
        lines += [f"    {result.name} {result.status}" for result in self.results[1:] if "failed" in result.status]
        return "\n".join(lines)

    def to_record(self):
        return {
            "name": self.name,
            "title": self.title,
            "target": self.target_speedup,
            "entries": [result.to_record() for result in self.results],
            "day": self.run_date,
        }

    @classmethod
    def from_record(cls, record):
        results = [BenchmarkResult.from_record(result_record) for result_record in record["entries"]]
        return cls(record["name"], record["title"], record["target"], results, record["day"])


def compute_geometric_mean(values):
    return np.exp(np.log(values).mean())


def format_duration(seconds):
    if seconds >= 0.9995:
        return f"{seconds:.3g} s"
    if seconds >= 0.9995e-3:
        return f"{seconds / 1e-3:.3g} ms"
    return f"{seconds / 1e-6:.3g} µs"


def _format_time(result):
    if np.isnan(result.seconds):
        return ""
    prefix = "> " if result.status == "slower" else ""
    suffix = "†" if result.is_cached else ""
    return prefix + format_duration(result.seconds) + suffix


def _format_accuracy(result):
    if np.isnan(result.accuracy):
        return ""
    return f"{result.accuracy:.0e}" if result.accuracy else "0"


def _format_result(result):
    if result.status not in ("ok", "slower"):
        return f"{result.name} {result.status}"
    text = f"{result.name} {_format_time(result)}"
    if result.status == "slower":
        return text
    setting = "" if result.setting is None else f"at {result.setting:g}"
    details = f"{_format_accuracy(result)} {setting}".strip()
    return f"{text} ({details})" if details else text


def format_markdown_table(records):
    header = list(records[0])
    rows = [header, ["---"] * len(header), *(record.values() for record in records)]
    return "\n".join(f"| {' | '.join(map(str, row))} |" for row in rows)


def describe_environment():
    cpuinfo_path = Path("/proc/cpuinfo")
    lines = cpuinfo_path.read_text().splitlines() if cpuinfo_path.exists() else []
    cpu_model = next((line.split(": ")[1] for line in lines if line.startswith("model name")), platform.machine())
    memory_gib = os.sysconf("SC_PAGE_SIZE") * os.sysconf("SC_PHYS_PAGES") / 2**30
    libraries = ("skhw", "numpy", "scipy", "numba", *LIBRARIES)
    versions = ", ".join(f"{library} {get_version(library) or 'missing'}" for library in libraries)
    hardware = f"{cpu_model}, {os.cpu_count()} cores, {memory_gib:.0f} GiB, {platform.system()}"
    return f"{hardware}, Python {platform.python_version()}.\n{versions}."


def write_report(output_stem, records, *paragraphs):
    """Write `records` to output_stem.csv, and `paragraphs` with the hardware and versions to output_stem.md."""
    output_stem.parent.mkdir(parents=True, exist_ok=True)
    pd.DataFrame(records).to_csv(output_stem.with_suffix(".csv"), index=False)
    text = "\n\n".join(filter(None, [*paragraphs, describe_environment()]))
    output_stem.with_suffix(".md").write_text(text + "\n", encoding="utf-8")


def store_comparison(output_stem, comparison, ordered_names):
    """Update output_stem.json and return all its comparisons, so that a partial rerun gives a complete report."""
    path = output_stem.with_suffix(".json")
    records = json.loads(path.read_text()) if path.exists() else {}
    records[comparison.name] = comparison.to_record()
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(json.dumps(records))
    return [Comparison.from_record(records[name]) for name in ordered_names if name in records]


def write_comparisons(output_stem, comparisons, summary=""):
    csv_records = []
    overview_records = []
    detail_records = []
    for comparison in comparisons:
        common_fields = {
            "workload": comparison.name,
            "day": comparison.run_date,
            "target": comparison.target_speedup,
            "ratio": comparison.speedup,
        }
        csv_records += [common_fields | result.to_record() for result in comparison.results]
        overview_records.append({"Workload": comparison.title} | comparison.format_cells())
        details = "; ".join(map(_format_result, comparison.results))
        detail_records.append({"Workload": comparison.title, "Time (accuracy at tolerance or epochs)": details})
    overview_table = format_markdown_table(overview_records)
    write_report(output_stem, csv_records, summary, overview_table, LEGEND, format_markdown_table(detail_records))
    plotted_comparisons = [
        comparison for comparison in comparisons if np.isfinite(comparison.speedup) and comparison.target_speedup >= 1
    ]
    if plotted_comparisons:
        _plot_speedups(output_stem.with_suffix(".png"), plotted_comparisons)


def _plot_speedups(path, comparisons):
    from matplotlib.figure import Figure

    figure = Figure(figsize=(11, 1.6 + 0.27 * len(comparisons)), layout="constrained")
    ax = figure.subplots()
    positions = np.arange(len(comparisons))
    speedups = np.array([comparison.speedup for comparison in comparisons])
    colors = ["tab:blue" if speedup >= 1 else "tab:orange" for speedup in speedups]
    bars = ax.barh(positions, speedups - 1, left=1, color=colors)
    for bar, comparison in zip(bars, comparisons, strict=True):
        label_position = (max(comparison.speedup, 1), bar.get_center()[1])
        label = f"{comparison.format_cells()['Ratio']}  {comparison.fastest_baseline.name}"
        ax.annotate(label, label_position, xytext=(5, 0), textcoords="offset points", va="center", fontsize=8)
    ax.set_yticks(positions, [comparison.title for comparison in comparisons], fontsize=8)
    x_limits = (min(1, speedups.min()) / 1.2, max(1, speedups.max()) * 8)
    ax.set(xscale="log", xlim=x_limits, ylim=(len(comparisons) - 0.5, -0.5))
    ax.set_xlabel("Fastest peer's time / skhw's time (orange: the peer is faster)")
    ax.xaxis.set_major_formatter("{x:g}×")
    figure.supxlabel(describe_environment(), fontsize=7)
    figure.savefig(path, dpi=130)
