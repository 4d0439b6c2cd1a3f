import numpy as np
import pandas as pd
import pytest
from oracle import compute_total_variation, make_config
from sites import REFERENCE_DATA_DIRECTORY, requires_reference_data

from finpath.algorithms.hmm import state_space
from finpath.config import load_config
from finpath.errors import NoPathError
from finpath.evaluation.tracks import track_scores
from finpath.locate import locate
from finpath.simulation.animals import tag
from finpath.simulation.arrays import deploy, random_array
from finpath.simulation.seabeds import loch
from finpath.simulation.sites import coarsen
from finpath.simulation.walks import bouts, walk
from finpath.study.build import build_study
from finpath.study.study import Site


@pytest.mark.parametrize("algorithm", ["acpf", "acdcpf"])
def test_radius95_holds_continuous_walks_about_95_times_in_100(algorithm):
    rng = np.random.default_rng(7)
    config = make_config(500, {"active": {"kernel": "gamma", "shape": 2, "scale": 80}}, detection_range=500, paths=0)
    seabed = loch(rng)
    site, coverage = Site(coarsen(seabed, 100), deploy(random_array(seabed, 25, rng))), []
    for _ in range(12):
        simulated = tag("fish", walk(seabed, config.movement, 1000, rng), seabed, site.deployments, config.model, rng)
        coverage.append(
            track_scores(locate(site, simulated.animal, algorithm, config).track, simulated.truth)["coverage"]
        )
    assert 0.92 <= np.mean(coverage) <= 0.98


def test_hours_of_rest_do_not_make_it_overconfident():
    rng, coverage = np.random.default_rng(8), []
    states = {
        "active": {"kernel": "gamma", "shape": 2, "scale": 80},
        "resting": {"kernel": "gamma", "shape": 1, "scale": 3},
    }
    config, seabed = make_config(500, states, detection_range=500, paths=0), loch(rng)
    site = Site(coarsen(seabed, 100), deploy(random_array(seabed, 25, rng)))
    for _ in range(15):
        resting = bouts(1000, rng, resting=60, active=60)
        xy = walk(seabed, config.movement, 1000, rng, resting=resting)
        simulated = tag("fish", xy, seabed, site.deployments, config.model, rng, resting=resting)
        coverage.append(
            track_scores(locate(site, simulated.animal, "acdcpf", config).track, simulated.truth)["coverage"]
        )
    assert np.mean(coverage) >= 0.9


@requires_reference_data
def test_patters_example_is_tracked_as_well_as_patter_tracks_it():
    config = load_config(REFERENCE_DATA_DIRECTORY / "reference/patter/config.yaml").model_copy(
        update={"paths": 0, "errors": "independent"}
    )
    study, truth = build_study(config), pd.read_csv(REFERENCE_DATA_DIRECTORY / "reference/patter/truth.csv")
    truth["time"] = pd.to_datetime(truth["timestamp"]).dt.tz_localize(None).dt.as_unit("ns")
    assert track_scores(locate(study.site, study.animals["sim"], "acdcpf", config).track, truth)["mean_error"] <= 181


@pytest.fixture(scope="module")
def skate():
    config = load_config(REFERENCE_DATA_DIRECTORY / "studies/skate/config.yaml", overrides={"errors": "independent"})
    study = build_study(config)
    return study.site, study.animals["540"], config


@requires_reference_data
def test_pruning_does_not_change_the_skate_map(skate, monkeypatch):
    site, animal, config = skate
    config = config.model_copy(update={"paths": 0})
    pruned = locate(site, animal, "acdcpf", config)
    monkeypatch.setattr(state_space, "_CELL_THRESHOLDS", (59.0,))
    unpruned = locate(site, animal, "acdcpf", config)
    assert compute_total_variation(pruned.use.compute_pou(site.grid), unpruned.use.compute_pou(site.grid)) < 1e-5
    assert pruned.summary["log_likelihood"] == pytest.approx(unpruned.summary["log_likelihood"], abs=0.01)


@requires_reference_data
def test_the_papers_hard_window_leaves_the_skate_no_path(skate):
    site, animal, config = skate
    hard = config.model_copy(update={"depth": config.depth.model_copy(update={"outliers": 0, "seabed": "centre"})})
    with pytest.raises(NoPathError, match=r"depth of [\d.]+ m at 2016-10-1"):
        locate(site, animal, "acdcpf", hard)
