"""Parsing of numbers with a decimal point or comma, thousands separators, or degrees, minutes and seconds."""

import re
from functools import partial
from typing import NamedTuple

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from finpath.errors import InputError
from finpath.io.formats.declaration import NUMBER_FIELDS, SENSOR_COLUMNS
from finpath.io.reasons import DropReason, NoteKind
from finpath.io.tables.raw_table import MISSING_PATTERN, RawTable


class _Separators(NamedTuple):
    decimal: str
    thousands: str


_SEPARATORS_BY_DECIMAL_MARK = {"point": _Separators(".", ","), "comma": _Separators(",", ".")}
_HEMISPHERE_LETTERS = {"lon": ("e", "w"), "lat": ("n", "s")}
"""The letters of the positive and the negative hemisphere."""
_ANGLE_COMPONENT = r"(\d+(?:[.,]\d+)?)"
_SEXAGESIMAL_ANGLE = re.compile(
    rf"([nsew]?) *([-+]?){_ANGLE_COMPONENT}"
    rf"(?:[°o˚d: ]+(?:{_ANGLE_COMPONENT}(?:['′’m: ]+(?:{_ANGLE_COMPONENT}[\"”′'’]*)?)?)?)? *([nsew]?)"
)

type _ValuesByDecimalMark = dict[str, NDArray[np.float64]]


def convert_numbers(table: RawTable) -> None:
    """Convert every numeric column to float64, parsing each distinct text once.

    Columns with an unambiguous decimal mark determine the mark of the ambiguous ones.
    """
    fields = [field for field in NUMBER_FIELDS if field in table]
    texts = {field: _normalize_texts(table.cells[field].cat.categories) for field in fields}
    for field in _HEMISPHERE_LETTERS.keys() & texts:
        texts[field] = texts[field].map(partial(_to_decimal_degrees, field, table.qualifiers[field])).astype("str")
    candidates = {field: _parse_with_best_marks(texts[field], table.source.decimal) for field in fields}
    unambiguous_marks = {next(iter(by_mark)) for by_mark in candidates.values() if len(by_mark) == 1}

    values = {}
    is_rejected = np.zeros(table.row_count, bool)
    for field in fields:
        distinct_values = _resolve_decimal_mark(table, field, texts[field], candidates[field], unambiguous_marks)
        codes = table.cells[field].cat.codes.to_numpy()
        is_missing = texts[field].str.fullmatch(MISSING_PATTERN).to_numpy()
        is_unreadable = (np.isnan(distinct_values) & ~is_missing)[codes]
        if table.is_optional(field):
            table.note_unused_values(is_unreadable, field, "is not a number")
        elif field not in SENSOR_COLUMNS:
            table.add_row_errors(is_unreadable, field, "is not a number. Correct it, or leave the cell empty")
            is_rejected |= is_unreadable
        elif is_unreadable.any():
            message = f"{is_unreadable.sum():,} values of {table.get_header(field)} are not numbers"
            table.add_note(NoteKind.SENSORS, message)
        values[field] = distinct_values[codes]
    for field in fields:
        table.cells[field] = pd.Series(values.pop(field), copy=False)
    table.drop_rows(is_rejected, DropReason.UNREADABLE_NUMBER)


def _normalize_texts(texts: pd.Index) -> pd.Series:
    """Convert to lower case, and replace typographic characters by ASCII."""
    normalized = pd.Series(texts, dtype="str")
    if not normalized.str.isascii().all():
        normalized = normalized.str.normalize("NFKC").str.replace("[−–]", "-", regex=True).str.removesuffix("°")
    return normalized.str.lower()


def _to_decimal_degrees(field: str, qualifier: str, text: str) -> str:
    """Rewrite an angle such as `5° 34.636'w` as `-5.57726667`, and return any other `text` unchanged.

    The header's `qualifier` may give the hemisphere.
    """
    match = _SEXAGESIMAL_ANGLE.fullmatch(text)
    if not match:
        return text
    positive_letter, negative_letter = _HEMISPHERE_LETTERS[field]
    leading_letter, sign, degrees, minutes, seconds, trailing_letter = match.groups()
    hemisphere = leading_letter + trailing_letter
    negative_qualifier_pattern = rf"(?i)(°|deg(rees)?)?[ _]?{negative_letter}(est|outh)?"
    if not hemisphere and not sign and re.fullmatch(negative_qualifier_pattern, qualifier):
        hemisphere = negative_letter
    if not hemisphere and not minutes:
        return text

    components = [component.replace(",", ".") for component in (degrees, minutes, seconds) if component]
    is_valid = (
        all(float(component) < 60 for component in components[1:])
        and "." not in "".join(components[:-1])  # Only the last component may have a fraction.
        and hemisphere in ("", positive_letter, negative_letter)
        and not (sign == "-" and hemisphere == positive_letter)
    )
    if not is_valid:
        return text
    angle = sum(float(component) / 60**power for power, component in enumerate(components))
    if sign == "-" or hemisphere == negative_letter:
        angle = -angle
    return f"{angle:.8f}"


def _parse_numbers(texts: pd.Series, decimal_mark: str) -> NDArray[np.float64]:
    """Parse `texts` with the decimal mark `point` or `comma`. Invalid texts give NaN."""
    if not any(texts):  # Many columns of a network's table are empty.
        return np.full(len(texts), np.nan)
    decimal, thousands = _SEPARATORS_BY_DECIMAL_MARK[decimal_mark]
    integer_pattern = rf"(\d+|[1-9]\d{{0,2}}([{thousands} ']\d{{3}})+)"
    is_valid = texts.str.fullmatch(rf"[-+]?({integer_pattern}([{decimal}]\d*)?|[{decimal}]\d+)(e[-+]?\d\d?)?")
    canonical_texts = (
        texts.where(is_valid & texts.str.isascii(), "nan")
        .str.replace(f"[{thousands} '+]", "", regex=True)
        .str.replace(decimal, ".")
    )
    return canonical_texts.astype("float64[pyarrow]").to_numpy(np.float64, na_value=np.nan)


def _parse_with_best_marks(texts: pd.Series, configured_mark: str | None) -> _ValuesByDecimalMark:
    """Parse `texts` with the decimal mark that gives the fewest failures, or with both marks if they tie."""
    marks = [configured_mark] if configured_mark else list(_SEPARATORS_BY_DECIMAL_MARK)
    values_by_mark = {mark: _parse_numbers(texts, mark) for mark in marks}
    failure_counts = {mark: int(np.isnan(values).sum()) for mark, values in values_by_mark.items()}
    min_failure_count = min(failure_counts.values())
    return {mark: values for mark, values in values_by_mark.items() if failure_counts[mark] == min_failure_count}


def _resolve_decimal_mark(
    table: RawTable, field: str, texts: pd.Series, values_by_mark: _ValuesByDecimalMark, unambiguous_marks: set[str]
) -> NDArray[np.float64]:
    """Select one parse of a column's distinct `texts`, or raise `InputError` if a comma remains ambiguous."""
    if len(values_by_mark) == 1:
        return next(iter(values_by_mark.values()))
    point_values = values_by_mark["point"]
    comma_values = values_by_mark["comma"]
    parses_differ = np.isfinite(point_values) & np.isfinite(comma_values) & (point_values != comma_values)
    has_ambiguous_comma = parses_differ & texts.str.contains(",", regex=False).to_numpy()
    if field in ("lon", "lat"):  # Degrees never have a thousands separator.
        return comma_values if has_ambiguous_comma.any() else point_values
    if len(unambiguous_marks) == 1:
        return values_by_mark[next(iter(unambiguous_marks))]
    if has_ambiguous_comma.any():
        row_index = int(has_ambiguous_comma[table.cells[field].cat.codes].argmax())
        raise InputError(
            f"{table.describe_cell(row_index, field)} may have a decimal comma or a thousands comma. "
            "Set `decimal: comma` or `decimal: point` for this input"
        )
    return point_values
