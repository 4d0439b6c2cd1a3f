"""An animal's records on regular time steps, and the segments of them that each algorithm maps."""

from dataclasses import dataclass, field
from datetime import timedelta
from typing import NamedTuple

import numpy as np

from finpath.config.algorithm import Algorithm
from finpath.errors import NotApplicableError
from finpath.qc.clock import Clock
from finpath.study.animal import Animal


class TrackSegment(NamedTuple):
    """A run of time steps that is solved as one track.

    Attributes:
        start: The first step that is solved. It precedes `first` only where a release leads into a depth record.
        first: The first step that is mapped.
        stop: One past the last step.
    """

    start: int
    first: int
    stop: int


@dataclass(frozen=True, eq=False)
class Timeline:
    """One animal's records on regular time steps. Step 0 is its earliest record, or the start of monitoring.

    Attributes:
        clock: The time of each step.
        depth: (steps,) the reading nearest each step in metres, or NaN where there is none.
        detected_steps: (pairs,) the step of each distinct (step, deployment) pair with a detection, sorted.
        detecting_deployments: (pairs,) the deployment of each such pair.
        user_states: (steps,) int8 state that the user gave for the move out of each step: 1 resting, 0 active,
            −1 not given.
        release_step: The step of the release, if it has a position.
        release_xy: The release position in metres, if it has one.
        fixes: (fixes, 4) step, x, y and error in metres.
        unmonitored_step_count: The number of final steps that only lead to a fix, such as a recapture after the
            battery's end.
    """

    clock: Clock
    depth: np.ndarray
    detected_steps: np.ndarray
    detecting_deployments: np.ndarray
    user_states: np.ndarray
    release_step: int | None
    release_xy: tuple[float, float] | None
    fixes: np.ndarray = field(default_factory=lambda: np.empty((0, 4)))
    unmonitored_step_count: int = 0

    def __len__(self) -> int:
        return len(self.depth)

    @property
    def monitored_step_count(self) -> int:
        """The number of steps before the unmonitored ones."""
        return len(self) - self.unmonitored_step_count

    @property
    def fix_steps(self) -> np.ndarray:
        """The (fixes,) integer step of each fix."""
        return self.fixes[:, 0].astype(np.int64)

    def slice_steps(self, start: int, stop: int) -> Timeline:
        """Return a copy with only the steps from `start` to `stop` − 1, renumbered from 0."""
        pairs = slice(*np.searchsorted(self.detected_steps, [start, stop]))
        release_step = None
        if self.release_step is not None and start <= self.release_step < stop:
            release_step = self.release_step - start
        shifted_fixes = self.fixes - (start, 0, 0, 0)
        return Timeline(
            clock=Clock(self.clock.to_time(start), self.clock.step),
            depth=self.depth[start:stop].copy(),
            detected_steps=self.detected_steps[pairs] - start,
            detecting_deployments=self.detecting_deployments[pairs].copy(),
            user_states=self.user_states[start:stop].copy(),
            release_step=release_step,
            release_xy=None if release_step is None else self.release_xy,
            fixes=shifted_fixes[(self.fix_steps >= start) & (self.fix_steps < stop)],
            unmonitored_step_count=max(stop - self.monitored_step_count, 0),
        )

    def classify_resting(self, max_depth_change: float) -> np.ndarray:
        """Classify the move out of each step as resting or active.

        Args:
            max_depth_change: The largest change of depth in one resting step, in metres.

        Returns:
            (steps,) mask of the resting moves. `user_states` take precedence. A move without both depths is active.
        """
        is_level = np.abs(np.diff(self.depth, append=np.nan)) <= max_depth_change + 1e-9
        return np.where(self.user_states < 0, is_level, self.user_states == 1)

    def find_segments(self, algorithm: str, max_gap: timedelta) -> list[TrackSegment]:
        """Find the steps that an algorithm maps.

        Args:
            algorithm: The algorithm's name, which determines the observations that it uses.
            max_gap: The longest interval between those observations within one segment.

        Returns:
            At least one segment, in time order.

        Raises:
            NotApplicableError: If the animal lacks observations that the algorithm needs.
        """
        algorithm = Algorithm(algorithm)
        depth_steps = np.flatnonzero(~np.isnan(self.depth))
        if algorithm.uses_detections and not len(self.detected_steps):
            raise NotApplicableError("no detections")
        if algorithm.uses_depths and not len(depth_steps):
            raise NotApplicableError("no depths")
        observed_steps = depth_steps
        if algorithm.uses_detections:
            release_steps = [] if self.release_step is None else [self.release_step]
            observed_steps = np.union1d(self.detected_steps, np.array(release_steps, np.int64))
            if algorithm.uses_depths and not np.any(
                (depth_steps >= observed_steps[0]) & (depth_steps <= observed_steps[-1])
            ):
                raise NotApplicableError("no depths between the first and last detection")
        if algorithm.is_pf:
            observed_steps = np.union1d(observed_steps, self.fix_steps[self.fix_steps < self.monitored_step_count])
        max_gap_steps = max(np.timedelta64(max_gap) / self.clock.step, 1)
        runs = np.split(observed_steps, np.flatnonzero(np.diff(observed_steps) > max_gap_steps) + 1)
        segments = [TrackSegment(start=int(run[0]), first=int(run[0]), stop=int(run[-1]) + 1) for run in runs]
        if (
            algorithm is Algorithm.DCPF
            and self.release_step is not None
            and 0 < segments[0].first - self.release_step <= max_gap_steps
        ):
            segments[0] = segments[0]._replace(start=self.release_step)
        return segments


def get_mapped_steps(segments: list[TrackSegment]) -> np.ndarray:
    """Return the concatenated indices of the mapped steps of `segments`."""
    return np.concatenate([np.arange(segment.first, segment.stop) for segment in segments])


def build_timeline(animal: Animal, time_step: timedelta, *, monitored: bool = False) -> Timeline:
    """Discretise an animal's records onto regular time steps.

    The steps are aligned with the first depth if there is one, else with the first detection or the release.

    Args:
        animal: The animal's cleaned records.
        time_step: The length of a step.
        monitored: Extend the steps from the span of the records to the full monitoring period.

    Returns:
        The animal's timeline.

    Raises:
        NotApplicableError: If the animal has no detections, depths or release position.
    """
    depth_times = animal.depths["time"].to_numpy()
    detection_times = animal.detections["time"].to_numpy()
    fix_times = animal.fixes["time"].to_numpy()
    release_times = np.array([] if animal.release_xy is None else [animal.release_time], "datetime64[ns]")
    # The first element determines the alignment of the steps.
    record_bounds = np.concatenate(
        [depth_times[:1], detection_times[:1], release_times, depth_times[-1:], detection_times[-1:]]
    )
    if not len(record_bounds):
        raise NotApplicableError("no detections or depths")
    monitoring_bounds = []
    if monitored:
        monitoring_bounds = [time for time in (animal.monitored_from, animal.monitored_until) if time is not None]
    covered_times = np.concatenate([record_bounds, fix_times, np.array(monitoring_bounds, "datetime64[ns]")])
    aligned_clock = Clock(covered_times[0], np.timedelta64(time_step, "ns"))
    clock = Clock(aligned_clock.to_time(aligned_clock.to_steps(covered_times).min()), aligned_clock.step)
    step_count = int(clock.to_steps(covered_times).max()) + 1

    depth = np.full(step_count, np.nan)
    reading_steps = clock.to_steps(depth_times)
    nearest_first = np.argsort(np.abs(depth_times - clock.to_times(reading_steps)), kind="stable")
    depth_steps, first_indices = np.unique(reading_steps[nearest_first], return_index=True)
    depth[depth_steps] = animal.depths["depth"].to_numpy()[nearest_first[first_indices]]

    deployments = animal.detections["deployment"].to_numpy(np.int64)
    stride = deployments.max(initial=0) + 1
    packed_pairs = np.unique(clock.to_steps(detection_times) * stride + deployments)
    detected_steps, detecting_deployments = np.divmod(packed_pairs, stride)

    # Each step takes the latest state at or before it, or −1 before the first.
    state_steps = clock.to_steps(animal.states["time"].to_numpy())
    state_values = np.concatenate([[-1], animal.states["resting"].to_numpy(np.int8)]).astype(np.int8)
    user_states = state_values[np.searchsorted(state_steps, np.arange(step_count), side="right")]

    unmonitored_step_count = 0
    if animal.monitored_until is not None:
        last_monitored_step = int(clock.to_steps(max(animal.monitored_until, record_bounds.max())))
        unmonitored_step_count = max(step_count - 1 - last_monitored_step, 0)
    return Timeline(
        clock=clock,
        depth=depth,
        detected_steps=detected_steps,
        detecting_deployments=detecting_deployments,
        user_states=user_states,
        release_step=int(clock.to_steps(release_times)[0]) if len(release_times) else None,
        release_xy=animal.release_xy,
        fixes=np.column_stack([clock.to_steps(fix_times), animal.fixes[["x", "y", "error"]].to_numpy(float)]),
        unmonitored_step_count=unmonitored_step_count,
    )
