"""Rule `sensitivity_track`: rerun one track with range and mobility scaled down and up."""

import finpath.jobs.disable_gc  # noqa: F401

from pathlib import Path

from finpath.evaluation.sensitivity import run_sensitivity_analysis
from finpath.files import write_csv
from finpath.jobs.runner import Job, run_job
from finpath.results import schema
from finpath.results.estimate_files import read_estimate
from finpath.spaceuse.areas import rasterize_zones
from finpath.study.store import read_animal, read_site, read_zones


def measure_sensitivity(job: Job) -> None:
    """Write how much the map and the residency in each zone change from the stored estimate."""
    algorithm = job.wildcards.algorithm
    site = read_site(job.study_directory)
    estimate_directory = job.results_directory / schema.get_estimate_directory(job.wildcards.animal, algorithm)
    baseline = read_estimate(estimate_directory, site.grid, with_paths=False)
    zone_names = ()
    zone_cover = None
    if zones := read_zones(job.study_directory):
        areas = rasterize_zones(zones, site.grid)
        zone_names = areas.names
        zone_cover = areas.cover
    animal = read_animal(job.study_directory, job.animal_name)
    maps, residency = run_sensitivity_analysis(site, animal, algorithm, job.config, baseline, zone_names, zone_cover)
    write_csv(maps.round(4), Path(job.output.maps))
    write_csv(residency.round(4), Path(job.output.residency))


run_job(snakemake, measure_sensitivity)
