"""Which failures `run_job` retries when Snakemake submits a job again with more memory and time."""

import sys

import pytest
from workflow.tiny_study import run_command

SCRIPT = """
import sys
from types import SimpleNamespace
from finpath.jobs.runner import run_job

def run_attempt(job):
    if attempt == 1:
        raise {exception}

attempt = int(sys.argv[1])
snakemake = SimpleNamespace(
    input=[], output=[], wildcards=None, params=dict(), threads=1, log=["logs/job.log"], resources=dict(attempt=attempt)
)
run_job(snakemake, run_attempt)
"""


@pytest.mark.parametrize(("exception", "is_retried"), [("MemoryError", True), ("ValueError", False)])
def test_only_a_job_that_ran_out_of_memory_is_retried(exception, is_retried, tmp_path):
    (tmp_path / "logs").mkdir()
    command = [sys.executable, "-c", SCRIPT.format(exception=exception)]
    assert run_command([*command, "1"], tmp_path).returncode == 1
    assert (tmp_path / "logs/job.failed").exists()
    assert run_command([*command, "2"], tmp_path).returncode == (0 if is_retried else 1)
    has_only_log = [path.name for path in (tmp_path / "logs").iterdir()] == ["job.log"]
    assert has_only_log == is_retried
