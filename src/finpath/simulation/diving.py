"""Simulate depth time series with a known behaviour on each day.

The first four `BEHAVIOURS` follow the simulation of Beale et al. (2026). The others are specific to finpath.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import partial

import numpy as np
import pandas as pd
lazy from scipy.signal import lfilter

MINUTES_PER_DAY = 1440
_HOUR_OF_DAY = np.arange(MINUTES_PER_DAY) / 60
_IS_DAYLIGHT = (_HOUR_OF_DAY >= 6) & (_HOUR_OF_DAY < 18)
_MAX_METRES_PER_MINUTE = 2.75 * 60
_TIDE_PERIOD_HOURS = 12.42


@dataclass(frozen=True)
class Diving:
    """A simulated depth series with the true behaviour of each day."""

    depths: pd.DataFrame
    """Columns time and depth (metres), for every minute from the first midnight to the last, inclusive."""
    truth: pd.DataFrame
    """Columns date (YYYY-MM-DD) and behaviour."""


@dataclass(frozen=True)
class _Behaviour:
    dive_depth_range_m: tuple[float, float]
    """Bounds of the random walk that the dive depth follows from hour to hour."""
    sample_day: Callable[[np.ndarray, np.random.Generator], np.ndarray]
    """Samples the depth at each minute of a day, given the dive depth at each minute."""


def _sample_diel_migration(dive_depths: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    return rng.normal(np.where(_IS_DAYLIGHT, dive_depths, 12.2), np.where(_IS_DAYLIGHT, 5.2, 4.2))


def _sample_reverse_migration(dive_depths: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    return rng.normal(np.where(_IS_DAYLIGHT, 30, dive_depths), np.where(_IS_DAYLIGHT, 15, 20))


def _sample_bounce_diving(dive_depths: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    """Alternate dives of about 35 minutes with about 10 minutes near the surface. Every hour starts with a dive."""
    phase_minutes = np.maximum(np.rint(rng.normal([35, 10] * 6, [8, 3] * 6, (24, 12))), 1)
    completed_phase_counts = (phase_minutes.cumsum(axis=1)[:, None, :] <= np.arange(60)[:, None]).sum(axis=2)
    is_diving = completed_phase_counts.ravel() % 2 == 0
    return rng.normal(np.where(is_diving, dive_depths, 15), np.where(is_diving, 2.5, 3.5))


def _sample_surface(dive_depths: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    return rng.normal(1.3, 1.0, MINUTES_PER_DAY)


def _sample_resting(dive_depths: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    return rng.normal(dive_depths[0] + 1.5 * _sample_sinusoid(_TIDE_PERIOD_HOURS, rng), 0.2)


def _sample_gliding(dive_depths: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    oscillation = _sample_sinusoid(rng.uniform(2.7, 3.3), rng)
    return rng.normal(20 + (dive_depths - 20) * (1 + oscillation) / 2, 2)


def _sample_sinusoid(period_hours: float, rng: np.random.Generator) -> np.ndarray:
    """Sample one day of a unit sinusoid with a uniform random phase."""
    return np.sin(2 * np.pi * (_HOUR_OF_DAY / period_hours + rng.random()))


BEHAVIOURS = {
    "diel migration": _Behaviour((185, 250), _sample_diel_migration),
    "reverse migration": _Behaviour((60, 135), _sample_reverse_migration),
    "bounce diving": _Behaviour((135, 165), _sample_bounce_diving),
    "surface": _Behaviour((0, 0), _sample_surface),
    "resting": _Behaviour((95, 125), _sample_resting),
    "gliding": _Behaviour((150, 200), _sample_gliding),
}
PUBLISHED_BEHAVIOURS = tuple(BEHAVIOURS)[:4]


def simulate_diving(
    days: int,
    rng: np.random.Generator,
    behaviours: Sequence[str] = PUBLISHED_BEHAVIOURS,
    *,
    start: np.datetime64 | str = "2000-01-01",
    switch: float = 0.25,
) -> Diving:
    """Simulate a depth series whose daily behaviour is a Markov chain. Daylight is 06:00 to 18:00.

    Args:
        days: Number of days.
        rng: Random number generator.
        behaviours: Keys of `BEHAVIOURS` to use.
        start: The first midnight.
        switch: Probability of changing to another behaviour at each midnight.

    Returns:
        The depth at every minute, and the behaviour of every day.
    """
    min_depths, max_depths = np.array([BEHAVIOURS[name].dive_depth_range_m for name in behaviours], float).T
    dive_depths = np.asarray(rng.uniform(min_depths, max_depths))
    drift_sign = rng.choice([-1, 1])
    behaviour_index = int(rng.integers(len(behaviours)))
    daily_depths = []
    daily_behaviours = []
    for day in range(days):
        if day > 0 and len(behaviours) > 1 and rng.random() < switch:
            behaviour_index = (behaviour_index + int(rng.integers(1, len(behaviours)))) % len(behaviours)
            drift_sign = rng.choice([-1, 1])
        hourly_dive_depths = np.empty(24)
        for hour in range(24):
            # Equivalent to resampling the sign with probability 1/4.
            if rng.random() < 0.125:
                drift_sign = -drift_sign
            relative_change = drift_sign * rng.uniform(0, 0.025, len(behaviours))
            dive_depths = np.clip(dive_depths * (1 + relative_change), min_depths, max_depths)
            hourly_dive_depths[hour] = dive_depths[behaviour_index]
        behaviour = behaviours[behaviour_index]
        daily_depths.append(BEHAVIOURS[behaviour].sample_day(hourly_dive_depths.repeat(60), rng))
        daily_behaviours.append(behaviour)

    # The last reading is repeated at the final midnight.
    depths = np.concatenate([*daily_depths, daily_depths[-1][-1:]])
    depths = _limit_vertical_speed(np.maximum(depths, 0)).round(1)
    times = np.asarray(start, "datetime64[ns]") + np.arange(len(depths)) * np.timedelta64(60, "s")
    dates = np.datetime_as_string(times[:-1:MINUTES_PER_DAY], "D")
    return Diving(
        depths=pd.DataFrame({"time": times, "depth": depths}),
        truth=pd.DataFrame({"date": dates, "behaviour": daily_behaviours}),
    )


def _limit_vertical_speed(depths: np.ndarray) -> np.ndarray:
    """Clip the change between consecutive minutes of `depths`, in place."""
    for minute in np.flatnonzero(np.abs(np.diff(depths)) > _MAX_METRES_PER_MINUTE) + 1:
        while minute < len(depths) and abs(change := depths[minute] - depths[minute - 1]) > _MAX_METRES_PER_MINUTE:
            depths[minute] = depths[minute - 1] + np.copysign(_MAX_METRES_PER_MINUTE, change)
            minute += 1
    return depths


def _compute_tide(hours: np.ndarray) -> np.ndarray:
    return 1.5 * np.sin(2 * np.pi * hours / _TIDE_PERIOD_HOURS)


def _sample_tide_with_ascents(hours: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    """Sample an animal on the seabed that makes a short ascent of random height about once a day."""
    depths = rng.normal(60 + _compute_tide(hours), 0.1)
    for start_hour in rng.uniform(0, hours[-1], rng.poisson(hours[-1] / 24)):
        start, stop = np.searchsorted(hours, [start_hour, start_hour + rng.uniform(0.3, 1.5)])
        depths[start:stop] -= min(rng.exponential(8), 55) * np.hanning(stop - start + 2)[1:-1]
    return depths


def _sample_tide_with_red_noise(hours: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    return rng.normal(60 + _compute_tide(hours), 0.3) + _sample_red_noise(hours, rng, correlation_hours=1) / 100


def _sample_red_noise(hours: np.ndarray, rng: np.random.Generator, correlation_hours: float) -> np.ndarray:
    """Sample an AR(1) process with a mean of 300 m and a stationary standard deviation of 40 m."""
    autocorrelation = np.exp(-hours[1] / correlation_hours)
    innovation_sd = 40 * np.sqrt(1 - autocorrelation**2)
    return 300 + lfilter([innovation_sd], [1, -autocorrelation], rng.normal(size=len(hours)))


def _sample_smooth_migration(hours: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    return rng.normal(120 - 80 * np.cos(2 * np.pi * hours / 24), 8)


def _sample_growing_migration(hours: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    amplitude_m = hours / hours[-1] * 80
    return rng.normal(120 - amplitude_m * np.cos(2 * np.pi * hours / 24), 8)


CONTINUOUS_PROCESSES: dict[str, Callable[[np.ndarray, np.random.Generator], np.ndarray]] = {
    "tide and forays": _sample_tide_with_ascents,
    "tide": _sample_tide_with_red_noise,
    "wandering": partial(_sample_red_noise, correlation_hours=3),
    "random walk": partial(_sample_red_noise, correlation_hours=2000),
    "smooth migration": _sample_smooth_migration,
    "growing migration": _sample_growing_migration,
}
"""Null models for clustering: they have no discrete daily behaviours, and are continuous across midnight."""


def simulate_continuous_process(days: int, rng: np.random.Generator, process: str, minutes: int = 10) -> pd.DataFrame:
    """Simulate a depth series without discrete daily behaviours, starting on 2000-01-01.

    Args:
        days: Number of days.
        rng: Random number generator.
        process: A key of `CONTINUOUS_PROCESSES`.
        minutes: Sampling interval.

    Returns:
        Columns time and depth (metres).
    """
    elapsed_minutes = np.arange(0, days * MINUTES_PER_DAY + 1, minutes)
    times = np.datetime64("2000-01-01", "ns") + elapsed_minutes * np.timedelta64(60, "s")
    depths = CONTINUOUS_PROCESSES[process](elapsed_minutes / 60, rng)
    return pd.DataFrame({"time": times, "depth": depths.round(1)})


def add_tag_artefacts(depths: pd.DataFrame, rng: np.random.Generator, *, spikes: int = 10) -> pd.DataFrame:
    """Add the artefacts of a real archival tag to a depth series.

    These are up to 3 days on deck before release, isolated spikes, 8 to 30 days dead on the seabed, 2 to 10 days
    afloat, and linear sensor drift of up to 3 m.

    Args:
        depths: Columns time and depth (metres), at a constant interval.
        rng: Random number generator.
        spikes: Number of readings to set to 0 m, or to several hundred metres too deep.

    Returns:
        Columns time and depth, extended at both ends.
    """
    times = depths["time"].to_numpy()
    readings = depths["depth"].to_numpy(float, copy=True)
    interval = times[1] - times[0]
    readings_per_day = np.timedelta64(1, "D") / interval
    deck_count = int(rng.uniform(0.2, 3) * readings_per_day)
    dead_count = int(rng.uniform(8, 30) * readings_per_day)
    afloat_count = int(rng.uniform(2, 10) * readings_per_day)

    spike_indices = rng.choice(len(readings), spikes, replace=False)
    is_zero_spike = rng.random(spikes) < 0.5
    readings[spike_indices] = np.where(is_zero_spike, 0, readings[spike_indices] + rng.uniform(300, 1500, spikes))

    tide_phase = 2 * np.pi * 24 / _TIDE_PERIOD_HOURS * np.arange(dead_count) / readings_per_day
    tide_m = rng.uniform(0, 2.5) * np.sin(tide_phase)
    dead_readings = rng.normal(rng.uniform(30, 400) + tide_m, 0.1)
    deck_readings = rng.normal(0, 0.05, deck_count)
    afloat_readings = rng.normal(0.2, 0.2, afloat_count)
    readings = np.concatenate([deck_readings, readings, dead_readings, afloat_readings])
    readings += np.linspace(0, rng.uniform(-3, 3), len(readings))
    extended_times = times[0] + interval * (np.arange(len(readings)) - deck_count)
    return pd.DataFrame({"time": extended_times, "depth": readings.round(1)})
