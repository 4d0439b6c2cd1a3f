"""The layers that every map has: coast, zones, receivers, graticule and scale bar, within a window of the grid."""

import math
from dataclasses import dataclass, field
from functools import cached_property, lru_cache
from typing import Any, NamedTuple, Self

import numpy as np
import pandas as pd
import shapely
from matplotlib.axes import Axes
from matplotlib.lines import Line2D
from matplotlib.patches import Patch, PathPatch
from matplotlib.path import Path
from matplotlib.patheffects import withStroke
from matplotlib.ticker import MaxNLocator
from numpy.typing import ArrayLike
from rasterio import features
from scipy import ndimage
from scipy.spatial import KDTree

from finpath import style
from finpath.grid.grid import Grid
from finpath.grid.layers import Zones
from finpath.report.formatting import format_distance
from finpath.report.run_results import RunResults
from finpath.results.geotiff import get_grid_transform
from finpath.study.store import read_shore, read_zones
from finpath.study.study import Site

WATER_COLOUR = "#eaf3f9"
LAND_COLOUR = "#d9d6cf"
COAST_COLOUR = "#77736b"
# Cool colours, which cannot be confused with the warm colours of the isopleths.
_ZONE_COLOURS = ("#0072B2", "#009E73", "#7B52C7", "#00A5B5", "#332288", "#B455A8", "#117733", "#5B7A99")
_TEXT_HALO = [withStroke(linewidth=2, foreground="white")]
_MIN_WINDOW_CELLS = 16
_MAX_RASTER_PIXELS = 1200
_MAX_ZOOM_SCALE = 0.3
"""A window is replaced by a closer one only if that has at most this fraction of its side."""
_MAX_UNLABELLED_ZONES = 3
"""Up to this many zones are identified by their legend colour alone."""
_RECEIVER_STYLE: dict[str, Any] = {"ls": "", "marker": "^", "mfc": "white", "mec": "black"}
# A black fill would look hollow on the darkest isopleth, which is where these receivers are.
_DETECTING_RECEIVER_STYLE = _RECEIVER_STYLE | {"mfc": "#2fcf6a"}

type Extent = tuple[float, float, float, float]
"""West, east, south and north, in metres."""


class GridWindow(NamedTuple):
    """A rectangular window of the grid, which can index a (rows, columns) array."""

    rows: slice
    columns: slice

    @classmethod
    def from_mask(cls, mask: np.ndarray, *, aspect: float = 1.15, max_elongation: float = 1.4) -> Self:
        """Create the window that holds the true cells of `mask` with a margin.

        Args:
            mask: Boolean array of shape (rows, columns), with at least one true cell.
            aspect: Target ratio of width to height.
            max_elongation: Factor by which the ratio may differ from `aspect`, so that a long, narrow region gets an
                elongated map instead of a mostly empty one.

        Returns:
            The window, clipped to the grid.
        """
        top, bottom = np.flatnonzero(mask.any(axis=1))[[0, -1]]
        left, right = np.flatnonzero(mask.any(axis=0))[[0, -1]]
        min_height = max(1.2 * (bottom - top + 1), _MIN_WINDOW_CELLS)
        min_width = max(1.2 * (right - left + 1), _MIN_WINDOW_CELLS)
        height = max(min_height, min_width / aspect / max_elongation)
        width = max(min_width, min_height * aspect / max_elongation)
        row_count, column_count = mask.shape
        return cls(_centre_slice(top, bottom, height, row_count), _centre_slice(left, right, width, column_count))

    @property
    def shape(self) -> tuple[int, int]:
        """The numbers of rows and columns."""
        return self.rows.stop - self.rows.start, self.columns.stop - self.columns.start

    def zoom_to(self, mask: np.ndarray) -> GridWindow:
        """Return a closer window of the same aspect if `mask` is a small part of this one, and otherwise `self`."""
        target = GridWindow.from_mask(mask)
        scale = max(target_length / length for target_length, length in zip(target.shape, self.shape, strict=True))
        if scale > _MAX_ZOOM_SCALE:
            return self
        rows, columns = (
            _centre_slice(indices.start, indices.stop - 1, scale * length, axis_length)
            for indices, length, axis_length in zip(target, self.shape, mask.shape, strict=True)
        )
        return GridWindow(rows, columns)

    def get_extent(self, grid: Grid) -> Extent:
        """Return the window's extent.

        Args:
            grid: The grid that the window indexes.

        Returns:
            West, east, south and north, in metres.
        """
        west = grid.west + self.columns.start * grid.cell_size
        east = grid.west + self.columns.stop * grid.cell_size
        south = grid.north - self.rows.stop * grid.cell_size
        north = grid.north - self.rows.start * grid.cell_size
        return west, east, south, north

    def crop(self, values: np.ndarray) -> np.ndarray:
        """Crop `values` to the window. A large window is max-pooled, so that small features stay visible."""
        return max_pool(values[self], math.ceil(max(self.shape) / _MAX_RASTER_PIXELS))


def max_pool(values: np.ndarray, block_size: int) -> np.ndarray:
    """Downsample a 2-D array to the maximum of each square block, ignoring NaN."""
    if block_size > 1:
        for axis in (0, 1):
            values = np.fmax.reduceat(values, np.arange(0, values.shape[axis], block_size), axis=axis)
    return values


def _centre_slice(first: int, last: int, length: float, axis_length: int) -> slice:
    """Return a slice of `length` centred on `first` to `last`, shifted and clipped to lie within the axis."""
    cell_count = min(math.ceil(length), axis_length)
    start = int(np.clip((first + last + 1 - cell_count) // 2, 0, axis_length - cell_count))
    return slice(start, start + cell_count)


@dataclass(frozen=True, eq=False)
class Basemap:
    """The geographic layers of a study's maps."""

    grid: Grid
    zones: Zones | None
    receivers: pd.DataFrame
    """Columns x and y (m), and `heard`: whether the receiver has detections."""
    release_xy: tuple[float, float] | None = None
    shore: shapely.Geometry | None = None
    """The water polygon, if its outline is known more precisely than the cell edges."""
    station_xy: np.ndarray = field(default_factory=lambda: np.empty((0, 2)))
    """Every distinct receiver position, with shape (stations, 2). The page refers to stations by this index."""

    @classmethod
    def from_site(
        cls,
        site: Site,
        zones: Zones | None,
        has_detections: np.ndarray,
        time_range: tuple[np.datetime64, np.datetime64] | None = None,
        release_xy: tuple[float, float] | None = None,
    ) -> Self:
        """Create a basemap with the site's receivers.

        Args:
            site: The grid and deployments.
            zones: Zones to outline, if any.
            has_detections: Whether each deployment has detections, with shape (deployments,).
            time_range: Start and end. Deployments that have no detections and lie outside it are omitted.
            release_xy: Release position to mark, in metres.

        Returns:
            A basemap with one receiver for each distinct position.
        """
        deployments = site.deployments.assign(heard=has_detections)
        if time_range is not None:
            start, end = time_range
            overlaps = (deployments["start"] <= end) & (deployments["end"] > start)
            deployments = deployments[deployments["heard"] | overlaps]
        receivers = deployments.groupby(["x", "y"], as_index=False)["heard"].any()
        return cls(site.grid, zones, receivers, release_xy)

    @property
    def water(self) -> shapely.Geometry:
        """The water polygon."""
        return _polygonize_water(self.grid) if self.shore is None else self.shore

    @property
    def zone_names(self) -> tuple[str, ...]:
        """The names of the zones."""
        return self.zones.names if self.zones else ()

    @cached_property
    def zone_geometries(self) -> np.ndarray:
        """The geometry of each zone, clipped to the grid."""
        geometries = np.array(self.zones.geometries if self.zones else (), object)
        return shapely.intersection(geometries, shapely.box(*self.grid.bounds))

    @cached_property
    def zone_colours(self) -> list[str]:
        """The colour of each zone. Zones off the grid do not advance the colour cycle."""
        zone_numbers = np.cumsum(~shapely.is_empty(self.zone_geometries))
        return [_ZONE_COLOURS[(zone_number - 1) % len(_ZONE_COLOURS)] for zone_number in zone_numbers]

    @cached_property
    def zone_anchors(self) -> np.ndarray:
        """The label position of each zone in metres, with shape (zones, 2)."""
        return np.array([_find_label_anchor(geometry) for geometry in self.zone_geometries]).reshape(-1, 2)

    def find_nearest_stations(self, x: ArrayLike, y: ArrayLike) -> np.ndarray:
        """Return the index into `station_xy` of the station nearest to each point."""
        _, station_indices = KDTree(self.station_xy).query(np.column_stack([x, y]))
        return station_indices

    def get_cell_mask(self, x: Any, y: Any) -> np.ndarray:
        """Return a mask of the cells that contain the given points.

        Args:
            x: Eastings in metres, as a scalar or with shape (points,).
            y: Northings, like `x`.

        Returns:
            A boolean array of shape (rows, columns). Points off the grid are ignored.
        """
        cells = np.atleast_1d(self.grid.cells_at(x, y))
        mask = np.zeros(self.grid.shape, bool)
        mask.flat[cells[cells >= 0]] = True
        return mask

    def get_zone_legend(self, zone_indices: np.ndarray) -> dict[str, str] | None:
        """Return the colours of these zones by name, or None if two of them share a colour."""
        colours = {self.zone_names[index]: self.zone_colours[index] for index in zone_indices}
        return colours if len(set(colours.values())) == len(colours) else None

    def draw(self, ax: Axes, window: GridWindow, *, small: bool = False) -> dict[str, Any]:
        """Draw the layers. Land has zorder 2, and the outlines, markers and text have 3 or more.

        Args:
            ax: Axes to draw on, in metres.
            window: The part of the grid to show.
            small: Whether the map is one of several panels, with smaller markers and no zone labels.

        Returns:
            Legend handles by label.
        """
        extent = window.get_extent(self.grid)
        west, east, south, north = extent
        ax.set(xlim=(west, east), ylim=(south, north), xticks=[], yticks=[], facecolor=WATER_COLOUR, autoscale_on=False)
        ax.spines[:].set(color=COAST_COLOUR, linewidth=0.6)
        entries = self._draw_land(ax, window)
        entries |= self._draw_zones(ax, extent, small=small)
        entries |= self._draw_receivers(ax, extent, small=small)
        if self.release_xy:
            [entries["Release"]] = ax.plot(
                *self.release_xy, "*", ms=7 if small else 11, mfc=style.SKY_BLUE, mec="k", mew=0.6, zorder=7
            )
        _draw_scale_bar(ax, east - west)
        return entries

    def draw_graticule(self, ax: Axes, window: GridWindow, tick_count: int) -> None:
        """Mark longitude on the bottom edge and latitude on the left edge."""
        west, east, south, north = window.get_extent(self.grid)
        x = np.linspace(west, east, 33)
        y = np.linspace(south, north, 33)
        lon, _ = self.grid.to_lon_lat(x, np.full_like(x, south))
        lon = np.unwrap(lon, period=360)
        _, lat = self.grid.to_lon_lat(np.full_like(y, west), y)
        for axis, metres, degrees, hemispheres in ((ax.xaxis, x, lon, "EW"), (ax.yaxis, y, lat, "NS")):
            locator = MaxNLocator(tick_count + 1, steps=[1, 2, 5, 10])
            ticks = np.array(locator.tick_values(degrees.min(), degrees.max()))
            decimals = max(math.ceil(-math.log10(ticks[1] - ticks[0]) - 1e-6), 0)
            ticks = ticks[(degrees.min() < ticks) & (ticks < degrees.max())]
            labels = [f"{abs(tick):.{decimals}f}°{hemispheres[int(tick < 0)]}" for tick in (ticks + 180) % 360 - 180]
            order = np.argsort(degrees)
            axis.set_ticks(np.interp(ticks, degrees[order], metres[order]), labels)
        ax.tick_params(labelsize=7 if tick_count > 2 else 6, length=2.5, pad=1.5, color=COAST_COLOUR)
        for label in ax.get_yticklabels():
            label.set(rotation=90, va="center")

    def _draw_receivers(self, ax: Axes, extent: Extent, *, small: bool) -> dict[str, Any]:
        west, east, south, north = extent
        visible = self.receivers[self.receivers["x"].between(west, east) & self.receivers["y"].between(south, north)]
        # Markers shrink as their number grows, so that they do not hide the map.
        size = (3.5 if small else 5.5) * min(max(5 / math.sqrt(len(visible) + 1), 0.4), 1)
        entries = {}
        for has_detections, label, marker_style, size_factor, legend_size in (
            (False, "Receiver, no detections", _RECEIVER_STYLE, 1.0, 6),
            (True, "Receiver, detections", _DETECTING_RECEIVER_STYLE, 1.2, 7),
        ):
            receivers = visible[visible["heard"] == has_detections]
            if len(receivers):
                ax.plot(receivers["x"], receivers["y"], ms=size * size_factor, mew=size / 10, zorder=6, **marker_style)
                entries[label] = Line2D([], [], ms=legend_size, mew=0.6, **marker_style)
        return entries

    def _draw_land(self, ax: Axes, window: GridWindow) -> dict[str, Any]:
        west, east, south, north = window.get_extent(self.grid)
        bounding_box = shapely.box(west, south, east, north)
        land = bounding_box.difference(self.water)
        if land.area < 1e-6 * bounding_box.area:
            return {}
        land = shapely.simplify(land, (east - west) / 3000)
        ax.add_artist(_create_patch(land, facecolor=LAND_COLOUR, edgecolor=COAST_COLOUR, lw=0.5, zorder=2))
        # An open boundary inside the window borders missing data, which is drawn like land.
        borders_missing_data = self.grid.open_boundary[window] & ndimage.binary_dilation(~self.grid.water[window])
        label = "Land, or no chart" if borders_missing_data[1:-1, 1:-1].any() else "Land"
        return {label: Patch(facecolor=LAND_COLOUR, edgecolor=COAST_COLOUR, lw=0.5)} | self._draw_assumed_water(ax)

    def _draw_assumed_water(self, ax: Axes) -> dict[str, Any]:
        if self.grid.assumed_water is None:
            return {}
        marker_style: dict[str, Any] = {"ls": "", "marker": "x", "mew": 0.5, "color": style.TEXT_COLOUR}
        ax.plot(*self.grid.centres(np.flatnonzero(self.grid.assumed_water)), ms=1.5, zorder=3, **marker_style)
        return {"Assumed water": Line2D([], [], ms=4, **marker_style)}

    def _draw_zones(self, ax: Axes, extent: Extent, *, small: bool) -> dict[str, Any]:
        """Draw the zones. If there are many, label those that have space on the map."""
        west, east, south, north = extent
        clipped_geometries = shapely.intersection(self.zone_geometries, shapely.box(west, south, east, north))
        visible_indices = np.flatnonzero(shapely.area(clipped_geometries) > 0)
        for index in visible_indices:
            colour = self.zone_colours[index]
            geometry = shapely.simplify(self.zone_geometries[index], (east - west) / 3000)
            ax.add_artist(_create_patch(geometry, facecolor=f"{colour}24", lw=0, zorder=0.5))
            ax.add_artist(_create_patch(geometry, fill=False, edgecolor=colour, lw=0.7, zorder=3))
        # Small maps share one legend, which must cover the zones of them all.
        legend_indices = np.flatnonzero(shapely.area(self.zone_geometries) > 0) if small else visible_indices
        legend = self.get_zone_legend(legend_indices)
        if not small and (legend is None or len(legend) > _MAX_UNLABELLED_ZONES):
            metres_per_point = (east - west) / ax.bbox.width * ax.figure.dpi / 72
            self._label_zones(ax, clipped_geometries, visible_indices, metres_per_point)
        if legend is None:
            legend = {"Zone": _ZONE_COLOURS[0]}
        return {
            style.format_label(name, 22): Patch(fc=f"{colour}24", ec=colour, lw=0.7) for name, colour in legend.items()
        }

    def _label_zones(self, ax: Axes, geometries: np.ndarray, zone_indices: np.ndarray, metres_per_point: float) -> None:
        """Label zones greedily, by descending count of detecting receivers, avoiding other zones and labels."""
        label_boxes: list[shapely.Geometry] = []
        text_style: dict[str, Any] = {"fontsize": 6, "path_effects": _TEXT_HALO, "clip_on": True, "zorder": 8}
        detecting = self.receivers[self.receivers["heard"]]
        receiver_counts = [
            shapely.intersects_xy(geometries[index], detecting["x"], detecting["y"]).sum() for index in zone_indices
        ]
        for index in zone_indices[np.argsort(np.negative(receiver_counts), kind="stable")]:
            label = style.format_label(self.zone_names[index], 22)
            x, y = _find_label_anchor(geometries[index])
            half_width = 2.2 * len(label) * metres_per_point
            half_height = 4 * metres_per_point
            # A very small zone is labelled to its right, clear of its receivers.
            if geometries[index].area < 16 * (half_width * half_height):
                _, _, zone_east, _ = geometries[index].bounds
                x = zone_east + half_width + 3 * metres_per_point
            box = shapely.box(x - half_width, y - half_height, x + half_width, y + half_height)
            if not shapely.intersects(box, [*np.delete(geometries, index), *label_boxes]).any():
                label_boxes.append(box)
                ax.text(x, y, label, ha="center", va="center", **text_style)


def read_basemap(results: RunResults) -> Basemap:
    """Read the basemap of a run. It has no receivers, as they differ between maps."""
    return Basemap(
        grid=results.grid,
        zones=read_zones(results.study_directory),
        receivers=pd.DataFrame({"x": [], "y": [], "heard": np.zeros(0, bool)}),
        shore=read_shore(results.study_directory),
        station_xy=np.unique(results.site.deployments[["x", "y"]].to_numpy(float), axis=0),
    )


@lru_cache(maxsize=2)
def _polygonize_water(grid: Grid) -> shapely.Geometry:
    shapes = features.shapes(grid.water.view(np.uint8), grid.water, transform=get_grid_transform(grid))
    return shapely.MultiPolygon([shapely.geometry.shape(shape) for shape, _ in shapes])


def _find_label_anchor(geometry: shapely.Geometry) -> np.ndarray:
    """Return the pole of inaccessibility of the largest part of `geometry`, or NaN if it has no area."""
    parts = [part for part in shapely.get_parts(geometry) if part.area > 0]
    if not parts:
        return np.full(2, np.nan)
    return shapely.get_coordinates(shapely.maximum_inscribed_circle(max(parts, key=shapely.area)))[0]


def _create_patch(geometry: shapely.Geometry, **patch_style: Any) -> PathPatch:
    rings = shapely.get_rings(shapely.get_parts(shapely.orient_polygons(geometry)))
    outline = Path.make_compound_path(*(Path(shapely.get_coordinates(ring), closed=True) for ring in rings))
    return PathPatch(outline, **patch_style)


def _draw_scale_bar(ax: Axes, map_width_m: float) -> None:
    max_length_m = map_width_m / 3.5
    magnitude = 10 ** math.floor(math.log10(max_length_m))
    length_m = max(step * magnitude for step in (1, 2, 5) if step * magnitude <= max_length_m)
    bar_style: dict[str, Any] = {"transform": ax.transAxes, "color": style.TEXT_COLOUR, "zorder": 9}
    ax.plot([0.04, 0.04 + length_m / map_width_m], [0.035, 0.035], lw=2, solid_capstyle="butt", **bar_style)
    ax.text(0.04, 0.05, format_distance(length_m), fontsize=8, va="bottom", path_effects=_TEXT_HALO, **bar_style)
