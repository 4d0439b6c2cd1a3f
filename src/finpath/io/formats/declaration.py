"""The `Format` declaration, and the fields that formats map their columns to.

A *field* is finpath's name for a quantity, such as `time`. A *column* is the file's.
"""

from collections.abc import Callable, Mapping
from dataclasses import KW_ONLY, dataclass, field
from enum import IntEnum
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from finpath.config.inputs import DateOrder
from finpath.io.reasons import DropReason
from finpath.io.tables.rows import RowBlock

GENERIC_FORMAT_NAME = "plain"
"""The name that users see for the formats in `generic.py`."""

DATE_FIELD_BY_TIME_FIELD = {"time": "date"} | {
    name: f"{name}_date" for name in ("start", "end", "release_time", "end_time", "last_download")
}
"""For each time field whose column may hold only a time of day, the field that then holds the date."""
TIME_FIELDS = (*DATE_FIELD_BY_TIME_FIELD, "failure_date", "valid_until", "battery_end")
SENSOR_COLUMNS = {
    "temperature": "temperature|temp|temp c|temperature c|water temperature|water temp|external temperature|ext temp"
    "|sea temp|internal temperature|int temp",
    "light": "light|light level|light intensity",
    "salinity": "salinity|sal",
    "conductivity": "conductivity|cond",
    "oxygen": "oxygen|dissolved oxygen",
    "activity": "activity|acceleration|accel|odba|vedba",
    "tilt": "tilt|pitch",
    "heart_rate": "heart rate",
}
"""The sensors that a depth record of any format may hold besides depth, with their column names by preference."""
POSITION_FIELDS = ("lon", "lat", "x", "y")
NUMBER_FIELDS = (
    *POSITION_FIELDS,
    "error",
    "semi_major",
    "semi_minor",
    "depth",
    "sensor_value",
    "raw_sensor_value",
    "slope",
    "intercept",
    "correction",
    "value",
    *SENSOR_COLUMNS,
)
CALIBRATION_FIELDS = ("measures", "slope", "intercept")
IDENTIFIER_FIELDS = ("receiver", "station", "animal", "tag", "code_space", "device", "project")


class RowClass(IntEnum):
    """What a `RowClassifier` decides about a row."""

    RECORD = 0
    IGNORED = 1
    """Not a record of this input, so not counted."""
    DROPPED = 2
    """Counted and listed as dropped, with the format's `dropped_row_reason`."""


type RowClassifier = Callable[[RowBlock], NDArray[np.int8]]
"""A stateful function, called on consecutive blocks, that returns the `RowClass` of each row."""


@dataclass(frozen=True)
class TableHeader:
    """The column names of a table, and what its preamble (the lines above the first row) states.

    Attributes:
        names: The column names as written.
        separator: The cell delimiter. A space stands for any run of whitespace.
        line_count: The number of lines before the first data row.
        date_order: The order of day, month and year, if the preamble states it.
    """

    names: list[str]
    separator: str
    line_count: int
    date_order: DateOrder | None = None


@dataclass(frozen=True)
class DropRule:
    """A rule that drops the rows whose `field` matches `pattern` or, if `invert`, does not match it."""

    field: str
    pattern: str
    reason: DropReason
    invert: bool = False


class SeriesSelector(NamedTuple):
    """The selection of one series from a table that interleaves several.

    The first of `patterns` that matches `field` in any row selects the rows.
    """

    field: str
    patterns: tuple[str, ...]


NON_RECEIVER_MODEL_RULE = DropRule(
    "model",
    r"V\d+.*|.*(ADCP|microcat|benthic pod|hobo|minilog|aquameasure|DST|sentinel|sync).*",
    DropReason.NOT_A_RECEIVER,
)


@dataclass(frozen=True)
class Format:
    """A table layout of a manufacturer, of a tracking network or of finpath.

    Attributes:
        name: The name that users see.
        kind: The input that its records belong to, such as `detections`, or the kind of auxiliary table.
        columns: For each field, the possible column names in order of preference, separated by `|`.
        needs: The required fields, separated by spaces. `a+b|c` requires both a and b, or else c.
        marker_columns: Other required columns that distinguish this format from similar ones, separated by spaces.
            `|` separates alternatives.
        signature: A regular expression that the start of the file must contain.
        timezone: The zone of its times by convention.
        utc_offset_pattern: A regular expression that captures the clock's UTC offset from the preamble, in seconds
            or as in `-08:00` and `-08z`.
        preamble_fields: For a field without a column, a regular expression that captures its value from the preamble.
        status_is_current: Whether every deployment row shows the receiver's present status, which therefore applies
            only to its last deployment.
        date_order: The order of day, month and year by convention.
        depth_unit: The unit of its depths by convention.
        series_selector: For files that interleave several series, the rows to read.
        receiver_tag_series: In such a file, the pattern of the series in which a receiver gives the code of its
            built-in transmitter.
        sensor_series: In such a file, the pattern of each sensor's series.
        drop_rules: Rules for rows that are listed as dropped.
        strip_patterns: For a field, a regular expression to remove from its values.
        find_header: For files without an ordinary header row, a function that finds the table in the first lines.
        create_row_classifier: For files in which the preceding lines decide whether a row is a record, a factory
            that takes the header and the column index of each field.
        dropped_row_reason: The reason for rows that the classifier marks as `RowClass.DROPPED`.
        auxiliary_for: Inputs, separated by spaces, that may list this file although it holds none of their records.
        unsupported_reason: If set, the file is recognised only to be rejected with this explanation.
        time_note: A note for the user on how its times are derived.
    """

    name: str
    kind: str
    columns: Mapping[str, str]
    _: KW_ONLY
    needs: str
    marker_columns: str = ""
    signature: str = ""
    timezone: str | None = None
    utc_offset_pattern: str = ""
    preamble_fields: Mapping[str, str] = field(default_factory=dict)
    status_is_current: bool = False
    date_order: DateOrder | None = None
    depth_unit: str | None = None
    series_selector: SeriesSelector | None = None
    receiver_tag_series: str = ""
    sensor_series: Mapping[str, str] = field(default_factory=dict)
    drop_rules: tuple[DropRule, ...] = ()
    strip_patterns: Mapping[str, str] = field(default_factory=dict)
    find_header: Callable[[list[str]], TableHeader | None] | None = None
    create_row_classifier: Callable[[TableHeader, Mapping[str, int]], RowClassifier] | None = None
    dropped_row_reason: str = ""
    auxiliary_for: str = ""
    unsupported_reason: str = ""
    time_note: str = ""

    @property
    def is_generic(self) -> bool:
        """Whether this is one of finpath's own layouts."""
        return self.name == GENERIC_FORMAT_NAME

    @property
    def is_user_authored(self) -> bool:
        """Whether the user writes such tables, and can therefore correct them."""
        return self.is_generic or self.name in ("actel", "RSP")

    def is_auxiliary_for(self, kind: str) -> bool:
        """Return whether the input `kind` may list this file as an auxiliary table."""
        return kind in self.auxiliary_for.split()
