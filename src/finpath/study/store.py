"""Reading and writing of a study directory.

Jobs rerun when the files that they read change. Each part therefore has a separate file, the same study always gives
the same bytes, and a file whose contents would not change is not rewritten.
"""

import filecmp
import json
import shutil
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import replace
from datetime import timedelta
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
import pandas as pd
lazy import shapely

from finpath.config.algorithm import Algorithm
from finpath.errors import InputError, NotApplicableError
from finpath.files import format_iso_utc, read_json, write_json
from finpath.grid.grid import Grid
from finpath.grid.layers import Habitat, Zones
from finpath.study import index
from finpath.study.animal import Animal
from finpath.study.index import AnimalEntry, StudyIndex, build_animal_slugs, get_animal_directory, read_index
from finpath.study.study import COUNT_COLUMNS, FILE_COLUMNS, Site, Study
from finpath.study.timeline import Timeline, build_timeline

_GRID_ARRAY_FIELDS = {
    "water": "water",
    "links": "open_edge_mask",
    "exits": "open_boundary",
    "seabed": "seabed",
    "seabed_quantiles": "seabed_quantiles",
    "assumed": "assumed_water",
}
"""The field of `Grid` that each key of grid.npz holds."""
_GRID_GEOREFERENCE_FIELDS = ("crs", "west", "north", "cell_size")
_ANIMAL_JSON_FIELDS = (
    "name",
    "release_xy",
    "location",
    "depths_from_detections",
    "monitoring_ends_by",
    "release_time_is_date",
)
_ANIMAL_TIME_FIELDS = ("release_time", "end_time", "monitored_from", "monitored_until")
_REQUIRED_ANIMAL_TABLES = {"detections": index.DETECTIONS, "depths": index.DEPTHS, "states": index.STATES}
_OPTIONAL_ANIMAL_TABLES = {"fixes": index.FIXES, "sensors": index.SENSORS, "excluded_depths": index.EXCLUDED_DEPTHS}
"""By field of `Animal`, the files that older results may lack."""


def write_study(study: Study, study_directory: Path) -> None:
    """Write a study, and remove the files of any part or animal that it no longer has.

    The index is written last, and always: it marks the study as complete and up to date.

    Args:
        study: The study to write.
        study_directory: Its directory, which is created if necessary.
    """
    study_directory.mkdir(parents=True, exist_ok=True)
    (study_directory / index.INDEX).unlink(missing_ok=True)
    site = study.site
    _write_or_remove(site.grid if site else None, study_directory / index.GRID, _write_grid)
    _write_or_remove(site.deployments if site else None, study_directory / index.DEPLOYMENTS, _write_table)
    _write_or_remove(site.sentinels if site else None, study_directory / index.SENTINELS, _write_table)
    _write_or_remove(study.zones, study_directory / index.ZONES, _write_zones)
    _write_or_remove(study.habitat, study_directory / index.HABITAT, _write_habitat)
    _write_or_remove(study.dropped, study_directory / index.DROPPED, _write_table)
    _write_or_remove(study.files, study_directory / index.FILES, _write_table)
    _write_or_remove(study.notes, study_directory / index.NOTES, _write_table)
    _write_or_remove(study.metadata, study_directory / index.METADATA, _write_table)
    _write_or_remove(study.shore, study_directory / index.SHORE, _write_geometry)

    slugs = build_animal_slugs(study.animals)
    current_slugs = set(slugs.values())
    for path in list((study_directory / index.ANIMALS).glob(f"*/{index.ANIMAL}")):
        if path.parent.name not in current_slugs:
            shutil.rmtree(path.parent)
    for name, animal in study.animals.items():
        _write_animal(animal, study_directory / index.ANIMALS / slugs[name])
    write_json(build_index(study).to_dict(), study_directory / index.INDEX)


def build_index(study: Study) -> StudyIndex:
    """Summarise `study` as the index from which its jobs are planned."""
    grid = study.site.grid if study.site else None
    slugs = build_animal_slugs(study.animals)
    return StudyIndex(
        format_version=index.FORMAT_VERSION,
        has_site=grid is not None,
        has_bathymetry=grid is not None and grid.seabed is not None,
        has_zones=study.zones is not None,
        has_habitat=study.habitat is not None,
        shape=list(grid.shape) if grid else None,
        cell_size=grid.cell_size if grid else None,
        water_cells=int(grid.water.sum()) if grid else 0,
        time_step=study.time_step.total_seconds(),
        max_gap=study.max_gap.total_seconds(),
        records=study.counts.set_index("input").to_dict("index"),
        animals=[_build_entry(animal, slugs[name], study) for name, animal in study.animals.items()],
    )


def read_grid(study_directory: Path) -> Grid:
    """Read the grid of the study in `study_directory`, which must have one."""
    with np.load(study_directory / index.GRID) as stored:
        return Grid(
            **json.loads(stored["frame"].item()),
            **{field: stored[key] for key, field in _GRID_ARRAY_FIELDS.items() if key in stored},
        )


def read_site(study_directory: Path) -> Site | None:
    """Read the grid, deployments and sentinels, or return None for a study with only depths."""
    if not (study_directory / index.GRID).exists():
        return None
    site = Site(read_grid(study_directory), pd.read_parquet(study_directory / index.DEPLOYMENTS))
    sentinels_path = study_directory / index.SENTINELS  # older results lack it
    return replace(site, sentinels=pd.read_parquet(sentinels_path)) if sentinels_path.exists() else site


def read_zones(study_directory: Path) -> Zones | None:
    """Read the zones, or return None if the study has none."""
    path = study_directory / index.ZONES
    if not path.exists():
        return None
    stored = read_json(path)
    geometries = tuple(shapely.from_wkb(text) for text in stored["zones"].values())
    return Zones(tuple(stored["zones"]), geometries, shapely.from_wkb(stored["water"]))


def read_habitat(study_directory: Path) -> Habitat | None:
    """Read the habitat classes, or return None if the study has none."""
    path = study_directory / index.HABITAT
    if not path.exists():
        return None
    with np.load(path) as stored:
        return Habitat(stored["classes"], tuple(stored["names"].tolist()))


def read_animal(study_directory: Path, name: str) -> Animal:
    """Read one animal's records, without the index or any other animal's files.

    Args:
        study_directory: The directory that `write_study` wrote.
        name: The animal's name, not its slug.

    Returns:
        The animal. Tables that older results lack are empty.

    Raises:
        InputError: If the study has no such animal.
    """
    directory = get_animal_directory(study_directory, name)
    if not (directory / index.ANIMAL).exists():
        raise InputError(f"The study in {study_directory} has no animal called {name!r}.")
    fields = read_json(directory / index.ANIMAL)
    for field in _ANIMAL_TIME_FIELDS:
        fields[field] = np.datetime64(fields[field], "ns") if fields.get(field) else None
    for field in ("release_xy", "location"):
        if fields[field] is not None:
            fields[field] = tuple(fields[field])
    for field, file_name in _REQUIRED_ANIMAL_TABLES.items():
        fields[field] = pd.read_parquet(directory / file_name)
    for field, file_name in _OPTIONAL_ANIMAL_TABLES.items():
        if (directory / file_name).exists():
            fields[field] = pd.read_parquet(directory / file_name)
    return Animal(**fields)


def read_dropped(study_directory: Path) -> pd.DataFrame:
    """Read `Study.dropped`. The values of `animal` and `input` are missing in results of version 0.1.0."""
    dropped = pd.read_parquet(study_directory / index.DROPPED)
    return dropped.assign(**{name: pd.Series(dtype="str") for name in ("animal", "input") if name not in dropped})


def read_files(study_directory: Path) -> pd.DataFrame:
    """Read `Study.files`, the record counts by file. It is empty for results of version 0.1.0."""
    path = study_directory / index.FILES
    return pd.read_parquet(path) if path.exists() else pd.DataFrame(columns=FILE_COLUMNS)


def read_notes(study_directory: Path) -> pd.DataFrame:
    """Read `Study.notes`: kind, subject and message."""
    return pd.read_parquet(study_directory / index.NOTES)


def read_metadata(study_directory: Path) -> pd.DataFrame:
    """Read `Study.metadata`, the attributes of each animal. It is empty for results of version 0.1.0."""
    path = study_directory / index.METADATA
    return pd.read_parquet(path) if path.exists() else pd.DataFrame(columns=["animal"], dtype="str")


def read_shore(study_directory: Path) -> shapely.Geometry | None:
    """Read the outline of the water, or return None if it follows the cell edges."""
    path = study_directory / index.SHORE
    return shapely.from_wkb(path.read_bytes()) if path.exists() else None


def read_study(study_directory: Path) -> Study:
    """Read every part of the study that `write_study` wrote to `study_directory`."""
    study_index = read_index(study_directory)
    count_rows = [{"input": kind, **counts} for kind, counts in study_index.records.items()]
    return Study(
        site=read_site(study_directory),
        animals={entry.name: read_animal(study_directory, entry.name) for entry in study_index.animals},
        dropped=read_dropped(study_directory),
        notes=read_notes(study_directory),
        counts=pd.DataFrame(count_rows, columns=COUNT_COLUMNS),
        zones=read_zones(study_directory),
        habitat=read_habitat(study_directory),
        time_step=timedelta(seconds=study_index.time_step),
        max_gap=timedelta(seconds=study_index.max_gap),
        metadata=read_metadata(study_directory),
        shore=read_shore(study_directory),
        files=read_files(study_directory),
    )


def _build_entry(animal: Animal, slug: str, study: Study) -> AnimalEntry:
    times = np.concatenate([animal.detections["time"].to_numpy(), animal.depths["time"].to_numpy()])
    first_time = times.min() if len(times) else None
    last_time = times.max() if len(times) else None
    timeline = build_timeline(animal, study.time_step) if len(times) else None
    step_count = 0 if timeline is None else len(timeline)
    detected_steps = np.empty(0, int) if timeline is None else np.unique(timeline.detected_steps)
    start = first_time if animal.monitored_from is None else animal.monitored_from
    end = last_time if animal.monitored_until is None else animal.monitored_until
    monitored_step_count = 0
    if start is not None and end is not None:
        monitored_step_count = round((end - start) / np.timedelta64(study.time_step)) + 1
    # The solver aggregates the steps of a gap between detections, so its work grows sublinearly with the gap.
    gap_steps = np.diff(detected_steps, prepend=0, append=max(monitored_step_count, step_count))
    solver_step_count = round(np.minimum(gap_steps, 1.4 * gap_steps**0.75).sum())
    return AnimalEntry(
        name=animal.name,
        folder=slug,
        detections=len(animal.detections),
        depths=len(animal.depths),
        depths_from_detections=animal.depths_from_detections,
        first=_format_time(first_time),
        last=_format_time(last_time),
        steps=step_count,
        detection_steps=_count_mapped_steps(timeline, Algorithm.AC, study.max_gap),
        depth_steps=_count_mapped_steps(timeline, Algorithm.DC, study.max_gap),
        location=dict(zip(("lat", "lon"), animal.location, strict=True)) if animal.location else None,
        heard_steps=len(detected_steps),
        monitored_steps=monitored_step_count,
        fixes=len(animal.fixes),
        solver_rows=solver_step_count,
        monitored_from=_format_time(start),
        monitored_until=_format_time(end),
        monitoring_ends_by=animal.monitoring_ends_by,
    )


def _count_mapped_steps(timeline: Timeline | None, algorithm: Algorithm, max_gap: timedelta) -> int:
    if timeline is None:
        return 0
    try:
        segments = timeline.find_segments(algorithm, max_gap)
    except NotApplicableError:
        return 0
    return sum(segment.stop - segment.first for segment in segments)


def _format_time(time: np.datetime64 | None) -> str | None:
    return None if time is None else str(format_iso_utc(time))


@contextmanager
def _replace_if_changed(path: Path) -> Iterator[Path]:
    """Yield a temporary path, which then replaces `path` only if their contents differ."""
    path.parent.mkdir(parents=True, exist_ok=True)
    with TemporaryDirectory(prefix=".", dir=path.parent) as temporary_directory:
        temporary_path = Path(temporary_directory) / path.name
        yield temporary_path
        if not (path.exists() and filecmp.cmp(temporary_path, path, shallow=False)):
            temporary_path.replace(path)


def _write_or_remove[Value](value: Value | None, path: Path, write_value: Callable[[Value, Path], None]) -> None:
    if value is None:
        path.unlink(missing_ok=True)
    else:
        write_value(value, path)


def _write_table(table: pd.DataFrame, path: Path) -> None:
    with _replace_if_changed(path) as temporary_path:
        table.reset_index(drop=True).to_parquet(temporary_path, index=False)


def _write_json_if_changed(value: object, path: Path) -> None:
    with _replace_if_changed(path) as temporary_path:
        write_json(value, temporary_path)


def _write_grid(grid: Grid, path: Path) -> None:
    arrays = {key: array for key, field in _GRID_ARRAY_FIELDS.items() if (array := getattr(grid, field)) is not None}
    georeference = json.dumps({field: getattr(grid, field) for field in _GRID_GEOREFERENCE_FIELDS})
    with _replace_if_changed(path) as temporary_path:
        np.savez_compressed(temporary_path, frame=georeference, **arrays)


def _write_zones(zones: Zones, path: Path) -> None:
    geometries = {name: geometry.wkb_hex for name, geometry in zip(zones.names, zones.geometries, strict=True)}
    _write_json_if_changed({"zones": geometries, "water": None if zones.water is None else zones.water.wkb_hex}, path)


def _write_geometry(geometry: shapely.Geometry, path: Path) -> None:
    with _replace_if_changed(path) as temporary_path:
        temporary_path.write_bytes(geometry.wkb)


def _write_habitat(habitat: Habitat, path: Path) -> None:
    with _replace_if_changed(path) as temporary_path:
        np.savez(temporary_path, classes=habitat.classes, names=np.array(habitat.names, str))


def _write_animal(animal: Animal, directory: Path) -> None:
    fields = {field: getattr(animal, field) for field in _ANIMAL_JSON_FIELDS}
    for field in _ANIMAL_TIME_FIELDS:
        time = getattr(animal, field)
        fields[field] = None if time is None else str(time)
    _write_json_if_changed(fields, directory / index.ANIMAL)
    for field, file_name in (_REQUIRED_ANIMAL_TABLES | _OPTIONAL_ANIMAL_TABLES).items():
        _write_table(getattr(animal, field), directory / file_name)
