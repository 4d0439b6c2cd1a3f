"""Select the number of clusters k: elbow, silhouette and gap curves, and the rule behind `k: auto`."""

import math
from typing import NamedTuple

import numpy as np
import pandas as pd
from scipy.spatial.distance import pdist, squareform

from finpath.behaviour.classifier import Scaling
from finpath.behaviour.kmeans import Partition, fit_kmeans
from finpath.behaviour.movement_gaps import find_movement_gaps
from finpath.behaviour.partitions import resize_partition
from finpath.behaviour.pca import rotate_to_principal_axes
from finpath.behaviour.separation import (
    compute_capped_distances,
    compute_silhouette,
    exceeds_unimodal_null,
    iter_cluster_pairs,
)
from finpath.config.behaviour import Behaviour

MAX_K = 15
WEAK_SILHOUETTE = 0.25
"""A capped silhouette below this indicates a continuum of days, at any sample size."""
DISTINCT_SILHOUETTE = 0.37
"""The capped silhouette of two clusters that separate fully on a third of the features, and not at all on the rest."""
SUBSAMPLE_COUNT = 20
_TESTED_PAIR_COUNT = 3
_SILHOUETTE_TOLERANCE = 0.05
_EXTRA_CLUSTER_COUNTS = (-1, 2, 4, 6)
_MAX_DAYS = 1500  # The curves need all pairwise distances, so larger studies are subsampled.
_MAX_SUBSAMPLE_DAYS = 400
_RESTART_BUDGET = 12_000  # days × k-means restarts, at each k
_GAP_REFERENCE_BUDGET = 2000  # days, summed over the gap statistic's reference sets


class _Candidate(NamedTuple):
    """A partition into k clusters, derived from k-means with k + `extra_clusters`."""

    labels: np.ndarray
    extra_clusters: int
    min_pair_silhouette: float
    """The minimum capped silhouette of any two clusters. Below `WEAK_SILHOUETTE` it is only an upper bound."""


def compute_k_curves(points: np.ndarray, rng: np.random.Generator, scaling: Scaling | None = None) -> pd.DataFrame:
    """Compute the cluster validity indices for each k from 1 to `MAX_K`.

    Args:
        points: Standardised features, shape (days, features).
        rng: The source of subsamples, k-means restarts and null data sets.
        scaling: The standardisation of `points`. Without it, gaps in movement do not make clusters distinct.

    Returns:
        A row for each k. wss, silhouette, gap and gap_se are FishDiveR's curves, for the k-means partition. The other
        columns describe the best separated of that partition and those derived from `spare` extra clusters: its
        capped_silhouette, that of its weakest_pair, and whether every pair is `distinct`.
    """
    points = _subsample_points(points, _MAX_DAYS, rng)
    restart_count = int(np.clip(_RESTART_BUDGET // len(points), 10, 300))
    partitions = _fit_partitions(points, MAX_K, restart_count, rng)
    euclidean_distances = squareform(pdist(points))
    capped_distances = compute_capped_distances(points)
    rows = []
    for k, partition in partitions.items():
        candidate = _select_candidate(points, capped_distances, partitions, k, rng)
        rows.append(
            {
                "k": k,
                "wss": partition.wss,
                "silhouette": compute_silhouette(euclidean_distances, partition.labels),
                "log_dispersion": _compute_log_dispersion(points, partition.labels),
                "capped_silhouette": compute_silhouette(capped_distances, candidate.labels),
                "weakest_pair": _compute_min_pair_silhouette(points, candidate.labels, stop_below=-np.inf),
                "distinct": _are_clusters_distinct(points, candidate, scaling, rng),
                "spare": candidate.extra_clusters,
            }
        )
    curves = pd.DataFrame(rows)
    reference_dispersions = _simulate_reference_dispersions(points, len(partitions), rng)
    gap, standard_error = compute_gap_statistic(curves.pop("log_dispersion").to_numpy(), reference_dispersions)
    curves.insert(3, "gap", gap)
    curves.insert(4, "gap_se", standard_error)
    return curves


def choose_k(curves: pd.DataFrame) -> int:
    """Return the largest k in the result of `compute_k_curves` at which all clusters are distinct, or else 1."""
    return int(max(curves.k[curves.distinct], default=1))


def compute_k_frequencies(
    points: np.ndarray, curves: pd.DataFrame, scaling: Scaling, rng: np.random.Generator
) -> np.ndarray:
    """Return, for each row of `curves`, the fraction of 80% subsamples of `points` that select its k."""
    max_k = min(choose_k(curves) + 3, len(curves))
    subsample_size = min(math.ceil(4 * len(points) / 5), _MAX_SUBSAMPLE_DAYS)
    selected_ks = [
        _choose_subsample_k(_subsample_points(points, subsample_size, rng), max_k, scaling, rng)
        for _ in range(SUBSAMPLE_COUNT)
    ]
    return np.bincount(selected_ks, minlength=len(curves) + 1)[1:] / SUBSAMPLE_COUNT


def get_extra_cluster_count(curves: pd.DataFrame | None, k: int, settings: Behaviour) -> int:
    """Return the `extra_clusters` of the partition that `k: auto` selected. A configured k uses plain k-means (0)."""
    if curves is None or settings.k != "auto":
        return 0
    return int(curves.set_index("k").spare[k])


def compute_gap_statistic(observed: np.ndarray, reference: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Compute Tibshirani's gap statistic, mean(log W*) − log W.

    Args:
        observed: The log within-cluster dispersion log W, shape (k,).
        reference: log W* of data sets without clusters, shape (reference sets, k).

    Returns:
        The gap and its standard error, each of shape (k,).
    """
    gap = reference.mean(axis=0) - observed
    standard_error = reference.std(axis=0, ddof=1) * np.sqrt(1 + 1 / len(reference))
    return gap, standard_error


def _choose_subsample_k(points: np.ndarray, max_k: int, scaling: Scaling, rng: np.random.Generator) -> int:
    """Apply the rule of `choose_k` from `max_k` downwards, without computing the curves."""
    partitions = _fit_partitions(points, min(max_k + 4, MAX_K), 8, rng)
    capped_distances = compute_capped_distances(points)
    for k in range(min(max_k, len(partitions)), 1, -1):
        candidate = _select_candidate(points, capped_distances, partitions, k, rng)
        if _are_clusters_distinct(points, candidate, scaling, rng):
            return k
    return 1


def _subsample_points(points: np.ndarray, max_count: int, rng: np.random.Generator) -> np.ndarray:
    if len(points) <= max_count:
        return points
    return points[np.sort(rng.choice(len(points), max_count, replace=False))]


def _fit_partitions(
    points: np.ndarray, max_k: int, restart_count: int, rng: np.random.Generator
) -> dict[int, Partition]:
    max_k = min(max_k, len(points) - 1, len(np.unique(points, axis=0)))
    return {k: fit_kmeans(points, k, rng, restart_count) for k in range(1, max_k + 1)}


def _select_candidate(
    points: np.ndarray, capped_distances: np.ndarray, partitions: dict[int, Partition], k: int, rng: np.random.Generator
) -> _Candidate:
    """Return the partition into k clusters whose least separated pair has the highest capped silhouette."""
    baseline = partitions[k]
    best = _Candidate(baseline.labels, 0, _compute_min_pair_silhouette(points, baseline.labels, WEAK_SILHOUETTE))
    if k == 1:
        return best
    for extra_clusters in _EXTRA_CLUSTER_COUNTS:
        if k + extra_clusters not in partitions:
            continue
        alternative = resize_partition(points, partitions[k + extra_clusters], k, rng)
        if len(alternative.centres) != k or np.isclose(alternative.wss, baseline.wss):
            continue
        threshold = float(np.fmax(best.min_pair_silhouette + 1e-3, DISTINCT_SILHOUETTE))
        min_pair_silhouette = _compute_min_pair_silhouette(points, alternative.labels, threshold)
        if np.isnan(min_pair_silhouette) or min_pair_silhouette < threshold:
            continue
        # A few outliers separate well from all other days, but would mask the differences among those.
        min_silhouette = compute_silhouette(capped_distances, baseline.labels) - _SILHOUETTE_TOLERANCE
        if compute_silhouette(capped_distances, alternative.labels) >= min_silhouette:
            best = _Candidate(alternative.labels, extra_clusters, min_pair_silhouette)
    return best


def _compute_min_pair_silhouette(points: np.ndarray, labels: np.ndarray, stop_below: float) -> float:
    """Return the minimum capped silhouette over pairs of clusters, or the first that is below `stop_below`.

    The result is NaN for a single cluster, or if any cluster has fewer than two days.
    """
    if not labels.max() or np.bincount(labels).min() < 2:
        return np.nan
    minimum = np.inf
    for pair in iter_cluster_pairs(points, labels):
        minimum = min(minimum, pair.silhouette)
        if minimum < stop_below:
            break
    return minimum


def _are_clusters_distinct(
    points: np.ndarray, candidate: _Candidate, scaling: Scaling | None, rng: np.random.Generator
) -> bool:
    """Test that every pair of clusters has a gap in movement, or else is separated by its silhouette.

    Each of the latter must pass the silhouette threshold, and the weakest of them must reject a unimodal null.
    """
    if np.isnan(candidate.min_pair_silhouette):
        return False
    k = candidate.labels.max() + 1
    has_gap = find_movement_gaps(points, candidate.labels, scaling) if scaling else np.zeros((k, k), bool)
    # Any continuum can be cut into many parts, so the threshold is higher for more than two clusters.
    threshold = WEAK_SILHOUETTE if k == 2 else DISTINCT_SILHOUETTE
    if candidate.min_pair_silhouette < threshold and not has_gap.any():
        return False
    pairs = []
    for pair in iter_cluster_pairs(points, candidate.labels):
        if has_gap[pair.labels]:
            continue
        if pair.silhouette < threshold:
            return False
        pairs.append(pair)
    # The null silhouette is higher for small samples, so those pairs are the most likely to fail.
    pairs.sort(key=lambda pair: pair.silhouette - len(pair.points) ** -0.5)
    return all(exceeds_unimodal_null(pair.silhouette, pair.points, rng) for pair in pairs[:_TESTED_PAIR_COUNT])


def _compute_log_dispersion(points: np.ndarray, labels: np.ndarray) -> float:
    total = sum(pdist(points[labels == label]).sum() / size for label, size in enumerate(np.bincount(labels)))
    return float(np.log(total / 2)) if total else np.nan


def _simulate_reference_dispersions(points: np.ndarray, max_k: int, rng: np.random.Generator) -> np.ndarray:
    """Return log W* of uniform samples over the points' principal-axis bounding box, shape (reference sets, max_k)."""
    rotated = rotate_to_principal_axes(points)
    set_count = int(np.clip(_GAP_REFERENCE_BUDGET // len(points), 10, 100))
    reference_sets = rng.uniform(rotated.min(axis=0), rotated.max(axis=0), (set_count, *rotated.shape))
    dispersions = np.empty((set_count, max_k))
    for set_index, sample in enumerate(reference_sets):
        for k in range(1, max_k + 1):
            labels = fit_kmeans(sample, k, rng, restart_count=1).labels
            dispersions[set_index, k - 1] = _compute_log_dispersion(sample, labels)
    return dispersions
