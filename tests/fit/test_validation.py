from dataclasses import replace

import numpy as np
import oracle
import pandas as pd
import pytest
from fit.simulated_studies import TRUE_SETTINGS, get_site, make_study_config, simulate_fish
from scipy import sparse
from sites import START, STEP, make_animal, make_grid, make_site, parse_ascii_seabed

from finpath.config.algorithm import Algorithm
from finpath.errors import InputError, NotApplicableError
from finpath.evaluation.sensitivity import run_sensitivity_analysis, scale_distance_parameter, summarise_sensitivity
from finpath.fit.segments import FOLD_COUNT, FitSample, split_record
from finpath.fit.stages import fit_model, fit_sample
from finpath.fit.validation import folds
from finpath.fit.validation.baseline import CentreOfActivityBaseline
from finpath.fit.validation.folds import cross_validate, write_validation
from finpath.fit.validation.predictions import Validator
from finpath.locate import locate
from finpath.model.detection import compute_detection_probability
from finpath.model.movement_kernels import compute_mean_squared_step
from finpath.simulation.observations import simulate_detections
from finpath.study.animal import Animal


def test_the_true_model_ranks_the_methods_and_expects_what_was_observed(tmp_path):
    animal = simulate_fish("skate", 4000).animal
    validation = cross_validate(get_site(), [animal], make_study_config(TRUE_SETTINGS))
    scores = validation.verdict["scores"]
    assert scores["acdcpf"] > scores["acpf"] > scores["coa"]
    assert validation.verdict["depth_helped"] is True
    assert len(validation.scores) == 3 * FOLD_COUNT
    totals = validation.receivers.groupby("algorithm")[["observed", "expected"]].sum()
    assert totals.loc["acdcpf", "observed"] == pytest.approx(len(animal.detections) / 2, rel=0.3)
    assert totals.loc["acdcpf", "expected"] == pytest.approx(totals.loc["acdcpf", "observed"], rel=0.2)
    assert validation.verdict["radii"]["outcome"] == "agreed"
    assert abs(validation.depth_residuals["residual"].mean()) < 1
    write_validation(validation, tmp_path)
    assert len(pd.read_csv(tmp_path / "depth_residuals.csv")) == len(validation.depth_residuals) > 1500


def test_pinning_a_pelagic_fish_to_the_seabed_is_called_misleading():
    animal = simulate_fish("tuna", 2500, depth={"error": 4, "above_seabed": "any"}).animal
    verdict = cross_validate(get_site(), [animal], make_study_config(TRUE_SETTINGS)).verdict
    assert verdict["depth_helped"] is False
    assert "Depth misled" in verdict["sentence"]


def test_without_depths_two_methods_are_scored_and_without_detections_none():
    animal = simulate_fish("ray", 300, depth=None).animal
    validation = cross_validate(get_site(), [animal], make_study_config(TRUE_SETTINGS))
    assert (set(validation.verdict["scores"]), validation.verdict["depth_helped"]) == ({"coa", "acpf"}, None)
    assert validation.depth_residuals.empty
    with pytest.raises(NotApplicableError):
        cross_validate(get_site(), [Animal("unheard")], make_study_config(TRUE_SETTINGS))


def test_held_out_detections_cannot_change_a_prediction():
    animal, config = simulate_fish("skate", 300).animal, make_study_config(TRUE_SETTINGS)
    (segment,) = split_record(get_site(), animal, Algorithm.ACPF, config, 1000)
    is_held_out = (np.arange(len(segment)) > 20) & (np.arange(len(segment)) < len(segment) - 20)
    is_training, timeline = ~is_held_out[segment.timeline.detected_steps], segment.timeline
    assert not is_training.all()
    erased = replace(
        timeline,
        detected_steps=timeline.detected_steps[is_training],
        detecting_deployments=timeline.detecting_deployments[is_training],
    )
    predictor = Validator(get_site(), config.model, config, FitSample(), [segment]).build_predictor("skate")
    predictions = []
    for item in (segment, replace(segment, timeline=erased)):
        centres = CentreOfActivityBaseline(get_site(), item, is_held_out, config.coa.interval).predict_detections(
            300, predictor
        )
        predictions.append(
            [centres, predictor.predict_steps(item, Algorithm.ACDCPF, is_held_out).detection_probability]
        )
    np.testing.assert_allclose(*predictions, atol=1e-7)


def test_nothing_that_is_scored_was_fitted(monkeypatch):
    fitted_on = []

    def record_sample(site, sample, *arguments, **keywords):
        fitted_on.extend(segment.timeline.clock.to_times(np.arange(len(segment))) for segment in sample.acoustic["ray"])
        return fit_sample(site, sample, *arguments, **keywords)

    monkeypatch.setattr(folds, "fit_sample", record_sample)
    scored = cross_validate(
        get_site(), [simulate_fish("ray", 400).animal], make_study_config(TRUE_SETTINGS, depth={"error": "fit"})
    ).depth_residuals["time"]
    assert min(len(scored), sum(map(len, fitted_on))) > 100
    assert not scored.isin(np.concatenate(fitted_on)).any()


def test_scaling_applies_to_every_distance_of_one_block():
    model = oracle.make_config().model
    wide, far = (scale_distance_parameter(model, key, 2) for key in ("detection.range", "movement.mobility"))
    distances_m = np.arange(0.0, 300, 7)
    assert compute_detection_probability(wide.detection, 2 * distances_m) == pytest.approx(
        compute_detection_probability(model.detection, distances_m)
    )
    assert (wide.movement, far.detection, far.depth) == (model.movement, model.detection, model.depth)
    for state in ("active", "resting"):
        one, two = (
            compute_mean_squared_step(getattr(m.movement.states, state), m.movement.mobility) for m in (model, far)
        )
        assert two == pytest.approx(4 * one)


def test_sensitivity_reports_moved_use_and_a_rerun_that_finds_no_path():
    strait, config = (
        make_site(make_grid(parse_ascii_seabed(*["." * 30] * 3)), [(1, 2), (1, 21)]),
        oracle.make_config(sensitivity=2),
    )
    animal, west = make_animal([(0, 0), (6, 1)]), sparse.csr_array((np.arange(90) % 30 < 5)[:, None].astype(float))
    baseline = locate(strait, animal, "acpf", config)
    maps, residency = run_sensitivity_analysis(strait, animal, "acpf", config, baseline, ["west"], west)
    assert maps["failure"].str.startswith("No path").tolist() == [False, False, True, False]

    wider = oracle.make_config(detection={"range": 500, "alpha": 2, "beta": 0.0075})
    before, after = (item.use.compute_pou(strait.grid) for item in (baseline, locate(strait, animal, "acpf", wider)))
    assert maps.loc[1, "moved"] == pytest.approx(oracle.compute_total_variation(before, after))
    assert residency.loc[1, "change"] == pytest.approx((after - before)[:, :5].sum())
    assert "1 of 4 reruns gave no map" in summarise_sensitivity(maps, residency, 2)["sentence"]


def write_range_test(directory, every=1, **options):
    """Tags at six distances from the first receiver, each transmitting once in `every` steps."""
    rng, deployments, times = np.random.default_rng(1), get_site().deployments, START + np.arange(0, 3000, every) * STEP
    tags = pd.DataFrame(
        {"Tag": [f"A69-1601-{index}" for index in range(6)], "start": START, "end": START + 3000 * STEP}
    )
    tags = tags.assign(x=deployments["x"][0] + np.arange(6) * 65, y=deployments["y"][0])
    detections = pd.concat(
        simulate_detections(
            times, np.tile([x, y], (len(times), 1)), deployments, make_study_config(TRUE_SETTINGS).detection, rng
        ).assign(tag=name)
        for name, x, y in tags[["Tag", "x", "y"]].to_numpy()
    )
    detections["receiver"] = deployments["receiver"].to_numpy()[detections.pop("deployment")]
    for name, table in (("tags", tags), ("detections", detections)):
        table.to_csv(directory / f"{name}.csv", index=False, date_format="%Y-%m-%dT%H:%M:%SZ")
    files = {name: str(directory / f"{name}.csv") for name in ("tags", "detections")}
    return make_study_config({"detection": {"range": 400}, "range_test": files | options})


@pytest.mark.parametrize("rates", [{}, {"every": 5, "test_interval": "10min", "animal_interval": "2min"}])
def test_a_range_test_gives_the_curve(tmp_path, rates):
    table = fit_model(get_site(), [], write_range_test(tmp_path, **rates)).parameters.set_index("parameter")
    for key, true in (("detection.alpha", 2.5), ("detection.beta", 0.014)):
        assert table.loc[key, "lower"] < true < table.loc[key, "upper"]
        assert table.loc[key, "upper"] - table.loc[key, "lower"] < 0.5 * true
        assert table.loc[key, "note"] == "from the range test, with a 95% interval"


def test_test_tags_reveal_periods_of_low_detectability(tmp_path):
    def drop_late_detections(table):
        """Most detections are lost in the second half of each day."""
        is_late = pd.to_datetime(table["time"]).dt.hour >= 12
        return table[~is_late | (np.random.default_rng(1).random(len(table)) < 0.25)]

    config, animal = write_range_test(tmp_path), simulate_fish("ray", 1400).animal
    drop_late_detections(pd.read_csv(tmp_path / "detections.csv")).to_csv(tmp_path / "detections.csv", index=False)
    detections = animal.detections.assign(time=animal.detections["time"] - animal.depths["time"][0] + START)
    config = config.model_copy(update={"movement": make_study_config(TRUE_SETTINGS).movement})
    conditions = fit_model(
        get_site(), [Animal("ray", drop_late_detections(detections))], config
    ).model.ensemble.conditions
    is_late = (conditions.start + conditions.every * np.arange(len(conditions.noise))) % 86400 > 43200
    assert np.array(conditions.noise)[is_late].mean() > np.array(conditions.noise)[~is_late].mean() + 0.5


@pytest.mark.parametrize(
    ("old", "new", "message"), [("1601-3", "1601-33", "1601-33"), ("2020-01", "2021-01", "time zone")]
)
def test_range_test_that_matches_no_detections_is_rejected(tmp_path, old, new, message):
    config, tags = write_range_test(tmp_path), tmp_path / "tags.csv"
    tags.write_text(tags.read_text().replace(old, new))
    with pytest.raises(InputError, match=message):
        fit_model(get_site(), [], config)
