"""Time off the grid is in no zone, and counts in the denominator."""

import numpy as np
import pandas as pd
import pytest
import shapely
from sites import NORTH, START, STEP, WEST, make_grid, parse_ascii_seabed
from spaceuse.position_summaries import make_summary

from finpath.api.positions import Positions
from finpath.config.spaceuse import SpaceUse
from finpath.grid.layers import Zones
from finpath.results.estimate import OFF_GRID, Estimate, Paths
from finpath.spaceuse.area_used import estimate_used_areas
from finpath.spaceuse.areas import rasterize_zones
from finpath.spaceuse.behaviour import split_by_cluster
from finpath.spaceuse.pairs import compare_pairs
from finpath.spaceuse.path_lines import build_absence_lines, build_path_lines
from finpath.spaceuse.time_budget import TimeBudget
from finpath.spaceuse.travel import summarize_travel

GRID = make_grid(parse_ascii_seabed("...."))
# OFF_GRID is −1, which would index the last cell if it were mistaken for a cell.
LAST_CELL_ZONE = rasterize_zones(Zones(("last",), (shapely.box(WEST + 300, NORTH - 100, WEST + 400, NORTH),)), GRID)
PATH = np.array([2, 3, OFF_GRID, OFF_GRID, OFF_GRID, OFF_GRID, 0, 1])
TIMES = START + STEP * np.arange(8)
HOUR = np.timedelta64(1, "h")


def summarize_last_cell(summary):
    return TimeBudget(summary, LAST_CELL_ZONE, GRID, np.random.default_rng(0)).summarize_total()


def test_fractions_and_intervals_include_off_grid_time_in_denominator():
    table = summarize_last_cell(make_summary([PATH] * 3, GRID))
    assert table.loc[0, ["share", "lower", "upper"]].tolist() == pytest.approx([1 / 8] * 3)


def test_behaviour_days_that_are_not_utc_keep_off_grid_time():
    days = pd.DataFrame({"cluster": [1], "start": [START + 12 * HOUR], "end": [START + 48 * HOUR]})
    path = np.repeat([3, OFF_GRID, 3, OFF_GRID], [18, 6, 21, 3])
    [cluster] = split_by_cluster(make_summary([path] * 2, GRID, HOUR), days)
    assert cluster.summary.use.compute_fraction_on_grid() == pytest.approx(27 / 36)
    assert summarize_last_cell(cluster.summary)["share"][0] == pytest.approx(27 / 36)


def test_lines_split_and_path_coordinates_are_nan_off_grid():
    paths = Paths(TIMES, np.stack([PATH, np.full(8, OFF_GRID)]), np.zeros(2))
    partly_off_grid, always_off_grid = build_path_lines(paths, GRID, STEP)["geometry"]
    assert [line.length for line in partly_off_grid.geoms] == [100, 100]
    assert always_off_grid.is_empty
    x = Positions(Estimate(make_summary(PATH, GRID).use, paths=paths), GRID, dict).paths["x"][0]
    assert np.isnan(x).values.tolist() == (PATH == OFF_GRID).tolist()


def test_absence_lines_connect_lines_of_mapped_steps():
    is_absent = np.array([0, 0, 1, 1, 0, 0], bool)
    paths = Paths(START + STEP * np.array([0, 1, 50, 99, 100, 101]), np.array([[0, 1, 3, 0, 2, 3]] * 2), np.zeros(2))
    mapped_lines = build_path_lines(paths, GRID, STEP, indices=np.flatnonzero(~is_absent))["geometry"][0]
    assert [line.length for line in mapped_lines.geoms] == [100, 100]
    assert [line.length for line in build_absence_lines(paths, GRID, is_absent)["geometry"][0].geoms] == [700]
    assert build_absence_lines(paths, GRID, np.zeros_like(is_absent))["geometry"][0].is_empty
    travel = summarize_travel(paths.cells, paths.times, STEP, 0, GRID, is_absent)
    assert travel["absent"].tolist() == is_absent.tolist()
    assert set(travel["stretch"]) == {1}


def test_used_areas_and_travel_describe_only_time_on_grid():
    assert estimate_used_areas(np.stack([PATH] * 2), GRID)["used50_km2"] == 0.02
    distances = summarize_travel(np.stack([PATH] * 2), TIMES, STEP, 2, GRID)["distance_km"]
    np.testing.assert_allclose(distances, [0, 0.1, *[np.nan] * 4, 0.2, 0.1])


def test_two_animals_off_grid_are_not_within_pair_distance():
    draws = np.tile(PATH, (50, 1))
    [(summary, series)] = compare_pairs(dict.fromkeys("ab", TIMES), lambda _: draws, GRID, STEP, SpaceUse(), 1)
    assert summary["share_within"] == 0.5
    assert series["distance"].isna().tolist() == (PATH == OFF_GRID).tolist()
