"""Plot a map of each layout above the layouts' scores."""

import math

import numpy as np
import pandas as pd
from matplotlib.figure import Figure, SubFigure

from finpath import style
from finpath.evaluation.figures import plot_intervals
from finpath.grid.layers import Zones
from finpath.planning.layouts import select_layout
from finpath.report.figures.basemap import Basemap, GridWindow
from finpath.study.study import Site

_ALGORITHM_LABELS = {"acpf": "Detections (ACPF)", "acdcpf": "Detections and depth (ACDCPF)"}
_ALGORITHM_COLOURS = {"acpf": style.ORANGE, "acdcpf": style.BLUE}
_SCORE_LABELS = {
    "position_error": "Position error (m)",
    "residency_error": "Residency error (points)",
    "time_mapped": "Time mapped (%)",
}
_SCORE_SCALES = {"position_error": 1, "residency_error": 100, "time_mapped": 100}


def draw_comparison(site: Site, zones: Zones | None, comparison: pd.DataFrame) -> Figure:
    """Draw comparison.png.

    Args:
        site: Grid and the receivers of every layout, with the layout's name as `station`.
        zones: Zones to outline on the maps.
        comparison: Result of `compare_layouts`.

    Returns:
        The figure.
    """
    layout_names = list(comparison["layout"].unique())
    column_count = 2 if len(layout_names) == 4 else min(len(layout_names), 3)
    row_count = math.ceil(len(layout_names) / column_count)
    window = GridWindow.from_mask(site.grid.water)
    window_height, window_width = window.shape
    map_height_inches = min(style.PAGE_WIDTH_INCHES / column_count * window_height / window_width, 3)
    heights_inches = (row_count * (map_height_inches + 0.3), 1.2 + 0.3 * len(layout_names))

    figure = Figure((style.PAGE_WIDTH_INCHES, sum(heights_inches)), layout="constrained")
    map_figure, score_figure = figure.subfigures(2, height_ratios=heights_inches, squeeze=False)[:, 0]
    for subplot_index, name in enumerate(layout_names, 1):
        layout_site = select_layout(site, name)
        receiver_count = len(layout_site.deployments)
        ax = map_figure.add_subplot(row_count, column_count, subplot_index)
        Basemap.from_site(layout_site, zones, np.ones(receiver_count, bool)).draw(ax, window, small=True)
        ax.set(aspect="equal", title=f"{style.format_label(name, 18)} ({receiver_count} receivers)")
    _plot_scores(score_figure, comparison[comparison["zone"] == ""], layout_names)
    return figure


def _plot_scores(figure: SubFigure, overall: pd.DataFrame, layout_names: list[str]) -> None:
    """Plot one panel per score, with one row per layout."""
    scores = [score for score in _SCORE_LABELS if (overall["score"] == score).any()]
    algorithms = list(overall["algorithm"].unique())
    axes = figure.subplots(1, len(scores), sharey=True)
    for ax, score in zip(axes, scores, strict=True):
        for algorithm_index, algorithm in enumerate(algorithms):
            rows = overall[(overall["score"] == score) & (overall["algorithm"] == algorithm)]
            y_offset = 0.25 * (algorithm_index - (len(algorithms) - 1) / 2)
            plot_intervals(
                ax,
                _SCORE_SCALES[score] * rows[["mean", "lower", "upper"]],
                rows["layout"].map(layout_names.index).to_numpy(float) + y_offset,
                color=_ALGORITHM_COLOURS[algorithm],
                label=_ALGORITHM_LABELS[algorithm] if ax is axes[0] else None,
            )
        ax.set(xlabel=_SCORE_LABELS[score], xlim=(0, None))
        ax.spines[["top", "right"]].set_visible(False)
    style.set_row_labels(axes[0], layout_names)
    figure.legend(loc="outside lower center", ncols=2, title="Means over simulated animals, with 95% intervals")
