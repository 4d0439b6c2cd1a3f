"""The ordered steps that convert a `RawTable` from text to typed, validated records."""

import re

import numpy as np

from finpath.errors import InputError
from finpath.io.reasons import DropReason, NoteKind
from finpath.io.spatial.coordinates import parse_crs
from finpath.io.tables import identifiers
from finpath.io.tables.deployment_periods import extract_failures_from_end_column
from finpath.io.tables.depths import convert_depths, select_depth_column
from finpath.io.tables.numbers import convert_numbers
from finpath.io.tables.quality_flags import apply_row_filters
from finpath.io.tables.raw_table import MISSING_PATTERN, RawTable
from finpath.io.tables.row_validation import FINALIZERS_BY_KIND, apply_drop_rules, finalize_detections
from finpath.io.tables.sensors import convert_temperatures
from finpath.io.tables.tag_specifications import convert_calibrations
from finpath.io.tables.time_conversion import convert_times


def convert_table(table: RawTable, kind: str, default_timezone: str | None) -> None:
    """Convert `table` in place to records of the input `kind`. Errors are added to `table.problems`, not raised.

    Args:
        table: A table of text, from `parse_table`.
        kind: The kind of records to produce. It differs from the format's kind for depths read from detections.
        default_timezone: The zone to use if the file, the input and the format give none.
    """
    if table.format.time_note and table.row_count:
        table.add_note(NoteKind.TIME, table.format.time_note)
    try:
        _convert_identifier_columns(table, kind)
        if kind != "receivers":  # Their rules apply later, after `original_rows` has been saved.
            apply_drop_rules(table)
        apply_row_filters(table)
        _check_options_apply(table)
        _convert_value_columns(table, kind, default_timezone)
        if table.format.kind == "detections":
            finalize_detections(table)
        elif "slope" in table and "intercept" in table:
            convert_calibrations(table)
        convert_temperatures(table)
        if kind in FINALIZERS_BY_KIND:
            FINALIZERS_BY_KIND[kind](table)
    except InputError as error:
        table.problems += error.problems
        table.drop_rows(np.ones(table.row_count, bool), DropReason.UNREADABLE_FILE)
        table.cells = table.cells[["line"]]


def _convert_identifier_columns(table: RawTable, kind: str) -> None:
    identifiers.convert_identifiers(table)
    if kind == "animals" and "tag" in table and ("other_tag" in table or table.match_rows("tag", ".*[|,;].*").any()):
        identifiers.explode_tag_codes(table)
    if "code_space" in table and "tag" in table:
        if table.format.name == "actel" and kind == "animals":  # actel's users identify a fish by its signal alone.
            table.cells["signal"] = table.cells["tag"]
        identifiers.join_code_space(table)
    if "station_prefix" in table:
        identifiers.join_station_prefix(table)


def _convert_value_columns(table: RawTable, kind: str, default_timezone: str | None) -> None:
    """Convert the coordinate reference system, numbers, times and depths."""
    if table.source.crs and kind != "bathymetry":
        table.set_constant("crs", table.source.crs)
    elif "crs" in table:
        table.cells["crs"] = identifiers.map_categories(table.cells["crs"], _normalize_datum_name)
    if "raw_depth" in table:
        select_depth_column(table)
    convert_numbers(table)
    if kind in ("receivers", "recoveries") and "end" in table:
        extract_failures_from_end_column(table)
    convert_times(table, default_timezone)
    if "depth" in table:
        convert_depths(table)


def _check_options_apply(table: RawTable) -> None:
    """Raise `InputError` for an input option that has no effect on this table, so that it is not silently ignored."""
    source = table.source
    causes_by_option = {}
    if table.epoch is None:
        causes_by_option["sheet"] = "it is not a workbook"
    if "sensor_value" not in table:
        causes_by_option["sensors"] = "it has no sensor values"
    if "depth" not in table and "value" not in table:
        causes_by_option["depth_unit"] = "it has no column of depths"
    if "depth" not in table:
        causes_by_option["depth_positive"] = "it has no column of depths"
    if "lon" in table and "x" not in table and source.crs and parse_crs(source.crs, table.label).is_projected:
        causes_by_option["crs"] = "its positions are longitudes and latitudes, and that system is projected"
    if table.format.auxiliary_for:
        return
    for option, cause in causes_by_option.items():
        if getattr(source, option) is not None:
            raise InputError(f"{table.label}: `{option}` cannot apply, as {cause}. Remove it for this file")


def _normalize_datum_name(text: str) -> str | None:
    """Return a datum's name as PROJ spells it (`WGS 1984` becomes `WGS84`), or None if it is missing."""
    if re.fullmatch(MISSING_PATTERN, text, re.IGNORECASE):
        return None
    return re.sub(r"(?i)^(wgs|nad|ed|etrs|gda)[ _-]?(?:19)?(\d\d)$", r"\1\2", text)
