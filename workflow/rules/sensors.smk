POSITION_FILES = [CONFIG.behaviour.positions] if CONFIG.behaviour and CONFIG.behaviour.positions else []


rule sensors:
    """Summarize each animal's depths and other sensors, and draw their figures. Tracks add zones and heights."""
    input:
        get_study_files(*index.SITE_FILES, index.METADATA, index.ZONES),
        get_animal_files(*index.ANIMAL_FILES, index.SENSORS),
        get_rule_outputs("track"),
    output:
        RESULTS / schema.SENSOR_SUMMARY,
        RESULTS / schema.SENSOR_DAYS,
        RESULTS / schema.SENSOR_GROUPS,
        RESULTS / schema.TIME_AT_DEPTH,
        figures=directory(RESULTS / "parts/figures/sensors"),
        fragment=RESULTS / "report_parts/sensors.json",
        rows=RESULTS / "parts/rows/figures/sensors.json",
    log:
        LOGS / "sensors.log",
    params:
        settings=settings.get_sensor_settings(CONFIG),
        files=lambda wildcards: compute_input_digests(POSITION_FILES),
        code=compute_code_digest("sensors.py"),
    threads: 1
    resources:
        **get_rule_resources("sensors"),
    conda:
        "../../envs/finpath.yaml"
    script:
        "../../scripts/sensors.py"
