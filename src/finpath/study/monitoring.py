"""The period for which each animal's tag was monitored, and what ended it."""

from dataclasses import replace
from datetime import timedelta

import numpy as np
import pandas as pd

from finpath.qc.selection import Selection
from finpath.study.animal import LAST_RECORD, Animal

_SECOND = np.timedelta64(1, "s")


def add_monitoring_period(
    animal: Animal,
    period: pd.Series,
    recovery_time: pd.Timestamp | None,
    selection: Selection,
    tag_life: timedelta | None,
) -> Animal:
    """Determine when an animal's tag was monitored. Monitoring ends at the earliest known end.

    Args:
        animal: The animal's cleaned records.
        period: Its row of `StudyTables.animal_periods`, or an empty series if it has none.
        recovery_time: The end of the last deployment, or None in a study without receivers.
        selection: The selected animals and dates.
        tag_life: The battery life of tags for which the animals table gives none.

    Returns:
        A copy of `animal` with `monitored_from`, `monitored_until` and `monitoring_ends_by` set.
    """
    detection_times = animal.detections["time"].to_numpy()
    depth_times = animal.depths["time"].to_numpy()
    record_times = []
    for times in (detection_times, depth_times, animal.fixes["time"].to_numpy()):
        record_times += [*times[:1], *times[-1:]]
    # Records that `select` excludes still show that the tag was working.
    record_times += selection.record_extents.get(animal.name, [])
    start = min(record_times) if animal.release_time is None else animal.release_time
    battery_end = period.get("battery_end")
    if pd.isna(battery_end) and tag_life and pd.isna(period.get("release_time")):
        battery_end = start + np.timedelta64(tag_life)
    if selection.start is not None:
        start = max(start, selection.start)

    has_only_depths = len(depth_times) > 0 and not len(detection_times)
    candidate_ends = {
        "kept" if period.get("ends_by_capture") else "end_time": animal.end_time,
        "battery": battery_end,
        LAST_RECORD: max([start, *record_times]) if animal.end_time is None and pd.isna(battery_end) else None,
        "select.end": None if selection.end is None else selection.end - _SECOND,
        "receivers recovered": None if has_only_depths else recovery_time,
    }
    ends = {reason: pd.Timestamp(time).to_datetime64() for reason, time in candidate_ends.items() if pd.notna(time)}
    reason = min(ends, key=ends.__getitem__)
    end = ends[reason]
    # A later fix does not extend the period, since a recapture does not show that the tag was detectable.
    tag_times = depth_times if has_only_depths else detection_times
    if len(tag_times) and tag_times[-1] > end:
        end = tag_times[-1]
        reason = LAST_RECORD
    start, end = np.array([start, max(start, end)], "datetime64[ns]")
    return replace(animal, monitored_from=start, monitored_until=end, monitoring_ends_by=reason)
