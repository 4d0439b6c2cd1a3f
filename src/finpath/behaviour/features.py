"""Compute a row of depth, sensor and wavelet statistics for each day of one animal's record."""

from collections.abc import Iterable
from dataclasses import dataclass, field
from datetime import timedelta, tzinfo
from typing import NamedTuple, Required, TypedDict

import numpy as np
import pandas as pd

from finpath.behaviour import sampling
from finpath.behaviour.days import (
    SECOND,
    compute_window_starts,
    list_complete_days,
    parse_clock_offset,
    resolve_timezone,
    split_days,
)
from finpath.behaviour.depth_statistics import DAILY_COLUMNS, compute_depth_statistics
from finpath.behaviour.moon import compute_moon_statistics
from finpath.behaviour.records import DepthRecord
from finpath.behaviour.resolution import estimate_effective_resolution
from finpath.behaviour.sensors import compute_sensor_statistics, sample_temperatures
from finpath.behaviour.sun import (
    Daylight,
    TwilightTimes,
    compute_fixed_daylight,
    compute_fixed_twilight,
    compute_solar_daylight,
    compute_solar_twilight,
)
from finpath.behaviour.twilight import compute_twilight_statistics
from finpath.behaviour.water_column import build_temperature_profiles, compute_water_column_statistics
from finpath.behaviour.wavelets import compute_wavelet_periods, compute_wavelet_statistics
from finpath.behaviour.zero_offset import estimate_zero_offset
from finpath.config.behaviour import FeatureSettings
from finpath.config.fields import format_duration
from finpath.errors import NotApplicableError
from finpath.files import format_iso_utc
from finpath.io.reasons import DropReason
lazy from finpath.behaviour.dives import find_dives, summarise_dives

_MAX_SPECTROGRAM_BINS = 720
_MAX_OVERVIEW_BINS = 1500
_CROP_TOLERANCE = np.timedelta64(15, "m")


class RecordSummary(TypedDict, total=False):
    """An animal's row of records.csv. A record without usable days has only `reason`."""

    reason: Required[str]
    """Why the record has no usable day, or empty."""
    timezone: str
    sun: str
    """The source of the sunrise and sunset times."""
    interval: int
    """The sampling interval of the features, in seconds."""
    precision: float
    """The sensor's effective resolution, in metres."""
    readings: int
    live_start: str
    live_end: str
    cropped_before: int
    cropped_after: int
    spikes: int
    offset_start: float
    offset_end: float


@dataclass(frozen=True, eq=False)
class AnimalFeatures:
    """One animal's daily statistics, and the reduced series that its figures need."""

    name: str
    summary: RecordSummary
    notes: list[str] = field(default_factory=list)
    days: pd.DataFrame = field(default_factory=pd.DataFrame)
    """date, [window,] start, end, coverage, sampling_interval, reason (empty if usable), sun times and statistics."""
    wavelets: pd.DataFrame = field(default_factory=pd.DataFrame)
    """The same rows. Columns are p<period number>_<statistic>, from p1 for the shortest period."""
    spectrogram: pd.DataFrame = field(default_factory=pd.DataFrame)
    """start and end of each time bin, and the mean power p<period number> at each period."""
    overview: pd.DataFrame = field(default_factory=pd.DataFrame)
    """time, raw_min, raw_max, corrected_min, corrected_max and offset of the uncropped record, in time bins."""
    series: pd.DataFrame = field(default_factory=pd.DataFrame)
    """time, depth, night, [temperature]: the analysed series, decimated to about a minute. Depth is NaN in gaps."""
    descriptors: pd.DataFrame = field(default_factory=pd.DataFrame)
    """The rows of `days`: dives, twilight, the moon and the water column. These are never clustered on."""
    dives: pd.DataFrame = field(default_factory=pd.DataFrame)
    """The result of `find_dives`."""
    profiles: pd.DataFrame = field(default_factory=pd.DataFrame)
    """The result of `build_temperature_profiles`, or empty without temperatures."""


class _SunTimes(NamedTuple):
    """The daylight and twilight of each day, or None if they are unknown."""

    daylight: Daylight | None
    twilight: TwilightTimes | None
    source: str


class _Positions(NamedTuple):
    """An animal's known positions, in date order."""

    epoch_days: np.ndarray
    lat: np.ndarray
    lon: np.ndarray
    """Unwrapped, so that it is continuous across the antimeridian."""


def choose_interval(records: Iterable[DepthRecord], settings: FeatureSettings) -> int | None:
    """Choose the sampling interval at which all records can be compared.

    Args:
        records: The records that will be pooled.
        settings: `interval`, if it is set, overrides the choice.

    Returns:
        The interval in seconds, or None if no record has a usable day.
    """
    if settings.interval:
        return int(settings.interval.total_seconds())
    intervals_by_record = []
    for record in records:
        try:
            _, days = _list_local_days(record, settings)
        except NotApplicableError:
            continue
        times = record.depths.time.to_numpy()
        intervals_by_record.append(sampling.list_usable_intervals(times, days, settings.min_coverage))
    return sampling.choose_common_interval(intervals_by_record)


def compute_features(record: DepthRecord, settings: FeatureSettings, interval_s: int | None) -> AnimalFeatures:
    """Compute the depth, sensor and wavelet statistics of each complete local day of a record.

    Args:
        record: One animal's readings.
        settings: The config's `behaviour` block, after `resolve_settings`.
        interval_s: The sampling interval in seconds, from `choose_interval`. Days that are measured at different
            intervals cannot be pooled.

    Returns:
        The features. If the record has no usable day, the tables are empty and `summary["reason"]` says why.
    """
    try:
        return _compute_features(record, settings, interval_s)
    except NotApplicableError as error:
        return AnimalFeatures(record.name, {"reason": str(error)})


def _compute_features(record: DepthRecord, settings: FeatureSettings, interval_s: int | None) -> AnimalFeatures:
    zone, days = _list_local_days(record, settings)
    if interval_s is None:
        raise NotApplicableError(f"no day has {settings.min_coverage:.0%} of its readings at an interval of up to 3h")
    if not len(compute_wavelet_periods(settings, interval_s)):
        raise NotApplicableError(
            f"behaviour.max_period is {format_duration(settings.max_period)}, which is under the shortest period for "
            f"readings every {_format_seconds(interval_s)}"
        )
    offset_m, offset_evidence = estimate_zero_offset(record.name, record.depths, record.excluded_depths, settings)
    times = record.depths.time.to_numpy()
    raw_depths = record.depths.depth.to_numpy(float)
    corrected_depths = np.maximum(raw_depths - offset_m, 0)
    daylight, twilight, daylight_source = _compute_sun_times(record, settings, days, zone)
    if settings.window:
        days, daylight = _split_into_windows(days, daylight, settings, zone)
    series = sampling.resample_depths(times, corrected_depths, days, interval_s)
    statistics = compute_depth_statistics(series, interval_s, None if settings.window else daylight, settings)
    days["coverage"] = series.coverage
    days["sampling_interval"] = sampling.estimate_daily_intervals(times, days)
    days["reason"] = _find_exclusion_reasons(days, statistics, interval_s, settings.min_coverage)
    if days.reason.ne("").all():
        unit = "windows" if settings.window else "whole days"
        raise NotApplicableError(f"none of its {len(days)} {unit} can be used: {days.reason.mode()[0]}")
    if daylight:
        _, sunrise, _ = daylight.sunrise
        _, sunset, _ = daylight.sunset
        days = days.assign(sunrise=sunrise, sunset=sunset, polar=daylight.is_polar)
    wavelets, spectrogram = _build_wavelet_tables(series, interval_s, settings)

    dives = find_dives(times, corrected_depths, days, settings.dives)
    descriptors = [summarise_dives(dives, days)]
    if twilight and not settings.window:
        descriptors.append(compute_twilight_statistics(series, interval_s, days, twilight, settings.min_migration))
    descriptors.append(compute_moon_statistics(days, _interpolate_coordinates(record, settings, days)))
    profiles = pd.DataFrame()
    if "temperature" in record.sensors:
        profiles = build_temperature_profiles(times, corrected_depths, record.sensors, days, settings.water_column)
        descriptors.append(compute_water_column_statistics(profiles, days, settings.water_column))

    # Amplitudes that are relative to each tag's own SD have no noise floor in metres.
    resolution_m = estimate_effective_resolution(raw_depths, series) if settings.wavelet_scale == "metres" else 0.0
    exclusion_reasons = record.excluded_depths.reason
    summary = RecordSummary(
        reason="",
        timezone=str(zone),
        sun=daylight_source,
        interval=interval_s,
        precision=resolution_m,
        readings=len(times) + len(record.excluded_depths),
        live_start=str(format_iso_utc(times[0])),
        live_end=str(format_iso_utc(times[-1])),
        cropped_before=int((exclusion_reasons == DropReason.BEFORE_ATTACHMENT).sum()),
        cropped_after=int((~exclusion_reasons.isin([DropReason.BEFORE_ATTACHMENT, DropReason.DEPTH_SPIKE])).sum()),
        spikes=int((exclusion_reasons == DropReason.DEPTH_SPIKE).sum()),
        offset_start=float(offset_m[0]),
        offset_end=float(offset_m[-1]),
    )
    return AnimalFeatures(
        name=record.name,
        summary=summary,
        notes=_build_notes(record, settings, offset_m, offset_evidence, days, interval_s),
        days=days.join(statistics).join(compute_sensor_statistics(record.sensors, days)),
        wavelets=wavelets,
        spectrogram=spectrogram,
        overview=_build_overview_table(record, corrected_depths, offset_m),
        series=_build_series_table(series, interval_s, daylight, record.sensors),
        descriptors=pd.concat(descriptors, axis=1),
        dives=dives,
        profiles=profiles,
    )


def _format_seconds(seconds: float) -> str:
    return format_duration(timedelta(seconds=round(seconds)))


def _format_day_start(settings: FeatureSettings) -> str:
    return "midnight" if settings.day_start == "00:00" else settings.day_start


def _list_local_days(record: DepthRecord, settings: FeatureSettings) -> tuple[tzinfo, pd.DataFrame]:
    """Return the record's time zone and its complete days, or raise NotApplicableError if it has none."""
    if record.depths.empty:
        raise NotApplicableError("no depths")
    positions = _get_positions(record, settings)
    median_lon = None if positions is None else (float(np.median(positions.lon)) + 180) % 360 - 180
    zone = resolve_timezone(settings.timezone, median_lon)
    times = record.depths.time.to_numpy()
    # Clock jitter may put the reading that is due at midnight on the wrong side of it: allow a tenth of an interval.
    jitter_tolerance = np.timedelta64(int(np.nan_to_num(sampling.estimate_interval(times[:1000]) * 100)), "ms")
    # Cropping the time on deck may also have removed a few surface readings on the animal's side of midnight.
    cropped_times = record.excluded_depths.time[record.excluded_depths.reason != DropReason.DEPTH_SPIKE].to_numpy()
    start = max(np.r_[times[:1], cropped_times].min(), times[0] - _CROP_TOLERANCE)
    end = min(np.r_[times[-1:], cropped_times].max(), times[-1] + _CROP_TOLERANCE)
    days = list_complete_days(start - jitter_tolerance, end + jitter_tolerance, zone, settings.day_start)
    if days.empty:
        boundary = _format_day_start(settings)
        raise NotApplicableError(
            f"its depths, from {format_iso_utc(times[0])} to {format_iso_utc(times[-1])}, span no whole day from "
            f"{boundary} to {boundary}"
        )
    return zone, days


def _convert_to_epoch_days(dates: pd.Series) -> np.ndarray:
    return dates.to_numpy().astype("datetime64[D]").astype(float)


def _get_positions(record: DepthRecord, settings: FeatureSettings) -> _Positions | None:
    """Return the record's daily positions, else the configured location, else the record's location, else None."""
    if record.positions is not None and len(record.positions):
        table = record.positions.sort_values("date", kind="stable")
        unwrapped_lon = np.unwrap(table.lon.to_numpy(float), period=360)
        return _Positions(_convert_to_epoch_days(table.date), table.lat.to_numpy(float), unwrapped_lon)
    location = (settings.location.lat, settings.location.lon) if settings.location else record.location
    if location is None:
        return None
    lat, lon = location
    return _Positions(np.zeros(1), np.array([lat]), np.array([lon]))


def _interpolate_coordinates(
    record: DepthRecord, settings: FeatureSettings, days: pd.DataFrame
) -> tuple[np.ndarray, np.ndarray] | None:
    """Return the latitude and longitude on each of `days`, or None if they are unknown."""
    positions = _get_positions(record, settings)
    if positions is None:
        return None
    epoch_days = _convert_to_epoch_days(days.date)
    lat = np.interp(epoch_days, positions.epoch_days, positions.lat)
    return lat, np.interp(epoch_days, positions.epoch_days, positions.lon)


def _compute_sun_times(record: DepthRecord, settings: FeatureSettings, days: pd.DataFrame, zone: tzinfo) -> _SunTimes:
    """Compute the daylight and twilight of the dates of `days`, from fixed times or else from the position."""
    if settings.sunrise and settings.sunset:
        daylight = compute_fixed_daylight(days, settings.sunrise, settings.sunset, zone)
        return _SunTimes(daylight, compute_fixed_twilight(daylight), f"{settings.sunrise} to {settings.sunset}")
    coordinates = _interpolate_coordinates(record, settings, days)
    if coordinates is None:
        return _SunTimes(None, None, "unknown")
    lat, lon = coordinates
    has_daily_positions = record.positions is not None and len(record.positions) > 1
    calendar_days = days.assign(start=days.start - parse_clock_offset(settings.day_start))
    return _SunTimes(
        compute_solar_daylight(calendar_days, lat, lon, settings.twilight),
        compute_solar_twilight(calendar_days, lat, lon, settings.twilight),
        "daily positions" if has_daily_positions else f"lat {lat[0]:.2f}, lon {lon[0]:.2f}",
    )


def _split_into_windows(
    days: pd.DataFrame, daylight: Daylight | None, settings: FeatureSettings, zone: tzinfo
) -> tuple[pd.DataFrame, Daylight | None]:
    """Return the windows of `settings.window` that lie within `days`, and their daylight."""
    if settings.window != "diel":
        window_starts = compute_window_starts(days, zone, settings.day_start, settings.window_length)
        windows = split_days(days, window_starts, days.end.to_numpy()[-1])
    elif daylight:
        _, sunrise, next_sunrise = daylight.sunrise
        _, sunset, _ = daylight.sunset
        windows = split_days(days, np.c_[sunrise, sunset], next_sunrise[-1])
    else:
        raise NotApplicableError("behaviour.window: diel needs behaviour.location, or behaviour.sunrise and sunset")
    if windows.empty:
        raise NotApplicableError("its whole days contain no complete window")
    return windows.reset_index(drop=True), daylight.select_days(windows.index.to_numpy()) if daylight else None


def _find_exclusion_reasons(
    days: pd.DataFrame, statistics: pd.DataFrame, interval_s: int, min_coverage: float
) -> np.ndarray:
    """Return the first reason for which each day cannot be classified, or an empty string."""
    masks_by_reason = {
        "no readings": days.coverage == 0,
        f"readings are further apart than the {_format_seconds(interval_s)} at which days are compared": (
            days.sampling_interval > sampling.INTERVAL_TOLERANCE_FACTOR * interval_s
        ),
        f"under {min_coverage:.0%} of the day has readings": days.coverage < min_coverage,
        "too few consecutive readings": statistics[list(DAILY_COLUMNS)].isna().any(axis=1),
    }
    return np.select(list(masks_by_reason.values()), list(masks_by_reason), "")


def _build_wavelet_tables(
    series: sampling.RegularSeries, interval_s: int, settings: FeatureSettings
) -> tuple[pd.DataFrame, pd.DataFrame]:
    """Return the `wavelets` and `spectrogram` tables of `AnimalFeatures`."""
    sample_count = len(series.times)
    bin_edges = np.linspace(0, sample_count, min(_MAX_SPECTROGRAM_BINS, sample_count // 2) + 1).astype(int)
    statistics = compute_wavelet_statistics(
        series.depths, interval_s, series.day_edges, settings, series.is_observed, bin_edges
    )
    period_columns = [f"p{index + 1}" for index in range(len(statistics.periods))]
    daily_tables = [
        pd.DataFrame(values, columns=period_columns).add_suffix(f"_{name}") for name, values in statistics.daily.items()
    ]
    bins = pd.DataFrame(
        {"start": series.times[bin_edges[:-1]], "end": series.times[bin_edges[1:] - 1] + interval_s * SECOND}
    )
    has_readings = np.logical_or.reduceat(series.is_observed, bin_edges[:-1])
    power = np.where(has_readings[:, None], statistics.spectrogram, np.nan)
    return pd.concat(daily_tables, axis=1), bins.join(pd.DataFrame(power, columns=period_columns, dtype=np.float32))


def _build_notes(
    record: DepthRecord,
    settings: FeatureSettings,
    offset_m: np.ndarray,
    offset_evidence: str,
    days: pd.DataFrame,
    interval_s: int,
) -> list[str]:
    notes = list(record.notes)
    if offset_m.any():
        notes.append(
            f"The sensor's offset is taken off: {offset_m[0]:.1f} m at the start and {offset_m[-1]:.1f} m at the end, "
            f"{offset_evidence}."
        )
    thinned_day_count = int((days.sampling_interval * sampling.INTERVAL_TOLERANCE_FACTOR < interval_s).sum())
    if thinned_day_count:
        notes.append(
            f"{thinned_day_count} of {len(days)} days are thinned to a reading every {_format_seconds(interval_s)}, "
            "so that all days are measured alike."
        )
    if settings.min_period and settings.min_period.total_seconds() < 2 * interval_s:
        notes.append(
            f"behaviour.min_period is raised to {_format_seconds(2 * interval_s)}, twice the sampling interval."
        )
    if "polar" not in days:
        timezone_clause = "" if settings.timezone else f" and days are cut at {_format_day_start(settings)} UTC"
        notes.append(
            f"No location is known, so there are no diel statistics{timezone_clause}. "
            "Give behaviour.location, or sunrise and sunset."
        )
    elif days.polar.any():
        notes.append(
            f"On {days.polar.sum()} days of polar day or night, the 12 hours around solar noon stand in for daylight."
        )
    return notes


def _build_overview_table(record: DepthRecord, corrected_depths: np.ndarray, offset_m: np.ndarray) -> pd.DataFrame:
    readings = record.depths.assign(corrected=corrected_depths, offset=offset_m)
    if len(record.excluded_depths):
        readings = pd.concat([readings, record.excluded_depths[["time", "depth"]]]).sort_values("time", kind="stable")
    bin_starts = np.arange(0, len(readings), len(readings) // _MAX_OVERVIEW_BINS + 1)
    raw = readings.depth.to_numpy(float)
    corrected = readings.corrected.to_numpy()
    return pd.DataFrame(
        {
            "time": readings.time.to_numpy()[bin_starts],
            "raw_min": np.fmin.reduceat(raw, bin_starts),
            "raw_max": np.fmax.reduceat(raw, bin_starts),
            "corrected_min": np.fmin.reduceat(corrected, bin_starts),
            "corrected_max": np.fmax.reduceat(corrected, bin_starts),
            "offset": np.fmin.reduceat(readings.offset.to_numpy(), bin_starts),
        }
    )


def _build_series_table(
    series: sampling.RegularSeries, interval_s: int, daylight: Daylight | None, sensors: pd.DataFrame
) -> pd.DataFrame:
    indices = np.arange(0, len(series.times), max(60 // interval_s, 1))
    times = series.times[indices]
    is_night = np.zeros(len(indices), bool)
    if daylight:
        times_by_day = np.split(times, np.searchsorted(indices, series.day_edges)[1:-1])
        is_night = ~np.concatenate(
            [daylight.is_light(day_times, day_index) for day_index, day_times in enumerate(times_by_day)]
        )
    depths = np.where(series.is_observed[indices], series.depths[indices], np.nan).astype(np.float32)
    table = pd.DataFrame({"time": times, "depth": depths, "night": is_night})
    temperatures = sample_temperatures(sensors, times)
    return table if temperatures is None else table.assign(temperature=temperatures)
