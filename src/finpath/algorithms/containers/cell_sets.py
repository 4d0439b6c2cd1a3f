"""Interned sets of cells, with a cache of the distances through water from each set."""

from collections import OrderedDict
from threading import Lock
from typing import NamedTuple

import numpy as np

from finpath.grid.distance import compute_distances
from finpath.grid.grid import Grid

EMPTY_SET = -1
_MAX_CACHE_BYTES = 400_000_000


class BoundingBox(NamedTuple):
    """A rectangle of cells. `bottom` and `right` are exclusive."""

    top: int
    bottom: int
    left: int
    right: int


class DistanceWindow(NamedTuple):
    """Distances from a set of cells over part of the grid.

    Attributes:
        top: Grid row of the window's first row.
        left: Grid column of the window's first column.
        distances: float32 (rows, columns) distances in cells.
        limit: The distances are complete up to this many cells.
    """

    top: int
    left: int
    distances: np.ndarray
    limit: float


class CellSetRegistry:
    """Assigns an ID to each distinct set of cells, and caches its distances, because the same few sets recur.

    Attributes:
        cells: The sorted int32 cells of each set, by ID.
    """

    def __init__(self, grid: Grid) -> None:
        self._grid = grid
        self.cells: list[np.ndarray] = []
        self._ids: dict[bytes, int] = {}
        self._boxes: list[BoundingBox] = []
        self._windows: OrderedDict[int, DistanceWindow] = OrderedDict()
        self._cached_bytes = 0
        self._lock = Lock()

    def register_cells(self, cells: np.ndarray) -> int:
        """Return the ID of the sorted `cells`. Equal sets get equal IDs, and the empty set gets `EMPTY_SET`."""
        if not len(cells):
            return EMPTY_SET
        key = cells.astype(np.int32).tobytes()
        if key not in self._ids:
            self._ids[key] = len(self.cells)
            self.cells.append(np.frombuffer(key, np.int32))
            rows, cols = np.divmod(cells, self._grid.shape[1])
            self._boxes.append(BoundingBox(int(rows[0]), int(rows[-1]) + 1, int(cols.min()), int(cols.max()) + 1))
        return self._ids[key]

    def compute_bounding_box(self, set_id: int, radius: float) -> BoundingBox:
        """Compute the bounding box, clipped to the grid, of everything within `radius` cells of a set."""
        top, bottom, left, right = self._boxes[set_id]
        row_count, col_count = self._grid.shape
        margin = int(radius)
        return BoundingBox(
            max(top - margin, 0), min(bottom + margin, row_count), max(left - margin, 0), min(right + margin, col_count)
        )

    def select_reachable(self, source_id: int, radius: float, candidates_id: int) -> int:
        """Return the ID of the subset of `candidates_id` that is within `radius` cells of the set `source_id`."""
        if source_id == candidates_id:
            return candidates_id
        cells = self.cells[candidates_id]
        window = self.get_distances(source_id, radius)
        rows, cols = np.divmod(cells, self._grid.shape[1])
        rows = rows - window.top
        cols = cols - window.left
        row_count, col_count = window.distances.shape
        is_reachable = (rows >= 0) & (rows < row_count) & (cols >= 0) & (cols < col_count)
        is_reachable[is_reachable] = window.distances[rows[is_reachable], cols[is_reachable]] <= radius
        return self.register_cells(cells[is_reachable])

    def get_distances(self, set_id: int, radius: float) -> DistanceWindow:
        """Return the distances from a set out to at least `radius` cells, through a thread-safe LRU cache."""
        with self._lock:
            window = self._windows.get(set_id)
            if window is None or window.limit < radius:
                if window is not None:
                    self._cached_bytes -= window.distances.nbytes
                    # A set whose window was too small once will probably need a still larger one.
                    radius = 3 * radius
                window = self._compute_window(set_id, radius)
                self._windows[set_id] = window
                self._cached_bytes += window.distances.nbytes
            self._windows.move_to_end(set_id)
            while self._cached_bytes > _MAX_CACHE_BYTES and len(self._windows) > 2:
                _, evicted = self._windows.popitem(last=False)
                self._cached_bytes -= evicted.distances.nbytes
            return window

    def _compute_window(self, set_id: int, radius: float) -> DistanceWindow:
        top, bottom, left, right = self.compute_bounding_box(set_id, radius)
        neighbour_mask = np.ascontiguousarray(self._grid.neighbour_mask[top:bottom, left:right])
        rows, cols = np.divmod(self.cells[set_id].astype(np.int64), self._grid.shape[1])
        limit = np.inf if neighbour_mask.shape == self._grid.shape else radius
        distances = compute_distances(neighbour_mask, (rows - top) * (right - left) + cols - left, limit)
        return DistanceWindow(top, left, distances.astype(np.float32), limit)
