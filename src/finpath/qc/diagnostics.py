"""Diagnosis of an excess of unreachable detections: a wrong receiver, clock or release, or else a wrong setting."""

import math
from collections import Counter
from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cached_property, partial

import numpy as np

from finpath.config.settings import Config
from finpath.grid.grid import Grid
from finpath.io.validation_log import MAX_NEGLIGIBLE_RECORDS
from finpath.qc.isolation import find_isolated
from finpath.qc.reachability_checker import DetectionSequence, ReachabilityChecker

MAX_PLAUSIBLE_SPEED_M_S = 6.0
"""A higher sustained speed between receivers indicates a wrong position or clock."""
MAX_PLAUSIBLE_RANGE_M = 3000.0
"""A longer detection range indicates a wrong position or clock."""
MAX_LIKELY_SPEED_M_S = 2.5
"""Above this speed, one faulty receiver is a likelier cause than a fast fish."""
_MAX_SAMPLE_DETECTIONS = 50_000
"""The number of detections on which candidate causes, and other values of `mobility` and `range`, are tested."""
_MAX_CANDIDATES = 4


@dataclass(frozen=True, eq=False)
class CheckedDetections:
    """One animal's detections with the result of the reachability check.

    Attributes:
        name: The animal's name.
        sequence: Its detections.
        keep_mask: (detections,) mask of the reachable ones.
        file_indices: (detections,) index of the file that each came from.
    """

    name: str
    sequence: DetectionSequence
    keep_mask: np.ndarray
    file_indices: np.ndarray

    def select_rows(self, rows: slice | np.ndarray) -> CheckedDetections:
        """Return a copy with only the detections at `rows`."""
        return CheckedDetections(
            self.name, self.sequence.select_rows(rows), self.keep_mask[rows], self.file_indices[rows]
        )


@dataclass(eq=False)
class UnreachableDiagnosis:
    """A search for the cause of unreachable detections, which repeats the check with one input removed or changed.

    Attributes:
        animals: Each animal's checked detections.
        checker: The checker that produced them.
        grid: The study's grid.
        config: The study's settings.
        receiver_labels: The names of the receivers at each of the checker's positions.
        file_names: The file for each value of `CheckedDetections.file_indices`.
    """

    animals: list[CheckedDetections]
    checker: ReachabilityChecker
    grid: Grid
    config: Config
    receiver_labels: list[str]
    file_names: list[str]

    @cached_property
    def candidate_causes(self) -> list[str]:
        """A sentence for each receiver, file or set of releases whose removal makes nearly all detections reachable."""
        receiver_candidates, file_candidates = self._find_candidates()
        causes = [
            f"Without receiver {self.receiver_labels[index]} nearly all would fit: check its position and clock."
            for index in receiver_candidates
            if self._is_resolved_by(partial(_remove_receiver, receiver_index=index))
        ]
        if causes:
            return causes
        causes = [
            f"Without {self.file_names[index]} nearly all would fit: check its clock and time zone."
            for index in file_candidates
            if self._is_resolved_by(partial(_remove_file, file_index=index))
        ]
        if causes:
            return causes
        names = [animal.name for animal in self.animals if animal.sequence.release and not animal.keep_mask[0]]
        if names and self._is_resolved_by(_remove_release):
            return [f"Without the release of {', '.join(names[:5])} nearly all would fit: check its position and time."]
        return []

    def build_hint(self, disconnected_fraction: float) -> str:
        """Describe the candidate causes, and the smallest plausible `mobility` and `range` that would each suffice.

        A value suffices if few detections remain unreachable, other than isolated ones.

        Args:
            disconnected_fraction: The fraction of detections that no water connects to the rest.
        """
        config = self.config
        assert config.detection and config.movement
        sequences = [animal.sequence for animal in self._sample]
        isolated_masks = [self._find_isolated(sequence) for sequence in sequences]
        total_count = sum(len(sequence.times) for sequence in sequences)
        max_dropped = max(MAX_NEGLIGIBLE_RECORDS, config.reconcile.stop_above * total_count)
        max_non_isolated = (0.005 + disconnected_fraction) * total_count

        def is_sufficient(detection_range: float, mobility: float) -> bool:
            receiver_xy = self.checker.travel.receiver_xy
            checker = ReachabilityChecker(self.grid, receiver_xy, detection_range, mobility, config.time_step)
            dropped_count = 0
            non_isolated_count = 0
            for sequence, is_isolated in zip(sequences, isolated_masks, strict=True):
                is_dropped = ~checker.find_reachable(sequence)
                dropped_count += int(is_dropped.sum())
                non_isolated_count += int((is_dropped & ~is_isolated).sum())
            return dropped_count <= max_dropped and non_isolated_count <= max_non_isolated

        current_range = config.detection.range
        current_mobility = config.movement.mobility
        max_speed = MAX_LIKELY_SPEED_M_S if self.candidate_causes else MAX_PLAUSIBLE_SPEED_M_S
        max_mobility = max(max_speed * config.time_step.total_seconds(), 2 * current_mobility)
        max_range = max(MAX_PLAUSIBLE_RANGE_M, 2 * current_range)
        mobility = _bisect_minimum(lambda value: is_sufficient(current_range, value), current_mobility, max_mobility)
        detection_range = _bisect_minimum(
            lambda value: is_sufficient(value, current_mobility), current_range, max_range
        )
        options = []
        if mobility:
            options.append(f"movement.mobility: {mobility:.10g} (now {current_mobility:g} metres per step)")
        if detection_range:
            options.append(f"detection.range: {detection_range:.10g} (now {current_range:g})")
        advice = f"They would fit with {', or with '.join(options)}." if options else "No plausible speed fits them."
        if self.candidate_causes:
            return " ".join([*self.candidate_causes, advice])
        return f"{advice} Also check the receivers' positions and clocks, and the release positions."

    def _find_candidates(self) -> tuple[list[int], list[int]]:
        """Return the receiver indices and the file indices that are worth testing.

        A faulty receiver or file is on one side of most transitions between kept and dropped detections.
        """
        transition_count = 0
        receiver_counts = Counter[int]()
        file_counts = Counter[int]()
        for animal in self.animals:
            if animal.keep_mask.all():
                continue
            non_isolated = animal.select_rows(~self._find_isolated(animal.sequence))
            transitions = np.flatnonzero(np.diff(non_isolated.keep_mask))
            transition_count += len(transitions)
            for counts, labels in (
                (receiver_counts, non_isolated.sequence.receiver_indices),
                (file_counts, non_isolated.file_indices),
            ):
                label_changes = transitions[labels[transitions] != labels[transitions + 1]]
                counts.update([*labels[label_changes], *labels[label_changes + 1]])

        def select_frequent(counts: Counter[int]) -> list[int]:
            return [label for label, count in counts.most_common(_MAX_CANDIDATES) if count >= transition_count / 3]

        return select_frequent(receiver_counts), select_frequent(file_counts)

    def _find_isolated(self, sequence: DetectionSequence) -> np.ndarray:
        return find_isolated(sequence.times, sequence.receiver_indices, self.config.reconcile.isolated_after)

    def _is_resolved_by(self, remove_cause: Callable[[CheckedDetections], DetectionSequence]) -> bool:
        """Return whether `remove_cause` eliminates nine tenths of the unreachable detections.

        Isolated detections may be false, so they are not counted.
        """
        count_before = 0
        count_after = 0
        for animal in self._sample:
            if animal.keep_mask.all():
                continue
            count_before += int((~animal.keep_mask & ~self._find_isolated(animal.sequence)).sum())
            sequence = remove_cause(animal)
            count_after += int((~self.checker.find_reachable(sequence) & ~self._find_isolated(sequence)).sum())
        return count_before > MAX_NEGLIGIBLE_RECORDS and count_after <= count_before / 10

    @cached_property
    def _sample(self) -> list[CheckedDetections]:
        """About `_MAX_SAMPLE_DETECTIONS` in all: of each animal, a window around its first non-isolated drop."""
        fraction = _MAX_SAMPLE_DETECTIONS / sum(len(animal.keep_mask) for animal in self.animals)
        if fraction >= 1:
            return self.animals
        sample = []
        for animal in self.animals:
            length = max(int(fraction * len(animal.keep_mask)), 2)
            first_drop = int((animal.keep_mask | self._find_isolated(animal.sequence)).argmin())
            start = max(first_drop - length // 2, 0)
            sample.append(animal.select_rows(slice(start, start + length)))
        return sample


def _remove_receiver(animal: CheckedDetections, receiver_index: int) -> DetectionSequence:
    return animal.sequence.select_rows(animal.sequence.receiver_indices != receiver_index)


def _remove_file(animal: CheckedDetections, file_index: int) -> DetectionSequence:
    return animal.sequence.select_rows(animal.file_indices != file_index)


def _remove_release(animal: CheckedDetections) -> DetectionSequence:
    return replace(animal.sequence, release=None)


def _bisect_minimum(is_sufficient: Callable[[float], bool], lower_bound: float, upper_bound: float) -> float | None:
    """Return the smallest sufficient value to within 10%, with two significant figures, or None if there is none."""
    low = lower_bound
    high = _round_up(min(2 * lower_bound, upper_bound))
    while not is_sufficient(high):
        if high >= upper_bound:
            return None
        low = high
        high = _round_up(min(4 * high, upper_bound))
    while high > 1.1 * low and (middle := _round_up(math.sqrt(low * high))) < high:
        if is_sufficient(middle):
            high = middle
        else:
            low = middle
    return high


def _round_up(value: float) -> float:
    """Round `value` up to two significant figures."""
    unit = 10.0 ** (math.floor(math.log10(value)) - 1)
    return math.ceil(value / unit - 1e-9) * unit
