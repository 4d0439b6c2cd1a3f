"""Hourly detection counts of stationary tags, from which the fit estimates changes in detectability."""

from datetime import timedelta

import numpy as np
import pandas as pd

_MIN_DETECTED_HOURS = 6
"""A tag that a receiver detected in fewer hours has no reliable baseline rate there."""
_MAX_PENDING_TABLES = 50
_HOUR = np.timedelta64(1, "h")


def summarise_sentinels(
    detections: pd.DataFrame | None = None, time_step: timedelta = timedelta(hours=1)
) -> pd.DataFrame:
    """Sum the sentinel detections by hour, over pairs of tag and deployment.

    A pair counts only in the full hours between its first and last detections, since outside them the tag may have
    been undeployed, moved or out of battery.

    Args:
        detections: tag, time and deployment. None gives an empty table.
        time_step: The length of a step, which is capped at an hour.

    Returns:
        A row for each hour: `time` (its start), `steps` (monitored steps), `heard` (steps with a detection) and
        `expected` (steps with a detection at each pair's mean rate).
    """
    tables = [pd.DataFrame({"hour": np.empty(0, np.int64), "steps": 0.0, "heard": 0.0, "expected": 0.0})]
    step = np.timedelta64(min(time_step, timedelta(hours=1)), "ns")
    if detections is not None:
        for _, times in detections.groupby(["tag", "deployment"])["time"]:
            detected_steps = np.unique((times.to_numpy() - np.datetime64(0, "ns")) // step)
            hours = detected_steps * step // _HOUR
            counts = np.bincount(hours - hours[0])[1:-1]
            if np.count_nonzero(counts) >= _MIN_DETECTED_HOURS:
                columns = {"steps": _HOUR / step, "heard": counts, "expected": counts.mean()}
                tables.append(pd.DataFrame({"hour": np.arange(hours[0] + 1, hours[-1]), **columns}))
            if len(tables) > _MAX_PENDING_TABLES:
                tables = [pd.concat(tables).groupby("hour", as_index=False).sum()]
    totals = pd.concat(tables).groupby("hour").sum()
    return totals.set_axis(totals.index.to_numpy().astype("M8[h]").astype("M8[ns]")).reset_index(names="time")
