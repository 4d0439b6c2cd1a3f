"""Proof that a path exists, by propagating the set of reachable cells from each detection to the next.

This is the second stage of the reachability check. Successive pairs of detections can each be reachable while the
sequence is not, since an animal that arrives at the near edge of a range cannot leave at once from the far edge.

A frame is a time step that has at least one visit. A dead end is a frame at which the reachable set is empty.
"""

from collections.abc import Iterator, Sequence
from functools import reduce
from itertools import combinations
from typing import NamedTuple

import numpy as np

from finpath.qc.feasible_path import Visits
from finpath.qc.travel import UNREACHABLE_STEPS, CellSet, TravelTimes, pack_cells, unpack_cells

_REPAIR_WINDOW = 6
"""The number of frames on each side of a dead end that are searched for its cause."""
_MAX_SIMULATED_VISITS = 100
"""The effect of dropping more visits than this is not simulated."""
_MAX_CACHE_BYTES = 200_000_000
_CACHE_ENTRY_BYTES = 200


class ReachableSet(NamedTuple):
    """The cells in which an animal can be at a time step. `cells` is None if its position is unconstrained."""

    step: int
    cells: CellSet | None


class _Repair(NamedTuple):
    """A way to resolve a dead end: drop `dropped_visits`, and backtrack to the first `prefix_length` passed frames."""

    prefix_length: int
    dropped_visits: tuple[int, ...]


class SetPropagator:
    """Memoised operations on reachable sets, shared by all animals."""

    def __init__(self, travel: TravelTimes) -> None:
        self._travel = travel
        self._clear_caches()

    def _clear_caches(self) -> None:
        self._interned_sets: dict[CellSet, CellSet] = {}
        self._combined_ranges: dict[tuple[CellSet, ...], CellSet] = {}
        # By (source, target): the steps that reach every connected cell of the target, and those cells.
        self._saturated_results: dict[tuple[CellSet, CellSet], tuple[int, CellSet]] = {}
        self._partial_results: dict[tuple[CellSet, CellSet, int], CellSet] = {}
        self._cache_bytes = 0

    def _intern_cells(self, cells: np.ndarray) -> CellSet:
        """Return one object for all equal sets, so that they compare by identity and are stored once."""
        cell_set = pack_cells(cells)
        self._cache_bytes += _CACHE_ENTRY_BYTES
        if cell_set not in self._interned_sets:
            self._cache_bytes += len(cell_set)
        if self._cache_bytes > _MAX_CACHE_BYTES:
            self._clear_caches()
        return self._interned_sets.setdefault(cell_set, cell_set)

    def combine_ranges(self, ranges: tuple[CellSet, ...]) -> CellSet:
        """Return the intersection of one step's detection `ranges`, or their union if it is empty, as solvers do."""
        if ranges not in self._combined_ranges:
            cells = reduce(np.intersect1d, map(unpack_cells, ranges))
            if not len(cells):
                cells = reduce(np.union1d, map(unpack_cells, ranges))
            cell_set = self._intern_cells(cells)
            self._combined_ranges[ranges] = cell_set
        return self._combined_ranges[ranges]

    def propagate_set(self, source: CellSet | None, target: CellSet, step_count: int) -> CellSet:
        """Return the cells of `target` within `step_count` steps of `source`, or all of them if `source` is None."""
        if source is None or source is target:
            return target
        saturating_steps, reachable = self._saturated_results.get((source, target), (UNREACHABLE_STEPS, target))
        if step_count >= saturating_steps:
            return reachable
        if (cached := self._partial_results.get((source, target, step_count))) is not None:
            return cached
        cells = self._travel.find_connected_cells(source, target)
        required_steps = self._travel.count_steps(source, cells, step_count)
        reachable = self._intern_cells(cells[required_steps <= step_count])
        if required_steps.max(initial=0) <= step_count:
            self._saturated_results[source, target] = int(required_steps.max(initial=0)), reachable
        else:
            self._partial_results[source, target, step_count] = reachable
        return reachable


class BacktrackingFilter:
    """A forward pass over one animal's visits that drops, at each dead end, the fewest detections that resolve it."""

    def __init__(
        self, propagator: SetPropagator, visits: Visits, ranges: list[CellSet], release: ReachableSet | None
    ) -> None:
        self._propagator = propagator
        self._visits = visits
        self._ranges = ranges
        frame_starts = np.flatnonzero(np.diff(visits.steps, prepend=visits.steps[0] - 1))
        self._frame_offsets = np.append(frame_starts, len(visits.steps))
        # A memoryview yields Python integers, which are faster than NumPy scalars in the loops below.
        self._frame_steps = visits.steps[frame_starts].data
        self._keep_mask = np.ones(len(visits.steps), bool)
        self._frame_cells = self._build_all_frame_cells()
        self._initial_set = release or ReachableSet(0, None)
        self._passed_frames: list[int] = []
        self._reachable_cells: list[CellSet] = []

    def filter_visits(self) -> np.ndarray:
        """Return a mask of the visits to keep."""
        propagate_set = self._propagator.propagate_set
        frame_steps = self._frame_steps
        frame_cells = self._frame_cells
        previous_step, reachable = self._initial_set
        frame = 0
        while frame < len(frame_cells):
            if frame_cells[frame]:
                reachable = propagate_set(reachable, frame_cells[frame], frame_steps[frame] - previous_step)
                if not reachable:
                    frame = self._repair_dead_end(frame)
                    previous_step, reachable = self._get_reachable_set(len(self._passed_frames))
                    continue
                previous_step = frame_steps[frame]
                self._passed_frames.append(frame)
                self._reachable_cells.append(reachable)
            frame += 1
        return self._keep_mask

    def _build_all_frame_cells(self) -> list[CellSet]:
        # Zobrist hashing: a sum of random keys identifies each set of receivers without building it.
        hash_keys = np.random.default_rng(0).integers(2**63, size=len(self._ranges), dtype=np.uint64)
        hashes = np.add.reduceat(hash_keys[self._visits.receiver_indices], self._frame_offsets[:-1])
        _, distinct_frames, inverse = np.unique(hashes, return_index=True, return_inverse=True)
        distinct_cells = [self._build_frame_cells(frame) for frame in distinct_frames.tolist()]
        return [distinct_cells[index] for index in inverse.data]

    def _get_kept_visits(self, frame: int) -> list[int]:
        visits = range(self._frame_offsets[frame], self._frame_offsets[frame + 1])
        return [visit for visit in visits if self._keep_mask[visit]]

    def _build_frame_cells(self, frame: int, excluded_visits: tuple[int, ...] = ()) -> CellSet:
        """Return the cells consistent with the remaining visits of `frame`, or the empty set if it has none."""
        ranges = tuple(
            self._ranges[self._visits.receiver_indices[visit]]
            for visit in self._get_kept_visits(frame)
            if visit not in excluded_visits
        )
        return self._propagator.combine_ranges(ranges) if ranges else b""

    def _get_reachable_set(self, prefix_length: int) -> ReachableSet:
        """Return the reachable set after the first `prefix_length` passed frames."""
        if not prefix_length:
            return self._initial_set
        last = prefix_length - 1
        return ReachableSet(self._frame_steps[self._passed_frames[last]], self._reachable_cells[last])

    def _repair_dead_end(self, dead_end: int) -> int:
        """Apply the repair that drops the fewest detections, and return the frame from which to resume."""
        block_repair = self._find_block_repair(dead_end)
        max_cost = self._count_detections(block_repair.dropped_visits)
        repairs = [
            repair
            for repair in self._iter_local_repairs(dead_end)
            if self._count_detections(repair.dropped_visits) <= max_cost
            and self._simulate_progress(dead_end, repair) > 0
        ]
        prefix_length, dropped_visits = min(
            [*repairs, block_repair],
            key=lambda repair: (
                self._count_detections(repair.dropped_visits),
                -self._simulate_progress(dead_end, repair),
            ),
        )
        resume_frame = self._passed_frames[prefix_length] if prefix_length < len(self._passed_frames) else dead_end
        del self._passed_frames[prefix_length:]
        del self._reachable_cells[prefix_length:]
        self._keep_mask[list(dropped_visits)] = False
        for frame in np.unique(np.searchsorted(self._frame_offsets, dropped_visits, "right") - 1).tolist():
            self._frame_cells[frame] = self._build_frame_cells(frame)
        return resume_frame

    def _iter_local_repairs(self, dead_end: int) -> Iterator[_Repair]:
        """Yield the repairs that drop one, all but one, or all of the visits of one recent frame."""
        passed_count = len(self._passed_frames)
        for prefix_length in range(passed_count, max(passed_count - _REPAIR_WINDOW, -1), -1):
            frame = self._passed_frames[prefix_length] if prefix_length < passed_count else dead_end
            visits = self._get_kept_visits(frame)
            for size in sorted({1, len(visits) - 1, len(visits)} - {0}):
                for dropped_visits in combinations(visits, size):
                    yield _Repair(prefix_length, dropped_visits)

    def _find_block_repair(self, dead_end: int) -> _Repair:
        """Return the cheaper of two repairs that drop consecutive frames.

        One drops forwards from `dead_end` to the next reachable frame. The other drops backwards to the last frame
        from which `dead_end` is reachable.
        """
        prefix_length = len(self._passed_frames)
        current_set = self._get_reachable_set(prefix_length)
        forward_visits = self._get_kept_visits(dead_end)
        forward_cost = self._count_detections(forward_visits)
        next_frame = dead_end + 1
        backward_visits: list[int] = []
        backward_cost = 0
        while True:
            visits = self._get_kept_visits(self._passed_frames[prefix_length - 1]) if prefix_length else []
            if visits and backward_cost + self._count_detections(visits) < forward_cost:
                backward_visits += visits
                backward_cost += self._count_detections(visits)
                prefix_length -= 1
                if self._is_reachable(self._get_reachable_set(prefix_length), dead_end):
                    return _Repair(prefix_length, tuple(backward_visits))
            elif next_frame == len(self._frame_cells) or self._is_reachable(current_set, next_frame):
                return _Repair(len(self._passed_frames), tuple(forward_visits))
            else:
                visits = self._get_kept_visits(next_frame)
                forward_visits += visits
                forward_cost += self._count_detections(visits)
                next_frame += 1

    def _is_reachable(self, source: ReachableSet, frame: int) -> bool:
        cells = self._frame_cells[frame]
        step_count = self._frame_steps[frame] - source.step
        return bool(cells and self._propagator.propagate_set(source.cells, cells, step_count))

    def _simulate_progress(self, dead_end: int, repair: _Repair) -> int:
        """Return how many frames from `dead_end` on are reachable after `repair`, up to `_REPAIR_WINDOW`."""
        if len(repair.dropped_visits) > _MAX_SIMULATED_VISITS:
            return 0
        previous_step, reachable = self._get_reachable_set(repair.prefix_length)
        later_frames = range(dead_end, min(dead_end + _REPAIR_WINDOW, len(self._frame_cells)))
        progress = 0
        for frame in [*self._passed_frames[repair.prefix_length :], *later_frames]:
            if cells := self._build_frame_cells(frame, repair.dropped_visits):
                reachable = self._propagator.propagate_set(reachable, cells, self._frame_steps[frame] - previous_step)
                if not reachable:
                    return progress
                previous_step = self._frame_steps[frame]
                if frame >= dead_end:
                    progress += 1
        return _REPAIR_WINDOW

    def _count_detections(self, visits: Sequence[int]) -> int:
        return int(self._visits.detection_counts[list(visits)].sum())
