"""Windowed access to rasters, and the reader for GeoTIFF and other GDAL formats."""

import warnings
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path

import numpy as np
from affine import Affine
from numpy.typing import ArrayLike
from pyproj import CRS
lazy import rasterio
lazy from rasterio.errors import NotGeoreferencedWarning

from finpath.config.study import Bounds
from finpath.errors import InputError
from finpath.io.spatial.coordinates import reproject_bounds, reproject_points, resolve_file_crs, wrap_longitude

MAX_WINDOW_PIXELS = 400_000_000
"""The limit on a window that is read. The file itself may be of any size."""
_WINDOW_MARGIN_PIXELS = 2
_STRIP_ROWS = 256


@dataclass(frozen=True, eq=False)
class Raster:
    """One band of a georeferenced raster, whose values are read on demand.

    Attributes:
        path: The file, for messages.
        format: The name of the file format.
        crs: The coordinate reference system.
        transform: The mapping from (column, row), measured from the first pixel's outer corner, to x and y.
        shape: The numbers of rows and columns.
        units: The unit of the values, as the file states it.
        read: A function from a row slice and a column slice to float32 values, with NaN for no data.
        variable: The name of the band or variable, if any.
        description: Its long name, if any.
        is_crs_assumed: Whether `crs` was assumed because neither the file nor the input gives one.
    """

    path: Path
    format: str
    crs: CRS
    transform: Affine
    shape: tuple[int, int]
    units: str
    read: Callable[[slice, slice], np.ndarray]
    variable: str = ""
    description: str = ""
    is_crs_assumed: bool = False

    @property
    def bounds(self) -> Bounds:
        """West, south, east and north, in the raster's CRS."""
        return compute_bounds(self.transform, self.shape)

    def to_pixel_coordinates(self, x: ArrayLike, y: ArrayLike, crs: CRS) -> tuple[np.ndarray, np.ndarray]:
        """Convert points to pixel coordinates.

        Args:
            x: Eastings or longitudes, of any shape.
            y: Northings or latitudes, of the same shape.
            crs: The CRS of the points.

        Returns:
            Fractional columns and rows, of the same shape.
        """
        x, y = reproject_points(x, y, crs, self.crs)
        if self.crs.is_geographic:
            x = self._wrap_longitude(x)
        with np.errstate(invalid="ignore"):
            return apply_affine(~self.transform, x, y)

    def sample_values(self, x: ArrayLike, y: ArrayLike, crs: CRS) -> np.ndarray:
        """Read the pixel that contains each point.

        Args:
            x: Eastings or longitudes, of any shape.
            y: Northings or latitudes, of the same shape.
            crs: The CRS of the points.

        Returns:
            float32 values of the same shape; NaN outside the raster.
        """
        row_count, column_count = self.shape
        columns, rows = self.to_pixel_coordinates(x, y, crs)
        is_inside = (columns >= 0) & (columns < column_count) & (rows >= 0) & (rows < row_count)
        values = np.full(columns.shape, np.nan, np.float32)
        if is_inside.any():
            values[is_inside] = self._read_pixels(rows[is_inside].astype(np.int64), columns[is_inside].astype(np.int64))
        return values

    def read_window(self, bounds: Bounds, crs: CRS) -> tuple[np.ndarray, Affine]:
        """Read the pixels that cover a bounding box, with a small margin. A global raster wraps in longitude.

        Args:
            bounds: West, south, east and north.
            crs: The CRS of `bounds`.

        Returns:
            float32 values of shape (rows, columns), and their transform. The shape is (0, 0) if nothing overlaps.

        Raises:
            InputError: If the window exceeds `MAX_WINDOW_PIXELS`.
        """
        west, south, east, north = reproject_bounds(bounds, crs, self.crs)
        row_count, column_count = self.shape
        column_period = column_count
        is_global = False
        if self.crs.is_geographic:
            centre = (west + east) / 2
            longitude_shift = float(self._wrap_longitude(centre)) - centre
            west += longitude_shift
            east += longitude_shift
            pixel_width = abs(self.transform.a)
            if pixel_width:  # A global raster may repeat its first column as its last.
                column_period = min(round(360 / pixel_width), column_count)
            is_global = abs(pixel_width * column_period - 360) < pixel_width / 2

        empty_window = np.empty((0, 0), np.float32), self.transform
        columns, rows = apply_affine(~self.transform, np.array([west, west, east, east]), np.array([south, north] * 2))
        if not np.isfinite([columns, rows]).all():
            return empty_window
        top = max(int(rows.min()) - _WINDOW_MARGIN_PIXELS, 0)
        bottom = min(int(rows.max()) + 1 + _WINDOW_MARGIN_PIXELS, row_count)
        left = int(columns.min()) - _WINDOW_MARGIN_PIXELS
        right = int(columns.max()) + 1 + _WINDOW_MARGIN_PIXELS
        if not is_global:
            left = max(left, 0)
            right = min(right, column_count)
        if bottom <= top or right <= left:
            return empty_window
        if (bottom - top) * (right - left) > MAX_WINDOW_PIXELS:
            raise InputError(
                f"{self.path}: the grid covers {bottom - top:,} × {right - left:,} of its pixels, and the limit is "
                f"{MAX_WINDOW_PIXELS:,}. Set smaller `grid.bounds`, or save a coarser copy."
            )

        parts = [
            self.read(slice(top, bottom), slice(max(left - offset, 0), min(right - offset, column_period)))
            for offset in (-column_period, 0, column_period)
            if left - offset < column_period and right - offset > 0
        ]
        values = parts[0] if len(parts) == 1 else np.hstack(parts)
        transform = self.transform
        origin_x, origin_y = apply_affine(transform, np.array(left), np.array(top))
        return values, Affine(transform.a, transform.b, float(origin_x), transform.d, transform.e, float(origin_y))

    def _wrap_longitude(self, lon: ArrayLike) -> np.ndarray:
        west, _, east, _ = self.bounds
        return wrap_longitude(lon, (west + east) / 2)

    def _read_pixels(self, rows: np.ndarray, columns: np.ndarray) -> np.ndarray:
        """Read pixels one strip of rows at a time, so that scattered points never load a whole global raster."""
        values = np.empty(len(rows), np.float32)
        strip_indices = rows // _STRIP_ROWS
        for strip_index in np.unique(strip_indices):
            in_strip = strip_indices == strip_index
            strip_rows = rows[in_strip]
            strip_columns = columns[in_strip]
            top = strip_rows.min()
            left = strip_columns.min()
            window = self.read(slice(top, strip_rows.max() + 1), slice(left, strip_columns.max() + 1))
            values[in_strip] = window[strip_rows - top, strip_columns - left]
        return values


def apply_affine(transform: Affine, x: np.ndarray, y: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Apply `transform` to the coordinates `x` and `y`, which are broadcast together."""
    return transform.a * x + transform.b * y + transform.c, transform.d * x + transform.e * y + transform.f


def compute_bounds(transform: Affine, shape: tuple[int, int]) -> Bounds:
    """Return the west, south, east and north limits of a raster of `shape` (rows, columns)."""
    row_count, column_count = shape
    x, y = apply_affine(transform, np.array([0, 0, column_count, column_count]), np.array([0, row_count] * 2))
    return float(x.min()), float(y.min()), float(x.max()), float(y.max())


def open_gdal_raster(path: Path, gdal_path: str, configured_crs: str | None, band_name: str | None) -> Raster:
    """Open one band of a raster with Rasterio.

    Args:
        path: The file, for messages.
        gdal_path: The path to open, which may be a GDAL virtual path such as `/vsizip/...`.
        configured_crs: A CRS that overrides the file's.
        band_name: The description of the band to read. The default is the first band.
    """
    with (
        warnings.catch_warnings(action="ignore", category=NotGeoreferencedWarning),
        rasterio.open(gdal_path) as dataset,
    ):
        if not dataset.count or dataset.transform.is_identity:
            raise InputError(f"{path} does not say where its pixels lie. Export it as a georeferenced GeoTIFF.")
        if dataset.count >= 3 and dataset.dtypes[0] == "uint8":
            raise InputError(f"{path} is a colour picture, not values. Download the data grid instead.")
        band_names = [(description or "").lower() for description in dataset.descriptions]
        if band_name and band_name.lower() not in band_names:
            raise InputError(f"{path} has no band called {band_name!r}, so `name` cannot apply. Remove or correct it.")
        band_index = band_names.index(band_name.lower()) if band_name else 0
        band_number = band_index + 1  # GDAL numbers bands from 1.
        transform = dataset.transform
        shape = dataset.shape
        format_name = "GeoTIFF" if dataset.driver == "GTiff" else dataset.driver
        tags = {key.lower(): value for key, value in (dataset.tags() | dataset.tags(band_number)).items()}
        scale = dataset.scales[band_index]
        offset = dataset.offsets[band_index]
        units = dataset.units[band_index] or tags.get("units", "")
        stored_crs = dataset.crs.to_wkt() if dataset.crs else None
    crs, is_crs_assumed = resolve_file_crs(configured_crs, stored_crs, compute_bounds(transform, shape), path)

    def read_values(rows: slice, columns: slice) -> np.ndarray:
        window = ((rows.start, rows.stop), (columns.start, columns.stop))
        try:
            with rasterio.Env(GDAL_CACHEMAX=64), rasterio.open(gdal_path) as dataset:
                values = dataset.read(band_number, window=window, out_dtype="float32")
                values[dataset.read_masks(band_number, window=window) == 0] = np.nan
        except OSError:
            raise InputError(f"{path} is damaged or cut short. Download or export it again.") from None
        if scale == 1 and offset == 0:
            return values
        return values * np.float32(scale) + np.float32(offset)

    return Raster(
        path,
        format_name,
        crs,
        transform,
        shape,
        units,
        read_values,
        variable=band_names[band_index],
        description=tags.get("long_name", ""),
        is_crs_assumed=is_crs_assumed,
    )
