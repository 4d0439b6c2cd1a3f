"""Conversion of local times to UTC across daylight saving transitions, which repeat or skip an hour."""

from dataclasses import dataclass
from zoneinfo import ZoneInfo

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from finpath.io.tables.rows import Mask
from finpath.io.tables.timestamps import DAY_NS, MISSING_TIME, Nanoseconds

_MIN_ORDERED_FRACTION = 0.7
"""The fraction of time differences that must have the same sign for records to count as ordered."""


@dataclass(frozen=True)
class UtcCandidates:
    """The two UTC instants that each local time may denote. They differ only in a repeated hour.

    Attributes:
        earlier: The instant before the clock goes back.
        later: The instant after the clock goes back.
        is_nonexistent: Whether the local time is in a skipped hour. Both instants are then that of the transition.
    """

    earlier: Nanoseconds
    later: Nanoseconds
    is_nonexistent: Mask

    @property
    def is_ambiguous(self) -> Mask:
        """Whether each local time is in a repeated hour."""
        return self.earlier != self.later


def compute_utc_candidates(local_ns: Nanoseconds, timezone: str) -> UtcCandidates:
    """Localise naive times in the IANA zone `timezone`."""
    zone = ZoneInfo(timezone)
    local_times = pd.DatetimeIndex(local_ns.view("datetime64[ns]"))
    earlier = local_times.tz_localize(zone, ambiguous="NaT", nonexistent="NaT").asi8.copy()
    later = earlier.copy()
    is_nonexistent = np.zeros(len(local_ns), bool)
    transition_indices = np.flatnonzero((earlier == MISSING_TIME) & (local_ns != MISSING_TIME))
    if len(transition_indices):

        def localize(is_dst: bool) -> Nanoseconds:
            dst_flags = np.full(len(transition_indices), is_dst)
            return local_times[transition_indices].tz_localize(zone, dst_flags, nonexistent="shift_forward").asi8

        as_dst = localize(is_dst=True)
        as_standard = localize(is_dst=False)
        earlier[transition_indices] = np.minimum(as_dst, as_standard)
        later[transition_indices] = np.maximum(as_dst, as_standard)
        is_nonexistent[transition_indices] = as_dst == as_standard
    return UtcCandidates(earlier, later, is_nonexistent)


def resolve_by_record_order(
    local_ns: Nanoseconds, candidates: UtcCandidates, groupings: list[NDArray[np.integer]], is_regular_series: bool
) -> Nanoseconds:
    """Resolve ambiguous local times by finding where the clock goes back in the order of the records.

    The whole file is tried first, then each grouping on the times that are still unresolved. A regular series with
    groupings uses only those.

    Args:
        local_ns: The local time of each row, in file order.
        candidates: The result of `compute_utc_candidates` for `local_ns`.
        groupings: Arrays with a group code for each row, such as its animal or receiver. The finest comes last.
        is_regular_series: Whether a group has one record at a time, so that even an equal time shows the transition.
            This is also assumed of a group of the finest grouping that repeats no unambiguous time.

    Returns:
        The UTC time of each row; `MISSING_TIME` where the order does not resolve it.
    """
    is_ambiguous = candidates.is_ambiguous
    utc_ns = np.where(is_ambiguous, MISSING_TIME, candidates.earlier)
    finest_grouping = groupings[-1] if groupings else None
    if not (is_regular_series and groupings):
        groupings = [np.zeros(len(local_ns), np.int8), *groupings]
    for group_codes in groupings:
        for group_code in np.unique(group_codes[is_ambiguous & (utc_ns == MISSING_TIME)]):
            rows = _order_chronologically(
                np.flatnonzero((group_codes == group_code) & (local_ns != MISSING_TIME)), local_ns
            )
            has_unique_times = is_regular_series
            if not is_regular_series and group_codes is finest_grouping:
                has_unique_times = bool(np.diff(local_ns[rows[~is_ambiguous[rows]]]).all())
            for run in _find_ambiguous_runs(local_ns[rows], is_ambiguous[rows]):
                run_rows = rows[run]
                is_after_transition = _find_second_pass(
                    local_ns[run_rows],
                    has_unique_times,
                    starts_series=is_regular_series and run[0] == 0,
                    ends_series=is_regular_series and run[-1] == len(rows) - 1,
                )
                if is_after_transition is not None:
                    resolved_ns = np.where(
                        is_after_transition, candidates.later[run_rows], candidates.earlier[run_rows]
                    )
                    utc_ns[run_rows] = np.where(utc_ns[run_rows] == MISSING_TIME, resolved_ns, utc_ns[run_rows])
    return utc_ns


def _order_chronologically(rows: NDArray[np.intp], local_ns: Nanoseconds) -> NDArray[np.intp]:
    """Return the row indices in recording order: unchanged, reversed, or empty if the rows are shuffled."""
    differences = np.diff(local_ns[rows])
    forward_count = int((differences > 0).sum())
    backward_count = int((differences < 0).sum())
    max_out_of_order = (1 - _MIN_ORDERED_FRACTION) * (forward_count + backward_count)
    # The transition itself accounts for one difference with the opposite sign.
    if backward_count - 1 <= max_out_of_order:
        return rows
    if forward_count - 1 <= max_out_of_order:
        return rows[::-1]
    return rows[:0]


def _find_ambiguous_runs(local_ns: Nanoseconds, is_ambiguous: Mask) -> list[NDArray[np.intp]]:
    """Return the indices of each run of consecutive ambiguous times that belong to one transition."""
    indices = np.flatnonzero(is_ambiguous)
    if not len(indices):
        return []
    is_run_boundary = (np.diff(indices) > 1) | (np.abs(np.diff(local_ns[indices])) > DAY_NS)
    return np.split(indices, np.flatnonzero(is_run_boundary) + 1)


def _find_second_pass(
    local_ns: Nanoseconds, has_unique_times: bool, starts_series: bool, ends_series: bool
) -> Mask | None:
    """Return a mask of the times in a repeated hour that follow the transition, or None if that is undetermined."""
    count = len(local_ns)
    differences = np.diff(local_ns)
    backward_indices = np.flatnonzero(differences < 0)
    if len(backward_indices):
        return np.arange(count) > backward_indices[0] if len(backward_indices) == 1 else None
    if (
        has_unique_times
        and count % 2 == 0
        and (local_ns[::2] == local_ns[1::2]).all()
        and (differences[1::2] > 0).all()
    ):
        return np.arange(count) % 2 == 1  # Hourly readings, or a series sorted by local time.
    if starts_series != ends_series:  # A regular series starts or ends within the repeated hour.
        return np.full(count, starts_series)
    return None
