"""Comparing layouts of receivers. `finpath plan` runs this file alone."""

from pathlib import Path

from finpath.config import parse_config
from finpath.files import compute_input_digests
from finpath.jobs import inputs
from finpath.jobs.cost import Cost
from finpath.jobs.digests import compute_code_digest
from finpath.jobs.launch import get_resources, prepare_process
from finpath.planning.options import Plan

PLAN = Plan.model_validate(config["plan"])
STUDY_CONFIG = parse_config(config["study"], Path())

prepare_process()


rule plan:
    """Compare the layouts by their errors in positions and residency."""
    input:
        "study",
        trials=expand("{trial}.csv", trial=PLAN.list_trial_jobs()),
    output:
        "comparison.csv",
        "comparison.png",
        "runs.csv",
    log:
        "logs/plan.log",
    params:
        code=compute_code_digest("plan_comparison.py"),
    threads: 1
    resources:
        **get_resources(Cost(5, 1600)),
    conda:
        "../../envs/finpath.yaml"
    script:
        "../../scripts/plan_comparison.py"


rule plan_site:
    """Build the grid, and the deployments of every layout."""
    output:
        directory("study"),
        "layouts.csv",
        "notes.csv",
    log:
        "logs/plan_site.log",
    params:
        settings=config["study"],
        plan=PLAN.model_dump(mode="json", include={"layouts", "release"}),
        files=compute_input_digests([*inputs.list_input_files(STUDY_CONFIG), *filter(None, PLAN.layouts.values())]),
        code=compute_code_digest("plan_site.py"),
    threads: 1
    resources:
        **get_resources(inputs.estimate_reading_cost(STUDY_CONFIG)),
    conda:
        "../../envs/finpath.yaml"
    script:
        "../../scripts/plan_site.py"


rule plan_trials:
    """Simulate one batch of animals, and score their estimates under one layout."""
    input:
        "study",
    output:
        "trials/{layout}/{batch}.csv",
    log:
        "logs/plan_trials.{layout}.{batch}.log",
    params:
        settings=config["study"],
        plan=PLAN.model_dump(mode="json", exclude={"replicates"}),
        replicates=lambda wildcards: list(PLAN.get_batch_replicates(int(wildcards.batch))),
        code=compute_code_digest("plan_trials.py"),
    threads: 1
    resources:
        **get_resources(Cost(75 + PLAN.count_steps(STUDY_CONFIG) / 30, 1600)),
    conda:
        "../../envs/finpath.yaml"
    script:
        "../../scripts/plan_trials.py"
