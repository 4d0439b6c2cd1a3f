"""Draw small map panels in the report's colours."""

from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.colors import ListedColormap
from matplotlib.figure import Figure
from matplotlib.image import AxesImage
from matplotlib.patches import Patch

from finpath import style
from finpath.grid.routes import Router
from finpath.report.figures.basemap import Basemap, GridWindow
from finpath.report.figures.panels import ISOPLETH_COLOURS, ISOPLETH_PERCENTAGES, classify_by_isopleth

type LegendHandles = dict[str, Any]
"""Matplotlib legend handles, by label."""

_DEPTH_SCALE_FACTOR = 1.25
"""The colour scale extends past the maximum depth, so that paths stay visible on the deepest seabed."""


def create_panel_grid(height_inches: float, row_count: int, column_count: int) -> tuple[Figure, np.ndarray]:
    """Create a page-width figure and its axes, shape (row_count, column_count)."""
    figure = Figure((style.PAGE_WIDTH_INCHES, height_inches), layout="constrained")
    return figure, figure.subplots(row_count, column_count, squeeze=False)


def get_full_window(basemap: Basemap) -> GridWindow:
    """Return the window that covers the entire grid."""
    row_count, column_count = basemap.grid.shape
    return GridWindow(slice(0, row_count), slice(0, column_count))


def compute_window_around(basemap: Basemap, cells: np.ndarray) -> GridWindow:
    """Compute a square window that contains `cells` and the release, if there is one."""
    mask = np.zeros(basemap.grid.shape, bool)
    mask.flat[cells.ravel()] = True
    if basemap.release_xy:
        mask |= basemap.get_cell_mask(*basemap.release_xy)
    return GridWindow.from_mask(mask, aspect=1)


def format_panel_title(panel_index: int, text: str) -> str:
    """Prefix `text` with the panel's letter: "(a)" for index 0."""
    return f"({chr(ord('a') + panel_index)}) {text}"


def draw_basemap(ax: Axes, basemap: Basemap, window: GridWindow, title: str = "") -> LegendHandles:
    """Draw the land, the receivers and the title, and return their legend handles."""
    handles = basemap.draw(ax, window, small=True)
    ax.set_aspect("equal")
    ax.set_title(title, fontsize=8, pad=3)
    return handles


def draw_seabed(ax: Axes, basemap: Basemap, window: GridWindow) -> AxesImage:
    """Draw the bathymetry."""
    grid = basemap.grid
    assert grid.seabed is not None
    max_depth = _DEPTH_SCALE_FACTOR * float(np.nanmax(grid.seabed))
    return ax.imshow(grid.seabed[window], "Blues", vmin=0, vmax=max_depth, extent=window.get_extent(grid), zorder=1)


def draw_isopleths(ax: Axes, basemap: Basemap, window: GridWindow, use: np.ndarray) -> None:
    """Draw a map of space use as filled isopleths."""
    colours = ListedColormap(["none", *ISOPLETH_COLOURS[::-1]])(classify_by_isopleth(use)[window], bytes=True)
    ax.imshow(colours, extent=window.get_extent(basemap.grid), interpolation="nearest", zorder=1)


def draw_paths(ax: Axes, basemap: Basemap, paths: np.ndarray, colour: str = style.RED, width: float = 1.1) -> None:
    """Draw paths of cells, shape (paths, steps), routed through water. The first is highlighted in `colour`."""
    router = Router(basemap.grid)
    for path_index, path in enumerate(paths):
        x, y = basemap.grid.centres(router.build_polyline(path))
        if path_index == 0:
            ax.plot(x, y, color=colour, lw=width, zorder=5)
            ax.plot(x[-1], y[-1], "s", ms=3, mfc=colour, mec="black", mew=0.5, zorder=6)
        else:
            ax.plot(x, y, color=style.ORANGE, lw=0.6 * width, zorder=4)


def add_legend(figure: Figure, handles: LegendHandles) -> None:
    """Add a legend below the panels, with the isopleth colours followed by `handles`."""
    isopleth_handles = {
        f"{percentage}% of use": Patch(facecolor=colour)
        for percentage, colour in zip(ISOPLETH_PERCENTAGES, ISOPLETH_COLOURS, strict=True)
    }
    handles = isopleth_handles | handles
    figure.legend(handles.values(), handles, loc="outside lower center", ncols=5, fontsize=7, columnspacing=1.2)


def add_depth_colourbar(ax: Axes, image: AxesImage) -> None:
    """Add a colour bar below `ax` for the result of `draw_seabed`."""
    colourbar = ax.figure.colorbar(image, ax.inset_axes((0, -0.07, 1, 0.04)), orientation="horizontal")
    _, scale_max = colourbar.ax.get_xlim()
    colourbar.ax.set_xlim(0, scale_max / _DEPTH_SCALE_FACTOR)
    colourbar.ax.tick_params(labelsize=7, length=2, pad=1)
    colourbar.set_label("Seabed depth (m)", fontsize=7, labelpad=1)
