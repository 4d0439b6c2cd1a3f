"""Rule `paper_analysis`: run one analysis of the papers."""

import finpath.jobs.disable_gc  # noqa: F401

from pathlib import Path

from finpath.files import write_json
from finpath.jobs.runner import Job, run_job
from finpath.paper.analyses import run_analysis
from finpath.paper.context import AnalysisContext
from finpath.paper.design import Options


def write_analysis(job: Job) -> None:
    """Write the analysis's figures, tables and claims."""
    context = AnalysisContext(Options(**job.params.options), job.results_directory, Path(job.output[0]))
    claims = run_analysis(job.wildcards.analysis, context)
    write_json(claims, context.output_directory / "claims.json")


run_job(snakemake, write_analysis)
