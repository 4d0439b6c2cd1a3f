"""Plot the clusters: their number, their features and typical days, and the transitions between them."""

import math
from textwrap import fill

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.ticker import MaxNLocator

from finpath import style
from finpath.behaviour.days import list_day_keys
from finpath.behaviour.descriptions import FEATURE_LABELS
from finpath.behaviour.figures.labels import add_cluster_legend, build_cluster_labels
from finpath.behaviour.result import Classification

_MAX_OUTLIER_PANELS = 12
_NIGHT_COLOUR = "#E6E6E6"


def plot_k_curves(curves: pd.DataFrame, selected_k: int) -> Figure:
    """Plot the elbow, silhouette and gap curves, and with `k: auto` the fraction of subsamples that select each k.

    Args:
        curves: The `k_curves` table of a classification.
        selected_k: The number of clusters to mark.

    Returns:
        The figure.
    """
    if "chosen" in curves:
        figure, axes = style.create_figure(4.6, 2, 2, sharex=True)
        elbow_ax, silhouette_ax, gap_ax, frequency_ax = axes
        frequency_ax.bar(curves.k, 100 * curves.chosen, color=style.BLUE)
    else:
        figure, axes = style.create_figure(3.1, 1, 3, sharex=True)
        elbow_ax, silhouette_ax, gap_ax = axes
    elbow_ax.plot(curves.k, curves.wss, ".-", color=style.TEXT_COLOUR)
    silhouette_ax.plot(curves.k, curves.silhouette, ".-", color=style.TEXT_COLOUR, label="plain silhouette")
    silhouette_ax.plot(curves.k, curves.capped_silhouette, "o-", ms=4, color=style.BLUE, label="capped silhouette")
    silhouette_ax.plot(curves.k, curves.weakest_pair, "s:", ms=3, color=style.ORANGE, label="least distinct pair")
    gap_ax.errorbar(curves.k, curves.gap, curves.gap_se, fmt=".-", color=style.TEXT_COLOUR)
    y_labels = ("Sum of squares", "Mean silhouette", "Gap statistic", "Chosen in subsets (%)")
    for ax, y_label in zip(axes, y_labels, strict=False):
        ax.axvline(selected_k, color="grey", lw=0.8, ls="--")
        ax.set(xlabel="Number of clusters", ylabel=y_label)
        ax.xaxis.set_major_locator(MaxNLocator(integer=True))
    figure.legend(loc="outside lower center", ncols=3, frameon=False)
    return figure


def plot_feature_means(result: Classification, *, grey: bool = False) -> Figure:
    """Plot each cluster's mean standardised features as bars.

    Args:
        result: The classification.
        grey: Draw grey bars in place of the clusters' colours.

    Returns:
        The figure, with a panel for each cluster.
    """
    features = result.features.drop(columns=list_day_keys(result.days)).reset_index(drop=True)
    means = features.groupby(result.days.cluster.dropna().to_numpy(int)).mean()
    cluster_count, feature_count = means.shape
    labels = build_cluster_labels(result)
    column_count = min(cluster_count, 5)
    row_count = math.ceil(cluster_count / column_count)
    height = row_count * (0.9 + 0.19 * feature_count)
    figure, axes = style.create_figure(height, row_count, column_count, sharex=True, sharey=True)
    for ax, (cluster_id, cluster_means) in zip(axes, means.iterrows(), strict=False):
        ax.barh(np.arange(feature_count), cluster_means, color="grey" if grey else style.get_series_colour(cluster_id))
        ax.axvline(0, color=style.TEXT_COLOUR, lw=0.8)
        ax.set_title(labels[cluster_id], fontsize=9)
    for unused_ax in axes[cluster_count:]:
        unused_ax.set_axis_off()
    axes[0].set_yticks(np.arange(feature_count), [FEATURE_LABELS.get(name, style.format_label(name)) for name in means])
    axes[0].set_ylim(feature_count - 0.4, -0.6)
    figure.supxlabel("Standard deviations from the mean of all days", fontsize=10)
    return figure


def plot_representative_days(result: Classification, *, same_depths: bool = True, night: bool = True) -> Figure:
    """Plot the depth traces of the days nearest to each centroid.

    Args:
        result: The classification.
        same_depths: Use one depth axis for all clusters, and not one for each.
        night: Shade the night.

    Returns:
        The figure, with a row of panels for each cluster.
    """
    traces = result.representative_days
    labels = build_cluster_labels(result)
    cluster_ids = traces.cluster.unique().tolist()
    row_count = len(cluster_ids)
    column_count = int(traces["rank"].max())
    sharey = "all" if same_depths else "row"
    figure, axes = style.create_figure(0.6 + 1.5 * row_count, row_count, column_count, sharey=sharey)
    axes_grid = axes.reshape(row_count, column_count)
    for (cluster_id, rank), trace in traces.groupby(["cluster", "rank"]):
        ax = axes_grid[cluster_ids.index(cluster_id), int(rank) - 1]
        _plot_day_trace(ax, trace, style.get_series_colour(cluster_id), shade_night=night)
        ax.set_title(f"{style.format_label(trace.animal.iloc[0], 20)}, {trace.date.iloc[0]}", loc="left", fontsize=8)
    for left_ax, cluster_id in zip(axes_grid[:, 0], cluster_ids, strict=True):
        left_ax.set_ylabel(f"{fill(labels[cluster_id], 18, break_long_words=False)}\nDepth (m)", fontsize=9)
        left_ax.yaxis.set_inverted(True)
    for ax in axes:
        ax.set_visible(bool(ax.lines))
    figure.supxlabel(_get_hour_label(result), fontsize=10)
    return figure


def plot_overlaid_days(result: Classification) -> Figure:
    """Plot the day nearest to each centroid on one set of axes."""
    figure, [ax] = style.create_figure(3.6)
    for cluster_id, trace in result.representative_days.query("rank == 1").groupby("cluster"):
        _plot_day_trace(ax, trace, style.get_series_colour(cluster_id), shade_night=False)
    ax.set(xlabel=_get_hour_label(result), ylabel="Depth (m)")
    ax.invert_yaxis()
    add_cluster_legend(figure, result)
    return figure


def plot_outlier_days(result: Classification, outliers: pd.DataFrame) -> Figure:
    """Plot the first twelve days of `outliers`, each with its own depth axis."""
    days = result.days.merge(outliers[list_day_keys(outliers)].head(_MAX_OUTLIER_PANELS))
    column_count = min(len(days), 3)
    row_count = math.ceil(len(days) / column_count)
    figure, axes = style.create_figure(0.6 + 1.6 * row_count, row_count, column_count)
    for ax, day in zip(axes, days.itertuples(), strict=False):
        series = result.get_features(day.animal).series
        readings = series[(series.time >= day.start) & (series.time < day.end)]
        trace = readings.assign(hour=(readings.time - day.start) / pd.Timedelta(hours=1))
        _plot_day_trace(ax, trace, style.TEXT_COLOUR, shade_night=True)
        ax.set(title=f"{style.format_label(day.animal, 20)}, {day.date}", ylabel="Depth (m)")
        ax.invert_yaxis()
    for unused_ax in axes[len(days) :]:
        unused_ax.set_axis_off()
    figure.supxlabel(_get_hour_label(result), fontsize=10)
    return figure


def plot_transitions(result: Classification) -> Figure:
    """Plot the transition matrix between clusters, and the survival curves of their bout lengths."""
    matrix = result.transitions.pivot(index="from_cluster", columns="to_cluster", values="probability")
    figure, (matrix_ax, bouts_ax) = style.create_figure(3.8, 1, 2)
    matrix_ax.imshow(matrix.to_numpy(float), cmap="Blues", vmin=0, vmax=1, aspect="auto")
    for (row, column), probability in np.ndenumerate(matrix.to_numpy(float)):
        if probability > 0 and len(matrix) <= 10:
            colour = "white" if probability > 0.6 else style.TEXT_COLOUR
            matrix_ax.text(column, row, f"{probability:.0%}", ha="center", va="center", color=colour, fontsize=8)
    matrix_ax.set_xticks(range(len(matrix)), matrix.index)
    matrix_ax.set_yticks(range(len(matrix)), matrix.index)
    matrix_ax.set(xlabel="Cluster on the next day", ylabel="Cluster on one day")
    for cluster_id, bouts in result.bouts.groupby("cluster"):
        lengths = np.arange(1, bouts.days.max() + 2)
        survival = [(bouts.days >= length).mean() for length in lengths]
        bouts_ax.plot(lengths, survival, ds="steps-mid", color=style.get_series_colour(cluster_id))
    bouts_ax.set(xlabel="Days in a row", ylabel="Share of bouts at least this long", ylim=(0, 1.03))
    bouts_ax.xaxis.set_major_locator(MaxNLocator(integer=True))
    add_cluster_legend(figure, result)
    return figure


def plot_thinning_scores(result: Classification, scores: pd.DataFrame) -> Figure:
    """Plot each cluster's F1 score, and the overall accuracy, against the sampling interval.

    Args:
        result: The classification.
        scores: The result of `score_thinning`.

    Returns:
        The figure.
    """
    figure, [ax] = style.create_figure(3.4)
    for cluster_id, rows in scores.groupby("cluster"):
        ax.plot(rows.interval_minutes, rows.f1, "o-", ms=4, color=style.get_series_colour(cluster_id))
    accuracy = scores.groupby("interval_minutes").accuracy.first()
    accuracy_label = "share of all days that keep their cluster"
    ax.plot(accuracy.index, accuracy, "s--", ms=3, color=style.TEXT_COLOUR, label=accuracy_label)
    ax.set(xlabel="Minutes between readings", ylabel="F1 score", ylim=(0, 1.05))
    ax.legend(loc="lower left", frameon=False)
    add_cluster_legend(figure, result)
    return figure


def _get_hour_label(result: Classification) -> str:
    settings = result.classifier.measures
    if settings.window:
        return "Hours from the start of the window"
    return (
        "Hours from local midnight" if settings.day_start == "00:00" else f"Hours from {settings.day_start} local time"
    )


def _plot_day_trace(ax: Axes, trace: pd.DataFrame, colour: str, *, shade_night: bool) -> None:
    ax.plot(trace.hour, trace.depth, color=colour, lw=0.7 if len(trace) > 300 else 1.2)
    if shade_night:
        transform = ax.get_xaxis_transform()
        ax.fill_between(trace.hour, 0, 1, trace.night, transform=transform, color=_NIGHT_COLOUR, lw=0, zorder=0)
    duration_hours = np.ceil(trace.hour.max() + trace.hour.diff().median() - 1e-3)
    ax.set(xticks=range(0, 25, 6 if duration_hours > 8 else 1), xlim=(0, duration_hours))
