"""Detection of a table's header row and format from the first lines of a document."""

import re
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, replace

import pyarrow as pa

from finpath.config.inputs import Source
from finpath.errors import InputError
from finpath.io.formats import acoustic, archival, generic, metadata_sheets, networks
from finpath.io.formats.declaration import DATE_FIELD_BY_TIME_FIELD, TIME_FIELDS, Format, TableHeader
from finpath.io.tables.common_columns import COMMON_COLUMNS, add_common_columns, add_dates_for_clock_columns
from finpath.io.tables.documents import Document, UnrecognisedTableError
from finpath.io.tables.headers import (
    ColumnHeader,
    find_column,
    normalize_alternatives,
    normalize_header,
    parse_header,
)
from finpath.io.tables.rows import match_regex, split_line

FORMATS = (*metadata_sheets.FORMATS, *acoustic.FORMATS, *networks.FORMATS, *archival.FORMATS, *generic.FORMATS)
"""Every format, in order of precedence."""
MAX_PREAMBLE_LINES = 5000
"""The number of lines searched for the header. A Cefas tag writes a line for each day before its first reading."""

SEPARATORS = ",;\t|"
_TIMESTAMP_CELL = re.compile(r'(^|[,;\t])"?\d{1,4}[-/.]\w{1,3}[-/.]\d{2,4}[ T]\d')
"""A line that contains this is a record, not a header."""
_HEADER_LOOKAHEAD_LINES = 3
"""How far to search below the first matching header row, which may hold only the names of column groups."""
_DATA_DICTIONARY_SEARCH_LINES = 200
_SAMPLE_ROW_COUNT = 100
_MAX_LISTED_COLUMNS = 12
_FIELD_SYNONYMS = {"longitude": "lon", "latitude": "lat"}
_CONFLICTING_COLUMNS = {
    "servicing": "lon|longitude|lat|latitude|x|y|easting|northing",
    "animals": "time|date|timestamp|datetime|receiver",
    "depths": "receiver",
    "fixes": f"receiver|station|{generic.RELEASE_TIME_NAMES}",
    "bathymetry": "time|date|timestamp|datetime|receiver|station|station name|site|name|id|animal|tag",
}
"""For each kind of generic table, the columns whose presence shows that a table is of another kind."""


@dataclass(frozen=True)
class TableLayout:
    """The result of matching one format against one candidate header row.

    Attributes:
        format: The format.
        table_header: The candidate header.
        column_headers: Its parsed column names.
        column_indices: The column index of each matched field.
        missing_columns: The columns that the format requires and the header lacks.
        match_count: The number of the format's columns, marker columns and signatures that are present.
        sample_rows: For the selected layout, the cells of the first rows below the header.
    """

    format: Format
    table_header: TableHeader
    column_headers: list[ColumnHeader]
    column_indices: dict[str, int]
    missing_columns: list[str]
    match_count: int
    sample_rows: Sequence[list[str]] = ()

    @property
    def match_score(self) -> float:
        """The score by which incomplete matches are ranked."""
        return self.match_count - len(self.missing_columns) / 2


def detect_layout(first_lines: list[str], document: Document, kind: str | None, source: Source) -> TableLayout:
    """Detect the header row and the format of a document.

    Args:
        first_lines: The document's first lines.
        document: The document. Its blocks are not read.
        kind: The input under which the file is listed, or None to accept any kind.
        source: The input's options.

    Raises:
        UnrecognisedTableError: If no format matches, or the table belongs to another input.
        InputError: If the format is unsupported, a column is duplicated, or the `columns` option is invalid.
    """
    label = document.label
    if not any(line.strip() for line in first_lines):
        raise UnrecognisedTableError(f"{label}: the file is empty. Export it again", match_score=-1)
    text = pa.array(["\n".join(first_lines)])
    formats = [format for format in FORMATS if not format.signature or match_regex(text, f"(?m){format.signature}")[0]]
    configured_columns = _parse_columns_option(source, label, kind)
    is_kind_known = kind is not None and not document.has_siblings

    complete_layouts: list[TableLayout] = []
    nearest_incomplete = None
    for layout in _iter_candidate_layouts(first_lines, formats, configured_columns, source):
        if complete_layouts:
            lines_below_first = layout.table_header.line_count - complete_layouts[0].table_header.line_count
            if lines_below_first > _HEADER_LOOKAHEAD_LINES:
                break
        if layout.missing_columns:
            is_nearest = nearest_incomplete is None or _rank_incomplete(layout) > _rank_incomplete(nearest_incomplete)
            if is_nearest and kind in (None, layout.format.kind):
                nearest_incomplete = layout
        elif _is_plausible(layout, kind, is_kind_known):
            complete_layouts.append(layout)
            if layout.format.find_header:
                break
    if not complete_layouts:
        raise _build_no_format_error(label, nearest_incomplete)

    best = _select_best_layout(complete_layouts, kind, configured_columns)
    if _is_data_dictionary(best, first_lines):
        raise UnrecognisedTableError(
            f"{label}: it lists the names of columns, as a template's dictionary does, and no records"
        )
    if not configured_columns and nearest_incomplete and _is_export_without_receiver(best, nearest_incomplete):
        raise _build_no_format_error(label, nearest_incomplete)
    _validate_layout(best, label, kind)
    add_common_columns(best.format.kind, best.column_headers, best.column_indices, configured_columns)
    header = best.table_header
    sample_lines = first_lines[header.line_count : header.line_count + _SAMPLE_ROW_COUNT]
    sample_rows = [split_line(line, header.separator) for line in sample_lines]
    add_dates_for_clock_columns(best.format, best.column_headers, best.column_indices, sample_rows)
    return replace(best, sample_rows=sample_rows)


def _parse_columns_option(source: Source, label: str, kind: str | None) -> dict[str, str]:
    """Validate the input's `columns` option, and return the column name that it gives each field."""
    configured_columns = {
        _FIELD_SYNONYMS.get(field.lower(), field.lower()): column for field, column in (source.columns or {}).items()
    }
    valid_fields = {field for format in generic.FORMATS if kind in (None, format.kind) for field in format.columns}
    valid_fields |= {DATE_FIELD_BY_TIME_FIELD[field] for field in valid_fields & set(DATE_FIELD_BY_TIME_FIELD)}
    valid_fields |= set(COMMON_COLUMNS.get(kind or "depths", ()))
    if unknown_fields := sorted(set(configured_columns) - valid_fields):
        raise InputError(
            f"{label}: `columns` has {', '.join(unknown_fields)}, which {kind or 'tables'} do not. "
            f"Write `our name: the file's name`, where ours is one of {', '.join(sorted(valid_fields))}"
        )
    return configured_columns


def _iter_candidate_layouts(
    first_lines: list[str], formats: list[Format], configured_columns: dict[str, str], source: Source
) -> Iterator[TableLayout]:
    """Match the formats that find their own header, then every other format against each possible header row."""
    for format in formats:
        if format.find_header and (table_header := format.find_header(first_lines)):
            column_headers = list(map(parse_header, table_header.names))
            yield _match_format(format, table_header, column_headers, configured_columns, source)

    header_row_formats = [format for format in formats if not format.find_header]
    known_keys = _collect_column_keys(header_row_formats) | set(map(normalize_header, configured_columns.values()))
    for line_number, line in enumerate(first_lines, 1):
        if _TIMESTAMP_CELL.search(line):
            continue
        separators = [separator for separator in SEPARATORS if separator in line] or [","]
        for separator in separators:
            column_headers = list(map(parse_header, split_line(line, separator)))
            if any(key in known_keys for header in column_headers for key in header.keys):
                table_header = TableHeader([header.text for header in column_headers], separator, line_number)
                for format in header_row_formats:
                    yield _match_format(format, table_header, column_headers, configured_columns, source)


def _match_format(
    format: Format,
    table_header: TableHeader,
    column_headers: list[ColumnHeader],
    configured_columns: dict[str, str],
    source: Source,
) -> TableLayout:
    """Match one format against one header. The `columns` option overrides the format's column names."""
    native_indices = {
        field: index
        for field, names in format.columns.items()
        if (index := find_column(names, column_headers)) is not None
    }
    configured_indices = {
        field: index
        for field, column in configured_columns.items()
        if (index := find_column(normalize_header(column), column_headers)) is not None
    }
    maps_sensor_value_to_depth = "depth" in configured_indices and (
        configured_indices["depth"] == native_indices.get("sensor_value")
    )
    if maps_sensor_value_to_depth and "sensor_unit" in native_indices:
        # The mapping is ignored, because a sensor value is a depth only in rows whose unit is a depth unit.
        del configured_indices["depth"]
        configured_columns = {field: column for field, column in configured_columns.items() if field != "depth"}
    column_indices = {
        field: index
        for field, index in native_indices.items()
        if field not in configured_columns and index not in configured_indices.values()
    } | configured_indices

    # Only a format's native names show that a file has that format, and therefore follows its conventions.
    present_fields = set(native_indices)
    if format.is_generic:
        present_fields |= set(configured_columns)
        if source.animal:
            present_fields.add("animal")
    else:
        # If enough native names match, including those of its times, the `columns` option may supply the rest.
        configured_time_fields = set(configured_columns) & set(TIME_FIELDS)
        if len(native_indices) > 3 and format.kind != "depths" and configured_time_fields <= set(native_indices):
            present_fields |= set(configured_columns)

    missing_columns = [column for field, column in configured_columns.items() if field not in configured_indices]
    missing_columns += _list_missing_required_columns(format, present_fields, configured_columns)
    match_count = len(set((column_indices if format.is_generic else native_indices).values())) + bool(format.signature)
    for marker_names in format.marker_columns.split():
        if find_column(marker_names, column_headers) is None:
            missing_columns.append(marker_names.split("|")[0])
        else:
            match_count += 1
    missing_columns = list(dict.fromkeys(missing_columns))
    return TableLayout(format, table_header, column_headers, column_indices, missing_columns, match_count)


def _list_missing_required_columns(
    format: Format, present_fields: set[str], configured_columns: dict[str, str]
) -> list[str]:
    """Describe each unmet requirement of `format.needs` by the fewest columns that would satisfy it."""

    def get_column_name(field: str) -> str:
        return configured_columns.get(field) or format.columns[field].split("|")[0]

    descriptions = []
    for requirement in format.needs.split():
        missing_by_alternative = [
            [field for field in alternative.split("+") if field not in present_fields]
            for alternative in requirement.split("|")
        ]
        if min_missing_count := min(map(len, missing_by_alternative)):
            alternatives = [
                " and ".join(map(get_column_name, fields))
                for fields in missing_by_alternative
                if len(fields) == min_missing_count
            ]
            descriptions.append(" or ".join(alternatives))
    return descriptions


def _collect_column_keys(formats: Iterable[Format]) -> set[str]:
    """Return the normalised form of every column name that `formats` declare."""
    return {key for format in formats for names in format.columns.values() for key in normalize_alternatives(names)}


def _rank_incomplete(layout: TableLayout) -> tuple[float, bool]:
    return layout.match_score, layout.format.is_generic


def _is_plausible(layout: TableLayout, kind: str | None, is_kind_known: bool) -> bool:
    """Reject a generic layout of the wrong kind. Generic formats require so few columns that they match many tables."""
    if not layout.format.is_generic:
        return True
    if is_kind_known:
        return layout.format.kind == kind
    conflicting_names = _CONFLICTING_COLUMNS.get(layout.format.kind)
    if conflicting_names is None:
        return True
    return find_column(conflicting_names, layout.column_headers, layout.column_indices.values()) is None


def _select_best_layout(
    layouts: list[TableLayout], kind: str | None, configured_columns: dict[str, str]
) -> TableLayout:
    """Select the best-matching header row and, among its layouts, a named format of `kind`, else the generic one."""
    best_header = max(layouts, key=lambda layout: (not layout.format.is_generic, layout.match_count)).table_header
    layouts = [layout for layout in layouts if layout.table_header is best_header]
    first = layouts[0]
    best = next((layout for layout in layouts if layout.format.kind == kind), first)
    if best.format.is_generic and not first.format.is_generic:
        # The named format takes precedence, so that a known table under the wrong input is rejected and a receiver's
        # sensor values keep their units. The `columns` option overrides this, except for depths from detections.
        is_remapped = bool(configured_columns) and (kind, first.format.kind) != ("depths", "detections")
        if first.format.unsupported_reason or (first.match_count > best.match_count and not is_remapped):
            return first
        return best
    for layout in layouts:  # Users add an animal column to their instruments' exports.
        if layout.format.is_generic and layout.format.kind == best.format.kind and "animal" in layout.column_indices:
            best.column_indices.setdefault("animal", layout.column_indices["animal"])
    return best


def _is_data_dictionary(layout: TableLayout, first_lines: list[str]) -> bool:
    """Return whether the supposed header is one entry in a vertical list of column names."""
    if layout.match_count > 2 or not layout.column_indices:
        return False
    column_index = min(layout.column_indices.values())
    other_known_keys = _collect_column_keys(FORMATS) - set(layout.column_headers[column_index].keys)
    rows = (split_line(line, layout.table_header.separator) for line in first_lines[:_DATA_DICTIONARY_SEARCH_LINES])
    cell_keys = {parse_header(row[column_index]).base_key for row in rows if column_index < len(row)}
    return sum(len(key) > 3 for key in cell_keys & other_known_keys) > 1


def _is_export_without_receiver(best: TableLayout, nearest_incomplete: TableLayout) -> bool:
    """Return whether a generic detections table is really a named export that lacks its receiver column.

    Stations may replace receivers in a table that the user wrote, but not in an export.
    """
    return (
        best.format.is_generic
        and best.format.kind == "detections"
        and "receiver" not in best.column_indices
        and not nearest_incomplete.format.is_generic
        and nearest_incomplete.match_count >= max(best.match_count, 5)
    )


def _validate_layout(layout: TableLayout, label: str, kind: str | None) -> None:
    """Raise if the format is unsupported, the table belongs to another input, or a matched column is duplicated."""
    format = layout.format
    if format.unsupported_reason:
        raise InputError(f"{label}: this {format.name} file {format.unsupported_reason}")
    accepted_kinds = {None, format.kind, *format.auxiliary_for.split()}
    if "sensor_value" in layout.column_indices:
        accepted_kinds.add("depths")
    if kind not in accepted_kinds:
        raise UnrecognisedTableError(
            f"{label}: holds {format.kind} ({format.name} format), not {kind}. Move it to the right input, or remove it"
        )
    keys = [header.key for header in layout.column_headers]
    for field, index in layout.column_indices.items():
        header = layout.column_headers[index]
        if keys.count(header.key) > 1:
            raise InputError(
                f"{label}, line {layout.table_header.line_count}: two columns are called {header.text!r}. "
                f"Rename the one that is not the {field}"
            )


def _build_no_format_error(label: str, nearest: TableLayout | None) -> UnrecognisedTableError:
    hint = "or say which column is which with `columns:` in the config, as in `columns: {time: Date_Time}`"
    if nearest is None or not nearest.match_count:
        return UnrecognisedTableError(f"{label}: no header row with column names that finpath knows. Add one, {hint}")
    names = [name for name in nearest.table_header.names if name]
    listed_names = ", ".join(names[:_MAX_LISTED_COLUMNS])
    if len(names) > _MAX_LISTED_COLUMNS:
        listed_names += ", …"
    format = nearest.format
    lacks_one_column = len(nearest.missing_columns) == 1
    return UnrecognisedTableError(
        f"{label}, line {nearest.table_header.line_count}: the nearest format is {format.name} {format.kind}, "
        f"but the column {' and the column '.join(nearest.missing_columns)} {'is' if lacks_one_column else 'are'} "
        f"missing (found: {listed_names}). Add what is missing, {hint}",
        match_score=nearest.match_score,
        near_match=(format.name, format.kind) if lacks_one_column and nearest.match_count > 1 else None,
    )
