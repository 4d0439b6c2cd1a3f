"""Summarise temperature and other sensors by day, and align temperatures with depths."""

import numpy as np
import pandas as pd

from finpath.behaviour.days import SECOND

SENSOR_STATISTICS = ("mean", "min", "max")
_MAX_TEMPERATURE_TOLERANCE_S = 3 * 3600


def list_sensor_features(sensor: str) -> list[str]:
    """Return the names of a sensor's daily features, such as `temperature_mean`."""
    return [f"{sensor}_{statistic}" for statistic in SENSOR_STATISTICS]


def compute_sensor_statistics(sensors: pd.DataFrame, days: pd.DataFrame) -> pd.DataFrame:
    """Compute each sensor's daily mean, minimum and maximum in its own units, or NaN for a day without readings.

    `sensors` has time and a column for each sensor. `days` has start and end.
    """
    values = sensors.drop(columns="time")
    if values.columns.empty:
        return pd.DataFrame(index=days.index)
    day_edges = np.r_[days.start, days.end.to_numpy()[-1:]]
    day_indices = pd.cut(sensors["time"], day_edges, right=False, labels=False)
    table = values.groupby(day_indices).agg(list(SENSOR_STATISTICS)).reindex(days.index)
    return table.set_axis(table.columns.map("_".join), axis=1)


def sample_temperatures(sensors: pd.DataFrame, times: np.ndarray) -> np.ndarray | None:
    """Return the nearest temperature (°C) within the sensor's interval of each time, or None if none was logged."""
    if "temperature" not in sensors:
        return None
    readings = sensors[["time", "temperature"]].dropna()
    if len(readings) < 2:
        return None
    median_interval_s = np.median(np.diff(readings["time"].to_numpy()) / SECOND)
    tolerance = pd.Timedelta(seconds=min(median_interval_s, _MAX_TEMPERATURE_TOLERANCE_S))
    aligned = pd.merge_asof(pd.DataFrame({"time": times}), readings, "time", direction="nearest", tolerance=tolerance)
    return aligned["temperature"].to_numpy(np.float32)
