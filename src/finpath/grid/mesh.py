"""The spatial states of the grid solver: blocks of water cells, and layers of water beyond the open boundary."""

from dataclasses import dataclass
from functools import cached_property, lru_cache

import numpy as np
from scipy import sparse
from scipy.sparse.csgraph import connected_components

from finpath.grid.connectivity import EAST, SOUTH
from finpath.grid.grid import Grid

_NORMAL_WINDOW_RADIUS = 3


@dataclass(frozen=True, eq=False)
class Mesh:
    """A coarsening of the grid into nodes.

    A node is one connected component of the water in a block of `factor` × `factor` cells, so no node spans land.
    Nodes are numbered in three groups:

    1. The first component of each block, in row-major order. A block of land has a node of zero area.
    2. The remaining components of blocks that land divides.
    3. The off-grid layers beyond each of `open_boundary_nodes`.

    The first two groups are the interior nodes. If `factor` is 1, they are the grid's cells.

    Attributes:
        grid: The underlying grid.
        factor: Side of a block, in cells.
        shape: Numbers of rows and columns of blocks.
        cell_to_node: int32 (cells,). The node of each cell, or −1 on land.
        cell: (nodes,). The most central cell of each node. An off-grid node has that of its boundary node.
        row: float32 (nodes,). Row of each node's centroid, in cells of the grid.
        col: float32 (nodes,). Column of each node's centroid, in cells of the grid.
        area: float32 (nodes,). Area of each node, in blocks.
        open_boundary_nodes: Sorted interior nodes that contain a cell of the grid's open boundary.
        layer_thicknesses: (layers,). Thickness of each off-grid layer, in blocks.
        neighbours: (pairs, 2). Interior nodes that share an open edge, each pair once.
    """

    grid: Grid
    factor: int
    shape: tuple[int, int]
    cell_to_node: np.ndarray
    cell: np.ndarray
    row: np.ndarray
    col: np.ndarray
    area: np.ndarray
    open_boundary_nodes: np.ndarray
    layer_thicknesses: np.ndarray
    neighbours: np.ndarray

    @property
    def node_size_m(self) -> float:
        """The side of a block, in metres."""
        return self.factor * self.grid.cell_size

    @property
    def interior_node_count(self) -> int:
        """The number of nodes on the grid, which is also the index of the first off-grid node."""
        return len(self.area) - len(self.open_boundary_nodes) * len(self.layer_thicknesses)

    @cached_property
    def node_to_cell_matrix(self) -> sparse.csr_array:
        """The (nodes, cells) matrix that divides each node's probability equally among its cells."""
        cells = np.flatnonzero(self.cell_to_node >= 0)
        nodes = self.cell_to_node[cells]
        fractions = 1 / np.bincount(nodes)[nodes]
        return sparse.csr_array((fractions, (nodes, cells)), shape=(len(self.area), len(self.cell_to_node)))

    def find_parent_nodes(self, coarser: Mesh) -> np.ndarray:
        """Find the node of `coarser`, whose factor is a multiple of this mesh's, that contains each node."""
        layer_count = len(self.layer_thicknesses)
        parents = coarser.cell_to_node[self.cell]
        boundary_indices = np.searchsorted(coarser.open_boundary_nodes, parents[self.open_boundary_nodes])
        first_layer_nodes = coarser.interior_node_count + boundary_indices[:, None] * layer_count
        parents[self.interior_node_count :] = (first_layer_nodes + np.arange(layer_count)).ravel()
        return parents


@lru_cache(maxsize=8)
def build_mesh(grid: Grid, factor: int, off_grid_layers: tuple[float, ...] = ()) -> Mesh:
    """Coarsen a grid into a mesh.

    Args:
        grid: The grid.
        factor: Side of a block, in cells.
        off_grid_layers: Thickness of each layer beyond the open boundary, in cells. If empty, the boundary is closed.

    Returns:
        The mesh.
    """
    row_count, col_count = grid.shape
    shape = (-(-row_count // factor), -(-col_count // factor))
    cells = np.flatnonzero(grid.water)
    rows, cols = np.divmod(cells, col_count)
    blocks = rows // factor * shape[1] + cols // factor
    edge_sources, edge_targets = _list_open_edges(grid, cells)
    is_within_block = blocks[edge_sources] == blocks[edge_targets]
    nodes, node_count = _assign_nodes(
        blocks, shape[0] * shape[1], edge_sources[is_within_block], edge_targets[is_within_block]
    )
    cell_to_node = np.full(grid.water.size, -1, np.int32)
    cell_to_node[cells] = nodes

    cell_counts = np.bincount(nodes, minlength=node_count)
    centroid_rows = np.bincount(nodes, rows, node_count) / np.maximum(cell_counts, 1)
    centroid_cols = np.bincount(nodes, cols, node_count) / np.maximum(cell_counts, 1)
    # The last assignment to a node wins, so cells are written in order of descending distance from the centroid.
    order = np.argsort(-np.hypot(rows - centroid_rows[nodes], cols - centroid_cols[nodes]), kind="stable")
    central_cells = np.zeros(node_count, np.int64)
    central_cells[nodes[order]] = cells[order]

    boundary_cells = np.flatnonzero(grid.open_boundary & grid.water) if off_grid_layers else np.empty(0, np.intp)
    boundary_nodes, boundary_indices, boundary_widths = np.unique(
        cell_to_node[boundary_cells], return_inverse=True, return_counts=True
    )
    layer_thicknesses = np.divide(off_grid_layers, factor)
    layer_distances = np.cumsum(off_grid_layers) - np.divide(off_grid_layers, 2)

    def compute_layer_coordinates(coordinates: np.ndarray, normals: np.ndarray) -> np.ndarray:
        """Extrapolate one coordinate from each boundary node along its mean outward normal to each layer."""
        mean_coordinates = np.bincount(boundary_indices, coordinates) / boundary_widths
        mean_normals = np.bincount(boundary_indices, normals) / boundary_widths
        return (mean_coordinates[:, None] + mean_normals[:, None] * layer_distances).ravel()

    boundary_rows, boundary_cols = np.divmod(boundary_cells, col_count)
    normal_rows, normal_cols = _compute_outward_normals(grid, boundary_cells)
    layer_areas = np.outer(boundary_widths / factor, layer_thicknesses)

    source_nodes = nodes[edge_sources[~is_within_block]]
    target_nodes = nodes[edge_targets[~is_within_block]]
    pair_keys = np.unique(np.minimum(source_nodes, target_nodes) * node_count + np.maximum(source_nodes, target_nodes))
    return Mesh(
        grid=grid,
        factor=factor,
        shape=shape,
        cell_to_node=cell_to_node,
        cell=np.append(central_cells, central_cells[boundary_nodes].repeat(len(layer_thicknesses))),
        row=np.append(centroid_rows, compute_layer_coordinates(boundary_rows, normal_rows)).astype(np.float32),
        col=np.append(centroid_cols, compute_layer_coordinates(boundary_cols, normal_cols)).astype(np.float32),
        area=np.append(cell_counts / factor**2, layer_areas).astype(np.float32),
        open_boundary_nodes=boundary_nodes,
        layer_thicknesses=layer_thicknesses,
        neighbours=np.column_stack(np.divmod(pair_keys, node_count)),
    )


def _list_open_edges(grid: Grid, water_cells: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """List the two ends of every open edge, as indices into the sorted `water_cells`."""
    edges = grid.open_edge_mask.ravel()[water_cells]
    east_sources = np.flatnonzero(edges & EAST)
    south_sources = np.flatnonzero(edges & SOUTH)
    south_targets = np.searchsorted(water_cells, water_cells[south_sources] + grid.shape[1])
    return np.append(east_sources, south_sources), np.append(east_sources + 1, south_targets)


def _assign_nodes(
    blocks: np.ndarray, block_count: int, edge_sources: np.ndarray, edge_targets: np.ndarray
) -> tuple[np.ndarray, int]:
    """Return each water cell's node and the number of interior nodes, given its block and the edges within blocks."""
    adjacency = sparse.coo_array(
        (np.ones(len(edge_sources), bool), (edge_sources, edge_targets)), shape=(len(blocks), len(blocks))
    )
    component_count, components = connected_components(adjacency, directed=False)
    component_blocks = np.empty(component_count, np.int64)
    component_blocks[components] = blocks
    _, first_components = np.unique(component_blocks, return_index=True)
    is_additional = np.ones(component_count, bool)
    is_additional[first_components] = False
    component_nodes = np.where(is_additional, block_count + np.cumsum(is_additional) - 1, component_blocks)
    return component_nodes[components], block_count + int(is_additional.sum())


def _compute_outward_normals(grid: Grid, cells: np.ndarray) -> np.ndarray:
    """Compute the (2, cells) row and column components of the unit vectors that point away from nearby water."""
    radius = _NORMAL_WINDOW_RADIUS
    offsets = np.mgrid[-radius : radius + 1, -radius : radius + 1].reshape(2, -1)
    rows, cols = np.divmod(cells, grid.shape[1])
    is_water = np.pad(grid.water, radius)[rows + radius + offsets[0, :, None], cols + radius + offsets[1, :, None]]
    inward = offsets @ is_water
    return -inward / np.maximum(np.hypot(*inward), 1e-9)
