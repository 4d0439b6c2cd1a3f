"""Conversion of temperature and other non-depth sensors. They are optional, so a bad value never drops its row."""

import re
from typing import NamedTuple

import pandas as pd

from finpath.io.formats.declaration import SENSOR_COLUMNS
from finpath.io.reasons import NoteKind
from finpath.io.tables.headers import normalize_header
from finpath.io.tables.raw_table import RawTable
from finpath.io.tables.rows import Mask


class SensorPatterns(NamedTuple):
    """The patterns of `sensor_unit` and `sensor_type` that identify a transmitted sensor."""

    unit: str
    sensor_type: str


PRESSURE_SENSOR_PATTERN = r".*(press|depth).*|p"
RAW_COUNT_UNIT_PATTERN = r"|na|(adc|raw|count).*"
"""The values of `sensor_unit`, including none, that mark a sensor value as an uncalibrated count."""
TRANSMITTED_SENSORS = {
    "temperature": SensorPatterns(r"(°|deg(rees?)?)? ?(c|celsius)", r"temp.*|t"),
    "activity": SensorPatterns(r"m ?/ ?s(\^?2|²)|ms-2", r"(accel|activ).*|a"),
}
_PLAUSIBLE_TEMPERATURE_RANGE_C = (-40.0, 70.0)
"""From a ship's freezer to a deck in the sun. It excludes no-data codes such as −99 and 999."""
_FAHRENHEIT_PATTERN = r"(deg(rees?)?)?f(ahrenheit)?"


def get_sensor_columns(table: pd.DataFrame) -> list[str]:
    """Return the names of the non-depth sensor columns of `table`, in the order of `SENSOR_COLUMNS`."""
    return [name for name in SENSOR_COLUMNS if name in table]


def convert_temperatures(table: RawTable) -> None:
    """Convert `temperature` to °C, and clear implausible values. Other sensors keep the file's units."""
    if "temperature" not in table:
        return
    temperatures = table.cells["temperature"]
    unit = normalize_header(table.qualifiers.get("temperature", ""))
    if re.fullmatch(_FAHRENHEIT_PATTERN, unit):
        temperatures = (temperatures - 32) / 1.8
    elif unit in ("k", "kelvin"):
        temperatures = temperatures - 273.15
    is_plausible = temperatures.between(*_PLAUSIBLE_TEMPERATURE_RANGE_C) & (unit not in ("adc", "raw", "counts"))
    if implausible_count := int((temperatures.notna() & ~is_plausible).sum()):
        message = f"{implausible_count:,} values of {table.get_header('temperature')} cannot be °C, and were not used"
        table.add_note(NoteKind.SENSORS, message)
    table.cells["temperature"] = temperatures.where(is_plausible)


def find_rows_to_calibrate(table: RawTable) -> Mask:
    """Return a mask of the detections whose sensor value is raw, in a table with slope and intercept columns.

    In such a table the unit may be that of the calibrated value, so a header that contains `raw` overrides it.
    """
    has_raw_header = "raw" in normalize_header(table.get_header("sensor_value"))
    return table.match_rows("sensor_unit", RAW_COUNT_UNIT_PATTERN) | has_raw_header


def extract_transmitted_sensors(table: RawTable) -> None:
    """Add `temperature` and `activity` columns from the sensor values of detections, where there are any."""
    cells = table.cells
    for sensor, patterns in TRANSMITTED_SENSORS.items():
        values = cells["sensor_value"].where(table.match_rows("sensor_unit", patterns.unit))
        if "slope" in table and "intercept" in table:
            calibrated = cells["sensor_value"] * cells["slope"] + cells["intercept"]
            is_this_sensor = table.match_rows("sensor_type", patterns.sensor_type)
            values = values.mask(find_rows_to_calibrate(table), calibrated.where(is_this_sensor))
        if values.notna().any():
            cells[sensor] = values


def pivot_sensor_series(table: RawTable, series_field: str, is_depth_row: Mask) -> None:
    """In a long-format table of text, copy each sensor's values to a column on the depth rows of its tag and time."""
    for sensor, pattern in table.format.sensor_series.items():
        is_sensor_row = table.match_rows(series_field, pattern)
        if not is_sensor_row.any():
            continue
        keys = pd.MultiIndex.from_frame(table.cells.filter(["animal", "device", "time"]).astype(str))
        # In long format, the `depth` field holds the values of every series.
        texts = pd.Series(table.cells["depth"].astype(str).to_numpy(), keys)[is_sensor_row]
        texts = texts[~texts.index.duplicated()].reindex(keys).reset_index(drop=True)
        table.cells[sensor] = texts.where(is_depth_row).fillna("").astype("str").astype("category")
        if "unit" in table:
            table.qualifiers[sensor] = table.cells["unit"].iloc[int(is_sensor_row.argmax())]


def fill_from_raw_sensor_values(table: RawTable) -> None:
    """Use `raw_sensor_value` as a count in the detections that have no `sensor_value`, and remove that field."""
    raw_values = table.cells.pop("raw_sensor_value")
    uses_raw_value = table.find_missing("sensor_value") & raw_values.notna().to_numpy()
    if not uses_raw_value.any():
        return
    table.cells["sensor_value"] = raw_values.where(uses_raw_value, table.cells.get("sensor_value"))
    if "sensor_unit" in table:
        table.cells["sensor_unit"] = table.cells["sensor_unit"].mask(uses_raw_value)
