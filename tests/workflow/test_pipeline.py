"""One tiny study, run after each of a series of edits. Each run takes seconds, so the tests share them."""

import json
import os
import shutil
import signal
import subprocess
import time
from hashlib import sha256
from types import SimpleNamespace

import pytest
from workflow.tiny_study import (
    ROOT,
    build_command,
    read_modification_times,
    read_result_files,
    read_status,
    run_finpath,
    run_snakemake,
    snapshot_all_files,
    write_tiny_study,
)

from finpath.files import make_directory_name

UNSAFE_NAME = "../<b>=1+1 {x} 'é\""
ANIMALS = {"a": 30, UNSAFE_NAME: 500, "untagged": None, "oom_killed": 30, "disk_full": 30}
TRACK = "animals/a/acdcpf/"
# Simulates the out-of-memory killer in one animal's track job, and a full disk in another's.
FAULT_INJECTION_HOOK = """
import errno, os, sys
def inject_faults(event, arguments):
    if event == "open" and sys.argv[0].endswith("track.py"):
        if str(arguments[0]).endswith("oom_killed/animal.json"):
            os.kill(os.getpid(), 9)
        if "animals/disk_full/acdcpf/.summary" in str(arguments[0]):
            raise OSError(errno.ENOSPC, "No space left on device")
sys.addaudithook(inject_faults)
"""


@pytest.fixture(scope="module")
def pipeline_runs(tmp_path_factory):
    base_directory = tmp_path_factory.mktemp("pipeline")
    study_directory = base_directory / "my {study} 'of' \"fish\" [1]"
    results_directory = base_directory / "the {results} 'go' \"here\""
    working_directory = base_directory / "cwd"
    working_directory.mkdir()
    arguments = ("run", study_directory / "config.yaml", "--results", results_directory)

    hook_directory = tmp_path_factory.mktemp("hooks")
    (hook_directory / "sitecustomize.py").write_text(FAULT_INJECTION_HOOK)
    python_path = os.pathsep.join(filter(None, [str(hook_directory), os.environ.get("PYTHONPATH")]))
    fault_environment = {"PYTHONPATH": python_path}

    def run_study(**environment):
        process = run_finpath(*arguments, "--cores", 2, cwd=working_directory, **environment)
        return SimpleNamespace(
            returncode=process.returncode,
            stdout=process.stdout,
            status=read_status(results_directory) if (results_directory / "status.csv").exists() else None,
            mtimes=read_modification_times(results_directory),
            files=read_result_files(results_directory),
        )

    runs = SimpleNamespace(study_directory=study_directory, working_directory=working_directory)
    write_tiny_study(study_directory, ANIMALS)
    runs.input_files = sorted(study_directory.iterdir())

    command = build_command("finpath", *arguments, "--cores", 1)
    environment = os.environ | fault_environment
    with subprocess.Popen(command, cwd=working_directory, env=environment, start_new_session=True) as first_process:
        wait_until_exists(results_directory / "logs/space_use.a.acdcpf.log", first_process)
        os.killpg(first_process.pid, signal.SIGSTOP)
        try:
            runs.concurrent = run_finpath(*arguments, cwd=working_directory)
        finally:
            os.killpg(first_process.pid, signal.SIGKILL)
    runs.mtimes_after_kill = read_modification_times(results_directory)
    runs.resumed = run_study(**fault_environment)

    write_tiny_study(study_directory, {"a": 30, UNSAFE_NAME: 31, "new": 30, "disk_full": 30})
    runs.edited = run_study()
    runs.repeated = run_study()

    write_tiny_study(study_directory, {"a": 30}, paths=0)
    runs.reduced = run_study()

    (results_directory / "residency.csv").unlink()
    shutil.rmtree(results_directory / "animals")
    runs.files_before_dry_run = snapshot_all_files(results_directory)
    runs.dry_run = run_finpath(*arguments, "--", "--dry-run", cwd=working_directory)
    runs.files_after_dry_run = snapshot_all_files(results_directory)
    runs.restored = run_study()

    with (study_directory / "detections.csv").open("a") as file:
        file.write("a,one day,A\n")
    (study_directory / "depths.csv").unlink()
    runs.invalid_input = [run_study(), run_study()]
    runs.invalid_input_single_target = run_finpath(*arguments, "--", TRACK + "pou.tif", cwd=working_directory)
    return runs


def wait_until_exists(path, process):
    while not path.exists():
        assert process.poll() is None, f"the run ended before it created {path}"
        time.sleep(0.01)


def select_track_files(values_by_path):
    return {path: value for path, value in values_by_path.items() if path.startswith(TRACK)}


def test_lock_rejects_a_concurrent_run(pipeline_runs):
    assert pipeline_runs.concurrent.returncode == 1
    assert "Another run is writing" in pipeline_runs.concurrent.stdout
    assert "Traceback" not in pipeline_runs.concurrent.stdout


def test_killed_run_resumes_without_repeating_finished_jobs(pipeline_runs):
    assert "status.csv" not in pipeline_runs.mtimes_after_kill
    assert pipeline_runs.resumed.mtimes[TRACK + "pou.tif"] == pipeline_runs.mtimes_after_kill[TRACK + "pou.tif"]
    assert TRACK + "ud.tif" in pipeline_runs.resumed.files


def test_failed_job_fails_the_run_without_stopping_other_jobs(pipeline_runs):
    run = pipeline_runs.resumed
    assert run.returncode == 1
    assert "Traceback" not in run.stdout
    assert run.status["a", "acdcpf"] == ("done", "")
    assert run.status["untagged", "acdcpf"] == ("skipped", "no depths")

    outcome, reason = run.status["oom_killed", "acdcpf"]
    assert outcome == "failed"
    assert "was killed" in reason

    outcome, reason = run.status[UNSAFE_NAME, "acdcpf"]
    assert outcome == "failed"
    assert "12:20" in reason
    assert reason in run.stdout
    assert not any(path.startswith(f"animals/{make_directory_name(UNSAFE_NAME)}/acdcpf") for path in run.files)


def test_job_that_failed_on_a_full_disk_is_retried_by_the_next_run(pipeline_runs):
    outcome, reason = pipeline_runs.resumed.status["disk_full", "acdcpf"]
    assert outcome == "failed"
    assert "Free some disk space" in reason
    assert not any(path.startswith("animals/disk_full/acdcpf") for path in pipeline_runs.resumed.files)
    assert "animals/disk_full/acdcpf/pou.tif" in pipeline_runs.edited.files


def test_run_recreates_deleted_results(pipeline_runs):
    assert pipeline_runs.restored.returncode == 0, pipeline_runs.restored.stdout
    assert pipeline_runs.restored.files == pipeline_runs.reduced.files


def test_dry_run_changes_no_file(pipeline_runs):
    assert pipeline_runs.dry_run.returncode == 0
    assert "rule track" in pipeline_runs.dry_run.stdout
    assert pipeline_runs.files_after_dry_run == pipeline_runs.files_before_dry_run


def test_failed_jobs_are_reported_and_leave_no_placeholder_files(pipeline_runs):
    assert [path for path, content in pipeline_runs.resumed.files.items() if not content] == []
    assert b"oom_killed" in pipeline_runs.resumed.files["report.html"]


def test_run_writes_nothing_outside_the_results_directory(pipeline_runs):
    assert list(pipeline_runs.working_directory.iterdir()) == []
    assert set(pipeline_runs.study_directory.iterdir()) <= set(pipeline_runs.input_files)
    assert len(list(pipeline_runs.working_directory.parent.iterdir())) == 3


def test_editing_and_adding_animals_reruns_only_their_tracks(pipeline_runs):
    run = pipeline_runs.edited
    assert run.returncode == 0, run.stdout
    assert select_track_files(run.mtimes) == select_track_files(pipeline_runs.resumed.mtimes)
    track_status = {animal: row for (animal, algorithm), row in run.status.items() if algorithm == "acdcpf"}
    assert track_status == dict.fromkeys(("a", UNSAFE_NAME, "new", "disk_full"), ("done", ""))
    assert f"animals/{make_directory_name(UNSAFE_NAME)}/acdcpf/pou.tif" in run.files


def test_repeated_run_changes_nothing(pipeline_runs):
    run = pipeline_runs.repeated
    assert run.returncode == 0
    assert "Nothing to be done" in run.stdout
    assert {path for path, mtime in run.mtimes.items() if pipeline_runs.edited.mtimes.get(path) != mtime} == set()


def test_run_removes_outputs_that_config_no_longer_requests(pipeline_runs):
    run = pipeline_runs.reduced
    assert run.returncode == 0, run.stdout
    assert TRACK + "paths.parquet" in pipeline_runs.repeated.files
    assert TRACK + "paths.parquet" not in run.files
    assert [path for path in run.files if "/disk_full" in path or "/new" in path] == []


def test_sensor_summary_has_heights_only_while_there_are_paths(pipeline_runs):
    assert b"a,height_above_seabed,all" in pipeline_runs.edited.files["sensors/summary.csv"]
    assert b"a,depth,all" in pipeline_runs.reduced.files["sensors/summary.csv"]
    assert b"height_above_seabed" not in pipeline_runs.reduced.files["sensors/summary.csv"]


def test_invalid_input_is_reported_on_every_run_and_preserves_results(pipeline_runs):
    expected_files = {path: data for path, data in pipeline_runs.restored.files.items() if path != "study/plan.json"}
    for run in pipeline_runs.invalid_input:
        assert run.returncode == 1
        assert "Traceback" not in run.stdout
        assert "one day" in run.stdout
        assert "depths.csv" in run.stdout
        assert run.files == expected_files
    assert pipeline_runs.invalid_input_single_target.returncode == 1
    assert "one day" in pipeline_runs.invalid_input_single_target.stdout


def test_provenance_records_settings_inputs_and_versions(pipeline_runs):
    provenance = json.loads(pipeline_runs.reduced.files["provenance.json"])
    bathymetry = pipeline_runs.study_directory / "seabed.tif"
    assert {"file": str(bathymetry), "sha256": sha256(bathymetry.read_bytes()).hexdigest()} in provenance["inputs"]
    assert (provenance["config"]["paths"], provenance["config"]["max_gap"]) == (0, "7d")
    assert {"finpath", "numpy", "snakemake"} <= set(provenance["versions"])
    assert provenance["format_version"] == 1
    assert pipeline_runs.reduced.files["inputs/dropped.csv"].startswith(b"file,line,reason")


def test_module_on_one_core_produces_identical_results(pipeline_runs, tmp_path):
    write_tiny_study(tmp_path / "data", {"a": 30})
    (tmp_path / "data/depths.csv").rename(tmp_path / "raw.csv")
    (tmp_path / "Snakefile").write_text(
        """
import yaml
from finpath.jobs.launch import snakefile

settings = yaml.safe_load(open("data/config.yaml"))
settings["inputs"] = {kind: f"data/{name}" for kind, name in settings["inputs"].items()}

module finpath:
    snakefile: str(snakefile())
    config: settings
    pathvars:
        results="tracking",

use rule * from finpath as finpath_*

rule prepare:
    input: "raw.csv"
    output: "data/depths.csv"
    shell: "cp {input} {output}"

rule all:
    default_target: True
    input: rules.finpath_finpath.input
"""
    )
    process = run_snakemake("--cores", 1, cwd=tmp_path)
    assert process.returncode == 0, process.stdout
    expected_files = select_track_files(pipeline_runs.edited.files)
    assert expected_files
    assert select_track_files(read_result_files(tmp_path / "tracking")) == expected_files


def test_survivors_target_writes_a_partial_report_after_snakemake_fails(tmp_path):
    config = write_tiny_study(tmp_path / "study", {"a": 30, "lost": 500}, algorithms=["dcpf"], figures={"formats": []})
    options = ("--cores", 1, "--configfile", config, "--directory", tmp_path, "--keep-going")
    process = run_snakemake(*options, cwd=ROOT)
    assert process.returncode == 1
    assert "the target `survivors`" in process.stdout
    assert (tmp_path / "results/animals/a/dcpf/ud.tif").exists()
    assert not (tmp_path / "results/status.csv").exists()

    process = run_snakemake("survivors", *options, cwd=ROOT)
    assert process.returncode == 0, process.stdout
    assert [outcome for outcome, _ in read_status(tmp_path / "results").values()] == ["done", "failed"]
    assert (tmp_path / "results/report.html").exists()


def test_checkout_plans_the_demo_and_passes_snakemake_lint(tmp_path):
    dry_run = run_snakemake("--dry-run", "--directory", tmp_path, cwd=ROOT)
    assert dry_run.returncode == 0, dry_run.stdout
    assert "rule demo" in dry_run.stdout, dry_run.stdout
    lint = run_snakemake("--lint", "--directory", tmp_path, cwd=ROOT)
    assert lint.returncode == 0, lint.stdout


def test_user_config_inherits_nothing_from_the_demo_config(tmp_path):
    (tmp_path / "other.yaml").write_text("inputs: {depths: d.csv}\nmovement: {resting_below: 1}\n")
    process = run_snakemake("--dry-run", "--directory", tmp_path, "--configfile", tmp_path / "other.yaml", cwd=ROOT)
    assert process.returncode == 1
    assert "Traceback" not in process.stdout
    assert "other.yaml, line 2: movement.mobility is missing" in process.stdout
