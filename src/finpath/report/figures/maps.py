"""Matplotlib maps for print. Their axes are positioned explicitly, which takes half the time of a layout engine."""

import math
from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.collections import LineCollection
from matplotlib.colors import ListedColormap
from matplotlib.figure import Figure
from matplotlib.lines import Line2D
from matplotlib.patches import FancyArrowPatch, Patch, Rectangle
from scipy import ndimage

from finpath import style
from finpath.report.figures.basemap import COAST_COLOUR, LAND_COLOUR, Basemap, GridWindow
from finpath.report.figures.panels import ISOPLETH_SCALE, ColourScale, Panel

_SIDE_LEGEND_INCHES = 1.9
_BOTTOM_LEGEND_INCHES = 1.0
_AXIS_INCHES = 0.3
_TITLE_INCHES = 0.28
_ARROW_STYLE: dict[str, Any] = {"arrowstyle": "-|>", "connectionstyle": "arc3,rad=0.15", "mutation_scale": 8}


def draw_map_figure(basemap: Basemap, panels: Sequence[Panel], title: str) -> Figure:
    """Draw one map with its legend at the side, or a grid of maps with the legend below."""
    figure = _draw_single_map(basemap, panels[0]) if len(panels) == 1 else _draw_map_grid(basemap, panels)
    figure.text(0.01, 1 - 0.06 / figure.get_figheight(), style.format_label(title, 90), va="top", weight="bold")
    return figure


def _draw_single_map(basemap: Basemap, panel: Panel) -> Figure:
    width, height = _scale_to_fit(panel.window, style.PAGE_WIDTH_INCHES - _AXIS_INCHES - _SIDE_LEGEND_INCHES, 5.2)
    figure_width = _AXIS_INCHES + max(width, 3) + _SIDE_LEGEND_INCHES
    figure_height = max(height, 3.4) + _AXIS_INCHES + _TITLE_INCHES
    figure = Figure((figure_width, figure_height))
    ax = _add_axes(figure, _AXIS_INCHES, figure_height - _TITLE_INCHES - height, width, height)
    entries = _draw_panel(ax, basemap, panel, small=False)

    legend_style: dict[str, Any] = {"alignment": "left", "fontsize": 7.5, "handlelength": 1.5, "loc": "upper left"}
    legend_left = 1 - _SIDE_LEGEND_INCHES / figure_width
    top_inches = _TITLE_INCHES - 0.1
    if panel.classes is not None:
        scale_entries = _build_scale_entries(panel.scale)
        title = panel.scale.title.replace(" this", "\nthis")
        anchor = legend_left, 1 - top_inches / figure_height
        figure.legend(scale_entries.values(), scale_entries, title=title, bbox_to_anchor=anchor, **legend_style)
        top_inches += 0.5 + 0.165 * len(scale_entries)
    anchor = legend_left, 1 - top_inches / figure_height
    figure.legend(entries.values(), entries, bbox_to_anchor=anchor, **legend_style)
    return figure


def _count_columns(panel_count: int) -> int:
    if panel_count in (2, 4):
        return 2
    return 3 if panel_count <= 9 else 4


def _draw_map_grid(basemap: Basemap, panels: Sequence[Panel]) -> Figure:
    column_count = _count_columns(len(panels))
    row_count = math.ceil(len(panels) / column_count)
    column_inches = style.PAGE_WIDTH_INCHES / column_count
    sizes = [
        _scale_to_fit(panel.window, column_inches - _AXIS_INCHES - 0.05, min(column_inches, 4)) for panel in panels
    ]
    row_inches = max(height for _, height in sizes) + 0.35 + _AXIS_INCHES
    figure_height = row_count * row_inches + _BOTTOM_LEGEND_INCHES + _TITLE_INCHES
    figure = Figure((style.PAGE_WIDTH_INCHES, figure_height))
    entries: dict[str, Any] = {}
    for index, (panel, (width, height)) in enumerate(zip(panels, sizes, strict=True)):
        row, column = divmod(index, column_count)
        left = column * column_inches + _AXIS_INCHES
        bottom = _BOTTOM_LEGEND_INCHES + _AXIS_INCHES + (row_count - 1 - row) * row_inches
        ax = _add_axes(figure, left, bottom, width, height)
        entries |= _draw_panel(ax, basemap, panel, small=True)
        title = "\n".join(style.format_label(line, 32) for line in panel.title.split("\n"))
        ax.set_title(title, fontsize=7.5, pad=3, y=1)
        if panel.overview and panel.window != panel.overview:
            _draw_locator_inset(ax, basemap, panel.window, panel.overview)

    legend_style: dict[str, Any] = {"loc": "upper center", "fontsize": 7.5, "columnspacing": 1}
    scale = panels[0].scale
    scale_entries = _build_scale_entries(scale)
    anchor = 0.5, 1.05 / figure_height
    figure.legend(
        scale_entries.values(), scale_entries, title=scale.title, bbox_to_anchor=anchor, ncols=5, **legend_style
    )
    figure.legend(entries.values(), entries, bbox_to_anchor=(0.5, 0.6 / figure_height), ncols=4, **legend_style)
    return figure


def _draw_panel(ax: Axes, basemap: Basemap, panel: Panel, *, small: bool) -> dict[str, Any]:
    """Draw a panel and its basemap, and return the legend handles by label."""
    entries: dict[str, Any] = {}
    if panel.classes is not None:
        _draw_classes(ax, basemap, panel.window, panel.classes, panel.scale)
    for line in panel.lines:
        if line.is_arrow:
            for part in line.parts:
                arrow = FancyArrowPatch(*part, color=line.colour, lw=line.width, shrinkB=2, zorder=7, **_ARROW_STYLE)
                ax.add_patch(arrow)
        else:
            ax.add_collection(LineCollection(line.parts, colors=line.colour, linewidths=line.width, zorder=4))
        entries[line.label] = Line2D([], [], color=line.colour, lw=1.5)
    for marker in panel.markers:
        [entries[marker.label]] = ax.plot(
            marker.x, marker.y, "o", ms=5, mfc=marker.colour, mec="black", mew=0.6, zorder=7
        )
    for box_number, close_up in enumerate(panel.close_ups, 1):
        west, east, south, north = close_up.get_extent(basemap.grid)
        ax.add_patch(Rectangle((west, south), east - west, north - south, fill=False, lw=0.7, zorder=8))
        ax.annotate(
            str(box_number), (east, north), (2, 0), textcoords="offset points", va="top", weight="bold", zorder=8
        )
    entries |= replace(basemap, receivers=panel.receivers).draw(ax, panel.window, small=small)
    basemap.draw_graticule(ax, panel.window, tick_count=2 if small else 5)
    return entries


def _draw_classes(ax: Axes, basemap: Basemap, window: GridWindow, classes: np.ndarray, scale: ColourScale) -> None:
    colours = list(scale.colours.values())[::-1]
    # Viewers interpolate into transparent pixels, so class 0 is the colour of class 1 with zero alpha.
    colour_map = ListedColormap([f"{colours[0]}00", *colours])
    classes = window.crop(classes)
    # Isopleths in cells too small to see are dilated, and drawn over the coast, which would hide a river.
    dilation_size = 1
    if scale is ISOPLETH_SCALE:
        dilation_size = max(round(classes.shape[1] / ax.bbox.width * ax.figure.dpi / 50), 1)
    classes = ndimage.maximum_filter(classes, dilation_size)
    zorder = 2.5 if dilation_size > 1 else 1
    ax.imshow(colour_map(classes, bytes=True), zorder=zorder, **_get_image_options(basemap, window))


def _scale_to_fit(window: GridWindow, max_width: float, max_height: float) -> tuple[float, float]:
    """Return the largest width and height, in inches, that keep the window's cells square."""
    row_count, column_count = window.shape
    cell_inches = min(max_width / column_count, max_height / row_count)
    return column_count * cell_inches, row_count * cell_inches


def _add_axes(figure: Figure, left: float, bottom: float, width: float, height: float) -> Axes:
    """Add axes at a position in inches."""
    figure_width, figure_height = figure.get_size_inches()
    return figure.add_axes((left / figure_width, bottom / figure_height, width / figure_width, height / figure_height))


def _get_image_options(basemap: Basemap, window: GridWindow) -> dict[str, Any]:
    return {"extent": window.get_extent(basemap.grid), "aspect": "auto", "interpolation": "none"}


def _draw_locator_inset(ax: Axes, basemap: Basemap, window: GridWindow, overview: GridWindow) -> None:
    """Draw a thumbnail of `overview` that marks the centre of `window`."""
    inset = ax.inset_axes((0.74, 0.74, 0.26, 0.26), xticks=[], yticks=[], zorder=10)
    image = ListedColormap([LAND_COLOUR, "white"])(overview.crop(basemap.grid.water).astype(int))
    inset.imshow(image, **_get_image_options(basemap, overview))
    west, east, south, north = window.get_extent(basemap.grid)
    inset.plot((west + east) / 2, (south + north) / 2, "s", ms=3, color=style.RED, scalex=False, scaley=False)
    inset.spines[:].set(color=COAST_COLOUR, linewidth=0.5)


def _build_scale_entries(scale: ColourScale) -> dict[str, Patch]:
    return {label: Patch(facecolor=colour, edgecolor="#999", lw=0.4) for label, colour in scale.colours.items()}
