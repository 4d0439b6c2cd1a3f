"""Weighted means of the animals' stored maps, for the entire population and for each group."""

from collections.abc import Iterator, Sequence
from datetime import timedelta
from functools import cache
from pathlib import PurePosixPath
from typing import NamedTuple

import numpy as np
import pandas as pd

from finpath.config.algorithm import ALGORITHMS_BY_PREFERENCE
from finpath.results import schema
from finpath.results.reader import ResultsReader
from finpath.results.writer import ResultsWriter
from finpath.spaceuse.animal_maps import quantize_map
from finpath.spaceuse.detections import sum_by_station
from finpath.spaceuse.groups import Group, compute_record_weights
from finpath.spaceuse.home_ranges import compute_home_ranges, get_range_areas
from finpath.spaceuse.tables import get_columns


class _MapPool(NamedTuple):
    """The rows of maps.csv to average, the subdirectory of their mean, and its `kind`, `name` and any `grouping`."""

    members: pd.DataFrame
    subdirectory: str
    labels: dict[str, str]


class _WrittenMap(NamedTuple):
    directory: str
    range_areas: dict[str, float]


def select_preferred_rows(maps: pd.DataFrame) -> pd.DataFrame:
    """Select each animal's rows from its preferred algorithm. `coa` is used only if no animal has any other."""
    candidates = maps[maps["algorithm"].isin(ALGORITHMS_BY_PREFERENCE)]
    if candidates.empty:
        return maps
    ranks = candidates["algorithm"].map(ALGORITHMS_BY_PREFERENCE.index).astype(int)
    return candidates[ranks == ranks.groupby(candidates["animal"]).transform("min")]


def compute_map_weights(members: pd.DataFrame, full_weight_after: timedelta) -> np.ndarray:
    """Weight rows of maps.csv. The weights sum to the mean animal's fraction of time on the grid."""
    fractions_on_grid = 1 - members["share_off_grid"].to_numpy(float)
    return compute_record_weights(members["mapped_days"], full_weight_after) * fractions_on_grid


def write_population_maps(
    maps: pd.DataFrame,
    groups: Sequence[Group],
    full_weight_after: timedelta,
    reader: ResultsReader,
    writer: ResultsWriter,
) -> pd.DataFrame:
    """Write the mean of the animals' maps for each algorithm and period, and for each group.

    Args:
        maps: The animals' rows of maps.csv or of behaviour_maps.csv.
        groups: The groups, which are mapped over the entire record only.
        full_weight_after: See `compute_record_weights`.
        reader: The source of the animals' maps.
        writer: The destination of the means.

    Returns:
        The population's rows of that table.
    """
    read_table = cache(reader.read_table)
    written_maps: dict[tuple[str, ...], _WrittenMap] = {}
    rows = []
    for members, subdirectory, labels in _iter_pools(maps, groups):
        algorithm = members["algorithm"].iloc[0]
        weights = compute_map_weights(members, full_weight_after)
        directory = str(PurePosixPath(schema.POPULATION_DIRECTORY, algorithm, subdirectory))
        sources = tuple(members["folder"])
        if sources in written_maps:
            # This happens, for example, when all animals have the same preferred algorithm.
            writer.copy_map_files(written_maps[sources].directory, directory)
        else:
            receivers = pd.concat(read_table(f"{source}/{schema.RECEIVERS}") for source in sources)
            writer.write_table(sum_by_station(receivers), f"{directory}/{schema.RECEIVERS}", decimals=None)
            written_maps[sources] = _write_mean_map(sources, weights, directory, reader, writer)
        rows.append(
            {
                **{column: members[column].sum() for column in ("animals", "steps", "centres_moved", "mapped_days")},
                "animal": "",
                "algorithm": algorithm,
                "folder": directory,
                "share_off_grid": max(1 - weights.sum(), 0),
                **labels,
                **written_maps[sources].range_areas,
            }
        )
    return pd.DataFrame(rows, columns=get_columns("maps"))


def _iter_pools(maps: pd.DataFrame, groups: Sequence[Group]) -> Iterator[_MapPool]:
    preferred = select_preferred_rows(maps)
    is_relabelled = preferred["algorithm"].isin(ALGORITHMS_BY_PREFERENCE)
    preferred = preferred.assign(algorithm=preferred["algorithm"].mask(is_relabelled, schema.PREFERRED_ALGORITHM))
    all_rows = pd.concat([maps, preferred[is_relabelled]])
    for (_, kind, name), members in all_rows.groupby(["algorithm", "kind", "name"], sort=False):
        # An animal's maps are in animals/<animal>/<algorithm>/<subdirectory>.
        subdirectory = "/".join(members["folder"].iloc[0].split("/")[3:])
        yield _MapPool(members, subdirectory, {"kind": kind, "name": name})
    for group in groups:
        members = preferred[(preferred["kind"] == "whole") & preferred["animal"].isin(group.animals)]
        if len(members):
            labels = {"kind": "group", "name": group.name, "grouping": group.grouping}
            yield _MapPool(members, group.subdirectory, labels)


def _write_mean_map(
    sources: Sequence[str], weights: np.ndarray, directory: str, reader: ResultsReader, writer: ResultsWriter
) -> _WrittenMap:
    """Write the weighted means of the POUs and UDs in the directories `sources`, and the ranges of the mean UD."""
    pou = np.zeros(writer.grid.shape)
    ud = np.zeros(writer.grid.shape)
    for source, weight in zip(sources, weights / weights.sum(), strict=True):
        pou += reader.read_map(f"{source}/{schema.POU}") * weight
        ud += reader.read_map(f"{source}/{schema.UD}") * weight
    ud = quantize_map(ud)
    ranges = compute_home_ranges(ud, writer.grid).assign(animals=len(sources))
    writer.write_map(quantize_map(pou), f"{directory}/{schema.POU}")
    writer.write_map(ud, f"{directory}/{schema.UD}")
    writer.write_geometries(ranges, "MultiPolygon", f"{directory}/{schema.RANGES}")
    return _WrittenMap(directory, get_range_areas(ranges))
