import numpy as np
import pytest
from oracle import Oracle, make_config
from sites import make_animal, make_grid, make_site, parse_ascii_seabed

from finpath.config.algorithm import Algorithm
from finpath.config.model import Depth
from finpath.fit.objective import SegmentLikelihood
from finpath.fit.optimizer import maximise_posterior
from finpath.fit.segments import select_segments, split_record
from finpath.model.depth import compute_depth_windows
from finpath.model.ensemble import Ensemble
from finpath.model.observation_model import ObservationModel
from finpath.model.parameters import Prior
from finpath.study.timeline import TrackSegment

SLOPE = make_grid(np.linspace(20, 80, 42).reshape(6, 7), depth_half_range=3)


ONE_RECEIVER = make_site(SLOPE, [(1, 1)])


def compute_log_likelihood(site, config, animals):
    segments = [split_record(site, animal, Algorithm.ACPF, config)[0] for animal in animals]
    likelihood = SegmentLikelihood(site, config.model, config.time_step, segments)
    ensemble = Ensemble.from_model(config.model, site.deployments, 16)
    terms = likelihood.compute_terms(ensemble, likelihood.build_sequences(segments, Algorithm.ACDCPF))
    return np.vstack(terms).sum(axis=0)[0], [segment.animal for segment in likelihood.infeasible]


def test_published_objective_is_the_likelihood_given_the_first_step():
    site, config = make_site(SLOPE, [(1, 1), (4, 5)]), make_config()
    animal = make_animal([(0, 0), (2, 0), (6, 1)], [30, 31, 31, 45, 55, 60, 70])
    observations = ObservationModel(
        site, split_record(site, animal, Algorithm.ACPF, config)[0].timeline, config.model, "acdcpf"
    )
    first, full_record = (
        Oracle(observations, TrackSegment(0, 0, stop), config.movement).compute_posteriors()[1] for stop in (1, 6)
    )
    assert compute_log_likelihood(site, config, [animal])[0] == pytest.approx(full_record - first, abs=0.03)


def test_infeasible_segment_is_excluded_and_named():
    site, config = make_site(make_grid(parse_ascii_seabed("." * 40)), [(0, 0), (0, 39)]), make_config()
    jumps, stays = (make_animal([(0, 0), (3, last), (5, last)], [50] * 6, f"to {last}") for last in (1, 0))
    assert compute_log_likelihood(site, config, [jumps, stays]) == (
        compute_log_likelihood(site, config, [stays])[0],
        ["to 1"],
    )


@pytest.mark.parametrize(("length", "max_gap_steps"), [(100, 0), (7, 0), (100, 4)])
def test_beginning_and_ending_on_detections_does_not_bias_their_rate(length, max_gap_steps):
    rng, config, counted = np.random.default_rng(1), make_config(), []
    for _ in range(200):
        animal = make_animal([(step, 0) for step in np.flatnonzero(rng.random(40) < 0.15)])
        for segment in split_record(ONE_RECEIVER, animal, Algorithm.ACPF, config, length, max_gap_steps):
            counted.extend(np.isin(np.arange(1, len(segment)), segment.timeline.detected_steps))
    # Counting whole records gives 0.2.
    assert np.mean(counted) == pytest.approx(0.15, abs=0.015)


def test_a_sample_is_bounded_and_spread_over_animals_and_time():
    detections = [(step, 0) for step in range(0, 5000, 5)]
    records = [
        split_record(ONE_RECEIVER, make_animal(detections, name=name), Algorithm.ACPF, make_config(), 100)
        for name in "abc"
    ]
    sample = select_segments(records, 1500)
    assert sum(segment.solver_step_count for segment in sample) == 1500
    for record in records:
        values = [index for index, segment in enumerate(record) if segment in sample]
        assert len(values) == 5
        assert np.ptp(values) > len(record) / 2


def test_optimiser_recovers_a_ridge_regression_and_its_standard_errors_within_bounds():
    rng = np.random.default_rng(1)
    design = rng.normal(size=(2000, 18)) * np.append([3, 1, 0.1, 0], np.ones(14))
    observed, priors = design[:, 1] + rng.normal(size=2000), {str(key): Prior(0, 1, "identity") for key in range(18)}

    def objective(values):
        return -((observed[:, None] - design @ np.array(list(values.values()))) ** 2) / 2

    optimum, precision = maximise_posterior(objective, priors, 1), design.T @ design + np.eye(18)
    values, errors = np.array(list(optimum.draws.values())), np.sqrt(np.diag(np.linalg.inv(precision)))
    assert optimum.converged
    assert np.abs((values[:, 0] - np.linalg.solve(precision, design.T @ observed)) / errors).max() < 0.5
    np.testing.assert_allclose(values.std(axis=1), errors, rtol=0.3)
    assert maximise_posterior(objective, priors | {"1": Prior(0, 1, "identity", upper=0.5)}, 1).draws["1"][0] == 0.5


def test_repeats_have_no_weight_but_a_slow_drift_counts():
    depth = Depth(error=1, offset=5, weight=0.5, repeats_within=0.5)
    windows = compute_depth_windows(np.array([30, 30, np.nan, 30.3, 30.6, 30.9, 40]), depth, SLOPE)
    assert windows.weight.tolist() == [0.5, 0, 0, 0, 0.5, 0, 0.5]
    assert (windows.shallowest[0], windows.deepest[0]) == pytest.approx((34, 36), abs=0.01)


def test_depth_options_apply_only_to_their_animals_and_algorithms():
    block = {"error": 2, "weight": 0.3, "repeats_within": 1, "pelagic": ["tuna"], "pelagic_error": 9}
    model = make_config(depth=block | {"pelagic_weight": 0}).model
    tuna, stepwise = model.resolve_for_track("tuna", "acdcpf").depth, model.resolve_for_track("skate", "acdc").depth
    assert model.resolve_for_track("skate", "acdcpf") == model
    assert (tuna.above_seabed, tuna.error.fixed, tuna.weight) == ("any", 9, 0)
    assert (stepwise.above_seabed, stepwise.weight, stepwise.repeats_within) == (0, 1, None)
