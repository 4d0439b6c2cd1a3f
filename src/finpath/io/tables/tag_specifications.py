"""Conversion of the tag specifications in an animals or tags table: sensor calibration and battery life."""

import re

import numpy as np
import pandas as pd

from finpath.io.reasons import NoteKind
from finpath.io.tables.depths import get_metres_per_unit
from finpath.io.tables.headers import normalize_header
from finpath.io.tables.raw_table import MISSING_PATTERN, RawTable
from finpath.io.tables.sensors import PRESSURE_SENSOR_PATTERN, TRANSMITTED_SENSORS

_DURATION = re.compile(r"(?P<amount>\d[\d.,' ]*?) *(?P<unit>[a-z]*)")
_GROUPED_THOUSANDS = re.compile(r"[1-9]\d?([.,' ])\d{3}(?:(?!\1)[.,]\d+)?")
_DAYS_BY_UNIT_INITIAL = {"d": 1.0, "w": 7.0, "m": 30.44, "y": 365.25}
_MAX_BATTERY_LIFE_DAYS = 20_000


def convert_calibrations(table: RawTable) -> None:
    """Set `measures` to each code's sensor where it is known, and scale slope and intercept to metres, °C or m/s²."""
    cells = table.cells
    if "sensor_unit" in table:
        units = cells["sensor_unit"].astype("str")
    else:
        units = pd.Series(table.qualifiers["slope"] or table.qualifiers["intercept"], cells.index, "str")
    metres_per_unit = units.map(get_metres_per_unit).astype(float)
    has_pressure_header = bool(re.search("depth|press", normalize_header(table.get_header("slope"))))
    is_pressure = table.match_rows("sensor_type", PRESSURE_SENSOR_PATTERN) | has_pressure_header
    # Manufacturers' specification sheets calibrate pressure sensors in metres.
    metres_per_unit = metres_per_unit.mask(is_pressure & units.str.fullmatch(MISSING_PATTERN, case=False), 1.0)

    sensors = pd.Series("depth", cells.index, "str").where(metres_per_unit.notna())
    for sensor, patterns in TRANSMITTED_SENSORS.items():
        has_unit = units.str.fullmatch(patterns.unit, case=False)
        sensors = sensors.mask(has_unit | table.match_rows("sensor_type", patterns.sensor_type), sensor)
    if "has_several_codes" in table:
        # A row that lists several codes does not say which of them its one slope applies to.
        sensors = sensors.mask(cells.pop("has_several_codes"))
    if unusable_count := cells["line"][sensors.isna() & cells["slope"].notna()].nunique():
        table.add_note(
            NoteKind.SENSORS,
            f"{unusable_count:,} rows' {table.get_header('slope')} cannot be used. "
            "Give each code a row of its own, with its sensor_type or sensor_unit",
        )
    for field in ("slope", "intercept"):
        cells[field] *= metres_per_unit.where(sensors == "depth", 1.0)
    cells["measures"] = sensors.astype("category")


def convert_battery_life(table: RawTable) -> None:
    """Fill `battery_end` with the release time plus `battery_days`, and remove the latter."""
    default_unit = table.qualifiers["battery_days"].lower() or "d"
    life_days = table.map_values("battery_days", lambda text: _parse_duration_days(text, default_unit), float)
    times = table.cells.reindex(columns=["release_time", "battery_end"]).astype("datetime64[ns]")
    battery_end = times["release_time"] + pd.to_timedelta(life_days, unit="D").round("s")
    is_unused = battery_end.isna().to_numpy() & ~table.match_rows("battery_days", MISSING_PATTERN)
    if is_unused.any():
        example = table.describe_cell(int(is_unused.argmax()), "battery_days")
        message = f"{is_unused.sum():,} not used, such as {example}. Each needs days, and a release_time"
        table.add_note(NoteKind.BATTERY_LIFE, message)
    table.cells["battery_end"] = times["battery_end"].fillna(battery_end)
    del table.cells["battery_days"]


def _parse_duration_days(text: str, default_unit: str) -> float:
    """Parse `400`, `1,200 days` or `2 years` as days. Return NaN if `text` is invalid or implausible."""
    match = _DURATION.fullmatch(text.lower())
    if not match:
        return np.nan
    unit = match["unit"] or default_unit
    amount = match["amount"]
    # No battery life is given to a thousandth of a day, so in days `1,200` and `1.200` are both 1200.
    if unit[0] == "d" and (grouped := _GROUPED_THOUSANDS.fullmatch(amount)):
        amount = amount.replace(grouped[1], "")
    if not re.fullmatch(r"\d+([.,]\d+)?", amount):
        return np.nan
    days = float(amount.replace(",", ".")) * _DAYS_BY_UNIT_INITIAL.get(unit[0], np.nan)
    return days if 0 < days < _MAX_BATTERY_LIFE_DAYS else np.nan
