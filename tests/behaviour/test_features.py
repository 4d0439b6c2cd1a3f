"""Features of records with gaps, jitter, interval and clock changes, time on deck, drift and polar days."""

from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from behaviour.diving_records import (
    FIXED_DAYLIGHT,
    TROPICAL_SITE,
    build_depth_table,
    build_features,
    compute_accuracy,
    simulate_record,
)
from numpy.random import default_rng
from numpy.testing import assert_allclose

from finpath.behaviour.depth_statistics import DAILY_COLUMNS, DIEL_COLUMNS
from finpath.behaviour.features import DepthRecord, choose_interval, compute_features
from finpath.behaviour.pandas_api import classify_depths
from finpath.behaviour.records import build_record_from_readings
from finpath.behaviour.sampling import choose_common_interval
from finpath.behaviour.zero_offset import estimate_zero_offset
from finpath.config.behaviour import Behaviour
from finpath.simulation.diving import BEHAVIOURS

SHORT_RECORD = simulate_record(12, 1).depths


def assert_features_equal(first, second, **tolerance):
    assert first.days.date.tolist() == second.days.date.tolist()
    assert_allclose(first.days[list(DAILY_COLUMNS)], second.days[list(DAILY_COLUMNS)], **tolerance)
    assert_allclose(first.wavelets, second.wavelets, **tolerance)


@pytest.mark.parametrize("stride", [1, 15])
def test_clock_jitter_does_not_change_features(stride):
    depths = SHORT_RECORD[::stride]
    jitter = pd.to_timedelta(default_rng(0).integers(-4 * stride, 4 * stride + 1, len(depths)), "s")
    assert_features_equal(
        build_features(depths.assign(time=depths.time + jitter), **FIXED_DAYLIGHT),
        build_features(depths, **FIXED_DAYLIGHT),
    )


def test_record_with_changing_interval_matches_record_at_longer_interval():
    changing = SHORT_RECORD[(SHORT_RECORD.index < 8000) | (SHORT_RECORD.index % 10 == 0)]
    assert_features_equal(
        build_features(changing, **FIXED_DAYLIGHT), build_features(SHORT_RECORD[::10], **FIXED_DAYLIGHT)
    )


def test_interval_need_not_divide_day():
    features = build_features(simulate_record(12, 1, ("gliding",)).depths[::7], **FIXED_DAYLIGHT)
    assert features.summary["interval"] == 420
    assert features.days.coverage.eq(1).all()
    power = features.wavelets.filter(like="power_mean").max(axis=1)
    assert power.min() > 0.5 * power.max()


def test_common_interval_ignores_single_coarse_day_and_sparse_tag():
    assert choose_common_interval([np.r_[[60] * 50, 900], np.full(30, 7200)]) == 60
    assert choose_common_interval([np.r_[[60] * 50, [900] * 3], np.full(30, 120)]) == 900
    assert choose_common_interval([np.full(30, 7200)]) == 7200
    days = build_features(
        SHORT_RECORD[(SHORT_RECORD.index // 1440 != 5) | (SHORT_RECORD.index % 15 == 0)], **FIXED_DAYLIGHT
    ).days
    assert days.reason.str.contains("further apart").tolist() == [day == 5 for day in range(12)]


def test_pooled_tags_cluster_by_behaviour_not_interval():
    tags = {
        "fine": (simulate_record(30, 1), 1),
        "odd": (simulate_record(30, 2), 4),
        "coarse": (simulate_record(30, 3), 10),
    }
    depths = pd.concat(tag.depths[::stride].assign(animal=name) for name, (tag, stride) in tags.items())
    truth = pd.concat(tag.truth.assign(animal=name) for name, (tag, _) in tags.items())
    assert compute_accuracy(truth, classify_depths(depths, **TROPICAL_SITE).days) == 1


def test_wavelet_amplitude_scales_with_depth():
    small, large = (
        build_features(SHORT_RECORD.assign(depth=SHORT_RECORD.depth * factor), **FIXED_DAYLIGHT).wavelets
        for factor in (1, 10)
    )
    assert_allclose(large.filter(like="amplitude"), 10 * small.filter(like="amplitude"), rtol=0.01, atol=1e-3)


@pytest.mark.parametrize("behaviour", ["reverse migration", "bounce diving", "gliding"])
def test_short_gaps_barely_change_wavelet_amplitudes(behaviour):
    depths = simulate_record(12, 1, (behaviour,)).depths
    complete = build_features(depths, **FIXED_DAYLIGHT).wavelets.filter(like="amplitude").mean()
    with_gaps = (
        build_features(depths[depths.index // 20 % 29 != 9], **FIXED_DAYLIGHT).wavelets.filter(like="amplitude").mean()
    )
    assert np.abs(with_gaps - complete).max() < 0.05 * complete.max()


def test_low_coverage_days_are_unclassified_and_later_dates_are_unchanged():
    diving = simulate_record(50, 1)
    day, minute = np.divmod(diving.depths.index, 1440)
    is_missing = ((day >= 10) & (day < 24)) | ((day == 30) & (minute < 720)) | ((day == 31) & (minute // 60 == 3))
    days = classify_depths(diving.depths[~is_missing], **FIXED_DAYLIGHT).days
    assert days.date.tolist() == diving.truth.date.tolist()
    assert days.index[days.cluster.isna()].tolist() == [*range(10, 24), 30]
    assert days.coverage[[9, 10, 17, 30, 31]].tolist() == pytest.approx([1, 0, 0, 0.5, 23 / 24])
    assert compute_accuracy(diving.truth[days.cluster.notna()], days) == 1


def test_stray_timestamp_decades_away_does_not_inflate_series():
    stray = pd.concat([build_depth_table([50], start="1990-01-01"), SHORT_RECORD], ignore_index=True)
    features = build_features(stray, **FIXED_DAYLIGHT)
    assert features.days.reason.eq("").sum() == 12
    assert len(features.series) < 25 * 1440


@pytest.mark.parametrize(("start", "hours"), [("2021-03-25", 23), ("2021-10-28", 25)])
def test_daylight_saving_changes_give_23_and_25_hour_days(start, hours):
    depths = build_depth_table(default_rng(0).uniform(5, 50, 8 * 288), 300, start)
    days = build_features(depths, timezone="Europe/London", sunrise="06:00", sunset="18:00").days
    assert sorted((days.end - days.start) / pd.Timedelta("1h")) == sorted([hours] + [24] * (len(days) - 1))
    local = depths.set_index(depths.time.dt.tz_localize("UTC").dt.tz_convert("Europe/London")).depth
    dates = local.index.strftime("%Y-%m-%d")
    is_light = (local.index.hour >= 6) & (local.index.hour < 18)
    assert_allclose(days.depth_mean, local.groupby(dates).mean()[days.date])
    means = local.groupby([dates, is_light]).mean().unstack().loc[days.date]
    assert_allclose(days.diel_mean * days.depth_max, means[False] - means[True])


def test_day_starts_at_clock_change_when_midnight_is_skipped():
    days = build_features(build_depth_table(np.full(600, 20), 900, "2018-11-01"), timezone="America/Sao_Paulo").days
    assert days.start[days.date == "2018-11-04"].item() == pd.Timestamp("2018-11-04 03:00")
    assert days.coverage.eq(1).all()


def test_days_start_at_solar_midnight_by_default():
    assert build_features(SHORT_RECORD, location={"lat": 0, "lon": 150}).days.start[0] == pd.Timestamp(
        "2000-01-01 14:00"
    )


@pytest.mark.parametrize("start", ["2020-06-15", "2020-12-15"])
def test_diel_migration_is_detected_in_polar_day_and_night(start):
    depths = simulate_record(5, 1, ("diel migration",), start).depths
    days = build_features(depths, location={"lat": 80, "lon": 0}).days
    assert days.polar.all()
    assert days.diel_mean.between(-0.95, -0.7).all()


def test_daylight_can_cross_midnight():
    """At 150°W the sun is up from about 16:00 to 04:00 UTC."""
    hour = np.arange(5 * 288) / 12 % 24
    depths = build_depth_table(np.where((hour >= 16) | (hour < 4), 100, 10), 300, "2020-03-20")
    days = build_features(depths, timezone="UTC", location={"lat": 0, "lon": -150}).days
    assert_allclose(days.diel_mean, -0.9, atol=0.05)


def test_daily_positions_interpolate_across_antimeridian():
    positions = pd.DataFrame({"date": ["2000-01-02", "2000-01-10"], "lat": [0, 40], "lon": [176, -176]})
    settings = Behaviour(timezone="Etc/GMT-12")
    moving = compute_features(DepthRecord("fish", SHORT_RECORD, positions=positions), settings, 60).days.set_index(
        "date"
    )
    halfway = compute_features(DepthRecord("fish", SHORT_RECORD, location=(20, 180)), settings, 60).days.set_index(
        "date"
    )
    assert moving.sunrise["2000-01-06"] == halfway.sunrise["2000-01-06"]
    assert moving.sunrise["2000-01-10"] != halfway.sunrise["2000-01-10"]


def test_constant_depth_days_have_finite_statistics():
    depths = SHORT_RECORD.assign(
        depth=SHORT_RECORD.depth.mask(SHORT_RECORD.index // 1440 == 4, 0).mask(SHORT_RECORD.index // 1440 == 7, 33.3)
    )
    features = build_features(depths, **FIXED_DAYLIGHT)
    assert np.isfinite(features.days[[*DAILY_COLUMNS, *DIEL_COLUMNS]]).all(axis=None)
    assert features.days.depth_max[[4, 7]].tolist() == [0, 33.3]


def test_midnight_jump_is_excluded_from_speeds_by_default():
    depths = build_depth_table(np.repeat([100, 10, 10, 10], 24), 3600)
    speeds = [
        build_features(depths, midnight_jumps=midnight_jumps).days.ascent_max[1] for midnight_jumps in (True, False)
    ]
    assert speeds == [90 / 3600, 0]


def correct_depths(depth, **settings):
    behaviour_settings = Behaviour(**settings)
    record = build_record_from_readings("fish", build_depth_table(depth), behaviour_settings)
    offset, _ = estimate_zero_offset("fish", record.depths, record.excluded_depths, behaviour_settings)
    return record.depths.assign(depth=(record.depths.depth - offset).clip(lower=0))


def test_time_on_deck_and_afloat_is_cropped_and_calibrates_drift():
    true_depths = simulate_record(12, 1, ("resting",)).depths.depth.to_numpy()
    raw_depths = np.r_[
        default_rng(0).normal(-1.5, 0.05, 3000),
        true_depths + np.linspace(-1.5, 2.5, len(true_depths)),
        default_rng(1).normal(2.5, 0.3, 5000),
    ]
    corrected = correct_depths(raw_depths)
    assert corrected.index.tolist() == list(range(3000, 3000 + len(true_depths)))
    assert_allclose(corrected.depth, true_depths, atol=0.05)
    assert len(correct_depths(raw_depths, crop=False).depth) == len(raw_depths)


@pytest.mark.parametrize("drift", [-6, 8])
def test_linear_drift_is_estimated_from_surface_visits(drift):
    true_depths = simulate_record(40, 1).depths.depth.to_numpy()
    raw_depths = true_depths + np.linspace(0, drift, len(true_depths))
    assert_allclose(correct_depths(raw_depths).depth, true_depths, atol=0.4)
    assert_allclose(correct_depths(raw_depths, surface_readings={"fish": (0, drift)}).depth, true_depths, atol=1e-9)
    assert_allclose(correct_depths(raw_depths, zero_offset=False).depth, raw_depths.clip(min=0))


def test_surface_mode_corrects_nonlinear_drift():
    true_depths = simulate_record(40, 1, ("surface", "reverse migration")).depths.depth.to_numpy()
    raw_depths = true_depths + 3 + 2 * np.sin(np.linspace(0, 3, len(true_depths)))
    assert_allclose(correct_depths(raw_depths, zero_offset="surface").depth, true_depths, atol=0.6)


@pytest.mark.parametrize("seed", range(12))
def test_record_without_offset_is_unchanged(seed):
    behaviours = tuple(default_rng(seed).choice(list(BEHAVIOURS), 1 + seed % 4, replace=False))
    depth = simulate_record(20, seed, behaviours).depths.depth.to_numpy()
    assert np.array_equal(correct_depths(depth).depth, depth)


def test_shallow_stationary_animal_is_not_cropped():
    is_stationary = np.arange(20 * 1440) // 720 % 2 == 0
    depth = np.where(is_stationary, 2.0, default_rng(0).uniform(1.5, 8, len(is_stationary)))
    assert np.array_equal(correct_depths(depth).depth, depth)


@pytest.mark.parametrize(
    ("depths", "reason"),
    [
        (SHORT_RECORD[:0], "no depths"),
        (SHORT_RECORD[:1], "no whole day"),
        (SHORT_RECORD[700:2800], "no whole day"),
        (SHORT_RECORD[::360], "3h"),
    ],
)
def test_unusable_record_reports_reason(depths, reason):
    assert reason in build_features(depths).summary["reason"]


def test_unusable_record_does_not_affect_common_interval():
    record = DepthRecord("fish", SHORT_RECORD)
    assert choose_interval([record, replace(record, depths=SHORT_RECORD[:600:30])], Behaviour()) == 60
