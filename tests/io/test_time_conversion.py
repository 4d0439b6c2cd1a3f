"""Timestamp formats, date order, time zones and daylight saving transitions."""

import time

import numpy as np
import pandas as pd
import pytest


def build_depths_csv(*timestamps, header="time"):
    return f"{header};depth\n" + "".join(f"{timestamp};{row}\n" for row, timestamp in enumerate(timestamps))


def format_times(table, name="time"):
    return [timestamp.isoformat(" ") for timestamp in table[name]]


@pytest.mark.parametrize(
    "timestamp",
    [
        "2024-01-31T14:05:00Z",
        "2024-01-31 14:05",
        "2024-01-31T19:35:00+05:30",
        "2024-01-31 10:05:00.000 -0400",
        "2024-01-31 14:05:00 UTC",
        "2024/1/31 14:05:00",
        "31/01/2024 14:05",
        "31.01.2024, 14:05:00",
        "1/31/24 2:05 PM",
        "1/31/2024 2:05:00\u202fp.m.",
        "31 Jan 2024 14:05",
        "Wed, January 31st, 2024 14:05",
        "31/ene/24 14:05:00",
        "31 janv. 2024 14:05",
        "14:05:00 31-Jan-2024",
        "14:05:00 31-Jan-2024 GMT",
        "20240131T140500Z",
    ],
)
def test_timestamp_formats_parse_to_the_same_instant(read_table, timestamp):
    assert format_times(read_table("depths", build_depths_csv(timestamp), "UTC")) == ["2024-01-31 14:05:00"]


@pytest.mark.parametrize(
    "time_format",
    ["%d/%m/%Y %H:%M:%S", "%m/%d/%y %I:%M:%S %p", "%H:%M:%S %d-%b-%Y", "%Y.%m.%d %H:%M:%S", "%d.%m.%y %H:%M:%S"],
)
def test_random_times_round_trip(read_table, time_format):
    seconds = np.sort(np.random.default_rng(1).integers(0, 400 * 86400, 300))
    times = pd.Timestamp("2019-06-01") + pd.to_timedelta(seconds, unit="s")
    assert list(read_table("depths", build_depths_csv(*times.strftime(time_format)), "UTC")["time"]) == list(times)


def test_ambiguous_date_order_is_an_error_unless_a_row_or_option_resolves_it(read_table, read_errors):
    timestamps = ["01/01/2024 10:00", "01/02/2024 10:00"]
    message = read_errors("depths", build_depths_csv(*timestamps), "UTC")
    assert "line 3" in message and "ambiguous" in message and "date_order: dmy" in message
    assert (
        format_times(read_table("depths", build_depths_csv(*timestamps), "UTC", date_order="mdy"))[1]
        == "2024-01-02 10:00:00"
    )
    assert (
        format_times(read_table("depths", build_depths_csv(*timestamps, "13/02/2024 10:00"), "UTC"))[1]
        == "2024-02-01 10:00:00"
    )
    assert "line 3" in read_errors("depths", build_depths_csv("13/02/2024 10:00", "02/14/2024 10:00"), "UTC")


def test_possible_two_digit_year_first_is_ambiguous(read_errors):
    assert "year first" in read_errors("depths", build_depths_csv("16/09/28 10:00", "16/09/29 10:00"), "UTC")


def test_end_column_determines_date_order_of_start_column(read_table):
    assert format_times(read_table("servicing", "receiver,start,end\nA,01/02/2024,14/02/2024\n"), "start") == [
        "2024-02-01 00:00:00"
    ]


@pytest.mark.parametrize(
    ("timestamp", "cause"),
    [
        ("45322.586", "serial number"),
        ("2024-07-01 14:05 BST", "abbreviation"),
        ("2024-07-01 25:05", "not a date and time"),
        ("2024-07-01 14:05 PM", "not a date and time"),
        ("14:05:00", "not a date and time"),
        ("59:59.8", "not a date and time"),
        ("2024-03-31 01:30", "never happened in Europe/London"),
    ],
)
def test_invalid_timestamps_are_rejected(read_errors, timestamp, cause):
    assert cause in read_errors("depths", build_depths_csv(timestamp), "Europe/London")


def test_time_zone_precedence_is_file_then_input_then_config(read_table, read_errors):
    timestamp = "2024-07-01 12:00"
    assert "timezone" in read_errors("depths", build_depths_csv(timestamp))
    assert format_times(read_table("depths", build_depths_csv(timestamp), "Europe/Paris")) == ["2024-07-01 10:00:00"]
    assert format_times(read_table("depths", build_depths_csv(timestamp), "Europe/Paris", timezone="Etc/GMT+5")) == [
        "2024-07-01 17:00:00"
    ]
    zone_in_header = build_depths_csv(timestamp, header="Time (GMT+10)")
    assert format_times(read_table("depths", zone_in_header, "Europe/Paris", timezone="Etc/GMT+5")) == [
        "2024-07-01 02:00:00"
    ]
    zone_per_row = f"time,timezone,depth\n{timestamp},UTC,1\n{timestamp},America/Halifax,1\n"
    assert format_times(read_table("depths", zone_per_row)) == ["2024-07-01 12:00:00", "2024-07-01 15:00:00"]


def test_format_time_zone_overrides_config_but_not_input(read_table):
    text = "Timestamp,Receiver,CodeSpace,Signal\n2024-07-01 12:00:00,1,R64K,5\n"
    assert format_times(read_table("detections", text, "Europe/Paris")) == ["2024-07-01 12:00:00"]
    assert format_times(read_table("detections", text, timezone="Europe/Paris")) == ["2024-07-01 10:00:00"]


def test_date_only_values_are_midnight_and_end_dates_are_inclusive(read_table, read_errors):
    period = "receiver,start,end\nA,2024-03-30,2024-03-31\n"
    assert format_times(read_table("servicing", period), "end") == ["2024-04-01 00:00:00"]
    assert format_times(read_table("servicing", period, "Europe/London"), "end") == ["2024-03-31 23:00:00"]
    date_only_midnight = build_depths_csv("2024-07-01T23:58:00Z", "2024-07-02")
    assert format_times(read_table("depths", date_only_midnight, "Europe/Paris"))[1] == "2024-07-02 00:00:00"
    assert "no time of day" in read_errors("depths", build_depths_csv("2024-07-01", "2024-07-01"))


def test_date_and_time_columns_are_joined(read_table):
    assert format_times(read_table("depths", "Date,Time,Depth\n31/01/2024,9:05,1\n", "UTC")) == ["2024-01-31 09:05:00"]


@pytest.mark.parametrize("step", ["2min", "15min", "1h"])
@pytest.mark.parametrize("arrangement", ["as logged", "newest first", "sorted by local time"])
@pytest.mark.parametrize(("timezone", "day"), [("Europe/London", "2023-10-28"), ("America/New_York", "2023-03-11")])
def test_regular_series_stays_regular_across_dst_transition(read_table, step, arrangement, timezone, day):
    utc_times = pd.date_range(f"{day} 20:00", periods=pd.Timedelta("14h") // pd.Timedelta(step), freq=step, tz="UTC")
    rows = pd.DataFrame({"time": utc_times.tz_convert(timezone).tz_localize(None), "depth": range(len(utc_times))})
    if arrangement == "newest first":
        rows = rows[::-1]
    elif arrangement == "sorted by local time":
        rows = rows.sort_values("time", kind="stable")
    table = read_table("depths", rows.to_csv(index=False), timezone).sort_values("depth")
    assert list(table["time"]) == list(utc_times.tz_localize(None))


@pytest.mark.parametrize("order", [["utc"], ["receiver", "utc"], ["animal", "utc"]])
def test_ambiguous_detection_times_are_resolved_by_record_order(read_table, order):
    rng = np.random.default_rng(2)
    utc_times = pd.Timestamp("2023-11-05 04:00", tz="UTC") + pd.to_timedelta(rng.integers(0, 4 * 3600, 200), unit="s")
    rows = pd.DataFrame({"utc": utc_times, "receiver": rng.integers(0, 3, 200), "animal": rng.integers(0, 3, 200)})
    rows = rows.assign(time=utc_times.tz_convert("America/New_York").tz_localize(None)).sort_values(order)
    table = read_table("detections", rows.drop(columns="utc").to_csv(index=False), "America/New_York")
    assert list(table["time"]) == list(rows["utc"].dt.tz_localize(None))


def test_unresolvable_ambiguous_time_is_dropped(read_content):
    rows = "".join(f"a,2023-10-29 {time_of_day},1\n" for time_of_day in ("00:10", "01:30", "03:00"))
    records = read_content("detections", "animal,time,receiver\n" + rows, "Europe/London")
    assert list(records.dropped["line"]) == [3] and "clock change" in records.dropped["reason"][0]


def test_equal_local_times_mark_dst_transition_unless_rows_are_duplicated(read_content, read_table):
    rows = [f"a,2023-10-29 {time_of_day},1\n" for time_of_day in ("00:30", "01:30", "01:30", "02:30")]
    table = read_table("detections", "animal,time,receiver\n" + "".join(rows), "Europe/London")
    assert list(table["time"].dt.hour) == [23, 0, 1, 2]
    with_duplicates = read_content(
        "detections", "animal,time,receiver\n" + "".join([rows[0], *rows, rows[3]]), "Europe/London"
    )
    assert list(with_duplicates.dropped["line"]) == [4, 5]


@pytest.mark.skipif(not hasattr(time, "tzset"), reason="the process's zone cannot be changed here")
def test_system_time_zone_does_not_affect_results(read_table, monkeypatch):
    with monkeypatch.context() as patch:
        patch.setenv("TZ", "Pacific/Auckland")
        time.tzset()
        table = read_table("depths", build_depths_csv("31/07/2024 12:00"), "Europe/London")
    time.tzset()
    assert format_times(table) == ["2024-07-31 11:00:00"]
