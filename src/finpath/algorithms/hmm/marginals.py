"""Summaries of the marginal posteriors: the track, its radius, and the use of space by day."""

from dataclasses import replace
from itertools import chain
from typing import NamedTuple

import numpy as np
from numba import njit
from scipy import sparse

from finpath.algorithms.hmm.forward_backward import ForwardBackward, SmoothedBlock
from finpath.algorithms.hmm.likelihood_kernels import compute_outlier_probabilities
from finpath.algorithms.hmm.observations import ObservationSequence
from finpath.algorithms.position import compute_centre_and_radius
from finpath.algorithms.posterior import Posterior, Use

_LOST_WEIGHT = 1e-4
"""The track is that of a live animal. This weight on the lost state keeps it defined when loss is certain."""


class TrackPoints(NamedTuple):
    """The centre of each step's posterior and the radius that holds 95% of it, in cells."""

    row: np.ndarray
    col: np.ndarray
    radius: np.ndarray


class MarginalAccumulator:
    """Collects the smoothed blocks of one sequence, over one or more passes of LANES members.

    Attributes:
        point_counts: The number of output positions of each solver step: one per mapped time step, or one if absent.
    """

    def __init__(self, sequence: ObservationSequence, is_mapped: np.ndarray) -> None:
        """Start with no blocks. `is_mapped` marks the time steps of the timeline that are not in an absence."""
        schedule = sequence.schedule
        self._sequence = sequence
        self._is_mapped = is_mapped
        self._stop_step = sequence.timeline.monitored_step_count
        self._state_weights = np.array([_LOST_WEIGHT if state.name == "lost" else 1 for state in sequence.space.states])
        self._solves_absences = len(sequence.space.states) > 1
        self._track = TrackPoints(*np.zeros((3, len(sequence))))
        self._off_grid = np.zeros(len(sequence))
        self._lost = np.zeros(len(sequence))
        self._outlier_probability = np.zeros(len(sequence))
        self._present_use: dict[int, list[Use]] = {}
        self._absent_use: dict[int, list[Use]] = {}
        self._earlier_passes: dict[int, dict[int, sparse.csr_array]] = {}
        absent_count = (schedule.time_step_count > 0) & self._solves_absences
        is_monitored = schedule.time_step - schedule.time_step_count + 1 < self._stop_step
        self.point_counts = (
            np.where(is_mapped[schedule.time_step], schedule.time_step_count, absent_count) * is_monitored
        )

    def add_block(self, smoothed: SmoothedBlock, recursion: ForwardBackward, *, is_last_pass: bool) -> None:
        """Add a block, replacing any that `recursion` gave earlier for the same solver steps."""
        pyramid = self._sequence.space.pyramid
        indices = smoothed.indices
        posterior = smoothed.sum_states(self._state_weights, pyramid.node_count)
        if not is_last_pass:
            self._earlier_passes.setdefault(id(recursion), {})[indices.start] = posterior
            return
        for key, blocks in self._earlier_passes.items():
            if len(blocks) > 1:
                self._earlier_passes[key] = {
                    0: sparse.vstack([blocks[start] for start in sorted(blocks)], format="csr")
                }
            posterior = posterior + self._earlier_passes[key][0][indices]
        for values, block_values in zip(
            self._track, compute_track_points(posterior, self._sequence, indices), strict=True
        ):
            values[indices] = block_values
        self._off_grid[indices] = posterior @ pyramid.is_off_grid
        self._lost[indices] = ((1 - posterior.sum(axis=1)) / (1 - _LOST_WEIGHT)).clip(0, 1)
        if recursion.depths is not None:
            observations = smoothed.block.observations
            self._outlier_probability[indices] = compute_outlier_probabilities(
                observations.depths, observations.bathymetry, posterior.indptr, posterior.indices, posterior.data
            )
        self._add_daily_use(posterior, indices)

    def _add_daily_use(self, posterior: sparse.csr_array, indices: slice) -> None:
        """Sum the posterior over each run of time steps that share a day and whether they are absent."""
        schedule = self._sequence.schedule
        steps, rows = _expand_steps(schedule.time_step[indices], schedule.time_step_count[indices])
        rows = rows[steps < self._stop_step]
        steps = steps[steps < self._stop_step]
        days = self._sequence.timeline.clock.to_times(steps).astype("datetime64[D]").astype(int)
        keys, first_indices, run_indices = np.unique(
            2 * days + ~self._is_mapped[steps], return_index=True, return_inverse=True
        )
        membership = (np.ones(len(rows), np.float32), (run_indices, rows))
        sums = sparse.csr_array(membership, shape=(len(keys), posterior.shape[0])) @ posterior
        self._present_use[indices.start] = []
        self._absent_use[indices.start] = []
        for run, step in enumerate(steps[first_indices]):
            entries = slice(*sums.indptr[run : run + 2])
            is_on_grid = ~self._sequence.space.pyramid.is_off_grid[sums.indices[entries]]
            use = self._present_use if self._is_mapped[step] else self._absent_use
            use[indices.start].append((step, sums.indices[entries][is_on_grid], sums.data[entries][is_on_grid]))

    def build_posterior(self, log_likelihood: float) -> Posterior:
        """Expand the summaries to time steps. Within aggregated steps the track is interpolated."""
        schedule = self._sequence.schedule
        steps, indices = _expand_steps(schedule.time_step.clip(max=self._stop_step - 1), self.point_counts)
        is_evaluated = schedule.time_step_count > 0
        row, col, radius = (
            np.interp(steps, schedule.time_step[is_evaluated], values[is_evaluated]) for values in self._track
        )
        posterior = Posterior(
            steps=steps,
            use=list(chain.from_iterable(self._present_use.values())),
            row=row,
            col=col,
            radius=radius,
            outlier_probability=self._outlier_probability[indices] * (steps == schedule.time_step[indices]),
            log_likelihood=log_likelihood,
        )
        if not self._solves_absences:
            return posterior
        columns = {
            "off_grid": self._off_grid[indices].clip(0, 1),
            "lost": self._lost[indices],
            "absent": ~self._is_mapped[steps],
        }
        return replace(posterior, columns=columns, absent_use=list(chain.from_iterable(self._absent_use.values())))


def _expand_steps(last_steps: np.ndarray, counts: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """List the `counts` time steps that end at each of `last_steps`, with the index that each came from."""
    indices = np.arange(len(counts)).repeat(counts)
    return last_steps[indices] + 1 + np.arange(len(indices)) - counts.cumsum()[indices], indices


def compute_track_points(posterior: sparse.csr_array, sequence: ObservationSequence, indices: slice) -> TrackPoints:
    """Summarise the `posterior` (steps, nodes) of the solver steps at `indices`. Changes of mesh get zeros.

    The centre is the spatial median, which minimises the expected error, or for the published model the mean.
    """
    space = sequence.space
    node_sizes = space.get_node_sizes(sequence.schedule.level[indices]) * (
        sequence.schedule.time_step_count[indices] > 0
    )
    arrays = space.pyramid.arrays
    use_median = len(space.states) > 1
    return TrackPoints(
        *_summarise_rows(
            posterior.indptr, posterior.indices, posterior.data, arrays.row, arrays.col, node_sizes, use_median
        )
    )


@njit(cache=True, nogil=True)
def _summarise_rows(
    starts: np.ndarray,
    nodes: np.ndarray,
    mass: np.ndarray,
    rows: np.ndarray,
    cols: np.ndarray,
    node_sizes: np.ndarray,
    use_median: bool,
) -> np.ndarray:
    summaries = np.zeros((3, len(node_sizes)))
    for index in np.flatnonzero(node_sizes):
        entries = slice(starts[index], starts[index + 1])
        size = node_sizes[index]
        summary = compute_centre_and_radius(
            rows[nodes[entries]] / size, cols[nodes[entries]] / size, mass[entries], use_median
        )
        summaries[0, index], summaries[1, index], summaries[2, index] = summary
    return summaries * node_sizes
