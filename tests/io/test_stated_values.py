"""Values that a file states outside its main columns: errors, zones, counts, beacons and directories."""

import zipfile

import numpy as np
import pandas as pd
import pytest
import shapely

from finpath.config.inputs import Source
from finpath.io.reasons import DropReason
from finpath.io.spatial.coordinates import unwrap_geometries
from finpath.io.tables.identifiers import strip_receiver_models
from finpath.io.tables.records import read_records

DEPTH_FILE = "time,depth\n2022-06-01T00:00Z,1\n2022-06-01T01:00Z,2\n"


def format_times(times):
    return times.dt.strftime("%Y-%m-%d %H:%M").tolist()


@pytest.mark.parametrize(
    ("headers", "values", "expected_error_m"),
    [
        ("Error radius", "350", 350),
        ("Horizontal accuracy (km)", "1.5", 1500),
        ("Error radius,Error Semi-major axis,Error Semi-minor axis", "100,400,25", 400),
        ("lc,smaj,smin", "B,800,50", 800),
        ("lc,smaj,smin", "B,NA,NA", 10_000),
        ("Location class", "3", 500),
        ("Quality", "A", 6000),
        ("Quality", "3", np.nan),
    ],
)
def test_fix_error_follows_stated_error_then_location_class(read_table, headers, values, expected_error_m):
    table = read_table("fixes", f"animal,time,lon,lat,{headers}\na,2023-03-01T04:00Z,3,41,{values}\n")
    np.testing.assert_equal(table["error"].to_numpy(), [expected_error_m])


def test_fix_of_class_z_is_dropped(read_content):
    records = read_content("fixes", "id,date,lc,lon,lat\na,2023-03-01 04:00,Z,3,41\na,2023-03-01 05:00,1,3,41\n")
    assert records.dropped["reason"].tolist() == [DropReason.INVALID_LOCATION_CLASS]
    assert records.table["error"].tolist() == [1500]


@pytest.mark.parametrize(
    ("header", "month", "timezone", "expected_time"),
    [
        ("time (EST)", "01", "America/New_York", "17:00"),
        ("time_est", "07", "Etc/GMT+5", "17:00"),
        ("time (Eastern)", "07", "America/New_York", "16:00"),
        ("time (AEST)", "01", "Australia/Brisbane", "02:00"),
        ("time (hh:mm UTC+10)", "01", "UTC", "02:00"),
        ("time (local; GMT -4)", "01", "UTC", "16:00"),
    ],
)
def test_zone_in_header_is_applied(read_table, header, month, timezone, expected_time):
    table = read_table("depths", f"{header},depth\n2023-{month}-15 12:00,1\n", timezone)
    assert format_times(table["time"]) == [f"2023-{month}-15 {expected_time}"]


@pytest.mark.parametrize(
    ("header", "timezone"),
    [("time (EST)", "UTC"), ("time (EST)", "America/New_York"), ("timePDT", "UTC"), ("time (Pacific Time)", "UTC")],
)
def test_zone_abbreviation_that_contradicts_default_zone_is_rejected(read_errors, read_table, header, timezone):
    content = f"{header},depth\n2023-07-15 12:00,1\n"
    assert "abbreviation" in read_errors("depths", content, timezone)
    assert format_times(read_table("depths", content, timezone, timezone="Etc/GMT+5")["time"]) == ["2023-07-15 17:00"]


@pytest.mark.parametrize(
    ("kind", "content", "header"),
    [
        ("fixes", "animal,time,lon,lat,HDOP\na,2023-03-01T04:00Z,3,41,2\n", "HDOP"),
        ("depths", "time,depth,UTC offset\n2023-03-01 04:00,3,-5\n", "UTC offset"),
        ("detections", "time,receiver,tag,ADC\n2023-03-01T04:00Z,R,T,50\n", "ADC"),
        ("detections", "time,receiver,tag,Sensor 1,Sensor 2\n2023-03-01T04:00Z,R,T,50,60\n", "Sensor 2"),
        ("receivers", "receiver,start,end,lon,lat,Lead project\nR,2023-01-01,2023-02-01,3,41,P\n", "Lead project"),
        ("receivers", "receiver,start,end,lon,lat,Moored beacon\nR,2023-01-01,2023-02-01,3,41,7\n", "Moored beacon"),
    ],
)
def test_unused_relevant_column_gets_note(read_content, kind, content, header):
    assert f"The column {header!r} is not used" in " ".join(read_content(kind, content, "UTC").notes["message"])


def test_empty_relevant_column_gets_no_note(read_content):
    assert read_content("detections", "time,receiver,tag,ADC\n2023-03-01T04:00Z,R,T,\n").notes.empty


@pytest.mark.parametrize(
    ("names", "expected_animals"),
    [
        (["A101/dst.csv", "A202/dst.csv"], ["A101", "A202"]),
        (["Ada/data/log.csv", "Bob/data/log.csv", "Bob/data/log2.csv"], ["Ada", "Bob"]),
        (["2021/A101/dst.csv", "2022/A101/dst.csv", "2022/A202/dst.csv"], ["A101", "A202"]),
        (["1987/dst.csv", "2210/dst.csv"], ["1987", "2210"]),
        (["2021/Ada.csv", "2022/Ada.csv", "2022/Bob.csv"], ["Ada", "Bob"]),
        (["north/A101.csv", "south/A101.csv"], ["A101"]),
    ],
)
@pytest.mark.parametrize("source_path", ["tags", "tags/**/*.csv", "tags.zip"])
def test_directory_names_animal_if_file_name_does_not(tmp_path, names, expected_animals, source_path):
    with zipfile.ZipFile(tmp_path / "tags.zip", "w") as archive:
        for name in names:
            archive.writestr(name, DEPTH_FILE)
        archive.extractall(tmp_path / "tags")
    records = read_records("depths", [Source(path=tmp_path / source_path)])
    assert records.problems == []
    assert sorted(set(records.table["animal"])) == expected_animals


def test_long_table_keeps_each_tags_temperatures(read_table):
    rows = ["A,Pressure,10,m", "B,Pressure,20,m", "A,Temp,50,F", "B,Temp,68,F"]
    header = "timestamp_utc,tag_id,measurement_type,measurement_value,measurement_unit\n"
    table = read_table("depths", header + "".join(f"2020-07-12 12:00,{row}\n" for row in rows))
    assert table[["animal", "depth", "temperature"]].to_numpy().tolist() == [["A", 10, 10], ["B", 20, 20]]


@pytest.mark.parametrize(
    ("text", "expected_days"),
    [("1,200", 1200), ("1.200", 1200), ("1 200 days", 1200), ("1,200.0", 1200), ("1,5 weeks", 10.5), ("400.0", 400)],
)
def test_battery_life_accepts_grouped_thousands(read_table, text, expected_days):
    table = read_table("animals", f'animal,release_time,tag_life\na,2023-01-01,"{text}"\n')
    assert (table["battery_end"] - table["release_time"])[0] == pd.Timedelta(days=expected_days)


@pytest.mark.parametrize(
    ("headers", "values"),
    [
        ("Surgery date,Release time", "2023-02-28,10:00 PM"),
        ("Tag date,Rel date,Rel time", "2023-02-20,2023-02-28,22:00"),
        ("Tagging date time,Release time", "2023-02-20 09:00,2023-02-28 22:00"),
    ],
)
def test_release_time_takes_tagging_date_only_if_it_has_no_date(read_table, headers, values):
    table = read_table("animals", f"animal,{headers}\na,{values}\n", "UTC")
    assert format_times(table["release_time"]) == ["2023-02-28 22:00"]


def test_conventional_date_order_is_rejected_if_other_order_gives_consecutive_days(read_errors):
    rows = "".join(f"{day:02}/04/2024 10:00:00,G72AB12C3,Weir,140\n" for day in (9, 10, 11))
    assert "date_order" in read_errors("detections", f"DateTime,TagCode,SiteName,SigStr\n{rows}", "UTC")


@pytest.mark.parametrize("names", [["VR3-180_1", "VR3-307_1"], ["VR2W-69-300100", "VR2W-180-300100"]])
def test_distinct_receivers_keep_distinct_names(names):
    assert len(set(strip_receiver_models(names).normalized.values())) == 2


def test_box_across_antimeridian_keeps_its_area():
    rng = np.random.default_rng(1)
    for west_extent, east_extent in rng.uniform(0.001, 20, (20, 2)):
        crossing = shapely.box(180 - west_extent, 10, -180 + east_extent, 11)
        for others in ([], [shapely.box(0, 0, 1, 1)]):
            areas = shapely.area(unwrap_geometries(np.array([crossing, *others])))
            np.testing.assert_allclose(areas, [west_extent + east_extent, *[1] * len(others)])


@pytest.mark.parametrize(
    "bounds", [(-180, -90, 180, -60), (-179.9, -80, 179.9, 80), (-100, 0, 100, 10), (0, 0, 360, 9)]
)
def test_global_box_is_not_unwrapped(bounds):
    assert unwrap_geometries(np.array([shapely.box(*bounds)]))[0].bounds == bounds
