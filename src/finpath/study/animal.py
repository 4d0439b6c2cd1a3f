"""One animal's cleaned records. Every time in a study is a naive UTC datetime64[ns]."""

from dataclasses import dataclass, field

import numpy as np
import pandas as pd

LAST_RECORD = "last record"
"""The value of `Animal.monitoring_ends_by` when no end of monitoring is known."""


def _build_empty_table(**dtypes: str) -> pd.DataFrame:
    """Return a table with no rows, a `time` column, and a column for each of `dtypes`."""
    return pd.DataFrame({name: pd.Series(dtype=dtype) for name, dtype in {"time": "datetime64[ns]", **dtypes}.items()})


@dataclass(frozen=True, eq=False)
class Animal:
    """The cleaned records of one animal. Each table is sorted by time.

    Attributes:
        name: The animal's name.
        detections: time, and deployment (a row number of `Site.deployments`).
        depths: time, and depth (metres, positive down), at the tag's sampling interval.
        states: time, and resting: the behavioural states that the user gave. Each applies until the next.
        release_time: The time of release, if known.
        release_xy: The release position in metres, in a water cell of the grid. It requires `release_time`.
        end_time: The last time from which records are used, if known.
        location: Latitude and longitude of the release, else of the receivers that detected it, else of the array.
        depths_from_detections: Whether `depths` were transmitted with detections, since there is no archival record.
        sensors: time, and a column for each other sensor: temperature in °C, and light, activity and so on in the
            tag's units.
        excluded_depths: time, depth and reason for the readings that are not in `depths`: spikes, and those made on
            deck, afloat or after death.
        fixes: time, x, y and error (one standard deviation, in metres) of known positions, each in a water cell.
        monitored_from: The first time at which the tag was monitored. None means its first record.
        monitored_until: The last time at which the tag was monitored. None means its last record.
        monitoring_ends_by: What determined `monitored_until`: `last record`, `end_time`, `kept`, `battery`,
            `select.end` or `receivers recovered`.
        release_time_is_date: Whether the release has no time of day, so that `release_time` is the start of that day.
    """

    name: str
    detections: pd.DataFrame = field(default_factory=lambda: _build_empty_table(deployment="int64"))
    depths: pd.DataFrame = field(default_factory=lambda: _build_empty_table(depth="float64"))
    states: pd.DataFrame = field(default_factory=lambda: _build_empty_table(resting="bool"))
    release_time: np.datetime64 | None = None
    release_xy: tuple[float, float] | None = None
    end_time: np.datetime64 | None = None
    location: tuple[float, float] | None = None
    depths_from_detections: bool = False
    sensors: pd.DataFrame = field(default_factory=_build_empty_table)
    excluded_depths: pd.DataFrame = field(default_factory=lambda: _build_empty_table(depth="float64", reason="str"))
    fixes: pd.DataFrame = field(default_factory=lambda: _build_empty_table(x="float64", y="float64", error="float64"))
    monitored_from: np.datetime64 | None = None
    monitored_until: np.datetime64 | None = None
    monitoring_ends_by: str = LAST_RECORD
    release_time_is_date: bool = False
