"""The segments of the animals' records that a fit or a validation uses."""

from collections.abc import Iterable
from dataclasses import dataclass, field
from functools import cached_property

import numpy as np

from finpath.algorithms.hmm.resolution import count_solver_steps
from finpath.config import Config
from finpath.config.algorithm import Algorithm
from finpath.errors import NotApplicableError
from finpath.model.movement import ActivityCentre, compute_activity_centre
from finpath.study.animal import Animal
from finpath.study.study import Site
from finpath.study.timeline import Timeline, build_timeline

# Lengths are in solver steps, unless they say otherwise.
SEGMENT_LENGTH = 400
SMALL_SAMPLE_LENGTH = 1500
FULL_SAMPLE_LENGTH = 6000
FOLD_COUNT = 2
_MIN_SEGMENT_TIME_STEPS = 3
_MAX_SEGMENT_COUNT = 48
_BLOCK_TIME_STEPS = 60
_MAX_GAP_TIME_STEPS = {"persistent": 1200, "independent": 400}
_GOLDEN_RATIO_FRACTION = 0.6180339887


@dataclass(frozen=True, eq=False)
class FitSegment:
    """A contiguous part of one record, on a timeline of its own. It begins at a detection or at the release."""

    animal: str
    timeline: Timeline
    solver_step_count: float
    """An estimate."""
    centre: ActivityCentre | None
    """Of the whole record."""

    def __len__(self) -> int:
        return len(self.timeline)

    @cached_property
    def has_depths(self) -> bool:
        """Whether it has any depth reading."""
        return not np.isnan(self.timeline.depth).all()


@dataclass
class FitSample:
    """The segments that a fit keeps of each animal, by name."""

    acoustic: dict[str, list[FitSegment]] = field(default_factory=dict)
    with_depths: dict[str, list[FitSegment]] = field(default_factory=dict)
    """Longer segments with both detections and depths, for each animal that has any depths."""
    depth_only: dict[str, list[FitSegment]] = field(default_factory=dict)
    """For animals with no detections."""
    median_depths_m: dict[str, float] = field(default_factory=dict)
    detecting_deployments: set[int] = field(default_factory=set)
    """Those that detected any animal."""

    def add_animal(
        self, site: Site, animal: Animal, config: Config, length: float = SEGMENT_LENGTH, max_gap_steps: int = 0
    ) -> None:
        """Split an animal's record into segments. The last two arguments are as in `split_record`."""
        self.acoustic[animal.name] = split_record(site, animal, Algorithm.ACPF, config, length, max_gap_steps)
        if len(animal.depths):
            self.median_depths_m[animal.name] = float(animal.depths["depth"].median())
            segments = split_record(site, animal, Algorithm.ACPF, config, 2 * length)
            with_depths = [segment for segment in segments if segment.has_depths]
            self.with_depths[animal.name] = select_segments([with_depths], FULL_SAMPLE_LENGTH)
            if not len(animal.detections):
                segments = split_record(site, animal, Algorithm.DCPF, config)
                self.depth_only[animal.name] = select_segments([segments], SMALL_SAMPLE_LENGTH)
        self.detecting_deployments |= set(animal.detections["deployment"].unique().tolist())


def split_record(
    site: Site,
    animal: Animal,
    algorithm: Algorithm,
    config: Config,
    length: float = SEGMENT_LENGTH,
    max_gap_steps: int = 0,
) -> list[FitSegment]:
    """Split a record at stopping times, which depend only on the past and so cannot bias a fit.

    Args:
        site: The grid and deployments.
        animal: The animal.
        algorithm: Segments begin at detections or, if it uses none, at depth readings.
        config: The settings.
        length: A segment ends at the first detection after this many solver steps.
        max_gap_steps: It also ends after this many time steps without one. By default this follows `max_gap`.
    """
    is_persistent = config.errors == "persistent"
    try:
        timeline = build_timeline(animal, config.time_step, monitored=is_persistent)
        first_step = timeline.find_segments(algorithm, config.max_gap)[0].first
    except NotApplicableError:
        return []
    observed_steps = timeline.detected_steps if algorithm.uses_detections else np.flatnonzero(~np.isnan(timeline.depth))
    anchors = np.union1d(observed_steps, [first_step])
    if not max_gap_steps:
        max_gap_steps = int(min(_MAX_GAP_TIME_STEPS[config.errors], max(config.max_gap / config.time_step, 1)))
    gaps = np.diff(anchors, append=timeline.monitored_step_count - 1 if is_persistent else anchors[-1])
    used_gaps = gaps.clip(max=max_gap_steps)
    cumulative_length = np.append(0, (count_solver_steps(used_gaps) if is_persistent else used_gaps).cumsum())
    breaks = np.append(np.flatnonzero(gaps > max_gap_steps), len(gaps) - 1)
    centre = compute_activity_centre(timeline, site, config.detection.range if config.detection else 0)
    segments = []
    start = 0
    while start < len(anchors):
        full_at = int(np.searchsorted(cumulative_length, cumulative_length[start] + length))
        break_at = int(breaks[np.searchsorted(breaks, start)])
        if full_at < break_at:
            next_start = full_at
            stop_step = anchors[full_at] + 1
        else:
            next_start = break_at + 1
            stop_step = anchors[break_at] + 1 + used_gaps[break_at]
        if algorithm.uses_detections and stop_step == anchors[-1] + 1 and not gaps[-1]:
            # A record that ends at its last detection would overstate the rate of detections.
            stop_step -= 1
        if stop_step - anchors[start] >= _MIN_SEGMENT_TIME_STEPS:
            step_count = cumulative_length[next_start] - cumulative_length[start]
            segments.append(
                FitSegment(animal.name, timeline.slice_steps(anchors[start], stop_step), step_count, centre)
            )
        start = next_start
    return segments


def select_segments(records: Iterable[list[FitSegment]], total_length: float) -> list[FitSegment]:
    """Select about `total_length` solver steps, spread evenly over the animals and through each one's record."""
    queues = [[record[index] for index in _order_evenly(len(record))] for record in records if record]
    queues = [queues[index] for index in _order_evenly(len(queues))]
    interleaved = [queue[turn] for turn in range(2 * _MAX_SEGMENT_COUNT) for queue in queues if turn < len(queue)]
    # Setting up a segment costs as much as many steps.
    costs = np.array([max(segment.solver_step_count, total_length / _MAX_SEGMENT_COUNT) for segment in interleaved])
    selected = interleaved[: int((np.cumsum(costs) - costs < total_length).sum())]
    return sorted(selected, key=lambda segment: (segment.animal, segment.timeline.clock.origin))


def assign_blocks(segment: FitSegment, block_steps: int = _BLOCK_TIME_STEPS) -> np.ndarray:
    """Return the index of each time step's block, of at most `block_steps`. Blocks go to the folds in turn."""
    return np.arange(len(segment)) // min(block_steps, -(-len(segment) // (2 * FOLD_COUNT)))


def build_fold_masks(segment: FitSegment, block_steps: int = _BLOCK_TIME_STEPS) -> list[np.ndarray]:
    """Return each fold's mask of held-out time steps. The segment's ends and first detection are never held out."""
    is_interior = np.ones(len(segment), bool)
    is_interior[[0, -1, *segment.timeline.detected_steps[:1]]] = False
    return [is_interior & (assign_blocks(segment, block_steps) % FOLD_COUNT == fold) for fold in range(FOLD_COUNT)]


def _order_evenly(count: int) -> np.ndarray:
    """Order indices by a low-discrepancy sequence, so that any prefix is spread evenly."""
    return np.argsort((np.arange(count) * _GOLDEN_RATIO_FRACTION) % 1, kind="stable")
