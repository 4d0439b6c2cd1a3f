"""The largest subset of detections in which each successive pair is reachable, by dynamic programming.

This is the first stage of the reachability check. It considers only pairs of detection ranges; `reachable_sets` then
proves that a complete path exists.
"""

from typing import NamedTuple

import numpy as np
from numba import njit

from finpath.qc.travel import UNREACHABLE_STEPS, CellSet, TravelTimes

_SCORE_PER_DETECTION = 2**30
"""A path scores this for each detection, minus its steps of travel, so that travel only breaks ties."""


class Visits(NamedTuple):
    """One animal's distinct (step, receiver) pairs, sorted, with the number of detections in each."""

    steps: np.ndarray
    receiver_indices: np.ndarray
    detection_counts: np.ndarray

    def select_rows(self, mask: np.ndarray) -> Visits:
        """Return the visits where `mask` is true."""
        return Visits(self.steps[mask], self.receiver_indices[mask], self.detection_counts[mask])


class StepMatrix:
    """The minimum step counts between the detection ranges that one animal visited, evaluated lazily.

    Attributes:
        min_steps: (ranges, ranges) step counts. Each is a straight-line lower bound until `refine_pairs` makes it
            exact.
    """

    def __init__(self, travel: TravelTimes, centres_xy: np.ndarray, cell_sets: list[CellSet]) -> None:
        self._travel = travel
        self._cell_sets = cell_sets
        x, y = centres_xy.T
        gaps_m = np.hypot(x[:, None] - x, y[:, None] - y) - 2 * travel.range_radius_m
        max_step_m = travel.max_step_cells * travel.grid.cell_size
        self.min_steps = np.ceil(np.maximum(gaps_m, 0) / max_step_m).astype(np.int32)
        component_sets = [travel.get_components(cell_set) for cell_set in cell_sets]
        membership = np.array(
            [[label in components for components in component_sets] for label in set().union(*component_sets)],
            np.float32,
        )
        self.min_steps[membership.T @ membership == 0] = UNREACHABLE_STEPS
        self._is_exact = (self.min_steps == UNREACHABLE_STEPS) | np.eye(len(cell_sets), dtype=bool)

    def refine_pairs(self, sources: np.ndarray, targets: np.ndarray) -> np.ndarray:
        """Compute and return the exact step count for each pair. A release may be a source, but not a target."""
        is_inexact = ~self._is_exact[sources, targets]
        size = len(self._cell_sets)
        for pair in np.unique(sources[is_inexact] * np.int64(size) + targets[is_inexact]).tolist():
            source, target = divmod(pair, size)
            step_count = self._travel.count_min_steps(self._cell_sets[source], self._cell_sets[target])
            for entry in ((source, target), (target, source)):
                self.min_steps[entry] = step_count
                self._is_exact[entry] = True
        return self.min_steps[sources, targets]


def find_longest_feasible_path(visits: Visits, step_matrix: StepMatrix) -> np.ndarray:
    """Return a mask of the `visits` on the pairwise feasible path with the most detections.

    The path is found under the lower bounds of `step_matrix`, and found again until its exact step counts fit.
    """
    group_visits, group_offsets = _group_compatible_visits(visits, step_matrix)
    group_steps = visits.steps[group_visits[group_offsets[:-1]]]
    receivers = visits.receiver_indices[group_visits]
    group_scores = np.add.reduceat(visits.detection_counts[group_visits], group_offsets[:-1]) * _SCORE_PER_DETECTION
    while True:
        path, sources, targets = _find_best_path(
            group_steps, group_offsets, receivers, group_scores, step_matrix.min_steps
        )
        if np.all(step_matrix.refine_pairs(sources[1:], targets[1:]) <= np.diff(group_steps[path])):
            break
    is_on_path = np.zeros(len(group_steps), bool)
    is_on_path[path] = True
    keep_mask = np.zeros(len(visits.steps), bool)
    keep_mask[group_visits[np.repeat(is_on_path, np.diff(group_offsets))]] = True
    return keep_mask


def _group_compatible_visits(visits: Visits, step_matrix: StepMatrix) -> tuple[np.ndarray, np.ndarray]:
    """Group each step's visits into sets that are within one step's move of each other: nearly always a single set.

    Returns:
        The groups in compressed sparse row form: their concatenated visit indices in order of step, and the
        (groups + 1,) offsets into those.
    """
    steps = visits.steps
    conflict_steps = _find_conflict_steps(visits, step_matrix)
    conflict_free = np.flatnonzero(~np.isin(steps, conflict_steps))
    index_parts = [conflict_free]
    start_flag_parts = [np.diff(steps[conflict_free], prepend=steps[0] - 1) > 0]
    starts = np.searchsorted(steps, conflict_steps)
    stops = np.searchsorted(steps, conflict_steps, "right")
    for start, stop in zip(starts, stops, strict=True):
        receivers = visits.receiver_indices[start:stop]
        adjacency = step_matrix.min_steps[np.ix_(receivers, receivers)] <= 1
        for clique in _find_greedy_cliques(adjacency.tolist(), visits.detection_counts[start:stop].tolist()):
            index_parts.append(start + np.array(clique))
            start_flag_parts.append(np.arange(len(clique)) == 0)
    visit_indices = np.concatenate(index_parts)
    order = np.argsort(steps[visit_indices], kind="stable")
    offsets = np.append(np.flatnonzero(np.concatenate(start_flag_parts)[order]), len(visit_indices))
    return visit_indices[order], offsets


def _find_conflict_steps(visits: Visits, step_matrix: StepMatrix) -> np.ndarray:
    """Return the sorted steps that have two visits more than one step's move apart."""
    steps = visits.steps
    receivers = visits.receiver_indices
    conflict_steps = [steps[:0]]
    # Compare visit `i` with visit `i + lag`, for each `i` in `indices` and each lag within the same step.
    indices = np.arange(len(steps))
    lag = 1
    while True:
        indices = indices[indices + lag < len(steps)]
        indices = indices[steps[indices] == steps[indices + lag]]
        if not len(indices):
            return np.unique(np.concatenate(conflict_steps))
        sources = receivers[indices]
        targets = receivers[indices + lag]
        may_be_adjacent = step_matrix.min_steps[sources, targets] <= 1
        step_matrix.refine_pairs(sources[may_be_adjacent], targets[may_be_adjacent])
        conflict_steps.append(steps[indices[step_matrix.min_steps[sources, targets] > 1]])
        lag += 1


def _find_greedy_cliques(adjacency: list[list[bool]], weights: list[int]) -> list[tuple[int, ...]]:
    """Grow a maximal clique from each vertex, adding vertices in order of descending weight."""
    cliques = set()
    for seed in range(len(weights)):
        clique = [seed]
        for candidate in sorted(range(len(weights)), key=lambda vertex: -weights[vertex]):
            if candidate != seed and all(adjacency[candidate][vertex] for vertex in clique):
                clique.append(candidate)
        cliques.add(tuple(sorted(clique)))
    return sorted(cliques)


@njit(cache=True, nogil=True)
def _find_best_path(
    group_steps: np.ndarray,
    group_offsets: np.ndarray,
    receivers: np.ndarray,
    group_scores: np.ndarray,
    min_steps: np.ndarray,
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Find the sequence of visit groups with the highest score, by dynamic programming.

    An animal can always stay where it is, so the best score at a receiver never decreases, and the best predecessor
    there is the latest one that leaves enough time to travel. Each receiver keeps a history of its improvements,
    which makes the search linear in the number of groups.

    Returns:
        The indices of the groups on the path, and the source and target receivers of the move into each.
    """
    group_count = len(group_steps)
    receiver_count = len(min_steps)
    path_scores = group_scores.copy()
    predecessors = np.full(group_count, -1, np.int32)
    sources = np.zeros(group_count, np.int32)
    targets = np.zeros(group_count, np.int32)
    # The history of receiver `r` is `history[history_starts[r] : history_stops[r]]`.
    history_starts = np.zeros(receiver_count + 1, np.int64)
    for receiver in receivers:
        history_starts[receiver + 1] += 1
    history_starts = np.cumsum(history_starts)
    history_stops = history_starts.copy()
    history = np.empty(len(receivers), np.int32)
    best_scores = np.zeros(receiver_count, np.int64)
    best_receiver = 0
    pending_group = 0
    for group in range(group_count):
        # Add the groups of earlier steps to the histories.
        while group_steps[pending_group] < group_steps[group]:
            for receiver in receivers[group_offsets[pending_group] : group_offsets[pending_group + 1]]:
                if path_scores[pending_group] > best_scores[receiver]:
                    history[history_stops[receiver]] = pending_group
                    history_stops[receiver] += 1
                    best_scores[receiver] = path_scores[pending_group]
                    if best_scores[receiver] >= best_scores[best_receiver]:
                        best_receiver = int(receiver)
            pending_group += 1
        best_prefix_score = 0
        for offset in range(receiver_count):
            source = (best_receiver + offset) % receiver_count
            if best_scores[source] <= best_prefix_score:
                continue
            for target in receivers[group_offsets[group] : group_offsets[group + 1]]:
                # Binary search for the latest entry of the source's history at or before `latest_step`.
                latest_step = group_steps[group] - min_steps[source, target]
                low = history_starts[source]
                high = history_stops[source]
                if group_steps[history[high - 1]] <= latest_step:
                    low = high
                while low < high:
                    middle = (low + high) // 2
                    if group_steps[history[middle]] <= latest_step:
                        low = middle + 1
                    else:
                        high = middle
                if low > history_starts[source]:
                    prefix_score = path_scores[history[low - 1]] - min_steps[source, target]
                    if prefix_score > best_prefix_score:
                        best_prefix_score = prefix_score
                        predecessors[group] = history[low - 1]
                        sources[group] = source
                        targets[group] = target
            if best_prefix_score == best_scores[best_receiver]:
                break
        path_scores[group] += best_prefix_score

    # Backtrack from the best group.
    path = np.empty(group_count, np.int32)
    length = 0
    group = int(np.argmax(path_scores))
    while group >= 0:
        length += 1
        path[group_count - length] = group
        group = predecessors[group]
    path = path[group_count - length :]
    return path, sources[path], targets[path]
