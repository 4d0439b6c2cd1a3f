"""Weights, local time and statistics, against values computed by hand or directly from the readings."""

import numpy as np
import pandas as pd
import pytest
from scipy import stats

from finpath.sensors.groups import summarize_groups
from finpath.sensors.local_time import build_local_time
from finpath.sensors.readings import SensorReadings, iter_sensor_readings
from finpath.sensors.summaries import summarize_sensor
from finpath.sensors.time_at_depth import merge_depth_bins
from finpath.spaceuse.groups import Group
from finpath.study.animal import Animal

UTC_TIME = build_local_time(None, None)


def build_readings(times, values):
    times = pd.DatetimeIndex(times).as_unit("ns").to_numpy()
    values = np.broadcast_to(np.asarray(values, float), times.shape)
    order = np.argsort(times)
    return SensorReadings("depth", "transmitted", times[order], values[order, None])


def compute_summary(times, values, local_time=UTC_TIME):
    return summarize_sensor(build_readings(times, values), local_time).summary.set_index(["by", "level"])


@pytest.mark.parametrize("interval", ["20s", "2min", "1h"])
def test_regular_series_gives_the_unweighted_statistics(interval):
    """The record begins and ends within a date, and includes the end of daylight saving time."""
    times = pd.date_range("2021-10-29 17:00", "2021-11-02 04:00", freq=interval, inclusive="left")
    values = np.random.default_rng(1).gamma(2, 10, len(times))
    summary = compute_summary(times, values, build_local_time("Europe/London", None))
    local_times = times.tz_localize("UTC").tz_convert("Europe/London")
    labels_by_name = {
        "all": np.full(len(times), "all"),
        "hour": local_times.hour,
        "month": local_times.strftime("%Y-%m"),
    }
    for name, labels in labels_by_name.items():
        for level, subset in pd.Series(values).groupby(np.asarray(labels)):
            row = summary.loc[name, str(level)]
            assert row["readings"] == len(subset)
            assert row["mean"] == pytest.approx(subset.mean())
            for column, probability in {"q05": 0.05, "median": 0.5, "q95": 0.95}.items():
                assert (subset < row[column]).mean() <= probability <= (subset <= row[column]).mean()


@pytest.mark.parametrize("burst_duration", ["30min", "24h"])
def test_burst_counts_only_for_its_own_date(burst_duration):
    daily_times = pd.date_range("2021-06-01", "2021-06-29").delete(14).append(pd.DatetimeIndex(["2021-06-30 23:30"]))
    burst_start = pd.Timestamp("2021-06-15")
    burst_times = pd.date_range(burst_start, burst_start + pd.Timedelta(burst_duration), 1001, inclusive="left")
    row = compute_summary(daily_times.append(burst_times), np.repeat([20, 2], [29, 1000])).loc["month", "2021-06"]
    assert row["readings"] == 1029
    assert row["mean"] == pytest.approx((29 * 20 + 2) / 30)
    assert row["median"] == 20


def test_hours_of_a_date_count_equally():
    times = pd.date_range("2021-06-01 03:00", periods=50, freq="min").append(pd.DatetimeIndex(["2021-06-01 15:10"]))
    row = compute_summary(times, [2] * 50 + [10]).loc["all", "all"]
    assert row[["mean", "hours"]].tolist() == pytest.approx([6, 2])


@pytest.mark.parametrize("seed", range(5))
def test_repeating_an_hours_readings_changes_only_the_count(seed):
    rng = np.random.default_rng(seed)
    times = pd.Timestamp("2021-03-01") + pd.to_timedelta(rng.choice(80 * 1440, 300, replace=False), unit="min")
    values = rng.normal(10, 3, len(times))
    repeat_counts = np.where(times.floor("h") == times[0].floor("h"), 40, 1)
    local_time = build_local_time("Europe/Oslo", (60, 5))
    expected = compute_summary(times, values, local_time)
    repeated = compute_summary(times.repeat(repeat_counts), values.repeat(repeat_counts), local_time)
    assert repeated["mean"].to_numpy() == pytest.approx(expected["mean"].to_numpy())
    assert repeated["readings"].groupby("by").sum().tolist() == [repeat_counts.sum()] * 4


@pytest.mark.parametrize(
    ("timezone", "location", "expected_hour", "expected_month"),
    [
        ("Australia/Sydney", (-34, 151), "9", "2021-02"),
        ("UTC", (-34, 151), "8", "2021-02"),
        ("Etc/UTC", (-34, 151), "8", "2021-02"),
        (None, (-34, 151), "8", "2021-02"),
        ("Europe/London", (56, -30), "22", "2021-01"),
        (None, None, "22", "2021-01"),
    ],
)
def test_hours_and_months_are_local(timezone, location, expected_hour, expected_month):
    summary = compute_summary(["2021-01-31 22:30"], 5, build_local_time(timezone, location))
    assert summary.loc["hour"].index.tolist() == [expected_hour]
    assert summary.loc["month"].index.tolist() == [expected_month]
    assert ("diel" in summary.index) == (location is not None)


def test_day_lasts_from_sunrise_to_sunset():
    """At Greenwich on 21 June, the sun rises at 03:43 and sets at 20:21 UTC."""
    times = [f"2021-06-21 {time}" for time in ("03:35", "03:50", "20:15", "20:30")]
    diel = compute_summary(times, [1, 9, 9, 1], build_local_time(None, (51.48, 0))).loc["diel"]
    assert diel["mean"].to_dict() == {"day": 9, "night": 1}


def test_polar_day_has_no_night():
    times = pd.date_range("2021-06-21", periods=24, freq="h")
    assert compute_summary(times, 3, build_local_time(None, (78, 15))).loc["diel"].index.tolist() == ["day"]


def test_daily_positions_override_the_location():
    positions = pd.DataFrame({"date": ["2021-03-01", "2021-09-01"], "lat": 0, "lon": [0, 170]})
    local_time = build_local_time(None, (0, 0), positions)
    diel = compute_summary(["2021-03-01 12:00", "2021-09-01 12:00"], [1, 2], local_time).loc["diel"]
    assert diel["mean"].to_dict() == {"day": 1, "night": 2}


def test_each_sensor_has_its_own_readings_and_source():
    times = pd.date_range("2021-06-01", periods=4, freq="h", unit="ns")
    animal = Animal(
        "a",
        detections=pd.DataFrame({"time": times[:2], "deployment": 0}),
        depths=pd.DataFrame({"time": times, "depth": 5.0}),
        sensors=pd.DataFrame({"time": times, "temperature": 9.0, "activity": [1, 2, np.nan, np.nan], "tilt": np.nan}),
    )
    sensors = [(readings.sensor, readings.source, len(readings.times)) for readings in iter_sensor_readings(animal)]
    assert sensors == [("depth", "archived", 4), ("temperature", "archived", 4), ("activity", "transmitted", 2)]


def test_time_at_depth_has_round_bins_that_include_their_top():
    readings = build_readings(pd.date_range("2021-06-01", periods=5, freq="h"), [-0.3, 1.9, 2, 3.9, 40])
    fine_bins = summarize_sensor(readings, UTC_TIME).time_at_depth.assign(animal="a")
    table = merge_depth_bins(fine_bins, max_q95_m=40)
    np.testing.assert_allclose(table[["top", "bottom", "share"]], [[0, 2, 0.4], [2, 4, 0.4], [40, 42, 0.2]])


def test_group_mean_has_the_animal_as_its_unit():
    means = [2.0, 4.0, 9.0, 30.0]
    summary = pd.DataFrame({"animal": list("abcd"), "mean": means, "readings": [5000, 3, 10, 1]})
    summary = summary.assign(sensor="depth", by="all", level="all")
    groups = [Group("sex", "F", list("abc"), ""), Group("sex", "M", ["d"], ""), Group("sex", "X", ["untagged"], "")]
    table = summarize_groups(summary, groups).set_index("group")
    assert table["animals"].to_dict() == {"": 4, "F": 3, "M": 1}
    assert table["mean"].tolist() == [11.25, 5, 30]
    expected_interval = stats.ttest_1samp(means[:3], 0).confidence_interval()
    assert table.loc["F", ["lower", "upper"]].tolist() == pytest.approx(list(expected_interval))
    assert table.loc["M", ["lower", "upper"]].isna().all()
