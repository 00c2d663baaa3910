"""The pseudoinverse gives the shortest solution, and a truncated SVD compresses a photograph."""

import numpy as np
import pandas as pd
from matplotlib.patches import Rectangle
from numpy.linalg import norm
from sklearn.datasets import load_sample_image

from skhw.linalg import compressed_image, pseudoinverse

RANKS = [1, 5, 20, 50, 100, 200]
DISPLAYED_RANKS = [5, 20, 50]
DETAIL_REGION = np.s_[90:250, 80:320]  # the pagoda's roofs


def report_minimum_norm_solution(report):
    """A has rank 1, so the solutions of the normal equations form a line."""
    A = np.array([[1.0, 2.0], [2.0, 4.0], [2.0, 4.0]])
    b = np.array([3.0, 9.0, 12.0])
    report.source = f"A = {A.astype(int).tolist()}, b = {b.astype(int).tolist()}"
    min_norm_solution = pseudoinverse(A) @ b
    shifts = np.array([-3, -1, 0, 1, 3])
    solutions = min_norm_solution + np.outer(shifts, [2, -1])  # (2, −1) spans the null space of A

    table = pd.DataFrame({"t": shifts, "w1": solutions[:, 0], "w2": solutions[:, 1]})
    table = table.assign(norm=norm(solutions, axis=1), residual=norm(solutions @ A.T - b, axis=1))
    report.write_table("solutions", "Solutions A⁺b + t (2, −1) of the normal equations", table)

    with report.create_figure("solutions", figsize=(6, 3.6)) as ax:
        angles = np.linspace(0, 2 * np.pi, 200)
        circle = norm(min_norm_solution) * np.array([np.cos(angles), np.sin(angles)])
        ax.axline(solutions[0], solutions[-1], label="All solutions")
        ax.axline((0, 0), A[0], color="0.4", linestyle=":", label="Row space of A")
        ax.plot(*circle, color="0.7", label="‖w‖ = ‖A⁺b‖")
        ax.plot(*min_norm_solution, "o", color="C1", label="A⁺b")
        ax.set(xlabel="$w_1$", ylabel="$w_2$", xlim=(-3, 5), ylim=(-2.6, 3.6), aspect="equal")
        ax.legend(loc="center left", bbox_to_anchor=(1, 0.5))


def plot_images(report, images_by_title):
    """Show every image in full, and the region DETAIL_REGION of the last two enlarged."""
    with report.create_figure("photos", 2, 4, figsize=(9, 5.2), height_ratios=[1, 2]) as axes:
        figure = axes[0, 0].figure
        rows, columns = DETAIL_REGION
        width = columns.stop - columns.start
        height = rows.stop - rows.start
        for ax, (title, image) in zip(axes[0], images_by_title.items(), strict=True):
            ax.imshow(image)
            ax.set_title(title)
        for index, title in enumerate(list(images_by_title)[-2:]):
            outline = Rectangle((columns.start, rows.start), width, height, fill=False, color="C1")
            axes[0, 2 + index].add_patch(outline)
            ax = figure.add_subplot(axes[1, 0].get_gridspec()[1, 2 * index : 2 * index + 2])
            ax.imshow(images_by_title[title][DETAIL_REGION], interpolation="nearest")
            ax.set_title(f"{title}, inside the frame")
        for ax in figure.axes:
            ax.set_axis_off()


def report_compression(report):
    photo = load_sample_image("china.jpg") / 255
    height, width, _ = photo.shape
    report.source = f"scikit-learn's china.jpg, {height} × {width} (photo by danielbuechele, CC BY 2.0)"
    images = {k: np.dstack(compressed_image(k, *photo.transpose(2, 0, 1))) for k in RANKS}
    errors = [norm(images[k] - photo) / norm(photo) for k in RANKS]
    # Each channel stores k left and k right singular vectors and k singular values.
    storage_ratios = [k * (height + width + 1) / (height * width) for k in RANKS]
    table = pd.DataFrame({"k": RANKS, "relative error": errors, "share of storage": storage_ratios})
    report.write_table("compression", "Rank-k approximation of each colour channel", table)

    plot_images(report, {f"k = {k}": images[k].clip(0, 1) for k in DISPLAYED_RANKS} | {"Original": photo})
    with report.create_figure("compression", ncols=2, figsize=(9, 3.2)) as axes:
        labels = "Relative Frobenius error", "Storage, relative to the original"
        for ax, values, label in zip(axes, (errors, storage_ratios), labels, strict=True):
            ax.plot(RANKS, values, marker=".")
            ax.set(xlabel="Rank k", ylabel=label, ylim=(0, None))


def run_study(report, offline):
    report_minimum_norm_solution(report)
    report_compression(report)
