"""Rule `coa`: compute one animal's centres of activity, and their maps and residency."""

import finpath.jobs.disable_gc  # noqa: F401

from pathlib import Path

from finpath.algorithms.containers.coa import compute_centres_of_activity
from finpath.jobs.runner import Job, run_job
from finpath.results.writer import ResultsWriter
from finpath.spaceuse.animal_outputs import SpaceUseContext, write_animal_outputs, write_partial_tables
from finpath.study.store import read_animal, read_habitat, read_site, read_zones


def write_centres_of_activity(job: Job) -> None:
    """Write coa.csv, the maps, and the animal's part of the study's tables."""
    site = read_site(job.study_directory)
    animal = read_animal(job.study_directory, job.animal_name)
    centres = compute_centres_of_activity(site, animal, job.config.coa.interval)
    ResultsWriter(job.results_directory, site.grid).write_centres(centres, job.wildcards.animal)

    zones = read_zones(job.study_directory)
    habitat = read_habitat(job.study_directory)
    context = SpaceUseContext(site, zones, habitat, job.config, job.results_directory, job.results_directory)
    tables = write_animal_outputs(context, animal, job.wildcards.animal, ["coa"], job.params.algorithms)
    write_partial_tables(tables, Path(job.output.tables))


run_job(snakemake, write_centres_of_activity)
