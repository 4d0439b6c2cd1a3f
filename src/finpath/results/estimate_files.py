"""Serialization of an `Estimate` as the files of `animals/<animal>/<algorithm>/`."""

import math
from collections.abc import Mapping
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq
from scipy import sparse

from finpath.files import read_csv, read_json, write_atomically, write_csv, write_json
from finpath.grid.grid import Grid
from finpath.results import schema
from finpath.results.estimate import OFF_GRID, DailyUse, Estimate, Paths
from finpath.results.geotiff import write_map

_PATHS_ARROW_SCHEMA = pa.schema(
    {
        "path": pa.int32(),
        "time": pa.timestamp("us", tz="UTC"),
        "x": pa.float64(),
        "y": pa.float64(),
        "log_probability": pa.float64(),
    }
)
_ABSENCE_PREFIX = "absent_"
"""Prefix of the keys of daily_use.npz that hold `Estimate.absence_use`."""


def write_estimate(estimate: Estimate, grid: Grid, directory: Path) -> None:
    """Write an estimate's files. summary.json is written last, so a directory without it is incomplete.

    Args:
        estimate: The estimate. Its track and daily use are rounded: see `quantize_estimate`.
        grid: The study's grid.
        directory: The estimate's directory, which is created if necessary.
    """
    write_map(estimate.use.compute_pou(grid), grid, directory / schema.POU)
    with write_atomically(directory / schema.DAILY_USE) as temporary_path:
        np.savez_compressed(temporary_path, **_encode_use(estimate))
    if (track := estimate.build_track_table(grid)) is not None:
        write_csv(_round_track(track, grid), directory / schema.TRACK, float_format="%.12g")
    if estimate.paths is not None:
        _write_paths(estimate.paths, grid, directory / schema.PATHS)
    write_json(estimate.summary, directory / schema.SUMMARY)


def read_estimate(directory: Path, grid: Grid, *, with_paths: bool = True) -> Estimate:
    """Read the files from `write_estimate`.

    Args:
        directory: The estimate's directory.
        grid: The study's grid.
        with_paths: Whether to read paths.parquet, which is the largest file.

    Returns:
        The estimate. Its track also has the columns lon and lat.
    """
    summary = read_json(directory / schema.SUMMARY)
    with np.load(directory / schema.DAILY_USE) as arrays:
        use, absence_use = _decode_use(arrays, grid)
    track = None
    if (directory / schema.TRACK).exists():
        track = _read_track(directory / schema.TRACK)
    paths = None
    if with_paths and (directory / schema.PATHS).exists():
        paths = _read_paths(directory / schema.PATHS, grid)
    return Estimate(use, summary, track, paths, absence_use)


def quantize_estimate(estimate: Estimate, grid: Grid) -> Estimate:
    """Round an estimate in memory as `write_estimate` does on disk.

    A run derives its tables from stored estimates, so tables derived from the result of this function equal a run's.
    """
    use, absence_use = _decode_use(_encode_use(estimate), grid)
    track = estimate.build_track_table(grid)
    if track is not None:
        track = _round_track(track, grid)
        track = track.astype(dict.fromkeys(track.select_dtypes("number"), float))
        track["time"] = track["time"].dt.floor("s").dt.as_unit("ns")
    return replace(estimate, use=use, track=track, absence_use=absence_use)


def _round_track(track: pd.DataFrame, grid: Grid) -> pd.DataFrame:
    """Round positions to one metre, or to a tenth of a cell if that is smaller, and probabilities to 3 decimals."""
    metre_decimals = max(math.ceil(1 - math.log10(grid.cell_size)), 0)
    return track.round(
        dict.fromkeys(("x", "y", "radius95"), metre_decimals)
        | dict.fromkeys(("lon", "lat"), metre_decimals + 5)
        | dict.fromkeys(("off_grid", "lost"), 3)
    )


def _read_track(path: Path) -> pd.DataFrame:
    track = read_csv(path, time_columns=("time",))
    return track.astype(dict.fromkeys(track.select_dtypes("integer"), float))


def _encode_use(estimate: Estimate) -> dict[str, Any]:
    """Return the arrays of daily_use.npz."""
    arrays = _encode_daily_use(estimate.use, "")
    if estimate.absence_use is not None:
        arrays |= _encode_daily_use(estimate.absence_use, _ABSENCE_PREFIX)
    if estimate.use.node_to_cell_matrix is None:
        return arrays

    # Only nodes with nonzero use are stored. They are renumbered, and their cell indices are delta-encoded.
    index_keys = [key for key in arrays if key.endswith("cells")]
    used_nodes = np.unique(np.concatenate([arrays[key] for key in index_keys]))
    for key in index_keys:
        arrays[key] = np.searchsorted(used_nodes, arrays[key]).astype(np.int32)
    node_to_cell_matrix = estimate.use.node_to_cell_matrix[used_nodes]
    arrays["place_sizes"] = np.diff(node_to_cell_matrix.indptr)
    arrays["places"] = np.diff(node_to_cell_matrix.indices, prepend=0)
    return arrays


def _encode_daily_use(use: DailyUse, prefix: str) -> dict[str, Any]:
    values = use.sums.data
    if use.node_to_cell_matrix is not None:
        # Round off the low 12 bits of the mantissa. Three significant digits suffice for one node on one day, and
        # halve the compressed size.
        bits = values.astype(np.float32).view(np.uint32)
        values = ((bits + 0x800) & 0xFFFFF000).view(np.float32)
    arrays = {"days": use.days, "sums": values, "cells": use.sums.indices, "day_starts": use.sums.indptr}
    if use.off_grid is not None:
        arrays["off_grid"] = use.off_grid
    return {prefix + key: array for key, array in arrays.items()}


def _decode_use(arrays: Mapping[str, np.ndarray], grid: Grid) -> tuple[DailyUse, DailyUse | None]:
    """Return `Estimate.use` and `Estimate.absence_use` from the arrays of daily_use.npz."""
    node_to_cell_matrix = None
    if (cell_counts := arrays.get("place_sizes")) is not None:
        fractions = np.repeat(1 / cell_counts, cell_counts)
        cell_indices = arrays["places"].cumsum()
        row_starts = np.append(0, cell_counts.cumsum())
        shape = len(cell_counts), grid.water.size
        node_to_cell_matrix = sparse.csr_array((fractions, cell_indices, row_starts), shape=shape)
    use = _decode_daily_use(arrays, "", node_to_cell_matrix, grid)
    if _ABSENCE_PREFIX + "days" not in arrays:
        return use, None
    return use, _decode_daily_use(arrays, _ABSENCE_PREFIX, node_to_cell_matrix, grid)


def _decode_daily_use(
    arrays: Mapping[str, np.ndarray], prefix: str, node_to_cell_matrix: sparse.csr_array | None, grid: Grid
) -> DailyUse:
    days = arrays[prefix + "days"]
    node_count = grid.water.size if node_to_cell_matrix is None else node_to_cell_matrix.shape[0]
    csr_arrays = arrays[prefix + "sums"], arrays[prefix + "cells"], arrays[prefix + "day_starts"]
    sums = sparse.csr_array(csr_arrays, shape=(len(days), node_count))
    return DailyUse(days, sums, arrays.get(prefix + "off_grid"), node_to_cell_matrix)


def _write_paths(paths: Paths, grid: Grid, file_path: Path) -> None:
    """Write one row group for each path, so that neither writer nor reader holds the entire table in memory."""
    step_count = len(paths.times)
    times = paths.times.astype("datetime64[us]")
    with (
        write_atomically(file_path) as temporary_path,
        pq.ParquetWriter(
            temporary_path,
            _PATHS_ARROW_SCHEMA.with_metadata({"crs": grid.crs}),
            use_dictionary=["path", "x", "y", "log_probability"],
            compression="zstd",
            compression_level=17,
            column_encoding={"time": "DELTA_BINARY_PACKED"},
        ) as writer,
    ):
        for path_index, cells in enumerate(paths.cells):
            x, y = np.where(cells == OFF_GRID, np.nan, grid.centres(cells))
            log_probability = np.full(step_count, paths.log_probability[path_index])
            columns = [np.full(step_count, path_index), times, x, y, log_probability]
            writer.write_table(pa.table(columns, schema=_PATHS_ARROW_SCHEMA), row_group_size=step_count)


def _read_paths(file_path: Path, grid: Grid) -> Paths:
    with pq.ParquetFile(file_path) as parquet_file:
        times = parquet_file.read_row_group(0, ["time"])["time"].to_numpy().astype("datetime64[ns]")
        cells = np.empty((parquet_file.num_row_groups, len(times)), np.int32)
        log_probabilities = []
        for path_index in range(parquet_file.num_row_groups):
            row_group = parquet_file.read_row_group(path_index, ["x", "y", "log_probability"])
            x = row_group["x"].to_numpy()
            y = row_group["y"].to_numpy()
            cells[path_index] = np.where(np.isnan(x), OFF_GRID, grid.cells_at(np.nan_to_num(x), np.nan_to_num(y)))
            log_probabilities.append(row_group["log_probability"][0].as_py())
    return Paths(times, cells, np.array(log_probabilities))
