"""The size of the page for a large study."""

from pathlib import Path

from report.html_page import Page

from finpath.files import read_json, write_json
from finpath.report.page import write_report
lazy from benchmarks.report import replicate_animals


def test_hundred_animals_fit_in_15_megabytes_with_a_map_and_a_slider_each(results_copy, tmp_path, monkeypatch):
    # The lazy import of `benchmarks` resolves from the repository's root.
    monkeypatch.syspath_prepend(Path(__file__).parents[2])
    # The previews are padded to the sizes that real coasts and tracks give.
    for path in (results_copy / "report_parts").rglob("*.json"):
        fragment = read_json(path)
        for picture in fragment["pictures"]:
            if picture["size"]:
                picture["previews"] = ["data:".ljust(size) for size in (130_000, 45_000)]
            else:
                picture["previews"] = [picture["previews"][0].ljust(size) for size in (60_000, 8_000)]
        write_json(fragment, path)
    large_results = tmp_path / "large"
    replicate_animals(results_copy, large_results, 100)
    write_report(large_results, large_results / "report.html")

    page = Page(large_results / "report.html")
    assert (large_results / "report.html").stat().st_size < 15e6
    assert len(page.players) == 100
    assert sum(title.endswith(": Where it spent its time") for title in page.get_attribute_values("data-title")) == 100
    assert "left out to keep this page small" in page.text
