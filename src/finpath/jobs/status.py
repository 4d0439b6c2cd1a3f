"""Each job's outcome, and the files that describe a run: status.csv and provenance.json.

A job records its state in files that have the name of its log and another suffix. A successful job leaves none.
"""

import csv
import platform
import re
from collections import Counter
from pathlib import Path
from typing import Any, Literal, NamedTuple, TypedDict
lazy from importlib import metadata

from finpath.config import Config
from finpath.files import escape_formula, write_atomically
from finpath.results.schema import FORMAT_VERSION, LOGS_DIRECTORY, STATUS

RUNNING_SUFFIX = ".running"
"""This state file contains the fraction of the job that is done. It remains if the job is killed."""
FAILED_SUFFIX = ".failed"
"""This state file contains the reason for a failure."""
OUT_OF_MEMORY_SUFFIX = ".out_of_memory"
"""This state file is empty. It marks a failure that a retry with more memory may fix."""
PROGRESS_BAR_VARIABLE = "FINPATH_PROGRESS_BAR"
"""The environment variable that is set while a progress bar is shown. Printing its value erases the bar."""
_MAX_FAILURES_SHOWN = 20

type Outcome = Literal["done", "skipped", "failed"]


class StatusRow(NamedTuple):
    """A row of status.csv.

    Attributes:
        animal: The animal's name, or "" for a job that covers the whole study.
        algorithm: The algorithm, the stage of the workflow, or both.
        status: The job's outcome.
        reason: Why the job was skipped or failed.
    """

    animal: str
    algorithm: str
    status: Outcome
    reason: str = ""


class InputDigest(TypedDict):
    """An input file's path and digest."""

    file: str
    sha256: str


class Provenance(TypedDict):
    """The content of provenance.json."""

    format_version: int
    config: dict[str, Any]
    inputs: list[InputDigest]
    versions: dict[str, str]
    """The versions of Python, finpath and its direct dependencies."""


def read_failure_reason(log: Path) -> str:
    """Return why the job with this `log` failed, or "" if it did not. A job that is still running counts as killed."""
    if log.with_suffix(FAILED_SUFFIX).exists():
        return log.with_suffix(FAILED_SUFFIX).read_text(encoding="utf-8")
    if log.with_suffix(RUNNING_SUFFIX).exists():
        return f"the job was killed, perhaps for exceeding its memory or time limit. See {LOGS_DIRECTORY}/{log.name}"
    return ""


def find_failed_logs(results_directory: Path) -> set[Path]:
    """Return the logs of the jobs that failed or were killed."""
    return {
        state_file.with_suffix(".log")
        for suffix in (FAILED_SUFFIX, RUNNING_SUFFIX)
        for state_file in (results_directory / LOGS_DIRECTORY).glob(f"*{suffix}")
    }


def is_partial_failure(results_directory: Path) -> bool:
    """Return whether some jobs failed, but not the `study` job on which all the others depend."""
    failed_logs = find_failed_logs(results_directory)
    return bool(failed_logs) and results_directory / LOGS_DIRECTORY / "study.log" not in failed_logs


def describe_failures(results_directory: Path) -> str:
    """Describe the failed jobs from their state files, one per line, for a run that wrote no status.csv."""
    logs = sorted(find_failed_logs(results_directory))[:_MAX_FAILURES_SHOWN]
    return "\n".join(f"Failed: {log.stem.replace('.', ' ')}: {read_failure_reason(log)}" for log in logs)


def clear_job_state(log: Path) -> None:
    """Remove the state files of the job with this `log`."""
    for suffix in (OUT_OF_MEMORY_SUFFIX, FAILED_SUFFIX, RUNNING_SUFFIX):
        log.with_suffix(suffix).unlink(missing_ok=True)


def build_provenance(config: Config, input_digests: dict[str, str]) -> Provenance:
    """Build the content of provenance.json from the run's settings and each input file's digest, by path."""
    requirements = (line for line in metadata.requires("finpath") or () if "extra ==" not in line)
    packages = ["finpath", *sorted(re.split(r"[^\w-]", requirement)[0] for requirement in requirements)]
    return Provenance(
        format_version=FORMAT_VERSION,
        config=config.to_dict(),
        inputs=[InputDigest(file=file, sha256=digest) for file, digest in input_digests.items()],
        versions={"python": platform.python_version()} | {name: metadata.version(name) for name in packages},
    )


def write_status(rows: list[StatusRow], path: Path) -> None:
    """Write `rows` to `path` as CSV, in sorted order."""
    with write_atomically(path) as temporary_path, temporary_path.open("w", encoding="utf-8", newline="") as file:
        writer = csv.writer(file, lineterminator="\n")
        writer.writerow(StatusRow._fields)
        writer.writerows(map(escape_formula, row) for row in sorted(rows))


def read_status(results_directory: Path) -> list[StatusRow]:
    """Read the rows of status.csv."""
    with (results_directory / STATUS).open(encoding="utf-8", newline="") as file:
        _header, *rows = csv.reader(file)
    return [StatusRow._make(cell.removeprefix("'") for cell in row) for row in rows]


def describe_outcome(results_directory: Path) -> str:
    """Summarise status.csv: one line for each failure, then the number of jobs with each outcome."""
    rows = read_status(results_directory)
    lines = []
    for row in rows:
        if row.status == "failed":
            job_name = f"{row.animal} {row.algorithm}" if row.animal else row.algorithm
            lines.append(f"Failed: {job_name}: {row.reason}")
    counts = Counter(row.status for row in rows)
    totals = f"{counts['done']} done, {counts['skipped']} skipped, {counts['failed']} failed"
    summary = f"{totals}: see {STATUS} among the results in {results_directory.absolute()}"
    return "\n".join([*lines[:_MAX_FAILURES_SHOWN], summary])
