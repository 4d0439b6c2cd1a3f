from dataclasses import replace

import numpy as np
import pytest
import shapely
from sites import make_grid, parse_ascii_seabed

from finpath.errors import InputError, NoPathError
from finpath.grid.connectivity import build_open_edge_mask
from finpath.grid.routes import Router, shortest_distances, shortest_route


def get_centre(grid, row, col):
    return tuple(float(coordinate) for coordinate in grid.centres(row * grid.shape[1] + col))


def test_route_in_open_water_is_straight():
    grid = make_grid(np.full((9, 20), 50))
    route = shortest_route(grid, get_centre(grid, 0, 0), get_centre(grid, 5, 17))
    assert len(route.x) == 2
    assert route.metres == pytest.approx(100 * np.hypot(5, 17))
    assert shortest_route(grid, get_centre(grid, 1, 1), get_centre(grid, 1, 1), along_seabed=True).metres == 0


def test_route_passes_around_barrier_thinner_than_a_cell():
    grid = make_grid(np.full((60, 60), 50), cell_size=1)
    east = np.ones((60, 59), bool)
    east[:40, 29] = False
    grid = replace(grid, open_edge_mask=build_open_edge_mask(grid.water, east))
    exact_length = 2 * np.hypot(39.5, 29.5)
    assert (
        exact_length
        < shortest_route(grid, get_centre(grid, 0, 0), get_centre(grid, 0, 59)).metres
        < 1.02 * exact_length
    )
    assert exact_length < shortest_distances(grid, get_centre(grid, 0, 0))[0, 59] < 1.03 * exact_length


@pytest.mark.parametrize("along_seabed", [False, True])
def test_polylines_never_touch_land(along_seabed):
    rng = np.random.default_rng(0)
    grid = make_grid(np.where(rng.random((30, 30)) < 0.22, np.nan, rng.uniform(10, 200, (30, 30))))
    x, y = grid.centres(np.flatnonzero(~grid.water))
    land = shapely.union_all(shapely.box(x - 50, y - 50, x + 50, y + 50))
    reachable = np.flatnonzero(np.isfinite(grid.compute_distances_m(np.flatnonzero(grid.water)[350])))
    waypoints = rng.choice(reachable, 100, replace=False)
    line = Router(grid, along_seabed=along_seabed).build_polyline(waypoints)
    remaining = iter(line)
    assert all(waypoint in remaining for waypoint in waypoints)
    assert not shapely.linestrings(*grid.centres(line)).intersects(land)


def test_distance_along_a_slope_is_its_hypotenuse():
    grid = make_grid(np.tile(10 + 75.0 * np.arange(13), (7, 1)))
    distances = shortest_distances(grid, get_centre(grid, 0, 0), along_seabed=True)
    assert distances[0, 12] == pytest.approx(1500)
    assert distances[6, 0] == pytest.approx(600)
    assert distances[4, 6] == pytest.approx(np.linalg.norm([400, 600, 450]))


def test_route_along_the_seabed_avoids_a_pit():
    seabed = np.full((5, 9), 20.0)
    seabed[:3, 4] = 900
    grid = make_grid(seabed)
    horizontal_route, seabed_route = (
        shortest_route(grid, get_centre(grid, 1, 0), get_centre(grid, 1, 8), along_seabed=along_seabed)
        for along_seabed in (False, True)
    )
    assert horizontal_route.metres == 800
    assert seabed_route.metres == pytest.approx(2 * np.hypot(400, 200))


def test_invalid_requests_raise_descriptive_errors():
    grid = make_grid(parse_ascii_seabed(".#", "#."))
    assert np.isinf(shortest_distances(grid, get_centre(grid, 0, 0))[1, 1])
    with pytest.raises(NoPathError):
        shortest_route(grid, get_centre(grid, 0, 0), get_centre(grid, 1, 1))
    with pytest.raises(InputError, match="on land"):
        shortest_route(grid, get_centre(grid, 0, 0), get_centre(grid, 0, 1))
    with pytest.raises(InputError, match="off the grid"):
        shortest_distances(grid, (0, 0))
    with pytest.raises(InputError, match="bathymetry"):
        shortest_distances(replace(grid, seabed=None), get_centre(grid, 0, 0), along_seabed=True)
