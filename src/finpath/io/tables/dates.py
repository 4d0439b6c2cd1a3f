"""Locale-independent parsing of calendar dates and UTC offsets."""

import re
import unicodedata
from datetime import date

from finpath.config.inputs import DateOrder

DATE_ORDERS: tuple[DateOrder, ...] = ("dmy", "mdy", "ymd")

# Month names in English, Spanish, French, German, Portuguese, Italian, Dutch and the Scandinavian languages.
_MONTH_PREFIXES = (
    "jan|ene|gen", "feb|fev", "mar|mrz|maa|mrt", "apr|abr|avr", "may|mai|mag|mei|maj", "jun|juin|giu",
    "jul|juil|lug", "aug|ago|aou", "sep|set", "oct|okt|out|ott", "nov", "dec|dic|dez|des",
)  # fmt: skip
_LEADING_WEEKDAY = re.compile(r"^(mon|tue|wed|thu|fri|sat|sun)[a-z]*\W+")
_ORDINAL_SUFFIX = re.compile(r"(?<=\d)(st|nd|rd|th)\b")
_UTC_OFFSET = re.compile(r"(?:utc|gmt)? *(?P<sign>[-+−])(?P<hours>\d\d?)(?::?(?P<minutes>\d\d))?")
_VALID_YEARS = range(1900, 2200)
_CENTURY_PIVOT = 69
"""Two-digit years below this are in the 2000s, and the others in the 1900s."""


def parse_date(text: str, order: DateOrder) -> date | None:
    """Parse a calendar date.

    Args:
        text: A date without a time of day.
        order: The order of day, month and year. A leading four-digit year or a month name overrides it.

    Returns:
        The date, or None if `text` is not a date from 1900 to 2199.
    """
    tokens = _tokenize_date(text)
    if len(tokens) != 3:
        return None
    word_indices = [index for index, token in enumerate(tokens) if not token.isdecimal()]
    if len(tokens[0]) == 4 and tokens[0].isdecimal():
        order = "ymd"
    elif word_indices:
        order = "mdy" if word_indices == [0] else "dmy"
    day, month, year = (tokens[order.index(letter)] for letter in "dmy")
    if not month.isdecimal():
        month = next((str(index) for index, prefixes in enumerate(_MONTH_PREFIXES, 1) if re.match(prefixes, month)), "")
    if len(year) not in (2, 4) or len(day) > 2 or len(month) > 2:
        return None
    try:
        full_year = int(year)
        if len(year) == 2:
            full_year += 2000 if full_year < _CENTURY_PIVOT else 1900
        parsed_date = date(full_year, int(month), int(day))
    except ValueError:
        return None
    return parsed_date if parsed_date.year in _VALID_YEARS else None


def _tokenize_date(text: str) -> list[str]:
    """Split a date into numbers and lower-case words, without accents, a weekday or ordinal suffixes."""
    decomposed = unicodedata.normalize("NFKD", text.lower())
    text = "".join(character for character in decomposed if not unicodedata.combining(character))
    text = _ORDINAL_SUFFIX.sub("", _LEADING_WEEKDAY.sub("", text))
    if compact_date := re.fullmatch(r"((?:19|20)\d\d)(\d\d)(\d\d)", text):
        return list(compact_date.groups())
    return re.findall(r"[0-9]+|[^\s0-9,./-]+", text)


def parse_utc_offset(text: str) -> int | None:
    """Parse `Z`, `UTC`, `+05:30` or `GMT-4` as seconds ahead of UTC. Return None for any other text."""
    text = text.strip().lower()
    if text in ("z", "utc", "gmt"):
        return 0
    match = _UTC_OFFSET.fullmatch(text)
    if not match:
        return None
    hours = int(match["hours"])
    minutes = int(match["minutes"] or 0)
    if hours > 14 or minutes > 59:
        return None
    sign = 1 if match["sign"] == "+" else -1
    return sign * (hours * 3600 + minutes * 60)
