"""The reader for bathymetry in a table: a grid with one row per pixel (as ERDDAP and marmap write), or soundings."""

from pathlib import Path
from typing import NamedTuple

import numpy as np
import shapely
from affine import Affine

from finpath.config.inputs import Source
from finpath.errors import InputError
from finpath.io.spatial.coordinates import resolve_file_crs
from finpath.io.spatial.rasters import MAX_WINDOW_PIXELS, Raster
from finpath.io.spatial.soundings import Soundings
from finpath.io.tables.records import read_file

_MAX_PIXELS_PER_POINT = 50
"""Points that fill a regular grid more sparsely than this are treated as soundings."""
_MAX_DEVIATION_PIXELS = 0.25


class _RegularAxis(NamedTuple):
    pixel_indices: np.ndarray
    """One for each point."""
    origin: float
    """The outer edge of the first pixel."""
    step: float

    @property
    def pixel_count(self) -> int:
        return int(self.pixel_indices.max()) + 1


def open_point_table(path: Path, source: Source) -> Raster | Soundings:
    """Read a table of positions and values, as a raster if its points lie on a regular grid, or else as soundings."""
    table, *other_tables = read_file(path, "bathymetry", source, None)
    if table.problems:
        raise InputError(*table.problems)
    if other_tables:
        raise InputError(f"{path} holds several tables of depths. Give one.")
    is_geographic = "lon" in table and "lat" in table
    coordinate_fields = ["lon", "lat"] if is_geographic else ["x", "y"]
    points = table.cells.dropna(subset=coordinate_fields)
    if not len(points):
        raise InputError(f"{path} has no rows with a position.")
    x, y = (points[field].to_numpy() for field in coordinate_fields)
    values = points["value"].to_numpy()
    bounds = (x.min(), y.min(), x.max(), y.max())
    crs, is_crs_assumed = resolve_file_crs(source.crs, "EPSG:4326" if is_geographic else None, bounds, path)
    variable = table.layout.column_headers[table.layout.column_indices["value"]].base_key
    units = table.qualifiers["value"]

    x_axis = _fit_regular_axis(x)
    y_axis = _fit_regular_axis(y)
    max_pixel_count = min(MAX_WINDOW_PIXELS, _MAX_PIXELS_PER_POINT * len(points))
    if x_axis is None or y_axis is None or x_axis.pixel_count * y_axis.pixel_count > max_pixel_count:
        return Soundings(path, "table", crs, shapely.points(x, y), values, units, variable, is_crs_assumed)

    shape = (y_axis.pixel_count, x_axis.pixel_count)
    grid = np.full(shape, np.nan, np.float32)
    grid[y_axis.pixel_indices, x_axis.pixel_indices] = values
    transform = Affine(x_axis.step, 0, x_axis.origin, 0, y_axis.step, y_axis.origin)

    def read_values(rows: slice, columns: slice) -> np.ndarray:
        return grid[rows, columns].copy()

    return Raster(path, "table", crs, transform, shape, units, read_values, variable, is_crs_assumed=is_crs_assumed)


def _fit_regular_axis(coordinates: np.ndarray) -> _RegularAxis | None:
    """Fit evenly spaced pixel centres, which may have gaps, to `coordinates`. Return None if they do not fit."""
    distinct = np.unique(coordinates)
    if len(distinct) < 2:
        return None
    gaps = np.diff(distinct)
    step = np.ptp(distinct) / np.rint(gaps / np.median(gaps)).sum()
    fractional_indices = (coordinates - distinct[0]) / step
    pixel_indices = np.rint(fractional_indices)
    if np.abs(fractional_indices - pixel_indices).max() > _MAX_DEVIATION_PIXELS:
        return None
    return _RegularAxis(pixel_indices.astype(np.int64), float(distinct[0] - step / 2), float(step))
