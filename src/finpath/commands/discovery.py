"""Assigning each file in a directory of downloads to an input of the config."""

import re
from collections import defaultdict
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, NamedTuple

from finpath.commands.column_guesses import KnownIdentifiers, guess_columns
from finpath.commands.config_edits import is_config_file
from finpath.config.inputs import Inputs, Source
from finpath.errors import InputError
from finpath.grid.spatial_inputs import open_bathymetry
from finpath.io.formats.declaration import Format
from finpath.io.sources import WILDLIFE_COMPUTERS_TABLE, expand_source, list_data_files
from finpath.io.spatial.raster_formats import is_raster
from finpath.io.spatial.vector_layers import is_vector
from finpath.io.tables.documents import UnrecognisedTableError
from finpath.io.tables.parser import detect_formats
from finpath.io.tables.records import RECORD_COLUMNS, read_records
from finpath.results.schema import STUDY_DIRECTORY
from finpath.study.index import INDEX

_SIDECAR_SUFFIXES = (".shx", ".dbf", ".prj", ".cpg", ".sbn", ".sbx", ".qix", ".qmd", ".xml", ".tfw", ".ovr")
HABITAT_NAME_PATTERN = r"habitat|substrat|sediment|biotope"
_FIXES_NAME_PATTERN = r"fix|recap|pop.?up|sighting|argos|gps"


class InputEntry(NamedTuple):
    """One file in the `inputs` block of a generated config.

    Attributes:
        path: The file's absolute path.
        options: The other fields of its `Source`.
        comment: Why the file was assigned to this input.
        is_user_entry: Whether the entry is carried over from a config that the user edited.
        is_guess: Whether the input and the `columns` option are guesses.
    """

    path: Path
    options: dict[str, Any]
    comment: str
    is_user_entry: bool = False
    is_guess: bool = False

    def to_dict(self) -> dict[str, Any]:
        """Return the fields of the entry's `Source`."""
        return {"path": self.path, **self.options}


class UnusedFile(NamedTuple):
    """A file that was not assigned to any input, and the reason."""

    path: Path
    reason: str


@dataclass
class DiscoveredFiles:
    """The classification of the files in a directory.

    Attributes:
        inputs: The entries of each input, by its key in the `inputs` block.
        unused: The files that are not assigned to any input.
        vector_files: The files that are left for `vector_layers.assign_vector_layers`.
    """

    inputs: dict[str, list[InputEntry]] = field(default_factory=lambda: defaultdict(list))
    unused: list[UnusedFile] = field(default_factory=list)
    vector_files: list[Path] = field(default_factory=list)

    def add_input(self, kind: str, path: Path, comment: str, **options: Any) -> None:
        """Assign `path` to the input `kind`, with the `Source` fields in `options`."""
        self.inputs[kind].append(InputEntry(path, options, comment))

    def add_bathymetry(self, path: Path, comment: str) -> None:
        """Assign `path` to `bathymetry`, unless that input already has a file."""
        if self.inputs["bathymetry"]:
            self.add_unused(path, "a second bathymetry, and a study can have only one")
        else:
            self.add_input("bathymetry", path, comment)

    def add_unused(self, path: Path, reason: str) -> None:
        """Record that `path` is not assigned to any input."""
        self.unused.append(UnusedFile(path, reason))

    def add_unreadable(self, path: Path, error: InputError) -> None:
        """Record that `path` is unused, with the first sentence of `error` as the reason."""
        message = error.problems[0].removeprefix(str(path)).lstrip(",: ")
        self.add_unused(path, re.split(r"(?<=[a-z)])\. ", message)[0])


def discover_inputs(directory: Path, user_inputs: Inputs) -> DiscoveredFiles:
    """Assign the tables and rasters under `directory` to inputs, by their content.

    Args:
        directory: The absolute path to search. Generated configs, sidecar files and earlier results are ignored.
        user_inputs: The inputs of a config that the user edited. Those whose files exist keep their assignment.

    Returns:
        The classification, in which vector files are not yet assigned.
    """
    discovered = DiscoveredFiles()
    user_paths: set[Path] = set()
    for kind, sources in user_inputs:
        for source in sources:
            if paths := expand_source(source):
                options = source.model_dump(mode="json", exclude_none=True, exclude={"path"})
                entry = InputEntry(source.path.resolve(), options, "kept from your config", is_user_entry=True)
                discovered.inputs[kind].append(entry)
                user_paths.update(path.resolve() for path in paths)

    results_directories = [path.parents[1] for path in directory.rglob(f"{STUDY_DIRECTORY}/{INDEX}")]
    table_formats = {}
    unrecognised_paths = []
    for path in list_data_files(directory):
        is_generated = is_config_file(path) or any(results in path.parents for results in results_directories)
        if is_generated or path.suffix.lower() in _SIDECAR_SUFFIXES or path.resolve() in user_paths:
            continue
        try:
            if is_raster(path):
                _assign_raster(path, discovered)
            elif is_vector(path):
                discovered.vector_files.append(path)
            else:
                table_formats[path] = detect_formats(path)
        except InputError as error:
            discovered.add_unreadable(path, error)
            if isinstance(error, UnrecognisedTableError):
                unrecognised_paths.append(path)

    for path, formats in table_formats.items():
        _assign_table(path, formats, discovered)
    _assign_guessed_tables(unrecognised_paths, table_formats, discovered)
    _remove_duplicate_deployment_tables(discovered)
    if not discovered.inputs["animals"]:
        _assign_embedded_releases(table_formats, discovered)
    _assign_auxiliary_tables(table_formats, discovered)
    return discovered


def _assign_raster(path: Path, discovered: DiscoveredFiles) -> None:
    if re.search(HABITAT_NAME_PATTERN, path.name, re.IGNORECASE):
        discovered.add_input("habitat", path, "by its name")
    else:
        discovered.add_bathymetry(path, open_bathymetry(path, Source(path=path)).format)


def _assign_table(path: Path, formats: list[Format], discovered: DiscoveredFiles) -> None:
    """Assign a file to the input of each kind of record that it contains. `formats` has one item for each table."""
    format_names = {
        table_format.kind: table_format.name for table_format in formats if table_format.kind in RECORD_COLUMNS
    }
    for kind, format_name in format_names.items():
        is_generic_positions = kind == "fixes" and format_name == "plain"
        if is_generic_positions and not re.search(_FIXES_NAME_PATTERN, path.name, re.IGNORECASE):
            discovered.add_unused(path, "positions; if they were observed, not estimated, list it under fixes")
            continue
        name_match = WILDLIFE_COMPUTERS_TABLE.fullmatch(path.name)
        options = {"animal": name_match[1]} if name_match and name_match[1] not in ("", "out") else {}
        discovered.add_input(kind, path, f"{format_name} format", **options)
    if [table_format.kind for table_format in formats] == ["bathymetry"]:
        try:
            _assign_raster(path, discovered)
        except InputError as error:
            discovered.add_unreadable(path, error)


def _assign_guessed_tables(
    unrecognised_paths: list[Path], table_formats: dict[Path, list[Format]], discovered: DiscoveredFiles
) -> None:
    """Assign the tables that match no format to inputs, with a guessed `columns` option.

    Plain animals and fixes need so few columns that other tables match them, so such files may be reassigned too.
    """
    unused_paths = {file.path for file in discovered.unused}
    weakly_matched_kinds = {
        path: formats[0].kind
        for path, formats in table_formats.items()
        if len(formats) == 1 and formats[0].is_generic and (formats[0].kind == "animals" or path in unused_paths)
    }
    known_identifiers = _read_identifiers(discovered) if unrecognised_paths else {}
    for guess in guess_columns([*unrecognised_paths, *weakly_matched_kinds], known_identifiers):
        if guess.kind == weakly_matched_kinds.get(guess.path):
            continue
        discovered.unused = [file for file in discovered.unused if file.path != guess.path]
        animals = discovered.inputs["animals"]
        animals[:] = [entry for entry in animals if entry.path != guess.path or entry.is_guess]
        options = ({"sheet": guess.sheet} if guess.sheet else {}) | {"columns": guess.columns}
        comment = "A guess from its headers and values: check it"
        discovered.inputs[guess.kind].append(InputEntry(guess.path, options, comment, is_guess=True))


def _read_identifiers(discovered: DiscoveredFiles) -> KnownIdentifiers:
    """Return the names in the assigned tables of receivers and animals, and in the first file of detections."""
    identifiers = defaultdict(set)
    for kind, max_file_count in (("receivers", None), ("animals", None), ("detections", 1)):
        sources = [Source(**entry.to_dict()) for entry in discovered.inputs[kind][:max_file_count]]
        table = read_records(kind, sources, "UTC").table
        for column in table.columns.intersection(["receiver", "station", "animal", "tag"]):
            identifiers[column].update(table[column].cat.categories)
    return identifiers


def _assign_embedded_releases(table_formats: dict[Path, list[Format]], discovered: DiscoveredFiles) -> None:
    """Assign OTN and GLATOS detection exports to `animals` too, because they record each animal's release."""
    for path, formats in table_formats.items():
        if formats[0].name in ("OTN", "GLATOS"):
            records = read_records("animals", [Source(path=path)], "UTC")
            if len(records.table) and not records.problems:
                discovered.add_input("animals", path, "the releases within the detections")


def _assign_auxiliary_tables(table_formats: dict[Path, list[Format]], discovered: DiscoveredFiles) -> None:
    """Assign each remaining table that supplements `receivers` or `animals` to that input, if the input has a file."""
    assigned_paths = {entry.path for entries in discovered.inputs.values() for entry in entries}
    for path, formats in table_formats.items():
        table_format = formats[0]
        if path in assigned_paths or not table_format.auxiliary_for:
            continue
        kinds = [
            kind
            for kind in table_format.auxiliary_for.split()
            if kind in ("receivers", "animals") and discovered.inputs[kind]
        ]
        for kind in kinds:
            discovered.add_input(kind, path, f"{table_format.name} {table_format.kind}")
        if not kinds:
            reason = f"it contains only {table_format.kind} ({table_format.name}), which a run does not need"
            discovered.add_unused(path, reason)


def _remove_duplicate_deployment_tables(discovered: DiscoveredFiles) -> None:
    """Unassign each table of receivers that mostly repeats the deployments of preferred tables.

    Networks export the same deployments in several formats, and using two would count each non-detection twice.
    """
    entries = discovered.inputs["receivers"]
    if len(entries) < 2:
        return
    candidates = []
    for entry in entries:
        table = read_records("receivers", [Source(**entry.to_dict())], "UTC").table
        # Prefer tables that identify the receivers, and then longer tables.
        rank = (table["receiver"].isna().all(), -len(table))
        candidates.append((rank, entry, table))

    accepted_deployments: set[tuple[str, Any]] = set()
    for _, entry, table in sorted(candidates, key=lambda candidate: candidate[0]):
        names = table["station"].astype(object).fillna(table["receiver"].astype(object))
        deployments = set(zip(names, table["start"].dt.date, strict=True))
        duplicate_count = len(deployments & accepted_deployments)
        if not entry.is_user_entry and duplicate_count > min(len(deployments), len(accepted_deployments)) / 2:
            entries.remove(entry)
            discovered.add_unused(entry.path, "it repeats the deployments of a table that is used")
        else:
            accepted_deployments |= deployments
