"""Find the days on which an animal's daily statistics shift to a new mean."""

import itertools

import numpy as np
import pandas as pd
from scipy.special import ndtri

from finpath.behaviour.depth_statistics import COMPARISON_COLUMNS

_MIN_SEGMENT_DAYS = 5
_COLUMNS = [
    "animal", "date", "days_before", "days_after", "measure", "before", "after", "shift", "cluster_before",
    "cluster_after",
]  # fmt: skip


def find_change_points(days: pd.DataFrame, penalty_factor: float) -> pd.DataFrame:
    """Segment each animal's record by changes in the mean of `COMPARISON_COLUMNS`.

    Args:
        days: animal, date, cluster and `COMPARISON_COLUMNS` of the classified days, in date order for each animal.
        penalty_factor: The penalty for a change, as a multiple of the BIC's (statistics + 1) × log(days).

    Returns:
        A row for each change. date is the first day after it. measure is the statistic with the largest shift, in SDs
        of its day-to-day noise, and before and after are its means. The clusters are each segment's most frequent.
    """
    rows = []
    for animal, animal_days in days.groupby("animal"):
        if len(animal_days) < 2 * _MIN_SEGMENT_DAYS:
            continue
        statistics = animal_days[list(COMPARISON_COLUMNS)]
        noise_sd = statistics.apply(_estimate_noise_sd)
        noise_sd = noise_sd[noise_sd > 1e-9]
        scaled = (statistics[noise_sd.index] / noise_sd).to_numpy()
        penalty = penalty_factor * (len(noise_sd) + 1) * np.log(len(scaled))
        edges = segment_series(scaled, penalty, _MIN_SEGMENT_DAYS)
        segments = [animal_days.iloc[start:stop] for start, stop in itertools.pairwise(edges)]
        for before, after in itertools.pairwise(segments):
            shifts = (after[noise_sd.index].mean() - before[noise_sd.index].mean()) / noise_sd
            measure = shifts.abs().idxmax()
            rows.append(
                {
                    "animal": animal,
                    "date": after.date.iloc[0],
                    "days_before": len(before),
                    "days_after": len(after),
                    "measure": measure,
                    "before": before[measure].mean(),
                    "after": after[measure].mean(),
                    "shift": shifts[measure],
                    "cluster_before": before.cluster.mode()[0],
                    "cluster_after": after.cluster.mode()[0],
                }
            )
    return pd.DataFrame(rows, columns=_COLUMNS)


def segment_series(values: np.ndarray, penalty: float, min_length: int) -> list[int]:
    """Minimise the within-segment sum of squares plus `penalty` for each change, by optimal partitioning.

    This is the exact minimum, which PELT also finds.

    Args:
        values: Shape (length, variables), with length at least `min_length`.
        penalty: The cost of one change.
        min_length: The length of the shortest segment.

    Returns:
        The ascending edges of the segments, from 0 to the length.
    """
    cumulative_sums = np.cumulative_sum(values - values.mean(axis=0), axis=0, include_initial=True)
    min_costs = np.r_[0, np.full(len(values), np.inf)]
    best_starts = np.zeros(len(values) + 1, int)
    for stop in range(min_length, len(values) + 1):
        starts = np.arange(stop - min_length + 1)
        # The total sum of squares is the same for every segmentation, so only the explained part is compared.
        explained = ((cumulative_sums[stop] - cumulative_sums[starts]) ** 2).sum(axis=1) / (stop - starts)
        costs = min_costs[starts] - explained + penalty
        best_starts[stop] = costs.argmin()
        min_costs[stop] = costs.min()
    edges = [len(values)]
    while edges[-1]:
        edges.append(int(best_starts[edges[-1]]))
    return edges[::-1]


def _estimate_noise_sd(values: pd.Series) -> float:
    """Estimate the SD of day-to-day noise from the median absolute difference, or the RMS difference if that is 0."""
    differences = np.abs(np.diff(values))
    difference_sd = np.median(differences) / ndtri(0.75) or np.sqrt(np.mean(differences**2))
    return float(difference_sd / np.sqrt(2))
