"""Plot each cluster's time at depth or at temperature."""

import math

import pandas as pd
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.ticker import FuncFormatter, MaxNLocator

from finpath import style
from finpath.behaviour.figures.labels import build_cluster_labels
from finpath.behaviour.result import Classification

_MAX_PANEL_COLUMNS = 4


def plot_time_histogram(
    result: Classification, histogram: pd.DataFrame, y_label: str, *, invert_y: bool = False
) -> Figure:
    """Plot a histogram for each cluster, with night to the left and day to the right if they are known.

    Args:
        result: The classification.
        histogram: Its `time_at_depth` or `time_at_temperature` table.
        y_label: The quantity and its unit.
        invert_y: Make values increase downwards, as for depth.

    Returns:
        The figure.
    """
    labels = build_cluster_labels(result)
    cluster_count = histogram.cluster.nunique()
    column_count = min(cluster_count, _MAX_PANEL_COLUMNS)
    row_count = math.ceil(cluster_count / column_count)
    has_daylight = bool((histogram.light == "night").any())
    figure, axes = style.create_figure(0.7 + 2.3 * row_count, row_count, column_count, sharey=True)
    for ax, (cluster_id, bins) in zip(axes, histogram.groupby("cluster"), strict=False):
        colour = style.get_series_colour(cluster_id)
        if has_daylight:
            _plot_bars(ax, bins[bins.light == "night"], style.TEXT_COLOUR, sign=-1)
            _plot_bars(ax, bins[bins.light == "day"], colour)
        else:
            _plot_bars(ax, bins[bins.light == "all"], colour)
        x_max = 1.05 * bins.share.max()
        ax.set(xlim=(-x_max if has_daylight else 0, x_max), title=labels[cluster_id])
        ax.xaxis.set_major_locator(MaxNLocator(4, symmetric=has_daylight))
        ax.xaxis.set_major_formatter(FuncFormatter(lambda fraction, _: f"{abs(fraction):.0%}"))
    for unused_ax in axes[cluster_count:]:
        unused_ax.set_axis_off()
    for ax in axes[::column_count]:
        ax.set_ylabel(y_label)
    # The outer bins extend to the extreme readings, and would compress the other bins if they were shown in full.
    margin = 3 * (histogram.upper - histogram.lower).median()
    y_min = max(histogram.lower.min(), histogram.upper.min() - margin)
    y_max = min(histogram.upper.max(), histogram.lower.max() + margin)
    axes[0].set_ylim((y_max, y_min) if invert_y else (y_min, y_max))
    x_label = "Share of the night (left, dark) and of the day (right)" if has_daylight else "Share of time"
    figure.supxlabel(x_label, fontsize=9)
    return figure


def _plot_bars(ax: Axes, bins: pd.DataFrame, colour: str, sign: int = 1) -> None:
    ax.barh(bins.lower, sign * bins.share, bins.upper - bins.lower, align="edge", color=colour, ec="white", lw=0.3)
