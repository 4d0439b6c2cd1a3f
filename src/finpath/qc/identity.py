"""Tag identity, for all input formats: which tags are equipment, and which codes belong to one tag."""

import re
from collections import defaultdict
from collections.abc import Collection, Iterable
from dataclasses import dataclass

import numpy as np
import pandas as pd

from finpath.io.reasons import DropReason, NoteKind
from finpath.io.tables.headers import normalize_header
from finpath.io.tables.identifiers import CODE_SEPARATOR_PATTERN, map_categories
from finpath.io.tables.metadata_columns import RECEIVER_TAG_COLUMN, SERIAL_NUMBER_PATTERN, TAG_SERIAL_COLUMN
from finpath.io.tag_codes import normalize_tag_code
from finpath.io.validation_log import ValidationLog
from finpath.qc.matching import match_names

_EQUIPMENT_NAME_PATTERN = (
    r"(.*[\W_])?(sync([\W_\d]|tag|$)|(sentinel|beacon)[\W_]*(tag|\d)|(test|ref|reference|range|receiver)[\W_]*tag"
    r"|range.?test).*"
)
_EQUIPMENT_TYPE_PATTERN = (
    rf"{_EQUIPMENT_NAME_PATTERN}|\w+_self|synchroni.*|(sentinel|beacon|built.?in)( (tag|transmitter))?"
)
_EQUIPMENT_PATTERNS_BY_COLUMN = {
    r"group|type": _EQUIPMENT_TYPE_PATTERN,
    r"species|role|(tag|transmitter)(label|role|type|subtype|use|purpose)": (
        rf"{_EQUIPMENT_TYPE_PATTERN}|(test|range|ref|reference)\W*\d*|(.*\W)?sentinel.*|vr2(tx|ar).*"
    ),
}
"""The values that mark equipment depend on the column: a fish may be named Beacon, and be in a group named `test`."""
_MOBILE_EQUIPMENT_PATTERN = re.compile(r"test|range")
_MAX_CODES_PER_TAG = 6
"""Three sensors, each in two encodings. A serial number that more codes share is a placeholder."""


@dataclass(frozen=True)
class Equipment:
    """The tags that are not on animals. Those that were stationary can serve as sentinels.

    Attributes:
        names: By animal name, whether the tag was stationary.
        codes: By normalised tag code, whether the tag was stationary.
        receiver_tags: The normalised code of each receiver's built-in transmitter, with that receiver.
    """

    names: dict[str, bool]
    codes: dict[str, bool]
    receiver_tags: set[tuple[str, str]]

    def match_records(self, table: pd.DataFrame, *, stationary_only: bool = False) -> np.ndarray:
        """Return a mask of the records in `table` that belong to equipment.

        A record that names an animal is matched by that name only, since a test tag may later be put on a fish.
        """
        names = [name for name, is_stationary in self.names.items() if is_stationary or not stationary_only]
        codes = [code for code, is_stationary in self.codes.items() if is_stationary or not stationary_only]
        if not (names or codes):
            return np.zeros(len(table), bool)
        animal_codes = map_categories(table["animal"].astype("category"), normalize_tag_code)
        tag_codes = map_categories(table["tag"].astype("category"), normalize_tag_code)
        matches_name = (match_names(table["animal"], names) >= 0) | (match_names(animal_codes, codes) >= 0)
        matches_tag = match_names(tag_codes, codes, match_serials=True) >= 0
        return matches_name | (animal_codes.isna().to_numpy() & matches_tag)


def find_equipment(
    metadata: pd.DataFrame,
    animals: pd.DataFrame,
    detections: pd.DataFrame,
    range_test_tags: Iterable[str],
    selected_animals: Collection[str],
) -> Equipment:
    """Identify equipment from the names and metadata of the tags.

    Args:
        metadata: The input files' metadata in long format: animal, tag, receiver, column and value.
        animals: The records of `inputs.animals`.
        detections: The records of `inputs.detections`.
        range_test_tags: The codes in `range_test.tags`.
        selected_animals: The names in `select.animals`, which are never equipment.

    Returns:
        The names and codes of the equipment.
    """
    columns = metadata["column"].map(normalize_header).astype("str")
    values = metadata["value"].str.strip().str.casefold()
    marker_masks = [
        columns.str.fullmatch(column_pattern) & values.str.fullmatch(value_pattern)
        for column_pattern, value_pattern in _EQUIPMENT_PATTERNS_BY_COLUMN.items()
    ]
    markers = metadata.assign(value=values)[np.any(marker_masks, axis=0)]
    receiver_tags = _find_receiver_tags(metadata, markers)

    names = {}
    codes = {code: True for code, _ in receiver_tags}
    for name in {*animals["animal"].cat.categories, *detections["animal"].cat.categories}:
        if re.fullmatch(_EQUIPMENT_NAME_PATTERN, name.casefold()):
            names[name] = not _MOBILE_EQUIPMENT_PATTERN.search(name.casefold())
    for name, code, value in zip(markers["animal"], markers["tag"], markers["value"], strict=True):
        if pd.notna(name):
            names[name] = not _MOBILE_EQUIPMENT_PATTERN.search(value)
        elif pd.notna(code):
            codes[normalize_tag_code(code)] = not _MOBILE_EQUIPMENT_PATTERN.search(value)
    names = {name: is_stationary for name, is_stationary in names.items() if name not in selected_animals}

    tagged = animals[["animal", "tag"]].dropna(subset="tag").astype("str")
    is_equipment = tagged["animal"].isin(names)
    codes |= {normalize_tag_code(code): names[name] for name, code in tagged[is_equipment].itertuples(index=False)}
    # The range test has a separate table of these tags' positions, so they are not sentinels.
    codes |= dict.fromkeys(map(normalize_tag_code, range_test_tags), False)
    animal_codes = set(map(normalize_tag_code, [*tagged["tag"][~is_equipment], *selected_animals]))
    codes = {code: is_stationary for code, is_stationary in codes.items() if code not in animal_codes}
    return Equipment(names, codes, receiver_tags)


def _find_receiver_tags(metadata: pd.DataFrame, markers: pd.DataFrame) -> set[tuple[str, str]]:
    """Return (code, receiver) for each built-in transmitter, from the receivers table and from self-detections."""
    listed = metadata[(metadata["column"] == RECEIVER_TAG_COLUMN) & metadata["value"].str.contains(r"\d\d")]
    listed = listed.assign(value=listed["value"].str.split(CODE_SEPARATOR_PATTERN, regex=True)).explode("value")
    self_detections = markers[markers["value"].str.endswith("_self")].dropna(subset="tag")
    pairs = [
        *zip(listed["value"], listed["receiver"], strict=True),
        *zip(self_detections["tag"], self_detections["receiver"], strict=True),
    ]
    return {(normalize_tag_code(code), receiver) for code, receiver in pairs}


def extract_sentinel_detections(detections: pd.DataFrame, equipment: Equipment) -> pd.DataFrame:
    """Return time, receiver, station and tag for the detections of stationary equipment.

    A receiver's record of its built-in transmitter is excluded, since that signal did not cross the water.
    """
    is_sentinel = equipment.match_records(detections, stationary_only=True)
    sentinels = detections.loc[is_sentinel, ["time", "receiver", "station", "animal", "tag"]]
    if len(sentinels):
        for code, receiver in equipment.receiver_tags:
            rows = np.flatnonzero(match_names(sentinels["receiver"], [str(receiver)], match_serials=True) >= 0)
            if len(rows):
                codes = map_categories(sentinels["tag"].iloc[rows], normalize_tag_code)
                is_self_detection = match_names(codes, [code], match_serials=True) >= 0
                sentinels = sentinels.drop(sentinels.index[rows[is_self_detection]])
    names = sentinels.pop("animal").astype("str")
    return sentinels.assign(tag=sentinels["tag"].astype("str").fillna(names))


def unify_code_spellings(tags: pd.Series, listed_tags: pd.Series, log: ValidationLog) -> pd.Series:
    """Give each code in `tags` its spelling in `listed_tags` (the animals table), or else its first spelling."""
    listed_spellings = {normalize_tag_code(code): code for code in sorted(listed_tags.dropna().unique(), reverse=True)}
    listed_codes = set(listed_tags.dropna())
    first_spellings: dict[str, str] = {}

    def choose_spelling(code: str) -> str:
        # A bare number may be a decimal code that only looks like a JSATS one.
        if code in listed_codes or code.isdigit():
            return code
        normalized = normalize_tag_code(code)
        return listed_spellings.get(normalized) or first_spellings.setdefault(normalized, code)

    spellings = {code: choose_spelling(code) for code in tags.cat.categories}
    for code, spelling in spellings.items():
        if code != spelling and spelling not in listed_codes:
            message = f"{code} is the same code, as another make of receiver writes it."
            log.add_note(NoteKind.MERGED_TAG_CODES, spelling, message)
    if all(code == spelling for code, spelling in spellings.items()):
        return tags
    return map_categories(tags, spellings.__getitem__)


def merge_codes_by_serial(
    tags: pd.Series, metadata: pd.DataFrame, listed_tags: pd.Series, log: ValidationLog
) -> pd.Series:
    """Replace the codes in `tags` that share a serial number with one primary code.

    The primary code is the first that `listed_tags` (the animals table) has, else the serial number if it has that,
    else the first code.
    """
    is_serial = (metadata["column"] == TAG_SERIAL_COLUMN) & metadata["value"].str.contains(SERIAL_NUMBER_PATTERN)
    serials = metadata[is_serial].dropna(subset="tag")
    spellings = {normalize_tag_code(code): code for code in tags.cat.categories}
    codes_by_serial = defaultdict(set)
    for code, serial in zip(serials["tag"], serials["value"], strict=True):
        if normalize_tag_code(code) in spellings:
            codes_by_serial[serial.removesuffix(".0")].add(spellings[normalize_tag_code(code)])
    listed_values = set(listed_tags.dropna())
    matches = match_names(pd.Series(spellings.values()), listed_tags.dropna().unique(), match_serials=True)
    listed_codes = {code for code, match in zip(spellings.values(), matches, strict=True) if match >= 0}
    replacements: dict[str, str] = {}
    for serial, codes in sorted(codes_by_serial.items()):
        primary = min(codes & listed_codes, default=serial if serial in listed_values else min(codes))
        secondaries = sorted(codes - listed_codes - {primary})
        if secondaries and len(codes) <= _MAX_CODES_PER_TAG:
            replacements |= dict.fromkeys(secondaries, primary)
            message = f"{' and '.join(secondaries)} came from the same tag, serial number {serial}."
            log.add_note(NoteKind.MERGED_TAG_CODES, primary, message)
    return map_categories(tags, lambda code: replacements.get(code, code)) if replacements else tags


def resolve_tag_carriers(
    detections: pd.DataFrame, listed_tags: pd.Series
) -> tuple[pd.Series, dict[DropReason, np.ndarray]]:
    """Attribute each detection to the animal that carried its tag then, according to the other detections.

    Networks repeat a detection for each tag or animal that has ever had its code, or omit the animal.

    Args:
        detections: The records of `inputs.detections`.
        listed_tags: The codes in the animals table. That table supplies their missing animals later.

    Returns:
        The `animal` column with missing names filled in, and by drop reason a mask of the detections that do not
        belong to their animal.
    """
    animals = detections["animal"]
    tags = detections["tag"]
    if not (len(animals.cat.categories) and len(tags.cat.categories)):
        return animals, {}
    groups = detections.groupby(["tag", "animal"], observed=True, dropna=False)
    periods = groups["time"].agg(["min", "max"]).reset_index()
    periods = periods[periods["tag"].notna() & periods.duplicated("tag", keep=False)].dropna(subset="animal")
    ambiguous = detections.loc[tags.isin(periods["tag"]), ["time", "tag", "animal", "receiver", "station", "file"]]
    if not len(ambiguous):
        return animals, {}
    periods = periods.sort_values(["min", "max"]).rename(columns={"animal": "carrier"})
    ambiguous = ambiguous.reset_index(names="row").sort_values("time", kind="stable")
    ambiguous = pd.merge_asof(ambiguous, periods, left_on="time", right_on="min", by="tag")
    first_carriers = periods.drop_duplicates("tag").set_index("tag")["carrier"].reindex(ambiguous["tag"]).array
    carriers = ambiguous["carrier"].fillna(pd.Series(first_carriers))

    is_unnamed = ambiguous["animal"].isna() & ~ambiguous["tag"].isin(listed_tags)
    file_names_animals = ambiguous["file"].isin(detections["file"][animals.notna()].unique())
    is_unassigned = is_unnamed & file_names_animals & ~(ambiguous["time"] <= ambiguous["max"])
    transmission_keys = [ambiguous[column] for column in ("tag", "time", "receiver", "station")]
    names_carrier = ambiguous["animal"] == carriers
    has_carrier_copy = names_carrier.groupby(transmission_keys, observed=True, dropna=False).transform("any")
    is_duplicate = ambiguous["animal"].notna() & ~names_carrier & has_carrier_copy

    animals = animals.copy()
    animals.loc[ambiguous["row"][is_unnamed]] = carriers[is_unnamed].array
    return animals, {
        DropReason.TAG_UNASSIGNED_IN_FILE: detections.index.isin(ambiguous["row"][is_unassigned]),
        DropReason.DUPLICATE_OF_NEXT_ANIMAL: detections.index.isin(ambiguous["row"][is_duplicate]),
    }
