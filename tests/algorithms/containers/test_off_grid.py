from dataclasses import replace

import numpy as np
import pytest
from algorithms.containers.observation_models import make_observations
from sites import START, make_animal, make_grid, make_site, parse_ascii_seabed

from finpath.algorithms.containers.off_grid import find_possible_off_grid_steps


def make_site_open_to_the_west(*rows, receivers=(), is_east_open=False):
    grid = make_grid(parse_ascii_seabed(*rows))
    open_boundary = np.zeros_like(grid.water)
    open_boundary[:, 0] = True
    open_boundary[:, -1] = is_east_open
    return make_site(replace(grid, open_boundary=open_boundary & grid.water), receivers)


def list_off_grid_steps(site, animal, algorithm, mobility=200):
    return np.flatnonzero(
        find_possible_off_grid_steps(*make_observations(site, animal, algorithm, detection_range=40), mobility)
    ).tolist()


@pytest.mark.parametrize("algorithm", ["ac", "acpf"])
def test_off_grid_steps_require_time_to_leave_and_return(algorithm):
    site = make_site_open_to_the_west("." * 20, receivers=[(0, 10), (0, 4)])
    assert list_off_grid_steps(site, make_animal([(0, 0), (9, 0), (22, 0), (30, 1)]), algorithm) == [
        14,
        15,
        16,
        17,
        27,
        28,
    ]


def test_barrier_prevents_leaving_the_grid():
    site = make_site_open_to_the_west("..#....", "..#....", receivers=[(0, 3)])
    assert list_off_grid_steps(site, make_animal([(0, 0), (500, 0)]), "ac") == []


def test_fast_transit_between_two_boundaries_is_mostly_on_the_grid():
    site = make_site_open_to_the_west("." * 41, receivers=[(0, 2), (0, 38)], is_east_open=True)
    assert list_off_grid_steps(site, make_animal([(0, 0), (20, 1)]), "ac") == [1, 19]


@pytest.mark.parametrize("algorithm", ["dc", "dcpf"])
def test_only_a_release_anchors_depth_only_algorithms(algorithm):
    site = make_site_open_to_the_west("." * 20, receivers=[(0, 10)])
    release = {"release_time": START, "release_xy": tuple(float(coordinate) for coordinate in site.grid.centres(10))}
    assert list_off_grid_steps(site, make_animal([(7, 0)], [50] * 8, **release), algorithm) == [5, 6, 7]
    assert list_off_grid_steps(site, make_animal([(7, 0)], [50] * 8), algorithm) == list(range(8))
    assert list_off_grid_steps(site, make_animal([], [50] * 8, **release), algorithm, None) == list(range(8))
    assert (
        list_off_grid_steps(make_site(make_grid(parse_ascii_seabed("...."))), make_animal([], [50] * 8), algorithm)
        == []
    )
