"""The moves from one cell, classified as straight, blocked by land, or lengthened by a detour around land."""

import numpy as np
from numba import njit

from finpath.grid.connectivity import EAST, NORTH, SOUTH, WEST
from finpath.grid.distance import compute_distances, has_line_of_sight

# A move code is one of these two values, or the length of a detour in fixed point.
STRAIGHT = 0
BLOCKED = 65535
LENGTH_UNITS_PER_CELL = 64


def list_move_offsets(max_step_cells: float) -> np.ndarray:
    """Return the (moves, 2) row and column offsets of every move of at most `max_step_cells` cells."""
    axis_offsets = np.arange(-int(max_step_cells), int(max_step_cells) + 1)
    offsets = np.stack(np.meshgrid(axis_offsets, axis_offsets, indexing="ij"), axis=-1).reshape(-1, 2)
    return offsets[np.hypot(*offsets.T) <= max_step_cells]


@njit(cache=True, nogil=True)
def compute_move_codes(
    open_edge_mask: np.ndarray,
    neighbour_mask: np.ndarray,
    row: int,
    col: int,
    offsets: np.ndarray,
    max_step_cells: float,
) -> np.ndarray:
    """Classify the moves from one cell.

    The code is symmetric in the two cells, so one table serves both the forward and the backward recursion.

    Args:
        open_edge_mask: uint8 (rows, columns), from `build_open_edge_mask`.
        neighbour_mask: uint32 (rows, columns), from `build_neighbour_mask`.
        row: Row of the source cell.
        col: Column of the source cell.
        offsets: (moves, 2), from `list_move_offsets`.
        max_step_cells: Maximum length of a move, in cells.

    Returns:
        uint16 (moves,): `STRAIGHT`, `BLOCKED`, or the length of the detour in cells × `LENGTH_UNITS_PER_CELL`.
    """
    row_count, col_count = open_edge_mask.shape
    radius = int(max_step_cells)
    top = max(row - radius, 0)
    left = max(col - radius, 0)
    codes = np.full(len(offsets), BLOCKED, np.uint16)
    distances = np.empty((0, 0))  # Computed at the first detour.
    is_rectangle_open = _find_open_rectangles(open_edge_mask, row, col, radius)
    for move in range(len(offsets)):
        to_row = row + offsets[move, 0]
        to_col = col + offsets[move, 1]
        if not (0 <= to_row < row_count and 0 <= to_col < col_count):
            continue
        if not open_edge_mask[to_row, to_col] and (to_row != row or to_col != col):
            continue
        is_unobstructed = is_rectangle_open[radius + offsets[move, 0], radius + offsets[move, 1]]
        if is_unobstructed or has_line_of_sight(open_edge_mask, row, col, to_row, to_col):
            codes[move] = STRAIGHT
        else:
            if not distances.size:
                window = np.ascontiguousarray(neighbour_mask[top : row + radius + 1, left : col + radius + 1])
                source = (row - top) * window.shape[1] + col - left
                distances = compute_distances(window, np.array([source]), max_step_cells)
            distance = distances[to_row - top, to_col - left]
            if distance <= max_step_cells:
                codes[move] = round(distance * LENGTH_UNITS_PER_CELL)
    return codes


@njit(cache=True, nogil=True)
def _find_open_rectangles(open_edge_mask: np.ndarray, row: int, col: int, radius: int) -> np.ndarray:
    """Flag each cell within `radius` whose bounding rectangle with the source has no closed edge.

    This avoids most line-of-sight tests.
    """
    row_count, col_count = open_edge_mask.shape
    is_open = np.zeros((2 * radius + 1, 2 * radius + 1), np.bool_)
    for row_sign, inward_row_edge in ((1, NORTH), (-1, SOUTH)):
        for col_sign, inward_col_edge in ((1, WEST), (-1, EAST)):
            width = min(radius, col_count - 1 - col if col_sign > 0 else col) + 1
            height = min(radius, row_count - 1 - row if row_sign > 0 else row) + 1
            for row_distance in range(height):
                for col_distance in range(width):
                    required_edges = (inward_row_edge if row_distance else 0) | (inward_col_edge if col_distance else 0)
                    edges = open_edge_mask[row + row_distance * row_sign, col + col_distance * col_sign]
                    if edges & required_edges != required_edges:
                        width = col_distance
                        break
                    is_open[radius + row_distance * row_sign, radius + col_distance * col_sign] = True
    return is_open
