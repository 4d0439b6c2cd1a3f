"""Connectivity between adjacent cells, stored as a bit mask of each cell's open edges.

Open edges, not the water mask, decide every move, so land narrower than a cell is as impassable as an island.
"""

import numpy as np
lazy from scipy import ndimage

EAST = 1
SOUTH = 2
WEST = 4
NORTH = 8
ALL_EDGES = EAST | SOUTH | WEST | NORTH


def build_open_edge_mask(
    water: np.ndarray, east: np.ndarray | None = None, south: np.ndarray | None = None
) -> np.ndarray:
    """Build the bit mask of the edges through which an animal can leave each cell.

    Args:
        water: bool (rows, columns) water mask.
        east: bool (rows, columns − 1). False where land separates a cell from its eastern neighbour.
        south: bool (rows − 1, columns). False where land separates a cell from its southern neighbour.

    Returns:
        uint8 (rows, columns): the bitwise OR of `EAST`, `SOUTH`, `WEST` and `NORTH` over each cell's open edges.
    """
    is_east_open = water[:, :-1] & water[:, 1:]
    if east is not None:
        is_east_open = is_east_open & east
    is_south_open = water[:-1] & water[1:]
    if south is not None:
        is_south_open = is_south_open & south
    open_edge_mask = np.zeros(water.shape, np.uint8)
    open_edge_mask[:, :-1] |= is_east_open * np.uint8(EAST)
    open_edge_mask[:, 1:] |= is_east_open * np.uint8(WEST)
    open_edge_mask[:-1] |= is_south_open * np.uint8(SOUTH)
    open_edge_mask[1:] |= is_south_open * np.uint8(NORTH)
    return open_edge_mask


def label_connected_components(open_edge_mask: np.ndarray) -> np.ndarray:
    """Label the connected bodies of water.

    Args:
        open_edge_mask: uint8 (rows, columns), from `build_open_edge_mask`.

    Returns:
        (rows, columns) integer labels. Two cells have the same label if and only if water connects them.
    """
    # Cells are at even indices and their edges at odd indices, so a closed edge separates cells as land would.
    upsampled = np.zeros(np.multiply(open_edge_mask.shape, 2), bool)
    upsampled[::2, ::2] = True
    upsampled[::2, 1::2] = open_edge_mask & EAST
    upsampled[1::2, ::2] = open_edge_mask & SOUTH
    labels, _ = ndimage.label(upsampled)
    return labels[::2, ::2]
