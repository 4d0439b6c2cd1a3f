"""Time in zones and habitats, by behaviour cluster, and near other animals."""

import numpy as np
import pandas as pd
import pytest
import shapely
from sites import NORTH, START, STEP, WEST, make_grid, parse_ascii_seabed
from spaceuse.position_summaries import make_summary

from finpath.config.spaceuse import SpaceUse
from finpath.grid.layers import Habitat, Zones
from finpath.spaceuse.areas import rasterize_habitat, rasterize_zones
from finpath.spaceuse.behaviour import split_by_cluster
from finpath.spaceuse.intervals import compute_interval
from finpath.spaceuse.pairs import compare_pairs
from finpath.spaceuse.time_budget import TimeBudget, build_habitat_table

GRID = make_grid(parse_ascii_seabed("...."))
HOUR = np.timedelta64(1, "h")


def summarize_time(summary, areas, grid=GRID):
    return TimeBudget(summary, areas, grid, np.random.default_rng(0)).summarize_total()


def make_strip_zones(*x_ranges):
    boxes = tuple(shapely.box(WEST + west, NORTH - 100, WEST + east, NORTH) for west, east in x_ranges)
    return rasterize_zones(Zones(tuple(map(str, x_ranges)), boxes), GRID)


def test_cover_equals_area_of_each_cell_in_each_zone():
    rng = np.random.default_rng(0)
    grid = make_grid(np.where(rng.random((13, 21)) < 0.1, np.nan, 50))
    centre = shapely.Point(WEST + 900, NORTH - 500)
    zones = (
        centre.buffer(950).difference(centre.buffer(130)),
        shapely.Point(WEST + 1720, NORTH - 330).buffer(9),
        shapely.box(0, 0, 1, 1),
    )
    x, y = grid.centres(np.arange(grid.water.size))
    expected = shapely.area(shapely.intersection(shapely.box(x - 50, y - 50, x + 50, y + 50)[:, None], zones)) / 1e4
    cover = rasterize_zones(Zones(("ring", "small", "far"), zones), grid).cover.toarray()
    np.testing.assert_allclose(cover, expected * grid.water.reshape(-1, 1), atol=1e-7)


@pytest.mark.parametrize("seed", range(20))
def test_cover_of_random_polygon_matches_exact_intersection(seed):
    rng = np.random.default_rng(seed)
    grid = make_grid(np.full((7, 9), 50))
    x, y = grid.centres(np.arange(grid.water.size))
    # Half of the vertices lie on grid lines, and some lie outside the grid.
    vertices = rng.uniform(-300, 1200, (12, 2)) * (1, -1)
    vertices[::2] = vertices[::2].round(-2)
    zone = shapely.make_valid(shapely.Polygon(vertices + np.array([grid.west, grid.north])))
    expected = shapely.area(shapely.intersection(shapely.box(x - 50, y - 50, x + 50, y + 50), zone)) / 1e4
    cover = rasterize_zones(Zones(("any",), (zone,)), grid).cover.toarray()
    np.testing.assert_allclose(cover[:, 0], expected, atol=1e-7)


def test_zone_that_ends_at_shore_covers_all_water_of_its_cells():
    sea, bay, beach = shapely.box(WEST + np.array([70, 70, 0]), NORTH - 100, WEST + np.array([400, 150, 80]), NORTH)
    cover = rasterize_zones(Zones(("bay", "beach"), (bay, beach), sea), GRID).cover.toarray()
    np.testing.assert_allclose(cover.T, [[1, 0.5, 0, 0], [1 / 3, 0, 0, 0]], rtol=1e-6)


@pytest.mark.parametrize("draw_count", [5, 20, 39, 100])
def test_interval_covers_new_draw_with_95_percent_probability(draw_count):
    draws = np.random.default_rng(draw_count).standard_normal((20_000, draw_count + 1))
    lower, upper = compute_interval(draws[:, 1:])
    assert np.mean((lower <= draws[:, 0]) & (draws[:, 0] <= upper)) == pytest.approx(0.953, abs=0.012)


def test_fractions_and_intervals_come_from_draws():
    draws = (np.arange(200) >= np.arange(1, 200)[:, None]).astype(int)
    table = summarize_time(make_summary(draws, GRID), make_strip_zones((0, 100), (0, 200), (300, 400)))
    np.testing.assert_allclose(table[["share", "lower", "upper"]], [[0.5, 0.025, 0.975], [1, 1, 1], [0, 0, 0]])


def test_stationary_animal_in_partly_covered_cell_has_interval_from_zero_to_one():
    table = summarize_time(make_summary(np.zeros((200, 50)), GRID), make_strip_zones((10, 40)))
    assert table.iloc[0, 1:4].tolist() == pytest.approx([0.3, 0, 1])


@pytest.mark.parametrize("keep_draws", [False, True])
def test_interval_is_nan_with_fewer_than_two_draws(keep_draws):
    table = summarize_time(make_summary([0, 1], GRID, keep_draws=keep_draws), make_strip_zones((0, 100)))
    assert table["share"][0] == 0.5
    assert table[["lower", "upper"]].isna().all(axis=None)


def test_habitat_use_is_compared_with_available_water():
    grid = make_grid(parse_ascii_seabed("....#"))
    classes = rasterize_habitat(Habitat(np.array([[0, 1, 1, -1, 0]], np.int16), ("rock", "mud")), grid)
    table = build_habitat_table(summarize_time(make_summary([[0, 0, 0, 1]] * 2, grid), classes, grid), classes, grid)
    assert table["habitat"].tolist() == ["rock", "mud", "(unclassified)"]
    np.testing.assert_allclose(
        table[["use", "available", "ratio_upper"]], [[0.75, 0.25, 3], [0.25, 0.5, 0.5], [0, 0.25, 0]]
    )


@pytest.mark.parametrize(("offset", "keep_draws", "is_exact"), [(5, True, True), (0, False, True), (6, False, False)])
def test_behaviour_clusters_are_mapped_over_local_days(offset, keep_draws, is_exact):
    starts = START + (offset + 24 * np.arange(3)) * HOUR
    days = pd.DataFrame({"cluster": [2, np.nan, 1], "start": starts, "end": starts + 24 * HOUR})
    path = np.repeat([3, 2, 0, 1, 3], [offset, 24, 24, 24, 24 - offset])
    subsets = list(split_by_cluster(make_summary([path] * 2, GRID, HOUR, keep_draws), days))
    assert [(subset.cluster, len(subset.summary.times), subset.is_exact) for subset in subsets] == [
        (1, 24, is_exact),
        (2, 24, is_exact),
    ]
    for cluster, summary, _ in subsets:
        assert summary.use.compute_pou(GRID)[0, cluster] == pytest.approx(1 if is_exact else 0.75**2 + 0.25**2)


def list_pairs(times, draws, grid, **settings):
    return list(compare_pairs(times, draws.get, grid, STEP, SpaceUse(**settings), 1))


def test_pairs_are_compared_only_while_both_are_mapped():
    grid = make_grid(parse_ascii_seabed("." * 60))
    steps = {"a": np.r_[0:20, 40:50], "b": np.r_[10:45], "later": np.r_[90:99]}
    clock_offsets = {"a": 7, "b": 12, "later": 35}
    times = {name: START + STEP * steps[name] + np.timedelta64(clock_offsets[name], "s") for name in steps}
    # Animal "a" moves one cell east at each step, and the others stay in cell 0.
    draws = {name: np.tile(steps[name] if name == "a" else np.zeros_like(steps[name]), (200, 1)) for name in steps}
    [(summary, series)] = list_pairs(times, draws, grid, pair_distance=3000)
    common_steps = np.r_[10:20, 40:45]
    assert ((series["time"] - START) // STEP).tolist() == common_steps.tolist()
    np.testing.assert_allclose(series["distance"], 100 * common_steps, atol=15)
    np.testing.assert_allclose(series["upper"] - series["lower"], 2 * 77.6, atol=30)
    assert series["probability_within"].tolist() == (common_steps < 30).tolist()
    assert [summary[key] for key in ("share_within", "lower", "upper")] == pytest.approx([2 / 3] * 3)


def test_positions_are_uniform_within_cell_and_long_overlaps_are_thinned():
    times = dict.fromkeys("ab", START + STEP * np.arange(4000))
    draws = dict.fromkeys("ab", np.zeros((50, 4000), int))
    [(summary, series)] = list_pairs(times, draws, GRID, pair_distance=50, pair_times=600)
    assert (summary["every"], len(series)) == (8, 500)
    assert summary["share_within"] == pytest.approx(np.pi / 4 - 1 / 3 + 1 / 32, abs=0.01)
