"""Dives, twilight, the moon, the water column and positions, against records whose true values are known."""

from datetime import timedelta

import numpy as np
import pandas as pd
import pytest
from behaviour.diving_records import FIXED_DAYLIGHT, build_depth_table, build_features
from numpy.random import default_rng
from pydantic import ValidationError

from finpath import classify_depths
from finpath.behaviour.dives import find_dives
from finpath.behaviour.feature_files import write_features
from finpath.behaviour.features import compute_features
from finpath.behaviour.moon import compute_moon_phase, compute_moon_statistics
from finpath.behaviour.plots import list_plots
from finpath.behaviour.positions import locate_intervals, write_located_tables
from finpath.behaviour.records import DepthRecord
from finpath.behaviour.result import write_classification
from finpath.behaviour.sun import compute_solar_twilight
from finpath.behaviour.temperature_preference import compute_temperature_preference
from finpath.config.behaviour import Behaviour, DiveSettings, WaterColumnSettings
from finpath.files import write_csv
from finpath.results.reader import read_table


def build_days(start, hours=24):
    starts = pd.to_datetime([start]).as_unit("ns")
    return pd.DataFrame({"start": starts, "end": starts + pd.Timedelta(hours=hours)})


def detect_dives(table, interval_s=1, **settings):
    days = build_days("2020-01-01").assign(sampling_interval=float(interval_s))
    return find_dives(table.time.to_numpy(), table.depth.to_numpy(), days, DiveSettings(**settings))


def build_trapezoid(max_depth, transit_s, flat_s):
    """A dive at 1 Hz, with 60 s at the surface on each side."""
    knots = np.cumsum([0, 60, transit_s, flat_s, transit_s, 60])
    return np.interp(np.arange(knots[-1]), knots, [0, 0, max_depth, max_depth, 0, 0])


@pytest.mark.parametrize("seed", range(3))
def test_trapezoid_dives_have_analytic_phases_and_shapes(seed):
    rng = default_rng(seed)
    max_depths = rng.uniform(30, 300, 40)
    transits_s = rng.integers(100, 300, 40)
    flats_s = rng.integers(0, 500, 40)
    depths = np.concatenate(list(map(build_trapezoid, max_depths, transits_s, flats_s, strict=True)))
    dives = detect_dives(build_depth_table(depths, 1), shape_cutoffs=(0.35, 0.55))
    expected_durations_s = flats_s + 2 * transits_s * (1 - 5 / max_depths)
    expected_bottoms_s = flats_s + 0.4 * transits_s
    assert np.allclose(dives.max_depth, max_depths) and dives.complete.all() and dives.wiggles.eq(0).all()
    assert np.allclose(dives.seconds, expected_durations_s, atol=1.01)
    assert np.allclose(dives.bottom_seconds, expected_bottoms_s, atol=1.01)
    assert np.allclose(dives[["descent_rate", "ascent_rate"]].T, max_depths / transits_s)
    assert np.allclose((dives.seconds + dives.surface_seconds)[:-1], dives.start.diff().dt.total_seconds()[1:])
    fractions = expected_bottoms_s / expected_durations_s
    is_unambiguous = np.abs(fractions[:, None] - [0.35, 0.55]).min(axis=1) > 0.01
    expected_shapes = np.select([fractions < 0.35, fractions < 0.55], ["V", "U"], "square")
    assert (dives["shape"] == expected_shapes)[is_unambiguous].all()


def test_default_shapes_and_wiggles():
    spike = 50 * (1 - np.abs(np.linspace(-1, 1, 201))) ** 2
    wiggling = build_trapezoid(50, 50, 400)
    wiggling[110:510] -= np.repeat([3, 3, 0.9, 3], 100) * np.tile(np.hanning(100), 4)
    dives = detect_dives(build_depth_table(np.r_[spike, build_trapezoid(50, 100, 40), wiggling, 9, 9, 0, 9, 0], 1))
    assert dives["shape"].fillna("").tolist() == ["V", "U", "square", ""]
    assert dives.wiggles.fillna(-1).tolist() == [0, 0, 3, -1]


def test_dives_at_gaps_and_record_ends_are_incomplete():
    dive = build_trapezoid(50, 50, 100)
    table = build_depth_table(np.tile(dive, 4), 1)[150:].drop([*range(470, 500), 800])
    dives = detect_dives(table)
    assert dives.complete.tolist() == [False, False, False, True, True]
    assert dives["shape"].notna().tolist() == dives.complete.tolist()
    assert dives.surface_seconds.notna().tolist() == [True, False, True, True, False]
    assert detect_dives(table, threshold=60).empty and detect_dives(table, min_duration="10min").empty


def build_migration(day_depth, night_depth, interval_s=60):
    """Three days with ramps of 40 minutes that are halfway 10 minutes before 06:00 and 25 minutes after 18:00."""
    minutes = np.arange(0, 3 * 1440 + 1, interval_s / 60) % 1440
    depths = np.interp(minutes, [330, 370, 1085, 1125], [night_depth, day_depth, day_depth, night_depth])
    return build_depth_table(depths, interval_s)


@pytest.mark.parametrize(("day_depth", "migration"), [(160, "normal"), (20, "reverse"), (66, "none"), (60, "none")])
def test_twilight_changes_timing_and_migration_type(day_depth, migration):
    _, day, _ = build_features(build_migration(day_depth, 60), **FIXED_DAYLIGHT).descriptors.itertuples()
    change = day_depth - 60
    assert day.migration == migration and day.migration_difference == pytest.approx(change)
    # The hour after sunrise has 10 minutes of the ramp, whose mean is an eighth of the change short.
    assert day.dawn_change == pytest.approx(change * (1 - 1 / 48), rel=0.005)
    assert day.dawn_speed == pytest.approx(abs(change) / 2400, rel=0.05)
    expected_minutes = [-10, 25] if migration != "none" else [np.nan, np.nan]
    assert [day.dawn_change_minutes, day.dusk_change_minutes] == pytest.approx(expected_minutes, abs=1, nan_ok=True)


def test_twilight_change_in_gap_has_no_time_and_hourly_record_has_migration_type():
    features = build_features(build_migration(160, 60).drop(range(1440 + 340, 1440 + 360)), **FIXED_DAYLIGHT)
    assert features.descriptors.dawn_change_minutes.isna().tolist() == [False, True, False]
    hourly = build_features(build_migration(160, 60, 1800), **FIXED_DAYLIGHT).descriptors
    assert hourly.migration.eq("normal").all() and hourly.dawn_depth.isna().all()


def test_civil_twilight_matches_almanac_and_is_missing_in_polar_summer():
    twilight = compute_solar_twilight(build_days("2020-06-21"), np.array([51.5]), np.array([-0.13]), "sunrise")
    for times, expected in zip(twilight, ["02:55", "03:43", "20:21", "21:09"], strict=True):  # London, in UTC
        assert abs(times[1, 0] - np.datetime64(f"2020-06-21T{expected}")) < np.timedelta64(3, "m")
    polar = build_features(build_migration(160, 60), location={"lat": -80, "lon": 0}).descriptors
    assert polar.migration.isna().all() and polar.moon_up_share.isna().all()


def test_moon_is_new_at_solar_eclipses_and_full_at_lunar_eclipses():
    eclipses = ["1999-08-11T11:03", "2017-08-21T18:26", "2024-04-08T18:17", "2018-07-27T20:22", "2022-11-08T10:59"]
    phase, illumination = compute_moon_phase(np.array(eclipses, "datetime64[ns]"))
    assert np.abs((phase - [0, 0, 0, 0.5, 0.5] + 0.5) % 1 - 0.5).max() < 0.002
    assert illumination == pytest.approx([0, 0, 0, 1, 1], abs=1e-3)
    equator = (np.zeros(1), np.zeros(1))
    for start, hours, expected in (
        ("2018-07-27T12:00", 24, 1),
        ("2017-08-21T12:00", 24, 0),
        ("2024-04-15T18:30", 5, 1),
    ):
        statistics = compute_moon_statistics(build_days(start, hours), equator)
        assert statistics.moon_up_share.item() == pytest.approx(expected, abs=0.03)


def measure_water_column(depths, temperatures):
    table = build_depth_table(depths, 20)
    record = DepthRecord("fish", table, sensors=table[["time"]].assign(temperature=temperatures))
    return compute_features(record, Behaviour(timezone="UTC", zero_offset=False), 20).descriptors.astype(float).iloc[0]


@pytest.mark.parametrize(("centre", "step"), [(30, -8), (55, -6), (41, 4)])
def test_mixed_layer_and_thermocline_of_logistic_profile(centre, step):
    rng = default_rng(centre)
    depths = rng.uniform(0, 100, 4321)
    day = measure_water_column(depths, rng.normal(15 + step / (1 + np.exp((centre - depths) / 3)), 0.02))
    assert day.mixed_layer_depth == pytest.approx(centre - 3 * np.log(abs(step) / 0.5 - 1), abs=0.7)
    assert day.thermocline_depth == pytest.approx(centre, abs=2)
    assert day.max_temperature_gradient == pytest.approx(abs(step) / 12, rel=0.15)


@pytest.mark.parametrize("depth_ranges", [[(0, 30)], [(20, 100)], [(0, 30), (60, 100)]])
def test_mixed_layer_is_missing_if_profile_does_not_resolve_it(depth_ranges):
    rng = default_rng(0)
    depths = rng.permutation(np.concatenate([rng.uniform(*limits, 4321) for limits in depth_ranges]))[:4321]
    assert np.isnan(measure_water_column(depths, np.where(depths < 45, 18.0, 10.0)).mixed_layer_depth)


def test_temperature_preference_recovers_known_selection_ratios():
    rng = default_rng(0)
    # Each of three classes fills a third of the water column, and gets 1/2, 1/3 and 1/6 of the time.
    bins = pd.DataFrame({"depth": np.arange(1, 60, 2), "temperature": np.repeat([12.5, 11.5, 10.5], 10)})
    profiles = pd.concat(
        bins.assign(animal="a", start=day, cluster=1, readings=rng.poisson(np.repeat([90, 60, 30], 10)))
        for day in range(30)
    )
    table = compute_temperature_preference(profiles, WaterColumnSettings(), rng).query("animal == 'a'")
    assert table.ratio.tolist() == pytest.approx([0.5, 1, 1.5], abs=0.03)
    assert table.preference.tolist() == ["avoided", "none", "selected"]


def build_track(step_count, rng):
    x, y = rng.normal(0, 50, (2, step_count)).cumsum(axis=1)
    track = build_depth_table(np.zeros(step_count), 120).drop(columns="depth")
    return track.assign(x=x, y=y, lon=x / 1e5, lat=y / 1e5, radius95=rng.uniform(10, 300, step_count))


def test_interval_radius_contains_each_step_and_uncovered_intervals_have_no_position():
    rng = default_rng(0)
    track = build_track(200, rng).drop(range(100, 110))
    starts = track.time[0] + pd.to_timedelta(rng.uniform(-20, 420, 80), "min")
    intervals = pd.DataFrame({"start": starts, "end": starts + pd.to_timedelta(rng.uniform(0.1, 30, 80), "min")})
    positions = locate_intervals(intervals, track, timedelta(minutes=2))
    assert 0 < positions.x.count() < len(positions)
    for interval, position in zip(intervals.itertuples(), positions.itertuples(), strict=True):
        times = pd.date_range(interval.start.floor("2min"), interval.end.ceil("2min"), freq="2min")
        steps = track[track.time.isin(times)]
        if len(steps) < len(times):
            assert np.isnan(position.x) and np.isnan(position.radius95)
            continue
        distances = np.hypot(steps.x - position.x, steps.y - position.y)
        assert distances.min() == 0 and position.radius95 == pytest.approx((distances + steps.radius95).max(), abs=0.1)
    assert locate_intervals(intervals[:0], track, timedelta(minutes=2)).empty


def build_night_diving(day_count=8):
    """Near the surface from 06:00 to 18:00, and otherwise a dive to about 80 m in each hour."""
    minutes = np.arange(0, day_count * 1440 + 1, 2)
    is_diving = ((minutes + 360) % 1440 < 720) & (minutes % 60 >= 10) & (minutes % 60 < 50)
    return build_depth_table(default_rng(0).normal(np.where(is_diving, 80, 2), 0.3), 120)


def test_days_start_at_configured_hour_and_tables_get_positions(tmp_path):
    depths = build_night_diving().assign(animal="007")
    result = classify_depths(depths, day_start="12:00", k=1, location={"lat": 0, "lon": 0}, timezone="UTC")
    assert result.days.start.dt.hour.eq(12).all() and result.days.date[0] == "2020-01-01" and len(result.days) == 7
    assert result.days.dive_count.eq(12).all() and result.days.migration.eq("reverse").all()
    assert result.depth_statistics.sunrise.dt.strftime("%Y-%m-%d").tolist() == result.days.date.tolist()
    assert result.dives.date.eq("").tolist() == [True] * 6 + [False] * 84 + [True] * 6
    write_classification(result, tmp_path / "behaviour")
    write_csv(build_track(3 * 720, default_rng(0)), tmp_path / "acpf/track.csv")
    write_located_tables(tmp_path / "behaviour", tmp_path / "acpf", "007", timedelta(minutes=2))
    assert read_table(tmp_path / "acpf/behaviours/dives.csv").radius95.count() == 36
    assert read_table(tmp_path / "acpf/behaviours/days.csv").lon.notna().tolist() == [True] * 2 + [False] * 5


@pytest.mark.parametrize(("window", "expected_clusters"), [("6h", [2, 1, 1, 2] * 8), ("diel", [1, 2] * 7 + [1])])
def test_windows_separate_day_from_night_and_classifier_keeps_them(window, expected_clusters, tmp_path):
    result = classify_depths(build_night_diving(), window=window, k=2, **FIXED_DAYLIGHT)
    assert result.days.cluster.tolist() == expected_clusters
    assert result.days.dive_count.gt(0).tolist() == [cluster == 2 for cluster in expected_clusters]
    if window == "6h":
        write_classification(result, tmp_path)
        applied = classify_depths(build_night_diving(), classifier=tmp_path / "classifier.json", **FIXED_DAYLIGHT)
        assert applied.days.cluster.tolist() == expected_clusters
        write_features(result.get_features("animal"), tmp_path / "animals/animal")
        for plot in list_plots(tmp_path):
            assert any(ax.has_data() or ax.collections for ax in plot.draw().axes), plot.name


def test_windows_follow_local_clock_across_clock_change():
    depths = build_depth_table(default_rng(0).uniform(10, 20, 3 * 144), 600, "2020-03-28")
    windows = build_features(depths, window="12h", timezone="Europe/London").days
    assert ((windows.end - windows.start) / pd.Timedelta(hours=1)).tolist() == [12, 12, 11, 12, 12, 12]


@pytest.mark.parametrize(
    "settings",
    [{"window": "5h"}, {"window": "6h", "features": ["diel"]}, {"dives": {"shape_cutoffs": [0.5, 0.2]}}],
)
def test_invalid_settings_are_rejected(settings):
    with pytest.raises(ValidationError):
        Behaviour(**settings)
