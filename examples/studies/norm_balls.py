"""The unit ball of a norm is convex. A ball of the square-root penalty is not."""

import numpy as np
import pandas as pd

# Each set is {x : ‖x‖_p ≤ radius}, given as (p, radius).
BALLS = {
    r"$\|x\|_1 \leq 1$": (1, 1),
    r"$\|x\|_2 \leq 1$": (2, 1),
    r"$\|x\|_\infty \leq 1$": (np.inf, 1),
    r"$(\sqrt{|x_1|} + \sqrt{|x_2|})^2 \leq 4$": (0.5, 4),
}


def compute_p_norm(points, p):
    """Return (Σ |x_i|^p)^(1/p), which is a norm only for p ≥ 1."""
    return np.linalg.norm(points, ord=p, axis=-1)


def run_study(report, offline):
    report.source = "none; drawn from the formulas"
    angles = np.linspace(0, 2 * np.pi, 1441)
    directions = np.column_stack([np.cos(angles), np.sin(angles)])

    rows = []
    with report.create_figure("sets", ncols=4, figsize=(10, 3)) as axes:
        for ax, (title, (p, radius)) in zip(axes, BALLS.items(), strict=True):
            boundary = radius * directions / compute_p_norm(directions, p)[:, None]
            ax.fill(*boundary.T, facecolor=("tab:blue", 0.25), edgecolor="tab:blue")
            chord = radius * np.array([[1, 0], [0.5, 0.5], [0, 1]])
            ax.plot(*chord.T, marker=".", color="tab:orange")
            ticks = [-radius, 0, radius]
            limits = (-1.2 * radius, 1.2 * radius)
            ax.set(title=title, xlabel="$x_1$", ylabel="$x_2$", aspect="equal")
            ax.set(xticks=ticks, yticks=ticks, xlim=limits, ylim=limits)
            midpoint_norm = compute_p_norm(chord[1], p)
            rows.append(
                {"p": p, "radius r": radius, "size of midpoint": midpoint_norm, "inside": midpoint_norm <= radius}
            )
    report.write_table("midpoints", "The midpoint of (r, 0) and (0, r)", pd.DataFrame(rows))
