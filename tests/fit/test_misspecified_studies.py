"""Simulated studies that violate the published model. `benchmarks.accuracy` runs many more, and larger."""

import numpy as np
import pandas as pd
import pytest
from scipy.signal import lfilter
from scipy.special import expit
from sites import START, STEP, make_animal, make_grid, make_site

from finpath.config import Config
from finpath.evaluation.study_scores import score_animal, score_study
from finpath.fit.stages import fit_model
from finpath.fit.validation.folds import cross_validate
from finpath.locate import locate
from finpath.model.ensemble import Ensemble
from finpath.model.parameters import get_default
from finpath.seeding import generator
from finpath.simulation.worlds import KINDS, simulate_world
from finpath.study.study import Site


def simulate_and_fit(kind, seed=1, **size):
    world = simulate_world(kind, generator(seed, "world"), **size)
    site, config = Site(world.chart, world.deployments), Config(**world.settings, paths=0)
    return world, site, config, fit_model(site, [item.animal for item in world.tagged], config).model


def test_residents_among_uneven_receivers_are_covered_and_beat_centres_of_activity():
    world, site, config, model = simulate_and_fit(KINDS["residents"], animals=5, days=0.7)
    config, scored = config.model_copy(update=dict(model)), []
    for animal, truth in world.tagged:
        track = locate(site, animal, "acpf", config).track
        scored.append(score_animal(site, animal, track, truth, config.time_step, {}, pd.DataFrame()))
    scores = score_study(scored)
    assert scores["coverage"] >= 0.9
    assert scores["over_coa"] < 1


def test_uneven_receivers_are_ranked_and_a_failed_one_is_found():
    rng = np.random.default_rng(1)
    site = make_site(make_grid(np.full((40, 40), 20), 50), [(row, col) for row in (14, 20, 26) for col in (14, 20, 26)])
    range_factors = np.array([1, 1, 1, 0.6, 1, 1.6, 1, 0, 1])
    receivers = site.deployments[["x", "y"]].to_numpy()
    animals = []
    for index in range(6):
        offsets = lfilter([60], [1, -0.97], rng.standard_normal((400, 2)), axis=0)
        distances_m = np.linalg.norm(receivers[4] + offsets[:, None] - receivers, axis=2)
        probabilities = (
            expit(2.5 - distances_m / 120 / range_factors.clip(1e-3)) * (distances_m < 800) * (range_factors > 0)
        )
        animals.append(
            make_animal(map(tuple, np.argwhere(rng.random(distances_m.shape) < probabilities)), name=str(index))
        )
    model = fit_model(site, animals, Config(detection={"range": 800}, movement={"mobility": 200})).model
    parameters = Ensemble.from_model(model, site.deployments, 16).parameters
    ranges = parameters["receiver_range"][:, 0]
    assert (np.delete(ranges, 7).argmin(), ranges.argmax()) == (3, 5)
    assert parameters["receiver_is_working"].mean(axis=1).tolist() == [1] * 7 + [0, 1]


def test_one_stationary_animal_leaves_receiver_ranges_uncertain():
    rng = np.random.default_rng(1)
    site = make_site(make_grid(np.full((40, 40), 20), 50), [(17, 17), (17, 23), (23, 20)])
    animal = make_animal(map(tuple, np.argwhere(rng.random((3000, 3)) < [0.95, 0.1, 0.5])))
    model = fit_model(site, [animal], Config(detection={"range": 800}, movement={"mobility": 100})).model
    log_ranges = np.log(Ensemble.from_model(model, site.deployments, 16).parameters["receiver_range"])
    assert log_ranges.std(axis=1).min() > 0.8 * get_default("receiver_sd")


@pytest.mark.parametrize(("mobility", "reach"), [(300, 1), (150, 2)])
def test_mobility_stands_unless_the_detections_need_more(mobility, reach):
    site = make_site(make_grid(np.full((10, 160), 20), 25), [(5, 5), (5, 145)])
    animal = make_animal([(step, step // 20 % 2) for step in range(100) if step % 20 < 10])
    estimate = locate(site, animal, "acpf", Config(detection={"range": 300}, movement={"mobility": mobility}, paths=2))
    assert estimate.summary["movement"]["longest_step"] == reach * mobility


def test_a_reef_fish_that_hides_at_night_may_be_on_its_reef_throughout():
    site, rng = (
        make_site(make_grid(np.full((60, 60), 20), 50), [(30, 30), (30, 50), (10, 30)]),
        np.random.default_rng(1),
    )
    animal = make_animal([(step, 0) for step in range(2500) if step % 720 < 400 and rng.random() < 0.7])
    config = Config(detection={"range": 500}, movement={"mobility": 100})
    estimate, x, y = locate(site, animal, "acpf", config), *site.deployments[["x", "y"]].iloc[0]
    assert (np.hypot(estimate.track["x"] - x, estimate.track["y"] - y) <= estimate.track["radius95"]).all()
    east, north = site.grid.centres(estimate.paths.cells[1:])
    assert np.quantile((np.hypot(east - x, north - y) < 300).mean(axis=1), 0.975) > 0.98

    (row,) = cross_validate(site, [animal], config).animals.itertuples()
    steps = (animal.detections["time"] - START) // STEP
    assert row.heard_share == pytest.approx(len(steps) / (np.ptp(steps) + 1))
    assert row.silent_share == pytest.approx(3 * 320 / 2500, abs=0.01)
    assert row.outcome == "untested"
