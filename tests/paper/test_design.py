"""Check the case studies, the job graph and the options of `finpath paper`."""

import re
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from sites import REFERENCE_DATA_DIRECTORY, requires_reference_data
from typer.testing import CliRunner
from workflow.tiny_study import ROOT, run_snakemake

from finpath.cli import app
from finpath.config import load_config, parse_config
from finpath.paper import design
from finpath.paper.inputs import write_case_study
from finpath.study.build import build_study


def test_illustration_inputs_build_a_valid_study(tmp_path):
    write_case_study(design.BASIN, design.Options(), tmp_path)
    study = build_study(load_config(tmp_path / "config.yaml"))
    fish = study.animals["fish"]
    released = study.animals["released"]
    assert study.dropped.empty
    assert study.site.grid.cell_size == 75
    assert (len(fish.depths), len(released.depths), len(released.detections)) == (500, 30, 0)
    assert released.release_xy == pytest.approx(pd.read_csv(tmp_path / "truth.csv").loc[0, ["x", "y"]].tolist())


@requires_reference_data
def test_real_case_studies_use_published_model_and_arrays(tmp_path):
    options = design.validate_options(None, REFERENCE_DATA_DIRECTORY)
    write_case_study("pair", options, tmp_path)
    published_config = load_config(REFERENCE_DATA_DIRECTORY / "studies/skate/config.yaml")
    assert load_config(tmp_path / "config.yaml").model == published_config.model
    assert set(pd.read_csv(tmp_path / "depths.csv")["animal"]) == {542, 560}
    published_receivers = pd.read_csv(REFERENCE_DATA_DIRECTORY / design.ARRAYS_FILE)
    published_arrays = published_receivers.iloc[:, :4].drop_duplicates().replace(np.nan, None)
    assert list(published_arrays.itertuples(index=False, name=None)) == list(design.ARRAYS.values())


def test_paper_target_plans_a_job_per_array_and_writes_only_under_its_directory(tmp_path):
    dry_run = run_snakemake("paper", "--dry-run", "--directory", tmp_path, cwd=ROOT)
    assert dry_run.returncode == 0, dry_run.stdout
    job_counts = dict(re.findall(r"^(\w+) +(\d+)$", dry_run.stdout, re.MULTILINE))
    assert job_counts["paper_trials"] == "12"
    assert job_counts["paper_basin_study"] == "1"
    assert job_counts["paper_diving_study"] == "1"
    output_paths = ", ".join(re.findall(r"^ +(?:output|log): (.*)", dry_run.stdout, re.MULTILINE)).split(", ")
    assert len(output_paths) > 40
    assert all(path.startswith("results/paper/") for path in output_paths)


@pytest.mark.parametrize("options", [design.Options(), design.Options(replicates=11, data="data")])
def test_analyses_read_exactly_the_planned_case_studies(options):
    case_studies = design.list_case_studies(options)
    analyses = design.list_analyses(options)
    assert {name for analysis in analyses.values() for name in analysis.case_studies} == set(case_studies)
    position_configs = [
        parse_config(study.build_config(), Path()) for study in case_studies.values() if "movement" in study.settings
    ]
    assert {config.errors for config in position_configs} == {"independent"}


def test_diving_replicates_are_split_into_batches():
    analyses = design.list_analyses(design.Options(replicates=11, data="data"))
    assert analyses["D1"].replicate_paths == ("dives/0.csv", "dives/1.csv", "dives/2.csv")


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["--replicates", "0"], "give from 1"),
        (["--data", "."], "lacks reference/arrays"),
        (["--data", "no"], "not a directory"),
    ],
)
def test_invalid_options_are_rejected_before_any_output_is_written(arguments, message, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    result = CliRunner().invoke(app, ["paper", *arguments])
    assert result.exit_code == 1
    assert message in result.output
    assert not list(tmp_path.iterdir())
