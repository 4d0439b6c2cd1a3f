"""Which nodes lie within range of which deployments, and how far away."""

from typing import NamedTuple

import numpy as np
from numba import njit
from scipy import sparse

from finpath.algorithms.hmm import resolution
from finpath.grid.detection_range import find_cells_in_range
from finpath.grid.distance import has_line_of_sight
from finpath.grid.pyramid import Pyramid
from finpath.model.detection import ReceiverPairs


class ReceiverGeometry(NamedTuple):
    """The pairs of a node and a deployment, with what aggregated steps need to know of them."""

    pairs: ReceiverPairs
    """On coarse meshes they include the neighbours of nodes in range, with an `in_range_fraction` of 0."""
    time_step_count: np.ndarray
    """For each pair, the number of time steps that are solved as one on its mesh."""
    crossing_matrix: sparse.csr_array
    """Shape (pairs, pairs). It shares a coarse node's value among the nodes from which one move can cross it."""


def build_receiver_geometry(
    pyramid: Pyramid, positions: np.ndarray, detection_range_m: float, movement_level: int
) -> ReceiverGeometry:
    """Pair the nodes of every level with the deployments in range.

    Args:
        pyramid: The meshes.
        positions: The x and y of each deployment in metres, with shape (deployments, 2).
        detection_range_m: `detection.range`.
        movement_level: The last level on which single time steps are solved.
    """
    grid = pyramid.grid
    deployment_count = max(len(positions), 1)
    level_count = len(pyramid.meshes)
    receiver_cells = np.zeros(len(positions), int)
    columns = [np.empty((5, 0))]
    for index, (x, y) in enumerate(positions):
        cells, distances_m = find_cells_in_range(grid, x, y, detection_range_m)
        if len(cells):
            receiver_cells[index] = cells[distances_m.mean(axis=1).argmin()]
        moments = [((distances_m <= detection_range_m) * distances_m**power).mean(axis=1) for power in (0, 1, 2)]
        columns.append(np.array([cells, np.full(len(cells), index), *moments]))
    cells, cell_deployments, *cell_moments = np.hstack(columns)
    cell_nodes = [
        start + mesh.cell_to_node[cells.astype(int)]
        for start, mesh in zip(pyramid.level_starts, pyramid.meshes, strict=False)
    ]
    # A key identifies a pair: node × deployment_count + deployment.
    cell_keys = np.concatenate(cell_nodes) * deployment_count + np.tile(cell_deployments.astype(int), level_count)
    first_coarse_node = pyramid.level_starts[min(movement_level + 1, level_count)]
    keys, crossing_matrix = _add_crossing_pairs(pyramid, np.unique(cell_keys), deployment_count, first_coarse_node)

    node, deployment = np.divmod(keys, deployment_count)
    pair_indices = np.searchsorted(keys, cell_keys)
    area, distance_sum, square_sum = (
        np.bincount(pair_indices, np.tile(moment, level_count), len(keys)) for moment in cell_moments
    )
    mean_m = distance_sum / np.maximum(area, 1e-9)
    sd_m = np.sqrt(np.maximum(square_sum / np.maximum(area, 1e-9) - mean_m**2, 0))
    offsets_m = np.array(grid.centres(pyramid.cell[node])) - positions[deployment].T
    east, north = (offsets_m / np.maximum(np.hypot(*offsets_m), np.maximum(mean_m + sd_m, 1))).astype(np.float32)
    pairs = ReceiverPairs(
        node=node,
        deployment=deployment,
        distances_m=np.array([np.maximum(mean_m - sd_m, 0), mean_m + sd_m], np.float32),
        in_range_fraction=(area / (pyramid.area * pyramid.factor**2)[node]).astype(np.float32),
        east=east,
        north=north,
        is_occluded=_find_occluded(grid.open_edge_mask, receiver_cells[deployment], pyramid.cell[node]),
    )
    doubling_counts = np.searchsorted(pyramid.level_starts, node, side="right") - 1 - movement_level
    time_step_counts = np.array([item.time_step_count for item in resolution.RESOLUTION_BY_GAP.values()], np.float32)
    return ReceiverGeometry(pairs, time_step_counts[doubling_counts.clip(0)], crossing_matrix)


def _add_crossing_pairs(
    pyramid: Pyramid, keys: np.ndarray, deployment_count: int, first_coarse_node: int
) -> tuple[np.ndarray, sparse.csr_array]:
    """Add the pairs of coarse nodes within half a move of those in `keys`. Return all keys and the crossing matrix."""
    arrays = pyramid.arrays
    is_coarse = keys // deployment_count >= first_coarse_node
    fine_keys = keys[~is_coarse]
    coarse_keys = keys[is_coarse]
    move_lists = arrays.move_list_indices[coarse_keys // deployment_count]
    move_stops = arrays.move_list_starts[move_lists + 1]
    move_counts = move_stops - arrays.move_list_starts[move_lists]
    sources = np.repeat(coarse_keys, move_counts)
    moves = np.arange(len(sources)) + np.repeat(move_stops - np.cumsum(move_counts), move_counts)
    targets = sources + deployment_count * arrays.shifts[moves].astype(np.int64)
    source_nodes = sources // deployment_count
    target_nodes = targets // deployment_count
    distances = np.hypot(
        pyramid.row[source_nodes] - pyramid.row[target_nodes], pyramid.col[source_nodes] - pyramid.col[target_nodes]
    )
    is_near = distances <= resolution.MAX_NODES_PER_MOVE / 2 * pyramid.factor[source_nodes]
    sources = sources[is_near]
    targets = targets[is_near]

    all_keys = np.union1d(keys, targets)
    _, source_indices, neighbour_counts = np.unique(sources, return_inverse=True, return_counts=True)
    weights = np.append(np.ones(len(fine_keys)), 1 / neighbour_counts[source_indices]).astype(np.float32)
    rows = np.searchsorted(all_keys, np.append(fine_keys, targets))
    cols = np.searchsorted(all_keys, np.append(fine_keys, sources))
    return all_keys, sparse.csr_array((weights, (rows, cols)), shape=(len(all_keys),) * 2)


@njit(cache=True, nogil=True)
def _find_occluded(open_edge_mask: np.ndarray, receiver_cells: np.ndarray, cells: np.ndarray) -> np.ndarray:
    col_count = open_edge_mask.shape[1]
    is_occluded = np.empty(len(cells), np.bool_)
    for index, cell in enumerate(cells):
        receiver_row, receiver_col = divmod(receiver_cells[index], col_count)
        row, col = divmod(cell, col_count)
        is_occluded[index] = not has_line_of_sight(open_edge_mask, receiver_row, receiver_col, row, col)
    return is_occluded
