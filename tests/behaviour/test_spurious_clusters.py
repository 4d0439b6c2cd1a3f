"""Outliers, continua, tag differences and edge effects must not create clusters. Descriptions must match the data."""

from functools import cache

import numpy as np
import pandas as pd
import pytest
from behaviour.diving_records import (
    FIXED_DAYLIGHT,
    build_depth_table,
    build_features,
    compute_accuracy,
    read_record,
    simulate_record,
)
from numpy.random import default_rng
from sites import REFERENCE_DATA_DIRECTORY, requires_reference_data

from finpath import classify_depths
from finpath.behaviour.partitions import fit_partition
from finpath.behaviour.plots import list_plots
from finpath.behaviour.pooling import REASON_OUTLIER
from finpath.behaviour.select_k import choose_k, compute_k_curves
from finpath.commands.check import check_study
from finpath.config import parse_config
from finpath.errors import InputError
from finpath.simulation.diving import add_tag_artefacts, simulate_continuous_process


def classify_faulty_record(name):
    depths = read_record(REFERENCE_DATA_DIRECTORY / f"faults/diving/{name}.csv.gz").depths
    return classify_depths(depths, location={"lat": 57, "lon": -136})


def has_note(result, text):
    return result.notes.message.str.contains(text, regex=False).any()


@requires_reference_data
def test_single_spike_is_reported_and_does_not_change_clusters():
    result = classify_faulty_record("one-bad-reading")
    assert result.clusters.days.tolist() == [273, 91]
    assert has_note(result, "0 m at 2020-06-15T16:00:00Z")


@requires_reference_data
def test_days_on_deck_are_cropped_despite_sensor_drift():
    result = classify_faulty_record("drifted-deck")
    assert result.clusters.days.tolist() == [256, 91]
    assert result.records.live_end[0] == "2020-12-13T23:00:00Z"
    assert result.records.offset_end[0] == pytest.approx(3.2, abs=0.05)


@requires_reference_data
def test_tide_with_forays_gives_at_most_two_tidal_clusters():
    clusters = classify_faulty_record("tide-and-forays").clusters
    assert len(clusters) <= 2 and set(clusters.rhythm) == {"tidal"}


@requires_reference_data
def test_death_is_dated_when_tag_later_floats():
    result = classify_faulty_record("dead-then-afloat")
    assert result.days.end.max() <= pd.Timestamp("2021-04-30") and result.clusters.days.tolist() == [59]
    assert has_note(result, "From 2021-04-30T00:00:00Z")


@cache
def classify_record_with_artefacts():
    """Three behaviours, a deep dive on day 30, every tag artefact, and a thermometer that follows depth."""
    diving = simulate_record(60, 4, ("diel migration", "gliding", "resting"))
    depths = diving.depths[::5].reset_index(drop=True)
    depths.loc[30 * 288 + 100 : 30 * 288 + 111, "depth"] += 1000 * np.hanning(14)[1:-1]
    readings = add_tag_artefacts(depths, default_rng(0), spikes=0)
    readings["temperature"] = 20 - readings.depth.clip(0, 300) / 20
    return diving.truth, readings, classify_depths(readings, **FIXED_DAYLIGHT)


def test_deep_dive_is_reported_as_outlier_and_other_days_are_correct():
    truth, _, result = classify_record_with_artefacts()
    assert result.days.date.tolist() == truth.date.tolist()
    assert result.days.index[result.days.reason == REASON_OUTLIER].tolist() == [30]
    assert compute_accuracy(truth.drop(30), result.days) == 1
    assert "maximum depth 1," in result.outlying_days.description.item()
    assert result.k_curves.set_index("k").chosen[3] >= 0.75
    for plot in list_plots(result):
        if plot.name in ("outlying_days", "time_at_temperature", "depth_by_cluster_1"):
            assert any(ax.has_data() for ax in plot.draw().axes)


def test_descriptions_and_tables_match_readings():
    truth, readings, result = classify_record_with_artefacts()
    readings = readings.assign(date=readings.time.dt.strftime("%Y-%m-%d")).merge(
        result.days[["date", "cluster"]].dropna()
    )
    readings["light"] = np.where(readings.time.dt.hour.between(6, 17), "day", "night")
    for cluster in result.clusters.itertuples():
        cluster_readings = readings[readings.cluster == cluster.cluster]
        lower_depth, _, upper_depth = cluster.description.removeprefix("80% of the time at ").split()[:3]
        assert cluster_readings.depth.between(float(lower_depth), float(upper_depth)).mean() == pytest.approx(
            0.8, abs=0.1
        )
        table = result.cluster_statistics.set_index(["cluster", "measure"]).loc[cluster.cluster]
        assert table["median"]["mean temperature"] == pytest.approx(
            cluster_readings.groupby("date").temperature.mean().median()
        )
    for row in result.time_at_temperature.query("light != 'all'").itertuples():
        cluster_readings = readings.temperature[
            (readings.cluster == row.cluster) & (readings.light == row.light)
        ].round(1)
        assert row.share == pytest.approx(cluster_readings.between(row.lower, row.upper, "left").mean(), abs=0.01)
    assert np.allclose(result.time_at_depth.groupby(["cluster", "light"]).share.sum(), 1)
    january = result.days.cluster[result.days.date < "2000-02"].value_counts(normalize=True).sort_index()
    assert np.allclose(result.months.query("month == '2000-01' and days > 0").share, january)
    periods = truth.join(result.days.cluster).merge(result.clusters).groupby("behaviour").period_hours.first()
    assert periods[["diel migration", "gliding", "resting"]].tolist() == pytest.approx([24, 3, 12.42], rel=0.1)


@pytest.mark.parametrize("seed", range(2))
def test_random_walk_gives_one_cluster_without_period(seed):
    result = classify_depths(simulate_continuous_process(40, default_rng(seed), "random walk", 30), **FIXED_DAYLIGHT)
    assert len(result.clusters) == 1 and result.clusters.period_hours.isna().all()


@pytest.mark.parametrize(("days", "distribution"), [(12, "normal"), (100, "uniform"), (100, "exponential")])
def test_unimodal_gradient_gives_one_cluster(days, distribution):
    rng = default_rng(0)
    points = getattr(rng, distribution)(size=(days, 1)) + rng.normal(0, 0.15, (days, 20))
    assert choose_k(compute_k_curves((points - points.mean(0)) / points.std(0), rng)) == 1


@pytest.mark.parametrize("process", ["tide", "smooth migration"])
def test_first_and_last_days_keep_wavelet_power(process):
    for start in (0, 20, 45):
        power = build_features(
            simulate_continuous_process(12, default_rng(0), process)[start:], **FIXED_DAYLIGHT
        ).wavelets.filter(like="power_mean")
        peak = power[power.median().idxmax()]
        assert np.allclose(peak.iloc[[0, -1]], peak.median(), rtol=0.25)  # zero padding would halve it


def test_low_movement_days_do_not_cluster_by_tag_resolution():
    rng = default_rng(0)
    hours = np.arange(30 * 144 + 1) / 6
    is_active = hours // 24 % 10 >= 7
    tags = []
    for name, step, noise in (("fine", 0.01, 0.01), ("coarse", 1, 0.02), ("noisy", 0.1, 0.25)):
        depth = rng.normal(60 + 0.6 * np.sin(2 * np.pi * hours / 12.42), noise) - is_active * rng.uniform(
            0, 30, len(hours)
        )
        tags.append(build_depth_table((depth / step).round() * step, 600).assign(animal=name))
    days = classify_depths(pd.concat(tags), **FIXED_DAYLIGHT).days
    assert (days.cluster == np.tile(np.where(is_active[:-1:144], 1, 2), 3)).all()


def test_sensors_are_features_only_when_requested():
    depths = simulate_continuous_process(16, default_rng(0), "wandering", 30)
    is_warm = depths.time.dt.day % 2 == 0
    depths = depths.assign(
        Temperature=np.where(is_warm, 15, 8) + default_rng(1).normal(0, 0.1, len(is_warm)), light=3.0
    )
    result = classify_depths(depths, k=2, features=["temperature"])
    assert result.days.cluster.diff().abs()[1:].eq(1).all()
    assert result.depth_statistics.light_mean.eq(3).all()
    assert "temperature_mean" not in classify_depths(depths, k=2).features
    with pytest.raises(InputError, match="no feature called 'salinity'"):
        classify_depths(depths, features=["salinity"])


def test_check_reports_too_coarse_sampling_interval(tmp_path):
    for name, hours in (("slow", 4), ("quick", 3)):
        build_depth_table(default_rng(0).uniform(20, 90, 50), 3600 * hours).to_csv(
            tmp_path / f"{name}.csv", index=False
        )
    config = parse_config({"inputs": {"depths": "*.csv"}, "timezone": "UTC"}, tmp_path)
    text = check_study(config)
    assert "too coarse, slow: Its depths are 4h or more apart" in text and "too coarse, quick" not in text


def test_twelve_outliers_in_five_years_do_not_mask_seasonal_clusters():
    rng = default_rng(0)
    is_winter = np.arange(1800) % 365 < 110
    points = rng.normal(size=(1800, 20)) * np.where(is_winter, 1, 0.3)[:, None]
    points[is_winter, :9] += 3
    points[::300, 9:] += 14
    points[150::300, 9:] -= 14
    points = (points - points.mean(0)) / points.std(0)
    curves = compute_k_curves(points, rng).set_index("k", drop=False)
    k = choose_k(curves)
    labels = fit_partition(points, k, rng, extra_clusters=curves.spare[k]).labels
    assert np.bincount(labels[is_winter]).argmax() != np.bincount(labels[~is_winter]).argmax()
