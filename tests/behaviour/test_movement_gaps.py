"""`k: auto` finds variable kinds of day in a few weeks by their movement, and does not split a continuum."""

import numpy as np
import pandas as pd
import pytest
from numpy.random import default_rng

from finpath import classify_depths
from finpath.behaviour.classifier import Scaling
from finpath.behaviour.kmeans import fit_kmeans
from finpath.behaviour.movement_gaps import find_movement_gaps
from finpath.simulation.demo import simulate_demo

UNSCALED_SPEED = Scaling(columns=["speed_mean"], mean=[0], sd=[1])


def has_speed_gap(speeds, rng):
    points = speeds[:, None]
    return find_movement_gaps(points, fit_kmeans(points, 2, rng, 5).labels, UNSCALED_SPEED)[0, 1]


@pytest.mark.parametrize("day_count", [12, 30, 150])
@pytest.mark.parametrize(("distribution", "max_rate"), [("uniform", 0.08), ("exponential", 0.03), ("lognormal", 0.03)])
def test_continuum_of_speeds_rarely_has_gap(day_count, distribution, max_rate):
    rng = default_rng(0)
    assert np.mean([has_speed_gap(getattr(rng, distribution)(size=day_count), rng) for _ in range(200)]) <= max_rate


@pytest.mark.parametrize(("fast_speed", "fast_day_count", "expected"), [(2, 7, True), (1.3, 7, False), (2, 3, False)])
def test_gap_needs_large_speed_ratio_and_four_days(fast_speed, fast_day_count, expected):
    rng = default_rng(0)
    assert has_speed_gap(rng.normal([1] * 9 + [fast_speed] * fast_day_count, 0.02), rng) == expected


def test_three_weeks_of_demo_give_its_three_kinds_of_day():
    depths = pd.concat(animal.depths.assign(animal=animal.name) for animal, _ in simulate_demo().tagged[:3])
    days = classify_depths(depths, location={"lat": 56.47, "lon": -5.7}).days
    # 1 is migrating, 2 roaming and 3 resting.
    assert days.groupby("animal").cluster.agg(lambda clusters: "".join(map(str, clusters))).tolist() == [
        "1112322",
        "2323111",
        "3211123",
    ]
