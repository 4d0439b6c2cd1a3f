"""A run that would destroy a user's file is rejected before anything is changed."""

import shutil
import tarfile
from pathlib import Path

import pytest
from typer.testing import CliRunner
from workflow.tiny_study import ROOT, run_snakemake, write_tiny_study

from finpath.cli import app
from finpath.config import load_config
from finpath.jobs.output_directory import validate_results_directory


def snapshot_tree(directory):
    """Return the content of each file, and None for each subdirectory."""
    return {path: path.read_bytes() if path.is_file() else None for path in directory.rglob("*")}


def assert_run_is_rejected(directory, *arguments):
    """Check that `finpath run` fails without changing `directory`, and return its output."""
    snapshot = snapshot_tree(directory)
    result = CliRunner().invoke(app, ["run", *map(str, arguments)], catch_exceptions=False)
    assert result.exit_code == 1
    assert snapshot_tree(directory) == snapshot
    return result.output


@pytest.fixture
def legacy_run(tmp_path, monkeypatch):
    """The working directory, with study/ and the results/ that an earlier release made from it."""
    with tarfile.open(Path(__file__).with_name("stored") / "format_1.tar.xz") as archive:
        archive.extractall(tmp_path, filter="data")
    monkeypatch.chdir(tmp_path)
    return tmp_path


def test_user_file_in_results_directory_is_not_overwritten(tmp_path):
    config = write_tiny_study(tmp_path, {"a": 30})
    user_file = tmp_path / "results/figures/array.png"
    user_file.parent.mkdir(parents=True)
    user_file.write_text("mine")
    output = assert_run_is_rejected(tmp_path, config, "--results", tmp_path / "results")
    assert "figures/array.png" in output
    assert "--results" in output

    process = run_snakemake("--cores", 1, "--configfile", config, "--directory", tmp_path, cwd=ROOT)
    assert process.returncode == 1
    assert "figures/array.png" in process.stdout
    assert "Traceback" not in process.stdout
    assert snapshot_tree(tmp_path / "results") == {user_file.parent: None, user_file: b"mine"}


def test_user_file_among_results_of_an_earlier_release_is_not_deleted(legacy_run):
    (legacy_run / "results/animals/007/acpf/mine.txt").write_text("my notes")
    assert "acpf/mine.txt" in assert_run_is_rejected(legacy_run, "study/config.yaml")


def test_results_of_another_study_are_not_overwritten(legacy_run):
    output = assert_run_is_rejected(legacy_run, write_tiny_study(legacy_run / "other", {"b": 30}))
    assert "another study" in output
    assert "--results" in output


def test_moved_study_is_recognised_as_the_same_study(legacy_run):
    shutil.move("study", "moved")
    config = Path("moved/config.yaml")
    identity = validate_results_directory(Path("results"), load_config(config), [config])
    assert identity["config"] == "../moved/config.yaml"


def test_input_file_among_the_results_is_not_deleted(legacy_run):
    behaviour = {"classifier": "../results/behaviour/classifier.json"}
    config = write_tiny_study(legacy_run / "study", {"a": 30}, behaviour=behaviour)
    output = assert_run_is_rejected(legacy_run, config)
    assert "classifier.json" in output
    assert "Copy it" in output
