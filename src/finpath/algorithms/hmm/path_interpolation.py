"""Conversion of a sampled path through nodes and solver steps to a path through cells and time steps."""

from typing import NamedTuple

import numpy as np

from finpath.algorithms.hmm.simd import kernel
from finpath.grid.distance import build_flat_graph, has_line_of_sight, search_shortest_paths
from finpath.results.estimate import OFF_GRID

_MAX_ATTEMPTS = 20


class PathConstraints(NamedTuple):
    """What all paths of one sequence share. Distances are in cells."""

    open_edge_mask: np.ndarray
    neighbour_mask: np.ndarray
    node_cell_starts: np.ndarray
    node_cells: np.ndarray
    """The cells of each node, in CSR form."""
    cell_to_node: np.ndarray
    """Shape (levels, cells)."""
    level: np.ndarray
    time_step_count: np.ndarray
    point_count: np.ndarray
    """For each solver step: its mesh level, its time steps, and the positions that it gets in the output."""
    circle_starts: np.ndarray
    circle_row: np.ndarray
    circle_col: np.ndarray
    circle_radius: np.ndarray
    """At a solver step with any circles, from detections or known positions, the animal is inside one."""
    max_step: float
    max_seabed_m: np.ndarray
    depth_m: np.ndarray
    """Of each cell, and of the animal at each solver step (or NaN). Cells that are deep enough are preferred."""


@kernel
def interpolate_path(
    constraints: PathConstraints, nodes: np.ndarray, rms_steps: np.ndarray, rng: np.random.Generator, cells: np.ndarray
) -> float:
    """Fill `cells` with a path that stays in water and within `max_step`, and return its longest step.

    `nodes` is negative where the animal is lost. `rms_steps` is each solver step's root-mean-square time step.
    """
    open_edges = constraints.open_edge_mask
    col_count = open_edges.shape[1]
    step_indices = np.empty(len(cells), np.int32)
    cell = OFF_GRID
    point = 0
    for step_index, node in enumerate(nodes):
        target = _sample_cell(constraints, step_index, node, cell, rms_steps[step_index], rng)
        row = float(cell // col_count)
        col = float(cell % col_count)
        for remaining in range(constraints.point_count[step_index], 0, -1):
            if remaining == 1 or cell < 0 or target < 0:
                cell = target
            else:
                # A Brownian bridge, which stays put wherever land blocks it.
                sd = rms_steps[step_index] * np.sqrt((remaining - 1) / remaining / 2)
                next_row = row + (target // col_count - row) / remaining + sd * rng.standard_normal()
                next_col = col + (target % col_count - col) / remaining + sd * rng.standard_normal()
                if has_line_of_sight(open_edges, cell // col_count, cell % col_count, round(next_row), round(next_col)):
                    row = next_row
                    col = next_col
                    cell = round(row) * col_count + round(col)
            cells[point] = cell
            step_indices[point] = step_index
            point += 1
    return _limit_step_lengths(constraints, step_indices, cells)


@kernel
def _sample_cell(
    constraints: PathConstraints,
    step_index: int,
    node: int,
    previous_cell: int,
    rms_step: float,
    rng: np.random.Generator,
) -> int:
    """Draw a cell of `node` by rejection sampling, within the step's circles and if possible deep enough."""
    start = constraints.node_cell_starts[max(node, 0)]
    cell_count = constraints.node_cell_starts[node + 1] - start if node >= 0 else 0
    if not cell_count:
        return OFF_GRID
    # Within one node, the animal changes cell about as often as its steps would take it across the node.
    is_staying = (
        previous_cell >= 0
        and constraints.cell_to_node[constraints.level[step_index], previous_cell] == node
        and rng.random() * cell_count > 3 * constraints.time_step_count[step_index] * rms_step**2
    )
    cell = previous_cell
    if not constraints.point_count[step_index]:
        return cell
    for attempt in range(_MAX_ATTEMPTS):
        if attempt or not is_staying:
            cell = constraints.node_cells[start + int(rng.random() * cell_count)]
        is_too_shallow = constraints.depth_m[step_index] > constraints.max_seabed_m[cell]
        if _is_in_circles(constraints, step_index, cell) and not (is_too_shallow and 2 * attempt < _MAX_ATTEMPTS):
            return cell
    return _move_into_circles(constraints, step_index, cell)


@kernel
def _move_into_circles(constraints: PathConstraints, step_index: int, cell: int) -> int:
    """Move towards the nearest circle's centre as far as water allows, for a node with only a corner in range."""
    col_count = constraints.open_edge_mask.shape[1]
    row = cell // col_count
    col = cell % col_count
    circles = slice(constraints.circle_starts[step_index], constraints.circle_starts[step_index + 1])
    row_offsets = constraints.circle_row[circles] - row
    col_offsets = constraints.circle_col[circles] - col
    nearest = np.argmin(row_offsets**2 + col_offsets**2)
    for fraction in np.linspace(0, 1, _MAX_ATTEMPTS):
        next_row = round(row + fraction * row_offsets[nearest])
        next_col = round(col + fraction * col_offsets[nearest])
        if _is_in_circles(constraints, step_index, cell):
            break
        if not has_line_of_sight(constraints.open_edge_mask, row, col, next_row, next_col):
            break
        cell = next_row * col_count + next_col
    return cell


@kernel
def _limit_step_lengths(constraints: PathConstraints, step_indices: np.ndarray, cells: np.ndarray) -> float:
    """Shorten steps that are too long or cross land, forwards and backwards in turn, and return the longest left."""
    open_edges = constraints.open_edge_mask
    col_count = open_edges.shape[1]
    costs = np.empty(0)
    parents = np.empty(0, np.int32)
    longest = 0.0
    for iteration in range(2 * _MAX_ATTEMPTS):
        direction = 1 - 2 * (iteration % 2)
        if direction > 0 and iteration and longest <= constraints.max_step:
            break
        for point in range(1, len(cells)) if direction > 0 else range(len(cells) - 2, -1, -1):
            source = cells[point - direction]
            target = cells[point]
            if source < 0 or target < 0 or source == target:
                continue
            later_index = step_indices[max(point, point - direction)]
            time_steps = constraints.time_step_count[later_index] / constraints.point_count[later_index]
            max_length = constraints.max_step * time_steps
            length = _compute_distance(source, target, col_count)
            is_clear = has_line_of_sight(
                open_edges, source // col_count, source % col_count, target // col_count, target % col_count
            )
            if length > max_length or not is_clear:
                if not (is_clear or len(costs)):
                    costs = np.full(open_edges.size, np.inf)
                    parents = np.empty(open_edges.size, np.int32)
                shortened = _truncate_step(constraints, source, target, max_length, is_clear, costs, parents)
                if _is_in_circles(constraints, step_indices[point], shortened):
                    cells[point] = shortened
                    length = _compute_distance(source, shortened, col_count)
            longest = max(longest, length / time_steps) if direction < 0 else 0.0
    return longest


@kernel
def _compute_distance(first: int, second: int, col_count: int) -> float:
    return np.sqrt((first // col_count - second // col_count) ** 2 + (first % col_count - second % col_count) ** 2)


@kernel
def _is_in_circles(constraints: PathConstraints, step_index: int, cell: int) -> bool:
    """Test whether `cell` is inside one of the step's circles. Without any, every cell is."""
    col_count = constraints.open_edge_mask.shape[1]
    start = constraints.circle_starts[step_index]
    stop = constraints.circle_starts[step_index + 1]
    for circle in range(start, stop):
        row_offset = cell // col_count - constraints.circle_row[circle]
        col_offset = cell % col_count - constraints.circle_col[circle]
        if row_offset**2 + col_offset**2 <= constraints.circle_radius[circle] ** 2:
            return True
    return start == stop


@kernel
def _truncate_step(
    constraints: PathConstraints,
    source: int,
    target: int,
    max_length: float,
    is_clear: bool,
    costs: np.ndarray,
    parents: np.ndarray,
) -> int:
    """Return the furthest cell within `max_length` of `source` on the shortest route through water to `target`."""
    open_edges = constraints.open_edge_mask
    col_count = open_edges.shape[1]
    if not is_clear:
        graph = build_flat_graph(constraints.neighbour_mask)
        end, visited = search_shortest_paths(graph, np.array([np.int64(source)]), np.inf, target, 0.0, costs, parents)
        while end >= 0 and costs[target] > max_length and parents[target] != source:
            target = parents[target]
        costs[visited] = np.inf
    length = _compute_distance(source, target, col_count)
    if length <= max_length:
        return target
    row = source // col_count
    col = source % col_count
    for distance in np.arange(max_length, 0.5, -0.5):
        next_row = round(row + (target // col_count - row) * distance / length)
        next_col = round(col + (target % col_count - col) * distance / length)
        cell = next_row * col_count + next_col
        is_near_enough = _compute_distance(source, cell, col_count) <= max_length
        if is_near_enough and has_line_of_sight(open_edges, row, col, next_row, next_col):
            return cell
    return source
