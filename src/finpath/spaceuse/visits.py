"""Visits to zones, with their posterior probability and timing, from an animal's drawn paths."""

from collections.abc import Iterator, Sequence
from typing import Literal, NamedTuple

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike

from finpath.spaceuse.intervals import compute_interval
from finpath.spaceuse.moves import count_moves
from finpath.spaceuse.residence_events import ResidenceEvents

_MIN_TIMED_PROBABILITY = 0.5
"""A step is in a `timed` visit if at least this fraction of the draws is on a visit then."""
_MIN_WINDOW_PROBABILITY = 0.025
"""A step is in a `window` if more than this fraction of the draws is on a visit then."""
_MIN_LISTED_PROBABILITY = 0.1

type _Timing = Literal["timed", "window"]


class _VisitRow(NamedTuple):
    """A row of visits.csv, without the animal and algorithm."""

    zone: str
    arrival: np.datetime64
    departure: np.datetime64
    probability: float
    timing: _Timing
    hours_inside: float
    arrival_lower: np.datetime64
    arrival_upper: np.datetime64
    departure_lower: np.datetime64
    departure_upper: np.datetime64
    arrival_seen: bool
    departure_seen: bool
    absent_share: float


class Visits:
    """One animal's visits to zones.

    A visit ends when the animal stays outside the zone for longer than `visit_gap`, or at the end of a segment: a run
    of steps with no gap of unknown positions.

    Args:
        events: The residence events of all draws.
        zone_names: The name of each zone.
        times: The times of the steps that `events` indexes.
        time_step: The duration of one step.
        visit_gap: The longest time outside a zone that does not end a visit.
        step_counts: The number of steps, ending at each of `times`, that it represents. By default 1.
        is_absent: Whether each of `times` is in an absence.
    """

    def __init__(
        self,
        events: ResidenceEvents,
        zone_names: Sequence[str],
        times: np.ndarray,
        time_step: np.timedelta64,
        visit_gap: np.timedelta64,
        step_counts: ArrayLike | None = None,
        is_absent: ArrayLike = False,
    ) -> None:
        self._events = events
        self._zone_names = list(zone_names)
        self._times = times
        self._time_step = time_step
        self._max_gap_steps = visit_gap / time_step
        self._step_counts = np.ones(len(times), int) if step_counts is None else np.asarray(step_counts)
        self._cumulative_steps = np.append(0, np.cumsum(self._step_counts))
        self._cumulative_absent_steps = np.append(0, np.cumsum(self._step_counts * np.asarray(is_absent)))
        self._segments = np.cumsum(np.diff(times, prepend=times[0]) > time_step * self._step_counts)

        # Merge each draw's events into that draw's visits, sorted by zone, draw and start.
        order = np.lexsort((events.start, events.draw_index, events.area_index))
        zones = events.area_index[order]
        draws = events.draw_index[order]
        starts = events.start[order]
        stops = events.stop[order]
        is_first = self._find_visit_starts(starts, stops)
        is_first |= (np.diff(zones, prepend=-1) != 0) | (np.diff(draws, prepend=-1) != 0)
        self._visit_zones = zones[is_first]
        self._visit_draws = draws[is_first]
        self._visit_starts = starts[is_first]
        self._visit_stops = stops[np.roll(is_first, -1)]
        self._arrival_events = np.sort(order[is_first])

    def build_table(self) -> pd.DataFrame:
        """List the probable visits in order of arrival.

        A visit is `timed` if most draws were on a visit at each of its steps. Where no step is that certain, it is a
        `window` within which the animal may have come and gone. In both cases `probability` is the fraction of draws
        that were on a visit at some time between the arrival and the departure.

        Returns:
            The animal's rows of visits.csv.
        """
        rows = [row for zone in np.unique(self._visit_zones) for row in self._iter_zone_visits(zone)]
        table = pd.DataFrame(rows, columns=list(_VisitRow._fields))
        return table.sort_values("arrival", kind="stable", ignore_index=True)

    def count_moves(self, is_colocated: np.ndarray) -> pd.DataFrame:
        """Count the visits by an animal that was last in another zone. See `moves.count_moves`."""
        return count_moves(self._events, self._arrival_events, self._zone_names, is_colocated)

    def _find_visit_starts(self, starts: np.ndarray, stops: np.ndarray) -> np.ndarray:
        """Return whether each run of steps begins a new visit rather than continuing that of the previous run."""
        previous_stops = np.roll(stops, 1)
        is_first = self._cumulative_steps[starts] - self._cumulative_steps[previous_stops] > self._max_gap_steps
        is_first |= self._segments[starts] != self._segments[previous_stops - 1]
        is_first[:1] = True
        return is_first

    def _merge_into_visits(self, step_mask: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Return the starts and stops of the visits that the selected steps form."""
        steps = np.flatnonzero(step_mask)
        is_first = self._find_visit_starts(steps, steps + 1)
        return steps[is_first], steps[np.roll(is_first, -1)] + 1

    def _compute_step_probabilities(self, starts: np.ndarray, stops: np.ndarray) -> np.ndarray:
        """Return, for each step, the fraction of draws that are in one of the given runs."""
        start_counts = np.bincount(starts, minlength=len(self._times) + 1)
        stop_counts = np.bincount(stops, minlength=len(self._times) + 1)
        return np.cumsum(start_counts - stop_counts)[:-1] / self._events.draw_count

    def _iter_candidates(self, visit_probabilities: np.ndarray) -> Iterator[tuple[_Timing, int, int]]:
        """Yield the timing, start and stop of each timed visit, then of each window that contains no timed visit."""
        timed_starts, timed_stops = self._merge_into_visits(visit_probabilities >= _MIN_TIMED_PROBABILITY)
        for start, stop in zip(timed_starts, timed_stops, strict=True):
            yield "timed", start, stop
        window_starts, window_stops = self._merge_into_visits(visit_probabilities > _MIN_WINDOW_PROBABILITY)
        is_untimed = np.searchsorted(timed_starts, window_starts) == np.searchsorted(timed_starts, window_stops)
        for start, stop in zip(window_starts[is_untimed], window_stops[is_untimed], strict=True):
            yield "window", start, stop

    def _iter_zone_visits(self, zone: int) -> Iterator[_VisitRow]:
        events = self._events
        event_mask = events.area_index == zone
        inside_probabilities = self._compute_step_probabilities(events.start[event_mask], events.stop[event_mask])
        cumulative_hours = np.append(0, np.cumsum(inside_probabilities * self._step_counts))
        cumulative_hours *= self._time_step / np.timedelta64(1, "h")

        visit_mask = self._visit_zones == zone
        draw_starts = self._visit_starts[visit_mask]
        draw_stops = self._visit_stops[visit_mask]
        # With the draws concatenated, binary search finds each draw's first and last visit within any interval.
        time_count = len(self._times)
        visit_offsets = self._visit_draws[visit_mask].astype(int) * time_count
        flat_starts = visit_offsets + draw_starts
        flat_stops = visit_offsets + draw_stops
        draw_offsets = np.arange(events.draw_count) * time_count

        for timing, start, stop in self._iter_candidates(self._compute_step_probabilities(draw_starts, draw_stops)):
            first_visits = np.searchsorted(flat_stops, draw_offsets + start, side="right")
            last_visits = np.searchsorted(flat_starts, draw_offsets + stop) - 1
            has_visit = first_visits <= last_visits
            probability = has_visit.mean()
            if probability < _MIN_LISTED_PROBABILITY:
                continue
            arrival = self._times[start]
            departure = self._times[stop - 1]
            arrival_lower, arrival_upper = self._compute_time_interval(draw_starts[first_visits[has_visit]], start)
            departure_steps = draw_stops[last_visits[has_visit]] - 1
            departure_lower, departure_upper = self._compute_time_interval(departure_steps, stop - 1)
            absent_steps = self._cumulative_absent_steps[stop] - self._cumulative_absent_steps[start]
            yield _VisitRow(
                zone=self._zone_names[zone],
                arrival=arrival,
                departure=departure,
                probability=probability,
                timing=timing,
                hours_inside=cumulative_hours[stop] - cumulative_hours[start],
                arrival_lower=self._extend_backward(arrival_lower),
                # An interval from few draws is widened, but no draw arrived after `departure` or left before `arrival`.
                arrival_upper=min(arrival_upper, departure),
                departure_lower=max(departure_lower, arrival),
                departure_upper=self._extend_forward(departure_upper),
                arrival_seen=start > 0 and self._segments[start - 1] == self._segments[start],
                departure_seen=stop < time_count and self._segments[stop] == self._segments[start],
                absent_share=absent_steps / (self._cumulative_steps[stop] - self._cumulative_steps[start]),
            )

    def _compute_time_interval(self, steps: np.ndarray, estimated_step: int) -> np.ndarray:
        """Return the two times that bound 95% of `steps` and include `estimated_step`, clipped to its segment."""
        lower, upper = compute_interval(steps)
        segment = self._segments[estimated_step]
        segment_start, segment_stop = np.searchsorted(self._segments, [segment, segment + 1])
        bounds = np.array([np.floor(np.fmin(lower, estimated_step)), np.ceil(np.fmax(upper, estimated_step))], int)
        return self._times[bounds.clip(segment_start, segment_stop - 1)]

    def _extend_backward(self, time: np.datetime64) -> np.datetime64:
        """Return the first time of the aggregated step that ends at `time`, when the animal may have arrived."""
        index = np.searchsorted(self._times, time)
        return time - (self._step_counts[index] - 1) * self._time_step

    def _extend_forward(self, time: np.datetime64) -> np.datetime64:
        """Return the last time before the row after `time`, until which the animal may have stayed."""
        next_index = np.searchsorted(self._times, time) + 1
        if next_index == len(self._times):
            return time
        return time + (self._step_counts[next_index] - 1) * self._time_step
