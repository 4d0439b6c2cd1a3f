"""The workflow on a real SLURM cluster, and in its conda environment. Each test has a separate make target."""

from pathlib import Path

import numpy as np
import pytest
from workflow.tiny_study import (
    build_command,
    read_result_files,
    read_status,
    run_command,
    run_finpath,
    write_tiny_study,
)

from finpath.results.geotiff import read_map


@pytest.fixture
def config(tmp_path):
    """The config of a study in which one animal fails. Its results from a local run are in `local`."""
    config = write_tiny_study(tmp_path / "study", {"a": 30, "b": 31, "lost": 500}, algorithms=["coa", "acdcpf"])
    process = run_finpath("run", config, "--results", "local", cwd=tmp_path)
    assert "Failed: lost acdcpf" in process.stdout, process.stdout
    return config


@pytest.mark.slurm
def test_slurm_results_equal_local_results(config, tmp_path):
    options = ("--results", "on cluster", "--cores", 2, "--slurm")
    slurm_wrapper = ["sh", str(Path(__file__).with_name("slurm.sh")), str(tmp_path / "slurm")]
    process = run_command([*slurm_wrapper, *build_command("finpath", "run", config, *options)], tmp_path)
    assert process.returncode == 1, process.stdout
    assert "Failed: lost acdcpf" in process.stdout, process.stdout
    assert read_result_files(tmp_path / "on cluster") == read_result_files(tmp_path / "local")

    allocation_count = (tmp_path / "slurm/finished.txt").read_text().count("JobState=COMPLETED")
    assert 0 < allocation_count < len(list(tmp_path.glob("local/logs/*.log")))


@pytest.mark.conda
def test_conda_results_equal_local_results(config, tmp_path):
    options = ("--results", "conda", "--", "--software-deployment-method", "conda")
    process = run_finpath("run", config, *options, cwd=tmp_path)
    assert "Activating conda environment" in process.stdout, process.stdout
    assert "Failed: lost acdcpf" in process.stdout, process.stdout
    assert read_status(tmp_path / "conda") == read_status(tmp_path / "local")
    pou = "animals/a/acdcpf/pou.tif"
    np.testing.assert_allclose(read_map(tmp_path / "conda" / pou), read_map(tmp_path / "local" / pou), atol=1e-6)
