"""Open edges, lines of sight and distances, compared with plane geometry and SciPy's shortest paths."""

from itertools import product

import numpy as np
import pytest
import shapely
from scipy import ndimage, sparse
from scipy.sparse.csgraph import dijkstra

from finpath.grid.connectivity import EAST, NORTH, SOUTH, WEST, build_open_edge_mask
from finpath.grid.distance import (
    NEIGHBOUR_DISTANCES,
    NEIGHBOUR_OFFSETS,
    build_neighbour_mask,
    compute_distances,
    has_line_of_sight,
)


def make_random_mask(seed, shape=(9, 11)):
    return np.random.default_rng(seed).random(shape) > 0.25


@pytest.mark.parametrize("seed", range(3))
def test_open_edges_are_symmetric(seed):
    water = make_random_mask(seed)
    east = make_random_mask(seed + 10, (9, 10))
    south = make_random_mask(seed + 20, (8, 11))
    open_edge_mask = build_open_edge_mask(water, east, south)
    for row, col in np.ndindex(water.shape):
        expected = {
            EAST: col < 10 and water[row, col + 1] and east[row, col],
            WEST: col > 0 and water[row, col - 1] and east[row, col - 1],
            SOUTH: row < 8 and water[row + 1, col] and south[row, col],
            NORTH: row > 0 and water[row - 1, col] and south[row - 1, col],
        }
        assert open_edge_mask[row, col] == sum(
            edge for edge, is_open in expected.items() if is_open and water[row, col]
        )


@pytest.mark.parametrize("seed", range(3))
def test_line_of_sight_matches_plane_geometry(seed):
    water = make_random_mask(seed)
    open_edge_mask = build_open_edge_mask(water)
    land_rows, land_cols = np.nonzero(~water)
    land = shapely.union_all(shapely.box(land_cols - 0.5, land_rows - 0.5, land_cols + 0.5, land_rows + 0.5))
    diagonal_land_contacts = shapely.MultiPoint(
        [
            (col + 0.5, row + 0.5)
            for row, col in np.ndindex(8, 10)
            if water[row, col] == water[row + 1, col + 1] != water[row, col + 1] == water[row + 1, col]
        ]
    )
    ends = [(*source, *target) for source, target in product(np.argwhere(water).tolist(), repeat=2) if source != target]
    lines = shapely.linestrings(np.reshape(ends, (-1, 2, 2))[..., ::-1])
    touches = shapely.intersects(lines, land)
    crosses = touches & ~shapely.touches(lines, land) | shapely.intersects(lines, diagonal_land_contacts)
    assert [has_line_of_sight(open_edge_mask, *end, False) for end in ends] == (~touches).tolist()
    assert [has_line_of_sight(open_edge_mask, *end, True) for end in ends] == (~crosses).tolist()


@pytest.mark.parametrize("seed", range(3))
def test_distances_match_scipy_and_cover_only_connected_water(seed):
    water = make_random_mask(seed)
    open_edge_mask = build_open_edge_mask(water)
    graph = sparse.lil_array((water.size, water.size))
    for (row, col), (offset, length) in product(
        np.argwhere(water), zip(NEIGHBOUR_OFFSETS, NEIGHBOUR_DISTANCES, strict=True)
    ):
        if has_line_of_sight(open_edge_mask, row, col, row + offset[0], col + offset[1], True):
            graph[row * 11 + col, (row + offset[0]) * 11 + col + offset[1]] = length
    sources = np.flatnonzero(water)[[0, 30]]
    expected = dijkstra(graph.tocsr(), indices=sources, min_only=True).reshape(water.shape)
    np.testing.assert_allclose(compute_distances(build_neighbour_mask(open_edge_mask), sources, np.inf), expected)
    np.testing.assert_allclose(
        compute_distances(build_neighbour_mask(open_edge_mask), sources, 4.1),
        np.where(expected > 4.1, np.inf, expected),
    )
    labels = ndimage.label(water)[0]
    assert np.array_equal(np.isfinite(expected), np.isin(labels, labels.flat[sources]))


def test_open_water_distances_are_within_stated_error():
    distance = compute_distances(
        build_neighbour_mask(build_open_edge_mask(np.ones((60, 60), bool))), np.array([0]), np.inf
    )
    ratio = distance.ravel()[1:] / np.hypot(*np.indices((60, 60))).ravel()[1:]
    assert ratio.min() > 1 - 1e-12 and 1.01 < ratio.max() < 1.0131
