"""Rule `demo`: simulate the input files that config/config.yaml names."""

import finpath.jobs.disable_gc  # noqa: F401

from finpath.jobs.inputs import DEMO_DIRECTORY
from finpath.jobs.runner import run_job
from finpath.simulation.demo import write_demo

run_job(snakemake, lambda job: write_demo(DEMO_DIRECTORY))
