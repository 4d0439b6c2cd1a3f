"""Rules `space_use_track` and `space_use_acdc`: compute space use from one animal's estimate."""

import finpath.jobs.disable_gc  # noqa: F401

from pathlib import Path

from finpath.jobs.runner import Job, run_job
from finpath.spaceuse.animal_outputs import SpaceUseContext, write_animal_outputs, write_partial_tables
from finpath.study.store import read_animal, read_habitat, read_site, read_zones


def write_space_use(job: Job) -> None:
    """Write the animal's maps, ranges and lines, and its part of the study's tables."""
    site = read_site(job.study_directory)
    animal = read_animal(job.study_directory, job.animal_name)
    zones = read_zones(job.study_directory)
    habitat = read_habitat(job.study_directory)
    context = SpaceUseContext(site, zones, habitat, job.config, job.results_directory, job.results_directory)
    tables = write_animal_outputs(
        context, animal, job.wildcards.animal, [job.wildcards.algorithm], job.params.algorithms
    )
    write_partial_tables(tables, Path(job.output.tables))


run_job(snakemake, write_space_use)
