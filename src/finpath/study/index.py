"""The file names of a stored study, and its index. The Snakefile imports this, so it uses only the standard library."""

from collections import Counter
from collections.abc import Iterable
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import Any

from finpath.errors import InputError
from finpath.files import make_directory_name, read_json

FORMAT_VERSION = 1

INDEX = "index.json"
GRID = "grid.npz"
DEPLOYMENTS = "deployments.parquet"
SENTINELS = "sentinels.parquet"
ZONES = "zones.json"
HABITAT = "habitat.npz"
DROPPED = "dropped.parquet"
FILES = "files.parquet"
NOTES = "notes.parquet"
METADATA = "metadata.parquet"
SHORE = "shore.wkb"
SITE_FILES = (GRID, DEPLOYMENTS, SENTINELS)

# Each animal's files are in `animals/<slug>/`.
ANIMALS = "animals"
ANIMAL = "animal.json"
DETECTIONS = "detections.parquet"
DEPTHS = "depths.parquet"
STATES = "states.parquet"
FIXES = "fixes.parquet"
SENSORS = "sensors.parquet"
EXCLUDED_DEPTHS = "left_out.parquet"
ANIMAL_FILES = (ANIMAL, DETECTIONS, DEPTHS, STATES, FIXES)
"""The inputs of position estimation. Every animal has all of them, except that older results lack `FIXES`."""
DIVING_FILES = (ANIMAL, DEPTHS, SENSORS, EXCLUDED_DEPTHS)
"""The inputs of behaviour classification. Results of version 0.1.0 lack the last two."""


@dataclass(frozen=True)
class AnimalEntry:
    """The summary of one animal in the index. The field names are the keys of index.json.

    Attributes:
        name: The animal's name.
        folder: Its slug, which is the name of its directory.
        detections: The number of detections.
        depths: The number of depth readings.
        depths_from_detections: Whether the depths were transmitted with detections.
        first: The time of its first detection or depth, in ISO 8601 UTC.
        last: The time of its last detection or depth, in ISO 8601 UTC.
        steps: The length of its timeline.
        detection_steps: The number of steps that algorithms with detections map. Gaps over `max_gap` are excluded.
        depth_steps: The number of steps that DC and DCPF map.
        location: `lat` and `lon`, in degrees.
        heard_steps: The number of distinct steps with a detection.
        monitored_steps: The number of steps for which the tag was monitored.
        fixes: The number of fixes.
        solver_rows: The approximate number of solver steps in the default model, which aggregates time steps in gaps
            between detections.
        monitored_from: The start of monitoring, in ISO 8601 UTC.
        monitored_until: The end of monitoring, in ISO 8601 UTC.
        monitoring_ends_by: As in `Animal`.
    """

    name: str
    folder: str
    detections: int
    depths: int
    depths_from_detections: bool
    first: str | None
    last: str | None
    steps: int
    detection_steps: int
    depth_steps: int
    location: dict[str, float] | None
    heard_steps: int = 0
    monitored_steps: int = 0
    fixes: int = 0
    solver_rows: int = 0
    monitored_from: str | None = None
    monitored_until: str | None = None
    monitoring_ends_by: str = "last record"


@dataclass(frozen=True)
class StudyIndex:
    """The summary of a study from which its jobs are planned. The field names are the keys of index.json.

    Attributes:
        format_version: The version of the storage format.
        has_site: Whether the study has a grid.
        has_bathymetry: Whether the grid has depths.
        has_zones: Whether the study has zones.
        has_habitat: Whether the study has habitat classes.
        shape: The grid's numbers of rows and columns.
        cell_size: The grid's cell size in metres.
        water_cells: The number of water cells.
        time_step: The time step in seconds.
        max_gap: The `max_gap` setting in seconds.
        records: For each input, the counts `read`, `used` and `dropped`.
        animals: An entry for each animal.
    """

    format_version: int
    has_site: bool
    has_bathymetry: bool
    has_zones: bool
    has_habitat: bool
    shape: list[int] | None
    cell_size: float | None
    water_cells: int
    time_step: float
    max_gap: float
    records: dict[str, dict[str, int]]
    animals: list[AnimalEntry]

    def to_dict(self) -> dict[str, Any]:
        """Return the contents of index.json."""
        return asdict(self)


def read_index(study_directory: Path) -> StudyIndex:
    """Read the index of the study in `study_directory`.

    Raises:
        InputError: If the study has a different format version.
    """
    stored = read_json(study_directory / INDEX)
    if stored.get("format_version") != FORMAT_VERSION:
        raise InputError(
            f"{study_directory} was written by another version of finpath (format_version "
            f"{stored.get('format_version')}, expected {FORMAT_VERSION}). Delete that directory and run again."
        )
    return StudyIndex(**{**stored, "animals": [_parse_entry(entry) for entry in stored["animals"]]})


def _parse_entry(stored: dict[str, Any]) -> AnimalEntry:
    """Build an entry from JSON, with estimates for the fields that older results lack."""
    # Older results were monitored from the first record to the last, and give only a bound on the detected steps.
    defaults = {
        "heard_steps": min(stored["detections"], stored["detection_steps"]),
        "monitored_steps": stored["steps"],
        "solver_rows": stored["detection_steps"] // 2,
        "monitored_from": stored["first"],
        "monitored_until": stored["last"],
    }
    return AnimalEntry(**defaults | stored)


def build_animal_slugs(names: Iterable[str]) -> dict[str, str]:
    """Return a directory name for each animal name. All are distinct, even on a case-insensitive file system."""
    names = list(names)
    counts = Counter(name.casefold() for name in names)
    return {name: make_directory_name(name, has_case_collision=counts[name.casefold()] > 1) for name in names}


def get_animal_directory(study_directory: Path, name: str) -> Path:
    """Return the directory of the animal `name` in `study_directory`, without reading the index."""
    disambiguated = study_directory / ANIMALS / make_directory_name(name, has_case_collision=True)
    return disambiguated if disambiguated.is_dir() else study_directory / ANIMALS / make_directory_name(name)
