"""Detect single dives in a depth record, measure their phases and shapes, and summarise them by day."""

import numpy as np
import pandas as pd
from numba import njit

from finpath.behaviour.days import SECOND, find_day_indices
from finpath.config.behaviour import DiveSettings

SHAPES = ("V", "U", "square")
"""In ascending order of the fraction of a dive that is spent in its bottom phase."""
_MIN_READINGS = 2
_MIN_SHAPE_READINGS = 10
_GAP_INTERVAL_FACTOR = 3.5  # A step is a gap if more than two consecutive readings are missing.
_ROUNDING_TOLERANCE = 1e-9


def find_dives(times: np.ndarray, depths: np.ndarray, days: pd.DataFrame, settings: DiveSettings) -> pd.DataFrame:
    """Find each run of readings deeper than `settings.threshold`, at the tag's own sampling interval.

    Each reading stands for one sampling interval, so a dive and its bottom phase end one interval after their last
    reading. A gap in the record ends a dive.

    Args:
        times: Naive UTC, sorted and unique, shape (readings,).
        depths: Metres after the zero-offset correction, shape (readings,).
        days: start, end and sampling_interval (s) of the record's days. At least one interval is not NaN.
        settings: The definition of a dive.

    Returns:
        A row for each dive; docs/behaviour-descriptors.md defines the columns. A dive is not `complete` if it borders
        a gap or an end of the record, and then has no shape or wiggle count.
    """
    daily_intervals_s = days.sampling_interval.ffill().bfill().to_numpy()
    # Readings outside the listed days take the interval of the first or the last day.
    day_edges = np.r_[0, np.searchsorted(times, days.start.to_numpy()[1:]), len(times)]
    follows_gap = _find_gaps(times, day_edges, daily_intervals_s)
    is_deep = depths > settings.threshold
    continues_dive = np.r_[False, is_deep[1:] & is_deep[:-1], False] & ~follows_gap
    first = np.flatnonzero(is_deep & ~continues_dive[:-1])
    last = np.flatnonzero(is_deep & ~continues_dive[1:])
    intervals_s = daily_intervals_s[np.searchsorted(day_edges, last, "right") - 1]
    durations_s = (times[last] - times[first]) / SECOND + intervals_s
    min_duration_s = settings.min_duration.total_seconds() if settings.min_duration else 0
    keep_mask = (last - first + 1 >= _MIN_READINGS) & (durations_s >= min_duration_s)
    first, last, intervals_s, durations_s = (values[keep_mask] for values in (first, last, intervals_s, durations_s))

    max_depths, mean_depths, bottom_first, bottom_last, wiggle_counts = _measure_dives(
        depths, first, last, settings.bottom, settings.wiggle
    )
    descents_s = (times[bottom_first] - times[first]) / SECOND
    ascents_s = (times[last] - times[bottom_last]) / SECOND
    bottoms_s = durations_s - descents_s - ascents_s
    bottom_fractions = bottoms_s / durations_s
    is_complete = ~follows_gap[first] & ~follows_gap[last + 1]
    has_shape = is_complete & (last - first + 1 >= _MIN_SHAPE_READINGS)
    shape_indices = np.searchsorted(settings.shape_cutoffs, bottom_fractions - _ROUNDING_TOLERANCE)
    ends = times[last] + (intervals_s * 1000).astype("timedelta64[ms]")
    dives = pd.DataFrame(
        {
            "start": times[first],
            "end": ends,
            "max_depth": max_depths,
            "bottom_seconds": bottoms_s,
            "shape": pd.Series(np.array(SHAPES)[shape_indices], dtype=str).where(has_shape),
            "wiggles": pd.Series(wiggle_counts, dtype="Int64").where(has_shape),
            "seconds": durations_s,
            "mean_depth": mean_depths,
            "bottom_share": bottom_fractions,
            "descent_seconds": descents_s,
            "ascent_seconds": ascents_s,
            "descent_rate": (depths[bottom_first] - depths[first]) / np.where(descents_s > 0, descents_s, np.nan),
            "ascent_rate": (depths[bottom_last] - depths[last]) / np.where(ascents_s > 0, ascents_s, np.nan),
            "readings": last - first + 1,
            "complete": is_complete,
        }
    )
    # A gap between two dives may hide others, so the surface interval across it is unknown.
    segment_indices = pd.Series(np.searchsorted(np.flatnonzero(follows_gap), first, "right"))
    surface_intervals_s = (dives.start.shift(-1) - dives.end).dt.total_seconds()
    return dives.assign(surface_seconds=surface_intervals_s.where(segment_indices.diff(-1) == 0))


def summarise_dives(dives: pd.DataFrame, days: pd.DataFrame) -> pd.DataFrame:
    """Summarise the complete dives that start in each of `days`.

    Args:
        dives: The result of `find_dives`.
        days: start, end and coverage of each day or window.

    Returns:
        The `dive_*` columns of days.csv, indexed as `days`. They are all missing for a day without readings.
    """
    complete = dives[dives.complete]
    day_indices = find_day_indices(complete.start.to_numpy(), days)
    by_day = complete.groupby(day_indices)
    medians = by_day[
        ["seconds", "max_depth", "bottom_share", "descent_rate", "ascent_rate", "surface_seconds"]
    ].median()
    summary = medians.add_prefix("dive_")
    for shape in SHAPES:
        shape_counts = complete["shape"].eq(shape).groupby(day_indices).sum()
        summary[f"dive_{shape.lower()}_share"] = shape_counts / by_day["shape"].count()
    summary["dive_wiggles"] = by_day.wiggles.mean().astype(float)
    summary = summary.reindex(days.index)
    dive_counts = by_day.size().reindex(days.index, fill_value=0)
    summary.insert(0, "dive_count", dive_counts.astype("Int64").where(days.coverage > 0))
    return summary


def _find_gaps(times: np.ndarray, day_edges: np.ndarray, daily_intervals_s: np.ndarray) -> np.ndarray:
    """Return whether a gap precedes each reading, shape (readings + 1,). Both ends of the record count as gaps."""
    follows_gap = np.ones(len(times) + 1, bool)
    # On a day when the tag changes its interval, the other interval is that of an adjacent day.
    max_intervals_s = pd.Series(daily_intervals_s).rolling(3, min_periods=1, center=True).max()
    for start, stop, interval_s in zip(np.maximum(day_edges[:-1], 1), day_edges[1:], max_intervals_s, strict=True):
        max_step = np.timedelta64(round(1000 * _GAP_INTERVAL_FACTOR * interval_s), "ms")
        follows_gap[start:stop] = np.diff(times[start - 1 : stop]) > max_step
    return follows_gap


@njit(cache=True, nogil=True)
def _measure_dives(
    depths: np.ndarray, first: np.ndarray, last: np.ndarray, bottom_fraction: float, wiggle_m: float
) -> tuple[np.ndarray, np.ndarray, np.ndarray, np.ndarray, np.ndarray]:
    """Return each dive's maximum and mean depth, the first and last index of its bottom phase, and its wiggle count."""
    max_depths = np.empty(len(first))
    mean_depths = np.empty(len(first))
    bottom_first = first.copy()
    bottom_last = last.copy()
    wiggle_counts = np.zeros_like(first)
    for dive in range(len(first)):
        dive_depths = depths[first[dive] : last[dive] + 1]
        max_depths[dive] = dive_depths.max()
        mean_depths[dive] = dive_depths.mean()
        bottom_depth = bottom_fraction * max_depths[dive]
        while depths[bottom_first[dive]] <= bottom_depth:
            bottom_first[dive] += 1
        while depths[bottom_last[dive]] <= bottom_depth:
            bottom_last[dive] -= 1
        wiggle_counts[dive] = _count_wiggles(depths[bottom_first[dive] : bottom_last[dive] + 1], wiggle_m)
    return max_depths, mean_depths, bottom_first, bottom_last, wiggle_counts


@njit(cache=True, nogil=True)
def _count_wiggles(depths: np.ndarray, wiggle_m: float) -> int:
    """Count the ascents of at least `wiggle_m` that are followed by a descent of at least `wiggle_m`."""
    reversal_count = 0
    direction = 1.0  # 1 while descending, −1 while ascending
    extreme_depth = depths[0]
    for depth in depths:
        change = direction * (depth - extreme_depth)
        if change > 0:
            extreme_depth = depth
        elif -change >= wiggle_m - _ROUNDING_TOLERANCE:
            reversal_count += 1
            direction = -direction
            extreme_depth = depth
    return reversal_count // 2
