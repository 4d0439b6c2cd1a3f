"""Detection of time on deck or afloat at one end of a depth record."""

import numpy as np
import pandas as pd

_SECONDS_PER_DAY = 86400
_MIN_STAGE_SECONDS = 1800
_MAX_HANDLING_SECONDS = 12 * 3600
_WAVE_HEIGHT_M = 2.0
_MIN_TEMPERATURE_DIFFERENCE_C = 3.0
_MAX_TRANSMITTED_SURFACE_DEPTH_M = 0.5
"""A tag in air is not detected, so a transmitted depth at the surface can only be from a floating tag."""
_MIN_TRANSMITTED_SURFACE_HOURS = 12
"""Detections sample too little of an animal's behaviour to show that fewer hours at the surface are atypical of it."""


def count_surface_readings(
    seconds: np.ndarray, depth: np.ndarray, temperature: np.ndarray, *, from_detections: bool = False
) -> int:
    """Count the readings at the start of a record that were made on deck or afloat. Reverse the record for its end.

    Such readings are flat, as shallow as the animal ever went, and atypical of it: they last three times as long as
    it ever stayed so shallow and flat, or are at a different temperature. Stages, such as afloat and then ashore, are
    tested in order of depth.

    Args:
        seconds: (readings,) increasing seconds since the first reading.
        depth: (readings,) depths in metres, as logged.
        temperature: (readings,) temperatures in °C, or NaN.
        from_detections: Whether the depths were transmitted with detections. Then only a temperature, or readings at
            the surface in `_MIN_TRANSMITTED_SURFACE_HOURS` different hours, show that the tag was afloat.

    Returns:
        The number of readings. It is 0 for a record that is at the surface throughout, since that has no behaviour
        to compare with.
    """
    max_depth = max(float(np.quantile(depth, 0.99)), 0)
    # Errors grow with a sensor's range.
    max_surface_depth = _MAX_TRANSMITTED_SURFACE_DEPTH_M if from_detections else 3 + 0.02 * max_depth
    if np.median(depth[:3]) > max_surface_depth:
        return 0
    noise = min(0.5 + 0.015 * max_depth, _WAVE_HEIGHT_M)
    resolution = min(estimate_depth_resolution(depth), 1.5)
    tolerance = max(noise, 2 * resolution)
    # A constant depth may be rounded to two adjacent levels of a coarse sensor, but not to three.
    flat_tolerance = max(noise, min(2 * resolution, _WAVE_HEIGHT_M))
    smoothed = _compute_running_median(depth, 3)
    count = 0
    for threshold in np.arange(max(smoothed[0], 0) + tolerance / 2, max_surface_depth + tolerance, tolerance / 4):
        is_shallow = smoothed <= threshold
        stop = int(is_shallow.argmin())
        if stop < count + 3 or seconds[stop - 1] - seconds[count] < _MIN_STAGE_SECONDS:
            continue
        if smoothed[stop:].max() <= threshold + tolerance:
            break
        stage = slice(count, stop)
        if not _is_flat(seconds[stage], depth[stage], flat_tolerance):
            continue
        later_shallow = stop + np.flatnonzero(is_shallow[stop:])
        water_temperature = temperature[later_shallow[: max(stop - count, 100)]]
        surface_hours = np.unique(seconds[stage][depth[stage] <= max_surface_depth] // 3600)
        is_sampled_enough = not from_detections or len(surface_hours) >= _MIN_TRANSMITTED_SURFACE_HOURS
        if _differs_in_temperature(temperature[stage], water_temperature) or (
            is_sampled_enough
            and not _resembles_behaviour(seconds, depth, stage, later_shallow)
            and np.median(depth[stage]) <= _estimate_min_depth(seconds[stop:], smoothed[stop:]) + tolerance
        ):
            count = stop
    if count:
        # Handling and the first descent are included, where they are shallower than the animal ever came.
        handling = slice(count, np.searchsorted(seconds, seconds[count] + _MAX_HANDLING_SECONDS))
        min_animal_depth = _estimate_min_depth(seconds[count:], smoothed[count:])
        count += int((depth[handling] >= min_animal_depth - tolerance).argmax())
    return count


def estimate_depth_resolution(depth: np.ndarray) -> float:
    """Estimate the resolution of a depth sensor.

    Args:
        depth: (readings,) depths in metres, in time order.

    Returns:
        The smallest non-zero change between successive readings, in metres, or 0 for a constant record.
    """
    changes = np.abs(np.diff(depth))
    changes = changes[changes > 1e-6]
    return float(changes.min()) if len(changes) else 0.0


def _is_flat(seconds: np.ndarray, depth: np.ndarray, tolerance: float) -> bool:
    """Return whether depth is constant apart from waves, which move a floating tag but not its running median."""
    clipped = depth.clip(min=0)
    return not (
        _compute_daily_range(seconds, clipped) > max(tolerance, _WAVE_HEIGHT_M)
        or _compute_daily_range(seconds, _compute_running_median(clipped, 9)) > tolerance
    )


def _compute_running_median(depth: np.ndarray, window_size: int) -> np.ndarray:
    return pd.Series(depth).rolling(window_size, center=True, min_periods=1).median().to_numpy()


def _compute_daily_range(seconds: np.ndarray, depth: np.ndarray) -> float:
    """Return the median over days of the range from the 5th to the 95th percentile of depth."""
    days = np.split(depth, np.flatnonzero(np.diff((seconds - seconds[0]) // _SECONDS_PER_DAY)) + 1)
    return float(np.median([np.ptp(np.quantile(day, [0.05, 0.95])) for day in days]))


def _resembles_behaviour(seconds: np.ndarray, depth: np.ndarray, stage: slice, shallow_indices: np.ndarray) -> bool:
    """Return whether any bout in `shallow_indices` lasts a third as long as `stage`, and is as flat."""
    stage_seconds = np.ptp(seconds[stage])
    intervals = np.diff(seconds[shallow_indices])
    is_consecutive = np.diff(shallow_indices) == 1
    if not is_consecutive.any():
        return False
    bout_labels = np.r_[0, np.cumsum(~is_consecutive)]
    # A gap in the record adds at most three sampling intervals to a bout.
    capped_intervals = np.minimum(intervals, 3 * np.median(intervals[is_consecutive]))
    bout_seconds = np.bincount(bout_labels[1:], capped_intervals * is_consecutive)
    long_labels = np.flatnonzero(3 * bout_seconds >= stage_seconds)[:100]
    long_bouts = [shallow_indices[bout_labels == label] for label in long_labels]
    # A stage of a few hours may be flat by chance, so flatness is compared only for longer ones.
    max_range = np.inf
    if stage_seconds >= _MAX_HANDLING_SECONDS:
        max_range = 2 * _compute_daily_range(seconds[stage], depth[stage]) + estimate_depth_resolution(depth)
    return any(_compute_daily_range(seconds[bout], depth[bout]) <= max_range for bout in long_bouts)


def _estimate_min_depth(seconds: np.ndarray, depth: np.ndarray) -> float:
    """Return the animal's minimum depth after any handling and within ten days, over which the sensor drifts little."""
    elapsed = seconds - seconds[0]
    sample = depth[(elapsed >= min(_MAX_HANDLING_SECONDS, elapsed[-1] / 2)) & (elapsed <= 10 * _SECONDS_PER_DAY)]
    return max(float(np.quantile(sample if len(sample) else depth, 0.002)), 0)


def _differs_in_temperature(stage_temperature: np.ndarray, water_temperature: np.ndarray) -> bool:
    """Return whether most of `stage_temperature` is far outside the range that the animal next met at that depth."""
    stage_temperature = stage_temperature[np.isfinite(stage_temperature)]
    water_temperature = water_temperature[np.isfinite(water_temperature)]
    if len(stage_temperature) < 3 or len(water_temperature) < 3:
        return False
    low, high = np.quantile(water_temperature, [0.1, 0.9])
    is_colder = stage_temperature < low - _MIN_TEMPERATURE_DIFFERENCE_C
    is_warmer = stage_temperature > high + _MIN_TEMPERATURE_DIFFERENCE_C
    return bool((is_colder | is_warmer).mean() > 0.5)
