"""Rules `paper_inputs_*`: write the input files of one case study."""

import finpath.jobs.disable_gc  # noqa: F401

from pathlib import Path

from finpath.jobs.runner import Job, run_job
from finpath.paper.design import Options
from finpath.paper.inputs import write_case_study


def write_case_study_inputs(job: Job) -> None:
    """Write the case study's config and the files that it names."""
    data_options, _data_digests = job.params.data
    write_case_study(job.params.case_study, Options(**data_options), Path(job.output[0]).parent)


run_job(snakemake, write_case_study_inputs)
