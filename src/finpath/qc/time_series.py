"""Cleaning of depth and state time series, so that each is sorted and has one value at each time."""

import numpy as np
import pandas as pd

from finpath.config.behaviour import MAX_SAMPLING_INTERVAL, Behaviour
from finpath.config.fields import format_duration
from finpath.files import format_iso_utc
from finpath.io.reasons import DropReason
from finpath.io.tables.sensors import get_sensor_columns
from finpath.io.units import PLAUSIBLE_DEPTH_RANGE_M
from finpath.io.validation_log import MAX_NEGLIGIBLE_RECORDS, ValidationLog, format_location
from finpath.qc.clock_resets import find_clock_resets
from finpath.qc.tagging import crop_to_animal_periods

_DEPTH_TOLERANCE_M = 1.0
"""Simultaneous readings that differ by more than this are in conflict."""
_MAX_CONFLICT_FRACTION = 0.05


def clean_depths(depths: pd.DataFrame, animal_periods: pd.DataFrame, log: ValidationLog) -> pd.DataFrame:
    """Crop depths to each animal's period, and drop simultaneous readings and clock resets.

    Args:
        depths: animal, time, depth (metres), file, line and any sensor columns.
        animal_periods: The result of `build_animal_periods`.
        log: Receives the errors and the dropped rows.

    Returns:
        The remaining rows, sorted by animal and time.
    """
    depths = log.drop_rows("depths", depths, depths["animal"].isna(), DropReason.NO_ANIMAL)
    depths = crop_to_animal_periods("depths", depths, animal_periods, log)
    depths = _resolve_simultaneous("depths", depths, "depth", _DEPTH_TOLERANCE_M, log)
    reset_masks = [find_clock_resets(depths["time"].to_numpy()[rows]) for rows in get_animal_slices(depths).values()]
    return log.drop_rows("depths", depths, np.concatenate([np.zeros(0, bool), *reset_masks]), DropReason.CLOCK_RESET)


def clean_states(states: pd.DataFrame, log: ValidationLog) -> pd.DataFrame:
    """Sort behavioural states by animal and time, and keep one at each time.

    States are not cropped, since one given before the release still applies at the release.
    """
    states = log.drop_rows("states", states, states["animal"].isna(), DropReason.NO_ANIMAL)
    return _resolve_simultaneous("states", states, "resting", 0, log)


def extract_transmitted_depths(detections: pd.DataFrame) -> pd.DataFrame:
    """Return time and depth (metres) from one animal's detections, as the median over receivers at each time."""
    with_depth = detections[detections["depth"].between(*PLAUSIBLE_DEPTH_RANGE_M)]
    return with_depth.groupby("time", as_index=False)["depth"].median().astype({"depth": float})


def merge_sensor_values(detections: pd.DataFrame, archive: pd.DataFrame) -> pd.DataFrame:
    """Return time and a column for each sensor of one animal, from `archive` if it has it, else from `detections`."""
    archived = [name for name in get_sensor_columns(archive) if archive[name].notna().any()]
    transmitted = [
        name for name in get_sensor_columns(detections) if name not in archived and detections[name].notna().any()
    ]
    table = archive[["time", *archived]]
    if transmitted:
        table = table.merge(detections.groupby("time", as_index=False)[transmitted].median(), "outer", "time")
    return table[table[archived + transmitted].notna().any(axis=1)].reset_index(drop=True)


def check_sampling_interval(depths: pd.DataFrame, settings: Behaviour | None) -> str | None:
    """Check that an animal's depths are sampled often enough to classify its behaviour.

    Args:
        depths: One animal's depths, sorted by time.
        settings: The `behaviour` section of the config, or None if behaviour is not classified.

    Returns:
        A warning if the lower quartile of the sampling intervals is too long, else None.
    """
    if settings is None or len(depths) < 2:
        return None
    interval = pd.Timedelta(np.quantile(np.diff(depths["time"].to_numpy()), 0.25)).round("s")
    max_interval = settings.interval or MAX_SAMPLING_INTERVAL
    if interval <= 1.1 * max_interval:
        return None
    return (
        f"Its depths are {format_duration(interval)} or more apart, and behaviour needs one every "
        f"{format_duration(max_interval)}, so its days will not be classified."
    )


def get_animal_slices(table: pd.DataFrame) -> dict[str, slice]:
    """Return the row slice of each animal that has rows. `table` must be sorted by its categorical `animal`."""
    names = table["animal"].cat.categories
    offsets = np.searchsorted(table["animal"].cat.codes, np.arange(len(names) + 1))
    return {
        str(name): slice(offsets[index], offsets[index + 1])
        for index, name in enumerate(names)
        if offsets[index] < offsets[index + 1]
    }


def _resolve_simultaneous(
    kind: str, table: pd.DataFrame, column: str, tolerance: float, log: ValidationLog
) -> pd.DataFrame:
    """Sort `table` by animal and time, and keep at most one row for each pair.

    If the values of `column` agree within `tolerance`, the median row is kept. Otherwise all are dropped, since there
    is no evidence for which is right.
    """
    table = table.astype({"animal": "category"})
    animals = table["animal"].cat.codes.to_numpy()
    times = table["time"].to_numpy()
    values = table[column].to_numpy(float)
    if np.all((animals[1:] > animals[:-1]) | ((animals[1:] == animals[:-1]) & (times[1:] > times[:-1]))):
        return table
    order = np.lexsort((values, times, animals))
    table = table.iloc[order]
    animals = animals[order]
    times = times[order]
    values = values[order]
    starts_group = np.append(True, (animals[1:] != animals[:-1]) | (times[1:] != times[:-1]))
    is_duplicate = ~starts_group & (values == np.roll(values, 1))
    table = log.drop_rows(kind, table, is_duplicate, DropReason.DUPLICATE)
    starts_group = starts_group[~is_duplicate]
    values = values[~is_duplicate]

    first_rows = np.flatnonzero(starts_group)
    last_rows = np.append(first_rows[1:], len(values)) - 1
    groups = np.cumsum(starts_group) - 1
    in_conflict = (values[last_rows] - values[first_rows] > tolerance)[groups]
    for name, rows in get_animal_slices(table).items():
        conflict_count = in_conflict[rows].sum()
        if conflict_count > max(2 * MAX_NEGLIGIBLE_RECORDS, _MAX_CONFLICT_FRACTION * (rows.stop - rows.start)):
            first_conflict = rows.start + in_conflict[rows].argmax()
            lowest = table.iloc[first_conflict]
            highest = table.iloc[last_rows[groups[first_conflict]]]
            log.problems.append(
                f"{format_location(lowest)} and {format_location(highest)}: animal {name} has both {lowest[column]} "
                f"and {highest[column]} at {format_iso_utc(lowest['time'])}, and {conflict_count:,} of its {kind} "
                "conflict in this way. Check that two tags do not share a name, and that a spreadsheet has not "
                "truncated the seconds from the times."
            )
    is_redundant = ~in_conflict & (np.arange(len(values)) != ((first_rows + last_rows) // 2)[groups])
    log.record_dropped(kind, table[in_conflict], DropReason.CONFLICTING_VALUE)
    log.record_dropped(kind, table[is_redundant], DropReason.SIMULTANEOUS_READING)
    return table[~in_conflict & ~is_redundant]
