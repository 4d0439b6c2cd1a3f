"""Acoustic containers: the cells that are reachable from the previous anchor and from which the next is reachable.

Equation numbers are those of Lavender et al. (2023). Distances are measured through water, which replaces the removal
of the unusable area U from each container.
"""

from functools import cache
from typing import NamedTuple

import numpy as np

from finpath.algorithms.containers.anchors import find_anchor_steps
from finpath.algorithms.containers.cell_sets import EMPTY_SET, CellSetRegistry
from finpath.errors import NoPathError
from finpath.grid.limits import MAX_DISTANCE_INFLATION, MIN_STEP_LIMIT_CELLS
from finpath.model.observation_model import ObservationModel
from finpath.study.timeline import TrackSegment

UNCONSTRAINED = -1
"""The end of a leg that has no anchor."""


class Leg(NamedTuple):
    """The interval between two consecutive anchors. An anchor's step is a leg of length 0.

    Attributes:
        origin: ID of the cell set at the start, or `UNCONSTRAINED`.
        destination: ID of the cell set at the end, or `UNCONSTRAINED`.
        length: Number of steps from the start to the end.
        speed: Growth of the containers, in cells per step.
    """

    origin: int
    destination: int
    length: int
    speed: float


class LegContainers(NamedTuple):
    """The containers of every step of a leg.

    Attributes:
        cells: (cells,) flat indices of the cells that are in any container.
        first_offsets: int32 (cells,). The first step, counted from the leg's start, at which each cell is inside.
        last_offsets: int32 (cells,). The last such step, inclusive.
    """

    cells: np.ndarray
    first_offsets: np.ndarray
    last_offsets: np.ndarray


def compute_container_radius(step_count: int, speed: float) -> float:
    """Compute by how many cells a container grows in `step_count` steps at `speed` cells per step (equation 3).

    An animal slower than a cell per step may still reach the neighbouring cells.
    """
    return step_count * speed + max(MIN_STEP_LIMIT_CELLS - speed, 0.0)


def get_detection_container(observations: ObservationModel, pattern_index: int) -> np.ndarray:
    """Return the cells within range of every detecting receiver, for one pattern of detections (equation 1)."""
    return observations.get_likelihood(pattern_index).cells


def count_steps_to_reach(distances: np.ndarray, speed: float, slack: float = 0.0) -> np.ndarray:
    """Count the steps after which a growing container first includes cells at `distances` from its anchor.

    Counted from the previous detection this gives C_A (equation 7), and counted back from the next it gives C_B
    (equations 2 and 8). `distances` and `slack`, by which the container is widened, are in cells.
    """
    return np.maximum(np.ceil((distances - (compute_container_radius(0, speed) + slack + 1e-4)) / speed), 1)


def intersect_containers(steps_from_origin: np.ndarray, steps_to_destination: np.ndarray, length: int) -> LegContainers:
    """Compute C_A ∩ C_B at every step of a leg of `length` steps (equations 4 and 9).

    The two arrays are each cell's `count_steps_to_reach` from either end. The result's cells index them.
    """
    is_inside = steps_from_origin + steps_to_destination <= length
    return LegContainers(
        cells=np.flatnonzero(is_inside),
        first_offsets=steps_from_origin[is_inside].astype(np.int32),
        last_offsets=length - steps_to_destination[is_inside].astype(np.int32),
    )


class Containers:
    """The division of an animal's timeline into legs. Step t is `offsets[t]` steps into `legs[leg_indices[t]]`.

    Attributes:
        legs: The distinct legs.
        leg_indices: (steps,) index into `legs`, or −1 for steps that are not mapped.
        offsets: (steps,) number of steps since the start of the leg.
        widened_steps: Anchors that are reachable only at the PF solvers' speed of `MIN_STEP_LIMIT_CELLS` per step.
    """

    def __init__(self, observations: ObservationModel, segments: list[TrackSegment], mobility: float | None) -> None:
        """Find the legs of `segments`, and raise `NoPathError` if an anchor is unreachable."""
        self._observations = observations
        self._grid = observations.grid
        self._mobility = mobility
        self._sets = CellSetRegistry(self._grid)
        self._select_reachable = cache(self._sets.select_reachable)
        self._get_detection_set = cache(
            lambda pattern_index: self._sets.register_cells(get_detection_container(observations, pattern_index))
        )
        self._indices_by_leg: dict[Leg, int] = {}
        self.leg_indices = np.full(len(observations.timeline), -1)
        self.offsets = np.zeros(len(observations.timeline), np.int64)
        self.widened_steps: list[int] = []
        anchors = find_anchor_steps(observations)
        for segment in segments:
            start, stop = np.searchsorted(anchors, [segment.first, segment.stop])
            self._divide_segment(segment, anchors[start:stop].tolist())
        self.legs = list(self._indices_by_leg)

    def compute_leg_containers(self, leg: Leg) -> LegContainers:
        """Compute the containers of `leg`, widened if necessary so that none is empty."""
        if leg.origin == leg.destination and (leg.origin == UNCONSTRAINED or not leg.length):
            cells = np.flatnonzero(self._grid.water) if leg.origin == UNCONSTRAINED else self._sets.cells[leg.origin]
            return LegContainers(cells, np.zeros(len(cells), np.int32), np.full(len(cells), leg.length, np.int32))
        # On a transit at nearly the maximum speed, the only possible position at some step may be between cell centres.
        slack = 0.0
        containers = self._intersect_leg_ends(leg, slack)
        while _has_empty_container(containers, leg.length):
            slack += 0.5
            containers = self._intersect_leg_ends(leg, slack)
        return containers

    def _intersect_leg_ends(self, leg: Leg, slack: float) -> LegContainers:
        """Intersect the containers that grow from the two ends of `leg`, each widened by `slack` cells."""
        max_radius = compute_container_radius(leg.length - 1, leg.speed) + slack
        boxes = [
            self._sets.compute_bounding_box(set_id, max_radius)
            for set_id in (leg.origin, leg.destination)
            if set_id != UNCONSTRAINED
        ]
        top = max(box.top for box in boxes)
        left = max(box.left for box in boxes)
        height = max(min(box.bottom for box in boxes) - top, 0)
        width = max(min(box.right for box in boxes) - left, 0)

        def count_steps_from(set_id: int) -> np.ndarray:
            if set_id == UNCONSTRAINED:
                return np.ones((height, width), np.float32)
            window = self._sets.get_distances(set_id, max_radius)
            distances = window.distances[top - window.top :, left - window.left :][:height, :width]
            return count_steps_to_reach(distances, leg.speed, slack)

        steps_from_origin = count_steps_from(leg.origin)
        steps_to_destination = steps_from_origin if leg.destination == leg.origin else count_steps_from(leg.destination)
        containers = intersect_containers(steps_from_origin, steps_to_destination, leg.length)
        rows, cols = np.unravel_index(containers.cells, steps_from_origin.shape)
        return containers._replace(cells=(rows + top) * self._grid.shape[1] + cols + left)

    def _divide_segment(self, segment: TrackSegment, anchors: list[int]) -> None:
        """Assign a leg and an offset to each mapped step of `segment`."""
        if not anchors:
            self._assign_leg(Leg(UNCONSTRAINED, UNCONSTRAINED, 0, 0.0), segment.first, segment.stop)
            return
        assert self._mobility is not None
        speed = self._mobility / self._grid.cell_size * MAX_DISTANCE_INFLATION
        set_ids, speeds = self._propagate_forward(anchors, speed)
        # The backward pass keeps the cells of each anchor from which the next anchor is reachable.
        for index in reversed(range(len(anchors) - 1)):
            radius = compute_container_radius(anchors[index + 1] - anchors[index], speeds[index + 1])
            set_ids[index] = self._select_reachable(set_ids[index + 1], radius + 1e-3, set_ids[index])
        origin = UNCONSTRAINED
        previous_step = segment.first - 1
        leg_ends = zip([*anchors, segment.stop], [*set_ids, UNCONSTRAINED], [*speeds, speed], strict=True)
        for step, destination, leg_speed in leg_ends:
            length = step - previous_step
            if length > 1:
                self._assign_leg(Leg(origin, destination, length, leg_speed), previous_step + 1, step)
                self.offsets[previous_step + 1 : step] = np.arange(1, length)
            if destination != UNCONSTRAINED:
                self._assign_leg(Leg(destination, destination, 0, 0.0), step, step + 1)
            origin = destination
            previous_step = step

    def _assign_leg(self, leg: Leg, start: int, stop: int) -> None:
        self.leg_indices[start:stop] = self._indices_by_leg.setdefault(leg, len(self._indices_by_leg))

    def _propagate_forward(self, anchors: list[int], speed: float) -> tuple[list[int], list[float]]:
        """Return the ID of each anchor's cells that all earlier anchors allow, and the speed of the leg into it."""
        detection_ids = [self._get_detection_set(key) for key in self._observations.pattern_indices[anchors].tolist()]
        set_ids = detection_ids.copy()
        speeds = [speed] * len(anchors)
        solver_speed = max(speed, MIN_STEP_LIMIT_CELLS * MAX_DISTANCE_INFLATION)

        def update_anchor(index: int) -> None:
            if index and detection_ids[index] != EMPTY_SET:
                radius = compute_container_radius(anchors[index] - anchors[index - 1], speeds[index])
                set_ids[index] = self._select_reachable(set_ids[index - 1], radius, detection_ids[index])

        for index, step in enumerate(anchors):
            update_anchor(index)
            widened_count = 0
            while set_ids[index] == EMPTY_SET:
                if solver_speed == speed or widened_count >= index:
                    raise NoPathError(self._describe_unreachable_anchor(anchors[index - 1] if index else None, step))
                # The PF solvers may still find a path, so as few preceding legs as possible are given their speed.
                widened_count = min(max(2 * widened_count, 1), index)
                for widened_index in range(index - widened_count + 1, index + 1):
                    speeds[widened_index] = solver_speed
                    update_anchor(widened_index)
            if widened_count:
                self.widened_steps.append(step)
        return set_ids, speeds

    def _describe_unreachable_anchor(self, previous_step: int | None, step: int) -> str:
        observations = self._observations
        description = observations.describe_step(step)
        if previous_step is None or self._get_detection_set(int(observations.pattern_indices[step])) == EMPTY_SET:
            return f"No water on the grid fits {description}. Check the receiver's position, and detection.range."
        return (
            f"No path through water reaches {description} in time, after {observations.describe_step(previous_step)}. "
            f"If both are real, raise movement.mobility (now {self._mobility:g} m a step) or detection.range, "
            "or check that the grid joins the two positions by water."
        )


def _has_empty_container(containers: LegContainers, length: int) -> bool:
    """Test whether any step strictly between the ends of a leg of `length` steps has no cell."""
    entry_counts = np.bincount(containers.first_offsets, minlength=length + 1)
    exit_counts = np.bincount(containers.last_offsets + 1, minlength=length + 1)
    return not np.cumsum(entry_counts - exit_counts)[1:length].all()
