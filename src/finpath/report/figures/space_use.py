"""Plots of residency, habitat use, overlap and the distance between animals."""

from pathlib import Path

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.lines import Line2D
from matplotlib.patches import Patch
from matplotlib.ticker import PercentFormatter

from finpath import style
from finpath.report.formatting import describe_algorithm, describe_time_basis, format_period

MAX_HABITATS = 12
MAX_PAIRS = 4
_MAX_ANNOTATED_ANIMALS = 8


def plot_residency(residency: pd.DataFrame, zones: list[str]) -> Figure:
    """Plot a panel for each of `zones`, with a row for each animal."""
    animals = pd.Index(residency["animal"].unique())
    max_fraction = residency.loc[residency["zone"].isin(zones), ["share", "upper"]].max().max()
    x_max = next(limit for limit in (0.1, 0.2, 0.5, 1) if limit >= max_fraction)
    figure, axes = style.create_figure(style.compute_figure_height(len(animals), 0.22), 1, len(zones), sharey=True)
    for ax, zone in zip(axes, zones, strict=True):
        rows = residency[residency["zone"] == zone]
        _plot_intervals(ax, animals.get_indexer(rows["animal"]), rows["share"], rows, style.BLUE)
        ax.set(title=_format_zone_title(zone, len(zones)), xlim=(-0.04 * x_max, 1.04 * x_max))
        ax.set_xticks([0, x_max / 2, x_max])
    style.set_row_labels(axes[0], list(animals))
    figure.supxlabel(f"Share of {describe_time_basis(residency.iloc[0].to_dict())} in the zone", fontsize="medium")
    return figure


def plot_residency_by_period(by_animal: pd.DataFrame, population_means: pd.DataFrame, zones: list[str]) -> Figure:
    """Plot a panel for each of `zones`, with a row for day, night, and each month and named period."""
    periods = by_animal[["kind", "name"]].drop_duplicates().sort_values(["kind", "name"])
    period_index = pd.MultiIndex.from_frame(periods)

    def get_row_indices(table: pd.DataFrame) -> np.ndarray:
        return period_index.get_indexer(pd.MultiIndex.from_frame(table[["kind", "name"]]))

    figure, axes = style.create_figure(style.compute_figure_height(len(periods), 0.22), 1, len(zones), sharey=True)
    for ax, zone in zip(axes, zones, strict=True):
        animal_rows = by_animal[by_animal["zone"] == zone].merge(periods)
        mean_rows = population_means[population_means["zone"] == zone].merge(periods)
        y = get_row_indices(animal_rows) - 0.25
        ax.plot(animal_rows["share"], y, ".", color=style.TEXT_COLOUR, ms=3.5, mew=0, alpha=0.6)
        _plot_intervals(ax, get_row_indices(mean_rows), mean_rows["share"], mean_rows, style.BLUE, "D")
        ax.set(title=_format_zone_title(zone, len(zones)), xlim=(-0.04, 1.04), xticks=[0, 0.5, 1])
    style.set_row_labels(axes[0], [format_period(kind, name) for kind, name in period_index])
    figure.supxlabel("Share of the time in the zone", fontsize="medium")
    return figure


def plot_overlap(pairs: pd.DataFrame) -> Figure:
    """Plot a matrix of overlap: between maps below the diagonal, and between sampled paths above it."""
    animals = pd.Index(pd.concat([pairs["name"], pairs["other"]]).unique())
    first_indices = animals.get_indexer(pairs["name"])
    second_indices = animals.get_indexer(pairs["other"])
    overlap = np.full((len(animals), len(animals)), np.nan)
    overlap[second_indices, first_indices] = pairs["overlap"]
    overlap[first_indices, second_indices] = pairs["used_overlap"]
    figure, [ax] = style.create_figure(min(1.6 + 0.3 * len(animals), 6.5))
    figure.colorbar(ax.imshow(overlap, "Blues", vmin=0, vmax=1, interpolation="none", aspect="auto"), label="Overlap")
    style.set_row_labels(ax, list(animals))
    ax.set_xticks(ax.get_yticks(), [label.get_text() for label in ax.get_yticklabels()], rotation=90)
    if len(animals) <= 20:
        ax.tick_params(labelsize=8.5)
    else:
        ax.tick_params(labelsize=7 if len(animals) <= 45 else 5)
    if len(animals) <= _MAX_ANNOTATED_ANIMALS:
        for row, column in np.argwhere(np.isfinite(overlap)):
            colour = "white" if overlap[row, column] > 0.6 else style.TEXT_COLOUR
            ax.text(column, row, f"{overlap[row, column]:.2f}", ha="center", va="center", fontsize=7, color=colour)
    return figure


def plot_habitat_use(habitat_use: pd.DataFrame) -> Figure:
    """Plot a row for each habitat, with its availability and its use by each animal under each algorithm."""
    habitats = habitat_use.groupby("habitat", sort=False).agg(available=("available", "first"), use=("use", "mean"))
    habitats = habitats.loc[habitats.max(axis=1).nlargest(MAX_HABITATS).index]
    rows = habitat_use[habitat_use["habitat"].isin(habitats.index)].sort_values(["algorithm", "animal"])
    series_indices = rows.groupby(["algorithm", "animal"]).ngroup().to_numpy()
    offsets = 0.7 * ((series_indices + 0.5) / (series_indices.max() + 1) - 0.5)
    y = habitats.index.get_indexer(rows["habitat"]) + offsets
    row_inches = min(0.25 + 0.05 * series_indices.max(), 1)
    figure, [ax] = style.create_figure(style.compute_figure_height(len(habitats), row_inches))
    ax.barh(range(len(habitats)), habitats["available"], 0.8, color=style.LIGHT_GREY)
    entries: dict[str, object] = {"Share of the water": Patch(color=style.LIGHT_GREY)}
    for algorithm, colour, marker in zip(rows["algorithm"].unique(), style.COLOURS, "osD^vPX", strict=False):
        mask = (rows["algorithm"] == algorithm).to_numpy()
        _plot_intervals(ax, y[mask], rows["use"][mask], rows[mask], colour, marker)
        entries[f"From {describe_algorithm(algorithm)}"] = Line2D([], [], color=colour, marker=marker, ms=4)
    style.set_row_labels(ax, list(habitats.index))
    ax.set(xlabel="Share of mapped time, or of the water", xlim=(-0.01, None))
    style.add_legend(figure, entries)
    return figure


def plot_pair_distances(pairs: pd.DataFrame, distances_path: Path) -> Figure:
    """Plot the distance within each of `pairs` against time. `distances_path` is pair_distances.parquet."""
    figure, axes = style.create_figure(0.6 + 1.7 * len(pairs), len(pairs))
    for ax, pair in zip(axes, pairs.to_dict("records"), strict=True):
        filters = [(column, "==", pair[column]) for column in ("animal", "other")]
        distances = pd.read_parquet(distances_path, filters=filters)
        times = distances["time"].dt.tz_localize(None).to_numpy()
        # NaN is inserted to break the lines where either animal has no position.
        intervals = np.diff(times)
        breaks = np.flatnonzero(intervals > 3 * np.median(intervals)) + 1 if len(intervals) else np.array([], int)
        x = np.insert(times, breaks, times[breaks])
        unit = "km" if distances["upper"].max() > 3000 else "m"
        metres_per_unit = 1000 if unit == "km" else 1
        estimate, lower, upper = (
            np.insert(distances[column].to_numpy() / metres_per_unit, breaks, np.nan)
            for column in ("distance", "lower", "upper")
        )
        ax.fill_between(x, lower, upper, color=style.SKY_BLUE, alpha=0.45, lw=0)
        ax.plot(x, estimate, color=style.BLUE, lw=1.2 if len(x) < 500 else 0.5, marker="." if len(x) < 60 else "")
        threshold_line = ax.axhline(pair["within"] / metres_per_unit, color=style.TEXT_COLOUR, ls="dashed", lw=0.8)
        title = f"{style.format_label(pair['animal'])} and {style.format_label(pair['other'])}"
        ax.set(title=title, ylabel=f"Apart ({unit})")
        ax.set_ylim(bottom=0)
        style.format_date_axis(ax)
    entries = {
        "Best estimate": Line2D([], [], color=style.BLUE),
        "95% interval": Patch(color=style.SKY_BLUE, alpha=0.45),
        "Counted as together": threshold_line,
    }
    style.add_legend(figure, entries)
    return figure


def _format_zone_title(zone: str, panel_count: int) -> str:
    return style.format_label(zone, 72 // max(panel_count, 2))


def _plot_intervals(
    ax: Axes, y: np.ndarray, fractions: pd.Series, limits: pd.DataFrame, colour: str, marker: str = "o"
) -> None:
    """Plot `fractions` on a percentage axis, with bars from `lower` to `upper` of `limits`."""
    ax.hlines(y, limits["lower"], limits["upper"], color=colour, lw=1.2)
    ax.plot(fractions, y, marker, color=colour, ms=4, mew=0)
    ax.xaxis.set_major_formatter(PercentFormatter(1, decimals=0))
    ax.grid(axis="x", color="#eceef0")
    ax.set_axisbelow(True)
