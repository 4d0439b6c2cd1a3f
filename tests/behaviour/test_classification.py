"""Classification results, their files and figures, saved classifiers and settings."""

import io
import json
import re
from dataclasses import fields

import numpy as np
import pandas as pd
import pytest
from behaviour.diving_records import (
    FIXED_DAYLIGHT,
    build_depth_table,
    build_features,
    compute_accuracy,
    simulate_record,
)

from finpath.behaviour.classifier import read_classifier, write_classifier
from finpath.behaviour.classify import classify_days
from finpath.behaviour.feature_files import write_features
from finpath.behaviour.pandas_api import classify_depths
from finpath.behaviour.plots import list_plots
from finpath.behaviour.result import read_classification, write_classification
from finpath.behaviour.rule_params import get_step_settings
from finpath.config.behaviour import Behaviour
from finpath.errors import InputError, NotApplicableError
from finpath.files import make_directory_name

DIVING = simulate_record(40, 1)
DEPTHS = DIVING.depths[::5]
EIGHT_DAYS = DEPTHS[: 8 * 288 + 1]
ANIMAL = r"=$\nonsense{$ 007"
NAMES = {1: r"_$\frac$ at the surface", 2: "NA"}


@pytest.fixture(scope="module")
def result():
    return classify_depths(
        DEPTHS.assign(animal=ANIMAL, temperature=9.0), **FIXED_DAYLIGHT, names=NAMES, thinning=["1min", "15min", "3h"]
    )


@pytest.fixture(scope="module")
def output_directory(result, tmp_path_factory):
    output_directory = tmp_path_factory.mktemp("behaviour")
    write_classification(result, output_directory)
    write_features(result.get_features(ANIMAL), output_directory / "animals" / make_directory_name(ANIMAL))
    return output_directory


def test_clusters_have_names_descriptions_and_representative_days(result):
    assert result.clusters.name.tolist() == [*NAMES.values(), "cluster 3", "cluster 4"]
    assert result.days.groupby("cluster").name.first().tolist() == result.clusters.name.tolist()
    cluster_by_behaviour = DIVING.truth.join(result.days.cluster).groupby("behaviour").cluster.first()
    text = result.clusters.set_index("cluster").description
    assert "shallower by night" in text[cluster_by_behaviour["diel migration"]]
    assert "deeper by night" in text[cluster_by_behaviour["reverse migration"]]
    assert re.search("main period (57|60) min", text[cluster_by_behaviour["bounce diving"]])
    nearest = result.days.sort_values("distance").groupby("cluster").head(3)
    assert set(result.representative_days.date) == set(nearest.date)


def test_thinning_is_scored_against_full_record(result):
    scores = result.thinning.groupby("interval_minutes").accuracy.first()
    assert np.isnan(scores[1])
    assert scores[15] == 1
    assert scores[180] < 1


def test_classification_round_trips_through_files(result, output_directory):
    stored = read_classification(output_directory)
    assert stored.classifier == result.classifier
    tables = [table for table in fields(result)[2:] if getattr(result, table.name) is not None]
    assert len(tables) == len(fields(result)[2:]) - 4  # One animal has no comparisons of individuals or groups.
    for table in tables:
        pd.testing.assert_frame_equal(
            getattr(stored, table.name), getattr(result, table.name), check_dtype=False, atol=1e-4
        )


def test_every_figure_draws_from_saved_tables(output_directory):
    plots = list_plots(output_directory)
    assert len({plot.name for plot in plots}) == len(plots) == 19
    for plot in plots:
        plot.draw().savefig(io.BytesIO(), dpi=30)


def test_saved_classifier_assigns_same_names_to_new_tags(result, output_directory):
    path = output_directory / "classifier.json"
    reclassified = classify_depths(DEPTHS, **FIXED_DAYLIGHT, classifier=path, max_period="2h")
    assert reclassified.days.cluster.equals(result.days.cluster)
    assert not reclassified.days.unusual.any()
    new_record = simulate_record(12, 9)
    days = classify_depths(new_record.depths, **FIXED_DAYLIGHT, classifier=path).days
    name = DIVING.truth.join(result.days.name).groupby("behaviour").name.first()
    assert days.name.tolist() == name[new_record.truth.behaviour].tolist()
    assert days.stability.mean() > 0.9


def test_saved_classifier_flags_unusual_days_and_rejects_incompatible_records(output_directory):
    path = output_directory / "classifier.json"
    deep = classify_depths(
        EIGHT_DAYS.assign(depth=500 + EIGHT_DAYS.depth)[: 288 + 1], **FIXED_DAYLIGHT, classifier=path
    )
    assert deep.days.unusual.tolist() == [True]
    with pytest.raises(NotApplicableError, match="further apart than the 5min"):
        classify_depths(DEPTHS[::3], **FIXED_DAYLIGHT, classifier=path)
    with pytest.raises(InputError, match="has no location"):
        classify_depths(EIGHT_DAYS, classifier=path)


@pytest.mark.parametrize(
    ("change", "message"),
    [({"format_version": 2}, "format version 2"), ({"components": [[1.0]]}, "differ in length"), (None, "cannot be")],
)
def test_invalid_classifier_file_is_rejected(result, tmp_path, change, message):
    path = tmp_path / "classifier.json"
    write_classifier(result.classifier, path)
    path.write_text(json.dumps(json.loads(path.read_text()) | change) if change else "animal,date")
    with pytest.raises(InputError, match=message):
        read_classifier(path)


def test_diel_statistics_are_omitted_without_location():
    result = classify_depths(
        DEPTHS.set_index(DEPTHS.time.dt.tz_localize("UTC").dt.tz_convert("Asia/Tokyo")).depth[::-1]
    )
    assert compute_accuracy(DIVING.truth, result.days) == 1
    assert not result.features.filter(like="diel").size
    assert result.notes.message.str.contains("No location is known").any()


def test_result_is_independent_of_animal_order_and_lists_short_records():
    animals = [
        build_features(EIGHT_DAYS, "a"),
        build_features(DEPTHS[-2000:], "b"),
        build_features(EIGHT_DAYS[:9], "c"),
    ]
    forwards, backwards = (classify_days(order, Behaviour(k=3)) for order in (animals, animals[::-1]))
    assert forwards.days.equals(backwards.days)
    assert forwards.records.classified.tolist() == [8, 6, 0]
    assert "no whole day" in forwards.records.reason[2]


def test_too_few_days_for_k_is_not_applicable():
    with pytest.raises(NotApplicableError, match=r"8, where behaviour.k: 8 needs 9"):
        classify_depths(EIGHT_DAYS, k=8)


def test_constant_record_gives_one_cluster():
    constant_depths = build_depth_table(np.full(6 * 96, 12.3), 900)
    result = classify_depths(constant_depths, **FIXED_DAYLIGHT)
    assert result.days.cluster.tolist() == [1] * 5
    with pytest.raises(NotApplicableError, match="only 1 different"):
        classify_depths(constant_depths, k=2)


def test_user_features_can_be_selected_for_clustering(tmp_path):
    path = tmp_path / "daily_features.csv"
    path.write_text("date,Warmth\n" + "".join(f"2000-01-0{day},{10 + day % 2}\n" for day in range(1, 8)))
    result = classify_depths(EIGHT_DAYS, k=2, daily_features=path, features=["Warmth"])
    assert result.days.cluster[:7].diff().abs()[1:].eq(1).all()
    assert result.days.reason[7] == "no value of Warmth"
    assert "Warmth" in classify_depths(EIGHT_DAYS, k=2, daily_features=path).features
    with pytest.raises(InputError, match="no feature called 'warmth'"):
        classify_depths(EIGHT_DAYS, daily_features=path, features=["warmth"])


@pytest.mark.parametrize(
    ("depths", "settings", "message"),
    [
        (EIGHT_DAYS.depth, {}, "indexed by time"),
        (EIGHT_DAYS.assign(depth=-EIGHT_DAYS.depth), {}, "negative"),
        (EIGHT_DAYS, {"sunrise": "06:00"}, "both sunrise and sunset"),
        (EIGHT_DAYS, {"wavelet": "db4"}, "give morlet"),
    ],
)
def test_classify_depths_rejects_invalid_input(depths, settings, message):
    with pytest.raises(InputError, match=message):
        classify_depths(depths, **settings)


def test_sexagesimal_yaml_time_is_parsed_as_clock_time():
    assert Behaviour(sunrise="6:00", sunset=1080).sunset == "18:00"


def test_feature_step_does_not_depend_on_clustering_settings():
    changed = Behaviour(k=3, variance=0.9, names={1: "rest"}, features=["daily"])
    assert get_step_settings("features", changed) == get_step_settings("features", Behaviour())
    assert get_step_settings("clusters", changed) != get_step_settings("clusters", Behaviour())
