"""`finpath init --from`: classification of files, and proposed settings."""

import json
import runpy
import shutil

import numpy as np
import pytest
import shapely
from doc_examples import ROOT
from sites import REFERENCE_DATA_DIRECTORY, requires_reference_data
from study.downloads import (
    FISH_CODE,
    VUE_HEADER,
    build_from_downloads,
    format_detections,
    format_receivers,
    format_timestamp,
)
from study.sample_studies import SAMPLES_DIRECTORY
from typer.testing import CliRunner

from finpath.cli import app
from finpath.commands.proposals import propose_settings
from finpath.config import load_config

simulate_detections = runpy.run_path(str(ROOT / "benchmarks/proposals.py"))["simulate_detections"]
LAKE = shapely.box(0, 0, 3000, 2000)


def run_init(study_directory, downloads_directory):
    return CliRunner().invoke(app, ["init", str(study_directory), "--from", str(downloads_directory)])


def test_files_are_classified_by_content_and_unusable_ones_are_listed(open_water, tmp_path):
    open_water.write_detections(*[(minute, "A") for minute in range(0, 90, 3)])
    (tmp_path / "detections.csv").rename(tmp_path / "x: #1.txt")
    (tmp_path / "raw.vrl").write_bytes(b"\0\1")
    result = run_init(tmp_path / "study", tmp_path)
    assert result.exit_code == 0
    assert "finpath run" in result.output
    assert "raw.vrl: this is a raw" in result.output
    config = load_config(tmp_path / "study/config.yaml")
    file_names = [source.path.name for _, sources in config.inputs for source in sources]
    assert file_names == ["x: #1.txt", "receivers.csv", "bathymetry.tif"]
    text = (tmp_path / "study/config.yaml").read_text()
    assert "time_step: 3min   # The tags ping" in text
    assert text.count("# A guess") == 2
    assert "raw.vrl" in text
    assert "no detections or depths" in run_init(tmp_path / "other", tmp_path / "study").output


def test_common_column_names_are_recognised(tmp_path):
    study = build_from_downloads(
        tmp_path,
        detections=VUE_HEADER + format_detections(FISH_CODE) + format_detections(FISH_CODE, start=20_000),
        receivers=format_receivers(
            "station_code,receiver_no,Latitude_N,deploy_long_E,deployed_at_utc,retrieved_at_utc"
        ),
        tags="animal,tag,surgery_date,Recaptured on,pressure_slope,pressure_offset\n"
        f"a,{FISH_CODE},2023-06-01,2023-06-15,0.25,-1\nb,{FISH_CODE},2023-06-20,,0.5,-1",
    )
    depths = {name: list(animal.depths["depth"]) for name, animal in study.animals.items()}
    assert depths == {"a": [9] * 4, "b": [19] * 4}


@requires_reference_data
@pytest.mark.parametrize(
    ("pattern", "expected_ending"),
    [
        ("formats/imos/*", "finpath run"),
        ("formats/otn_old/*", "finpath run"),
        ("studies/walleye/*.gz", "finpath run"),
        ("formats/etn/*", "lacks rivers and small lakes. Give inputs.water"),
    ],
)
def test_network_downloads_end_with_next_step(tmp_path, pattern, expected_ending):
    for path in REFERENCE_DATA_DIRECTORY.glob(pattern):
        shutil.copy(path, tmp_path)
    assert expected_ending in run_init(tmp_path, tmp_path).output.splitlines()[-1]


@pytest.mark.parametrize(
    ("name", "shape", "expected_input"),
    [
        ("ab12", LAKE, "water"),
        ("Shetland_v2", LAKE, "water"),
        ("ab12", LAKE.buffer(3000).difference(LAKE), "land"),
        ("lake", LAKE.buffer(3000).difference(LAKE), "land"),
        ("coastline", shapely.box(0, 3000, 9000, 9000), "land"),
        ("river", shapely.box(0, 1100, 3000, 1130), None),
        ("reserve", LAKE, "zones"),
    ],
)
def test_receiver_positions_distinguish_water_from_land(study_files, tmp_path, name, shape, expected_input):
    study_files.write_receivers(A=(1000, 1000), B=(2000, 1000))
    study_files.write_detections((0, "A"), (60, "B"))
    study_files.write_polygons(name, shape)
    path = tmp_path / f"{name}.geojson"
    crs = {"type": "name", "properties": {"name": "EPSG:32629"}}
    path.write_text(json.dumps(json.loads(path.read_text()) | {"crs": crs}))
    run_init(tmp_path, tmp_path)
    inputs = load_config(tmp_path / "config.yaml").inputs
    assigned_inputs = [kind for kind, sources in inputs for source in sources if source.path == path]
    assert assigned_inputs == ([expected_input] if expected_input else [])


def test_zone_keyword_inside_another_word_does_not_make_a_zone(tmp_path):
    bay = shapely.box(10.99, 56.49, 11.07, 56.51)
    (tmp_path / "Tampa_Parker_utm_zone32.geojson").write_text(shapely.to_geojson(bay))
    assert build_from_downloads(tmp_path).shore.area == pytest.approx(4925 * 2227, rel=0.01)


@pytest.mark.parametrize(("layout", "range_m", "speed"), [("grid", 300, 0.9), ("line", 450, 1.5), ("grid", 150, 0.5)])
def test_overlapping_array_gives_range_and_speed(layout, range_m, speed):
    rng = np.random.default_rng(range_m)
    proposals = propose_settings(*simulate_detections(rng, layout, 1.2 * range_m, range_m, speed, 5000, hours=36))
    assert proposals.time_step.value == 120
    assert "guess" not in proposals.range.reason + proposals.mobility.reason
    assert 1 / 1.5 < proposals.range.value / range_m < 1.5
    assert 1 / 1.5 < proposals.mobility.value / (120 * speed) < 1.5


def test_sparse_array_gives_guesses():
    proposals = propose_settings(*simulate_detections(np.random.default_rng(0), "grid", 3000, 300, 0.2, 300, hours=36))
    assert proposals.range.reason.startswith("A guess")
    assert proposals.mobility.reason.startswith("A guess")


@pytest.mark.parametrize("error", [1500, 60_000, "clock"])
def test_one_faulty_receiver_does_not_change_proposals(error):
    detections, (lon, lat) = simulate_detections(np.random.default_rng(1), "line", 360, 300, 0.9, 5000, hours=36)
    baseline = propose_settings(detections, (lon, lat))
    faulty_index = detections["deployment"].mode()[0]
    if error == "clock":
        detections.loc[detections["deployment"] == faulty_index, "time"] += np.timedelta64(1, "h")
    else:
        lat[faulty_index] += error / 111_000
    proposals = propose_settings(
        detections.sort_values(["animal", "time"]), (lon, lat), receiver_names=np.arange(len(lon)).astype(str)
    )
    assert baseline.suspect_receiver is None
    assert proposals.suspect_receiver == str(faulty_index)
    assert 1 <= proposals.range.value / 300 < 1.5
    assert proposals.mobility.value == pytest.approx(baseline.mobility.value, rel=0.15)


@requires_reference_data
def test_misplaced_receiver_does_not_inflate_proposed_speed(tmp_path):
    shutil.copytree(SAMPLES_DIRECTORY / "more/misplaced-receiver", tmp_path / "files")
    result = run_init(tmp_path, tmp_path / "files")
    config = load_config(tmp_path / "config.yaml")
    assert "Receiver S2 " in result.output
    assert config.movement.mobility / config.time_step.total_seconds() < 1.5


def test_wrong_clock_does_not_inflate_proposed_range(tmp_path):
    rows = []
    for fish in range(3):
        rng = np.random.default_rng(fish)
        seconds = np.cumsum(rng.integers(60, 120, 500))
        metres = np.abs((seconds / 2 + 900 * fish) % 7400 - 3700)
        for receiver in range(5):
            clock_error_minutes = 180 if receiver == 2 else 0
            detected_seconds = seconds[(np.abs(metres - 922 * receiver) < 520) & (rng.random(500) < 0.8)]
            rows += [
                f"{format_timestamp(second / 60 + clock_error_minutes)},{receiver},A69-1602-{fish},,,\n"
                for second in detected_seconds
            ]
    build_from_downloads(tmp_path, detections=VUE_HEADER + "".join(rows))
    assert "Receiver 2 was left out" in (tmp_path / "config.yaml").read_text()
    assert 520 < load_config(tmp_path / "config.yaml").detection.range < 1040


def test_init_fails_until_inputs_are_fixed_and_keeps_user_edits(open_water, tmp_path):
    rows = "".join(f"fish,2020-01-01 00:{minute:02}:00,A\n" for minute in range(0, 60, 3))
    (tmp_path / "detections.csv").write_text(f"animal,time,receiver\n{rows}fish,never,A\n")
    path = tmp_path / "config.yaml"
    assert run_init(tmp_path, tmp_path).exit_code == 1
    assert "could not all be read" in path.read_text()
    assert "hardly a ping" not in path.read_text()

    (tmp_path / "detections.csv").write_text(f"animal,time,receiver\n{rows}")
    result = run_init(tmp_path, tmp_path)
    assert result.exit_code == 1
    assert "no time zone" in result.output
    assert not list(tmp_path.glob("config.*.yaml"))

    edited = path.read_text().replace("# timezone", "timezone").replace("detection:\n", "detection:\n  alpha: 3\n")
    edited = edited.replace('"receivers.csv"', "{path: receivers.csv, crs: 'EPSG:32629'}") + "seed: 7"
    path.write_text(edited)
    assert run_init(tmp_path, tmp_path).exit_code == 0
    assert (tmp_path / "config.1.yaml").read_text() == edited
    assert run_init(tmp_path, tmp_path).exit_code == 0
    config = load_config(path)
    assert (config.timezone, config.seed, config.detection.alpha) == ("Europe/London", 7, 3)
    assert [source.crs for source in config.inputs.receivers] == ["EPSG:32629"]

    path.write_text("seed: 1")
    assert "already has config.yaml" in run_init(tmp_path, tmp_path).output
    assert path.read_text() == "seed: 1"
