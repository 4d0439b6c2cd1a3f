"""Exclude outlier days, which would each take a cluster and compress the standardised features of the rest."""

from dataclasses import replace

import numpy as np
import pandas as pd
from scipy.spatial import KDTree

from finpath.behaviour.clustering import fit_feature_space
from finpath.behaviour.pooling import REASON_OUTLIER, PooledDays
from finpath.config.behaviour import Behaviour

_MIN_REMAINING_DAYS = 14
_NEIGHBOUR_DISTANCE_FACTOR = 3.0  # times the 90th percentile of the nearest-neighbour distances
_OUTLIER_SCORE = 1
_EXTREME_OUTLIER_SCORE = 3
_LEAKAGE_WINDOW = pd.Timedelta(hours=50)


def exclude_outliers(pooled: PooledDays, settings: Behaviour) -> PooledDays:
    """Mark outlier days with `REASON_OUTLIER`, unless `settings.outlying_days` is `keep`.

    A day is an outlier if its nearest-neighbour distance in standardised features is over three times the 90th
    percentile, and that distance alone contributes as much variance as one feature. Features are standardised again
    after each exclusion, which may unmask other outliers. Beyond 10% of the days only extreme outliers are excluded.
    With a configured k the limit is 5%, since the user may have counted them as a cluster.
    """
    if settings.outlying_days == "keep":
        return pooled
    if settings.k == "auto":
        max_fraction = 0.1
        min_day_count = _MIN_REMAINING_DAYS
    else:
        max_fraction = 0.05
        min_day_count = max(_MIN_REMAINING_DAYS, 2 * settings.k)
    remaining_quota = max(2, max_fraction * pooled.usable_mask.sum())
    while pooled.usable_mask.sum() > min_day_count:
        points = fit_feature_space(pooled, settings).points
        usable_index = pooled.days.index[pooled.usable_mask]
        scores = _compute_outlier_scores(points)
        is_within_quota = (scores >= _OUTLIER_SCORE).sum() <= remaining_quota
        if scores.max() < (_OUTLIER_SCORE if is_within_quota else _EXTREME_OUTLIER_SCORE):
            break
        # Exclude only the highest score: adjacent days may be outliers only through its wavelet leakage.
        outlier_index = usable_index[scores.argmax()]
        days = pooled.days.assign(reason=pooled.days.reason.mask(pooled.days.index == outlier_index, REASON_OUTLIER))
        pooled = _clip_wavelet_leakage(replace(pooled, days=days), outlier_index, points, usable_index)
        remaining_quota -= 1
    return pooled


def _compute_outlier_scores(points: np.ndarray) -> np.ndarray:
    """Return the squared k-nearest-neighbour distance over the number of days for isolated days, and 0 for the rest."""
    # The longer a record, the more of its outliers may resemble each other.
    neighbour_rank = int(np.ceil(np.sqrt(len(points)) / 10))
    distances, _ = KDTree(points).query(points, [neighbour_rank + 1])  # The nearest point is the day itself.
    distances = distances.ravel()
    is_isolated = distances > _NEIGHBOUR_DISTANCE_FACTOR * np.quantile(distances, 0.9)
    return np.where(is_isolated, distances**2 / len(points), 0)


def _clip_wavelet_leakage(
    pooled: PooledDays, outlier_index: int, points: np.ndarray, usable_index: pd.Index
) -> PooledDays:
    """Limit the power that an outlier leaks into adjacent days, because a wavelet's support spans several days.

    The wavelet statistics of each adjacent day are capped at those of its nearest neighbour in the other features.
    """
    days = pooled.days
    is_same_animal = days.animal[usable_index] == days.animal[outlier_index]
    time_differences = (days.start[usable_index] - days.start[outlier_index]).abs()
    is_adjacent = (is_same_animal & (time_differences <= _LEAKAGE_WINDOW)).to_numpy()
    if not (pooled.uses_wavelets and pooled.feature_columns) or is_adjacent.all():
        return pooled
    non_wavelet_points = points[:, : len(pooled.feature_columns)]
    _, neighbours = KDTree(non_wavelet_points[~is_adjacent]).query(non_wavelet_points[is_adjacent])
    adjacent_index = usable_index[is_adjacent]
    neighbour_index = usable_index[~is_adjacent][neighbours]
    wavelets = pooled.wavelets.copy()
    wavelets.loc[adjacent_index] = np.minimum(wavelets.loc[adjacent_index], wavelets.loc[neighbour_index].to_numpy())
    return replace(pooled, wavelets=wavelets)
