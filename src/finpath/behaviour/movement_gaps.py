"""Find pairs of clusters that a large, clean gap in vertical movement separates.

Silhouettes weigh all standardised features alike. In a few weeks of variable days, noise in most features then masks
a difference that is large in physical units but confined to a few of them.
"""

from functools import cache

import numpy as np

from finpath.behaviour.classifier import Scaling
from finpath.seeding import generator

_TESTED_FEATURES = ("speed_mean", "diel_mean")
_MIN_SPEED_RATIO = 1.5
_MIN_SPEED = 1e-4  # m/s. The floor keeps the logarithm finite for a day without movement.
_MIN_DIEL_DIFFERENCE = 0.3  # as a fraction of the day's maximum depth
_MIN_CLUSTER_DAYS = 4
_MAX_NULL_DAYS = 100  # Larger pairs use this size's critical value, which is higher than their own.
_NULL_SAMPLE_COUNT = 1000
_SIGNIFICANCE_LEVEL = 0.05 / len(_TESTED_FEATURES)  # Bonferroni correction


def find_movement_gaps(points: np.ndarray, labels: np.ndarray, scaling: Scaling) -> np.ndarray:
    """Test each pair of clusters for a gap in `speed_mean` or `diel_mean`, where those are features.

    The difference must be large: a factor of 1.5 in speed, or 30% of the maximum depth in the diel shift. It must also
    be bimodal: |difference of means| / (sum of SDs) must exceed that of the best split of 97.5% of uniform samples.
    Speeds must pass on the logarithmic scale too, or a few days in a long tail would count as a second mode.

    Args:
        points: Standardised features, shape (days, features).
        labels: From 0 with none unused, shape (days,).
        scaling: The standardisation of `points`.

    Returns:
        Symmetric booleans, shape (clusters, clusters).
    """
    sizes = np.bincount(labels)
    has_gap = np.zeros((len(sizes), len(sizes)), bool)
    if sizes.min() < _MIN_CLUSTER_DAYS:
        return has_gap
    for index, name in enumerate(scaling.columns):
        if name not in _TESTED_FEATURES:
            continue
        values = scaling.mean[index] + scaling.sd[index] * points[:, index]
        means = np.bincount(labels, values) / sizes
        separations = _compute_separations(values, labels)
        if name == "speed_mean":
            is_large = means[:, None] >= _MIN_SPEED_RATIO * means
            log_speeds = np.log(np.maximum(values, _MIN_SPEED))
            separations = np.minimum(separations, _compute_separations(log_speeds, labels))
        else:
            is_large = means[:, None] - means >= _MIN_DIEL_DIFFERENCE
        for high, low in np.argwhere(is_large):
            critical_value = _compute_critical_separation(min(int(sizes[high] + sizes[low]), _MAX_NULL_DAYS))
            has_gap[high, low] |= separations[high, low] > critical_value
    return has_gap | has_gap.T


def _compute_separations(values: np.ndarray, labels: np.ndarray) -> np.ndarray:
    """Return (difference of means) / (sum of SDs), shape (clusters, clusters). It is NaN for equal constants."""
    sizes = np.bincount(labels)
    means = np.bincount(labels, values) / sizes
    sds = np.sqrt(np.bincount(labels, (values - means[labels]) ** 2) / (sizes - 1))
    with np.errstate(divide="ignore", invalid="ignore"):
        return (means[:, None] - means) / (sds[:, None] + sds)


@cache
def _compute_critical_separation(day_count: int) -> float:
    """Simulate the critical value of |difference of means| / (sum of SDs) for the best split of a uniform sample."""
    samples = np.sort(generator(0, "behaviour", "uniform null", day_count).random((_NULL_SAMPLE_COUNT, day_count)))
    sizes = np.arange(_MIN_CLUSTER_DAYS, day_count - _MIN_CLUSTER_DAYS + 1)

    def compute_leading_moments(values: np.ndarray, counts: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        means = values.cumsum(axis=1)[:, counts - 1] / counts
        squares = (values**2).cumsum(axis=1)[:, counts - 1] - counts * means**2
        return means, np.sqrt(squares / (counts - 1))

    low_means, low_sds = compute_leading_moments(samples, sizes)
    high_means, high_sds = compute_leading_moments(samples[:, ::-1], day_count - sizes)
    separations = ((high_means - low_means) / (low_sds + high_sds)).max(axis=1)
    return float(np.quantile(separations, 1 - _SIGNIFICANCE_LEVEL))
