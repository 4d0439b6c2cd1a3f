"""Maps that are wrong, incomplete or absent."""

import numpy as np
import pytest
import shapely
from sites import NORTH, WEST

from finpath.errors import InputError
from finpath.io.spatial.coordinates import LON_LAT
from finpath.io.spatial.shoreline import load_global_land


def is_water(grid, x, y):
    cell = grid.cells_at(WEST + x, NORTH - y)
    return cell >= 0 and grid.water.flat[cell]


@pytest.fixture
def two_receivers(study_files):
    study_files.write_receivers(A=(1000, 1000), B=(2000, 1000))
    study_files.write_detections((0, "A"), (2, "A"), (60, "B"), (62, "B"))
    return study_files


def test_land_polygons_given_as_water_are_rejected(two_receivers):
    two_receivers.write_polygons("water", shapely.box(0, 0, 3000, 2000).difference(shapely.box(500, 700, 2500, 1300)))
    with pytest.raises(InputError, match=r"^2 of the 2 receivers .* dry land.*inputs.land") as error:
        two_receivers.build_study()
    assert "mobility" not in str(error.value)


def test_area_beyond_clipped_land_file_is_not_water(two_receivers):
    coast = shapely.Polygon([(0, 0), (3000, 0), (3000, 2500), (2400, 600), (1500, 800), (0, 400)])
    two_receivers.write_polygons("land", coast)
    study = two_receivers.build_study()
    grid = study.site.grid
    assert not (is_water(grid, 1500, -500) or is_water(grid, 4000, 1000)) and is_water(grid, 1500, 5000)
    assert grid.open_boundary.flat[grid.cells_at(WEST + 20, NORTH - 2000)] and two_receivers.get_notes(
        study, "land cut off"
    )
    two_receivers.write_polygons("land", shapely.Point(1500, 300).buffer(200))
    assert is_water(two_receivers.build_study().site.grid, 1500, -500)


def test_lake_elevations_are_not_read_as_depths(two_receivers):
    x, y = np.meshgrid(np.linspace(-1, 1, 30), np.linspace(-1, 1, 20))
    relative_heights = 30 * (x**2 + y**2) - 20
    two_receivers.write_raster(400 + relative_heights)
    with pytest.raises(InputError, match=r"heights of a lake.*grid.water_level"):
        two_receivers.build_study()
    grid = two_receivers.build_study(grid={"water_level": 400}).site.grid
    assert np.array_equal(grid.water, relative_heights < 0) and np.nanmax(grid.seabed) == pytest.approx(20, abs=0.2)
    assert two_receivers.build_study(grid={"bathymetry_is": "depth"}).site.grid.water.all()
    two_receivers.write_raster(400 - relative_heights)  # a basin far out at sea
    assert two_receivers.build_study().site.grid.water.all()


def test_depths_far_below_the_seabed_suggest_feet(open_water):
    open_water.write_table("depths", "time depth", [(minute, 100 + minute % 30) for minute in range(0, 100, 2)])
    with pytest.raises(InputError, match=r"probably feet.*depth_unit: ft"):
        open_water.build_study()
    for unit, note_count in (("ft", 0), ("m", 1)):
        open_water.inputs["depths"] = {"path": "depths.csv", "depth_unit": unit}
        assert len(open_water.get_notes(open_water.build_study(), "below the seabed")) == note_count


def test_inapplicable_input_option_is_rejected(two_receivers):
    two_receivers.write_raster(np.full((20, 30), 40.0))
    two_receivers.inputs["bathymetry"] = {"path": "bathymetry.tif", "timezone": "UTC"}
    with pytest.raises(InputError, match="`timezone` cannot apply to bathymetry"):
        two_receivers.build_study()


def test_coarse_cells_are_reported_in_notes(two_receivers):
    two_receivers.write_raster(np.full((20, 30), 40.0))
    assert (
        "as long as 150 m"
        in two_receivers.get_notes(two_receivers.build_study(movement={"mobility": 60}), "mobility under a cell")[
            "grid"
        ]
    )
    two_receivers.write_polygons("water", shapely.box(0, 0, 3000, 2000))
    del two_receivers.inputs["bathymetry"]
    wide_grid = {"crs": "EPSG:32629", "bounds": [WEST, NORTH - 1.2e5, WEST + 1.2e5, NORTH]}
    assert (
        "rather than"
        in two_receivers.get_notes(two_receivers.build_study(grid=wide_grid, algorithms=["coa"]), "cell size grew")[
            "grid"
        ]
    )


@pytest.mark.parametrize("width", [30, "name"])
def test_river_lines_require_a_width(two_receivers, width):
    river = shapely.LineString([(500, 1000), (1200, 1000), (1500, 400), (1800, 1000), (2500, 1000)])
    two_receivers.write_polygons("water", river, names=[30])
    with pytest.raises(InputError, match="width: 30"):
        two_receivers.build_study()
    two_receivers.inputs["water"]["width"] = width
    study = two_receivers.build_study()
    assert study.shore.area == pytest.approx(30 * river.length, rel=0.02) and study.dropped.empty
    assert is_water(study.site.grid, 1500, 400) and not is_water(study.site.grid, 1500, 1000)


@pytest.mark.parametrize(
    ("lon", "lat", "is_land"),
    [(-82.4, 44.8, False), (-82.3, 45.75, True), (2.35, 48.85, True), (180.02, -16.83, True), (180.3, -16.9, False)],
)
def test_world_shoreline_handles_lakes_islands_and_the_antimeridian(lon, lat, is_land):
    """The points are Lake Huron, Manitoulin Island in it, Paris, Taveuni, and the sea beside Taveuni."""
    assert (
        load_global_land((lon - 0.5, lat - 0.5, lon + 0.5, lat + 0.5), LON_LAT).contains(shapely.Point(lon, lat))
        == is_land
    )


def test_river_receivers_are_connected_by_assumed_water_without_a_map(study_files):
    positions = {"sea1": (-2.03, 57.145), "sea2": (-2.04, 57.16), "sea3": (-2.03, 57.13), "river": (-2.15, 57.115)}
    study_files.write_table(
        "receivers", "receiver start end lon lat", [(name, -9, 9999, *lon_lat) for name, lon_lat in positions.items()]
    )
    study_files.write_detections(
        *[(300 * index + delay, name) for index, name in enumerate(positions) for delay in (0, 2)]
    )
    study = study_files.build_study(grid={"cell_size": 200})
    grid = study.site.grid
    assert study.dropped.empty and "2 of its 8" in study_files.get_notes(study, "in assumed water")["fish"]
    lon = grid.to_lon_lat(*grid.centres(np.flatnonzero(grid.water & ~grid.assumed_water)))[0]
    assert 10 < grid.assumed_water.sum() < 60 and np.mean(lon < -2.14) < 0.01
    study_files.write_detections((0, "river"), (2, "river"))
    with pytest.raises(InputError, match=r"lacks rivers.*inputs.water"):
        study_files.build_study(algorithms=["coa"])
