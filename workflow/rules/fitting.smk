checkpoint fit:
    """Estimate the parameters that the config leaves to be fitted, and write the table of all parameters."""
    input:
        ancient(get_study_files(index.INDEX)),
    output:
        directory(RESULTS / "fit"),
        RESULTS / schema.PARAMETERS,
        model=RESULTS / schema.FIT_MODEL,
        data_digest=RESULTS / "parts/fitted_records.json",
    log:
        LOGS / "fit.log",
    params:
        settings=settings.get_fit_settings(CONFIG),
        requires_fit=lambda wildcards: get_job_plan().requires_fit,
        data_digest=get_fit_data_digest,
        range_test=lambda wildcards: compute_input_digests(inputs.list_range_test_files(CONFIG)),
        code=compute_code_digest("fit.py"),
    threads: 1
    resources:
        **get_rule_resources("fit"),
    conda:
        "../../envs/finpath.yaml"
    script:
        "../../scripts/fit.py"


rule validate:
    """Cross-validate: fit on half of each record, and test on the rest with time blocks and receivers held out."""
    input:
        SITE_FILES,
        ANIMAL_FILES,
    output:
        directory(RESULTS / "validation"),
        rows=RESULTS / "parts/rows/validate.json",
    log:
        LOGS / "validate.log",
    params:
        settings=settings.get_fit_settings(CONFIG) | settings.select_settings(CONFIG, "coa"),
        range_test=lambda wildcards: compute_input_digests(inputs.list_range_test_files(CONFIG)),
        code=compute_code_digest("validate.py"),
    threads: 1
    resources:
        **get_rule_resources("validate"),
    conda:
        "../../envs/finpath.yaml"
    script:
        "../../scripts/validate.py"


rule sensitivity_track:
    """Rerun one track with range and mobility scaled down and up."""
    input:
        # `params.input_digests` triggers a rerun when the parts of these files that the job uses change.
        ancient(SITE_FILES),
        ancient(ANIMAL_FILES),
        get_study_files(index.ZONES),
        get_rule_outputs("acdc", "track"),
        model=ancient(get_fitted_model),
    output:
        maps=ESTIMATE / "sensitivity_maps.csv",
        residency=ESTIMATE / "sensitivity_residency.csv",
    log:
        LOGS / "sensitivity_track.{animal}.{algorithm}.log",
    params:
        settings=lambda wildcards: settings.get_track_settings(CONFIG, wildcards.algorithm)
        | settings.select_settings(CONFIG, "sensitivity"),
        animal=get_animal_name,
        input_digests=get_track_input_digests,
        code=compute_code_digest("sensitivity_track.py"),
    threads: 1
    resources:
        **get_rule_resources("sensitivity_track"),
    conda:
        "../../envs/finpath.yaml"
    script:
        "../../scripts/sensitivity_track.py"


rule sensitivity_study:
    """Collect the change in every map and residency estimate."""
    input:
        get_rule_outputs("sensitivity_track"),
    output:
        RESULTS / schema.SENSITIVITY_VERDICT,
        RESULTS / schema.SENSITIVITY_MAPS,
        RESULTS / schema.SENSITIVITY_RESIDENCY,
    log:
        LOGS / "sensitivity_study.log",
    params:
        settings=settings.select_settings(CONFIG, "sensitivity"),
        code=compute_code_digest("sensitivity_study.py"),
    threads: 1
    resources:
        **get_rule_resources("sensitivity_study"),
    conda:
        "../../envs/finpath.yaml"
    script:
        "../../scripts/sensitivity_study.py"
