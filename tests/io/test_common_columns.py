"""Columns that affect results in any format: corrected values, times of day, identifiers, flags and statuses."""

import zipfile
from datetime import datetime

import pandas as pd
import pytest
import xlwt

from finpath.config.inputs import Source
from finpath.io.tables.records import read_records


@pytest.mark.parametrize(
    "header",
    [
        "Deploy date,Deploy time,Recovery date,Recovery time",
        "start,start time,end,end time",
        "start_date,start_time,end_date,end_time",
        "Date in,Time in,Date out,Time out",
        "Deployment date,Time,Retrieval date,Hour",
    ],
)
def test_separate_date_and_time_columns_are_joined(read_table, header):
    text = f"receiver,lon,lat,{header}\nA,1,2,2024-06-01,14:30,2024-09-01,9:00\nB,1,2,2024-06-01,,2024-09-01,\n"
    table = read_table("receivers", text, "UTC")
    assert list(table["start"]) == [pd.Timestamp("2024-06-01 14:30"), pd.Timestamp("2024-06-01")]
    assert list(table["end"]) == [pd.Timestamp("2024-09-01 09:00"), pd.Timestamp("2024-09-02")]


@pytest.mark.parametrize("name", ["datetime", "date"])
def test_hour_column_derived_from_timestamp_is_ignored(read_table, name):
    text = f"tag,receiver,{name},hour\n1,A,2024-06-01 00:00:00,0\n1,A,2024-06-01 10:30:00,10\n"
    assert list(read_table("detections", text, "UTC")["time"]) == [
        pd.Timestamp("2024-06-01"),
        pd.Timestamp("2024-06-01 10:30"),
    ]


@pytest.mark.parametrize("name", ["corrected_time", "Time (corrected)", "datetime_adjusted"])
def test_corrected_time_is_used_where_present(read_table, name):
    text = f"tag,receiver,time,{name}\n1,A,2024-06-01 10:00,2024-06-01 10:12\n1,A,2024-06-01 10:30,\n"
    assert list(read_table("detections", text, "UTC")["time"]) == [
        pd.Timestamp("2024-06-01 10:12"),
        pd.Timestamp("2024-06-01 10:30"),
    ]
    assert read_table("detections", text, "UTC", columns={"time": "time"})["time"][0] == pd.Timestamp(
        "2024-06-01 10:00"
    )


def test_corrected_depth_inherits_unit_and_is_not_mixed_with_raw_depth(read_table):
    text = "time,depth (ft),depth_corrected\n2024-06-01 10:00Z,12,{}\n2024-06-01 10:01Z,22,\n"
    assert list(read_table("depths", text.format(10))["depth"]) == [3.048]
    assert len(read_table("depths", text.format(""))) == 2


@pytest.mark.parametrize("column", ["tag_id", "Ptt", "Serial number", "fish"])
def test_identifier_column_separates_animals(read_table, column):
    text = f"{column},time,depth\n7,2024-06-01 10:00Z,1\n8,2024-06-02 10:00Z,2\n"
    assert list(read_table("depths", text)["animal"]) == ["7", "8"]


def test_unknown_identifier_or_flag_column_is_an_error_until_configured(read_table, read_errors):
    rows = "".join(f"{value},2024-06-01 10:0{minute}Z,5\n" for minute, value in enumerate("1124"))
    assert "columns: {animal: cod_id}" in read_errors("depths", "cod_id,time,depth\n" + rows)
    assert read_table("depths", "cod_id,time,depth\n" + rows, columns={"animal": "cod_id"})["animal"].nunique() == 3
    assert all(len(read_table("depths", f"{name},time,depth\n" + rows)) == 4 for name in ("dive_id", "humid"))
    flagged = "QC flag,time,depth\n" + rows
    assert "'QC flag' has several values" in read_errors("depths", flagged)
    assert len(read_table("depths", flagged, keep={"QC flag": [1, 2]})) == 3
    assert len(read_table("depths", flagged, keep={"qc_flag": "all"})) == 4


def test_status_and_last_download_limit_deployment_end(read_table, read_errors):
    rows = ["ok,", "lost,", "Flooded,2024-07-01 12:00", "recovered,2024-07-01 12:00", ",2024-09-01 00:00"]
    header = "receiver,lon,lat,start,end,status,last download\n"
    text = header + "".join(f"R,1,2,2024-06-01,2024-09-01 00:00,{row}\n" for row in rows)
    ends = ["2024-09-01", "NaT", "2024-07-01 12:00", "2024-07-01 12:00", "2024-09-01"]
    assert list(read_table("receivers", text, "UTC")["end"]) == list(map(pd.Timestamp, ends))
    assert "'wobbly' is a status" in read_errors("receivers", text.replace("ok", "wobbly"), "UTC")
    assert len(read_table("receivers", text.replace("ok", "wobbly"), "UTC", keep={"status": "all"})) == 5


@pytest.mark.parametrize(
    ("header", "text", "degrees"),
    [
        ("lon", "5° 30.6'W", -5.51),
        ("lon", "W 005 30.600", -5.51),
        ("lon", "-5 30 36", -5.51),
        ("lon", "5º30′36″ E", 5.51),
        ("lon", "5.51W", -5.51),
        ("lon", "-0° 30'", -0.5),
        ("Longitude (°W)", "5.51", -5.51),
        ("lon", "5° 70'W", None),
        ("lon", "5° 30'N", None),
    ],
)
def test_degrees_minutes_and_seconds_are_parsed_or_rejected(read_content, header, text, degrees):
    records = read_content("receivers", f"receiver,start,end,lat,{header}\nA,2024-06-01,2024-07-01,56.5,{text}\n")
    assert list(records.table["lon"]) == ([] if degrees is None else [pytest.approx(degrees)])
    assert bool(records.problems) == (degrees is None)


@pytest.mark.parametrize("option", [{"sheet": "a"}, {"depth_unit": "ft"}, {"crs": "EPSG:32629"}, {"keep": {"qc": 1}}])
def test_inapplicable_option_is_an_error(read_errors, option):
    text = "tag,receiver,time,lon,lat\n1,A,2024-06-01 10:00Z,1,2\n"
    assert f"`{next(iter(option))}`" in read_errors("detections", text, **option)


def test_columns_option_may_map_only_one_column(read_table):
    text = "Date and Time (UTC),Unit,Transmitter,Sensor Value,Sensor Unit\n2021-05-08 05:38:32,VR2W-1,A69-1-1,4,m\n"
    assert list(read_table("detections", text, columns={"receiver": "Unit"})["depth"]) == [4]


def test_xls_tagging_sheet_groups_codes_by_tag_serial(tmp_path):
    workbook = xlwt.Workbook()
    worksheet = workbook.add_sheet("Tag Metadata")
    date_style = xlwt.easyxf(num_format_str="yyyy-mm-dd hh:mm")
    header = ["ANIMAL_ID (floy)", "TAG_SERIAL_NUMBER", "TAG_ID_CODE", "TAG_CODE_SPACE", "UTC_RELEASE_DATE_TIME"]
    rows = [("", 91, 501, "A69-9006"), ("", 91, 502, "A69-9006"), ("none", 92, 7, "A69-1601-7")]
    for row, cells in enumerate([header, *rows], 4):
        for column, cell in enumerate(cells):
            worksheet.write(row, column, cell)
        if row > 4:
            worksheet.write(row, 4, datetime(2024, 6, 1, 8), date_style)
    workbook.save(tmp_path / "tags.xls")
    animals = read_records("animals", [Source(path=tmp_path / "tags.xls")]).table
    assert list(animals["animal"]) == ["A69-9006-501", "A69-9006-501", "A69-1601-7"]
    assert set(animals["release_time"]) == {pd.Timestamp("2024-06-01 08:00")} and list(animals["line"]) == [6, 7, 8]


@pytest.mark.parametrize("packaging", ["directory", "zip", "glob"])
def test_wildlife_computers_download_gives_one_record_per_tag(tmp_path, packaging):
    files = {
        "11-Archive.csv": "Time,Depth,Light Level\n00:00:00 01-Jan-2020,6,80\n00:00:05 01-Jan-2020,7,80\n",
        "11-Series.csv": "Ptt,Day,Time,Depth,DRange\n11,01-Jan-2020,00:00:00,5,1\n",
        "11-Status.csv": "DeployID,PTT,Time,Depth\n11,11,00:00:00 01-Feb-2020,0\n",
        "12-Series.csv": "Ptt,Day,Time,Depth,DRange\n12,01-Jan-2020,00:00:00,9,1\n",
        "12-SST.csv": "DeployID,Ptt,Instr,Date,Depth\n12,12,MiniPAT,08:10:00 07-Aug-2016,1\n",
    }
    (tmp_path / "directory").mkdir()
    with zipfile.ZipFile(tmp_path / "zip", "w") as archive:
        for name, text in files.items():
            (tmp_path / "directory" / name).write_text(text)
            archive.writestr(f"download/{name}", text)
    records = read_records("depths", [Source(path=tmp_path / packaging.replace("glob", "directory/*.csv"))])
    assert list(records.table["depth"]) == [6, 7, 9] and not records.problems
    assert [name[:2] for name in records.table["animal"]] == ["11", "11", "12"]
