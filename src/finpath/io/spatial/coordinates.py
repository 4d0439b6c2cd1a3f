"""Parsing of coordinate reference systems (CRS), and reprojection of points, bounds and geometries."""

from functools import lru_cache
from typing import Any

import numpy as np
import shapely
from numpy.typing import ArrayLike
from pyproj import CRS, Transformer
from pyproj.exceptions import CRSError

from finpath.config.study import Bounds
from finpath.errors import InputError

LON_LAT = CRS.from_epsg(4326)
LONGITUDE_SHIFTS = (-360, 0, 360)
"""The offsets at which to search geographic data, whose longitudes may lie in another 360° range."""
_MAX_UNWRAPPED_EXTENT_DEGREES = 90
_MAX_SEGMENT_DEGREES = 0.005
_MAX_SEGMENT_PROJECTED_UNITS = 500


def parse_crs(text: str, location: object) -> CRS:
    """Parse a geographic or projected CRS.

    Args:
        text: Anything that PROJ accepts, such as `EPSG:32629` or WKT.
        location: The file or config key that error messages name.

    Returns:
        The horizontal (2D) CRS.

    Raises:
        InputError: If `text` is not a CRS, or is one that is not georeferenced.
    """
    try:
        crs = CRS.from_user_input(text)
    except CRSError:
        raise InputError(f"{location}: {text!r} is not a coordinate system. Give a code such as EPSG:32629.") from None
    crs = crs.to_2d()
    if not (crs.is_geographic or crs.is_projected):
        raise InputError(f"{location}: {crs.name!r} is not tied to the Earth. Give `crs`, such as EPSG:32629.")
    return crs


def resolve_file_crs(
    configured_crs: str | None, stored_crs: str | None, bounds: Bounds, location: object
) -> tuple[CRS, bool]:
    """Determine the CRS of a spatial file.

    Args:
        configured_crs: The input's `crs` option, which takes precedence.
        stored_crs: The CRS that the file states.
        bounds: The file's extent: west, south, east, north.
        location: The file that error messages name.

    Returns:
        The CRS, and whether it is assumed. WGS 84 is assumed if no CRS is given and `bounds` could be degrees. The
        caller must then check that the file covers the receivers.
    """
    west, south, east, north = bounds
    may_be_degrees = max(abs(west), abs(east)) <= 361 and max(abs(south), abs(north)) <= 91
    text = configured_crs or stored_crs
    if not text:
        if not may_be_degrees:
            raise build_missing_crs_error(location)
        return LON_LAT, True
    crs = parse_crs(text, location)
    if crs.is_geographic and not may_be_degrees:
        raise InputError(
            f"{location} is labelled as longitude and latitude, but its coordinates reach {max(map(abs, bounds)):g}. "
            "Give its true coordinate system: {path: ..., crs: EPSG:32629}."
        )
    return crs, False


def build_missing_crs_error(location: object) -> InputError:
    """Return the error for a file, named by `location`, whose CRS is unknown."""
    return InputError(f"{location} names no coordinate system. Add it to that input: {{path: ..., crs: EPSG:32629}}.")


def format_crs(crs: CRS) -> str:
    """Format `crs` as an authority code if one is exactly equivalent, and otherwise as WKT.

    The nearest code may have another datum, which would shift positions by hundreds of metres.
    """
    authority = crs.to_authority()
    if authority and CRS.from_authority(*authority).equals(crs, ignore_axis_order=True):
        return ":".join(authority)
    return crs.to_wkt()


@lru_cache(maxsize=32)
def _get_transformer(source: CRS, target: CRS) -> Transformer:
    return Transformer.from_crs(source, target, always_xy=True)


def reproject_points(x: ArrayLike, y: ArrayLike, source: CRS, target: CRS) -> tuple[np.ndarray, np.ndarray]:
    """Reproject points.

    Args:
        x: Eastings or longitudes in `source`, of any shape.
        y: Northings or latitudes, of the same shape.
        source: Their CRS.
        target: The CRS to convert to.

    Returns:
        x and y in `target`, as float64 arrays of the same shape.
    """
    x = np.asarray(x, float)
    y = np.asarray(y, float)
    if source == target:
        return x, y
    target_x, target_y = _get_transformer(source, target).transform(x.ravel(), y.ravel())
    return np.reshape(target_x, x.shape), np.reshape(target_y, y.shape)


def reproject_bounds(bounds: Bounds, source: CRS, target: CRS) -> Bounds:
    """Reproject a bounding box.

    Args:
        bounds: West, south, east and north in `source`.
        source: Their CRS.
        target: The CRS to convert to.

    Returns:
        The enclosing box in `target`. If it crosses the antimeridian, east exceeds 180°.
    """
    if source == target:
        return bounds
    west, south, east, north = _get_transformer(source, target).transform_bounds(*bounds, densify_pts=51)
    if target.is_geographic and east < west:
        east += 360
    return west, south, east, north


def reproject_geometry(geometry: Any, source: CRS, target: CRS) -> Any:
    """Reproject geometries, first densifying their edges, since a straight edge in one CRS is curved in another.

    Args:
        geometry: A Shapely geometry, or an array of them.
        source: Its CRS.
        target: The CRS to convert to.

    Returns:
        A geometry or an array, like `geometry`.
    """
    if source == target:
        return geometry
    max_segment_length = _MAX_SEGMENT_DEGREES if source.is_geographic else _MAX_SEGMENT_PROJECTED_UNITS
    densified = shapely.segmentize(geometry, max_segment_length)

    def reproject_vertices(vertices: np.ndarray) -> np.ndarray:
        x, y = vertices.T
        return np.column_stack(reproject_points(x, y, source, target))

    return shapely.transform(densified, reproject_vertices)


def wrap_longitude(lon: ArrayLike, centre: float) -> np.ndarray:
    """Shift longitudes (degrees, of any shape) by multiples of 360° to lie within 180° of `centre`."""
    lon = np.asarray(lon, float)
    with np.errstate(invalid="ignore"):
        return lon - 360 * np.round((lon - centre) / 360)


def extract_polygons(geometries: ArrayLike) -> np.ndarray:
    """Split geometries into simple polygons, repairing invalid ones.

    Args:
        geometries: A Shapely geometry, or an array of them.

    Returns:
        A 1D array of valid, non-empty polygons. Points and lines are discarded.
    """
    parts = shapely.get_parts(geometries)
    is_invalid = ~shapely.is_valid(parts)
    parts[is_invalid] = shapely.make_valid(parts[is_invalid], method="structure")
    parts = shapely.get_parts(shapely.get_parts(parts))  # A collection may contain multipolygons.
    return parts[(shapely.get_type_id(parts) == shapely.GeometryType.POLYGON) & ~shapely.is_empty(parts)]


def unwrap_geometries(geometries: np.ndarray) -> np.ndarray:
    """Make longitudes continuous in geometries that cross the antimeridian, as from 179.9° to −179.9°.

    Args:
        geometries: Shapely geometries in longitude and latitude, shape (n,).

    Returns:
        The geometries, shape (n,). Those that cross have longitudes beyond 180°, or below 0° if the data run to 360°.
    """
    if (centre := _find_unwrapping_centre(geometries)) is not None:
        return _wrap_geometry(geometries, centre)
    unwrapped = geometries.copy()
    west, _, east, _ = shapely.bounds(geometries).T
    for index in np.flatnonzero(east - west > 180):
        if (centre := _find_unwrapping_centre(geometries[index])) is not None:
            unwrapped[index] = _wrap_geometry(geometries[index], centre)
    return unwrapped


def _find_unwrapping_centre(geometry: Any) -> float | None:
    """Return the longitude of the discontinuity that `geometry` crosses, or None if it is narrow or truly global."""
    west, south, east, north = shapely.total_bounds(geometry)
    if east - west <= 180 or north - south > _MAX_UNWRAPPED_EXTENT_DEGREES:
        return None
    centre = 180.0 if west < 0 else 0.0
    width = np.ptp(wrap_longitude(shapely.get_coordinates(geometry)[:, 0], centre))
    return centre if 0 < width <= _MAX_UNWRAPPED_EXTENT_DEGREES else None


def _wrap_geometry(geometry: Any, centre: float) -> Any:
    return shapely.transform(geometry, lambda xy: np.column_stack([wrap_longitude(xy[:, 0], centre), xy[:, 1]]))
