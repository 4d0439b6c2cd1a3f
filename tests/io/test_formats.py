"""Manufacturers' and networks' formats, on small synthetic files."""

import pandas as pd
import pytest

from finpath.config.inputs import Source
from finpath.io.tables.records import read_records

VUE_CSV = (
    "Date and Time (UTC),Receiver,Transmitter,Transmitter Name,Transmitter Serial,Sensor Value,Sensor Unit,"
    "Station Name,Latitude,Longitude\n"
    "2021-05-08 05:38:32,VR2W-100001,A69-9002-11,,,50,ADC,,+0,+0\n"
    "2021-05-08 05:39:32,VR2W-100001,A69-9002-12,,,12.5,m,Reef\n"
    "2021-05-08 05:40:32,VR2W-100001,A69-9002-13,,,9.5,°C\n"
)
DET_HEADER = (
    "Device Time (UTC),Time,Time Offset (h),Time Correction (s),Model,Serial Number,Full ID,ID,Raw Data,Station Name"
)
FATHOM_CSV = (
    "VEMCO DATA LOG,2.0.0,vdat\nRECORD TYPE,FIELD,FIELD\n"
    "DEPTH_DESC,Device Time (UTC),Time,Time Offset (h),Time Correction (s),Model,Serial Number,Depth (m)\n"
    f"DET_DESC,{DET_HEADER}\nDET_SENS_DESC,{DET_HEADER},Sensor Function,Sensor Value,Sensor Unit\n"
    "DEPTH,2021-05-08 05:00:00,,,0,VR2AR-69,500001,40\n"
    "DET,2021-05-08 05:38:32.5,,,-2.5,VR2AR-69,500001,A69-1601-7,7,,Reef\n"
    "TEMP,2021-05-08 05:39:00,,,0,VR2AR-69,500001,9\n"
    "DET_SENS,2021-05-08 05:40:00,,,,VR2AR-69,500001,A69-9002-8,8,30,Reef,Depth,7.5,m\n"
)


def read_files(tmp_path, kind, timezone=None, **files):
    for name, text in files.items():
        (tmp_path / f"{name}.csv").write_text(text)
    return read_records(kind, [Source(path=tmp_path / f"{name}.csv") for name in files], timezone)


def test_sensor_value_is_a_depth_only_with_a_unit_or_a_calibration(read_content, read_table):
    records = read_content("detections", VUE_CSV)
    assert records.table["depth"].fillna(0).tolist() == [0, 12.5, 0] and "raw counts" in records.notes["message"][0]
    assert records.table["lon"].isna().all() and set(records.table["receiver"]) == {"100001"}
    sensors = {"A69-9002-11": {"slope": 0.5, "intercept": -1}}
    assert read_table("detections", VUE_CSV, sensors=sensors)["depth"].fillna(0).tolist() == [24, 12.5, 0]


@pytest.mark.parametrize("kind", ["detections", "depths"])
def test_mapping_sensor_value_to_depth_does_not_treat_counts_as_metres(read_table, kind):
    assert read_table(kind, VUE_CSV, columns={"depth": "Sensor Value"})["depth"].dropna().tolist() == [12.5]


def test_vue_export_without_zone_is_not_assumed_utc(read_errors):
    assert "no time zone" in read_errors("detections", VUE_CSV.replace(" (UTC)", ""))


def test_missing_column_error_names_the_nearest_format(read_errors):
    message = read_errors("detections", VUE_CSV.replace("Receiver,", "Unit,"))
    assert "Innovasea VUE" in message and "column Receiver is missing" in message


def test_file_under_wrong_input_error_names_its_kind(read_errors):
    assert "holds detections (Innovasea VUE format), not receivers" in read_errors("receivers", VUE_CSV)


@pytest.mark.parametrize("separator", ",;")
def test_fathom_reads_only_detections_and_applies_clock_correction(read_table, separator):
    table = read_table("detections", FATHOM_CSV.replace(",", separator))
    assert list(table["time"]) == [pd.Timestamp("2021-05-08 05:38:30"), pd.Timestamp("2021-05-08 05:40:00")]
    assert list(table["line"]) == [7, 9] and list(table["tag"]) == ["A69-1601-7", "A69-9002-8"]
    assert table["depth"].fillna(0).tolist() == [0, 7.5]


def test_receiver_log_is_accepted_only_together_with_detections(tmp_path):
    log = "Date and Time (UTC),Receiver,Description,Data,Units\n2021-03-07 15:10:43,VR2W-100001,Battery,3.6,V\n"
    records = read_files(tmp_path, "detections", log=log, detections=VUE_CSV)
    assert records.read_count == 3 and not records.problems
    assert "holds no detections" in read_files(tmp_path, "detections", log=log).problems[0]


def test_actel_tables_take_positions_from_station_table(tmp_path):
    spatial = "Station.name,Latitude,Longitude,x,y,Array,Type\nS1,56.1,8.6,1,2,A,Hydrophone\nR,56.2,8.7,3,4,A,Release\n"
    deployments = "Receiver,Station.name,Start,Stop\n1001,S1,2018-03-15 12:00:00,2018-06-01 12:00:00\n"
    receivers = read_files(tmp_path, "receivers", "Europe/Copenhagen", deployments=deployments, spatial=spatial).table
    assert receivers.loc[0, ["lon", "start", "end"]].tolist() == [
        8.6,
        pd.Timestamp("2018-03-15 11:00"),
        pd.Timestamp("2018-06-01 10:00"),
    ]
    assert "spatial.csv" in read_files(tmp_path, "receivers", "UTC", deployments=deployments).problems[0]
    unknown_station = deployments.replace("S1", "S2")
    assert "'S2' has no position" in read_files(tmp_path, "receivers", "UTC", a=unknown_station, b=spatial).problems[0]
    biometrics = "Release.date,Release.site,Signal,Code.space\n2018-04-06 15:00,R,44|45,R64K\n"
    animals = read_files(tmp_path, "animals", "UTC", spatial=spatial, biometrics=biometrics).table
    assert list(animals["tag"]) == ["R64K-44", "R64K-45"] and list(animals["lat"]) == [56.2, 56.2]
    assert animals["animal"].nunique() == 1


def test_lost_or_failed_deployment_ends_at_last_known_data(read_content):
    rows = [("rcvr", "2012-05-01", "-"), ("rcvr", "2012-05-01", "lost"), ("rcvr", "2012-05-01", "failed: 2012-03-01")]
    rows += [("rcvr", "-", "lost"), ("envrn", "-", "2012-06-01")]
    records = read_content(
        "receivers",
        "station_name,stn_lat,stn_long,deploy_date,instrumenttype,last_download,recovery_date\n"
        + "".join(f"H1,44,-63,2012-01-01,{','.join(row)}\n" for row in rows),
    )
    assert list(records.table["end"]) == [*pd.to_datetime(["2012-05-02", "2012-05-02", "2012-03-02"]), pd.NaT]
    assert records.table["unfinished"].all() and list(records.dropped["line"]) == [6]


def test_cefas_series_excludes_fast_logs_and_blocks_without_pressure(read_content):
    records = read_content(
        "depths",
        "Mission Day,Date,Max Depth\n0,01/02/2022,9\n\nData Block 0\nTime Stamp,Pressure,Temp\n"
        "01/02/2022 07:00:00,10,18.5,\n\nData Block 1\nTime Stamp,Temp\n01/02/2022 07:01:00,18.5\n"
        "Fast Log 1\nTime Stamp,Pressure\n01/02/2022 07:01:00.100,11\n"
        "Data Block 2\nTime Stamp,Pressure,Temp\n02/02/2022 07:00:00,20,18.5,\n",
        "UTC",
    )
    assert list(records.table["time"]) == [pd.Timestamp("2022-02-01 07:00"), pd.Timestamp("2022-02-02 07:00")]
    assert list(records.table["depth"]) == pytest.approx([9.948, 19.897], abs=1e-3)
    assert list(records.dropped["line"]) == [13]


@pytest.mark.parametrize(
    ("order", "row", "day"),
    [
        ("0\t0", "1\t01.02.22 05:00:00\t3,5\t17,3", "2022-02-01"),
        ("1\t1", "1\t01/02/22\t05:00:00\t3.5\t____", "2022-01-02"),
        ("mm.dd.yyyy\t.", "1 01.02.2022 05:00:00 3.5 17.3", "2022-01-02"),
    ],
)
def test_star_oddi_channels_and_date_order_come_from_preamble(read_table, order, row, day):
    header = f"#1\tRecorder:\t1M1\n#7\tDate def.:\t{order}\n#9\tChannel 1:\tDepth(m)\t4\n#10\tChannel 2:\tTemp(°C)\t2\n"
    table = read_table("depths", (header + row).encode("latin-1"), "UTC")
    assert table.loc[0, ["time", "depth", "line"]].tolist() == [pd.Timestamp(f"{day} 05:00"), 3.5, 5]


def test_merged_wildlife_computers_series_is_split_by_ptt(read_table, read_errors):
    text = "Ptt,Day,Time,Depth,DRange\n11,07-Aug-2016,08:10:00,5,1\n12,07-Aug-2016,08:10:00,9,1\n"
    assert list(read_table("depths", text)["animal"]) == ["11", "12"]
    assert "holds several" in read_errors("depths", text, animal="Ada")


def test_wildlife_computers_summary_table_is_not_read_as_depths(tmp_path):
    records = read_files(
        tmp_path,
        "depths",
        series="Ptt,Day,Time,Depth,DRange\n11,07-Aug-2016,08:10:00,5,1\n",
        sst="DeployID,Ptt,Instr,Date,Depth,Temperature\n11,11,MiniPAT,08:10:00 07-Aug-2016,1,20\n",
    )
    assert list(records.table["animal"]) == ["series"] and not records.problems


def test_etuff_reads_preferred_variable_in_its_stated_unit(read_table):
    rows = [("depthMean", 9, "meter"), ("pressure", 8, "decibar"), ("depthMax", 7, "meter")]
    text = "// data:\n// DateTime,VariableID,VariableValue,VariableName,VariableUnits\n"
    text += "".join(f'"2016-08-28 00:00:00",1,{value},{name},"{unit}"\n' for name, value, unit in rows)
    assert list(read_table("depths", text)["depth"]) == [9]
    assert list(read_table("depths", text.replace("depthMean", "light"))["depth"]) == pytest.approx([7.959], abs=1e-3)
