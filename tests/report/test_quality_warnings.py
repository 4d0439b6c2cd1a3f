"""Each quality warning is raised if and only if its condition holds."""

import pandas as pd
import pytest
from report.example_run import DIVING_ANIMAL, GAP_ANIMAL, SPARSE_ANIMAL

from finpath.files import read_csv, read_json, write_csv, write_json
from finpath.report.animal_results import collect_animal_results
from finpath.report.quality.checks import find_warnings
from finpath.report.quality.warning import ResultKind, Severity
from finpath.report.run_results import RunResults
from finpath.results.geotiff import write_map


def get_severities(directory, name=DIVING_ANIMAL):
    """Return the severity of each of an animal's warnings, by title."""
    results = RunResults(directory)
    [entry] = [animal for animal in results.index.animals if animal.name == name]
    return {warning.title: warning.severity for warning in find_warnings(results, entry)}


def make_json_edit(pattern, **changes):
    def apply_edit(directory):
        [path] = directory.glob(pattern)
        write_json(read_json(path) | changes, path)

    return apply_edit


def make_row_edit(name, **row):
    def apply_edit(directory):
        write_csv(pd.concat([read_csv(directory / name), pd.DataFrame([row])]), directory / name)

    return apply_edit


def test_known_defects_of_the_example_study_are_reported(example_results):
    diving_severities = get_severities(example_results)
    gap_severities = get_severities(example_results, GAP_ANIMAL)
    assert diving_severities["1 depth reading fitted nowhere"] == Severity.NOTE
    assert diving_severities["The map is probably overconfident"] == Severity.CAUTION
    assert gap_severities["Whereabouts unknown for 67% of the time"] == Severity.UNRELIABLE
    assert gap_severities["1 detection set aside"] == Severity.NOTE
    assert get_severities(example_results, SPARSE_ANIMAL)["Only 2 records"] == Severity.INSUFFICIENT_DATA
    assert not any(word in title for title in diving_severities for word in ("unknown", "set aside", "Only"))


def test_each_result_is_graded_only_by_warnings_that_affect_it(results_copy):
    def get_reasons(name):
        results = RunResults(results_copy)
        [entry] = [animal for animal in results.index.animals if animal.name == name]
        return {kind: grade.reasons for kind, grade in collect_animal_results(results, entry).grades.items()}

    gap_reasons = get_reasons(GAP_ANIMAL)
    before = get_reasons(DIVING_ANIMAL)
    assert "Whereabouts unknown for 67% of the time" in set(gap_reasons[ResultKind.RESIDENCY]) - set(
        gap_reasons[ResultKind.MAP]
    )
    assert before[ResultKind.BEHAVIOUR][-1] == "Under a month of diving" and len(before[ResultKind.BEHAVIOUR]) <= 2
    make_row_edit("sensitivity/residency.csv", **SENSITIVITY_ROW, change=-0.2)(results_copy)
    assert [kind for kind, reasons in get_reasons(DIVING_ANIMAL).items() if reasons != before[kind]] == [
        ResultKind.RESIDENCY
    ]


SUMMARY_PATTERN = "animals/*/acdcpf/summary.json"
FAILED_PRUNING = {"name": "pruning", "what": "Pruned.", "check": "Lost", "result": 0.2, "passed": False}
SENSITIVITY_ROW = {"animal": DIVING_ANIMAL, "algorithm": "acdcpf", "parameter": "detection.range", "factor": 1.1}


@pytest.mark.parametrize(
    ("apply_edit", "title", "severity"),
    [
        (make_json_edit(SUMMARY_PATTERN, retries=[{"time": "then"}]), "The particles collapsed", Severity.CAUTION),
        (
            make_json_edit(SUMMARY_PATTERN, effective_sample_size={"reweighted": {"mean": 9}}),
            "Few particles",
            Severity.CAUTION,
        ),
        (
            make_json_edit(SUMMARY_PATTERN, depths_fitting_nowhere=[{"time": "then"}] * 40),
            "40 depth readings",
            Severity.UNRELIABLE,
        ),
        (
            make_json_edit(SUMMARY_PATTERN, approximations=[FAILED_PRUNING]),
            "An approximation failed its check: pruning",
            Severity.UNRELIABLE,
        ),
        (
            make_json_edit(SUMMARY_PATTERN, approximations=[FAILED_PRUNING | {"name": "long steps"}]),
            "An approximation",
            Severity.CAUTION,
        ),
        (
            make_json_edit(SUMMARY_PATTERN, movement={"longest_step": 520}),
            "The mobility given is too small",
            Severity.CAUTION,
        ),
        (
            make_json_edit(SUMMARY_PATTERN, depth={"share_below_seabed": 0.6}),
            "Deeper than the chart at 60%",
            Severity.CAUTION,
        ),
        (
            make_json_edit(SUMMARY_PATTERN, depth={"used": False, "members_on_bottom": 0}),
            "Its depths were not used",
            Severity.NOTE,
        ),
        (
            make_json_edit(SUMMARY_PATTERN, depth={"used": True, "members_on_bottom": 0.2}),
            "Treated as swimming free",
            Severity.NOTE,
        ),
        (
            lambda directory: write_json(
                {"pieces_without_a_path": [f"{DIVING_ANIMAL} from then"]}, directory / "fit/summary.json"
            ),
            "The fit found no path",
            Severity.CAUTION,
        ),
        (make_json_edit("validation/verdict.json", depth_helped=False), "Depth misled", Severity.UNRELIABLE),
        (
            make_row_edit("inputs/notes.csv", kind="stopped moving", subject=DIVING_ANIMAL),
            "The tag may have stopped",
            Severity.UNRELIABLE,
        ),
        (
            make_row_edit("parameters.csv", parameter="depth.offset", source="fallback"),
            "Some settings are stock",
            Severity.CAUTION,
        ),
        (
            make_row_edit("status.csv", animal=DIVING_ANIMAL, algorithm="dc", status="failed"),
            "A step failed: dc",
            Severity.NOTE,
        ),
        (make_row_edit("sensitivity/maps.csv", **SENSITIVITY_ROW, moved=0.4), "Sensitive to", Severity.CAUTION),
        (make_row_edit("sensitivity/residency.csv", **SENSITIVITY_ROW, change=-0.2), "Sensitive to", Severity.CAUTION),
    ],
)
def test_edit_raises_its_warning_for_that_animal_alone(results_copy, apply_edit, title, severity):
    before = get_severities(results_copy)
    other_animal_before = get_severities(results_copy, GAP_ANIMAL)
    apply_edit(results_copy)
    [(new_title, new_severity)] = get_severities(results_copy).items() - before.items()
    assert new_title.startswith(title) and new_severity == severity
    assert get_severities(results_copy, GAP_ANIMAL) == other_animal_before


def test_failure_of_the_preferred_algorithm_is_unreliable(results_copy):
    make_row_edit("status.csv", animal=GAP_ANIMAL, algorithm="acdcpf", status="failed")(results_copy)
    assert get_severities(results_copy, GAP_ANIMAL)["A step failed: acdcpf"] == Severity.UNRELIABLE


def test_failed_algorithm_is_not_reported_as_insufficient_data(results_copy):
    make_row_edit("status.csv", animal=SPARSE_ANIMAL, algorithm="acdcpf", status="failed")(results_copy)
    severities = get_severities(results_copy, SPARSE_ANIMAL)
    assert severities["A step failed: acdcpf"] == Severity.UNRELIABLE
    assert Severity.INSUFFICIENT_DATA not in severities.values()


def test_warning_if_centres_of_activity_predict_an_animal_better(results_copy):
    scores = read_csv(results_copy / "validation/scores.csv", text_columns=("animal",)).assign(detections=20)
    for coa_score, is_expected in ((-1e4, False), (-1, True)):
        log_scores = scores["algorithm"].map({"coa": coa_score, "acpf": -1e4, "acdcpf": -100})
        write_csv(scores.assign(log_score=log_scores), results_copy / "validation/scores.csv")
        assert ("Its hidden detections were poorly predicted" in get_severities(results_copy)) == is_expected


@pytest.mark.parametrize("depth_overrides", [{"repeats_within": 2}, {"weight": 0.2}, {"above_seabed": "any"}, None])
def test_depth_model_that_allows_for_resting_is_not_overconfident(results_copy, depth_overrides):
    provenance = read_json(results_copy / "provenance.json")
    provenance["config"]["depth"] = provenance["config"]["depth"] | depth_overrides if depth_overrides else None
    write_json(provenance, results_copy / "provenance.json")
    assert "The map is probably overconfident" not in get_severities(results_copy)


def test_warning_if_cells_are_much_wider_than_a_step(results_copy):
    title = "The cells are large beside its moves"
    model = read_json(results_copy / "fit/model.json")
    assert title not in get_severities(results_copy)
    model["movement"]["states"]["active"]["scale"] = 3
    write_json(model, results_copy / "fit/model.json")
    assert get_severities(results_copy)[title] == Severity.CAUTION


def test_warning_if_cells_were_seldom_revisited(results_copy):
    maps = read_csv(results_copy / "space_use/maps.csv", text_columns=("animal", "name", "grouping"))
    for steps_per_cell, is_expected in ((5, False), (3, True)):
        write_csv(maps.assign(used95_km2=0.01 * maps["steps"] / steps_per_cell), results_copy / "space_use/maps.csv")
        assert ("The area used is only the water along its path" in get_severities(results_copy)) == is_expected


def test_possible_time_off_grid_is_more_severe_if_the_map_reaches_the_edge(results_copy):
    make_json_edit(SUMMARY_PATTERN, share_could_be_outside=0.6)(results_copy)
    grid = RunResults(results_copy).grid
    [pou_path] = results_copy.glob("animals/*/acdcpf/pou.tif")
    for mask, severity in ((grid.water, Severity.UNRELIABLE), (grid.water & ~grid.open_boundary, Severity.CAUTION)):
        write_map(mask / mask.sum(), grid, pou_path)
        assert get_severities(results_copy)["Could have been off the map for 60% of the time"] == severity
