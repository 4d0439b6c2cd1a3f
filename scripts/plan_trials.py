"""Rule `plan_trials`: simulate one batch of animals, and score their estimates under one layout."""

import finpath.jobs.disable_gc  # noqa: F401

from pathlib import Path

from finpath.files import read_json, write_csv
from finpath.jobs.runner import Job, run_job
from finpath.planning.layouts import select_layout
from finpath.planning.options import Plan
from finpath.planning.trials import LayoutTrial
from finpath.study.store import read_site, read_zones


def score_layout(job: Job) -> None:
    """Write the scores of the batch's replicates."""
    plan = Plan(**job.params.plan)
    release_position = read_json(job.study_directory / "release.json")
    layout_name = list(plan.layouts)[int(job.wildcards.layout)]
    site = select_layout(read_site(job.study_directory), layout_name)
    trial = LayoutTrial(site, read_zones(job.study_directory), job.config, plan, release_position)
    scores = trial.run_replicates(job.params.replicates).round(6)
    scores.insert(0, "layout", layout_name)
    write_csv(scores, Path(job.output[0]))


run_job(snakemake, score_layout)
