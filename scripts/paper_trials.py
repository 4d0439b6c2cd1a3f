"""Rule `paper_trials`: run the replicates of analyses S2 and S3 for one array."""

import finpath.jobs.disable_gc  # noqa: F401

from pathlib import Path

from finpath.jobs.runner import Job, run_job
from finpath.paper.array_replicates import run_trials, write_trials
from finpath.paper.design import Options
from finpath.paper.scenarios import ArrayScenario


def run_array_replicates(job: Job) -> None:
    """Write the replicates' scores, and the arrays that the figures show."""
    data_options, _data_digests = job.params.data
    options = Options(**job.params.options, **data_options)
    scenario = ArrayScenario(job.wildcards.site, int(job.wildcards.array), options.data)
    trials = run_trials(scenario, options.replicates, options.full_replicate_count)
    write_trials(trials, Path(job.output[0]).parent)


run_job(snakemake, run_array_replicates)
