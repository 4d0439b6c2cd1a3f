"""Rule `plan_site`: build the grid, and the deployments of every layout."""

import finpath.jobs.disable_gc  # noqa: F401

from finpath.files import write_csv, write_json
from finpath.jobs.runner import Job, run_job
from finpath.planning.layouts import build_candidates, list_receivers
from finpath.planning.options import Plan
from finpath.study.store import write_study


def write_candidate_site(job: Job) -> None:
    """Store a study that has the receivers of all layouts, and write layouts.csv and notes.csv."""
    study, release_position = build_candidates(job.config, Plan(**job.params.plan))
    write_study(study, job.study_directory)
    write_csv(list_receivers(study.site), job.results_directory / "layouts.csv")
    write_csv(study.notes, job.results_directory / "notes.csv")
    write_json(release_position, job.study_directory / "release.json")
    job.log_info(f"Notes to read: {len(study.notes):,} (notes.csv).")


run_job(snakemake, write_candidate_site)
