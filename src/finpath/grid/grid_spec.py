"""Selection of the grid's coordinate system, cell size and extent."""

import math
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import shapely
from pyproj import CRS, Geod

from finpath.config.settings import Config
from finpath.config.study import Bounds
from finpath.errors import InputError
from finpath.grid.limits import MAX_CELLS
from finpath.grid.spatial_inputs import SpatialInputs
from finpath.io.spatial.coordinates import LON_LAT, parse_crs, reproject_bounds, reproject_points, wrap_longitude
from finpath.io.spatial.rasters import Raster, apply_affine
from finpath.io.spatial.vector_layers import VectorLayer

SCALE_TOLERANCE = 0.025
"""Maximum relative distortion of lengths and areas in a usable coordinate system."""
MAX_UNCROPPED_CELLS = 500_000
"""A map of up to this many cells is not cropped, so that the grid does not depend on where animals were detected."""
_MAX_DEFAULT_CELLS = 4_000_000
_FALLBACK_MOBILITY_M = 400
_MARGIN_STEPS = 25
_WGS84 = Geod(ellps="WGS84")

LonLat = tuple[np.ndarray, np.ndarray]


@dataclass(frozen=True)
class GridSpec:
    """The geometry of a grid, without its contents.

    Attributes:
        crs: Projected coordinate system, in metres.
        west: x of the western edge.
        north: y of the northern edge.
        cell_size: Side of a cell, in metres.
        shape: Numbers of rows and columns.
        margin: Margin around the receivers and releases in metres, or None if they did not decide the extent.
    """

    crs: CRS
    west: float
    north: float
    cell_size: float
    shape: tuple[int, int]
    margin: float | None = None

    @property
    def bounds(self) -> Bounds:
        """The western, southern, eastern and northern edges, in metres."""
        row_count, col_count = self.shape
        return self.west, self.north - row_count * self.cell_size, self.west + col_count * self.cell_size, self.north

    def to_xy_meshgrid(self, cols: np.ndarray, rows: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Compute x and y, each (rows, cols), for every combination of the fractional `cols` and `rows`."""
        x, y = np.meshgrid(self.west + cols * self.cell_size, self.north - rows * self.cell_size)
        return x, y

    def to_cell_coordinates(self, geometry: shapely.Geometry) -> shapely.Geometry:
        """Transform `geometry` from metres so that x is the column and y is the row.

        Coordinates are rounded, so that a segment that follows a cell edge lies exactly on it.
        """
        origin = np.array([self.west, self.north])
        scale = np.array([self.cell_size, -self.cell_size])
        return shapely.transform(geometry, lambda xy: np.round((xy - origin) / scale, 6))


def choose_fixed_grid_spec(config: Config, inputs: SpatialInputs) -> GridSpec | None:
    """Choose the grid from the settings and the maps alone.

    Args:
        config: The study's configuration.
        inputs: The maps.

    Returns:
        The specification, or None if the extent depends on the receivers; then use `choose_grid_spec_around`.

    Raises:
        InputError: If `grid.crs` or `grid.bounds` is unusable, or the grid has too many cells.
    """
    settings = config.grid
    raster = inputs.bathymetry
    crs = parse_crs(settings.crs, "grid.crs") if settings.crs else None
    if (
        raster
        and (crs is None or crs == raster.crs)
        and _is_axis_aligned(raster)
        and _is_true_to_scale(raster.crs, raster.bounds)
    ):
        return _align_to_raster(raster, config)
    if settings.bounds:
        crs = crs or inputs.xy_crs
        if crs is None or not _is_true_to_scale(crs, settings.bounds):
            raise InputError(
                "grid.bounds must be metres in a projected system that is true to scale there. Give that system as "
                "grid.crs, such as EPSG:32629."
            )
        cell_size = settings.cell_size or _compute_default_cell_size(config, raster, settings.bounds)
        return build_grid_spec(crs, settings.bounds, cell_size)
    lon_lat_bounds = _find_local_map_bounds(inputs)
    if lon_lat_bounds is None:
        return None
    crs = _choose_crs(config, inputs, lon_lat_bounds)
    bounds = _compute_map_bounds(inputs, crs)
    # Without detections nothing keeps an animal near its release, so the grid must cover the entire map.
    required_bounds = None if config.inputs.detections else bounds
    cell_size = settings.cell_size or _compute_default_cell_size(config, raster, required_bounds)
    if config.inputs.detections and _count_cells(bounds, cell_size) > MAX_UNCROPPED_CELLS:
        return None
    return build_grid_spec(crs, _round_map_bounds(bounds, cell_size, inputs), cell_size)


def choose_grid_spec_around(points: LonLat, config: Config, inputs: SpatialInputs) -> GridSpec:
    """Choose a grid that covers `points` and a margin.

    The extent is rounded outwards to a multiple of about half the margin, so that one more point seldom changes it.

    Args:
        points: Longitudes and latitudes, in degrees, at which animals are known to have been.
        config: The study's configuration.
        inputs: The maps, which limit the extent.

    Returns:
        The specification, with `margin` set.

    Raises:
        InputError: If `points` is empty, `grid.crs` is unusable, or the grid has too many cells.
    """
    lon, lat = points
    if not len(lon):
        raise InputError(
            "The map is too large to use whole, and no detection or release says which part of it matters. "
            "Give grid.bounds and grid.crs, or a release position in inputs.animals."
        )
    lon = wrap_longitude(lon, lon.min())
    crs = _choose_crs(config, inputs, (lon.min(), lat.min(), lon.max(), lat.max()))
    x, y = reproject_points(lon, lat, LON_LAT, crs)
    detection_range = config.detection.range if config.detection else 0
    mobility = config.movement.mobility if config.movement else _FALLBACK_MOBILITY_M
    margin = config.grid.margin or detection_range + _MARGIN_STEPS * mobility
    bounds = (x.min() - margin, y.min() - margin, x.max() + margin, y.max() + margin)
    map_bounds = _compute_map_bounds(inputs, crs) if _find_local_map_bounds(inputs) else None
    cell_size = config.grid.cell_size or _compute_default_cell_size(
        config, inputs.bathymetry, _clip_bounds(bounds, map_bounds)
    )
    bounds = _round_bounds_outwards(bounds, cell_size * math.ceil(margin / 2 / cell_size))
    if map_bounds is not None:
        map_bounds = _round_map_bounds(map_bounds, cell_size, inputs)
    return build_grid_spec(crs, _clip_bounds(bounds, map_bounds), cell_size, margin)


def build_grid_spec(crs: CRS, bounds: Bounds, cell_size: float, margin: float | None = None) -> GridSpec:
    """Cover `bounds` with cells, starting from the north-west corner.

    Args:
        crs: Projected coordinate system, in metres.
        bounds: West, south, east and north, in metres.
        cell_size: Side of a cell, in metres.
        margin: The value of `GridSpec.margin`.

    Returns:
        The specification.

    Raises:
        InputError: If the grid would have more than `MAX_CELLS` cells.
    """
    west, south, east, north = bounds
    cell_count = _count_cells(bounds, cell_size)
    if cell_count > MAX_CELLS:
        suggested_size = round_cell_size(2.5 * cell_size * math.sqrt(cell_count / _MAX_DEFAULT_CELLS))
        message = (
            f"A grid of {cell_size:g} m cells over {(east - west) / 1000:,.1f} × {(north - south) / 1000:,.1f} km has "
            f"{cell_count:,.0f} cells, and the limit is {MAX_CELLS:,}. Set grid.cell_size to {suggested_size:g}, or "
            "smaller grid.bounds."
        )
        if margin:
            message += " If that area is unexpected, check the receivers' and releases' positions."
        raise InputError(message)
    row_count = max(math.ceil((north - south) / cell_size - 0.01), 1)
    col_count = max(math.ceil((east - west) / cell_size - 0.01), 1)
    return GridSpec(crs, float(west), float(north), float(cell_size), (row_count, col_count), margin)


def compute_preferred_cell_size(spec: GridSpec, config: Config, inputs: SpatialInputs) -> float | None:
    """Compute the default cell size that `spec` would have had with no limit on the number of cells.

    Args:
        spec: The chosen grid.
        config: The study's configuration.
        inputs: The maps.

    Returns:
        The size in metres, or None if the limit did not increase `spec.cell_size`.
    """
    raster = inputs.bathymetry
    if config.grid.cell_size or (raster and raster.crs == spec.crs and abs(raster.transform.a) == spec.cell_size):
        return None
    cell_size = _compute_default_cell_size(config, raster)
    return cell_size if cell_size < spec.cell_size else None


def measure_pixel_size_m(raster: Raster, x: float, y: float, crs: CRS) -> tuple[float, float]:
    """Measure the geodesic width and height, in metres, of the pixel of `raster` at (`x`, `y`) in `crs`."""
    col, row = raster.to_pixel_coordinates(x, y, crs)
    corners = apply_affine(raster.transform, col + np.array([0, 1, 0]), row + np.array([0, 0, 1]))
    return _measure_sides_m(*reproject_points(*corners, raster.crs, LON_LAT))


def round_cell_size(size_m: float) -> float:
    """Round `size_m` down to 1, 2, 2.5 or 5 times a power of ten."""
    power = 10.0 ** math.floor(math.log10(size_m * 1.001))
    return max(multiple * power for multiple in (1, 2, 2.5, 5) if multiple * power <= size_m * 1.001)


def _align_to_raster(raster: Raster, config: Config) -> GridSpec:
    """Use the raster's coordinate system, and also its pixels if they are square and `grid.cell_size` is unset."""
    settings = config.grid
    pixel_width = abs(raster.transform.a)
    pixel_height = abs(raster.transform.e)
    bounds = settings.bounds or raster.bounds
    if settings.cell_size or not math.isclose(pixel_width, pixel_height, rel_tol=1e-6):
        cell_size = settings.cell_size or _compute_default_cell_size(config, raster, bounds)
        return build_grid_spec(raster.crs, bounds, cell_size)
    west, _, _, north = raster.bounds
    return build_grid_spec(raster.crs, _round_bounds_outwards(bounds, pixel_width, west, north), pixel_width)


def _clip_bounds(bounds: Bounds, limit: Bounds | None) -> Bounds:
    """Intersect `bounds` with `limit`, unless `limit` is None or they do not overlap."""
    intersection = shapely.intersection(shapely.box(*bounds), shapely.box(*(limit or bounds)))
    return intersection.bounds if intersection.area else bounds


def _count_cells(bounds: Bounds, cell_size: float) -> float:
    west, south, east, north = bounds
    return (east - west) / cell_size * (north - south) / cell_size


def _round_bounds_outwards(bounds: Bounds, spacing: float, x: float = 0.0, y: float = 0.0) -> Bounds:
    """Expand `bounds` to the lattice with this `spacing` that passes through (`x`, `y`)."""
    west, south, east, north = (np.array(bounds) - (x, y, x, y)) / spacing
    return (
        x + np.floor(west + 0.01) * spacing,
        y + np.floor(south + 0.01) * spacing,
        x + np.ceil(east - 0.01) * spacing,
        y + np.ceil(north - 0.01) * spacing,
    )


def _round_map_bounds(bounds: Bounds, cell_size: float, inputs: SpatialInputs) -> Bounds:
    """Expand `bounds` to whole cells. Water polygons get a border of land, so that a lake has no open boundary."""
    west, south, east, north = bounds
    border = cell_size if inputs.water else 0
    return _round_bounds_outwards((west - border, south - border, east + border, north + border), cell_size)


def _get_bounding_maps(inputs: SpatialInputs) -> Sequence[VectorLayer | Raster]:
    """Return the maps that limit the extent of the water. Land polygons do not."""
    if inputs.water:
        return inputs.water
    return [inputs.bathymetry] if inputs.bathymetry else []


def _compute_map_bounds(inputs: SpatialInputs, crs: CRS) -> Bounds:
    """Compute the combined bounds of the maps in `crs`."""
    bounds = np.array([reproject_bounds(layer.bounds, layer.crs, crs) for layer in _get_bounding_maps(inputs)])
    west, south, east, north = bounds.T
    return west.min(), south.min(), east.max(), north.max()


def _find_local_map_bounds(inputs: SpatialInputs) -> Bounds | None:
    """Return the maps' bounds in degrees, or None if there are no maps or they are too large for one projection."""
    if not _get_bounding_maps(inputs):
        return None
    bounds = _compute_map_bounds(inputs, LON_LAT)
    west, south, east, north = bounds
    return bounds if east - west <= 30 and north - south <= 15 else None


def _is_axis_aligned(raster: Raster) -> bool:
    return raster.transform.b == 0 and raster.transform.d == 0


def _measure_sides_m(lon: np.ndarray, lat: np.ndarray) -> tuple[float, float]:
    """Measure the geodesic distances from the first of three points to the other two."""
    _, _, width_m = _WGS84.inv(lon[0], lat[0], lon[1], lat[1])
    _, _, height_m = _WGS84.inv(lon[0], lat[0], lon[2], lat[2])
    return width_m, height_m


def _is_true_to_scale(crs: CRS, bounds: Bounds) -> bool:
    """Test whether `crs` is in metres, and within `SCALE_TOLERANCE` of true scale at the centre of `bounds`."""
    if not crs.is_projected:
        return False
    # Web Mercator applies spherical formulae to an ellipsoid, so it is true to scale nowhere.
    if crs.coordinate_operation and "Pseudo Mercator" in crs.coordinate_operation.method_name:
        return False
    west, south, east, north = bounds
    x = (west + east) / 2
    y = (south + north) / 2
    width_m, height_m = _measure_sides_m(*reproject_points([x, x + 100, x], [y, y, y + 100], crs, LON_LAT))
    scale_factors = (width_m / 100, height_m / 100, width_m * height_m / 100 / 100)
    return all(abs(scale_factor - 1) <= SCALE_TOLERANCE for scale_factor in scale_factors)


def _choose_crs(config: Config, inputs: SpatialInputs, lon_lat_bounds: Bounds) -> CRS:
    """Choose `grid.crs`, else the maps' system if it is true to scale, else UTM, else Lambert azimuthal equal-area."""
    west, south, east, north = lon_lat_bounds
    lon = float(wrap_longitude((west + east) / 2, 0))
    lat = (south + north) / 2
    crs = parse_crs(config.grid.crs, "grid.crs") if config.grid.crs else inputs.xy_crs
    if crs is not None:
        x, y = map(float, reproject_points(lon, lat, LON_LAT, crs))
        if _is_true_to_scale(crs, (x, y, x, y)):
            return crs
    if config.grid.crs:
        raise InputError(
            f"grid.crs: {config.grid.crs} is not in metres, or is far from true scale at {lat:.1f}°, {lon:.1f}°. "
            "Leave it out, and a local system is chosen."
        )
    would_utm_distort = abs(lat) > 80 or (east - west) * math.cos(math.radians(lat)) > 12
    if would_utm_distort:
        return CRS.from_dict({"proj": "laea", "lat_0": round(lat), "lon_0": round(lon), "datum": "WGS84", "units": "m"})
    first_utm_code = 32601 if lat >= 0 else 32701
    return CRS.from_epsg(first_utm_code + int((lon + 180) // 6) % 60)


def _compute_default_cell_size(config: Config, raster: Raster | None, bounds: Bounds | None = None) -> float:
    """Compute a quarter of `mobility`, or about the raster's pixel size clipped to between 1/8 and 1/3 of `mobility`.

    No array locates an animal to within 1/25 of `range`, so a slow animal's cells may grow towards that. They may not
    exceed 1/6 of `range`, which is about the best resolution of a good array. The size then doubles until `bounds`
    has at most `_MAX_DEFAULT_CELLS` cells.
    """
    detection_range = config.detection.range if config.detection else None
    mobility = config.movement.mobility if config.movement else detection_range
    cell_size = (mobility or _FALLBACK_MOBILITY_M) / 4
    if raster:
        west, south, east, north = raster.bounds
        cell_size = min(measure_pixel_size_m(raster, (west + east) / 2, (south + north) / 2, raster.crs))
        if mobility:
            cell_size = float(np.clip(cell_size, mobility / 8, mobility / 3))
    if detection_range and mobility:
        min_cell_size = min(detection_range / 25, mobility / 2)
        cell_size = min(max(cell_size, min_cell_size), detection_range / 6)
    cell_size = round_cell_size(cell_size)
    while bounds and _count_cells(bounds, cell_size) > _MAX_DEFAULT_CELLS:
        cell_size = round_cell_size(cell_size * 2)
    return cell_size
