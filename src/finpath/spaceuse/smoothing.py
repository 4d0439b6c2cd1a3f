"""Gaussian kernel smoothing confined to water, computed as diffusion (the heat kernel) on the grid's graph."""

from typing import NamedTuple

import numpy as np
from scipy import sparse

from finpath.grid.connectivity import EAST, SOUTH
from finpath.grid.grid import Grid

_MIN_CHEBYSHEV_COEFFICIENT = 1e-13
_RELATIVE_NOISE_FLOOR = 1e-10
"""Values below this fraction of the maximum are truncation error, and are set to zero."""
_MARGIN_IN_BANDWIDTHS = 7
_MIN_NODES_PER_BANDWIDTH = 8


class _DiffusionStage(NamedTuple):
    """The side of the largest quadtree node in cells, and the variance to add in squared cells."""

    max_node_size: int
    variance: float


def smooth_map(values: np.ndarray, grid: Grid, bandwidth: float) -> np.ndarray:
    """Diffuse a map across the open edges between cells.

    Coasts are reflecting boundaries, so mass is conserved and a uniform map stays uniform.

    From a bandwidth of 16 cells, most of the diffusion runs on a quadtree that merges open water into squares of at
    most an eighth of the bandwidth, while shores and channels keep their cells. The resulting total variation error
    is 0.3% in open water, and 2% among many islands.

    Args:
        values: Non-negative values of shape `grid.shape`. Those on land are ignored.
        grid: The study's grid.
        bandwidth: The kernel's standard deviation along each axis in open water, in metres. It may be less than a cell.

    Returns:
        The smoothed map, with NaN on land.
    """
    smoothed = np.where(grid.water, values, 0.0).astype(float)
    sd_cells = bandwidth / grid.cell_size
    if sd_cells > 0 and smoothed.any():
        is_near_mass = _dilate_by_blocks(smoothed != 0, int(_MARGIN_IN_BANDWIDTHS * sd_cells) + 6)
        rows = np.flatnonzero(is_near_mass.any(axis=1))
        columns = np.flatnonzero(is_near_mass.any(axis=0))
        window = np.s_[rows[0] : rows[-1] + 1, columns[0] : columns[-1] + 1]
        water = grid.water[window] & is_near_mass[window]
        stages = _plan_stages(sd_cells)
        node_sizes = {stage.max_node_size for stage in stages}
        operators = {size: _QuadtreeDiffusion(water, grid.open_edge_mask[window], size) for size in node_sizes}
        mass = smoothed[window][water]
        for stage in stages:
            mass = operators[stage.max_node_size].diffuse(mass, stage.variance)
        mass[mass < _RELATIVE_NOISE_FLOOR * mass.max()] = 0
        smoothed[window][water] = mass * (smoothed.sum() / mass.sum())
    return np.where(grid.water, smoothed, np.nan)


def _dilate_by_blocks(mask: np.ndarray, block_size: int) -> np.ndarray:
    """Return a mask of the square blocks that contain a cell of `mask`, or are adjacent to a block that does."""
    # Each pass dilates the first axis and transposes.
    for _ in range(2):
        blocks = np.pad(np.logical_or.reduceat(mask, np.arange(0, len(mask), block_size)), ((1, 1), (0, 0)))
        dilated_blocks = blocks[:-2] | blocks[1:-1] | blocks[2:]
        mask = dilated_blocks[np.arange(len(mask)) // block_size].T
    return mask


def _plan_stages(sd_cells: float) -> list[_DiffusionStage]:
    """Split a diffusion into stages. Finer stages before and after a coarse one remove its block artefacts."""
    node_size = 2 ** max(int(np.log2(sd_cells / _MIN_NODES_PER_BANDWIDTH)), 0)
    if node_size == 1:
        return [_DiffusionStage(1, sd_cells**2)]
    finer_stages = _plan_stages(node_size / 2)
    return [*finer_stages, _DiffusionStage(node_size, sd_cells**2 - node_size**2 / 2), *finer_stages]


class _QuadtreeDiffusion:
    """Finite-volume diffusion on a quadtree of the water.

    Each node is the largest square, with a side of a power of two up to `max_node_size` cells, that contains no land
    or closed edge.
    """

    def __init__(self, water: np.ndarray, open_edge_mask: np.ndarray, max_node_size: int) -> None:
        is_open_east = (open_edge_mask & EAST != 0) & water & np.pad(water[:, 1:], ((0, 0), (0, 1)))
        is_open_south = (open_edge_mask & SOUTH != 0) & water & np.pad(water[1:], ((0, 1), (0, 0)))
        nodes, node_sizes = _build_quadtree(water, is_open_east & is_open_south, max_node_size)
        self._node_by_cell = nodes[water]
        self._cell_counts = np.bincount(self._node_by_cell)

        # The conductance of an edge between two nodes is the reciprocal of the distance between their centres.
        edge_parts = []
        for is_open, near_side, far_side in (
            (is_open_east, np.s_[:, :-1], np.s_[:, 1:]),
            (is_open_south, np.s_[:-1], np.s_[1:]),
        ):
            joins_nodes = is_open[near_side] & (nodes[near_side] != nodes[far_side])
            conductances = 2 / (node_sizes[near_side] + node_sizes[far_side])[joins_nodes]
            edge_parts.append((nodes[near_side][joins_nodes], nodes[far_side][joins_nodes], conductances))
        near_nodes, far_nodes, conductances = map(np.concatenate, zip(*edge_parts, strict=True))
        node_count = len(self._cell_counts)
        flow = sparse.csr_array((conductances, (near_nodes, far_nodes)), shape=(node_count, node_count))
        flow = flow + flow.T

        # Uniformization: diffusion is a random walk that makes `_jump_rate` jumps for each two units of variance.
        exit_rates = flow.sum(axis=1) / self._cell_counts
        self._jump_rate = max(exit_rates.max(), 1e-9)
        flow.data /= (self._jump_rate * self._cell_counts)[flow.indices]
        self._transition_matrix = flow + sparse.diags_array(1 - exit_rates / self._jump_rate)

    def diffuse(self, mass: np.ndarray, variance: float) -> np.ndarray:
        """Diffuse `mass`, which has a value for each water cell, by `variance` in squared cells."""
        coefficients = _compute_chebyshev_coefficients(self._jump_rate * variance / 2)
        previous_term = np.bincount(self._node_by_cell, mass)
        term = self._transition_matrix @ previous_term
        total = coefficients[0] * previous_term
        for coefficient in coefficients[1:]:
            total += coefficient * term
            next_term = 2 * (self._transition_matrix @ term) - previous_term
            previous_term = term
            term = next_term
        return (total / self._cell_counts)[self._node_by_cell]


def _build_quadtree(water: np.ndarray, is_mergeable: np.ndarray, max_node_size: int) -> tuple[np.ndarray, np.ndarray]:
    """Return each water cell's node index and its node's side in cells, both with the shape of `water`."""
    cell_count = int(water.sum())
    nodes = np.full(water.shape, -1, np.int32)
    nodes[water] = np.arange(cell_count)
    node_sizes = np.ones(water.shape, np.int32)
    size = 2
    while size <= max_node_size:
        row_count = is_mergeable.shape[0] // 2
        column_count = is_mergeable.shape[1] // 2
        quadrants = is_mergeable[: 2 * row_count, : 2 * column_count].reshape(row_count, 2, column_count, 2)
        is_mergeable = quadrants.all(axis=(1, 3))
        window = np.s_[: row_count * size, : column_count * size]
        is_merged = is_mergeable.repeat(size, 0).repeat(size, 1)
        corner_nodes = nodes[window][::size, ::size].repeat(size, 0).repeat(size, 1)
        np.copyto(nodes[window], corner_nodes, where=is_merged)
        np.copyto(node_sizes[window], size, where=is_merged)
        size *= 2
    # Renumber the remaining nodes consecutively.
    is_remaining = np.bincount(nodes[water], minlength=cell_count) > 0
    nodes[water] = (np.cumsum(is_remaining) - 1)[nodes[water]]
    return nodes, node_sizes


def _compute_chebyshev_coefficients(mean_jump_count: float) -> np.ndarray:
    """Return the Chebyshev coefficients of exp(`mean_jump_count` × (A − I)) in the transition matrix A.

    The number of terms is proportional to the bandwidth, whereas explicit time-stepping would need its square.
    """
    angles = np.linspace(0, 2 * np.pi, int(18 * np.sqrt(mean_jump_count)) + 48, endpoint=False)
    coefficients = np.fft.rfft(np.exp(-2 * mean_jump_count * np.sin(angles / 2) ** 2)).real / len(angles)
    coefficients[1:] *= 2
    return coefficients[coefficients > _MIN_CHEBYSHEV_COEFFICIENT]
