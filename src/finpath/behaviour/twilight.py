"""Describe depth and vertical speed at dawn and dusk, and classify each day's diel vertical migration."""

import numpy as np
import pandas as pd
from scipy.ndimage import median_filter
lazy from scipy.stats import mannwhitneyu

from finpath.behaviour.days import HOUR, SECOND
from finpath.behaviour.sampling import RegularSeries
from finpath.behaviour.sun import TwilightTimes

_PERIODS = ("night", "dawn", "day", "dusk")
_COLUMN_TYPES = {
    **{f"{period}_{quantity}": float for quantity in ("depth", "speed") for period in _PERIODS},
    **{f"{event}_{quantity}": float for event in ("dawn", "dusk") for quantity in ("change", "change_minutes")},
    "migration_difference": float,
    "migration_p": float,
    "migration": "str",
}
_MIN_READINGS = 3
_MIN_BINS = 3
_SIGNIFICANCE_LEVEL = 0.05


def compute_twilight_statistics(
    series: RegularSeries, interval_s: int, days: pd.DataFrame, twilight: TwilightTimes, min_change_m: float
) -> pd.DataFrame:
    """Compute each day's statistics of night, dawn, day and dusk from its observed samples.

    Args:
        series: The depths on a regular time grid.
        interval_s: The sampling interval of `series`, in seconds.
        days: start and end of each whole day.
        twilight: The limits of dawn and dusk around each of `days`.
        min_change_m: The smallest change in depth that is timed, or that counts as a migration.

    Returns:
        A row for each day; docs/behaviour-descriptors.md defines the columns. The row is missing if the sun does not
        cross both the horizon and the twilight altitude on that date and the two adjacent dates.
    """
    rows = []
    for day_index, (start, end) in enumerate(days[["start", "end"]].to_numpy()):
        limits = np.array([times[:, day_index] for times in twilight])
        row: dict[str, float | str] = {}
        rows.append(row)
        if np.isnat(limits).any():
            continue
        times, depths = _slice_series(series, start, end)
        # The limits cycle through the start of dawn, sunrise, sunset and the end of dusk, and so through `_PERIODS`.
        period_indices = np.searchsorted(np.maximum.accumulate(limits.T.ravel()), times, "right") % len(_PERIODS)
        speeds = np.abs(np.diff(depths, prepend=np.nan)) / interval_s
        masks = {period: period_indices == index for index, period in enumerate(_PERIODS)}
        for period, mask in masks.items():
            row[f"{period}_depth"] = _compute_mean(depths[mask])
            row[f"{period}_speed"] = _compute_mean(speeds[mask])
        for dawn_start, sunrise, sunset, dusk_end in limits.T:
            if start <= sunrise < end:
                change = _measure_change(series, dawn_start, sunrise, sunrise, min_change_m)
                row["dawn_change"], row["dawn_change_minutes"] = change
            if start <= sunset < end:
                change = _measure_change(series, sunset, dusk_end, sunset, min_change_m)
                row["dusk_change"], row["dusk_change_minutes"] = change
        # A bin is an hour, or as many hours as hold `_MIN_READINGS`.
        bin_indices = (times - start) // (HOUR * int(np.ceil(_MIN_READINGS * interval_s / 3600)))
        day_means = _compute_bin_means(depths[masks["day"]], bin_indices[masks["day"]])
        night_means = _compute_bin_means(depths[masks["night"]], bin_indices[masks["night"]])
        row |= _classify_migration(day_means, night_means, min_change_m)
    return pd.DataFrame(rows, days.index, list(_COLUMN_TYPES)).astype(_COLUMN_TYPES)


def _slice_series(series: RegularSeries, start: np.datetime64, end: np.datetime64) -> tuple[np.ndarray, np.ndarray]:
    """Return the times in [`start`, `end`) and their depths, which are NaN in gaps."""
    selected = slice(*np.searchsorted(series.times, [start, end]))
    return series.times[selected], np.where(series.is_observed[selected], series.depths[selected], np.nan)


def _compute_mean(values: np.ndarray) -> float:
    observed = values[~np.isnan(values)]
    return float(observed.mean()) if len(observed) >= _MIN_READINGS else np.nan


def _measure_change(
    series: RegularSeries, start: np.datetime64, end: np.datetime64, origin: np.datetime64, min_change_m: float
) -> tuple[float, float]:
    """Measure the change in depth across the twilight from `start` to `end`.

    Returns:
        The mean depth of the following hour minus that of the preceding hour, in metres, and the time at which the
        depth first passes halfway, in minutes after `origin`. The time is NaN for a change under `min_change_m`, or if
        the crossing was not observed.
    """
    times, depths = _slice_series(series, start - HOUR, end + HOUR)
    depth_before = _compute_mean(depths[times < start])
    change_m = _compute_mean(depths[times >= end]) - depth_before
    if np.isnan(change_m) or abs(change_m) < min_change_m:
        return change_m, np.nan
    observed_indices = np.flatnonzero(~np.isnan(depths))
    progress = (median_filter(depths[observed_indices], 3, mode="nearest") - depth_before) / change_m
    crossing = int((progress >= 0.5).argmax())
    if crossing == 0 or observed_indices[crossing] - observed_indices[crossing - 1] > 1:
        return change_m, np.nan
    bracket = slice(crossing - 1, crossing + 1)
    minutes = (times[observed_indices[bracket]] - origin) / (60 * SECOND)
    return change_m, float(np.interp(0.5, progress[bracket], minutes))


def _compute_bin_means(depths: np.ndarray, bin_indices: np.ndarray) -> np.ndarray:
    """Return the mean depth of each bin that has at least `_MIN_READINGS`."""
    is_observed = ~np.isnan(depths)
    counts = np.bincount(bin_indices[is_observed])
    sums = np.bincount(bin_indices[is_observed], depths[is_observed])
    # Rounding error must not rank bins of equal depth.
    return (sums[counts >= _MIN_READINGS] / counts[counts >= _MIN_READINGS]).round(6)


def _classify_migration(day_means: np.ndarray, night_means: np.ndarray, min_change_m: float) -> dict[str, float | str]:
    """Compare the bins of day and night by the Wilcoxon rank-sum test. Single readings are too autocorrelated."""
    if min(len(day_means), len(night_means)) < _MIN_BINS:
        return {}
    difference_m = float(np.median(day_means) - np.median(night_means))
    distinct_count = len(np.unique(np.r_[day_means, night_means]))
    method = "exact" if distinct_count == len(day_means) + len(night_means) else "asymptotic"
    p_value = float(mannwhitneyu(day_means, night_means, method=method).pvalue) if distinct_count > 1 else 1.0
    migration = "none"
    if abs(difference_m) >= min_change_m and p_value < _SIGNIFICANCE_LEVEL:
        migration = "normal" if difference_m > 0 else "reverse"
    return {"migration_difference": difference_m, "migration_p": p_value, "migration": migration}
