"""Conversion of paths to polylines through water, for display."""

import math

import numpy as np
import pandas as pd
import shapely

from finpath.grid.grid import Grid
from finpath.results.estimate import OFF_GRID, Paths
lazy from finpath.grid.routes import Router  # It loads Numba, which jobs without paths do not need.

MAX_POSITIONS = 12_000


def build_path_lines(
    paths: Paths,
    grid: Grid,
    time_step: np.timedelta64,
    max_positions: int = MAX_POSITIONS,
    indices: np.ndarray | None = None,
) -> pd.DataFrame:
    """Build a multiline for each path, split at gaps in time and wherever the path is off the grid.

    Args:
        paths: The most probable path and the draws.
        grid: The study's grid.
        time_step: Consecutive positions further apart in time than this are not joined.
        max_positions: The limit for the most probable path, and for all the draws together. Longer paths are thinned.
        indices: The indices into `paths.times` to include. By default, all.

    Returns:
        Columns path, rank, log_probability, every (the thinning stride) and geometry.
    """
    if indices is None:
        indices = np.arange(len(paths.times))
    return _build_lines(paths, grid, indices, np.diff(paths.times[indices]) > time_step, max_positions)


def build_absence_lines(paths: Paths, grid: Grid, is_absent: np.ndarray) -> pd.DataFrame:
    """Build the same table for the absences, each from the position before it to the position after it."""
    precedes_absence = np.append(is_absent[1:], False)
    follows_absence = np.append(False, is_absent[:-1])
    indices = np.flatnonzero(is_absent | precedes_absence | follows_absence)
    return _build_lines(paths, grid, indices, np.diff(indices) > 1, MAX_POSITIONS)


def _build_lines(paths: Paths, grid: Grid, indices: np.ndarray, is_gap: np.ndarray, max_positions: int) -> pd.DataFrame:
    router = Router(grid)
    path_count = len(paths.cells)
    strides = np.full(path_count, math.ceil(len(indices) * (path_count - 1) / max_positions))
    strides[0] = math.ceil(len(indices) / max_positions)
    geometries = [
        _build_multiline(cells[indices], is_gap, stride, router, grid)
        for cells, stride in zip(paths.cells, strides, strict=True)
    ]
    return pd.DataFrame(
        {
            "path": np.arange(path_count),
            "rank": pd.Series(paths.log_probability).rank(method="first", ascending=False).astype(int),
            "log_probability": paths.log_probability,
            "every": strides,
            "geometry": geometries,
        }
    )


def _build_multiline(
    cells: np.ndarray, is_gap: np.ndarray, stride: int, router: Router, grid: Grid
) -> shapely.MultiLineString:
    split_indices = np.flatnonzero(is_gap | np.diff(cells != OFF_GRID)) + 1
    segments = [segment for segment in np.split(cells, split_indices) if len(segment) and segment[0] != OFF_GRID]
    if not segments:
        return shapely.MultiLineString()
    polylines = [router.build_polyline(np.append(segment[::stride], segment[-1])) for segment in segments]
    # A line needs two points even if the animal stayed in one cell.
    polylines = [polyline if len(polyline) > 1 else polyline.repeat(2) for polyline in polylines]
    line_indices = np.repeat(np.arange(len(polylines)), [len(polyline) for polyline in polylines])
    x, y = grid.centres(np.concatenate(polylines))
    return shapely.multilinestrings(shapely.linestrings(x, y, indices=line_indices))
