import numpy as np
import pytest

from finpath.config import load_config
from finpath.evaluation.tracks import track_scores
from finpath.files import read_csv
from finpath.locate import locate
from finpath.simulation.demo import simulate_demo, write_demo
from finpath.simulation.seabeds import get_seabed_depths
from finpath.study.build import build_study
from finpath.study.timeline import build_timeline


@pytest.fixture(scope="module")
def demo_directory(tmp_path_factory):
    return write_demo(tmp_path_factory.mktemp("demo")).parent


def read_files(directory):
    return {path.name: path.read_bytes() for path in directory.iterdir()}


def test_demo_files_are_byte_identical_between_calls(demo_directory, tmp_path):
    write_demo(tmp_path)
    assert read_files(tmp_path) == read_files(demo_directory)


def test_demo_builds_without_dropped_records_and_config_omits_true_model(demo_directory):
    config = load_config(demo_directory / "config.yaml")
    study = build_study(config)
    assert study.dropped.empty
    configured_model = config.model.model_dump(exclude_unset=True, exclude_none=True)
    assert configured_model == {"detection": {"range": 500}, "movement": {"mobility": 320}}
    assert [len(animal.depths) > 0 for animal in study.animals.values()] == [True, True, True, False]
    assert study.site.deployments["receiver"].duplicated().sum() == 1
    assert study.animals["skate-1"].release_xy is not None
    assert set(read_csv(demo_directory / "truth.csv")["animal"]) == set(study.animals)


@pytest.fixture(scope="module")
def true_model_scores(demo_directory):
    """The scores of each skate's ACDCPF track, with the simulation's parameters as the centre of the prior."""
    true_model = simulate_demo().config.model
    config = load_config(demo_directory / "config.yaml").model_copy(update={"paths": 0, **dict(true_model)})
    study = build_study(config)
    truth = read_csv(demo_directory / "truth.csv", time_columns=("time",))
    return [
        track_scores(locate(study.site, study.animals[name], "acdcpf", config).track, truth[truth["animal"] == name])
        for name in ("skate-1", "skate-2", "skate-3")
    ]


def test_tracks_under_true_model_cover_the_truth(true_model_scores):
    assert min(scores["coverage"] for scores in true_model_scores) > 0.9


@pytest.mark.xfail(strict=True, reason="the default model's greatest mean error is 326 m, against a limit of 250 m")
def test_tracks_under_true_model_err_less_than_half_the_range(true_model_scores):
    assert max(scores["mean_error"] for scores in true_model_scores) < simulate_demo().config.detection.range / 2


def test_depths_satisfy_true_model_after_tide_and_rounding():
    demo = simulate_demo()
    error = demo.config.depth.error
    for animal, truth in demo.tagged[:3]:
        readings = animal.depths["depth"]
        residuals = np.abs(readings - get_seabed_depths(demo.seabed, truth[["x", "y"]].to_numpy()))
        assert (residuals > error.fixed + np.hypot(error.survey, error.relative * readings)).sum() <= 3
        timeline = build_timeline(animal, demo.config.time_step)
        inferred_resting = timeline.classify_resting(demo.config.movement.resting_below)
        assert (inferred_resting == truth["resting"]).mean() > 0.99
