"""The submit and status commands of the PBS, Grid Engine and LSF profiles, against fake schedulers."""

import pytest
import yaml
from workflow.fake_schedulers import install_fake_scheduler, prepend_to_path, write_executable
from workflow.tiny_study import ROOT, run_command


def run_profile_command(directory, scheduler, action, argument, threads=1, mem_mb=3001):
    """Run a profile's `submit` or `status` command with the fake scheduler in `directory`, and return its output."""
    profile = yaml.safe_load((ROOT / "workflow/profiles" / scheduler / "config.yaml").read_text())
    command = profile[f"cluster-generic-{action}-cmd"].replace("{resources.", "{")
    if action == "submit":
        command = command.format(threads=threads, runtime=16, mem_mb=mem_mb)
    process = run_command(["sh", "-c", f"{command} '{argument}'"], directory, PATH=prepend_to_path(directory))
    return process.stdout.strip()


@pytest.mark.parametrize(
    ("scheduler", "expected_request"),
    [
        ("pbs", "select=1:ncpus=1:mem=3001mb"),
        ("sge", "-pe smp 1 -l h_rt=0:16:0,mem_free=3001M"),
        ("lsf", "-M 3001MB -R span[hosts=1] rusage[mem=3001MB]"),
    ],
)
def test_profile_submits_a_job_and_polls_its_status(scheduler, expected_request, tmp_path):
    install_fake_scheduler(tmp_path, scheduler, runs_jobs=False)
    assert run_profile_command(tmp_path, scheduler, "submit", "job.sh").partition(".")[0] == "7"
    assert expected_request in (tmp_path / "submissions").read_text()
    assert run_profile_command(tmp_path, scheduler, "status", 7) == "success"
    for state in ("job_state = R", "RUN", "cannot connect to server"):
        (tmp_path / "state").write_text(state)
        assert run_profile_command(tmp_path, scheduler, "status", 7) == "running"


@pytest.mark.parametrize(("threads", "mem_mb", "slot_count", "mb_per_slot"), [(4, 2000, 4, 500), (2, 9000, 3, 3000)])
def test_grid_engine_profile_requests_enough_slots_for_the_memory(threads, mem_mb, slot_count, mb_per_slot, tmp_path):
    install_fake_scheduler(tmp_path, "sge", runs_jobs=False)
    run_profile_command(tmp_path, "sge", "submit", "job.sh", threads, mem_mb)
    assert f"-pe smp {slot_count} -l h_rt=0:16:0,mem_free={mb_per_slot}M" in (tmp_path / "submissions").read_text()


@pytest.mark.parametrize(("scheduler", "state"), [("sge", "error reason    1: can't chdir"), ("lsf", "EXIT")])
def test_job_in_error_state_is_reported_as_failed(scheduler, state, tmp_path):
    install_fake_scheduler(tmp_path, scheduler)
    (tmp_path / "state").write_text(state)
    write_executable(tmp_path / "qdel", f'echo "$@" >"{tmp_path}/deleted"')
    assert run_profile_command(tmp_path, scheduler, "status", 7) == "failed"
    assert (tmp_path / "deleted").exists() == (scheduler == "sge")
