"""Rule `validate`: cross-validate the model on held-out detections."""

import finpath.jobs.disable_gc  # noqa: F401

from pathlib import Path

from finpath.errors import NotApplicableError
from finpath.fit.validation.folds import cross_validate, write_validation
from finpath.jobs.runner import Job, run_job
from finpath.jobs.status import StatusRow
from finpath.study.index import read_index
from finpath.study.store import read_animal, read_site


def validate_model(job: Job) -> None:
    """Write `validation/`, or a `skipped` row of status.csv if the data are insufficient."""
    animals = (read_animal(job.study_directory, entry.name) for entry in read_index(job.study_directory).animals)
    try:
        validation = cross_validate(read_site(job.study_directory), animals, job.config, job.report_progress)
    except NotApplicableError as error:
        job.write_status_rows([StatusRow("", "validate", "skipped", str(error))])
        return
    write_validation(validation, Path(job.output[0]))
    job.write_status_rows([])
    job.log_info(validation.verdict["sentence"])


run_job(snakemake, validate_model)
