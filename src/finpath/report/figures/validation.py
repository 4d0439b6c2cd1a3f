"""Plots of cross-validation and of the sensitivity analysis."""

from typing import Any

import numpy as np
import pandas as pd
from matplotlib.figure import Figure
from matplotlib.ticker import PercentFormatter

from finpath import style
from finpath.report.formatting import describe_algorithm

MAX_RESIDUAL_PANELS = 6


def plot_receiver_counts(counts: pd.DataFrame) -> Figure:
    """Plot each receiver's observed against expected detections, from validation/receivers.csv."""
    figure, [ax] = style.create_figure(3.6)
    axis_max = 1.4 * max(counts[["observed", "expected"]].to_numpy().max(), 2)
    entries = {}
    for (algorithm, rows), colour, marker in zip(counts.groupby("algorithm"), style.COLOURS, "os", strict=False):
        [entries[f"From {describe_algorithm(str(algorithm))}"]] = ax.plot(
            rows["expected"], rows["observed"], marker, color=colour, ms=4.5, alpha=0.8, mew=0
        )
    [entries["As expected"]] = ax.plot([0, axis_max], [0, axis_max], color=style.TEXT_COLOUR, lw=0.8, ls="dashed")
    standardised_residuals = (counts["observed"] - counts["expected"]).abs() / np.sqrt(counts["expected"] + 1)
    outliers = counts.loc[standardised_residuals[standardised_residuals > 3].nlargest(8).index]
    # The labels of receivers with equal observed counts would overlap.
    for row in outliers.drop_duplicates("receiver").drop_duplicates("observed").head(4).to_dict("records"):
        label = style.format_label(row["station"] or row["receiver"])
        ax.annotate(label, (row["expected"], row["observed"]), (5, 2), textcoords="offset points", fontsize=7)
    # A square-root scale stabilises the variance of counts.
    square_root_scale = (lambda count: np.sign(count) * np.sqrt(np.abs(count)), lambda root: root * abs(root))
    ax.set_xscale("function", functions=square_root_scale)
    ax.set_yscale("function", functions=square_root_scale)
    limits = (-axis_max / 2000, axis_max)
    ax.set(xlabel="Detections expected", ylabel="Detections observed", xlim=limits, ylim=limits)
    style.add_legend(figure, entries)
    return figure


def plot_depth_residuals(residuals: pd.DataFrame) -> Figure:
    """Plot tag depth minus seabed depth against time, for the animals with the most readings."""
    animals = residuals["animal"].value_counts().index[:MAX_RESIDUAL_PANELS]
    figure, axes = style.create_figure(0.9 + 1.3 * len(animals), len(animals))
    for ax, animal in zip(axes, animals, strict=True):
        rows = residuals[residuals["animal"] == animal]
        ax.axhline(0, color=style.TEXT_COLOUR, lw=0.8)
        ax.plot(rows["time"], rows["residual"], ".", color=style.BLUE, ms=1.5 if len(rows) > 300 else 4, mew=0)
        ax.set_title(style.format_label(animal))
        ax.invert_yaxis()
        style.format_date_axis(ax)
    figure.supylabel("Tag below the seabed (m)", fontsize="medium")
    return figure


def plot_sensitivity(map_changes: pd.DataFrame) -> Figure:
    """Plot the fraction of each animal's map that moved under each perturbation, from sensitivity/maps.csv."""
    row_indices, animals = pd.factorize(map_changes["animal"])
    figure, [ax] = style.create_figure(style.compute_figure_height(len(animals), 0.26) + 0.3)
    entries = {}
    for (parameter, factor), rows in map_changes.assign(row_index=row_indices).groupby(["parameter", "factor"]):
        _, _, parameter_name = str(parameter).partition(".")
        is_range = parameter_name == "range"
        colour = style.BLUE if is_range else style.RED
        y = rows["row_index"] + (-0.15 if is_range else 0.15)
        marker_style: dict[str, Any] = {"color": colour, "mfc": colour if float(str(factor)) > 1 else "white", "ms": 5}
        [line] = ax.plot(rows["moved"], y, "o" if is_range else "s", **marker_style)
        entries[f"{parameter_name.capitalize()} × {factor:.3g}"] = line
    style.set_row_labels(ax, list(animals))
    ax.set(xlabel="Share of the animal's use that moved to other cells", xlim=(0, None))
    ax.xaxis.set_major_formatter(PercentFormatter(1))
    style.add_legend(figure, entries)
    return figure
