"""Rule `behaviour_features`: compute the features of each day of one animal's depths."""

import finpath.jobs.disable_gc  # noqa: F401

from pathlib import Path

from finpath.behaviour.classifier import resolve_settings
from finpath.behaviour.feature_files import write_features
from finpath.behaviour.features import compute_features
from finpath.behaviour.records import read_records
from finpath.files import read_json
from finpath.jobs.runner import Job, run_job


def write_daily_features(job: Job) -> None:
    """Write the animal's features, computed at the study's common sampling interval."""
    settings = resolve_settings(job.config.behaviour)
    [record] = read_records(job.study_directory, [job.animal_name], settings)
    interval_seconds = read_json(Path(job.input.interval))["seconds"]
    write_features(compute_features(record, settings, interval_seconds), Path(job.output[0]))


run_job(snakemake, write_daily_features)
