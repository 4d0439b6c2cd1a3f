"""Writing the space-use files of one animal, and collecting its rows of the study's tables."""

from collections import defaultdict
from collections.abc import Iterable
from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path

import numpy as np
import pandas as pd

from finpath.config.algorithm import ALGORITHMS_BY_PREFERENCE, Algorithm
from finpath.files import write_atomically
from finpath.results import schema
from finpath.results.estimate import OFF_GRID, Estimate
from finpath.results.reader import ResultsReader
from finpath.results.writer import ResultsWriter
from finpath.seeding import generator
from finpath.spaceuse.animal_maps import AnimalMap, compute_animal_map, iter_animal_maps
from finpath.spaceuse.animal_positions import AnimalPositions, SpaceUseInputs
from finpath.spaceuse.animal_tables import compute_habitat_tables, compute_zone_tables
from finpath.spaceuse.bandwidth import select_bandwidth
from finpath.spaceuse.behaviour import split_by_cluster
from finpath.spaceuse.fates import summarize_loss
from finpath.spaceuse.path_lines import build_absence_lines, build_path_lines
from finpath.spaceuse.periods import Period
from finpath.spaceuse.tables import LOSS_TABLE, Tables, concatenate_by_name
from finpath.spaceuse.time_budget import TimeBudget
from finpath.spaceuse.travel import summarize_travel
from finpath.study.animal import Animal

_BEHAVIOUR_STREAM = "behaviour"
"""Identifier of a random stream. It is hashed into seeds, so changing the value changes results."""


@dataclass(frozen=True, eq=False)
class SpaceUseContext(SpaceUseInputs):
    """A study's site, zones, habitat and config, followed by the directories of a space-use job.

    Attributes:
        results_directory: The results directory from which the study and the estimates are read.
        output_directory: The results directory to write to, which is usually the same.
    """

    results_directory: Path
    output_directory: Path

    @cached_property
    def reader(self) -> ResultsReader:
        """The reader of `results_directory`."""
        return ResultsReader(self.results_directory, grid=self.site.grid)

    @cached_property
    def writer(self) -> ResultsWriter:
        """The writer of `output_directory`."""
        return ResultsWriter(self.output_directory, self.site.grid)


def write_animal_outputs(
    context: SpaceUseContext,
    animal: Animal,
    animal_slug: str,
    algorithms: list[str],
    other_algorithms: Iterable[str] = (),
) -> Tables:
    """Write one animal's maps, ranges and path lines from its stored estimates.

    Args:
        context: The study and its directories.
        animal: The animal's record.
        animal_slug: The name of its directory.
        algorithms: The algorithms whose estimates to process.
        other_algorithms: Any other algorithms that are run for the animal. Presence, visits, moves, travel and loss
            come only from the preferred one of all its algorithms.

    Returns:
        The animal's rows of the study's tables.
    """
    all_algorithms = {*algorithms, *other_algorithms}
    preferred_algorithm = next((name for name in ALGORITHMS_BY_PREFERENCE if name in all_algorithms), Algorithm.COA)
    parts_by_name = defaultdict(list)
    for algorithm in algorithms:
        positions = _read_positions(context, animal, animal_slug, algorithm)
        directory = schema.get_estimate_directory(animal_slug, algorithm)
        is_preferred = algorithm == preferred_algorithm

        map_rows = []
        for animal_map in iter_animal_maps(context, positions, directory):
            # `write_estimate` has already written the POU of an estimate's entire record.
            with_pou = animal_map.period.kind != "whole" or positions.estimate is None
            _write_map_files(animal_map, context.writer, with_pou=with_pou)
            map_rows.append(animal_map.row)
        tables = {"maps": pd.DataFrame(map_rows)}
        tables |= compute_zone_tables(context, positions, with_visits=is_preferred)
        tables |= compute_habitat_tables(context, positions)
        if positions.estimate is not None:
            _write_path_lines(context, positions.estimate, directory)
            if is_preferred:
                tables |= _compute_track_tables(context, positions.estimate)

        for name, table in tables.items():
            parts_by_name[name].append(table.assign(animal=animal.name, algorithm=algorithm))
    return concatenate_by_name(parts_by_name)


def write_behaviour_outputs(
    context: SpaceUseContext, animal: Animal, animal_slug: str, algorithms: list[str], days: pd.DataFrame
) -> Tables:
    """Write one animal's maps for each behaviour cluster, with the bandwidth of its entire record.

    Args:
        context: The study and its directories.
        animal: The animal's record.
        animal_slug: The name of its directory.
        algorithms: The algorithms whose estimates to process.
        days: behaviour/days.csv, of which the columns animal, cluster, start and end are used.

    Returns:
        The animal's rows of the tables `behaviour_maps` and `behaviour_zones`.
    """
    grid = context.site.grid
    animal_days = days[days["animal"] == animal.name]
    parts_by_name = defaultdict(list)
    for algorithm in algorithms:
        positions = _read_positions(context, animal, animal_slug, algorithm)
        directory = schema.get_estimate_directory(animal_slug, algorithm)
        bandwidth = select_bandwidth(positions.mapped, grid, context.config)
        for cluster, summary, is_exact in split_by_cluster(positions.mapped, animal_days):
            step_count = len(summary.times)
            labels: dict[str, float | str] = {
                "animal": animal.name,
                "algorithm": algorithm,
                "steps": step_count,
                "timing": "exact" if is_exact else "by UTC day",
            }
            subdirectory = f"{schema.BEHAVIOURS_DIRECTORY}/{cluster}"
            period = Period("behaviour", str(cluster), np.ones(step_count, bool), subdirectory)
            animal_map = compute_animal_map(context, replace(positions, mapped=summary), period, bandwidth, directory)
            if animal_map is not None:
                _write_map_files(animal_map, context.writer, with_pou=True)
                parts_by_name["behaviour_maps"].append(pd.DataFrame([labels | animal_map.row]))
            if context.zone_areas is not None:
                rng = generator(context.config.seed, animal.name, algorithm, _BEHAVIOUR_STREAM, cluster)
                fractions = TimeBudget(summary, context.zone_areas, grid, rng).summarize_total()
                parts_by_name["behaviour_zones"].append(fractions.assign(cluster=cluster, **labels))
    return concatenate_by_name(parts_by_name)


def write_partial_tables(tables: Tables, directory: Path) -> None:
    """Store an animal's `tables` in `directory` as Parquet, for the job that assembles the study's tables."""
    for name, table in tables.items():
        with write_atomically(directory / f"{name}.parquet") as temporary_path:
            table.to_parquet(temporary_path, index=False, compression="zstd")


def read_partial_tables(directories: Iterable[Path]) -> Tables:
    """Read one animal's rows from the `directories` of `write_partial_tables`, one for each of its algorithms."""
    parts_by_name = defaultdict(list)
    for directory in directories:
        for path in sorted(directory.glob("*.parquet")):
            parts_by_name[path.stem].append(pd.read_parquet(path))
    return concatenate_by_name(parts_by_name)


def _read_positions(context: SpaceUseContext, animal: Animal, animal_slug: str, algorithm: str) -> AnimalPositions:
    if algorithm == Algorithm.COA:
        centres = context.reader.read_centres(animal_slug)
        return AnimalPositions.from_centres(centres, animal, context.site, context.config)
    estimate = context.reader.read_estimate(animal_slug, algorithm)
    return AnimalPositions.from_estimate(estimate, animal, algorithm, context.config)


def _write_map_files(animal_map: AnimalMap, writer: ResultsWriter, *, with_pou: bool) -> None:
    directory = animal_map.directory
    if with_pou:
        writer.write_map(animal_map.pou, f"{directory}/{schema.POU}")
    writer.write_map(animal_map.ud, f"{directory}/{schema.UD}")
    writer.write_geometries(animal_map.ranges, "MultiPolygon", f"{directory}/{schema.RANGES}")
    writer.write_table(animal_map.receivers, f"{directory}/{schema.RECEIVERS}", decimals=None)


def _write_path_lines(context: SpaceUseContext, estimate: Estimate, directory: str) -> None:
    """Write any paths as lines. Absences have a separate file, because a line through one is far less certain."""
    if estimate.paths is None:
        return
    grid = context.site.grid
    is_absent = _get_absence_mask(estimate)
    mapped_indices = None if is_absent is None else np.flatnonzero(~is_absent)
    lines = build_path_lines(estimate.paths, grid, np.timedelta64(context.config.time_step), indices=mapped_indices)
    context.writer.write_geometries(lines, "MultiLineString", f"{directory}/{schema.PATH_LINES}")
    if is_absent is not None:
        lines = build_absence_lines(estimate.paths, grid, is_absent)
        context.writer.write_geometries(lines, "MultiLineString", f"{directory}/{schema.ABSENCE_LINES}")


def _compute_track_tables(inputs: SpaceUseInputs, estimate: Estimate) -> Tables:
    """Compute the travel table if the estimate has draws, and the loss table if its model allows for loss."""
    tables = {}
    paths = estimate.paths
    if paths is not None and len(paths.cells) > 1:
        most_probable_path = paths.cells[0]
        origin_cell = most_probable_path[(most_probable_path != OFF_GRID).argmax()]
        time_step = np.timedelta64(inputs.config.time_step)
        tables["travel"] = summarize_travel(
            paths.cells[1:], paths.times, time_step, origin_cell, inputs.site.grid, _get_absence_mask(estimate)
        )
    if estimate.track is not None and "lost" in estimate.track:
        tables[LOSS_TABLE] = summarize_loss(estimate.track)
    return tables


def _get_absence_mask(estimate: Estimate) -> np.ndarray | None:
    """Return whether each row of the track is in an absence, or None if absences were not solved."""
    if estimate.absence_use is None or estimate.track is None:
        return None
    return estimate.track["absent"].to_numpy()
