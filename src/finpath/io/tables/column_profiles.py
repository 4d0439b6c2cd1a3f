"""Classification of the columns of an unrecognised table by a sample of their values."""

import re
from dataclasses import dataclass
from enum import Enum, auto

import numpy as np
import pandas as pd
import pyarrow as pa

from finpath.io.tables.common_columns import CLOCK_VALUE
from finpath.io.tables.dates import DATE_ORDERS
from finpath.io.tables.documents import Document
from finpath.io.tables.format_detection import SEPARATORS
from finpath.io.tables.raw_table import MISSING_PATTERN
from finpath.io.tables.rows import split_line
from finpath.io.tables.timestamps import split_timestamps

_SAMPLE_LINE_COUNT = 2000
_MAX_TITLE_LINES = 20
_MIN_TYPE_FRACTION = 0.8
"""The fraction of a column's distinct values that must be of a type. The rest may be remarks such as `lost`."""


class ValueType(Enum):
    """The type of a column's values. Integers are `TEXT`, because they may be identifiers."""

    TIMESTAMP = auto()
    DATE = auto()
    CLOCK = auto()
    DECIMAL = auto()
    TEXT = auto()


@dataclass(frozen=True, eq=False)
class ColumnProfile:
    """A sample of one column.

    Attributes:
        header: The header as written.
        words: The header's words in lower case, separated by spaces.
        value_type: The type of most values.
        texts: The non-missing values.
        numbers: Those that are numbers, or for times and dates, nanoseconds since 1970.
    """

    header: str
    words: str
    value_type: ValueType
    texts: list[str]
    numbers: np.ndarray

    @property
    def rows_per_value(self) -> float:
        """The mean number of rows that share a value."""
        return len(self.texts) / len(set(self.texts))

    def has_word(self, pattern: str) -> bool:
        """Return whether a word of the header starts with the regular expression `pattern`."""
        return bool(re.search(rf"\b({pattern})", self.words))


def profile_columns(document: Document) -> list[ColumnProfile]:
    """Profile the named, non-empty columns of `document`, whose header is the first of its fullest rows."""
    lines = next(document.blocks, "").split("\n", _SAMPLE_LINE_COUNT)[:_SAMPLE_LINE_COUNT]
    # The comma is tried last, because it may be the decimal mark in a table with another separator.
    separator = max(reversed(SEPARATORS), key=lambda candidate: sum(candidate in line for line in lines))
    rows = [split_line(line, separator) for line in lines]
    header_index = int(np.argmax([sum(map(bool, row)) for row in rows[:_MAX_TITLE_LINES]]))
    profiles = []
    for index, header in enumerate(rows[header_index]):
        cells = (row[index] for row in rows[header_index + 1 :] if index < len(row))
        texts = [cell for cell in cells if not re.fullmatch(MISSING_PATTERN, cell, re.IGNORECASE)]
        if header and texts:
            words = re.findall(r"[^\W\d_]+", re.sub(r"(?<=[a-z])(?=[A-Z])", " ", header).casefold())
            value_type, numbers = _classify_values(texts)
            profiles.append(ColumnProfile(header, " ".join(words), value_type, texts, numbers))
    return profiles


def _classify_values(texts: list[str]) -> tuple[ValueType, np.ndarray]:
    distinct_texts = pd.Series(sorted(set(texts)), dtype="str")
    numbers = pd.to_numeric(distinct_texts.str.replace(",", "."), errors="coerce").dropna().to_numpy(float)
    if len(numbers) >= _MIN_TYPE_FRACTION * len(distinct_texts):
        return ValueType.DECIMAL if (numbers % 1).any() else ValueType.TEXT, numbers
    if np.mean([bool(CLOCK_VALUE.fullmatch(text)) for text in distinct_texts]) >= _MIN_TYPE_FRACTION:
        return ValueType.CLOCK, numbers
    with_digits = [text for text in distinct_texts if re.search(r"\d", text)]
    if with_digits:
        block = split_timestamps(pa.array(with_digits, pa.string()))
        parsed = min(map(block.resolve_dates, DATE_ORDERS), key=lambda times: times.is_unreadable.sum())
        is_valid = ~parsed.is_unreadable
        if is_valid.mean() >= _MIN_TYPE_FRACTION:
            value_type = ValueType.DATE if parsed.is_date_only[is_valid].all() else ValueType.TIMESTAMP
            return value_type, parsed.times_ns[is_valid].astype(float)
    return ValueType.TEXT, numbers
