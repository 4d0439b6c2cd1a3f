"""Read the user's tables that have a row for each date: daily positions and daily features."""

import math
import re
from pathlib import Path

import pandas as pd

from finpath.errors import InputError
from finpath.io.tables.dates import DATE_ORDERS, parse_date
from finpath.io.tables.documents import iter_documents
from finpath.io.tables.raw_table import MISSING_PATTERN
from finpath.io.tables.rows import split_line

_COLUMN_ALIASES = {"latitude": "lat", "longitude": "lon", "long": "lon", "date_only": "date"}
_KEY_COLUMNS = ("animal", "date")
_STANDARD_COLUMNS = (*_KEY_COLUMNS, "lat", "lon")
_MAX_HEADER_LINE = 50


def read_positions(path: Path) -> pd.DataFrame:
    """Read the table that `behaviour.positions` names.

    Args:
        path: A delimited text file.

    Returns:
        date (YYYY-MM-DD), lat and lon in degrees, and animal if the file has it. Rows without a position are dropped.

    Raises:
        InputError: If the file is invalid.
    """
    table = _read_daily_table(path, ("lat", "lon")).dropna()
    for column, max_degrees in (("lat", 90), ("lon", 360)):
        out_of_range = table[column][table[column].abs() > max_degrees]
        if len(out_of_range):
            raise InputError(
                f"{path}, line {out_of_range.index[0]}: {column} {out_of_range.iloc[0]:g} is not in degrees. "
                "Check that lat and lon are not swapped or projected."
            )
    return table


def select_animal_positions(positions: pd.DataFrame, animal: str) -> pd.DataFrame:
    """Return the rows of `positions` for one animal. A table without an animal column applies to every animal."""
    return positions[positions.animal == animal] if "animal" in positions else positions


def read_daily_features(path: Path) -> pd.DataFrame:
    """Read the table that `behaviour.daily_features` names.

    Args:
        path: A delimited text file.

    Returns:
        date (YYYY-MM-DD), every other column as floats, and animal if the file has it.

    Raises:
        InputError: If the file is invalid, or has two rows for one day.
    """
    table = _read_daily_table(path, None)
    is_duplicate = table.duplicated([column for column in _KEY_COLUMNS if column in table])
    if is_duplicate.any():
        line_number = is_duplicate.idxmax()
        raise InputError(
            f"{path}, line {line_number}: {table.date[line_number]} is given twice. Keep one row for each day."
        )
    return table


def _read_daily_table(path: Path, numeric_columns: tuple[str, ...] | None) -> pd.DataFrame:
    """Read a table indexed by line number. `numeric_columns` of None selects every column but animal and date."""
    cells = _read_cells(path)
    columns = numeric_columns or tuple(column for column in cells if column not in _KEY_COLUMNS)
    if not columns or not set(columns) <= set(cells):
        raise InputError(f"{path}: add {' and '.join(columns) or 'a column of numbers'} beside the date.")
    table = pd.DataFrame({"date": _parse_dates(cells.date, path)})
    for column in columns:
        table[column] = _parse_numbers(cells[column], path)
    return table.assign(animal=cells.animal) if "animal" in cells else table


def _read_cells(path: Path) -> pd.DataFrame:
    """Find the header line and the delimiter, and return the cells as strings indexed by line number."""
    text = next(("".join(document.blocks) for document in iter_documents(path)), "")
    lines = text.split("\n")
    for line_number, line in enumerate(lines[:_MAX_HEADER_LINE], 1):
        for delimiter in ",;\t":
            header = [_normalise_column_name(cell) for cell in split_line(line, delimiter)]
            if "date" in header and len(header) > 1:
                return _split_rows(path, header, delimiter, dict(enumerate(lines[line_number:], line_number + 1)))
    raise InputError(f"{path}: no column is called date. Give it a header such as animal,date,lat,lon.")


def _normalise_column_name(cell: str) -> str:
    standard_name = _COLUMN_ALIASES.get(cell.lower(), cell.lower())
    return standard_name if standard_name in _STANDARD_COLUMNS else cell


def _split_rows(path: Path, header: list[str], delimiter: str, lines: dict[int, str]) -> pd.DataFrame:
    if duplicates := [column for column in header if column and header.count(column) > 1]:
        raise InputError(f"{path}: two columns are called {duplicates[0]!r}. Rename one.")
    rows = {}
    for line_number, line in lines.items():
        cells = split_line(line, delimiter)
        if any(cells[len(header) :]):
            raise InputError(
                f"{path}, line {line_number}: has more cells than the header. Quote values that hold a comma."
            )
        if any(cells):
            rows[line_number] = (cells + [""] * len(header))[: len(header)]
    return pd.DataFrame(list(rows.values()), list(rows), header, dtype=str).drop(columns="", errors="ignore")


def _parse_dates(texts: pd.Series, path: Path) -> pd.Series:
    texts = texts.str.replace(r"[T ]\d\d?:\d\d.*$", "", regex=True)
    # A date that starts with a four-digit year is parsed under either order.
    day_first, month_first = (
        texts.map({text: parse_date(text, order) for text in texts.unique()}) for order in DATE_ORDERS[:2]
    )
    dates = min(day_first, month_first, key=lambda parsed: parsed.isna().sum())
    if dates.isna().any():
        line_number = dates.isna().idxmax()
        raise InputError(f"{path}, line {line_number}: {texts[line_number]!r} is not a date. Write it as 2020-01-31.")
    if month_first.notna().all() and (is_ambiguous := dates != month_first).any():
        line_number = is_ambiguous.idxmax()
        raise InputError(
            f"{path}, line {line_number}: {texts[line_number]!r} may be day or month first. Write it as 2020-01-31."
        )
    return dates.astype(str)


def _parse_numbers(texts: pd.Series, path: Path) -> pd.Series:
    with_comma = texts[texts.str.contains(",")]
    may_be_thousands = len(with_comma) > 0 and with_comma.str.fullmatch(r"-?[1-9]\d{0,2},\d{3}").all()
    if may_be_thousands and texts.name not in _STANDARD_COLUMNS:
        raise InputError(
            f"{path}, line {with_comma.index[0]}: {with_comma.iloc[0]!r} may have a decimal or a thousands comma. "
            "Use points."
        )
    values = pd.to_numeric(texts.str.replace(",", ".").str.replace("−", "-"), errors="coerce").astype(float)
    is_finite = values.abs() < math.inf
    is_invalid = ~is_finite & ~texts.str.fullmatch(MISSING_PATTERN, flags=re.IGNORECASE)
    if is_invalid.any():
        line_number = is_invalid.idxmax()
        raise InputError(
            f"{path}, line {line_number}: {texts.name} {texts[line_number]!r} is not a number. "
            "Correct it, or leave the cell empty."
        )
    return values
