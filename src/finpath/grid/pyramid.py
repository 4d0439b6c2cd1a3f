"""A multi-resolution pyramid of meshes over one grid, with one numbering of nodes and the moves of each level."""

from collections.abc import Sequence
from functools import cached_property
from itertools import pairwise
from typing import NamedTuple

import numpy as np
from scipy import sparse

from finpath.grid.grid import Grid
from finpath.grid.mesh import build_mesh
from finpath.grid.moves import build_node_moves, build_tiled_cell_moves

_SIMD_WIDTH = 16
_LOG_ZERO = -1e30


class PyramidArrays(NamedTuple):
    """A pyramid as plain arrays for Numba kernels. `log2_area`, `row` and `col` are padded for SIMD loads.

    Attributes:
        nodes_per_tile: The number of consecutive nodes that are processed together.
        move_list_indices: As in `MoveTable`, concatenated over levels.
        move_list_starts: As in `MoveTable`, concatenated over levels.
        shifts: As in `MoveTable`, concatenated over levels.
        kinds: As in `MoveTable`, concatenated over levels.
        tile_shift_starts: (lists + 1,). The start of each move list in `tile_shifts`.
        tile_shifts: The changes in tile index that the moves of each list can make.
        open_water_row_widths: (lists,). For the open-water list of a level with one node per tile, the number of
            nodes in a row of that mesh; otherwise 0.
        log2_area: float32. log₂ of each node's area in cells; a large negative number for land.
        row: float32. Row of each node's centroid, in cells.
        col: float32. Column of each node's centroid, in cells.
        parent: (nodes,). The node of the next coarser level that contains each node, or −1.
        child_starts: (nodes + 1,). The start of each node's children in `children`.
        children: Nodes, sorted by parent.
    """

    nodes_per_tile: int
    move_list_indices: np.ndarray
    move_list_starts: np.ndarray
    shifts: np.ndarray
    kinds: np.ndarray
    tile_shift_starts: np.ndarray
    tile_shifts: np.ndarray
    open_water_row_widths: np.ndarray
    log2_area: np.ndarray
    row: np.ndarray
    col: np.ndarray
    parent: np.ndarray
    child_starts: np.ndarray
    children: np.ndarray


class Pyramid:
    """Meshes of increasing node size, whose nodes are numbered consecutively from the finest level.

    Attributes:
        grid: The underlying grid.
        nodes_per_tile: The number of consecutive nodes that are processed together.
        meshes: The mesh of each level.
        moves: The move table of each level.
        level_starts: (levels + 1,). The first node of each level, then `node_count`.
        node_count: The number of nodes in all levels.
        tile_count: The number of tiles in all levels.
        area: (nodes,). As in `Mesh`.
        row: (nodes,). As in `Mesh`.
        col: (nodes,). As in `Mesh`.
        cell: (nodes,). As in `Mesh`.
        factor: float32 (nodes,). The coarsening factor of each node's level.
        is_off_grid: bool (nodes,). Whether each node is in an off-grid layer.
    """

    def __init__(
        self,
        grid: Grid,
        factors: Sequence[int],
        max_step_nodes: Sequence[float],
        off_grid_layers: tuple[float, ...] = (),
        nodes_per_tile: int = 1,
    ) -> None:
        """Build the mesh and the moves of each level.

        Args:
            grid: The grid.
            factors: Side of each level's nodes, in cells. Each is a multiple of the previous one.
            max_step_nodes: Maximum length of a move on each level, in that level's nodes.
            off_grid_layers: As in `build_mesh`.
            nodes_per_tile: May exceed 1 only if there is a single level, with a factor of 1.
        """
        self.grid = grid
        self.nodes_per_tile = nodes_per_tile
        self.meshes = [build_mesh(grid, factor, off_grid_layers) for factor in factors]
        levels = zip(self.meshes, max_step_nodes, strict=True)
        if nodes_per_tile == 1:
            self.moves = [build_node_moves(mesh, max_step) for mesh, max_step in levels]
        else:
            self.moves = [build_tiled_cell_moves(mesh, max_step, nodes_per_tile) for mesh, max_step in levels]
        self.level_starts = np.cumsum([0, *(len(mesh.area) for mesh in self.meshes)])
        self.node_count = int(self.level_starts[-1])
        self.tile_count = sum(len(moves.move_list_indices) for moves in self.moves)
        self.area = np.concatenate([mesh.area for mesh in self.meshes])
        self.row = np.concatenate([mesh.row for mesh in self.meshes])
        self.col = np.concatenate([mesh.col for mesh in self.meshes])
        self.cell = np.concatenate([mesh.cell for mesh in self.meshes])
        self.factor = np.repeat(np.array(factors, np.float32), np.diff(self.level_starts))
        self.is_off_grid = np.concatenate(
            [np.arange(len(mesh.area)) >= mesh.interior_node_count for mesh in self.meshes]
        )

    def find_water_tiles(self, level: int, *, include_off_grid: bool = True) -> np.ndarray:
        """Return the sorted int32 tiles of `level` that contain water, with or without the off-grid layers."""
        mesh = self.meshes[level]
        areas = mesh.area if include_off_grid else mesh.area[: mesh.interior_node_count]
        tiles = (self.level_starts[level] + np.flatnonzero(areas)) // self.nodes_per_tile
        return tiles[np.diff(tiles, prepend=-1) > 0].astype(np.int32)

    def average_by_node(self, values: np.ndarray, level: int) -> np.ndarray:
        """Average one value per cell over each node of `level`. The result is 0 on land and off the grid."""
        return self.meshes[level].node_to_cell_matrix @ values.ravel()

    def pad_node_values(self, values: np.ndarray, fill: float = 0) -> np.ndarray:
        """Convert (..., nodes) `values` to float32, and pad the last axis with `fill` for the kernels' SIMD loads."""
        pad_widths = [(0, 0)] * (values.ndim - 1) + [(0, _SIMD_WIDTH + -self.node_count % _SIMD_WIDTH)]
        return np.pad(values.astype(np.float32), pad_widths, constant_values=fill)

    @cached_property
    def node_to_cell_matrix(self) -> sparse.csr_array:
        """The (nodes, cells) matrix that divides each node's probability equally among its cells."""
        return sparse.vstack([mesh.node_to_cell_matrix for mesh in self.meshes], format="csr")

    @cached_property
    def arrays(self) -> PyramidArrays:
        """The pyramid in the form that Numba kernels take."""
        level_list_starts = np.cumsum([0, *(len(moves.move_list_starts) - 1 for moves in self.moves)])
        move_list_indices = np.concatenate(
            [moves.move_list_indices + start for moves, start in zip(self.moves, level_list_starts[:-1], strict=True)]
        )
        move_counts = np.concatenate([np.diff(moves.move_list_starts) for moves in self.moves])
        move_list_starts = np.append(0, move_counts.cumsum()).astype(np.int64)
        shifts = np.concatenate([moves.shifts for moves in self.moves])

        open_water_row_widths = np.zeros(level_list_starts[-1], np.int32)
        if self.nodes_per_tile == 1:
            open_water_row_widths[level_list_starts[:-1]] = [mesh.shape[1] for mesh in self.meshes]
            tile_shift_starts = move_list_starts
            tile_shifts = shifts
        else:
            tile_shift_starts, tile_shifts = _compute_tile_shifts(move_counts, shifts, self.nodes_per_tile)

        parent = self._find_parents()
        children = np.flatnonzero(parent >= 0)
        children = children[np.argsort(parent[children], kind="stable")].astype(np.int32)
        with np.errstate(divide="ignore"):
            log2_area = np.log2(self.area * self.factor**2).clip(_LOG_ZERO)
        return PyramidArrays(
            nodes_per_tile=self.nodes_per_tile,
            move_list_indices=move_list_indices.astype(np.int32),
            move_list_starts=move_list_starts,
            shifts=shifts,
            kinds=np.concatenate([moves.kinds for moves in self.moves]),
            tile_shift_starts=tile_shift_starts,
            tile_shifts=tile_shifts,
            open_water_row_widths=open_water_row_widths,
            log2_area=self.pad_node_values(log2_area, _LOG_ZERO),
            row=self.pad_node_values(self.row),
            col=self.pad_node_values(self.col),
            parent=parent,
            child_starts=np.searchsorted(parent[children], np.arange(self.node_count + 1)),
            children=children,
        )

    def _find_parents(self) -> np.ndarray:
        """Find each node's parent in the next coarser level; −1 for land and for the coarsest level."""
        parents = np.full(self.node_count, -1, np.int32)
        for level, (mesh, coarser) in enumerate(pairwise(self.meshes)):
            start, stop = self.level_starts[level : level + 2]
            parents[start:stop] = np.where(mesh.area > 0, stop + mesh.find_parent_nodes(coarser), -1)
        return parents


def _compute_tile_shifts(
    move_counts: np.ndarray, shifts: np.ndarray, nodes_per_tile: int
) -> tuple[np.ndarray, np.ndarray]:
    """Return the distinct tile shifts of each move list, as the start of each list and the shifts."""
    list_indices = np.arange(len(move_counts)).repeat(move_counts)
    # A shifted tile overlaps up to two tiles.
    floor_shifts = shifts // nodes_per_tile
    ceil_shifts = -(-shifts // nodes_per_tile)
    min_shift = floor_shifts.min()
    columns = np.concatenate([floor_shifts, ceil_shifts]) - min_shift
    # Conversion to CSR sorts each row and merges its duplicates.
    incidence = sparse.csr_array((np.ones(2 * len(shifts), bool), (np.tile(list_indices, 2), columns)))
    return incidence.indptr.astype(np.int64), (incidence.indices + min_shift).astype(np.int32)
