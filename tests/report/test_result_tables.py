"""The tables behind the page, as the Python API reads them."""

import pytest
from report.example_run import DIVING_ANIMAL, EAST_ZONE, GAP_ANIMAL, GROUP, SPARSE_ANIMAL, WEST_ZONE, write_status

import finpath
from finpath.jobs.status import StatusRow


def test_tables_keep_names_as_text_and_times_as_times(example_results):
    results = finpath.open_results(example_results)
    assert results.metadata.set_index("animal")["group"][[SPARSE_ANIMAL, DIVING_ANIMAL]].tolist() == ["007", GROUP]
    assert set(results.groups["group"]) == set(results.overlap.query("kind == 'groups'").iloc[0][["name", "other"]])
    west, east = results.visits[
        (results.visits["animal"] == DIVING_ANIMAL) & (results.visits["hours_inside"] > 24)
    ].itertuples()
    assert (west.zone, east.zone) == (WEST_ZONE, EAST_ZONE)
    assert west.arrival < west.departure_lower <= west.departure <= east.arrival_upper < east.departure
    table_names = [name for name, attribute in vars(type(results)).items() if isinstance(attribute, property)]
    table_names.remove("grid")
    assert len(table_names) > 10 and [name for name in table_names if getattr(results, name).empty] == [
        "passage",
        "passage_times",
    ]


def test_locate_matches_the_ranges_and_residency_of_a_run(example_results, results_copy):
    write_status(results_copy, StatusRow(GAP_ANIMAL, "acpf", "done", ""))
    located = finpath.load_study(example_results.parent / "config.yaml").locate(GAP_ANIMAL, "acpf")
    stored = finpath.open_results(results_copy).positions(GAP_ANIMAL, "acpf")
    for name, columns in (("ranges", ["area95_km2", "used95_km2", "used95_upper"]), ("residency", ["share", "lower"])):
        actual = getattr(located, name)[columns].to_numpy(float)
        expected = getattr(stored, name)[columns].to_numpy(float)
        assert len(actual) > 2 and actual == pytest.approx(expected, abs=1e-5)


def test_map_of_a_single_animal_group_is_that_animals_map(example_results):
    results = finpath.open_results(example_results)
    group_map = results.population("group", "007")
    assert float(abs(group_map - results.population()).sum()) > 0.5
    assert float(group_map.where(group_map.x > group_map.x.mean()).sum()) == pytest.approx(
        results.groups.query("group == '007'")["share"].max(), abs=0.1
    )
    with pytest.raises(finpath.FinpathError, match="Its groups are: group 007"):
        results.population("sex", "F")
