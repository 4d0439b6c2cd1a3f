"""Resampling, transitions and likelihoods of the particle solver."""

import numpy as np
import pytest
from oracle import Oracle, make_config
from sites import make_animal, make_grid, make_site

from finpath.algorithms.particles import enumerated_transitions
from finpath.algorithms.particles.enumerated_transitions import EnumeratedTransitions
from finpath.algorithms.particles.likelihood import ParticleLikelihood
from finpath.algorithms.particles.particle_set import (
    ParticleSet,
    compute_effective_sample_size,
    create_exact_particles,
    resample_systematic,
)
from finpath.algorithms.particles.sampled_transitions import SampledTransitions, _is_visible
from finpath.algorithms.particles.transitions import allocate_ancestor_buffer
from finpath.algorithms.solve import build_observation_model
from finpath.grid.distance import has_line_of_sight
from finpath.model.stencil import build_stencil


def make_island_grid(seed, shape, island_count, cell_size=100.0):
    rng = np.random.default_rng(seed)
    seabed = rng.uniform(30, 70, shape)
    seabed.ravel()[rng.choice(seabed.size, island_count)] = np.nan
    return make_grid(seabed, cell_size, depth_half_range=2)


def test_resampling_is_unbiased_and_estimates_its_variance():
    rng = np.random.default_rng(0)
    candidates = create_exact_particles(np.arange(60, dtype=np.int32), rng.lognormal(0, 3, 60))
    priorities = rng.lognormal(0, 1, 60)
    weights = np.zeros((4000, 60))
    estimated_variances = np.zeros((4000, 60))
    for trial in range(4000):
        particles, _ = resample_systematic(candidates, priorities, 20, rng)
        assert len(particles.cells) <= 20
        weights[trial, particles.cells] = particles.weights
        estimated_variances[trial, particles.cells] = particles.weights**2 * particles.relative_variances
    assert np.all(np.abs(weights.mean(axis=0) - candidates.weights) <= 5 * weights.std(axis=0) / 4000**0.5 + 1e-9)
    np.testing.assert_allclose(estimated_variances.mean(axis=0), weights.var(axis=0), rtol=0.3, atol=1e-9)


def test_effective_sample_size_counts_only_sampling_variance():
    weights = np.array([3.0, 1.0])
    assert compute_effective_sample_size(weights, np.ones(2), 50) == pytest.approx(1.6)
    assert compute_effective_sample_size(weights, np.zeros(2), 50) == pytest.approx(50)


@pytest.mark.parametrize("cache_bytes", [10**8, 500], ids=["cache of all cells", "cache of seven cells"])
def test_enumerated_transitions_match_dense_matrix(cache_bytes, monkeypatch):
    monkeypatch.setattr(enumerated_transitions, "MAX_MOVE_CACHE_BYTES", cache_bytes)
    grid = make_island_grid(0, (14, 16), 12)
    config = make_config()
    rng = np.random.default_rng(0)
    observations, (segment,) = build_observation_model(make_site(grid), make_animal([], [50, 50]), "dcpf", config)
    oracle = Oracle(observations, segment, config.movement)
    transitions = EnumeratedTransitions(grid, build_stencil(config.movement, 100))
    buffer = allocate_ancestor_buffer()
    weights = rng.random(len(oracle.cells))
    particles = create_exact_particles(oracle.cells.astype(np.int32), weights)
    for state, expected in enumerate(oracle.transition_matrices):
        predicted = transitions.propagate_forward(state, particles, weights, 10, rng)
        np.testing.assert_allclose(predicted.weights, weights @ expected)
        np.testing.assert_allclose(transitions.propagate_backward(state, particles).weights, expected @ weights)
        transitions.find_ancestors(state, particles, particles.cells, 0.5, buffer)
        starts = buffer.starts[: len(weights) + 1]
        targets = np.repeat(np.arange(len(weights)), np.diff(starts))
        actual = np.zeros_like(expected)
        actual[buffer.ancestors[: starts[-1]], targets] = buffer.transition_probabilities[: starts[-1]]
        np.testing.assert_allclose(actual, expected)


def test_ray_marching_matches_line_of_sight():
    grid = make_island_grid(1, (90, 90), 25)
    rng = np.random.default_rng(1)
    clearance = SampledTransitions(grid, build_stencil(make_config().movement, 100))._clearance
    pairs = rng.integers(0, 90, (20_000, 4)).tolist()
    expected = [has_line_of_sight(grid.open_edge_mask, *pair) for pair in pairs]
    assert 0.05 < 1 - np.mean(expected) < 0.5
    assert [_is_visible(grid.open_edge_mask, clearance, *pair) for pair in pairs] == expected


@pytest.mark.parametrize("state", [0, 1])
def test_sampled_transitions_conserve_probability_at_the_coast(state):
    seabed = np.full((150, 150), 50.0)
    row, col = np.indices(seabed.shape)
    seabed[(row + col / 3 < 50) | (np.hypot(row - 80, col - 75) < 14)] = np.nan
    grid = make_grid(seabed, 5.0)
    rng = np.random.default_rng(2)
    transitions = SampledTransitions(grid, build_stencil(make_config().movement, 5))
    for cell in rng.choice(np.flatnonzero(grid.water & (row < 100)), 25):
        particle = ParticleSet(np.array([cell], np.int32), np.ones(1), np.zeros(1, np.float32))
        predicted = transitions.propagate_forward(state, particle, np.ones(1), 3000, rng)
        assert predicted.weights.sum() == pytest.approx(1, abs=0.04)


def test_coarse_likelihood_is_mean_over_water_cells():
    grid = make_island_grid(3, (13, 14), 30)
    animal = make_animal([(0, 0), (2, 0)])
    observations, _ = build_observation_model(make_site(grid, [(5, 5)]), animal, "acpf", make_config())
    coarse_likelihood = ParticleLikelihood(observations, 4)
    water_cells = np.flatnonzero(grid.water)
    cell_blocks = coarse_likelihood.to_coarse_cells(water_cells)
    blocks = np.unique(cell_blocks)
    for step in (0, 1):
        by_cell = np.exp(observations.get_likelihood(observations.pattern_indices[step]).evaluate_cells(water_cells))
        expected = [by_cell[cell_blocks == block].mean() for block in blocks]
        likelihood, log_scale = coarse_likelihood.evaluate_cells(step, blocks.astype(np.int32))
        np.testing.assert_allclose(likelihood * np.exp(log_scale), expected)
