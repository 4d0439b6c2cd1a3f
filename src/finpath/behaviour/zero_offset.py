"""Zero-offset correction: estimate what a depth sensor reads at the surface."""

from typing import NamedTuple

import numpy as np
import pandas as pd
lazy from scipy.optimize import minimize_scalar

from finpath.behaviour.days import DAY
from finpath.config.behaviour import FeatureSettings
from finpath.io.reasons import DropReason

_MIN_OFFSET_M = 1.0  # A smaller apparent offset may be noise or waves.
_NEAR_SURFACE_DEPTH_M = 3.0
_SURFACE_LINE_TOLERANCE_M = 0.3
_SURFACE_LINE_QUANTILE = 0.15


class _SurfaceReading(NamedTuple):
    """The depth that a tag read at the surface, and when."""

    elapsed_days: float
    """From the first reading on the live animal."""
    depth_m: float


def estimate_zero_offset(
    animal: str, depths: pd.DataFrame, excluded_depths: pd.DataFrame, settings: FeatureSettings
) -> tuple[np.ndarray, str]:
    """Estimate the sensor's offset at each reading.

    Args:
        animal: The animal's name, as a key of `settings.surface_readings`.
        depths: time and depth (m) while the tag was on a live animal.
        excluded_depths: time, depth and reason of the other readings. Those on deck or afloat measure the offset.
        settings: `surface_readings` and `zero_offset` select the method.

    Returns:
        The metres to subtract, shape (readings,), and a clause for the user's notes that states the evidence.
    """
    times = depths["time"].to_numpy()
    depths_m = depths["depth"].to_numpy(float)
    elapsed_days = (times - times[0]) / DAY
    if animal in settings.surface_readings:
        offset = np.interp(elapsed_days, [0, elapsed_days[-1]], settings.surface_readings[animal])
        return offset, "as behaviour.surface_readings gives"
    if settings.zero_offset == "surface":
        return _compute_weekly_envelope(elapsed_days, depths_m), "following the shallowest depth of each week"
    if settings.zero_offset == "auto":
        reasons = excluded_depths["reason"]
        before = _estimate_surface_reading(excluded_depths[reasons == DropReason.BEFORE_ATTACHMENT], times[0])
        after = _estimate_surface_reading(excluded_depths[reasons == DropReason.AFTER_DETACHMENT], times[0])
        offset, evidence = _estimate_linear_drift(elapsed_days, depths_m, before, after)
        if np.abs(offset).max() > _MIN_OFFSET_M:
            return offset, evidence
    return np.zeros(len(elapsed_days)), ""


def _estimate_surface_reading(readings: pd.DataFrame, origin: np.datetime64) -> _SurfaceReading | None:
    """Return the median of the week of surface `readings` that is nearest to the animal's record, if it is stable."""
    if readings.empty:
        return None
    elapsed_days = (readings["time"].to_numpy() - origin) / DAY
    nearest_day = elapsed_days[np.abs(elapsed_days).argmin()]
    week_depths = readings["depth"][np.abs(elapsed_days - nearest_day) <= 7]
    lower_quartile, median, upper_quartile = week_depths.quantile([0.25, 0.5, 0.75])
    # A tag that is being handled, or is in a tank, has no stable reading.
    return _SurfaceReading(float(nearest_day), median) if upper_quartile - lower_quartile <= _MIN_OFFSET_M else None


def _compute_daily_minima(elapsed_days: np.ndarray, depths_m: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Return the mean time of each 24 hours, and a robust minimum of its depths (the 0.5% quantile)."""
    day_starts = np.flatnonzero(np.diff(elapsed_days.astype(np.int32))) + 1
    midpoints = np.array([day_times.mean() for day_times in np.split(elapsed_days, day_starts)])
    minima = np.array(
        [np.quantile(day_depths, 0.005, method="higher") for day_depths in np.split(depths_m, day_starts)]
    )
    return midpoints, minima


def _compute_weekly_envelope(elapsed_days: np.ndarray, depths_m: np.ndarray) -> np.ndarray:
    """Return the lower envelope of the depths: a morphological opening of the daily minima over 7 days."""
    midpoints, daily_minima = _compute_daily_minima(elapsed_days, depths_m)
    # The maximum of the weekly minima that cover a day follows a steady drift without lag.
    weekly_minima = pd.Series(daily_minima).rolling(7, center=True, min_periods=1).min()
    return np.interp(elapsed_days, midpoints, weekly_minima.rolling(7, center=True, min_periods=1).max())


def _estimate_linear_drift(
    elapsed_days: np.ndarray, depths_m: np.ndarray, before: _SurfaceReading | None, after: _SurfaceReading | None
) -> tuple[np.ndarray, str]:
    """Return a linear offset from the strongest available evidence, and a clause that states the evidence."""
    if before and after:
        offset = np.interp(elapsed_days, [before.elapsed_days, after.elapsed_days], [before.depth_m, after.depth_m])
        return offset, (
            f"since the tag read {before.depth_m:.1f} m at the surface beforehand and {after.depth_m:.1f} m afterwards"
        )
    if end_offsets := _fit_surface_line(elapsed_days, depths_m):
        return np.interp(elapsed_days, [0, elapsed_days[-1]], end_offsets), "since the animal keeps rising to that line"
    if before:
        return np.full(len(elapsed_days), before.depth_m), "since the tag read that at the surface beforehand"
    if after:
        offset = np.interp(elapsed_days, [0, after.elapsed_days], [0, after.depth_m])
        return offset, (
            f"since the tag read {after.depth_m:.1f} m at the surface afterwards, and is assumed to have started true"
        )
    return np.zeros(len(elapsed_days)), ""


def _fit_surface_line(elapsed_days: np.ndarray, depths_m: np.ndarray) -> tuple[float, float] | None:
    """Fit a line to the daily minimum depths by quantile regression, and return its start and end in metres.

    The line is accepted as the surface only if it starts no deeper than a zeroed tag would read, and the animal reaches
    it in every third of the record. Otherwise, as for a fish that never surfaces, the result is None.
    """
    midpoints, daily_minima = _compute_daily_minima(elapsed_days, depths_m)
    if len(midpoints) < 9 or daily_minima.min() > _NEAR_SURFACE_DEPTH_M:
        return None
    elapsed_fraction = midpoints / elapsed_days[-1]

    def compute_pinball_loss(drift_m: float) -> float:
        residuals = daily_minima - drift_m * elapsed_fraction
        residuals -= np.quantile(residuals, _SURFACE_LINE_QUANTILE)
        return float(np.maximum(_SURFACE_LINE_QUANTILE * residuals, (_SURFACE_LINE_QUANTILE - 1) * residuals).sum())

    drift_m = float(minimize_scalar(compute_pinball_loss, bounds=(-50, 50), method="bounded").x)
    intercept_m = float(np.quantile(daily_minima - drift_m * elapsed_fraction, _SURFACE_LINE_QUANTILE))
    reaches_line = np.abs(daily_minima - intercept_m - drift_m * elapsed_fraction) <= _SURFACE_LINE_TOLERANCE_M
    is_reached_throughout = all(third.sum() >= max(2, 0.2 * len(third)) for third in np.array_split(reaches_line, 3))
    if intercept_m > _MIN_OFFSET_M or not is_reached_throughout:
        return None
    return intercept_m, intercept_m + drift_m
