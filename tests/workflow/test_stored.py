"""Compatibility with results and a classifier that earlier releases stored in format version 1.

Each archive in stored/ contains a simulated study and the results of `finpath run`: format_1 from commit 6fd9593, and
the other from the commit that it is named for. To keep them small and portable, their figures were shrunk,
`.snakemake` was omitted, and paths were made relative. Never regenerate them.
"""

import tarfile
from pathlib import Path

import pandas as pd
import pytest
import yaml
from workflow.tiny_study import read_status, run_finpath

from finpath import classify_depths, open_results
from finpath.behaviour.result import read_classification


@pytest.fixture(params=["format_1", "0221412"])
def legacy_run(request, tmp_path):
    with tarfile.open(Path(__file__).with_name("stored") / f"{request.param}.tar.xz") as archive:
        archive.extractall(tmp_path, filter="data")
    return tmp_path


def test_stored_results_are_readable(legacy_run):
    results = open_results(legacy_run / "results")
    assert results.animals == ["007", "gone"]
    table_paths = [path.relative_to(results.folder) for path in results.folder.rglob("*.csv")]
    assert len(table_paths) > 30
    for path in table_paths:
        assert len(results.table(path.as_posix())) == len(pd.read_csv(results.folder / path)), path
    for animal, algorithm in (("007", "acdc"), ("007", "acpf"), ("gone", "acpf")):
        assert float(results.positions(animal, algorithm).pou.sum()) == pytest.approx(1, abs=1e-5)
    positions = results.positions("007", "acpf")
    assert len(positions.track) == 23
    assert dict(positions.paths.x.sizes) == {"path": 4, "time": 23}
    classification = read_classification(results.folder / "behaviour")
    assert len(classification.clusters) == 2
    assert len(classification.get_features("007").days) == len(classification.days)


def test_stored_classifier_reproduces_the_stored_clusters(legacy_run):
    depths = pd.read_csv(legacy_run / "study/depths.csv", parse_dates=["time"], index_col="time")["depth"]
    classifier = legacy_run / "results/behaviour/classifier.json"
    days = classify_depths(depths.tz_localize("UTC"), classifier=classifier, location={"lat": 56, "lon": -9}).days
    stored_days = pd.read_csv(legacy_run / "results/behaviour/days.csv").dropna(subset="cluster")
    assert stored_days["cluster"].nunique() == 2
    assert days.set_index("date")["cluster"][stored_days["date"]].tolist() == stored_days["cluster"].tolist()


def test_run_replaces_stored_results(legacy_run):
    config = legacy_run / "study/config.yaml"
    results_directory = legacy_run / "results"
    overrides = {"algorithms": ["ac"], "behaviour": False, "errors": "independent"}
    config.write_text(yaml.safe_dump(yaml.safe_load(config.read_text()) | overrides))
    process = run_finpath("run", config, "--cores", 1, cwd=legacy_run)
    assert process.returncode == 0, process.stdout
    assert read_status(results_directory) == {("007", "ac"): ("done", ""), ("gone", "ac"): ("done", "")}
    assert [path.name for path in (results_directory / "animals/007").iterdir()] == ["ac"]
    assert not (results_directory / "behaviour").exists()
    assert not list(results_directory.rglob("receipt.json"))
    assert float(open_results(results_directory).positions("gone", "ac").pou.sum()) == pytest.approx(1, abs=1e-5)
