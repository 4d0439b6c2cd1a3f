"""Input functions and other helpers. Those that need the list of animals wait for the `study` checkpoint."""

import os
import sys
from collections import namedtuple
from functools import cache
from pathlib import Path

from snakemake.exceptions import IncompleteCheckpointException

from finpath.files import compute_file_digest, compute_input_digests, read_json
from finpath.jobs import inputs, output_directory, settings, status
from finpath.jobs.cost import Cost
from finpath.jobs.digests import compute_code_digest
from finpath.jobs.launch import PARTIAL_REPORT_VARIABLE, get_resources
from finpath.jobs.plan import PLAN_FILE, PLANNED_RULES, TRACK_RULES, JobKey, read_job_plan, read_stored_plan
from finpath.study import index

# A container job that is estimated to take this long gets `CONTAINER_THREADS` threads.
MIN_THREADED_SECONDS = 10
CONTAINER_THREADS = 4
# On a cluster, tracks that are estimated to take less than this share an allocation.
MAX_GROUPED_SECONDS = 120


def get_results_directory():
    """Return the results directory, with Snakemake's `pathvars` resolved."""
    return Path(rules.study.output[0]).parents[1]


def get_study_directory():
    """Return the directory of the stored study."""
    return get_results_directory() / schema.STUDY_DIRECTORY


@cache
def get_study_identity():
    """Return the study's identity, or exit if a run would destroy files in the results directory."""
    with exit_on_error():
        return output_directory.validate_results_directory(get_results_directory(), CONFIG, CONFIG_FILES)


def get_user_inputs(wildcards):
    """Return the user's input files, so that other rules can produce them.

    `finpath run` declares none, so that the `study` job reports a missing file together with any other errors.
    """
    get_study_identity()  # Validate the results directory before any job runs.
    return [] if IS_FINPATH_RUN else inputs.list_literal_input_paths(CONFIG)


def get_rebuild_trigger(wildcards):
    """Return an input that forces the `study` job to run, unless Snakemake's metadata matches the results.

    Snakemake treats an output without metadata as up to date, even if the last build failed. Its log directory is
    newer than every output, so as an input it forces a rerun unless it is marked `ancient`.
    """
    log_directory = Path(".snakemake/log" if Path(".snakemake/log").exists() else ".snakemake")
    trigger = str(log_directory if IS_FINPATH_RUN else log_directory.absolute())
    if output_directory.has_matching_metadata(get_results_directory()) and Path(rules.study.output[0]).exists():
        return ancient(trigger)
    return trigger


# The stored study

# A `JobPlan`, a `StoredPlan`, and the result of `JobPlan.find_failed_or_blocked`.
StudyState = namedtuple("StudyState", ["job_plan", "stored_plan", "failed_or_blocked"])


def get_study_state():
    """Wait for the `study` checkpoint, and return its `StudyState`."""
    return _read_study_state(os.stat(checkpoints.study.get().output[0]).st_mtime_ns)


@cache
def _read_study_state(modification_time_ns):
    """Read the `StudyState` once for each `modification_time_ns`, which serves only as the cache key."""
    job_plan = read_job_plan(CONFIG, get_study_directory())
    failed_or_blocked = {}
    if PARTIAL_REPORT_VARIABLE in os.environ:
        # Read failures only once, because a running job has the same state files as a killed job.
        failed_or_blocked = job_plan.find_failed_or_blocked(
            lambda job: status.read_failure_reason(Path(*get_job_paths(job, "log")))
        )
    return StudyState(job_plan, read_stored_plan(get_study_directory()), failed_or_blocked)


def get_job_plan():
    """Wait for the `study` checkpoint, and return the `JobPlan`."""
    return get_study_state().job_plan


def get_animal_entry(wildcards):
    """Return the index entry of the job's animal, or exit if the study has no such animal."""
    animals = get_job_plan().animals
    if wildcards.animal not in animals:
        sys.exit(f"No animal has the directory name {wildcards.animal}. The study has {', '.join(list(animals)[:20])}.")
    return animals[wildcards.animal]


def get_animal_name(wildcards):
    """Return the name of the job's animal. `wildcards.animal` is its slug."""
    return get_animal_entry(wildcards).name


def get_study_files(*names):
    """Return an input function for those of the files called `names` that the stored study has."""

    def get_paths(wildcards):
        get_study_state()  # Wait for the checkpoint.
        study_directory = get_study_directory()
        return [study_directory / name for name in names if (study_directory / name).exists()]

    return get_paths


def get_animal_files(*names):
    """Return an input function for the stored files called `names` of the job's animal, or else of all animals."""

    def get_paths(wildcards):
        slugs = [get_animal_entry(wildcards).folder] if wildcards.get("animal") else get_job_plan().animals
        return get_study_files(*(f"{index.ANIMALS}/{slug}/{name}" for slug in slugs for name in names))(wildcards)

    return get_paths


SITE_FILES = get_study_files(*index.SITE_FILES)
ANIMAL_FILES = get_animal_files(*index.ANIMAL_FILES)


# Other jobs


def get_job_paths(job, directive="output"):
    """Return the paths of a rule's `output` or `log` directive, with the wildcards of the `JobKey` `job` filled in."""
    patterns = getattr(getattr(rules, job.rule), directive)
    return [str(pattern).format(**job._asdict()) for pattern in patterns]


def get_requested_jobs(rule_name, wildcards):
    """Return the planned jobs of a rule that match any `animal` and `algorithm` in `wildcards`, and can succeed."""
    state = get_study_state()
    jobs = [
        job
        for job in state.job_plan.get_jobs(rule_name, wildcards.get("animal", ""))
        if job not in state.failed_or_blocked and wildcards.get("algorithm") in (None, job.algorithm)
    ]
    upstream_rules = {dependency.rule for job in jobs for dependency in state.job_plan.dependencies[job]}
    if "fit" in upstream_rules:
        checkpoints.fit.get()
    if "behaviour_clusters" in upstream_rules:
        rows = read_json(Path(checkpoints.behaviour_clusters.get().output.rows))
        if not any(status.StatusRow(*row).status == "done" for row in rows):
            return []
    return jobs


def get_rule_outputs(*rule_names):
    """Return an input function for the outputs of the requested jobs of the named rules."""

    def get_paths(wildcards):
        jobs = [job for rule_name in rule_names for job in get_requested_jobs(rule_name, wildcards)]
        return [path for job in jobs for path in get_job_paths(job)]

    return get_paths


# One input function for each rule, so that none waits for a checkpoint that only another needs.
ALL_RESULTS = [get_rule_outputs(rule_name) for rule_name in PLANNED_RULES]


def get_job_cost(rule_name, wildcards):
    """Return a job's estimated `Cost`, or exit if the job is not in the plan."""
    job = JobKey(rule_name, wildcards.get("animal", ""), wildcards.get("algorithm", ""))
    costs = get_job_plan().costs
    if job not in costs:
        sys.exit(
            f"The study has no job {' '.join(job).strip()}: the config does not request it, or the records are "
            "insufficient. After a full run, status.csv lists what was skipped."
        )
    return costs[job]


def add_checkpoint_fallback(function, default):
    """Wrap a function of wildcards, so that it returns `default` until the `study` checkpoint has run.

    A dry run evaluates `threads` and `resources` even if the study has not been built.
    """

    def get_value(wildcards):
        try:
            return function(wildcards)
        except IncompleteCheckpointException:
            return default

    return get_value


def get_rule_resources(rule_name):
    """Return the `resources` of a planned rule, from the estimated cost of each of its jobs."""
    return get_resources(add_checkpoint_fallback(lambda wildcards: get_job_cost(rule_name, wildcards), Cost(0, 1000)))


# The fit and tracks


def get_fit_data_digest(wildcards):
    """Return the digest of the data that the fit uses. With `refit: false`, return that of the existing fit."""
    digest_file = Path(rules.fit.output.data_digest)
    if not CONFIG.refit and digest_file.exists():
        return read_json(digest_file)
    state = get_study_state()
    return state.stored_plan["digest"] if state.job_plan.requires_fit else ""


def get_fitted_model(wildcards):
    """Wait for the `fit` checkpoint and return its model file, if the job's algorithm needs it."""
    if not settings.needs_fit(CONFIG, wildcards.algorithm):
        return []
    checkpoints.fit.get()
    return [rules.fit.output.model]


def get_track_input_digests(wildcards):
    """Return digests of what a track uses: the animal's records, the concurrent deployments and the fitted model."""
    fit_files = []
    if get_fitted_model(wildcards):
        summary_file = get_results_directory() / schema.FIT_SUMMARY
        fit_files = [file for file in sorted(summary_file.parent.glob("[!.]*")) if file != summary_file]
    animal_digest = get_study_state().stored_plan["digests"][get_animal_name(wildcards)]
    return [animal_digest, *map(compute_file_digest, fit_files)]


def get_track_threads(wildcards):
    """Return a track's thread count. Only long AC, DC and ACDC jobs use more than one."""
    if wildcards.algorithm.endswith("pf") or get_job_cost("acdc", wildcards).seconds < MIN_THREADED_SECONDS:
        return 1
    return CONTAINER_THREADS


def get_track_group(rule_name):
    """Return a `group` function that lets a rule's short jobs share a cluster allocation."""
    return lambda wildcards: "tracks" if get_job_cost(rule_name, wildcards).seconds < MAX_GROUPED_SECONDS else None


def get_animal_algorithms(wildcards):
    """Return the algorithms that produce a result for the job's animal."""
    state = get_study_state()
    jobs = [job for rule_name in TRACK_RULES for job in state.job_plan.get_jobs(rule_name, wildcards.animal)]
    return [str(job.algorithm) for job in jobs if job not in state.failed_or_blocked]


# The outcome of the run


def enable_partial_report(wildcards):
    """Make input functions omit failed and blocked jobs. Cluster jobs inherit the environment variable."""
    os.environ[PARTIAL_REPORT_VARIABLE] = "1"
    return []


def get_status_rows(wildcards):
    """Return the rows of status.csv that no job writes itself: finished tracks, failures and skipped animals."""
    job_plan, stored_plan, failed_or_blocked = get_study_state()
    track_jobs = [job for rule_name in TRACK_RULES for job in job_plan.get_jobs(rule_name)]
    rows = [job_plan.build_status_row(job) for job in track_jobs if job not in failed_or_blocked]
    rows += [row for row in failed_or_blocked.values() if row is not None]
    rows += stored_plan["skipped"]
    if CONFIG.behaviour and job_plan.get_jobs("behaviour_features"):
        names = [animal.name for animal in job_plan.index.animals if not animal.depths]
        rows += [status.StatusRow(name, "behaviour", "skipped", "no depths") for name in names]
    return [list(row) for row in rows]


def begin_run():
    """Lock the results directory, renew the run ID, and clear earlier failures unless this run reports them."""
    results_directory = get_results_directory()
    with exit_on_error():
        output_directory.acquire_lock(results_directory.absolute())
    if output_directory.has_matching_metadata(results_directory):
        output_directory.write_run_id(results_directory)
    if PARTIAL_REPORT_VARIABLE not in os.environ:
        for log_file in status.find_failed_logs(results_directory):
            status.clear_job_state(log_file)


def print_outcome():
    """Print a summary of status.csv, unless `finpath run` will."""
    if not IS_FINPATH_RUN and (get_results_directory() / schema.STATUS).exists():
        print(f"\n{status.describe_outcome(get_results_directory())}", file=sys.stderr)


def print_failures():
    """Print the failed jobs and how to get a partial report, unless `finpath run` will make that report."""
    if not IS_FINPATH_RUN and status.is_partial_failure(get_results_directory()):
        print(
            f"\n{status.describe_failures(get_results_directory())}\nTo write status.csv and the report for the other "
            "jobs, run the same command with the target `survivors`.",
            file=sys.stderr,
        )
