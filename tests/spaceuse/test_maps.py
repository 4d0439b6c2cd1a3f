"""Smoothing, bandwidths, home ranges, periods and path lines."""

from dataclasses import replace
from datetime import timedelta

import numpy as np
import pandas as pd
import pyogrio
import pytest
import shapely
from pydantic import ValidationError
from scipy.linalg import expm
from scipy.ndimage import gaussian_filter
from sites import NORTH, START, STEP, WEST, make_animal, make_grid, make_site, parse_ascii_seabed
from spaceuse.position_summaries import make_summary

from finpath.algorithms.containers.coa import compute_centres_of_activity
from finpath.config import Config
from finpath.config.spaceuse import SpaceUse
from finpath.errors import InputError
from finpath.grid.connectivity import build_open_edge_mask
from finpath.results.estimate import Paths
from finpath.results.geopackage import write_geopackage
from finpath.spaceuse.bandwidth import select_bandwidth
from finpath.spaceuse.home_ranges import compute_home_ranges
from finpath.spaceuse.local_time import Calendar
from finpath.spaceuse.path_lines import build_path_lines
from finpath.spaceuse.periods import iter_calendar_periods
from finpath.spaceuse.position_summary import summarize_centres
from finpath.spaceuse.smoothing import smooth_map

CROSS_VALIDATED = Config(space_use={"bandwidth": "cross-validated"})


def make_impulse(grid, row, column):
    values = np.zeros(grid.shape)
    values[row, column] = 1
    return values


@pytest.mark.parametrize("bandwidth", [0, 10, 100, 1200])
def test_open_water_standard_deviation_equals_bandwidth(bandwidth):
    grid = make_grid(np.full((201, 201), 50))
    smoothed = smooth_map(make_impulse(grid, 100, 100), grid, bandwidth)
    for axis in (0, 1):
        assert np.sqrt(smoothed.sum(axis=axis) @ (100.0 * np.arange(-100, 101)) ** 2) == pytest.approx(bandwidth, 1e-5)


def test_smoothing_among_islands_matches_matrix_exponential():
    rng = np.random.default_rng(0)
    grid = make_grid(np.where(rng.random((10, 12)) < 0.3, np.nan, 50))
    water_cells = np.argwhere(grid.water)
    adjacency = np.abs(water_cells[:, None] - water_cells).sum(axis=2) == 1
    values = rng.random(grid.shape) ** 8
    expected = expm(2.5**2 / 2 * (adjacency - np.diag(adjacency.sum(axis=1)))) @ values[grid.water]
    np.testing.assert_allclose(smooth_map(values, grid, 250)[grid.water], expected, atol=1e-9)
    np.testing.assert_allclose(smooth_map(np.ones(grid.shape), grid, 700), np.where(grid.water, 1, np.nan))


@pytest.mark.parametrize(("land_fraction", "max_error"), [(0, 0.004), (0.35, 0.025)])
@pytest.mark.parametrize("sd_cells", [16, 70])
def test_quadtree_smoothing_approximates_smoothing_on_cells(land_fraction, max_error, sd_cells):
    rng = np.random.default_rng(sd_cells)
    heights = gaussian_filter(rng.standard_normal((200, 200)), 8)
    grid = make_grid(np.where(heights < np.quantile(heights, land_fraction), np.nan, 50))
    values = make_impulse(grid, *np.unravel_index(heights.argmax(), grid.shape))
    # Variances add, and a bandwidth of under 16 cells merges no cells.
    expected = values
    for _ in range(25):
        expected = smooth_map(expected, grid, 100 * sd_cells / 5)
    assert 0 < np.nansum(np.abs(smooth_map(values, grid, 100 * sd_cells) - expected)) / 2 < max_error
    np.testing.assert_allclose(smooth_map(np.ones(grid.shape), grid, 100 * sd_cells), np.where(grid.water, 1, np.nan))


@pytest.mark.parametrize("bandwidth", [500, 7000])
def test_smoothing_does_not_cross_land_thinner_than_cell(bandwidth):
    grid = make_grid(np.full((8, 8), 50))
    grid = replace(grid, open_edge_mask=build_open_edge_mask(grid.water, np.tile(np.arange(7) != 3, (8, 1))))
    smoothed = smooth_map(make_impulse(grid, 4, 3), grid, bandwidth)
    assert smoothed[:, :4].sum() == pytest.approx(1)
    assert not smoothed[:, 4:].any()


def sample_normal_positions(cell_size, count=400, sd=600.0, repeats=1):
    grid = make_grid(np.full((6000 // cell_size,) * 2, 50), cell_size)
    x, y = (3000 + sd * np.random.default_rng(1).standard_normal((2, count))).repeat(repeats, axis=1)
    return grid, make_summary(grid.cells_at(WEST + x, NORTH - y), grid, np.timedelta64(86400 // repeats, "s"))


@pytest.mark.parametrize("cell_size", [50, 150])
def test_bandwidth_does_not_depend_on_cell_size(cell_size):
    grid, summary = sample_normal_positions(cell_size)
    expected = 600 * 400 ** (-1 / 6)
    high_mobility = Config(movement={"mobility": 5000})
    assert select_bandwidth(summary, grid, high_mobility) == (pytest.approx(expected, 0.08), "rule")
    assert select_bandwidth(summary, grid, Config(movement={"mobility": 200})) == (50, "rule")
    assert select_bandwidth(summary, grid, CROSS_VALIDATED) == (pytest.approx(expected, 0.45), "cross-validated")


def test_cross_validation_is_robust_to_positions_repeated_all_day():
    grid, summary = sample_normal_positions(100, repeats=24)
    assert select_bandwidth(summary, grid, CROSS_VALIDATED).metres > 140


def test_single_day_falls_back_to_rule_and_bandwidth_wider_than_grid_is_rejected():
    grid = make_grid(parse_ascii_seabed("...."))
    assert select_bandwidth(make_summary([0, 1, 2], grid), grid, CROSS_VALIDATED).method == "rule"
    with pytest.raises(InputError, match="400 m across"):
        select_bandwidth(make_summary([0], grid), grid, Config(space_use={"bandwidth": 1e9}))


@pytest.mark.parametrize("method", ["rule", "cross-validated"])
def test_repeated_centres_get_bandwidth_of_half_detection_range(method):
    site = make_site(make_grid(np.full((9, 9), 50)), [(4, 4)])
    animal = make_animal([(60 * index, 0) for index in range(8)])
    summary = summarize_centres(compute_centres_of_activity(site, animal, timedelta(hours=2)), site, animal)
    config = Config(detection={"range": 300}, space_use={"bandwidth": method})
    assert select_bandwidth(summary, site.grid, config) == (150, method)


@pytest.mark.parametrize("middle_cell", ["#", "."])
def test_centre_on_land_or_in_isolated_water_moves_to_accessible_water(middle_cell):
    grid = make_grid(parse_ascii_seabed(".......", ".#####.", f".##{middle_cell}##.", ".#####.", ".#####."))
    site = make_site(grid, [(2, 0), (2, 6)])
    animal = make_animal([(0, 0), (1, 1), (99, 0)])
    centres = summarize_centres(compute_centres_of_activity(site, animal, timedelta(hours=2)), site, animal).centres
    assert centres["cell"].tolist() == [3, 14]
    assert centres["moved"].tolist() == [True, False]


def test_ranges_of_normal_distribution_have_analytic_areas():
    grid = make_grid(np.full((161, 161), 50), cell_size=50)
    ranges = compute_home_ranges(np.exp(-((np.indices(grid.shape) - 80.3) ** 2).sum(axis=0) / (2 * 20**2)), grid)
    np.testing.assert_allclose(ranges["area_km2"], -2 * np.pi * np.log([0.5, 0.05]), rtol=0.005)
    np.testing.assert_allclose(shapely.area(ranges["geometry"]) / 1e6, ranges["area_km2"])
    np.testing.assert_allclose(ranges["share"], [0.5, 0.95], atol=0.001)


def test_ranges_include_tied_cells_and_have_valid_geometries():
    grid = make_grid(parse_ascii_seabed(".#.", "#..", "..#"))
    ranges = compute_home_ranges(np.where(grid.water, 1 / 6, np.nan), grid)
    assert ranges["share"].tolist() == pytest.approx([1, 1])
    assert shapely.is_valid(ranges["geometry"]).all()


def test_periods_include_their_last_day_and_may_recur():
    days = np.array(["2020-01-31", "2020-02-01", "2020-02-02", "2021-02-01"], "datetime64[D]")
    settings = SpaceUse(
        periods=[
            {"name": "../egg", "start": "2020-01-01", "end": "2020-02-01"},
            {"name": "../egg", "start": "2021-01-01", "end": "2021-02-01"},
            {"name": "x", "start": "1999-01-01", "end": "1999-01-02"},
        ]
    )
    periods = list(iter_calendar_periods(days, settings, Calendar()))
    assert {period.name: period.step_mask.tolist() for period in periods} == {
        "2020-01": [1, 0, 0, 0],
        "2020-02": [0, 1, 1, 0],
        "2021-02": [0, 0, 0, 1],
        "../egg": [1, 1, 0, 1],
    }
    assert ".." not in periods[-1].subdirectory


@pytest.mark.parametrize(
    "settings",
    [{"bandwidth": -1}, {"bandwidth": True}, {"periods": [{"name": "a", "start": "2020-01-02", "end": "2020-01-01"}]}],
)
def test_invalid_settings_are_rejected(settings):
    with pytest.raises(ValidationError):
        SpaceUse(**settings)


def test_lines_avoid_land_split_at_time_gaps_and_are_written_reproducibly(tmp_path):
    grid = make_grid(parse_ascii_seabed(".#.", "..."))
    paths = Paths(START + STEP * np.array([0, 1, 2, 900]), np.array([[0, 0, 2, 5], [3, 4, 5, 5]]), np.array([-1.0, -2]))
    lines = build_path_lines(paths, grid, STEP)
    cells = [grid.cells_at(*shapely.get_coordinates(line).T).tolist() for line in lines["geometry"][0].geoms]
    assert cells == [[0, 3, 5, 2], [5, 5]]
    for directory in "ab":
        write_geopackage(lines, "MultiLineString", grid.crs, tmp_path / directory / "paths.gpkg")
    info = pyogrio.read_info(tmp_path / "a/paths.gpkg")
    assert (info["crs"], info["features"], info["layer_name"]) == (grid.crs, 2, "paths")
    assert (tmp_path / "a/paths.gpkg").read_bytes() == (tmp_path / "b/paths.gpkg").read_bytes()


def test_lines_of_long_records_are_thinned_to_bounded_size():
    grid = make_grid(np.full((30, 30), 50))
    cells = np.random.default_rng(0).integers(900, size=(11, 1000))
    paths = Paths(START + STEP * np.arange(1000), cells, -np.arange(11.0))
    lines = build_path_lines(paths, grid, STEP, max_positions=1000)
    pd.testing.assert_series_equal(lines["every"], pd.Series([1] + [10] * 10), check_names=False)
    assert shapely.get_num_coordinates(lines["geometry"]).sum() <= 2010
    assert grid.cells_at(*shapely.get_coordinates(lines["geometry"][3])[-1]) == cells[3, -1]
