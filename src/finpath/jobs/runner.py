"""The wrapper around every script, which provides its settings, redirects its output and records any failure."""

import errno
import faulthandler
import gc
import os
import sys
import time
import traceback
from collections.abc import Callable, Iterable
from contextlib import suppress
from functools import cached_property
from pathlib import Path
from typing import Any

lazy from threadpoolctl import threadpool_limits

from finpath.config import Config, Model, parse_config
from finpath.errors import FinpathError
from finpath.files import read_json, write_json
from finpath.jobs.output_directory import MARKER_FILE, read_run_id, remove_stale_outputs
from finpath.jobs.status import (
    FAILED_SUFFIX,
    OUT_OF_MEMORY_SUFFIX,
    PROGRESS_BAR_VARIABLE,
    RUNNING_SUFFIX,
    StatusRow,
    clear_job_state,
)
from finpath.results import schema

_BLAS_THREAD_VARIABLES = ("OMP_NUM_THREADS", "OPENBLAS_NUM_THREADS", "MKL_NUM_THREADS", "VECLIB_MAXIMUM_THREADS")
_PROGRESS_INTERVAL_SECONDS = 10
_PROGRESS_BAR_INTERVAL_SECONDS = 1


class Job:
    """The inputs, outputs and settings of the running job.

    Attributes:
        input: Snakemake's `input`. `output`, `wildcards`, `params` and `threads` are Snakemake's too.
        log: The job's log file, which is directly under `logs/` in the results directory.
        results_directory: The results directory.
        study_directory: The directory of the stored study.
        animal_name: The animal's name, or "" if the job has none. `wildcards.animal` is the animal's slug.
        title: The job's name in messages.
    """

    def __init__(self, snakemake: Any) -> None:
        self.input = snakemake.input
        self.output = snakemake.output
        self.wildcards = snakemake.wildcards
        self.params = snakemake.params
        self.threads = snakemake.threads
        self.log = Path(snakemake.log[0])
        self.results_directory = self.log.parents[1]
        self.study_directory = self.results_directory / schema.STUDY_DIRECTORY
        self.animal_name: str = self.params.get("animal", "")
        self.title = self.log.stem.replace(".", " ")
        # A duplicate of stderr, made before `run_job` redirects stderr to the log.
        self._terminal = os.fdopen(os.dup(2), "w", buffering=1, errors="backslashreplace")
        self._run_id = read_run_id(self.results_directory)
        self._last_progress_time = time.monotonic()

    @cached_property
    def config(self) -> Config:
        """The settings in `params.settings`, with defaults for the rest, and with `input.model` applied if given."""
        config = parse_config(self.params.settings, Path())
        if model_files := self.input.get("model"):
            fitted_model = Model.model_validate(read_json(Path(model_files[0])))
            return config.model_copy(update=dict(fitted_model))
        return config

    @property
    def relative_inputs(self) -> set[str]:
        """The input paths, relative to the results directory. Any other file there may be stale."""
        return {Path(os.path.relpath(path, self.results_directory)).as_posix() for path in self.input}

    def log_info(self, message: str) -> None:
        """Write `message` to both the terminal and the log. Anything else that the job prints goes only to the log."""
        erase_progress_bar = os.environ.get(PROGRESS_BAR_VARIABLE, "")
        for stream, text in ((self._terminal, erase_progress_bar + message), (sys.stderr, message)):
            with suppress(OSError):
                print(text, file=stream, flush=True)

    def report_progress(self, fraction_done: float) -> None:
        """Pass `fraction_done` to the progress bar of `finpath run`, or log it periodically if there is no bar.

        Exits if another run has started in the results directory, which means that this job's run was killed.
        """
        has_progress_bar = PROGRESS_BAR_VARIABLE in os.environ
        interval_seconds = _PROGRESS_BAR_INTERVAL_SECONDS if has_progress_bar else _PROGRESS_INTERVAL_SECONDS
        if time.monotonic() - self._last_progress_time < interval_seconds:
            return
        self._last_progress_time = time.monotonic()
        if read_run_id(self.results_directory) != self._run_id:
            sys.exit(
                "Exiting: the run that started this job has ended, and another run is using its results directory."
            )
        self.log.with_suffix(RUNNING_SUFFIX).write_text(str(fraction_done))
        if not has_progress_bar:
            self.log_info(f"{self.title}: {fraction_done:.0%}")

    def write_status_rows(self, rows: Iterable[StatusRow]) -> None:
        """Write `rows` to `output.rows`, from which the `status` rule copies them to status.csv."""
        write_json(list(rows), Path(self.output.rows))


def run_job(snakemake: Any, job_function: Callable[[Job], None], *, replaces_results: bool = True) -> None:
    """Run a script's main function. If it raises, write the reason beside the log and exit with status 1.

    Args:
        snakemake: The object that Snakemake defines in a script.
        job_function: Reads the job's inputs and writes its outputs.
        replaces_results: Whether to call `mark_unfinished` first.
    """
    # The objects that imports created never become garbage. Scanning them, now and at exit, would take a tenth of a
    # short job's time.
    gc.freeze()
    gc.enable()
    job = Job(snakemake)
    failure_file = job.log.with_suffix(FAILED_SUFFIX)
    out_of_memory_file = job.log.with_suffix(OUT_OF_MEMORY_SUFFIX)
    is_retry = snakemake.resources.get("attempt", 1) > 1
    if is_retry and failure_file.exists() and not out_of_memory_file.exists():
        sys.exit(1)  # A retry only adds memory and time, which would not help.
    try:
        (job.results_directory / MARKER_FILE).open("a").close()
        _redirect_output(job.log)
        clear_job_state(job.log)
        job.log.with_suffix(RUNNING_SUFFIX).touch()
        _limit_blas_threads(job.threads)
        if replaces_results:
            mark_unfinished(job.results_directory)
        job_function(job)
        _ensure_outputs_exist(job)
    except KeyboardInterrupt:
        sys.exit(130)
    except Exception as error:
        if not isinstance(error, FinpathError):
            with suppress(OSError):
                traceback.print_exception(error)
        reason = _describe_error(error, job.log)
        job.log_info(f"{job.title} failed: {reason}")
        failure_file.write_text(reason, encoding="utf-8")
        if isinstance(error, MemoryError):
            out_of_memory_file.touch()
        sys.exit(1)
    clear_job_state(job.log)
    gc.freeze()


def mark_unfinished(results_directory: Path) -> None:
    """Remove the files that mark a finished run, so that partly replaced results are not mistaken for one."""
    remove_stale_outputs(results_directory, (schema.STATUS, schema.PROVENANCE, schema.REPORT))


def _ensure_outputs_exist(job: Job) -> None:
    """Create the output directories for which the job had no data, and raise if an output file is missing."""
    for path in map(Path, job.output):
        if path.exists():
            continue
        if path.suffix:
            raise FinpathError(f"the job did not write its output {path.relative_to(job.results_directory)}")
        path.mkdir()


def _describe_error(error: Exception, log: Path) -> str:
    """Return the failure reason that status.csv shows for `error`."""
    if isinstance(error, FinpathError):
        return str(error)
    if isinstance(error, MemoryError):
        return "out of memory. Use a machine with more memory, a lower --cores, or a larger grid.cell_size"
    if isinstance(error, OSError) and error.errno in (errno.ENOSPC, errno.EDQUOT, errno.EFBIG):
        return f"could not write its results ({os.strerror(error.errno)}). Free some disk space and run again"
    return f"crashed with {type(error).__name__}: {error}. See {schema.LOGS_DIRECTORY}/{log.name}"


def _redirect_output(log: Path) -> None:
    """Redirect the stdout and stderr file descriptors, so that `log` captures compiled libraries and crashes too."""
    with log.open("w") as file:
        os.dup2(file.fileno(), 1)
        os.dup2(file.fileno(), 2)
    faulthandler.enable()


def _limit_blas_threads(job_thread_count: int) -> None:
    """Limit BLAS to one thread.

    Snakemake gives BLAS all the job's threads, and the rounding of a threaded sum depends on the thread count.
    """
    if job_thread_count > 1:
        os.environ.update(dict.fromkeys(_BLAS_THREAD_VARIABLES, "1"))
        threadpool_limits(1)
