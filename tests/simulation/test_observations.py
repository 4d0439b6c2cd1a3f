from datetime import timedelta

import numpy as np
import pytest
from scipy import stats
from scipy.special import expit
from sites import START, STEP

from finpath.config import Model
from finpath.config.model import Depth, Detection
from finpath.errors import InputError
from finpath.model.depth import compute_depth_windows
from finpath.seeding import generator
from finpath.simulation.animals import tag
from finpath.simulation.arrays import deploy, random_array, service
from finpath.simulation.observations import simulate_depths, simulate_detections
from finpath.simulation.seabeds import get_seabed_depths, open_basin
from finpath.simulation.walks import bouts, walk
from finpath.study.timeline import build_timeline

BASIN = open_basin(generator(1), cell_size=30)
POSITIONS = random_array(BASIN, 20_000, generator(1))
DETECTION = Detection(range=300, alpha=3, beta=0.015)
STATES = {
    "active": {"kernel": "gamma", "shape": 2, "scale": 40},
    "resting": {"kernel": "gamma", "shape": 1, "scale": 1},
}
MODEL = Model(detection=DETECTION, movement={"mobility": 300, "states": STATES}, depth={"error": 5, "outliers": 0})


def simulate_detection_matrix(deployments, step_count):
    """Return whether a tag at the origin is detected, shape (steps, deployments)."""
    times = START + np.arange(step_count) * STEP
    detections = simulate_detections(times, np.zeros((step_count, 2)), deployments, DETECTION, generator(1))
    is_detected = np.zeros((step_count, len(deployments)), bool)
    is_detected[(detections["time"].to_numpy() - START) // STEP, detections["deployment"]] = True
    return is_detected


def test_detections_follow_the_curve_and_are_independent_between_receivers():
    is_detected = simulate_detection_matrix(deploy(np.array([[200.0, 0], [0, -200], [60, 80], [240, 181]])), 20_000)
    np.testing.assert_allclose(is_detected.mean(axis=0)[:3], [0.5, 0.5, expit(1.5)], atol=0.012)
    assert (is_detected[:, 0] & is_detected[:, 1]).mean() == pytest.approx(0.25, abs=0.012)
    assert not is_detected[:, 3].any()


def test_deployment_includes_its_start_and_excludes_its_end():
    deployments = deploy(np.zeros((1, 2)), START + STEP, START + 7 * STEP)
    deployments = service(deployments, "R01", START + 3 * STEP, START + 5 * STEP)
    certain_detection = Detection(range=10, alpha=50, beta=0)
    times = START + np.arange(9) * STEP
    detections = simulate_detections(times, np.zeros((9, 2)), deployments, certain_detection, generator(1))
    assert ((detections["time"] - START) // STEP).tolist() == [1, 2, 5, 6]
    assert detections["deployment"].tolist() == [0, 0, 1, 1]


def test_true_seabed_depth_is_uniform_within_the_inference_window():
    error = {"fixed": 2, "survey": 0.5, "relative": 0.05}
    depth_model = Depth(error=error, above_seabed=9, below_seabed=1, offset=3, outliers=0)
    windows = compute_depth_windows(simulate_depths(BASIN, POSITIONS, depth_model, generator(2)), depth_model, BASIN)
    quantiles = (get_seabed_depths(BASIN, POSITIONS) - windows.shallowest) / (windows.deepest - windows.shallowest)
    assert 0 <= quantiles.min() < 0.002
    assert 0.998 < quantiles.max() <= 1
    assert stats.kstest(quantiles, "uniform").statistic < 0.03


def test_pelagic_depths_are_uniform_over_the_water_column():
    readings = simulate_depths(BASIN, POSITIONS, Depth(error=0, above_seabed="any", outliers=0), generator(2))
    assert stats.kstest(readings / get_seabed_depths(BASIN, POSITIONS), "uniform").pvalue > 1e-3


@pytest.mark.parametrize(("name", "expected_relative_depth"), [("dogfish", 0.5), ("skate", 1)])
def test_only_animals_listed_as_pelagic_leave_the_seabed(name, expected_relative_depth):
    model = Model(depth={"error": 1, "pelagic": ["dogfish"]})
    readings = tag(name, POSITIONS, BASIN, deploy(POSITIONS[:1]), model, generator(1)).animal.depths["depth"]
    assert (readings / get_seabed_depths(BASIN, POSITIONS)).mean() == pytest.approx(expected_relative_depth, abs=0.02)


def test_outliers_are_uniform_down_to_the_maximum_depth():
    readings = simulate_depths(BASIN, POSITIONS, Depth(error=0, outliers=0.1), generator(2))
    outliers = readings[readings != get_seabed_depths(BASIN, POSITIONS)]
    assert len(outliers) == pytest.approx(2000, rel=0.08)
    assert stats.kstest(outliers / 200, "uniform").pvalue > 1e-3


def test_resting_state_is_recoverable_under_each_states_option():
    resting = bouts(5000, generator(1), resting=60, active=60)
    xy = walk(BASIN, MODEL.movement, 5000, generator(2), resting=resting)
    inferred = {}
    for states in ("revealed", "held", "given"):
        animal, _ = tag("fish", xy, BASIN, deploy(POSITIONS[:3]), MODEL, generator(3), resting=resting, states=states)
        assert np.abs(animal.depths["depth"] - get_seabed_depths(BASIN, xy)).max() <= 5
        inferred[states] = build_timeline(animal, timedelta(minutes=2)).classify_resting(0.5)
    assert np.array_equal(inferred["given"], resting)
    assert not inferred["revealed"][~resting].any()
    assert 0.02 < inferred["held"][~resting].mean() < 0.1
    assert min(inferred["revealed"][resting].mean(), inferred["held"][resting].mean()) > 0.98


def test_depths_do_not_depend_on_the_receiver_array():
    with_two_receivers = tag("fish", POSITIONS[:99], BASIN, deploy(POSITIONS[:2]), MODEL, generator(1)).animal
    with_nine_receivers = tag("fish", POSITIONS[:99], BASIN, deploy(POSITIONS[:9]), MODEL, generator(1)).animal
    assert with_two_receivers.depths.equals(with_nine_receivers.depths)
    assert len(with_two_receivers.detections) < len(with_nine_receivers.detections)


@pytest.mark.parametrize("model", [Model(detection={"range": 100}), Model(depth={})])
def test_tag_rejects_parameters_set_to_fit(model):
    with pytest.raises(InputError, match="not `fit`"):
        tag("fish", POSITIONS[:9], BASIN, deploy(POSITIONS[:1]), model, generator(1))
