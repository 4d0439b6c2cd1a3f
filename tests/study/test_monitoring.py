"""The period for which each tag was monitored."""

import numpy as np
import pytest
from sites import NORTH, WEST

from finpath.commands.inspect import inspect_file
from finpath.errors import InputError
from finpath.study.store import build_index, read_study, write_study

DAY = 1440  # minutes


def build_monitoring_period(study_files, name="fish", **settings):
    """Return the start and end in minutes, and the reason for the end."""
    animal = study_files.build_study(**settings).animals[name]
    start, end = (
        round((time - study_files.to_time(0)) / np.timedelta64(1, "m"))
        for time in (animal.monitored_from, animal.monitored_until)
    )
    return start, end, animal.monitoring_ends_by


def test_monitoring_ends_at_earliest_known_end(open_water):
    open_water.write_detections((60, "A"), (70, "A"), (3 * DAY, "A"))
    assert build_monitoring_period(open_water) == (60, 3 * DAY, "last record")
    assert build_monitoring_period(open_water, tag_life="10d") == (60, 60 + 10 * DAY, "battery")
    open_water.write_table("animals", "animal release_time", [("fish", 0)])
    assert build_monitoring_period(open_water) == (0, 3 * DAY, "last record")
    assert build_monitoring_period(open_water, tag_life="10d") == (0, 10 * DAY, "battery")
    assert build_monitoring_period(open_water, tag_life="1d") == (0, 3 * DAY, "last record")
    assert build_monitoring_period(open_water, tag_life="400d") == (0, 100_000, "receivers recovered")
    select = {"end": open_water.format_time(5 * DAY)}
    assert build_monitoring_period(open_water, tag_life="10d", select=select) == (0, 5 * DAY, "select.end")
    open_water.write_table("animals", "animal release_time end_time Tag_life", [("fish", 0, 8 * DAY + 7, "")])
    assert build_monitoring_period(open_water, tag_life="10d") == (0, 8 * DAY + 7, "end_time")
    for tag_life in ("7", "7 days", "1 week"):
        open_water.write_table("animals", "animal release_time Tag_life", [("fish", 0, tag_life)])
        assert build_monitoring_period(open_water, tag_life="10d") == (0, 7 * DAY, "battery")


def test_unselected_records_extend_monitoring_to_selected_dates(open_water):
    open_water.write_detections((0, "A"), (2 * DAY, "A"), (9 * DAY, "A"))
    select = {"start": open_water.format_time(DAY), "end": open_water.format_time(5 * DAY)}
    assert build_monitoring_period(open_water, select=select) == (DAY, 5 * DAY, "select.end")
    assert build_monitoring_period(open_water, select=select, tag_life="4d") == (DAY, 4 * DAY, "battery")


def test_released_animal_without_detections_is_in_study(open_water):
    open_water.write_detections((60, "A"), (60.2, "A"), (70, "A"))
    open_water.write_table("animals", "animal release_time", [("fish", 0), ("undetected", 0), ("later", 30 * DAY)])
    study = open_water.build_study(tag_life="2d", select={"end": open_water.format_time(20 * DAY)})
    counts = {entry.name: (entry.heard_steps, entry.monitored_steps) for entry in build_index(study).animals}
    assert counts == {"fish": (2, 1441), "undetected": (0, 1441)}
    directory = open_water.directory / "study"
    write_study(study, directory)
    assert read_study(directory).animals["undetected"].monitored_until == open_water.to_time(2 * DAY)


def test_depths_and_fixes_define_period_without_detections(study_files):
    study_files.write_raster(np.full((20, 60), 40.0))
    study_files.write_table("depths", "animal time depth", [("ray", 0, 30), ("ray", 10, 31)])
    study_files.write_table("fixes", "animal time x y", [("ray", 20, 1000, 1000)])
    assert build_monitoring_period(study_files, "ray") == (0, 20, "last record")


@pytest.mark.parametrize("has_animals_table", [False, True])
def test_rsp_recapture_without_return_ends_monitoring(open_water, has_animals_table):
    detections = [("A69-9001-501", minute, "A") for minute in (0, 5, 3 * DAY)]
    open_water.write_table("detections", "tag time receiver", detections)
    name = "A69-9001-501"
    if has_animals_table:
        name = "bream"
        open_water.write_table("animals", "animal tag", [(name, "A69-9001-501")])
    lon, lat = open_water.build_study().site.grid.to_lon_lat(WEST + 2000, NORTH - 1000)
    lines = [
        f"{open_water.format_time(minute)[:-1].replace('T', ' ')},501,30,400,{lat},{lon},{returned}"
        for minute, returned in ((DAY, "TRUE"), (2 * DAY, "FALSE"))
    ]
    path = open_water.directory / "recaptures.csv"
    path.write_text("\n".join(["Recapture.date,Signal,Length,Weight,Latitude,Longitude,Returned", *lines]))
    assert inspect_file(path, "UTC").items() >= {"format": "RSP", "kind": "fixes", "records": 2}.items()
    open_water.inputs["fixes"] = path.name
    assert build_monitoring_period(open_water, name, timezone="UTC", tag_life="30d") == (0, 2 * DAY, "kept")
    animal = open_water.build_study(timezone="UTC").animals[name]
    assert (len(animal.fixes), len(animal.detections)) == (2, 2)
    path.write_text(path.read_text().replace("FALSE", "maybe"))
    with pytest.raises(InputError, match="line 3: Returned 'maybe'"):
        open_water.build_study(timezone="UTC")
