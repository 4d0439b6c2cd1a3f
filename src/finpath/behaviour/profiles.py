"""Aggregate each cluster's readings: time at depth, time at temperature, and phase locking."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
import pandas as pd

from finpath.behaviour.rhythms import compute_phase_locking

_MAX_BIN_COUNT = 25


@dataclass(frozen=True, eq=False)
class ClusterProfiles:
    """Aggregates of the readings of all animals, by cluster."""

    depth_counts: pd.Series
    """Counts of readings by (cluster, night, value), with values rounded to 0.1 m."""
    temperature_counts: pd.Series
    """The same, with values rounded to 0.1 °C."""
    phase_locking: pd.DataFrame
    """The rows of `compute_phase_locking` for every animal."""


def compute_profiles(days: pd.DataFrame, load_series: Callable[[str], pd.DataFrame]) -> ClusterProfiles:
    """Aggregate the readings in one pass over each animal's series. `days` has animal, start, end and cluster."""
    depth_counts = []
    temperature_counts = []
    phase_locking = []
    for animal, animal_days in days.groupby("animal"):
        if animal_days.cluster.isna().all():
            continue
        series = load_series(str(animal))
        day_indices = np.searchsorted(animal_days.start.to_numpy(), series.time.to_numpy(), "right") - 1
        series = series.assign(day=day_indices, cluster=animal_days.cluster.to_numpy(int, na_value=0)[day_indices])
        series = series[(series.cluster > 0) & series.depth.notna()]
        depth_counts.append(_count_values(series, "depth"))
        temperature_counts.append(_count_values(series, "temperature"))
        phase_locking.append(compute_phase_locking(series))
    return ClusterProfiles(_sum_counts(depth_counts), _sum_counts(temperature_counts), pd.concat(phase_locking))


def compute_cluster_quantiles(counts: pd.Series, cluster_id: int, probabilities: list[float]) -> np.ndarray:
    """Return the quantiles of one cluster's readings from `ClusterProfiles` counts, or NaN if it has no readings."""
    cluster_counts = counts[counts.index.get_level_values("cluster") == cluster_id].groupby(level="value").sum()
    if cluster_counts.empty:
        return np.full(len(probabilities), np.nan)
    return np.quantile(cluster_counts.index, probabilities, weights=cluster_counts.to_numpy(), method="inverted_cdf")


def compute_time_histogram(counts: pd.Series, has_daylight: bool) -> pd.DataFrame | None:
    """Compute the fraction of each cluster's time in each bin of depth or temperature.

    Args:
        counts: The depth or temperature counts of `ClusterProfiles`.
        has_daylight: Whether day and night are known for every animal.

    Returns:
        cluster, light (all, day or night), lower, upper and share, which sums to 1 for each cluster and light. A bin
        includes its lower edge. The result is None if there are no readings.
    """
    if counts.empty:
        return None
    table = counts.rename("readings").reset_index()
    edges = _choose_bin_edges(table.value, table.readings)
    table["bin"] = np.searchsorted(edges, table.value + 1e-9, "right") - 1
    tables = [table.assign(light="all")]
    if has_daylight:
        tables.append(table.assign(light=np.where(table.night, "night", "day")))
    bin_counts = pd.concat(tables).groupby(["cluster", "light", "bin"]).readings.sum().unstack()
    bin_counts = bin_counts.reindex(columns=range(len(edges) - 1)).fillna(0)
    histogram = bin_counts.div(bin_counts.sum(axis=1), axis=0).stack().rename("share").reset_index()
    histogram = histogram.assign(lower=edges[histogram["bin"]], upper=edges[histogram["bin"] + 1])
    return histogram[["cluster", "light", "lower", "upper", "share"]]


def _count_values(series: pd.DataFrame, column: str) -> pd.Series:
    values = series[column].astype(float).round(1) if column in series else np.nan
    return series[["cluster", "night"]].assign(value=values).value_counts(sort=False)


def _sum_counts(counts: list[pd.Series]) -> pd.Series:
    return pd.concat(counts).groupby(level=["cluster", "night", "value"]).sum()


def _choose_bin_edges(values: pd.Series, weights: pd.Series) -> np.ndarray:
    """Return bins of one round width over the central 99.8%, with the outer two extended to the extreme values."""
    lower, upper = np.quantile(values, [0.001, 0.999], weights=weights, method="inverted_cdf")
    round_widths = np.outer(10.0 ** np.arange(-1, 4), [1, 2, 5]).ravel()
    width = round_widths[np.searchsorted(round_widths, (upper - lower) / _MAX_BIN_COUNT)]
    min_bin, lower_bin, upper_bin, max_bin = np.floor(
        np.array([values.min(), lower, upper, values.max()]) / width + 1e-9
    )
    return (np.r_[min_bin, np.arange(lower_bin + 1, upper_bin + 1), max_bin + 1] * width).round(1)
