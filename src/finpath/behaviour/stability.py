"""Bootstrap stability: how often a day keeps its cluster when the clusters are refitted to resampled days."""

import numpy as np

from finpath.behaviour.agreement import match_labels
from finpath.behaviour.kmeans import assign_nearest_centres
from finpath.behaviour.partitions import fit_partition

BOOTSTRAP_COUNT = 100
_MAX_SAMPLE_SIZE = 1500
_RESTART_COUNT = 10

type CentresByCluster = dict[int, list[float]]
"""Centroids by cluster number, from 1."""


def bootstrap_clusters(
    points: np.ndarray, labels: np.ndarray, rng: np.random.Generator, extra_clusters: int = 0
) -> tuple[list[CentresByCluster], np.ndarray]:
    """Refit the clusters to bootstrap samples of the days.

    Args:
        points: Standardised features, shape (days, features).
        labels: The fitted labels from 0, shape (days,).
        rng: The source of the samples and of k-means restarts.
        extra_clusters: As in `fit_partition`.

    Returns:
        The centroids of each sample, and each day's stability, shape (days,): the fraction of the samples for which
        the day is out of bag that assign it to its own cluster.
    """
    k = int(labels.max()) + 1
    bootstrap_centres = []
    agreement_counts = np.zeros(len(points))
    out_of_bag_counts = np.zeros(len(points))
    for _ in range(BOOTSTRAP_COUNT):
        sample = rng.integers(len(points), size=min(len(points), _MAX_SAMPLE_SIZE))
        centres = fit_partition(points[sample], k, rng, _RESTART_COUNT, extra_clusters).centres
        nearest = assign_nearest_centres(points, centres)
        # Labels are matched in the sample alone, so that a cluster absent from it cannot count as recovered.
        label_by_centre = match_labels(labels[sample], nearest[sample], k)
        bootstrap_centres.append(
            {int(label_by_centre[index]) + 1: centre.round(4).tolist() for index, centre in enumerate(centres)}
        )
        is_out_of_bag = np.bincount(sample, minlength=len(points)) == 0
        out_of_bag_counts += is_out_of_bag
        agreement_counts += is_out_of_bag & (label_by_centre[nearest] == labels) & np.isin(labels, labels[sample])
    return bootstrap_centres, agreement_counts / np.maximum(out_of_bag_counts, 1)


def predict_stability(points: np.ndarray, labels: np.ndarray, bootstrap_centres: list[CentresByCluster]) -> np.ndarray:
    """Return, for new days, the fraction of a saved classifier's bootstrap samples that agree with `labels`."""
    predictions = []
    for centres in bootstrap_centres:
        cluster_ids = np.array(list(centres))
        predictions.append(cluster_ids[assign_nearest_centres(points, np.array(list(centres.values())))])
    return np.mean(np.array(predictions) == labels + 1, axis=0)
