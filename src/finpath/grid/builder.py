"""Construction of the grid from bathymetry, water polygons and land polygons."""

import numpy as np
import shapely
from scipy import ndimage
lazy from rasterio.features import rasterize

from finpath.config.study import GridSettings
from finpath.errors import InputError
from finpath.grid.assumed_water import SHORELINE_ERROR_M, WATER_INPUT_HINT, build_assumed_water
from finpath.grid.bathymetry import BathymetryWindow, resample_bathymetry
from finpath.grid.bathymetry_values import read_bathymetry_window
from finpath.grid.coast import Coast, trace_coast
from finpath.grid.connectivity import build_open_edge_mask
from finpath.grid.grid import Grid
from finpath.grid.grid_spec import GridSpec, LonLat
from finpath.grid.land_cover import find_area_beyond_clip, merge_cover
from finpath.grid.spatial_inputs import SpatialInputs, validate_guessed_crs
from finpath.io.reasons import NoteKind
from finpath.io.spatial.coordinates import LON_LAT, extract_polygons, format_crs, reproject_points
from finpath.io.spatial.shoreline import load_global_land
from finpath.io.spatial.vector_layers import VectorLayer
from finpath.io.validation_log import ValidationLog

_MAX_WATER_SAMPLES = 500


def build_grid(
    spec: GridSpec,
    inputs: SpatialInputs,
    settings: GridSettings,
    water_points: LonLat,
    log: ValidationLog,
    transitions: np.ndarray | None = None,
) -> tuple[Grid, Coast]:
    """Build the water mask, open edges, open boundary and bathymetry of a grid.

    Water polygons define the water; without them the bathymetry does. Land polygons are subtracted from either. With no
    map at all the world shoreline is used, and water is assumed wherever `transitions` need a channel that it lacks.

    Args:
        spec: The grid's coordinate system, cell size and extent.
        inputs: The maps.
        settings: The `grid` section of the configuration.
        water_points: (points,) longitudes and latitudes of the receivers and releases, in degrees.
        log: Receives notes on how the maps were interpreted.
        transitions: (pairs, 2) indices into `water_points` of consecutive positions of an animal.

    Returns:
        The grid, and the coast that it was rasterized from.

    Raises:
        InputError: If the maps are inconsistent or leave no water on the grid.
    """
    raster = inputs.bathymetry
    validate_guessed_crs([raster, *inputs.water, *inputs.land], *water_points)
    land = merge_cover(inputs.land, "land", spec)
    water_area = shapely.box(*spec.bounds)
    unmapped_area = shapely.Polygon()
    assumed_area = shapely.Polygon()
    if inputs.water:
        water_area = merge_cover(inputs.water, "water", spec)
    elif inputs.has_no_maps:
        water_area, assumed_area = _build_world_water(spec, water_points, transitions, log)
    elif not raster:
        unmapped_area, land = _extend_land_beyond_file(inputs.land, land, spec, water_points, log)

    window = None
    if raster and not inputs.water:
        window = read_bathymetry_window(raster, spec, settings, water_points)
        coast = _trace_bathymetry_coast(window, land, spec)
    else:
        coast = _trace_polygon_coast(water_area.union(assumed_area), land, spec)
        if raster:
            # Receivers in a river may all be on a coarse raster's land, so open water also helps to infer the sign.
            lon, lat = water_points
            sample_lon, sample_lat = _sample_water_points(coast.water, spec)
            sign_points = np.append(lon, sample_lon), np.append(lat, sample_lat)
            window = read_bathymetry_window(raster, spec, settings, sign_points)
    water = coast.water
    if not water.any():
        raise InputError(
            "The grid has no water. Check grid.bounds, grid.bathymetry_is, the maps' coordinate systems, and that "
            "inputs.land and inputs.water are not swapped."
        )

    is_unmapped = _rasterize_all_touched(unmapped_area, spec) & ~water
    seabed = None
    quantiles = None
    if window:
        seabed, quantiles = resample_bathymetry(window, water, coast.open_edge_mask)
        _check_bathymetry(window, seabed, water, log)
        if not inputs.water:
            is_unmapped = np.isnan(window.sample_cell_centres()) & ~_rasterize_all_touched(land, spec)
    # Everything beyond the grid's edge is unmapped too.
    open_boundary = ndimage.binary_dilation(np.pad(is_unmapped, 1, constant_values=True))[1:-1, 1:-1] & water
    if spec.margin:
        log.add_note(
            NoteKind.EXTENT,
            "grid",
            f"The grid reaches at least {spec.margin:,.0f} m beyond the releases and the receivers that detected an "
            "animal, where the map allows. Set grid.margin or grid.bounds to change that.",
        )
    grid = Grid(
        crs=format_crs(spec.crs),
        west=spec.west,
        north=spec.north,
        cell_size=spec.cell_size,
        water=water,
        open_edge_mask=coast.open_edge_mask,
        open_boundary=open_boundary,
        seabed=seabed,
        seabed_quantiles=quantiles,
        assumed_water=None if assumed_area.is_empty else _rasterize_all_touched(assumed_area, spec) & water,
    )
    return grid, coast


def _build_world_water(
    spec: GridSpec, water_points: LonLat, transitions: np.ndarray | None, log: ValidationLog
) -> tuple[shapely.Geometry, shapely.Geometry]:
    """Return the world shoreline's water on the grid, and the channels that are assumed in addition."""
    grid_box = shapely.box(*spec.bounds)
    water = shapely.difference(grid_box, load_global_land(spec.bounds, spec.crs))
    points = np.column_stack(reproject_points(*water_points, LON_LAT, spec.crs))
    is_on_grid = shapely.intersects_xy(grid_box, *points.T)
    distinct_points, distinct_indices = np.unique(points[is_on_grid], axis=0, return_inverse=True)
    if transitions is None:
        transitions = np.empty((0, 2), int)
    transitions = transitions[is_on_grid[transitions].all(axis=1)]
    on_grid_indices = np.cumsum(is_on_grid)[transitions] - 1
    channels = build_assumed_water(extract_polygons([water]), distinct_points, distinct_indices[on_grid_indices])
    log.add_note(
        NoteKind.WORLD_SHORELINE,
        "grid",
        "No map was given, so the coast is GSHHG's, which may be some hundreds of metres out and lacks rivers, small "
        "lakes and new works. A local map under inputs.water or inputs.land is better.",
    )
    if not channels.is_empty:
        point_count = np.count_nonzero(shapely.intersects_xy(channels, *distinct_points.T))
        length_km = channels.length / 2000  # The perimeter of a narrow channel is twice its length.
        log.add_note(
            NoteKind.ASSUMED_WATER,
            "grid",
            f"{point_count:,} receiver and release positions are on the world shoreline's land, so about "
            f"{length_km:,.1f} km of straight, narrow channel was assumed to join them to its water. The real water "
            f"winds, and is wider or narrower. {WATER_INPUT_HINT}.",
        )
    return water, channels


def _extend_land_beyond_file(
    layers: list[VectorLayer], land: shapely.Geometry, spec: GridSpec, water_points: LonLat, log: ValidationLog
) -> tuple[shapely.Geometry, shapely.Geometry]:
    """Classify the area that the land polygons do not cover, as unmapped or according to the world shoreline.

    Returns:
        The unmapped part of the grid, and everything that is not water.
    """
    path = layers[0].path
    grid_box = shapely.box(*spec.bounds)
    x, y = reproject_points(*water_points, LON_LAT, spec.crs)
    beyond_clip, has_points_beyond_clip = find_area_beyond_clip(layers, spec, water_points)
    world_land = load_global_land(spec.bounds, spec.crs)
    extra_land = world_land.difference(land)
    land_hull = shapely.convex_hull(land)
    is_outside_file = shapely.contains_xy(grid_box.difference(land_hull.difference(beyond_clip)), x, y)
    is_inland = is_outside_file & shapely.contains_xy(extra_land.buffer(-SHORELINE_ERROR_M), x, y)
    is_relevant = is_outside_file if has_points_beyond_clip else shapely.contains_xy(grid_box, x, y)
    if is_inland.sum() > is_relevant.sum() / 2:
        raise InputError(
            f"{path}: {is_inland.sum():,} receivers or releases lie beyond its land, and far inland by the "
            f"world shoreline, so nothing says what is water there. Export a wider area. Or: {WATER_INPUT_HINT}."
        )
    unmapped_area = shapely.Polygon() if has_points_beyond_clip else beyond_clip
    if not unmapped_area.is_empty:
        message = "Its land is cut off at the file's edge. What lies beyond is off the map, and not taken for sea."
        log.add_note(NoteKind.LAND_CUT_OFF, path.name, message)
    missing_land = shapely.union(_find_missing_land(extra_land, land_hull, x, y), world_land.intersection(beyond_clip))
    if has_points_beyond_clip or missing_land.difference(unmapped_area).intersection(grid_box).area:
        message = "The grid reaches past what the file shows, so the world shoreline is used there."
        log.add_note(NoteKind.LAND_CUT_OFF, path.name, message)
    # The 1 m buffer closes slivers between the two sources, which would otherwise become channels.
    return unmapped_area, shapely.union_all([land, unmapped_area, missing_land.buffer(1, quad_segs=1)])


def _find_missing_land(
    extra_land: shapely.Geometry, land_hull: shapely.Geometry, x: np.ndarray, y: np.ndarray
) -> shapely.Geometry:
    """Select the part of `extra_land`, the world land that a file lacks, that the shoreline's error cannot explain.

    Within `land_hull`, the convex hull of the file's land, a part must be twice as wide and must contain none of the
    points (`x`, `y`) that are known to be in water.
    """

    def select_wide_parts(geometry: shapely.Geometry, half_width_m: float) -> np.ndarray:
        eroded = geometry.buffer(-half_width_m, quad_segs=2)
        return extract_polygons([extra_land.intersection(eroded.buffer(2 * half_width_m, quad_segs=2))])

    wide_parts = [
        part
        for part in select_wide_parts(extra_land, 2 * SHORELINE_ERROR_M)
        if not shapely.contains_xy(part, x, y).any()
    ]
    parts_outside_hull = select_wide_parts(extra_land.difference(land_hull), SHORELINE_ERROR_M)
    distant_land = extra_land.difference(land_hull.buffer(SHORELINE_ERROR_M))
    return shapely.union_all([*wide_parts, *parts_outside_hull, distant_land])


def _sample_water_points(water: np.ndarray, spec: GridSpec) -> LonLat:
    """Return the centres of a regular subsample of the water cells, away from the shore if possible."""
    interior = ndimage.binary_erosion(water)
    cells = np.flatnonzero(interior if interior.any() else water)
    rows, cols = np.divmod(cells[:: len(cells) // _MAX_WATER_SAMPLES + 1], spec.shape[1])
    x = spec.west + (cols + 0.5) * spec.cell_size
    y = spec.north - (rows + 0.5) * spec.cell_size
    return reproject_points(x, y, spec.crs, LON_LAT)


def _trace_bathymetry_coast(window: BathymetryWindow, land: shapely.Geometry, spec: GridSpec) -> Coast:
    """Rasterize the pixels with a positive depth, minus `land`."""
    if land.is_empty and window.is_aligned_with_grid():
        water = window.sample_cell_centres() > 0
        return Coast(water, build_open_edge_mask(water))
    return _trace_polygon_coast(window.polygonize_water(), land, spec)


def _trace_polygon_coast(water_area: shapely.Geometry, land: shapely.Geometry, spec: GridSpec) -> Coast:
    """Rasterize `water_area` minus `land`."""
    polygons = extract_polygons(spec.to_cell_coordinates(water_area))
    if not land.is_empty:
        land_in_cells = shapely.union_all(extract_polygons(spec.to_cell_coordinates(land)))
        polygons = extract_polygons(shapely.difference(polygons, land_in_cells))
    return trace_coast(polygons, spec.shape)


def _rasterize_all_touched(geometry: shapely.Geometry, spec: GridSpec) -> np.ndarray:
    """Flag every cell that `geometry`, in metres, touches."""
    if geometry.is_empty:
        return np.zeros(spec.shape, bool)
    return rasterize([spec.to_cell_coordinates(geometry)], spec.shape, all_touched=True, dtype="uint8").view(bool)


def _check_bathymetry(window: BathymetryWindow, seabed: np.ndarray, water: np.ndarray, log: ValidationLog) -> None:
    """Log how the bathymetry was interpreted, and raise `InputError` if no water cell has a depth."""
    path = window.raster.path
    if np.isnan(seabed).all():
        raise InputError(
            f"{path} has no depths in the water polygons. Check grid.bathymetry_is, and that the values are measured "
            "from the water's surface."
        )
    convention = "elevation (water is negative)" if window.is_elevation else "depth (water is positive)"
    message = f"Read as {convention}; the deepest cell is {np.nanmax(seabed):,.1f} m."
    log.add_note(NoteKind.BATHYMETRY, path.name, message)
    unsurveyed_count = np.count_nonzero(water & np.isnan(seabed))
    if unsurveyed_count:
        message = f"{unsurveyed_count:,} water cells have no depth, and may be any depth."
        log.add_note(NoteKind.UNSURVEYED_WATER, path.name, message)
