"""Reading of all the files of one input into one table, with every dropped record listed."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np
import pandas as pd
import pyarrow as pa
from pandas.api.types import union_categoricals

from finpath.config.inputs import Source
from finpath.errors import InputError
from finpath.io.formats.declaration import CALIBRATION_FIELDS, NUMBER_FIELDS, SENSOR_COLUMNS, TIME_FIELDS
from finpath.io.reasons import DropReason, NoteKind
from finpath.io.sources import expand_source
from finpath.io.tables.auxiliary_tables import join_auxiliary_tables
from finpath.io.tables.conversion import convert_table
from finpath.io.tables.documents import UnrecognisedTableError, iter_documents
from finpath.io.tables.identifiers import map_categories, strip_receiver_models
from finpath.io.tables.metadata_columns import extract_metadata
from finpath.io.tables.parser import parse_table
from finpath.io.tables.raw_table import DroppedRows, RawTable
from finpath.io.tables.series_names import check_series_are_distinguishable, name_series_by_directory
from finpath.io.validation_log import Note, tabulate_notes

RECORD_COLUMNS = {
    "detections": ("time", "receiver", "station", "animal", "tag", "lon", "lat", "crs", "depth"),
    "receivers": (
        "receiver",
        "station",
        "start",
        "end",
        "latest_end",
        "unfinished",
        "lon",
        "lat",
        "x",
        "y",
        "crs",
        "project",
    ),
    "servicing": ("receiver", "start", "end"),
    "animals": (
        "animal",
        "tag",
        "release_time",
        "release_time_is_date",
        "end_time",
        "battery_end",
        "lon",
        "lat",
        "x",
        "y",
        "crs",
        *CALIBRATION_FIELDS,
    ),
    "fixes": ("animal", "tag", "time", "time_is_date", "lon", "lat", "x", "y", "crs", "error", "kept"),
    "depths": ("animal", "time", "depth"),
    "states": ("animal", "time", "resting"),
}
"""The columns of each kind of input. They are always present, even if no file has them."""
_FILL_VALUES: dict[str, np.generic | float] = {
    **dict.fromkeys((*TIME_FIELDS, "latest_end"), np.datetime64("NaT", "ns")),
    **dict.fromkeys(NUMBER_FIELDS, np.nan),
    "count": np.float32("nan"),
    "line": np.int64(0),
    **dict.fromkeys(("resting", "unfinished", "kept", "time_is_date", "release_time_is_date"), np.False_),
}
"""For each non-categorical column, its value in the rows of a file that lacks it."""


@dataclass(frozen=True)
class InputRecords:
    """The records of one input, from all its files.

    Attributes:
        table: The kind's `RECORD_COLUMNS`, any `SENSOR_COLUMNS` and raw `count`, then `file` and `line`. Times are
            naive UTC, ends are exclusive, and depths are metres, positive down.
        dropped: The unused records: `file`, `line`, `reason`, and `animal`, `tag` and `time` where known.
        notes: Non-fatal findings: `kind`, `subject` and `message`.
        problems: Messages of fatal errors. If there are any, `table` is incomplete.
        metadata: Attributes of animals, tags and stations, as `extract_metadata` returns them.
        unitless_depth_files: The files whose depths have no unit, and are assumed to be metres.
        exported_files: The files in a network's or a manufacturer's format.
    """

    table: pd.DataFrame
    dropped: pd.DataFrame
    notes: pd.DataFrame
    problems: list[str]
    metadata: pd.DataFrame
    unitless_depth_files: list[str]
    exported_files: list[str]

    @property
    def read_count(self) -> int:
        """The number of records read, whether used or dropped."""
        return len(self.table) + len(self.dropped)

    def drop_rows[Reason: str](self, masks_by_reason: Mapping[Reason, np.ndarray]) -> InputRecords:
        """Move rows from `table` to `dropped`.

        Args:
            masks_by_reason: For each reason, a boolean mask of shape (len(table),). A row takes its first reason.

        Returns:
            New records, or these records if no row is dropped.
        """
        is_dropped = np.zeros(len(self.table), bool)
        parts = [self.dropped]
        columns = self.dropped.columns.drop("reason")
        for reason, mask in masks_by_reason.items():
            parts.append(self.table.loc[mask & ~is_dropped, columns].assign(reason=str(reason)))
            is_dropped |= mask
        if not is_dropped.any():
            return self
        dropped = pd.concat(parts, ignore_index=True)
        dropped = dropped.astype(dict.fromkeys(("file", "reason", "animal", "tag"), "category"))
        return replace(self, table=self.table[~is_dropped].reset_index(drop=True), dropped=dropped)


def read_records(kind: str, sources: Sequence[Source], timezone: str | None = None) -> InputRecords:
    """Read all the files of one input.

    Args:
        kind: The input: a key of `RECORD_COLUMNS`.
        sources: Its paths, directories and globs, each with its options.
        timezone: The zone for files that state none and whose format has no convention.

    Returns:
        The records. Errors in the files are listed in `problems`, not raised.
    """
    all_tables: list[RawTable] = []
    files, problems = _list_files(kind, sources)
    for path, source in files:
        try:
            all_tables += read_file(path, kind, source, timezone)
        except InputError as error:
            problems += error.problems
    main_tables = [table for table in all_tables if not table.format.is_auxiliary_for(kind)]
    auxiliary_tables = [table for table in all_tables if table.format.is_auxiliary_for(kind)]
    if auxiliary_tables and not main_tables and not problems:
        first = auxiliary_tables[0]
        problems.append(f"{first.label}: holds no {kind}, only {first.format.kind}. List the file of {kind} too")
    name_series_by_directory(main_tables)
    join_auxiliary_tables(main_tables, auxiliary_tables, kind)
    for table in main_tables:
        if not table.row_count and not table.problems:
            table.add_note(NoteKind.FILE, f"Holds no {kind}")

    notes = [note for table in all_tables for note in table.notes]
    dropped = _concatenate_dropped_rows(main_tables)
    metadata = extract_metadata(all_tables)
    records = _concatenate_tables(main_tables, kind)
    if "receiver" in records:
        serial_by_name, collisions = strip_receiver_models(records["receiver"].cat.categories)
        records["receiver"] = map_categories(records["receiver"], serial_by_name.__getitem__)
        metadata["receiver"] = metadata["receiver"].map(lambda name: serial_by_name.get(name, name)).astype("str")
        message = "share a serial number, so give the model in every table"
        notes += [Note(NoteKind.NAMES.value, " and ".join(names), message) for names in collisions]
    pa.default_memory_pool().release_unused()
    return InputRecords(
        table=records,
        dropped=dropped,
        notes=tabulate_notes(notes),
        problems=problems + [problem for table in all_tables for problem in table.problems],
        metadata=metadata,
        unitless_depth_files=[table.label for table in main_tables if table.summary.get("depth_unit_assumed")],
        exported_files=[table.label for table in main_tables if not table.format.is_user_authored],
    )


def read_test_tags(sources: Sequence[Source], timezone: str | None) -> InputRecords:
    """Read the deployments of range test tags, which have the same columns as those of receivers.

    Args:
        sources: The tables of test tags, each with its options.
        timezone: The zone for files that state none.

    Returns:
        Records of kind `receivers`, whose `receiver` column holds the tag codes.
    """
    receiver_sources = []
    for source in sources:
        columns = dict(source.columns or {})
        tag_column = columns.pop("tag", "tag")
        receiver_sources.append(source.model_copy(update={"columns": {"receiver": tag_column} | columns}))
    return read_records("receivers", receiver_sources, timezone)


def read_file(path: Path, kind: str | None, source: Source, timezone: str | None) -> list[RawTable]:
    """Parse and convert the tables in one file or directory.

    Args:
        path: The file or directory.
        kind: The input under which it is listed, or None to accept any kind. Tables of other kinds are skipped.
        source: The input's options.
        timezone: The zone for files that state none and whose format has no convention.

    Returns:
        At least one converted table. Errors in its rows are listed in each table's `problems`.

    Raises:
        InputError: If the file is unreadable or has no table of `kind`.
    """
    tables = []
    skipped: list[tuple[str, UnrecognisedTableError]] = []
    for document in iter_documents(path, source.sheet):
        try:
            table = parse_table(document, kind, source)
        except UnrecognisedTableError as error:
            skipped.append((document.label, error))
            continue
        target_kind = table.format.kind if kind is None or table.format.is_auxiliary_for(kind) else kind
        convert_table(table, target_kind, timezone)
        tables.append(table)
    if not tables:
        no_table_error = UnrecognisedTableError(f"{path}: there is no table in it. Export it again")
        raise max((error for _, error in skipped), key=lambda error: error.match_score, default=no_table_error)
    _report_skipped_documents(skipped, tables)
    check_series_are_distinguishable(tables)
    return tables


def _list_files(kind: str, sources: Sequence[Source]) -> tuple[list[tuple[Path, Source]], list[str]]:
    """Return each file with its options, and an error for each source that matches nothing.

    A file's own entry takes precedence over a glob that also matches it.
    """
    files: list[tuple[Path, Source]] = []
    problems = []
    claimed_paths = {source.path.resolve() for source in sources}
    for source in sources:
        paths = expand_source(source)
        if not paths:
            problems.append(
                f"{source.path}: no such file. Check `inputs.{kind}`; paths start from the config's directory"
            )
        if source.path.is_dir():
            paths = [source.path]  # A directory is read as a whole, like an archive.
        for path in paths:
            is_duplicate = (path, source) in files if path == source.path else path.resolve() in claimed_paths
            if not is_duplicate:
                claimed_paths.add(path.resolve())
                files.append((path, source))
    return files, problems


def _report_skipped_documents(skipped: list[tuple[str, UnrecognisedTableError]], tables: list[RawTable]) -> None:
    """Add a note for each skipped document, or an error if it is one column short of the format of a sibling."""
    sibling_formats = {(table.format.name, table.format.kind) for table in tables}
    for label, error in skipped:
        if error.match_score < 0:
            continue
        if error.near_match in sibling_formats:
            tables[0].problems.append(str(error))
        else:
            cause = str(error).removeprefix(label).lstrip(",: ")
            tables[0].notes.append(Note(NoteKind.FILE.value, label, f"Not read: {cause}"))


def _repeat_labels(labels: Sequence[str | None], counts: Sequence[int]) -> pd.Categorical:
    """Return a categorical in which each label is repeated by its count."""
    codes, categories = pd.factorize(pd.Series(labels, dtype="str"))
    codes = codes.astype(np.min_scalar_type(-len(labels) - 1))
    return pd.Categorical.from_codes(np.repeat(codes, counts), categories)


def _concatenate_categoricals(parts: list[pd.Categorical]) -> pd.Categorical:
    """Concatenate any number of categoricals of text, including none, with sorted categories."""
    return union_categoricals([_repeat_labels([], []), *parts], sort_categories=True)


def _concatenate_dropped_rows(tables: list[RawTable]) -> pd.DataFrame:
    batches = [(table, batch) for table in tables for batch in table.dropped]
    row_counts = [len(batch.rows) for _, batch in batches]
    missing_time = _FILL_VALUES["time"]
    times = [
        batch.rows["time"].to_numpy() if "time" in batch.rows else np.full(len(batch.rows), missing_time)
        for _, batch in batches
    ]
    columns = {
        "file": _repeat_labels([table.label for table, _ in batches], row_counts),
        "line": np.concatenate([np.empty(0, np.int64), *(batch.rows["line"] for _, batch in batches)]),
        "reason": _repeat_labels([batch.reason for _, batch in batches], row_counts),
        "animal": _concatenate_categoricals([_get_dropped_animals(table, batch) for table, batch in batches]),
        "tag": _concatenate_categoricals([_get_identifiers(batch.rows, "tag", "device") for _, batch in batches]),
        "time": np.concatenate([np.full(0, missing_time), *times]),
    }
    return pd.DataFrame(columns).sort_values(["file", "line"], ignore_index=True)


def _get_dropped_animals(table: RawTable, batch: DroppedRows) -> pd.Categorical:
    if not table.sole_animal:
        return _get_identifiers(batch.rows, "animal")
    animal = None if batch.reason == DropReason.COMMENT_OR_TOTAL else table.sole_animal
    return _repeat_labels([animal], [len(batch.rows)])


def _get_identifiers(rows: pd.DataFrame, *fields: str) -> pd.Categorical:
    """Return the first of `fields` that `rows` has, with empty text as missing; all missing if it has none."""
    for field in fields:
        if field in rows:
            return map_categories(rows[field], lambda text: text or None).array
    return _repeat_labels([None], [len(rows)])


def _concatenate_tables(tables: list[RawTable], kind: str) -> pd.DataFrame:
    row_counts = [table.row_count for table in tables]
    optional_fields = list(SENSOR_COLUMNS) if "depth" in RECORD_COLUMNS[kind] else []
    if kind == "detections":
        optional_fields.append("count")
    fields = [*RECORD_COLUMNS[kind], *(field for field in optional_fields if any(field in table for table in tables))]
    columns = {field: _pop_and_concatenate(tables, field) for field in fields}
    columns["file"] = _repeat_labels([table.label for table in tables], row_counts)
    columns["line"] = _pop_and_concatenate(tables, "line")
    return pd.DataFrame(columns, copy=False)


def _pop_and_concatenate(tables: list[RawTable], field: str) -> np.ndarray | pd.Categorical:
    """Concatenate one field of all tables, and remove it from them so that it does not stay in memory twice."""
    if field in _FILL_VALUES:
        fill_value = _FILL_VALUES[field]
        arrays = [
            table.cells.pop(field).to_numpy() if field in table else np.full(table.row_count, fill_value)
            for table in tables
        ]
        return np.concatenate([np.full(0, fill_value), *arrays])
    parts = [
        map_categories(table.cells.pop(field), str).array
        if field in table
        else _repeat_labels([None], [table.row_count])
        for table in tables
    ]
    return _concatenate_categoricals(parts)
