"""Rule `space_use_behaviour`: map each of one animal's behaviours."""

import finpath.jobs.disable_gc  # noqa: F401

from pathlib import Path

from finpath.behaviour.positions import write_located_tables
from finpath.files import read_csv
from finpath.jobs.runner import Job, run_job
from finpath.results import schema
from finpath.spaceuse.animal_outputs import SpaceUseContext, write_behaviour_outputs, write_partial_tables
from finpath.study.store import read_animal, read_site, read_zones


def map_behaviours(job: Job) -> None:
    """Write the maps of each cluster of days, the positions of days and dives, and the animal's part of the tables."""
    site = read_site(job.study_directory)
    zones = read_zones(job.study_directory)
    context = SpaceUseContext(site, zones, None, job.config, job.results_directory, job.results_directory)
    days_file = job.results_directory / schema.BEHAVIOUR_DAYS
    days = read_csv(days_file, text_columns=("animal",), time_columns=("start", "end"))
    animal = read_animal(job.study_directory, job.animal_name)
    tables = write_behaviour_outputs(context, animal, job.wildcards.animal, [job.wildcards.algorithm], days)
    write_partial_tables(tables, Path(job.output.tables))
    estimate_directory = Path(job.output[0]).parent
    write_located_tables(days_file.parent, estimate_directory, animal.name, job.config.time_step)


run_job(snakemake, map_behaviours)
