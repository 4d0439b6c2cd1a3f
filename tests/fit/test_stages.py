from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from fit.simulated_studies import (
    MINIMAL_SETTINGS,
    TRUE_SETTINGS,
    get_seabed,
    get_site,
    make_study_config,
    simulate_fish,
)

from finpath.config import Model, load_config
from finpath.config.algorithm import Algorithm
from finpath.evaluation.tracks import track_scores
from finpath.files import read_json
from finpath.fit.animal import build_animal_ensemble
from finpath.fit.fit_result import build_unfitted_result, write_fit
from finpath.fit.parameter_space import flatten_model
from finpath.fit.stages import fit_model
from finpath.locate import locate
from finpath.model.movement_kernels import compute_mean_squared_step
from finpath.seeding import generator
from finpath.simulation.seabeds import poor_chart
from finpath.simulation.sites import coarsen
from finpath.simulation.walks import bouts
from finpath.study.animal import Animal
from finpath.study.study import Site

PELAGIC = {"error": 4, "above_seabed": "any"}
KNOWN_BUT_DEPTH = {key: value for key, value in TRUE_SETTINGS.items() if key != "depth"}


def get_parameter_table(fit):
    return fit.parameters.set_index("parameter")


def score_track(simulated, model, other_site=None, algorithm="acdcpf"):
    config = make_study_config(MINIMAL_SETTINGS, errors="persistent" if model.ensemble else "independent").model_copy(
        update=dict(model)
    )
    return track_scores(locate(other_site or get_site(), simulated.animal, algorithm, config).track, simulated.truth)


@pytest.fixture(scope="module")
def mixed_study():
    """Two fish on the seabed, one in mid-water, and one that no receiver heard."""
    simulated = {name: simulate_fish(name) for name in ("ray", "skate")} | {
        "tuna": simulate_fish("tuna", depth=PELAGIC)
    }
    animals = [item.animal for item in simulated.values()] + [Animal("unheard", depths=simulated["ray"].animal.depths)]
    return simulated, fit_model(get_site(), animals, make_study_config(MINIMAL_SETTINGS))


def test_range_and_mobility_are_enough_to_recover_the_published_model():
    animals = [simulate_fish(name, 1500).animal for name in ("ray", "skate")]
    fit = fit_model(get_site(), animals, make_study_config(MINIMAL_SETTINGS, errors="independent"))
    table, true_step = get_parameter_table(fit), 35 * np.sqrt(3 * 4)
    assert fit.summary["settled"]
    assert fit.model.ensemble is None
    assert set(table.loc[["detection.alpha", "detection.beta", "depth.error.fixed"], "source"]) == {"fitted"}
    assert compute_mean_squared_step(fit.model.movement.states.active, 300) ** 0.5 == pytest.approx(true_step, rel=0.2)
    assert table.loc["detection.alpha", "value"] == pytest.approx(2.5, rel=0.25)
    # This seabed falls by more within a cell than the depth error, so the window is judged by the tracks that it gives.
    fitted, true = (
        score_track(simulate_fish("other"), model) for model in (fit.model, make_study_config(TRUE_SETTINGS).model)
    )
    assert fitted["mean_error"] < 1.2 * true["mean_error"]
    assert fitted["coverage"] > 0.9
    assert table.loc["detection.beta", "value"] == pytest.approx(0.014, rel=0.25)
    assert table.loc["detection.range", "source"] == "given"


def test_depth_cuts_the_error_of_a_fitted_track_by_a_third(mixed_study):
    simulated, fit = mixed_study
    with_depth = score_track(simulated["skate"], fit.model)
    without_depth = score_track(simulated["skate"], fit.model, algorithm="acpf")
    assert with_depth["mean_error"] < 2 / 3 * without_depth["mean_error"]
    assert with_depth["coverage"] > 0.9


def test_only_animals_whose_own_detections_show_it_are_tied_to_the_seabed(mixed_study):
    simulated, fit = mixed_study
    assert list(fit.model.ensemble.pelagic) == ["tuna", "unheard"]
    assert [fit.model.resolve_for_track(name, "acdc").depth.above_seabed for name in ("skate", "tuna")] == [0, "any"]
    assert score_track(simulated["tuna"], fit.model)["coverage"] > 0.88


def test_depths_that_no_detection_can_test_are_ignored_without_a_depth_block(mixed_study):
    simulated, fit = mixed_study
    animal = simulated["tuna"].animal
    animal = replace(animal, depths=animal.depths.assign(time=animal.depths["time"] + pd.Timedelta(days=200)))
    config = make_study_config(MINIMAL_SETTINGS).model_copy(update=dict(fit.model))
    _, summary = build_animal_ensemble(get_site(), animal, Algorithm.ACDCPF, config)
    assert summary["gain"] is None
    assert not summary["used"]


def test_the_frozen_fit_is_the_same_model(mixed_study, tmp_path):
    write_fit(mixed_study[1], tmp_path)
    assert (
        load_config(tmp_path / "fit/frozen.yaml").model
        == Model(**read_json(tmp_path / "fit/model.json"))
        == mixed_study[1].model
    )
    assert list(pd.read_csv(tmp_path / "parameters.csv"))[:5] == ["parameter", "value", "lower", "upper", "source"]


@pytest.mark.parametrize("settings", [KNOWN_BUT_DEPTH, MINIMAL_SETTINGS, TRUE_SETTINGS | {"errors": "persistent"}])
def test_inaccurate_bathymetry_widens_maps_without_biasing_them(settings):
    bathymetry = poor_chart(get_seabed(), generator(1, "chart"), blur=250, bias=8, error=5)
    inaccurate_site, simulated = Site(coarsen(bathymetry, 100), get_site().deployments), simulate_fish("skate", 1400)
    fit = fit_model(inaccurate_site, [simulated.animal], make_study_config(settings))
    assert score_track(simulated, make_study_config(TRUE_SETTINGS).model, inaccurate_site)["coverage"] < 0.8
    assert score_track(simulated, fit.model, inaccurate_site)["coverage"] >= 0.9


def test_rest_gets_a_kernel_of_its_own():
    states = TRUE_SETTINGS["movement"]["states"] | {"resting": {"kernel": "gamma", "shape": 1, "scale": 1}}
    resting = bouts(1400, generator(1, "bouts"), resting=60, active=60)
    simulated = simulate_fish("skate", 1400, resting, movement={"mobility": 300, "states": states})
    flat_site = Site(replace(get_site().grid, seabed=None, seabed_quantiles=None), get_site().deployments)
    model = fit_model(
        flat_site, [simulated.animal], make_study_config(MINIMAL_SETTINGS, detection=TRUE_SETTINGS["detection"])
    ).model
    assert model.depth is None
    assert model.movement.states.resting.scale < 15
    assert 70 < model.movement.states.active.shape * model.movement.states.active.scale < 150


def test_only_free_keys_change():
    states = {"active": {"kernel": "logistic", "alpha": 5.123456, "beta": "fit"}}
    truth = {"mobility": 300, "states": {"active": states["active"] | {"beta": 0.035}}}
    config = make_study_config(
        TRUE_SETTINGS, movement={"mobility": 300, "states": states}, depth={"error": "fit", "outliers": 0.001}
    )
    fit = fit_model(get_site(), [simulate_fish("ray", movement=truth).animal], config)
    before, after = flatten_model(config.model), flatten_model(fit.model)
    assert {key for key in after if after[key] != before[key]} == {"movement.states.active.beta", "depth.error.fixed"}
    lower, upper = get_parameter_table(fit).loc["movement.states.active.beta", ["lower", "upper"]]
    assert 0.02 < lower < after["movement.states.active.beta"] < upper < 0.06
    assert after["depth.error.fixed"] == pytest.approx(4, rel=0.3)


def test_two_detections_give_marked_fallbacks():
    animal = simulate_fish("skate").animal
    short_record = replace(animal, detections=animal.detections.iloc[[0, 0]])
    fit = fit_model(get_site(), [short_record], make_study_config(MINIMAL_SETTINGS))
    table = get_parameter_table(fit)
    assert set(table.dropna(subset="lower")["source"]) == {"fallback"}
    assert fit.model.resolve_for_track("skate", "acdc").depth.above_seabed == "any"
    assert (fit.model.detection.alpha, fit.model.detection.beta) == pytest.approx((2.5, 2.5 / 152), rel=0.02)
    assert np.isfinite(
        locate(
            get_site(), short_record, "acdcpf", make_study_config(MINIMAL_SETTINGS).model_copy(update=dict(fit.model))
        ).track["x"]
    ).all()


def test_depths_alone_give_movement_only_under_a_given_benthic_model():
    animals, settings = (
        [Animal("skate", depths=simulate_fish("skate").animal.depths)],
        {"errors": "independent", "movement": {"mobility": 300}},
    )
    without_block, with_block = (
        fit_model(get_site(), animals, make_study_config(settings, depth=depth)) for depth in (None, {"error": 4})
    )
    assert without_block.model.depth.pelagic == ("skate",)
    assert get_parameter_table(without_block).loc["movement.states.active.scale", "source"] == "fallback"
    assert get_parameter_table(with_block).loc["movement.states.active.scale", "source"] == "fitted"
    active = with_block.model.movement.states.active
    assert 60 < active.shape * active.scale < 160


def test_a_depth_block_is_filled_in_without_movement():
    fit = fit_model(get_site(), [simulate_fish("skate", 50).animal], make_study_config({}))
    assert fit.model.movement is None
    assert "fit" not in flatten_model(fit.model).values()


def test_parameters_that_cannot_be_told_apart_are_not_both_fitted():
    config = make_study_config(TRUE_SETTINGS, depth={"error": {"fixed": "fit", "survey": "fit"}})
    table = get_parameter_table(fit_model(get_site(), [simulate_fish("ray", 300).animal], config))
    assert table.loc[["depth.error.fixed", "depth.error.survey"], "source"].tolist() == ["fitted", "fallback"]


def test_configured_depth_block_is_ignored_for_a_pelagic_animal(mixed_study):
    animals = [mixed_study[0][name].animal for name in ("skate", "tuna")]
    model = fit_model(get_site(), animals, make_study_config(TRUE_SETTINGS, errors="persistent")).model
    assert model.depth == make_study_config(TRUE_SETTINGS).depth
    config = make_study_config(MINIMAL_SETTINGS).model_copy(update=dict(model))
    skate, tuna = (locate(get_site(), animal, "acdcpf", config).summary["depth"] for animal in animals)
    assert (skate["members_on_bottom"], tuna["members_on_bottom"]) == pytest.approx((1, 0), abs=0.25)
    assert skate["narrowing"] > 0.1


def test_a_given_model_is_listed_as_given():
    table = get_parameter_table(build_unfitted_result(make_study_config(TRUE_SETTINGS).model))
    assert set(table["source"]) == {"given"}
    assert table.loc["movement.states.active.scale", "value"] == 35
