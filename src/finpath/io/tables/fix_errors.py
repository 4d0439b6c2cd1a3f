"""Derivation of each fix's error from its stated error, error ellipse or Argos location class."""

import numpy as np
from numpy.typing import NDArray

from finpath.errors import InputError
from finpath.io.reasons import DropReason, NoteKind
from finpath.io.tables.headers import normalize_header
from finpath.io.tables.raw_table import MISSING_PATTERN, RawTable
from finpath.io.units import METRES_PER_LENGTH_UNIT, parse_depth_unit

_ERROR_M_BY_LOCATION_CLASS = {"G": 100.0, "3": 500.0, "2": 1000.0, "1": 1500.0, "0": 4000.0, "A": 6000.0, "B": 10_000.0}
"""G is GPS. The others exceed Argos's nominal errors, because a tag on a diving animal sends few messages."""

_LOCATION_CLASS_BY_NUMERIC_CODE = {"-1": "A", "-2": "B"}
_INVALID_CLASS_PATTERN = "Z|-9|-3"


def convert_fix_errors(table: RawTable) -> None:
    """Set `error` (metres) to the largest stated error or semi-axis, else to that of the location class.

    The model's error is circular, so it must enclose an ellipse. Fixes of class Z are dropped.
    """
    class_errors_m = _convert_location_classes(table)
    stated_errors_m = np.full(table.row_count, np.nan)
    for field in ("error", "semi_major", "semi_minor"):
        if field in table:
            values = table.cells[field].where(table.cells[field] > 0).to_numpy()
            stated_errors_m = np.fmax(stated_errors_m, values * _get_metres_per_unit(table, field))
    table.cells["error"] = np.where(np.isnan(stated_errors_m), class_errors_m, stated_errors_m)


def _get_metres_per_unit(table: RawTable, field: str) -> float:
    unit = table.qualifiers[field].lower() or "m"
    metres_per_unit = 1000.0 if unit == "km" else METRES_PER_LENGTH_UNIT.get(parse_depth_unit(unit) or "")
    if metres_per_unit is None:
        raise InputError(f"{table.label}: {table.get_header(field)!r} is in no unit that finpath knows. Give metres")
    return metres_per_unit


def _get_class_error_m(text: str) -> float:
    return _ERROR_M_BY_LOCATION_CLASS.get(_LOCATION_CLASS_BY_NUMERIC_CODE.get(text, text.upper()), np.nan)


def _convert_location_classes(table: RawTable) -> NDArray[np.float64]:
    """Drop the fixes of an invalid class, and return the error in metres of each remaining row's class, or NaN."""
    if "location_class" not in table:
        return np.full(table.row_count, np.nan)
    header = table.get_header("location_class")
    has_ambiguous_header = table.format.is_generic and normalize_header(header) == "quality"
    if has_ambiguous_header and not table.match_rows("location_class", "[ABZ]").any():
        message = f"{header!r} is not used. If it holds Argos location classes, rename it `lc`"
        table.add_note(NoteKind.COLUMNS, message)
        return np.full(table.row_count, np.nan)
    table.drop_rows(table.match_rows("location_class", _INVALID_CLASS_PATTERN), DropReason.INVALID_LOCATION_CLASS)
    errors_m = table.map_values("location_class", _get_class_error_m, float)
    is_unknown = np.isnan(errors_m) & ~table.match_rows("location_class", MISSING_PATTERN)
    table.note_unused_values(is_unknown, "location_class", "is not an Argos location class")
    return errors_m
