import finpath.jobs.disable_gc  # noqa: F401

from pathlib import Path

from finpath.jobs.runner import Job, run
from finpath.report.figures.behaviour import draw_behaviour_figures
from finpath.report.fragments import write_fragment
from finpath.report.run_results import RunResults


def draw(job: Job) -> None:
    stored, out = RunResults(job.results, job.sources), Path(job.output.figures)
    gallery = draw_behaviour_figures(stored, out, job.config.figures)
    write_fragment(gallery.fragment, "behaviour", job.results)
    job.list_rows((animal, what, "failed", why) for animal, what, why in gallery.failures)


run(snakemake, draw)
