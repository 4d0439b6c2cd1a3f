"""A study of transmitted depths alone, from its files to its tables, key finding and figures."""

import pandas as pd
import pytest
from sensors.sensor_study import DAY_DEPTH_M, LON_BY_STATION, NIGHT_DEPTH_M, write_sensor_study

from finpath.config import load_config
from finpath.config.spaceuse import Figures
from finpath.report.figures.sensors import draw_sensor_figures
from finpath.report.run_results import RunResults
from finpath.report.sensors import describe_local_time, describe_sensors
from finpath.results import schema
from finpath.sensors.study_outputs import write_sensor_tables
from finpath.study.build import build_study
from finpath.study.store import write_study

ANIMAL_COUNT = 8


@pytest.fixture(scope="module")
def results(tmp_path_factory):
    directory = tmp_path_factory.mktemp("sensors")
    config = load_config(write_sensor_study(directory, ANIMAL_COUNT))
    results = RunResults(directory / "results")
    write_study(build_study(config), results.study_directory)
    write_sensor_tables(results.reader, config, results.directory)
    return results


def test_every_subset_accounts_for_every_reading(results):
    detections = pd.read_csv(results.directory.parent / "detections.csv", dtype=str)
    expected_counts = detections.groupby("animal").size().to_dict()
    for by in ("all", "diel", "hour", "month", "zone"):
        rows = results.select_rows(schema.SENSOR_SUMMARY, by=by)
        assert rows.groupby("animal")["readings"].sum().to_dict() == expected_counts, by
    assert results.read_table(schema.SENSOR_DAYS).groupby("animal")["readings"].sum().to_dict() == expected_counts
    assert set(results.select_rows(schema.SENSOR_SUMMARY, by="zone")["level"]) == set(LON_BY_STATION)
    shares = results.read_table(schema.TIME_AT_DEPTH).groupby(["animal", "level"])["share"].sum()
    assert shares.tolist() == pytest.approx([1] * 3 * ANIMAL_COUNT, abs=1e-4)


def test_group_means_recover_the_simulated_depths(results):
    means = results.select_rows(schema.SENSOR_GROUPS, by="diel").set_index(["group", "level"])["mean"]
    for group, day_depth_m in DAY_DEPTH_M.items():
        assert means[group].to_dict() == pytest.approx({"day": day_depth_m, "night": NIGHT_DEPTH_M}, rel=0.1)


def test_report_states_the_coverage_and_the_local_time(results):
    assert describe_sensors(results).endswith("cover only the time in range of a receiver.")
    assert describe_local_time(results) == "local solar time"


def test_three_figures_are_drawn(results, tmp_path):
    writer = draw_sensor_figures(results, tmp_path, Figures(formats=[]))
    assert writer.failures == []
    names = [picture.name for picture in writer.fragment.pictures]
    assert names == ["sensors/through_time", "sensors/by_hour", "sensors/time_at_depth"]
