"""The report's section on sensors."""

from report.example_run import DIVING_ANIMAL
from report.html_page import Page

from finpath.report.run_results import RunResults
from finpath.results import schema


def test_section_shows_the_depths_and_heights_of_an_archival_tag(example_results):
    page = Page(example_results / "report.html")
    row = RunResults(example_results).find_record(schema.SENSOR_SUMMARY, DIVING_ANIMAL, sensor="depth", by="all")
    assert "sensors" in page.get_attribute_values("id")
    assert f"Mean depth was {row['mean']:.1f} m (1 animal)." in page.text
    assert f"All animals 1 {row['readings']} {row['mean']:.1f}" in page.text
    assert "Height above the seabed (m)" in page.text
    assert "only the time in range" not in page.text
