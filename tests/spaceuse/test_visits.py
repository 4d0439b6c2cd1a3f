"""Residence events, visits, moves, and time in zones by month and by night."""

from itertools import groupby

import numpy as np
import pytest
import shapely
from sites import NORTH, START, STEP, WEST, make_animal, make_grid, make_site, parse_ascii_seabed
from spaceuse.position_summaries import make_summary

from finpath.behaviour.sun import is_sun_up
from finpath.config.spaceuse import SpaceUse
from finpath.grid.layers import Zones
from finpath.spaceuse import residence_events
from finpath.spaceuse.areas import rasterize_zones
from finpath.spaceuse.local_time import Calendar
from finpath.spaceuse.moves import count_detected_moves, find_colocated_zones
from finpath.spaceuse.periods import iter_calendar_periods, iter_diel_periods
from finpath.spaceuse.residence_events import find_residence_events
from finpath.spaceuse.time_budget import TimeBudget
from finpath.spaceuse.visits import Visits

GRID = make_grid(parse_ascii_seabed("...."))
HOUR = np.timedelta64(1, "h")


def make_strip_zones(**x_ranges):
    boxes = tuple(shapely.box(WEST + west, NORTH - 100, WEST + east, NORTH) for west, east in x_ranges.values())
    return rasterize_zones(Zones(tuple(x_ranges), boxes), GRID)


ZONES = make_strip_zones(west=(0, 100), east=(200, 400))
NO_COLOCATION = np.eye(2, dtype=bool)


def make_visits(draws, steps=None, gap_steps=2):
    draws = np.array(draws, np.int32)
    times = START + STEP * (np.arange(draws.shape[1]) if steps is None else steps)
    events = find_residence_events(draws, ZONES, np.random.default_rng(0), np.flatnonzero(np.diff(times) > STEP) + 1)
    return Visits(events, ZONES.names, times, STEP, gap_steps * STEP)


def convert_to_steps(table, *columns):
    return ((table[list(columns)] - START) // STEP).to_numpy().tolist()


def test_arrival_bound_is_not_after_departure_and_departure_bound_is_not_before_arrival():
    draws = np.ones((20, 200), int)
    for draw, (start, stop) in zip(draws, [(10, 101), (99, 190)] + [(95, 105)] * 18, strict=True):
        draw[start:stop] = 0
    draws[2:4, :] = 1
    draws[2, 104] = 0
    draws[3, 95] = 0
    [visit] = make_visits(draws).build_table().itertuples()
    assert visit.arrival_upper == visit.departure
    assert visit.departure_lower == visit.arrival


@pytest.mark.parametrize("seed", range(3))
def test_residence_events_match_stepwise_run_length_encoding(seed, monkeypatch):
    monkeypatch.setattr(residence_events, "_STEPS_PER_CHUNK", 100)
    rng = np.random.default_rng(seed)
    draws = rng.integers(-1, 4, (7, 40))
    zone_by_cell = {0: 0, 2: 1, 3: 1}
    expected = []
    for draw, path in enumerate(draws):
        for (zone, _), run in groupby(range(40), lambda step, path=path: (zone_by_cell.get(path[step]), step >= 25)):
            steps = list(run)
            if zone is not None:
                expected.append([draw, zone, steps[0], steps[-1] + 1])
    events = find_residence_events(draws, ZONES, rng, [25])
    assert np.column_stack([events.draw_index, events.area_index, events.start, events.stop]).tolist() == expected


def test_stay_in_cell_split_between_two_zones_is_in_exactly_one():
    zones = make_strip_zones(a=(0, 30), b=(30, 100))
    events = find_residence_events(np.zeros((2000, 3), int), zones, np.random.default_rng(0))
    fractions = events.compute_time_fractions(np.ones(3, bool))
    assert (fractions.sum(axis=0) == 1).all()
    assert fractions[0].mean() == pytest.approx(0.3, abs=0.03)


def test_only_excursion_longer_than_visit_gap_ends_visit():
    visits = make_visits([np.repeat([0, 1, 0, 1, 0, 1, 2, 1], [5, 2, 5, 3, 5, 4, 6, 1])] * 3)
    table = visits.build_table()
    assert convert_to_steps(table, "arrival", "departure") == [[0, 11], [15, 19], [24, 29]]
    assert table["zone"].tolist() == ["west", "west", "east"]
    assert set(table["probability"]) == {1}
    assert table["hours_inside"].tolist() == pytest.approx(np.array([10, 5, 6]) / 30)
    assert table["arrival_seen"].tolist() == [False, True, True]
    assert visits.count_moves(NO_COLOCATION).to_numpy().tolist() == [["west", "east", 1, 1, 1, 1]]


@pytest.mark.parametrize(
    ("path", "expected"),
    [
        ([0, 1, 0, 1, 0], []),
        ([3, 1, 0, 1, 3], [["core", "far", 1], ["far", "reserve", 1]]),
        ([1, 0, 1, 2], [["core", "bay", 1]]),
    ],
)
def test_transition_between_nested_zones_is_not_move(path, expected):
    zones = make_strip_zones(reserve=(0, 300), core=(0, 100), bay=(200, 300), far=(300, 400))
    draws = np.repeat([path] * 2, 5, axis=1)
    times = START + STEP * np.arange(5 * len(path))
    visits = Visits(find_residence_events(draws, zones, np.random.default_rng(0)), zones.names, times, STEP, STEP)
    moves = visits.count_moves(find_colocated_zones(zones, make_animal(), make_site(GRID).deployments))
    assert sorted(moves.iloc[:, :3].to_numpy().tolist()) == expected


def test_transition_between_receivers_with_simultaneous_detections_is_not_move():
    zones = make_strip_zones(R0=(0, 100), R1=(100, 200), R2=(300, 400))
    site = make_site(GRID, [(0, 0), (0, 1), (0, 3)])
    simultaneous = [(step, receiver) for step in range(20) for receiver in (0, 1)]
    moves = count_detected_moves(zones, make_animal([*simultaneous, (90, 2), (200, 0), (200, 1)]), site.deployments)
    assert moves.iloc[:, :3].to_numpy().tolist() == [["R1", "R2", 1], ["R2", "R0", 1]]
    alternating_animal = make_animal([(step, step % 2) for step in range(5)])
    assert count_detected_moves(zones, alternating_animal, site.deployments)["moves"].tolist() == [2, 2]


def test_visit_does_not_span_gap_of_unknown_positions():
    table = make_visits([[0] * 6] * 2, np.r_[0:3, 900:903]).build_table()
    assert convert_to_steps(table, "arrival", "departure") == [[0, 2], [900, 902]]
    assert not table["departure_seen"].any()


def test_visit_continues_through_absence_and_arrival_interval_spans_aggregated_step():
    step_counts = np.array([1, 1, 50, 50, 50, 50, 1, 1])
    times = START + STEP * (step_counts.cumsum() - 1)
    draws = np.array([[0, 0, 0, 1, 2, 2, 2, 2]] * 40, np.int32)
    events = find_residence_events(draws, ZONES, np.random.default_rng(0))
    visits = Visits(events, ZONES.names, times, STEP, 2 * STEP, step_counts, step_counts > 1)
    table = visits.build_table()
    west, east = table.itertuples()
    assert convert_to_steps(table, "arrival_lower", "arrival_upper") == [[0, 0], [102, 151]]
    assert east.arrival_seen
    assert convert_to_steps(table, "departure_lower", "departure_upper") == [[51, 100], [203, 203]]
    assert (west.hours_inside, west.absent_share) == pytest.approx((52 / 30, 50 / 52))
    assert visits.count_moves(NO_COLOCATION).to_numpy().tolist() == [["west", "east", 1, 1, 1, 1]]

    # One aggregated step outside the zone can exceed the visit gap.
    draws[:] = [0, 0, 0, 1, 0, 0, 0, 0]
    events = find_residence_events(draws, ZONES, np.random.default_rng(0))
    tables = [Visits(events, ZONES.names, times, STEP, gap * STEP, step_counts).build_table() for gap in (49, 50)]
    assert [len(table) for table in tables] == [2, 1]


def test_arrival_is_median_and_probability_is_fraction_of_draws():
    draws = [np.repeat([1, 0], [10 + draw // 2, 60 - draw // 2]) for draw in range(80)] + [np.ones(70, int)] * 20
    table = make_visits(draws).build_table()
    [visit] = table.itertuples()
    assert (visit.probability, visit.timing) == (0.8, "timed")
    assert convert_to_steps(table, "arrival_lower", "arrival", "arrival_upper") == [[10, 34, 49]]


def test_certain_crossing_at_uncertain_time_is_window():
    table = make_visits([np.repeat([1, 0, 1], [5 + draw, 4, 45 - draw]) for draw in range(40)]).build_table()
    assert table[["probability", "timing"]].to_numpy().tolist() == [[1, "window"]]
    assert table["hours_inside"][0] == pytest.approx(4 / 30, rel=0.05)


def test_animal_that_entered_no_zone_has_no_visits():
    visits = make_visits([[1, 1]] * 2)
    assert visits.build_table().empty
    assert visits.count_moves(NO_COLOCATION).empty


@pytest.mark.parametrize(
    ("lat", "lon", "day", "expected_hours"),
    [
        (51.48, 0, "2021-06-21", 16.63),
        (-33.87, 151.21, "2021-06-21", 9.9),
        (78.2, 15.6, "2021-12-21", 0),
        (78.2, 15.6, "2021-06-21", 24),
    ],
)
def test_day_length_matches_almanac(lat, lon, day, expected_hours):
    times = np.datetime64(day, "ns") + np.arange(1440) * np.timedelta64(1, "m")
    assert is_sun_up(times, np.array(lat), np.array(lon)).sum() / 60 == pytest.approx(expected_hours, abs=0.07)


def test_time_in_zones_is_split_by_month_and_diel_period():
    # At 56°N, 9°W in January and February it is dark before 06:00 and after 19:00 UTC, and light from 10:00 to 16:00.
    hours = np.arange(24 * 41)
    is_midday = (hours % 24 >= 11) & (hours % 24 < 14)
    summary = make_summary([np.where(hours >= 24 * 31, 1, np.where(is_midday, 0, 2))] * 2, GRID, HOUR)
    x, y = GRID.centres(np.zeros_like(hours))
    periods = [
        *iter_calendar_periods(summary.times, SpaceUse(), Calendar()),
        *iter_diel_periods(summary.times, x, y, GRID),
    ]
    table = TimeBudget(summary, ZONES, GRID, np.random.default_rng(0)).summarize_periods(periods)
    table = table.query("zone == 'west'").set_index("name")
    assert table["share"][["2020-01", "2020-02", "night"]].tolist() == [0.125, 0, 0]
    assert 7 < table["steps"]["day"] / 41 < 9
    assert table["share"]["day"] * table["steps"]["day"] == pytest.approx(93)
