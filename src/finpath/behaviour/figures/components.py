"""Plot the wavelet statistics and their principal components."""

import math
from contextlib import suppress
from typing import Any

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.ticker import MaxNLocator, PercentFormatter
from scipy.spatial import ConvexHull, QhullError

from finpath import style
from finpath.behaviour.days import list_day_keys
from finpath.behaviour.figures.labels import add_cluster_legend, format_period_axis, get_power_unit_suffix
from finpath.behaviour.result import Classification
from finpath.behaviour.rhythms import TIDE_HOURS, compute_median_power

_MAX_COMPONENTS = 8
_MAX_SCATTER_POINTS = 4000


def plot_power_spectra(result: Classification) -> Figure:
    """Plot each cluster's median wavelet power against period, from which its dominant period is found."""
    power = result.wavelet_statistics.filter(regex=r"^p\d+_power_mean$")
    periods_minutes = result.periods.minutes.to_numpy()
    figure, [ax] = style.create_figure(3.4)
    for cluster_id, cluster_power in power.groupby(result.days.cluster):
        ax.plot(periods_minutes, compute_median_power(cluster_power), color=style.get_series_colour(cluster_id))
    tide_minutes = 60 * TIDE_HOURS
    if periods_minutes[0] < tide_minutes < periods_minutes[-1]:
        ax.axvline(tide_minutes, color="grey", lw=0.6, ls=":")
        ax.annotate(
            "tide", (tide_minutes, 1), xycoords=ax.get_xaxis_transform(), ha="center", va="bottom", color="grey"
        )
    y_scale = "log" if power.median().gt(0).any() else "linear"
    ax.set(ylabel=f"Power on the median day{get_power_unit_suffix(result)}", yscale=y_scale)
    format_period_axis(ax, periods_minutes)
    add_cluster_legend(figure, result)
    return figure


def plot_eigenvalues(eigenvalues: pd.DataFrame) -> Figure:
    """Draw the scree plot and the cumulative explained variance of a `pca_eigenvalues` table."""
    table = eigenvalues.head(max(15, eigenvalues.kept.sum() + 2))
    figure, (scree_ax, variance_ax) = style.create_figure(2.8, 1, 2, sharex=True)
    scree_ax.bar(table.component, table.eigenvalue, color=np.where(table.kept, style.BLUE, style.UNCLASSIFIED_COLOUR))
    scree_ax.axhline(1, color=style.TEXT_COLOUR, lw=0.8, ls="--")
    scree_ax.set(xlabel="Component", ylabel="Eigenvalue")
    variance_ax.plot(table.component, table.cumulative_share, ".-", color=style.TEXT_COLOUR)
    variance_ax.plot(table.component[table.kept], table.cumulative_share[table.kept], "o", color=style.BLUE)
    variance_ax.set(xlabel="Component", ylabel="Cumulative variance", ylim=(0, 1.03))
    variance_ax.yaxis.set_major_formatter(PercentFormatter(1))
    variance_ax.xaxis.set_major_locator(MaxNLocator(integer=True))
    return figure


def plot_loadings(loadings: pd.DataFrame, periods: pd.DataFrame, statistic: str | None = None) -> Figure:
    """Plot the loadings of the first eight components against period, on one set of axes.

    Args:
        loadings: The `pca_loadings` table of a classification.
        periods: Its `periods` table.
        statistic: The wavelet statistic whose loadings to plot. Default: the mean over all statistics.

    Returns:
        The figure.
    """
    rows = loadings if statistic is None else loadings[loadings.statistic == statistic]
    mean_loadings = rows.groupby("period")[_list_components(loadings)].mean()
    figure, [ax] = style.create_figure(3)
    _plot_loading_lines(ax, mean_loadings, periods.minutes.to_numpy())
    figure.legend(loc="outside right center", frameon=False)
    return figure


def plot_loadings_by_component(loadings: pd.DataFrame, periods: pd.DataFrame) -> Figure:
    """Plot the loadings of each wavelet statistic against period, with a panel for each component."""
    components = _list_components(loadings)
    column_count = min(len(components), 2)
    row_count = math.ceil(len(components) / column_count)
    figure, axes = style.create_figure(0.7 + 2.1 * row_count, row_count, column_count, sharey=True)
    for ax, component in zip(axes, components, strict=False):
        by_statistic = loadings.pivot(index="period", columns="statistic", values=component)
        _plot_loading_lines(ax, by_statistic, periods.minutes.to_numpy())
        ax.set_title(component, loc="left", fontsize=10)
    for unused_ax in axes[len(components) :]:
        unused_ax.set_axis_off()
    figure.legend(*axes[0].get_legend_handles_labels(), loc="outside lower center", ncols=4, frameon=False)
    return figure


def plot_scores(result: Classification, *, hulls: bool = True) -> Figure:
    """Plot the days by their scores on up to three components. A single component is plotted against mean depth.

    Args:
        result: The classification.
        hulls: Shade the convex hull of each cluster.

    Returns:
        The figure.
    """
    is_classified = result.days.cluster.notna().to_numpy()
    cluster_ids = result.days.cluster[is_classified].to_numpy(int)
    scores = result.pca_scores.drop(columns=list_day_keys(result.days)).iloc[:, :3].reset_index(drop=True)
    if scores.shape[1] == 1:
        scores["Mean depth (m)"] = result.depth_statistics.depth_mean[is_classified].to_numpy()
    is_3d = scores.shape[1] == 3
    stride = len(scores) // _MAX_SCATTER_POINTS + 1
    marker_size = 4 if len(scores) < 500 else 2
    figure = Figure((7, 5.5 if is_3d else 4.5), layout="constrained")
    ax: Any = figure.add_subplot(projection="3d" if is_3d else None)
    for cluster_id, cluster_scores in scores.groupby(cluster_ids):
        points = cluster_scores.to_numpy()
        colour = style.get_series_colour(cluster_id)
        ax.plot(*points[::stride].T, "o", ms=marker_size, color=colour, alpha=0.8, mew=0, rasterized=True)
        with suppress(QhullError):  # too few days for a hull
            if hulls and is_3d:
                triangles = ConvexHull(points).simplices
                ax.plot_trisurf(*points.T, triangles=triangles, color=colour, alpha=0.08, shade=False)
            elif hulls:
                ax.fill(*points[ConvexHull(points).vertices].T, color=colour, alpha=0.12, lw=0)
    ax.set(**{f"{axis}label": column for axis, column in zip("xyz", scores, strict=False)})
    if is_3d:
        ax.set_box_aspect(None, zoom=0.9)
    add_cluster_legend(figure, result)
    return figure


def _list_components(loadings: pd.DataFrame) -> list[str]:
    return list(loadings.columns.drop(["period", "statistic"])[:_MAX_COMPONENTS])


def _plot_loading_lines(ax: Axes, loadings: pd.DataFrame, periods_minutes: np.ndarray) -> None:
    for series_id, (name, values) in enumerate(loadings.items(), 1):
        ax.plot(periods_minutes, values, color=style.get_series_colour(series_id), label=str(name).replace("_", " "))
    for level, line_style in ((-0.5, "--"), (0, "-"), (0.5, "--")):
        ax.axhline(level, color="grey", lw=0.6, ls=line_style)
    ax.set(ylim=(-1.03, 1.03), ylabel="Loading")
    format_period_axis(ax, periods_minutes)
