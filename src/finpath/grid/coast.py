"""Rasterization of water polygons into a water mask and the open edges between cells.

A cell that contains any water is a water cell. Land may divide a cell's water into fragments. The cell then represents
only one of them, so that it never connects the two sides of a spit. The edge between two cells is open if the fragments
that they represent are adjacent.
"""

from dataclasses import dataclass

import numpy as np
import pandas as pd
import shapely
from scipy import ndimage

from finpath.grid.channels import FragmentSelector
from finpath.grid.connectivity import build_open_edge_mask

_TOLERANCE_CELLS = 1e-7


@dataclass(frozen=True, eq=False)
class Coast:
    """The rasterized water. Polygons are in cell coordinates: x is the column and y is the row.

    Attributes:
        water: bool (rows, columns) water mask.
        open_edge_mask: uint8 (rows, columns); see `build_open_edge_mask`.
        unselected_fragments: Polygons of the water fragments that no cell represents.
        connected_cells: For each of `unselected_fragments`, the nearest cell that water connects it to, or −1.
        water_polygons: The water, or None if its outline follows the cell edges.
    """

    water: np.ndarray
    open_edge_mask: np.ndarray
    unselected_fragments: np.ndarray | None = None
    connected_cells: np.ndarray | None = None
    water_polygons: np.ndarray | None = None

    def find_connected_cell(self, col: float, row: float) -> int:
        """Find the cell to use for a point whose own cell represents water on the other side of land.

        Args:
            col: Fractional column of the point, from the grid's western edge.
            row: Fractional row of the point, from the grid's northern edge.

        Returns:
            The flat index of the nearest cell that water connects to the point, or −1 if there is none or the point is
            not in an unselected fragment.
        """
        if self.unselected_fragments is None or self.connected_cells is None:
            return -1
        return int(self.connected_cells[shapely.contains_xy(self.unselected_fragments, col, row)].max(initial=-1))


def trace_coast(polygons: np.ndarray, shape: tuple[int, int]) -> Coast:
    """Rasterize water polygons, preserving their connectivity.

    Args:
        polygons: The separate bodies of water, in cell coordinates.
        shape: The grid's numbers of rows and columns.

    Returns:
        The water mask and the open edges.
    """
    is_full, fragments, rows, cols = _split_into_fragments(polygons, shape)
    is_partial = np.zeros(shape, bool)
    is_partial[rows, cols] = True
    # Full cells near the coast are added as fragments, because they show which other fragments are connected.
    full_rows, full_cols = np.nonzero(is_full & ndimage.maximum_filter(is_partial, size=5))
    fragments = np.concatenate([fragments, shapely.box(full_cols, full_rows, full_cols + 1, full_rows + 1)])
    rows = np.concatenate([rows, full_rows])
    cols = np.concatenate([cols, full_cols])
    east_pairs, south_pairs = _find_adjacent_fragments(fragments, rows, cols)
    selector = FragmentSelector(rows, cols, shapely.area(fragments), np.hstack([east_pairs, south_pairs]))
    selector.reconnect_channels()

    is_selected = np.array(selector.is_selected, bool)
    is_east_open = is_full[:, :-1] & is_full[:, 1:]
    is_south_open = is_full[:-1] & is_full[1:]
    for is_open, (sources, targets) in ((is_east_open, east_pairs), (is_south_open, south_pairs)):
        connected = sources[is_selected[sources] & is_selected[targets]]
        is_open[rows[connected], cols[connected]] = True
    water = is_full | is_partial
    nearest = selector.find_nearest_selected()[~is_selected]
    return Coast(
        water=water,
        open_edge_mask=build_open_edge_mask(water, is_east_open, is_south_open),
        unselected_fragments=fragments[~is_selected],
        connected_cells=np.where(nearest < 0, -1, rows[nearest] * shape[1] + cols[nearest]),
        water_polygons=polygons,
    )


def _split_into_fragments(polygons: np.ndarray, shape: tuple[int, int]) -> tuple[np.ndarray, ...]:
    """Return the mask of cells that are all water, and the fragments of the other cells with their rows and columns.

    Boxes are bisected until they are all land, all water or one cell, so the work grows with the length of the coast.
    """
    is_full = np.zeros(shape, bool)
    boxes = np.tile([0, 0, shape[1], shape[0]], (len(polygons), 1))  # Left, top, right and bottom.
    fragment_batches = [polygons[:0]]
    box_batches = [boxes[:0]]
    while len(polygons):
        clipped = shapely.intersection(polygons, shapely.box(*boxes.T))
        polygons, box_indices = shapely.get_parts(clipped, return_index=True)
        boxes = boxes[box_indices]
        areas = shapely.area(polygons)
        widths, heights = (boxes[:, 2:] - boxes[:, :2]).T
        is_filled = areas >= widths * heights - _TOLERANCE_CELLS
        for left, top, right, bottom in boxes[is_filled].tolist():
            is_full[top:bottom, left:right] = True
        is_mixed = ~is_filled & (areas > 0)
        is_single_cell = widths * heights == 1
        fragment_batches.append(polygons[is_mixed & is_single_cell])
        box_batches.append(boxes[is_mixed & is_single_cell])

        needs_split = is_mixed & ~is_single_cell
        polygons = np.tile(polygons[needs_split], 2)
        boxes = _bisect_boxes(boxes[needs_split], axes=(heights > widths)[needs_split].astype(int))
    cols, rows, _, _ = np.concatenate(box_batches).T
    return is_full, np.concatenate(fragment_batches), rows, cols


def _bisect_boxes(boxes: np.ndarray, axes: np.ndarray) -> np.ndarray:
    """Bisect each box along its axis (0 for x, 1 for y), and return all first halves, then all second halves."""
    indices = np.arange(len(boxes))
    midpoints = (boxes[indices, axes] + boxes[indices, axes + 2]) // 2
    first_halves = boxes.copy()
    first_halves[indices, axes + 2] = midpoints
    second_halves = boxes.copy()
    second_halves[indices, axes] = midpoints
    return np.concatenate([first_halves, second_halves])


def _find_adjacent_fragments(fragments: np.ndarray, rows: np.ndarray, cols: np.ndarray) -> list[np.ndarray]:
    """Find the (2, pairs) fragments that share part of a cell edge: west with east, then north with south."""
    vertices, vertex_fragments = shapely.get_coordinates(shapely.get_exterior_ring(fragments), return_index=True)
    is_segment = vertex_fragments[:-1] == vertex_fragments[1:]
    starts = vertices[:-1][is_segment]
    ends = vertices[1:][is_segment]
    segment_fragments = vertex_fragments[:-1][is_segment]
    cell_origins = np.column_stack([cols, rows])[segment_fragments]

    def list_segments_on_edge(axis: int, edge_offset: int) -> pd.DataFrame:
        """List the segments on the cell edge that lies `edge_offset` (0 or 1) from the cell's origin along `axis`."""
        grid_lines = cell_origins[:, axis] + edge_offset
        starts_on_edge = np.abs(starts[:, axis] - grid_lines) < _TOLERANCE_CELLS
        is_on_edge = starts_on_edge & (np.abs(ends[:, axis] - grid_lines) < _TOLERANCE_CELLS)
        low, high = np.sort([starts[is_on_edge, 1 - axis], ends[is_on_edge, 1 - axis]], axis=0)
        return pd.DataFrame(
            {
                "grid_line": grid_lines[is_on_edge],
                "edge_index": cell_origins[is_on_edge, 1 - axis],
                "low": low,
                "high": high,
                "fragment": segment_fragments[is_on_edge],
            }
        )

    pairs_by_axis = []
    for axis in (0, 1):
        pairs = list_segments_on_edge(axis, 1).merge(
            list_segments_on_edge(axis, 0), on=["grid_line", "edge_index"], suffixes=("_source", "_target")
        )
        overlap_start = np.maximum(pairs["low_source"], pairs["low_target"])
        overlap_end = np.minimum(pairs["high_source"], pairs["high_target"])
        is_adjacent = overlap_end - overlap_start > _TOLERANCE_CELLS
        pairs_by_axis.append(pairs.loc[is_adjacent, ["fragment_source", "fragment_target"]].to_numpy().T)
    return pairs_by_axis
