"""Building a grid from bathymetry rasters and polygons."""

import json
import zipfile

import numpy as np
import pyogrio
import pytest
import shapely
import xarray as xr
from affine import Affine
from pyproj import Transformer
from sites import NORTH, WEST

from finpath.commands.inspect_spatial import describe_spatial_file
from finpath.errors import InputError
from finpath.spaceuse.areas import rasterize_zones
from finpath.study.store import read_zones, write_study


def make_random_depths(row_count=12, col_count=15):
    depths = np.random.default_rng(0).uniform(5, 80, (row_count, col_count)).astype(np.float32)
    depths[3:5, 4:7] = np.nan
    return depths


def compute_plane_depth(x, y):
    return 100 + 0.004 * (x - WEST) + 0.002 * (NORTH - y)


def sample_plane(crs, pixel, shape=(60, 60)):
    """Sample the plane in any coordinate system. Return the depths, the transform and both axes."""
    x, y = Transformer.from_crs(32629, crs, always_xy=True).transform(WEST, NORTH)
    east, north = np.meshgrid(x + (np.arange(shape[1]) + 0.5) * pixel, y - (np.arange(shape[0]) + 0.5) * pixel)
    depths = compute_plane_depth(*Transformer.from_crs(crs, 32629, always_xy=True).transform(east, north))
    return depths, Affine(pixel, 0, x, 0, -pixel, y), east[0], north[:, 0]


def assert_matches_plane(grid):
    cells = np.flatnonzero(grid.compute_distances_m(np.flatnonzero(grid.open_boundary)) > 3 * grid.cell_size)
    cells = cells[grid.water.ravel()[cells]]
    assert len(cells) > 50
    x, y = Transformer.from_crs(grid.crs, 32629, always_xy=True).transform(*grid.centres(cells))
    np.testing.assert_allclose(grid.seabed.ravel()[cells], compute_plane_depth(x, y), atol=0.05)
    depth_ranges = (grid.seabed_quantiles[-1] - grid.seabed_quantiles[0]).ravel()[cells]
    np.testing.assert_allclose(depth_ranges, 0.006 * grid.cell_size, rtol=0.1)


@pytest.mark.parametrize("south_up", [False, True])
@pytest.mark.parametrize("sign", [1, -1])
def test_projected_square_raster_keeps_its_grid_and_values(study_files, south_up, sign):
    depths = make_random_depths()
    transform = (
        Affine(100, 0, WEST + 0.3, 0, 100, NORTH - 1200) if south_up else Affine(100, 0, WEST + 0.3, 0, -100, NORTH)
    )
    study_files.write_raster(sign * (depths[::-1] if south_up else depths), transform=transform)
    grid = study_files.build_grid()
    assert (grid.crs, grid.west, grid.north, grid.cell_size) == ("EPSG:32629", WEST + 0.3, NORTH, 100)
    np.testing.assert_array_equal(grid.seabed, depths)
    np.testing.assert_array_equal(grid.seabed_quantiles[2], depths)


def test_bounds_crop_raster_along_its_pixel_edges(study_files):
    study_files.write_raster(make_random_depths())
    grid = study_files.build_grid(bounds=[WEST + 230, NORTH - 880, WEST + 970, NORTH - 110])
    np.testing.assert_array_equal(grid.seabed, make_random_depths()[1:9, 2:10])


@pytest.mark.parametrize("cell_size", [40, 130, 200, 500])
def test_cell_size_preserves_origin_and_depths(study_files, cell_size):
    study_files.write_raster(sample_plane(32629, 100, (100, 100))[0])
    grid = study_files.build_grid(cell_size=cell_size)
    assert (grid.west, grid.north, grid.shape[0]) == (WEST, NORTH, np.ceil(10_000 / cell_size))
    assert_matches_plane(grid)


def test_quantiles_match_finer_source_raster(study_files):
    fine = np.random.default_rng(1).gamma(3, 10, (60, 80))
    study_files.write_raster(fine, pixel=5)
    grid = study_files.build_grid(cell_size=100)
    blocks = fine.reshape(3, 20, 4, 20).swapaxes(1, 2).reshape(3, 4, -1)
    np.testing.assert_allclose(grid.seabed, blocks.mean(axis=2), rtol=1e-4)
    np.testing.assert_allclose(grid.seabed_quantiles[1:4], np.quantile(blocks, [0.25, 0.5, 0.75], axis=2), rtol=0.01)
    assert (grid.seabed_quantiles[0] <= blocks.min(axis=2)).all() and (
        grid.seabed_quantiles[4] >= blocks.max(axis=2)
    ).all()


@pytest.mark.parametrize("x_slope, y_slope", [(3, 0), (3, 1), (2, 3)])
def test_quantiles_from_slope_match_a_plane(study_files, x_slope, y_slope):
    study_files.write_raster(50 + x_slope * np.arange(5) + y_slope * np.arange(5)[:, None])
    offsets = np.linspace(-0.5, 0.5, 401)
    plane = 50 + x_slope * (2 + offsets) + y_slope * (2 + offsets[:, None])
    np.testing.assert_allclose(
        study_files.build_grid().seabed_quantiles[:, 2, 2], np.quantile(plane, np.linspace(0, 1, 5)), atol=0.01
    )


@pytest.mark.parametrize(
    "crs, pixel", [("EPSG:4326", 0.001), ("EPSG:3857", 150), ("+proj=utm +zone=29 +datum=WGS84 +units=us-ft", 300)]
)
def test_other_coordinate_systems_are_reprojected_to_metres(study_files, crs, pixel):
    depths, transform, _, _ = sample_plane(crs, pixel)
    study_files.write_raster(-depths, crs=crs, transform=transform)
    grid = study_files.build_grid(cell_size=100)
    assert grid.crs == "EPSG:32629"
    assert_matches_plane(grid)


@pytest.mark.parametrize("lon_offset, order", [(0, ("lat", "lon")), (360, ("lon", "lat"))])
def test_netcdf_is_read_in_either_longitude_range_and_axis_order(study_files, lon_offset, order):
    depths, _, lon, lat = sample_plane(4326, 0.001)
    elevation = xr.DataArray(-depths[::-1], coords={"lat": lat[::-1], "lon": lon + lon_offset}).transpose(*order)
    xr.Dataset({"error": elevation * 0, "elevation": elevation}).to_netcdf(study_files.directory / "gebco.nc")
    study_files.inputs["bathymetry"] = "gebco.nc"
    assert_matches_plane(study_files.build_grid(cell_size=100))
    assert (
        describe_spatial_file(study_files.directory / "gebco.nc").items()
        >= {"format": "NetCDF", "kind": "raster", "records": 3600}.items()
    )


@pytest.mark.parametrize("west, lon", [(0, 0.0), (-180, 180.0)])
def test_global_raster_is_read_across_its_longitude_seam(study_files, west, lon):
    centres = west + (np.arange(720) + 0.5) / 2
    study_files.write_raster(
        np.tile(-500 - 100 * np.sin(np.radians(centres - lon)), (360, 1)),
        crs=4326,
        transform=Affine(0.5, 0, west, 0, -0.5, 90),
    )
    study_files.write_table(
        "receivers", "receiver start end lon lat", [("A", 0, 999, lon - 0.01, 10), ("B", 0, 999, 0.01 - lon, 10)]
    )
    study_files.write_detections((1, "A"), (90, "B"))
    grid = study_files.build_grid(cell_size=1000)
    assert grid.water.all() and max(grid.shape) < 40 and np.isinf(grid.compute_distances_m(0)).sum() == 0
    cell_lon, _ = grid.to_lon_lat(*grid.centres(np.arange(grid.water.size)))
    np.testing.assert_allclose(grid.seabed.ravel(), 500 + 100 * np.sin(np.radians(cell_lon - lon)), atol=0.01)


def test_sign_convention_is_inferred_at_receivers_or_rejected(study_files):
    values = np.tile(np.where(np.arange(10) < 3, -20.0, 35.0), (10, 1))
    study_files.write_raster(values)
    study_files.write_receivers(A=(50, 50), B=(150, 550))
    assert np.nanmax(study_files.build_grid().seabed) == 20
    study_files.write_receivers(A=(850, 50), B=(750, 550))
    assert np.nanmax(study_files.build_grid().seabed) == 35
    study_files.write_receivers(A=(50, 50), B=(750, 550))
    with pytest.raises(InputError, match=r"unclear.*grid\.bathymetry_is"):
        study_files.build_grid()
    assert study_files.build_grid(bathymetry_is="elevation").water.sum() == 30


def test_receivers_on_raster_land_do_not_invert_the_sign(study_files):
    study_files.write_raster(np.tile(np.where(np.arange(20) < 10, -20.0, 35.0), (20, 1)))
    study_files.write_polygons("water", shapely.box(0, 0, 1000, 2000), shapely.box(1000, 540, 2000, 560))
    study_files.write_receivers(A=(1450, 550), B=(1850, 550))
    assert np.nanmax(study_files.build_grid().seabed) == 20


def test_variable_named_elevation_is_never_read_as_depth(study_files):
    depths, _, lon, lat = sample_plane(4326, 0.001)
    xr.DataArray(depths, coords={"lat": lat, "lon": lon}, name="elevation").to_netcdf(study_files.directory / "lake.nc")
    study_files.inputs["bathymetry"] = "lake.nc"
    with pytest.raises(InputError, match="unclear"):
        study_files.build_grid()


def test_open_boundary_is_grid_edge_and_no_data_outside_land_polygons(study_files):
    values = np.full((9, 9), 20.0)
    values[2, 2] = np.nan
    values[6, 6] = np.nan
    values[2, 6] = 0
    study_files.write_raster(values)
    study_files.write_polygons("land", shapely.box(600, 600, 700, 700))
    interior_boundary = np.argwhere(study_files.build_grid().open_boundary[1:-1, 1:-1]) + 1
    assert interior_boundary.tolist() == [[1, 2], [2, 1], [2, 3], [3, 2]]
    assert study_files.build_grid().open_boundary[0].all()


def test_closed_lake_has_no_open_boundary_and_unsurveyed_water_has_no_depth(study_files):
    study_files.write_raster(np.full((10, 10), 20.0))
    study_files.write_polygons("water", shapely.box(0, 0, 1000, 1000) | shapely.box(900, 400, 2000, 420))
    grid = study_files.build_grid(bounds=[WEST - 100, NORTH - 1100, WEST + 2100, NORTH + 100])
    assert not grid.open_boundary.any() and grid.water.sum() == 110
    assert grid.seabed[5, 5] == 20 and 0 < grid.seabed[5, 11] < 20 and np.isnan(grid.seabed[5, 18])


def test_zipped_shapefile_in_degrees_defines_water_without_bathymetry(study_files):
    lake = shapely.Point(-9, 55.9).buffer(0.02)
    pyogrio.raw.write(
        study_files.directory / "lake.shp",
        np.array([lake.wkb], object),
        [],
        [],
        geometry_type="Polygon",
        crs="EPSG:4326",
    )
    with zipfile.ZipFile(study_files.directory / "lake.zip", "w") as archive:
        for part in list(study_files.directory.glob("lake.[sdp]*")):
            archive.write(part, f"export/{part.name}")
    study_files.inputs["water"] = "lake.zip"
    study_files.write_table("receivers", "receiver start end lon lat", [("A", 0, 99, -9, 55.9)])
    study_files.write_detections((1, "A"))
    grid = study_files.build_grid(cell_size=25)
    assert grid.seabed is None
    assert grid.water.sum() * 25**2 == pytest.approx(np.pi * 2226 * 1251, rel=0.03)
    assert json.loads(json.dumps(describe_spatial_file(study_files.directory / "lake.zip")))["records"] == 1
    assert describe_spatial_file(study_files.directory / "receivers.csv") is None


def test_zones_and_habitat_are_projected_onto_the_grid(open_water):
    open_water.write_detections((0, "A"))
    boxes = [shapely.box(0, 0, 500, 500), shapely.box(1000, 0, 1500, 500), shapely.box(9000, 0, 9100, 100)]
    open_water.write_polygons("zones", *boxes, names=["closed", "closed", "far"])
    open_water.write_raster([[7, 3, np.nan]], pixel=2000, kind="habitat")
    study = open_water.build_study()
    assert study.zones.names == ("closed", "far") and study.zones.geometries[0].area == 500_000
    assert list(open_water.get_notes(study, "zone off the grid")) == ["far"]
    assert study.habitat.names == ("3", "7") and study.habitat.classes[5, [0, 20, 40]].tolist() == [1, 0, -1]
    open_water.write_polygons(
        "habitat", shapely.box(0, 0, 200, 200), shapely.box(0, 0, 3000, 2000), names=["reef", "mud"]
    )
    habitat = open_water.build_study().habitat
    assert habitat.names == ("mud", "reef") and np.bincount(habitat.classes.ravel() + 1).tolist() == [600, 596, 4]


@pytest.mark.parametrize(
    "settings, message",
    [
        ({"cell_size": 0.01}, "the limit is 50,000,000"),
        ({"crs": "EPSG:3857"}, "far from true scale"),
        ({"crs": "nonsense"}, "not a coordinate system"),
        ({"bounds": [0, 0, 1000, 1000]}, "no values under the grid"),
        ({"bathymetry_is": "elevation"}, "has no water"),
    ],
)
def test_invalid_grid_settings_raise_descriptive_errors(study_files, settings, message):
    study_files.write_raster(make_random_depths())
    with pytest.raises(InputError, match=message):
        study_files.build_grid(**settings)


def test_errors_of_several_maps_are_reported_together(study_files):
    study_files.write_raster(make_random_depths(), crs=None)
    (study_files.directory / "lake.gpkg").write_text("not a map")
    study_files.inputs |= {"water": "lake.gpkg", "land": "absent.shp"}
    with pytest.raises(InputError, match=r"(?s)names no coordinate system.*could not be read.*no such file"):
        study_files.build_grid()


def test_zone_that_follows_the_shoreline_fully_covers_coastal_cells(open_water, tmp_path):
    open_water.write_detections((0, "A"))
    lake = shapely.Point(1000, 500).buffer(3000).difference(shapely.Point(2000, 1500).buffer(230))
    open_water.write_polygons("water", lake)
    open_water.write_polygons("zones", lake, names=["lake"])
    study = open_water.build_study()
    write_study(study, tmp_path / "study")
    cover = rasterize_zones(read_zones(tmp_path / "study"), study.site.grid).cover.toarray()
    np.testing.assert_allclose(cover[study.site.grid.water.ravel()], 1, atol=1e-3)
