"""One animal's observations over a range of time steps, arranged by solver step."""

from collections.abc import Callable, Mapping
from typing import NamedTuple

import numpy as np

from finpath.algorithms.hmm.likelihood_kernels import DEPTH_FIELD_COUNT, DetectionTable, Observations
from finpath.algorithms.hmm.observation_tables import tabulate_readings
from finpath.algorithms.hmm.recursion_kernels import Block
from finpath.algorithms.hmm.schedule import COARSEST, Schedule, build_schedule, limit_by_gap, limit_by_speed
from finpath.algorithms.hmm.simd import LANES, LOG_ZERO, allocate_aligned
from finpath.algorithms.hmm.state_space import StateSpace
from finpath.algorithms.hmm.transition_kernels import LookAhead, TransitionModel
from finpath.algorithms.hmm.transition_tables import compute_max_variances
from finpath.config.algorithm import Algorithm
from finpath.model.detection import compute_logit_offsets
from finpath.model.ensemble import Ensemble
from finpath.model.observation_model import build_position_likelihoods
from finpath.model.sparse_likelihood import SparseLogLikelihood
from finpath.study.timeline import Timeline


class ModelArrays(NamedTuple):
    """An ensemble of LANES members, tabulated over a state space."""

    ensemble: Ensemble
    detection_table: DetectionTable
    transition_model: TransitionModel
    bathymetry: np.ndarray


class ExtraLikelihoods(NamedTuple):
    """Likelihood maps besides those of the timeline's release and fixes."""

    by_step: Mapping[int, Callable[[], SparseLogLikelihood]] = {}
    is_complete: bool = False
    """Whether each already includes the detections and the known position of its step."""


NO_EXTRA_LIKELIHOODS = ExtraLikelihoods()


class Circles(NamedTuple):
    """Circles, in cells, around detecting receivers and known positions. They are sorted by time step."""

    time_step: np.ndarray
    row: np.ndarray
    col: np.ndarray
    radius: np.ndarray

    def select_first_by_step(self) -> Circles:
        """Return one circle for each time step that has any."""
        is_first = np.diff(self.time_step, prepend=-1) > 0
        return Circles._make(values[is_first] for values in self)


class ObservationSequence:
    """The observations that one solve conditions on.

    Attributes:
        schedule: The solver steps.
        detection_steps: The time step of each detection that is used.
        detection_deployments: Its deployment.
        circles: Where those detections and the known positions put the animal.
        deployment_starts: The first time step at which each deployment is used.
        deployment_stops: The first at which it is not.
    """

    def __init__(
        self,
        space: StateSpace,
        animal: str,
        timeline: Timeline,
        algorithm: Algorithm,
        steps: range | None = None,
        *,
        extra: ExtraLikelihoods = NO_EXTRA_LIKELIHOODS,
        held_out_steps: np.ndarray | None = None,
        held_out_deployments: np.ndarray | None = None,
        max_resolution: np.ndarray | int = COARSEST,
        likelihood_weight: float = 1,
    ) -> None:
        """Select the observations and plan the solver steps. Holding data out does not change the schedule.

        Args:
            space: The state space.
            animal: The animal's name.
            timeline: Its record.
            algorithm: Which of detections and depths to use.
            steps: The time steps to solve. By default, all.
            extra: More likelihood maps.
            held_out_steps: A mask of time steps at which all receivers count as switched off.
            held_out_deployments: A mask of deployments that count as switched off throughout.
            max_resolution: The index of the coarsest resolution, for all time steps or for each.
            likelihood_weight: The exponent on the detection likelihood.
        """
        self.space = space
        self.animal = animal
        self.timeline = timeline
        self.algorithm = algorithm
        self.steps = steps = steps or range(len(timeline))
        self._extra = extra
        position_likelihoods = build_position_likelihoods(timeline, space.site.grid)
        self._positions = {step: likelihood for step, likelihood in position_likelihoods.items() if step in steps}
        in_steps = (timeline.detected_steps >= steps.start) & (timeline.detected_steps < steps.stop)
        detected_steps = timeline.detected_steps[in_steps & algorithm.uses_detections]
        detecting = timeline.detecting_deployments[in_steps & algorithm.uses_detections]

        is_monitored = np.full(len(timeline), algorithm.uses_detections)
        is_monitored[timeline.monitored_step_count :] = False
        # A detection in the same step as a known position may come after the animal swam off.
        is_monitored[[*self._positions, *(extra.by_step if extra.is_complete else ())]] = False
        deployment_count = len(space.receiver_positions)
        is_used = np.ones(deployment_count, bool) if held_out_deployments is None else ~held_out_deployments
        if space.has_member_lanes:
            is_used &= np.bincount(space.receiver_geometry.pairs.deployment, minlength=deployment_count) > 0
        windows = -((timeline.clock.origin - space.deployment_times) // timeline.clock.step) * is_used[:, None]
        self.deployment_starts, self.deployment_stops = windows.T.copy()
        # Held-out steps stay in the receivers' history, or the detections after them would seem to end a gap.
        in_history = is_monitored[detected_steps] & is_used[detecting]
        self._history_steps = detected_steps[in_history]
        self._history_deployments = detecting[in_history]
        self._is_monitored = is_monitored if held_out_steps is None else is_monitored & ~held_out_steps
        self.detection_steps = self._history_steps[self._is_monitored[self._history_steps]]
        self.detection_deployments = self._history_deployments[self._is_monitored[self._history_steps]]
        self.circles = self._build_circles(self.detection_steps, self.detection_deployments)

        self.schedule = self._plan_schedule(detected_steps, detecting, max_resolution)
        cumulative = np.append(0, np.cumsum(self._is_monitored)) * likelihood_weight
        stops = self.schedule.time_step + 1
        self._acoustic_weights = (cumulative[stops] - cumulative[stops - self.schedule.time_step_count]).astype(
            np.float32
        )

    def __len__(self) -> int:
        return len(self.schedule.time_step)

    def _plan_schedule(
        self, detected_steps: np.ndarray, detecting: np.ndarray, max_resolution: np.ndarray | int
    ) -> Schedule:
        timeline = self.timeline
        steps = np.arange(self.steps.start, self.steps.stop)
        map_steps = [step for step in (*self._positions, *self._extra.by_step) if step in self.steps]
        anchor_steps = np.union1d(detected_steps, map_steps).astype(int)
        depth_steps = np.flatnonzero(~np.isnan(timeline.depth) & self.algorithm.uses_depths)
        has_depth_record = (steps >= depth_steps.min(initial=self.steps.stop)) & (steps <= depth_steps.max(initial=-1))
        circles = self._build_circles(detected_steps, detecting).select_first_by_step()
        separations = np.hypot(np.diff(circles.row), np.diff(circles.col)) - circles.radius[1:] - circles.radius[:-1]
        speeds = np.concatenate([[0], separations / np.diff(circles.time_step), [0]])
        limits = [
            limit_by_gap(steps, anchor_steps, has_depth_record),
            limit_by_speed(self.space, speeds)[np.searchsorted(circles.time_step, steps)],
            np.broadcast_to(max_resolution, len(timeline))[steps],
        ]
        return build_schedule(
            self.space,
            self.steps.start,
            np.minimum.reduce(limits),
            np.isin(steps, anchor_steps),
            timeline.classify_resting(self.space.movement.resting_below)[steps],
            int(max(anchor_steps.max(initial=self.steps.start), depth_steps.max(initial=-1))),
        )

    def compute_look_ahead(self, ensemble: Ensemble) -> tuple[LookAhead, LookAhead]:
        """Compute the forward and backward look-ahead of each step, assuming a straight line at the fastest pace."""
        circles = self.circles.select_first_by_step()
        if not len(circles.time_step):
            uninformative = LookAhead(*np.zeros((4, len(self)), np.float32))
            return uninformative, uninformative
        # The three zeros are indexed by the negative transitions, which involve no movement.
        variances = np.append(compute_max_variances(self.space, ensemble), np.zeros(3))
        cumulative_variance = np.cumsum(variances[self.schedule.transition])
        circle_indices = self.find_solver_steps(circles.time_step)
        node_sizes = self.space.get_node_sizes(self.schedule.level)

        def look_towards(targets: np.ndarray) -> LookAhead:
            has_target = (targets >= 0) & (targets < len(circle_indices))
            targets = targets.clip(0, len(circle_indices) - 1)
            variance = np.abs(cumulative_variance[circle_indices[targets]] - cumulative_variance) + node_sizes**2
            fields = circles.row[targets], circles.col[targets], circles.radius[targets] + node_sizes
            return LookAhead(*np.array([*fields, has_target / (2 * np.log(2) * variance)], np.float32))

        indices = np.arange(len(self))
        return (
            look_towards(np.searchsorted(circle_indices, indices)),
            look_towards(np.searchsorted(circle_indices, indices, "right") - 1),
        )

    def tabulate_depths(self, ensemble: Ensemble) -> np.ndarray | None:
        """Return `Observations.depths` for every solver step, or None if the algorithm uses no depths."""
        if not self.algorithm.uses_depths:
            return None
        schedule = self.schedule
        return tabulate_readings(
            self.space, ensemble, self.animal, self.timeline, schedule.time_step, schedule.time_step_count
        )

    def build_block(
        self, indices: slice, arrays: ModelArrays, look_aheads: tuple[LookAhead, LookAhead], depths: np.ndarray | None
    ) -> Block:
        """Gather what the kernels need for the solver steps at `indices`. The last two arguments cover all steps."""
        pyramid = self.space.pyramid
        time_steps, time_step_counts, levels, transitions = (values[indices] for values in self.schedule)
        is_observed = (time_step_counts > 0) & self._is_monitored[time_steps]
        odds_divisors = np.exp(-compute_logit_offsets(arrays.ensemble, self.timeline.clock.to_times(time_steps)))
        mapped_indices = [
            index
            for index, step in enumerate(time_steps.tolist())
            if (step in self._positions or step in self._extra.by_step) and time_step_counts[index]
        ]
        map_index = np.full(len(time_steps), -1)
        map_index[mapped_indices] = np.arange(len(mapped_indices))
        log2_maps = np.empty((len(mapped_indices), pyramid.node_count))
        for log2_map, index in zip(log2_maps, mapped_indices, strict=True):
            log2_map[:] = self._compute_log2_map(time_steps[index], levels[index])
        observations = Observations(
            time_step=time_steps,
            acoustic_weight=self._acoustic_weights[indices],
            deployment_start=self.deployment_starts,
            deployment_stop=self.deployment_stops,
            detection_step=self._history_steps,
            detection_deployment=self._history_deployments,
            history_start=np.searchsorted(
                self._history_steps, time_steps - len(arrays.detection_table.history_weights)
            ),
            detection_start=np.searchsorted(self._history_steps, time_steps),
            detection_stop=np.searchsorted(self._history_steps, time_steps + is_observed),
            odds_divisor=allocate_aligned((len(time_steps), LANES), odds_divisors),
            depths=allocate_aligned(
                (len(time_steps), DEPTH_FIELD_COUNT, LANES), None if depths is None else depths[indices]
            ),
            bathymetry=arrays.bathymetry,
            map_index=map_index,
            log2_maps=pyramid.pad_node_values(log2_maps, LOG_ZERO),
        )
        forward, backward = (LookAhead._make(values[indices] for values in look_ahead) for look_ahead in look_aheads)
        return Block(transitions, forward, backward, arrays.detection_table, observations)

    def find_solver_steps(self, time_steps: np.ndarray) -> np.ndarray:
        """Return the index of the solver step that evaluates each of `time_steps`."""
        evaluating = np.flatnonzero(self.schedule.time_step_count)
        return evaluating[np.searchsorted(self.schedule.time_step[evaluating], time_steps)]

    def limit_block_length(self, max_length: int, max_map_values: int) -> int:
        """Return a block length of at most `max_length` whose likelihood maps hold about `max_map_values` at most."""
        max_map_count = max_map_values // self.space.pyramid.node_count
        if len(self._positions) + len(self._extra.by_step) <= max_map_count:
            return max_length
        return min(max(max_map_count, 8), max_length)

    def find_possible_tiles(self, index: int, table: DetectionTable) -> np.ndarray:
        """Return tiles that hold every possible position at the first (0) or the last (−1) solver step."""
        pyramid = self.space.pyramid
        level = self.schedule.level[index]
        detecting = self.detection_deployments[self.detection_steps == self.schedule.time_step[index]]
        if not len(detecting):
            return pyramid.find_water_tiles(level, include_off_grid=index != 0)
        entries = np.flatnonzero(np.isin(table.deployment, detecting))
        tiles = np.unique(np.searchsorted(table.tile_starts, entries, side="right") - 1).astype(np.int32)
        return tiles[(tiles >= pyramid.level_starts[level]) & (tiles < pyramid.level_starts[level + 1])]

    def build_receiver_masks(self, time_steps: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Return which deployments were operating and which detected, with shape (sorted `time_steps`, deployments)."""
        is_detected = np.zeros((len(time_steps), len(self.deployment_starts)), bool)
        is_selected = np.isin(self.detection_steps, time_steps)
        rows = np.searchsorted(time_steps, self.detection_steps[is_selected])
        is_detected[rows, self.detection_deployments[is_selected]] = True
        is_deployed = (self.deployment_starts <= time_steps[:, None]) & (time_steps[:, None] < self.deployment_stops)
        return is_detected | is_deployed, is_detected

    def _build_circles(self, detected_steps: np.ndarray, detecting: np.ndarray) -> Circles:
        grid = self.space.site.grid
        position_circles = []
        for step, likelihood in self._positions.items():
            rows, cols = np.divmod(likelihood.cells, grid.shape[1])
            radius = np.hypot(rows - rows.mean(), cols - cols.mean()).max()
            position_circles.append([step, rows.mean(), cols.mean(), radius])
        receiver_rows, receiver_cols = grid.to_row_col(*self.space.receiver_positions[detecting].T)
        radii = np.full(len(detecting), self.space.detection_range_m / grid.cell_size)
        fields = np.hstack(
            [np.reshape(position_circles, (-1, 4)).T, [detected_steps, receiver_rows, receiver_cols, radii]]
        )
        circles = Circles(*fields)
        order = np.argsort(circles.time_step, kind="stable")
        return Circles._make(values[order] for values in circles)

    def _compute_log2_map(self, step: int, level: int) -> np.ndarray:
        """Average the likelihood map of time `step` over the nodes of `level`. Other nodes get LOG_ZERO."""
        pyramid = self.space.pyramid
        likelihood = self._positions.get(step)
        if get_extra := self._extra.by_step.get(step):
            likelihood = get_extra().multiply(likelihood) if likelihood and not self._extra.is_complete else get_extra()
        assert likelihood is not None
        log_values = np.full(pyramid.grid.water.size, likelihood.default_log_value)
        log_values[likelihood.cells] = likelihood.log_values
        peak = max(log_values.max(), -1e30)
        with np.errstate(divide="ignore"):
            log2_means = np.log2(pyramid.average_by_node(np.exp(log_values - peak), level)) + peak / np.log(2)
        log2_map = np.full(pyramid.node_count, LOG_ZERO, float)
        log2_map[pyramid.level_starts[level] : pyramid.level_starts[level + 1]] = np.maximum(log2_means, LOG_ZERO)
        return log2_map
