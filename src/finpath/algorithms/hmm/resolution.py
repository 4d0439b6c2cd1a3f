"""The resolution at which the model is solved: the size of nodes, and how many time steps are solved as one.

These are numerical settings, and no part of the model. Refining them converges.
"""

import math
from collections.abc import Iterable
from typing import NamedTuple

import numpy as np

from finpath.config.algorithm import Algorithm
from finpath.grid.grid import Grid
from finpath.study.timeline import Timeline


class Resolution(NamedTuple):
    """A choice of mesh and of step. Resolutions are ordered from fine to coarse."""

    doubling_count: int
    """How often the side of a node is doubled."""
    time_step_count: int
    """The number of time steps that are solved as one."""


RESOLUTION_BY_GAP = {
    0: Resolution(0, 1),
    5: Resolution(1, 3),
    64: Resolution(2, 8),
    600: Resolution(3, 24),
    5000: Resolution(4, 72),
}
"""The resolution that serves beyond so many time steps from the nearest detection or known position."""
RESOLUTION_BY_GAP_WITH_DEPTH = {
    0: Resolution(0, 1),
    16: Resolution(0, 3),
    600: Resolution(1, 8),
    5000: Resolution(2, 24),
}
"""The same within a depth record, which narrows the posterior."""
NODE_SIZE_IN_MOBILITY = 0.85
MIN_NODES_PER_RANGE = 4
MAX_NODES_PER_RANGE = 16
MAX_NODES_PER_MOVE = 2.9
_MAX_NODE_COUNT = 500_000
_MAX_NODE_COUNT_WITHOUT_DETECTIONS = 15_000


class NodeSizes(NamedTuple):
    """The sides of the finest nodes, in cells."""

    detection: int
    """Of the nodes on which detections are evaluated."""
    movement: int
    """Of the nodes between which the animal moves. It is a multiple of `detection`."""


def choose_node_sizes(
    grid: Grid, detection_range_m: float, mobility_m: float, mean_receiver_count: float, max_step_factor: float
) -> NodeSizes:
    """Choose the finest nodes.

    Args:
        grid: The grid.
        detection_range_m: `detection.range`, or 0 if detections are not used.
        mobility_m: The longest step.
        mean_receiver_count: The mean number of receivers that detect together. More resolve smaller nodes.
        max_step_factor: The longest move as a multiple of `mobility_m`.
    """
    cell_size = grid.cell_size
    size_m = mobility_m / MAX_NODES_PER_MOVE
    max_node_count = _MAX_NODE_COUNT_WITHOUT_DETECTIONS
    if detection_range_m:
        size_m = min(NODE_SIZE_IN_MOBILITY * mobility_m, detection_range_m / MIN_NODES_PER_RANGE)
        size_m = max(size_m / math.sqrt(mean_receiver_count), detection_range_m / MAX_NODES_PER_RANGE)
        max_node_count = _MAX_NODE_COUNT
    finest = max(round(size_m / cell_size), math.ceil(math.sqrt(grid.water.sum() / max_node_count)))
    movement = max(round(mobility_m / MAX_NODES_PER_MOVE / cell_size), finest)
    # Nodes widen to hold moves beyond `mobility` only while they stay small relative to the range.
    widened = round(max_step_factor * mobility_m / MAX_NODES_PER_MOVE / cell_size)
    movement = max(movement, min(widened, int(detection_range_m / (2 * MIN_NODES_PER_RANGE) / cell_size)))
    if not detection_range_m or movement * cell_size <= detection_range_m / 3:
        return NodeSizes(movement, movement)
    return NodeSizes(finest, finest * round(movement / finest))


def compute_mean_receiver_count(timelines: Iterable[Timeline]) -> float:
    """Compute the mean number of detecting receivers, over the steps of `timelines` that have any."""
    detected_steps = [timeline.detected_steps for timeline in timelines]
    return max(sum(map(len, detected_steps)), 1) / max(sum(len(np.unique(steps)) for steps in detected_steps), 1)


def count_doublings(timelines: Iterable[Timeline], algorithm: Algorithm) -> int:
    """Count the doublings of node size that the longest detection gap in any of `timelines` can use."""
    max_gap = 0
    for timeline in timelines:
        steps = timeline.detected_steps
        if not (algorithm.uses_detections and len(steps)):
            steps = np.zeros(1, int)
        max_gap = max(max_gap, steps[0], np.diff(steps).max(initial=0) // 2, len(timeline) - steps[-1])
    return max(resolution.doubling_count for gap, resolution in RESOLUTION_BY_GAP.items() if gap <= max_gap)


def count_solver_steps(gap_lengths: np.ndarray) -> np.ndarray:
    """Estimate the number of solver steps in detection gaps of so many time steps."""
    gaps = np.array(list(RESOLUTION_BY_GAP))
    time_step_counts = [resolution.time_step_count for resolution in RESOLUTION_BY_GAP.values()]
    by_resolution = np.clip(gap_lengths[:, None] - 2 * gaps, 0, 2 * np.diff(gaps, append=10**9))
    return (by_resolution / time_step_counts).sum(axis=1)
