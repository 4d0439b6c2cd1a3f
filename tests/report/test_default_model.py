"""The page's description of the default model, compared with what the run recorded."""

import re
import shutil

import numpy as np
import pandas as pd
import pytest
from report.example_run import DIVING_ANIMAL, GAP_ANIMAL, START, run_analysis, write_inputs
from report.html_page import Page

from finpath.config import load_config
from finpath.files import read_json, write_json
from finpath.report.figures.animal import draw_animal_figures
from finpath.report.figures.paths import plot_seabed_profile
from finpath.report.formatting import format_percent
from finpath.report.fragments import write_fragment
from finpath.report.methods import build_methods_paragraphs
from finpath.report.page import write_report
from finpath.report.run_results import RunResults
from finpath.results.estimate import Paths
from finpath.spaceuse import fates

TAG_LIFE_DAYS = 30


@pytest.fixture(scope="module")
def persistent_results(tmp_path_factory):
    """The example study under persistent errors, with tags that outlast their last detections by 24 days."""
    study_directory = tmp_path_factory.mktemp("persistent")
    overrides = {"errors": "persistent", "tag_life": f"{TAG_LIFE_DAYS}d", "figures": {"formats": []}}
    config = load_config(write_inputs(study_directory), overrides=overrides)
    directory = study_directory / "results"
    run_analysis(config, directory)
    results = RunResults(directory)
    for animal in results.index.animals:
        writer = draw_animal_figures(results, animal.name, animal.folder, directory, config.figures)
        assert writer.failures == []
        write_fragment(writer.fragment, f"animals/{animal.folder}", directory)
    write_report(directory, directory / "report.html")
    return directory


@pytest.fixture
def persistent_copy(persistent_results, tmp_path):
    return shutil.copytree(persistent_results, tmp_path / "results")


def find_summary_path(directory, algorithm):
    [path] = directory.glob(f"animals/*/{algorithm}/summary.json")
    return path


def read_summary(directory, algorithm):
    return read_json(find_summary_path(directory, algorithm))


def build_methods_text(directory):
    return " ".join(build_methods_paragraphs(RunResults(directory)))


def test_methods_state_the_fitted_detection_curve_and_step_lengths(persistent_results):
    text = build_methods_text(persistent_results)
    parameters = read_json(persistent_results / "fit/model.json")["ensemble"]["parameters"]
    stated_curve = re.search(r"centred on logistic\((\S+) − (\S+) d\) up to 250 m", text).groups()
    assert list(map(float, stated_curve)) == pytest.approx([1.75, 0.0125 / parameters["range_factor"][0]], rel=0.01)

    lengths = np.random.default_rng(0).gamma(2, 55, 100_000)
    expected_length = np.sqrt(np.mean(lengths**2)) * parameters["step_factor"][0]
    stated_length = re.search(r"root-mean-square length of (\d+) m", text).group(1)
    assert float(stated_length) == pytest.approx(expected_length, rel=0.05)
    assert "Sampled steps were limited to 260 m" in text and "mean of 16 versions" in text
    assert "until the end of its battery's life." in text
    assert not [word for word in ("gamma", "as published", "exact", "other settings", "too small") if word in text]


def test_methods_state_the_worst_case_of_each_approximation(persistent_results):
    text = build_methods_text(persistent_results)
    approximations = pd.DataFrame(
        entry
        for algorithm in ("acpf", "acdcpf")
        for entry in read_summary(persistent_results, algorithm)["approximations"]
    )
    names = approximations["name"]
    assert set(names) == {"pruning", "merged cells", "long steps", "filled-in paths"}
    assert approximations["result"][names == "filled-in paths"].max() <= 260

    def extract_numbers(name, pattern):
        return [int(re.search(pattern, description)[1]) for description in approximations["what"][names == name]]

    min_node_size = min(extract_numbers("merged cells", r"of (\d+)"))
    max_node_size = max(extract_numbers("merged cells", r"to (\d+)"))
    assert f"squares of {min_node_size:,} to {max_node_size:,} m" in text
    assert f"up to {max(extract_numbers('long steps', 'up to ([0-9]+)'))} steps were solved as one" in text
    assert text.count("failed its check") == names[~approximations["passed"]].nunique()


def test_methods_state_a_raised_mobility_and_excluded_segments(persistent_copy):
    model = read_json(persistent_copy / "fit/model.json")
    model["ensemble"]["reach"] = 2
    write_json(model, persistent_copy / "fit/model.json")
    summary_path = persistent_copy / "fit/summary.json"
    write_json(read_json(summary_path) | {"pieces_without_a_path": ["a", "b"]}, summary_path)
    text = build_methods_text(persistent_copy)
    assert "260 m per step, was too small for the detections. Sampled steps were limited to 520 m" in text
    assert "out 2 pieces" in text


def test_page_shows_absences_and_loss_instead_of_unknown_time(persistent_results):
    text = Page(persistent_results / "report.html").text
    results = RunResults(persistent_results)
    row = results.find_record("residency.csv", GAP_ANIMAL)
    assert row["absent_share"] == pytest.approx(1 - 2 / TAG_LIFE_DAYS, abs=0.01) and row["lost_share"] > 0.02
    assert f"47 h mapped 28 days absent ({row['absent_share']:.0%})" in text
    assert f"counted as lost, and so in no zone, for {row['lost_share']:.0%}" in text
    assert "unknown" not in text.lower().replace("an unknown time within", "")

    [fate] = results.select_records("space_use/fates.csv", GAP_ANIMAL)
    summary = read_summary(persistent_results, "acpf")
    assert fate["probability_lost"] == pytest.approx(summary["probability_lost"], abs=0.001)
    assert f"{format_percent(fate['probability_lost'])} likely lost" in text
    assert fate["reason"].endswith(f"without its tag) at {fate['probability_lost']:.0%}.")


def test_only_an_unresolved_fate_states_when_loss_became_likely():
    track = pd.DataFrame({"time": pd.date_range(START, periods=4), "lost": [0, 0.4, 0.6, 0.999]})
    observed_fates = pd.DataFrame(
        {
            "animal": ["a", "b", "c"],
            "fate": [fates.FATE_DETECTIONS_CEASED, fates.FATE_REACHED_LAST_GATE, fates.FATE_DETECTIONS_CEASED],
            "reason": "",
        }
    )
    table = fates.add_loss_probabilities(observed_fates, dict.fromkeys("ab", fates.summarize_loss(track)))
    assert table["reason"][0].endswith("at over 99%, and at over half from 2020-01-30.")
    assert not any(table["reason"][1:])
    assert table["probability_lost"].fillna(-1).tolist() == [0.999, 0.999, -1]


def test_slider_and_travel_extend_to_the_end_of_monitoring(persistent_results):
    [player] = [player for player in Page(persistent_results / "report.html").players if len(player["absent"]) == 2]
    frames = player["frames"]
    elapsed_seconds = np.array([frame["time"] for frame in frames]) - START.timestamp()
    assert elapsed_seconds[-1] / 86_400 == pytest.approx(TAG_LIFE_DAYS, abs=0.1)
    assert np.diff(elapsed_seconds).max() < 86_400
    assert frames[-1]["absent"] and frames[-1]["lost"] and "absent" not in frames[0]
    travel = RunResults(persistent_results).select_rows("space_use/travel.csv", GAP_ANIMAL)
    gap_rows = travel[travel["time"].between(START + pd.Timedelta("25h"), START + pd.Timedelta("4D"))]
    assert len(gap_rows) > 20 and gap_rows["absent"].all()
    # Later in the gap, most paths may have left this small grid.
    assert gap_rows["distance_km"][:5].notna().all()
    assert travel["time"].max() > START + pd.Timedelta(days=TAG_LIFE_DAYS - 1)


@pytest.mark.parametrize(
    ("overrides", "expected_finding", "expected_row"),
    [
        ({}, "the 95% radius of a position was 31% narrower", "seabed 31% narrower 7%"),
        ({"members_on_bottom": 0.1, "narrowing": -0.2}, "was 20% wider", "shallower water 20% wider"),
        ({"used": False}, "were not used. The tag was below the charted seabed at 7% of drawn", "Were not used"),
        ({"gain": None, "narrowing": None}, "tied it to the seabed. The tag", "seabed, untested not measured 7%"),
    ],
)
def test_depth_use_is_among_the_lead_findings(persistent_copy, overrides, expected_finding, expected_row):
    summary_path = find_summary_path(persistent_copy, "acdcpf")
    summary = read_json(summary_path)
    defaults = {
        "used": True,
        "members_on_bottom": 1,
        "weight": 0.3,
        "gain": 12,
        "narrowing": 0.31,
        "share_below_seabed": 0.07,
    }
    assert summary["depth"].keys() == defaults.keys()
    write_json(summary | {"depth": defaults | overrides}, summary_path)
    write_report(persistent_copy, persistent_copy / "report.html")

    lead_text, _, remaining_text = Page(persistent_copy / "report.html").text.partition("More findings")
    assert expected_finding in lead_text and f"depths of animal {DIVING_ANIMAL}" in lead_text
    assert expected_row in remaining_text.partition("Animal by animal")[0]
    methods = build_methods_text(persistent_copy)
    assert ("Depth was used for none of 1" in methods) == (overrides == {"used": False})


def test_seabed_profile_is_never_above_the_tag():
    times = (START + pd.to_timedelta([0, 2, 4], "min")).to_numpy()
    depths = pd.DataFrame({"time": times, "depth": [25.0, 15, 30]})
    paths = Paths(times, np.array([[0, 1, 2]]), np.zeros(1))
    [ax] = plot_seabed_profile(np.array([[10.0, 20, 30]]), paths, [0], depths).axes
    seabed_line, bathymetry_markers, _ = ax.lines
    assert seabed_line.get_ydata().tolist() == [25, 20, 30] and bathymetry_markers.get_ydata().tolist() == [10]
