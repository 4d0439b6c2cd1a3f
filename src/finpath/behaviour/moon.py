"""Compute the moon's phase, illumination and altitude from the leading terms of its orbit, to about 0.3°."""

from typing import NamedTuple

import numpy as np
import pandas as pd

from finpath.behaviour.days import DAY
from finpath.behaviour.sun import J2000_EPOCH, OBLIQUITY_DEG, SOLAR_ALTITUDES_DEG, compute_solar_longitude

_MOONRISE_ALTITUDE_DEG = 0.38  # geocentric: 0.95° of parallax less 0.57° of refraction
_SAMPLES_PER_DAY = 144


class MoonPhase(NamedTuple):
    """The moon as seen from the Earth's centre."""

    phase: np.ndarray
    """In [0, 1): 0 is new, 0.25 the first quarter, 0.5 full and 0.75 the last quarter."""
    illumination: np.ndarray
    """The illuminated fraction of the disc."""


def compute_moon_phase(times: np.ndarray) -> MoonPhase:
    """Compute the moon's phase and illumination at `times`, which are naive UTC datetimes of any shape."""
    j2000_days = (times - J2000_EPOCH) / DAY
    longitude, latitude = _compute_lunar_coordinates(j2000_days)
    elongation = longitude - compute_solar_longitude(j2000_days)
    return MoonPhase(elongation / (2 * np.pi) % 1, (1 - np.cos(elongation) * np.cos(latitude)) / 2)


def compute_moon_statistics(days: pd.DataFrame, coordinates: tuple[np.ndarray, np.ndarray] | None) -> pd.DataFrame:
    """Describe the moon in each day or window.

    Args:
        days: start and end of each day or window.
        coordinates: Latitude and longitude in degrees, each of shape (days,), or None if they are unknown.

    Returns:
        moon_illumination and moon_phase at the midpoint. Given `coordinates`, moon_up_share is the fraction of the
        night with the moon above the horizon, or NaN if there is no night.
    """
    starts = days.start.to_numpy()
    durations = days.end.to_numpy() - starts
    phase, illumination = compute_moon_phase(starts + durations / 2)
    table = pd.DataFrame({"moon_illumination": illumination, "moon_phase": phase}, days.index)
    if coordinates is None:
        return table
    sample_fractions = (np.arange(_SAMPLES_PER_DAY)[:, None] + 0.5) / _SAMPLES_PER_DAY
    j2000_days = (starts - J2000_EPOCH) / DAY + sample_fractions * (durations / DAY)
    solar_altitudes = _compute_altitude(j2000_days, compute_solar_longitude(j2000_days), np.zeros(1), *coordinates)
    lunar_altitudes = _compute_altitude(j2000_days, *_compute_lunar_coordinates(j2000_days), *coordinates)
    is_night = solar_altitudes < SOLAR_ALTITUDES_DEG["sunrise"]
    night_counts = np.where(is_night.any(axis=0), is_night.sum(axis=0), np.nan)
    moonlit_counts = (is_night & (lunar_altitudes > _MOONRISE_ALTITUDE_DEG)).sum(axis=0)
    return table.assign(moon_up_share=moonlit_counts / night_counts)


def _compute_lunar_coordinates(j2000_days: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Return the moon's ecliptic longitude and latitude in radians."""
    anomaly = np.radians(134.963 + 13.064993 * j2000_days)
    solar_anomaly = np.radians(357.529 + 0.98560028 * j2000_days)
    elongation = np.radians(297.850 + 12.190749 * j2000_days)
    latitude_argument = np.radians(93.272 + 13.229350 * j2000_days)
    longitude_deg = (
        218.316
        + 13.176396 * j2000_days
        + 6.289 * np.sin(anomaly)
        + 1.274 * np.sin(2 * elongation - anomaly)
        + 0.658 * np.sin(2 * elongation)
        + 0.214 * np.sin(2 * anomaly)
        - 0.186 * np.sin(solar_anomaly)
        - 0.114 * np.sin(2 * latitude_argument)
    )
    latitude_deg = (
        5.128 * np.sin(latitude_argument)
        + 0.281 * np.sin(anomaly + latitude_argument)
        + 0.278 * np.sin(anomaly - latitude_argument)
    )
    return np.radians(longitude_deg), np.radians(latitude_deg)


def _compute_altitude(
    j2000_days: np.ndarray, longitude: np.ndarray, latitude: np.ndarray, site_lat: np.ndarray, site_lon: np.ndarray
) -> np.ndarray:
    """Convert ecliptic `longitude` and `latitude` (radians) to the altitude at a site, both in degrees."""
    obliquity = np.radians(OBLIQUITY_DEG)
    declination = np.arcsin(
        np.sin(latitude) * np.cos(obliquity) + np.cos(latitude) * np.sin(obliquity) * np.sin(longitude)
    )
    right_ascension = np.arctan2(
        np.sin(longitude) * np.cos(obliquity) - np.tan(latitude) * np.sin(obliquity), np.cos(longitude)
    )
    hour_angle = np.radians(280.46 + 360.98564737 * j2000_days + site_lon) - right_ascension
    site_latitude = np.radians(site_lat)
    sine = np.sin(site_latitude) * np.sin(declination) + np.cos(site_latitude) * np.cos(declination) * np.cos(
        hour_angle
    )
    return np.degrees(np.arcsin(sine.clip(-1, 1)))
