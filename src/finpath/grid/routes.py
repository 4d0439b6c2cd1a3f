"""Shortest routes through water, horizontal or along the seabed. They join cell centres and never touch land."""

import math
from typing import Any, NamedTuple

import numpy as np
from numba import njit

from finpath.errors import InputError, NoPathError
from finpath.grid.distance import SearchGraph, build_flat_graph, has_line_of_sight, search_shortest_paths
from finpath.grid.grid import Grid

Point = tuple[float, float]


class Route(NamedTuple):
    """A polyline through water.

    Attributes:
        x: (vertices,) eastings in metres.
        y: (vertices,) northings in metres.
        metres: Length of the route.
    """

    x: np.ndarray
    y: np.ndarray
    metres: float


class Router:
    """Repeated shortest-path searches on one grid. An instance is not thread-safe."""

    def __init__(self, grid: Grid, *, along_seabed: bool = False) -> None:
        graph = build_flat_graph(np.zeros(grid.shape, np.uint32))._replace(open_edge_mask=grid.open_edge_mask)
        if along_seabed:
            if grid.seabed is None:
                raise InputError("along_seabed=True needs inputs.bathymetry, and this grid has none.")
            graph = graph._replace(seabed=(grid.seabed / grid.cell_size).astype(np.float32))
        self._grid = grid
        self._graph = graph
        # These buffers are reused, so that a search takes time only for the cells that it visits.
        self._cost = np.full(grid.water.size, np.inf)
        self._parent = np.zeros(grid.water.size, np.int32)

    def build_polyline(self, cells: np.ndarray) -> np.ndarray:
        """Connect a sequence of cells by shortest routes.

        Args:
            cells: (waypoints,) flat indices of water cells.

        Returns:
            `cells` without consecutive repeats, and with the vertices needed to pass around land.

        Raises:
            NoPathError: If water does not connect two consecutive cells.
        """
        vertices = _connect_waypoints(self._graph, self._cost, self._parent, np.asarray(cells, np.int64))
        if len(cells) and not len(vertices):
            raise NoPathError("No route through water joins these positions.")
        return vertices

    def compute_distance_m(self, origins: np.ndarray, destination: int, radius_m: float = 0.0) -> float:
        """Compute the shortest distance from a set of cells to a destination.

        Args:
            origins: Flat indices of the source cells.
            destination: Flat index of the destination cell.
            radius_m: Any cell within this many metres of `destination` ends the route.

        Returns:
            The distance in metres; infinite if there is no route.
        """
        cell_size = self._grid.cell_size
        sources = np.asarray(origins, np.int64)
        end_cell, visited = search_shortest_paths(
            self._graph, sources, np.inf, int(destination), radius_m / cell_size, self._cost, self._parent
        )
        distance_m = float(self._cost[end_cell] * cell_size) if end_cell >= 0 else math.inf
        self._cost[visited] = np.inf
        return distance_m

    def compute_distances_m(self, origins: np.ndarray) -> np.ndarray:
        """Compute the (rows, columns) distances in metres from the nearest of the cells `origins` to every cell."""
        cost = np.full(self._grid.water.size, np.inf)
        search_shortest_paths(self._graph, np.asarray(origins, np.int64), np.inf, -1, 0.0, cost, self._parent)
        return cost.reshape(self._grid.shape) * self._grid.cell_size


def shortest_route(grid: Grid, origin: Point, destination: Point, *, along_seabed: bool = False) -> Route:
    """Find the shortest route through water between the cells that contain two points.

    Args:
        grid: The grid.
        origin: x and y of the start, in metres.
        destination: x and y of the end, in metres.
        along_seabed: Whether changes in bottom depth add to the length.

    Returns:
        The route's vertices and its length.

    Raises:
        InputError: If a point is on land or off the grid, or `along_seabed` is set and the grid has no bathymetry.
        NoPathError: If water does not connect the points.
    """
    router = Router(grid, along_seabed=along_seabed)
    end_cells = _find_water_cells(grid, origin, destination)
    x, y = grid.centres(router.build_polyline(end_cells))
    if along_seabed:
        return Route(x, y, router.compute_distance_m(end_cells[:1], end_cells[1]))
    return Route(x, y, np.hypot(np.diff(x), np.diff(y)).sum())


def shortest_distances(grid: Grid, origin: Point, *, along_seabed: bool = False) -> np.ndarray:
    """Compute the shortest distance through water from the cell that contains a point to every cell.

    Args:
        grid: The grid.
        origin: x and y of the start, in metres.
        along_seabed: Whether changes in bottom depth add to the distance.

    Returns:
        (rows, columns) distances in metres; infinite where there is no route.

    Raises:
        InputError: If `origin` is on land or off the grid, or `along_seabed` is set and the grid has no bathymetry.
    """
    return Router(grid, along_seabed=along_seabed).compute_distances_m(_find_water_cells(grid, origin))


def _find_water_cells(grid: Grid, *points: Point) -> np.ndarray:
    """Find the cell of each point, and raise `InputError` unless it is water."""
    cells = grid.cells_at(*np.transpose(points))
    for (x, y), cell in zip(points, cells, strict=True):
        if cell < 0 or not grid.water.flat[cell]:
            location = "off the grid" if cell < 0 else "on land"
            raise InputError(f"The point ({x:.1f}, {y:.1f}) is {location}. Give x and y of a position in the water.")
    return cells


@njit(cache=True, nogil=True)
def _connect_waypoints(graph: SearchGraph, cost: np.ndarray, parent: np.ndarray, cells: np.ndarray) -> np.ndarray:
    """Return the vertices of the route through `cells`, or an empty array if one is unreachable."""
    open_edge_mask = graph.open_edge_mask
    seabed = graph.seabed
    col_count = open_edge_mask.shape[1]

    def can_go_straight(start: Any, end: Any) -> bool:
        return not seabed.size and has_line_of_sight(
            open_edge_mask, start // col_count, start % col_count, end // col_count, end % col_count, False
        )

    vertices = list(cells[:1])
    for index in range(1, len(cells)):
        source = vertices[-1]
        target = cells[index]
        if source == target:
            continue
        if not can_go_straight(source, target):
            # The search runs from target to source, so that `parent` points forwards along the route.
            end_cell, visited = search_shortest_paths(
                graph, cells[index : index + 1], np.inf, source, 0.0, cost, parent
            )
            cost[visited] = np.inf
            if end_cell < 0:
                return np.empty(0, np.int64)
            vertex = np.int64(parent[source])
            while vertex != target:
                if not can_go_straight(vertices[-1], np.int64(parent[vertex])):
                    vertices.append(vertex)
                vertex = np.int64(parent[vertex])
        vertices.append(target)
    return np.array(vertices)
