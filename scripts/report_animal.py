"""Rule `report_animal`: draw one animal's figures."""

import finpath.jobs.disable_gc  # noqa: F401

from pathlib import Path

from finpath.jobs.runner import Job, run_job
from finpath.jobs.status import StatusRow
from finpath.report.figures.animal import draw_animal_figures
from finpath.report.fragments import write_fragment
from finpath.report.run_results import RunResults


def draw_figures(job: Job) -> None:
    """Write the figures, their report fragment, and a row of status.csv for each figure that failed."""
    results = RunResults(job.results_directory, job.relative_inputs)
    animal_slug = job.wildcards.animal
    output_directory = Path(job.output.figures)
    output_directory.mkdir()
    writer = draw_animal_figures(results, job.animal_name, animal_slug, output_directory, job.config.figures)
    write_fragment(writer.fragment, f"animals/{animal_slug}", job.results_directory)
    job.write_status_rows(StatusRow(animal, figure, "failed", reason) for animal, figure, reason in writer.failures)


run_job(snakemake, draw_figures)
