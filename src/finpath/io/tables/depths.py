"""Conversion of depth columns, and of sensor values in detections, to metres below the surface."""

import numpy as np

from finpath.errors import InputError
from finpath.io.reasons import NoteKind
from finpath.io.tables.headers import normalize_header
from finpath.io.tables.raw_table import MISSING_PATTERN, RawTable
from finpath.io.tables.sensors import PRESSURE_SENSOR_PATTERN, RAW_COUNT_UNIT_PATTERN, find_rows_to_calibrate
from finpath.io.tag_codes import normalize_tag_code
from finpath.io.units import METRES_PER_DEPTH_UNIT, METRES_PER_LENGTH_UNIT, PLAUSIBLE_DEPTH_RANGE_M, parse_depth_unit

RAW_COUNTS_MESSAGE = (
    "sensor values are raw counts or have no unit, and were not taken as depths. If they are from pressure sensors, "
    "give each code's slope and intercept, to metres, under `sensors` or in the animals table"
)
_RAW_COUNT_UNITS = ("adc", "raw", "count", "counts")
_MIN_DRIFTED_DEPTH_M = -5.0
"""Sensor drift explains negative depths down to this value."""


def is_impossible_depth(depths: np.ndarray) -> np.ndarray:
    """Test depths for values outside `PLAUSIBLE_DEPTH_RANGE_M`, and for the no-data code 9999.

    Args:
        depths: Metres, positive down, of any shape.

    Returns:
        A boolean array of the same shape. It is false for NaN.
    """
    min_depth_m, max_depth_m = PLAUSIBLE_DEPTH_RANGE_M
    return (depths < min_depth_m) | (depths > max_depth_m) | (depths == 9999)


def get_metres_per_unit(unit_text: str) -> float:
    """Return the factor that converts the unit `unit_text` to metres of depth, or NaN if it is not a depth unit."""
    unit = parse_depth_unit(unit_text)
    return np.nan if unit is None else METRES_PER_DEPTH_UNIT[unit]


def select_depth_column(table: RawTable) -> None:
    """Use the corrected depth column unless it is entirely empty, and remove `raw_depth`.

    The two columns are never mixed, because they can differ by metres.
    """
    raw_depths = table.cells.pop("raw_depth")
    if table.match_rows("depth", MISSING_PATTERN).all():
        table.cells["depth"] = raw_depths
        table.layout.column_indices["depth"] = table.layout.column_indices["raw_depth"]
        table.qualifiers["depth"] = ""
    is_same_quantity = _has_pressure_header(table, "depth") == _has_pressure_header(table, "raw_depth")
    if is_same_quantity and not parse_depth_unit(table.qualifiers["depth"]):
        table.qualifiers["depth"] = table.qualifiers["raw_depth"]


def convert_depths(table: RawTable) -> None:
    """Convert the numeric `depth` column to metres, positive down."""
    if not table.row_count:
        return
    unit = _determine_depth_unit(table)
    sign = -1 if table.source.depth_positive == "up" else 1
    depths = table.cells["depth"].to_numpy() * METRES_PER_DEPTH_UNIT[unit] * sign
    valid_depths = depths[np.isfinite(depths) & (depths != -999) & (depths != -9999)]
    if len(valid_depths):
        if table.format.is_generic and table.source.depth_positive is None and _appears_positive_up(valid_depths):
            raise InputError(
                f"{table.describe_cell(int(np.nanargmin(depths)), 'depth')} is negative, like most others. Set "
                "`depth_positive: up` for this input if they are heights, or `depth_positive: down` if they are not"
            )
        table.summary["depth_unit"] = unit
    if unit not in METRES_PER_LENGTH_UNIT:
        message = f"Pressure became depth at {METRES_PER_DEPTH_UNIT[unit]:.4f} m per {unit}, as in sea water"
        table.add_note(NoteKind.UNITS, message)
    table.cells["depth"] = depths


def _has_pressure_header(table: RawTable, field: str) -> bool:
    return "pres" in normalize_header(table.get_header(field))


def _appears_positive_up(depths: np.ndarray) -> bool:
    """Return whether depths are mostly negative, by more than sensor drift explains, and rarely far above zero."""
    lower, median, upper = np.quantile(depths, [0.02, 0.5, 0.98])
    return bool(median < 0 and lower < _MIN_DRIFTED_DEPTH_M and upper < -lower / 2)


def _normalize_unit(text: str) -> str:
    """Return the depth unit that `text` names, or else its comparison key. For depths, `db` means decibars."""
    key = normalize_header(text)
    if key == "db":
        return "dbar"
    return parse_depth_unit(text) or key


def _determine_depth_unit(table: RawTable) -> str:
    """Return the depth unit from the unit column, the header, the `depth_unit` option or the format, in that order."""
    row_units = set(map(_normalize_unit, table.cells["unit"].cat.categories)) if "unit" in table else set()
    stated_unit = "/".join(sorted(row_units - {"", "na"})) or _normalize_unit(table.qualifiers["depth"])
    configured_unit = table.source.depth_unit
    location = f"{table.label}, line {table.layout.table_header.line_count}: {table.get_header('depth')!r}"
    if stated_unit in _RAW_COUNT_UNITS:
        raise InputError(f"{location} holds raw counts, not metres. Convert them with the tag's calibration first")
    if stated_unit in METRES_PER_DEPTH_UNIT:
        if configured_unit not in (None, stated_unit):
            raise InputError(f"{location} is in {stated_unit}, but `depth_unit` says {configured_unit}. Correct one")
        return stated_unit
    if configured_unit:
        return configured_unit
    if not stated_unit and table.format.depth_unit:
        return table.format.depth_unit
    if stated_unit or _has_pressure_header(table, "depth"):
        raise InputError(
            f"{location} names no unit that finpath knows. "
            f"Set `depth_unit` for this input: {', '.join(METRES_PER_DEPTH_UNIT)}"
        )
    if table.format.is_generic:
        table.summary["depth_unit_assumed"] = True
    return "m"


def extract_transmitted_depths(table: RawTable) -> None:
    """Fill `depth` for the detections whose sensor value has a depth unit or a pressure calibration.

    Uncalibrated values that may be pressures are kept in `count`, since the animals table may calibrate them.
    """
    cells = table.cells
    values = cells["sensor_value"].to_numpy()
    has_value = np.isfinite(values)
    table.summary["rows_with_sensor_value"] = int(has_value.sum())
    if not has_value.any():
        return
    is_pressure = table.match_rows("sensor_type", PRESSURE_SENSOR_PATTERN)
    may_be_depth = is_pressure | table.match_rows("sensor_type", "|na")
    is_count = table.match_rows("sensor_unit", RAW_COUNT_UNIT_PATTERN)

    depths = np.full(table.row_count, np.nan)
    if "sensor_unit" in table:
        depths = np.where(may_be_depth, values * table.map_values("sensor_unit", get_metres_per_unit, float), np.nan)
    if "slope" in table and "intercept" in table:
        calibrated = values * cells["slope"].to_numpy() + cells["intercept"].to_numpy()
        depths = np.where(find_rows_to_calibrate(table), np.where(is_pressure, calibrated, np.nan), depths)
    if table.source.sensors and "tag" in table:
        # If one code transmits several sensors, the calibration in the `sensors` option is that of its pressure sensor.
        calibrations = {
            normalize_tag_code(code): (calibration.slope, calibration.intercept)
            for code, calibration in table.source.sensors.items()
        }
        slopes, intercepts = table.map_values(
            "tag", lambda code: calibrations.get(normalize_tag_code(code), (np.nan, np.nan)), float
        ).T
        depths = np.where(is_count & may_be_depth & np.isfinite(slopes), values * slopes + intercepts, depths)

    is_uncalibrated = has_value & is_count & np.isnan(depths)
    is_depth_count = is_uncalibrated & may_be_depth
    if is_depth_count.any():
        table.add_note(NoteKind.RAW_COUNTS, f"{is_depth_count.sum():,} {RAW_COUNTS_MESSAGE}")
        cells["count"] = np.where(is_depth_count, values.astype(np.float32), np.float32("nan"))
    is_other_count = is_uncalibrated & ~may_be_depth
    if is_other_count.any() and "slope" not in table:
        table.add_note(
            NoteKind.SENSORS,
            f"{is_other_count.sum():,} values of temperature or other sensors have no unit, and are not used. "
            "Export them as a table with a `Sensor Unit` column, such as °C",
        )
    if "depth" in table:
        depths = np.where(np.isfinite(cells["depth"]), cells["depth"], depths)
    cells["depth"] = depths
