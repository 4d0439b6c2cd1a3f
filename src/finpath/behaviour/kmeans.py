"""k-means by Hartigan's method, which escapes many of the local optima at which Lloyd's algorithm stops.

scikit-learn's `KMeans` is not used, because selecting k needs about 1,750 small fits. On 180 simulated days at one
minute, it made the whole behaviour run 3.3 times slower with the same restarts (7.1 CPU seconds against 2.2). With
one restart the run was still 1.8 times slower, and the sums of squares were up to 67% above FishDiveR's.
"""

from dataclasses import dataclass

import numpy as np
from numba import njit


@dataclass(frozen=True)
class Partition:
    """An assignment of points to clusters."""

    labels: np.ndarray
    """From 0 with none unused, shape (points,)."""
    centres: np.ndarray
    """The centroids, shape (clusters, features)."""
    wss: float
    """The within-cluster sum of squares."""


def fit_kmeans(points: np.ndarray, k: int, rng: np.random.Generator, restart_count: int | None = None) -> Partition:
    """Minimise the within-cluster sum of squares from several initialisations (Beale et al. 2026, section 2.3).

    Args:
        points: Standardised features, shape (days, features).
        k: The number of clusters. The result has fewer if there are fewer distinct points.
        rng: The source of the initialisations.
        restart_count: The number of initialisations. By default small data sets get the most, because their local
            optima differ the most and are the cheapest to find.

    Returns:
        The best partition.
    """
    restart_count = restart_count or int(np.clip(100_000 // len(points), 20, 500))
    uniforms = rng.random((restart_count if k > 1 else 1, k))
    return _build_partition(points, _run_restarts(np.ascontiguousarray(points, float), uniforms))


def refine_partition(points: np.ndarray, initial_labels: np.ndarray) -> Partition:
    """Return the local optimum that Hartigan's method reaches from `initial_labels`."""
    unique_labels, labels = np.unique(initial_labels, return_inverse=True)
    _run_hartigan(np.ascontiguousarray(points, float), labels, len(unique_labels))
    return _build_partition(points, labels)


def assign_nearest_centres(points: np.ndarray, centres: np.ndarray) -> np.ndarray:
    """Return the index of the nearest of `centres` to each point by Euclidean distance, shape (points,)."""
    distances = np.stack([np.linalg.norm(points - centre, axis=1) for centre in centres], axis=1)
    return distances.argmin(axis=1)


def _build_partition(points: np.ndarray, labels: np.ndarray) -> Partition:
    _, labels = np.unique(labels, return_inverse=True)
    centres = np.array([points[labels == label].mean(axis=0) for label in range(labels.max() + 1)])
    return Partition(labels, centres, float(((points - centres[labels]) ** 2).sum()))


@njit(cache=True, nogil=True, fastmath=True, inline="always")
def _compute_squared_distance(first: np.ndarray, first_row: int, second: np.ndarray, second_row: int) -> float:
    total = 0.0
    for column in range(first.shape[1]):
        total += (first[first_row, column] - second[second_row, column]) ** 2
    return total


@njit(cache=True, nogil=True, fastmath=True)
def _initialise_labels(points: np.ndarray, uniforms: np.ndarray, labels: np.ndarray, use_kmeans_pp: bool) -> None:
    """Draw one centre for each of `uniforms`, by k-means++ or uniformly (Forgy), and set `labels` to the nearest."""
    min_squared_distances = np.full(len(points), 1e300)
    weights = np.ones(len(points))
    for cluster in range(len(uniforms)):
        remaining_weight = uniforms[cluster] * weights.sum()
        centre_row = 0
        while centre_row < len(points) - 1 and remaining_weight >= weights[centre_row]:
            remaining_weight -= weights[centre_row]
            centre_row += 1
        for row in range(len(points)):
            squared_distance = _compute_squared_distance(points, row, points, centre_row)
            if squared_distance < min_squared_distances[row]:
                min_squared_distances[row] = squared_distance
                labels[row] = cluster
            weights[row] = min_squared_distances[row] if use_kmeans_pp else np.sign(min_squared_distances[row])


@njit(cache=True, nogil=True, fastmath=True)
def _run_hartigan(points: np.ndarray, labels: np.ndarray, k: int) -> float:
    """Update `labels` in place until no point moves, and return the within-cluster sum of squares.

    A point moves from cluster a to b if n_b d_b² / (n_b + 1) < n_a d_a² / (n_a − 1), where n is the cluster's size and
    d the point's distance from its centroid.
    """
    point_count, feature_count = points.shape
    centres = np.zeros((k, feature_count))
    sizes = np.zeros(k)
    for row in range(point_count):
        sizes[labels[row]] += 1
        for column in range(feature_count):
            centres[labels[row], column] += (points[row, column] - centres[labels[row], column]) / sizes[labels[row]]
    row = 0
    steps_since_move = 0
    for _ in range(300 * point_count):
        source = labels[row]
        target = source
        if sizes[source] > 1:
            squared_distance = _compute_squared_distance(points, row, centres, source)
            min_cost = squared_distance * sizes[source] / (sizes[source] - 1) - 1e-12
            for cluster in range(k):
                cost = _compute_squared_distance(points, row, centres, cluster) * sizes[cluster] / (sizes[cluster] + 1)
                if cluster != source and cost < min_cost:
                    min_cost = cost
                    target = cluster
        steps_since_move += 1
        if target != source:
            sizes[source] -= 1
            sizes[target] += 1
            for column in range(feature_count):
                centres[source, column] -= (points[row, column] - centres[source, column]) / sizes[source]
                centres[target, column] += (points[row, column] - centres[target, column]) / sizes[target]
            labels[row] = target
            steps_since_move = 0
        if steps_since_move == point_count:
            break
        row = row + 1 if row + 1 < point_count else 0
    wss = 0.0
    for row in range(point_count):
        wss += _compute_squared_distance(points, row, centres, labels[row])
    return wss


@njit(cache=True, nogil=True)
def _run_restarts(points: np.ndarray, uniforms: np.ndarray) -> np.ndarray:
    """Return the best labels over the rows of `uniforms`, shape (restarts, k), alternating the two initialisations."""
    restart_count, k = uniforms.shape
    best_labels = np.zeros(len(points), np.int64)
    min_wss = np.inf
    for restart in range(restart_count):
        labels = np.zeros(len(points), np.int64)
        _initialise_labels(points, uniforms[restart], labels, restart % 2 == 0)
        wss = _run_hartigan(points, labels, k)
        if wss < min_wss:
            best_labels = labels
            min_wss = wss
    return best_labels
