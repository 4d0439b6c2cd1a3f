"""Rule `paper`: collect the results of all the papers' analyses."""

import finpath.jobs.disable_gc  # noqa: F401

import shutil
from pathlib import Path

from finpath.files import read_json, write_csv
from finpath.jobs.runner import Job, run_job
from finpath.paper.claims import Claim, build_claims_table, summarise_verdicts


def collect_analyses(job: Job) -> None:
    """Copy each analysis's figures and tables to the results directory, and write claims.csv."""
    claims = []
    for analysis_directory in map(Path, job.input):
        for subdirectory in analysis_directory.glob("*/"):
            shutil.copytree(subdirectory, job.results_directory / subdirectory.name, dirs_exist_ok=True)
        claims += [Claim(*row) for row in read_json(analysis_directory / "claims.json")]
    table = build_claims_table(claims)
    write_csv(table, Path(job.output.claims))
    job.log_info(f"\n{summarise_verdicts(table)}\nThe results are in {job.results_directory.absolute()}")


run_job(snakemake, collect_analyses)
