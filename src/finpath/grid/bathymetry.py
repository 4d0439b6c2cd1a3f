"""Resampling of bathymetry onto the grid: each cell's bottom depth, and the quantiles of depth within the cell."""

import math
from dataclasses import dataclass

import numpy as np
import shapely
from affine import Affine
from scipy import ndimage
lazy from rasterio.features import shapes as iter_raster_shapes

from finpath.grid.connectivity import EAST, SOUTH
from finpath.grid.grid import SEABED_QUANTILES
from finpath.grid.grid_spec import GridSpec, measure_pixel_size_m
from finpath.io.spatial.coordinates import extract_polygons, reproject_geometry, reproject_points, wrap_longitude
from finpath.io.spatial.rasters import Raster, apply_affine

_SAMPLES_PER_STRIP = 1_000_000
_MEDIAN_INDEX = SEABED_QUANTILES.index(0.5)


@dataclass(frozen=True, eq=False)
class BathymetryWindow:
    """The part of a bathymetry raster that covers a grid.

    Attributes:
        raster: The source raster.
        spec: The grid's coordinate system and extent.
        depth: (pixel rows, pixel columns) metres: positive in water, zero or negative on land, NaN for no data.
        transform: From the column and row of `depth` to the raster's coordinates.
        is_elevation: Whether the file's values were read as elevations instead of depths.
    """

    raster: Raster
    spec: GridSpec
    depth: np.ndarray
    transform: Affine
    is_elevation: bool

    def to_pixel_coordinates(self, cols: np.ndarray, rows: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Compute the fractional pixel column and row for every combination of the grid's `cols` and `rows`."""
        x, y = reproject_points(*self.spec.to_xy_meshgrid(cols, rows), self.spec.crs, self.raster.crs)
        if self.raster.crs.is_geographic:
            x = wrap_longitude(x, self.transform.c)
        return apply_affine(~self.transform, x, y)

    def is_aligned_with_grid(self) -> bool:
        """Test whether each cell is exactly one pixel."""
        if self.spec.crs != self.raster.crs:
            return False
        row_count, col_count = self.spec.shape
        cols, rows = self.to_pixel_coordinates(np.array([0, 1, col_count]), np.array([0, 1, row_count]))
        col_span = abs(cols[0, -1] - cols[0, 0])
        row_span = abs(rows[-1, 0] - rows[0, 0])
        is_on_pixel_corners = np.allclose([cols, rows], np.round([cols, rows]), rtol=0, atol=0.011)
        return is_on_pixel_corners and round(col_span) == col_count and round(row_span) == row_count

    def sample_cell_centres(self) -> np.ndarray:
        """Return the float32 (rows, columns) depth of the pixel at each cell's centre."""
        row_count, col_count = self.spec.shape
        depths = np.empty((row_count, col_count), np.float32)
        for strip in _split_rows(row_count, col_count):
            cols, rows = self.to_pixel_coordinates(np.arange(col_count) + 0.5, np.arange(row_count)[strip] + 0.5)
            depths[strip] = _sample_nearest(self.depth, cols, rows)
        return depths

    def polygonize_water(self) -> shapely.Geometry:
        """Return the outline of the water pixels in the grid's system. Pixels that share only a corner are separate."""
        outline = shapely.transform(
            polygonize_mask(self.depth > 0), lambda pixels: np.column_stack(apply_affine(self.transform, *pixels.T))
        )
        return reproject_geometry(outline, self.raster.crs, self.spec.crs)

    def measure_pixels_per_cell(self) -> tuple[float, float]:
        """Measure the ratios of the cell size to the pixel width and height, at the centre of the grid."""
        west, south, east, north = self.spec.bounds
        width_m, height_m = measure_pixel_size_m(self.raster, (west + east) / 2, (south + north) / 2, self.spec.crs)
        return self.spec.cell_size / width_m, self.spec.cell_size / height_m


def polygonize_mask(mask: np.ndarray) -> shapely.MultiPolygon:
    """Return the exact outline of the True pixels of `mask`, with the column as x and the row as y."""
    features = iter_raster_shapes(mask.astype(np.uint8), mask, connectivity=4)
    polygons = [shapely.geometry.shape(geometry) for geometry, _ in features]
    return shapely.MultiPolygon(list(extract_polygons(polygons)) if polygons else [])


def resample_bathymetry(
    window: BathymetryWindow, water: np.ndarray, open_edge_mask: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """Compute the bottom depth of each water cell, and the quantiles of depth within it.

    Args:
        window: The bathymetry.
        water: bool (rows, columns) water mask.
        open_edge_mask: uint8 (rows, columns), from `build_open_edge_mask`.

    Returns:
        float32 depths (rows, columns) and their `SEABED_QUANTILES` (5, rows, columns), in metres. Both are NaN on land
        and in unsurveyed water.
    """
    pixels_per_cell = window.measure_pixels_per_cell()
    quantiles = None
    if window.is_aligned_with_grid():
        seabed = window.sample_cell_centres()
        seabed[~(seabed > 0)] = np.nan
    elif max(pixels_per_cell) < 1.5:
        seabed = _supersample_cells(window, water, 1)[0]
    else:
        samples_per_side = int(np.clip(math.ceil(max(pixels_per_cell) - 0.05), 4, 40))
        seabed, quantiles = _supersample_cells(window, water, samples_per_side)
    seabed[~water] = np.nan
    if quantiles is None:
        quantiles = _estimate_quantiles_from_slope(seabed, open_edge_mask)
    _fill_nearshore_depths(seabed, quantiles, water, max_distance_cells=1.5 * max(1, 1 / min(pixels_per_cell)))
    return seabed, quantiles


def _estimate_quantiles_from_slope(seabed: np.ndarray, open_edge_mask: np.ndarray) -> np.ndarray:
    """Model each cell as a plane through its depth, with the slope of the differences to its connected neighbours."""
    x_slope = _compute_rms_slope(seabed, open_edge_mask & EAST > 0)
    y_slope = _compute_rms_slope(seabed.T, open_edge_mask.T & SOUTH > 0).T
    major_slope = np.maximum(x_slope, y_slope)
    minor_slope = np.minimum(x_slope, y_slope)
    # The depth on a tilted square has a trapezoidal distribution.
    half_range = (major_slope + minor_slope) / 2
    half_iqr = np.where(
        minor_slope <= major_slope / 2, major_slope / 4, half_range - np.sqrt(major_slope * minor_slope / 2)
    )
    deviations = [(-1, half_range), (-1, half_iqr), (0, half_iqr), (1, half_iqr), (1, half_range)]
    quantiles = np.empty((len(SEABED_QUANTILES), *seabed.shape), np.float32)
    for index, (sign, deviation) in enumerate(deviations):
        np.maximum(seabed + sign * deviation, 0, out=quantiles[index])
    return quantiles


def _compute_rms_slope(seabed: np.ndarray, is_next_edge_open: np.ndarray) -> np.ndarray:
    """Compute the root mean square of the differences to both neighbours in a row.

    Unlike their mean, it is not zero on ridges and in troughs.
    """
    differences = np.diff(seabed, axis=1)
    is_valid = is_next_edge_open[:, :-1] & ~np.isnan(differences)
    squares = np.pad(np.where(is_valid, differences**2, 0), ((0, 0), (1, 1)))
    counts = np.pad(is_valid.view(np.uint8), ((0, 0), (1, 1)))
    return np.sqrt((squares[:, :-1] + squares[:, 1:]) / np.maximum(counts[:, :-1] + counts[:, 1:], 1))


def _supersample_cells(
    window: BathymetryWindow, water: np.ndarray, samples_per_side: int
) -> tuple[np.ndarray, np.ndarray]:
    """Compute the mean and quantiles of the depths at `samples_per_side`² regular points in each water cell."""
    row_count, col_count = water.shape
    means = np.full((row_count, col_count), np.nan, np.float32)
    quantiles = np.full((len(SEABED_QUANTILES), row_count, col_count), np.nan, np.float32)
    offsets = (np.arange(samples_per_side) + 0.5) / samples_per_side
    col_offsets, row_offsets = (lattice.ravel() for lattice in np.meshgrid(offsets, offsets))
    for strip in _split_rows(row_count, col_count * samples_per_side**2):
        rows, cols = np.nonzero(water[strip])
        # Within one cell a reprojection is effectively linear, so only the cell's corners are reprojected.
        corner_coordinates = window.to_pixel_coordinates(
            np.arange(col_count + 1), np.arange(strip.start, strip.stop + 1)
        )
        pixel_cols, pixel_rows = (
            corners[rows, cols, None]
            + (corners[rows, cols + 1] - corners[rows, cols])[:, None] * col_offsets
            + (corners[rows + 1, cols] - corners[rows, cols])[:, None] * row_offsets
            for corners in corner_coordinates
        )
        depths = _interpolate_bilinear(window.depth, pixel_cols, pixel_rows)
        if samples_per_side > 1:
            depths[~(_sample_nearest(window.depth, pixel_cols, pixel_rows) > 0)] = np.nan
        depths.sort(axis=1)
        counts = np.count_nonzero(~np.isnan(depths), axis=1)
        has_samples = counts > 0
        depths = depths[has_samples]
        counts = counts[has_samples]
        rows = rows[has_samples] + strip.start
        cols = cols[has_samples]
        means[rows, cols] = np.nansum(depths, axis=1) / counts
        quantiles[:, rows, cols] = _compute_sample_quantiles(depths, counts, samples_per_side).T
    return means, quantiles


def _compute_sample_quantiles(sorted_depths: np.ndarray, counts: np.ndarray, samples_per_side: int) -> np.ndarray:
    """Compute the (cells, 5) quantiles of (cells, samples) `sorted_depths`, of which the first `counts` are valid."""
    ranks = np.clip(np.outer(counts, SEABED_QUANTILES) - 0.5, 0, counts[:, None] - 1)
    lower = np.take_along_axis(sorted_depths, np.floor(ranks).astype(int), axis=1)
    upper = np.take_along_axis(sorted_depths, np.ceil(ranks).astype(int), axis=1)
    quantiles = lower + (upper - lower) * (ranks % 1)
    # The outermost samples lie half a spacing inside the cell, so the minimum and maximum are extrapolated.
    quantiles[:, [0, -1]] += (quantiles[:, [0, -1]] - quantiles[:, [_MEDIAN_INDEX]]) / max(samples_per_side - 1, 1)
    return np.maximum(quantiles, 0)


def _sample_nearest(values: np.ndarray, cols: np.ndarray, rows: np.ndarray) -> np.ndarray:
    """Return the pixel that contains each fractional position, or NaN outside `values`."""
    row_count, col_count = values.shape
    is_inside = (cols >= 0) & (cols < col_count) & (rows >= 0) & (rows < row_count)
    row_indices = np.where(is_inside, rows, 0).astype(int)
    col_indices = np.where(is_inside, cols, 0).astype(int)
    return np.where(is_inside, values[row_indices, col_indices], np.nan)


def _interpolate_bilinear(depth: np.ndarray, cols: np.ndarray, rows: np.ndarray) -> np.ndarray:
    """Interpolate among water pixels only, so that land elevations do not bias the depth near the shore."""
    left = np.floor(cols - 0.5)
    top = np.floor(rows - 0.5)
    col_fraction = (cols - 0.5 - left).astype(np.float32)
    row_fraction = (rows - 0.5 - top).astype(np.float32)
    weighted_sum, total_weight = np.zeros((2, *cols.shape), np.float32)
    for col_offset, row_offset in ((0, 0), (0, 1), (1, 0), (1, 1)):
        corner_depth = _sample_nearest(depth, left + col_offset, top + row_offset)
        col_weight = col_fraction if col_offset else 1 - col_fraction
        row_weight = row_fraction if row_offset else 1 - row_fraction
        weight = np.where(corner_depth > 0, col_weight * row_weight, 0)
        weighted_sum += weight * np.nan_to_num(corner_depth)
        total_weight += weight
    return np.divide(weighted_sum, total_weight, out=np.full_like(weighted_sum, np.nan), where=total_weight > 1e-4)


def _fill_nearshore_depths(
    seabed: np.ndarray, quantiles: np.ndarray, water: np.ndarray, max_distance_cells: float
) -> None:
    """Fill in, in place, the water cells without a depth that are within `max_distance_cells` of a cell with one.

    Their depth is uniform between 0 and the nearest cell's maximum. More distant water stays unsurveyed.
    """
    is_missing = water & np.isnan(seabed)
    if not is_missing.any() or np.isnan(seabed).all():
        return
    nearest_indices = ndimage.distance_transform_edt(np.isnan(seabed), return_distances=False, return_indices=True)
    rows, cols = np.nonzero(is_missing)
    nearest_rows, nearest_cols = nearest_indices[:, rows, cols]
    is_close = np.hypot(nearest_rows - rows, nearest_cols - cols) <= max_distance_cells
    max_depths = quantiles[-1, nearest_rows[is_close], nearest_cols[is_close]]
    quantiles[:, rows[is_close], cols[is_close]] = np.outer(SEABED_QUANTILES, max_depths)
    seabed[rows[is_close], cols[is_close]] = max_depths / 2


def _split_rows(row_count: int, samples_per_row: int) -> list[slice]:
    """Split the rows into strips of about `_SAMPLES_PER_STRIP` samples, to bound memory use."""
    rows_per_strip = max(_SAMPLES_PER_STRIP // samples_per_row, 1)
    return [slice(top, min(top + rows_per_strip, row_count)) for top in range(0, row_count, rows_per_strip)]
