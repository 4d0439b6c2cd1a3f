"""The content of map panels, independent of the renderer: JavaScript for the page, and Matplotlib for print."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np
import pandas as pd
from scipy import ndimage

from finpath.grid.isopleths import compute_isopleth_masks
from finpath.report.figures.basemap import Basemap, GridWindow
from finpath.report.run_results import Row, RunResults
from finpath.results import schema
from finpath.results.geotiff import read_map

ISOPLETH_PERCENTAGES = (25, 50, 75, 95, 99)
ISOPLETH_COLOURS = ("#5b1667", "#b5367a", "#f66e5c", "#fdb06e", "#fbe7a1")
"""From the magma colour map. They differ in lightness, so they are also distinct in greyscale."""
MAX_PANELS = 12

_CORE_CLASS = 4
"""The lowest class inside the 50% isopleth."""
_RANGE_CLASS = 2
"""The lowest class inside the 95% isopleth."""
_DEPTH_COLOURS = ("#eef6fb", "#d4e7f4", "#b3d5ea", "#8bbfdf", "#5fa5d1", "#3a88c0", "#1e69ab", "#0b4a8f")
_MIN_CELLS_FOR_CLOSE_UPS = 250
_MAX_CLOSE_UPS = 4


class ColourScale(NamedTuple):
    """The legend of a classified raster."""

    title: str
    colours: dict[str, str]
    """Colours by label, from the highest class down to class 1."""


ISOPLETH_SCALE = ColourScale(
    "Smallest area holding this share of the time",
    dict(zip(("25%", "50% (core)", "75%", "95% (range)", "99%"), ISOPLETH_COLOURS, strict=True)),
)


class Line(NamedTuple):
    """Polylines that share a legend entry."""

    label: str
    colour: str
    width: float
    """In points."""
    parts: list[np.ndarray]
    """Coordinates in metres, each with shape (points, 2)."""
    is_arrow: bool = False


class Marker(NamedTuple):
    """A point, in metres."""

    label: str
    colour: str
    x: float
    y: float


@dataclass(frozen=True, eq=False)
class Panel:
    """The content of one map, in addition to its basemap."""

    window: GridWindow
    receivers: pd.DataFrame
    """The receivers deployed during the map's period, with the columns of `Basemap.receivers`."""
    title: str = ""
    classes: np.ndarray | None = None
    """Each cell's class in `scale`, or 0 for none, with shape (rows, columns)."""
    scale: ColourScale = ISOPLETH_SCALE
    lines: Sequence[Line] = ()
    markers: Sequence[Marker] = ()
    close_ups: Sequence[GridWindow] = ()
    """Windows to outline and number from 1."""
    overview: GridWindow | None = None
    """The window shared by the neighbouring panels, for the locator inset of a closer view."""


def classify_by_isopleth(utilisation: np.ndarray) -> np.ndarray:
    """Count the isopleths that contain each cell.

    Args:
        utilisation: A utilisation distribution with shape (rows, columns).

    Returns:
        For each cell, the number of `ISOPLETH_PERCENTAGES` isopleths that contain it. Tied cells have the same class,
        as in ranges.gpkg.
    """
    levels = [percentage / 100 for percentage in ISOPLETH_PERCENTAGES]
    return np.add.reduce(compute_isopleth_masks(utilisation, levels), dtype=np.uint8)


def read_utilisation_panel(results: RunResults, basemap: Basemap, map_row: Row, title: str = "") -> Panel:
    """Read the map that a row of maps.csv describes. Its window holds the isopleths and the detecting receivers."""
    map_directory = results.directory / map_row["folder"]
    classes = classify_by_isopleth(read_map(map_directory / schema.UD))
    receivers = pd.read_csv(map_directory / schema.RECEIVERS, usecols=["x", "y", "detections"])
    receivers = receivers.assign(heard=receivers["detections"] > 0)
    detecting = receivers[receivers["heard"]]
    window = GridWindow.from_mask((classes > 0) | basemap.get_cell_mask(detecting["x"], detecting["y"]))
    return Panel(window, receivers, title, classes)


def align_panels(panels: Sequence[Panel]) -> list[Panel]:
    """Give the panels one window, but zoom in on any whose 95% range would be too small to see in it."""
    range_masks = [np.asarray(panel.classes) >= _RANGE_CLASS for panel in panels]
    shared_window = GridWindow.from_mask(np.logical_or.reduce(range_masks), max_elongation=1)
    return [
        replace(panel, window=shared_window.zoom_to(range_mask), overview=shared_window)
        for panel, range_mask in zip(panels, range_masks, strict=True)
    ]


def find_close_ups(classes: np.ndarray, window: GridWindow) -> list[GridWindow]:
    """Return square windows on the patches of the 50% core that are too small to see in `window`, largest first."""
    window_length = max(window.shape)
    if window_length < _MIN_CELLS_FOR_CLOSE_UPS:
        return []
    is_core = classes >= _CORE_CLASS
    patch_labels, _ = ndimage.label(ndimage.maximum_filter(is_core, window_length // 25))
    patch_weights = np.bincount(patch_labels[is_core], classes[is_core] ** 3.0)
    side = min(window_length, *classes.shape)
    square = GridWindow(slice(0, side), slice(0, side))
    close_ups = []
    for label in np.argsort(-patch_weights, kind="stable")[:_MAX_CLOSE_UPS]:
        if patch_weights[label] >= 0.01 * patch_weights.sum():
            close_up = square.zoom_to(patch_labels == label)
            if close_up is not square:
                close_ups.append(close_up)
    return close_ups


def build_bathymetry_panel(basemap: Basemap, window: GridWindow) -> Panel:
    """Build the map of the receivers, over bands of seabed depth if there is bathymetry."""
    depth_m = basemap.grid.seabed
    if depth_m is None or not np.isfinite(depth_m[window]).any():
        return Panel(window, basemap.receivers)
    min_band_m = max(float(np.nanquantile(depth_m[window], 0.99)), 1) / len(_DEPTH_COLOURS)
    band_m = _round_up_to_tick(min_band_m)
    band_count = int(np.ceil(min_band_m * len(_DEPTH_COLOURS) / band_m))
    classes = np.nan_to_num((depth_m // band_m).clip(0, band_count - 1) + 1).astype(np.uint8)
    labels = [f"{index * band_m:g}–{(index + 1) * band_m:g}" for index in range(band_count - 1)]
    labels.append(f"over {(band_count - 1) * band_m:g}")
    scale = ColourScale("Seabed depth (m)", dict(reversed(list(zip(labels, _DEPTH_COLOURS, strict=False)))))
    return Panel(window, basemap.receivers, classes=classes, scale=scale)


def _round_up_to_tick(value: float) -> float:
    """Round `value` up to 1, 2, 2.5 or 5 times a power of ten."""
    ticks = np.array([1, 2, 2.5, 5, 10]) * 10 ** np.floor(np.log10(value))
    return min(tick for tick in ticks if tick >= value)
