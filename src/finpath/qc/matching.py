"""Joins by name and time interval: of detections to deployments, and of tags to the animals that carried them."""

import re
from collections import defaultdict
from collections.abc import Iterable

import numpy as np
import pandas as pd

OPEN_END = pd.Timestamp("2200-01-01").as_unit("ns").to_datetime64()
"""The end time that represents an open-ended interval."""


def match_intervals(
    keys: np.ndarray, times: np.ndarray, interval_keys: np.ndarray, starts: np.ndarray, ends: np.ndarray
) -> np.ndarray:
    """Find the interval that contains each record.

    Args:
        keys: (records,) integer key of each record. A negative key matches nothing.
        times: (records,) time of each record.
        interval_keys: (intervals,) integer key of each interval.
        starts: (intervals,) inclusive start times.
        ends: (intervals,) exclusive end times.

    Returns:
        (records,) index of the latest interval with the record's key to start at or before its time, or −1 if there
        is none or it has ended.
    """
    if not len(starts):
        return np.full(len(keys), -1, np.int32)
    # Key and rank of the start time are packed into one integer, so that one binary search handles both.
    distinct_starts = np.unique(starts)
    stride = len(distinct_starts) + 1
    packed_intervals = interval_keys.astype(np.int64) * stride + np.searchsorted(distinct_starts, starts, side="right")
    order = np.argsort(packed_intervals, kind="stable").astype(np.int32)
    ranks = np.searchsorted(
        packed_intervals[order], keys * np.int64(stride) + np.searchsorted(distinct_starts, times, "right"), "right"
    )
    candidates = order[ranks - 1]
    is_match = (ranks > 0) & (keys >= 0) & (interval_keys[candidates] == keys) & (times < ends[candidates])
    return np.where(is_match, candidates, -1)


def match_names(values: pd.Series, names: Iterable[str], *, match_serials: bool = False) -> np.ndarray:
    """Look up each value in a sequence of names.

    Args:
        values: (records,) names to look up. They may be missing.
        names: The names to match against.
        match_serials: Also accept an unambiguous match that differs in case, or in which one side is a bare serial
            number: 109924 matches VR2W-109924.

    Returns:
        (records,) int32 index into `names`, or −1 for no match.
    """
    categorical = pd.Categorical(values)
    index_by_name = {name: index for index, name in enumerate(names)}
    categories = [str(category) for category in categorical.categories]
    matches = [index_by_name.get(category, -1) for category in categories]
    if match_serials:
        categories_by_serial = _group_by_serial(categories)
        names_by_serial = _group_by_serial(index_by_name)
        for index, category in enumerate(categories):
            if matches[index] >= 0:
                continue
            serial = extract_serial(category)
            candidates = [name for name in names_by_serial[serial] if _are_compatible(category, name)]
            full_spellings = {other.casefold() for other in categories_by_serial[serial] if not other.isdigit()}
            if len(candidates) == 1 and len(full_spellings) <= 1:
                matches[index] = index_by_name[candidates[0]]
    # A missing value has code −1, which selects the appended −1.
    return np.array([*matches, -1], np.int32)[categorical.codes]


def is_midnight(times: pd.Series, timezone: str | None) -> pd.Series:
    """Return a mask of the `times` at midnight in UTC or in `timezone`, which may have been written as bare dates."""
    local_times = times.dt.tz_localize("UTC").dt.tz_convert(timezone or "UTC").dt.tz_localize(None)
    return (times == times.dt.normalize()) | (local_times == local_times.dt.normalize())


def extract_serial(name: str) -> str:
    """Return the number that ends `name`, without leading zeros, or else the case-folded `name`."""
    match = re.search(r"(?:^|[-_ ])0*(\d+)$", name)
    return match[1] if match else name.casefold()


def _group_by_serial(names: Iterable[str]) -> dict[str, list[str]]:
    groups = defaultdict(list)
    for name in names:
        groups[extract_serial(name)].append(name)
    return groups


def _are_compatible(name: str, other: str) -> bool:
    """Return whether two names with the same serial number may denote the same device."""
    return name.isdigit() or other.isdigit() or name.casefold() == other.casefold()
