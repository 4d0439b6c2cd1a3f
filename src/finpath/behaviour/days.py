"""Split a record into local days, and days into windows."""

from datetime import UTC, timedelta, timezone, tzinfo
from zoneinfo import ZoneInfo

import numpy as np
import pandas as pd

SECOND = np.timedelta64(1, "s")
HOUR = np.timedelta64(1, "h")
DAY = np.timedelta64(1, "D")

MIN_DIVING_DAYS = 30
"""With fewer days, finding a single cluster is not evidence that there is only one behaviour."""


def resolve_timezone(name: str | None, lon: float | None) -> tzinfo:
    """Return the time zone `name`, else mean solar time at `lon` to the minute, else UTC."""
    if name:
        return ZoneInfo(name)
    if lon is None:
        return UTC
    return timezone(timedelta(minutes=round(4 * lon)))


def resolve_site_timezone(name: str | None, lon: float | None) -> tzinfo:
    """Like `resolve_timezone`, but ignore a zone that is always UTC, which describes the files and not the site."""
    if name and ZoneInfo(name).utcoffset(None) == timedelta(0):
        name = None
    return resolve_timezone(name, lon)


def convert_from_utc(times: np.ndarray, zone: tzinfo) -> np.ndarray:
    """Convert naive UTC times to naive local times."""
    return pd.DatetimeIndex(times, tz=UTC).tz_convert(zone).tz_localize(None).to_numpy()


def convert_to_utc(local_times: np.ndarray, zone: tzinfo) -> np.ndarray:
    """Convert naive local times to naive UTC.

    An ambiguous time takes its first occurrence, and a nonexistent time moves forward to the clock change.
    """
    index = pd.DatetimeIndex(local_times.astype("datetime64[ns]"))
    localised = index.tz_localize(zone, ambiguous=np.ones(len(index), bool), nonexistent="shift_forward")
    return localised.tz_convert(None).to_numpy()


def parse_clock_offset(clock_time: str) -> np.timedelta64:
    """Convert HH:MM to the time since midnight."""
    return pd.Timedelta(f"{clock_time}:00").to_timedelta64()


def list_complete_days(start: np.datetime64, end: np.datetime64, zone: tzinfo, day_start: str) -> pd.DataFrame:
    """List the local days that lie entirely from `start` to `end`.

    Args:
        start: The start of the record, naive UTC.
        end: Its end.
        zone: The time zone of `day_start`.
        day_start: The HH:MM at which a day begins.

    Returns:
        date (YYYY-MM-DD, on which the day begins), start and end (UTC).
    """
    dates = np.arange(start.astype("datetime64[D]") - DAY, end.astype("datetime64[D]") + 3 * DAY)
    edges = convert_to_utc(dates + parse_clock_offset(day_start), zone)
    days = pd.DataFrame({"date": np.datetime_as_string(dates[:-1]), "start": edges[:-1], "end": edges[1:]})
    return days[(days.start >= start) & (days.end <= end) & (days.end > days.start)].reset_index(drop=True)


def compute_window_starts(days: pd.DataFrame, zone: tzinfo, day_start: str, length: timedelta) -> np.ndarray:
    """Return the UTC starts of windows of `length` on the local clock, shape (days, windows per day)."""
    offsets = parse_clock_offset(day_start) + np.arange(timedelta(days=1) // length) * np.timedelta64(length)
    local_starts = days.date.to_numpy().astype("datetime64[D]")[:, None] + offsets
    return convert_to_utc(local_starts.ravel(), zone).reshape(local_starts.shape)


def split_days(days: pd.DataFrame, window_starts: np.ndarray, last_end: np.datetime64) -> pd.DataFrame:
    """Split days into consecutive windows, each of which ends where the next begins.

    Args:
        days: date, start and end of consecutive days.
        window_starts: Naive UTC, shape (days, windows per day).
        last_end: The end of the last window.

    Returns:
        date, window (from 1), start and end of the windows that lie within `days`, indexed by their row of `days`.
    """
    day_indices, window_indices = np.divmod(np.arange(window_starts.size), window_starts.shape[1])
    edges = np.maximum.accumulate(np.r_[window_starts.ravel(), last_end])
    columns = {"date": days.date.to_numpy()[day_indices], "window": window_indices + 1}
    windows = pd.DataFrame(columns | {"start": edges[:-1], "end": edges[1:]}, day_indices)
    return windows[
        (windows.start >= days.start.min()) & (windows.end <= days.end.max()) & (windows.end > windows.start)
    ]


def find_day_indices(times: np.ndarray, days: pd.DataFrame) -> np.ndarray:
    """Return the row of the consecutive `days` that contains each of `times`, or −1 if there is none."""
    day_indices = np.searchsorted(days.start.to_numpy(), times, "right") - 1
    return np.where(times < days.end.to_numpy()[-1], day_indices, -1)


def list_day_keys(days: pd.DataFrame) -> list[str]:
    """Return the columns that identify a row of `days`: animal, date, and window if the days are split."""
    return ["animal", "date", "window"] if "window" in days else ["animal", "date"]
