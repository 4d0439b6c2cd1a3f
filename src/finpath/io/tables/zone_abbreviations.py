"""Comparison of a time zone abbreviation in a column header, such as `Time (EST)`, with the configured zone.

An abbreviation cannot select a zone: many have several meanings, and EST is often written for daylight time too.
"""

import re
from collections import defaultdict
from datetime import datetime
from functools import cache
from zoneinfo import ZoneInfo, available_timezones

import numpy as np
import pandas as pd

from finpath.io.tables.headers import ZONE_ABBREVIATION_PATTERN
from finpath.io.tables.timestamps import DAY_NS, Nanoseconds

_NORTH_AMERICAN_ZONE = re.compile(
    r"(?i:(?P<region>eastern|central|mountain|pacific|atlantic)( (?P<season>standard|daylight))?)"
    r"|\b(?P<initial>[ECMP])T\b"
)
_SAMPLE_DATES = (datetime(2020, 1, 15), datetime(2020, 7, 15))
"""One local date in each season."""


def find_zone_abbreviations(qualifier: str) -> list[str]:
    """Return the upper-case abbreviations that a header's `qualifier` may denote; empty if it names no zone."""
    if match := _NORTH_AMERICAN_ZONE.search(qualifier):
        region = (match["region"] or match["initial"])[0]
        seasons = match["season"][0] if match["season"] else "SD"
        return [f"{region}{season}T".upper() for season in seasons]
    return [
        word.upper()
        for word in re.findall(r"[A-Za-z]+", qualifier)
        if re.fullmatch(rf"(?i:{ZONE_ABBREVIATION_PATTERN})|[A-Z]{{2,4}}T|MSK|WI(B|TA)|ME[S]?Z", word)
    ]


def is_zone_consistent(timezone: str, abbreviations: list[str], local_ns: Nanoseconds) -> bool:
    """Return whether, on each day of `local_ns`, the IANA zone `timezone` has an offset of one of `abbreviations`."""
    zone = ZoneInfo(timezone)
    expected_offsets_s = {offset_s for name in abbreviations for offset_s in _load_offsets().get(name, ())}
    noons = pd.to_datetime(np.unique(local_ns // DAY_NS) * DAY_NS + DAY_NS // 2).to_pydatetime()
    return all(_get_offset_s(zone, noon) in expected_offsets_s for noon in noons)


def _get_offset_s(zone: ZoneInfo, local_time: datetime) -> float:
    offset = zone.utcoffset(local_time)
    assert offset is not None
    return offset.total_seconds()


@cache
def _load_offsets() -> dict[str, set[float]]:
    """Return the UTC offsets, in seconds, that each abbreviation has in the time zone database."""
    offsets_s = defaultdict(set)
    for zone in map(ZoneInfo, available_timezones() - {"localtime"}):
        for local_time in _SAMPLE_DATES:
            offsets_s[str(zone.tzname(local_time)).upper()].add(_get_offset_s(zone, local_time))
    return dict(offsets_s)
