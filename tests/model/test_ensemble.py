"""Random effects, the plain densities, and stored ensembles."""

from itertools import product

import numpy as np
import pytest
from oracle import make_config
from scipy import stats
from sites import make_grid, make_site

from finpath.config.model import Depth
from finpath.errors import InputError
from finpath.fit.fit_result import build_unfitted_result
from finpath.model import detection
from finpath.model.bathymetry_error import sample_bathymetry_errors
from finpath.model.depth import compute_depth_mixture, compute_mixture_likelihood
from finpath.model.ensemble import Ensemble, sample_antithetic_normals

SITE = make_site(make_grid(np.full((5, 5), 100)), [(2, 2)])


def make_ensemble(block, member_count=16, **settings):
    return Ensemble.from_model(
        make_config(errors="persistent", ensemble=block, **settings).model, SITE.deployments, member_count
    )


@pytest.mark.parametrize("seed", range(5))
def test_detection_likelihood_sums_to_one_over_outcomes(seed):
    rng = np.random.default_rng(seed)
    curves = rng.random((6, 4)) * (rng.random((6, 4)) < 0.7)
    probabilities = detection.compute_conditional_probability(
        curves, rng.normal(), rng.random(4), rng.random(), 0.02, 1e-5
    )
    outcomes = np.array(list(product([False, True], repeat=4)))
    likelihoods = [detection.compute_detection_likelihood(outcome, probabilities, 0.2) for outcome in outcomes]
    np.testing.assert_allclose(np.sum(likelihoods, axis=0), 1)
    assert np.min(likelihoods) > 0


def test_stationary_rate_matches_a_simulated_receiver():
    rng = np.random.default_rng(1)
    curves = np.array([0.05, 0.3, 0.9])
    history = np.zeros(3)
    outcomes = []
    for _ in range(30_000):
        probabilities = detection.compute_conditional_probability(curves, 0, history, 0.6, 0.02, 0)
        outcomes.append((rng.random(3) < probabilities) & (rng.random() > 0.2))
        history += (1 - np.exp(-0.1)) * (outcomes[-1] - history)
    ensemble = make_ensemble({"parameters": {"detection_autocorrelation": [0.6], "missed_ping_probability": [0.2]}}, 1)
    expected = detection.compute_stationary_rate(curves[:, None], ensemble)[:, 0]
    np.testing.assert_allclose(np.mean(outcomes, axis=0), expected, atol=0.015)


def test_depth_mixture_matches_student_distributions():
    readings = np.linspace(5, 95, 10)
    seabed = np.array([30.0, 60.0])
    mixture = compute_depth_mixture(readings, Depth(error=6, outliers=0), SITE.grid, 2, 0.9)
    scale = np.sqrt(4.0005**2 + 0.63 * 9)
    on_bottom = stats.t.pdf(readings[:, None], 3, seabed, scale)
    above = stats.t.cdf((seabed - readings[:, None]) / scale, 2) / np.maximum(seabed, readings[:, None])
    np.testing.assert_allclose(compute_mixture_likelihood(mixture, seabed, 9), 0.9 * on_bottom + 0.1 * above, rtol=1e-3)


def test_antithetic_normals_are_balanced_and_depend_only_on_their_stream():
    draws = sample_antithetic_normals(16, 1, "a")
    np.testing.assert_array_equal(draws[::2], -draws[1::2])
    assert np.mean(draws**2) == pytest.approx(1)
    np.testing.assert_array_equal(draws, sample_antithetic_normals(16, 1, "a"))
    assert (draws != sample_antithetic_normals(16, 1, "b")).any()


def test_bathymetry_errors_have_the_stated_deviation_and_correlation_length():
    ensemble = make_ensemble({"parameters": {"bathymetry_sd_m": [5]}}, 800).sample_random_effects(
        SITE.deployments, 1, "fish"
    )
    errors = sample_bathymetry_errors(ensemble, np.array([[1000, 1000], [1500, 1000]], np.float32))
    np.testing.assert_allclose(errors.mean(axis=1), 0, atol=1e-6)
    np.testing.assert_allclose(errors.std(axis=1), 5, rtol=0.1)
    assert np.corrcoef(errors)[0, 1] == pytest.approx(np.exp(-0.5), abs=0.1)


def test_silence_setting_decides_whether_members_may_hide():
    fractions = {}
    for silence in ("either", "hiding", "away"):
        movement = make_config().movement.model_dump() | {"silence": silence}
        ensemble = make_ensemble({}, movement=movement).sample_random_effects(SITE.deployments, 1, "fish")
        fractions[silence] = ensemble.parameters["hiding_fraction"]
    assert fractions["either"].min() < 0.01 < 0.5 < fractions["either"].max()
    assert fractions["hiding"].min() > np.median(fractions["either"])
    assert not fractions["away"].any()


@pytest.mark.parametrize(
    ("parameters", "message"),
    [({"step_facter": [0.3]}, "Did you mean step_factor"), ({"hiding_fraction": [7]}, "between 0 and 1")],
)
def test_invalid_parameters_are_rejected(parameters, message):
    with pytest.raises(InputError, match=message):
        make_ensemble({"parameters": parameters})


def test_frozen_fit_of_release_0_1_is_migrated_with_a_note():
    deployment = "R0 from 2018-12-31T00:00:00Z"
    stored = {
        "traits": {"memory": [0.3, 0.4], "shade": [0.5], "sitting": [0.2]},
        "receivers": {"receiver_range": {deployment: [1.2]}, "receiver_hearing": {deployment: [1, 0.02]}},
        "chart": {"spacing": 500, "error": 5, "corrections": []},
        "plain": {},
        "reach": 2,
    }
    ensemble = make_ensemble(stored, 2)
    assert ensemble.parameters["detection_autocorrelation"].tolist() == [0.3, 0.4]
    assert ensemble.parameters["occlusion_effect"] == pytest.approx(np.log(0.5), abs=1e-4)
    assert ensemble.parameters["receiver_range"].tolist() == [[1.2, 1.2]]
    assert ensemble.parameters["receiver_is_working"].tolist() == [[1, 0]]
    assert ensemble.model.ensemble.reach == 2
    table = build_unfitted_result(ensemble.model).parameters.set_index("parameter")
    assert table.loc["ensemble.obsolete", "value"] == "traits.sitting; chart"
