"""Coarsen features to a common depth resolution, so that days of little movement do not cluster by tag model."""

import numpy as np
import pandas as pd

from finpath.behaviour.sampling import RegularSeries
from finpath.qc.surface import estimate_depth_resolution

_MAX_NOISE_SD_M = 0.5  # If a record is never smoother than this, its variation is movement and not sensor noise.
_MAX_QUANTISATION_STEP_M = 5.0
_WAVELET_UNIT_EXPONENTS = {
    "amplitude_mean": 1,
    "power_mean": 2,
    "amplitude_variance": 2,
    "power_variance": 4,
    "power_squared_mean": 4,
}
"""Each statistic's unit, as a power of metres. Phase statistics have none."""


def estimate_effective_resolution(raw_depths: np.ndarray, series: RegularSeries) -> float:
    """Estimate the smallest detectable movement in metres: the quantisation step, or 3.5 noise SDs if that is more.

    The step comes from `raw_depths`, and the noise from the second differences of `series` on its smoothest days.
    """
    second_differences = np.diff(np.where(series.is_observed, series.depths, np.nan), 2)
    differences_by_day = [day[np.isfinite(day)] for day in np.split(second_differences, series.day_edges[1:-1])]
    # The second difference of white noise has 6 times its variance.
    daily_noise_sds = [day.std() / np.sqrt(6) for day in differences_by_day if len(day) > 5]
    noise_sd = np.quantile(daily_noise_sds, 0.1) if daily_noise_sds else 0.0
    noise_limit_m = 3.5 * noise_sd if noise_sd < _MAX_NOISE_SD_M else 0
    quantisation_step_m = min(estimate_depth_resolution(raw_depths), _MAX_QUANTISATION_STEP_M)
    return round(float(max(quantisation_step_m, noise_limit_m)), 3)


def choose_common_resolution(resolutions_m: list[float]) -> float:
    """Return the coarsest resolution, or 0 if it is within 25% of the finest."""
    return max(resolutions_m) if max(resolutions_m) > 1.25 * min(resolutions_m) else 0.0


def coarsen_statistics(days: pd.DataFrame, resolution_m: float, interval_s: float) -> pd.DataFrame:
    """Remove the differences in depth statistics that a sensor of `resolution_m` would produce by itself.

    SDs and speeds are raised to the noise floor, diel differences are soft-thresholded at it, and skewness and
    kurtosis are shrunk towards those of a Gaussian, as if the noise were added.
    """
    days = days.copy()
    signal_fraction = days.depth_sd**2 / (days.depth_sd**2 + (2 * resolution_m) ** 2)
    days["depth_skewness"] *= signal_fraction**1.5
    days["depth_kurtosis"] = 3 + (days.depth_kurtosis - 3) * signal_fraction**2

    speed_resolution = resolution_m / interval_s
    noise_floors = {
        "depth_sd": resolution_m,
        "speed_mean": speed_resolution,
        "descent_max": 2 * speed_resolution,
        "ascent_max": 2 * speed_resolution,
    }
    days[list(noise_floors)] = days[list(noise_floors)].clip(lower=pd.Series(noise_floors), axis=1)

    diel_thresholds = {
        "diel_mean": resolution_m,
        "diel_sd": resolution_m,
        "diel_range": 2 * resolution_m,
        "diel_speed": speed_resolution,
        "diel_descent": 2 * speed_resolution,
        "diel_ascent": 2 * speed_resolution,
    }
    for column, threshold in diel_thresholds.items():
        if column in days:
            relative_threshold = threshold / days.depth_max.clip(lower=resolution_m)
            days[column] = np.sign(days[column]) * (days[column].abs() - relative_threshold).clip(0)
    return days


def coarsen_wavelets(wavelets: pd.DataFrame, resolution_m: float) -> pd.DataFrame:
    """Raise the wavelet statistics to the noise floor of a sensor of `resolution_m`."""
    noise_floors = []
    for column in wavelets:
        _, _, statistic = column.partition("_")
        noise_floors.append((resolution_m / 2) ** _WAVELET_UNIT_EXPONENTS.get(statistic, np.nan))
    return wavelets.clip(lower=pd.Series(noise_floors, wavelets.columns), axis=1)
