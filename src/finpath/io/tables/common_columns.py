"""Columns that affect results in a table of any format: corrected values, times of day, statuses and datums.

They do not help to identify the format, so they are matched after format detection.
"""

import re
from collections.abc import Container

from finpath.io.formats.declaration import DATE_FIELD_BY_TIME_FIELD, SENSOR_COLUMNS, Format
from finpath.io.formats.generic import NUMBERED_TAG_NAMES
from finpath.io.tables.headers import ColumnHeader, combine_names, find_column

_CRS_COLUMNS = {"crs": "geodetic datum|horizontal datum|datum|crs|epsg"}
_SENSOR_PREFIXES = "sensor|transmitter sensor|depth|pressure|depth sensor|pressure sensor|calibration|tag"
_SECOND_TAG_NAMES = (
    f"acoustic tag id alternative|alternative tag id|alternative code|{combine_names(NUMBERED_TAG_NAMES, '2')}"
)
_CALIBRATION_COLUMNS = {
    "slope": combine_names(f"{_SENSOR_PREFIXES}|", "slope"),
    "intercept": f"{combine_names(_SENSOR_PREFIXES, 'intercept|offset')}|intercept",
    "sensor_type": "sensor type|transmitter sensor type|sensor",
    "sensor_unit": "sensor unit|sensor units|transmitter sensor unit",
}
COMMON_COLUMNS = {
    "detections": _CRS_COLUMNS
    | {"raw_sensor_value": "raw data|raw value|sensor raw|raw sensor value|sensor raw value"},
    "receivers": {
        **_CRS_COLUMNS,
        "status": "receiver status|rcvr status|recovered|recovery status|deployment status|status|fate",
        "project": combine_names(
            "glatos project|project|receiver project|acoustic project|network project", "|code|name|id"
        )
        + "|collection code|otn array",
        "downloaded": "data downloaded|downloaded",
        "last_download": "last download|last download date|download date time|download date|download|data until",
    },
    "stations": _CRS_COLUMNS,
    "animals": _CRS_COLUMNS | _CALIBRATION_COLUMNS | {"other_tag": _SECOND_TAG_NAMES},
    "tags": _CALIBRATION_COLUMNS,
    "fixes": {
        **_CRS_COLUMNS,
        "error": combine_names("|position|location|horizontal|gps|argos", "error|error radius|accuracy|uncertainty")
        + "|radius|location error numerical|coordinate uncertainty in meters",
        "semi_major": "smaj|" + combine_names("|error|argos", "semi major", "|axis"),
        "semi_minor": "smin|" + combine_names("|error|argos", "semi minor", "|axis"),
        "location_class": combine_names("|argos", "lc|location class|loc class|location quality|loc quality")
        + "|argos class|quality",
    },
    "depths": {
        "device": "tag|tag id|tag number|tag no|tag code|tag serial|tag serial number|transmitter|transmitter id|ptt"
        "|deploy id|deployment id|serial|serial number|logger|logger id|dst|fish|shark|animal name",
        "unit": "depth unit|depth units|unit|units",
        **SENSOR_COLUMNS,
    },
    "states": {"device": "tag|tag id|transmitter|fish"},
}
"""For each kind of table, the possible column names of each optional field."""

# These patterns apply to normalised headers.
_CORRECTED_MARKER = re.compile(r"(?<!un)(corrected|adjusted)|corr$")
_CORRECTABLE_FIELD_PATTERNS = {
    "time": r"(detection)?(date(and)?time|timestamp|time)(utc)?",
    "depth": r"(depth|pressure)m?",
}
CLOCK_VALUE = re.compile(r"\d\d?:\d\d[\d:.]* ?([ap]\.?m\.?)?", re.IGNORECASE)
_TIME_OF_DAY_WORD = re.compile(r"time|clock|hour|timeofday")


def add_common_columns(
    kind: str, headers: list[ColumnHeader], column_indices: dict[str, int], configured_fields: Container[str]
) -> None:
    """Add the common columns of a table to `column_indices`, in place.

    Args:
        kind: The kind of table.
        headers: The table's column headers.
        column_indices: The column index of each field that the format matched.
        configured_fields: Fields that the input's `columns` option maps. A corrected column does not replace them.
    """
    for field, pattern in _CORRECTABLE_FIELD_PATTERNS.items():
        if field in column_indices and field not in configured_fields:
            _prefer_corrected_column(field, pattern, headers, column_indices)
    for field, names in COMMON_COLUMNS.get(kind, {}).items():
        if field not in column_indices and (index := find_column(names, headers, column_indices.values())) is not None:
            column_indices[field] = index
    for time_field, date_field in DATE_FIELD_BY_TIME_FIELD.items():
        if time_field not in column_indices:
            continue
        if date_field not in column_indices or column_indices[date_field] == column_indices[time_field]:
            _pair_date_and_time_columns(time_field, date_field, headers, column_indices)


def add_dates_for_clock_columns(
    format: Format, headers: list[ColumnHeader], column_indices: dict[str, int], sample_rows: list[list[str]]
) -> None:
    """Pair each time column that holds only times of day with another of the field's columns, in place.

    For example, `Release time` takes its date from `Date tagged` if there is no `Release date`.

    Args:
        format: The table's format.
        headers: The table's column headers.
        column_indices: The column index of each field.
        sample_rows: The cells of the first rows.
    """
    for time_field, date_field in DATE_FIELD_BY_TIME_FIELD.items():
        if time_field not in column_indices or date_field in column_indices:
            continue
        time_index = column_indices[time_field]
        if not any(CLOCK_VALUE.fullmatch(row[time_index]) for row in sample_rows if time_index < len(row)):
            continue
        names = format.columns.get(time_field, "") + ("|date" if time_field == "release_time" else "")
        if names and (date_index := find_column(names, headers, column_indices.values())) is not None:
            column_indices[date_field] = date_index


def _list_unassigned_columns(
    headers: list[ColumnHeader], column_indices: dict[str, int]
) -> list[tuple[int, ColumnHeader]]:
    return [(index, header) for index, header in enumerate(headers) if index not in column_indices.values()]


def _prefer_corrected_column(
    field: str, pattern: str, headers: list[ColumnHeader], column_indices: dict[str, int]
) -> None:
    """Map `field` to its corrected column, if there is one, and `raw_<field>` to the uncorrected column."""
    for index, header in _list_unassigned_columns(headers, column_indices):
        corrected_keys = (key for key in header.keys if _CORRECTED_MARKER.search(key))
        if any(re.fullmatch(pattern, _CORRECTED_MARKER.sub("", key)) for key in corrected_keys):
            column_indices[f"raw_{field}"] = column_indices[field]
            column_indices[field] = index
            return


def _pair_date_and_time_columns(
    time_field: str, date_field: str, headers: list[ColumnHeader], column_indices: dict[str, int]
) -> None:
    """Pair a column such as `Deploy date` with `Deploy time`, or with a bare `Time` that directly follows it."""
    matched_index = column_indices[time_field]
    matched_key = headers[matched_index].base_key
    event = re.sub("date|time", "", matched_key)
    for index, header in _list_unassigned_columns(headers, column_indices):
        key = header.base_key
        if _TIME_OF_DAY_WORD.search(key) and "date" not in key and "time" not in matched_key:
            is_same_event = _TIME_OF_DAY_WORD.sub("", key) == event
            is_adjacent_bare_time = index == matched_index + 1 and _TIME_OF_DAY_WORD.fullmatch(key)
            if is_same_event or is_adjacent_bare_time:
                column_indices[date_field] = matched_index
                column_indices[time_field] = index
                return
        if "date" not in matched_key and "date" in key and "time" not in key and key.replace("date", "") == event:
            column_indices[date_field] = index
            return
