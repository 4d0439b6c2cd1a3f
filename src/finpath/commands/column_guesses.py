"""Guessing the input and the `columns` option of tables that match no format, from their headers and values."""

import re
from collections import defaultdict
from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import NamedTuple

import numpy as np
from scipy.optimize import linear_sum_assignment

from finpath.errors import InputError
from finpath.io.formats.declaration import DATE_FIELD_BY_TIME_FIELD
from finpath.io.tables.column_profiles import ColumnProfile, ValueType, profile_columns
from finpath.io.tables.documents import iter_documents

type KnownIdentifiers = Mapping[str, set[str]]
"""For each identifier field, its values in other tables."""

type _Assignment = dict[str, ColumnProfile]

# These patterns match the start of a word in a header.
_HEADER_PATTERNS = {
    "receiver": r"rec(eiver|v|r)?\b|rcv|rx|hydrophone|vr\b|vr[ w]|node|logger|instrument|ins\b",
    "station": r"station|stn|site|loc(ation)?\b|mooring|gate",
    "animal": r"animal|fish|shark|indiv|specimen|subject|name$|id$",
    "tag": r"tag|trans(m|p)|tx|pinger|code|signal",
}
_VALUE_PATTERNS = {
    "receiver": r"(?i)(VR\d|VRX|HR\d|TBR|TBLive|NexTrak|WHS).*\d+",
    "tag": r"(?i)[AH]\d{2,3}-\d{4}-\d+|[RS]\d+K?-\d+|G72[0-9A-F]{6}",
}
_NON_IDENTIFIER_PATTERN = r"type|model|life|length|weight|depth|count|sex|species|comment|note|power|freq|strength"
_START_PATTERN = r"start|deploy|dep\b|in\b|from|begin|install|set\b|first"
_END_PATTERN = r"end|recover|retriev|out\b|to\b|until|stop|remov|haul|pull"
_RELEASE_PATTERN = r"rel"
_ANIMAL_END_PATTERN = r"end|death|dead|died|mort|harvest|recap"

_HEADER_SCORE = 2
_VALUE_PATTERN_SCORE = 3
_OVERLAP_SCORE = 4
_MIN_ROWS_PER_SERIES = 2.5
"""Above this many rows for each animal or tag, a table is a time series and not a list."""


class ColumnGuess(NamedTuple):
    """A guessed entry of the config.

    Attributes:
        path: The file.
        sheet: The worksheet, if the file has several.
        kind: The input.
        columns: The header of each field.
    """

    path: Path
    sheet: str | None
    kind: str
    columns: dict[str, str]


def guess_columns(paths: Iterable[Path], known_identifiers: KnownIdentifiers) -> list[ColumnGuess]:
    """Guess the input and the columns of each table in `paths` that looks like one of a study's.

    Args:
        paths: Files that match no format. Unreadable files and archives of several files are skipped.
        known_identifiers: The receivers, stations, animals and tags of the recognised tables.

    Returns:
        A guess for each table that has the columns of detections, receivers, animals or depths.
    """
    profiles_by_table = {key: profiles for path in paths for key, profiles in _profile_file(path).items()}
    # The first pass finds the identifiers that one table names clearly, so that the second can match them in others.
    first_pass = {key: _guess_table(profiles, known_identifiers) for key, profiles in profiles_by_table.items()}
    guesses = []
    for key, profiles in profiles_by_table.items():
        identifiers = defaultdict(set, {field: set(values) for field, values in known_identifiers.items()})
        for other_key, other_guess in first_pass.items():
            if other_key != key and other_guess:
                for field in _HEADER_PATTERNS.keys() & other_guess[1]:
                    identifiers[field].update(other_guess[1][field].texts)
        if guess := _guess_table(profiles, identifiers):
            kind, assignment = guess
            guesses.append(ColumnGuess(*key, kind, {field: column.header for field, column in assignment.items()}))
    return guesses


def _profile_file(path: Path) -> dict[tuple[Path, str | None], list[ColumnProfile]]:
    """Profile each table that a `Source` can select, keyed by the file and the worksheet."""
    profiles: dict[tuple[Path, str | None], list[ColumnProfile]] = {}
    try:
        for document in iter_documents(path):
            if not document.has_siblings:
                profiles[path, None] = profile_columns(document)
            elif document.epoch:
                profiles[path, document.label.removeprefix(f"{path}/")] = profile_columns(document)
    except InputError:
        return {}
    return profiles


def _guess_table(profiles: list[ColumnProfile], known_identifiers: KnownIdentifiers) -> tuple[str, _Assignment] | None:
    """Return the table's input and the column of each field, or None if it has the columns of no input."""
    times = [column for column in profiles if column.value_type in (ValueType.TIMESTAMP, ValueType.DATE)]
    if not times:
        return None
    identifiers = _assign_identifiers(profiles, known_identifiers)
    subjects = {field: identifiers[field] for field in ("animal", "tag") if field in identifiers}
    sites = {field: identifiers[field] for field in ("receiver", "station") if field in identifiers}
    position = _assign_position(profiles)
    is_series = any(column.rows_per_value > _MIN_ROWS_PER_SERIES for column in subjects.values())
    # A series' own time varies more than a release time that is repeated on each row.
    series_time = _assign_time("time", min(times, key=lambda column: column.rows_per_value), profiles)
    has_clock = series_time["time"].value_type is not ValueType.DATE

    if is_series and has_clock and sites:
        return "detections", series_time | sites | subjects | position
    depth = next((column for column in profiles if column.has_word("depth|press") and len(column.numbers)), None)
    if has_clock and depth and not sites and not position and (is_series or not subjects):
        animal = {"animal": next(iter(subjects.values()))} if subjects else {}
        return "depths", series_time | animal | {"depth": depth}
    if len(times) > 1 and position and ("receiver" in sites or not subjects):
        period = _assign_period(times, profiles)
        unassigned = [column for column in profiles if _may_be_identifier(column)]
        if sites or unassigned:
            return "receivers", (sites or {"receiver": unassigned[0]}) | period | position
    if subjects and not is_series and "receiver" not in sites:
        return "animals", subjects | _assign_animal_times(times, profiles) | position
    return None


def _may_be_identifier(column: ColumnProfile) -> bool:
    return column.value_type is ValueType.TEXT and not column.has_word(_NON_IDENTIFIER_PATTERN)


def _assign_identifiers(profiles: list[ColumnProfile], known_identifiers: KnownIdentifiers) -> _Assignment:
    """Assign at most one column to each identifier field, maximising the total score."""
    candidates = [column for column in profiles if _may_be_identifier(column)]
    fields = list(_HEADER_PATTERNS)
    scores = np.array(
        [[_score_identifier(column, field, known_identifiers) for column in candidates] for field in fields], float
    )
    pairs = zip(*linear_sum_assignment(scores, maximize=True), strict=True)
    return {fields[row]: candidates[column] for row, column in pairs if scores[row, column] > 0}


def _score_identifier(column: ColumnProfile, field: str, known_identifiers: KnownIdentifiers) -> float:
    values = set(column.texts)
    matching_fields = [name for name, pattern in _HEADER_PATTERNS.items() if column.has_word(pattern)]
    if len(matching_fields) > 1 and re.search(r"(name|id)$", column.words):  # `Site name` is not an animal's.
        matching_fields = [name for name in matching_fields if name != "animal"]
    score = float(_HEADER_SCORE * (field in matching_fields))
    if field in _VALUE_PATTERNS and all(re.fullmatch(_VALUE_PATTERNS[field], value) for value in values):
        score += _VALUE_PATTERN_SCORE
    if known_values := known_identifiers.get(field):
        known_values = set(map(_strip_prefix, known_values))
        # Short numbers, such as row numbers, overlap by chance.
        distinctive_values = {_strip_prefix(value) for value in values if len(value) > 2 or not value.isdecimal()}
        overlap = len(distinctive_values & known_values) / min(len(values), len(known_values))
        score += _OVERLAP_SCORE * overlap * (overlap >= 0.5)
    return score


def _strip_prefix(identifier: str) -> str:
    """Reduce `VR2W-109924` and `A69-1601-5001` to their last number."""
    return re.sub(r"^.*-(?=\d{3,}$)", "", identifier)


def _assign_position(profiles: list[ColumnProfile]) -> _Assignment:
    """Find longitude and latitude by their headers, else by their range. Return nothing if neither tells them apart."""
    degrees = [
        column for column in profiles if column.value_type is ValueType.DECIMAL and np.abs(column.numbers).max() <= 360
    ]
    precise = [column for column in degrees if any(re.search(r"[.,]\d{3}", text) for text in column.texts)]
    lon = next((column for column in degrees if column.has_word(r"lon|lng|east|x\b|\w+lon(g|gitude)?\b")), None)
    lat = next((column for column in degrees if column.has_word(r"lat|north|y\b|\w+lat(itude)?\b")), None)
    if len(precise) == 2:
        lon = lon or next((column for column in precise if np.abs(column.numbers).max() > 90), None)
        if (lon is None) != (lat is None):
            other = next(column for column in precise if column not in (lon, lat))
            lon = lon or other
            lat = lat or other
    return {"lon": lon, "lat": lat} if lon and lat and lon is not lat else {}


def _assign_time(field: str, column: ColumnProfile, profiles: list[ColumnProfile]) -> _Assignment:
    """Assign `column` to the time `field`, together with a column of times of day that directly follows a date."""
    following = profiles[profiles.index(column) + 1 :][:1]
    if column.value_type is ValueType.DATE and following and following[0].value_type is ValueType.CLOCK:
        return {DATE_FIELD_BY_TIME_FIELD[field]: column, field: following[0]}
    return {field: column}


def _assign_period(times: list[ColumnProfile], profiles: list[ColumnProfile]) -> _Assignment:
    """Assign `start` and `end` by their headers, else to the earliest and the latest of at least two `times`."""
    ordered = sorted(times, key=lambda column: float(np.median(column.numbers)))
    starts = (column for column in ordered if column.has_word(_START_PATTERN) and not column.has_word(_END_PATTERN))
    start = next(starts, ordered[0])
    ordered.remove(start)
    end = next((column for column in ordered if column.has_word(_END_PATTERN)), ordered[-1])
    return _assign_time("start", start, profiles) | _assign_time("end", end, profiles)


def _assign_animal_times(times: list[ColumnProfile], profiles: list[ColumnProfile]) -> _Assignment:
    """Assign `release_time` by its header, else to the earliest time, and `end_time` only by its header."""
    ordered = sorted(times, key=lambda column: float(np.median(column.numbers)))
    release = next((column for column in ordered if column.has_word(_RELEASE_PATTERN)), ordered[0])
    assignment = _assign_time("release_time", release, profiles)
    ends = [column for column in ordered if column is not release and column.has_word(_ANIMAL_END_PATTERN)]
    return assignment | (_assign_time("end_time", ends[0], profiles) if ends else {})
