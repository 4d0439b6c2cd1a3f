"""The progress bar that `finpath run` shows instead of Snakemake's log of each job."""

import logging
import os
import sys
import threading
import time
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path
from statistics import fmean
from typing import Any, ClassVar, NamedTuple

from snakemake_interface_logger_plugins.base import LogHandlerBase
from snakemake_interface_logger_plugins.common import LogEvent
lazy from tqdm import tqdm

from finpath.jobs.status import PROGRESS_BAR_VARIABLE, RUNNING_SUFFIX, read_failure_reason
lazy from finpath.jobs.plan import JobKey

_ERASE_LINE = "\r\x1b[K"
_TERMINAL_INTERVAL_SECONDS = 1
_LOG_INTERVAL_SECONDS = 20
_BAR_FORMAT = "{percentage:3.0f}%|{bar}| {elapsed} so far"
_REMAINING_TIME_FORMAT = ", about {remaining} left"
_UNPLANNED_JOB_SECONDS = 1.0


class _RunningJob(NamedTuple):
    key: JobKey
    estimated_seconds: float
    log: Path


class ProgressBar:
    """The progress of a run, with each job weighted by its estimated time.

    Attributes:
        remaining_job_count: Snakemake's count of unfinished jobs, or None before it reports one. It excludes jobs
            that are up to date, and jobs that wait for a checkpoint.
    """

    def __init__(self, estimated_seconds: dict[JobKey, float]) -> None:
        self.remaining_job_count: int | None = None
        self._pending_seconds = dict(estimated_seconds)
        self._running_jobs: dict[int, _RunningJob] = {}
        self._finished_seconds = 0.0
        self._start_time = time.monotonic()

    def start_job(self, job_id: int, key: JobKey, log: Path) -> None:
        """Record that the job with Snakemake's `job_id` has started."""
        self._running_jobs[job_id] = _RunningJob(key, self._pending_seconds.pop(key, _UNPLANNED_JOB_SECONDS), log)

    def finish_job(self, job_id: int) -> None:
        """Record that a job has succeeded or failed. An unknown `job_id` is ignored."""
        if job := self._running_jobs.pop(job_id, None):
            self._finished_seconds += job.estimated_seconds

    def format_line(self) -> str:
        """Format the bar, with the elapsed time and, once 1% is done, the remaining time."""
        # These are copies, because another thread starts and finishes jobs.
        running_jobs = list(self._running_jobs.values())
        pending_seconds = list(self._pending_seconds.values())
        # While the `fit` checkpoint runs, Snakemake's count omits the jobs that depend on it.
        if self.remaining_job_count is not None and all(job.key.rule != "fit" for job in running_jobs):
            pending_count = max(self.remaining_job_count - len(running_jobs), 0)
            total_pending_seconds = pending_count * fmean(pending_seconds or [_UNPLANNED_JOB_SECONDS])
        else:
            total_pending_seconds = sum(pending_seconds)

        done_seconds = self._finished_seconds
        total_seconds = self._finished_seconds + total_pending_seconds
        for job in running_jobs:
            done_seconds += job.estimated_seconds * _read_fraction_done(job)
            total_seconds += job.estimated_seconds
        bar_format = _BAR_FORMAT
        if done_seconds > total_seconds / 100:
            bar_format += _REMAINING_TIME_FORMAT
        elapsed_seconds = time.monotonic() - self._start_time
        return tqdm.format_meter(done_seconds, total_seconds or 1, elapsed_seconds, ncols=72, bar_format=bar_format)


def _read_fraction_done(job: _RunningJob) -> float:
    """Return the fraction that the job has reported, or else an estimate below 1 from its elapsed time."""
    state_file = job.log.with_suffix(RUNNING_SUFFIX)
    with suppress(OSError, ValueError):
        if reported_fraction := state_file.read_text():
            return float(reported_fraction)
        elapsed_seconds = max(time.time() - state_file.stat().st_mtime, 0)
        return elapsed_seconds / (elapsed_seconds + job.estimated_seconds / 2)
    return 0.0


class LogHandler(LogHandlerBase):
    """A Snakemake log handler that draws a `ProgressBar`.

    Jobs print their own errors, so Snakemake's warnings and errors are shown only if no job recorded a failure.
    """

    writes_to_stream = True
    writes_to_file = False
    has_filter = True
    has_formatter = False
    needs_rulegraph = False
    get_estimated_seconds: ClassVar[Callable[[], dict[JobKey, float]]] = dict
    """Returns each job's estimated time. The command sets this, and it is called once the study is built."""

    def __post_init__(self) -> None:
        self._progress_bar: ProgressBar | None = None
        self._error_messages: list[str] = []
        self._logs_by_job_id: dict[int, Path] = {}
        self._has_failure_reason = False
        self._closed_event = threading.Event()
        self._is_terminal = sys.stderr.isatty()
        os.environ[PROGRESS_BAR_VARIABLE] = _ERASE_LINE if self._is_terminal else ""
        threading.Thread(target=self._draw_until_closed, daemon=True).start()

    def emit(self, record: logging.LogRecord) -> None:
        """Update the progress bar from one of Snakemake's events, or store a warning or error."""
        fields = vars(record)
        event = fields.get("event")
        if event == LogEvent.JOB_INFO:
            self._handle_job_start(fields)
        elif event == LogEvent.GROUP_ERROR:
            self._handle_failure([job_info["jobid"] for job_info in fields["job_error_info"]])
        elif event == LogEvent.JOB_ERROR and not fields["indent"]:
            self._handle_failure([fields["jobid"]])
        elif event == LogEvent.JOB_FINISHED and self._progress_bar:
            self._progress_bar.finish_job(fields["job_id"])
        elif event == LogEvent.PROGRESS and self._progress_bar:
            self._progress_bar.remaining_job_count = fields["total"] - fields["done"]
        elif record.levelno >= logging.WARNING:
            self._error_messages.append(self.format(record))

    def close(self) -> None:
        """Erase the progress bar, and print any messages that no job's failure accounts for."""
        if not self._closed_event.is_set():
            self._closed_event.set()
            messages = [] if self._has_failure_reason else self._error_messages
            if not self._logs_by_job_id and not messages:
                messages = ["Nothing to be done."]
            erase_progress_bar = os.environ.pop(PROGRESS_BAR_VARIABLE, "")
            print(erase_progress_bar + "".join(f"{message}\n" for message in messages), end="", file=sys.stderr)
        super().close()

    def _handle_job_start(self, fields: dict[str, Any]) -> None:
        log = Path(*fields["log"][:1]).absolute()
        self._logs_by_job_id[fields["jobid"]] = log
        rule_name = fields["rule_name"]
        if not fields["log"] or rule_name == "study":
            return
        if self._progress_bar is None:
            self._progress_bar = ProgressBar(LogHandler.get_estimated_seconds())
        key = JobKey(
            rule="acdc" if rule_name in ("ac", "dc") else rule_name,
            animal=fields["wildcards"].get("animal", ""),
            algorithm=fields["wildcards"].get("algorithm", ""),
        )
        self._progress_bar.start_job(fields["jobid"], key, log)

    def _handle_failure(self, job_ids: list[int]) -> None:
        """Handle the failure of one job, or of all the jobs that shared an allocation.

        If any of them recorded a reason, the others did not cause the failure. Otherwise all are marked as killed.
        """
        logs = [self._logs_by_job_id[job_id] for job_id in job_ids]
        if any(map(read_failure_reason, logs)):
            self._has_failure_reason = True
        else:
            for log in logs:
                log.with_suffix(RUNNING_SUFFIX).touch()
        if self._progress_bar:
            for job_id in job_ids:
                self._progress_bar.finish_job(job_id)

    def _draw_until_closed(self) -> None:
        """Redraw the bar in place in a terminal, or else print it periodically on a new line."""
        interval_seconds = _TERMINAL_INTERVAL_SECONDS if self._is_terminal else _LOG_INTERVAL_SECONDS
        while not self._closed_event.wait(interval_seconds):
            if self._progress_bar:
                line = self._progress_bar.format_line()
                print(_ERASE_LINE + line if self._is_terminal else f"{line}\n", end="", file=sys.stderr, flush=True)
