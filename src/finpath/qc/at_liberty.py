"""The period of a depth record in which the tag was on a live animal. Positions and behaviour both use it."""

from dataclasses import dataclass
from datetime import timedelta

import numpy as np
import pandas as pd

from finpath.config.study import Reconcile
from finpath.files import format_iso_utc
from finpath.io.reasons import DropReason, NoteKind
from finpath.qc.mortality import MIN_STATIONARY_DAYS, StationaryPeriod, find_final_stationary_period
from finpath.qc.spikes import find_spikes
from finpath.qc.surface import count_surface_readings

EXCLUSION_REASONS = (
    DropReason.BEFORE_ATTACHMENT,
    DropReason.AFTER_DETACHMENT,
    DropReason.MORTALITY,
    DropReason.PREDATION,
    DropReason.DEPTH_SPIKE,
)
"""The categories of `LibertyPeriod.reasons`."""

_DAY = np.timedelta64(1, "D")
_MIN_READINGS = 6
_MAX_POP_UP_DELAY_DAYS = 10
"""Pop-up tags are programmed to release after some days at a constant depth."""
MAX_ASCENT_DURATION = np.timedelta64(3, "h")
"""A tag's ascent to the surface takes a few readings, or some hours from the deep sea."""
_MIN_MAMMAL_TEMPERATURE_C = 35.0
_MAX_SEA_TEMPERATURE_C = 31.0


@dataclass(frozen=True, eq=False)
class LibertyPeriod:
    """The classification of one tag's depth readings.

    Attributes:
        reasons: For each reading, one of `EXCLUSION_REASONS`, or missing if the reading is kept.
        start: The time of the first reading on the animal, or None if no reading precedes it.
        end: The time of the last reading on a live animal, or None if no reading follows it.
        stationary_since: The start of a final stationary period that is kept because it may be rest, or None.
    """

    reasons: pd.Categorical
    start: np.datetime64 | None
    end: np.datetime64 | None
    stationary_since: np.datetime64 | None = None

    @property
    def died(self) -> bool:
        """Whether the record ends in mortality, tag loss on the seabed, or predation."""
        return bool(self.reasons.isin([DropReason.MORTALITY, DropReason.PREDATION]).any())


def find_liberty_period(
    depths: pd.DataFrame,
    still_after: timedelta = Reconcile.model_fields["still_after"].default,
    *,
    has_end_time: bool = False,
    from_detections: bool = False,
) -> LibertyPeriod:
    """Find spikes, time on deck or afloat at either end, and a death before the end.

    A stationary tag indicates death only if it stays so to the end, for `still_after` and three times as long as the
    animal ever rested; or, if it then surfaces, for two days and twice as long. Depth cannot distinguish death from
    a shed tag, nor from a first dormancy that outlasts the record.

    Args:
        depths: One tag's time (sorted, distinct), depth (metres) and optionally temperature (°C).
        still_after: The minimum duration of a final stationary period that indicates death.
        has_end_time: Whether the user gave an `end_time`. It takes precedence, unless the tag surfaced before it.
        from_detections: Whether the depths were transmitted with detections, rather than archived.

    Returns:
        The period at liberty, with the reason for each excluded reading.
    """
    time = depths["time"].to_numpy()
    depth = depths["depth"].to_numpy(float)
    reason_codes = np.full(len(time), -1, np.int8)
    if len(time) < _MIN_READINGS:
        return LibertyPeriod(_decode_reasons(reason_codes), None, None)
    temperature = depths["temperature"].to_numpy(float) if "temperature" in depths else np.full(len(time), np.nan)
    is_spike = find_spikes(time, depth)
    valid_indices = np.flatnonzero(~is_spike)
    time = time[valid_indices]
    depth = depth[valid_indices]
    temperature = temperature[valid_indices]

    first, surfacing_index = _find_submerged_range(time, depth, temperature, from_detections=from_detections)
    submerged = slice(first, surfacing_index)
    predation_index = first + _find_predation(time[submerged], depth[submerged], temperature[submerged])
    stop = predation_index
    has_surfaced = surfacing_index < len(time)
    ascent_index = stop
    if has_surfaced:
        ascent_index = max(int(np.searchsorted(time, time[stop - 1] - MAX_ASCENT_DURATION)), first + 1)

    stationary_since = None
    stationary = find_final_stationary_period(time[first:ascent_index], depth[first:ascent_index])
    if stationary and stationary.days >= MIN_STATIONARY_DAYS:
        is_long = stationary.days >= still_after / timedelta(days=1)
        if _indicates_mortality(stationary, is_long=is_long, has_surfaced=has_surfaced, has_end_time=has_end_time):
            stop = first + stationary.first_index
        elif stationary.days > (1 if is_long else 2) * stationary.longest_rest_days:
            stationary_since = time[first + stationary.first_index]

    original_indices = np.append(valid_indices, len(reason_codes))
    reason_codes[is_spike] = EXCLUSION_REASONS.index(DropReason.DEPTH_SPIKE)
    if first:
        reason_codes[: original_indices[first]] = EXCLUSION_REASONS.index(DropReason.BEFORE_ATTACHMENT)
    for reason, index in (
        (DropReason.MORTALITY, stop),
        (DropReason.PREDATION, predation_index),
        (DropReason.AFTER_DETACHMENT, surfacing_index),
    ):
        reason_codes[original_indices[index] :] = EXCLUSION_REASONS.index(reason)
    start = time[first] if first else None
    end = time[stop - 1] if stop < len(time) else None
    return LibertyPeriod(_decode_reasons(reason_codes), start, end, stationary_since)


def _decode_reasons(reason_codes: np.ndarray) -> pd.Categorical:
    return pd.Categorical.from_codes(reason_codes, [reason.value for reason in EXCLUSION_REASONS])


def _indicates_mortality(
    stationary: StationaryPeriod, *, is_long: bool, has_surfaced: bool, has_end_time: bool
) -> bool:
    """Return whether a final stationary period is a death or a shed tag, rather than rest."""
    # A resident may swim to its shelter on release and never leave it.
    was_active = stationary.active_days > MIN_STATIONARY_DAYS
    if has_surfaced:
        is_programmed_release = stationary.first_index > 0 and stationary.days <= _MAX_POP_UP_DELAY_DAYS
        return (was_active or is_programmed_release) and stationary.days > 2 * stationary.longest_rest_days
    return is_long and was_active and not has_end_time and stationary.days > 3 * stationary.longest_rest_days


def _find_submerged_range(
    time: np.ndarray, depth: np.ndarray, temperature: np.ndarray, *, from_detections: bool
) -> tuple[int, int]:
    """Return the start and stop indices of the readings between the periods on deck or afloat at either end."""
    seconds = (time - time[0]) / np.timedelta64(1, "s")
    # Each end is compared with the middle only. Otherwise a long surface period at one end would mask the other.
    threshold = np.quantile(depth, 0.99) / 2
    deep_indices = np.flatnonzero(depth >= threshold) if threshold > 0 else np.arange(len(depth))
    forward = slice(deep_indices[-1] + 1)
    backward = slice(None, deep_indices[0] - 1 if deep_indices[0] else None, -1)
    leading_count = count_surface_readings(
        seconds[forward], depth[forward], temperature[forward], from_detections=from_detections
    )
    trailing_count = count_surface_readings(
        seconds[-1] - seconds[backward], depth[backward], temperature[backward], from_detections=from_detections
    )
    if leading_count + trailing_count >= len(time):
        return 0, len(time)
    return leading_count, len(time) - trailing_count


def _find_predation(time: np.ndarray, depth: np.ndarray, temperature: np.ndarray) -> int:
    """Return the index of the first reading inside a marine mammal, or the number of readings if there is none."""
    warm_indices = np.flatnonzero((temperature >= _MIN_MAMMAL_TEMPERATURE_C) & (depth > 5))
    if len(warm_indices) < 3 or time[warm_indices[-1]] - time[warm_indices[0]] < np.timedelta64(3, "h"):
        return len(time)
    ambient_indices = np.flatnonzero(temperature[: warm_indices[0]] < _MAX_SEA_TEMPERATURE_C)
    # A tag implanted in a mammal or a bird was never at the sea's temperature for long.
    was_ambient = len(ambient_indices) > 0 and time[ambient_indices[-1]] - time[ambient_indices[0]] >= _DAY
    if was_ambient and np.nanmedian(temperature[warm_indices[0] : warm_indices[-1] + 1]) >= _MIN_MAMMAL_TEMPERATURE_C:
        return int(ambient_indices[-1]) + 1
    return len(time)


def describe_liberty_period(depths: pd.DataFrame, period: LibertyPeriod, hint: str) -> list[tuple[NoteKind, str]]:
    """Build a note for each finding of `find_liberty_period`.

    Args:
        depths: The table that was passed to `find_liberty_period`.
        period: Its result.
        hint: A sentence that tells the user how to keep the full record.

    Returns:
        The kind and the message of each note.
    """
    notes = describe_excluded_depths(depths.assign(reason=period.reasons).dropna(subset="reason"), hint)
    if period.stationary_since is not None:
        message = (
            f"From {format_iso_utc(period.stationary_since)} to the end its depth shows only the tide. The record "
            "cannot distinguish rest from a death or a shed tag, so it is kept. If you know, give that time as its "
            "end_time."
        )
        notes.append((NoteKind.STOPPED_MOVING, message))
    return notes


def describe_excluded_depths(excluded_depths: pd.DataFrame, hint: str) -> list[tuple[NoteKind, str]]:
    """Build a note for each reason for which readings were excluded.

    Args:
        excluded_depths: time, depth (metres) and reason, sorted by time.
        hint: A sentence that tells the user how to keep the full record.

    Returns:
        The kind and the message of each note.
    """
    notes = []
    for reason, rows in excluded_depths.groupby("reason", observed=True, sort=False):
        first, last = rows["time"].to_numpy()[[0, -1]]
        duration = f"From {format_iso_utc(first)} to {format_iso_utc(last)} ({(last - first) / _DAY:.1f} days)"
        median_depth = f"{rows['depth'].median():.1f} m"
        if reason == DropReason.DEPTH_SPIKE:
            examples = [f"{row.depth:g} m at {format_iso_utc(row.time.to_numpy())}" for row in rows[:3].itertuples()]
            kind = NoteKind.DEPTH_SPIKES
            finding = f"Readings that jump away and straight back: {len(rows):,}, such as {', '.join(examples)}."
        elif reason == DropReason.MORTALITY:
            kind = NoteKind.MORTALITY
            finding = f"{duration} the tag lay still at {median_depth}, so the animal had died or shed it."
        elif reason == DropReason.PREDATION:
            kind = NoteKind.MORTALITY
            finding = f"From {format_iso_utc(first)} the tag was as warm as a mammal, so it had been eaten."
        else:
            kind = NoteKind.OFF_ANIMAL
            finding = f"{duration} the tag read {median_depth}, on deck or afloat."
        notes.append((kind, f"{finding} These readings are excluded. {hint}"))
    return notes
