"""Temperature and other sensors, from the files to a stored animal."""

import numpy as np
import pytest
from numpy.testing import assert_allclose
from sites import REFERENCE_DATA_DIRECTORY, requires_reference_data

from finpath.config.inputs import Source
from finpath.io.reasons import NoteKind
from finpath.io.tables.records import read_records
from finpath.study.store import read_animal, write_study


def read_depth_csv(directory, text, **options):
    path = directory / "fish.csv"
    path.write_text(text, encoding="utf-8")
    records = read_records("depths", [Source(path=path, **options)], "UTC")
    assert not records.problems
    return records


@requires_reference_data
@pytest.mark.parametrize(
    ("file", "first_temperature"),
    [
        ("wc_series/104659-Series.csv", 14.2),
        ("star_oddi/07_1M11951.DAT", 17.3),
        ("star_oddi/2U15525.DAT", 15.67),
        ("cefas_g5/A19389.csv", 18.516),
        ("lotek/LAT140_1546_150908_102406_00.csv", 25.42),
        ("lotek/LTD1300D3880_Regular_Log.csv", 22.48),
    ],
)
def test_temperature_is_read_from_each_archival_format(file, first_temperature):
    records = read_records("depths", [Source(path=REFERENCE_DATA_DIRECTORY / "formats" / file)], "UTC")
    assert records.table.temperature[0] == first_temperature


def test_invalid_sensor_value_does_not_drop_depth(tmp_path):
    rows = [f"2020-01-01 0{hour}:00,5,{value},7\n" for hour, value in enumerate(["50", "ERR", "999", ""])]
    records = read_depth_csv(tmp_path, "time,depth,Temp (°F),Jerk\n" + "".join(rows), columns={"activity": "Jerk"})
    assert_allclose(records.table[["depth", "temperature", "activity"]], [[5, 10, 7]] + [[5, np.nan, 7]] * 3)
    assert records.notes.kind.tolist().count(NoteKind.SENSORS) == 2


def test_temperature_is_read_from_long_format_table(tmp_path):
    rows = [
        (0, 9, "temperature,Celsius"),
        (0, 30, "depth,meter"),
        (1, 40, "depth,meter"),
        (2, 8, "temperature,Celsius"),
    ]
    text = "".join(f"2020-01-01 0{hour}:00:00,1,{value},{name}\n" for hour, value, name in rows)
    table = read_depth_csv(tmp_path, "DateTime,VariableID,VariableValue,VariableName,VariableUnits\n" + text).table
    assert_allclose(table[["depth", "temperature"]], [[30, 9], [40, np.nan]])


def test_archived_and_transmitted_sensors_are_stored(open_water):
    rows = [("fish", 0, "A", 0.4, "m/s²"), ("fish", 2, "A", 99, "°C"), ("other", 2, "A", 12, "°C")]
    open_water.write_table("detections", "animal time receiver sensor_value sensor_unit", rows)
    open_water.write_table("depths", "animal time depth temperature", [("fish", 1, 20, 8.5), ("fish", 3, 21, 8.0)])
    directory = open_water.directory / "study"
    write_study(open_water.build_study(), directory)
    fish_sensors = read_animal(directory, "fish").sensors
    assert_allclose(fish_sensors[["temperature", "activity"]], [[np.nan, 0.4], [8.5, np.nan], [8, np.nan]])
    assert read_animal(directory, "other").sensors.drop(columns="time").to_dict("list") == {"temperature": [12]}
