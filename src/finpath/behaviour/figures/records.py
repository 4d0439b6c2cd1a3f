"""Plot depth records against time."""

from datetime import timedelta

import numpy as np
import pandas as pd
from matplotlib.collections import PolyCollection
from matplotlib.colors import BoundaryNorm
from matplotlib.dates import date2num
from matplotlib.figure import Figure

from finpath import style
from finpath.behaviour.figures.labels import add_cluster_legend, format_period_axis, get_power_unit_suffix
from finpath.behaviour.pooling import REASON_OUTLIER
from finpath.behaviour.result import Classification

_MAX_TIME_BINS = 3000  # A longer record is drawn as the minimum and maximum of each bin.
_MAX_ANIMAL_LABELS = 120
_UNCLASSIFIED_ID = 0


def plot_calendar(result: Classification) -> Figure:
    """Plot a row for each animal, with each day coloured by its cluster and outliers marked."""
    days = result.days
    rows, animals = pd.factorize(days.animal)
    left_edges = date2num(days.date.to_numpy().astype("datetime64[D]"))
    width = result.classifier.measures.window_length / timedelta(days=1)
    if "window" in days:
        left_edges = left_edges + width * (days["window"].to_numpy(float) - 1)
    # Records from different years would each be too narrow to read on a shared date axis.
    uses_dates = np.ptp(left_edges) <= 4 * width * days.groupby("animal").size().max()
    if not uses_dates:
        left_edges = width * days.groupby("animal").cumcount().to_numpy()
    rectangles = np.c_[left_edges, rows][:, None] + np.array([[0, -0.4], [width, -0.4], [width, 0.4], [0, 0.4]])
    colours = [_get_cluster_colour(cluster_id) for cluster_id in days.cluster.fillna(_UNCLASSIFIED_ID)]
    figure, [ax] = style.create_figure(min(1.3 + 0.28 * len(animals), 12))
    ax.add_collection(PolyCollection(list(rectangles), facecolors=colours, antialiased=False, rasterized=True))
    is_outlier = (days.reason == REASON_OUTLIER).to_numpy()
    ax.plot(left_edges[is_outlier] + width / 2, rows[is_outlier], "x", color=style.TEXT_COLOUR, ms=5)
    labelled_rows = np.arange(0, len(animals), len(animals) // _MAX_ANIMAL_LABELS + 1)
    row_labels = [style.format_label(animals[row]) for row in labelled_rows]
    ax.set_yticks(labelled_rows, row_labels, fontsize=9 if len(animals) <= 40 else 6)
    ax.set(xlim=(left_edges.min(), left_edges.max() + width), ylim=(len(animals) - 0.5, -0.5))
    if uses_dates:
        style.format_date_axis(ax)
    else:
        ax.set_xlabel("Days from the start of each record")
    add_cluster_legend(figure, result, include_unclassified=bool(days.cluster.isna().any()))
    return figure


def plot_correction(result: Classification, animal: str) -> Figure:
    """Plot an animal's depths before and after cropping and zero-offset correction."""
    overview = result.get_features(animal).overview
    figure, (raw_ax, corrected_ax) = style.create_figure(4.2, 2, sharex=True, sharey=True)
    times = overview.time.to_numpy()
    steps = np.diff(times, append=times[-1:])
    # Each bin gives two vertices, its minimum and maximum. A NaN vertex breaks the line at each gap.
    bins_after_gaps = np.flatnonzero(steps > 5 * np.median(steps)) + 1
    vertex_times = np.insert(times.repeat(2), 2 * bins_after_gaps, times[bins_after_gaps])
    for ax, stage, title in ((raw_ax, "raw", "As recorded"), (corrected_ax, "corrected", "Cropped and corrected")):
        vertex_depths = overview[[f"{stage}_min", f"{stage}_max"]].to_numpy().ravel()
        ax.plot(vertex_times, np.insert(vertex_depths, 2 * bins_after_gaps, np.nan), style.TEXT_COLOUR, lw=0.5)
        ax.set_ylabel("Depth (m)")
        ax.set_title(title, loc="left", fontsize=10)
    has_offset = overview.offset.any()
    is_cropped = overview.corrected_min.isna()
    if has_offset:
        raw_ax.plot(times, overview.offset, color=style.RED, label="the sensor's surface")
    if is_cropped.any():
        transform = raw_ax.get_xaxis_transform()
        raw_ax.fill_between(
            times, 0, 1, is_cropped, transform=transform, color=style.ORANGE, alpha=0.3, label="left out"
        )
    if has_offset or is_cropped.any():
        figure.legend(loc="outside lower center", ncols=2, frameon=False)
    corrected_ax.invert_yaxis()
    style.format_date_axis(corrected_ax)
    return figure


def plot_depth_by_cluster(result: Classification, animal: str) -> Figure:
    """Plot an animal's depths, and temperatures if it has them, with each day coloured by its cluster.

    Args:
        result: The classification.
        animal: The animal's name.

    Returns:
        The figure.
    """
    series = result.get_features(animal).series
    days = result.days[result.days.animal == animal]
    y_labels = {"depth": "Depth (m)"}
    height_ratios = [2]
    if "temperature" in series:
        y_labels["temperature"] = "Temperature (°C)"
        height_ratios.append(1)
    bin_starts = np.arange(0, len(series), len(series) // _MAX_TIME_BINS + 1)
    times = series.time.to_numpy()[bin_starts].repeat(2)
    day_indices = np.searchsorted(days.start.to_numpy(), times, "right") - 1
    cluster_ids = days.cluster.fillna(_UNCLASSIFIED_ID).to_numpy(int)[day_indices]
    previous_cluster_ids = np.r_[-1, cluster_ids[:-1]]
    panel_count = len(y_labels)
    figure, axes = style.create_figure(2.2 + 1.2 * panel_count, panel_count, sharex=True, height_ratios=height_ratios)
    for ax, (column, y_label) in zip(axes, y_labels.items(), strict=True):
        values = series[column].to_numpy()
        extremes = np.column_stack([np.fmin.reduceat(values, bin_starts), np.fmax.reduceat(values, bin_starts)]).ravel()
        for cluster_id in np.unique(cluster_ids):
            # Each run includes the next vertex, so that the line is continuous where the cluster changes.
            is_drawn = (cluster_ids == cluster_id) | (previous_cluster_ids == cluster_id)
            ax.plot(times, np.where(is_drawn, extremes, np.nan), color=_get_cluster_colour(cluster_id), lw=0.6)
        ax.set(ylabel=y_label, xmargin=0.005)
    axes[0].invert_yaxis()
    style.format_date_axis(axes[-1])
    add_cluster_legend(figure, result, include_unclassified=bool(days.cluster.isna().any()))
    return figure


def plot_spectrogram(result: Classification, animal: str) -> Figure:
    """Plot an animal's wavelet power by time and period on a quantile colour scale, beside its mean spectrum.

    Args:
        result: The classification.
        animal: The animal's name.

    Returns:
        The figure.
    """
    spectrogram = result.get_features(animal).spectrogram
    periods_minutes = result.periods.minutes.to_numpy()
    power = spectrogram.drop(columns=["start", "end"]).to_numpy()
    figure, (ax, mean_ax) = style.create_figure(3.6, 1, 2, sharey=True, width_ratios=(5, 1))
    levels = np.unique(np.r_[-1, np.nanquantile(power, np.linspace(0.01, 1, 100))])
    half_step_ratio = 2 ** (0.5 / result.classifier.measures.periods_per_octave)
    time_edges = np.r_[spectrogram.start, spectrogram.end.to_numpy()[-1:]]
    period_edges = np.r_[periods_minutes / half_step_ratio, periods_minutes[-1] * half_step_ratio]
    norm = BoundaryNorm(levels, 256)
    mesh = ax.pcolormesh(time_edges, period_edges, power.T, norm=norm, cmap="viridis", rasterized=True)
    colourbar = figure.colorbar(mesh, ax=mean_ax, label=f"Power{get_power_unit_suffix(result)}")
    ticks = levels[1::14].tolist()
    rounded_ticks = [float(f"{tick:.2g}") for tick in ticks]
    colourbar.set_ticks(ticks, labels=[f"{tick:g}" for tick in rounded_ticks])
    colourbar.minorticks_off()
    mean_ax.plot(np.nanmean(power, axis=0), periods_minutes, color=style.TEXT_COLOUR)
    mean_ax.set(xlabel="Mean power", xlim=(0, None))
    format_period_axis(ax, periods_minutes, "y")
    style.format_date_axis(ax)
    return figure


def _get_cluster_colour(cluster_id: int) -> str:
    return style.UNCLASSIFIED_COLOUR if cluster_id == _UNCLASSIFIED_ID else style.get_series_colour(cluster_id)
