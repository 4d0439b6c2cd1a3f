"""Measure the separation of clusters by silhouette width, and test it against a unimodal null distribution.

Silhouettes of whole partitions come from scikit-learn. The pairwise tests of `k: auto` standardise and score over
2,000 small two-cluster samples, and use NumPy for that: scikit-learn's input validation costs 1.4 ms a sample, which
would more than double the time of the whole behaviour run.
"""

import math
from collections.abc import Iterator
from itertools import combinations, islice
from typing import NamedTuple

import numpy as np
import pandas as pd
from numba import njit
from scipy.optimize import isotonic_regression
from scipy.special import ndtr, ndtri
lazy from sklearn.metrics import silhouette_score

from finpath.behaviour.kmeans import fit_kmeans
from finpath.behaviour.pca import standardise_columns, zero_negligible_sd

_MAX_DAYS_PER_CLUSTER = 100  # in a pairwise comparison
_NULL_BATCH_SIZES = (12, 50)
_CRITICAL_Z_SCORE = 3.0


class ClusterPair(NamedTuple):
    """Two clusters, standardised without the other clusters."""

    silhouette: float
    """Their mean silhouette width under the capped distance."""
    points: np.ndarray
    """Their standardised features, shape (sampled days, features)."""
    labels: tuple[int, int]


def compute_silhouette(distances: np.ndarray, labels: np.ndarray) -> float:
    """Compute Rousseeuw's mean silhouette width, the mean over days of (b − a) / max(a, b).

    a is a day's mean distance to the rest of its cluster, and b to the nearest other cluster. A day that is alone in
    its cluster scores 0.

    Args:
        distances: Pairwise distances, shape (days, days).
        labels: From 0 with none unused, shape (days,). There must be fewer clusters than days.

    Returns:
        The width, in [−1, 1], or NaN for a single cluster.
    """
    if not labels.max():
        return np.nan
    return float(silhouette_score(distances, labels, metric="precomputed"))


def compute_pair_silhouette(distances: np.ndarray, labels: np.ndarray) -> float:
    """Compute `compute_silhouette` for labels of 0 and 1, without scikit-learn's overhead."""
    if not labels.max():
        return np.nan
    is_member = labels[:, None] == np.arange(2)
    distance_sums = distances @ is_member.astype(distances.dtype)
    cluster_sizes = is_member.sum(axis=0)
    within = distance_sums[is_member] / np.maximum(cluster_sizes[labels] - 1, 1)
    between = (distance_sums / cluster_sizes)[~is_member]
    widths = (between - within) / np.maximum(np.maximum(within, between), 1e-12)
    return float(np.where(cluster_sizes[labels] > 1, widths, 0).mean())


def compute_capped_distances(points: np.ndarray) -> np.ndarray:
    """Compute the pairwise capped (truncated L1) distance Σ min(|difference|, 1) over standardised features.

    Days are far apart only if they differ in many features. The result is float32, shape (days, days).
    """
    return _sum_capped_differences(np.ascontiguousarray(points.T, np.float32))


def compute_centre_distances(centres: np.ndarray) -> np.ndarray:
    """Compute the pairwise capped distances of a few cluster centres, in double precision."""
    return np.minimum(np.abs(centres[:, None] - centres), 1).sum(axis=2)


@njit(cache=True, nogil=True, fastmath=True)
def _sum_capped_differences(features: np.ndarray) -> np.ndarray:
    feature_count, day_count = features.shape
    distances = np.zeros((day_count, day_count), np.float32)
    for row in range(day_count):
        for feature in range(feature_count):
            value = features[feature, row]
            for column in range(day_count):
                distances[row, column] += min(abs(features[feature, column] - value), np.float32(1))
    return distances


def iter_cluster_pairs(points: np.ndarray, labels: np.ndarray) -> Iterator[ClusterPair]:
    """Yield every pair of clusters, in ascending order of the distance between their centroids.

    Each pair is standardised separately, so that a distant third cluster does not mask the difference between two.
    """
    indices_by_label = [np.flatnonzero(labels == label) for label in range(labels.max() + 1)]
    distances = compute_centre_distances(np.array([points[indices].mean(axis=0) for indices in indices_by_label]))
    for first, second in sorted(combinations(range(len(indices_by_label)), 2), key=lambda pair: distances[pair]):
        members = (indices_by_label[first], indices_by_label[second])
        stride = math.ceil(max(map(len, members)) / _MAX_DAYS_PER_CLUSTER)
        sample = np.concatenate([indices[:: min(stride, len(indices) // 2)] for indices in members])
        pair_points = _standardise_sample(points[sample])
        pair_labels = (labels[sample] == second).astype(int)
        yield ClusterPair(
            compute_pair_silhouette(compute_capped_distances(pair_points), pair_labels), pair_points, (first, second)
        )


def bisect_points(points: np.ndarray, rng: np.random.Generator) -> tuple[float, np.ndarray]:
    """Standardise `points` and split them by 2-means. Return the capped silhouette and the labels."""
    standardised = _standardise_sample(points)
    labels = fit_kmeans(standardised, 2, rng, restart_count=3).labels
    stride = math.ceil(len(points) / (3 * _MAX_DAYS_PER_CLUSTER))
    _, sample_labels = np.unique(labels[::stride], return_inverse=True)
    return compute_pair_silhouette(compute_capped_distances(standardised[::stride]), sample_labels), labels


def exceeds_unimodal_null(silhouette: float, points: np.ndarray, rng: np.random.Generator) -> bool:
    """Test by Monte Carlo whether a capped silhouette is three SDs above the mean for bisected unimodal data."""
    null_sampler = _iter_null_silhouettes(points, rng)
    null_silhouettes = np.empty(0)
    for batch_size in _NULL_BATCH_SIZES:
        null_silhouettes = np.r_[null_silhouettes, list(islice(null_sampler, batch_size))]
        null_sd = null_silhouettes.std(ddof=1)
        margin = silhouette - null_silhouettes.mean() - _CRITICAL_Z_SCORE * null_sd
        if abs(margin) > 2 * null_sd:  # More samples would not change the decision.
            break
    return bool(margin > 0)


def _iter_null_silhouettes(points: np.ndarray, rng: np.random.Generator) -> Iterator[float]:
    """Yield the capped silhouettes of bisected samples from a Gaussian copula, each of the size of `points`.

    The samples have the rank correlations, skewness and tails of `points`, but unimodal marginals.
    """
    day_count, feature_count = points.shape
    normal_scores = _standardise_sample(ndtri(pd.DataFrame(points).rank().to_numpy() / (day_count + 1)))
    # The SVD gives a square root of the correlation matrix, even if that is singular.
    _, singular_values, right_vectors = np.linalg.svd(normal_scores / np.sqrt(day_count), full_matrices=False)
    # The quantile functions of all features are concatenated, so that one interpolation evaluates them all.
    quantiles = np.concatenate([_estimate_unimodal_quantiles(column) for column in points.T])
    feature_offsets = day_count * np.arange(feature_count)
    while True:
        correlated_normals = rng.normal(size=(day_count, len(singular_values))) * singular_values @ right_vectors
        ranks = (day_count - 1) * ndtr(correlated_normals)
        sample = np.interp(ranks + feature_offsets, np.arange(len(quantiles)), quantiles)
        silhouette, _ = bisect_points(sample, rng)
        yield silhouette


def _estimate_unimodal_quantiles(values: np.ndarray) -> np.ndarray:
    """Return Grenander's unimodal estimate as quantiles: sorted values whose spacings grow away from the mode."""
    values = np.sort(values)
    window = max(len(values) // 4, 1)
    mode_index = int((values[window:] - values[:-window]).argmin()) + window // 2
    spacings = np.diff(values)
    spacings_below = isotonic_regression(spacings[:mode_index], increasing=False).x if mode_index else []
    spacings_above = isotonic_regression(spacings[mode_index:]).x
    return np.cumsum(np.r_[values[0], spacings_below, spacings_above])


def _standardise_sample(points: np.ndarray) -> np.ndarray:
    mean = points.mean(axis=0)
    return standardise_columns(points, mean, zero_negligible_sd(mean, points.std(axis=0)))
