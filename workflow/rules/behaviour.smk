from finpath.behaviour import rule_params

if BEHAVIOUR := CONFIG.behaviour:

    rule behaviour_interval:
        """Choose the sampling interval at which all tags can be compared."""
        input:
            get_animal_files(*index.DIVING_FILES),
        output:
            RESULTS / "parts/behaviour/interval.json",
        log:
            LOGS / "behaviour_interval.log",
        params:
            settings=rule_params.get_step_settings("interval", BEHAVIOUR),
            files=lambda wildcards: rule_params.compute_file_digests("interval", BEHAVIOUR),
            code=compute_code_digest("behaviour_interval.py"),
        threads: 1
        resources:
            **get_rule_resources("behaviour_interval"),
        conda:
            "../../envs/finpath.yaml"
        script:
            "../../scripts/behaviour_interval.py"

    rule behaviour_features:
        """Compute the features of each day of one animal's depths."""
        input:
            get_animal_files(*index.DIVING_FILES),
            interval=RESULTS / "parts/behaviour/interval.json",
        output:
            directory(RESULTS / "parts/behaviour/animals/{animal}"),
        log:
            LOGS / "behaviour_features.{animal}.log",
        params:
            settings=rule_params.get_step_settings("features", BEHAVIOUR),
            files=lambda wildcards: rule_params.compute_file_digests("features", BEHAVIOUR),
            animal=get_animal_name,
            code=compute_code_digest("behaviour_features.py"),
        threads: 1
        resources:
            **get_rule_resources("behaviour_features"),
        conda:
            "../../envs/finpath.yaml"
        script:
            "../../scripts/behaviour_features.py"

    checkpoint behaviour_clusters:
        """Cluster all animals' days, or apply a saved classifier. Then score any `behaviour.thinning` intervals."""
        input:
            get_animal_files(*index.DIVING_FILES) if BEHAVIOUR.thinning else [],
            get_study_files(index.METADATA),
            features=get_rule_outputs("behaviour_features"),
        output:
            directory(RESULTS / schema.BEHAVIOUR_DIRECTORY),
            rows=RESULTS / "parts/rows/behaviour.json",
        log:
            LOGS / "behaviour_clusters.log",
        params:
            settings=settings.select_settings(CONFIG, "seed", "groups")
            | rule_params.get_step_settings("clusters", BEHAVIOUR),
            files=lambda wildcards: rule_params.compute_file_digests("clusters", BEHAVIOUR),
            code=compute_code_digest("behaviour_clusters.py"),
        threads: 1
        resources:
            **get_rule_resources("behaviour_clusters"),
        conda:
            "../../envs/finpath.yaml"
        script:
            "../../scripts/behaviour_clusters.py"
