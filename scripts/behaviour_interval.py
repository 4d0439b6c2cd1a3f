"""Rule `behaviour_interval`: choose the sampling interval at which all tags can be compared."""

import finpath.jobs.disable_gc  # noqa: F401

from pathlib import Path

from finpath.behaviour.classifier import resolve_settings
from finpath.behaviour.features import choose_interval
from finpath.behaviour.records import read_records
from finpath.files import write_json
from finpath.jobs.runner import Job, run_job
from finpath.study.index import read_index


def write_interval(job: Job) -> None:
    """Write the interval in seconds, or null if no record determines one."""
    settings = resolve_settings(job.config.behaviour)
    animals = [animal for animal in read_index(job.study_directory).animals if animal.depths]
    archival_names = [animal.name for animal in animals if not animal.depths_from_detections]
    acoustic_names = [animal.name for animal in animals if animal.depths_from_detections]
    interval_seconds = choose_interval(read_records(job.study_directory, archival_names, settings), settings)
    if not interval_seconds:
        # Depths transmitted with detections are sparse, so they must not coarsen the interval of any archival tags.
        interval_seconds = choose_interval(read_records(job.study_directory, acoustic_names, settings), settings)
    write_json({"seconds": interval_seconds or None}, Path(job.output[0]))


run_job(snakemake, write_interval)
