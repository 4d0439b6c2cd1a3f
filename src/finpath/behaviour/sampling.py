"""Resample records with gaps, jitter and changing intervals onto a regular time grid. Intervals are in seconds."""

from collections.abc import Iterable
from dataclasses import dataclass

import numpy as np
import pandas as pd

from finpath.behaviour.days import SECOND
from finpath.config.behaviour import MAX_SAMPLING_INTERVAL

INTERVAL_TOLERANCE_FACTOR = 1.1
"""Intervals within this factor of each other count as equal."""
_MAX_INTERVAL_S = MAX_SAMPLING_INTERVAL.total_seconds()
_MAX_COMMON_INTERVAL_S = 3600  # A longer interval is not imposed on other tags.
_MIN_DAYS_AT_INTERVAL = 3  # Nor is an interval that lasts for fewer days.
_GAP_PADDING_DAYS = 4  # on each side of a long gap, so that the wavelet transform does not mix the two sides


@dataclass(frozen=True)
class RegularSeries:
    """Depths at a regular interval, on the days that have readings or are within `_GAP_PADDING_DAYS` of one."""

    times: np.ndarray
    """Naive UTC, shape (samples,)."""
    depths: np.ndarray
    """Metres, shape (samples,). Gaps are interpolated."""
    is_observed: np.ndarray
    """False for interpolated samples."""
    day_edges: np.ndarray
    """Day i has the samples day_edges[i]:day_edges[i + 1]. A day far inside a long gap has none."""

    @property
    def coverage(self) -> np.ndarray:
        """The fraction of each day's samples that were observed."""
        observed_counts = np.diff(np.r_[0, self.is_observed.cumsum()][self.day_edges])
        return observed_counts / np.maximum(np.diff(self.day_edges), 1)


def estimate_interval(times: np.ndarray) -> float:
    """Estimate the tag's programmed interval, robustly to gaps and jitter. It is NaN for fewer than three readings."""
    if len(times) < 3:
        return np.nan
    steps_s = np.diff(times) / SECOND
    median_s = np.quantile(steps_s, 0.5, method="lower")
    trimmed_mean_s = steps_s[np.abs(steps_s - median_s) <= 0.3 * median_s].mean()
    for unit_s in (300, 60, 15, 5):
        rounded_s = unit_s * round(trimmed_mean_s / unit_s)
        if abs(rounded_s - trimmed_mean_s) <= 0.015 * trimmed_mean_s:
            return float(rounded_s)
    return float(max(round(trimmed_mean_s), 1))


def estimate_daily_intervals(times: np.ndarray, days: pd.DataFrame) -> np.ndarray:
    """Apply `estimate_interval` to the readings of each of `days`."""
    bounds = np.searchsorted(times, days[["start", "end"]].to_numpy())
    return np.array([estimate_interval(times[start:stop]) for start, stop in bounds])


def list_usable_intervals(times: np.ndarray, days: pd.DataFrame, min_coverage: float) -> np.ndarray:
    """Return the interval of each day that has enough readings at that interval to be classified."""
    intervals_s = estimate_daily_intervals(times, days)
    reading_counts = np.diff(np.searchsorted(times, days[["start", "end"]].to_numpy())).ravel()
    return intervals_s[(reading_counts * intervals_s >= min_coverage * 86400) & (intervals_s <= _MAX_INTERVAL_S)]


def choose_common_interval(intervals_by_record: Iterable[np.ndarray]) -> int | None:
    """Return the longest interval in regular use, given each record's `list_usable_intervals`, or None if none."""
    record_intervals_s = []
    for intervals_s in intervals_by_record:
        short_intervals_s = intervals_s[intervals_s <= _MAX_COMMON_INTERVAL_S]
        ascending_s = np.sort(short_intervals_s if len(short_intervals_s) else intervals_s)
        if len(ascending_s):
            min_day_count = min(_MIN_DAYS_AT_INTERVAL, (len(ascending_s) + 1) // 2)
            record_intervals_s.append(int(ascending_s[-min_day_count]))
    candidates_s = [interval_s for interval_s in record_intervals_s if interval_s <= _MAX_COMMON_INTERVAL_S]
    return max(candidates_s or record_intervals_s, default=None)


def resample_depths(times: np.ndarray, depths: np.ndarray, days: pd.DataFrame, interval_s: int) -> RegularSeries:
    """Resample by nearest neighbour, within half an interval, and interpolate the gaps.

    Readings are never averaged: an average is smoother than a coarser tag's single reading, and the difference would
    be mistaken for behaviour.
    """
    day_starts = days.start.to_numpy()
    day_ends = days.end.to_numpy()
    start_indices = np.searchsorted(times, day_starts)
    stop_indices = np.searchsorted(times, day_ends)
    window = np.ones(2 * _GAP_PADDING_DAYS + 1)
    is_near_readings = np.convolve(stop_indices > start_indices, window)[_GAP_PADDING_DAYS:-_GAP_PADDING_DAYS] > 0
    times_by_day = []
    depths_by_day = []
    for day_index, (start, stop) in enumerate(zip(start_indices, stop_indices, strict=True)):
        midnight = day_starts[day_index]
        if is_near_readings[day_index]:
            first_time = midnight + _estimate_sampling_phase(times[start:stop], midnight)
            grid_times = np.arange(first_time, day_ends[day_index], interval_s * SECOND)
        else:
            grid_times = np.empty(0, "datetime64[ns]")
        neighbourhood = slice(max(start - 1, 0), stop + 1)
        times_by_day.append(grid_times)
        depths_by_day.append(sample_nearest(times[neighbourhood], depths[neighbourhood], grid_times, interval_s))
    grid_depths = np.concatenate(depths_by_day)
    is_observed = ~np.isnan(grid_depths)
    day_edges = np.r_[0, np.cumsum([len(grid_times) for grid_times in times_by_day])]
    return RegularSeries(np.concatenate(times_by_day), _fill_gaps(grid_depths, is_observed), is_observed, day_edges)


def _estimate_sampling_phase(times: np.ndarray, midnight: np.datetime64) -> np.timedelta64:
    """Estimate the delay from midnight to the tag's first scheduled reading, as a circular mean."""
    interval_s = estimate_interval(times)
    if np.isnan(interval_s):
        return np.timedelta64(0, "ns")
    elapsed_s = (times[:: len(times) // 2000 + 1] - midnight) / SECOND
    phasors = np.exp(2j * np.pi * (elapsed_s % interval_s) / interval_s)
    mean_angle = np.angle(phasors.mean())
    angle_sd = np.angle(phasors * np.exp(-1j * mean_angle)).std()
    # Readings that jitter around midnight would otherwise start some days a full interval late.
    if abs(mean_angle) <= angle_sd < 1:
        mean_angle = 0.0
    return np.timedelta64(round(1000 * interval_s * mean_angle / (2 * np.pi)) % round(1000 * interval_s), "ms")


def sample_nearest(times: np.ndarray, depths: np.ndarray, grid_times: np.ndarray, interval_s: int) -> np.ndarray:
    """Return the depth nearest to each of `grid_times`, or NaN if none is within half of `interval_s`."""
    after = np.searchsorted(times, grid_times).clip(max=len(times) - 1)
    before = np.maximum(after - 1, 0)
    nearest = np.where(np.abs(grid_times - times[before]) <= np.abs(times[after] - grid_times), before, after)
    return np.where(np.abs(times[nearest] - grid_times) / SECOND <= interval_s / 2, depths[nearest], np.nan)


def _fill_gaps(depths: np.ndarray, is_observed: np.ndarray) -> np.ndarray:
    """Interpolate each gap linearly between the means of a few readings on each side.

    A line between two single noisy readings would look like a slow dive.
    """
    if is_observed.all() or not is_observed.any():
        return depths
    observed_indices = np.flatnonzero(is_observed)
    knots = depths[observed_indices]
    cumulative_sums = np.r_[0, knots.cumsum()]
    # These index the observed samples only.
    before_gap = np.flatnonzero(np.diff(observed_indices) > 1)
    after_gap = before_gap + 1
    window_sizes = np.clip((observed_indices[after_gap] - observed_indices[before_gap]) // 4, 1, 15)
    window_starts = np.maximum(after_gap - window_sizes, 0)
    window_stops = np.minimum(after_gap + window_sizes, len(observed_indices))
    knots[before_gap] = (cumulative_sums[after_gap] - cumulative_sums[window_starts]) / (after_gap - window_starts)
    knots[after_gap] = (cumulative_sums[window_stops] - cumulative_sums[after_gap]) / (window_stops - after_gap)
    filled = depths.copy()
    filled[~is_observed] = np.interp(np.flatnonzero(~is_observed), observed_indices, knots)
    return filled
