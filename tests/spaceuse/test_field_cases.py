"""Days, fates and survival in the small field cases of the reference data."""

import pytest
from sites import REFERENCE_DATA_DIRECTORY, requires_reference_data

from finpath.config import load_config
from finpath.report.passage import describe_survival
from finpath.report.run_results import RunResults
from finpath.spaceuse.animal_outputs import SpaceUseContext
from finpath.spaceuse.detection_outputs import write_detection_tables, write_fates, write_presence
from finpath.study.build import build_study
from finpath.study.store import write_study

pytestmark = requires_reference_data


@pytest.fixture
def analyse_case(tmp_path):
    """Return a function that writes a case's detection tables, and returns a function that reads one by name."""

    def analyse(case_name, **overrides):
        config = load_config(REFERENCE_DATA_DIRECTORY / "faults/field" / case_name / "config.yaml", overrides=overrides)
        study = build_study(config)
        write_study(study, tmp_path / "study")
        context = SpaceUseContext(study.site, study.zones, None, config, tmp_path, tmp_path)
        write_fates(context, study.animals.values())
        write_detection_tables(context, study.animals.values())
        write_presence(context, study.animals.values(), [{}] * len(study.animals))
        return lambda table_name: context.reader.read_table(f"space_use/{table_name}.csv")

    return analyse


def test_days_are_cut_in_time_zone_of_study(analyse_case):
    read_table = analyse_case("local-days")
    days = read_table("detection_days")
    assert days[["residency_index", "longest_run_days"]].to_numpy().tolist() == [[0.5, 1], [1, 10]]
    assert set(days["timezone"]) == {"Pacific/Auckland"}
    presence = read_table("presence").query("zone == 'Reef' and animal == 'alternate'")
    assert presence["date"].tolist() == [f"2023-02-{day:02}" for day in range(1, 11)]
    assert (presence["detections"] > 0).tolist() == [True, False] * 5


def test_release_date_east_of_greenwich_adds_no_day(analyse_case):
    days = analyse_case("utc-release-day")("detection_days")
    assert days.loc[0, ["days_monitored", "residency_index"]].tolist() == [3, 1]


def test_regular_visitor_falls_silent(analyse_case):
    fates = analyse_case("brief-visits")("fates")
    assert fates["fate"].tolist() == ["fell silent"] * 2
    assert not fates["reason"].str.contains("depth|round the clock").any()


@pytest.mark.parametrize(
    ("overrides", "expected_fate"), [({"tag_life": "14d"}, "heard to the end"), ({}, "fell silent")]
)
def test_resident_that_moves_among_receivers_has_not_stopped(analyse_case, overrides, expected_fate):
    """The detections last 14 days, and the receivers stay for another 352."""
    fate = analyse_case("reef-resident", **overrides)("fates").iloc[0]
    assert fate["fate"] == expected_fate
    assert "round the clock" not in fate["reason"]


def test_shallow_swimmer_keeps_all_detections(analyse_case):
    assert analyse_case("shallow-swimmer")("detection_days")["detections"].tolist() == [92]


def test_scattered_releases_all_count(analyse_case):
    passage = analyse_case("boat-releases")("passage")
    assert passage[["animals", "known"]].to_numpy().tolist() == [[20, 10]] * 3
    assert passage["reached"][:2].tolist() == pytest.approx([0.5, 0.5], abs=1e-3)


def test_parallel_channels_form_one_gate(analyse_case, tmp_path):
    read_table = analyse_case("braided-river")
    passage = read_table("passage")
    assert passage["gate"].tolist() == ["A", "North + South", "D", "E"]
    assert passage["efficiency"][:3].tolist() == pytest.approx([1] * 3, abs=1e-3)
    assert passage["reached"][2] == pytest.approx(2 / 3, abs=1e-3)
    survival = read_table("passage_channels").set_index("channel")["survival"]
    assert survival.to_dict() == pytest.approx({"North": 0.5, "South": 1}, abs=1e-3)
    assert "2 of 4 from North and 2 of 2 from South" in describe_survival(RunResults(tmp_path))


def test_reach_from_release_date_without_time_is_not_timed(analyse_case):
    passage = analyse_case("bare-release-date")("passage")
    assert passage["timed"].tolist() == [0, 5, 5]
    assert passage["travel_hours"].fillna(0).tolist() == [0, 3, 3]
