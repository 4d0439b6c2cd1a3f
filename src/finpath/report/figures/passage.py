"""Plots of survival and arrival times along a sequence of gates."""

import numpy as np
import pandas as pd
from matplotlib.figure import Figure
from matplotlib.lines import Line2D
from matplotlib.ticker import PercentFormatter

from finpath import style

_TITLE_BY_COLUMN = {
    "reached": "Reached it, from release",
    "survival": "From the gate before",
    "efficiency": "Heard, if it passed",
}
_MAX_GROUPS = 4


def plot_survival(passage: pd.DataFrame) -> Figure:
    """Plot survival and detection efficiency at each gate, for all animals and the groups of the first grouping."""
    gates = pd.Index(passage["gate"][passage["group"] == ""])
    groupings = passage["grouping"][passage["group"] != ""]
    selected_rows = passage[passage["grouping"].isin(["", *groupings[:1]])]
    if selected_rows["group"].nunique() > 1 + _MAX_GROUPS:
        selected_rows = selected_rows[selected_rows["group"] == ""]
    groups = list(selected_rows.groupby("group", sort=False))
    height = style.compute_figure_height(len(gates), 0.16 + 0.08 * len(groups))
    figure, axes = style.create_figure(height, 1, 3, sharey=True)
    entries = {}
    # Series 0 is all animals together.
    for index, (group, rows) in enumerate(groups):
        colour = style.get_series_colour(index) if index else style.TEXT_COLOUR
        y = gates.get_indexer(rows["gate"]) + 0.7 * ((index + 0.5) / len(groups) - 0.5)
        for ax, column in zip(axes, _TITLE_BY_COLUMN, strict=True):
            ax.hlines(y, rows[f"{column}_lower"], rows[f"{column}_upper"], color=colour, lw=1.2)
            ax.plot(rows[column], y, "o", color=colour, ms=4, mew=0)
        lower_bounds = (rows["known"] / rows["animals"]).where(rows["reached"].isna())
        axes[0].plot(lower_bounds, y, ">", mfc="white", mec=colour, ms=4.5)
        entries[style.format_label(group) if index else "All animals"] = Line2D([], [], color=colour, marker="o", ms=4)
    for ax, title in zip(axes, _TITLE_BY_COLUMN.values(), strict=True):
        ax.set(title=title, xlim=(-0.04, 1.04), xticks=[0, 0.5, 1], axisbelow=True)
        ax.xaxis.set_major_formatter(PercentFormatter(1, decimals=0))
        ax.grid(axis="x", color="#eceef0")
    style.set_row_labels(axes[0], list(gates))
    entries["At least"] = Line2D([], [], ls="", marker=">", mfc="white", mec=style.TEXT_COLOUR, ms=4.5)
    style.add_legend(figure, entries)
    return figure


def plot_arrival_times(passage_times: pd.DataFrame, gates: list[str]) -> Figure:
    """Plot a line for each animal through its arrival at each gate that detected it."""
    figure, [ax] = style.create_figure(style.compute_figure_height(len(gates), 0.3))
    row_indices = pd.Index(gates).get_indexer(passage_times["gate"])
    arrivals = passage_times["arrival"].to_numpy()
    # NaN is inserted between animals to break the line.
    animal_starts = np.flatnonzero(passage_times["animal"] != passage_times["animal"].shift())
    x = np.insert(arrivals, animal_starts, arrivals[animal_starts])
    y = np.insert(row_indices.astype(float), animal_starts, np.nan)
    ax.plot(x, y, color=style.LIGHT_GREY, lw=0.6)
    entries = {}
    for is_night, label, colour in ((False, "Arrived by day", style.ORANGE), (True, "Arrived by night", style.BLUE)):
        mask = (passage_times["at_night"] == is_night).to_numpy()
        [entries[label]] = ax.plot(arrivals[mask], row_indices[mask], "o", color=colour, ms=4, mew=0, alpha=0.8)
    style.set_row_labels(ax, gates)
    style.format_date_axis(ax)
    style.add_legend(figure, entries)
    return figure
