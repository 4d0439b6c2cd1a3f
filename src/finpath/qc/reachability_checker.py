"""The reachability check: which of one animal's detections lie on a path through water that it could have swum."""

from dataclasses import dataclass, replace
from datetime import timedelta
from typing import NamedTuple

import numpy as np

from finpath.grid.grid import Grid
from finpath.qc.clock import Clock
from finpath.qc.feasible_path import StepMatrix, Visits, find_longest_feasible_path
from finpath.qc.reachable_sets import BacktrackingFilter, ReachableSet, SetPropagator
from finpath.qc.travel import CellSet, TravelTimes, pack_cells

_RELEASE_WEIGHT = 2**31
"""The number of detections that a release counts as, so that it is never dropped."""


class Release(NamedTuple):
    """The time of an animal's release, and its position in the grid's coordinates."""

    time: np.datetime64
    xy: tuple[float, float]


@dataclass(frozen=True, eq=False)
class DetectionSequence:
    """One animal's detections in time order.

    Attributes:
        times: (detections,) times.
        receiver_indices: (detections,) rows of the checker's `receiver_xy`.
        has_depth: (detections,) mask of those with a depth. The first that is kept sets the origin of the time steps.
        origin: The origin of the time steps, if an archival record fixes it. It overrides `has_depth`.
        release: The animal's release, if it has a position.
    """

    times: np.ndarray
    receiver_indices: np.ndarray
    has_depth: np.ndarray
    origin: np.datetime64 | None = None
    release: Release | None = None

    def select_rows(self, rows: slice | np.ndarray) -> DetectionSequence:
        """Return the sequence with only the detections at `rows`."""
        return replace(
            self, times=self.times[rows], receiver_indices=self.receiver_indices[rows], has_depth=self.has_depth[rows]
        )

    def find_origin(self, keep_mask: np.ndarray) -> np.datetime64:
        """Return the origin that the animal's time steps have if only the detections in `keep_mask` remain."""
        if self.origin is not None:
            return self.origin
        kept_with_depth = keep_mask & self.has_depth
        return self.times[(kept_with_depth if kept_with_depth.any() else keep_mask).argmax()]


class ReachabilityChecker:
    """The reachability check for one grid and one set of receiver positions, with caches shared by all animals.

    Attributes:
        travel: The step counts between detection ranges.
    """

    def __init__(
        self, grid: Grid, receiver_xy: np.ndarray, detection_range: float, mobility: float, time_step: timedelta
    ) -> None:
        self.travel = TravelTimes(grid, receiver_xy, detection_range, mobility)
        self._propagator = SetPropagator(self.travel)
        self._time_step = np.timedelta64(time_step, "ns")

    def find_reachable(self, sequence: DetectionSequence) -> np.ndarray:
        """Return a mask of the largest subset of `sequence` for which the solvers have a path.

        Dropping the detection that set the origin shifts every time step, so the others are then checked again.
        """
        candidates = np.ones(len(sequence.times), bool)
        while candidates.any():
            origin = sequence.find_origin(candidates)
            keep_mask = candidates.copy()
            keep_mask[candidates] = self._check_with_clock(sequence, candidates, Clock(origin, self._time_step))
            if not keep_mask.any():
                return keep_mask
            new_origin = sequence.find_origin(keep_mask)
            if not (new_origin - origin) % self._time_step:
                return keep_mask
            candidates &= keep_mask | (sequence.times > max(origin, new_origin))
        return candidates

    def find_release_cell(self, release: Release) -> CellSet:
        """Return the set that contains only the cell of `release`."""
        return pack_cells(np.atleast_1d(self.travel.grid.cells_at(*release.xy)))

    def _check_with_clock(self, sequence: DetectionSequence, rows: np.ndarray, clock: Clock) -> np.ndarray:
        """Return a mask of the reachable detections among `rows`, on the time steps of `clock`."""
        receivers, local_indices = np.unique(sequence.receiver_indices[rows], return_inverse=True)
        centres_xy = self.travel.receiver_xy[receivers]
        ranges = [self.travel.range_cells[receiver] for receiver in receivers]
        steps = clock.to_steps(sequence.times[rows])
        packed_pairs, visit_indices, counts = np.unique(
            (steps - steps[0]) * len(ranges) + local_indices, return_inverse=True, return_counts=True
        )
        visits = Visits(packed_pairs // len(ranges) + steps[0], packed_pairs % len(ranges), counts)
        if sequence.release is None:
            return self._check_visits(visits, centres_xy, ranges, None)[visit_indices]

        release_step = int(clock.to_steps(sequence.release.time))
        release_cell = self.find_release_cell(sequence.release)
        # In the step of the release, the solvers put the animal at the release, whichever receivers detected it.
        is_later = visits.steps > release_step
        keep_mask = np.zeros(len(is_later), bool)
        keep_mask[~is_later] = [
            self.travel.count_min_steps(release_cell, ranges[index]) <= 1
            for index in visits.receiver_indices[~is_later]
        ]
        if is_later.any():
            keep_mask[is_later] = self._check_visits(
                visits.select_rows(is_later),
                np.vstack([centres_xy, sequence.release.xy]),
                ranges,
                ReachableSet(release_step, release_cell),
            )
        return keep_mask[visit_indices]

    def _check_visits(
        self, visits: Visits, centres_xy: np.ndarray, ranges: list[CellSet], release: ReachableSet | None
    ) -> np.ndarray:
        """Run both stages, and return a mask of the visits to keep. A `release` is the last row of `centres_xy`."""
        if release is None:
            keep_mask = find_longest_feasible_path(visits, StepMatrix(self.travel, centres_xy, ranges))
        else:
            assert release.cells is not None
            with_release = Visits(
                steps=np.append(release.step, visits.steps),
                receiver_indices=np.append(len(ranges), visits.receiver_indices),
                detection_counts=np.append(_RELEASE_WEIGHT, visits.detection_counts),
            )
            step_matrix = StepMatrix(self.travel, centres_xy, [*ranges, release.cells])
            keep_mask = find_longest_feasible_path(with_release, step_matrix)[1:]
        if keep_mask.any():
            second_stage = BacktrackingFilter(self._propagator, visits.select_rows(keep_mask), ranges, release)
            keep_mask[keep_mask] = second_stage.filter_visits()
        return keep_mask
