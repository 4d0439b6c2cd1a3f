"""The area that an animal actually used, estimated from its drawn paths.

A utilization distribution is widened by position uncertainty. A drawn path is not: it is one possible true history, so
a statistic computed on each draw gives the posterior distribution of that statistic's true value.
"""

import numpy as np
from scipy import sparse

from finpath.grid.grid import Grid
from finpath.grid.isopleths import count_isopleth_cells
from finpath.results.estimate import OFF_GRID
from finpath.spaceuse.home_ranges import LEVELS
from finpath.spaceuse.intervals import MIN_QUANTILE_DRAWS, compute_interval


def estimate_used_areas(draws: np.ndarray, grid: Grid) -> dict[str, float]:
    """Estimate the area of the smallest set of cells that holds each of `LEVELS` percent of the time on the grid.

    Args:
        draws: Cell indices, shape (draws, steps).
        grid: The study's grid.

    Returns:
        For each level, the median over draws and the 95% interval in km², as columns of maps.csv: `used95_km2`,
        `used95_lower`, `used95_upper`, and likewise for 50.
    """
    fractions = [level / 100 for level in LEVELS]
    cell_counts = [
        count_isopleth_cells(-np.sort(-step_counts), fractions) if len(step_counts) else [0] * len(LEVELS)
        for _, step_counts in map(_count_steps_by_cell, draws)
    ]
    areas_km2 = np.array(cell_counts).T * grid.cell_size**2 / 1e6
    medians = np.median(areas_km2, axis=1)
    lower_bounds, upper_bounds = compute_interval(areas_km2)
    columns = {}
    for level, median, lower, upper in zip(LEVELS, medians, lower_bounds.clip(0), upper_bounds, strict=True):
        columns[f"used{level}_km2"] = float(median)
        columns[f"used{level}_lower"] = float(lower)
        columns[f"used{level}_upper"] = float(upper)
    return columns


def compute_use_by_draw(draws: np.ndarray, cell_count: int) -> sparse.csr_array:
    """Compute each draw's fraction of all its steps, on or off the grid, in each cell.

    Args:
        draws: Cell indices, shape (draws, steps). Only the first `MIN_QUANTILE_DRAWS` are used, which suffice for an
            interval.
        cell_count: The number of cells in the grid.

    Returns:
        A float32 matrix of shape (draws used, cells).
    """
    if not len(draws):
        return sparse.csr_array((0, cell_count), dtype="f4")
    cells, step_counts = zip(*map(_count_steps_by_cell, draws[:MIN_QUANTILE_DRAWS]), strict=True)
    fractions = np.concatenate(step_counts) / draws.shape[1]
    row_starts = np.cumsum([0, *map(len, cells)])
    return sparse.csr_array((fractions, np.concatenate(cells), row_starts), shape=(len(cells), cell_count), dtype="f4")


def _count_steps_by_cell(path: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Return the cells on the grid that `path` visits, and its number of steps in each."""
    cells, step_counts = np.unique(path, return_counts=True)
    is_on_grid = cells != OFF_GRID
    return cells[is_on_grid], step_counts[is_on_grid]
