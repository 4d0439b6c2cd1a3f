"""Plot figure 3 of Lavender et al. (2023)."""

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.lines import Line2D

from finpath import style
from finpath.paper.context import CaseStudyRun
from finpath.paper.figures import panels
from finpath.report.figures.basemap import GridWindow
from finpath.report.figures.paths import select_most_probable_paths

_DEPTH_CLASS_COLOURS = ("#deebf7", "#9ecae1", "#4292c6", "#08306b")
_PAIR_COLOURS = (style.RED, "#f0e442")


def plot_figure_3(
    month_run: CaseStudyRun,
    area_mask: np.ndarray,
    habitat_fractions: pd.DataFrame,
    release_run: CaseStudyRun,
    pair_run: CaseStudyRun,
) -> Figure:
    """Plot the results of A1 to A4.

    Args:
        month_run: One month of skate 540.
        area_mask: Cells of the study area, shape (rows, columns).
        habitat_fractions: Fraction of each depth class (rows) in the study area and in each core range (columns).
        release_run: The ascent of skate 1507 after release.
        pair_run: Skate 542 and 560.

    Returns:
        A figure with nine panels.
    """
    figure, axes = panels.create_panel_grid(7.8, 3, 3)
    axes = axes.ravel()
    handles = _plot_space_use(axes[:4], month_run, area_mask)
    handles |= _plot_habitat_fractions(axes[4], habitat_fractions)
    handles |= _plot_release(axes[5], axes[6], release_run)
    _plot_pair(axes[7], axes[8], pair_run)
    handles["Most probable path"] = Line2D([], [], color=style.RED)
    handles["Other paths"] = Line2D([], [], color=style.ORANGE)
    panels.add_legend(figure, handles)
    return figure


def _plot_space_use(axes: np.ndarray, run: CaseStudyRun, area_mask: np.ndarray) -> panels.LegendHandles:
    basemap = run.build_basemap("540")
    rows, columns = np.nonzero(area_mask)
    window = GridWindow(slice(rows.min(), rows.max() + 1), slice(columns.min(), columns.max() + 1))
    handles: panels.LegendHandles = {}
    for panel_index, algorithm in enumerate(("dc", "coa", "acpf", "acdcpf")):
        if algorithm == "dc":
            use = np.where(area_mask, run.read_map("540", algorithm, "pou"), 0)
        else:
            use = run.read_map("540", algorithm)
        panels.draw_isopleths(axes[panel_index], basemap, window, use)
        title = panels.format_panel_title(panel_index, f"540: {algorithm.upper()}")
        handles |= panels.draw_basemap(axes[panel_index], basemap, window, title)
    return handles


def _plot_habitat_fractions(ax: Axes, fractions: pd.DataFrame) -> panels.LegendHandles:
    bar_bottoms = fractions.cumsum() - fractions
    handles = {}
    for depth_class, colour in zip(fractions.index, _DEPTH_CLASS_COLOURS, strict=True):
        handles[f"Seabed {depth_class}"] = ax.bar(
            fractions.columns, fractions.loc[depth_class], bottom=bar_bottoms.loc[depth_class].to_numpy(), color=colour
        )
    ax.set_title("(e) Depth classes in core ranges", fontsize=8, pad=3)
    ax.tick_params(labelsize=7)
    ax.spines[["top", "right"]].set_visible(False)
    return handles


def _plot_release(map_ax: Axes, depth_ax: Axes, run: CaseStudyRun) -> panels.LegendHandles:
    basemap = run.build_basemap("1507")
    assert basemap.grid.seabed is not None
    paths = run.read_paths("1507", "dcpf")
    best_indices = select_most_probable_paths(paths, 10)
    window = panels.compute_window_around(basemap, paths.cells[best_indices])
    panels.add_depth_colourbar(map_ax, panels.draw_seabed(map_ax, basemap, window))
    panels.draw_paths(map_ax, basemap, paths.cells[best_indices])
    handles = panels.draw_basemap(map_ax, basemap, window, "(f) 1507: DCPF, ten best paths")

    # The paper's panel (g) shows skate 1558, whose release is outside this grid.
    path_minutes = (paths.times - paths.times[0]) / np.timedelta64(1, "m")
    for path_index in best_indices[::-1]:
        seabed_depths = basemap.grid.seabed.ravel()[paths.cells[path_index]]
        if path_index == 0:
            depth_ax.plot(path_minutes, seabed_depths, color=style.RED, lw=1.1)
        else:
            depth_ax.plot(path_minutes, seabed_depths, color=style.ORANGE, lw=0.7)
    readings = run.read_animal("1507").depths
    reading_minutes = (readings["time"] - paths.times[0]) / pd.Timedelta(minutes=1)
    [handles["Depth reading"]] = depth_ax.plot(reading_minutes, readings["depth"], "k.", ms=3)
    depth_ax.set(xlabel="Minutes", ylabel="Depth (m)")
    depth_ax.set_title("(g) 1507: seabed under them", fontsize=8, pad=3)
    depth_ax.invert_yaxis()
    return handles


def _plot_pair(map_ax: Axes, distance_ax: Axes, run: CaseStudyRun) -> None:
    basemap = run.build_basemap("542", "560")
    most_probable_paths = [run.read_paths(name, "acdcpf").cells[:1] for name in ("542", "560")]
    window = panels.compute_window_around(basemap, np.hstack(most_probable_paths))
    panels.draw_seabed(map_ax, basemap, window)
    for path, colour in zip(most_probable_paths, _PAIR_COLOURS, strict=True):
        panels.draw_paths(map_ax, basemap, path, colour, 1.5)
    panels.draw_basemap(map_ax, basemap, window, "(h) 542 (red) and 560 (yellow)")

    distances = pd.read_parquet(run.results_directory / "space_use/pair_distances.parquet")
    minutes = (distances["time"] - distances["time"].iloc[0]) / pd.Timedelta(minutes=1)
    distance_ax.fill_between(minutes, distances["lower"], distances["upper"], color=style.LIGHT_GREY)
    distance_ax.plot(minutes, distances["distance"], color=style.TEXT_COLOUR)
    distance_ax.set(xlabel="Minutes", ylabel="Metres", ylim=(0, None))
    distance_ax.set_title("(i) Their distance, 95% interval", fontsize=8, pad=3)
