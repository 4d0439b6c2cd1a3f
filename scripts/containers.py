"""Rules `ac`, `dc` and `acdc`: map one animal's possible positions."""

import finpath.jobs.disable_gc  # noqa: F401

import dask

from finpath.algorithms.containers.cube import build_step_maps, save_maps
from finpath.algorithms.solve import build_observation_model
from finpath.jobs.runner import Job, run_job
from finpath.locate import locate
from finpath.results import schema
from finpath.results.estimate_files import write_estimate
from finpath.study.store import read_animal, read_site


def map_containers(job: Job) -> None:
    """Write the animal's estimate and, with `save_maps`, the map of every time step."""
    dask.config.set(scheduler="threads", num_workers=job.threads)
    config = job.config
    algorithm = job.wildcards.algorithm
    site = read_site(job.study_directory)
    animal = read_animal(job.study_directory, job.animal_name)
    output_directory = job.results_directory / schema.get_estimate_directory(job.wildcards.animal, algorithm)
    write_estimate(locate(site, animal, algorithm, config, progress=job.report_progress), site.grid, output_directory)
    if config.save_maps:
        mobility_m = config.movement.mobility if config.movement else None
        step_maps = build_step_maps(*build_observation_model(site, animal, algorithm, config), mobility_m)
        save_maps(step_maps, output_directory / schema.STEP_MAPS)


run_job(snakemake, map_containers)
