"""The report's rules in the workflow."""

from report.html_page import Page
from workflow.tiny_study import run_finpath, write_tiny_study


def test_run_writes_the_report_and_snakemake_report_includes_it(tmp_path):
    config = write_tiny_study(
        tmp_path / "study", {"a": None}, algorithms=["coa", "dc"], figures={"formats": ["svg", "png"]}
    )
    process = run_finpath("run", config, "--cores", 1, cwd=tmp_path)
    assert process.returncode == 0, process.stdout
    page = Page(tmp_path / "results/report.html")
    assert "Mapped only while heard" in page.text and "a dc no depths" in page.text
    assert sorted(path.name for path in (tmp_path / "results/figures/animals/a").iterdir()) == ["map.png", "map.svg"]

    process = run_finpath("run", config, "--", "--report", tmp_path / "snakemake.html", cwd=tmp_path)
    assert process.returncode == 0, process.stdout
    assert "with any quality warnings" in (tmp_path / "snakemake.html").read_text(encoding="utf-8")
