from finpath.spaceuse.job_settings import get_space_use_settings

# The space-use outputs of every algorithm.
MAP_OUTPUTS = [
    ESTIMATE / schema.UD,
    ESTIMATE / schema.RANGES,
    ESTIMATE / schema.RECEIVERS,
    *([directory(ESTIMATE / schema.MONTHS_DIRECTORY)] if CONFIG.space_use.months else []),
    *([directory(ESTIMATE / schema.PERIODS_DIRECTORY)] if CONFIG.space_use.periods else []),
]


rule coa:
    """Compute one animal's centres of activity, maps and residency. The centres are too quick for a separate job."""
    input:
        get_study_files(*index.SITE_FILES, index.ZONES, index.HABITAT),
        ANIMAL_FILES,
    output:
        ESTIMATE / schema.CENTRES_OF_ACTIVITY,
        ESTIMATE / schema.POU,
        MAP_OUTPUTS,
        tables=directory(RESULTS / "parts/space_use/{animal}/{algorithm}"),
    log:
        LOGS / "track.{animal}.{algorithm}.log",
    wildcard_constraints:
        algorithm="coa",
    params:
        settings=get_space_use_settings("animal", CONFIG),
        animal=get_animal_name,
        algorithms=get_animal_algorithms,
        code=compute_code_digest("coa.py"),
    threads: 1
    resources:
        **get_rule_resources("coa"),
    conda:
        "../../envs/finpath.yaml"
    script:
        "../../scripts/coa.py"


rule space_use_track:
    """Compute smoothed maps, ranges, lines, residency and habitat use from one ACPF, DCPF or ACDCPF track."""
    input:
        get_study_files(*index.SITE_FILES, index.ZONES, index.HABITAT),
        ANIMAL_FILES,
        get_rule_outputs("track"),
    output:
        MAP_OUTPUTS,
        ESTIMATE / schema.PATH_LINES if CONFIG.paths != 0 else [],
        ESTIMATE / schema.ABSENCE_LINES if CONFIG.paths != 0 and CONFIG.errors == "persistent" else [],
        tables=directory(RESULTS / "parts/space_use/{animal}/{algorithm}"),
    log:
        LOGS / "space_use.{animal}.{algorithm}.log",
    wildcard_constraints:
        algorithm="acpf|dcpf|acdcpf",
    params:
        settings=get_space_use_settings("animal", CONFIG),
        animal=get_animal_name,
        algorithms=get_animal_algorithms,
        code=compute_code_digest("space_use_animal.py"),
    threads: 1
    resources:
        **get_rule_resources("space_use_track"),
    conda:
        "../../envs/finpath.yaml"
    script:
        "../../scripts/space_use_animal.py"


rule space_use_acdc:
    """Compute smoothed maps, ranges, residency and habitat use from AC, DC or ACDC, which have no paths."""
    input:
        get_study_files(*index.SITE_FILES, index.ZONES, index.HABITAT),
        ANIMAL_FILES,
        get_rule_outputs("acdc"),
    output:
        MAP_OUTPUTS,
        tables=directory(RESULTS / "parts/space_use/{animal}/{algorithm}"),
    log:
        LOGS / "space_use.{animal}.{algorithm}.log",
    wildcard_constraints:
        algorithm="ac|dc|acdc",
    params:
        settings=get_space_use_settings("animal", CONFIG),
        animal=get_animal_name,
        algorithms=get_animal_algorithms,
        code=compute_code_digest("space_use_animal.py"),
    threads: 1
    resources:
        **get_rule_resources("space_use_acdc"),
    conda:
        "../../envs/finpath.yaml"
    script:
        "../../scripts/space_use_animal.py"


rule space_use_behaviour:
    """Map each of one animal's behaviours. This is a separate job, so that new clusters do not rerun the other maps."""
    input:
        get_study_files(*index.SITE_FILES, index.ZONES),
        ANIMAL_FILES,
        get_rule_outputs(*TRACK_RULES),
        RESULTS / schema.BEHAVIOUR_DIRECTORY,
    output:
        directory(ESTIMATE / schema.BEHAVIOURS_DIRECTORY),
        tables=directory(RESULTS / "parts/behaviour_maps/{animal}/{algorithm}"),
    log:
        LOGS / "space_use_behaviour.{animal}.{algorithm}.log",
    params:
        settings=get_space_use_settings("behaviour", CONFIG),
        animal=get_animal_name,
        code=compute_code_digest("space_use_behaviour.py"),
    threads: 1
    resources:
        **get_rule_resources("space_use_behaviour"),
    conda:
        "../../envs/finpath.yaml"
    script:
        "../../scripts/space_use_behaviour.py"


rule space_use_study:
    """Write the study's tables, the population's maps, pairwise comparisons, and summaries of the array and detections."""
    input:
        get_study_files(*index.SITE_FILES, index.METADATA, index.ZONES, index.NOTES),
        ANIMAL_FILES,
        get_rule_outputs(*TRACK_RULES, "space_use_acdc", "space_use_track", "space_use_behaviour"),
    output:
        directory(RESULTS / schema.SPACE_USE_DIRECTORY),
        directory(RESULTS / schema.POPULATION_DIRECTORY),
        RESULTS / schema.RESIDENCY,
        RESULTS / schema.MAPS,
        RESULTS / schema.PAIRS,
        RESULTS / schema.COVERAGE,
        RESULTS / schema.DETECTION_DAYS,
        RESULTS / schema.GAPS,
        RESULTS / schema.TRANSITS,
        RESULTS / schema.RESIDENCY_BY_TIME,
        RESULTS / schema.VISITS,
        RESULTS / schema.MOVES,
        RESULTS / schema.OVERLAP,
        RESULTS / schema.GROUPS,
        RESULTS / schema.PRESENCE,
        RESULTS / schema.FATES,
        RESULTS / schema.PASSAGE,
    log:
        LOGS / "space_use_study.log",
    params:
        settings=get_space_use_settings("study", CONFIG),
        code=compute_code_digest("space_use_study.py"),
    threads: 1
    resources:
        **get_rule_resources("space_use_study"),
    conda:
        "../../envs/finpath.yaml"
    script:
        "../../scripts/space_use_study.py"
