"""Local days and months, and the property that the parts of every split by time sum to the whole."""

from dataclasses import replace
from datetime import timedelta
from zoneinfo import ZoneInfo

import numpy as np
import pandas as pd
import pytest
import shapely
from sites import NORTH, START, WEST, make_animal, make_grid, make_site, parse_ascii_seabed

from finpath.behaviour.sun import is_sun_up
from finpath.config import Config
from finpath.grid.layers import Zones
from finpath.results.estimate import Estimate, Paths
from finpath.spaceuse.animal_maps import iter_animal_maps
from finpath.spaceuse.animal_positions import AnimalPositions, SpaceUseInputs
from finpath.spaceuse.animal_tables import compute_zone_tables
from finpath.spaceuse.detections import summarize_detection_days
from finpath.spaceuse.local_time import Calendar
from finpath.spaceuse.position_summary import summarize_draws, summarize_mapped_steps

HOUR = np.timedelta64(1, "h")
DAY = np.timedelta64(1, "D")
GRID = make_grid(parse_ascii_seabed("........"))
SITE = make_site(GRID, [(0, 1), (0, 6)])
BOXES = Zones(
    ("a", "b"), tuple(shapely.box(WEST + np.array([0, 450]), NORTH - 100, WEST + np.array([250, 800]), NORTH))
)
DISCS = Zones(("R0", "R1"), tuple(shapely.buffer(shapely.points(SITE.deployments[["x", "y"]]), 150)))


def make_config(timezone=None):
    return Config(timezone=timezone, time_step="1h", detection={"range": 150}, space_use={"bandwidth": 0})


def make_positions(cells, step_counts, draw_count=5, animal=None):
    """Build an estimate from hourly rows of `cells`, shape (paths, rows). A row of several steps is in an absence.

    The daily use comes from all the paths and the draws are only the first few, so the two disagree as a solver's do.
    """
    times = START + (step_counts.cumsum() - 1) * HOUR
    step_times = START + np.arange(step_counts.sum()) * HOUR
    step_cells = cells.repeat(step_counts, axis=1)
    is_absent = step_counts > 1
    uses = []
    for mask in (~is_absent.repeat(step_counts), is_absent.repeat(step_counts)):
        use = summarize_draws(step_cells[:, mask], step_times[mask], GRID).use
        uses.append(replace(use, off_grid=np.zeros(len(use.days)) if use.off_grid is None else use.off_grid))
    x, y = GRID.centres(np.zeros(len(times), int))
    summary = {"steps": (~is_absent).sum(), "step_seconds": 3600, "unknown_steps": 0, "share_could_be_outside": 0}
    summary |= {"monitored_steps": len(step_times), "share_absent": 0}
    estimate = Estimate(
        uses[0],
        summary,
        pd.DataFrame({"time": times, "x": x, "y": y, "lost": 0.0, "absent": is_absent}),
        Paths(times, cells[: draw_count + 1].astype(np.int32), np.zeros(draw_count + 1)) if draw_count else None,
        uses[1],
    )
    mapped = summarize_mapped_steps(estimate, times[~is_absent])
    return AnimalPositions(animal or make_animal([(0, 0)]), "acpf", estimate, mapped, 1 / 24)


def assert_parts_sum_to_whole(tables, kinds):
    by_time = tables["residency_by_time"]
    whole = tables["residency"].set_index("zone")
    assert set(by_time["kind"]) == kinds
    for _, parts in by_time.groupby("kind"):
        for share, days in (("share", "monitored_days"), ("share_while_present", "mapped_days")):
            total_days = parts.groupby("zone")[days].sum()
            days_in_zone = (parts[share] * parts[days]).groupby(parts["zone"]).sum()
            np.testing.assert_allclose(days_in_zone / total_days, whole[share], atol=1e-9)
            if days in whole:
                np.testing.assert_allclose(total_days, whole[days])
    presence = tables["presence"]
    steps_in_zone = (presence["share"] * presence["steps"]).groupby(presence["zone"]).sum()
    np.testing.assert_allclose(steps_in_zone / presence.groupby("zone")["steps"].sum(), whole["share"], atol=1e-9)


@pytest.mark.parametrize("seed", range(12))
def test_parts_of_every_split_sum_to_whole(seed):
    rng = np.random.default_rng(seed)
    step_counts = np.append(1, rng.choice([1, 1, 1, 5, 12, 24, 60], 150))
    cells = rng.integers(-1, 8, (30, len(step_counts)))
    draw_count = 5 if seed % 4 else 0
    positions = make_positions(cells, step_counts, draw_count)
    config = make_config(rng.choice([None, "Pacific/Auckland", "America/St_Johns"]))
    deployments = SITE.deployments.assign(end=START + rng.integers(1, 2000, 2) * HOUR)
    inputs = SpaceUseInputs(replace(SITE, deployments=deployments), DISCS if seed % 2 else BOXES, None, config)
    tables = compute_zone_tables(inputs, positions, with_visits=True)
    assert_parts_sum_to_whole(tables, {"month", "diel"} if draw_count else {"month"})

    months = tables["residency_by_time"].query("kind == 'month'").groupby("name")["monitored_days"].first()
    step_times = pd.DatetimeIndex(START + np.arange(step_counts.sum()) * HOUR, tz="UTC")
    expected_hours = step_times.tz_convert(config.timezone or "UTC").strftime("%Y-%m").value_counts().sort_index()
    assert (months * 24).tolist() == pytest.approx(expected_hours.tolist())
    if not seed % 2:
        expected_shares = (cells[..., None] == np.arange(8)).mean(axis=0).T @ step_counts / step_counts.sum()
        np.testing.assert_allclose(tables["residency"]["share"], expected_shares @ inputs.zone_areas.cover)


def test_long_steps_are_divided_between_day_and_night():
    """Every row of this year ends at midnight."""
    step_counts = np.append(1, np.full(365, 24))
    positions = make_positions(np.zeros((3, 366), int), step_counts, 2)
    tables = compute_zone_tables(SpaceUseInputs(SITE, BOXES, None, make_config()), positions, with_visits=False)
    days = tables["residency_by_time"].query("zone == 'a'").set_index("name")["monitored_days"]
    minutes = START + np.arange(365 * 144) * np.timedelta64(10, "m")
    lon, lat = GRID.to_lon_lat(*GRID.centres(np.zeros(1, int)))
    assert days["day"] == pytest.approx(is_sun_up(minutes, lat, lon).mean() * 365, abs=1)
    assert days[["2020-01", "2020-02", "2020-04"]].tolist() == pytest.approx([31, 29, 30])


def test_centre_of_activity_is_divided_by_its_detections():
    # Three of each day's four detections are near noon, and its centre of activity has the time of midnight.
    animal = make_animal([(720 * day + step, day % 2) for day in range(40) for step in (10, 380, 381, 382)])
    x, y = GRID.centres(np.resize([1, 6], 40))
    config = Config(timezone="Europe/London", coa={"interval": timedelta(days=1)})
    centres = pd.DataFrame({"time": START + np.arange(40) * DAY, "x": x, "y": y})
    positions = AnimalPositions.from_centres(centres, animal, SITE, config)
    tables = compute_zone_tables(SpaceUseInputs(SITE, BOXES, None, config), positions, with_visits=True)
    assert_parts_sum_to_whole(tables, {"month", "diel"})
    assert tables["residency_by_time"].query("name == 'day'")["mapped_days"].tolist() == pytest.approx([30, 30])


def test_monthly_maps_are_cut_at_local_midnight():
    # February starts in Auckland at 11:00 UTC on 31 January.
    path = np.where(np.arange(40 * 24) < 30 * 24 + 11, 0, 7)
    positions = make_positions(np.tile(np.append(path, 7), (3, 1)), np.append(np.ones(len(path), int), 2), 2)
    inputs = SpaceUseInputs(SITE, None, None, make_config("Pacific/Auckland"))
    whole, january, february = iter_animal_maps(inputs, positions, "")
    assert (january.pou[0, 0], february.pou[0, 7]) == (1, 1)
    parts = sum(part.pou * part.row["steps"] for part in (january, february))
    np.testing.assert_allclose(parts, whole.pou * whole.row["steps"])


def test_zone_around_receiver_exists_only_while_it_is_deployed():
    deployments = SITE.deployments.assign(start=START + np.array([2, -1]) * DAY, end=START + np.array([5, 20]) * DAY)
    site = replace(SITE, deployments=deployments)
    positions = make_positions(np.ones((4, 231), int), np.append(np.ones(230, int), 10), 3)
    tables = compute_zone_tables(SpaceUseInputs(site, DISCS, None, make_config()), positions, with_visits=True)
    for name in ("residency", "residency_any_zone"):
        assert tables[name].loc[0, ["share", "lower", "upper"]].tolist() == pytest.approx([0.3] * 3)
    assert tables["visits"][["arrival", "departure"]].to_numpy().tolist() == (
        np.array([[START + 48 * HOUR, START + 119 * HOUR]]).tolist()
    )
    np.testing.assert_allclose(tables["presence"].query("zone == 'R0'")["share"], [np.nan] * 2 + [1] * 3 + [np.nan] * 5)
    drawn_zones = Zones(DISCS.names, BOXES.geometries)
    inputs = SpaceUseInputs(site, drawn_zones, None, Config(time_step="1h", detection={"range": 100}))
    assert compute_zone_tables(inputs, positions, with_visits=False)["residency"]["share"][0] == 1


@pytest.mark.parametrize("shared_steps", [(), range(10, 20)], ids=["separate ranges", "overlapping ranges"])
def test_animal_detected_at_two_gates_in_turn_moves_once_between_them(shared_steps):
    animal = make_animal([*((step, 0) for step in (*range(10), *shared_steps)), *((step, 1) for step in range(10, 30))])
    # No draw enters the first zone.
    positions = make_positions(np.tile([3, 4, 6, 6], (4, 1)), np.array([1, 1, 1, 2]), 3, animal)
    moves = compute_zone_tables(SpaceUseInputs(SITE, DISCS, None, make_config()), positions, with_visits=True)["moves"]
    assert moves[["from_zone", "to_zone", "moves"]].to_numpy().tolist() == [["R0", "R1", 1]]


@pytest.mark.parametrize(
    ("timezone", "lon", "expected_name"),
    [
        ("UTC", -80, "UTC-05:20"),
        (None, 150, "UTC+10:00"),
        ("Etc/GMT", 30, "UTC+02:00"),
        ("Asia/Tokyo", 0, "Asia/Tokyo"),
    ],
)
def test_dates_of_release_and_end_keep_their_days_in_any_time_zone(timezone, lon, expected_name):
    midnight = pd.Timestamp("2020-01-01", tz=ZoneInfo(timezone or "UTC")).tz_convert(None).to_datetime64()
    end = midnight + 3 * DAY
    animal = make_animal(
        [(360, 0), (1080, 0), (1800, 0)],
        location=(0, lon),
        monitored_from=midnight,
        monitored_until=end,
        monitoring_ends_by="receivers recovered",
    )
    row = summarize_detection_days(animal, SITE.deployments, Calendar.for_animal(animal, make_config(timezone)))
    assert (row["timezone"], row["days_monitored"], row["residency_index"]) == (expected_name, 3, 1)
