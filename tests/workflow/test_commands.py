import json
import subprocess
import sys

import pytest
from typer.testing import CliRunner
from workflow.tiny_study import write_tiny_study

from finpath.cli import app


def invoke_cli(*arguments):
    return CliRunner().invoke(app, list(map(str, arguments)), catch_exceptions=False)


def test_importing_the_cli_does_not_import_the_subcommands():
    code = "import sys, finpath.cli; print(sorted({'numpy', 'pydantic', 'snakemake'} & set(sys.modules)))"
    assert subprocess.check_output([sys.executable, "-c", code], text=True).strip() == "[]"


def test_init_does_not_overwrite_existing_files(tmp_path):
    (tmp_path / "depths.csv").write_text("mine")
    result = invoke_cli("init", tmp_path)
    assert result.exit_code == 1
    assert "depths.csv" in result.output
    assert {path.name: path.read_text() for path in tmp_path.iterdir()} == {"depths.csv": "mine"}


def test_check_describes_the_study_and_its_cost(tmp_path):
    result = invoke_cli("check", write_tiny_study(tmp_path, {"nemo": 30}))
    assert result.exit_code == 0
    assert "nemo" in result.output
    assert "Memory" in result.output


def test_inspect_prints_yaml_or_json(tmp_path):
    write_tiny_study(tmp_path, {"nemo": 30})
    arguments = ("inspect", tmp_path / "detections.csv", "--timezone", "Etc/GMT+5")
    summary = json.loads(invoke_cli(*arguments, "--json").stdout)
    assert (summary["kind"], summary["records"], summary["first_utc"]) == ("detections", 4, "2020-01-01T17:00:00Z")
    assert "records: 4" in invoke_cli(*arguments).output


@pytest.mark.parametrize("subcommand", ["run", "check", "inspect"])
def test_missing_file_is_named_and_nothing_is_written(subcommand, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    result = invoke_cli(subcommand, "absent.yaml")
    assert result.exit_code == 1
    assert "absent.yaml" in result.output
    assert list(tmp_path.iterdir()) == []


def test_unwritable_results_directory_error_names_the_option(tmp_path):
    config = write_tiny_study(tmp_path, {"nemo": 30})
    result = invoke_cli("run", config, "--results", config)
    assert result.exit_code == 1
    assert "--results" in result.output
