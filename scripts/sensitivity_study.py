"""Rule `sensitivity_study`: collect the sensitivity results of all tracks."""

import finpath.jobs.disable_gc  # noqa: F401

from pathlib import Path

import pandas as pd

from finpath.evaluation.sensitivity import summarise_sensitivity
from finpath.files import read_csv, write_csv, write_json
from finpath.jobs.runner import Job, run_job
from finpath.results import schema


def concatenate_inputs(job: Job, file_name: str, text_columns: tuple[str, ...]) -> pd.DataFrame:
    """Concatenate the job's input tables that are called `file_name`."""
    tables = [read_csv(path, text_columns=text_columns) for path in map(Path, job.input) if path.name == file_name]
    return pd.concat(tables, ignore_index=True)


def collect_sensitivity(job: Job) -> None:
    """Write the two tables of `sensitivity/`, and their summary."""
    maps = concatenate_inputs(job, "sensitivity_maps.csv", ("animal", "failure"))
    residency = concatenate_inputs(job, "sensitivity_residency.csv", ("animal", "zone"))
    write_csv(maps, job.results_directory / schema.SENSITIVITY_MAPS)
    write_csv(residency, job.results_directory / schema.SENSITIVITY_RESIDENCY)
    summary = summarise_sensitivity(maps, residency, job.config.sensitivity)
    write_json(summary, job.results_directory / schema.SENSITIVITY_VERDICT)


run_job(snakemake, collect_sensitivity)
