"""Naming of the animals of depth and state files that have no animal column, where the file name is not enough."""

import re
from collections import defaultdict
from pathlib import PurePath

from finpath.errors import InputError
from finpath.io.reasons import NoteKind
from finpath.io.tables.raw_table import RawTable

_BATCH_NAME = re.compile(
    r"((downloads?|part|batch|year|season|trip|raw|backup|copy|old|new|spring|summer|autumn|fall|winter)[-_ ]?\d{0,2}"
    r"|(19|20)\d\d([-_.]?\d\d){0,2}|[-_ ])+",
    re.IGNORECASE,
)
"""The name of a period or a download, such as `2021-05` or `download_2`. It does not identify an animal."""

_SERIAL_NUMBER = re.compile(r"\d{3}")
_MAX_LISTED_FILES = 3


def check_series_are_distinguishable(tables: list[RawTable]) -> None:
    """Raise `InputError` if several of `tables`, such as a workbook's sheets, have one directory and stem."""
    unnamed_tables = [table for table in tables if _is_named_by_stem(table)]
    if len({(table.directory, table.stem) for table in unnamed_tables}) < len(unnamed_tables):
        labels = ", ".join(table.label for table in unnamed_tables[:_MAX_LISTED_FILES])
        raise InputError(
            f"{labels}: nothing says whose record each is. Add an animal column, or list each with `sheet` and `animal`"
        )


def name_series_by_directory(tables: list[RawTable]) -> None:
    """Rename the animals of files such as `A101/dst.csv` and `A202/dst.csv` after their directories, in place.

    A stem that occurs in several directories still names one animal if it looks like a serial number, or if the
    directories differ only by a period or a download. Either decision is noted.
    """
    unnamed_tables = [table for table in tables if _is_named_by_stem(table)]
    directories_by_stem = defaultdict(set)
    for table in unnamed_tables:
        directories_by_stem[table.stem].add(table.directory)
    shared_stems = {stem for stem, directories in directories_by_stem.items() if len(directories) > 1}
    generic_stems = {stem for stem in shared_stems if _BATCH_NAME.fullmatch(stem) or not _SERIAL_NUMBER.search(stem)}
    names = _name_directories({directory for stem in generic_stems for directory in directories_by_stem[stem]})
    for table in unnamed_tables:
        if name := names.get(table.directory):
            table.sole_animal = name
            table.set_constant("animal", name)
            message = f"Its animal is named {name} after its directory, since files in other directories share a name"
        elif table.stem in shared_stems:
            message = f"It and the files of that name in other directories are taken as one animal, {table.stem}"
        else:
            continue
        table.add_note(NoteKind.NAMES, f"{message}. To change that, give each file's `animal`")


def _is_named_by_stem(table: RawTable) -> bool:
    return table.sole_animal == table.stem and not table.source.animal


def _name_directories(directories: set[PurePath]) -> dict[PurePath, str]:
    """Name each directory by the path components that not all share. The name is empty if there are none."""
    if not directories:
        return {}
    parts_by_directory = {directory: directory.parts for directory in directories}
    shared_parts = set.intersection(*map(set, parts_by_directory.values()))
    distinct_parts = {
        directory: [part.removesuffix(".zip") for part in parts if part not in shared_parts]
        for directory, parts in parts_by_directory.items()
    }
    # One tag's number may look like a year, so such components are removed only if every directory has one.
    has_batch_level = all(any(map(_BATCH_NAME.fullmatch, parts)) for parts in distinct_parts.values() if parts)
    return {
        directory: "_".join(part for part in parts if not (has_batch_level and _BATCH_NAME.fullmatch(part)))
        for directory, parts in distinct_parts.items()
    }
