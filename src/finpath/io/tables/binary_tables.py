"""Conversion of Parquet columns and Excel worksheets to text cells."""

import io
import re
from collections.abc import Iterator
from datetime import date, datetime, time
from typing import IO, Any, NamedTuple

import pyarrow as pa
import pyarrow.compute as pc
lazy import openpyxl
lazy import xlrd

from finpath.errors import InputError


class Worksheet(NamedTuple):
    """One sheet of a workbook, with its cells as text."""

    title: str
    rows: Iterator[list[str]]


class Workbook(NamedTuple):
    """An Excel file. `epoch` is the day from which its serial dates count."""

    epoch: date
    worksheets: list[Worksheet]


def cast_to_text(column: pa.Array) -> pa.Array:
    """Cast a typed column to strings. Zone-aware timestamps become UTC with a `Z` suffix, and nulls become empty."""
    if pa.types.is_timestamp(column.type) and column.type.tz:
        naive_text = column.cast(pa.timestamp(column.type.unit)).cast(pa.string())
        return pc.binary_join_element_wise(naive_text, "Z", "").fill_null("")
    try:
        return column.cast(pa.string()).fill_null("")
    except pa.ArrowInvalid, pa.ArrowNotImplementedError:  # Geometry and other binary columns.
        return pa.repeat("", len(column))


def open_xlsx(stream: IO[bytes], label: str) -> Workbook:
    """Open an .xlsx workbook, whose rows are then read lazily. `label` names it in messages."""

    def iter_rows(worksheet: Any) -> Iterator[list[str]]:
        worksheet.reset_dimensions()  # Some writers store a wrong extent, which would truncate the table.
        try:
            for row in worksheet.iter_rows():
                yield [_format_cell(cell.value, cell.number_format) for cell in row]
        except (ValueError, IndexError, SyntaxError) as error:
            raise _build_corrupt_workbook_error(label, error) from None

    try:
        workbook = openpyxl.load_workbook(stream, read_only=True, data_only=True)
    except (KeyError, ValueError, TypeError, SyntaxError) as error:
        raise _build_corrupt_workbook_error(label, error) from None
    worksheets = [Worksheet(worksheet.title, iter_rows(worksheet)) for worksheet in workbook.worksheets]
    return Workbook(workbook.epoch.date(), worksheets)


def open_xls(stream: IO[bytes], label: str) -> Workbook:
    """Open an .xls workbook (Excel before 2007). `label` names it in messages."""

    def get_value(cell: Any) -> object:
        if cell.ctype == xlrd.XL_CELL_DATE:
            timestamp = xlrd.xldate_as_datetime(cell.value, workbook.datemode)
            return timestamp.time() if cell.value < 1 else timestamp
        if cell.ctype == xlrd.XL_CELL_ERROR:
            return xlrd.error_text_from_code[cell.value]
        if cell.ctype == xlrd.XL_CELL_BOOLEAN:
            return bool(cell.value)
        if cell.ctype == xlrd.XL_CELL_NUMBER and cell.value.is_integer():
            return int(cell.value)
        return cell.value

    def get_number_format(cell: Any) -> str:
        return workbook.format_map[workbook.xf_list[cell.xf_index].format_key].format_str

    def iter_rows(worksheet: Any) -> Iterator[list[str]]:
        for row in worksheet.get_rows():
            yield [_format_cell(get_value(cell), get_number_format(cell)) for cell in row]

    open_workbook = xlrd.open_workbook  # Outside `try`, so that a failed import is not reported as a corrupt file.
    try:
        workbook = open_workbook(file_contents=stream.read(), formatting_info=True, logfile=io.StringIO())
    except Exception as error:  # xlrd raises arbitrary exception types on malformed files.
        raise _build_corrupt_workbook_error(label, error) from None
    epoch = date(1904, 1, 1) if workbook.datemode else date(1899, 12, 30)
    return Workbook(epoch, [Worksheet(worksheet.name, iter_rows(worksheet)) for worksheet in workbook.sheets()])


def _format_cell(value: object, number_format: str | None) -> str:
    """Format a cell as one line of text, keeping what its number format shows: a bare date, or leading zeros."""
    number_format = (number_format or "").lower()
    if isinstance(value, datetime) and value.time() == time() and "h" not in number_format:
        return value.date().isoformat()
    if isinstance(value, int) and re.fullmatch("0{2,}", number_format):  # An ID displayed as 007.
        return str(value).zfill(len(number_format))
    return "" if value is None else " ".join(str(value).splitlines())


def _build_corrupt_workbook_error(label: str, error: Exception) -> InputError:
    return InputError(f"{label}: the workbook is damaged or protected by a password ({error}). Save it again as .xlsx")
