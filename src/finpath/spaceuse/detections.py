"""Descriptive statistics of one animal's detections."""

from collections.abc import Sequence
from datetime import timedelta
from typing import TypedDict

import numpy as np
import pandas as pd
import shapely
from pandas.api.typing import NaTType

from finpath.config.settings import Config
from finpath.spaceuse.local_time import Calendar, get_last_monitored_time
from finpath.study.animal import LAST_RECORD, Animal

_DAY = np.timedelta64(1, "D")


class DetectionDaysRow(TypedDict):
    """An animal's row of detection_days.csv."""

    detections: int
    stations: int
    first: np.datetime64 | NaTType
    last: np.datetime64 | NaTType
    detection_days: int
    days_monitored: float
    residency_index: float
    residency_index_to_last: float
    longest_run_days: int
    longest_gap_days: float
    timezone: str


def count_detections_by_station_day(animal: Animal, deployments: pd.DataFrame, calendar: Calendar) -> pd.DataFrame:
    """Return the points of an abacus plot, with the columns date, station and detections."""
    detections = pd.DataFrame(
        {"date": _get_days(animal, calendar).astype(str), "station": _get_stations(animal, deployments)}
    )
    return detections.groupby(["date", "station"]).size().reset_index(name="detections")


def get_study_end(deployments: pd.DataFrame, config: Config) -> np.datetime64 | None:
    """Return the last second at which any receiver was deployed, within the config's `select` range.

    It is None for a study with neither receivers nor `select.end`.
    """
    _, selection_end = config.select.get_utc_range(config.timezone)
    ends = [pd.Timestamp(end) for end in (deployments["end"].max(), selection_end) if pd.notna(end)]
    return min(ends).to_datetime64() - np.timedelta64(1, "s") if ends else None


def summarize_detection_days(
    animal: Animal, deployments: pd.DataFrame, calendar: Calendar, study_end: np.datetime64 | None = None
) -> DetectionDaysRow:
    """Count an animal's days with a detection, and compute its residency indices.

    `residency_index` divides those days by the days monitored, and `residency_index_to_last` by the days up to the
    last detection.

    Args:
        animal: The animal's record.
        deployments: The study's deployments.
        calendar: Defines the days.
        study_end: The end of monitoring for a tag whose life is unknown. Without it the two indices would be equal.
    """
    times = animal.detections["time"].to_numpy()
    days = np.unique(_get_days(animal, calendar))
    start = animal.release_time if animal.monitored_from is None else animal.monitored_from
    if animal.monitored_until is None:
        end = animal.end_time
    elif animal.monitoring_ends_by == LAST_RECORD and study_end is not None:
        end = study_end
    else:
        end = get_last_monitored_time(animal)
    days_monitored = _count_days_spanned(days, start, end, calendar)
    runs = np.split(days, np.flatnonzero(np.diff(days) > _DAY) + 1)
    return {
        "detections": len(times),
        "stations": len(set(_get_stations(animal, deployments))),
        "first": times[0] if len(times) else pd.NaT,
        "last": times[-1] if len(times) else pd.NaT,
        "detection_days": len(days),
        "days_monitored": days_monitored,
        "residency_index": len(days) / days_monitored,
        "residency_index_to_last": len(days) / _count_days_spanned(days, start, None, calendar),
        "longest_run_days": max(map(len, runs)),
        "longest_gap_days": np.diff(times).max() / _DAY if len(times) > 1 else np.nan,
        "timezone": calendar.name,
    }


def _count_days_spanned(
    detection_days: np.ndarray, start: np.datetime64 | None, end: np.datetime64 | None, calendar: Calendar
) -> float:
    """Count the days spanned by all the arguments, inclusive. Without detections, both bounds are needed, or NaN."""
    bounds = np.array([calendar.to_bound_date(time) for time in (start, end) if time is not None], "datetime64[D]")
    if not len(detection_days) and len(bounds) < 2:
        return np.nan
    return np.ptp(np.append(detection_days, bounds)) // _DAY + 1


def find_receivers_in_zones(zones: Sequence[shapely.Geometry], deployments: pd.DataFrame) -> np.ndarray:
    """Return whether each deployment is in each zone, shape (deployments, zones)."""
    x, y = deployments[["x", "y"]].to_numpy(float).T
    return shapely.intersects_xy(np.array(zones, object), x[:, None], y[:, None])


def count_detection_days_by_zone(
    zones: Sequence[shapely.Geometry], animal: Animal, deployments: pd.DataFrame, calendar: Calendar
) -> list[int]:
    """Count, for each zone, the days with a detection at a receiver in that zone."""
    detections = pd.DataFrame({"day": _get_days(animal, calendar), "deployment": animal.detections["deployment"]})
    detections = detections.drop_duplicates()
    is_in_zone = pd.DataFrame(find_receivers_in_zones(zones, deployments)[detections["deployment"]])
    return is_in_zone.groupby(detections["day"].to_numpy()).any().sum().astype(int).tolist()


def count_detections_by_receiver(
    animal: Animal, deployments: pd.DataFrame, times: np.ndarray, before: np.timedelta64, after: np.timedelta64
) -> pd.DataFrame:
    """Count an animal's detections during some steps, for each receiver that was deployed at any of them.

    Args:
        animal: The animal's record.
        deployments: The study's deployments.
        times: The times of the steps, in increasing order.
        before: How long before its time each step begins.
        after: How long after its time each step ends.

    Returns:
        Columns station, x, y and detections.
    """
    detection_times = animal.detections["time"].to_numpy()
    step_indices = np.searchsorted(times - before, detection_times, side="right") - 1
    is_in_step = (step_indices >= 0) & (detection_times <= times[step_indices] + after)
    counts = np.bincount(animal.detections["deployment"][is_in_step], minlength=len(deployments))
    start_indices = np.searchsorted(times, deployments["start"].to_numpy())
    end_indices = np.searchsorted(times, deployments["end"].to_numpy())
    return sum_by_station(deployments.assign(detections=counts)[(start_indices < end_indices) | (counts > 0)])


def sum_by_station(receivers: pd.DataFrame) -> pd.DataFrame:
    """Sum the `detections` column over the rows that have the same station, x and y."""
    return receivers.groupby(["station", "x", "y"], as_index=False)["detections"].sum()


def find_detection_gaps(animal: Animal, deployments: pd.DataFrame, max_gap: timedelta) -> pd.DataFrame:
    """List the gaps longer than a day or than `max_gap`. Those longer than `max_gap` are absences, marked `unknown`."""
    times = animal.detections["time"].to_numpy()
    stations = _get_stations(animal, deployments)
    durations = np.diff(times)
    gap_indices = np.flatnonzero(durations > np.timedelta64(min(max_gap, timedelta(days=1))))
    return pd.DataFrame(
        {
            "start": times[gap_indices],
            "end": times[gap_indices + 1],
            "days": durations[gap_indices] / _DAY,
            "from_station": stations[gap_indices],
            "to_station": stations[gap_indices + 1],
            "unknown": durations[gap_indices] > np.timedelta64(max_gap),
        }
    )


def _get_days(animal: Animal, calendar: Calendar) -> np.ndarray:
    return calendar.to_dates(animal.detections["time"].to_numpy())


def _get_stations(animal: Animal, deployments: pd.DataFrame) -> np.ndarray:
    return deployments["station"].to_numpy(object)[animal.detections["deployment"].to_numpy()]
