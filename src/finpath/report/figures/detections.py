"""Plots of the receiver array and its detections."""

import math

import numpy as np
import pandas as pd
from matplotlib.dates import date2num
from matplotlib.figure import Figure
from matplotlib.patches import Patch

from finpath import style

_DEPLOYMENT_COLOUR = "#eceef0"
_ANIMAL_MARKERS = "osD^vPX"
_MAX_STATIONS_PER_PAGE = 55


def paginate_stations(
    station_days: pd.DataFrame, deployments: pd.DataFrame, gate_stations: list[str]
) -> list[list[str]]:
    """Split the stations with detections evenly among abacus plots: `gate_stations` in order, then north to south."""
    northings = deployments.groupby("station", observed=True)["y"].mean().reindex(station_days["station"].unique())
    ordered_stations = [station for station in gate_stations if station in northings.index]
    ordered_stations += list(northings.sort_values(ascending=False, kind="stable").index)
    stations = np.array(list(dict.fromkeys(ordered_stations)), object)
    page_count = math.ceil(len(stations) / _MAX_STATIONS_PER_PAGE)
    return [list(page) for page in np.array_split(stations, page_count)]


def plot_abacus(station_days: pd.DataFrame, deployments: pd.DataFrame, stations: list[str]) -> Figure:
    """Plot the days with detections at each of `stations`. Animals are distinguished if there are enough markers."""
    row_by_station = {station: row for row, station in enumerate(stations)}
    noon_times = _get_noon_times(station_days)
    row_inches = 0.22 if len(stations) <= 35 else 0.135
    figure, [ax] = style.create_figure(style.compute_figure_height(len(stations), row_inches) + 0.4)
    for station, rows in deployments[deployments["station"].isin(stations)].groupby("station", observed=True):
        start = date2num(rows["start"].to_numpy())
        end = date2num(rows["end"].to_numpy())
        bars = list(zip(start, end - start, strict=True))
        ax.broken_barh(bars, (row_by_station[station] - 0.42, 0.84), color=_DEPLOYMENT_COLOUR, lw=0)
    entries = {"Receiver in the water": Patch(color=_DEPLOYMENT_COLOUR)}

    series_indices, series_names = pd.factorize(station_days["animal"])
    if len(series_names) > len(_ANIMAL_MARKERS):
        series_indices = np.zeros_like(series_indices)
        series_names = pd.Index(["Any animal heard"])
    offsets = 0.7 * ((series_indices + 0.5) / len(series_names) - 0.5)
    y = station_days["station"].map(row_by_station).to_numpy() + offsets
    for index, name in enumerate(series_names):
        in_series = series_indices == index
        [entries[style.format_label(name)]] = ax.plot(
            noon_times[in_series], y[in_series], _ANIMAL_MARKERS[index], color=style.COLOURS[index], ms=3.5, mew=0
        )
    style.set_row_labels(ax, stations)
    ax.set_xlim(_compute_date_limits(noon_times))
    style.format_date_axis(ax)
    style.add_legend(figure, entries)
    return figure


def plot_detection_days(station_days: pd.DataFrame, gaps: pd.DataFrame) -> Figure:
    """Plot each animal's days with detections and its detection gaps."""
    animal_days = station_days.drop_duplicates(["animal", "date"])
    row_indices, animals = pd.factorize(animal_days["animal"])
    figure, [ax] = style.create_figure(style.compute_figure_height(len(animals), 0.24))
    noon_times = _get_noon_times(animal_days)
    entries = {"Day with a detection": Patch(color=style.BLUE)}
    for row in range(len(animals)):
        animal_times = np.sort(noon_times[row_indices == row])
        runs = np.split(animal_times, np.flatnonzero(np.diff(animal_times) > 1.5) + 1)
        ax.broken_barh([(run[0] - 0.5, len(run)) for run in runs], (row - 0.35, 0.7), color=style.BLUE, lw=0.3)
    for is_unmapped, label, colour in (
        (False, "Silence, mapped", style.LIGHT_GREY),
        (True, "Silence, not mapped", style.ORANGE),
    ):
        selected_gaps = gaps[gaps["unknown"] == is_unmapped]
        if len(selected_gaps):
            start = date2num(selected_gaps["start"].to_numpy())
            end = date2num(selected_gaps["end"].to_numpy())
            ax.hlines(animals.get_indexer(selected_gaps["animal"]), start, end, color=colour, lw=3, zorder=0)
            entries[label] = Patch(color=colour)
    style.set_row_labels(ax, list(animals))
    ax.set_xlim(_compute_date_limits(noon_times))
    style.format_date_axis(ax)
    style.add_legend(figure, entries)
    return figure


def plot_coverage(coverage: pd.DataFrame, first_time: np.datetime64, last_time: np.datetime64) -> Figure:
    """Plot the number of receivers and the area in their range, between the first and last record of any animal."""
    x_min, x_max = _compute_date_limits(date2num(np.array([first_time, last_time])))
    max_time = pd.Timestamp.max.floor("D")
    start = date2num(coverage["start"].fillna(max_time).to_numpy())
    end = date2num(coverage["end"].fillna(max_time).to_numpy())
    is_visible = (end > x_min) & (start < x_max)
    x = np.column_stack([start, end])[is_visible].clip(x_min, x_max).ravel()
    labels = {"receivers": "Receivers", "area_km2": "Water in range (km²)"}
    labels = {column: label for column, label in labels.items() if coverage[column].notna().any()}
    figure, axes = style.create_figure(0.5 + 1.3 * len(labels), len(labels), sharex=True)
    for ax, (column, label) in zip(axes, labels.items(), strict=True):
        ax.fill_between(x, coverage[column].to_numpy(float)[is_visible].repeat(2), color="#cfe6f4", ec=style.BLUE)
        ax.set(ylabel=label, xlim=(x_min, x_max), ylim=(0, None))
    axes[0].yaxis.get_major_locator().set_params(integer=True)
    style.format_date_axis(axes[-1])
    return figure


def plot_transit_speeds(transits: pd.DataFrame, mobility: float | None, step_seconds: float) -> Figure:
    """Plot the minimum speed of each transit between receivers, and the limit set by `mobility` (m per step)."""
    figure, [ax] = style.create_figure(3)
    is_too_fast = transits["too_fast"].eq(True)
    entries = {}
    for mask, label, colour, marker in (
        (~is_too_fast, "Transit", style.BLUE, "o"),
        (is_too_fast, "Faster than the mobility allows", style.RED, "X"),
    ):
        if mask.any():
            distance_km = transits["metres"][mask] / 1000
            speed = transits["mobility_needed"][mask] / step_seconds
            [entries[label]] = ax.plot(distance_km, speed, marker, c=colour, ms=4, alpha=0.6, mew=0)
    if mobility:
        entries["Mobility: the fastest allowed"] = ax.axhline(
            mobility / step_seconds, color=style.TEXT_COLOUR, ls="dashed", lw=1
        )
    ax.set(xlabel="Distance between the receivers, through water (km)", ylabel="Least speed needed (m/s)")
    ax.set_xlim(left=0)
    style.add_legend(figure, entries)
    return figure


def _get_noon_times(days: pd.DataFrame) -> np.ndarray:
    """Return noon of each row's `date`, as a Matplotlib date number."""
    return date2num(days["date"].str[:10].to_numpy().astype("datetime64[D]")) + 0.5


def _compute_date_limits(date_numbers: np.ndarray) -> tuple[float, float]:
    margin_days = max(0.02 * np.ptp(date_numbers), 0.7)
    return date_numbers.min() - margin_days, date_numbers.max() + margin_days
