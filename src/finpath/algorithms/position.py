"""A point estimate and a 95% radius from the posterior of one step."""

from typing import Any

import numpy as np
from numba import njit

_RADIUS_BIN_COUNT = 256
# Below this radius in cells, the position within a cell changes the result, so cells are subdivided.
_SUBDIVISION_RADIUS_CELLS = 4.0
_SUBDIVISIONS_PER_SIDE = 4
_MAX_WEISZFELD_ITERATIONS = 40
_WEISZFELD_TOLERANCE = 1e-3
# Mean squared distance from the centre of a unit square to a uniformly distributed point in it.
_WITHIN_CELL_VARIANCE = 1 / 6


@njit(cache=True, nogil=True, error_model="numpy", fastmath=True)
def compute_centre_and_radius(
    rows: np.ndarray, cols: np.ndarray, mass: np.ndarray, median: bool = False
) -> tuple[float, float, float]:
    """Compute the centre of a discrete distribution, and the radius around it that contains 95% of the mass.

    Args:
        rows: float32 (cells,) row of each cell.
        cols: float32 (cells,) column of each cell.
        mass: float32 (cells,) probability of each cell. It need not be normalised.
        median: Whether the centre is the spatial (geometric) median instead of the mean.

    Returns:
        The row and column of the centre, and the radius, all in cells.
    """
    total_mass = np.float32(0)
    row_moment = np.float32(0)
    col_moment = np.float32(0)
    for cell in range(len(mass)):
        total_mass += mass[cell]
        row_moment += mass[cell] * (rows[cell] - rows[0])
        col_moment += mass[cell] * (cols[cell] - cols[0])
    row = rows[0] + row_moment / total_mass
    col = cols[0] + col_moment / total_mass
    if median:
        row, col = _compute_spatial_median(rows, cols, mass, row, col)
    second_moment = np.float32(0)
    for cell in range(len(mass)):
        second_moment += mass[cell] * ((rows[cell] - row) ** 2 + (cols[cell] - col) ** 2)
    # By Markov's inequality, under 5% of the mass lies beyond √20 root-mean-square distances.
    max_radius = np.sqrt(20 * (second_moment / total_mass + _WITHIN_CELL_VARIANCE))
    radius = _compute_radius(rows, cols, mass, row, col, np.float32(0.95) * total_mass, max_radius, 1)
    if radius >= _SUBDIVISION_RADIUS_CELLS:
        return row, col, radius

    # Subdivision changes the radius by less than a cell, so only the cells in an annulus around it are subdivided.
    annulus_rows, annulus_cols, annulus_mass = np.empty((3, len(mass)), np.float32)
    count = 0
    inner_mass = 0.0
    inner_radius_squared = np.float32(max(radius - 1.5, 0) ** 2)
    outer_radius_squared = np.float32((radius + 1.5) ** 2)
    for cell in range(len(mass)):
        distance_squared = (rows[cell] - row) ** 2 + (cols[cell] - col) ** 2
        if distance_squared < inner_radius_squared:
            inner_mass += mass[cell]
        elif distance_squared < outer_radius_squared:
            annulus_rows[count] = rows[cell]
            annulus_cols[count] = cols[cell]
            annulus_mass[count] = mass[cell]
            count += 1
    target_mass = np.float32(0.95 * total_mass - inner_mass)
    refined_radius = _compute_radius(
        annulus_rows[:count],
        annulus_cols[:count],
        annulus_mass[:count],
        row,
        col,
        target_mass,
        radius + 1,
        _SUBDIVISIONS_PER_SIDE,
    )
    return row, col, refined_radius


@njit(cache=True, nogil=True, error_model="numpy", fastmath=True)
def _compute_spatial_median(
    rows: np.ndarray, cols: np.ndarray, mass: np.ndarray, row: np.float32, col: np.float32
) -> tuple[Any, Any]:
    """Minimise the mean distance by Weiszfeld's algorithm, starting from `row` and `col`."""
    tolerance = _WEISZFELD_TOLERANCE * mass.sum()
    for _ in range(_MAX_WEISZFELD_ITERATIONS):
        total_weight = np.float32(0)
        row_moment = np.float32(0)
        col_moment = np.float32(0)
        for cell in range(len(mass)):
            row_offset = np.float32(rows[cell] - row)
            col_offset = np.float32(cols[cell] - col)
            # The within-cell variance keeps the median from snapping to a cell centre.
            weight = mass[cell] / np.sqrt(
                row_offset * row_offset + col_offset * col_offset + np.float32(_WITHIN_CELL_VARIANCE)
            )
            total_weight += weight
            row_moment += weight * row_offset
            col_moment += weight * col_offset
        row = row + row_moment / total_weight
        col = col + col_moment / total_weight
        if abs(row_moment) + abs(col_moment) < tolerance:
            break
    return row, col


@njit(cache=True, nogil=True, error_model="numpy", fastmath=True)
def _compute_radius(
    rows: np.ndarray,
    cols: np.ndarray,
    mass: np.ndarray,
    row: float,
    col: float,
    target_mass: float | np.floating,
    max_radius: float,
    subdivisions: int,
) -> float:
    """Find the radius around (`row`, `col`) that contains `target_mass`, from a histogram of distances.

    Each cell's mass is divided among `subdivisions` × `subdivisions` points.
    """
    histogram = np.zeros(_RADIUS_BIN_COUNT + 1, np.float32)
    bins_per_cell = np.float32(_RADIUS_BIN_COUNT / max_radius)
    bin_indices = np.empty(len(mass), np.uint32)
    for point in range(subdivisions * subdivisions):
        origin_row = np.float32(row + 0.5 - (point // subdivisions + 0.5) / subdivisions)
        origin_col = np.float32(col + 0.5 - (point % subdivisions + 0.5) / subdivisions)
        for cell in range(len(mass)):
            distance = np.sqrt((rows[cell] - origin_row) ** 2 + (cols[cell] - origin_col) ** 2)
            bin_indices[cell] = np.int32(min(distance * bins_per_cell, np.float32(_RADIUS_BIN_COUNT)))
        for cell in range(len(mass)):
            histogram[bin_indices[cell]] += mass[cell]
    remaining_mass = target_mass * subdivisions * subdivisions
    for bin_index in range(_RADIUS_BIN_COUNT):
        if histogram[bin_index] >= remaining_mass:
            return (bin_index + remaining_mass / histogram[bin_index]) / bins_per_cell
        remaining_mass -= histogram[bin_index]
    return max_radius
