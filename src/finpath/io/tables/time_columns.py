"""Assembly of one timestamp string for each time field, from several columns or a workbook's serial dates."""

import re
from datetime import date

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from finpath.io.formats.declaration import DATE_FIELD_BY_TIME_FIELD
from finpath.io.tables.raw_table import MISSING_PATTERN, RawTable
from finpath.io.tables.rows import Mask, match_regex

_TIME_ONLY_PATTERN = r"^(\d\d?:\d\d[\d:.,]*\s*([ap]\.?m\.?)?\s*(z|utc|gmt|[-+][\d:]+)?)$"
_CONTAINS_TIME_PATTERN = r"\d:\d\d"
_BLANK_PATTERN = f"^({MISSING_PATTERN})$"
_SERIAL_DATE_PATTERN = r"^([2-6]\d{4}(\.\d+)?|0\.\d+|\d\.\d+e-0\d)$"
"""A workbook's serial number for a day from 1954 to 2091, or for a time of day."""
_DAY_MS = 864e5


def merge_time_columns(table: RawTable) -> None:
    """Reduce the columns of each time field to one column of timestamp strings, in place."""
    if table.epoch:
        serial_fields = [*DATE_FIELD_BY_TIME_FIELD, *DATE_FIELD_BY_TIME_FIELD.values(), "raw_time", "local_time"]
        for field in table.cells.columns.intersection(serial_fields):
            _set_texts(table, field, _format_serial_dates(_get_texts(table, field), table.epoch))
    if "raw_time" in table:  # `time` is the corrected time, which some rows may lack.
        _fill_blanks(table, "time", "raw_time")
        if re.search(r"(?i)corrected|adjusted|^$", table.qualifiers["time"]):
            table.qualifiers["time"] = table.qualifiers["raw_time"]
    if "local_time" in table:
        _fill_from_local_times(table)
    for time_field, date_field in DATE_FIELD_BY_TIME_FIELD.items():
        if time_field in table and date_field in table:
            _join_date_and_time(table, time_field, date_field)


def _get_texts(table: RawTable, field: str) -> pa.ChunkedArray:
    values = pa.array(table.cells[field].array)
    if not isinstance(values, pa.ChunkedArray):
        values = pa.chunked_array([values])
    return values.cast(pa.string())


def _set_texts(table: RawTable, field: str, texts: pa.Array | pa.ChunkedArray) -> None:
    table.cells[field] = pd.arrays.ArrowExtensionArray(texts)


def _fill_blanks(table: RawTable, field: str, fallback_field: str) -> Mask:
    """Fill the blanks of `field` from `fallback_field`, delete the latter, and return a mask of the filled rows."""
    texts = _get_texts(table, field)
    is_blank = match_regex(texts, _BLANK_PATTERN)
    _set_texts(table, field, pc.if_else(is_blank, _get_texts(table, fallback_field), texts))
    del table.cells[fallback_field]
    return is_blank


def _fill_from_local_times(table: RawTable) -> None:
    """Use the local time and its US zone name in rows without a UTC time. A GLATOS workbook accepts either."""
    field = next(field for field in ("start", "release_time", "end") if field in table)
    has_local_time = ~match_regex(_get_texts(table, "local_time"), _BLANK_PATTERN)
    is_filled = _fill_blanks(table, field, "local_time")
    zones = table.cells.pop("local_zone").astype("str") if "local_zone" in table else pd.Series("", table.cells.index)
    zones = zones.replace("", "missing").str.replace(r"(?i)^(eastern|central|mountain|pacific)$", r"US/\1", regex=True)
    table.cells["zone"] = zones.where(has_local_time & is_filled, "").astype("category")


def _join_date_and_time(table: RawTable, time_field: str, date_field: str) -> None:
    # A spreadsheet may have appended midnight to the dates.
    dates = pc.replace_substring_regex(_get_texts(table, date_field), r"[ T]0?0:00(:00)?$", "")
    times = _get_texts(table, time_field)
    is_time_only = match_regex(times, _TIME_ONLY_PATTERN)
    timestamps = pc.if_else(is_time_only, pc.binary_join_element_wise(dates, times, " "), times)
    if match_regex(dates, _CONTAINS_TIME_PATTERN).any() and not match_regex(times, _CONTAINS_TIME_PATTERN).any():
        # The date column holds full timestamps, and the other column an hour derived from them.
        timestamps = _get_texts(table, date_field)
    elif time_field != "time":
        # A period may start or end on a date whose time of day was not recorded.
        uses_date_only = match_regex(times, _BLANK_PATTERN) | (match_regex(dates, _BLANK_PATTERN) & is_time_only)
        timestamps = pc.if_else(uses_date_only, dates, timestamps)
    _set_texts(table, time_field, timestamps)
    del table.cells[date_field]
    table.qualifiers[time_field] = " ".join(
        dict.fromkeys([table.qualifiers[time_field], table.qualifiers[date_field]])
    ).strip()


def _format_serial_dates(texts: pa.ChunkedArray, epoch: date) -> pa.Array | pa.ChunkedArray:
    """Replace serial numbers (days since `epoch`) by ISO 8601 dates, times of day or timestamps."""
    is_serial = match_regex(texts, _SERIAL_DATE_PATTERN)
    if not is_serial.any():
        return texts
    days = texts.filter(is_serial).cast(pa.float64()).to_numpy()
    timestamps = pd.Series(np.datetime64(epoch) + np.rint(days * _DAY_MS).astype("timedelta64[ms]")).astype("str")
    dates = timestamps.str[:10]
    times = timestamps.str[11:]
    formatted = texts.to_numpy()
    formatted[is_serial] = timestamps.mask(days % 1 == 0, dates).mask(days < 1, times).to_numpy()
    return pa.array(formatted, pa.string())
