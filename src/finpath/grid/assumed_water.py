"""Channels that the world shoreline lacks, but that the detections show animals must have used."""

from itertools import pairwise

import numpy as np
import shapely
from scipy.sparse.csgraph import breadth_first_order, minimum_spanning_tree

from finpath.errors import InputError

SHORELINE_ERROR_M = 500.0
"""Maximum position error of the world shoreline. A point further than this from its water is inland."""
_CHANNEL_WIDTH_M = 50.0
WATER_INPUT_HINT = (
    "Give inputs.water: polygons of the water, or rivers as lines with a `width` (OpenStreetMap and HydroSHEDS have "
    "both)"
)


def build_assumed_water(water: np.ndarray, points: np.ndarray, transitions: np.ndarray) -> shapely.Geometry:
    """Build narrow, straight channels that connect the visited points to each other and to the mapped water.

    Channels follow the minimum spanning tree of all the points, because receivers without detections still trace a
    river. Only the edges that some transition needs are kept.

    Args:
        water: (polygons,) the mapped water, in metres.
        points: (points, 2) x and y of the receivers and releases, in metres.
        transitions: (pairs, 2) indices into `points` of consecutive positions of an animal. The two may be equal.

    Returns:
        The union of the channels, which may be empty.

    Raises:
        InputError: If more than half of the visited points are inland.
    """
    visited = np.unique(transitions)
    point_geometries = shapely.points(points)
    nearest_polygons = np.full(len(points), -1)
    distances_m = np.full(len(points), np.inf)
    if len(water):
        (point_indices, polygon_indices), nearest_distances_m = shapely.STRtree(water).query_nearest(
            point_geometries, return_distance=True, all_matches=False
        )
        nearest_polygons[point_indices] = polygon_indices
        distances_m[point_indices] = nearest_distances_m
    inland_count = int((distances_m[visited] > SHORELINE_ERROR_M).sum())
    if inland_count > len(visited) / 2:
        raise InputError(
            f"No map was given, and the world shoreline has no water within {SHORELINE_ERROR_M:.0f} m of "
            f"{inland_count} of the {len(visited)} positions where animals were detected or released: it lacks rivers "
            f"and small lakes. {WATER_INPUT_HINT}. If they are at sea, check their longitudes and latitudes."
        )
    if not len(visited):
        return shapely.Polygon()

    # The vertices of the graph are the nearest water polygons, followed by the points on land.
    used_polygons = np.unique(nearest_polygons)
    land_points = np.flatnonzero(distances_m > 0)
    vertex_geometries = np.concatenate([water[used_polygons], point_geometries[land_points]])
    polygon_vertices = np.searchsorted(used_polygons, nearest_polygons)
    point_vertices = polygon_vertices.copy()
    point_vertices[land_points] = len(used_polygons) + np.arange(len(land_points))

    points_to_connect = np.union1d(visited, np.flatnonzero(distances_m <= SHORELINE_ERROR_M))
    point_to_water_pairs = np.column_stack([point_vertices[points_to_connect], polygon_vertices[points_to_connect]])
    required_pairs = np.unique(np.vstack([point_vertices[transitions], point_to_water_pairs]), axis=0)
    shapely.prepare(vertex_geometries)
    edge_ends = vertex_geometries[_select_spanning_tree_edges(vertex_geometries, required_pairs)]
    return shapely.union_all(shapely.buffer(shapely.shortest_line(*edge_ends.T), _CHANNEL_WIDTH_M / 2, quad_segs=2))


def _select_spanning_tree_edges(geometries: np.ndarray, required_pairs: np.ndarray) -> np.ndarray:
    """Return the (edges, 2) edges of the minimum spanning tree that are on the path between any required pair."""
    first, second = np.triu_indices(len(geometries), 1)
    weights = np.zeros((len(geometries), len(geometries)))
    # SciPy treats a weight of 0 as no edge.
    weights[first, second] = shapely.length(shapely.shortest_line(geometries[first], geometries[second])) + 1
    tree = minimum_spanning_tree(weights)
    sources, targets = required_pairs.T
    edges = set()
    for source in np.unique(sources):
        _, predecessors = breadth_first_order(tree, source, directed=False)
        for target in targets[sources == source]:
            path = [target]
            while path[-1] != source:
                path.append(predecessors[path[-1]])
            edges |= {(min(pair), max(pair)) for pair in pairwise(path)}
    return np.array(sorted(edges), int).reshape(-1, 2)
