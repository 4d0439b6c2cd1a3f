"""Water from the world shoreline, polygons, contours and soundings. Land must never become water."""

import numpy as np
import pytest
import shapely
from sites import NORTH, WEST

from finpath.config.study import GridSettings
from finpath.errors import InputError
from finpath.grid.assumed_water import SHORELINE_ERROR_M
from finpath.grid.builder import build_grid
from finpath.grid.grid_spec import build_grid_spec
from finpath.grid.spatial_inputs import SpatialInputs
from finpath.io.spatial.coordinates import LON_LAT, parse_crs, reproject_geometry, reproject_points, wrap_longitude
from finpath.io.spatial.shoreline import _load_gshhg, load_global_land
from finpath.io.spatial.vector_layers import VectorLayer
from finpath.io.validation_log import ValidationLog

LOCATION_COUNT = 8
NO_POINTS = np.empty(0), np.empty(0)


def classify_cells_directly(spec):
    """Return each cell's distance from the shoreline in metres, and whether its centre is land.

    This uses the shoreline's edges and nesting levels with no clipping or overlay: the innermost polygon decides.
    """
    rows, cols = np.indices(spec.shape).reshape(2, -1)
    half_cell = spec.cell_size / 2
    x = spec.west + (2 * cols + 1) * half_cell
    y = spec.north - (2 * rows + 1) * half_cell
    lon, lat = reproject_points(x, y, spec.crs, LON_LAT)
    lon = wrap_longitude(lon, lon[0])
    index, vertices = _load_gshhg()
    levels = np.zeros(len(lon), int)
    shore_segments = []
    for lon_offset in (-360, 0, 360):
        centres = np.column_stack([lon + lon_offset, lat])
        west, south = centres.min(axis=0) - 0.1
        east, north = centres.max(axis=0) + 0.1
        nearby = index.query(f"east >= {west} and west <= {east} and north >= {south} and south <= {north}")
        for first, count, level in nearby[["first", "count", "level"]].to_numpy():
            ring = vertices[first : first + count].astype(float)
            is_inside = shapely.contains_xy(shapely.Polygon(ring), centres)
            levels = np.maximum(levels, np.where(is_inside, level, 0))
            low = np.fmin(ring[:-1], ring[1:])
            high = np.fmax(ring[:-1], ring[1:])
            edges = np.flatnonzero(((high >= (west, south)) & (low <= (east, north))).all(axis=1))
            shore_segments += list(shapely.linestrings(np.stack([ring[edges], ring[edges + 1]], axis=1)))
    cells = shapely.box(x - half_cell, y - half_cell, x + half_cell, y + half_cell)
    tree = shapely.STRtree(reproject_geometry(np.array(shore_segments), LON_LAT, spec.crs))
    _, distances_m = tree.query_nearest(cells, return_distance=True, all_matches=False)
    return distances_m, levels % 2 == 1


def sample_grid_spec(rng, level):
    """Sample a grid surveyed_depth a random shoreline polygon of this nesting level."""
    index, vertices = _load_gshhg()
    polygons = index[index["level"] == level]
    weights = polygons["count"] ** 0.5
    polygon = polygons.iloc[rng.choice(len(polygons), p=weights / weights.sum())]
    lon, lat = vertices[int(polygon["first"] + rng.integers(polygon["count"]))]
    crs = parse_crs(f"+proj=laea +lon_0={lon} +lat_0={lat} +datum=WGS84", "test")
    half_width = rng.choice([3000, 8000, 20_000])
    x, y = rng.uniform(-half_width / 2, half_width / 2, 2)
    return build_grid_spec(crs, (x - half_width, y - half_width, x + half_width, y + half_width), half_width / 15)


def compare_with_shoreline(inputs, spec, tolerance_m):
    """Return the grid's water mask, and the expected land and water among cells over `tolerance_m` from the shore."""
    distances_m, is_land = classify_cells_directly(spec)
    grid, _ = build_grid(spec, inputs, GridSettings(), NO_POINTS, ValidationLog())
    return grid.water.ravel(), is_land & (distances_m > tolerance_m), ~is_land & (distances_m > tolerance_m)


@pytest.mark.parametrize("level", [1, 2, 3, 5])
def test_grid_matches_world_shoreline_at_random_locations(level):
    rng = np.random.default_rng(level)
    no_maps = SpatialInputs(None, [], [], None)
    comparisons = [compare_with_shoreline(no_maps, sample_grid_spec(rng, level), 0.1) for _ in range(LOCATION_COUNT)]
    water, expected_land, expected_water = np.hstack(comparisons)
    assert water[expected_water].all()
    assert not water[expected_land].any()
    assert min(expected_land.sum(), expected_water.sum()) > 500


def test_land_file_clipped_to_any_shape_turns_no_land_into_water(tmp_path):
    rng = np.random.default_rng(0)
    comparisons = []
    for _ in range(LOCATION_COUNT):
        spec = sample_grid_spec(rng, 1)
        box = shapely.box(*spec.bounds)
        window = shapely.affinity.rotate(shapely.affinity.scale(box, *rng.uniform(0.3, 0.7, 2)), rng.uniform(0, 90))
        land = load_global_land(spec.bounds, spec.crs).intersection(window)
        layer = VectorLayer(tmp_path, "GPKG", spec.crs, np.array([land]), {}, 0)
        comparisons.append(compare_with_shoreline(SpatialInputs(None, [], [layer], None), spec, SHORELINE_ERROR_M))
    water, expected_land, expected_water = np.hstack(comparisons)
    assert not water[expected_land].any()
    assert expected_land.sum() > 500
    assert water[expected_water].mean() > 0.5


def test_land_file_far_from_inland_receivers_is_rejected(study_files):
    study_files.write_table(
        "receivers", "receiver start end lon lat", [("A", -9, 99, -8.0, 53.2), ("B", -9, 99, -8.01, 53.2)]
    )
    study_files.write_detections((0, "A"), (30, "B"))
    study_files.write_polygons("land", shapely.box(0, 0, 99, 99))
    with pytest.raises(InputError, match=r"far inland.*inputs.water"):
        study_files.build_study()


@pytest.mark.parametrize("map_type", ["raster", "soundings", "habitat raster", "habitat", "zones", "water"])
def test_map_without_datum_is_rejected(study_files, map_type):
    study_files.write_receivers(A=(500, 500))
    study_files.write_detections((0, "A"))
    study_files.write_raster(np.full((20, 20), 40))
    kind = {"raster": "bathymetry", "soundings": "bathymetry"}.get(map_type, map_type.split()[0])
    if map_type in ("raster", "habitat raster"):
        study_files.write_raster(np.arange(400).reshape(20, 20) + 5, kind=kind)
        study_files.inputs[kind] = {"path": study_files.inputs[kind]}
    elif map_type == "soundings":
        study_files.write_polygons("water", shapely.box(0, 0, 1000, 1000))
        study_files.write_table(
            kind, "x y z", [(x, y, -5 - x / 100) for x, y in np.random.default_rng(0).uniform(9, 990, (50, 2))]
        )
    else:
        study_files.write_polygons(kind, shapely.box(0, 0, 1000, 1000))
    study_files.inputs[kind]["crs"] = "+proj=utm +zone=29 +ellps=intl"
    with pytest.raises(InputError, match=rf"{kind}\.\w+ has the datum 'Unknown.*`crs`"):
        study_files.build_study()
    study_files.inputs[kind]["crs"] = "EPSG:23029"
    assert study_files.build_study().site.grid.water.any()


def test_keep_option_selects_features(study_files):
    study_files.write_receivers(A=(500, 500))
    study_files.write_detections((0, "A"))
    study_files.write_polygons(
        "water", shapely.box(0, 0, 1000, 1000), shapely.box(1000, 0, 3000, 1000), names=["Marsh", "East"]
    )
    assert study_files.build_study().shore.area == pytest.approx(3e6)
    study_files.inputs["water"]["keep"] = {"NAME": "marsh"}
    assert study_files.build_study().shore.area == pytest.approx(1e6)
    study_files.inputs["water"]["keep"] = {"name": "West"}
    with pytest.raises(InputError, match="East, Marsh"):
        study_files.build_study()


def test_contours_reproduce_a_conical_basin_and_its_shoreline(study_files):
    study_files.write_receivers(A=(2000, 2000))
    study_files.write_detections((0, "A"))
    depths_ft = range(0, 100, 10)
    study_files.write_polygons(
        "bathymetry",
        *(shapely.Point(2000, 2000).buffer(1000 - 10 * depth).boundary for depth in depths_ft),
        names=depths_ft,
    )
    with pytest.raises(InputError, match="Set `name` to one of: name"):
        study_files.build_study()
    study_files.inputs["bathymetry"] |= {"name": "name", "depth_unit": "ft"}
    grid = study_files.build_study().site.grid
    x, y = grid.centres(np.arange(grid.water.size))
    radius = np.hypot(x - WEST - 2000, y - NORTH + 2000)
    is_on_slope = (radius > 150) & (radius < 950)
    np.testing.assert_allclose(grid.seabed.ravel()[is_on_slope], (1000 - radius[is_on_slope]) * 0.03048, atol=0.2)
    assert not grid.water.ravel()[radius > 1000 + grid.cell_size].any() and not grid.open_boundary.any()


def test_soundings_of_one_bay_are_not_extrapolated(study_files):
    study_files.write_receivers(A=(500, 500))
    study_files.write_detections((0, "A"))
    study_files.write_polygons("water", shapely.box(0, 0, 6000, 1000))
    positions = np.random.default_rng(0).uniform(50, 950, (80, 2))
    study_files.write_table("bathymetry", "x y z", [(x, y, -5 - x / 100) for x, y in positions])
    grid = study_files.build_study().site.grid
    surveyed_depth, distant_depth = grid.seabed.flat[
        grid.cells_at(WEST + np.array([510, 5000]), NORTH - np.array([510, 510]))
    ]
    assert surveyed_depth == pytest.approx(10.1, abs=0.3) and np.isnan(distant_depth)
    study_files.write_table("bathymetry", "x y z", [(x, y, 395 - x / 100) for x, y in positions])
    with pytest.raises(InputError, match="water_level"):
        study_files.build_study()
    assert np.nanmax(study_files.build_study(grid={"water_level": 400}).site.grid.seabed) == pytest.approx(
        14.3, abs=0.5
    )
    del study_files.inputs["water"]
    with pytest.raises(InputError, match="where the water ends"):
        study_files.build_study(grid={"water_level": 400})
