rule acdc:
    """Map one animal's possible positions from acoustic containers and depth contours, by a dask reduction over steps."""
    input:
        # `params.input_digests` triggers a rerun when the parts of these files that the job uses change.
        ancient(SITE_FILES),
        ancient(ANIMAL_FILES),
        model=ancient(get_fitted_model),
    output:
        ESTIMATE / schema.POU,
        ESTIMATE / schema.DAILY_USE,
        ESTIMATE / schema.SUMMARY,
        directory(ESTIMATE / schema.STEP_MAPS) if CONFIG.save_maps else [],
    log:
        LOGS / "track.{animal}.{algorithm}.log",
    wildcard_constraints:
        algorithm="acdc",
    params:
        settings=lambda wildcards: settings.get_track_settings(CONFIG, wildcards.algorithm),
        animal=get_animal_name,
        input_digests=get_track_input_digests,
        code=compute_code_digest("containers.py"),
    group:
        get_track_group("acdc")
    threads: add_checkpoint_fallback(get_track_threads, 1)
    resources:
        **get_rule_resources("acdc"),
    conda:
        "../../envs/finpath.yaml"
    script:
        "../../scripts/containers.py"


# From acoustic containers only.
use rule acdc as ac with:
    wildcard_constraints:
        algorithm="ac",


# From depth contours only.
use rule acdc as dc with:
    wildcard_constraints:
        algorithm="dc",


rule track:
    """Estimate one animal's positions and paths by ACPF, DCPF or ACDCPF."""
    input:
        # `params.input_digests` triggers a rerun when the parts of these files that the job uses change.
        ancient(SITE_FILES),
        ancient(ANIMAL_FILES),
        model=ancient(get_fitted_model),
    output:
        ESTIMATE / schema.POU,
        ESTIMATE / schema.TRACK,
        ESTIMATE / schema.DAILY_USE,
        ESTIMATE / schema.SUMMARY,
        ESTIMATE / schema.PATHS if CONFIG.paths != 0 else [],
    log:
        LOGS / "track.{animal}.{algorithm}.log",
    wildcard_constraints:
        algorithm="acpf|dcpf|acdcpf",
    params:
        settings=lambda wildcards: settings.get_track_settings(CONFIG, wildcards.algorithm),
        animal=get_animal_name,
        input_digests=get_track_input_digests,
        code=compute_code_digest("track.py"),
    group:
        get_track_group("track")
    threads: add_checkpoint_fallback(get_track_threads, 1)
    resources:
        **get_rule_resources("track"),
    conda:
        "../../envs/finpath.yaml"
    script:
        "../../scripts/track.py"
