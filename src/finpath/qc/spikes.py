"""Detection of spikes: brief depth outliers caused by the sensor."""

import numpy as np

_MIN_SPIKE_M = 10.0
_MAX_EXCURSION_M = 50.0
"""Real animals make single-reading excursions up to this size."""
_MAX_SPIKE_READINGS = 3
"""A faulty sensor may repeat its value."""
_CONTEXT_READINGS = 60
"""The half-width of the window that gives the animal's local rate of depth change."""
_FAST_SPEED_M_S = 0.5
_IMPOSSIBLE_SPEED_M_S = 6.0
"""The fastest tunas and billfish dive at about 5 m/s."""
_MAX_OUTLIER_FRACTION = 0.005
"""Excursions that are more frequent than this are behaviour."""
_CHUNK_SIZE = 10_000
_SECOND = np.timedelta64(1, "s")


def find_spikes(time: np.ndarray, depth: np.ndarray) -> np.ndarray:
    """Find the readings that jump 10 m or more from the record and straight back, as the animal cannot have done.

    A jump is a spike if it is faster than any fish; if it is fast and four times any depth change near it; or if it
    reaches the surface or spans 50 m, far exceeds the ordinary changes of the whole record, and is too rare to be
    behaviour. A dive that has two different readings is never a spike.

    Args:
        time: (readings,) sorted, distinct times.
        depth: (readings,) depths in metres.

    Returns:
        (readings,) mask of the spikes.
    """
    is_spike = np.zeros(len(depth), bool)
    # A run is a sequence of equal readings.
    run_starts = np.flatnonzero(np.diff(depth, prepend=np.nan) != 0)
    run_lengths = np.diff(run_starts, append=len(depth))
    run_changes = np.diff(depth[run_starts])
    jumps = np.minimum(np.abs(run_changes[:-1]), np.abs(run_changes[1:]))
    reverts = np.abs(run_changes[:-1] + run_changes[1:]) < jumps / 2
    candidates = 1 + np.flatnonzero(reverts & (jumps >= _MIN_SPIKE_M) & (run_lengths[1:-1] <= _MAX_SPIKE_READINGS))
    if not len(candidates):
        return is_spike
    starts = run_starts[candidates]
    stops = run_starts[candidates + 1]
    jumps = jumps[candidates - 1]
    seconds = np.maximum(time[starts] - time[starts - 1], time[stops] - time[stops - 1]) / _SECOND
    speeds = jumps / seconds

    ordinary_changes = np.abs(np.diff(depth))
    ordinary_changes[starts - 1] = 0
    ordinary_changes[stops - 1] = 0
    padded_changes = np.pad(ordinary_changes, _CONTEXT_READINGS)
    windows = np.lib.stride_tricks.sliding_window_view(padded_changes, 2 * _CONTEXT_READINGS + 1)
    chunks = np.array_split(starts, len(starts) // _CHUNK_SIZE + 1)
    max_local_changes = np.concatenate([windows[chunk].max(axis=1) for chunk in chunks])
    is_local_outlier = (jumps > 4 * max_local_changes) & (speeds > _FAST_SPEED_M_S)

    is_global_outlier = (jumps > 2.5 * np.quantile(ordinary_changes, 0.999)) & (jumps > 2 * max_local_changes)
    is_global_outlier &= is_global_outlier.sum() <= max(1, _MAX_OUTLIER_FRACTION * len(depth))
    # Across a gap in the record, the change may have been gradual.
    is_global_outlier &= seconds <= 3 * np.median(np.diff(time)) / _SECOND
    # A cod or a flounder does rise some tens of metres for a single reading, but not to the surface.
    is_global_outlier &= (jumps >= _MAX_EXCURSION_M) | (depth[starts] <= 0.1 * jumps)

    is_outlier = (is_local_outlier | is_global_outlier) & (len(depth) > _CONTEXT_READINGS)
    # A valid reading between two spikes also jumps and reverts, but it is near the local median.
    is_far_from_median = np.abs(depth[starts] - _compute_local_median(depth, starts)) > jumps / 2
    is_confirmed = is_far_from_median & ((speeds > _IMPOSSIBLE_SPEED_M_S) | is_outlier)
    for offset in range(_MAX_SPIKE_READINGS):
        is_spike[np.minimum(starts[is_confirmed] + offset, stops[is_confirmed] - 1)] = True
    return is_spike


def _compute_local_median(depth: np.ndarray, indices: np.ndarray) -> np.ndarray:
    """Return the median depth in a window around each of `indices`."""
    windows = indices[:, None] + np.arange(-2 * _MAX_SPIKE_READINGS, 2 * _MAX_SPIKE_READINGS + 1)
    return np.median(depth[windows.clip(0, len(depth) - 1)], axis=1)
