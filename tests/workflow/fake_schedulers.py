"""Shell scripts that imitate the submit and status commands of cluster schedulers."""

import os
from typing import NamedTuple


class FakeScheduler(NamedTuple):
    submit_command: str
    submit_reply: str
    status_command: str
    finished_status: str


FAKE_SCHEDULERS = {
    "pbs": FakeScheduler("qsub", "echo 7.head", "qstat", "qstat: Unknown Job Id 7.head"),
    "sge": FakeScheduler("qsub", "echo 7", "qstat", "Following jobs do not exist: 7"),
    "lsf": FakeScheduler("bsub", "echo 'Job <7> is submitted to queue <q2>.'", "bjobs", "DONE"),
}


def write_executable(path, body):
    path.write_text(f"#!/bin/sh\n{body}\n")
    path.chmod(0o755)


def prepend_to_path(directory):
    return f"{directory}{os.pathsep}{os.environ['PATH']}"


def install_fake_scheduler(directory, name, runs_jobs=True):
    """Write the scheduler's commands to `directory`.

    The submit command appends its arguments to the file `submissions`, and the status command prints the file `state`.
    """
    scheduler = FAKE_SCHEDULERS[name]
    run_last_argument = 'for script; do :; done; sh "$script" >&2' if runs_jobs else ":"
    submit_body = f'echo "$@" >>"{directory}/submissions"; {run_last_argument}; {scheduler.submit_reply}'
    write_executable(directory / scheduler.submit_command, submit_body)
    write_executable(directory / scheduler.status_command, f"cat '{directory}/state'")
    (directory / "state").write_text(scheduler.finished_status)
