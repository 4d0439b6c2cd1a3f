"""The page's content, and the escaping of user-supplied names."""

import base64
import re
import shutil

import numpy as np
import pandas as pd
import pytest
from report.example_run import (
    CLUSTER,
    DIVING_ANIMAL,
    GAP_ANIMAL,
    GROUP,
    OFF_GRID_ZONE,
    SPARSE_ANIMAL,
    WEST_STATION,
    WEST_ZONE,
    write_status,
)
from report.html_page import Page

from finpath.files import read_csv, read_json, write_csv, write_json
from finpath.jobs.status import StatusRow
from finpath.report.methods import build_methods_paragraphs
from finpath.report.page import write_report
from finpath.report.run_results import RunResults
from finpath.report.visits import tabulate_moves
from finpath.study.store import read_grid


def regenerate_page(directory):
    write_report(directory, directory / "report.html")
    return Page(directory / "report.html")


def test_page_opens_with_the_summary_of_each_animal(example_results):
    summary_text = Page(example_results / "report.html").text.partition("Brackets give the")[0]
    residency = read_csv(example_results / "residency.csv", text_columns=("animal",)).set_index(
        ["animal", "algorithm", "zone"]
    )
    maps = read_csv(example_results / "space_use/maps.csv", text_columns=("animal",)).query("kind == 'whole'")
    areas = maps.set_index(["animal", "algorithm"]).loc[DIVING_ANIMAL, "acdcpf"]
    fraction = residency.loc[(DIVING_ANIMAL, "acdcpf", WEST_ZONE), "share"]
    assert 0.4 < fraction < 0.6
    assert f"{DIVING_ANIMAL} Fell silent 6 days mapped {areas.used95_km2:.2g} km² used (" in summary_text
    assert f"{areas.area50_km2:.2g} km² core, {areas.area95_km2:.2g} km² range" in summary_text
    assert f"{WEST_ZONE}: {fraction:.0%} (" in summary_text
    assert f"{CLUSTER}: 50% cluster 2: 50%" in summary_text
    assert f"{GAP_ANIMAL} Fell silent 47 h mapped 4 days in gaps" in summary_text
    assert "Doubtful Whereabouts unknown for 67% of the time" in summary_text
    assert (
        "the protected-area figure The average animal spent 100% of its mapped time inside the 2 zones" in summary_text
    )


def test_animals_with_insufficient_data_are_excluded_from_findings(example_results):
    text = Page(example_results / "report.html").text
    results = RunResults(example_results)
    areas = results.select_preferred_rows("space_use/maps.csv").query("kind == 'whole' and animal != @SPARSE_ANIMAL")[
        "used95_km2"
    ]
    assert f"in {areas.min():.2g} to {areas.max():.2g} km² of water. This leaves out 1 animal" in text
    assert f"{SPARSE_ANIMAL} Fell silent 3.5 h mapped Too few to tell Only 2 records Too few to tell" in text
    assert results.select_records("space_use/population_any_zone.csv")[0]["animals"] == 2
    assert f"{GROUP} 2 too few to tell too few to tell" in text and "007 0 of 1 too few to tell" in text


def test_pair_with_little_shared_time_is_not_reported_as_closest(results_copy):
    assert f"Animals {GAP_ANIMAL} and {DIVING_ANIMAL} were typically" in Page(results_copy / "report.html").text
    pairs = read_csv(results_copy / "space_use/pairs.csv", text_columns=("animal", "other"))
    write_csv(pairs.assign(shared_days=0.002), results_copy / "space_use/pairs.csv")
    text = regenerate_page(results_copy).text
    assert "Company Too few data to tell" in text and "How close they came" not in text


@pytest.mark.parametrize(
    ("visit_count", "expected_text"), [(300, "All 300 visits Zone"), (4000, "joined by zone and day")]
)
def test_every_visit_is_listed_with_its_interval(results_copy, visit_count, expected_text):
    visits = RunResults(results_copy).select_rows("space_use/visits.csv", DIVING_ANIMAL)
    hour = pd.Timedelta("1h")
    visits = visits.iloc[[0] * visit_count].assign(
        zone=[WEST_ZONE] * 7 + ["brief"] + [WEST_ZONE] * (visit_count - 8), arrival_seen=True
    )
    times = pd.date_range("2020-01-01", periods=visit_count, freq="h")
    visits = visits.assign(arrival=times, arrival_lower=times - hour, arrival_upper=times + hour, probability=0.9)
    visits.loc[visits["zone"] == "brief", ["hours_inside", "arrival_upper"]] = 0.01, pd.Timestamp("2020-01-07")
    write_csv(visits, results_copy / "space_use/visits.csv")
    text = regenerate_page(results_copy).text
    assert expected_text in text and text.count("brief 2020-01-01 (1 Jan to 7 Jan)") == 2
    assert f"{WEST_ZONE} 2020-01-13 00:00 (12 Jan 23:00 to 01:00)" in text and text.count(WEST_ZONE) < 500


def test_matrix_keeps_a_certain_move_among_many_commoner_ones(results_copy):
    rows = [(DIVING_ANIMAL, f"a{index}", f"b{index}", 5, 0.6) for index in range(30)] + [
        (DIVING_ANIMAL, "weir", "sea", 1, 1)
    ]
    table = pd.DataFrame(rows, columns=["animal", "from_zone", "to_zone", "moves", "probability"])
    write_csv(table, results_copy / "space_use/moves.csv")
    moves = tabulate_moves(RunResults(results_copy))
    assert moves.matrix["weir"]["sea"] == {"moves": 1, "is_certain": True} and len(moves.matrix) == 40
    assert "From weir to sea (1)" in regenerate_page(results_copy).text


def test_moves_are_omitted_if_none_is_likely(results_copy):
    rows = [(DIVING_ANIMAL, "weir", "sea", 0.1, 0.1)]
    write_csv(
        pd.DataFrame(rows, columns=["animal", "from_zone", "to_zone", "moves", "probability"]),
        results_copy / "space_use/moves.csv",
    )
    assert (
        tabulate_moves(RunResults(results_copy)) is None and "commonest move" not in regenerate_page(results_copy).text
    )


def test_residency_over_monitored_time_states_when_monitoring_ended(results_copy):
    for name in ("residency.csv", "space_use/residency_any_zone.csv"):
        table = read_csv(results_copy / name, text_columns=("animal", "zone"))
        write_csv(table.assign(monitored_days=6, unmonitored_days=40, share_while_present=0.5), results_copy / name)
    text = regenerate_page(results_copy).text
    assert "of its time monitored inside" in text and "at the last record, 40 days before the study's end" in text
    assert text.count("Monitored only to its last record, 40 days before") == 4 and "Whereabouts unknown" not in text


def test_user_names_are_escaped(example_results):
    page = Page(example_results / "report.html")
    assert all(name in page.text for name in (DIVING_ANIMAL, GAP_ANIMAL, SPARSE_ANIMAL, WEST_ZONE, CLUSTER))
    assert not {tag for tag, _ in page.tags} & {"i", "u", "s", "em"}
    assert [tag for tag, _ in page.tags].count("script") == 2 + len(page.players) == 5
    assert WEST_STATION in {station[0] for station in page.site["stations"]}
    relative_paths = [
        path.relative_to(example_results).as_posix() for path in (example_results / "figures").rglob("*.pdf")
    ]
    assert all(re.fullmatch(r"figures(/[\w-]+)+\.pdf", relative_path, re.ASCII) for relative_path in relative_paths)


def test_page_is_self_contained_and_links_resolve(example_results):
    page = Page(example_results / "report.html")
    assert all(source.startswith("data:image/") for source in page.get_attribute_values("src"))
    assert {link[1:] for link in page.get_attribute_values("href") if link != "data:,"} <= set(
        page.get_attribute_values("id")
    )
    assert str(example_results.parent) not in page.text


def test_study_figures_and_animal_maps_are_saved_for_print(example_results):
    assert {path.stem for path in (example_results / "figures").glob("*.pdf")} >= {
        *("array", "abacus", "detection_days", "coverage", "transits", "habitat", "pairs", "overlap", "residency"),
        *("residency_by_time", "visits", "moves", "population_map", "population_by_group"),
        *("receivers", "depth_residuals", "sensitivity"),
    }
    assert [path.name for path in example_results.glob("figures/animals/*/*")] == ["map.pdf"] * 3


def test_page_shows_groups_periods_and_visits(example_results):
    text = Page(example_results / "report.html").text
    assert "space was compared by group. There are too few" in text
    assert f"007: {SPARSE_ANIMAL}" in text and f"{GROUP}: {GAP_ANIMAL} and {DIVING_ANIMAL}" in text
    animal_text = text.partition(f"{DIVING_ANIMAL}: Time in zones, through the day and the year")[2]
    assert re.match(r" When .* By day .* By night .* Jan 2020 4 days .* Feb 2020 2 days", animal_text)
    assert f"{DIVING_ANIMAL}: Time in habitats, through the day and the year" in animal_text
    assert f"{WEST_ZONE} by 2020-01-28 00:00 2020-01-30" in animal_text


def test_page_explains_zones_and_missing_intervals(example_results):
    text = Page(example_results / "report.html").text
    assert "A zone is an area" in text and f"Nothing is known of the time in {OFF_GRID_ZONE}" in text
    assert "% (no interval)" in text and "There is no interval for a method that draws no paths" in text
    assert f"{OFF_GRID_ZONE}: 0%" not in text and "Nothing is known of its time in 1 zone off the map" in text


def test_page_shows_time_off_the_grid(results_copy):
    assert "off the map, and so in no zone" not in Page(results_copy / "report.html").text
    maps = read_csv(results_copy / "space_use/maps.csv", text_columns=("animal", "name", "grouping"))
    write_csv(maps.assign(share_off_grid=0.3 * (maps["animal"] == DIVING_ANIMAL)), results_copy / "space_use/maps.csv")
    text = regenerate_page(results_copy).text
    assert "mapped 30% off the map" in text and "0% to 30% was spent off the map, and so in no zone" in text


def test_slider_holds_the_posterior_samples(example_results):
    [player] = [player for player in Page(example_results / "report.html").players if player["depths"]]
    [track] = [read_csv(path) for path in example_results.glob("animals/*/acdcpf/track.csv")]
    columns = [
        frame["box"][0] + np.median(np.frombuffer(base64.b64decode(frame["points"]), np.uint8)[::2]) + 0.5
        for frame in player["frames"]
    ]
    grid = read_grid(example_results / "study")
    assert np.abs(grid.west + np.array(columns) * grid.cell_size - track["x"]).mean() < 60
    assert player["clusters"][0] == 1 and player["clusters"][-2] == 2


def test_methods_state_the_values_that_were_used(results_copy):
    model = read_json(results_copy / "fit/model.json")
    model["detection"]["alpha"] = 3.1416
    write_json(model, results_copy / "fit/model.json")
    methods = regenerate_page(results_copy).text.partition("were analysed with finpath")[2]
    for phrase in (
        *("100 m cells (EPSG:32629) in steps of 30 min", "logistic(3.14 − 0.0125 d) up to 250 m", "a limit of 260 m"),
        *("shape 2, scale 55 m", "±(6.5) m", "20 paths", "k = 2", "10.1111/2041-210X.14193", "s40462-025-00622-w"),
    ):
        assert phrase in methods
    assert "maximum likelihood" not in methods
    assert re.search(r"Of \d+ detections, 1 was excluded as too far from", methods)


def test_methods_state_approximations_and_failed_or_omitted_checks(results_copy):
    def build_methods_text():
        return " ".join(build_methods_paragraphs(RunResults(results_copy)))

    assert not [
        word
        for word in ("exact", "squares", "Cormack", "absences", "members", "failed")
        if word in build_methods_text()
    ]
    [path] = results_copy.glob("animals/*/acdcpf/summary.json")
    [pruning] = read_json(path)["approximations"]
    failed_approximations = [pruning | {"result": 0.2, "passed": False}]
    write_json(read_json(path) | {"approximations": failed_approximations}, path)
    assert (
        "at most 20% of the probability in any block of steps (this failed its check for 1 animal)"
        in build_methods_text()
    )
    path = results_copy / "validation/verdict.json"
    verdict = read_json(path)
    for radii, expected_text in (
        (
            {"agreement": 0.67, "compared_steps": 90, "outcome": "failed"},
            "The radii failed this test, and are too narrow",
        ),
        ({"agreement": 0.97, "compared_steps": 90, "outcome": "agreed"}, "at 97% of the 90 steps compared, a test"),
        ({"agreement": 1, "compared_steps": 3, "outcome": "untested"}, "too few detections at different receivers"),
        ({"agreement": None, "compared_steps": 0, "outcome": "untested"}, "too few detections at different receivers"),
    ):
        write_json(verdict | {"radii": radii}, path)
        assert expected_text in build_methods_text() and "passed" not in build_methods_text()
    write_json(verdict | {"acdcpf_over_acpf": {"outcome": "worse"}}, path)
    assert "and ACDCPF worse than ACPF" in build_methods_text()
    assert (
        "predicted worse with depths than without" in regenerate_page(results_copy).text.partition("More findings")[0]
    )


def test_methods_name_no_parameter_by_its_config_key(results_copy):
    table = read_csv(results_copy / "parameters.csv", text_columns=("note",))
    write_csv(table.assign(source="fallback"), results_copy / "parameters.csv")
    methods = regenerate_page(results_copy).text.partition("were analysed with finpath")[2].partition("Lavender, E.")[0]
    assert "the lengths of active steps" in methods and not [key for key in table["parameter"] if key in methods]


def test_page_lists_failed_and_skipped_steps(results_copy):
    assert "failed" not in Page(results_copy / "report.html").get_attribute_values("id")
    write_status(
        results_copy,
        StatusRow(DIVING_ANIMAL, "dcpf", "failed", "No path <fits>"),
        StatusRow(SPARSE_ANIMAL, "dc", "skipped", "no depths"),
    )
    text = regenerate_page(results_copy).text
    assert 0 < text.index(f"{DIVING_ANIMAL} dcpf No path <fits>") < text.index("protected-area figure")
    assert f"{SPARSE_ANIMAL} dc no depths" in text
    assert f"{DIVING_ANIMAL} Fell silent dcpf failed" in text and "DCPF failed for 1 animal." in text


def test_animal_with_only_centres_of_activity_is_excluded_from_findings(results_copy):
    shutil.rmtree(next(results_copy.glob("animals/*/acdcpf")))
    for name in ("residency.csv", "space_use/maps.csv", "space_use/residency_any_zone.csv"):
        table = pd.read_csv(results_copy / name, dtype=str, keep_default_na=False)
        table[table["algorithm"] != "acdcpf"].to_csv(results_copy / name, index=False)
    assert RunResults(results_copy).preferred_algorithms[DIVING_ANIMAL] == "coa"
    assert f"Animal {GAP_ANIMAL} spent 95% of its mapped time" in regenerate_page(results_copy).text


def test_empty_sections_are_omitted(results_copy):
    sections = {"answers", "data", "model", "animals", "together", "behaviour", "methods"}
    assert sections <= set(Page(results_copy / "report.html").get_attribute_values("id"))
    for name in ("animals", "space_use", "validation", "sensitivity", "report_parts/animals"):
        shutil.rmtree(results_copy / name)
    for name in ("residency.csv", "report_parts/study.json"):
        (results_copy / name).unlink()
    page = regenerate_page(results_copy)
    assert sections - set(page.get_attribute_values("id")) == {"model", "together"}
    assert "Beale, C." in page.text and "km²" not in page.text and "Positions were" not in page.text

    shutil.rmtree(results_copy / "behaviour")
    (results_copy / "report_parts/behaviour.json").unlink()
    text = regenerate_page(results_copy).text
    assert "No animal has positions or classified days" in text and "Beale" not in text


def test_page_is_byte_identical_in_another_directory(example_results, results_copy):
    regenerate_page(results_copy)
    assert (results_copy / "report.html").read_bytes() == (example_results / "report.html").read_bytes()
