"""Zones and heights above the seabed, on a grid of three cells."""

import numpy as np
import pandas as pd
import pytest
from scipy import sparse

from finpath.results.estimate import OFF_GRID
from finpath.sensors.local_time import build_local_time
from finpath.sensors.positions import PathDraws, build_zones_from_detections, build_zones_from_paths, compute_heights
from finpath.sensors.readings import SensorReadings
from finpath.sensors.summaries import summarize_sensor

TIMES = pd.date_range("2021-06-01", periods=4, freq="h", unit="ns").to_numpy()
TIME_STEP = np.timedelta64(120_000_000_000, "ns")
DEPTHS = SensorReadings("depth", "archived", TIMES + np.timedelta64(50, "s"), np.array([[10.0], [16], [31], [99]]))
ZONE_NAMES = ("west", "east", "unused")


def compute_summary(readings, by, zones=None):
    summary = summarize_sensor(readings, build_local_time(None, None), zones).summary
    return summary[summary["by"] == by].set_index("level")


def test_reading_is_weighted_by_its_probability_of_being_in_a_zone():
    """The last reading has no step, and so no zone."""
    draws = PathDraws(TIMES[:3], np.array([[0, 0], [0, 1], [1, OFF_GRID]]), TIME_STEP)
    cover = sparse.csr_array([[1.0, 0, 0], [0, 1, 0], [0, 0, 1]])
    summary = compute_summary(DEPTHS, "zone", build_zones_from_paths(draws, ZONE_NAMES, cover))
    assert summary["mean"].to_dict() == pytest.approx({"west": (10 + 16 / 2) / 1.5, "east": (16 + 31) / 2})


def test_reading_without_a_track_is_in_the_zones_of_its_receivers():
    detections = pd.DataFrame({"time": TIMES[[0, 1, 1, 2]], "deployment": [0, 0, 1, 2]})
    is_in_zone = np.array([[True, False, False], [False, True, False], [False, True, False]])
    zones = build_zones_from_detections(detections, ZONE_NAMES, is_in_zone, TIME_STEP)
    summary = compute_summary(DEPTHS, "zone", zones)
    assert summary["mean"].to_dict() == pytest.approx({"west": (10 + 16 / 2) / 1.5, "east": (16 / 2 + 31) / 1.5})


def test_height_averages_the_charted_cells_of_the_paths():
    cells = np.array([[0, 1], [0, OFF_GRID], [1, 1], [2, OFF_GRID]])
    heights = compute_heights(DEPTHS, PathDraws(TIMES, cells, TIME_STEP), np.array([[20, 30, np.nan]]))
    row = compute_summary(heights, "all").loc["all"]
    assert row[["sensor", "readings", "q05", "q95"]].tolist() == ["height_above_seabed", 3, -1, 20]
    assert row["mean"] == pytest.approx((15 + 4 - 1) / 3)


def test_depths_outside_the_track_have_no_height():
    draws = PathDraws(TIMES + np.timedelta64(10, "m"), np.zeros((4, 2), int), TIME_STEP)
    assert compute_heights(DEPTHS, draws, np.array([[20.0]])) is None
