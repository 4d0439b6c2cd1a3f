"""Lines of sight and shortest paths through water. Distances are in cells, between cell centres."""

import heapq
import math
from typing import NamedTuple

import numpy as np
from numba import njit

from finpath.grid.connectivity import EAST, NORTH, SOUTH, WEST

# With this 32-neighbourhood, a distance over open water is at most 1.3% longer than the straight line.
NEIGHBOUR_OFFSETS = np.array([(row, col) for row in range(-3, 4) for col in range(-3, 4) if math.gcd(row, col) == 1])
NEIGHBOUR_DISTANCES = np.hypot(NEIGHBOUR_OFFSETS[:, 0], NEIGHBOUR_OFFSETS[:, 1])


@njit(cache=True, nogil=True)
def has_line_of_sight(
    open_edge_mask: np.ndarray, row: int, col: int, to_row: int, to_col: int, allow_corner_contact: bool = True
) -> bool:
    """Test whether the straight line between two cell centres stays in water, by traversing the cells on it.

    Args:
        open_edge_mask: uint8 (rows, columns), from `build_open_edge_mask`.
        row: Row of the first cell.
        col: Column of the first cell.
        to_row: Row of the second cell.
        to_col: Column of the second cell.
        allow_corner_contact: Whether the line may touch the corner of one land cell. It never passes between two.

    Returns:
        True if the line crosses only open edges.
    """
    row_span = abs(to_row - row)
    col_span = abs(to_col - col)
    row_step, row_edge = (1, SOUTH) if to_row > row else (-1, NORTH)
    col_step, col_edge = (1, EAST) if to_col > col else (-1, WEST)
    # Bresenham's error term: positive if the line enters the next column before the next row, 0 at a corner.
    error = col_span - row_span
    while row != to_row or col != to_col:
        edges = open_edge_mask[row, col]
        if error > 0:
            if not edges & col_edge:
                return False
            col += col_step
            error -= 2 * row_span
        elif error < 0:
            if not edges & row_edge:
                return False
            row += row_step
            error += 2 * col_span
        else:
            is_open_via_col = edges & col_edge != 0 and open_edge_mask[row, col + col_step] & row_edge != 0
            is_open_via_row = edges & row_edge != 0 and open_edge_mask[row + row_step, col] & col_edge != 0
            if allow_corner_contact:
                is_open = is_open_via_col or is_open_via_row
            else:
                is_open = is_open_via_col and is_open_via_row
            if not is_open:
                return False
            row += row_step
            col += col_step
            error += 2 * (col_span - row_span)
    return True


@njit(nogil=True)
def _compute_neighbour_bits(open_edge_mask: np.ndarray, row: int, col: int, allow_corner_contact: bool) -> int:
    """Compute one cell's entry of the neighbour mask."""
    bits = 0
    if open_edge_mask[row, col]:
        for neighbour in range(len(NEIGHBOUR_OFFSETS)):
            to_row = row + NEIGHBOUR_OFFSETS[neighbour, 0]
            to_col = col + NEIGHBOUR_OFFSETS[neighbour, 1]
            if has_line_of_sight(open_edge_mask, row, col, to_row, to_col, allow_corner_contact):
                bits |= 1 << neighbour
    return bits


@njit(cache=True, nogil=True)
def build_neighbour_mask(open_edge_mask: np.ndarray, allow_corner_contact: bool = True) -> np.ndarray:
    """Build the adjacency of the graph on which shortest paths are found.

    Args:
        open_edge_mask: uint8 (rows, columns), from `build_open_edge_mask`.
        allow_corner_contact: As in `has_line_of_sight`.

    Returns:
        uint32 (rows, columns). Bit n is set if the cell at `NEIGHBOUR_OFFSETS[n]` is in line of sight.
    """
    row_count, col_count = open_edge_mask.shape
    neighbour_mask = np.zeros((row_count, col_count), np.uint32)
    for row in range(row_count):
        for col in range(col_count):
            neighbour_mask[row, col] = _compute_neighbour_bits(open_edge_mask, row, col, allow_corner_contact)
    return neighbour_mask


class SearchGraph(NamedTuple):
    """The edges and the cost function of a shortest-path search.

    Attributes:
        neighbour_mask: uint32 (rows, columns), from `build_neighbour_mask`, or a window of it. If `open_edge_mask` is
            not empty, zeros are filled in on demand, without corner contact.
        open_edge_mask: uint8 (rows, columns). May be empty if `neighbour_mask` is complete and there are no
            `full_step_offsets`.
        seabed: float32 (rows, columns) bottom depths in cells, whose changes add to the distance; or empty.
        max_step_cells: If positive, a path is made of whole time steps of at most this length, each from a cell centre
            to a cell centre. A cost is then step count × (`max_step_cells` + 1) + the distance covered in the last
            step, so a path with fewer steps is always cheaper.
        full_step_offsets: (moves, 2) row and column offsets of straight moves, in addition to `NEIGHBOUR_OFFSETS`,
            that take one whole step.
    """

    neighbour_mask: np.ndarray
    open_edge_mask: np.ndarray
    seabed: np.ndarray
    max_step_cells: float
    full_step_offsets: np.ndarray


@njit(cache=True, nogil=True)
def build_flat_graph(neighbour_mask: np.ndarray) -> SearchGraph:
    """Build the graph on a (rows, columns) `neighbour_mask` whose cost is horizontal distance."""
    return SearchGraph(
        neighbour_mask, np.empty((0, 0), np.uint8), np.empty((0, 0), np.float32), 0.0, np.empty((0, 2), np.int64)
    )


@njit(cache=True, nogil=True)
def search_shortest_paths(
    graph: SearchGraph,
    sources: np.ndarray,
    max_cost: float,
    goal: int,
    goal_radius: float,
    cost: np.ndarray,
    parent: np.ndarray,
) -> tuple[int, np.ndarray]:
    """Run Dijkstra's algorithm from `sources`, or A* if there is a `goal`. All searches on the grid use this function.

    Args:
        graph: The edges and their costs.
        sources: int64 flat indices of the cells to start from.
        max_cost: Cost beyond which cells are not visited.
        goal: Flat index of the cell to find, or −1 to visit every reachable cell.
        goal_radius: The search ends at the first cell within this many cells of `goal`.
        cost: (cells,) output for the cost of each visited cell. Must be infinite on entry.
        parent: int32 (cells,) output for the predecessor of each visited cell, or empty.

    Returns:
        The cell at which the search ended, or −1; and the cells whose `cost` was set.
    """
    neighbour_mask, open_edge_mask, seabed, max_step_cells, full_step_offsets = graph
    row_count, col_count = neighbour_mask.shape
    cost_per_step = max_step_cells + 1
    goal_row, goal_col = divmod(goal, col_count)
    neighbour_count = len(NEIGHBOUR_OFFSETS)

    def compute_heuristic(row: int, col: int) -> float:
        return max(math.sqrt((row - goal_row) ** 2 + (col - goal_col) ** 2) - goal_radius, 0.0) if goal >= 0 else 0.0

    visited = [np.int64(cell) for cell in sources]
    frontier = [(max_step_cells + compute_heuristic(cell // col_count, cell % col_count), cell) for cell in visited]
    heapq.heapify(frontier)
    cost[sources] = max_step_cells
    while frontier:
        priority, cell = heapq.heappop(frontier)
        row, col = divmod(cell, col_count)
        cell_cost = cost[cell]
        heuristic = compute_heuristic(row, col)
        if priority > cell_cost + heuristic + 1e-10:  # The heap entry is stale.
            continue
        if goal >= 0 and heuristic == 0:
            return int(cell), np.array(visited)
        if open_edge_mask.size and not neighbour_mask[row, col]:
            neighbour_mask[row, col] = _compute_neighbour_bits(open_edge_mask, row, col, False)
        next_step_cost = (int(cell_cost / cost_per_step) + 1) * cost_per_step
        neighbour_bits = neighbour_mask[row, col]
        move_count = neighbour_count
        if next_step_cost < max_cost:
            move_count += len(full_step_offsets)
        for move in range(move_count):
            if move >= neighbour_count:
                to_row = row + full_step_offsets[move - neighbour_count, 0]
                to_col = col + full_step_offsets[move - neighbour_count, 1]
                new_cost = next_step_cost + max_step_cells
            elif neighbour_bits >> move & 1 and not 0 < max_step_cells < NEIGHBOUR_DISTANCES[move]:
                to_row = row + NEIGHBOUR_OFFSETS[move, 0]
                to_col = col + NEIGHBOUR_OFFSETS[move, 1]
                length = _compute_length_on_seabed(seabed, row, col, move) if seabed.size else NEIGHBOUR_DISTANCES[move]
                new_cost = cell_cost + length
                if max_step_cells > 0 and new_cost > next_step_cost - 1:
                    new_cost = next_step_cost + NEIGHBOUR_DISTANCES[move]
            else:
                continue
            if new_cost > max_cost or not (0 <= to_row < row_count and 0 <= to_col < col_count):
                continue
            to_cell = to_row * col_count + to_col
            if new_cost >= cost[to_cell] - 1e-9:
                continue
            if move < neighbour_count or has_line_of_sight(open_edge_mask, row, col, to_row, to_col):
                if cost[to_cell] == np.inf:
                    visited.append(to_cell)
                cost[to_cell] = new_cost
                if parent.size:
                    parent[to_cell] = cell
                if new_cost + 1 <= max_cost or goal >= 0:
                    heapq.heappush(frontier, (new_cost + compute_heuristic(to_row, to_col), to_cell))
    return -1, np.array(visited)


@njit(cache=True, nogil=True)
def compute_distances(neighbour_mask: np.ndarray, sources: np.ndarray, limit: float = np.inf) -> np.ndarray:
    """Compute the shortest distance through water from the nearest of `sources` to every cell.

    Args:
        neighbour_mask: uint32 (rows, columns), from `build_neighbour_mask`, or a window of it.
        sources: Flat indices into `neighbour_mask`.
        limit: Maximum distance to search, in cells.

    Returns:
        (rows, columns) distances in cells; infinite on land and beyond `limit`.
    """
    distances = np.full(neighbour_mask.size, np.inf)
    graph = build_flat_graph(neighbour_mask)
    search_shortest_paths(graph, sources.astype(np.int64), float(limit), -1, 0.0, distances, np.empty(0, np.int32))
    return distances.reshape(neighbour_mask.shape)


@njit(nogil=True)
def _compute_length_on_seabed(seabed: np.ndarray, row: int, col: int, neighbour: int) -> float:
    """Compute the 3D length of the move to a neighbour, sampling the depth at each row or column that it crosses.

    Unsurveyed water counts as level.
    """
    row_offset, col_offset = NEIGHBOUR_OFFSETS[neighbour]
    sample_count = max(abs(row_offset), abs(col_offset))
    length = 0.0
    depth = float(seabed[row, col])
    for sample in range(1, sample_count + 1):
        sample_row = row + row_offset * sample / sample_count
        sample_col = col + col_offset * sample / sample_count
        floor_depth = seabed[math.floor(sample_row), math.floor(sample_col)]
        ceil_depth = seabed[math.ceil(sample_row), math.ceil(sample_col)]
        next_depth = float(ceil_depth if np.isnan(floor_depth) else floor_depth)
        if not np.isnan(ceil_depth - floor_depth):
            next_depth += (ceil_depth - floor_depth) * (sample_row % 1 + sample_col % 1)
        depth_change = 0.0 if np.isnan(next_depth - depth) else next_depth - depth
        length += math.hypot(NEIGHBOUR_DISTANCES[neighbour] / sample_count, depth_change)
        depth = next_depth
    return length
