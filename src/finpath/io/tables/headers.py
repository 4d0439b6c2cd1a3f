"""Matching of column headers regardless of case, spacing and punctuation, and parsing of their unit or time zone."""

import re
import unicodedata
from collections.abc import Container, Sequence
from dataclasses import dataclass
from functools import cache, lru_cache
from itertools import product

ZONE_ABBREVIATION_PATTERN = r"(?:a|ae|ac|aw|ak|e|c|m|p|h|n|nz)[sd]t|[cew]es?t|[bijk]st|sast"
"""Common time zone abbreviations, which are recognised in either case."""
_MAX_PARSED_LENGTH = 200
# Each pattern captures a header's base name and its qualifier. The first that matches is used.
_QUALIFIER_PATTERNS = (
    # Depth (m)
    re.compile(r"(.+?)\s*[(\[](.*)[)\]]"),
    # depth_m
    re.compile(
        r"(.+?)[\s_.]+(m|metres|meters|km|days|cm|ft|feet|dbars?|bar|kpa|psi|adc|raw|counts|dd|deg|degrees"
        rf"|decimal|wgs_?84|iso|local|lt|{ZONE_ABBREVIATION_PATTERN}|(?:utc|gmt)[-+\d:]*)\.?",
        re.IGNORECASE,
    ),
    # longitude_W
    re.compile(r"(.*(?:lat|long?)(?:itude)?)[\s_.°]+([nsew])", re.IGNORECASE),
    # timeUTC
    re.compile(r"(.+[a-z])(UTC|GMT|[A-Z]{1,2}[SDE]T)"),
)


@dataclass(frozen=True)
class ColumnHeader:
    """A parsed column header.

    Attributes:
        text: The header as written.
        key: The normalised header.
        base_key: The normalised header without its qualifier.
        qualifier: The `m` of `Depth (m)`, or the `utc` of `time_utc`; empty if there is none.
    """

    text: str
    key: str
    base_key: str
    qualifier: str

    @property
    def keys(self) -> tuple[str, str]:
        """Both keys by which the column can be matched."""
        return self.key, self.base_key


@lru_cache(maxsize=4096)
def normalize_header(name: str) -> str:
    """Return a comparison key for `name`: its letters and digits, NFKC-normalised and case-folded."""
    return "".join(filter(str.isalnum, unicodedata.normalize("NFKC", name).casefold()))


@cache
def normalize_alternatives(names: str) -> tuple[str, ...]:
    """Return the comparison key of each of `names`, which are separated by `|`."""
    return tuple(map(normalize_header, names.split("|")))


def parse_header(text: str) -> ColumnHeader:
    """Split a column header into its base name and its qualifier."""
    key = normalize_header(text)
    truncated = unicodedata.normalize("NFKC", text[:_MAX_PARSED_LENGTH])
    for pattern in _QUALIFIER_PATTERNS:
        if match := pattern.fullmatch(truncated):
            base_name, qualifier = match.groups()
            return ColumnHeader(text, key, normalize_header(base_name), qualifier.strip())
    return ColumnHeader(text, key, key, "")


def combine_names(*parts: str) -> str:
    """Return the Cartesian product of `|`-separated alternatives, in order of preference.

    For example, `tag|fish` and `|id` give `tag|tag id|fish|fish id`.
    """
    combinations = product(*(part.split("|") for part in parts))
    return "|".join(" ".join(filter(None, words)) for words in combinations)


def find_column(names: str, headers: Sequence[ColumnHeader], excluded_indices: Container[int] = ()) -> int | None:
    """Return the index of the column with the most preferred of `names` (separated by `|`), or None.

    For each name, a match of the whole header takes precedence over a match without the qualifier.
    """
    available_keys = {key for header in headers for key in (header.key, header.base_key)}
    for key in filter(available_keys.__contains__, normalize_alternatives(names)):
        exact_indices = [index for index, header in enumerate(headers) if header.key == key]
        base_indices = [index for index, header in enumerate(headers) if header.base_key == key]
        for index in exact_indices + base_indices:
            if index not in excluded_indices:
                return index
    return None
