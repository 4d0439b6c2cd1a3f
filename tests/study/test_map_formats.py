"""Grids from bathymetry and vector files in many formats and coordinate systems, against known results."""

import numpy as np
import pandas as pd
import pytest
from sites import requires_reference_data
from study.sample_studies import SAMPLES_DIRECTORY, build_sample_study

from finpath.config import load_config
from finpath.io.spatial.coordinates import LON_LAT, parse_crs, reproject_points
from finpath.io.spatial.raster_formats import open_raster
from finpath.study.build import build_study

pytestmark = requires_reference_data


def find_cell(grid, lon, lat):
    return grid.cells_at(*reproject_points(lon, lat, LON_LAT, parse_crs(grid.crs, "")))


@pytest.mark.parametrize(
    ("name", "depth", "position"),
    [
        ("bathymetry-unit-setting", 18.3, (-9, 38.4)),
        ("bathymetry-unit-band", 109.7, (-9, 38.4)),
        ("bag", 60, (-9, 38.4)),
        ("netcdf-km", 60, (-9, 38.4)),
        ("crs-guessed", 60, (3.2, 42.05)),
        ("netcdf-datum", 60, (3.2, 42.05)),
        ("netcdf-globe", 60, (179.999, -16.5)),
        ("web-mercator", 60, (100, 13)),
        ("degrees-minutes", 38, (-5.57727, 56.41276)),
        ("asc-without-prj", 56.4, (-5.57726, 56.41276)),
    ],
)
def test_first_receiver_has_expected_depth_and_position(name, depth, position):
    site = build_sample_study(name).site
    x, y = site.deployments.loc[0, ["x", "y"]]
    assert site.grid.seabed.flat[site.grid.cells_at(x, y)] == pytest.approx(depth, abs=0.05)
    assert site.grid.to_lon_lat(x, y) == pytest.approx(position, abs=1e-5)


@pytest.mark.parametrize("variant", ["", "_gebco-zip", "_nc-gebco-1d", "_xyz-erddap"])
def test_download_formats_of_one_bathymetry_give_same_depth(variant):
    config = load_config(SAMPLES_DIRECTORY / f"bathymetry-downloads/config{variant}.yaml")
    [source] = config.inputs.bathymetry
    site = build_study(config).site
    pixel_elevation = open_raster(source.path, source).sample_values([-5.577261], [56.41276], LON_LAT)[0]
    cell_depth = site.grid.seabed.flat[site.grid.cells_at(*site.deployments.loc[0, ["x", "y"]])]
    assert (-pixel_elevation, cell_depth) == pytest.approx((56.3, 56.3), abs=0.5)


def test_datum_web_mercator_and_antimeridian_are_handled():
    assert open_raster(SAMPLES_DIRECTORY / "netcdf-datum/b.nc").crs.datum.name == "European Datum 1950"
    assert build_sample_study("web-mercator").site.grid.crs == "EPSG:32647"
    assert np.all(build_sample_study("netcdf-globe").site.grid.water)


def test_kml_folders_and_mixed_land_and_water_layers_are_read():
    assert build_sample_study("kml-folders").zones.names == ("North", "East")
    shore = build_sample_study("land-and-water-in-one").shore
    assert shore.area == pytest.approx(5.8e6, rel=0.01)
    assert len(shore.interiors) == 1


@pytest.mark.parametrize(("name", "lon", "lat"), [("islands-in-lakes", -85.56, 45.66), ("land-cut-off", 8.35, 56.39)])
def test_land_is_not_classified_as_water(name, lon, lat):
    grid = build_sample_study(f"more/{name}").site.grid
    cell = find_cell(grid, lon, lat)
    assert cell >= 0
    assert not grid.water.flat[cell]


def test_wetlands_are_excluded_from_water():
    assert build_sample_study("more/osm-wetland").shore.area == pytest.approx(2.85e6, rel=0.02)


@pytest.mark.parametrize("variant", ["", ":points", ":table"])
def test_contours_and_soundings_are_interpolated(variant):
    grid = build_sample_study(f"more/lake-contours{variant}").site.grid
    depths = grid.seabed[grid.water]
    assert np.isfinite(depths).all()
    assert 0 < depths.min() < 1
    assert 5.5 < depths.max() <= 6.001
    if variant:
        soundings = pd.read_csv(SAMPLES_DIRECTORY / "more/lake-contours/soundings.csv").to_numpy()
    else:
        soundings = np.array([(10.01, 54.992, 2), (10.01, 54.993, 3), (10.032, 55, 4), (10.01, 55, 6)])
    lon, lat, expected_depths = soundings.T[:3]
    errors = np.abs(grid.seabed.flat[find_cell(grid, lon, lat)] - expected_depths)
    assert np.median(errors) < 0.3
