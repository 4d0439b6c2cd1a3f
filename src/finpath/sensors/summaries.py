"""One sensor's statistics on one animal: overall, and by day and night, hour, month, zone and date."""

from typing import NamedTuple

import numpy as np
import pandas as pd

from finpath.sensors.distributions import bin_readings, build_partition, summarize_subsets
from finpath.sensors.local_time import LocalTime
from finpath.sensors.positions import ZoneSeries
from finpath.sensors.readings import DEPTH, HEIGHT_ABOVE_SEABED, UNIT_BY_SENSOR, SensorReadings
from finpath.sensors.time_at_depth import compute_time_at_depth

ALL = "all"
"""The value of `by` and of `level` for the entire record."""


class SensorSummary(NamedTuple):
    """One sensor's rows of the tables in `sensors/`, without the column `animal`.

    Attributes:
        summary: The rows of summary.csv.
        days: The rows of days.csv.
        time_at_depth: by, level, decimetre and share, or None unless the sensor is depth.
    """

    summary: pd.DataFrame
    days: pd.DataFrame
    time_at_depth: pd.DataFrame | None


def summarize_sensor(readings: SensorReadings, local_time: LocalTime, zones: ZoneSeries | None = None) -> SensorSummary:
    """Summarize one sensor on one animal.

    Args:
        readings: The sensor's readings.
        local_time: The animal's local time. Without a position, there are no rows for day and night.
        zones: The animal's zones, if they are known.

    Returns:
        The sensor's rows of each table.
    """
    binned = bin_readings(readings, local_time)
    subsets_by_name = {ALL: build_partition(np.full(len(binned.times), ALL))}
    if (is_daytime := local_time.is_daytime(binned.times)) is not None:
        subsets_by_name["diel"] = build_partition(np.where(is_daytime, "day", "night"))
    time_at_depth = compute_time_at_depth(binned, subsets_by_name) if readings.sensor == DEPTH else None

    subsets_by_name["hour"] = build_partition(pd.DatetimeIndex(binned.local_times).hour.to_numpy())
    subsets_by_name["month"] = build_partition(binned.local_times.astype("datetime64[M]"))
    # A path's height and zone both depend on its cell, so weighting all heights by a zone's probability would be wrong.
    if zones is not None and readings.sensor != HEIGHT_ABOVE_SEABED:
        subsets_by_name["zone"] = zones.build_subsets(binned.times)
    tables = [summarize_subsets(binned, subsets).assign(by=name) for name, subsets in subsets_by_name.items()]
    summary = pd.concat([table for table in tables if len(table)], ignore_index=True).assign(
        sensor=readings.sensor,
        unit=UNIT_BY_SENSOR.get(readings.sensor, ""),
        source=readings.source,
        timezone=str(local_time.zone),
    )
    days = summarize_subsets(binned, build_partition(binned.local_times.astype("datetime64[D]")))
    return SensorSummary(summary, days.rename(columns={"level": "date"}).assign(sensor=readings.sensor), time_at_depth)
