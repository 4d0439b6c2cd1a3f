"""The tables of `sensors/`, from a stored study and its tracks."""

from collections.abc import Iterator
from functools import cached_property
from pathlib import Path

import numpy as np
import pandas as pd

from finpath.config import Config
from finpath.config.algorithm import ALGORITHMS_BY_PREFERENCE
from finpath.files import write_csv
from finpath.results import schema
from finpath.results.reader import ResultsReader
from finpath.sensors import positions
from finpath.sensors.groups import summarize_groups
from finpath.sensors.local_time import LocalTime, build_local_time
from finpath.sensors.positions import PathDraws, ZoneSeries
from finpath.sensors.readings import DEPTH, iter_sensor_readings
from finpath.sensors.summaries import ALL, SensorSummary, summarize_sensor
from finpath.sensors.time_at_depth import merge_depth_bins
from finpath.spaceuse.groups import find_groups
from finpath.study.animal import Animal
from finpath.study.index import AnimalEntry
from finpath.study.store import read_animal, read_metadata, read_site, read_zones
lazy from finpath.behaviour.user_tables import read_positions, select_animal_positions
lazy from finpath.spaceuse.areas import Areas, rasterize_zones
lazy from finpath.spaceuse.detections import find_receivers_in_zones

_TABLE_PATHS = (schema.SENSOR_SUMMARY, schema.SENSOR_DAYS, schema.SENSOR_GROUPS, schema.TIME_AT_DEPTH)
_DECIMALS = 6


def write_sensor_tables(reader: ResultsReader, config: Config, output_directory: Path) -> None:
    """Write the tables of `sensors/`, reading one animal at a time. A study without sensors gets only their headers.

    Args:
        reader: The run's results, of which the stored study and any tracks are used.
        config: Supplies `timezone`, `time_step`, `groups`, `behaviour.location` and `behaviour.positions`.
        output_directory: The directory under which `sensors/` is written.
    """
    tables = _build_tables(reader, config)
    for path in _TABLE_PATHS:
        table = tables.get(path, pd.DataFrame()).reindex(columns=list(schema.TABLE_COLUMNS[path]))
        write_csv(table.round(_DECIMALS), output_directory / path)


def _build_tables(reader: ResultsReader, config: Config) -> dict[str, pd.DataFrame]:
    """Return the tables that have rows, by their paths."""
    summarizer = _AnimalSummarizer(reader, config)
    results = [(entry.name, result) for entry in reader.index.animals for result in summarizer.iter_summaries(entry)]
    if not results:
        return {}
    summary = pd.concat([result.summary.assign(animal=name) for name, result in results], ignore_index=True)
    groups = find_groups(read_metadata(reader.study_directory), config.groups)
    tables = {
        schema.SENSOR_SUMMARY: summary,
        schema.SENSOR_DAYS: pd.concat([result.days.assign(animal=name) for name, result in results]),
        schema.SENSOR_GROUPS: summarize_groups(summary, groups),
    }
    depth_tables = [
        result.time_at_depth.assign(animal=name) for name, result in results if result.time_at_depth is not None
    ]
    if depth_tables:
        max_q95_m = summary["q95"][(summary["sensor"] == DEPTH) & (summary["by"] == ALL)].max()
        tables[schema.TIME_AT_DEPTH] = merge_depth_bins(pd.concat(depth_tables, ignore_index=True), max_q95_m)
    return tables


class _AnimalSummarizer:
    """Summarizes animals one at a time, and holds the inputs that they share."""

    def __init__(self, reader: ResultsReader, config: Config) -> None:
        self._reader = reader
        self._config = config
        self._site = read_site(reader.study_directory)
        self._zones = read_zones(reader.study_directory)

    def iter_summaries(self, entry: AnimalEntry) -> Iterator[SensorSummary]:
        """Yield the summary of each of an animal's sensors, and of its height above the seabed if that is known."""
        animal = read_animal(self._reader.study_directory, entry.name)
        if animal.depths.empty and animal.sensors.empty:
            return
        local_time = self._build_local_time(animal)
        draws = self._read_path_draws(entry.folder)
        zones = self._build_zone_series(animal, draws)
        bottom_depths = self._site.grid.seabed if self._site else None
        for readings in iter_sensor_readings(animal):
            yield summarize_sensor(readings, local_time, zones)
            if readings.sensor != DEPTH or draws is None or bottom_depths is None:
                continue
            if heights := positions.compute_heights(readings, draws, bottom_depths):
                yield summarize_sensor(heights, local_time)

    def _build_local_time(self, animal: Animal) -> LocalTime:
        behaviour = self._config.behaviour
        location = animal.location
        if behaviour and behaviour.location:
            location = (behaviour.location.lat, behaviour.location.lon)
        daily_positions = None
        if self._daily_positions is not None:
            daily_positions = select_animal_positions(self._daily_positions, animal.name)
        return build_local_time(self._config.timezone, location, daily_positions)

    def _read_path_draws(self, animal_slug: str) -> PathDraws | None:
        """Read the paths of the animal's preferred algorithm among those that draw paths, if there is one."""
        for algorithm in ALGORITHMS_BY_PREFERENCE:
            if self._reader.exists(f"{schema.get_estimate_directory(animal_slug, algorithm)}/{schema.PATHS}"):
                return positions.extract_path_draws(self._reader.read_estimate(animal_slug, algorithm))
        return None

    def _build_zone_series(self, animal: Animal, draws: PathDraws | None) -> ZoneSeries | None:
        if self._zones is None or self._site is None:
            return None
        if draws is not None:
            return positions.build_zones_from_paths(draws, self._zones.names, self._zone_areas.cover)
        if animal.detections.empty:
            return None
        is_in_zone = find_receivers_in_zones(self._zones.geometries, self._site.deployments)
        time_step = np.timedelta64(self._config.time_step, "ns")
        return positions.build_zones_from_detections(animal.detections, self._zones.names, is_in_zone, time_step)

    @cached_property
    def _zone_areas(self) -> Areas:
        assert self._zones is not None
        return rasterize_zones(self._zones, self._reader.grid)

    @cached_property
    def _daily_positions(self) -> pd.DataFrame | None:
        behaviour = self._config.behaviour
        return read_positions(behaviour.positions) if behaviour and behaviour.positions else None
