"""Parsing of a document into a `RawTable` that holds the text of the columns that its format declares."""

import re
from collections import Counter
from collections.abc import Iterator
from itertools import chain
from pathlib import Path

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from finpath.config.inputs import Source
from finpath.io.formats.declaration import (
    DATE_FIELD_BY_TIME_FIELD,
    IDENTIFIER_FIELDS,
    NUMBER_FIELDS,
    TIME_FIELDS,
    Format,
    RowClass,
    SeriesSelector,
)
from finpath.io.reasons import DropReason
from finpath.io.tables.dates import parse_utc_offset
from finpath.io.tables.documents import Document, UnrecognisedTableError, iter_documents
from finpath.io.tables.format_detection import MAX_PREAMBLE_LINES, TableLayout, detect_layout
from finpath.io.tables.metadata_columns import find_metadata_columns
from finpath.io.tables.quality_flags import find_filter_columns
from finpath.io.tables.raw_table import MISSING_PATTERN, RawTable, ReceiverTag
from finpath.io.tables.rows import Mask, RowBlock, all_start_in_range, iter_parquet_rows, iter_text_rows, match_regex
from finpath.io.tables.sensors import pivot_sensor_series
from finpath.io.tables.unused_columns import note_unused_relevant_columns

_DETECTION_SAMPLE_SIZE = 2**20
"""The number of characters that format detection examines."""
_PREAMBLE_RECEIVER_TAG = re.compile(
    r"(?im)^\W*(?:beacon|sync)[ _]?(?:tag)?[ _]?(?:id|code)[ \t]*[:=,][ \t,]*(?=[\w-]*[1-9])([\w-]+)"
)
_TIMESTAMP_FIELDS = (*TIME_FIELDS, "raw_time", "local_time")
"""Fields that stay Arrow strings. All others have few distinct values, and are dictionary-encoded."""


def detect_formats(path: Path) -> list[Format]:
    """Detect the format of each table in a file from its first lines.

    Args:
        path: A table, an archive, a workbook or a directory.

    Returns:
        The format of each recognised table; at least one.

    Raises:
        InputError: If the file is unreadable, or no table is recognised. The message describes the nearest match.
    """
    formats = []
    errors = [UnrecognisedTableError(f"{path}: there is no table in it")]
    for document in iter_documents(path):
        try:
            _, first_lines = _read_first_lines(document)
            formats.append(detect_layout(first_lines, document, None, Source(path=path)).format)
        except UnrecognisedTableError as error:
            errors.insert(0, error)
    if not formats:
        raise max(errors, key=lambda error: error.match_score)
    return formats


def parse_table(document: Document, kind: str | None, source: Source) -> RawTable:
    """Detect a document's format and read its records as text.

    Args:
        document: The document, which this consumes.
        kind: The input under which the file is listed, or None to accept any kind.
        source: The input's options.
    """
    consumed_text, first_lines = _read_first_lines(document)
    layout = detect_layout(first_lines, document, kind, source)
    header = layout.table_header
    preamble = "\n".join(first_lines[: header.line_count])
    table = RawTable(
        document.label,
        document.stem,
        layout,
        source,
        cells=pd.DataFrame(),
        qualifiers={field: layout.column_headers[index].qualifier for field, index in layout.column_indices.items()},
        utc_offset_s=_parse_preamble_utc_offset(layout.format, preamble),
        epoch=document.epoch,
        directory=document.directory,
    )
    if document.batches:
        row_blocks = iter_parquet_rows(document.batches)
    else:
        consumed_body = consumed_text.split("\n", header.line_count)[header.line_count :]
        text_blocks = chain(consumed_body, document.blocks)
        row_blocks = iter_text_rows(text_blocks, header.separator, header.line_count + 1, document.label)
    column_indices = (
        layout.column_indices | find_metadata_columns(layout) | find_filter_columns(layout, source, document.label)
    )
    table.cells = _extract_columns(_iter_record_rows(row_blocks, table), column_indices, layout)
    for field, pattern in layout.format.preamble_fields.items():
        if field not in column_indices and (match := re.search(pattern, preamble, re.IGNORECASE)):
            table.set_constant(field, match[1])
    _read_preamble_receiver_tags(table, preamble)
    note_unused_relevant_columns(table, set(column_indices.values()))
    _select_series(table)
    return table


def _read_first_lines(document: Document) -> tuple[str, list[str]]:
    """Consume the first blocks of a document, and return their text and the lines for format detection."""
    text = ""
    while len(text) < _DETECTION_SAMPLE_SIZE and (block := next(document.blocks, None)) is not None:
        text += block
    return text, text[:_DETECTION_SAMPLE_SIZE].split("\n", MAX_PREAMBLE_LINES)[:MAX_PREAMBLE_LINES]


def _parse_preamble_utc_offset(format: Format, preamble: str) -> int | None:
    """Return the UTC offset in seconds that the preamble states, if any."""
    if not format.utc_offset_pattern:
        return None
    match = re.search(format.utc_offset_pattern, preamble, re.IGNORECASE)
    if not match:
        return None
    text = match[1] if match[1].startswith(("+", "-")) else f"+{match[1]}"
    return int(text) if text[1:].isdecimal() else parse_utc_offset(text.rstrip("zZ"))


def _read_preamble_receiver_tags(table: RawTable, preamble: str) -> None:
    """Collect the codes that the preamble of a receiver's export gives for its built-in transmitter."""
    if table.format.kind != "detections" or "receiver" not in table:
        return
    for code in _PREAMBLE_RECEIVER_TAG.findall(preamble):
        table.receiver_tags += [ReceiverTag(receiver, code) for receiver in table.cells["receiver"].cat.categories]


def _extract_columns(
    row_blocks: Iterator[RowBlock], column_indices: dict[str, int], layout: TableLayout
) -> pd.DataFrame:
    """Concatenate the line numbers and the text of each field over all blocks."""
    header = layout.table_header
    chunks: dict[str, list[pa.Array]] = {field: [] for field in column_indices}
    line_numbers = [np.empty(0, np.int64)]
    for rows in row_blocks:
        line_numbers.append(rows.line_numbers)
        for field, index in column_indices.items():
            if header.separator == " " and field == "sensor_value":
                # In whitespace-separated rows, an empty cell shifts all later cells, so short rows have no value.
                is_shifted = rows.cell_counts < sum(map(bool, header.names))
                chunks[field].append(pc.if_else(is_shifted, "", rows.get_column(index)).dictionary_encode())
            elif field in _TIMESTAMP_FIELDS:
                chunks[field].append(rows.get_column(index))
            else:
                chunks[field].append(rows.encode_column(index))
    columns = {field: _concatenate_chunks(field, chunks.pop(field)) for field in column_indices}
    return pd.DataFrame({"line": np.concatenate(line_numbers), **columns}, copy=False)


def _concatenate_chunks(field: str, chunks: list[pa.Array]) -> pd.Series:
    if field in _TIMESTAMP_FIELDS:
        return pd.Series(pd.arrays.ArrowExtensionArray(pa.chunked_array(chunks, pa.string())))
    return pa.chunked_array(chunks, pa.dictionary(pa.int32(), pa.string())).to_pandas()


def _iter_record_rows(row_blocks: Iterator[RowBlock], table: RawTable) -> Iterator[RowBlock]:
    """Filter out the rows that are not records: units, repeated headers, other series, comments and overlong rows."""
    layout = table.layout
    format = table.format
    classify_rows = None
    if format.create_row_classifier:
        classify_rows = format.create_row_classifier(layout.table_header, layout.column_indices)
    has_reported_overlong_row = False
    for block_index, rows in enumerate(row_blocks):
        if block_index == 0 and _read_units_row(rows, table):
            rows = rows.filter(np.arange(len(rows)) > 0)
        if classify_rows:
            row_classes = classify_rows(rows)
            table.record_dropped_lines(rows.line_numbers[row_classes == RowClass.DROPPED], format.dropped_row_reason)
            rows = rows.filter(row_classes == RowClass.RECORD)
        rows = rows.filter(~_find_repeated_headers(rows, layout))
        if format.series_selector and format.series_selector.field in layout.column_indices:
            rows = _remove_other_series(rows, format.series_selector, table)
        is_comment = _find_comments_and_totals(rows, layout)
        table.record_dropped_lines(rows.line_numbers[is_comment], DropReason.COMMENT_OR_TOTAL)
        is_overlong = rows.find_overlong_rows(len(layout.column_headers)) & ~is_comment
        if is_overlong.any() and not has_reported_overlong_row:
            table.problems.append(_describe_overlong_row(rows, int(is_overlong.argmax()), table))
            has_reported_overlong_row = True
        table.record_dropped_lines(rows.line_numbers[is_overlong], DropReason.TOO_MANY_CELLS)
        yield rows.filter(~is_comment & ~is_overlong)


def _describe_overlong_row(rows: RowBlock, row_index: int, table: RawTable) -> str:
    text = table.layout.table_header.separator.join(rows.cells[row_index].as_py())
    return (
        f"{table.label}, line {rows.line_numbers[row_index]}: has {rows.cell_counts[row_index]} cells but the header "
        f"has {len(table.layout.column_headers)}: {text[:120]!r}. "
        "Name every column, and quote any value that holds the separator, such as a decimal comma"
    )


def _remove_other_series(rows: RowBlock, selector: SeriesSelector, table: RawTable) -> RowBlock:
    """Keep the rows of any series that the format may read, and count the others."""
    format = table.format
    series_names = rows.get_column(table.layout.column_indices[selector.field])
    patterns = [*selector.patterns, *format.sensor_series.values()]
    is_selected = match_regex(series_names, f"^({'|'.join(patterns)})$")
    if format.receiver_tag_series and not is_selected.all():
        _read_receiver_tags(rows.filter(match_regex(series_names, f"^({format.receiver_tag_series})$")), table)
    table.other_row_counts += Counter(series_names.filter(~is_selected).to_pylist())
    return rows.filter(is_selected)


def _read_receiver_tags(rows: RowBlock, table: RawTable) -> None:
    """Collect the receivers' built-in codes by pattern, since these rows have other columns after the receiver's."""
    receivers = rows.get_column(table.layout.column_indices["receiver"]).to_pylist()
    for receiver, cells in zip(receivers, rows.cells.to_pylist(), strict=True):
        codes = [cell.strip() for cell in cells if re.fullmatch(r" *[A-Z]\d+-\d+-\d+ *", cell)]
        table.receiver_tags += [ReceiverTag(receiver, code) for code in codes]


def _read_units_row(rows: RowBlock, table: RawTable) -> bool:
    """Read the first row as the columns' units if it has no identifier, and no digits in its times and numbers.

    Returns:
        Whether it is a row of units.
    """
    if table.format.series_selector or table.format.create_row_classifier:
        return False
    first_row = rows.filter(np.arange(len(rows)) == 0)
    cells = {
        field: first_row.get_column(index)[0].as_py().strip("()[]- ")
        for field, index in table.layout.column_indices.items()
    }
    units = {
        field: text
        for field, text in cells.items()
        if field in TIME_FIELDS + NUMBER_FIELDS and not re.fullmatch(MISSING_PATTERN, text, re.IGNORECASE)
    }
    has_identifier = any(cells.get(field) for field in IDENTIFIER_FIELDS)
    has_digits = any(re.search(r"\d", re.sub(r"(?i)(utc|gmt)[-+\d:]+", "", text)) for text in units.values())
    if has_identifier or has_digits:
        return False
    table.qualifiers |= {field: text for field, text in units.items() if not table.qualifiers[field]}
    return True


def _find_repeated_headers(rows: RowBlock, layout: TableLayout) -> Mask:
    """Return a mask of the rows that repeat the header, as in concatenated files."""
    is_header = np.ones(len(rows), bool)
    for index in layout.column_indices.values():
        is_header &= pc.equal(rows.get_column(index), layout.column_headers[index].text).to_numpy(zero_copy_only=False)
        if not is_header.any():
            break
    return is_header


def _find_comments_and_totals(rows: RowBlock, layout: TableLayout) -> Mask:
    first_cells = rows.get_column(0)
    if all_start_in_range(first_cells, "0", "9"):
        return np.zeros(len(rows), bool)
    is_candidate = match_regex(first_cells, r"^(#|```|(grand )?(totals?|sum):?$)")
    if not is_candidate.any():
        return is_candidate
    # `#12` may be an animal and `Total` a station, so a row with digits in a later time column is a record.
    candidates = rows.filter(is_candidate)
    time_fields = (*_TIMESTAMP_FIELDS, *DATE_FIELD_BY_TIME_FIELD.values())
    time_indices = [index for field, index in layout.column_indices.items() if index > 0 and field in time_fields]
    has_time = np.any([match_regex(candidates.get_column(index), r"\d") for index in time_indices], axis=0)
    is_animal_name = match_regex(candidates.get_column(0), r"^#\w+$") & (layout.format.kind == "animals")
    is_comment = is_candidate.copy()
    is_comment[is_candidate] = ~(has_time | is_animal_name)
    return is_comment


def _select_series(table: RawTable) -> None:
    """Keep the rows of the most preferred series that the table has, with the sensors' series as columns."""
    selector = table.format.series_selector
    if not selector or selector.field not in table or not table.row_count:
        return
    masks = [table.match_rows(selector.field, pattern) for pattern in selector.patterns]
    is_selected = next((mask for mask in masks if mask.any()), masks[0])
    pivot_sensor_series(table, selector.field, is_selected)
    table.other_row_counts += Counter(table.cells[selector.field][~is_selected])
    table.keep_rows(is_selected)
