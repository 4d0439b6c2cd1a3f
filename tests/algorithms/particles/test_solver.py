"""The particle solver, compared with the dense oracle, and its handling of collapse."""

import json
from dataclasses import replace

import numpy as np
import pytest
from oracle import Oracle, compute_total_variation, make_config
from scipy import ndimage
from scipy.special import logsumexp
from sites import START, STEP, make_animal, make_grid, make_site, parse_ascii_seabed

from finpath.algorithms.particles import model, particle_set
from finpath.algorithms.particles.filtering import MIN_EFFECTIVE_SAMPLE_SIZE, AuxiliaryParticleFilter, RetryCause
from finpath.algorithms.particles.lookahead import BackwardInformationFilter, ContainerLookahead
from finpath.algorithms.particles.solver import solve_particles
from finpath.algorithms.solve import build_observation_model
from finpath.errors import NoPathError
from finpath.grid.connectivity import build_open_edge_mask
from finpath.grid.distance import has_line_of_sight
from finpath.locate import locate


def run_solver(
    site, animal, algorithm, config, particle_count=1000, draw_count=0, seed=0, user_likelihoods=(), progress=None
):
    observations, segments = build_observation_model(site, animal, algorithm, config, user_likelihoods)
    rng = np.random.default_rng(seed)
    return solve_particles(observations, segments, config.movement, draw_count, rng, progress, particle_count)


def build_oracle(site, animal, algorithm, config, user_likelihoods=()):
    observations, (segment,) = build_observation_model(site, animal, algorithm, config, user_likelihoods)
    return Oracle(observations, segment, config.movement)


def compute_pou_error(oracle, posteriors, estimate, site):
    return compute_total_variation(estimate.use.compute_pou(site.grid).ravel()[oracle.cells], posteriors.mean(axis=0))


def simulate_random_walk(seed, step_count=130, cell_size=100.0, has_land=True):
    rng = np.random.default_rng(seed)
    seabed = 80 + 200 * ndimage.gaussian_filter(rng.normal(size=(30, 36)), 3)
    if has_land:
        seabed[8:20, 18] = np.nan
        seabed[24:27, 5:15] = np.nan
    receivers = np.array([(15, 12), (16, 24), (6, 20)])
    position = np.array([15, 12])
    detections = [(0, 0)]
    depths = []
    for step in range(step_count):
        for index, receiver in enumerate(receivers):
            if np.hypot(*(receiver - position)) < 2.1 and rng.random() < 0.3:
                detections.append((step, index))
        depths.append(seabed[tuple(position)])
        move = rng.integers(-1, 2, 2)
        if rng.random() < 0.7:
            next_position = np.clip(position + move, 0, (29, 35))
            if not np.isnan(seabed[tuple(next_position)]):
                position = next_position
    detections.append((step_count + 15, np.hypot(*(receivers - position).T).argmin()))
    return make_site(make_grid(seabed, cell_size, depth_half_range=2), receivers), make_animal(set(detections), depths)


@pytest.fixture
def force_sampled_transitions(monkeypatch):
    """Use the method for very fine grids on grids small enough for the oracle."""
    monkeypatch.setattr(model, "MAX_ENUMERATED_STEP_CELLS", 0)


@pytest.fixture
def disable_lookahead(monkeypatch):
    """Make both look-ahead functions constant, so that the filter diverges easily."""
    monkeypatch.setattr(
        BackwardInformationFilter, "compute_lookahead", lambda self, block_index, step, cells: np.ones(len(cells))
    )
    monkeypatch.setattr(
        ContainerLookahead, "compute_lookahead", lambda self, step, cells, end_step: np.ones(len(cells))
    )


@pytest.mark.parametrize("algorithm", ["acpf", "dcpf", "acdcpf"])
@pytest.mark.parametrize("seed", range(2))
def test_results_match_enumeration_of_all_paths(seed, algorithm):
    rng = np.random.default_rng(seed)
    config = make_config()
    site = make_site(
        make_grid(parse_ascii_seabed("..#.", ".#..", "...#") + rng.uniform(-12, 12, (3, 4)), depth_half_range=3),
        [(0, 0), (1, 3)],
    )
    animal = make_animal([(0, 0), (4, seed)], rng.uniform(42, 58, 4)[[0, 1, 1, 2, 3]])
    oracle = build_oracle(site, animal, algorithm, config)
    estimate = run_solver(site, animal, algorithm, config, draw_count=20)
    paths = oracle.enumerate_paths()
    log_joint = oracle.compute_log_joint(paths)
    log_likelihood = logsumexp(log_joint)
    posteriors = np.array([np.bincount(step, np.exp(log_joint - log_likelihood)) for step in paths.T])
    assert compute_pou_error(oracle, posteriors, estimate, site) < 1e-6
    assert estimate.summary["log_likelihood"] == pytest.approx(log_likelihood, abs=1e-6)
    path_log_joint = oracle.compute_log_joint(np.searchsorted(oracle.cells, estimate.paths.cells))
    assert path_log_joint[0] == pytest.approx(log_joint.max(), abs=1e-6)
    np.testing.assert_allclose(estimate.paths.log_probability, path_log_joint - log_likelihood, atol=1e-6)


@pytest.mark.parametrize("algorithm", ["acpf", "dcpf", "acdcpf"])
def test_pou_converges_to_oracle(algorithm):
    site, animal = simulate_random_walk(0)
    config = make_config()
    oracle = build_oracle(site, animal, algorithm, config)
    posteriors, log_likelihood = oracle.compute_posteriors()
    estimates = [run_solver(site, animal, algorithm, config, count) for count in (40, 300, 2000)]
    error_40, error_300, error_2000 = (compute_pou_error(oracle, posteriors, estimate, site) for estimate in estimates)
    assert error_40 > 2 * error_300 > error_2000
    assert error_300 < 0.1
    assert error_2000 < 1e-6
    assert estimates[1].summary["log_likelihood"] == pytest.approx(log_likelihood, abs=0.5)


def test_likelihood_estimate_is_unbiased():
    site = make_site(make_grid(np.full((14, 14), 50.0)), [(3, 3), (10, 10)])
    animal = make_animal([(0, 0), (9, 1)])
    config = make_config()
    log_likelihood = build_oracle(site, animal, "acpf", config).compute_posteriors()[1]
    estimates = np.array(
        [run_solver(site, animal, "acpf", config, 30, seed=seed).summary["log_likelihood"] for seed in range(60)]
    )
    ratio = np.exp(estimates - log_likelihood)
    assert 0 < ratio.std() < 0.6
    assert ratio.mean() == pytest.approx(1, abs=3.5 * ratio.std() / 60**0.5)


def test_viterbi_and_sampled_paths_match_oracle_across_blocks():
    site, animal = simulate_random_walk(1)
    config = make_config()
    oracle = build_oracle(site, animal, "acdcpf", config)
    paths = run_solver(site, animal, "acdcpf", config, draw_count=3000).paths
    posteriors, log_likelihood = oracle.compute_posteriors()
    path_states = np.searchsorted(oracle.cells, paths.cells)
    frequencies = np.array([np.bincount(step, minlength=len(oracle.cells)) for step in path_states[1:].T]) / 3000
    assert np.all(np.abs(frequencies - posteriors) < 5 * np.sqrt(posteriors / 3000) + 1e-3)
    np.testing.assert_allclose(paths.log_probability, oracle.compute_log_joint(path_states) - log_likelihood, atol=1e-4)
    viterbi_scores = oracle.log_likelihoods[0]
    with np.errstate(divide="ignore"):
        log_transitions = np.log(oracle.transition_matrices)
    for state, step_log_likelihood in zip(oracle.states, oracle.log_likelihoods[1:], strict=False):
        viterbi_scores = (viterbi_scores[:, None] + log_transitions[state]).max(axis=0) + step_log_likelihood
    assert paths.log_probability[0] == pytest.approx(viterbi_scores.max() + oracle.log_prior - log_likelihood, abs=1e-4)


@pytest.mark.parametrize(("has_land", "limit"), [(False, 0.04), (True, 0.08)])
def test_sampled_transitions_approximate_oracle(has_land, limit, force_sampled_transitions):
    site, animal = simulate_random_walk(2, step_count=50, cell_size=25.0, has_land=has_land)
    config = make_config(detection_range=70)
    oracle = build_oracle(site, animal, "acdcpf", config)
    estimate = run_solver(site, animal, "acdcpf", config, draw_count=3000)
    posteriors, log_likelihood = oracle.compute_posteriors()
    assert compute_pou_error(oracle, posteriors, estimate, site) < limit
    assert estimate.summary["log_likelihood"] == pytest.approx(log_likelihood, abs=1.5)
    path_states = np.searchsorted(oracle.cells, estimate.paths.cells)
    assert (
        compute_total_variation(
            np.bincount(path_states[1:].ravel(), minlength=len(oracle.cells)) / path_states[1:].size,
            posteriors.mean(axis=0),
        )
        < limit + 0.01
    )
    assert np.isfinite(oracle.compute_log_joint(path_states)).all()
    assert estimate.paths.log_probability.argmax() == 0
    if not has_land:
        assert oracle.compute_log_joint(path_states).argmax() == 0


@pytest.mark.parametrize("cell_size", [100.0, 20.0, 5.0])
def test_no_move_crosses_barrier_thinner_than_a_cell(cell_size):
    grid = make_grid(np.full((20, 30), 50.0), cell_size)
    east = np.ones((20, 29), bool)
    east[:, 14] = False
    east[4:, 7] = False
    grid = replace(grid, open_edge_mask=build_open_edge_mask(grid.water, east))
    x, y = grid.centres(10 * 30 + 13)
    animal = make_animal([], np.arange(25) % 2 + 50, release_time=START, release_xy=(x, y))
    estimate = run_solver(make_site(grid), animal, "dcpf", make_config(), 200, draw_count=30)
    pou = estimate.use.compute_pou(grid)
    assert pou[:, 15:].sum() == 0 < pou[:, :8].sum()
    steps = np.column_stack([estimate.paths.cells[:, :-1].ravel(), estimate.paths.cells[:, 1:].ravel()])
    for start, end in np.unique(steps, axis=0).tolist():
        is_straight = has_line_of_sight(grid.open_edge_mask, *divmod(start, 30), *divmod(end, 30))
        assert is_straight or (cell_size > 5 and grid.compute_distances_m(start, 300).ravel()[end] <= 300.001)


def test_very_unlikely_detection_matches_oracle():
    site = make_site(make_grid(np.full((4, 220), 50.0)), [(2, 5), (1, 205)])
    animal = make_animal([(0, 0), (1, 0), (90, 1), (92, 1)])
    config = make_config(states={"active": {"kernel": "gamma", "shape": 1, "scale": 25}})
    oracle = build_oracle(site, animal, "acpf", config)
    estimate = run_solver(site, animal, "acpf", config, 100)
    posteriors, log_likelihood = oracle.compute_posteriors()
    assert log_likelihood < -400
    assert estimate.summary["log_likelihood"] == pytest.approx(log_likelihood, abs=0.5)
    assert compute_pou_error(oracle, posteriors, estimate, site) < 0.05


def make_small_basin_case(outliers):
    """Build a case in which a wide sea fits as well as a small closed basin, until the last depths."""
    seabed = np.full((24, 30), 50.0)
    seabed[:3, :4] = np.nan
    seabed[:2, :3] = [[50, 50, 90], [50, 50, 90]]
    depths = np.r_[np.full(40, 50), np.tile([90, 91], 3)]
    return make_site(make_grid(seabed)), make_animal([], depths), make_config(depth={"error": 6, "outliers": outliers})


@pytest.mark.parametrize("outliers", [0, 1e-4])
def test_backward_filter_finds_region_that_only_later_depths_favour(outliers):
    site, animal, config = make_small_basin_case(outliers)
    estimate = run_solver(site, animal, "dcpf", config, 30)
    assert np.nansum(estimate.use.compute_pou(site.grid)[:2, :3]) > 0.999
    assert not estimate.summary["retries"]


@pytest.mark.parametrize(("outliers", "cause"), [(0, RetryCause.ZERO_LIKELIHOOD), (1e-4, RetryCause.DEPTH_OUTLIER_RUN)])
def test_diverged_filter_retries_and_reports_cause(outliers, cause, disable_lookahead):
    site, animal, config = make_small_basin_case(outliers)
    causes = set()
    for seed in range(4):
        estimate = run_solver(site, animal, "dcpf", config, 40, seed=seed)
        assert np.nansum(estimate.use.compute_pou(site.grid)[:2, :3]) > 0.999
        assert all(
            retry["particles"] > 40 and "depth of" in retry["observation"] for retry in estimate.summary["retries"]
        )
        causes |= {retry["cause"] for retry in estimate.summary["retries"]}
    assert cause in causes


def test_degenerate_smoothing_distribution_is_refiltered(disable_lookahead, monkeypatch):
    """Only the last step, alone in its block, favours the basin, so only the final reweighting detects collapse."""
    seabed = np.full((24, 30), 50.0)
    refilter_calls = []
    refilter_steps = AuxiliaryParticleFilter.refilter_steps
    seabed[:5, :5] = np.where(np.indices((5, 5)).max(axis=0) < 4, 50, np.nan)
    monkeypatch.setattr(
        AuxiliaryParticleFilter, "refilter_steps", lambda *args: refilter_calls.append(refilter_steps(*args))
    )
    site = make_site(make_grid(seabed))
    animal = make_animal([], np.arange(61) % 2 + 50)
    last_time = START + 60 * STEP
    user_likelihoods = [lambda time, grid: np.indices(grid.shape).max(axis=0) < 4 if time == last_time else None]
    for seed in range(3):
        estimate = run_solver(site, animal, "dcpf", make_config(), 120, seed=seed, user_likelihoods=user_likelihoods)
        assert np.nansum(estimate.use.compute_pou(site.grid)[:4, :4]) == pytest.approx(1)
        assert estimate.summary["effective_sample_size"]["reweighted"]["least"] >= MIN_EFFECTIVE_SAMPLE_SIZE
    assert refilter_calls


def test_zero_lookahead_triggers_retries(monkeypatch):
    monkeypatch.setattr(
        BackwardInformationFilter, "compute_lookahead", lambda self, block_index, step, cells: np.zeros(len(cells))
    )
    summary = run_solver(
        make_site(make_grid(np.full((20, 20), 50.0))), make_animal([], [50, 52]), "dcpf", make_config(), 20
    ).summary
    assert [(retry["cause"], retry["particles"]) for retry in summary["retries"]] == [
        (RetryCause.ZERO_LOOKAHEAD, 80),
        (RetryCause.ZERO_LOOKAHEAD, 320),
    ]


def test_true_depth_outliers_are_listed():
    site = make_site(make_grid(np.full((20, 20), 50.0)))
    depths = [50, 52, 140, 141, 140, 49]
    summary = run_solver(site, make_animal([], depths), "dcpf", make_config(), 50).summary
    assert [outlier["depth"] for outlier in summary["depths_fitting_nowhere"]] == [140, 141, 140]
    assert summary["retries"][0]["time"] == "2020-01-01T00:04:00Z"


def test_zero_likelihood_error_mentions_particles_only_after_sampling():
    site = make_site(make_grid(np.full((30, 90), 50.0)), [(15, 2), (15, 87)])
    animal = make_animal([(0, 0), (15, 1)])
    with pytest.raises(
        NoPathError, match=r"particles ran out at the detection at receiver R1 at 2020-01-01T00:30.*640"
    ):
        run_solver(site, animal, "acpf", make_config(), 10)
    with pytest.raises(NoPathError, match="No path through water fits the detection at receiver R1"):
        run_solver(site, animal, "acpf", make_config(), 3000)


def test_results_depend_only_on_seed(monkeypatch):
    site, animal = simulate_random_walk(3, step_count=190)
    config = make_config()
    cached = run_solver(site, animal, "acpf", config, 100, draw_count=3)
    assert not cached.track.equals(run_solver(site, animal, "acpf", config, 100, seed=1).track)
    assert cached.track.equals(run_solver(site, animal, "acpf", config, 100).track)
    monkeypatch.setattr(particle_set, "MAX_CACHE_BYTES", 0)
    recomputed = run_solver(site, animal, "acpf", config, 100, draw_count=3)
    assert cached.track.equals(recomputed.track)
    np.testing.assert_array_equal(cached.paths.cells, recomputed.paths.cells)


def test_release_before_first_depth_and_user_likelihood_match_oracle():
    site = make_site(make_grid(np.full((9, 20), 50.0)))
    config = make_config()
    x, y = site.grid.centres(4 * 20 + 4)
    animal = make_animal([], [50, 52, 54], release_time=START - 2 * STEP, release_xy=(x, y))
    user_likelihoods = [lambda time, grid: np.indices(grid.shape)[0] ** 2.0 if time > START else None]
    oracle = build_oracle(site, animal, "dcpf", config, user_likelihoods)
    estimate = run_solver(site, animal, "dcpf", config, user_likelihoods=user_likelihoods)
    posteriors, log_likelihood = oracle.compute_posteriors()
    assert estimate.track["time"].tolist() == [START + step * STEP for step in range(3)]
    assert compute_pou_error(oracle, posteriors[2:], estimate, site) < 1e-6
    assert estimate.summary["log_likelihood"] == pytest.approx(log_likelihood, abs=1e-4)


def test_locate_handles_several_segments_and_days():
    site = make_site(make_grid(np.full((6, 6), 50.0)), [(2, 2)])
    progress_fractions = []
    animal = make_animal([(0, 0), (9, 0), (400, 0), (715, 0), (724, 0)])
    config = make_config(max_gap="1h", paths=2, solver="particles", particles=20)
    estimate = locate(site, animal, "acpf", config, progress=progress_fractions.append)
    summary = json.loads(json.dumps(estimate.summary))
    assert (summary["solver"], summary["steps"], estimate.paths.cells.shape) == ("particles", 21, (3, 21))
    assert 4 <= summary["effective_sample_size"]["reweighted"]["least"] <= summary["mean_particles"]
    np.testing.assert_allclose(estimate.use.sums.sum(axis=1), [16, 5])
    assert progress_fractions == sorted(progress_fractions)
    assert progress_fractions[-1] == 1
