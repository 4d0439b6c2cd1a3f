"""Row filtering by quality flags and the `keep` option, and errors for flag or ID columns of unknown meaning."""

import re
from collections.abc import Iterator
from enum import Enum, auto
from typing import NamedTuple

import numpy as np

from finpath.config.inputs import Source
from finpath.errors import InputError
from finpath.io.reasons import DropReason
from finpath.io.tables.format_detection import TableLayout
from finpath.io.tables.headers import find_column
from finpath.io.tables.raw_table import MISSING_PATTERN, RawTable

FALSE_PATTERN = r"0(\.0+)?|false|f|no|n"
TRUE_PATTERN = r"1(\.0+)?|true|t|yes|y"


class _KeepRule(NamedTuple):
    """Keep only the rows that have one of `values`."""

    values: tuple[str, ...]


class _FlagRule(NamedTuple):
    """Drop the rows that match `pattern`."""

    pattern: str
    reason: DropReason


class _UnknownColumn(Enum):
    """What the header of an unmapped column suggests that it holds."""

    FLAG = auto()
    IDENTIFIER = auto()


_FLAG_RULES = {
    "passed_filter": _FlagRule(FALSE_PATTERN, DropReason.FAILED_FALSE_DETECTION_FILTER),
    "Detection_QC": _FlagRule(r"[34](\.0+)?", DropReason.FAILED_IMOS_QC),
    "visible": _FlagRule(FALSE_PATTERN, DropReason.FLAGGED_NOT_VISIBLE),
    "valid": _FlagRule(FALSE_PATTERN, DropReason.FLAGGED_INVALID),
    "false_detection": _FlagRule(TRUE_PATTERN, DropReason.FLAGGED_FALSE_DETECTION),
    "outlier": _FlagRule(TRUE_PATTERN, DropReason.FLAGGED_OUTLIER),
}
# ETN's `qc_flag` is true if there are quality issues. In other formats the same name may mean the opposite.
_FLAG_RULES_BY_FORMAT = {"ETN": {"qc_flag": _FlagRule(TRUE_PATTERN, DropReason.FAILED_ETN_QC)}}
_FLAG_HEADER = re.compile(
    r"(data|depth|detection|time)?(qc|qa|qaqc|quality)(flag|code)?|flag(ged)?|(record)?status|exclude|suspect"
)
_IDENTIFIER_HEADER = re.compile(
    r"(?!(?i:dive|event|row|record|obs|sample|sensor|variable|day|bout|seg|station|site))"
    r"(.*[a-z]I[Dd]|(?i:(.*[\W_])?(id|identifier)|name"
    r"|(fish|animal|individual|shark|specimen|tag|logger)[\W_]?(id|no|nr|num|number|name|code|#)?\.?))"
)
_FIELD_PREFIX = "filter:"
_MAX_LISTED_VALUES = 5


def find_filter_columns(layout: TableLayout, source: Source, label: str) -> dict[str, int]:
    """Return a temporary field name and the index of each column that `apply_row_filters` needs."""
    return {f"{_FIELD_PREFIX}{index}": index for index, _ in _iter_filter_rules(layout, source, label)}


def apply_row_filters(table: RawTable) -> None:
    """Drop the rows that a known flag or the `keep` option rejects, and remove the temporary fields.

    Raises:
        InputError: If a flag or ID column of unknown meaning has several values.
    """
    for index, rule in _iter_filter_rules(table.layout, table.source, table.label):
        field = f"{_FIELD_PREFIX}{index}"
        header = table.layout.column_headers[index].text
        match rule:
            case _KeepRule(values):
                keep_pattern = "|".join(re.escape(value) + r"(\.0+)?" for value in values)
                table.drop_rows(~table.match_rows(field, keep_pattern), DropReason.EXCLUDED_BY_KEEP.format(header))
            case _FlagRule(pattern, reason):
                table.drop_rows(table.match_rows(field, pattern), reason)
            case _UnknownColumn():
                _check_unknown_column(table, field, header, rule)
        del table.cells[field]


def _iter_filter_rules(
    layout: TableLayout, source: Source, label: str
) -> Iterator[tuple[int, _KeepRule | _FlagRule | _UnknownColumn]]:
    """Yield the index of each column that may filter rows, with its rule."""
    format = layout.format
    headers = layout.column_headers
    handled_indices = set()
    for column, values in (source.keep or {}).items():
        index = find_column(column.replace("|", ""), headers)
        if index is None:
            raise InputError(f"{label}: `keep` names the column {column!r}, which is not there. Correct or remove it")
        handled_indices.add(index)
        if values != ("all",):
            yield index, _KeepRule(values)
    if format.kind not in ("detections", "depths", "states", "fixes"):
        return

    handled_indices |= set(layout.column_indices.values())
    for column, rule in (_FLAG_RULES | _FLAG_RULES_BY_FORMAT.get(format.name, {})).items():
        index = find_column(column, headers, handled_indices)
        if index is not None:
            handled_indices.add(index)
            yield index, rule

    if format.kind == "fixes":  # Their other quality columns describe the error, and get a note.
        return
    lacks_identifier = format.kind != "detections" and not {"animal", "device"} & set(layout.column_indices)
    for index, header in enumerate(headers):
        if index in handled_indices:
            continue
        if _FLAG_HEADER.fullmatch(header.base_key):
            yield index, _UnknownColumn.FLAG
        elif lacks_identifier and _IDENTIFIER_HEADER.fullmatch(header.text):
            yield index, _UnknownColumn.IDENTIFIER


def _check_unknown_column(table: RawTable, field: str, header: str, content: _UnknownColumn) -> None:
    """Raise `InputError` if the column has several values, since ignoring it could then change the results."""
    column = table.cells[field]
    distinct_texts = column.cat.categories[np.unique(column.cat.codes)]
    if content is _UnknownColumn.IDENTIFIER and len(distinct_texts) == len(column):  # A row number.
        return
    values = sorted({"" if re.fullmatch(MISSING_PATTERN, text, re.IGNORECASE) else text for text in distinct_texts})
    if len(values) <= 1:
        return
    listed_values = ", ".join(map(repr, values[:_MAX_LISTED_VALUES]))
    if len(values) > _MAX_LISTED_VALUES:
        listed_values += ", …"
    if content is _UnknownColumn.FLAG:
        hint = f"It may mark bad records. List the values to use, as in `keep: {{{header}: [{values[-1]}]}}`"
    else:
        hint = f"If it identifies animals, set `columns: {{animal: {header}}}`"
    raise InputError(
        f"{table.label}: the column {header!r} has several values ({listed_values}). {hint} for this input, or "
        f"set `keep: {{{header}: all}}` to ignore it"
    )
