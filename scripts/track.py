"""Rule `track`: estimate one animal's positions and paths by ACPF, DCPF or ACDCPF."""

import finpath.jobs.disable_gc  # noqa: F401

from pathlib import Path

from finpath.fit.animal import fit_and_solve
from finpath.jobs.runner import Job, run_job
from finpath.results import schema
from finpath.results.estimate_files import write_estimate
from finpath.study.store import read_animal, read_site


def estimate_track(job: Job) -> None:
    """Fit the animal's individual-level parameters, and write its estimate."""
    site = read_site(job.study_directory)
    animal = read_animal(job.study_directory, job.animal_name)
    estimate = fit_and_solve(site, animal, job.wildcards.algorithm, job.config, progress=job.report_progress)
    output_directory = Path(job.output[0]).parent
    # With `paths: 0` this file is not an output, so Snakemake would leave an earlier one for later jobs to read.
    (output_directory / schema.PATHS).unlink(missing_ok=True)
    write_estimate(estimate, site.grid, output_directory)


run_job(snakemake, estimate_track)
