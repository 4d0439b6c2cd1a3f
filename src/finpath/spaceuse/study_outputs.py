"""Writing the space-use files that combine a study's animals."""

from collections.abc import Container, Iterable
from pathlib import Path

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq

from finpath.config.algorithm import ALGORITHMS_BY_PREFERENCE
from finpath.files import write_atomically
from finpath.results import schema
from finpath.results.estimate_files import read_estimate
from finpath.results.reader import ResultsReader
from finpath.spaceuse.animal_outputs import SpaceUseContext
from finpath.spaceuse.animal_positions import compute_mapped_times
from finpath.spaceuse.group_comparisons import build_comparison_tables
from finpath.spaceuse.groups import Group, find_groups
from finpath.spaceuse.overlap import compute_overlaps
from finpath.spaceuse.pairs import compare_pairs
from finpath.spaceuse.population_maps import compute_map_weights, select_preferred_rows, write_population_maps
from finpath.spaceuse.tables import LOSS_TABLE, Tables, concatenate_rows
from finpath.study.animal import Animal
from finpath.study.store import read_metadata

_PAIR_DISTANCES_ARROW_SCHEMA = pa.schema(
    {
        "animal": pa.string(),
        "other": pa.string(),
        "time": pa.timestamp("us", tz="UTC"),
        **dict.fromkeys(("distance", "lower", "upper", "probability_within"), pa.float32()),
    }
)


def write_study_tables(
    context: SpaceUseContext, animal_tables: list[Tables], required_names: Iterable[str], maps_directory: Path
) -> None:
    """Concatenate the animals' rows into the study's tables, and write them with the population's maps.

    If there is a `maps` table, this also writes the animals' metadata and the tables that compare groups.

    Args:
        context: The study and its directories.
        animal_tables: Each animal's result of `write_animal_outputs` or of `write_behaviour_outputs`.
        required_names: The tables to write even if no animal has rows for them.
        maps_directory: The results directory that holds the animals' maps.
    """
    config = context.config
    map_reader = ResultsReader(maps_directory)
    # `write_fates` and `write_presence` consume the two that are excluded.
    names = set(required_names).union(*animal_tables) - {LOSS_TABLE, "presence"}
    if "residency" in names:
        names |= {"residency_by_time", "visits", "moves"}
    tables = {
        name: concatenate_rows((parts[name] for parts in animal_tables if name in parts), name)
        for name in sorted(names)
    }

    groups = []
    if "maps" in tables:
        metadata = read_metadata(context.reader.study_directory)
        groups = find_groups(metadata, config.groups)
        tables |= _compare_animals(context, tables, groups, map_reader)
        tables["animals"] = metadata

    for name, table in tables.items():
        if name in ("maps", "behaviour_maps"):
            full_weight_after = config.space_use.full_weight_after
            population_rows = write_population_maps(table, groups, full_weight_after, map_reader, context.writer)
            table = concatenate_rows([table, population_rows], name)
        context.writer.write_table(table, schema.get_space_use_table_path(name))


def _compare_animals(
    context: SpaceUseContext, tables: Tables, groups: list[Group], map_reader: ResultsReader
) -> Tables:
    """Compute the tables that average or compare animals, each animal by its preferred algorithm."""
    full_weight_after = context.config.space_use.full_weight_after
    maps = select_preferred_rows(tables["maps"][tables["maps"]["kind"] == "whole"])
    groups = [group for group in groups if maps["animal"].isin(group.animals).any()]
    record_counts = {entry.name: entry.detections + entry.depths for entry in context.reader.index.animals}
    comparisons = build_comparison_tables(maps, tables, record_counts, groups, full_weight_after)

    group_weights = np.zeros((len(groups), len(maps)))
    for group_index, group in enumerate(groups):
        is_member = maps["animal"].isin(group.animals).to_numpy()
        group_weights[group_index, is_member] = compute_map_weights(maps[is_member], full_weight_after)
    uds = (map_reader.read_map(f"{directory}/{schema.UD}") for directory in maps["folder"])
    draws = (_read_mapped_draws(context, directory) for directory in maps["folder"])
    return comparisons | {"overlap": compute_overlaps(list(maps["animal"]), uds, draws, groups, group_weights)}


def write_pairs(
    context: SpaceUseContext, animals: Iterable[tuple[Animal, str]], completed: Container[tuple[str, str]]
) -> None:
    """Write pairs.csv and pair_distances.parquet, using each animal's preferred algorithm among those with paths.

    Args:
        context: The study and its directories.
        animals: Each animal's record and slug. They are iterated once, so may be read lazily.
        completed: The (slug, algorithm) of the estimates that belong to the current run.
    """
    config = context.config
    algorithms = {}
    directories = {}
    times = {}
    for animal, animal_slug in animals:
        for algorithm in ALGORITHMS_BY_PREFERENCE:
            directory = schema.get_estimate_directory(animal_slug, algorithm)
            if (animal_slug, algorithm) in completed and context.reader.exists(f"{directory}/{schema.PATHS}"):
                algorithms[animal.name] = str(algorithm)
                directories[animal.name] = directory
                times[animal.name] = compute_mapped_times(animal, algorithm, config)
                break

    def read_draws(animal_name: str) -> np.ndarray:
        return _read_mapped_draws(context, directories[animal_name])

    time_step = np.timedelta64(config.time_step, "ns")
    pairs = compare_pairs(times, read_draws, context.site.grid, time_step, config.space_use, config.seed)
    rows = []
    with (
        write_atomically(context.output_directory / schema.PAIR_DISTANCES) as temporary_path,
        pq.ParquetWriter(temporary_path, _PAIR_DISTANCES_ARROW_SCHEMA) as parquet_writer,
    ):
        for summary, distances in pairs:
            name = summary["animal"]
            other_name = summary["other"]
            rows.append({**summary, "algorithm": algorithms[name], "other_algorithm": algorithms[other_name]})
            distances = distances.assign(animal=name, other=other_name)
            parquet_writer.write_table(pa.Table.from_pandas(distances, _PAIR_DISTANCES_ARROW_SCHEMA, safe=False))
    context.writer.write_table(pd.DataFrame(rows), schema.PAIRS)


def _read_mapped_draws(context: SpaceUseContext, estimate_directory: str) -> np.ndarray:
    """Read an estimate's drawn cells, shape (draws, mapped steps). The array is empty if it has no paths."""
    paths = None
    if context.reader.exists(f"{estimate_directory}/{schema.PATHS}"):
        paths = read_estimate(context.results_directory / estimate_directory, context.site.grid).drop_absences().paths
    return np.empty((0, 0), int) if paths is None else paths.cells[1:]
