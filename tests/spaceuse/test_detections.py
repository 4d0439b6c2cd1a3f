"""Detection days, gaps, array coverage and transits."""

from datetime import timedelta

import numpy as np
import pytest
import shapely
from sites import NORTH, START, STEP, WEST, make_animal, make_grid, make_site, parse_ascii_seabed

from finpath.config import Config
from finpath.spaceuse.coverage import compute_array_coverage
from finpath.spaceuse.detections import (
    count_detection_days_by_zone,
    count_detections_by_station_day,
    find_detection_gaps,
    summarize_detection_days,
)
from finpath.spaceuse.local_time import Calendar
from finpath.spaceuse.transits import TransitCalculator

DAY = np.timedelta64(1, "D")


def test_detection_days_runs_and_gaps_match_known_values():
    deployments = make_site(make_grid(parse_ascii_seabed(".....")), [(0, 0), (0, 4)]).deployments
    detections = [(1, 0), (2, 0), (719, 1), (720, 1), (3 * 720, 0), (12 * 720, 1)]
    animal = make_animal(detections, release_time=START - DAY, end_time=START + 18 * DAY)
    row = summarize_detection_days(animal, deployments, Calendar())
    keys = "detection_days", "days_monitored", "residency_index", "longest_run_days", "longest_gap_days"
    assert [row[key] for key in keys] == [4, 20, 0.2, 2, 9]
    station_days = count_detections_by_station_day(animal, deployments, Calendar())
    assert station_days.to_numpy()[:2].tolist() == [["2020-01-01", "R0", 2], ["2020-01-01", "R1", 1]]
    gaps = find_detection_gaps(animal, deployments, timedelta(days=7))
    assert gaps[["days", "to_station", "unknown"]].to_numpy().tolist() == [[2, "R0", False], [9, "R1", True]]
    zones = shapely.box(WEST, NORTH - 100, WEST + np.array([10, 100, 500]), NORTH)
    assert count_detection_days_by_zone(zones, animal, deployments, Calendar()) == [0, 2, 4]
    assert summarize_detection_days(make_animal(), deployments, Calendar())["detection_days"] == 0


def test_coverage_counts_overlaps_once_and_excludes_land():
    seabed = np.full((30, 30), 50.0)
    seabed[:, :8] = np.nan
    site = make_site(make_grid(seabed), [(15, 10), (15, 14)])
    site.deployments[["start", "end"]] = START + DAY * np.array([[0, 2], [1, 3]])
    first, second = shapely.buffer(shapely.points(site.deployments[["x", "y"]]), 500, quad_segs=64)
    water = shapely.box(WEST + 800, NORTH - 3000, WEST + 3000, NORTH)
    table = compute_array_coverage(site, 500)
    assert table["receivers"].tolist() == [1, 2, 1]
    expected_km2 = [(covered & water).area / 1e6 for covered in (first, first | second, second)]
    np.testing.assert_allclose(table["area_km2"], expected_km2, rtol=0.01)
    assert compute_array_coverage(site, None)["area_km2"].isna().all()


def compute_transits(site, detections, range_m=100, **settings):
    config = Config(detection={"range": range_m}, **settings)
    return TransitCalculator(site, config).compute_transits(make_animal(detections))


def test_transit_is_too_fast_only_if_range_edges_are_too_far_apart():
    site = make_site(make_grid(parse_ascii_seabed("." * 13)), [(0, 0), (0, 12)])
    table = compute_transits(site, [(0, 0), (1, 0), (6, 1), (10, 0), (10, 1)], movement={"mobility": 220})
    assert ((table["departed"] - START) / STEP).tolist() == [1, 6, 10]
    assert table.loc[0, ["metres", "speed", "least_metres"]].tolist() == pytest.approx([1200, 2, 1000])
    assert table["mobility_needed"].tolist() == pytest.approx([200, 250, 1000])
    assert table["too_fast"].tolist() == [False, True, True]
    assert compute_transits(site, [(0, 0), (1, 1)])["too_fast"].isna().all()
    assert compute_transits(site, []).empty


def test_transits_avoid_land_but_detection_ranges_cross_it():
    site = make_site(make_grid(parse_ascii_seabed(*["..#.."] * 20, ".....")), [(0, 0), (0, 4)])
    short_range, long_range = (
        compute_transits(site, [(0, 0), (5, 1)], range_m, movement={"mobility": 200}).iloc[0] for range_m in (100, 450)
    )
    assert short_range["metres"] == pytest.approx(4200, abs=20)
    assert 3700 < short_range["least_metres"] < 4000
    assert short_range["too_fast"]
    assert long_range["least_metres"] == 0
    assert not long_range["too_fast"]
    disconnected_site = make_site(make_grid(parse_ascii_seabed("...#...")), [(0, 0), (0, 6)])
    assert compute_transits(disconnected_site, [(0, 0), (900, 1)], movement={"mobility": 200})["too_fast"].all()
