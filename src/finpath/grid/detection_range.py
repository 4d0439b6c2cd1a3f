"""The cells within a receiver's detection range."""

import numpy as np

from finpath.grid.grid import Grid

_SAMPLES_PER_RANGE = 40
_MAX_SAMPLES_PER_SIDE = 256


def find_cells_in_range(grid: Grid, x: float, y: float, range_m: float) -> tuple[np.ndarray, np.ndarray]:
    """Find the water cells that are at least partly within range of a point. Land does not block sound.

    Args:
        grid: The grid.
        x: Easting of the point, in metres.
        y: Northing of the point, in metres.
        range_m: The range, in metres.

    Returns:
        The (cells,) sorted flat indices, and the (cells, samples) straight-line distances in metres from the point to
        a regular lattice of sample points in each cell.
    """
    row_count, col_count = grid.shape
    rows = _list_indices_in_range(grid.north - y, range_m, grid.cell_size, row_count)
    cols = _list_indices_in_range(x - grid.west, range_m, grid.cell_size, col_count)
    cells = (rows[:, None] * col_count + cols).ravel()
    cells = cells[grid.water.ravel()[cells]]
    centre_x, centre_y = grid.centres(cells)
    samples_per_side = min(int(np.ceil(_SAMPLES_PER_RANGE * grid.cell_size / range_m)), _MAX_SAMPLES_PER_SIDE)
    sample_offsets_m = ((np.arange(samples_per_side) + 0.5) / samples_per_side - 0.5) * grid.cell_size
    delta_x = (centre_x - x)[:, None, None] + sample_offsets_m
    delta_y = (centre_y - y)[:, None, None] + sample_offsets_m[:, None]
    distances_m = np.hypot(delta_x, delta_y).reshape(len(cells), samples_per_side**2)
    is_in_range = distances_m.min(axis=1) <= range_m
    return cells[is_in_range], distances_m[is_in_range]


def _list_indices_in_range(offset_m: float, range_m: float, cell_size: float, axis_length: int) -> np.ndarray:
    """List the rows or columns within `range_m` of a point `offset_m` from the grid's origin along that axis."""
    start = max(int((offset_m - range_m) // cell_size), 0)
    stop = min(int((offset_m + range_m) // cell_size) + 1, axis_length)
    return np.arange(start, stop)
