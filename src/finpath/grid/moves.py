"""The possible moves between the nodes of a mesh, and the length of each through water.

Lengths are symmetric, so one table serves both the forward and the backward recursion.
"""

import heapq
from functools import lru_cache
from typing import NamedTuple

import numpy as np
from numba import njit
from scipy import ndimage, sparse

from finpath.grid.connectivity import ALL_EDGES
from finpath.grid.detours import BLOCKED, LENGTH_UNITS_PER_CELL, STRAIGHT, compute_move_codes, list_move_offsets
from finpath.grid.distance import has_line_of_sight
from finpath.grid.limits import validate_coastal_move_count
from finpath.grid.mesh import Mesh


class MoveTable(NamedTuple):
    """The moves of each tile in compressed sparse row form. A tile is one node, or a run of consecutive nodes.

    Moves of the same kind have the same kernel weight. Kinds are numbered in four groups:

    1. Straight moves between cells, by their index in `offsets`.
    2. Other moves on the grid, by their length × `LENGTH_UNITS_PER_CELL`.
    3. Moves into or out of each off-grid layer.
    4. A copy of groups 1 and 2 for the moves along each off-grid layer.

    Attributes:
        move_list_indices: (tiles,). The move list of each tile. All tiles in open water share list 0.
        move_list_starts: (lists + 1,). The start of each list in `shifts` and `kinds`.
        shifts: (moves,). Target node minus source node.
        kinds: (moves,). The kind of each move.
        offsets: (offsets, 2). Row and column offsets of the straight moves, in nodes.
        interior_kind_count: The number of kinds in groups 1 and 2.
        kinds_by_node: (rows, nodes per tile), or None if a tile is one node. If present, `kinds` holds row indices
            into it, and it holds the kind for each node of the tile, or −1 if that node has no such move.
    """

    move_list_indices: np.ndarray
    move_list_starts: np.ndarray
    shifts: np.ndarray
    kinds: np.ndarray
    offsets: np.ndarray
    interior_kind_count: int
    kinds_by_node: np.ndarray | None = None

    @property
    def lengths(self) -> np.ndarray:
        """The (`interior_kind_count`,) length of each kind of move on the grid, in nodes."""
        detour_lengths = np.arange(self.interior_kind_count - len(self.offsets)) / LENGTH_UNITS_PER_CELL
        return np.append(np.hypot(*self.offsets.T), detour_lengths)


class _MoveList(NamedTuple):
    """Moves in coordinate form, as arrays of one shape."""

    sources: np.ndarray
    targets: np.ndarray
    kinds: np.ndarray


@lru_cache(maxsize=8)
def build_node_moves(mesh: Mesh, max_step_nodes: float) -> MoveTable:
    """Build the table of moves of up to `max_step_nodes` nodes, with one node per tile."""
    grid = mesh.grid
    offsets = list_move_offsets(max_step_nodes)
    water_nodes = np.flatnonzero(mesh.area[: mesh.interior_node_count])
    coastal_nodes = water_nodes[~_find_open_water_nodes(mesh, max_step_nodes)[water_nodes]]
    if mesh.factor == 1:
        open_water_kinds = np.arange(len(offsets))
        sources, targets, kinds = _list_cell_moves(
            coastal_nodes, grid.open_edge_mask, grid.neighbour_mask, offsets, max_step_nodes
        )
    else:
        open_water_kinds = len(offsets) + np.rint(np.hypot(*offsets.T) * LENGTH_UNITS_PER_CELL)
        sources, targets, lengths = _list_coarse_moves(mesh, coastal_nodes, max_step_nodes)
        kinds = len(offsets) + lengths
    interior_kind_count = _count_interior_kinds(offsets, max_step_nodes)
    moves = _add_off_grid_moves(mesh, _MoveList(sources, targets, kinds), interior_kind_count)

    order = np.argsort(moves.sources, kind="stable")
    source_nodes, move_counts = np.unique(moves.sources, return_counts=True)
    move_list_indices = np.zeros(len(mesh.area), np.int32)
    move_list_indices[source_nodes] = 1 + np.arange(len(source_nodes))
    return MoveTable(
        move_list_indices=move_list_indices,
        move_list_starts=np.cumsum([0, len(offsets), *move_counts]),
        shifts=np.append(offsets @ (mesh.shape[1], 1), (moves.targets - moves.sources)[order]).astype(np.int32),
        kinds=np.append(open_water_kinds, moves.kinds[order]).astype(np.int32),
        offsets=offsets,
        interior_kind_count=interior_kind_count,
    )


@lru_cache(maxsize=2)
def build_tiled_cell_moves(mesh: Mesh, max_step_cells: float, cells_per_tile: int) -> MoveTable:
    """Build the table of moves of up to `max_step_cells` cells, with `cells_per_tile` cells per tile.

    `mesh` must have a factor of 1 and no off-grid layers.
    """
    grid = mesh.grid
    water = grid.water.ravel()
    offsets = list_move_offsets(max_step_cells)
    is_coastal = np.pad(water & ~_find_open_water_nodes(mesh, max_step_cells), (0, -water.size % cells_per_tile))
    coastal_tiles = np.flatnonzero(is_coastal.reshape(-1, cells_per_tile).any(axis=1))
    validate_coastal_move_count(len(coastal_tiles) * cells_per_tile * len(offsets))
    move_counts, offset_indices, kinds, kinds_by_node = _list_tile_moves(
        coastal_tiles, cells_per_tile, water, grid.open_edge_mask, grid.neighbour_mask, offsets, max_step_cells
    )
    move_list_indices = np.zeros(len(is_coastal) // cells_per_tile, np.int32)
    move_list_indices[coastal_tiles] = 1 + np.arange(len(coastal_tiles))
    open_water_kinds = np.arange(len(offsets), dtype=np.int32)
    offset_shifts = (offsets @ (grid.shape[1], 1)).astype(np.int32)
    return MoveTable(
        move_list_indices=move_list_indices,
        move_list_starts=np.cumsum([0, len(offsets), *move_counts]),
        shifts=offset_shifts[np.append(open_water_kinds, offset_indices)],
        kinds=np.append(open_water_kinds, kinds),
        offsets=offsets,
        interior_kind_count=_count_interior_kinds(offsets, max_step_cells),
        kinds_by_node=kinds_by_node,
    )


def _count_interior_kinds(offsets: np.ndarray, max_step_nodes: float) -> int:
    """Count one kind for each offset, and one for each fixed-point length from 0 to `max_step_nodes`."""
    return len(offsets) + round(max_step_nodes * LENGTH_UNITS_PER_CELL) + 1


def _find_open_water_nodes(mesh: Mesh, max_step_nodes: float) -> np.ndarray:
    """Flag the nodes for which no block within `max_step_nodes` has a closed edge or an open boundary."""
    grid = mesh.grid
    factor = mesh.factor
    row_count, col_count = mesh.shape
    is_open_cell = np.zeros((row_count * factor, col_count * factor), bool)
    is_open_cell[: grid.shape[0], : grid.shape[1]] = (grid.open_edge_mask == ALL_EDGES) & ~grid.open_boundary
    is_open_block = is_open_cell.reshape(row_count, factor, col_count, factor).all(axis=(1, 3))
    radius = int(max_step_nodes)
    if factor > 1:
        # The centroid of a partial block is off-centre, which can make it reachable from one block further away.
        radius += 1
    is_open_water = ndimage.minimum_filter(is_open_block, 2 * radius + 1, mode="constant").ravel()
    return np.pad(is_open_water, (0, len(mesh.area) - row_count * col_count))


def _add_off_grid_moves(mesh: Mesh, moves: _MoveList, interior_kind_count: int) -> _MoveList:
    """Append the moves between and along the off-grid layers to the interior `moves`."""
    boundary_nodes = mesh.open_boundary_nodes
    layer_count = len(mesh.layer_thicknesses)
    layers = np.arange(layer_count)
    # These three arrays are (boundary nodes, layers).
    layer_nodes = mesh.interior_node_count + np.arange(len(boundary_nodes))[:, None] * layer_count + layers
    inner_nodes = np.column_stack([boundary_nodes, layer_nodes])[:, :-1]
    crossing_kinds = np.broadcast_to(interior_kind_count + layers, layer_nodes.shape)
    outward = _MoveList(inner_nodes, layer_nodes, crossing_kinds)
    inward = _MoveList(layer_nodes, inner_nodes, crossing_kinds)

    # Each layer copies the moves between boundary nodes, so its moves do not cross land either.
    is_along_boundary = np.isin(moves.sources, boundary_nodes) & np.isin(moves.targets, boundary_nodes)
    lateral = _MoveList(
        layer_nodes[np.searchsorted(boundary_nodes, moves.sources[is_along_boundary])],
        layer_nodes[np.searchsorted(boundary_nodes, moves.targets[is_along_boundary])],
        moves.kinds[is_along_boundary, None] + interior_kind_count + layer_count + layers * interior_kind_count,
    )
    groups = (moves, outward, inward, lateral)
    return _MoveList(
        np.concatenate([group.sources.ravel() for group in groups]),
        np.concatenate([group.targets.ravel() for group in groups]),
        np.concatenate([group.kinds.ravel() for group in groups]),
    )


def _list_coarse_moves(mesh: Mesh, source_nodes: np.ndarray, max_step_nodes: float) -> np.ndarray:
    """List the (3, moves) sources, targets and fixed-point lengths of the moves on a mesh with a factor above 1."""
    node_count = len(mesh.area)
    centroids = np.array([mesh.row, mesh.col], float) / mesh.factor
    sources, targets = np.vstack([mesh.neighbours, mesh.neighbours[:, ::-1]]).T
    # The clip keeps adjacent nodes one move apart, however much a channel winds.
    edge_lengths = np.hypot(*(centroids[:, sources] - centroids[:, targets])).clip(1e-3, max_step_nodes)
    adjacency = sparse.csr_array((edge_lengths, (sources, targets)), shape=(node_count, node_count))
    return _search_node_moves(
        source_nodes,
        adjacency.indptr,
        adjacency.indices,
        adjacency.data,
        mesh.cell,
        centroids,
        mesh.grid.open_edge_mask,
        max_step_nodes,
    )


@njit(cache=True, nogil=True)
def _compute_move_kinds(
    cell: int, open_edge_mask: np.ndarray, neighbour_mask: np.ndarray, offsets: np.ndarray, max_step_cells: float
) -> np.ndarray:
    """Compute the kind of the move from `cell` by each of `offsets`, or −1 if it is blocked."""
    row, col = divmod(cell, open_edge_mask.shape[1])
    codes = compute_move_codes(open_edge_mask, neighbour_mask, row, col, offsets, max_step_cells)
    return np.where(codes == STRAIGHT, np.arange(len(codes)), np.where(codes == BLOCKED, -1, len(codes) + codes))


@njit(cache=True, nogil=True)
def _list_cell_moves(
    cells: np.ndarray,
    open_edge_mask: np.ndarray,
    neighbour_mask: np.ndarray,
    offsets: np.ndarray,
    max_step_cells: float,
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """List the sources, targets and kinds of the moves from `cells`."""
    col_count = open_edge_mask.shape[1]
    capacity = len(cells) * len(offsets)
    sources = np.empty(capacity, np.int64)
    targets = np.empty(capacity, np.int64)
    kinds = np.empty(capacity, np.int64)
    move_count = 0
    for cell in cells:
        cell_kinds = _compute_move_kinds(cell, open_edge_mask, neighbour_mask, offsets, max_step_cells)
        for offset_index, kind in enumerate(cell_kinds):
            if kind >= 0:
                sources[move_count] = cell
                targets[move_count] = cell + offsets[offset_index, 0] * col_count + offsets[offset_index, 1]
                kinds[move_count] = kind
                move_count += 1
    return sources[:move_count], targets[:move_count], kinds[:move_count]


@njit(cache=True, nogil=True)
def _search_node_moves(
    sources: np.ndarray,
    edge_starts: np.ndarray,
    edge_targets: np.ndarray,
    edge_lengths: np.ndarray,
    central_cells: np.ndarray,
    centroids: np.ndarray,
    open_edge_mask: np.ndarray,
    max_step_nodes: float,
) -> np.ndarray:
    """Run Dijkstra's algorithm from each source, and list the (3, moves) sources, targets and fixed-point lengths.

    A move's length is the straight line if there is a line of sight, and otherwise the shortest path between nodes.
    """
    triples = [np.int64(0)][:0]  # An empty list whose type Numba can infer.
    visited_from = np.full(len(central_cells), -1)
    col_count = open_edge_mask.shape[1]
    # Paths along shared edges overestimate a diagonal by a factor of √2, so the search continues past the step limit.
    max_path_length = 1.5 * max_step_nodes + 1
    for source in sources:
        frontier = [(0.0, np.int64(source))]
        while frontier:
            path_length, node = heapq.heappop(frontier)
            if visited_from[node] == source:
                continue
            visited_from[node] = source
            straight_length = np.hypot(
                centroids[0, node] - centroids[0, source], centroids[1, node] - centroids[1, source]
            )
            row, col = divmod(central_cells[min(source, node)], col_count)
            to_row, to_col = divmod(central_cells[max(source, node)], col_count)
            if straight_length <= max_step_nodes and has_line_of_sight(open_edge_mask, row, col, to_row, to_col):
                triples.extend([source, node, round(straight_length * LENGTH_UNITS_PER_CELL)])
            elif path_length <= max_step_nodes + 1e-6:
                triples.extend([source, node, round(path_length * LENGTH_UNITS_PER_CELL)])
            for edge in range(edge_starts[node], edge_starts[node + 1]):
                new_length = path_length + edge_lengths[edge]
                if visited_from[edge_targets[edge]] != source and new_length <= max_path_length:
                    heapq.heappush(frontier, (new_length, np.int64(edge_targets[edge])))
    return np.array(triples).reshape(-1, 3).T


@njit(cache=True, nogil=True)
def _list_tile_moves(
    tiles: np.ndarray,
    cells_per_tile: int,
    water: np.ndarray,
    open_edge_mask: np.ndarray,
    neighbour_mask: np.ndarray,
    offsets: np.ndarray,
    max_step_cells: float,
) -> tuple[np.ndarray, np.ndarray, np.ndarray, np.ndarray]:
    """Return the move count of each tile, the offset index and kind of each move, and `MoveTable.kinds_by_node`.

    The first rows of `kinds_by_node` are the straight moves, which all tiles share.
    """
    move_counts = np.zeros(len(tiles), np.int64)
    offset_indices = np.empty(len(tiles) * len(offsets), np.int32)
    kinds = np.empty_like(offset_indices)
    kinds_by_node = np.empty((len(offset_indices) + len(offsets), cells_per_tile), np.int16)
    kinds_by_node[: len(offsets)] = np.arange(len(offsets))[:, None]
    move_count = 0
    row_count = len(offsets)
    tile_kinds = np.empty((len(offsets), cells_per_tile), np.int16)
    for tile_index, tile in enumerate(tiles):
        tile_kinds[:] = -1
        water_cell_count = 0
        for cell in range(tile * cells_per_tile, min((tile + 1) * cells_per_tile, len(water))):
            if water[cell]:
                tile_kinds[:, cell % cells_per_tile] = _compute_move_kinds(
                    cell, open_edge_mask, neighbour_mask, offsets, max_step_cells
                )
                water_cell_count += 1
        for offset_index in range(len(offsets)):
            if tile_kinds[offset_index].max() < 0:
                continue
            offset_indices[move_count] = offset_index
            if (tile_kinds[offset_index] == offset_index).sum() == water_cell_count:
                kinds[move_count] = offset_index
            else:
                kinds[move_count] = row_count
                kinds_by_node[row_count] = tile_kinds[offset_index]
                row_count += 1
            move_count += 1
            move_counts[tile_index] += 1
    return move_counts, offset_indices[:move_count].copy(), kinds[:move_count].copy(), kinds_by_node[:row_count].copy()
