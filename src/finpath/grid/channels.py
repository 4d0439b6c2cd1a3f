"""Selection of the water fragment that each cell represents, so that narrow channels stay connected.

A fragment is one connected polygon of the water within one cell. Two fragments are adjacent if they share part of a
cell edge.
"""

from collections import defaultdict, deque
from collections.abc import Callable, Iterable
from itertools import product

import numpy as np
from scipy.sparse import coo_array
from scipy.sparse.csgraph import connected_components, dijkstra

Cell = tuple[int, int]
_NEIGHBOURHOOD_RADIUS = 2
"""Fragments that are connected within this many cells count as one body of water."""


class FragmentSelector:
    """Selects the largest fragment of each cell, and then the fragments of any channel that this would disconnect.

    Attributes:
        is_selected: Whether each fragment is selected.
    """

    def __init__(self, rows: np.ndarray, cols: np.ndarray, areas: np.ndarray, adjacent_pairs: np.ndarray) -> None:
        """Select the largest fragment of each cell.

        Args:
            rows: (fragments,) row of each fragment's cell.
            cols: (fragments,) column of each fragment's cell.
            areas: (fragments,) area of each fragment.
            adjacent_pairs: (2, pairs) indices of adjacent fragments, each pair once.
        """
        fragment_count = len(rows)
        directed = coo_array(
            (np.ones(adjacent_pairs.shape[1]), tuple(adjacent_pairs.astype(np.int32))),
            shape=(fragment_count, fragment_count),
        )
        self._adjacency = (directed + directed.T).tocsr()
        self._neighbour_starts = self._adjacency.indptr.tolist()
        self._neighbours = self._adjacency.indices.tolist()
        self._cells: list[Cell] = list(zip(rows.tolist(), cols.tolist(), strict=True))
        self._fragments_by_cell: dict[Cell, list[int]] = defaultdict(list)
        for fragment in np.argsort(-areas, kind="stable").tolist():
            self._fragments_by_cell[self._cells[fragment]].append(fragment)
        self.is_selected = [self._fragments_by_cell[cell][0] == fragment for fragment, cell in enumerate(self._cells)]

    def reconnect_channels(self) -> None:
        """Change the selection so that water that is connected through unselected fragments stays connected."""
        unselected = np.flatnonzero(np.logical_not(self.is_selected))
        _, labels = connected_components(self._adjacency[unselected][:, unselected])
        clusters = defaultdict(set)
        for fragment, label in zip(unselected.tolist(), labels.tolist(), strict=True):
            clusters[label].add(fragment)
        for cluster in clusters.values():
            self._reconnect_cluster(cluster)

    def find_nearest_selected(self) -> np.ndarray:
        """Find the selected fragment that is fewest cells from each fragment through water, or −1 if there is none."""
        if not self.is_selected:
            return np.empty(0, int)
        selected = np.flatnonzero(self.is_selected)
        _, _, nearest = dijkstra(
            self._adjacency, indices=selected, min_only=True, unweighted=True, return_predecessors=True
        )
        return np.maximum(nearest, -1)

    def _reconnect_cluster(self, cluster: set[int]) -> None:
        """Connect the selected fragments that border a cluster of unselected ones, unless they connect nearby."""
        border = sorted(
            {other for fragment in cluster for other in self._get_neighbours(fragment) if self.is_selected[other]}
        )
        if len(border) < 2:
            return
        neighbourhood = self._find_neighbourhood(cluster)
        finished: set[int] = set()
        for fragment in border:
            while self.is_selected[fragment] and fragment not in finished:
                component = self._find_selected_component(fragment, neighbourhood)
                path = self._find_connecting_path(component, cluster, finished)
                if not path or not self._try_select_path(path):
                    finished |= component
                # Each fragment is tried once, so two channels cannot take a cell from each other indefinitely.
                cluster = cluster.difference(path)

    def _find_connecting_path(self, component: set[int], cluster: set[int], finished: set[int]) -> list[int]:
        """Search breadth first for the fewest fragments of `cluster` that join `component` to other selected water."""
        predecessors = dict.fromkeys(component, -1)
        queue = deque(sorted(component))
        while queue:
            fragment = queue.popleft()
            for neighbour in self._get_neighbours(fragment):
                if neighbour in predecessors or neighbour in finished:
                    continue
                if self.is_selected[neighbour] and fragment not in component:
                    path = [fragment]
                    while predecessors[path[-1]] not in component:
                        path.append(predecessors[path[-1]])
                    return path
                if not self.is_selected[neighbour] and neighbour in cluster:
                    predecessors[neighbour] = fragment
                    queue.append(neighbour)
        return []

    def _try_select_path(self, path: list[int]) -> bool:
        """Select every fragment of `path`, or change nothing and return False.

        A fragment may share its cell with the same body of water. A fragment of another body must be deselected.
        """
        previous_selection = {
            other: self.is_selected[other] for fragment in path for other in self._get_fragments_in_cell(fragment)
        }
        for fragment in path:
            neighbourhood = self._find_neighbourhood([fragment])
            same_body = self._flood_fill(fragment, neighbourhood, self._get_neighbours)
            for other in self._get_fragments_in_cell(fragment):
                if not self.is_selected[other] or other in same_body:
                    continue
                self.is_selected[other] = False
                if self._is_cut_vertex(other, neighbourhood):
                    for changed, was_selected in previous_selection.items():
                        self.is_selected[changed] = was_selected
                    return False
            self.is_selected[fragment] = True
        return True

    def _is_cut_vertex(self, fragment: int, neighbourhood: set[Cell]) -> bool:
        """Test whether the selected neighbours of the deselected `fragment` are now disconnected from each other.

        Components of a cell or two, which do not extend to the edge of the neighbourhood, are ignored.
        """
        row, col = self._cells[fragment]

        def is_at_edge(other: int) -> bool:
            other_row, other_col = self._cells[other]
            return max(abs(other_row - row), abs(other_col - col)) == _NEIGHBOURHOOD_RADIUS

        components = (
            self._find_selected_component(neighbour, neighbourhood)
            for neighbour in self._get_neighbours(fragment)
            if self.is_selected[neighbour]
        )
        return len({min(component) for component in components if any(map(is_at_edge, component))}) > 1

    def _get_neighbours(self, fragment: int) -> list[int]:
        return self._neighbours[self._neighbour_starts[fragment] : self._neighbour_starts[fragment + 1]]

    def _get_fragments_in_cell(self, fragment: int) -> list[int]:
        """Return all fragments in the cell of `fragment`, largest first."""
        return self._fragments_by_cell[self._cells[fragment]]

    def _find_neighbourhood(self, fragments: Iterable[int]) -> set[Cell]:
        """Find the cells within `_NEIGHBOURHOOD_RADIUS` rows and columns of any of `fragments`."""
        offsets = list(product(range(-_NEIGHBOURHOOD_RADIUS, _NEIGHBOURHOOD_RADIUS + 1), repeat=2))
        cells = {self._cells[fragment] for fragment in fragments}
        return {(row + row_offset, col + col_offset) for row, col in cells for row_offset, col_offset in offsets}

    def _find_selected_component(self, start: int, allowed_cells: set[Cell]) -> set[int]:
        """Find the selected fragments in `allowed_cells` that the grid's open edges would connect to `start`."""

        def get_selected_neighbours(fragment: int) -> list[int]:
            candidates = self._get_neighbours(fragment) + self._get_fragments_in_cell(fragment)
            return [other for other in candidates if self.is_selected[other]]

        return self._flood_fill(start, allowed_cells, get_selected_neighbours)

    def _flood_fill(self, start: int, allowed_cells: set[Cell], get_neighbours: Callable[[int], list[int]]) -> set[int]:
        """Find the fragments in `allowed_cells` that are reachable from `start`."""
        visited = {start}
        stack = [start]
        while stack:
            for neighbour in get_neighbours(stack.pop()):
                if neighbour not in visited and self._cells[neighbour] in allowed_cells:
                    visited.add(neighbour)
                    stack.append(neighbour)
        return visited
