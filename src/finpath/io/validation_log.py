"""Accumulation of the errors, notes and dropped records that arise while a study is built."""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np
import pandas as pd
from pandas.api.types import union_categoricals

from finpath.errors import InputError
from finpath.io.reasons import DropReason, NoteKind

MAX_NEGLIGIBLE_RECORDS = 5
"""Up to this many bad records are no evidence of a wrong setting, whatever fraction of the study they are."""
DROPPED_COLUMNS = ["file", "line", "reason", "animal", "input"]
_MAX_LISTED_PROBLEMS = 10
_MAX_DESCRIBED_REASONS = 5


class Note(NamedTuple):
    """A non-fatal finding: one row of `inputs/notes.csv`."""

    kind: str
    """A value of `NoteKind`."""
    subject: str
    """The file, animal, receiver or other item that the note concerns."""
    message: str


class _DroppedRecords(NamedTuple):
    input_kind: str
    rows: pd.DataFrame


@dataclass
class ValidationLog:
    """Collector of validation results, so that one run reports every error in the inputs.

    Attributes:
        problems: Messages of fatal errors. The caller raises them together as one `InputError`.
    """

    problems: list[str] = field(default_factory=list)
    _notes: list[Note] = field(default_factory=list)
    _dropped: list[_DroppedRecords] = field(default_factory=list)

    def add_note(self, kind: NoteKind | str, subject: object, message: str) -> None:
        """Record a non-fatal finding.

        Args:
            kind: The note's category, or its stored value.
            subject: The file, animal, receiver or other item concerned. It is converted with `str`.
            message: Text for the user.
        """
        self._notes.append(Note(str(kind), str(subject), message))

    def record_dropped(self, kind: str, rows: pd.DataFrame, reason: DropReason | str | pd.Series) -> None:
        """Record that input records are not used.

        Args:
            kind: The input that the records belong to, such as `detections`.
            rows: The records, with columns `file`, `line` and optionally `animal`.
            reason: One reason for all rows, or a series with one for each row.
        """
        row_count = len(rows)
        if not row_count:
            return
        columns = {
            "file": _to_text_categorical(rows["file"]),
            "line": rows["line"].to_numpy(np.int64),
            "reason": _repeat_label(reason, row_count) if isinstance(reason, str) else _to_text_categorical(reason),
            "animal": _to_text_categorical(rows["animal"]) if "animal" in rows else _repeat_label(None, row_count),
            "input": _repeat_label(kind, row_count),
        }
        self._dropped.append(_DroppedRecords(kind, pd.DataFrame(columns)))

    def drop_rows(
        self, kind: str, table: pd.DataFrame, drop_mask: pd.Series | np.ndarray, reason: DropReason | str
    ) -> pd.DataFrame:
        """Remove rows from a table and record them as dropped.

        Args:
            kind: The input that the records belong to.
            table: Records with columns `file`, `line` and optionally `animal`.
            drop_mask: True for each row to drop, shape (len(table),).
            reason: Why those rows are dropped.

        Returns:
            The remaining rows, with their index; `table` itself if none is dropped.
        """
        if not drop_mask.any():
            return table
        self.record_dropped(kind, table.loc[drop_mask, table.columns.intersection(DROPPED_COLUMNS)], reason)
        return table[~drop_mask]

    def add_problems(self, messages: list[str]) -> None:
        """Record fatal errors of one kind: the first ten `messages`, and a count of the rest."""
        self.problems.extend(messages[:_MAX_LISTED_PROBLEMS])
        omitted_count = len(messages) - _MAX_LISTED_PROBLEMS
        if omitted_count > 0:
            self.problems.append(f"There are {omitted_count:,} more errors like the last.")

    @contextmanager
    def collect_problems(self) -> Iterator[None]:
        """Catch an `InputError` from the `with` block and record its messages, so that later checks still run."""
        try:
            yield
        except InputError as error:
            self.problems.extend(error.problems)

    def merge(self, other: ValidationLog) -> None:
        """Append the errors, notes and dropped records of `other`."""
        self.problems += other.problems
        self._notes += other._notes
        self._dropped += other._dropped

    def count_dropped(self, kind: str) -> int:
        """Return the number of dropped records of the input `kind`."""
        return sum(len(batch.rows) for batch in self._dropped if batch.input_kind == kind)

    def describe_dropped(self, kind: str) -> str:
        """Describe the commonest reasons for dropping records of the input `kind`, each with a count and an example."""
        groups = [
            (reason, rows)
            for batch in self._dropped
            if batch.input_kind == kind
            for reason, rows in batch.rows.groupby("reason", observed=True)
        ]
        groups.sort(key=lambda group: -len(group[1]))
        return " ".join(
            f"{len(rows):,}, such as {format_location(rows.iloc[0])}: {reason}."
            for reason, rows in groups[:_MAX_DESCRIBED_REASONS]
        )

    def build_dropped_table(self) -> pd.DataFrame:
        """Return every dropped record as a table with `DROPPED_COLUMNS`, sorted by file and line."""
        if not self._dropped:
            return pd.DataFrame(columns=DROPPED_COLUMNS, dtype=str).astype({"line": int})
        columns = {}
        for name in DROPPED_COLUMNS:
            parts = [batch.rows[name] for batch in self._dropped]
            if name == "line":
                columns[name] = np.concatenate(parts)
            else:
                columns[name] = union_categoricals(parts, sort_categories=True).remove_unused_categories()
        return pd.DataFrame(columns).sort_values(["file", "line"], kind="stable", ignore_index=True)

    def build_notes_table(self) -> pd.DataFrame:
        """Return the distinct notes, in order, as a table with columns `kind`, `subject` and `message`."""
        return tabulate_notes(self._notes)


def tabulate_notes(notes: list[Note]) -> pd.DataFrame:
    """Return the distinct `notes`, in order, as a table of text."""
    return pd.DataFrame(list(dict.fromkeys(notes)), columns=list(Note._fields), dtype="str")


def format_location(row: pd.Series) -> str:
    """Format a record's `file` and `line` for a message."""
    return f"{row['file']}, line {row['line']}"


def _repeat_label(label: str | None, row_count: int) -> pd.Categorical:
    """Return a categorical that repeats `label`, or is all missing if `label` is None or empty."""
    if not label:
        return pd.Categorical.from_codes(np.full(row_count, -1, np.int8), pd.Index([], str))
    return pd.Categorical.from_codes(np.zeros(row_count, np.int8), pd.Index([str(label)], str))


def _to_text_categorical(values: pd.Series) -> pd.Categorical:
    categorical = pd.Categorical(values)
    return categorical.rename_categories(categorical.categories.astype(str))
