"""Rule `status`: record every job's outcome and the run's provenance, and remove stale results."""

import finpath.jobs.disable_gc  # noqa: F401

from pathlib import Path

from finpath.files import compute_input_digests, read_json, write_json
from finpath.jobs.inputs import list_auxiliary_files
from finpath.jobs.output_directory import JOB_OUTPUT_NAMES, remove_stale_outputs
from finpath.jobs.plan import read_stored_plan
from finpath.jobs.runner import Job, run_job
from finpath.jobs.status import StatusRow, build_provenance, write_status


def finish_run(job: Job) -> None:
    """Remove the results that are not among the job's inputs, and write provenance.json and status.csv."""
    remove_stale_outputs(job.results_directory, JOB_OUTPUT_NAMES, keep=job.input)

    input_digests = read_stored_plan(job.study_directory)["inputs"]
    input_digests |= compute_input_digests(list_auxiliary_files(job.config))
    write_json(build_provenance(job.config, input_digests), Path(job.output.provenance))

    rows = list(job.params.rows)
    for path in job.relative_inputs:
        if path.startswith("parts/rows/"):
            rows += read_json(job.results_directory / path)
    write_status([StatusRow(*row) for row in rows], Path(job.output.table))


run_job(snakemake, finish_run)
