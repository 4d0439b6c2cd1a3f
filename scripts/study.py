"""Rule `study`: read and check the inputs, store the study, and plan its algorithms."""

import finpath.jobs.disable_gc  # noqa: F401

from pathlib import Path

from finpath.files import write_csv, write_json
from finpath.jobs import output_directory
from finpath.jobs.plan import StoredPlan
from finpath.jobs.runner import Job, mark_unfinished, run_job
from finpath.jobs.status import StatusRow
from finpath.jobs.study_digests import compute_study_digest, compute_track_digests
from finpath.results import schema
from finpath.study.applicability import plan_algorithms
from finpath.study.build import build_study
from finpath.study.store import write_study


def store_study(job: Job) -> None:
    """Write `study/` and `inputs/`. If the inputs have errors, existing results are left unchanged."""
    study = build_study(job.config)
    mark_unfinished(job.results_directory)
    if not output_directory.has_matching_metadata(job.results_directory):
        # Without metadata, Snakemake cannot tell which settings produced the existing results.
        stale_names = (
            *output_directory.JOB_OUTPUT_NAMES,
            output_directory.LEGACY_JOBS_DIRECTORY,
            schema.FIGURES_DIRECTORY,
            schema.LOGS_DIRECTORY,
        )
        output_directory.remove_stale_outputs(job.results_directory, stale_names, keep=job.log.parent.glob("study.*"))
    output_directory.write_run_id(job.results_directory, job.params.identity)
    write_study(study, job.study_directory)
    write_csv(study.dropped, job.results_directory / schema.DROPPED_RECORDS)
    write_csv(study.files, job.results_directory / schema.INPUT_FILES)
    write_csv(study.notes, job.results_directory / schema.NOTES)

    algorithms_by_animal, inapplicable = plan_algorithms(study, job.config)
    track_digests = compute_track_digests(study, job.study_directory)
    plan = StoredPlan(
        algorithms=algorithms_by_animal,
        skipped=[StatusRow(name, algorithm, "skipped", reason) for name, algorithm, reason in inapplicable],
        inputs=job.params.files,
        digests=track_digests,
        digest=compute_study_digest(track_digests, job.study_directory),
    )
    write_json(plan, Path(job.output[0]))
    job.log_info(
        f"Animals: {len(study.animals):,}. Records not used: {len(study.dropped):,} ({schema.DROPPED_RECORDS}). "
        f"Notes to read: {len(study.notes):,} ({schema.NOTES})."
    )


run_job(snakemake, store_study, replaces_results=False)
