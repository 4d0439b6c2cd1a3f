"""Rule `report_study`: draw the figures that cover the whole study."""

import finpath.jobs.disable_gc  # noqa: F401

from pathlib import Path

from finpath.jobs.runner import Job, run_job
from finpath.jobs.status import StatusRow
from finpath.report.figures.study import draw_study_figures
from finpath.report.fragments import write_fragment
from finpath.report.run_results import RunResults


def draw_figures(job: Job) -> None:
    """Write the figures, their report fragment, and a row of status.csv for each figure that failed."""
    results = RunResults(job.results_directory, job.relative_inputs)
    mobility_m = job.config.movement.mobility if job.config.movement else None
    writer = draw_study_figures(results, mobility_m, job.config.time_step, Path(job.output.figures), job.config.figures)
    write_fragment(writer.fragment, "study", job.results_directory)
    job.write_status_rows(StatusRow(animal, figure, "failed", reason) for animal, figure, reason in writer.failures)


run_job(snakemake, draw_figures)
