"""Rule `behaviour_clusters`: classify all animals' days, and score any thinning intervals."""

import finpath.jobs.disable_gc  # noqa: F401

import shutil
from pathlib import Path

from finpath.behaviour.classifier import resolve_settings
from finpath.behaviour.classify import classify_days
from finpath.behaviour.comparisons import build_dives_table
from finpath.behaviour.feature_files import read_features
from finpath.behaviour.records import read_records
from finpath.behaviour.result import DIVES_FILE, THINNING_FILE, write_classification
from finpath.behaviour.thinning import score_thinning
from finpath.behaviour.user_tables import read_daily_features
from finpath.errors import NotApplicableError
from finpath.files import write_csv
from finpath.jobs.runner import Job, run_job
from finpath.jobs.status import StatusRow
from finpath.spaceuse.groups import find_groups
from finpath.study.index import ANIMALS
from finpath.study.store import read_metadata


def cluster_days(job: Job) -> None:
    """Write `behaviour/`, and each animal's row of status.csv."""
    settings = job.config.behaviour
    output_directory = Path(job.output[0])
    feature_directories = [Path(directory) for directory in job.input.features]
    animals = [read_features(directory, ("days", "wavelets")) for directory in feature_directories]
    directories_by_name = {
        animal.name: directory for animal, directory in zip(animals, feature_directories, strict=True)
    }
    user_features = read_daily_features(settings.daily_features) if settings.daily_features else None
    for directory in feature_directories:
        shutil.copytree(directory, output_directory / ANIMALS / directory.name, ignore=shutil.ignore_patterns(".*"))
    groupings: dict[str, dict[str, list[str]]] = {}
    for group in find_groups(read_metadata(job.study_directory), job.config.groups):
        groupings.setdefault(group.grouping, {})[group.name] = group.animals

    try:
        classification = classify_days(
            animals,
            settings,
            job.config.seed,
            daily_features=user_features,
            groups=groupings,
            get_features=lambda name: read_features(directories_by_name[name]),
        )
    except NotApplicableError as error:
        job.write_status_rows(
            StatusRow(animal.name, "behaviour", "skipped", animal.summary["reason"] or str(error)) for animal in animals
        )
        # Dives need no clusters.
        dives = build_dives_table([read_features(directory, ("dives",)) for directory in feature_directories])
        if dives is not None:
            write_csv(dives, output_directory / DIVES_FILE)
        return
    write_classification(classification, output_directory)
    skip_reasons = zip(classification.records["animal"], classification.records["reason"], strict=True)
    rows = [StatusRow(name, "behaviour", "skipped" if reason else "done", reason) for name, reason in skip_reasons]

    if settings.thinning:
        resolved_settings = resolve_settings(settings)
        animal_names = classification.days["animal"].unique()
        try:
            scores = score_thinning(
                lambda: read_records(job.study_directory, animal_names, resolved_settings),
                classification.days,
                resolved_settings,
                job.config.seed,
                daily_features=user_features,
                curves=classification.k_curves,
            )
        except NotApplicableError as error:
            rows.append(StatusRow("", "behaviour thinning", "skipped", str(error)))
        else:
            write_csv(scores, output_directory / THINNING_FILE)
            rows.append(StatusRow("", "behaviour thinning", "done"))
    job.write_status_rows(rows)


run_job(snakemake, cluster_days)
