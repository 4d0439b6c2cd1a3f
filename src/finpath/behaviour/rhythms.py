"""Find the dominant period, if any, of a cluster's diving."""

from typing import Literal, NamedTuple

import numpy as np
import pandas as pd
from scipy.special import gammaincc

DAY_HOURS = 24.0
HALF_DAY_HOURS = 12.0
TIDE_HOURS = 12.42
_MIN_PEAK_RATIO = 3.0  # to the geometric mean of the minimum power within an octave on each side
_MIN_EXPLAINED_VARIANCE = 0.1  # as a fraction of a day's depth variance
_RAYLEIGH_SIGNIFICANCE_LEVEL = 0.02  # the smallest p-value that four days can reach


class Rhythm(NamedTuple):
    """A dominant period."""

    period_hours: float
    kind: Literal["daily", "tidal", ""]


def compute_phase_locking(series: pd.DataFrame) -> pd.DataFrame:
    """Compute Rayleigh's statistic for the phases of one animal's days at the 24 h, 12 h and tidal periods.

    Args:
        series: time, depth, day (an index) and cluster of each reading.

    Returns:
        A row for each cluster. rayleigh_day, rayleigh_half_day and rayleigh_tide have mean 1 if phases are uniform.
        tidal_variance_fraction is the median over days of the fraction of depth variance at the tidal period.
    """
    by_day = series.groupby("day")
    clusters = by_day.cluster.first()
    elapsed_hours = (series.time - series.time.iloc[0]) / pd.Timedelta(hours=1)
    # A steady descent has the same phase every day, so each day is detrended between its first and last depths.
    net_change = by_day.depth.transform("last") - by_day.depth.transform("first")
    detrended = series.depth - net_change * by_day.cumcount() / by_day.depth.transform("size")
    detrended = detrended - detrended.groupby(series.day).transform("mean")

    def compute_fourier_coefficients(period_hours: float) -> pd.Series:
        return (detrended * np.exp(2j * np.pi * elapsed_hours / period_hours)).groupby(series.day).sum()

    def compute_rayleigh_statistic(coefficients: pd.Series) -> pd.Series:
        unit_phasors = (coefficients / np.maximum(coefficients.abs(), 1e-9)).groupby(clusters)
        return unit_phasors.sum().abs() ** 2 / unit_phasors.size()

    tidal_coefficients = compute_fourier_coefficients(TIDE_HOURS)
    tidal_fractions = 2 * (tidal_coefficients.abs() / by_day.size()) ** 2 / by_day.depth.var().clip(lower=1e-9)
    return pd.DataFrame(
        {
            "rayleigh_day": compute_rayleigh_statistic(compute_fourier_coefficients(DAY_HOURS)),
            "rayleigh_half_day": compute_rayleigh_statistic(compute_fourier_coefficients(HALF_DAY_HOURS)),
            "rayleigh_tide": compute_rayleigh_statistic(tidal_coefficients),
            "tidal_variance_fraction": tidal_fractions.groupby(clusters).median(),
        }
    )


def compute_median_power(wavelets: pd.DataFrame) -> np.ndarray | None:
    """Return the median over days of the power at each period, or None if `wavelets` has no power or amplitude."""
    for quantity, exponent in (("power", 1), ("amplitude", 2)):
        values = wavelets.filter(regex=rf"^p\d+_{quantity}_mean$")
        if values.size:
            return values.median().to_numpy() ** exponent
    return None


def find_dominant_rhythm(
    power: np.ndarray,
    periods_hours: np.ndarray,
    day_count: float,
    depth_variance: float | None,
    phase_locking: pd.DataFrame,
) -> Rhythm | None:
    """Find the strongest period that is significant against the background spectrum.

    Almost any record has a red spectrum, so high power at the longest period is no evidence. A period is significant
    if it is a peak well above the power on both sides, or if it is 24 h and the days are phase-locked to the clock.

    Args:
        power: The cluster's result of `compute_median_power`, shape (periods,).
        periods_hours: Ascending, shape (periods,).
        day_count: The number of days in the cluster.
        depth_variance: The median day's depth variance in the units of `power`, or None if those are unknown.
        phase_locking: The cluster's rows of `compute_phase_locking`, one for each animal.

    Returns:
        The rhythm, or None if no period is significant.
    """
    octaves = np.log2(periods_hours)
    is_locked_daily_period = (np.abs(octaves - np.log2(DAY_HOURS)) < 0.1) & _is_phase_locked(phase_locking.rayleigh_day)
    is_significant = _find_prominent_peaks(power, periods_hours, day_count) | is_locked_daily_period
    if depth_variance is not None:
        # A sine wave's power is twice its variance. More than the day's own variance is leakage from adjacent days.
        variance = power / 2
        is_significant &= (variance >= _MIN_EXPLAINED_VARIANCE * depth_variance) & (variance <= 1.5 * depth_variance)
    if not is_significant.any():
        # Leakage may mask the tide in the spectrum of resting days, but not in their own depths.
        is_tidal = day_count >= 4 and phase_locking.tidal_variance_fraction.median() > 0.5
        return _classify_semidiurnal_rhythm(phase_locking) if is_tidal else None
    peak_index = np.where(is_significant, power, -1).argmax()
    if is_locked_daily_period[peak_index]:
        return Rhythm(DAY_HOURS, "daily")
    if abs(octaves[peak_index] - np.log2(TIDE_HOURS)) < 0.15:
        return _classify_semidiurnal_rhythm(phase_locking)
    return Rhythm(float(periods_hours[peak_index]), "")


def _find_prominent_peaks(power: np.ndarray, periods_hours: np.ndarray, day_count: float) -> np.ndarray:
    """Return a mask of the local maxima that are well above the minimum power within an octave on each side."""
    octaves = np.log2(periods_hours)
    is_prominent = np.zeros(len(periods_hours), bool)
    for index in 1 + np.flatnonzero((power[1:-1] > power[:-2]) & (power[1:-1] >= power[2:])):
        window_power = np.where(np.abs(octaves - octaves[index]) <= 1, power, np.inf)
        side_minima = np.array([window_power[:index].min(), window_power[index + 1 :].min()])
        # A spectrum estimated from few cycles is noisy, so its peaks must be higher.
        cycle_count = day_count * DAY_HOURS / periods_hours[index]
        min_ratio = max(_MIN_PEAK_RATIO, np.exp(6 / np.sqrt(cycle_count)))
        threshold = max(min_ratio * np.sqrt(side_minima.prod()), np.sqrt(min_ratio) * side_minima.max())
        is_prominent[index] = power[index] > threshold
    return is_prominent


def _is_phase_locked(rayleigh_statistics: pd.Series) -> bool:
    """Apply Rayleigh's test to the sum over animals, which has a gamma distribution under uniform phases."""
    return bool(gammaincc(len(rayleigh_statistics), rayleigh_statistics.sum()) < _RAYLEIGH_SIGNIFICANCE_LEVEL)


def _classify_semidiurnal_rhythm(phase_locking: pd.DataFrame) -> Rhythm:
    """Distinguish the solar 12 h period from the tidal period by phase, since the wavelet cannot resolve them."""
    solar_statistics = phase_locking.rayleigh_half_day
    if _is_phase_locked(solar_statistics) and solar_statistics.sum() > phase_locking.rayleigh_tide.sum():
        return Rhythm(HALF_DAY_HOURS, "")
    return Rhythm(TIDE_HOURS, "tidal")
