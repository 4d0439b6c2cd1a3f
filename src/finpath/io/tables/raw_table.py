"""The working copy of one input table during conversion, with its errors, notes and dropped rows."""

import re
from collections import Counter
from collections.abc import Callable
from dataclasses import dataclass, field
from datetime import date
from pathlib import PurePath
from typing import Any, NamedTuple, TypedDict

import numpy as np
import pandas as pd
from numpy.typing import DTypeLike, NDArray

from finpath.config.inputs import Source
from finpath.io.formats.declaration import Format
from finpath.io.reasons import DropReason, NoteKind
from finpath.io.tables.format_detection import TableLayout
from finpath.io.tables.rows import Mask
from finpath.io.validation_log import Note

MISSING_PATTERN = r"|na|nan|nat|n/a|#n/a|null|none|-|_+"
"""The texts that denote a missing number or time, including the empty string."""
_MAX_LISTED_ROWS = 3
_MAX_QUOTED_LENGTH = 80
_OPTIONAL_FIELDS = {
    "animals": ("lon", "lat", "x", "y", "slope", "intercept", "release_time", "end_time", "battery_end"),
    "tags": ("slope", "intercept", "battery_end"),
    "detections": ("lon", "lat", "sensor_value", "raw_sensor_value", "slope", "intercept", "release_time", "end_time"),
    "fixes": ("error", "semi_major", "semi_minor"),
}


class DroppedRows(NamedTuple):
    """Rows that were dropped for one reason."""

    rows: pd.DataFrame
    """`line`, and those of `animal`, `tag`, `device` and `time` that were available."""
    reason: str


class ReceiverTag(NamedTuple):
    """The code of a receiver's built-in transmitter."""

    receiver: str
    code: str


class TableSummary(TypedDict, total=False):
    """Properties that conversion determines. They are keys in the output of `finpath inspect`."""

    time_basis: str
    depth_unit: str
    depth_unit_assumed: bool
    rows_with_sensor_value: int


@dataclass
class RawTable:
    """One table whose columns start as text and are converted in place.

    Attributes:
        label: The table's name in messages.
        stem: The file name without suffixes, which is the default name of the animal.
        layout: The detected format and columns.
        source: The input's options.
        cells: `line`, and a column for each field that the file has.
        qualifiers: The unit or time zone that the header gives each field.
        utc_offset_s: The clock's offset from UTC, if the preamble states it.
        epoch: For a worksheet, the day from which its serial dates count.
        directory: The directory or archive that contains the file.
        sole_animal: The animal that the whole table belongs to, if there is one.
        dropped: The rows removed so far.
        notes: Non-fatal findings.
        problems: Messages of fatal errors.
        other_row_counts: The number of rows of each other series in the file. They are not records of this input.
        receiver_tags: The codes that receivers report for their built-in transmitters.
        original_rows: For a deployment table, all rows before any was amended or dropped by validation.
        summary: Properties for `finpath inspect`.
    """

    label: str
    stem: str
    layout: TableLayout
    source: Source
    cells: pd.DataFrame
    qualifiers: dict[str, str]
    utc_offset_s: int | None = None
    epoch: date | None = None
    directory: PurePath = field(default_factory=PurePath)
    sole_animal: str | None = None
    dropped: list[DroppedRows] = field(default_factory=list)
    notes: list[Note] = field(default_factory=list)
    problems: list[str] = field(default_factory=list)
    other_row_counts: Counter[str] = field(default_factory=Counter)
    receiver_tags: list[ReceiverTag] = field(default_factory=list)
    original_rows: pd.DataFrame | None = None
    summary: TableSummary = field(default_factory=TableSummary)

    def __contains__(self, field: str) -> bool:
        return field in self.cells

    @property
    def format(self) -> Format:
        """The detected format."""
        return self.layout.format

    @property
    def row_count(self) -> int:
        """The number of remaining rows."""
        return len(self.cells)

    def get_header(self, field: str) -> str:
        """Return the header of `field`'s column as the file writes it, or `field` itself if it has no column."""
        index = self.layout.column_indices.get(field)
        return field if index is None else self.layout.column_headers[index].text

    def is_optional(self, field: str) -> bool:
        """Return whether an invalid value of `field` is discarded alone, without its row."""
        return field in _OPTIONAL_FIELDS.get(self.format.kind, ())

    def match_rows(self, field: str, pattern: str) -> Mask:
        """Return a mask of the rows whose text fully matches `pattern`, ignoring case. An absent field is empty."""
        expression = re.compile(pattern, re.IGNORECASE)
        if field not in self:
            return np.full(self.row_count, bool(expression.fullmatch("")))
        return self.map_values(field, lambda text: bool(expression.fullmatch(text)), bool)

    def map_values(self, field: str, function: Callable[[str], object], dtype: DTypeLike) -> NDArray[Any]:
        """Apply `function` to each row's text, calling it once for each distinct value. A missing value is empty."""
        column = self.cells[field].astype("category").array
        # The last entry is for missing values, whose code is -1.
        results = np.array([*map(function, column.categories.tolist()), function("")], dtype)
        return results[column.codes]

    def find_missing(self, *fields: str) -> Mask:
        """Return a mask of the rows that have a value in none of the converted `fields`."""
        is_missing = np.ones(self.row_count, bool)
        for name in fields:
            if name in self:
                is_missing &= self.cells[name].isna().to_numpy()
        return is_missing

    def keep_rows(self, mask: Mask) -> None:
        """Keep only the rows in `mask`, without recording the others as dropped."""
        # Columns are moved one at a time, so that a large table is never in memory twice.
        columns = {name: _remove_unused_categories(self.cells.pop(name).array[mask]) for name in list(self.cells)}
        self.cells = pd.DataFrame(columns, copy=False)

    def drop_rows(self, mask: Mask, reason: DropReason | str) -> None:
        """Remove the rows in `mask`, and record them as dropped."""
        if not mask.any():
            return
        fields = [name for name in ("line", "animal", "tag", "device") if name in self]
        if "time" in self and self.cells["time"].dtype == "datetime64[ns]":
            fields.append("time")
        self.dropped.append(DroppedRows(self.cells.loc[mask, fields], str(reason)))
        self.keep_rows(~mask)

    def record_dropped_lines(self, line_numbers: NDArray[np.int64], reason: DropReason | str) -> None:
        """Record lines that the parser skipped as dropped."""
        if len(line_numbers):
            self.dropped.append(DroppedRows(pd.DataFrame({"line": line_numbers}), str(reason)))

    def add_row_errors(self, mask: Mask, field: str, message: str) -> None:
        """Record a fatal error for the first few rows in `mask`, and count the rest. `message` follows the value."""
        row_indices = np.flatnonzero(mask)
        errors = [f"{self.describe_cell(index, field)} {message}" for index in row_indices[:_MAX_LISTED_ROWS]]
        omitted_count = len(row_indices) - _MAX_LISTED_ROWS
        if omitted_count > 0:
            errors[-1] += f" (and {omitted_count:,} more like it)"
        self.problems += errors

    def reject_rows(self, mask: Mask, field: str, message: str) -> None:
        """Record a fatal error for the rows in `mask`, and drop them."""
        self.add_row_errors(mask, field, message)
        self.drop_rows(mask, DropReason.UNREADABLE_FIELD.format(field))

    def reject_or_drop_rows(self, mask: Mask, field: str, message: str, reason: DropReason) -> None:
        """Reject the rows in `mask` if the user wrote the table, and otherwise only drop them.

        The user can correct their own table, whereas a network's has many incomplete rows from other studies.
        """
        if self.format.is_user_authored:
            self.reject_rows(mask, field, message)
        else:
            self.drop_rows(mask, reason)

    def note_unused_values(self, mask: Mask, field: str, message: str) -> None:
        """Add one note that the values of `field` in `mask` are not used. `message` follows the first value."""
        if not mask.any():
            return
        example = self.describe_cell(int(mask.argmax()), field).removeprefix(f"{self.label}, ")
        text = f"On {example} {message}, so that value is not used"
        if other_count := mask.sum() - 1:
            text += f", nor are {other_count:,} more like it"
        self.add_note(NoteKind.VALUE_NOT_USED, text)

    def clear_values(self, mask: Mask, field: str, message: str, paired_field: str | None = None) -> None:
        """Set the converted `field`, and `paired_field` if given, to missing in the rows in `mask`, with a note."""
        if not mask.any():
            return
        self.note_unused_values(mask, field, message)
        self.cells[field] = self.cells[field].mask(mask)
        if paired_field:
            self.cells[paired_field] = self.cells[paired_field].mask(mask)

    def describe_cell(self, row_index: int, field: str) -> str:
        """Format a cell's file, line, column header and value for the start of a message."""
        value = self.cells[field].iloc[row_index] if field in self else ""
        text = "" if pd.isna(value) else str(value)[:_MAX_QUOTED_LENGTH]
        return f"{self.label}, line {self.cells['line'].iloc[row_index]}: {self.get_header(field)} {text!r}"

    def add_note(self, kind: NoteKind, message: str) -> None:
        """Record a non-fatal finding about this table."""
        self.notes.append(Note(kind.value, self.label, message))

    def set_constant(self, field: str, text: str) -> None:
        """Set `field` to `text` in every row, as a categorical."""
        codes = np.zeros(self.row_count, np.int8)
        self.cells[field] = pd.Categorical.from_codes(codes, pd.Index([text], dtype="str"))


def _remove_unused_categories(column: pd.api.extensions.ExtensionArray) -> pd.api.extensions.ExtensionArray:
    if not isinstance(column, pd.Categorical):
        return column
    is_used = np.zeros(len(column.categories) + 1, bool)  # The last entry is for missing values, whose code is -1.
    is_used[column.codes] = True
    return column.set_categories(column.categories[is_used[:-1]])
