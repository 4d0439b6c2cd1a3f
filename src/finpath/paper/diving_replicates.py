"""Run the replicates of D1. Each record is written to a file, read as a study and classified as in a run."""

from pathlib import Path
from tempfile import TemporaryDirectory
from typing import TypedDict

import pandas as pd
from scipy.spatial.distance import cdist

from finpath.behaviour.agreement import score_labels
from finpath.behaviour.clustering import find_clusters, fit_feature_space
from finpath.behaviour.features import choose_interval, compute_features
from finpath.behaviour.pooling import pool_days
from finpath.behaviour.records import DepthRecord
from finpath.behaviour.separation import compute_silhouette
from finpath.config import parse_config
from finpath.files import read_csv
from finpath.paper import design
from finpath.paper.inputs import write_diving_replicate
from finpath.seeding import generator
from finpath.study.build import build_study

_CLUSTER_COUNTS = range(2, 9)


class DivingScores(TypedDict):
    """A row of tables/D1_runs.csv."""

    replicate: int
    components: int
    """Number of principal components with an eigenvalue of at least 1 (the Kaiser criterion)."""
    variance_in_three: float
    """Fraction of variance explained by the first three components."""
    silhouette_k: int
    """The cluster count with the highest mean silhouette."""
    accuracy_k4: float
    accuracy_k5: float


def score_diving_replicate(replicate: int) -> DivingScores:
    """Simulate one depth record, cluster its days, and score the clusters against the true behaviours.

    Args:
        replicate: Replicate number, which seeds the simulation and the clustering.

    Returns:
        The statistics that Beale et al. (2026) report.
    """
    with TemporaryDirectory() as temporary_directory:
        input_directory = Path(temporary_directory)
        write_diving_replicate(replicate, input_directory)
        config = parse_config(design.list_case_studies(design.Options())["diving"].build_config(), input_directory)
        [animal] = build_study(config).animals.values()
        truth = read_csv(input_directory / "truth.csv", text_columns=("date",))

    settings = config.behaviour
    assert settings is not None
    record = DepthRecord(animal.name, animal.depths, excluded_depths=animal.excluded_depths)
    features = compute_features(record, settings, choose_interval([record], settings))
    pooled = pool_days([features], settings.features, None)
    days = pooled.days[pooled.usable_mask]
    feature_space = fit_feature_space(pooled, settings)
    assert feature_space.pca is not None
    eigenvalues = feature_space.pca.eigenvalues

    rng = generator(design.SEED, "paper", "clusters", replicate)
    labels_by_k = {k: find_clusters(feature_space, days["depth_mean"].to_numpy(), k, rng)[0] for k in _CLUSTER_COUNTS}
    distances = cdist(feature_space.points, feature_space.points)

    def compute_accuracy(k: int) -> float:
        labelled_days = truth.merge(pd.DataFrame({"date": days["date"], "cluster": labels_by_k[k]}), how="left")
        return float(score_labels(labelled_days["behaviour"], labelled_days["cluster"])["accuracy"].iloc[0])

    return DivingScores(
        replicate=replicate,
        components=int((eigenvalues >= 1).sum()),
        variance_in_three=eigenvalues[:3].sum() / eigenvalues.sum(),
        silhouette_k=max(labels_by_k, key=lambda k: compute_silhouette(distances, labels_by_k[k])),
        accuracy_k4=compute_accuracy(4),
        accuracy_k5=compute_accuracy(5),
    )
