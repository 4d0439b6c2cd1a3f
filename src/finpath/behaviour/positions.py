"""Give dives, days and windows a position and its radius from an animal's track."""

from datetime import timedelta
from pathlib import Path

import numpy as np
import pandas as pd

from finpath.behaviour.result import DAYS_FILE, DIVES_FILE, read_result_table
from finpath.files import write_csv
from finpath.results import schema
from finpath.results.reader import read_table

_POSITION_COLUMNS = ["x", "y", "lon", "lat"]


def locate_intervals(intervals: pd.DataFrame, track: pd.DataFrame, time_step: timedelta) -> pd.DataFrame:
    """Summarise the track over each time interval, from the step at or before its start to that at or after its end.

    Args:
        intervals: start and end, naive UTC.
        track: time, x, y, lon, lat, radius95 and optionally off_grid, as in track.csv.
        time_step: The step of `track`.

    Returns:
        x, y, lon, lat, radius95 and any off_grid, indexed as `intervals`, and NaN where the track does not cover the
        whole interval. The position is the track's nearest to its mean, since the mean itself may be on land. The
        circle of radius95 metres contains every step's own 95% circle. off_grid is the maximum over the steps.
    """
    track = track.dropna(subset=["x", "y", "radius95"])
    times = track["time"].to_numpy()
    first = np.searchsorted(times, intervals["start"].to_numpy(), "right") - 1
    last = np.searchsorted(times, intervals["end"].to_numpy())
    gap_indices = np.flatnonzero(np.diff(times) > np.timedelta64(time_step))
    has_gap = np.searchsorted(gap_indices, first) != np.searchsorted(gap_indices, last)
    is_covered = (first >= 0) & (last < len(times)) & ~has_gap
    step_counts = np.where(is_covered, last - first + 1, 0)
    interval_indices = np.repeat(np.arange(len(intervals)), step_counts)
    step_indices = np.arange(step_counts.sum()) + (first - (step_counts.cumsum() - step_counts))[interval_indices]
    steps = track.iloc[step_indices].reset_index(drop=True)

    coordinates = steps[["x", "y"]]
    squared_offsets = ((coordinates - coordinates.groupby(interval_indices).transform("mean")) ** 2).sum(axis=1)
    central_rows = squared_offsets.groupby(interval_indices).idxmin()
    positions = steps.loc[central_rows, _POSITION_COLUMNS].set_axis(central_rows.index)
    distances = np.linalg.norm(coordinates.to_numpy() - positions.loc[interval_indices, ["x", "y"]].to_numpy(), axis=1)
    positions["radius95"] = (steps["radius95"] + distances).groupby(interval_indices).max().round(1)
    if "off_grid" in steps:
        positions["off_grid"] = steps["off_grid"].groupby(interval_indices).max()
    return positions.reindex(range(len(intervals))).set_axis(intervals.index)


def write_located_tables(behaviour_directory: Path, estimate_directory: Path, name: str, time_step: timedelta) -> None:
    """Write an animal's rows of dives.csv and days.csv with their positions, if its estimate has a track.

    Args:
        behaviour_directory: The behaviour/ directory of a run's results.
        estimate_directory: animals/<animal>/<algorithm>/. The tables are written to its behaviours/ directory.
        name: The animal's name.
        time_step: The step of the track.
    """
    if not (estimate_directory / schema.TRACK).exists():
        return
    track = read_table(estimate_directory / schema.TRACK)
    for file_name in (DIVES_FILE, DAYS_FILE):
        table = read_result_table(behaviour_directory / file_name)
        rows = table[table["animal"] == name]
        located = rows.join(locate_intervals(rows, track, time_step))
        write_csv(located, estimate_directory / schema.BEHAVIOURS_DIRECTORY / file_name, float_format="%.12g")
