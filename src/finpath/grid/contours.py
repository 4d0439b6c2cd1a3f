"""Interpolation of a bathymetry raster from depth contours, soundings and the shoreline."""

from typing import NamedTuple

import numpy as np
import shapely
from affine import Affine
from pyproj import CRS
lazy from scipy.interpolate import LinearNDInterpolator
lazy from scipy.spatial import KDTree

from finpath.config.study import GridSettings
from finpath.errors import InputError
from finpath.io.spatial.coordinates import (
    LON_LAT,
    extract_polygons,
    reproject_bounds,
    reproject_geometry,
    reproject_points,
)
from finpath.io.spatial.rasters import Raster
from finpath.io.spatial.soundings import Soundings
from finpath.io.spatial.vector_layers import VectorLayer
from finpath.io.units import METRES_PER_LENGTH_UNIT, PLAUSIBLE_DEPTH_RANGE_M

_TARGET_PIXEL_COUNT = 250_000
_MAX_PIXELS_PER_SIDE = 1500
_NO_DATA_THRESHOLD = 9999
_MIN_DEPTH_M = 0.05
"""Keeps everything inside the shoreline water, even between two points of zero depth."""


class _Depths(NamedTuple):
    """Depths below the surface. A file's value, in metres, is `surface_level_m` + `sign` × `depths_m`."""

    depths_m: np.ndarray
    surface_level_m: float
    sign: int


def interpolate_soundings(
    soundings: Soundings, water: list[VectorLayer], land: list[VectorLayer], settings: GridSettings
) -> Raster:
    """Interpolate contours or soundings linearly on their Delaunay triangulation, with zero depth at the shoreline.

    No interpolated depth exceeds those around it. The raster extends beyond the convex hull of the data by twice the
    largest distance from a point in the hull to a sounding; water beyond that is unsurveyed.

    Args:
        soundings: The contours or soundings.
        water: The layers of `inputs.water`.
        land: The layers of `inputs.land`.
        settings: Provides `water_level` and `bathymetry_is`.

    Returns:
        A raster in longitude and latitude. Its values are in metres, with the vertical datum and sign of the file.

    Raises:
        InputError: If the values are not usable depths, do not span an area, or no input defines the shoreline.
    """
    depths_m, surface_level_m, sign = _convert_to_depths(soundings, settings)
    west, south, east, north = reproject_bounds(soundings.bounds, soundings.crs, LON_LAT)
    local_crs = CRS.from_dict(
        {"proj": "aeqd", "lon_0": (west + east) / 2, "lat_0": (south + north) / 2, "datum": "WGS84"}
    )
    has_depth = np.abs(depths_m) < _NO_DATA_THRESHOLD
    geometries = reproject_geometry(soundings.shapes[has_depth], soundings.crs, local_crs)
    depths_m = depths_m[has_depth]
    hull = shapely.convex_hull(shapely.multipoints(shapely.get_coordinates(geometries)))
    if not hull.area:
        raise InputError(f"{soundings.path} has too few depths to interpolate: they must span an area.")
    pixel_size = np.sqrt(hull.envelope.area / _TARGET_PIXEL_COUNT)
    points, geometry_indices = shapely.get_coordinates(
        shapely.segmentize(geometries, 2 * pixel_size), return_index=True
    )
    points, point_depths_m = _average_by_pixel(points, depths_m[geometry_indices], pixel_size)
    surveyed_area = hull.buffer(2 * _measure_largest_gap(points, hull, pixel_size))

    water_area = _build_water_area(soundings, geometries[depths_m == 0], water, land, surveyed_area, local_crs)
    # The intersection keeps the true shoreline, and drops the edges at which the water was clipped.
    shoreline = shapely.segmentize(water_area.boundary.intersection(surveyed_area), 2 * pixel_size)
    shore_points = shapely.get_coordinates(shoreline)
    interpolator = LinearNDInterpolator(
        np.vstack([points, shore_points]), np.append(point_depths_m, np.zeros(len(shore_points)))
    )

    transform, x, y = _lay_out_pixels(surveyed_area, local_crs, pixel_size)
    pixel_depths_m = np.where(shapely.contains_xy(water_area, x, y), np.maximum(interpolator(x, y), _MIN_DEPTH_M), 0)
    pixel_depths_m[~shapely.contains_xy(surveyed_area, x, y)] = np.nan
    values = (surface_level_m + sign * pixel_depths_m).astype(np.float32)

    def read_window(rows: slice, cols: slice) -> np.ndarray:
        return values[rows, cols].copy()

    return Raster(soundings.path, soundings.format, LON_LAT, transform, values.shape, "m", read_window)


def _convert_to_depths(soundings: Soundings, settings: GridSettings) -> _Depths:
    """Convert the file's values to metres below the surface."""
    values = np.where(np.abs(soundings.values) < _NO_DATA_THRESHOLD, soundings.values, np.nan)
    values = values * METRES_PER_LENGTH_UNIT.get(soundings.units, 1)
    _, max_plausible_m = PLAUSIBLE_DEPTH_RANGE_M
    if not np.isfinite(values).any() or np.nanmax(np.abs(values)) > max_plausible_m:
        raise InputError(f"{soundings.path} has no plausible depths. Check `name` and `depth_unit` for this input.")
    if settings.water_level is not None:
        return _Depths(settings.water_level - values, settings.water_level, -1)
    if settings.bathymetry_is is None:
        low = np.nanmin(values)
        high = np.nanmax(values)
        if low > 0 and (soundings.variable.startswith("elev") or low > max(0.6 * high, 20)):
            raise InputError(
                f"{soundings.path} runs from {low:g} to {high:g} m. If these are heights above sea level, set "
                "grid.water_level to the height of the water's surface. If they are depths, set grid.bathymetry_is to "
                "depth."
            )
        is_positive_down = bool(np.nanmean(np.sign(values)) > 0)
    else:
        is_positive_down = settings.bathymetry_is == "depth"
    return _Depths(values, 0, 1) if is_positive_down else _Depths(-values, 0, -1)


def _average_by_pixel(points: np.ndarray, depths: np.ndarray, pixel_size: float) -> tuple[np.ndarray, np.ndarray]:
    """Average the points and depths in each pixel, because an echo sounder logs far more than the raster resolves."""
    _, pixels = np.unique(np.floor(points / pixel_size) @ (1, 1j), return_inverse=True)
    counts = np.bincount(pixels)
    mean_points = np.column_stack([np.bincount(pixels, coordinates) / counts for coordinates in points.T])
    return mean_points, np.bincount(pixels, depths) / counts


def _measure_largest_gap(points: np.ndarray, hull: shapely.Geometry, minimum: float) -> float:
    """Estimate the largest distance from a position in `hull` to the nearest of `points`, on a 100 × 100 lattice."""
    axes = np.linspace(hull.bounds[:2], hull.bounds[2:], 100).T
    lattice = np.stack(np.meshgrid(*axes), -1).reshape(-1, 2)
    distances, _ = KDTree(points).query(lattice[shapely.contains_xy(hull, *lattice.T)])
    return distances.max(initial=minimum)


def _lay_out_pixels(area: shapely.Geometry, crs: CRS, pixel_size: float) -> tuple[Affine, np.ndarray, np.ndarray]:
    """Return the transform of a longitude–latitude raster over `area`, and x and y of its pixel centres in `crs`."""
    west, south, east, north = reproject_bounds(area.bounds, crs, LON_LAT)
    extent_m = np.subtract(area.bounds[2:], area.bounds[:2])
    col_count, row_count = np.ceil(extent_m / pixel_size).clip(2, _MAX_PIXELS_PER_SIDE).astype(int)
    transform = Affine((east - west) / col_count, 0, west, 0, (south - north) / row_count, north)
    lon, lat = np.meshgrid(
        west + (np.arange(col_count) + 0.5) * transform.a, north + (np.arange(row_count) + 0.5) * transform.e
    )
    return transform, *reproject_points(lon, lat, LON_LAT, crs)


def _build_water_area(
    soundings: Soundings,
    zero_contours: np.ndarray,
    water: list[VectorLayer],
    land: list[VectorLayer],
    surveyed_area: shapely.Geometry,
    crs: CRS,
) -> shapely.Geometry:
    """Return the water of the user's polygons, or else the area that `zero_contours` enclose.

    Without a shoreline, interpolation would turn every headland into water.
    """
    bounds = surveyed_area.buffer(surveyed_area.length / 100).bounds
    if water or land:
        if water:
            water_area = shapely.union_all([layer.clip_and_union(bounds, crs) for layer in water])
        else:
            water_area = shapely.box(*bounds)
        land_area = shapely.union_all([shapely.Polygon(), *(layer.clip_and_union(bounds, crs) for layer in land)])
        return water_area.difference(land_area)
    enclosed_area = shapely.build_area(shapely.union_all(zero_contours)) if len(zero_contours) else shapely.Polygon()
    polygons = extract_polygons([enclosed_area])
    if not len(polygons):
        raise InputError(
            f"{soundings.path} does not show where the water ends: it has no closed contour of depth 0. Give the "
            "shore as inputs.water too."
        )
    return shapely.union_all(polygons)
