import numpy as np
import pandas as pd
import pytest
from oracle import Oracle, compute_total_variation, make_config
from scipy import ndimage
from scipy.special import logsumexp
from sites import START, STEP, make_animal, make_grid, make_site, parse_ascii_seabed

from finpath.algorithms.hmm import forward_backward
from finpath.algorithms.solve import build_observation_model
from finpath.errors import NoPathError
from finpath.locate import locate


def build_oracle(site, animal, algorithm, config):
    observations, (segment,) = build_observation_model(site, animal, algorithm, config)
    return Oracle(observations, segment, config.movement)


def make_tiny_case(seed):
    rng = np.random.default_rng(seed)
    seabed = parse_ascii_seabed("..#.", ".#..", "...#") + rng.uniform(-12, 12, (3, 4))
    site = make_site(make_grid(seabed, depth_half_range=3), [(0, 0), (1, 3)])
    depths = rng.uniform(42, 58, 5)
    depths[2] = depths[1]
    return site, make_animal([(0, 0), (4, rng.integers(2))], depths)


def make_rugged_case(seed, steps=300):
    """Depths that follow the seabed under a walk, with a few that fit nowhere near it."""
    rng = np.random.default_rng(seed)
    seabed = 80 + 500 * ndimage.gaussian_filter(rng.normal(size=(37, 45)), 3)
    seabed[10:25, 20], seabed[28:31, 5:15], seabed[:6, 35:] = np.nan, np.nan, np.nan
    receivers, position, detections, depths = (
        np.array([(18, 12), (16, 14), (20, 30), (8, 21)]),
        np.array([18, 12]),
        [],
        [],
    )
    for step in range(steps):
        detections += [(step, k) for k in range(4) if np.hypot(*(receivers[k] - position)) < 2.1 and rng.random() < 0.5]
        depths.append(seabed[tuple(position)] + 60 * (rng.random() < 0.01))
        next_position = np.clip(position + rng.integers(-1, 2, 2) * (rng.random() < 0.7), 0, (36, 44))
        position = position if np.isnan(seabed[tuple(next_position)]) else next_position
    last = np.hypot(*(receivers - position).T).argmin()
    return make_site(make_grid(seabed, depth_half_range=2), receivers), make_animal(
        [(0, 0), *detections, (steps + 15, last)], depths
    )


def assert_matches_dense(site, animal, algorithm, config):
    oracle, estimate = build_oracle(site, animal, algorithm, config), locate(site, animal, algorithm, config)
    posteriors, log_likelihood = oracle.compute_posteriors()
    assert (
        compute_total_variation(estimate.use.compute_pou(site.grid).ravel()[oracle.cells], posteriors.mean(axis=0))
        < 1e-4
    )
    assert estimate.summary["log_likelihood"] == pytest.approx(log_likelihood, rel=5e-6)
    x, y = site.grid.centres(oracle.cells)
    assert np.hypot(estimate.track["x"] - posteriors @ x, estimate.track["y"] - posteriors @ y).max() < 0.5
    return oracle, estimate


@pytest.mark.parametrize("algorithm", ["acpf", "dcpf", "acdcpf"])
@pytest.mark.parametrize("seed", range(3))
def test_matches_enumeration_of_every_path(seed, algorithm):
    (site, animal), config = make_tiny_case(seed), make_config(paths=20)
    oracle = build_oracle(site, animal, algorithm, config)
    paths = oracle.enumerate_paths()
    log_joint = oracle.compute_log_joint(paths)
    log_likelihood = logsumexp(log_joint)
    expected = [np.bincount(step, np.exp(log_joint - log_likelihood)) for step in paths.T]

    estimate = locate(site, animal, algorithm, config)
    np.testing.assert_allclose(
        estimate.use.compute_pou(site.grid).ravel()[oracle.cells], np.mean(expected, axis=0), atol=2e-6
    )
    centres = np.transpose(site.grid.centres(oracle.cells))
    np.testing.assert_allclose(estimate.track[["x", "y"]], expected @ centres, rtol=0, atol=2e-3)
    assert estimate.summary["log_likelihood"] == pytest.approx(log_likelihood, abs=1e-5)
    scored = oracle.compute_log_joint(np.searchsorted(oracle.cells, estimate.paths.cells))
    assert scored[0] == pytest.approx(log_joint.max(), abs=1e-6)
    np.testing.assert_allclose(estimate.paths.log_probability, scored - log_likelihood, atol=2e-5)


@pytest.mark.parametrize(("seed", "algorithm"), [(0, "acdcpf"), (1, "acdcpf"), (2, "acpf"), (3, "dcpf")])
def test_matches_the_dense_answer(seed, algorithm):
    assert_matches_dense(*make_rugged_case(seed), algorithm, make_config(paths=0))


@pytest.mark.parametrize(("steps", "cells"), [(30, 70), (300, 700)])
def test_detection_in_the_far_tail_is_reached(steps, cells):
    """The longer dash has a probability far below the least float64."""
    site = make_site(make_grid(np.full((4, cells + 20), 50.0)), [(2, 5), (1, cells + 5)])
    animal = make_animal([(0, 0), (1, 0), (steps, 1), (steps + 2, 1)])
    config = make_config(states={"active": {"kernel": "gamma", "shape": 1, "scale": 25}}, paths=3)
    oracle, estimate = assert_matches_dense(site, animal, "acpf", config)
    assert estimate.summary["log_likelihood"] < -6 * steps
    assert np.isfinite(oracle.compute_log_joint(np.searchsorted(oracle.cells, estimate.paths.cells))).all()


def test_basin_that_only_later_depths_favour_is_not_pruned():
    """Two basins look alike until late; meanwhile the right one falls far behind."""
    seabed = np.full((8, 48), 50.0)
    seabed[:, 22:26], seabed[:, 26:] = np.nan, 90
    depths = np.r_[np.tile([50, 51], 3), np.full(300, np.nan), np.tile([90, 91], 4), np.full(300, np.nan), 50]
    assert_matches_dense(make_site(make_grid(seabed)), make_animal([], depths), "dcpf", make_config(paths=0))


@pytest.mark.parametrize("cache_bytes", [0, 200_000, 10**9])
def test_results_do_not_depend_on_what_is_kept_in_memory(monkeypatch, cache_bytes):
    (site, animal), config = make_rugged_case(5, steps=900), make_config(paths=3)
    expected = locate(site, animal, "acdcpf", config)
    monkeypatch.setattr(forward_backward, "_TRELLIS_BYTES", 100_000)
    monkeypatch.setattr(forward_backward, "_CHECKPOINT_MEMORY_BYTES", 1)
    monkeypatch.setattr(forward_backward, "_TRELLIS_CACHE_BYTES", cache_bytes)
    recomputed = locate(site, animal, "acdcpf", config)
    assert len(expected.use.days) == 2
    np.testing.assert_allclose(expected.use.sums.toarray(), recomputed.use.sums.toarray(), atol=1e-3)
    np.testing.assert_array_equal(expected.paths.cells[0], recomputed.paths.cells[0])


def test_draws_follow_the_posterior_and_none_beats_the_most_probable():
    (site, animal), config = make_rugged_case(4, steps=260), make_config(paths=3000)
    oracle, paths = build_oracle(site, animal, "acdcpf", config), locate(site, animal, "acdcpf", config).paths
    posteriors, log_likelihood = oracle.compute_posteriors()
    indices = np.searchsorted(oracle.cells, paths.cells)
    frequencies = np.array([np.bincount(step, minlength=len(oracle.cells)) for step in indices[1:].T]) / 3000
    assert np.all(np.abs(frequencies - posteriors) < 5 * np.sqrt(posteriors / 3000) + 1e-3)
    np.testing.assert_allclose(paths.log_probability, oracle.compute_log_joint(indices) - log_likelihood, atol=2e-3)
    assert paths.log_probability.argmax() == 0


@pytest.mark.parametrize(
    "bathymetry",
    [
        ["........", "....####", "....#...", "....#...", "....#..."],
        [".......#", "......#.", ".....#..", "....#...", "...#...."],
    ],
    ids=["one-cell wall", "wall of corners"],
)
def test_a_sealed_lagoon_gets_no_probability(bathymetry):
    site = make_site(make_grid(parse_ascii_seabed(*bathymetry)), [(0, 0), (1, 3)])
    pou = locate(site, make_animal([(0, 0), (20, 1), (40, 1)]), "acpf", make_config(mobility=500)).use.compute_pou(
        site.grid
    )
    components = ndimage.label(site.grid.water)[0]
    assert pou[components == 2].sum() == 0
    assert pou[components == 1].min() > 0


def test_an_unreachable_detection_is_named():
    site = make_site(make_grid(np.full((4, 60), 50.0)), [(1, 2), (1, 57)])
    with pytest.raises(NoPathError, match="receiver R1 at 2020-01-01T10:10:00Z"):
        locate(site, make_animal([(0, 0), (300, 0), (305, 1), (400, 1)]), "acpf", make_config())


def test_a_depth_that_fits_nowhere_is_listed_unless_the_window_is_hard():
    site, animal = make_site(make_grid(np.full((5, 5), 50.0))), make_animal([], [50, 52, 140, 49])
    listed = locate(site, animal, "dcpf", make_config()).summary["depths_fitting_nowhere"]
    assert listed == [{"time": "2020-01-01T00:04:00Z", "depth": 140}]
    with pytest.raises(NoPathError, match="depth of 140 m at 2020-01-01T00:04:00Z"):
        locate(site, animal, "dcpf", make_config(depth={"error": 6, "outliers": 0}))


def test_long_detection_gap_is_unknown_time():
    site = make_site(make_grid(np.full((6, 6), 50.0)), [(2, 2)])
    estimate = locate(
        site, make_animal([(0, 0), (9, 0), (100, 0), (104, 0)]), "acpf", make_config(max_gap="1h", paths=2)
    )
    assert (estimate.summary["steps"], estimate.summary["unknown_steps"]) == (15, 90)
    assert len(estimate.track) == estimate.paths.cells.shape[1] == 15
    assert estimate.use.sums.sum() == pytest.approx(15)


def test_a_release_leads_into_the_depth_record():
    site = make_site(make_grid(np.full((9, 40), 50.0)))
    x, y = site.grid.centres(4 * 40 + 4)
    animal = make_animal([], [50, 52, 54], release_time=START - 2 * STEP, release_xy=(x, y))
    estimate = locate(site, animal, "dcpf", make_config())
    assert estimate.track["time"].tolist() == [START + step * STEP for step in range(3)]
    assert abs(estimate.track["x"][0] - x) < 20 < 150 < estimate.track["radius95"][0] < 700


def test_the_radius_of_one_certain_cell_allows_for_its_size():
    seabed = np.full((3, 3), np.nan)
    seabed[1, 1] = 50
    track = locate(make_site(make_grid(seabed)), make_animal([], [50, 50]), "dcpf", make_config()).track
    points = np.random.default_rng(0).uniform(-50, 50, (2, 100_000))
    np.testing.assert_allclose(track["radius95"], np.quantile(np.hypot(*points), 0.95), rtol=0.12)


def test_receivers_with_no_cell_in_common_are_averaged():
    site = make_site(make_grid(np.full((5, 20), 50.0)), [(2, 4), (2, 13)])
    assert_matches_dense(site, make_animal([(0, 0), (4, 0), (4, 1), (9, 1)]), "acpf", make_config(paths=0))


@pytest.mark.parametrize("solver", ["exact", "particles"])
def test_a_fix_extends_the_track_and_pulls_it(solver):
    site = make_site(make_grid(np.full((9, 40), 50.0)), [(4, 4)])
    x, y = site.grid.centres(4 * 40 + 25)
    fixes = pd.DataFrame({"time": [START + 30 * STEP], "x": x, "y": y, "error": 40.0})
    track = locate(site, make_animal([(0, 0), (2, 0)], fixes=fixes), "acpf", make_config(solver=solver)).track
    assert len(track) == 31
    assert track["x"].iloc[[16, 30]].tolist() == pytest.approx([x - 1000, x], abs=150)
