"""Survival, gates and fates."""

from dataclasses import replace
from datetime import timedelta
from types import SimpleNamespace

import numpy as np
import pandas as pd
import pytest
from scipy.optimize import minimize
from scipy.special import expit
from sites import START, STEP, make_animal, make_grid, make_site, parse_ascii_seabed
from spaceuse.rivers import EFFICIENCY, GATES, RIVER, SURVIVAL, simulate_histories, write_river

from finpath.config import Config, load_config
from finpath.errors import InputError
from finpath.io.reasons import DropReason
from finpath.report.passage import describe_survival
from finpath.report.run_results import RunResults
from finpath.spaceuse.animal_outputs import SpaceUseContext
from finpath.spaceuse.detection_outputs import write_fates
from finpath.spaceuse.fates import classify_fate
from finpath.spaceuse.gates import find_route, summarize_by_deployment
from finpath.spaceuse.survival import estimate_survival
from finpath.study.build import build_study
from finpath.study.store import write_study

DAY = np.timedelta64(1, "D")
POST_MORTEM_DEPTHS = pd.DataFrame({"time": [START + 3 * DAY], "depth": 9.0, "reason": DropReason.MORTALITY})


def compute_reference_log_likelihood(histories, counts_from_release, survival, efficiency):
    """Enumerate, for each distinct history, the number of gates that the animal might have reached."""
    log_likelihood = 0
    unique_rows, counts = np.unique(np.c_[counts_from_release, histories], axis=0, return_counts=True)
    for (from_release, *history), count in zip(unique_rows, counts, strict=True):
        if not from_release and not any(history):
            continue
        first_gate = 0 if from_release else history.index(1) + 1
        probability = 0
        for reached_count in range(first_gate, len(history) + 1):
            if any(history[reached_count:]):
                continue
            gate_probabilities = [
                survival[gate] * (efficiency[gate] if history[gate] else 1 - efficiency[gate])
                for gate in range(first_gate, reached_count)
            ]
            death_probability = 1 - survival[reached_count] if reached_count < len(history) else 1
            probability += np.prod(gate_probabilities) * death_probability
        log_likelihood += count * np.log(probability)
    return log_likelihood


@pytest.mark.parametrize(("seed", "animal_count", "registered_fraction"), [(0, 200, 1), (1, 25, 1), (2, 80, 0.5)])
def test_estimates_and_bounds_match_reference_likelihood(seed, animal_count, registered_fraction):
    rng = np.random.default_rng(seed)
    histories = simulate_histories(rng, animal_count, SURVIVAL[:4], EFFICIENCY[:4])
    counts_from_release = rng.random(animal_count) < registered_fraction

    def fit_reference(fixed_second_survival=None):
        def compute_objective(logits):
            parameters = expit(logits)
            if fixed_second_survival is not None:
                parameters[1] = fixed_second_survival
            efficiency = [*parameters[4:], 1]
            return -compute_reference_log_likelihood(histories, counts_from_release, parameters[:4], efficiency)

        return minimize(compute_objective, np.ones(7), method="L-BFGS-B", bounds=[(-15, 15)] * 7)

    estimates = estimate_survival(histories, counts_from_release)
    reference = fit_reference()
    assert estimates["survival"][:3].tolist() == pytest.approx(expit(reference.x[:3]), abs=0.003)
    assert estimates["efficiency"][:3].tolist() == pytest.approx(expit(reference.x[4:]), abs=0.003)
    assert estimates["reached"][:3].tolist() == pytest.approx(expit(reference.x[:3]).cumprod(), abs=0.003)
    assert fit_reference(estimates["survival_lower"][1]).fun - reference.fun == pytest.approx(1.92, abs=0.02)
    assert estimates.iloc[3].isna().all()


def test_intervals_have_nominal_coverage_and_efficiency_is_unbiased():
    rng = np.random.default_rng(0)
    is_covered = []
    errors = []
    for _ in range(120):
        survival = rng.uniform(0.7, 1, 4)
        efficiency = rng.uniform(0.5, 1, 4)
        histories = simulate_histories(rng, rng.integers(30, 200), survival, efficiency)
        estimates = estimate_survival(histories, np.ones(len(histories), bool))[:3]
        truths = {"survival": survival, "reached": survival.cumprod(), "efficiency": efficiency}
        is_covered.append(
            [
                (estimates[f"{name}_lower"] <= truth[:3]) & (truth[:3] <= estimates[f"{name}_upper"])
                for name, truth in truths.items()
            ]
        )
        errors.append(estimates["efficiency"] - efficiency[:3])
    assert np.mean(is_covered, axis=(0, 2)) == pytest.approx(0.95, abs=0.03)
    assert abs(np.mean(errors)) < 0.01


def test_gate_without_detections_leaves_only_cumulative_survival_identifiable():
    histories = simulate_histories(np.random.default_rng(0), 2000, efficiency=(0.9, 0, 0.8, 0.7, 0))
    estimates = estimate_survival(histories, np.ones(2000, bool))
    assert estimates["survival"].notna().tolist() == [True, False, False, False, False]
    assert estimates["reached"][2] == pytest.approx(np.prod(SURVIVAL[:3]), abs=0.04)
    assert estimates[3:].isna().all().all()


def analyse_river(directory, modify_inputs=lambda directory: None, **options):
    config_path, histories = write_river(directory, **options)
    modify_inputs(directory)
    config = load_config(config_path)
    study = build_study(config)
    write_study(study, directory / "study")
    context = SpaceUseContext(study.site, study.zones, None, config, directory, directory)
    write_fates(context, study.animals.values())
    tables = {
        name: context.reader.read_table(f"space_use/{name}.csv") for name in ("passage", "fates", "passage_times")
    }
    return SimpleNamespace(**tables, gates=context.reader.read_json("space_use/gates.json"), histories=histories)


def make_table_modifier(name, transform):
    return lambda directory: transform(pd.read_csv(directory / name)).to_csv(directory / name, index=False)


def test_river_study_recovers_gates_survival_speed_and_fates(tmp_path):
    results = analyse_river(tmp_path, animal_count=60, seed=3)
    histories = results.histories
    all_animals = results.passage.query("group == ''")
    assert all_animals["gate"].tolist() == list(GATES)
    assert all_animals["heard"].tolist() == list(histories.sum(axis=0))
    assert all_animals["km"].tolist() == pytest.approx(list(GATES.values()), rel=0.07)
    assert all_animals["speed"].tolist() == pytest.approx([0.2] * 5, rel=0.15)
    assert "cannot be told" in all_animals["note"].iloc[-1]
    for group, group_histories in (("", histories), ("wild", histories[::2])):
        expected = estimate_survival(group_histories, np.ones(len(group_histories), bool))
        rows = results.passage[results.passage["group"] == group]
        assert rows[list(expected)].to_numpy() == pytest.approx(expected.to_numpy(), abs=1e-5, nan_ok=True)
    expected_fates = np.select(
        [histories[:, -1], histories.any(axis=1)], ["reached the last gate", "last heard on the way"], "never heard"
    )
    assert results.fates["fate"].tolist() == list(expected_fates)
    assert len(set(expected_fates)) == 3


def test_stations_side_by_side_form_one_gate(tmp_path):
    gates = analyse_river(tmp_path, with_arrays=False).gates["gates"]
    assert list(gates) == [f"{gate}-L + {gate}-R" for gate in GATES]


def test_survival_from_release_is_not_estimated_without_animals_table(tmp_path):
    inputs = {"receivers": {"path": "receivers.csv", "crs": "EPSG:32629"}, "detections": "detections.csv"}
    table = analyse_river(tmp_path, inputs=inputs | {"water": "water.geojson"}).passage
    assert table["gate"].tolist() == list(GATES)
    assert table["reached"].isna().all()
    assert table["survival"].notna().tolist() == [False, True, True, True, False]


def test_barrier_is_reported_and_undated_releases_give_no_cumulative_survival(tmp_path):
    add_barrier = make_table_modifier(
        "detections.csv", lambda table: table[~table["receiver"].str.match("Harbour|Bar")]
    )
    analyse_river(tmp_path, add_barrier)
    assert describe_survival(RunResults(tmp_path)).endswith("None was heard beyond it, at Harbour and Bar.")
    remove_releases = make_table_modifier("animals.csv", lambda table: table[["animal"]])
    assert analyse_river(tmp_path, remove_releases).passage["reached"].isna().all()


def test_group_released_downstream_counts_from_its_own_release(tmp_path):
    def move_release_downstream(directory):
        animals = pd.read_csv(directory / "animals.csv")
        detections = pd.read_csv(directory / "detections.csv")
        is_moved = animals["group"] == "hatchery"
        animals.loc[is_moved, ["release_x", "release_y"]] = RIVER.interpolate(10_000).coords[0]
        is_upstream = detections["receiver"].str.match("Weir|Bridge")
        is_removed = detections["animal"].isin(animals["animal"][is_moved]) & is_upstream
        animals.to_csv(directory / "animals.csv", index=False)
        detections[~is_removed].to_csv(directory / "detections.csv", index=False)

    table = analyse_river(tmp_path, move_release_downstream).passage.set_index(["group", "gate"])
    assert list(table.loc["hatchery"].index) == list(GATES)[2:]
    assert table["animals"][""].tolist() == [15, 15, 30, 30, 30]
    assert table["reached"]["", "Weir"] == pytest.approx(table["reached"]["wild", "Weir"], abs=0.05)


def test_two_way_movement_gives_no_survival_unless_gates_are_configured(tmp_path):
    def append_return_trip(table):
        times = pd.to_datetime(table["time"])
        return pd.concat([table, table.assign(time=times.max() + pd.Timedelta("2D") + (times.max() - times))])

    add_return_trip = make_table_modifier("detections.csv", append_return_trip)
    results = analyse_river(tmp_path, add_return_trip)
    assert results.passage.empty
    assert "did not turn back" in results.gates["reason"]
    results = analyse_river(tmp_path, add_return_trip, space_use={"gates": ["Weir", ["Mill", "Harbour-L"], "Bar"]})
    assert results.passage["gate"][:3].tolist() == ["Weir", "Mill + Harbour-L", "Bar"]
    with pytest.raises(InputError, match="names Dam, which is no array"):
        analyse_river(tmp_path, space_use={"gates": ["Weir", "Dam"]})
    with pytest.raises(InputError, match="puts station Weir-L in two gates"):
        analyse_river(tmp_path, space_use={"gates": ["Weir", "Weir-L"]})


@pytest.mark.parametrize(
    ("detection_days", "overrides", "expected_fate", "expected_text"),
    [
        ([], {}, "never heard", "No usable detection"),
        ([0, 98], {}, "heard to the end", "2 days before the end of its battery"),
        ([0, 50, 90], {}, "heard to the end", "come back from a silence of 50 days"),
        ([0, 200], {"monitored_until": START + 328 * DAY}, "fell silent", "128 days before"),
        ([0, 5], {}, "fell silent", "95 days before"),
        (
            [0, 5],
            {"monitoring_ends_by": "last record", "monitored_until": None},
            "fell silent",
            "battery may have run out",
        ),
        ([0, 5], {"monitoring_ends_by": "kept"}, "recovered", "kept on 2020-04-10"),
        ([0, 2], {"excluded_depths": POST_MORTEM_DEPTHS}, "died or shed the tag", "From 2020-01-04"),
    ],
)
def test_each_fate_has_matching_reason(detection_days, overrides, expected_fate, expected_text):
    detections = [(day * DAY // STEP, 0) for day in detection_days]
    animal = make_animal(detections, monitored_until=START + 100 * DAY, monitoring_ends_by="battery")
    deployments = make_site(make_grid(parse_ascii_seabed("..")), [(0, 0)]).deployments
    row = classify_fate(replace(animal, **overrides), deployments, timedelta(days=7), may_be_stationary=False)
    assert row["fate"] == expected_fate
    assert expected_text in row["reason"]


def test_cohorts_released_in_different_reaches_all_count():
    """The second cohort is released just before the third gate, so nearly all of it reaches that gate."""
    rng = np.random.default_rng(0)
    expected = (np.cumprod(SURVIVAL)[2:4] + 2 * np.cumprod([0.98, SURVIVAL[3]])) / 3
    later_histories = simulate_histories(rng, 20_000, (1, 1, 0.98, *SURVIVAL[3:]), (0, 0, *EFFICIENCY[2:]))
    histories = np.vstack([simulate_histories(rng, 10_000), later_histories])
    estimates = estimate_survival(histories, np.ones(30_000, bool), np.repeat([0, 2], [10_000, 20_000]))
    assert estimates["reached"][2:4].tolist() == pytest.approx(expected, abs=0.015)
    assert estimates["survival"][:4].tolist() == pytest.approx(SURVIVAL[:4], abs=0.025)
    assert (estimates["reached_upper"] - estimates["reached_lower"])[2:4].between(0.005, 0.03).all()


@pytest.mark.parametrize("second_channel_row", [12, 45], ids=["short channel", "long detour"])
def test_arrays_at_opposite_ends_of_parallel_channels_form_one_gate(second_channel_row):
    seabed = np.full((second_channel_row + 1, 120), np.nan)
    seabed[0] = seabed[-1, 20:81] = seabed[:, [20, 80]] = 5
    site = make_site(make_grid(seabed), [(0, 10), (0, 25), (0, 50), (second_channel_row, 78), (0, 90), (0, 110)])
    routes = [(0, 1, 2, 4, 5), (0, 3, 4, 5)] * 4
    animals = [
        make_animal([(100 * step, index) for step, index in enumerate(route)], name=f"fish{animal_index}")
        for animal_index, route in enumerate(routes)
    ]
    detections = pd.concat(map(summarize_by_deployment, animals))
    route = find_route(site, detections, {}, Config(detection={"range": 150}))
    assert route.gate_names == ["R0", "R1 + R2 + R3", "R4", "R5"]


@pytest.mark.parametrize(("roaming_days", "expected_fate"), [(5, "stopped moving"), (0, "heard to the end")])
def test_continuous_detection_is_evidence_of_stopping_only_after_other_behaviour(roaming_days, expected_fate):
    detections = [(step, step // 200 % 2 if step < 720 * roaming_days else 0) for step in range(0, 720 * 20, 5)]
    animal = make_animal(detections, monitored_until=START + 20 * DAY, monitoring_ends_by="battery")
    deployments = make_site(make_grid(parse_ascii_seabed("..")), [(0, 0), (0, 1)]).deployments
    row = classify_fate(animal, deployments, timedelta(days=7), may_be_stationary=True)
    assert row["fate"] == expected_fate
    assert "round the clock" in row["reason"]
    assert "depth" not in row["reason"]
