"""`finpath run`, `paper` and `plan`: running Snakemake inside the results directory."""

import gc
import hashlib
import json
import os
import signal
import sys
from argparse import ArgumentParser, Namespace
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

lazy from snakemake.cli import args_to_api, parse_args
lazy from snakemake_interface_common.exceptions import WorkflowError

from finpath.config import load_config
from finpath.errors import FinpathError
from finpath.files import write_json
from finpath.jobs import output_directory, status
from finpath.jobs.digests import FALLBACK_CACHE_DIRECTORY, find_writable_directory, get_user_cache_directory
from finpath.jobs.launch import PARTIAL_REPORT_VARIABLE, SOURCE_CONFIG_KEY, snakefile
from finpath.jobs.plan import JobKey, read_job_plan
from finpath.jobs.settings import Settings
from finpath.results import schema
lazy from finpath.commands.progress import LogHandler

_OPTIONS_THAT_SET_CORES = ("--profile", "--workflow-profile", "--executor")
_READ_ONLY_ARGUMENTS = ("dryrun", "report", "summary", "detailed_summary", "dag", "rulegraph", "lint", "list_rules")
"""The parsed Snakemake arguments with which no jobs are run."""
_FULL_RUN_TARGETS = {"finpath", schema.STATUS, schema.REPORT}


def run_workflow(config_file: Path, results_directory: Path, cores: int | None, options: Sequence[str] = ()) -> None:
    """Run a study and exit, with status 1 if any job failed. A full run writes a partial report after a failure.

    Args:
        config_file: The study's config.
        results_directory: The directory to write to.
        cores: The maximum number of concurrent jobs, or None for one per core.
        options: Further command-line arguments for Snakemake.
    """
    config = load_config(config_file)
    results_directory = results_directory.absolute()
    output_directory.validate_results_directory(results_directory, config, [config_file])
    settings = config.to_dict() | {SOURCE_CONFIG_KEY: str(config_file.resolve())}

    def get_estimated_seconds() -> dict[JobKey, float]:
        job_plan = read_job_plan(config, results_directory / schema.STUDY_DIRECTORY)
        return {job: cost.seconds for job, cost in job_plan.costs.items()}

    LogHandler.get_estimated_seconds = get_estimated_seconds
    with _prepare_snakemake(snakefile(), settings, results_directory, cores, options) as invocation:
        is_full_run = invocation.is_full_run
        succeeded = invocation.execute()
        if is_full_run and not succeeded:
            succeeded = _run_partial_report(invocation)

    if succeeded and is_full_run and not invocation.is_read_only and (results_directory / schema.STATUS).exists():
        print(f"\n{status.describe_outcome(results_directory)}", file=sys.stderr)
        succeeded = all(row.status != "failed" for row in status.read_status(results_directory))
    elif not succeeded and invocation.has_partial_failure():
        print(f"\n{status.describe_failures(results_directory)}", file=sys.stderr)
    sys.exit(0 if succeeded else 1)


def run_rule_file(
    name: str, settings: Settings, results_directory: Path, cores: int | None, options: Sequence[str] = ()
) -> None:
    """Run one rule file as a workflow and exit, with status 1 if it failed.

    Args:
        name: The stem of a file in workflow/rules: `paper` or `planning`.
        settings: Snakemake's `config`.
        results_directory: The directory to write to.
        cores: The maximum number of concurrent jobs, or None for one per core.
        options: Further command-line arguments for Snakemake.
    """
    output_directory.reject_foreign_files(results_directory, legacy_names=("inputs", "runs"))
    rule_file = snakefile().parent / f"rules/{name}.smk"
    with _prepare_snakemake(rule_file, settings, results_directory.absolute(), cores, options) as invocation:
        sys.exit(0 if invocation.execute() else 1)


class _SnakemakeInvocation:
    """A parsed Snakemake command line, which can be executed more than once in this process."""

    def __init__(self, parser: ArgumentParser, arguments: Namespace, results_directory: Path) -> None:
        self.results_directory = results_directory
        self.is_read_only = any(getattr(arguments, name) for name in _READ_ONLY_ARGUMENTS)
        has_full_target = not arguments.targets or not _FULL_RUN_TARGETS.isdisjoint(arguments.targets)
        self.is_full_run = has_full_target and not arguments.until and not arguments.omit_from
        self._parser = parser
        self._arguments = arguments
        self._was_interrupted = False
        self._has_run_jobs = False

    def execute(self, **argument_overrides: Any) -> bool:
        """Run Snakemake, and return whether it succeeded."""
        working_directory = Path.cwd()
        previous_run_id = output_directory.read_run_id(self.results_directory)
        try:
            succeeded = args_to_api(Namespace(**vars(self._arguments) | argument_overrides), self._parser)
        finally:
            os.chdir(working_directory)
            os.environ.pop(PARTIAL_REPORT_VARIABLE, None)
        if self._was_interrupted:
            raise KeyboardInterrupt
        self._has_run_jobs = output_directory.read_run_id(self.results_directory) != previous_run_id
        return succeeded

    def has_partial_failure(self) -> bool:
        """Return whether the last execution ran jobs, and some job other than `study` has failed."""
        return self._has_run_jobs and status.is_partial_failure(self.results_directory)

    def handle_interrupt(self, *_: Any) -> None:
        """Record SIGINT, because Snakemake catches `KeyboardInterrupt` and then returns as it does after a failure."""
        self._was_interrupted = True
        raise KeyboardInterrupt


def _run_partial_report(invocation: _SnakemakeInvocation) -> bool:
    """Request the target `survivors` until it succeeds or no new job fails, and return whether it succeeded.

    Several passes may be needed, because a job that waited for a failed one runs first in the next pass, and may fail.
    """
    previous_failed_logs: set[Path] = set()
    while invocation.has_partial_failure():
        failed_logs = status.find_failed_logs(invocation.results_directory)
        if failed_logs == previous_failed_logs:
            break
        previous_failed_logs = failed_logs
        if invocation.execute(targets=["survivors"], force=False, forceall=False, forcerun=set()):
            return True
    return False


def _build_command_line(rule_file: Path, cores: int | None, options: Sequence[str]) -> list[str]:
    """Prefix the user's `options` with finpath's own arguments for Snakemake."""
    arguments = []
    if cores or not any(option.startswith(_OPTIONS_THAT_SET_CORES) for option in options):
        arguments += ["--cores", str(cores or "all")]
    # Users who pass Snakemake options get Snakemake's own log. `--cluster` passes only a profile.
    has_only_cluster_profile = len(options) == 2 and options[0] == "--workflow-profile"
    if not options or has_only_cluster_profile:
        arguments += ["--logger", "finpath"]
    arguments += ["--snakefile", str(rule_file), "--scheduler", "greedy", "--rerun-incomplete", "--keep-going"]
    # `output_directory.acquire_lock` replaces Snakemake's lock.
    return [*arguments, "--nolock", *options]


@contextmanager
def _prepare_snakemake(
    rule_file: Path, settings: Settings, results_directory: Path, cores: int | None, options: Sequence[str]
) -> Iterator[_SnakemakeInvocation]:
    """Lock the results directory, write a snapshot of `settings`, and yield the invocation.

    Snakemake's working directory is `results_directory`, so that nothing is written elsewhere and no user-supplied
    path is interpreted as a wildcard pattern.
    """
    try:
        parser, arguments = parse_args(_build_command_line(rule_file, cores, options))
    except WorkflowError as error:
        raise FinpathError(str(error)) from None
    gc.freeze()  # Otherwise every collection would scan the objects that Snakemake's imports created.
    invocation = _SnakemakeInvocation(parser, arguments, results_directory)
    previous_handler = signal.signal(signal.SIGINT, invocation.handle_interrupt)
    if arguments.executor in (None, "local"):
        # The rate limit is for clusters, and it wakes the scheduler once a second for every job ever started.
        arguments.max_jobs_per_timespan = None

    with TemporaryDirectory() as temporary_directory:
        if invocation.is_read_only:
            state_directory = Path(temporary_directory)
        else:
            output_directory.acquire_lock(results_directory)
            state_directory = results_directory
        if not find_writable_directory(get_user_cache_directory()):
            os.environ["XDG_CACHE_HOME"] = str(state_directory / FALLBACK_CACHE_DIRECTORY)
        # Cluster jobs read the config again. A content-addressed snapshot is safe from edits and from other runs.
        settings_digest = hashlib.sha256(json.dumps(settings).encode()).hexdigest()[:16]
        snapshot_file = state_directory / output_directory.METADATA_DIRECTORY / f"{settings_digest}.json"
        write_json(settings, snapshot_file)
        arguments.configfile = [snapshot_file, *(arguments.configfile or ())]
        arguments.directory = results_directory if results_directory.exists() else state_directory
        try:
            yield invocation
        except KeyboardInterrupt:
            raise FinpathError(
                "\nThe run was interrupted. Finished jobs are kept: run the same command again to resume."
            ) from None
        finally:
            signal.signal(signal.SIGINT, previous_handler)
