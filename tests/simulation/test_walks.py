from dataclasses import replace

import numpy as np
import pytest
import shapely
from scipy import stats
from sites import make_grid, parse_ascii_seabed

from finpath.config.model import Movement
from finpath.errors import InputError
from finpath.grid.connectivity import build_open_edge_mask
from finpath.seeding import generator
from finpath.simulation.inputs import polygonize_mask
from finpath.simulation.seabeds import refine, seabed_from
from finpath.simulation.walks import bouts, walk

OCEAN = seabed_from(np.ones((3, 3)), 1e6, west=-1.5e6, north=1.5e6)
ACTIVE_KERNEL = {"kernel": "gamma", "shape": 2, "scale": 40}
RESTING_KERNEL = {"kernel": "gamma", "shape": 1, "scale": 1}
MOVEMENT = Movement(mobility=250, states={"active": ACTIVE_KERNEL, "resting": RESTING_KERNEL})


def compute_complex_displacements(xy):
    return np.diff(xy @ [1, 1j])


def test_step_length_follows_the_kernel_of_the_origin_steps_state():
    resting = bouts(8000, generator(1), resting=3, active=3)
    xy = walk(OCEAN, MOVEMENT, 8000, generator(2), start=(0, 0), resting=resting)
    lengths = np.abs(compute_complex_displacements(xy))
    active = stats.gamma(2, scale=40)
    assert stats.kstest(lengths[~resting[:-1]], lambda metres: active.cdf(metres) / active.cdf(250)).pvalue > 1e-3
    assert stats.kstest(lengths[resting[:-1]], stats.expon.cdf).pvalue > 1e-3


@pytest.mark.parametrize("persistence", [0, 0.7])
def test_persistence_equals_mean_cosine_of_turning_angles(persistence):
    xy = walk(OCEAN, MOVEMENT, 20_000, generator(1), start=(0, 0), persistence=persistence)
    turning_angles = np.diff(np.angle(compute_complex_displacements(xy)))
    assert np.exp(1j * turning_angles).mean() == pytest.approx(persistence, abs=0.02)


@pytest.mark.parametrize("persistence", [0, 0.5])
def test_home_radius_contains_95_percent_of_positions(persistence):
    xy = walk(OCEAN, MOVEMENT, 100_000, generator(1), home=(500, -900), home_radius=800, persistence=persistence)
    assert np.quantile(np.hypot(*(xy - (500, -900)).T), 0.95) == pytest.approx(800, rel=0.06)


@pytest.mark.parametrize("seed", range(4))
def test_no_move_intersects_land(seed):
    rng = generator(seed)
    seabed = seabed_from(np.where(rng.random((20, 20)) < 0.2, np.nan, 1), 40)
    xy = walk(seabed, MOVEMENT, 3000, rng, persistence=0.3 * seed)
    water = shapely.union_all(shapely.get_parts(polygonize_mask(seabed.water, seabed)))
    shapely.prepare(water)
    assert shapely.covers(water, shapely.linestrings(np.stack([xy[:-1], xy[1:]], axis=1))).all()
    assert len(np.unique(seabed.cells_at(*xy.T))) > 200


def test_walk_does_not_cross_barrier_between_water_cells():
    grid = make_grid(parse_ascii_seabed("....", "...."))
    is_east_open = np.array([[True, False, True]] * 2)
    grid = replace(grid, open_edge_mask=build_open_edge_mask(grid.water, is_east_open))
    xy = walk(refine(grid), MOVEMENT, 2000, generator(1), start=np.ravel(grid.centres([0])))
    assert set(grid.cells_at(*xy.T)) == {0, 1, 4, 5}


def test_bouts_have_requested_mean_durations():
    resting = bouts(300_000, generator(1), resting=90, active=30)
    cycle_count = np.count_nonzero(np.diff(resting)) / 2
    assert (resting.sum() / cycle_count, (~resting).sum() / cycle_count) == pytest.approx((90, 30), rel=0.06)


@pytest.mark.parametrize(
    ("movement", "options", "message"),
    [
        (MOVEMENT, {"start": (5, 5)}, "on land"),
        (MOVEMENT, {"persistence": 1}, "persistence"),
        (MOVEMENT, {"resting": np.zeros(3, bool)}, "for each"),
        (MOVEMENT, {"home": (np.nan, 5), "start": (15, 5)}, "home"),
        (Movement(mobility=9), {}, "active kernel"),
        (Movement(mobility=9, states={"active": {"kernel": "gamma"}}), {}, "not `fit`"),
        (Movement(mobility=900, states={"active": ACTIVE_KERNEL | {"shape": 50, "scale": 5}}), {}, "stays in water"),
    ],
)
def test_walk_rejects_invalid_or_infeasible_arguments(movement, options, message):
    with pytest.raises(InputError, match=message):
        walk(seabed_from([[np.nan, 1.0]], 10, west=0, north=10), movement, 10, generator(1), **options)
