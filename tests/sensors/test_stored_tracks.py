"""Sensor tables from the stored study and tracks of an earlier release."""

import tarfile
from pathlib import Path

import pandas as pd
import pytest

from finpath.config import Config
from finpath.results import schema
from finpath.results.reader import ResultsReader, read_table
from finpath.sensors.study_outputs import write_sensor_tables
from finpath.study.store import read_animal

ANIMAL = "007"


@pytest.fixture
def results_directory(tmp_path):
    with tarfile.open(Path(__file__).parents[1] / "workflow/stored/format_1.tar.xz") as archive:
        archive.extractall(tmp_path, filter="data")
    return tmp_path / "results"


def compute_summary(reader):
    # In this time zone the whole track is within one hour, so its readings have equal weights.
    write_sensor_tables(reader, Config(timezone="Europe/London"), reader.directory)
    summary = read_table(reader.directory / schema.SENSOR_SUMMARY)
    return summary[(summary["animal"] == ANIMAL) & (summary["by"] == "all")].set_index("sensor")


def test_height_equals_the_seabed_under_the_stored_paths_less_the_depth(results_directory):
    reader = ResultsReader(results_directory)
    paths = pd.read_parquet(results_directory / schema.get_estimate_directory(ANIMAL, "acpf") / schema.PATHS)
    draws = paths[paths["path"] > 0].assign(time=paths["time"].dt.tz_localize(None).dt.as_unit("ns"))
    draws = draws.merge(read_animal(reader.study_directory, ANIMAL).depths, on="time")
    heights = reader.grid.seabed.ravel()[reader.grid.cells_at(draws["x"], draws["y"])] - draws["depth"]
    row = compute_summary(reader).loc["height_above_seabed"]
    assert row["readings"] == draws["time"].nunique() > 1
    assert row["mean"] == pytest.approx(heights.mean(), abs=0.01)


def test_stale_track_gives_no_height(results_directory):
    reader = ResultsReader(results_directory, current_paths=[schema.STUDY_DIRECTORY])
    assert compute_summary(reader).index.tolist() == ["depth"]
