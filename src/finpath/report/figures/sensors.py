"""Plots of sensor readings through time and by hour, and of time at depth."""

from functools import partial
from pathlib import Path

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.lines import Line2D
from matplotlib.patches import Patch
from matplotlib.ticker import PercentFormatter

from finpath import style
from finpath.config.spaceuse import Figures
from finpath.report.figures.writer import FigureWriter
from finpath.report.run_results import RunResults
from finpath.report.sensors import MIN_INTERVAL_ANIMALS, describe_local_time, format_sensor, list_sensors
from finpath.results import schema
from finpath.sensors.readings import DEPTH
from finpath.sensors.time_at_depth import MAX_MAIN_BINS

_SECTION = "sensors"
_MAX_COLOURED_ANIMALS = 6
_PANEL_INCHES = 1.7
_MARGIN_INCHES = 0.9
_POINT_COLOUR = "#8b949c"
_COLOUR_BY_LEVEL = {"day": style.ORANGE, "night": style.BLUE, "all": style.BLUE}


def draw_sensor_figures(results: RunResults, output_directory: Path, config: Figures | None = None) -> FigureWriter:
    """Draw the plots of the tables in `sensors/`.

    Args:
        results: The run's results.
        output_directory: The directory under which `figures/` is written.
        config: Which figures to save for print.

    Returns:
        The writer, which holds the fragment of the page and any failures. It is empty without readings.
    """
    sensors = list_sensors(results)
    if not sensors:
        return FigureWriter(output_directory)
    writer = FigureWriter(output_directory, [animal.name for animal in results.index.animals], config)
    writer.add_plot(
        "sensors/through_time",
        _SECTION,
        "Through time",
        "Each point is one animal's median on one date, and its bar spans 90% of that date's readings.",
        partial(plot_daily_values, results.read_table(schema.SENSOR_DAYS), sensors),
    )
    writer.add_plot(
        "sensors/by_hour",
        _SECTION,
        "By hour of the day",
        "Each point is one animal's mean. The line is the mean of the animals with readings in that hour, with its "
        f"95% interval where there are at least {MIN_INTERVAL_ANIMALS}.",
        partial(
            plot_hourly_values,
            results.select_rows(schema.SENSOR_SUMMARY, by="hour"),
            results.select_rows(schema.SENSOR_GROUPS, grouping="", by="hour"),
            sensors,
            describe_local_time(results),
        ),
    )
    if DEPTH in sensors:
        writer.add_plot(
            "sensors/time_at_depth",
            _SECTION,
            "Time at depth",
            "The share of time with readings that was spent at each depth. Animals count equally.",
            partial(plot_time_at_depth, results.read_table(schema.TIME_AT_DEPTH)),
        )
    return writer


def plot_daily_values(days: pd.DataFrame, sensors: list[str]) -> Figure:
    """Plot each animal's daily median and 5th to 95th percentiles, from days.csv, with a panel for each sensor."""
    figure, axes = _create_sensor_panels(sensors)
    colours = _assign_animal_colours(days["animal"])
    # Animals are offset within a date, so that their bars do not coincide.
    animal_indices, animals = pd.factorize(days["animal"])
    offsets = pd.to_timedelta(0.1 + 0.8 * (animal_indices + 0.5) / len(animals), unit="D")
    days = days.assign(time=pd.to_datetime(days["date"]) + offsets)
    for ax, sensor in zip(axes, sensors, strict=True):
        rows = days[days["sensor"] == sensor]
        row_colours = [colours[animal] for animal in rows["animal"]] if colours else style.BLUE
        ax.vlines(rows["time"], rows["q05"], rows["q95"], colors=row_colours, lw=0.8, alpha=0.4, rasterized=True)
        ax.scatter(rows["time"], rows["median"], s=7, color=row_colours, lw=0, rasterized=True)
    half_day = pd.Timedelta(hours=12)
    axes[-1].set_xlim(days["time"].min().floor("D") - half_day, days["time"].max().ceil("D") + half_day)
    style.format_date_axis(axes[-1])
    _add_animal_legend(figure, colours)
    return figure


def plot_hourly_values(summary: pd.DataFrame, means: pd.DataFrame, sensors: list[str], time_name: str) -> Figure:
    """Plot each animal's mean by hour, and the mean over animals, with a panel for each sensor.

    Args:
        summary: The rows of summary.csv by hour.
        means: The rows of groups.csv by hour, for all animals.
        sensors: The sensors to plot.
        time_name: The name of the time zone, for the axis label.

    Returns:
        The figure.
    """
    figure, axes = _create_sensor_panels(sensors)
    colours = _assign_animal_colours(summary["animal"])
    for ax, sensor in zip(axes, sensors, strict=True):
        rows = summary[summary["sensor"] == sensor]
        row_colours = [colours[animal] for animal in rows["animal"]] if colours else _POINT_COLOUR
        ax.scatter(rows["level"].astype(int) + 0.5, rows["mean"], s=7, color=row_colours, lw=0, rasterized=True)
        sensor_means = means[means["sensor"] == sensor]
        by_hour = sensor_means.set_index(sensor_means["level"].astype(int)).reindex(range(24))
        hours = by_hour.index + 0.5
        ax.plot(hours, by_hour["mean"], color=style.TEXT_COLOUR, lw=1.4)
        # The interval of a few animals may be far wider than the data, so it does not set the limits.
        ax.set_ylim(ax.get_ylim())
        has_interval = by_hour["animals"] >= MIN_INTERVAL_ANIMALS
        ax.fill_between(hours, by_hour["lower"], by_hour["upper"], has_interval, color=style.BLUE, alpha=0.2, lw=0)
    axes[-1].set(xlim=(0, 24), xticks=range(0, 25, 3), xlabel=f"Hour ({time_name})")
    _add_animal_legend(figure, colours)
    return figure


def plot_time_at_depth(time_at_depth: pd.DataFrame) -> Figure:
    """Plot the mean over animals of time_at_depth.csv: by day and night if every animal has those rows, else in all."""
    rows = time_at_depth[time_at_depth["by"] == "diel"]
    if rows["animal"].nunique() < time_at_depth["animal"].nunique():
        rows = time_at_depth[time_at_depth["by"] == "all"]
    width_m = rows["bottom"].iloc[0] - rows["top"].iloc[0]
    bin_indices = (rows["top"] / width_m).round().astype(int)
    rows = rows.assign(bin_index=bin_indices.clip(upper=MAX_MAIN_BINS))
    figure, [ax] = style.create_figure(3.4)
    level_count = rows["level"].nunique()
    bar_height = 0.9 * width_m / level_count
    entries = {}
    last_bin_share = 0.0
    for index, (level, level_rows) in enumerate(rows.groupby("level")):
        animal_count = level_rows["animal"].nunique()
        shares = level_rows.groupby("bin_index")["share"].sum() / animal_count
        tops = (shares.index + 0.05) * width_m + index * bar_height
        colour = _COLOUR_BY_LEVEL[str(level)]
        ax.barh(tops, shares, bar_height, align="edge", color=colour)
        last_bin_share = max(last_bin_share, shares.get(MAX_MAIN_BINS, 0.0))
        entries[str(level).capitalize()] = Patch(color=colour)
    if bin_indices.max() > MAX_MAIN_BINS:
        label = f"  {MAX_MAIN_BINS * width_m:g} m and deeper"
        ax.text(last_bin_share, (MAX_MAIN_BINS + 0.5) * width_m, label, va="center", fontsize=7.5)
    ax.set(ylim=((rows["bin_index"].max() + 1.5) * width_m, 0), ylabel=format_sensor(DEPTH), xlabel="Share of time")
    ax.xaxis.set_major_formatter(PercentFormatter(1, decimals=0))
    if "All" not in entries:
        style.add_legend(figure, entries)
    return figure


def _create_sensor_panels(sensors: list[str]) -> tuple[Figure, list[Axes]]:
    height = max(_MARGIN_INCHES + _PANEL_INCHES * len(sensors), 3)
    figure, axes = style.create_figure(height, len(sensors), sharex=True)
    for ax, sensor in zip(axes, sensors, strict=True):
        ax.set_title(format_sensor(sensor))
        ax.yaxis.set_inverted(sensor == DEPTH)
    return figure, list(axes)


def _assign_animal_colours(animals: pd.Series) -> dict[str, str]:
    """Return a colour for each animal, or {} if there are too many to distinguish."""
    names = np.unique(animals)
    if len(names) > _MAX_COLOURED_ANIMALS:
        return {}
    return {name: style.get_series_colour(number) for number, name in enumerate(names, start=1)}


def _add_animal_legend(figure: Figure, colours: dict[str, str]) -> None:
    entries = {
        style.format_label(name): Line2D([], [], color=colour, marker="o", ms=4, ls="")
        for name, colour in colours.items()
    }
    if entries:
        style.add_legend(figure, entries)
