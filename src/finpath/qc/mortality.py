"""Evidence of mortality or tag loss: a tag that is stationary at the end of its depths or its detections."""

from dataclasses import dataclass

import numpy as np
import pandas as pd

from finpath.qc.surface import estimate_depth_resolution

_HOUR = np.timedelta64(1, "h")
_DAY = np.timedelta64(1, "D")
_TIDAL_PERIODS_H = np.array([24.84, 12.42, 6.21, 4.14])
_MAX_TIDAL_AMPLITUDES_M = np.array([2.5, 8.0, 1.5, 1.0])
"""For each tidal period, an amplitude above that of nearly every coast."""
_MAX_RESOLUTION_M = 5.5
"""The resolution of the coarsest pop-up tags."""
_MAX_SEA_LEVEL_SHIFT_M = 1.0
"""The change in a day's mean sea level that weather can cause."""
_MIN_MOVEMENT_M = 0.5
"""The residual from the tide that indicates movement, unless the sensor is too coarse or noisy to resolve it."""
_MIN_SAMPLED_HOURS = 8
MIN_STATIONARY_DAYS = 2
"""A shorter stationary period at the end of a depth record is not reported."""
_MIN_DISPLACEMENT_SCORE = 3.0
"""The z-score of a sign test at which one station detects a tag more often than another."""
_MIN_DETECTED_DAY_SIXTHS = 5
"""A tag that is detected continuously has detections in this many of a typical day's six 4-hour intervals."""
_MIN_DAYS_PER_OUTAGE = 14
"""Gaps of over a day that are more frequent than this are the animal's absences, and not the receiver's outages."""


@dataclass(frozen=True)
class StationaryPeriod:
    """The period at the end of a depth record in which the tag did not move.

    Attributes:
        first_index: The index of its first reading.
        days: Its length in days.
        longest_rest_days: The length of the longest earlier stationary period, after which the tag moved again.
        active_days: The number of earlier days on which the tag clearly moved, or lay at a different depth.
    """

    first_index: int
    days: int
    longest_rest_days: int
    active_days: int


def find_final_stationary_period(time: np.ndarray, depth: np.ndarray) -> StationaryPeriod | None:
    """Find the days at the end of a record that show only the tide and sensor noise, at one mean depth.

    Days are counted back from the last reading, and only if they have readings in at least eight of their hours.

    Args:
        time: (readings,) sorted times.
        depth: (readings,) depths in metres.

    Returns:
        The period, or None if the record does not end with a stationary day.
    """
    hours = (time - time[-1]) / _HOUR
    day_offsets = np.r_[0, np.flatnonzero(np.diff(np.ceil(hours / 24))) + 1, len(time)]
    resolution = min(estimate_depth_resolution(depth), _MAX_RESOLUTION_M)
    first_index = len(time)
    run_days = [0]  # the length of each run of stationary days, latest first
    run_depth = np.nan  # the running mean depth of the current run
    active_days = 0
    disturbed_days = 0
    for start, stop in zip(day_offsets[-2::-1], day_offsets[:0:-1], strict=True):
        if len(np.unique(np.floor(hours[start:stop]))) < _MIN_SAMPLED_HOURS:
            # A day with too few readings to show that the tag was stationary can still show that it moved.
            if np.abs(depth[start:stop] - run_depth).max() > _MAX_TIDAL_AMPLITUDES_M[1] / 2:
                run_days.append(0)
                run_depth = np.nan
            continue
        mean_depth, movement_score = _fit_tidal_harmonics(hours[start:stop], depth[start:stop], resolution)
        stationary_depth = mean_depth if movement_score <= 1 else np.nan
        has_shifted = abs(mean_depth - run_depth) > _MAX_SEA_LEVEL_SHIFT_M + resolution
        # A storm or a scavenger may disturb a carcass, on one day in ten.
        if 1 < movement_score <= 2 and not has_shifted and run_days[-1] >= 10 * disturbed_days:
            disturbed_days += 1
            continue
        if movement_score > 1 or has_shifted:
            if not run_days[0]:
                return None
            run_days.append(0)
            disturbed_days = 0
            if movement_score > 2 or has_shifted:
                active_days += 1
        if run_days[-1]:
            run_depth += (stationary_depth - run_depth) / (run_days[-1] + 1)
        else:
            run_depth = stationary_depth
        if np.isfinite(stationary_depth):
            run_days[-1] += 1
        if len(run_days) == 1:
            first_index = start
    if not run_days[0]:
        return None
    first_index = _refine_onset(time, depth, first_index)
    return StationaryPeriod(first_index, run_days[0], max(run_days[1:], default=0), active_days)


def _refine_onset(time: np.ndarray, depth: np.ndarray, first_index: int) -> int:
    """Move `first_index` back by up to a day, to just after the last reading outside the stationary depth range."""
    stationary_depths = depth[first_index : np.searchsorted(time, time[first_index] + 2 * _DAY)]
    search_start = np.searchsorted(time, time[first_index] - _DAY)
    previous_day = depth[search_start:first_index]
    is_shallower = previous_day < stationary_depths.min() - _MIN_MOVEMENT_M
    is_deeper = previous_day > stationary_depths.max() + _MIN_MOVEMENT_M
    moving_indices = np.flatnonzero(is_shallower | is_deeper)
    if len(moving_indices):
        return int(search_start + moving_indices[-1] + 1)
    return int(first_index) if search_start else 0


def _fit_tidal_harmonics(hours: np.ndarray, depth: np.ndarray, resolution: float) -> tuple[float, float]:
    """Fit tidal harmonics to one day of depths by ridge regression.

    Returns:
        The depth at mean sea level, and a movement score: the variation as a multiple of the most that tide and
        noise explain.
    """
    if np.ptp(depth) > 2 * _MAX_TIDAL_AMPLITUDES_M[:2].sum():
        return np.nan, np.inf
    # A fast sensor also logs the swell, which averaging over each minute removes.
    _, minute_indices, counts = np.unique(np.floor(hours * 60), return_inverse=True, return_counts=True)
    hours = np.bincount(minute_indices, hours - hours.mean()) / counts
    depth = np.bincount(minute_indices, depth) / counts
    periods = _TIDAL_PERIODS_H[: np.clip(len(hours) // 6, 2, 4)]
    phases = 2 * np.pi * hours[:, None] / periods
    design = np.c_[np.ones(len(hours)), np.cos(phases), np.sin(phases)]
    # The small ridge penalty prevents a partial day from being fitted with large harmonics that cancel.
    ridge = np.diag(np.r_[0, np.full(2 * len(periods), 0.01)])
    coefficients = np.linalg.solve(design.T @ design + ridge, design.T @ depth)
    mean_depth = coefficients[0]
    amplitudes = np.hypot(*coefficients[1:].reshape(2, -1))
    residuals = depth - design @ coefficients
    # Noise is independent between readings. Movement is autocorrelated, so it inflates the residuals more than their
    # first differences.
    noise_sd = min(np.diff(residuals).std() / np.sqrt(2), np.hypot(0.3 + 0.001 * abs(mean_depth), resolution / 3))
    peak_score = np.abs(residuals).max() / (max(_MIN_MOVEMENT_M, resolution, 4.5 * noise_sd) + 0.1 * amplitudes.max())
    sd_score = residuals.std() / (max(_MIN_MOVEMENT_M / 3, resolution / 2, 1.2 * noise_sd) + 0.03 * amplitudes.max())
    amplitude_scores = amplitudes / _MAX_TIDAL_AMPLITUDES_M[: len(periods)]
    return float(mean_depth), float(max(peak_score, sd_score, *amplitude_scores))


def find_continuous_detection_start(time: np.ndarray, station: np.ndarray) -> np.datetime64 | None:
    """Find when a tag began to be detected continuously at one station, until its last detection.

    On nine in ten of the days with any detection, that station must detect it at all hours, at least half as often as
    any other station, and in no hour significantly less often than another. An animal that visits, moves among
    receivers, or shelters for part of each day fails this test; a resident that is always in range of one receiver
    passes it. Occasional days without detections are ignored, since receivers are downloaded and fail.

    Args:
        time: (detections,) sorted times.
        station: (detections,) non-negative integer station labels.

    Returns:
        The time of the first such detection, or None if the record does not end in this way.
    """
    days_ago = (time[-1] - time) // _DAY
    at_main_station = station == np.bincount(station[days_ago < 7]).argmax()
    gap_hours = np.diff(time[at_main_station]) / _HOUR
    if len(gap_hours) < 2:
        return None
    gap_days = days_ago[at_main_station][1:]
    is_absence = (gap_hours > max(1, 3 * np.median(gap_hours[gap_days < 7]))) & (gap_hours < 24)
    day_count = days_ago[0] + 1
    absent_hours = np.bincount(gap_days, gap_hours * is_absence, day_count)
    main_station_counts = np.bincount(days_ago[at_main_station], minlength=day_count)
    detected_days, is_dominant = _find_dominant_days(days_ago, station, at_main_station)
    is_continuous = is_dominant & (main_station_counts[detected_days] >= 3) & (absent_hours[detected_days] <= 5)
    is_continuous &= ~np.isin(detected_days, _find_displaced_hours(time, station, at_main_station) // 24)
    # Choose the final run with the highest cumulative score, in which one other day cancels nine continuous ones.
    scores = np.cumsum(np.where(is_continuous, 1, -9))
    run_length = int(scores.argmax()) + 1
    first_day = detected_days[run_length - 1]
    if scores.max() < 3 or run_length < first_day / 2:
        return None
    run_start = time[days_ago <= first_day][0]
    run_times = time[at_main_station & (time >= run_start)]
    return run_times[0] if _covers_all_hours(run_times) else None


def _find_displaced_hours(time: np.ndarray, station: np.ndarray, at_main_station: np.ndarray) -> np.ndarray:
    """Return the hours, counted back from the last detection, in which the tag was nearer to another station."""
    hours_ago = (time[-1] - time) // _HOUR
    max_counts = pd.DataFrame({"hour": hours_ago, "station": station}).value_counts().groupby("hour").max()
    hours = max_counts.index.to_numpy()
    main_station_counts = np.bincount(hours_ago[at_main_station], minlength=hours[-1] + 1)[hours]
    scores = (max_counts.to_numpy() - main_station_counts) / np.sqrt(max_counts.to_numpy() + main_station_counts)
    return hours[scores > _MIN_DISPLACEMENT_SCORE]


def _covers_all_hours(time: np.ndarray) -> bool:
    """Return whether sorted detection times are spread over the whole of a typical day, with few days missing."""
    day_sixths = np.unique((time[-1] - time) // (4 * _HOUR))
    _, sixth_counts = np.unique(day_sixths // 6, return_counts=True)
    max_outage_count = 1 + (time[-1] - time[0]) / _DAY / _MIN_DAYS_PER_OUTAGE
    return bool(
        np.median(sixth_counts) >= _MIN_DETECTED_DAY_SIXTHS and (np.diff(time) >= _DAY).sum() <= max_outage_count
    )


def is_detected_at_one_station(time: np.ndarray, station: np.ndarray, since: np.datetime64) -> bool:
    """Return whether detections fit a tag stationary from `since`: on most days, and nearly always at one station."""
    at_main_station = station == np.bincount(station).argmax()
    detected_days, is_dominant = _find_dominant_days((time - since) // _DAY, station, at_main_station)
    return bool(is_dominant.mean() >= 0.9 and len(detected_days) > detected_days[-1] / 2)


def _find_dominant_days(
    day: np.ndarray, station: np.ndarray, at_main_station: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """Return the days with detections, and whether on each the main station had at least half as many as any other."""
    max_counts = pd.DataFrame({"day": day, "station": station}).value_counts().groupby("day").max()
    detected_days = max_counts.index.to_numpy()
    main_station_counts = np.bincount(day[at_main_station], minlength=detected_days[-1] + 1)[detected_days]
    return detected_days, main_station_counts >= max_counts.to_numpy() / 2
