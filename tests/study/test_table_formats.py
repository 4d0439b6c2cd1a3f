"""Detections, deployments and animals from manufacturers' and networks' files, against known results."""

import re

import numpy as np
import pandas as pd
import pytest
from sites import requires_reference_data
from study.sample_studies import SAMPLES_DIRECTORY, build_sample_study, read_sample_table
from study_files import count_detections

from finpath.commands.inspect import inspect_file
from finpath.config.inputs import Source
from finpath.io.tables.records import read_records

pytestmark = requires_reference_data
CODE_501 = "A69-1601-501"
CODE_111 = "A69-1601-111"


def parse_times(*texts):
    return list(map(pd.Timestamp, texts))


@pytest.mark.parametrize(
    ("name", "expected_counts", "dropped_count"),
    [
        ("otn-stations-acoustic", {CODE_501: 6}, 0),
        ("otn-tag-sheet", {"Fish1": 6}, 6),
        ("glatos-workbook", {"Fish1": 4}, 3),
        ("glatos-workbook:animals", {"Fish1": 4}, 3),
        ("tag-reuse-actel", {"501": 3, "501_2": 4}, 0),
        ("split-date-and-time", {CODE_501: 3}, 3),
        ("split-date-and-time:release", {"F1": 3}, 3),
        ("otn-qualified", {CODE_501: 4}, 0),
        ("otn-qualified:columns", {CODE_501: 4}, 0),
        ("thelma", {"R64K-12": 3, "S256-12": 3}, 0),
        ("ats-sr3000", {"G72AAAA01": 2}, 0),
        ("multi-signal-name", {"501": 6}, 2),
    ],
)
def test_detections_are_assigned_to_their_animals(name, expected_counts, dropped_count):
    study = build_sample_study(name)
    assert count_detections(study) == expected_counts
    assert len(study.dropped) == dropped_count


@pytest.mark.parametrize(
    ("name", "expected_animals", "dropped_count"),
    [
        ("fathom-self", {"H170-1802-111": (6, [])}, 12),
        ("etn-sync-tags", {"51": (6, [])}, 14),
        ("etn-detection-twice", {"51": (6, [])}, 6),
        ("one-tag-two-codes", {"A69-1303-777": (6, [])}, 0),
        ("one-tag-two-codes:etn", {"51": (6, [])}, 0),
        ("one-tag-two-codes:serial", {"A69-9006-11": (6, [4.2] * 3)}, 0),
        ("otn-data-dictionary", {"fish1": (6, [])}, 0),
        ("clock-reset", {CODE_111: (6, [])}, 1),
        ("half-release-position", {"fish1": (6, [])}, 0),
        ("short-overlap", {CODE_111: (6, [])}, 1),
        ("other-column-names", {"first": (2, [10, 11]), "second": (2, [5, 6])}, 0),
        ("jsats-ids", {"smolt": (2, [])}, 0),
        ("vue-old-columns", {"A69-1105-111": (6, [3.5, 4.5, 5.5, 6.5, 7.5, 8.5])}, 0),
        ("teknologic-sum", {"G72AB12C3": (6, [])}, 0),
        ("datum-unknown:right", {CODE_111: (6, [])}, 0),
    ],
)
def test_animals_have_expected_detections_and_depths(name, expected_animals, dropped_count):
    study = build_sample_study(f"more/{name}")
    animals = study.animals.values()
    actual = {animal.name: (len(animal.detections), animal.depths["depth"].tolist()) for animal in animals}
    assert actual == expected_animals
    assert len(study.dropped) == dropped_count
    assert all(np.ptp(animal.detections["time"]) <= pd.Timedelta("50min") for animal in animals)


@pytest.mark.parametrize(
    ("name", "timezone", "expected"),
    [
        ("network-flags/imos.csv", None, {"records": 2, "last_utc": "2013-08-15T18:47:29Z"}),
        ("network-flags/glatos.csv", None, {"records": 2, "last_utc": "2012-04-29T01:52:55Z"}),
        ("network-flags/etn.csv", None, {"records": 1, "first_utc": "2014-04-18T16:02:26Z"}),
        ("network-flags/glatos_caught.csv", None, {"animals_ended": {"23": "2012-06-01T23:59:59Z"}}),
        ("network-flags/otn_stations.csv", None, {"usable_deployments": 1}),
        ("otn-moorings/moorings.csv", None, {"records": 1, "first_utc": "2024-05-01T00:00:00Z"}),
        ("otn-moorings/moorings.csv", None, {"last_utc": "2024-09-01T00:00:00Z"}),
        ("wc-columns/corrected-Archive.csv", None, {"min_depth_m": 0, "max_depth_m": 20}),
        ("wc-columns/iso-Archive.csv", "Asia/Tokyo", {"first_utc": "2020-01-01T00:00:00Z"}),
        ("staroddi-xlsx/tag.xlsx", "UTC", {"records": 4, "first_utc": "2024-06-01T12:00:00Z"}),
        ("staroddi-xlsx/tag.xlsx", "UTC", {"last_utc": "2024-06-01T12:30:00Z"}),
        ("staroddi-press-bar/tag.DAT", "UTC", {"records": 3, "min_depth_m": 19.8969, "max_depth_m": 39.7938}),
        ("lotek-whs/WHS4K-2000001.TXT", None, {"records": 3, "first_utc": "2024-06-13T10:00:00Z"}),
        ("more/otn-data-dictionary/tagging.xlsx", "UTC", {"records": 1}),
        ("more/lotek-layouts/whs3k.txt", "UTC", {"records": 2, "rows_with_sensor_value": 2}),
        ("more/lotek-layouts/whs4k.txt", "UTC", {"records": 2, "rows_with_sensor_value": 0}),
        ("more/teknologic-sum/demo.SUM", "UTC", {"transmitters": 1, "first_utc": "2024-06-01T10:00:07.500Z"}),
        ("more/lake-contours/contours.shp", "UTC", {"kind": "bathymetry", "max_value": 6}),
    ],
)
def test_inspect_summarises_file(name, timezone, expected):
    summary = inspect_file(SAMPLES_DIRECTORY / name, timezone)
    assert {key: summary[key] for key in expected} == expected


@pytest.mark.parametrize(
    ("name", "expected_pairs"),
    [
        ("thelma/old.csv", [("S256-12", "100001"), ("R64K-12", "100001")] * 3),
        ("lotek-whs/WHS4K-2000001.TXT", [("40001", "WHS4K-2000001")] * 3),
        ("ats-sr3000/ats.csv", [("G72AAAA01", "17001")] * 2),
    ],
)
def test_manufacturer_formats_give_tag_and_receiver(name, expected_pairs):
    table = read_sample_table("detections", name)
    assert list(zip(table["tag"], table["receiver"], strict=True)) == expected_pairs


def test_lotek_layouts_give_identifiers_and_calibrated_depths():
    directory = SAMPLES_DIRECTORY / "more/lotek-layouts"
    table = read_records("detections", [Source(path=directory / "whs4k.txt")]).table
    assert table[["tag", "receiver"]].to_numpy().tolist() == [["2200", "WHS4K-1000002"]] * 2
    path = directory / "whs3k.txt"
    assert re.search("pressure.*slope.*temperature.*Unit", " ".join(inspect_file(path)["notes"]))
    source = Source(path=path, sensors={"41000": {"slope": 2, "intercept": 0}})
    np.testing.assert_equal(read_records("detections", [source]).table["depth"].to_numpy(), [15, np.nan])


def test_imos_uses_corrected_times_and_leaves_lost_deployment_open():
    detections = read_sample_table("detections", "imos-clock-and-lost/IMOS_detections.csv")
    assert list(detections["time"].dt.strftime("%H:%M")) == ["10:12", "10:16", "10:30"]
    deployments = read_sample_table("receivers", "imos-clock-and-lost/IMOS_receiver_deployment_metadata.csv")
    assert list(deployments["end"]) == parse_times("2024-12-01", "2023-12-31", "NaT")


def test_otn_deployments_last_only_while_they_have_data():
    stations = read_sample_table("receivers", "network-flags/otn_stations.csv")
    assert list(stations["end"]) == parse_times("2014-12-14", "NaT")
    study = build_sample_study("otn-deploy-sheet-lost")
    deployments = study.site.deployments.set_index("receiver").sort_index()
    assert list(deployments["station"]) == ["S1", "S2", "S4"]
    assert deployments["end"]["100004"] == pd.Timestamp("2024-05-15 12:00")
    assert list(study.dropped["line"]) == [7]


def test_local_times_and_separate_time_columns_are_converted_to_utc():
    [deployment] = build_sample_study("glatos-workbook").site.deployments.itertuples()
    assert [deployment.start, deployment.end] == parse_times("2024-05-01 13:00", "2024-09-01 13:00")
    for name in ("glatos-workbook", "otn-tag-sheet"):
        assert build_sample_study(name).animals["Fish1"].release_time == pd.Timestamp("2024-06-01 08:00")
    assert build_sample_study("split-date-and-time").site.deployments["start"][0] == pd.Timestamp("2024-06-01 14:30")


def test_animal_without_id_takes_its_code_and_capture_sets_end_time():
    unnamed = read_sample_table("animals", "otn-tag-sheet-no-id/tagging.xlsx")
    assert list(unnamed["animal"]) == [CODE_501, "A69-1601-502"]
    captured = read_sample_table("animals", "network-flags/glatos_caught.csv")
    assert list(captured["end_time"]) == parse_times("2012-06-02")


@pytest.mark.parametrize("name", ["depth-table-two-fish", "depth-table-two-fish:tag_id"])
def test_depth_table_is_split_by_animal(name):
    first, second = build_sample_study(name).animals.values()
    assert len(first.depths) == len(second.depths) == 4
    assert first.depths["time"][0] == pd.Timestamp("2024-06-01 10:00")


def test_only_length_and_pressure_units_give_depths():
    assert list(read_sample_table("detections", "sensor-units/vue.csv")["depth"].notna()) == [True] + [False] * 5
