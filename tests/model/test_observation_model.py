from dataclasses import replace
from itertools import combinations

import numpy as np
import pytest
from oracle import make_config
from scipy.special import expit
from sites import START, STEP, make_animal, make_grid, make_site

from finpath.algorithms.solve import build_observation_model
from finpath.errors import InputError
from finpath.model.depth import compute_depth_likelihood
from finpath.model.detection import compute_footprint

GRID = make_grid(np.full((12, 20), 50.0), depth_half_range=10)
CELLS = np.arange(GRID.water.size)


def compute_likelihoods(site, animal, algorithm="acpf", extra=()):
    observations, _ = build_observation_model(site, animal, algorithm, make_config(), extra)
    return np.exp(
        [observations.get_likelihood(pattern).evaluate_cells(CELLS) for pattern in observations.pattern_indices]
    )


def compute_probabilities(site, deployment):
    values = compute_footprint(GRID, *site.deployments.loc[deployment, ["x", "y"]], make_config().detection)
    return np.bincount(values.cells, values.probabilities, len(CELLS))


def test_detection_probability_is_averaged_over_each_cell():
    site = make_site(GRID, [(5, 5)])
    east, north = np.random.default_rng(0).uniform(-50, 50, (2, 20_000, 1))
    (x, y), receiver = GRID.centres(CELLS), site.deployments.loc[0]
    distances_m = np.hypot(x + east - receiver["x"], y + north - receiver["y"])
    np.testing.assert_allclose(
        compute_probabilities(site, 0), (expit(2 - 0.015 * distances_m) * (distances_m <= 250)).mean(axis=0), atol=5e-3
    )


def test_every_outcome_of_overlapping_receivers_sums_to_one():
    outcomes = [detections for count in (1, 0, 2, 3) for detections in combinations(range(3), count)]
    animal = make_animal([(step, receiver) for step, detections in enumerate(outcomes) for receiver in detections])
    np.testing.assert_allclose(compute_likelihoods(make_site(GRID, [(5, 5), (5, 7), (7, 6)]), animal).sum(axis=0), 1)


def test_receivers_with_no_cell_in_common_give_a_mixture():
    site = make_site(GRID, [(5, 3), (5, 15)])
    np.testing.assert_allclose(
        compute_likelihoods(site, make_animal([(0, 0), (0, 1)]))[0],
        (compute_probabilities(site, 0) + compute_probabilities(site, 1)) / 2,
    )


def test_non_detection_counts_only_while_a_receiver_is_deployed():
    site = make_site(GRID, [(5, 3), (5, 15), (5, 15)])
    site.deployments.loc[1, "end"], site.deployments.loc[2, "start"] = START + 2 * STEP, START + 4 * STEP
    values = compute_likelihoods(site, make_animal([(0, 0), (6, 0)]))
    both, one = (
        (1 - compute_probabilities(site, 0)) * (1 - compute_probabilities(site, 1)),
        1 - compute_probabilities(site, 0),
    )
    np.testing.assert_allclose(values[1:6], [both, one, one, both, both])


def test_depth_likelihood_is_a_proper_density_of_the_seabed_fraction():
    readings = np.arange(0.05, 100, 0.1)
    config = make_config(depth={"error": 4, "above_seabed": 3, "outliers": 0})
    observations, _ = build_observation_model(make_site(GRID), make_animal([], readings), "dc", config)
    density = np.array(
        [
            compute_depth_likelihood(observations.depth_windows, observations.bathymetry_knots, step, 0)
            for step in range(len(readings))
        ]
    )
    overlap = np.clip(np.minimum(readings + 7, 60) - np.maximum(readings - 4, 40), 0, None)
    np.testing.assert_allclose(density, overlap / 20 / 11, atol=2e-5)
    assert density.sum() * 0.1 == pytest.approx(1, abs=1e-3)


def test_a_release_and_a_users_evidence_multiply_in():
    site, ramp = make_site(GRID, [(5, 5)]), np.linspace(0, 1, len(CELLS))
    animal = replace(make_animal([(2, 0)]), release_time=START, release_xy=GRID.centres(30))
    values = compute_likelihoods(
        site, animal, extra=[lambda time, grid: ramp.reshape(grid.shape) if time > START else None]
    )
    assert np.flatnonzero(values[0]).tolist() == [30]
    np.testing.assert_allclose(
        values[1:], [ramp * (1 - compute_probabilities(site, 0)), ramp * compute_probabilities(site, 0)]
    )
    with pytest.raises(InputError, match="grid's shape"):
        compute_likelihoods(site, animal, extra=[lambda time, grid: ramp])
