"""Vectorised splitting of timestamp text into a date, a time of day and a UTC offset."""

import re
from dataclasses import dataclass, replace
from datetime import date
from typing import NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from finpath.config.inputs import DateOrder
from finpath.io.tables.dates import parse_date, parse_utc_offset
from finpath.io.tables.raw_table import MISSING_PATTERN
from finpath.io.tables.rows import Mask

type Nanoseconds = NDArray[np.int64]

SECOND_NS = 10**9
DAY_NS = 86_400 * SECOND_NS
MISSING_TIME = np.iinfo(np.int64).min
"""The integer representation of NaT."""
MISSING_OFFSET = np.iinfo(np.int32).min

_UNIX_EPOCH = date(1970, 1, 1)
_TIME_OF_DAY_PATTERN = (
    r"(?i)^(?:(?P<before>.*?)(?:,?\s+|T|_))??(?P<hour>\d\d?):(?P<minute>\d\d)"
    r"(?::(?P<second>\d\d)(?:[.,](?P<fraction>\d{1,9})\d*)?)?(?P<after>[^:\d].*)?$"
)
_NON_BREAKING_SPACE_PATTERN = r"[\x{a0}\x{202f}]"
_COMPACT_ISO_PATTERN = r"^(\d{8})[T_ ]?(\d\d)(\d\d)(\d\d)"
_TIME_SUFFIX = re.compile(r"\s*(?:(?P<meridiem>[ap])\.? ?m\b\.?)?\s*(?P<remainder>.*)", re.IGNORECASE | re.DOTALL)
_TIME_PLACEHOLDER = "\0"
_NO_MERIDIEM = -1


class ParsedTimes(NamedTuple):
    """Timestamps before time zone conversion. Each array has one entry for each row."""

    times_ns: Nanoseconds
    """Since 1970 on the file's clock; `MISSING_TIME` if missing or unreadable."""
    is_unreadable: Mask
    utc_offsets_s: NDArray[np.int32]
    """`MISSING_OFFSET` where the text has none."""
    is_date_only: Mask


@dataclass(frozen=True)
class TimestampBlock:
    """A block of timestamps whose dates are still text, because only the whole file determines their date order.

    A *template* is a timestamp's text without its time of day. Many rows share one, so it is parsed only once.

    Attributes:
        times_ns: For each row, the time to add to its template's date.
        template_indices: For each row, the index of its template.
        date_texts: For each template, its date. None if `times_ns` is already a full time or `MISSING_TIME`.
        utc_offsets_s: For each template, its UTC offset or `MISSING_OFFSET`.
        is_date_only: For each template, whether it is a date without a time of day.
    """

    times_ns: Nanoseconds
    template_indices: NDArray[np.integer]
    date_texts: list[str | None]
    utc_offsets_s: NDArray[np.int32]
    is_date_only: Mask

    def resolve_dates(self, order: DateOrder) -> ParsedTimes:
        """Parse the dates in `order`, and combine them with the times of day."""
        dates = [_UNIX_EPOCH if text is None else parse_date(text, order) for text in self.date_texts]
        is_unreadable = np.array([day is None for day in dates], bool)[self.template_indices]
        midnights_ns = np.array([(day - _UNIX_EPOCH).days * DAY_NS if day else 0 for day in dates], np.int64)
        return ParsedTimes(
            np.where(is_unreadable, MISSING_TIME, midnights_ns[self.template_indices] + self.times_ns),
            is_unreadable,
            self.utc_offsets_s[self.template_indices],
            self.is_date_only[self.template_indices],
        )


class _Template(NamedTuple):
    date_text: str
    """Empty if the template is invalid."""
    meridiem: int
    """0 for AM, 1 for PM, or `_NO_MERIDIEM` on a 24-hour clock."""
    utc_offset_s: int


def split_timestamps(texts: pa.Array) -> TimestampBlock:
    """Split a block of timestamp strings into times of day and templates."""
    sample = texts[:1000]
    if len(sample) <= 10 * pc.count_distinct(sample).as_py():
        return _split_iso(texts) or _split_any_format(texts)
    # Values repeat heavily, as a release time does on every detection, so only the distinct ones are split.
    encoded = texts.dictionary_encode()
    distinct = _split_iso(encoded.dictionary) or _split_any_format(encoded.dictionary)
    codes = encoded.indices.to_numpy()
    return replace(distinct, times_ns=distinct.times_ns[codes], template_indices=distinct.template_indices[codes])


def _split_iso(texts: pa.Array) -> TimestampBlock | None:
    """Parse a block that is entirely full ISO 8601 timestamps, ten times faster. Return None for any other block."""
    if not len(texts) or pc.min(pc.binary_length(texts)).as_py() < len("2000-01-01 00:00"):
        return None
    for timezone, utc_offset_s in (("UTC", 0), (None, MISSING_OFFSET)):
        timestamp_type = pa.timestamp("ns", timezone)
        try:
            texts[:1].cast(timestamp_type)  # Fail early: a failing cast takes time proportional to the block's length.
            times_ns = texts.cast(timestamp_type).cast(pa.int64()).to_numpy()
        except pa.ArrowInvalid:
            continue
        return TimestampBlock(
            times_ns,
            template_indices=np.zeros(len(texts), np.int8),
            date_texts=[None],
            utc_offsets_s=np.array([utc_offset_s], np.int32),
            is_date_only=np.zeros(1, bool),
        )
    return None


def _split_any_format(texts: pa.Array) -> TimestampBlock:
    for pattern, replacement in ((_NON_BREAKING_SPACE_PATTERN, " "), (_COMPACT_ISO_PATTERN, r"\1 \2:\3:\4")):
        if pc.any(pc.match_substring_regex(texts, pattern)).as_py():  # Matching is far faster than replacing.
            texts = pc.replace_substring_regex(texts, pattern, replacement)
    groups = pc.extract_regex(texts, _TIME_OF_DAY_PATTERN)
    hour, minute, second = (_parse_digits(groups, name, pc.utf8_lpad, 2) for name in ("hour", "minute", "second"))
    fraction_ns = _parse_digits(groups, "fraction", pc.utf8_rpad, 9)

    without_time = pc.binary_join_element_wise(groups.field("before"), groups.field("after"), _TIME_PLACEHOLDER)
    encoded_templates = pc.if_else(groups.is_valid(), without_time, texts).dictionary_encode()
    template_indices = encoded_templates.indices.to_numpy()
    template_texts = encoded_templates.dictionary.to_pylist()
    templates = [_parse_template(text) for text in template_texts]
    is_missing = np.array([bool(re.fullmatch(MISSING_PATTERN, text, re.IGNORECASE)) for text in template_texts], bool)
    is_date_only = np.array([_TIME_PLACEHOLDER not in text for text in template_texts], bool) & ~is_missing
    date_texts = [
        None if missing else template.date_text for template, missing in zip(templates, is_missing, strict=True)
    ]

    meridiem = np.array([template.meridiem for template in templates], np.int64)[template_indices]
    is_24_hour = meridiem == _NO_MERIDIEM
    is_invalid_time = (hour > np.where(is_24_hour, 24, 12)) | (minute > 59) | (second > 60)
    is_invalid_time |= (hour == 24) & (minute + second > 0)
    hour = np.where(is_24_hour, hour, hour % 12 + 12 * meridiem)
    times_ns = (hour * 3600 + minute * 60 + second) * SECOND_NS + fraction_ns
    # Rows with an invalid time of day get an extra template, whose empty date cannot be parsed.
    return TimestampBlock(
        np.where(is_missing[template_indices], MISSING_TIME, times_ns),
        template_indices=np.where(is_invalid_time, len(templates), template_indices),
        date_texts=[*date_texts, ""],
        utc_offsets_s=np.array([template.utc_offset_s for template in templates] + [MISSING_OFFSET], np.int32),
        is_date_only=np.append(is_date_only, False),
    )


def _parse_digits(groups: pa.StructArray, name: str, pad: pc.Function, width: int) -> NDArray[np.int64]:
    """Parse a regex group as an integer after padding it with zeros. An absent group is 0."""
    return pad(pc.struct_field(groups, name).fill_null(""), width, "0").cast(pa.int64()).to_numpy()


def _parse_template(text: str) -> _Template:
    """Parse the text that surrounds a time of day."""
    date_text, _, suffix = text.partition(_TIME_PLACEHOLDER)
    match = _TIME_SUFFIX.fullmatch(suffix)
    assert match
    meridiem = "ap".index(match["meridiem"].lower()) if match["meridiem"] else _NO_MERIDIEM
    offset_text = match["remainder"]
    if not date_text:  # The time of day comes first, so the date and any offset follow it.
        date_text, _, offset_text = match["remainder"].rpartition(" ")
        if parse_utc_offset(offset_text) is None:
            date_text = match["remainder"]
            offset_text = ""
    utc_offset_s = parse_utc_offset(offset_text) if offset_text else MISSING_OFFSET
    if utc_offset_s is None:
        return _Template("", meridiem, MISSING_OFFSET)
    return _Template(date_text, meridiem, utc_offset_s)
