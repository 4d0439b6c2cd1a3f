"""Forward filtering, backward sampling: whole paths, gathered block by block during the backward pass."""

from collections.abc import Callable
from dataclasses import replace

import numpy as np

from finpath.algorithms.hmm.forward_backward import ForwardBackward, Workspace
from finpath.algorithms.hmm.observations import ObservationSequence
from finpath.algorithms.hmm.path_interpolation import PathConstraints, interpolate_path
from finpath.algorithms.hmm.recursion_kernels import Trellis
from finpath.algorithms.hmm.sampling_kernels import PathHeads, sample_block, sample_final_points
from finpath.algorithms.hmm.simd import LANES
from finpath.algorithms.posterior import Posterior
from finpath.grid.limits import compute_max_step_cells
from finpath.model.ensemble import Ensemble
from finpath.model.movement import compute_mean_squared_displacement


class BackwardSampler:
    """Samples paths from the members in turn. Path 0 is greedy, in the first member."""

    def __init__(
        self,
        sequence: ObservationSequence,
        ensemble: Ensemble,
        draw_count: int,
        workspace: Workspace,
        create_rng: Callable[..., np.random.Generator],
    ) -> None:
        """Allocate `draw_count` paths besides path 0. `create_rng` gives a generator for any stream identifiers."""
        self._sequence = sequence
        self._ensemble = ensemble
        self._workspace = workspace
        self._create_rng = create_rng
        self._members = np.append(0, np.arange(draw_count) % len(ensemble))
        self._nodes = np.empty((1 + draw_count, len(sequence)), np.int32)
        self._states = np.empty((1 + draw_count, len(sequence)), np.int8)
        self._log_probability = np.zeros(1 + draw_count)
        self._heads: dict[int, PathHeads] = {}

    def sample_block(self, recursion: ForwardBackward, first_member: int, indices: slice, trellis: Trellis) -> None:
        """Extend through one block the paths of the LANES members from `first_member` on."""
        paths = np.flatnonzero(self._members // LANES == first_member // LANES)
        self._extend_paths(paths, recursion, first_member, indices, trellis)

    def _extend_paths(
        self, paths: np.ndarray, recursion: ForwardBackward, first_member: int, indices: slice, trellis: Trellis
    ) -> None:
        arrays = self._sequence.space.pyramid.arrays
        rng = self._create_rng("paths", first_member, indices.start)
        if indices.stop == len(self._sequence):
            lanes = self._members[paths] - first_member
            self._heads = {indices.stop: sample_final_points(arrays, trellis, lanes, paths == 0, rng)}
        heads = self._heads[indices.start] = self._heads[indices.stop].copy()
        nodes = np.empty((len(paths), indices.stop - indices.start), np.int32)
        states = np.empty(nodes.shape, np.int8)
        transitions = self._sequence.schedule.transition[indices]
        model = recursion.arrays.transition_model
        sample_block(arrays, model, transitions, trellis, heads, rng, self._workspace.buffers, nodes, states)
        self._nodes[paths, indices] = nodes
        self._states[paths, indices] = states
        self._log_probability[paths] = heads.log_probability

    def decode_viterbi_path(self, smoother: ForwardBackward) -> None:
        """Make path 0 the most probable path of a single member, with the pruning that `smoother` needed."""
        viterbi = ForwardBackward(self._sequence, smoother.arrays, self._workspace, is_viterbi=True)
        viterbi.pruning_levels[:] = smoother.pruning_levels
        list(viterbi.run_filter())
        for indices, trellis in viterbi.iterate_trellises():
            self._extend_paths(np.zeros(1, int), viterbi, 0, indices, trellis)
            if indices.stop == len(self._sequence):
                last_node = self._nodes[0, -1]
                start, stop = trellis.starts[-2:]
                entry = start + np.flatnonzero(trellis.tiles[start:stop] == last_node // LANES)[0]
                log2_area = self._sequence.space.pyramid.arrays.log2_area[last_node]
                log2_mass = trellis.log2_weights[entry, 0, last_node % LANES] + log2_area
        self._log_probability[0] = (viterbi.log2_scale[0] + log2_mass) * np.log(2) - smoother.log_likelihood[0]

    def attach_paths(self, posterior: Posterior, point_counts: np.ndarray) -> Posterior:
        """Return `posterior` with the paths as cells, `point_counts` positions for each solver step."""
        best = self._log_probability.argmax()
        if self._log_probability[best] > self._log_probability[0] + 1e-4:
            for values in (self._nodes, self._states, self._members, self._log_probability):
                values[0] = values[best]
        posterior = replace(posterior, path_log_probability=self._log_probability)
        space = self._sequence.space
        if not space.has_member_lanes:
            return replace(posterior, path_cells=self._nodes[:, point_counts > 0])

        constraints = self._build_constraints(point_counts)
        cell_size = space.site.grid.cell_size
        is_lost = np.array([state.name == "lost" for state in space.states])
        motions = np.array([state.motion for state in space.states])
        # The trailing zeros are indexed by negative transitions and by Motion.STATIONARY.
        rms_steps = np.zeros((len(space.transitions) + 3, 3, len(self._ensemble)))
        for transition, index in space.transitions.items():
            mean_squares = compute_mean_squared_displacement(self._ensemble, transition.active_fraction)
            rms_steps[index, :2] = np.minimum(np.sqrt(mean_squares) / cell_size, constraints.max_step / 2)
        cells = np.empty((len(self._nodes), point_counts.sum()), np.int32)
        longest_step = 0.0
        for path, (nodes, states) in enumerate(zip(self._nodes, self._states, strict=True)):
            path_steps = rms_steps[self._sequence.schedule.transition, motions[states], self._members[path]] * (
                path > 0
            )
            rng = self._create_rng("cells", path)
            length = interpolate_path(constraints, np.where(is_lost[states], -1, nodes), path_steps, rng, cells[path])
            longest_step = max(longest_step, length * cell_size)
        return replace(posterior, path_cells=cells, longest_step=longest_step)

    def _build_constraints(self, point_counts: np.ndarray) -> PathConstraints:
        sequence = self._sequence
        pyramid = sequence.space.pyramid
        grid = pyramid.grid
        max_seabed_m = np.zeros(grid.water.size, np.float32)
        depth_m = np.full(len(sequence), np.nan)
        if sequence.algorithm.uses_depths and grid.seabed_quantiles is not None:
            max_seabed_m = np.array(grid.seabed_quantiles[-1], np.float32).ravel()
            depth_m = sequence.timeline.depth[sequence.schedule.time_step]
        cell_to_node = [
            start + mesh.cell_to_node for start, mesh in zip(pyramid.level_starts, pyramid.meshes, strict=False)
        ]
        circles = sequence.circles
        return PathConstraints(
            open_edge_mask=grid.open_edge_mask,
            neighbour_mask=grid.neighbour_mask,
            node_cell_starts=pyramid.node_to_cell_matrix.indptr,
            node_cells=pyramid.node_to_cell_matrix.indices,
            cell_to_node=np.array(cell_to_node, np.int32),
            level=sequence.schedule.level,
            time_step_count=sequence.schedule.time_step_count,
            point_count=point_counts,
            circle_starts=np.searchsorted(sequence.find_solver_steps(circles.time_step), np.arange(len(sequence) + 1)),
            circle_row=circles.row,
            circle_col=circles.col,
            circle_radius=circles.radius,
            max_step=compute_max_step_cells(sequence.space.mobility_m, grid.cell_size),
            max_seabed_m=max_seabed_m,
            depth_m=depth_m,
        )
