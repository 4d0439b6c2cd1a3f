"""Real exports, against values computed independently with pandas."""

import gzip
import json
import re

import pandas as pd
import pytest
from sites import REFERENCE_DATA_DIRECTORY, requires_reference_data

from finpath.commands.inspect import inspect_file
from finpath.config.inputs import Source
from finpath.errors import InputError
from finpath.io.tables.records import read_records

pytestmark = requires_reference_data
SAMPLE_DIRECTORY = REFERENCE_DATA_DIRECTORY / "formats"
EXPECTED = json.loads((SAMPLE_DIRECTORY / "expected.json").read_text()) if SAMPLE_DIRECTORY.is_dir() else {}
READABLE_SAMPLES = [name for name in EXPECTED if not name.startswith("microwave")]
TIMEZONE_BY_BASIS = {"assumed": "UTC", "local Europe/Copenhagen": "Europe/Copenhagen"}
COMPARED_KEYS = re.compile(
    r"(first|last)_utc|animals|transmitters|receivers|stations|rows_without_end|rows_with_sensor_value|"
    r"(min|max)_(depth|pressure)_\w+|usual_step_s|repeated_times|depth_variable"
)


def read_samples(kind, *names, timezone=None):
    records = read_records(kind, [Source(path=SAMPLE_DIRECTORY / name) for name in names], timezone)
    assert records.problems == []
    return records


@pytest.mark.parametrize("name", READABLE_SAMPLES)
def test_sample_summary_matches_expected_values(name):
    expected = EXPECTED[name]
    # No sample is in Asia/Tokyo, so that default exposes any reader that wrongly uses the `timezone` setting.
    summary = json.loads(
        json.dumps(
            inspect_file(SAMPLE_DIRECTORY / name, TIMEZONE_BY_BASIS.get(expected.get("time_basis"), "Asia/Tokyo"))
        )
    )
    assert summary["records"] == expected.get("detections", expected.get("rows_with_value", expected["rows"]))
    if "record_types" in expected:
        assert summary["other_rows"] == expected["record_types"]
    else:
        expected_values = {key: value for key, value in expected.items() if COMPARED_KEYS.fullmatch(key)}
        assert {key: summary[key] for key in expected_values} == pytest.approx(expected_values, abs=1e-4)
        assert summary["rows"] == expected["rows"] + expected.get("fast_log_rows", 0)


@pytest.mark.parametrize(
    "name", [name for name, values in EXPECTED.items() if values.get("time_basis") in TIMEZONE_BY_BASIS]
)
def test_raw_counts_and_unknown_time_zones_are_rejected(name):
    with pytest.raises(InputError, match="raw sensor counts" if name.startswith("microwave") else "no time zone"):
        inspect_file(SAMPLE_DIRECTORY / name)


@pytest.mark.parametrize("name", ["star_oddi/2U15525.DAT", "otn_new/nsbs_matched_detections_2022.csv"])
def test_format_is_detected_from_content_not_file_name(tmp_path, name):
    compressed_path = tmp_path / "x"
    compressed_path.write_bytes(gzip.compress((SAMPLE_DIRECTORY / name).read_bytes()))
    assert inspect_file(compressed_path, "UTC") | {"file": ""} == inspect_file(SAMPLE_DIRECTORY / name, "UTC") | {
        "file": ""
    }


def test_old_and_new_otn_columns_and_parquet_agree(tmp_path):
    new_format_name = "otn_new/blue_shark_detections.csv"
    pd.read_csv(SAMPLE_DIRECTORY / new_format_name, parse_dates=["dateCollectedUTC"]).to_parquet(
        tmp_path / "otn.parquet"
    )
    tables = [
        read_samples("detections", name).table.drop(columns="file")
        for name in ("otn_old/blue_shark_detections_old.csv", new_format_name, tmp_path / "otn.parquet")
    ]
    for other in tables[1:]:
        pd.testing.assert_frame_equal(tables[0], other, rtol=1e-12)


def test_otn_release_rows_are_dropped_from_detections_and_readable_as_animals():
    name = "otn_new/nsbs_matched_detections_2022.csv"
    detections = read_samples("detections", name)
    animals = read_samples("animals", name)
    assert (detections.read_count, len(detections.dropped)) == (521, 183)
    assert animals.read_count == 183 and animals.table["release_time"].min() == pd.Timestamp("2014-08-23")


@pytest.mark.parametrize(
    ("detection_file", "deployment_files", "unmatched_count"),
    [
        ("vue/VR2W_109924_20110718_1.csv", ["vue/deployments_109924.csv"], 2),
        ("glatos/walleye_detections2.csv", ["glatos/sample_receivers.csv"], 0),
        ("imos/IMOS_detections.csv", ["imos/IMOS_receiver_deployment_metadata.csv"], 0),
        ("actel/detections.csv", ["actel/deployments.csv", "actel/spatial.csv"], 0),
    ],
)
def test_detections_join_deployments_on_receiver_name(detection_file, deployment_files, unmatched_count):
    detections = read_samples("detections", detection_file).table
    deployments = read_samples("receivers", *deployment_files, timezone="Europe/Copenhagen").table
    pairs = detections.astype({"receiver": str}).merge(deployments.astype({"receiver": str}), on="receiver")
    matched = pairs[(pairs["time"] >= pairs["start"]) & ~(pairs["time"] >= pairs["end"])]
    assert len(detections) - matched["line_x"].nunique() == unmatched_count and deployments["lon"].notna().all()


@pytest.mark.parametrize(
    ("names", "row_count", "battery_count"),
    [
        (["etn/animals.csv", "etn/tags.csv"], 16, 16),
        (["otn_old/otn_aat_animals.csv", "otn_old/otn_aat_tag_releases.csv"], 83, 83),
        (["imos/IMOS_transmitter_deployment_metadata.csv", "imos/IMOS_animal_measurements.csv"], 5, 2),
        (["actel/biometrics.csv", "actel/spatial.csv"], 60, 0),
    ],
)
def test_animal_tables_join_their_auxiliary_tables(names, row_count, battery_count):
    animals = read_samples("animals", *names, timezone="Europe/Copenhagen").table
    assert len(animals) == row_count and animals[["tag", "release_time", "lon"]].notna().all(axis=None)
    assert animals["battery_end"].notna().sum() == battery_count
