"""Rule `plan`: compare receiver layouts by their errors in positions and residency."""

import finpath.jobs.disable_gc  # noqa: F401

from pathlib import Path

import pandas as pd

from finpath.evaluation.figures import save_figure
from finpath.files import read_csv, write_csv
from finpath.jobs.output_directory import remove_stale_outputs
from finpath.jobs.runner import Job, run_job
from finpath.planning.comparison import average_residency_errors, compare_layouts, format_comparison
from finpath.planning.figure import draw_comparison
from finpath.study.store import read_site, read_zones


def write_comparison(job: Job) -> None:
    """Write runs.csv, comparison.csv and comparison.png, and remove the trials that are no longer requested."""
    runs = pd.concat(read_csv(Path(path), text_columns=("layout", "zone")) for path in job.input.trials)
    comparison = compare_layouts(pd.concat([runs, average_residency_errors(runs)]))
    remove_stale_outputs(job.results_directory, ["trials"], keep=job.input.trials)
    write_csv(runs, job.results_directory / "runs.csv")
    write_csv(comparison.round(4), job.results_directory / "comparison.csv")

    site = read_site(job.study_directory)
    zones = read_zones(job.study_directory)
    figure_path = job.results_directory / "comparison.png"
    save_figure(lambda: draw_comparison(site, zones, comparison), figure_path, runs["layout"].unique())
    job.log_info(f"\n{format_comparison(comparison)}\nThe results are in {job.results_directory.absolute()}")


run_job(snakemake, write_comparison)
