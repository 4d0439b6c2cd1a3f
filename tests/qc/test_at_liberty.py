"""The period in which a tag was on a live animal: from depth arrays, and in a built study."""

import numpy as np
import pandas as pd
import pytest
from behaviour.diving_records import build_depth_table, read_record, simulate_record
from numpy.random import default_rng
from sites import NORTH, REFERENCE_DATA_DIRECTORY, WEST, requires_reference_data

from finpath.config import load_config
from finpath.config.inputs import Source
from finpath.io.reasons import DropReason, NoteKind
from finpath.io.tables.records import read_records
from finpath.locate import locate
from finpath.qc.at_liberty import EXCLUSION_REASONS, find_liberty_period
from finpath.qc.mortality import find_continuous_detection_start
from finpath.qc.spikes import find_spikes
from finpath.simulation.diving import BEHAVIOURS, add_tag_artefacts
from finpath.study.build import build_study

READINGS_PER_DAY = 96  # every 15 minutes


def simulate_active(days, rng, depth=60):
    return depth + np.convolve(rng.normal(0, 4, days * READINGS_PER_DAY), np.ones(4), "same")


def simulate_stationary(days, rng, depth=60):
    hours = np.arange(days * READINGS_PER_DAY) / 4
    tide = 2 * np.sin(2 * np.pi * hours / 12.42) + 0.6 * np.sin(2 * np.pi * hours / 12) + 0.4 * np.sin(hours / 3.8)
    return rng.normal(depth + tide, 0.1)


def classify_phases(*phases, **options):
    return find_liberty_period(build_depth_table(np.concatenate(phases).round(1), 900), **options)


def count_excluded_days(period, reason):
    return pytest.approx((period.reasons == reason).sum() / READINGS_PER_DAY, abs=0.1)


@pytest.mark.parametrize("seed", range(12))
def test_only_tag_artefacts_are_excluded_from_any_behaviour(seed):
    behaviours = tuple(default_rng(seed).choice(list(BEHAVIOURS), 2 + seed % 3, replace=False))
    clean_depths = simulate_record(20, seed, behaviours).depths[:: 10 if seed % 2 else 1]
    assert find_liberty_period(clean_depths).reasons.isna().all()
    period = find_liberty_period(add_tag_artefacts(clean_depths, default_rng(seed)))
    assert period.died
    assert abs(period.start - clean_depths.time.iloc[0]) < pd.Timedelta("1h")
    assert abs(period.end - clean_depths.time.iloc[-1]) < pd.Timedelta("1h")


def test_stationary_period_is_mortality_only_if_long_final_and_longer_than_any_rest():
    rng = default_rng(0)
    on_seabed = classify_phases(simulate_active(10, rng), simulate_stationary(12, rng, 90))
    assert count_excluded_days(on_seabed, DropReason.MORTALITY) == 12
    popped_up = classify_phases(simulate_active(10, rng), simulate_stationary(3, rng, 90), np.zeros(READINGS_PER_DAY))
    assert count_excluded_days(popped_up, DropReason.MORTALITY) == 3
    assert not classify_phases(simulate_active(5, rng), simulate_stationary(12, rng), simulate_active(1, rng)).died
    assert not classify_phases(
        simulate_active(5, rng), simulate_stationary(9, rng), simulate_active(1, rng), simulate_stationary(8, rng)
    ).died
    for ambiguous in (
        classify_phases(simulate_active(10, rng), simulate_stationary(4, rng)),
        classify_phases(simulate_stationary(30, rng)),
        classify_phases(simulate_active(10, rng), simulate_stationary(12, rng), has_end_time=True),
    ):
        assert ambiguous.reasons.isna().all()
        assert ambiguous.stationary_since is not None


def test_temperature_distinguishes_deck_from_shallow_rest_and_detects_predation():
    rng = default_rng(0)
    two_days = np.r_[rng.uniform(1, 6, READINGS_PER_DAY), np.full(READINGS_PER_DAY, 0.4)]
    shallow = build_depth_table(np.tile(two_days, 5), 900)
    assert find_liberty_period(shallow.assign(temperature=12.0)).end is None
    ashore = shallow.assign(temperature=np.where(shallow.index < 9 * READINGS_PER_DAY, 12, 21))
    assert count_excluded_days(find_liberty_period(ashore), DropReason.AFTER_DETACHMENT) == 1
    diving = build_depth_table(simulate_active(8, rng), 900)
    eaten = diving.assign(temperature=np.where(diving.index < 5 * READINGS_PER_DAY, 8, 37))
    assert count_excluded_days(find_liberty_period(eaten), DropReason.PREDATION) == 3
    assert find_liberty_period(diving.assign(temperature=37.0)).end is None


def test_spikes_are_found_but_dives_and_frequent_excursions_are_not():
    record = build_depth_table(simulate_active(30, default_rng(0), 300), 900)
    record.loc[[500, 502, 900, 901], "depth"] = 0, 0, 2000, 2000
    record.loc[1500:1502, "depth"] = 500, 800, 450
    assert np.flatnonzero(find_spikes(record.time.to_numpy(), record.depth.to_numpy())).tolist() == [500, 502, 900, 901]
    with_excursions = simulate_stationary(30, default_rng(1))
    with_excursions[7::50] -= 25
    assert not find_spikes(record.time.to_numpy(), with_excursions).any()


@requires_reference_data
@pytest.mark.parametrize("file", ["cod/S11974.csv", "flounder/1464.csv", "skate/depths.csv"])
def test_real_resting_fish_is_not_cropped_at_any_record_length(file):
    path = REFERENCE_DATA_DIRECTORY / "studies" / file
    depths = read_record(path).depths
    if "skate" in file:
        depths = depths[pd.read_csv(path).animal == 540]
    for stop in np.linspace(500, len(depths), 12).astype(int):
        assert find_liberty_period(depths[:stop]).reasons.isna().all()


@requires_reference_data
@pytest.mark.parametrize(
    ("file", "start", "end"),
    [
        ("star_oddi/07_1M11951.DAT", "2010-05-07T07", "2010-05-26T11"),
        ("star_oddi/2U15525.DAT", "None", "2022-06-16T06"),
        ("cefas_g5/A19389.csv", "2022-04-28T13", "None"),
    ],
)
def test_time_on_deck_is_found_in_real_records(file, start, end):
    records = read_records("depths", [Source(path=REFERENCE_DATA_DIRECTORY / "formats" / file)], "UTC")
    period = find_liberty_period(records.table)
    assert (str(period.start)[:13], str(period.end)[:13]) == (start, end)


@requires_reference_data
@pytest.mark.parametrize("name", ["truth/norway_fixed_13", "truth/norway_cod_lobster_200m", "studies/skate"])
def test_moored_tags_and_sedentary_animals_are_not_cropped(name):
    study = build_study(load_config(REFERENCE_DATA_DIRECTORY / name / "config.yaml"))
    assert not study.dropped.reason.isin(EXCLUSION_REASONS).any()
    assert not study.notes.kind.isin([NoteKind.MORTALITY, NoteKind.STOPPED_MOVING]).any()


def simulate_detection_times(days, rng):
    return np.datetime64("2020-01-01", "ns") + np.sort(rng.uniform(0, days * 86400e9, days * 500)).astype("m8[ns]")


def test_continuous_detection_is_found_despite_outages_but_not_in_roaming_or_diel_patterns():
    rng = default_rng(0)
    time = simulate_detection_times(100, rng)
    day = (time - time[0]) / np.timedelta64(1, "D")
    roaming_station = (day * 3 % 5).astype(int)
    station = np.where((day < 20) | (rng.random(len(day)) < 0.01), roaming_station, 2)
    is_operating = day % 25 < 22
    start = find_continuous_detection_start(time[is_operating], station[is_operating])
    assert abs(start - np.datetime64("2020-01-21")) <= np.timedelta64(2, "D")
    assert find_continuous_detection_start(time, roaming_station) is None
    is_daytime = day % 1 < 0.6
    assert find_continuous_detection_start(time[is_daytime], np.zeros(is_daytime.sum(), int)) is None


def simulate_mortality():
    """Return depths for 5 days alive and 10 on the seabed."""
    return np.r_[simulate_active(5, default_rng(0), 30), simulate_stationary(10, default_rng(0), 38)]


@pytest.fixture
def build_mortality_study(open_water):
    """Return a function that builds a study with those depths, and hourly detections at one receiver a day."""
    rows = [("fish", 15 * index, depth) for index, depth in enumerate(simulate_mortality())]
    open_water.write_table("depths", "animal time depth", rows)

    def build_with_receivers(receivers, **settings):
        open_water.write_detections(*[(60 * hour, receivers[hour // 24 % len(receivers)]) for hour in range(15 * 24)])
        return open_water.build_study(**settings)

    return build_with_receivers


def get_last_day(study_files, table):
    return pytest.approx((table.time.iloc[-1] - study_files.to_time(0)) / pd.Timedelta(days=1), abs=0.1)


def test_depths_and_detections_after_mortality_are_dropped_and_logged(open_water, build_mortality_study):
    study = build_mortality_study("A")
    fish = study.animals["fish"]
    assert get_last_day(open_water, fish.depths) == 5
    assert get_last_day(open_water, fish.detections) == 5
    depth_reasons = list(open_water.get_drop_reasons(study, "depths").values())
    assert depth_reasons == [DropReason.MORTALITY] * len(fish.excluded_depths)
    assert len(open_water.get_drop_reasons(study, "detections")) == 15 * 24 - len(fish.detections)
    assert "From 2020-01-0" in open_water.get_notes(study, NoteKind.MORTALITY)["fish"]


def test_detections_are_kept_if_animal_moves_after_shedding_archival_tag(open_water, build_mortality_study):
    fish = build_mortality_study("AB").animals["fish"]
    assert get_last_day(open_water, fish.depths) == 5
    assert get_last_day(open_water, fish.detections) == 15


def test_keep_whole_and_end_time_override_inferred_mortality(open_water, build_mortality_study):
    study = build_mortality_study("A", reconcile={"keep_whole": ["fish"]})
    assert get_last_day(open_water, study.animals["fish"].depths) == 15
    open_water.write_table("animals", "animal end_time", [("fish", 14 * 1440)])
    study = build_mortality_study("A")
    assert get_last_day(open_water, study.animals["fish"].depths) == 14
    assert "fish" in open_water.get_notes(study, NoteKind.STOPPED_MOVING)


def test_transmitted_depths_date_mortality_but_detections_alone_only_flag_it(open_water):
    rows = [
        (name, 15 * index, "A", depth if name == "with_depth" else None)
        for index, depth in enumerate(simulate_mortality())
        for name in ("with_depth", "without_depth")
    ]
    open_water.write_table("detections", "animal time receiver sensor_depth", rows)
    study = open_water.build_study()
    assert get_last_day(open_water, study.animals["with_depth"].detections) == 5
    assert get_last_day(open_water, study.animals["without_depth"].detections) == 15
    assert list(open_water.get_notes(study, NoteKind.STOPPED_MOVING)) == ["without_depth"]


def test_floating_tag_does_not_bias_track_towards_shallow_water(study_files):
    """The fish stays at 60 m on a slope, and its tag floats for the second half of the record."""
    study_files.write_raster(np.tile(np.linspace(1, 79, 40), (10, 1)))
    study_files.write_receivers(A=(2950, 550))
    study_files.write_detections(*[(minute, "A") for minute in (0, 2, 60, 62, 478, 480)])
    rng = default_rng(0)
    depths = [(2 * step, rng.normal(59, 1) if step < 120 else rng.normal(0.3, 0.1)) for step in range(241)]
    study_files.write_table("depths", "animal time depth", [("fish", *row) for row in depths])
    model = {
        "detection": {"range": 200, "alpha": 2, "beta": 0.01},
        "movement": {"mobility": 300, "states": {"active": {"kernel": "gamma", "shape": 2, "scale": 50}}},
        "depth": {"error": 5},
        "paths": 0,
    }

    def compute_coverage(**settings):
        config = study_files.build_config(**model, **settings)
        study = build_study(config)
        track = locate(study.site, study.animals["fish"], "dcpf", config).track
        return (np.hypot(track["x"] - WEST - 2950, track["y"] - NORTH + 550) <= track["radius95"]).mean()

    assert compute_coverage() > 0.95
    assert compute_coverage(reconcile={"keep_whole": True}, errors="independent") < 0.6


@pytest.mark.parametrize(("visit_hours", "period_hours"), [(0.15, 48), (3, 25), (10, 36), (30, 60)])
def test_regular_visitor_is_not_detected_continuously(visit_hours, period_hours):
    minutes = np.arange(0, 60 * 1440, 2)
    time = np.datetime64("2020-01-01", "ns") + minutes[minutes / 60 % period_hours < visit_hours].astype("m8[m]")
    assert find_continuous_detection_start(time, np.zeros(len(time), int)) is None


@pytest.mark.parametrize("seed", range(3))
@pytest.mark.parametrize("is_moving", [False, True])
def test_resident_is_told_from_stationary_tag_by_movement_among_receivers(seed, is_moving):
    rng = default_rng(seed)
    hours = np.arange(0, 14 * 24, 1 / 30)
    x = rng.uniform(-50, 50) + is_moving * 300 * np.sin(hours / 1.3)
    probabilities = 0.9 / (1 + np.exp((np.abs(x[:, None] - 150 * np.arange(-3, 4)) - 250) / 50))
    indices, station = np.nonzero(rng.random(probabilities.shape) < probabilities)
    time = np.datetime64("2020-01-01", "ns") + (2 * indices).astype("m8[m]")
    assert (find_continuous_detection_start(time, station) is None) == is_moving


@pytest.mark.parametrize(
    ("levels", "hours", "is_afloat"), [(3, 1, False), (1, 2, False), (3, 48, False), (1, 48, True)]
)
def test_transmitted_depths_show_floating_only_if_long_at_surface(levels, hours, is_afloat):
    rng = default_rng(0)
    final_depths = np.append(rng.integers(levels, size=4 * hours), [0, 0, 0]) * 1.5
    period = classify_phases((simulate_active(5, rng) / 1.5).round() * 1.5, final_depths, from_detections=True)
    assert (period.end is not None) == is_afloat
