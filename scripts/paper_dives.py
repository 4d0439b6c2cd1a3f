"""Rule `paper_dives`: run one batch of the replicates of analysis D1."""

import finpath.jobs.disable_gc  # noqa: F401

from pathlib import Path

import pandas as pd

from finpath.files import write_csv
from finpath.jobs.runner import Job, run_job
from finpath.paper.diving_replicates import score_diving_replicate


def score_replicates(job: Job) -> None:
    """Write one row of scores for each replicate."""
    scores = pd.DataFrame([score_diving_replicate(replicate) for replicate in job.params.replicates])
    write_csv(scores.round(6), Path(job.output[0]))


run_job(snakemake, score_replicates)
