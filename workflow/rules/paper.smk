"""Both papers' analyses.

`finpath paper` runs this file alone, and the checkout's Snakefile includes it for the target `paper`.
"""

from pathlib import Path

from finpath.jobs.cost import Cost
from finpath.jobs.digests import compute_code_digest
from finpath.jobs.launch import exit_on_error, get_resources, prepare_process
from finpath.jobs.output_directory import reject_foreign_files
from finpath.paper import design

IS_STANDALONE = "CONFIG" not in globals()
PAPER_OPTIONS = design.Options.model_validate(config if IS_STANDALONE else {})
PAPER_DIRECTORY = Path() if IS_STANDALONE else get_results_directory() / "paper"
ANALYSES = design.list_analyses(PAPER_OPTIONS)
# These are lambdas because `snakemake --lint` rejects `def` in a file of rules.
get_paper_options = lambda *names: PAPER_OPTIONS.model_dump(mode="json", include=set(names))
get_paper_data = lambda is_used: (get_paper_options("data"), PAPER_OPTIONS.compute_data_digests()) if is_used else ({}, {})

prepare_process()
with exit_on_error():
    reject_foreign_files(PAPER_DIRECTORY, legacy_names=("inputs", "runs"))


rule paper:
    """Rerun the analyses of both papers, and compare each published claim with finpath's result."""
    input:
        [PAPER_DIRECTORY / f"parts/{name}" for name in ANALYSES],
    output:
        directory(PAPER_DIRECTORY / "figures"),
        directory(PAPER_DIRECTORY / "tables"),
        claims=PAPER_DIRECTORY / "claims.csv",
    log:
        PAPER_DIRECTORY / "logs/paper.log",
    params:
        code=compute_code_digest("paper_claims.py"),
    localrule: True
    threads: 1
    resources:
        **get_resources(Cost(1, 400)),
    conda:
        "../../envs/finpath.yaml"
    script:
        "../../scripts/paper_claims.py"


rule paper_trials:
    """Run the replicates of analyses S2 and S3 for one array."""
    output:
        PAPER_DIRECTORY / "trials/{site}/{array}/scores.csv",
        PAPER_DIRECTORY / "trials/{site}/{array}/picture.npz",
    log:
        PAPER_DIRECTORY / "logs/paper_trials.{site}.{array}.log",
    params:
        options=get_paper_options("replicates"),
        data=lambda wildcards: get_paper_data(wildcards.site == design.GEBCO),
        code=compute_code_digest("paper_trials.py"),
    # These jobs have no dependencies, so they can fill the cores that the case studies' sequential jobs leave idle.
    priority: -1
    threads: 1
    resources:
        **get_resources(Cost(75 + 4 * PAPER_OPTIONS.replicates, 800 + PAPER_OPTIONS.replicates)),
    conda:
        "../../envs/finpath.yaml"
    script:
        "../../scripts/paper_trials.py"


rule paper_dives:
    """Run one batch of the replicates of analysis D1."""
    output:
        PAPER_DIRECTORY / "dives/{batch}.csv",
    log:
        PAPER_DIRECTORY / "logs/paper_dives.{batch}.log",
    params:
        replicates=lambda wildcards: design.get_diving_replicates(PAPER_OPTIONS, int(wildcards.batch)),
        code=compute_code_digest("paper_dives.py"),
    threads: 1
    resources:
        **get_resources(Cost(75, 800)),
    conda:
        "../../envs/finpath.yaml"
    script:
        "../../scripts/paper_dives.py"


rule paper_analysis:
    """Write the figures, tables and claims of one analysis."""
    input:
        lambda wildcards: [PAPER_DIRECTORY / name for name in ANALYSES[wildcards.analysis].input_paths],
    output:
        directory(PAPER_DIRECTORY / "parts/{analysis}"),
    log:
        PAPER_DIRECTORY / "logs/paper_analysis.{analysis}.log",
    params:
        options=get_paper_options("replicates", "data"),
        code=compute_code_digest("paper_analysis.py"),
    threads: 1
    resources:
        **get_resources(Cost(75, 1200)),
    conda:
        "../../envs/finpath.yaml"
    script:
        "../../scripts/paper_analysis.py"


# Each case study loads the whole workflow as a module.
for case_study_name, case_study in design.list_case_studies(PAPER_OPTIONS).items():
    case_study_prefix = f"paper_{case_study_name}_"
    case_study_directory = PAPER_DIRECTORY / "inputs" / case_study_name

    rule:
        name:
            f"paper_inputs_{case_study_name}"
        output:
            [case_study_directory / file for file in ("config.yaml", *case_study.files.values())],
        log:
            PAPER_DIRECTORY / f"logs/paper_inputs.{case_study_name}.log",
        params:
            case_study=case_study_name,
            data=get_paper_data(case_study_name not in design.list_case_studies(design.Options())),
            code=compute_code_digest("paper_inputs.py"),
        threads: 1
        resources:
            **get_resources(Cost(10, 800)),
        conda:
            "../../envs/finpath.yaml"
        script:
            "../../scripts/paper_inputs.py"

    module:
        name:
            case_study_name
        snakefile:
            "../Snakefile"
        config:
            case_study.build_config(case_study_directory)
        pathvars:
            results=str(PAPER_DIRECTORY / "runs" / case_study_name),

    # The module's `finpath` rule would become the default target.
    use rule * from case_study_name exclude finpath, survivors as case_study_prefix*
