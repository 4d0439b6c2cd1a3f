"""The minimum number of time steps that the solvers need to move between two sets of cells.

A step goes from cell centre to cell centre through water, over at most `compute_max_step_cells`. Counting whole steps,
rather than dividing a distance by `mobility`, accounts for the distance lost to discretisation in each step.
"""

import math
from typing import NamedTuple

import numpy as np

from finpath.grid.connectivity import build_open_edge_mask, label_connected_components
from finpath.grid.detection_range import find_cells_in_range
from finpath.grid.distance import build_flat_graph, build_neighbour_mask, compute_distances, search_shortest_paths
from finpath.grid.grid import Grid
from finpath.grid.limits import compute_max_step_cells

UNREACHABLE_STEPS = 2**30
"""The step count that represents infinity: between cells that no water connects."""
_MAX_FULL_STEP_CELLS = 20
"""Longer steps are measured along the neighbour graph only, which shortens them by at most 1.3%."""
_MAX_CACHED_CELLS = 30_000_000

type CellSet = bytes
"""Sorted flat cell indices as int32 bytes, so that the set is hashable."""


class _SearchResult(NamedTuple):
    """The sorted `cells` within `step_limit` steps of a source, and the step count of each."""

    step_limit: int
    cells: np.ndarray
    step_counts: np.ndarray


class TravelTimes:
    """Step counts between cell sets, from cached shortest-path searches that extend only as far as each query needs.

    Attributes:
        grid: The study's grid.
        receiver_xy: (receivers, 2) positions in the grid's coordinates, in metres.
        max_step_cells: The length of the longest step, in cells.
        range_radius_m: An upper bound on the distance from a receiver to the centre of a cell in its range.
        range_cells: For each receiver, the cells in its detection range.
    """

    def __init__(self, grid: Grid, receiver_xy: np.ndarray, detection_range: float, mobility: float) -> None:
        self.grid = grid
        self.receiver_xy = receiver_xy
        self.max_step_cells = compute_max_step_cells(mobility, grid.cell_size)
        self.range_radius_m = detection_range + grid.cell_size / math.sqrt(2)
        self.range_cells = [pack_cells(find_cells_in_range(grid, x, y, detection_range)[0]) for x, y in receiver_xy]
        self._is_in_range = np.zeros(grid.water.size, bool)
        for cell_set in self.range_cells:
            self._is_in_range[unpack_cells(cell_set)] = True
        self._component_labels = label_connected_components(grid.open_edge_mask).ravel()
        self._full_step_offsets = _find_full_step_offsets(self.max_step_cells)
        self._search_cache: dict[CellSet, _SearchResult] = {}
        self._cached_cell_count = 0
        self._min_steps_cache: dict[tuple[CellSet, CellSet], int] = {}

    def get_components(self, cell_set: CellSet) -> set[int]:
        """Return the labels of the connected components of water in which `cell_set` has cells."""
        return set(self._component_labels[unpack_cells(cell_set)].tolist())

    def count_min_steps(self, source: CellSet, target: CellSet) -> int:
        """Return the fewest steps from any cell of `source` to any of `target`, which must be in a receiver's range."""
        if (source, target) not in self._min_steps_cache:
            cells = self.find_connected_cells(source, target)
            step_counts = _look_up_steps(cells, unpack_cells(source), 0)
            step_limit = 0
            while len(cells) and step_counts.min() == UNREACHABLE_STEPS:
                step_limit, step_counts = self._extend_search(source, cells, step_limit, UNREACHABLE_STEPS)
            min_steps = int(step_counts.min(initial=UNREACHABLE_STEPS))
            self._min_steps_cache[source, target] = min_steps
            self._min_steps_cache[target, source] = min_steps
        return self._min_steps_cache[source, target]

    def find_connected_cells(self, source: CellSet, target: CellSet) -> np.ndarray:
        """Return the cells of `target` that water connects to `source`."""
        cells = unpack_cells(target)
        components = self.get_components(source)
        if self.get_components(target) <= components:
            return cells
        return cells[np.isin(self._component_labels[cells], list(components))]

    def count_steps(self, source: CellSet, cells: np.ndarray, max_steps: int) -> np.ndarray:
        """Return the fewest steps from `source` to each of `cells`, which must be connected to it.

        Counts over `max_steps` may be returned as `UNREACHABLE_STEPS`.
        """
        step_counts = _look_up_steps(cells, unpack_cells(source), 0)
        step_limit = 0
        while step_limit < max_steps and step_counts.max(initial=0) == UNREACHABLE_STEPS:
            step_limit, step_counts = self._extend_search(source, cells, step_limit, max_steps)
        return step_counts

    def _extend_search(
        self, source: CellSet, cells: np.ndarray, previous_limit: int, max_steps: int
    ) -> tuple[int, np.ndarray]:
        """Search beyond `previous_limit` steps, and return the new limit and the step count of each of `cells`."""
        result = self._search_cache.get(source)
        if result is None or result.step_limit <= previous_limit:
            rows, cols = np.divmod(np.append(unpack_cells(source)[0], cells), self.grid.shape[1])
            straight_steps = math.ceil(np.hypot(rows[1:] - rows[0], cols[1:] - cols[0]).min() / self.max_step_cells)
            result = self._run_search(source, max(2 * previous_limit, min(straight_steps, max_steps), 1))
        return result.step_limit, _look_up_steps(cells, result.cells, result.step_counts)

    def _run_search(self, source: CellSet, step_limit: int) -> _SearchResult:
        """Run Dijkstra's algorithm for `step_limit` steps on a window around `source`, and cache the result."""
        grid_width = self.grid.shape[1]
        margin = int(step_limit * self.max_step_cells) + 1
        source_rows, source_cols = np.divmod(unpack_cells(source).astype(np.int64), grid_width)
        top = max(int(source_rows.min()) - margin, 0)
        left = max(int(source_cols.min()) - margin, 0)
        window = slice(top, int(source_rows.max()) + margin + 1), slice(left, int(source_cols.max()) + margin + 1)
        neighbour_mask = np.ascontiguousarray(self.grid.neighbour_mask[window])
        graph = build_flat_graph(neighbour_mask)._replace(
            open_edge_mask=np.ascontiguousarray(self.grid.open_edge_mask[window]),
            max_step_cells=self.max_step_cells,
            full_step_offsets=self._full_step_offsets,
        )
        window_width = neighbour_mask.shape[1]
        sources = (source_rows - top) * window_width + source_cols - left
        # A cost encodes the step count times `cost_per_step`, plus the distance covered in the current step.
        cost_per_step = self.max_step_cells + 1
        max_cost = step_limit * cost_per_step + self.max_step_cells
        costs = np.full(neighbour_mask.size, np.inf)
        _, reached = search_shortest_paths(graph, sources, max_cost, -1, 0.0, costs, np.empty(0, np.int32))
        reached = np.sort(reached)
        rows, cols = np.divmod(reached, window_width)
        cells = (rows + top) * grid_width + cols + left
        step_counts = (costs[reached] / cost_per_step).astype(np.int64)

        keep_mask = self._is_in_range[cells] | (step_counts == 0)
        self._cached_cell_count += int(keep_mask.sum())
        if self._cached_cell_count > _MAX_CACHED_CELLS:
            self._search_cache = {}
            self._cached_cell_count = 0
        result = _SearchResult(step_limit, cells[keep_mask].astype(np.int32), step_counts[keep_mask].astype(np.int32))
        self._search_cache[source] = result
        return result


def pack_cells(cells: np.ndarray) -> CellSet:
    """Convert sorted flat cell indices to a `CellSet`."""
    return cells.astype(np.int32).tobytes()


def unpack_cells(cell_set: CellSet) -> np.ndarray:
    """Convert a `CellSet` to a read-only array of flat cell indices."""
    return np.frombuffer(cell_set, np.int32)


def _look_up_steps(cells: np.ndarray, reached_cells: np.ndarray, step_counts: np.ndarray | int) -> np.ndarray:
    """Return the step count of each of `cells` that is in the sorted `reached_cells`, else `UNREACHABLE_STEPS`."""
    indices = reached_cells[:-1].searchsorted(cells)
    counts = step_counts if isinstance(step_counts, int) else step_counts[indices]
    return np.where(reached_cells[indices] == cells, counts, UNREACHABLE_STEPS)


def _find_full_step_offsets(max_step_cells: float) -> np.ndarray:
    """Return (row, column) of the straight moves that fit in one step although their neighbour-graph path does not."""
    radius = int(max_step_cells) if max_step_cells <= _MAX_FULL_STEP_CELLS else 0
    side = 2 * radius + 1
    open_water = build_neighbour_mask(build_open_edge_mask(np.ones((side, side), bool)))
    graph_distances = compute_distances(open_water, np.array([side**2 // 2]), max_step_cells)
    rows, cols = np.mgrid[-radius : radius + 1, -radius : radius + 1]
    is_missed = (np.hypot(rows, cols) <= max_step_cells) & np.isinf(graph_distances)
    return np.column_stack([rows[is_missed], cols[is_missed]])
