"""A study of archival tags, with no receivers."""

from sites import REFERENCE_DATA_DIRECTORY, requires_reference_data
from workflow.tiny_study import read_status, run_finpath


@requires_reference_data
def test_study_without_receivers_runs_to_a_report(tmp_path):
    config = REFERENCE_DATA_DIRECTORY / "faults/field/depths-only/config.yaml"
    process = run_finpath("run", config, "--cores", 1, "--results", tmp_path / "results", cwd=tmp_path)
    assert process.returncode == 0, process.stdout
    statuses = read_status(tmp_path / "results")
    assert {status for (_, algorithm), (status, _) in statuses.items() if algorithm == "dcpf"} == {"done"}
    assert (tmp_path / "results/report.html").exists()
