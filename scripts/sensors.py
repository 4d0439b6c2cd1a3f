"""Rule `sensors`: summarize every animal's depths and other sensors, and draw their figures."""

import finpath.jobs.disable_gc  # noqa: F401

from pathlib import Path

from finpath.jobs.runner import Job, run_job
from finpath.jobs.status import StatusRow
from finpath.report.figures.sensors import draw_sensor_figures
from finpath.report.fragments import write_fragment
from finpath.report.run_results import RunResults
from finpath.results import schema
from finpath.sensors.study_outputs import write_sensor_tables


def summarize_sensors(job: Job) -> None:
    """Write `sensors/`, the figures, their report fragment, and a row of status.csv for each figure that failed."""
    results = RunResults(job.results_directory, {*job.relative_inputs, schema.SENSORS_DIRECTORY})
    write_sensor_tables(results.reader, job.config, job.results_directory)
    writer = draw_sensor_figures(results, Path(job.output.figures), job.config.figures)
    write_fragment(writer.fragment, "sensors", job.results_directory)
    job.write_status_rows(StatusRow(animal, figure, "failed", reason) for animal, figure, reason in writer.failures)


run_job(snakemake, summarize_sensors)
