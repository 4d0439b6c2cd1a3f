"""Derive k clusters by merging or splitting those of a k-means fit with another k.

The minimum sum of squares may split a high-variance behaviour in two while it merges two low-variance ones.
"""

import numpy as np

from finpath.behaviour.kmeans import Partition, fit_kmeans, refine_partition
from finpath.behaviour.separation import bisect_points, compute_centre_distances


def fit_partition(
    points: np.ndarray, k: int, rng: np.random.Generator, restart_count: int | None = None, extra_clusters: int = 0
) -> Partition:
    """Fit k-means with k + `extra_clusters` clusters and resize the result to k. `extra_clusters` is at least −1."""
    return resize_partition(points, fit_kmeans(points, k + extra_clusters, rng, restart_count), k, rng)


def resize_partition(points: np.ndarray, partition: Partition, k: int, rng: np.random.Generator) -> Partition:
    """Merge clusters down to k, or split one cluster to reach k, and refine the result to a local optimum."""
    if len(partition.centres) == k:
        return partition
    if len(partition.centres) > k:
        return refine_partition(points, _merge_clusters(points, partition, k))
    return refine_partition(points, _split_cluster(points, partition, rng))


def _merge_clusters(points: np.ndarray, partition: Partition, k: int) -> np.ndarray:
    """Merge agglomeratively by the capped distance between cluster medians, and return the labels.

    The distance is capped because the two halves of one behaviour differ greatly, but in few features.
    """
    labels = partition.labels.copy()
    medians = np.array([np.median(points[labels == label], axis=0) for label in range(len(partition.centres))])
    while len(remaining_labels := np.unique(labels)) > k:
        distances = compute_centre_distances(medians[remaining_labels])
        np.fill_diagonal(distances, np.inf)
        target, source = remaining_labels[list(np.unravel_index(distances.argmin(), distances.shape))]
        labels[labels == source] = target
        medians[target] = np.median(points[labels == target], axis=0)
    return labels


def _split_cluster(points: np.ndarray, partition: Partition, rng: np.random.Generator) -> np.ndarray:
    """Bisect the cluster whose halves have the highest capped silhouette, and return the labels."""
    labels = partition.labels.copy()
    max_silhouette = -np.inf
    new_cluster_indices = np.empty(0, int)
    for label in range(len(partition.centres)):
        indices = np.flatnonzero(labels == label)
        if len(indices) < 4:
            continue
        silhouette, half_labels = bisect_points(points[indices], rng)
        if silhouette > max_silhouette and np.bincount(half_labels).min() > 1:
            max_silhouette = silhouette
            new_cluster_indices = indices[half_labels == 1]
    labels[new_cluster_indices] = len(partition.centres)
    return labels
