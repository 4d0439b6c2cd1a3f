"""The report of a river study, from its input files to its page."""

from report.html_page import Page
from spaceuse.rivers import write_river
from workflow.tiny_study import run_finpath

from finpath import open_results


def test_river_report_opens_with_survival_between_gates(tmp_path):
    config, is_detected = write_river(tmp_path / "study", 10, seed=3, algorithms=["coa"], validate=False)
    process = run_finpath("run", config, "--cores", 1, cwd=tmp_path)
    assert process.returncode == 0, process.stdout
    results = open_results(tmp_path / "results")
    text = Page(tmp_path / "results/report.html").text
    harbour = results.passage.query("gate == 'Harbour' and group == ''").iloc[0]
    lead_text = text.partition("More findings")[0]
    assert f"Of 10 animals released, an estimated {harbour['reached']:.0%} (95% interval" in lead_text
    assert f"The last gate, Bar, heard {is_detected[:, -1].sum()} (" in lead_text and "most used" not in lead_text
    assert "Group: wild (5 released)" in lead_text and (tmp_path / "results/figures/passage.pdf").exists()
    assert "starting from the release of 10 animals" in text and "Seber, G. A. F. (1965)" in text
    assert len(results.fates) == results.presence["animal"].nunique() == 10
    assert results.presence["detections"].sum() == 8 * is_detected.sum()
    moves = results.moves.query("from_zone == 'Mill' and to_zone == 'Harbour'")["moves"].sum()
    assert moves == (is_detected[:, 2] & is_detected[:, 3]).sum() > 0
