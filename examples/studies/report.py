"""Save a study's figures and tables, each labelled with its data source."""

from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path

import matplotlib.pyplot as plt
import numpy as np

STYLE = {
    "axes.spines.top": False,
    "axes.spines.right": False,
    "axes.titlesize": "medium",
    "savefig.dpi": 100,
    "figure.constrained_layout.hspace": 0.06,
    "figure.constrained_layout.wspace": 0.05,
}


def clip_axis(ax, low, high):
    """Limit the y-axis to [low, high], and annotate each limit that a curve exceeds."""
    values = np.concatenate([line.get_ydata() for line in ax.lines if len(line.get_ydata()) > 2])
    ax.set_ylim(low, high)
    style = {"transform": ax.transAxes, "fontsize": "small", "color": "0.35", "bbox": {"color": "white", "pad": 1}}
    if values.max() > high:
        ax.text(0.07, 0.98, f"↑ axis cut: up to {values.max():.2f}", va="top", **style)
    if values.min() < low:
        ax.text(0.07, 0.02, f"↓ axis cut: down to {values.min():.2f}", va="bottom", **style)


@dataclass
class Report:
    output_directory: Path
    study_name: str
    source: str = ""  # description of the data, set by the study

    @contextmanager
    def create_figure(self, name, nrows=1, ncols=1, figsize=(9, 3.6), **subplot_params):
        """Yield the axes of a new figure, then save it."""
        with plt.rc_context(STYLE):
            figure, axes = plt.subplots(nrows, ncols, figsize=figsize, layout="constrained", **subplot_params)
            yield axes
            caption = f"Data: {self.source}"
            figure.supxlabel(caption, x=0.005, ha="left", fontsize="small", color="0.35")
            figure.savefig(self.output_directory / f"{self.study_name}-{name}.png", metadata={"Description": caption})
            plt.close(figure)

    def write_table(self, name, title, frame):
        """Print `frame` and save it as CSV."""
        print(f"\n{title}\nData: {self.source}")
        print(frame.to_string(index=False, float_format="{:.8g}".format, na_rep=""), flush=True)
        frame.assign(data=self.source).to_csv(self.output_directory / f"{self.study_name}-{name}.csv", index=False)
