"""Splitting of delimited text into cells, keeping each row's line number in the file."""

import csv
import re
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from functools import cached_property

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from finpath.errors import InputError
from finpath.io.tables.binary_tables import cast_to_text
from finpath.io.tables.documents import check_line_count

type Mask = NDArray[np.bool_]


@dataclass(frozen=True)
class RowBlock:
    """A block of non-blank rows, which may differ in length.

    Attributes:
        cells: The cells of each row, as text.
        line_numbers: The 1-based line on which each row starts.
    """

    cells: pa.ListArray
    line_numbers: NDArray[np.int64]

    def __len__(self) -> int:
        return len(self.line_numbers)

    @cached_property
    def cell_counts(self) -> NDArray[np.int32]:
        """The number of cells in each row."""
        return np.diff(self.cells.offsets.to_numpy())

    def get_column(self, index: int) -> pa.Array:
        """Return each row's cell at `index` without surrounding whitespace; empty where the row is too short."""
        if index not in self._column_cache:
            self._column_cache[index] = pc.utf8_trim_whitespace(self._get_untrimmed_column(index))
        return self._column_cache[index]

    def encode_column(self, index: int) -> pa.DictionaryArray:
        """Return `get_column(index)`, dictionary-encoded."""
        # Few files pad their cells, so trimming is skipped unless the distinct values show that it is needed.
        encoded = self._get_untrimmed_column(index).dictionary_encode()
        if pc.utf8_trim_whitespace(encoded.dictionary).equals(encoded.dictionary):
            return encoded
        return self.get_column(index).dictionary_encode()

    def find_overlong_rows(self, column_count: int) -> Mask:
        """Return a mask of the rows that have a non-blank cell after the first `column_count`."""
        is_overlong = np.zeros(len(self), bool)
        candidate_indices = np.flatnonzero(self.cell_counts > column_count)
        if len(candidate_indices):
            extra_text = pc.binary_join(pc.list_slice(self.cells.take(candidate_indices), column_count), "")
            is_overlong[candidate_indices] = match_regex(extra_text, r"\S")
        return is_overlong

    def filter(self, mask: Mask) -> RowBlock:
        """Return the rows where `mask` is true."""
        return self if mask.all() else type(self)(self.cells.filter(mask), self.line_numbers[mask])

    def _get_untrimmed_column(self, index: int) -> pa.Array:
        is_short = self.cell_counts <= index
        cell_indices = pa.array(self.cells.offsets.to_numpy()[:-1] + index, mask=is_short if is_short.any() else None)
        return self.cells.values.take(cell_indices).fill_null("")

    @cached_property
    def _column_cache(self) -> dict[int, pa.Array]:
        """The columns extracted so far. Several checks read the first column."""
        return {}


@dataclass(frozen=True)
class ParquetRowBlock(RowBlock):
    """A block of a Parquet file. Only the requested columns are cast to text."""

    cells: pa.RecordBatch

    @cached_property
    def cell_counts(self) -> NDArray[np.int32]:
        """The number of cells in each row."""
        return np.full(len(self), self.cells.num_columns, np.int32)

    def _get_untrimmed_column(self, index: int) -> pa.Array:
        return cast_to_text(self.cells.column(index))


def match_regex(texts: pa.Array | pa.ChunkedArray, pattern: str) -> Mask:
    """Return a mask of the `texts` that contain the RE2 `pattern`, ignoring case."""
    return pc.match_substring_regex(texts, pattern, ignore_case=True).to_numpy(zero_copy_only=False)


def all_start_in_range(texts: pa.Array, lowest: str, highest: str) -> bool:
    """Return whether every text starts with a character from `lowest` to `highest`. It is far faster than a regex."""
    extremes = pc.min_max(texts).as_py()
    return extremes["min"] is not None and lowest <= extremes["min"][:1] and extremes["max"][:1] <= highest


def split_line(line: str, separator: str) -> list[str]:
    """Split one line into stripped cells, tolerating unpaired quotes, as headers and preambles need.

    Args:
        line: One line of text.
        separator: The one-character cell delimiter.

    Returns:
        The cells; empty if the line is blank or cannot be parsed.
    """
    try:
        return [cell.strip() for cell in next(csv.reader([line], delimiter=separator, skipinitialspace=True), [])]
    except csv.Error:
        return []


def iter_parquet_rows(batches: Iterable[pa.RecordBatch]) -> Iterator[RowBlock]:
    """Wrap Parquet batches as row blocks, numbering the records from line 2 as if below a header row."""
    first_line = 2
    for batch in batches:
        if batch.num_rows:
            yield ParquetRowBlock(batch, first_line + np.arange(batch.num_rows))
        first_line += batch.num_rows


def iter_text_rows(blocks: Iterable[str], separator: str, first_line: int, label: str) -> Iterator[RowBlock]:
    """Split blocks of delimited text into row blocks.

    Args:
        blocks: Blocks of complete lines.
        separator: The cell delimiter. A space stands for any run of whitespace.
        first_line: The line number of the first line of the first block.
        label: The table's name in messages.
    """
    separator_pattern = separator if separator == "\t" else re.escape(separator)
    # In a simple line, no quoted cell contains a separator or a line break.
    simple_cell_pattern = rf'( *"[^"{separator_pattern}]*"|[^"{separator_pattern}]*)'
    simple_line_pattern = f"^{simple_cell_pattern}({separator_pattern}{simple_cell_pattern})*$"
    non_blank_pattern = rf"[^\s\x{{a0}}\x1a{separator_pattern}]"
    carried_text = ""
    for block in blocks:
        text = carried_text + block
        carried_text = ""
        if not text:
            continue
        lines = pc.split_pattern(pa.array([text], pa.string()), "\n").values[:-1]
        check_line_count(label, first_line + len(lines) - 1)
        if separator == " ":
            lines = pc.utf8_trim_whitespace(pc.replace_substring_regex(lines, r"\s+", " "))
        has_quotes = '"' in text
        if has_quotes and not match_regex(lines, simple_line_pattern).all():
            rows, consumed_count = _split_quoted_lines(lines.to_pylist(), separator, first_line, label)
            carried_text = "".join(f"{line}\n" for line in lines[consumed_count:].to_pylist())
        else:  # The fast path: Arrow splits the whole block at once.
            if has_quotes:
                lines = pc.replace_substring(lines, '"', "")
            consumed_count = len(lines)
            rows = RowBlock(pc.split_pattern(lines, separator), first_line + np.arange(consumed_count))
            if not (all_start_in_range(lines, "0", "9") or all_start_in_range(lines, "A", "z")):
                rows = rows.filter(match_regex(lines, non_blank_pattern))
        first_line += consumed_count
        if len(rows):
            yield rows
    if carried_text:
        raise _build_unclosed_quote_error(label, first_line, carried_text.partition("\n")[0])


def _split_quoted_lines(lines: list[str], separator: str, first_line: int, label: str) -> tuple[RowBlock, int]:
    """Split lines with the `csv` module.

    Returns:
        The rows, and the number of lines consumed. The remaining lines start a quoted cell that continues in the
        next block.
    """
    reader = csv.reader((f"{line}\n" for line in lines), delimiter=separator, skipinitialspace=True, strict=True)
    cells: list[str] = []
    row_offsets = [0]
    line_numbers = []
    consumed_count = 0
    try:
        for row in reader:
            if "".join(row).strip():
                cells += row
                row_offsets.append(len(cells))
                line_numbers.append(first_line + consumed_count)
            consumed_count = reader.line_num
    except csv.Error as error:
        if "end of data" not in str(error):  # `csv` has one exception type, so only the message tells the cause.
            raise _build_unclosed_quote_error(label, first_line + consumed_count, lines[consumed_count]) from None
    cell_lists = pa.ListArray.from_arrays(row_offsets, pa.array(cells, pa.string()))
    return RowBlock(cell_lists, np.array(line_numbers, np.int64)), consumed_count


def _build_unclosed_quote_error(label: str, line_number: int, line: str) -> InputError:
    return InputError(
        f"{label}, line {line_number}: a quote in {line[:80]!r} does not close its cell. Remove or pair it"
    )
