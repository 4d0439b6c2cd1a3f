"""Compute sunrise, sunset and twilight by the sunrise equation, or from fixed clock times."""

from dataclasses import dataclass
from datetime import tzinfo
from typing import NamedTuple

import numpy as np
import pandas as pd

from finpath.behaviour.days import DAY, SECOND, convert_to_utc, parse_clock_offset

SOLAR_ALTITUDES_DEG = {"sunrise": -0.833, "civil": -6.0, "nautical": -12.0, "astronomical": -18.0}
J2000_EPOCH = np.datetime64("2000-01-01T12:00", "ns")
OBLIQUITY_DEG = 23.4397
_FIXED_TWILIGHT_DURATION = np.timedelta64(30, "m")
_MIN_DAY_OR_NIGHT_HOURS = 2  # A shorter day or night has too few readings to compare.
_ADJACENT_DAY_OFFSETS = np.array([[-1], [0], [1]])


@dataclass(frozen=True)
class Daylight:
    """The daylight periods of each day and of the days before and after it, since any of them may cross midnight."""

    sunrise: np.ndarray
    """Naive UTC, shape (3, days): the previous day, the day itself and the next day."""
    sunset: np.ndarray
    """The same shape as `sunrise`."""
    is_polar: np.ndarray
    """Whether the 12 hours around solar noon are used as daylight, shape (days,)."""

    def is_light(self, times: np.ndarray, day_index: int) -> np.ndarray:
        """Return whether each of `times`, which lie in day `day_index`, is in daylight."""
        is_in_period = (self.sunrise[:, day_index, None] <= times) & (times < self.sunset[:, day_index, None])
        return np.logical_or.reduce(is_in_period)

    def select_days(self, day_indices: np.ndarray) -> Daylight:
        """Return the daylight of the days at `day_indices`, which may repeat."""
        return Daylight(self.sunrise[:, day_indices], self.sunset[:, day_indices], self.is_polar[day_indices])


class TwilightTimes(NamedTuple):
    """The limits of dawn and dusk, each shaped as `Daylight.sunrise`. NaT if the sun does not cross that altitude."""

    dawn_start: np.ndarray
    sunrise: np.ndarray
    sunset: np.ndarray
    dusk_end: np.ndarray


def compute_solar_daylight(days: pd.DataFrame, lat: np.ndarray, lon: np.ndarray, twilight: str) -> Daylight:
    """Compute the daylight of `days` by the sunrise equation. `lat` and `lon` are degrees, shape (days,)."""
    midday = (days.start.to_numpy() - J2000_EPOCH) / DAY + 0.5
    solar_noon, half_day_length = _solve_sunrise_equation(midday + _ADJACENT_DAY_OFFSETS, lat, lon, twilight)
    _, daylight_hours, _ = 48 * half_day_length
    is_polar = np.abs(daylight_hours - 12) > 12 - _MIN_DAY_OR_NIGHT_HOURS
    half_day_length = np.where(is_polar, 0.25, half_day_length)
    sunrise = _convert_j2000_days(solar_noon - half_day_length)
    sunset = _convert_j2000_days(solar_noon + half_day_length)
    return Daylight(sunrise, sunset, is_polar)


def compute_solar_twilight(days: pd.DataFrame, lat: np.ndarray, lon: np.ndarray, twilight: str) -> TwilightTimes:
    """Compute dawn and dusk, with arguments as for `compute_solar_daylight`. A `twilight` of `sunrise` means civil."""
    midday = (days.start.to_numpy() - J2000_EPOCH) / DAY + 0.5

    def compute_crossings(altitude_name: str) -> list[np.ndarray]:
        solar_noon, half_length = _solve_sunrise_equation(midday + _ADJACENT_DAY_OFFSETS, lat, lon, altitude_name)
        has_crossing = (half_length > 0) & (half_length < 0.5)
        crossings = (_convert_j2000_days(solar_noon + sign * half_length) for sign in (-1, 1))
        return [np.where(has_crossing, times, np.datetime64("NaT", "ns")) for times in crossings]

    sunrise, sunset = compute_crossings("sunrise")
    dawn_start, dusk_end = compute_crossings("civil" if twilight == "sunrise" else twilight)
    return TwilightTimes(dawn_start, sunrise, sunset, dusk_end)


def compute_fixed_twilight(daylight: Daylight) -> TwilightTimes:
    """Take the 30 minutes before each fixed sunrise as dawn, and those after each fixed sunset as dusk."""
    dawn_start = daylight.sunrise - _FIXED_TWILIGHT_DURATION
    return TwilightTimes(dawn_start, daylight.sunrise, daylight.sunset, daylight.sunset + _FIXED_TWILIGHT_DURATION)


def compute_fixed_daylight(days: pd.DataFrame, sunrise: str, sunset: str, zone: tzinfo) -> Daylight:
    """Compute the daylight of `days` from HH:MM times in `zone`. A sunset before sunrise is on the next date."""
    dates = days.date.to_numpy().astype("datetime64[D]") + _ADJACENT_DAY_OFFSETS * DAY
    sunset_dates = dates + DAY if sunset < sunrise else dates
    return Daylight(
        _combine_date_and_time(dates, sunrise, zone),
        _combine_date_and_time(sunset_dates, sunset, zone),
        np.zeros(len(days), bool),
    )


def is_sun_up(times: np.ndarray, lat: np.ndarray, lon: np.ndarray) -> np.ndarray:
    """Test whether times lie between sunrise and sunset.

    Args:
        times: Naive UTC datetimes.
        lat: Degrees north, broadcastable with `times`.
        lon: Degrees east, broadcastable with `times`.

    Returns:
        Booleans of the broadcast shape. They are false throughout a polar night.
    """
    j2000_days = (times - J2000_EPOCH) / DAY
    solar_noon, half_day_length = _solve_sunrise_equation(j2000_days, lat, lon, "sunrise")
    return np.abs((j2000_days - solar_noon + 0.5) % 1 - 0.5) < half_day_length


def compute_solar_longitude(j2000_days: np.ndarray) -> np.ndarray:
    """Compute the sun's ecliptic longitude in radians, given days since the J2000 epoch."""
    mean_anomaly = _compute_mean_anomaly(j2000_days)
    equation_of_centre = (
        1.9148 * np.sin(mean_anomaly) + 0.02 * np.sin(2 * mean_anomaly) + 0.0003 * np.sin(3 * mean_anomaly)
    )
    return mean_anomaly + np.radians(equation_of_centre + 282.9372)


def _compute_mean_anomaly(j2000_days: np.ndarray) -> np.ndarray:
    return np.radians(357.5291 + 0.98560028 * j2000_days)


def _solve_sunrise_equation(
    j2000_days: np.ndarray, lat: np.ndarray, lon: np.ndarray, twilight: str
) -> tuple[np.ndarray, np.ndarray]:
    """Return the solar noon nearest to each of `j2000_days`, and half the length of its daylight, both in days."""
    noon_offset = 0.0009 - lon / 360
    mean_noon = np.round(j2000_days - noon_offset) + noon_offset
    mean_anomaly = _compute_mean_anomaly(mean_noon)
    ecliptic_longitude = compute_solar_longitude(mean_noon)
    declination = np.arcsin(np.sin(np.radians(OBLIQUITY_DEG)) * np.sin(ecliptic_longitude))
    solar_noon = mean_noon + 0.0053 * np.sin(mean_anomaly) - 0.0069 * np.sin(2 * ecliptic_longitude)
    altitude = np.radians(SOLAR_ALTITUDES_DEG[twilight])
    latitude = np.radians(lat)
    cos_hour_angle = (np.sin(altitude) - np.sin(latitude) * np.sin(declination)) / (
        np.cos(latitude) * np.cos(declination)
    )
    return solar_noon, np.arccos(np.clip(cos_hour_angle, -1, 1)) / (2 * np.pi)


def _convert_j2000_days(j2000_days: np.ndarray) -> np.ndarray:
    """Convert days since the J2000 epoch to naive UTC datetimes, rounded down to the second."""
    return J2000_EPOCH + np.floor(86400 * j2000_days).astype(np.int64) * SECOND


def _combine_date_and_time(dates: np.ndarray, clock_time: str, zone: tzinfo) -> np.ndarray:
    local_times = dates.ravel() + parse_clock_offset(clock_time)
    return convert_to_utc(local_times, zone).reshape(dates.shape)
