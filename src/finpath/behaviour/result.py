"""The result of a classification, and its files."""

from collections.abc import Callable
from dataclasses import dataclass, fields
from pathlib import Path

import pandas as pd

from finpath.behaviour.classifier import Classifier, read_classifier, write_classifier
from finpath.behaviour.feature_files import read_features
from finpath.behaviour.features import AnimalFeatures
from finpath.files import write_csv
from finpath.results.reader import read_table
from finpath.results.schema import FEATURE_TABLE_STEMS
from finpath.study.index import get_animal_directory

CLASSIFIER_FILE = "classifier.json"
DAYS_FILE = "days.csv"
DIVES_FILE = "dives.csv"
THINNING_FILE = "thinning.csv"
_INTEGER_COLUMNS = ["cluster", "representative", "window", "hmm_state", "dive_count", "wiggles"]


@dataclass(frozen=True, eq=False)
class Classification:
    """A classifier and its result tables. Each table is saved as <field name>.csv; see docs/behaviour.md."""

    classifier: Classifier
    get_features: Callable[[str], AnimalFeatures]
    """Loads an animal's features by name."""
    days: pd.DataFrame
    clusters: pd.DataFrame
    records: pd.DataFrame
    notes: pd.DataFrame
    bouts: pd.DataFrame
    transitions: pd.DataFrame
    representative_days: pd.DataFrame
    depth_statistics: pd.DataFrame
    wavelet_statistics: pd.DataFrame
    periods: pd.DataFrame
    features: pd.DataFrame
    pca_scores: pd.DataFrame
    pca_eigenvalues: pd.DataFrame | None = None
    pca_loadings: pd.DataFrame | None = None
    k_curves: pd.DataFrame | None = None
    thinning: pd.DataFrame | None = None
    # Results of version 0.1.0 lack the tables below.
    cluster_statistics: pd.DataFrame | None = None
    months: pd.DataFrame | None = None
    time_at_depth: pd.DataFrame | None = None
    time_at_temperature: pd.DataFrame | None = None
    outlying_days: pd.DataFrame | None = None
    # These come from `add_comparisons`, where there are enough data.
    cluster_descriptors: pd.DataFrame | None = None
    dives: pd.DataFrame | None = None
    change_points: pd.DataFrame | None = None
    hmm_check: pd.DataFrame | None = None
    individuals: pd.DataFrame | None = None
    consistency: pd.DataFrame | None = None
    group_means: pd.DataFrame | None = None
    group_tests: pd.DataFrame | None = None
    sample_size: pd.DataFrame | None = None
    temperature_profiles: pd.DataFrame | None = None
    temperature_preference: pd.DataFrame | None = None


_TABLE_NAMES = [field.name for field in fields(Classification) if field.name not in ("classifier", "get_features")]


def write_classification(result: Classification, directory: Path) -> None:
    """Write the classifier and every table that is not None.

    Args:
        result: The result of `classify_days`.
        directory: The behaviour/ directory of a run's results.
    """
    for name in _TABLE_NAMES:
        if (table := getattr(result, name)) is not None:
            write_csv(table, directory / f"{name}.csv")
    write_classifier(result.classifier, directory / CLASSIFIER_FILE)


def read_classification(directory: Path) -> Classification:
    """Read a classification that any release wrote.

    Args:
        directory: The behaviour/ directory of a run's results.

    Returns:
        The classification. Each animal's features are read on demand.
    """
    paths = {name: directory / f"{name}.csv" for name in _TABLE_NAMES}
    tables = {name: read_result_table(path) for name, path in paths.items() if path.exists()}
    classifier = read_classifier(directory / CLASSIFIER_FILE)
    return Classification(classifier, lambda name: read_features(get_animal_directory(directory, name)), **tables)


def read_result_table(path: Path) -> pd.DataFrame:
    """Read a table with cluster numbers, ranks and counts as nullable integers, since some days have none."""
    table = read_table(path)
    if path.stem in FEATURE_TABLE_STEMS:  # A user's feature may have any name.
        return table
    return table.astype(dict.fromkeys(table.columns.intersection(_INTEGER_COLUMNS), "Int64"))
