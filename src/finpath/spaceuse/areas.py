"""Rasterization of zones and habitat classes as fractional cell coverage."""

from typing import NamedTuple

import numpy as np
import shapely
from scipy import sparse

from finpath.grid.grid import Grid
from finpath.grid.layers import Habitat, Zones
from finpath.spaceuse.receiver_zones import ZoneSchedule

UNCLASSIFIED = "(unclassified)"


class Areas(NamedTuple):
    """Zones or habitat classes on the grid.

    Attributes:
        names: The name of each area.
        cover: The fraction of each water cell that lies in each area, shape (cells, areas).
        geometries: The polygon of each zone. None for habitat classes.
        water_km2: The area of each zone's water on the grid. None for habitat classes.
        schedule: When each zone exists, if the zones are the water around receivers. Otherwise None.
    """

    names: tuple[str, ...]
    cover: sparse.csr_array
    geometries: tuple[shapely.Geometry, ...] | None = None
    water_km2: np.ndarray | None = None
    schedule: ZoneSchedule | None = None


def rasterize_zones(zones: Zones, grid: Grid) -> Areas:
    """Compute the exact fraction of each cell that each zone covers.

    Args:
        zones: Polygons in the grid's coordinates. If `zones.water` is given, fractions are relative to each cell's
            water, so a zone that ends at the shore fully covers its coastal cells.
        grid: The study's grid.

    Returns:
        The zones, in the same order.
    """
    water = zones.water
    geometries = zones.geometries if water is None else shapely.intersection(zones.geometries, water)
    cells_by_zone, fractions_by_zone = zip(*(_compute_cover(geometry, grid) for geometry in geometries), strict=True)
    zone_starts = np.cumsum([0, *map(len, cells_by_zone)])
    cells = np.concatenate(cells_by_zone)
    fractions = np.concatenate(fractions_by_zone)
    water_km2 = np.array([zone_fractions.sum() for zone_fractions in fractions_by_zone]) * grid.cell_size**2 / 1e6
    if water is not None:
        water_cells, water_fractions = _compute_cover(water, grid)
        water_fraction_by_cell = np.bincount(water_cells, water_fractions, grid.water.size)
        fractions /= np.maximum(water_fraction_by_cell[cells], fractions)
    cover = sparse.csc_array((fractions, cells, zone_starts), (grid.water.size, len(cells_by_zone)))
    return Areas(zones.names, cover.tocsr(), zones.geometries, water_km2)


def rasterize_habitat(habitat: Habitat, grid: Grid) -> Areas:
    """Convert habitat classes to areas. Unclassified water is an extra class, so use and availability each sum to 1."""
    cells = np.flatnonzero(grid.water)
    classes = habitat.classes.ravel()[cells]
    names = (*habitat.names, UNCLASSIFIED) if (classes < 0).any() else habitat.names
    classes = np.where(classes < 0, len(habitat.names), classes.astype(int))
    cover = sparse.csr_array((np.ones(len(cells)), (cells, classes)), shape=(grid.water.size, len(names)))
    return Areas(names, cover)


def _compute_cover(geometry: shapely.Geometry, grid: Grid) -> tuple[np.ndarray, np.ndarray]:
    """Return the water cells that `geometry` intersects, and the exact fraction of each that it covers.

    By Green's theorem, each segment of the boundary contributes the signed area to its east.
    """
    rings = shapely.get_rings(shapely.normalize(shapely.get_parts(shapely.get_parts(geometry))))
    xy, ring_indices = shapely.get_coordinates(rings, return_index=True)
    # From here on, points are fractional (row, column).
    vertices = (xy[:, ::-1] - (grid.north, grid.west)) / (-grid.cell_size, grid.cell_size)
    is_edge = ring_indices[:-1] == ring_indices[1:]
    starts, ends = _split_at_grid_lines(vertices[:-1][is_edge], vertices[1:][is_edge], grid.shape)
    if not len(starts):
        return np.empty(0, int), np.empty(0)

    midpoints = (starts + ends) / 2
    signed_heights = (starts - ends)[:, 0]
    segment_cells = np.minimum(midpoints.astype(int), np.subtract(grid.shape, 1))
    fractions_to_east = segment_cells[:, 1] + 1 - midpoints[:, 1]

    # Accumulate the west-to-east differences in coverage within the bounding window, then integrate each row.
    window_origin = segment_cells.min(axis=0)
    differences = np.zeros(np.ptp(segment_cells, axis=0) + 2)
    rows, columns = (segment_cells - window_origin).T
    np.add.at(differences, (rows, columns), signed_heights * fractions_to_east)
    np.add.at(differences, (rows, columns + 1), signed_heights * (1 - fractions_to_east))
    window_fractions = differences.cumsum(axis=1)[:-1, :-1].round(9)

    is_covered = window_fractions > 0
    cells = np.ravel_multi_index((np.argwhere(is_covered) + window_origin).T, grid.shape)
    is_water = grid.water.ravel()[cells]
    return cells[is_water], np.minimum(window_fractions[is_covered][is_water], 1)


def _split_at_grid_lines(starts: np.ndarray, ends: np.ndarray, shape: tuple[int, int]) -> tuple[np.ndarray, np.ndarray]:
    """Split edges wherever they cross a grid line, and clamp the points outside the grid to its boundary.

    The arguments and the results are the (row, column) end points of the edges, shape (edges, 2).
    """
    all_edges = np.arange(len(starts))
    # Each split point is an edge's index and a fraction of the way along that edge, beginning with the two ends.
    edge_parts = [all_edges, all_edges]
    fraction_parts = [np.zeros(len(starts)), np.ones(len(starts))]
    for axis_starts, axis_ends, axis_size in zip(starts.T, ends.T, shape, strict=True):
        first_lines = (np.floor(np.minimum(axis_starts, axis_ends)) + 1).clip(0, axis_size + 1)
        stop_lines = np.ceil(np.maximum(axis_starts, axis_ends)).clip(0, axis_size + 1)
        crossing_counts = np.maximum(stop_lines - first_lines, 0).astype(int)
        edges = all_edges.repeat(crossing_counts)
        crossing_offsets = crossing_counts.cumsum() - crossing_counts
        lines = first_lines[edges] + np.arange(len(edges)) - crossing_offsets[edges]
        edge_parts.append(edges)
        fraction_parts.append((lines - axis_starts[edges]) / (axis_ends - axis_starts)[edges])
    edges = np.concatenate(edge_parts)
    fractions = np.concatenate(fraction_parts)
    order = np.lexsort((fractions, edges))
    points = (starts[edges] + fractions[:, None] * (ends - starts)[edges]).clip(0, shape)[order]
    is_segment = np.diff(edges[order]) == 0
    return points[:-1][is_segment], points[1:][is_segment]
