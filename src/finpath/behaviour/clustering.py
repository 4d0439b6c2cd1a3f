"""Build the standardised feature space of pooled days, and find clusters in it."""

from dataclasses import dataclass

import numpy as np
import pandas as pd

from finpath.behaviour.classifier import Classifier, Scaling, compute_component_scores
from finpath.behaviour.partitions import fit_partition
from finpath.behaviour.pca import PrincipalComponents, fit_pca, fit_scaler
from finpath.behaviour.pooling import PooledDays
from finpath.config.behaviour import Behaviour
from finpath.errors import InputError, NotApplicableError

_MIN_DAYS_FOR_AUTO_K = 3


@dataclass(frozen=True, eq=False)
class FeatureSpace:
    """The standardised features of the usable days, and the transforms that produced them."""

    wavelet_scaling: Scaling
    components: list[list[float]]
    """Unit eigenvectors, shape (components, wavelet columns)."""
    feature_scaling: Scaling
    scores: pd.DataFrame
    """The principal component scores of each usable day, indexed as in `PooledDays.days`."""
    points: np.ndarray
    """The input to k-means, shape (usable days, features)."""
    pca: PrincipalComponents | None
    """None if the components came from a saved classifier, or wavelets are not used."""


def fit_feature_space(pooled: PooledDays, settings: Behaviour) -> FeatureSpace:
    """Join the selected statistics to the wavelet PCA scores, and standardise them (Beale et al. 2026, section 2.3).

    Args:
        pooled: The result of `pool_days`. Only its usable days are used.
        settings: `variance` and `components` set the number of components, and `k` the minimum number of days.

    Returns:
        The fitted transforms and the transformed days.

    Raises:
        NotApplicableError: If there are too few usable days for `settings.k`, or there are no features.
    """
    day_count = int(pooled.usable_mask.sum())
    min_day_count = _MIN_DAYS_FOR_AUTO_K if settings.k == "auto" else settings.k + 1
    if day_count < min_day_count:
        raise NotApplicableError(
            f"too few usable whole days of depths: {day_count}, where behaviour.k: {settings.k} needs {min_day_count}. "
            "Pool more tags, lower k, or apply a saved classifier"
        )
    wavelets = pooled.wavelets[pooled.usable_mask]
    wavelet_scaling = Scaling(columns=[], mean=[], sd=[])
    components = []
    pca = None
    if pooled.uses_wavelets:
        pca = fit_pca(wavelets.to_numpy(), settings.variance, settings.components)
        wavelet_scaling = _build_scaling(wavelets, pca.mean, pca.sd)
        components = pca.eigenvectors.tolist()
    scores = compute_component_scores(wavelets, wavelet_scaling, components)
    features = pooled.statistics.loc[pooled.usable_mask, pooled.feature_columns].join(scores)
    if features.columns.empty:
        raise NotApplicableError(
            "the wavelet statistics are the same on every day, and behaviour.features selects no other feature"
        )
    feature_scaling = _build_scaling(features, *fit_scaler(features.to_numpy(float), ddof=1))
    return FeatureSpace(wavelet_scaling, components, feature_scaling, scores, feature_scaling.transform(features), pca)


def apply_feature_space(pooled: PooledDays, classifier: Classifier) -> FeatureSpace:
    """Standardise and project the usable days with the transforms of a saved classifier."""
    if not pooled.usable_mask.any():
        raise NotApplicableError("no day has every feature that behaviour.classifier needs")
    if missing_columns := [name for name in classifier.wavelets.columns if name not in pooled.wavelets]:
        raise InputError(
            f"behaviour.classifier: wavelets.columns has {missing_columns[0]!r}, which its measures do not produce. "
            "Fit it again."
        )
    scores = compute_component_scores(pooled.wavelets[pooled.usable_mask], classifier.wavelets, classifier.components)
    points = classifier.features.transform(pooled.statistics[pooled.usable_mask].join(scores))
    return FeatureSpace(classifier.wavelets, classifier.components, classifier.features, scores, points, None)


def find_clusters(
    space: FeatureSpace, mean_depths: np.ndarray, k: int, rng: np.random.Generator, extra_clusters: int = 0
) -> tuple[np.ndarray, np.ndarray]:
    """Cluster the days, and order the clusters from the shallowest to the deepest.

    Args:
        space: The standardised features.
        mean_depths: The mean depth of each usable day in metres, shape (usable days,).
        k: The number of clusters.
        rng: The source of k-means restarts.
        extra_clusters: As in `fit_partition`. 0 gives plain k-means.

    Returns:
        The labels from 0, shape (usable days,), and the centroids, shape (k, features).

    Raises:
        NotApplicableError: If there are fewer than `k` distinct days.
    """
    partition = fit_partition(space.points, k, rng, extra_clusters=extra_clusters)
    if len(partition.centres) < k:
        raise NotApplicableError(
            f"there are only {len(partition.centres)} different days, too few for behaviour.k: {k}"
        )
    cluster_depths = np.bincount(partition.labels, mean_depths) / np.bincount(partition.labels)
    _, first_day_indices = np.unique(partition.labels, return_index=True)
    order = np.lexsort((first_day_indices, cluster_depths))
    return np.argsort(order)[partition.labels], partition.centres[order]


def _build_scaling(table: pd.DataFrame, mean: np.ndarray, sd: np.ndarray) -> Scaling:
    return Scaling(columns=list(table.columns), mean=mean.tolist(), sd=sd.tolist())
