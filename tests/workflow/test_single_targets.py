"""Requests for a single result file, which run only the jobs that it depends on."""

import os
import shutil
import signal
import subprocess
import time

import numpy as np
import pytest
from workflow.fake_schedulers import install_fake_scheduler, prepend_to_path
from workflow.tiny_study import (
    CAPTURE_OUTPUT,
    ROOT,
    SETTINGS,
    build_command,
    run_command,
    run_finpath,
    run_snakemake,
    write_tiny_study,
)

from finpath.results.geotiff import read_map

POU = "animals/a/acpf/pou.tif"
ANIMALS = {"a": 30, "lost": 500}


@pytest.fixture(scope="module")
def single_map_run(tmp_path_factory):
    """A working directory in which `snakemake` has made one map."""
    directory = tmp_path_factory.mktemp("single_map")
    config = write_tiny_study(directory / "study", ANIMALS, algorithms=["acpf", "dcpf"])
    process = run_snakemake(f"results/{POU}", "--cores", 1, "--configfile", config, "--directory", directory, cwd=ROOT)
    assert process.returncode == 0, process.stdout
    return directory


def test_only_the_requested_map_is_made(single_map_run):
    assert list(single_map_run.glob("results/animals/*/*/pou.tif")) == [single_map_run / "results" / POU]
    assert np.nansum(read_map(single_map_run / "results" / POU)) == pytest.approx(1)


def test_results_copied_without_snakemake_metadata_are_rebuilt(single_map_run, tmp_path):
    shutil.copytree(single_map_run, tmp_path, ignore=shutil.ignore_patterns(".snakemake"), dirs_exist_ok=True)
    detection = SETTINGS["detection"] | {"range": 400}
    config = write_tiny_study(tmp_path / "study", ANIMALS, algorithms=["acpf", "dcpf"], detection=detection)
    process = run_finpath("run", config, "--cores", 1, "--", POU, cwd=tmp_path)
    assert process.returncode == 0, process.stdout
    difference = read_map(tmp_path / "results" / POU) - read_map(single_map_run / "results" / POU)
    assert np.nansum(np.abs(difference)) > 0.02


def test_failed_target_prints_its_reason_and_leaves_no_file(single_map_run):
    options = ("--cores", 1, "--configfile", single_map_run / "study/config.yaml", "--directory", single_map_run)
    process = run_snakemake("results/animals/lost/dcpf/pou.tif", *options, cwd=ROOT)
    assert process.returncode == 1
    assert "depth of 500 m" in process.stdout
    assert not list(single_map_run.glob("results/animals/lost/dcpf/*"))


def test_remote_module_detects_an_edit_that_preserves_mtime_and_size(tmp_path):
    """The directories are arranged as snakedeploy arranges them."""
    repository = tmp_path / "remote"
    deployment = tmp_path / "deployed"
    for name in ("workflow", "scripts", "envs"):
        shutil.copytree(ROOT / name, repository / name)
    commit = ["-c", "user.name=-", "-c", "user.email=-", "commit", "-m-"]
    for git_arguments in (["init"], ["add", "."], commit, ["tag", "v1"]):
        assert run_command(["git", *git_arguments], repository).returncode == 0
    write_tiny_study(deployment / "config", {"a": None}, algorithms=["coa"])
    (deployment / "workflow").mkdir()
    (deployment / "workflow/Snakefile").write_text(
        f"""
configfile: "config/config.yaml"

module finpath:
    snakefile: gitfile({str(repository)!r}, path="workflow/Snakefile", tag="v1")
    config: config

use rule * from finpath
"""
    )

    def build_centres():
        process = run_snakemake("--cores", 1, "results/animals/a/coa/coa.csv", cwd=deployment)
        assert process.returncode == 0, process.stdout
        return (deployment / "results/animals/a/coa/coa.csv").read_text()

    assert "500950" not in build_centres()
    detections = deployment / "config/detections.csv"
    original_stat = detections.stat()
    detections.write_bytes(detections.read_bytes().replace(b",A", b",B"))
    os.utime(detections, ns=(original_stat.st_atime_ns, original_stat.st_mtime_ns))
    assert "500950" in build_centres()


def test_cluster_option_submits_jobs_to_the_scheduler(single_map_run, tmp_path):
    install_fake_scheduler(tmp_path, "lsf")
    options = ("--cluster", "lsf", "--", POU, "--seconds-between-status-checks", 1)
    config = single_map_run / "study/config.yaml"
    process = run_finpath("run", config, *options, cwd=tmp_path, PATH=prepend_to_path(tmp_path))
    assert process.returncode == 0, process.stdout
    assert len((tmp_path / "submissions").read_text().splitlines()) == 2
    assert (tmp_path / "results" / POU).read_bytes() == (single_map_run / "results" / POU).read_bytes()


def test_run_succeeds_without_a_writable_home_directory(single_map_run, tmp_path):
    (tmp_path / "home").touch()
    environment = {"HOME": str(tmp_path / "home"), "XDG_CACHE_HOME": ""}
    config = single_map_run / "study/config.yaml"
    process = run_finpath("run", config, "--", "inputs/notes.csv", cwd=tmp_path, **environment)
    assert process.returncode == 0, process.stdout
    assert "Traceback" not in process.stdout


def test_interrupted_run_prints_how_to_resume(single_map_run, tmp_path):
    command = build_command("finpath", "run", single_map_run / "study/config.yaml", "--cores", 1)
    with subprocess.Popen(command, cwd=tmp_path, start_new_session=True, **CAPTURE_OUTPUT) as process:
        while process.poll() is None and not (tmp_path / "results/logs/study.log").exists():
            time.sleep(0.01)
        os.killpg(process.pid, signal.SIGINT)
        output, _ = process.communicate()
    assert process.returncode != 0
    assert "same command" in output
    assert "Traceback" not in output
