"""The ten daily and seven diel summary statistics of depth."""

from typing import NamedTuple

import numpy as np
import pandas as pd

from finpath.behaviour.sampling import RegularSeries
from finpath.behaviour.sun import Daylight
from finpath.config.behaviour import MeasurementSettings

DAILY_COLUMNS = (
    "depth_mean",
    "depth_sd",
    "depth_min",
    "depth_max",
    "speed_mean",
    "descent_max",
    "ascent_max",
    "depth_skewness",
    "depth_kurtosis",
    "surface_share",
)
DIEL_COLUMNS = ("diel_mean", "diel_sd", "diel_range", "diel_speed", "diel_descent", "diel_ascent", "diel_surface")
COMPARISON_COLUMNS = ("depth_mean", "depth_sd", "depth_max", "speed_mean", "surface_share")
"""The statistics by which periods, animals and groups are compared."""


class DepthSummary(NamedTuple):
    """Statistics of a set of readings, named as in `DAILY_COLUMNS`. They are NaN if there are too few readings."""

    depth_mean: float = np.nan
    depth_sd: float = np.nan
    depth_min: float = np.nan
    depth_max: float = np.nan
    speed_mean: float = np.nan
    descent_max: float = np.nan
    ascent_max: float = np.nan
    surface_share: float = np.nan


def compute_depth_statistics(
    series: RegularSeries, interval_s: int, daylight: Daylight | None, settings: MeasurementSettings
) -> pd.DataFrame:
    """Compute the depth summary statistics of Beale et al. (2026, section 2.2.1) from each day's observed samples.

    Args:
        series: The depths on a regular time grid.
        interval_s: The sampling interval of `series`, in seconds.
        daylight: Sunrise and sunset for each day, or None if they are unknown.
        settings: `surface_depth` and `midnight_jumps` are used.

    Returns:
        A row for each day, with `DAILY_COLUMNS` and, given `daylight`, `DIEL_COLUMNS`. Depths are in m, speeds in m/s.
    """
    all_velocities = np.diff(series.depths, prepend=series.depths[0]) / interval_s
    all_velocities[1:][~series.is_observed[:-1]] = np.nan  # The velocity across a gap is unknown.
    rows = []
    for day_index, (start, stop) in enumerate(zip(series.day_edges[:-1], series.day_edges[1:], strict=True)):
        indices = start + np.flatnonzero(series.is_observed[start:stop])
        depths = series.depths[indices]
        velocities = all_velocities[indices]
        if not settings.midnight_jumps and _starts_with_jump(velocities) and indices[0] == start:
            velocities[0] = np.nan
        summary = _summarise_depths(depths, velocities, settings.surface_depth)
        row = summary._asdict()
        row["depth_skewness"], row["depth_kurtosis"] = _compute_skewness_and_kurtosis(depths)
        if daylight:
            is_light = daylight.is_light(series.times[indices], day_index)
            night = _summarise_depths(depths[~is_light], velocities[~is_light], settings.surface_depth)
            day = _summarise_depths(depths[is_light], velocities[is_light], settings.surface_depth)
            row |= compute_diel_statistics(night, day, summary.depth_max)
        rows.append(row)
    columns = DAILY_COLUMNS + DIEL_COLUMNS if daylight else DAILY_COLUMNS
    return pd.DataFrame(rows, columns=list(columns), dtype=float)


def compute_diel_statistics(night: DepthSummary, day: DepthSummary, max_depth_m: float) -> dict[str, float]:
    """Compute `DIEL_COLUMNS` as (night − day) / the date's maximum depth (Beale et al. 2026, section 2.2.1).

    The difference in the fraction of time at the surface is not divided.
    """
    difference = DepthSummary(*np.subtract(night, day))
    scale = max_depth_m or 1
    return {
        "diel_mean": difference.depth_mean / scale,
        "diel_sd": difference.depth_sd / scale,
        "diel_range": (difference.depth_max - difference.depth_min) / scale,
        "diel_speed": difference.speed_mean / scale,
        "diel_descent": difference.descent_max / scale,
        "diel_ascent": difference.ascent_max / scale,
        "diel_surface": difference.surface_share,
    }


def _starts_with_jump(velocities: np.ndarray) -> bool:
    """Test whether the step across midnight is more than twice as fast as any other step of the day.

    Such a step ends the previous day's behaviour. If it is counted, the days after a change form a spurious cluster.
    """
    return len(velocities) > 1 and abs(velocities[0]) > 2 * np.fmax.reduce(np.abs(velocities[1:]))


def _summarise_depths(depths: np.ndarray, velocities: np.ndarray, surface_depth_m: float) -> DepthSummary:
    velocities = velocities[~np.isnan(velocities)]
    if len(depths) < 2 or not len(velocities):
        return DepthSummary()
    shifted = depths - depths[0]  # exactly zero at constant depth, where rounding error would otherwise be a feature
    return DepthSummary(
        depth_mean=depths[0] + shifted.mean(),
        depth_sd=shifted.std(ddof=1),
        depth_min=depths.min(),
        depth_max=depths.max(),
        speed_mean=np.abs(velocities).mean(),
        descent_max=velocities.max(),
        ascent_max=-velocities.min(),
        surface_share=(depths < surface_depth_m).mean(),
    )


def _compute_skewness_and_kurtosis(depths: np.ndarray) -> tuple[float, float]:
    """Return m₃/m₂^1.5 and m₄/m₂². Constant depths get the values of the Gaussian noise a finer sensor would show."""
    if len(depths) < 2:
        return np.nan, np.nan
    if np.ptp(depths) < 1e-9:
        return 0.0, 3.0
    z_scores = (depths - depths.mean()) / depths.std()
    squares = z_scores * z_scores
    return (squares * z_scores).mean(), (squares * squares).mean()
