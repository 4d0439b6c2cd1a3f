"""The solver's kernels against the plain NumPy densities of `finpath.model`, on dense matrices."""

from dataclasses import replace
from itertools import product

import numpy as np
import pandas as pd
import pytest
from oracle import STATES, compute_total_variation, make_config
from recursions import run_forward_backward
from reference_filter import compute_log_likelihood
from scipy import optimize, sparse
from scipy.special import expit, logsumexp
from sites import START, STEP, make_animal, make_grid, make_site, parse_ascii_seabed

from finpath.algorithms.hmm import resolution
from finpath.algorithms.hmm.state_space import StateSpace, Transition
from finpath.algorithms.hmm.transition_tables import build_transition_model, compute_move_weights
from finpath.algorithms.solve import solve_positions
from finpath.errors import NoPathError
from finpath.grid.mesh import build_mesh
from finpath.locate import locate
from finpath.model import depth, detection, movement
from finpath.model.ensemble import Ensemble
from finpath.model.parameters import PARAMETERS as DECLARED_PARAMETERS
from finpath.results.estimate import OFF_GRID
from finpath.study.timeline import build_timeline

PARAMETERS = {
    "detection_autocorrelation": np.linspace(0.6, 0.1, 8).tolist(),
    "missed_ping_probability": [0.15],
    "hiding_fraction": np.linspace(0.1, 0.3, 8).tolist(),
    "hiding_hours": [0.4],
    "transit_hours": [2],
    "hiding_detectability": [0.05],
    "transit_fraction": [0.2, 0.05],
    "home_attraction": [0.7, 0, 2],
    "directional_bias": [0, 0.5],
    "depth_weight": [0.3, 1],
}
CONDITIONS = {"start": int(START.astype("datetime64[s]").astype(int)), "every": 240, "noise": [0.5, -0.4, 0.2]}
SINGLE_STEPS = {0: resolution.Resolution(0, 1)}


def make_default_config(**settings):
    ensemble = {"parameters": PARAMETERS, "conditions": CONDITIONS}
    return make_config(**{"errors": "persistent", "ensemble": ensemble} | settings)


def make_ensemble(site, config, member_count=16):
    ensemble = Ensemble.from_model(config.model, site.deployments, member_count)
    return ensemble.sample_random_effects(site.deployments, 1, "fish")


def build_dense_kernels(space, member, transition):
    """Return the move weights with shape (kernels, nodes, nodes)."""
    moves = space.pyramid.moves[transition.level]
    mesh = space.pyramid.meshes[transition.level]
    weights = compute_move_weights(member, mesh, moves, transition)[:, :, 0]
    kernels = np.zeros((len(weights), len(mesh.area), len(mesh.area)))
    for node in np.flatnonzero(mesh.area):
        entries = slice(*moves.move_list_starts[moves.move_list_indices[node] :][:2])
        kernels[:, node, node + moves.shifts[entries]] = weights[:, moves.kinds[entries]]
    return kernels


def build_dense_model(site, animal, algorithm, config, member):
    """Return one member's log likelihoods and transition matrices over (state, water cell). It is never lost."""
    values = {name: array[..., 0] for name, array in member.parameters.items()}
    timeline = build_timeline(animal, STEP)
    space = StateSpace(site, config.model, config.time_step, 1)
    assert [mesh.factor for mesh in space.pyramid.meshes] == [1]
    cells = np.flatnonzero(site.grid.water)
    states = movement.STATES[:-1]
    chain = movement.compute_state_transitions(member, 1, config.time_step, may_be_lost=False)
    exits, entries, stationary = (array[:-1, 0] for array in chain)
    switching = np.diag(1 - exits) + np.outer(exits, entries)
    np.testing.assert_allclose(stationary @ switching, stationary, atol=1e-12)

    centre = movement.compute_activity_centre(timeline, site, 250)
    covariates = space.get_covariates(centre)[cells] * (algorithm != "dcpf")
    log_selection = movement.get_selection_coefficients(member)[:, :, 0] @ covariates.T
    transitions = {}
    for is_resting in (False, True):
        kernels = build_dense_kernels(space, member, Transition(0, 1, 1 - is_resting, False))[:, cells][:, :, cells]
        moves = [movement.compute_move_probabilities(kernels[index], 1, log_selection[index]) for index in (0, 1)]
        moves.append(np.eye(len(cells)))
        transitions[is_resting] = np.block(
            [[row[index] * moves[state.motion] for index, state in enumerate(states)] for row in switching]
        )

    pairs = space.receiver_geometry.pairs
    pair_cells = np.searchsorted(cells, pairs.node)
    range_scale = detection.compute_range_scale(member, space.pyramid, pairs)[:, 0]
    curves = np.zeros((len(states), len(cells), len(site.deployments)))
    for index, state in enumerate(states):
        scale = range_scale * values["range_variation"] ** state.range_exponent
        curve = pairs.in_range_fraction * expit(2 - 0.015 * pairs.distances_m / scale).mean(axis=0)
        curves[index, pair_cells, pairs.deployment] = curve * (0.05 if state.name == "hiding" else 1)
    is_detected = np.zeros((len(timeline), len(site.deployments)), bool)
    is_detected[timeline.detected_steps, timeline.detecting_deployments] = True
    offsets = -np.interp(np.arange(len(timeline)) * 120, [0, 240, 480, 720], [*CONDITIONS["noise"], 0])
    likelihood = np.ones((len(timeline), len(states), len(cells)))
    if algorithm != "dcpf":
        for step, outcome in enumerate(is_detected):
            history = detection.compute_history_weights(10, step) @ is_detected[:step][::-1]
            probabilities = detection.compute_conditional_probability(
                curves, offsets[step], history, values["detection_autocorrelation"], 0.02, 1e-5
            )
            likelihood[step] = detection.compute_detection_likelihood(outcome, probabilities, 0.15)
            if outcome.any():
                likelihood[step] *= curves[0][:, outcome].any(axis=1)
    if algorithm != "acpf":
        block = config.depth.model_copy(update={"weight": values["depth_weight"], "repeats_within": 0.5})
        mixture = depth.compute_depth_mixture(timeline.depth, block, site.grid, 0, 0.9)
        variance = np.ptp(site.grid.seabed_quantiles[:, 0, 0]) ** 2 / 12
        likelihood *= depth.compute_mixture_likelihood(mixture, site.grid.seabed.ravel()[cells], variance)[:, None]
    likelihood[0] *= stationary[:, None] / len(cells)
    with np.errstate(divide="ignore"):
        log_likelihood = np.log(likelihood).reshape(len(timeline), -1)
    return log_likelihood, [transitions[is_resting] for is_resting in timeline.classify_resting(0.5)[:-1]]


def build_dense_models(site, animal, algorithm, config, ensemble):
    members = [ensemble.select_members(np.array([index])) for index in range(len(ensemble))]
    return [build_dense_model(site, animal, algorithm, config, member) for member in members]


def compute_spatial_medians(posteriors, grid):
    positions = np.transpose(grid.centres(np.flatnonzero(grid.water)))

    def compute_mean_distance(shift, mean, mass):
        return mass @ np.sqrt(((positions - mean - shift) ** 2).sum(axis=1) + grid.cell_size**2 / 6)

    means = posteriors @ positions
    return means + [
        optimize.minimize(compute_mean_distance, [0, 0], step).x for step in zip(means, posteriors, strict=True)
    ]


@pytest.mark.parametrize(
    ("seed", "algorithm", "member_count"), [(0, "acpf", 16), (1, "dcpf", 16), (2, "acdcpf", 5), (3, "acdcpf", 20)]
)
def test_solver_matches_enumeration_of_paths_and_states(seed, algorithm, member_count, monkeypatch):
    monkeypatch.setattr(resolution, "RESOLUTION_BY_GAP_WITH_DEPTH", SINGLE_STEPS)
    monkeypatch.setattr(resolution, "NODE_SIZE_IN_MOBILITY", 0.3)
    monkeypatch.setattr(resolution, "MAX_NODES_PER_MOVE", 9)
    rng = np.random.default_rng(seed)
    grid = make_grid(parse_ascii_seabed(".#.", "...") + rng.uniform(-12, 12, (2, 3)), depth_half_range=3)
    site = make_site(grid, [(0, 0), (1, 2)])
    cells = np.flatnonzero(grid.water)
    depths = rng.uniform(42, 58, 3)
    depths[2] = depths[1]
    animal = make_animal([(0, 0), (0, 1), (2, seed % 2)], depths)
    # Two receivers detect together here, so the tempering is switched off for the comparison.
    config = make_default_config(
        paths=4000, ensemble={"parameters": PARAMETERS | {"max_independent_receivers": [9]}, "conditions": CONDITIONS}
    )
    ensemble = make_ensemble(site, config, member_count)
    paths = np.array(list(product(range(5 * (len(movement.STATES) - 1)), repeat=3)))
    posteriors = []
    log_likelihoods = []
    path_probabilities = []
    for log_likelihood, transitions in build_dense_models(site, animal, algorithm, config, ensemble):
        with np.errstate(divide="ignore"):
            log_joint = log_likelihood[np.arange(3), paths].sum(axis=1)
            log_joint += sum(np.log(matrix[paths[:, t], paths[:, t + 1]]) for t, matrix in enumerate(transitions))
        log_likelihoods.append(logsumexp(log_joint))
        probabilities = np.exp(log_joint - log_likelihoods[-1])
        path_probabilities.append(np.bincount(paths % 5 @ 5 ** np.arange(3), probabilities))
        posteriors.append([np.bincount(step % 5, probabilities) for step in paths.T])

    estimate = solve_positions(site, animal, algorithm, config, ensemble=ensemble)
    expected = np.mean(posteriors, axis=0)
    np.testing.assert_allclose(estimate.use.compute_pou(grid).ravel()[cells], expected.mean(axis=0), atol=1e-4)
    # The median is found by iteration, to about a thousandth of a cell.
    np.testing.assert_allclose(estimate.track[["x", "y"]], compute_spatial_medians(expected, grid), rtol=0, atol=0.15)
    assert estimate.summary["log_likelihood"] == pytest.approx(np.mean(log_likelihoods), abs=2e-3)
    path_codes = np.searchsorted(cells, estimate.paths.cells) @ 5 ** np.arange(3)
    frequencies = np.bincount(path_codes[1:], minlength=125) / 4000
    assert compute_total_variation(frequencies, np.mean(path_probabilities, axis=0)) < 0.06
    assert estimate.paths.log_probability.argmax() == 0


def test_long_record_matches_dense_recursions(monkeypatch):
    monkeypatch.setattr(resolution, "MAX_NODES_PER_MOVE", 9)
    monkeypatch.setattr(resolution, "RESOLUTION_BY_GAP_WITH_DEPTH", SINGLE_STEPS)
    rng = np.random.default_rng(1)
    seabed = parse_ascii_seabed("......#...", "..#...#...", "..#.......", "..#....##.", "..........")
    grid = make_grid(seabed + rng.uniform(-9, 9, (5, 10)), depth_half_range=4)
    visits = {0: range(60), 1: range(45, 90), 2: range(410, 500)}
    detections = [(step, k) for k, steps in visits.items() for step in steps if rng.random() < 0.5 or step in (0, 499)]
    site = make_site(grid, [(1, 1), (3, 3), (1, 8)])
    animal = make_animal(detections, 50 + rng.normal(0, 3, 500))
    config = make_default_config(paths=0)
    ensemble = make_ensemble(site, config, 4)
    models = build_dense_models(site, animal, "acdcpf", config, ensemble)
    posteriors = [run_forward_backward(logs, list(map(sparse.csr_array, matrices)))[0] for logs, matrices in models]
    expected = np.mean(posteriors, axis=0).reshape(500, -1, grid.water.sum()).sum(axis=1)
    estimate = solve_positions(site, animal, "acdcpf", config, ensemble=ensemble)
    assert compute_total_variation(estimate.use.compute_pou(grid)[grid.water], expected.mean(axis=0)) < 2e-3
    np.testing.assert_allclose(estimate.track[["x", "y"]], compute_spatial_medians(expected, grid), rtol=0, atol=2)


def test_refining_schedule_and_nodes_barely_changes_zone_fractions_and_radii(monkeypatch):
    site = make_site(make_grid(np.full((70, 70), 50)), [(35, 25), (35, 40), (20, 32)])
    animal = make_animal([(0, 0), (2, 0), (40, 0), (300, 1), (305, 1), (1900, 2), (1903, 2)])
    config = make_default_config(
        paths=50,
        detection_range=600,
        mobility=200,
        ensemble={"parameters": {"step_factor": [0.5], "transit_step": [1.2]}},
    )
    ensemble = make_ensemble(site, config)
    coarse = solve_positions(site, animal, "acpf", config, ensemble=ensemble)
    monkeypatch.setattr(resolution, "RESOLUTION_BY_GAP", SINGLE_STEPS)
    fine = solve_positions(site, animal, "acpf", config, ensemble=ensemble)
    assert "long steps" not in [check["name"] for check in fine.summary["approximations"]]
    checks = {check["name"]: check["passed"] for check in coarse.summary["approximations"]}
    assert checks == dict.fromkeys(["pruning", "merged cells", "long steps", "filled-in paths"], True)
    for zone in (np.s_[:35], np.s_[25:45, 20:45], np.s_[:, 50:]):
        expected = fine.use.compute_pou(site.grid)[zone].sum()
        assert coarse.use.compute_pou(site.grid)[zone].sum() == pytest.approx(expected, abs=0.05)
    assert (coarse.track["radius95"] / fine.track["radius95"]).mean() == pytest.approx(1, abs=0.1)
    assert np.hypot(*np.diff(site.grid.centres(coarse.paths.cells))).max() <= 200


@pytest.mark.parametrize("transit_fraction", [0, 1])
def test_aggregated_steps_do_not_make_a_gate_easier_to_pass(monkeypatch, transit_fraction):
    grid = make_grid(np.full((3, 220), 50))
    x, y = grid.centres(220 + 200)
    fixes = pd.DataFrame({"time": [START + 2000 * STEP], "x": x, "y": y, "error": 300.0})
    animal = make_animal([(0, 0)], fixes=fixes)
    parameters = {"transit_fraction": [transit_fraction], "hiding_fraction": [0], "transit_step": [1.2]}
    config = make_default_config(paths=0, detection_range=400, mobility=200, ensemble={"parameters": parameters})

    def compute_log_passage_probability():
        sites = make_site(grid, [(1, 20), (1, 108), (1, 110), (1, 112)]), make_site(grid, [(1, 20)])
        with_gate, without = (solve_positions(site, animal, "acpf", config).summary["log_likelihood"] for site in sites)
        return with_gate - without

    aggregated = compute_log_passage_probability()
    monkeypatch.setattr(resolution, "RESOLUTION_BY_GAP", SINGLE_STEPS)
    single = compute_log_passage_probability()
    assert single < -3
    assert aggregated < single + 0.3


@pytest.mark.parametrize("algorithm", ["acpf", "acdcpf"])
def test_likelihood_matches_a_filter_written_from_the_manual(algorithm):
    rng = np.random.default_rng(3)
    seabed = 50 + rng.uniform(-12, 12, (7, 8))
    receiver_cells = [(2, 2), (4, 5), (1, 6)]
    detections = [(0, 0), (1, 0), (3, 0), (3, 1), (4, 1), (7, 1), (9, 2), (10, 1), (10, 2), (11, 2)]
    depths = rng.uniform(42, 58, 12)
    site = make_site(make_grid(seabed, depth_half_range=3), receiver_cells)
    parameters = {name: parameter.prior.median for name, parameter in DECLARED_PARAMETERS.items()}
    parameters |= {
        "home_attraction": 0.6,
        "directional_bias": 0.3,
        "transit_step": 1.2,
        "depth_weight": 0.3,
        "max_independent_receivers": 1,
    }
    config = make_default_config(
        paths=0,
        mobility=140,
        detection_range=430,
        states={"active": STATES["active"] | {"scale": 25}},
        ensemble={"parameters": {name: [value] for name, value in parameters.items()}},
    )
    expected = compute_log_likelihood(
        seabed_m=seabed,
        seabed_variance_m2=3.0,
        cell_size_m=100,
        receiver_cells=receiver_cells,
        detections=detections,
        depths_m=depths if algorithm == "acdcpf" else None,
        step_count=12,
        step_seconds=120,
        detection=dict(config.detection),
        mobility_m=140,
        active_kernel=dict(config.movement.states.active),
        depth_block={"fixed": 6, "outliers": 1e-4, "resting_below": 0.5},
        parameters=parameters,
        max_depth_m=seabed.max() + 3,
    )
    estimate = solve_positions(site, make_animal(detections, depths), algorithm, config)
    assert estimate.summary["log_likelihood"] == pytest.approx(expected, abs=0.02)


@pytest.mark.parametrize("level", range(3))
def test_move_weights_are_symmetric_and_normalised(level):
    grid = make_grid(parse_ascii_seabed(*["." * 30] * 9, *["." * 11 + "#" + "." * 18] * 15))
    grid.open_boundary[:, -1] = True
    site = make_site(grid)
    config = make_default_config(detection=None, mobility=140)
    space = StateSpace(site, config.model, config.time_step, 1, 2)
    transition = Transition(level, (1, 3, 8)[level], 1, False)
    member = Ensemble.from_model(config.model, site.deployments)
    area = space.pyramid.meshes[level].area
    weights = build_dense_kernels(space, member, transition)
    np.testing.assert_allclose(weights, weights.transpose(0, 2, 1), rtol=1e-6)
    # A node's stationary probability is its area times this sum.
    totals = (weights @ area)[:, area > 0]
    assert np.ptp(np.log(totals)) < np.log(5)
    space.register_transition(transition)
    normalisers = build_transition_model(space, member.repeat_estimate(16), None).log2_normaliser[area > 0, :, 0]
    np.testing.assert_allclose(np.exp2(normalisers.T) * totals * 4**level, 1, rtol=1e-4)


def test_land_thinner_than_a_node_is_never_crossed():
    grid = make_grid(parse_ascii_seabed(*["." * 21 + "#" + "." * 20] * 24), cell_size=10)
    detections = [(step, 0) for step in range(3, 60, 3)]
    animal = make_animal(detections, release_time=START, release_xy=grid.centres(12 * 42 + 5))
    estimate = locate(make_site(grid, [(12, 18)]), animal, "acpf", make_default_config(paths=20))
    assert estimate.summary["node_size"] > 20
    assert np.nansum(estimate.use.compute_pou(grid)[:, 21:]) == 0
    assert (estimate.paths.cells % 42 < 21).all()
    assert build_mesh(grid, 5).area.sum() * 25 == pytest.approx(grid.water.sum())


def test_time_beyond_an_open_boundary_matches_a_wider_grid():
    animal = make_animal([(0, 0), (1, 0), (300, 0), (301, 0)])
    config = make_default_config(paths=200, ensemble={})
    wide_site = make_site(make_grid(np.full((91, 91), 50)), [(45, 45)])
    ensemble = make_ensemble(wide_site, config).replace_parameters(transit_fraction=0)
    wide_pou = solve_positions(wide_site, animal, "acpf", config, ensemble=ensemble).use.compute_pou(wide_site.grid)
    expected_fraction = wide_pou[38:53, 38:53].sum()
    small_grid = make_grid(np.full((15, 15), 50))
    small_grid.open_boundary[[0, -1]] = small_grid.open_boundary[:, [0, -1]] = True
    estimate = solve_positions(make_site(small_grid, [(7, 7)]), animal, "acpf", config, ensemble=ensemble)
    assert expected_fraction < 0.5
    assert estimate.use.compute_fraction_on_grid() == pytest.approx(expected_fraction, abs=0.08)
    assert estimate.summary["share_off_grid"] == pytest.approx(1 - estimate.use.compute_fraction_on_grid(), abs=1e-4)
    assert (estimate.paths.cells[1:] == OFF_GRID).mean() == pytest.approx(estimate.summary["share_off_grid"], abs=0.05)


@pytest.mark.parametrize("cell_size", [100, 25])
def test_run_at_full_speed_is_followed_and_a_much_faster_one_is_rejected(cell_size):
    scale = 100 // cell_size
    grid = make_grid(np.full((3 * scale, 200 * scale), 50), cell_size)
    site = make_site(grid, [(scale, 2 * scale), (scale, 185 * scale)])
    config = make_default_config(paths=3, states={"active": STATES["active"] | {"scale": 15}})
    track = locate(site, make_animal([(0, 0), (61, 1)]), "acpf", config).track
    assert track["x"][30] - grid.west == pytest.approx(9300, abs=600)
    # A slightly faster run is followed too, and fails the check on paths.
    *_, path_check = locate(site, make_animal([(0, 0), (52, 1)]), "acpf", config).summary["approximations"]
    assert (path_check["name"], path_check["passed"]) == ("filled-in paths", False)
    with pytest.raises(NoPathError, match="receiver R1"):
        locate(site, make_animal([(0, 0), (15, 1)]), "acpf", config)


def test_user_likelihood_and_release_constrain_the_track():
    grid = make_grid(np.full((30, 30), 50))
    corner = np.arange(900).reshape(30, 30) == 25 * 30 + 25
    animal = replace(make_animal(depths=[50] * 40), release_time=START, release_xy=grid.centres(2 * 30 + 2))
    likelihoods = [lambda time, _: corner if time == START + 39 * STEP else None]
    estimate = locate(make_site(grid), animal, "dcpf", make_default_config(), likelihoods)
    assert (estimate.paths.cells[:, 0] == 2 * 30 + 2).all()
    assert estimate.track[["x", "y"]].iloc[-1].tolist() == pytest.approx(grid.centres(25 * 30 + 25), abs=1)
    assert (estimate.paths.cells[:, -1] == 25 * 30 + 25).mean() > 0.9


def test_deployment_at_another_time_changes_nothing():
    site = make_site(make_grid(np.full((30, 30), 50)), [(5, 5), (10, 10), (12, 14)])
    config = make_default_config(paths=3)
    deployments = site.deployments.copy()
    deployments.loc[0, "start"] = START + 300_000 * STEP
    detections = [(0, 0), (2, 0), (30, 1), (90, 1), (92, 0)]
    shifted_animal = make_animal([(step, deployment + 1) for step, deployment in detections])
    with_later = locate(replace(site, deployments=deployments), shifted_animal, "acpf", config)
    site_without = replace(site, deployments=deployments[1:].reset_index(drop=True))
    without = locate(site_without, make_animal(detections), "acpf", config)
    pd.testing.assert_frame_equal(with_later.track, without.track, rtol=0, atol=0.01)


def test_paths_are_within_range_at_detections_however_long_the_steps():
    site = make_site(make_grid(np.full((120, 120), 50), 250), [(30, 30), (80, 90)])
    detections = [(0, 0), (1, 0), (5, 1), (6, 1), (20, 0)]
    states = {"active": STATES["active"] | {"scale": 3000}}
    config = make_default_config(mobility=20_000, detection_range=500, ensemble={}, states=states)
    estimate = locate(site, make_animal(detections), "acpf", config)
    steps, deployments = np.transpose(detections)
    x, y = site.grid.centres(estimate.paths.cells[:, steps])
    receiver_x, receiver_y = site.deployments[["x", "y"]].to_numpy()[deployments].T
    assert np.hypot(x - receiver_x, y - receiver_y).max() <= 500
    assert estimate.track["radius95"][steps].max() < 500 + 250
    assert estimate.track["radius95"][12] > 5000
