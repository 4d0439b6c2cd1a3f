"""Normalisation of the identifiers of animals, tags, receivers and stations.

Identifiers are opaque text. Only formatting added by a spreadsheet or a manufacturer is removed, so that tables can be
joined by equality.
"""

import re
import unicodedata
from collections import defaultdict
from collections.abc import Callable, Iterable
from decimal import Decimal
from typing import NamedTuple

import numpy as np
import pandas as pd

from finpath.io.formats.declaration import IDENTIFIER_FIELDS
from finpath.io.reasons import NoteKind
from finpath.io.tables.metadata_columns import SERIAL_NUMBER_PATTERN, TAG_SERIAL_FIELD
from finpath.io.tables.raw_table import RawTable
from finpath.io.tag_codes import normalize_tag_code

CODE_SEPARATOR_PATTERN = r"\s*[|,;]\s*"
"""The separator between several tag codes in one cell."""
_RECEIVER_MODEL_AND_SERIAL = re.compile(
    r"(?P<model>VR2(?:W|AR|Tx|C)?|VR[34](?:-?UWM)?|VR100|VRXM|VMT|HR[23]|TBR ?\d{3}[A-Z]?|TBLive"
    r"|NexTrak(?:[- ]?[A-Z]+\d?)?)"
    # In `VR3-180_1`, 180 is the serial number: a frequency precedes at least three digits.
    r"(?:-X)?(?:-0?(?P<frequency>69|180|307)k?(?=[-_ ]\d{3}))?[-_ ]0*(?P<serial>\d+)",
    re.IGNORECASE,
)
_SCIENTIFIC_NOTATION = re.compile(r"\d\.\d+e\+\d\d", re.IGNORECASE)
_SPREADSHEET_ERROR_PATTERN = r"#(div/0|value|ref|num|null|spill)!|#name\?|#{4,}"
_FULL_WIDTH_TO_ASCII = {code_point: code_point - 0xFEE0 for code_point in range(0xFF01, 0xFF5F)}


class NameMapping(NamedTuple):
    """The normalised form of each name, and the groups of names that stay unchanged because they would collide."""

    normalized: dict[str, str]
    collisions: list[list[str]]


def map_categories(column: pd.Series, rename: Callable[[str], str | None]) -> pd.Series:
    """Rename the categories of a column, allowing them to merge or become missing.

    Args:
        column: A categorical series of text.
        rename: Returns the new name of a category, or None to make its values missing.

    Returns:
        A categorical series with the same index, and with sorted categories.
    """
    # The trailing None gives missing values, whose code is -1, the new code -1.
    new_names = pd.Series([*map(rename, column.cat.categories.tolist()), None], dtype="str")
    new_codes, categories = pd.factorize(new_names, sort=True)
    new_codes = new_codes.astype(np.result_type(np.min_scalar_type(-len(new_codes)), np.int8))
    return pd.Series(pd.Categorical.from_codes(new_codes[column.cat.codes.to_numpy()], categories), index=column.index)


def convert_identifiers(table: RawTable) -> None:
    """Validate and normalise every identifier column. Empty cells become missing."""
    for field in IDENTIFIER_FIELDS:
        if field in table:
            _reject_corrupt_identifiers(table, field)
            _normalize_identifiers(table, field)


def _reject_corrupt_identifiers(table: RawTable, field: str) -> None:
    is_undecodable = table.match_rows(field, "(?s).*\ufffd.*")
    table.reject_rows(
        is_undecodable, field, "is not in the same encoding as the start of the file. Save the file as UTF-8"
    )
    is_rounded = table.map_values(field, _has_lost_digits, bool)
    table.reject_rows(is_rounded, field, "was rounded by a spreadsheet. Format the column as text and enter it again")
    is_formula_error = table.match_rows(field, _SPREADSHEET_ERROR_PATTERN)
    table.reject_rows(is_formula_error, field, "is a spreadsheet's error. Correct the formula")


def _normalize_identifiers(table: RawTable, field: str) -> None:
    format = table.format
    # Networks' tables come from R, which writes NA for a missing value. In a generic table, NA may be a name.
    missing_texts = ("", "#N/A") if format.is_generic and field != "tag" else ("", "#N/A", "NA")

    def clean_text(text: str) -> str | None:
        text = " ".join(unicodedata.normalize("NFC", text).translate(_FULL_WIDTH_TO_ASCII).split())
        if text in missing_texts:
            return None
        if field in format.strip_patterns:
            text = re.sub(format.strip_patterns[field], "", text)
        return text or None

    column = map_categories(table.cells[field], clean_text)
    holds_serial_numbers = field != "station" and not format.is_generic
    unformat = _unformat_serial_number if holds_serial_numbers else _unformat_integer
    mapping = _normalize_without_collisions(column.cat.categories, unformat)
    case_collisions = _normalize_without_collisions(column.cat.categories, str.casefold).collisions
    for names in mapping.collisions + case_collisions:
        message = f"{' and '.join(names)} are taken as different values of {table.get_header(field)}"
        table.add_note(NoteKind.NAMES, message)
    table.cells[field] = map_categories(column, mapping.normalized.__getitem__)


def _has_lost_digits(text: str) -> bool:
    """Return whether `text` is scientific notation with fewer digits than the integer that it stands for."""
    return bool(_SCIENTIFIC_NOTATION.fullmatch(text)) and int(Decimal(text).as_tuple().exponent) > 0


def _unformat_integer(text: str) -> str:
    """Undo a spreadsheet's formatting of an integer, as in 30.0, 1.09924E+05 and 109,924."""
    if _SCIENTIFIC_NOTATION.fullmatch(text) and Decimal(text) == int(Decimal(text)):
        return str(int(Decimal(text)))
    match = re.fullmatch(r"(\d+|[1-9]\d{0,2}(?:[, ]\d{3})+)(?:\.0+|,00?)?", text)
    return re.sub("[, ]", "", match[1]) if match else text


def _unformat_serial_number(text: str) -> str:
    """Undo a spreadsheet's formatting of a serial number, in which a point can only be a thousands separator."""
    if re.fullmatch(r"[1-9]\d{0,2}(\.\d{3})+", text):
        return text.replace(".", "")
    return _unformat_integer(text)


def _normalize_without_collisions(names: Iterable[str], normalize: Callable[[str], str]) -> NameMapping:
    groups = defaultdict(list)
    for name in names:
        groups[normalize(name)].append(name)
    normalized = {name: key if len(group) == 1 else name for key, group in groups.items() for name in group}
    return NameMapping(normalized, [group for group in groups.values() if len(group) > 1])


def strip_receiver_models(receivers: Iterable[str]) -> NameMapping:
    """Map receiver names such as `VR2W-109924` to serial numbers, except where two models share a serial number."""
    serial_by_name = {}
    models_by_serial = defaultdict(set)
    frequencies_by_serial: dict[str, set[str]] = defaultdict(set)
    for name in receivers:
        if match := _RECEIVER_MODEL_AND_SERIAL.fullmatch(name):
            serial_by_name[name] = match["serial"]
            models_by_serial[match["serial"]].add(match["model"].upper())
            frequencies_by_serial[match["serial"]].update(filter(None, [match["frequency"]]))
        else:
            serial_by_name[name] = name
    collisions = [
        [name for name in serial_by_name if serial_by_name[name] == serial]
        for serial, models in models_by_serial.items()
        if len(models) > 1 or len(frequencies_by_serial[serial]) > 1
    ]
    return NameMapping(serial_by_name | {name: name for names in collisions for name in names}, collisions)


def explode_tag_codes(table: RawTable) -> None:
    """Give each tag code its own row, where an animal's row lists several."""
    code_lists = _split_codes(table.cells["tag"])
    if "other_tag" in table:
        code_lists = code_lists.combine(_split_codes(table.cells.pop("other_tag")), _merge_code_lists)
    if "slope" in table:
        table.cells["has_several_codes"] = code_lists.map(len) > 1
    table.cells = table.cells.assign(tag=code_lists).explode("tag", ignore_index=True)
    table.cells["tag"] = table.cells["tag"].astype("str").replace("", None).astype("category")
    if "code_space" in table:  # actel lists one code space for each code, or one for all.
        code_space_lists = table.cells["code_space"].astype("str").str.split(CODE_SEPARATOR_PATTERN, regex=True)
        code_indices = table.cells.groupby("line").cumcount()
        code_spaces = [
            candidates[min(index, len(candidates) - 1)] if isinstance(candidates, list) else None
            for candidates, index in zip(code_space_lists, code_indices, strict=True)
        ]
        table.cells["code_space"] = pd.Series(code_spaces, dtype="str").astype("category")


def _split_codes(column: pd.Series) -> pd.Series:
    return column.astype("str").fillna("").str.split(CODE_SEPARATOR_PATTERN, regex=True)


def _merge_code_lists(codes: list[str], alternative_codes: list[str]) -> list[str]:
    """Append the alternative codes that are new. A row without any code keeps one empty code."""
    excluded_keys = {"", "na", *map(normalize_tag_code, codes)}
    merged = [code for code in codes if code]
    merged += [code for code in alternative_codes if normalize_tag_code(code) not in excluded_keys]
    return merged or [""]


def name_animals_by_tag(table: RawTable) -> None:
    """Name each unnamed animal after its first tag code. A later animal with the same code gets a suffix: `501_2`.

    Rows belong to one animal if they come from one line, or have the same tag serial number and release time.
    """
    cells = table.cells.reindex(columns=["line", "animal", "tag", "signal", "device", "release_time"])
    if TAG_SERIAL_FIELD in table and "device" not in table:
        is_real_serial = table.match_rows(TAG_SERIAL_FIELD, f".*{SERIAL_NUMBER_PATTERN}.*")
        cells["device"] = table.cells[TAG_SERIAL_FIELD].where(is_real_serial)
    unnamed = cells[cells["animal"].isna() & cells["tag"].notna()].astype({"release_time": "datetime64[ns]"})
    if not len(unnamed):
        return
    codes_on_line = unnamed.groupby("line")["tag"].transform(lambda tags: "|".join(tags.astype("str")))
    unnamed = unnamed.assign(device=unnamed["device"].astype("str").fillna(codes_on_line.astype("str")))
    unnamed = unnamed.sort_values("release_time", kind="stable")
    animal_indices = unnamed.groupby(["device", "release_time"], dropna=False, sort=False).ngroup()
    first_codes = unnamed["signal"].astype("str").fillna(unnamed["tag"].astype("str")).groupby(animal_indices).first()
    occurrence = first_codes.groupby(first_codes).cumcount() + 1
    names = first_codes.where(occurrence == 1, first_codes + "_" + occurrence.astype("str"))
    animals = cells["animal"].astype("str").fillna(animal_indices.map(names))
    table.cells["animal"] = animals.astype("str").astype("category")


def join_station_prefix(table: RawTable) -> None:
    """Join GLATOS's array and station number: AAA and 1 become AAA-001."""
    prefixes = table.cells.pop("station_prefix").astype("str")
    station_numbers = table.cells["station"].astype("str")
    table.cells["station"] = (prefixes + "-" + station_numbers.str.zfill(3)).astype("category")


def join_code_space(table: RawTable) -> None:
    """Join the code space and the signal: A69-9001 and 32054 become A69-9001-32054."""
    code_spaces = table.cells.pop("code_space").array
    signals = table.cells["tag"].array
    # Each pair of categories is encoded as one integer, so that text is built once for each distinct pair.
    # Codes are shifted by 1, so that index 0 stands for a missing value.
    code_space_names = ["", *code_spaces.categories]
    signal_names = ["", *signals.categories]
    radix = len(signal_names)
    row_codes, pair_ids = pd.factorize((code_spaces.codes.astype(np.int64) + 1) * radix + signals.codes + 1)
    full_codes = {
        str(pair_id): _build_full_code(code_space_names[pair_id // radix], signal_names[pair_id % radix])
        for pair_id in pair_ids
    }
    pairs = pd.Series(pd.Categorical.from_codes(row_codes, list(full_codes)))
    table.cells["tag"] = map_categories(pairs, full_codes.__getitem__)


def _build_full_code(code_space: str, signal: str) -> str | None:
    if re.fullmatch(rf"\w+-\d+-{re.escape(signal)}", code_space):  # The code space column holds the full code.
        return code_space
    if code_space and signal and not signal.startswith(f"{code_space}-"):
        return f"{code_space}-{signal}"
    return signal or None
