"""The page in headless Chromium."""

import re
from pathlib import Path

import numpy as np
import pytest
from report.example_run import DIVING_ANIMAL, EAST_ZONE, GAP_ANIMAL, SPARSE_ANIMAL, WEST_STATION, WEST_ZONE
from report.html_page import needs_chromium, print_pages, run_in_browser
from sites import NORTH, WEST

from finpath.study.store import read_grid

pytestmark = needs_chromium


@pytest.fixture(scope="module")
def measurements(example_results, tmp_path_factory):
    """The result of probe.js, in the narrowest window that Chromium allows."""
    script = Path(__file__).with_name("probe.js").read_text(encoding="utf-8")
    result, console = run_in_browser(example_results / "report.html", script, tmp_path_factory.mktemp("browser"))
    return result | {"console": console}


def test_page_loads_without_requests_or_errors(measurements):
    console = measurements["console"]
    assert ["positiveControl" in line for line in console] == [True, True], console
    assert measurements["requests"] == []
    assert measurements["collapsedCount"] == 0
    assert measurements["brokenImageCount"] == 0
    assert measurements["overflowPixels"] == 0


def test_slider_shows_position_depth_and_latest_detection(measurements):
    first = measurements["firstFrame"]
    last = measurements["lastFrame"]
    assert first["meanX"] < 0.4 and last["meanX"] > 0.6
    assert first["text"].startswith("2020-01-28 00:00")
    assert first["text"].endswith(f"just now, at station {WEST_STATION}")
    assert "Depth 29 m" in first["text"]
    assert last["text"].startswith("2020-02-03 00:00") and last["text"].endswith("at station East")
    assert len(measurements["firstFrameFractions"]) == 3 and min(measurements["firstFrameFractions"]) > 0


def test_pressing_slider_pauses_playback(measurements):
    assert 0 < measurements["secondsAtPress"] == measurements["secondsAfterPress"]


def test_slider_aligns_with_timeline_and_stops_once_in_a_gap(measurements):
    before, during, after = measurements["gapFrames"]
    frames = (before, during, after, measurements["firstFrame"], measurements["lastFrame"])
    assert max(abs(frame["cursorOffset"]) for frame in frames) < 1.5
    assert before["text"].startswith("2020-01-28") and after["text"].startswith("2020-02-02")
    assert during["text"].startswith("Whereabouts unknown for 4 days") and during["fraction"] == 0
    texts = measurements["arrowKeyTexts"]
    assert texts.count(during["text"]) == 1 and texts[-1].startswith("2020-02-02")


def test_isopleths_and_positions_stay_visible_on_a_wide_map(measurements):
    assert len(measurements["coreFractions"]) > 10 and min(measurements["coreFractions"]) > 0.001
    frame = measurements["wideMapFrame"]
    assert frame["widthInCells"] < 100 and frame["fraction"] > 0.3 * measurements["lastFrame"]["fraction"]
    assert measurements["wideMapCorePixels"] >= 6


def test_map_zooms_pans_and_resets(measurements):
    initial, zoomed, dragged, reset = (
        measurements["views"][name] for name in ("initial", "zoomed", "dragged", "reset")
    )
    assert zoomed["width"] == pytest.approx(0.5 * initial["width"])
    assert (zoomed["x"], zoomed["y"]) == pytest.approx((initial["x"], initial["y"]))
    assert dragged["x"] == pytest.approx(zoomed["x"] - 30 / zoomed["scale"])
    assert reset == pytest.approx(initial)


def test_map_shows_names_and_geographic_coordinates(measurements, example_results):
    lat, lon = re.fullmatch(f"Station East · {EAST_ZONE} · (.*)°N, (.*)°W", measurements["readout"]).groups()
    expected = read_grid(example_results / "study").to_lon_lat(WEST + 1850, NORTH - 750)
    assert (-float(lon), float(lat)) == pytest.approx(expected, abs=2e-4)
    assert ["station", "East"] in measurements["labels"]
    assert {text[-1] for kind, text in measurements["labels"] if kind == "coordinate"} == {"N", "W"}


def test_zone_label_overlaps_no_other_zone(measurements):
    west, east = (
        np.array([edges for name, *edges in measurements["zoneLabelExtents"] if name == zone])
        for zone in (WEST_ZONE, EAST_ZONE)
    )
    assert len(west) > 3 and len(east) > 3 and west.max() <= 12 <= east.min()


def test_monthly_map_marks_only_that_months_receivers_and_detections(measurements):
    january, february = (
        receivers for title, receivers in measurements["monthlyReceivers"] if title.startswith(DIVING_ANIMAL)
    )
    assert january == {WEST_STATION: True, "East": True}
    assert february == {WEST_STATION: False, "East": True, "Late": False}


def test_every_caption_and_heading_names_its_animal(measurements):
    sections = measurements["captions"]
    assert [len(captions) > 3 for captions in sections] == [True] * 3
    assert all(caption.startswith(f"{name}: ") for name, *captions in sections for caption in captions)


def test_overflowing_table_has_a_scroll_hint(measurements):
    tables = measurements["tables"]
    assert any(table["overflows"] for table in tables)
    assert all(table["overflows"] == table["hasHint"] for table in tables)
    assert not any(table["overflows"] and table["isSummary"] for table in tables)


def test_summary_table_fits_a_tablet(example_results, tmp_path):
    script = "return document.querySelector('.answers').getBoundingClientRect().right - document.body.clientWidth;"
    overflow_pixels, _ = run_in_browser(example_results / "report.html", script, tmp_path, width=760)
    assert overflow_pixels < 0


def test_search_finds_a_station_by_part_of_its_name(measurements):
    matched, unmatched, cleared = measurements["searches"]
    assert matched == {"output": "Late", "labels": ["Late"], "centre": [1.5, 13.5]}
    assert unmatched["output"] == "No names match" and unmatched["labels"] == []
    assert cleared["output"] == ""


def test_zones_with_detections_are_labelled_first(measurements):
    assert measurements["smallZoneLabels"] == [EAST_ZONE]


def test_map_and_lead_findings_share_the_first_screen(example_results, tmp_path):
    script = "return ['.map', 'dt:last-of-type'].map((query) => document.querySelector(query).getBoundingClientRect());"
    (map_box, finding_box), _ = run_in_browser(example_results / "report.html", script, tmp_path, width=1200)
    assert map_box["top"] < 200 and map_box["bottom"] < 800
    assert finding_box["bottom"] < 800 and finding_box["left"] > map_box["right"]


def test_phone_layout_keeps_plots_legible_and_row_labels_fixed(example_results, tmp_path):
    script = Path(__file__).with_name("phone.js").read_text(encoding="utf-8")
    layout, console = run_in_browser(example_results / "report.html", script, tmp_path)
    assert console == [] and layout["mapTop"] < 300 and layout["overflowingCellCount"] == 0
    assert len(layout["fontSizes"]) > 15 and min(layout["fontSizes"]) > 9
    assert len(layout["rowLabelOffsets"]) > 3 and max(layout["rowLabelOffsets"]) < 1
    assert len(layout["proseCellWidths"]) > 10 and min(layout["proseCellWidths"]) > 300


@pytest.mark.parametrize("paper_size", ["letter", "A4"])
def test_each_animal_starts_a_printed_page_and_no_page_is_blank(example_results, tmp_path, paper_size):
    pages = print_pages(example_results / "report.html", tmp_path, paper_size)
    page_starts = [
        page.removeprefix("Each animal").lstrip()[:4] for page in pages if "Its positions" in page.replace("\n", " ")
    ]
    assert page_starts == [name[:4] for name in sorted((SPARSE_ANIMAL, DIVING_ANIMAL, GAP_ANIMAL))]
    assert all(page.strip() for page in pages)


@pytest.mark.parametrize(("paper_size", "page_height"), [("letter", 1056), ("A4", 1122)])
def test_section_that_fills_its_page_adds_no_blank_page(example_results, tmp_path, paper_size, page_height):
    head, _, _ = (example_results / "report.html").read_text(encoding="utf-8").partition("<body")
    sections = "".join(
        f'<details class="animal" open><summary>a</summary><figure style="height:{height}px">b</figure></details>'
        for height in range(page_height - 220, page_height - 110, 8)
    )
    (tmp_path / "full.html").write_text(f"{head}<main>{sections}</main>", encoding="utf-8")
    assert all(page.strip() for page in print_pages(tmp_path / "full.html", tmp_path, paper_size))
