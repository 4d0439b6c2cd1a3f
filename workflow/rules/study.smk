if DEMO_INPUTS := [path for path in inputs.list_literal_input_paths(CONFIG) if Path(path).parent == inputs.DEMO_DIRECTORY]:

    rule demo:
        """Simulate the input files that config/config.yaml names."""
        output:
            DEMO_INPUTS,
        log:
            "results/demo/logs/demo.log",
        params:
            code=compute_code_digest("demo.py"),
        threads: 1
        resources:
            **get_resources(Cost(60, 800)),
        conda:
            "../../envs/finpath.yaml"
        script:
            "../../scripts/demo.py"


checkpoint study:
    """Read and check the inputs, and find the animals.

    The other files of study/ are updated in place, so that a modification time changes only with the content.
    """
    input:
        get_user_inputs,
        get_rebuild_trigger,
    output:
        RESULTS / schema.STUDY_DIRECTORY / PLAN_FILE,
        update(RESULTS / schema.DROPPED_RECORDS),
        update(RESULTS / schema.INPUT_FILES),
        update(RESULTS / schema.NOTES),
    log:
        LOGS / "study.log",
    params:
        settings=settings.get_study_settings(CONFIG),
        files=lambda wildcards: compute_input_digests(inputs.list_input_files(CONFIG)),
        identity=lambda wildcards: get_study_identity(),
        code=compute_code_digest("study.py"),
    threads: 1
    resources:
        **get_resources(lambda wildcards: inputs.estimate_reading_cost(CONFIG)),
    conda:
        "../../envs/finpath.yaml"
    script:
        "../../scripts/study.py"
