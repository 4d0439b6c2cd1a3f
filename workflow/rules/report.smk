report: "../report/workflow.rst"


rule report_animal:
    """Draw one animal's maps, its paths and the frames of its time slider."""
    input:
        get_study_files(*index.SITE_FILES, index.ZONES, index.SHORE),
        ANIMAL_FILES,
        get_rule_outputs(*TRACK_RULES, "space_use_acdc", "space_use_track"),
    output:
        figures=directory(RESULTS / "parts/figures/animals/{animal}"),
        fragment=RESULTS / "report_parts/animals/{animal}.json",
        rows=RESULTS / "parts/rows/figures/animals/{animal}.json",
    log:
        LOGS / "report_animal.{animal}.log",
    params:
        settings=settings.select_settings(CONFIG, "figures"),
        animal=get_animal_name,
        code=compute_code_digest("report_animal.py"),
    threads: 1
    resources:
        **get_rule_resources("report_animal"),
    conda:
        "../../envs/finpath.yaml"
    script:
        "../../scripts/report_animal.py"


rule report_study:
    """Draw the figures of the array, the population, zones, pairs and the model checks."""
    input:
        get_study_files(*index.SITE_FILES, index.ZONES, index.HABITAT, index.SHORE),
        ANIMAL_FILES,
        get_rule_outputs(*TRACK_RULES, "space_use_study", "fit", "validate", "sensitivity_study"),
    output:
        figures=directory(RESULTS / "parts/figures/study"),
        fragment=RESULTS / "report_parts/study.json",
        rows=RESULTS / "parts/rows/figures/study.json",
    log:
        LOGS / "report_study.log",
    params:
        settings=settings.select_settings(CONFIG, "figures", "time_step") | settings.get_range_and_mobility(CONFIG),
        code=compute_code_digest("report_study.py"),
    threads: 1
    resources:
        **get_rule_resources("report_study"),
    conda:
        "../../envs/finpath.yaml"
    script:
        "../../scripts/report_study.py"


rule report_behaviour:
    """Draw the figures of the clusters, and the map of each behaviour."""
    input:
        get_study_files(*index.SITE_FILES, index.ZONES, index.SHORE),
        get_rule_outputs("behaviour_clusters", "space_use_behaviour", "space_use_study"),
    output:
        figures=directory(RESULTS / "parts/figures/behaviour"),
        fragment=RESULTS / "report_parts/behaviour.json",
        rows=RESULTS / "parts/rows/figures/behaviour.json",
    log:
        LOGS / "report_behaviour.log",
    params:
        settings=settings.select_settings(CONFIG, "figures"),
        code=compute_code_digest("report_behaviour.py"),
    threads: 1
    resources:
        **get_rule_resources("report_behaviour"),
    conda:
        "../../envs/finpath.yaml"
    script:
        "../../scripts/report_behaviour.py"


rule status:
    """Write every job's outcome and the run's provenance, and remove results that the config no longer requests."""
    input:
        rules.study.output,
        ALL_RESULTS,
    output:
        table=report(RESULTS / schema.STATUS, category="Run"),
        provenance=RESULTS / schema.PROVENANCE,
    log:
        LOGS / "status.log",
    params:
        settings=CONFIG.to_dict(),
        rows=get_status_rows,
        code=compute_code_digest("status.py"),
    localrule: True
    threads: 1
    resources:
        **get_resources(Cost(1, 400)),
    conda:
        "../../envs/finpath.yaml"
    script:
        "../../scripts/status.py"


rule report_page:
    """Assemble report.html and figures/. This runs after `status`, so that the report can list failed jobs."""
    input:
        rules.status.output,
        get_rule_outputs("report_animal", "report_study", "report_behaviour", "sensors"),
    output:
        page=report(RESULTS / schema.REPORT, caption="../report/page.rst", category="Report"),
        figures=directory(RESULTS / schema.FIGURES_DIRECTORY),
    log:
        LOGS / "report_page.log",
    params:
        code=compute_code_digest("report_page.py"),
    threads: 1
    resources:
        **get_rule_resources("report_page"),
    conda:
        "../../envs/finpath.yaml"
    script:
        "../../scripts/report_page.py"
