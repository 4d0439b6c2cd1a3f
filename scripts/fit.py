"""Rule `fit`: estimate the parameters that the config leaves to be fitted."""

import finpath.jobs.disable_gc  # noqa: F401

from pathlib import Path

from finpath.files import write_json
from finpath.fit.fit_result import build_unfitted_result, write_fit
from finpath.jobs.runner import Job, run_job
from finpath.study.index import read_index
lazy from finpath.fit.stages import fit_model
lazy from finpath.study.store import read_animal, read_site


def fit_parameters(job: Job) -> None:
    """Write `fit/` and parameters.csv. If nothing needs fitting, they contain the configured values."""
    if job.params.requires_fit:
        site = read_site(job.study_directory)
        animals = (read_animal(job.study_directory, entry.name) for entry in read_index(job.study_directory).animals)
        fit_result = fit_model(site, animals, job.config, lambda stage: job.log_info(f"fit: {stage}"))
    else:
        fit_result = build_unfitted_result(job.config.model)
    write_fit(fit_result, job.results_directory)
    write_json(job.params.data_digest, Path(job.output.data_digest))


run_job(snakemake, fit_parameters)
