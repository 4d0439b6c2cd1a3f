"""Small simulated studies with a known truth."""

from functools import cache
from pathlib import Path

from finpath.config import parse_config
from finpath.seeding import generator
from finpath.simulation.animals import tag
from finpath.simulation.arrays import deploy, regular_array
from finpath.simulation.seabeds import open_basin
from finpath.simulation.sites import coarsen
from finpath.simulation.walks import walk
from finpath.study.study import Site

MINIMAL_SETTINGS = {"detection": {"range": 400}, "movement": {"mobility": 300}, "paths": 0}
TRUE_SETTINGS = {
    "errors": "independent",
    "detection": {"range": 400, "alpha": 2.5, "beta": 0.014},
    "movement": {"mobility": 300, "states": {"active": {"kernel": "gamma", "shape": 3, "scale": 35}}},
    "depth": {"error": 4},
    "paths": 0,
}


def make_study_config(settings, **changes):
    return parse_config(settings | changes, Path())


@cache
def get_seabed():
    return open_basin(generator(1, "basin"), width=2400, cell_size=20)


@cache
def get_site():
    return Site(coarsen(get_seabed(), 100), deploy(regular_array(get_seabed(), 7, generator(1, "array"))))


def simulate_fish(name, steps=700, resting=None, **changes):
    rng, config = generator(1, name), make_study_config(TRUE_SETTINGS, **changes)
    xy = walk(get_seabed(), config.movement, steps, rng, resting=resting)
    return tag(name, xy, get_seabed(), get_site().deployments, config.model, rng, resting=resting)
