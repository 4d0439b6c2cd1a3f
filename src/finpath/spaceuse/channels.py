"""Identification of receiver arrays in parallel channels, where a river splits and rejoins."""

from collections.abc import Collection, Mapping
from functools import cache

import numpy as np

from finpath.grid.grid import Grid
from finpath.spaceuse.position_summary import label_water_bodies


def find_parallel_arrays(
    grid: Grid, cells_by_array: Mapping[str, np.ndarray], start_cells: np.ndarray, end_cells: np.ndarray, range_m: float
) -> list[set[str]]:
    """Find the sets of arrays that an animal cannot bypass, although it can bypass each of their members.

    These are the minimal vertex cuts between the start and the end, with each array blocking the water in its range.

    Args:
        grid: The study's grid.
        cells_by_array: The receivers' cells of each array between the start and the end, in order from the start.
        start_cells: The cells at which the route starts.
        end_cells: The cells at which it ends.
        range_m: The detection range.

    Returns:
        Disjoint sets of two or more names. Arrays in series within one channel belong to the same set.
    """
    radius_m = range_m + grid.cell_size
    blocked_cells = {
        name: np.flatnonzero(np.isfinite(grid.compute_distances_m(cells, radius_m)))
        for name, cells in cells_by_array.items()
    }

    @cache
    def is_frozen_cut(names: frozenset[str]) -> bool:
        blocked_mask = np.zeros(grid.shape, bool)
        for name in names:
            blocked_mask.flat[blocked_cells[name]] = True
        labels = label_water_bodies(grid, blocked_mask).ravel()
        return not np.intersect1d(labels[start_cells], labels[end_cells]).any()

    def is_cut(names: Collection[str]) -> bool:
        return is_frozen_cut(frozenset(names))

    candidates = [name for name in cells_by_array if not is_cut([name])]
    parallel_sets = []
    while len(candidates) > 1 and is_cut(candidates):
        cut = set(candidates)
        for name in reversed(candidates):
            if is_cut(cut - {name}):
                cut.remove(name)
        substitutes = {name for name in candidates if any(is_cut(cut - {member} | {name}) for member in cut)}
        parallel_sets.append(substitutes)
        candidates = [name for name in candidates if name not in substitutes]
    return parallel_sets
