"""Rule `report_page`: assemble report.html and `figures/`."""

import finpath.jobs.disable_gc  # noqa: F401

import shutil
from pathlib import Path

from finpath.jobs.runner import Job, run_job
from finpath.report.fragments import FIGURES_DIRECTORY
from finpath.report.page import write_report


def assemble_report(job: Job) -> None:
    """Copy the other report jobs' figure files into one directory, and write the page."""
    for path in job.input:
        figures_directory = Path(path, FIGURES_DIRECTORY)
        if figures_directory.exists():
            shutil.copytree(figures_directory, job.output.figures, dirs_exist_ok=True)
    write_report(job.results_directory, Path(job.output.page))


run_job(snakemake, assemble_report, replaces_results=False)
