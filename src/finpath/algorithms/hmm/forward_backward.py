"""The forward-backward algorithm for LANES members, in blocks with checkpoints, and with a check on pruning."""

import pickle
import weakref
from collections import Counter
from collections.abc import Iterator
from tempfile import SpooledTemporaryFile
from typing import Literal, NamedTuple

import numpy as np
from scipy import sparse

from finpath.algorithms.hmm.likelihood_kernels import LikelihoodBuffers
from finpath.algorithms.hmm.observations import ModelArrays, ObservationSequence
from finpath.algorithms.hmm.recursion_kernels import (
    BUFFER_FULL,
    COMPLETED,
    Block,
    Marginals,
    Trellis,
    run_backward_pass,
    run_forward_pass,
    sum_message,
)
from finpath.algorithms.hmm.simd import LANES, LOG_ZERO, allocate_aligned, copy_aligned
from finpath.algorithms.hmm.state_space import StateSpace
from finpath.algorithms.hmm.transition_kernels import Buffers
from finpath.model.movement import compute_state_transitions

type Direction = Literal["forward", "backward"]

_MAX_BLOCK_LENGTH = 400
_MAX_MAP_VALUES = 20_000_000
_TRELLIS_BYTES = 100_000_000
_CHECKPOINT_MEMORY_BYTES = 100_000_000
_TRELLIS_CACHE_BYTES = 300_000_000
_MAX_RETRIES = 7
"""After a step with zero likelihood, up to 2 to this power blocks are repeated with less pruning."""


class ZeroLikelihoodError(Exception):
    """No path fits the observations up to `time_step`."""

    def __init__(self, time_step: int) -> None:
        self.time_step = time_step


class Message(NamedTuple):
    """A forward or backward message at the boundary of a block."""

    tiles: np.ndarray
    log2_weights: np.ndarray
    log2_scale: np.ndarray
    """Shape (LANES,): what has been subtracted from it so far."""


class SmoothedBlock(NamedTuple):
    """The posteriors of one block. Its arrays are valid only until the next block is computed."""

    indices: slice
    block: Block
    trellis: Trellis
    starts: np.ndarray
    """Shape (steps + 1,): where each step's entries begin, from the last step to the first."""
    nodes: np.ndarray
    mass: np.ndarray
    """Shape (entries, states)."""

    def sum_states(self, state_weights: np.ndarray, node_count: int) -> sparse.csr_array:
        """Return the posterior over nodes, with shape (steps, nodes), with each state weighted by `state_weights`."""
        data = self.mass @ state_weights.astype(np.float32)
        return sparse.csr_array((data, self.nodes, self.starts), shape=(len(self.starts) - 1, node_count))[::-1]


class Workspace:
    """Memory that successive passes over one state space reuse."""

    def __init__(self, space: StateSpace) -> None:
        arrays = space.pyramid.arrays
        tile_count = space.pyramid.tile_count
        state_count = len(space.states)
        margin = 0 if space.has_member_lanes else int(np.abs(arrays.shifts).max()) // LANES + 2
        self.buffers = Buffers(
            tiles=np.empty(tile_count + 1, np.int32),
            log2_weights=allocate_aligned((tile_count, state_count, LANES)),
            scratch_tiles=np.empty(tile_count + 1, np.int32),
            scratch_weights=allocate_aligned((tile_count, state_count, LANES)),
            tile_indices=np.full(tile_count, -1, np.int32),
            outgoing=allocate_aligned((tile_count + 2 * margin, LANES)),
        )
        self.likelihood_buffers = LikelihoodBuffers(*np.zeros((2, len(space.receiver_positions)), np.float32))
        self._nodes_per_tile = arrays.nodes_per_tile
        vectors_per_tile = state_count if space.has_member_lanes else state_count + 1
        self.allocate_trellis(_TRELLIS_BYTES // (4 * LANES * vectors_per_tile))

    def allocate_trellis(self, tile_capacity: int) -> None:
        """Allocate the messages and posteriors of a block, for `tile_capacity` tiles over all of its steps."""
        state_count = self.buffers.log2_weights.shape[1]
        entry_capacity = tile_capacity * self._nodes_per_tile + 1
        self.trellis_tiles = np.empty(tile_capacity, np.int32)
        self.trellis_weights = allocate_aligned((tile_capacity, state_count, LANES))
        self.posterior_nodes = np.empty(entry_capacity, np.int32)
        self.posterior_mass = np.empty((entry_capacity, state_count), np.float32)


class ForwardBackward:
    """The recursions through one observation sequence.

    Attributes:
        pruning_levels: The index of each solver step's pruning threshold.
        pruning_losses: For each block, the fraction of the posterior that pruning lost.
        log_likelihood: Shape (LANES,), after either pass.
        log2_scale: What was subtracted from the last forward message.
    """

    def __init__(
        self, sequence: ObservationSequence, arrays: ModelArrays, workspace: Workspace, *, is_viterbi: bool = False
    ) -> None:
        self.sequence = sequence
        self.arrays = arrays
        self.pruning = sequence.space.choose_pruning(sequence.algorithm)
        self.depths = sequence.tabulate_depths(arrays.ensemble)
        self.pruning_levels = np.zeros(len(sequence), np.int8)
        self.pruning_losses: dict[int, float] = {}
        self.log_likelihood = np.zeros(LANES)
        self.log2_scale = np.zeros(LANES)
        self._workspace = workspace
        self._is_viterbi = is_viterbi
        self._look_aheads = sequence.compute_look_ahead(arrays.ensemble)
        self._max_pruning_level = len(self.pruning.thresholds) - 1
        self._block_starts = [0]
        self._cached_trellises: dict[int, tuple[Trellis, Message]] = {}
        self._checkpoint_offsets: dict[tuple[Direction, int], int] = {}
        self._checkpoint_file = SpooledTemporaryFile(_CHECKPOINT_MEMORY_BYTES)  # noqa: SIM115
        weakref.finalize(self, self._checkpoint_file.close)

    def run_filter(self, cumulative_log_likelihood: np.ndarray | None = None) -> Iterator[int]:
        """Run the forward pass, yielding the number of solver steps done after each block.

        Args:
            cumulative_log_likelihood: Shape (steps, LANES). It receives the log likelihood up to each step. Without
                it, forward messages are cached for the backward pass while memory allows.

        Raises:
            ZeroLikelihoodError: If no path fits, even without pruning.
        """
        is_scoring = cumulative_log_likelihood is not None
        cache_bytes = 0 if is_scoring else _TRELLIS_CACHE_BYTES
        block_length = self.sequence.limit_block_length(_MAX_BLOCK_LENGTH, _MAX_MAP_VALUES)
        retry_counts = Counter[int]()
        self._block_starts = [0]
        message = self._build_initial_message()
        while (start := self._block_starts[-1]) < len(self.sequence):
            block_index = len(self._block_starts) - 1
            self._save_checkpoint("forward", block_index, message)
            self._cached_trellises.pop(block_index, None)
            indices = slice(start, min(start + block_length, len(self.sequence)))
            try:
                trellis, outgoing = self._run_forward(
                    self._build_block(indices),
                    indices,
                    message,
                    store=cache_bytes > 0,
                    allow_partial=True,
                    total=is_scoring,
                )
            except ZeroLikelihoodError as error:
                retry_counts[error.time_step] += 1
                retry_count = retry_counts[error.time_step]
                if retry_count > _MAX_RETRIES or self.pruning_levels[: indices.stop].min() == self._max_pruning_level:
                    raise
                del self._block_starts[max(len(self._block_starts) + 1 - 2**retry_count, 1) :]
                repeated = self.pruning_levels[self._block_starts[-1] : indices.stop]
                repeated[:] = np.maximum(repeated, min(retry_count, self._max_pruning_level))
                message = self._load_checkpoint("forward", len(self._block_starts) - 1)
                continue
            if len(trellis.log2_weights):
                tile_count = trellis.starts[-1]
                weights = copy_aligned(trellis.log2_weights[:tile_count])
                cached = trellis._replace(tiles=trellis.tiles[:tile_count].copy(), log2_weights=weights)
                self._cached_trellises[block_index] = cached, outgoing
                cache_bytes -= weights.nbytes
            stop = start + len(trellis.log2_scales)
            self._block_starts.append(stop)
            if cumulative_log_likelihood is not None:
                log2_totals = message.log2_scale + trellis.log2_scales.cumsum(0, float) + trellis.log2_totals
                cumulative_log_likelihood[start:stop] = log2_totals * np.log(2)
            message = outgoing
            yield stop
        log2_total = allocate_aligned((LANES,))
        sum_message(self.sequence.space.pyramid.arrays, message.tiles, message.log2_weights, log2_total)
        self.log_likelihood = (message.log2_scale + log2_total) * np.log(2)
        self.log2_scale = message.log2_scale

    def iterate_trellises(self) -> Iterator[tuple[slice, Trellis]]:
        """Yield each block's solver steps and forward messages, last block first. Call `run_filter` before."""
        for block_index in reversed(range(len(self._block_starts) - 1)):
            indices = slice(*self._block_starts[block_index : block_index + 2])
            incoming = self._load_checkpoint("forward", block_index)
            trellis, _ = self._get_trellis(block_index, self._build_block(indices), indices, incoming)
            yield indices, trellis

    def run_smoother(self, lane_weights: np.ndarray) -> Iterator[SmoothedBlock]:
        """Run the backward pass, yielding each block's posteriors, last block first. Call `run_filter` before.

        A block that loses too much to pruning is repeated with less. If that changes its outgoing message, later
        blocks are repeated too, and are yielded again.

        Args:
            lane_weights: Each lane's weight in the mean posterior.
        """
        last_index = len(self._block_starts) - 2
        tiles = self.sequence.find_possible_tiles(-1, self.arrays.detection_table)
        uniform = allocate_aligned((len(tiles), len(self.sequence.space.states), LANES))
        self._save_checkpoint("backward", last_index, Message(tiles, uniform, np.zeros(LANES)))
        lane_weights = copy_aligned(lane_weights)
        final_posteriors: dict[int, sparse.csr_array] = {}
        is_repeat = False
        block_index = last_index
        while block_index >= 0:
            indices = slice(*self._block_starts[block_index : block_index + 2])
            block = self._build_block(indices)
            incoming = self._load_checkpoint("forward", block_index)
            trellis, outgoing = self._get_trellis(block_index, block, indices, incoming)
            later = self._load_checkpoint("backward", block_index)
            marginals, earlier, loss = self._run_backward(block, indices, trellis, later, lane_weights)
            if loss > self.pruning.tolerance and self.pruning_levels[indices].max() < self._max_pruning_level:
                self.pruning_levels[indices] = self.pruning_levels[indices].max() + 1
                is_repeat = True
                continue
            if marginals is None or earlier is None:
                raise ZeroLikelihoodError(self.sequence.schedule.time_step[indices.start])
            if is_repeat and block_index < last_index:
                self._save_checkpoint("forward", block_index + 1, outgoing)
                final_posterior = self._extract_posterior(marginals, 0)
                if abs(final_posterior - final_posteriors[block_index]).sum() > 2 * self.pruning.tolerance:
                    final_posteriors[block_index] = final_posterior
                    block_index += 1
                    continue
            final_posteriors[block_index - 1] = self._extract_posterior(marginals, indices.stop - indices.start)
            self.pruning_losses[block_index] = loss
            self._save_checkpoint("backward", block_index - 1, earlier)
            entry_count = marginals.starts[-2]
            yield SmoothedBlock(
                indices,
                block,
                trellis,
                marginals.starts[:-1],
                marginals.nodes[:entry_count],
                marginals.mass[:entry_count],
            )
            is_repeat = False
            block_index -= 1
        # The backward pass has now visited every step with the threshold that it needed.
        assert earlier is not None and marginals is not None
        self.log_likelihood = (incoming.log2_scale + earlier.log2_scale + marginals.log2_totals[-1]) * np.log(2)

    def _get_trellis(
        self, block_index: int, block: Block, indices: slice, incoming: Message
    ) -> tuple[Trellis, Message]:
        """Take a block's forward messages from the cache, once only, or else recompute them."""
        if block_index in self._cached_trellises:
            return self._cached_trellises.pop(block_index)
        return self._run_forward(block, indices, incoming)

    def _build_initial_message(self) -> Message:
        """Start uniformly over the water, or with certainty at a release, and in the stationary mix of states."""
        sequence = self.sequence
        space = sequence.space
        tiles = sequence.find_possible_tiles(0, self.arrays.detection_table)
        cell_count = 1 if sequence.steps.start == sequence.timeline.release_step else space.site.grid.water.sum()
        chain = compute_state_transitions(self.arrays.ensemble, 1, space.time_step, may_be_lost=False)
        with np.errstate(divide="ignore"):
            log2_fractions = np.maximum(np.log2(chain.stationary_fraction), LOG_ZERO)
        log2_weights = allocate_aligned((len(tiles), *log2_fractions.shape), log2_fractions)
        return Message(tiles, log2_weights, np.full(LANES, -np.log2(cell_count)))

    def _build_block(self, indices: slice) -> Block:
        return self.sequence.build_block(indices, self.arrays, self._look_aheads, self.depths)

    def _run_forward(
        self,
        block: Block,
        indices: slice,
        incoming: Message,
        *,
        store: bool = True,
        allow_partial: bool = False,
        total: bool = False,
    ) -> tuple[Trellis, Message]:
        """Filter one block. With `allow_partial` it ends, storing nothing, where its messages would not fit."""
        workspace = self._workspace
        length = indices.stop - indices.start
        while True:
            trellis = Trellis(
                starts=np.zeros(length + 2, np.int64),
                tiles=workspace.trellis_tiles,
                log2_weights=workspace.trellis_weights if store else workspace.trellis_weights[:0],
                log2_scales=allocate_aligned((length, LANES)),
                log2_totals=allocate_aligned((length if total else 0, LANES)),
            )
            status, tile_count = run_forward_pass(
                self.sequence.space.pyramid.arrays,
                self.arrays.transition_model,
                block,
                self._get_threshold(indices),
                self._is_viterbi,
                self._set_current_message(incoming),
                workspace.buffers,
                workspace.likelihood_buffers,
                trellis,
            )
            if status >= 0:
                raise ZeroLikelihoodError(self.sequence.schedule.time_step[indices.start + status])
            if status == BUFFER_FULL:
                done_count = -1 - trellis.starts[-1]
                if not (allow_partial and done_count):
                    growth = np.clip(1.2 * length / max(done_count, 1), 1.3, 4)
                    workspace.allocate_trellis(int(len(workspace.trellis_tiles) * growth))
                    continue
                trellis = trellis._replace(
                    log2_weights=workspace.trellis_weights[:0],
                    log2_scales=trellis.log2_scales[:done_count],
                    log2_totals=trellis.log2_totals[:done_count],
                )
            return trellis, self._copy_current_message(tile_count, incoming, trellis.log2_scales)

    def _run_backward(
        self, block: Block, indices: slice, trellis: Trellis, later: Message, lane_weights: np.ndarray
    ) -> tuple[Marginals | None, Message | None, float]:
        """Smooth one block. Return its posteriors, the message for the block before, and the pruning loss."""
        workspace = self._workspace
        length = indices.stop - indices.start
        log2_scales = allocate_aligned((length, LANES))
        marginals = Marginals(
            np.zeros(length + 2, np.int64),
            workspace.posterior_nodes,
            workspace.posterior_mass,
            allocate_aligned((length + 1, LANES)),
        )
        status, tile_count = run_backward_pass(
            self.sequence.space.pyramid.arrays,
            self.arrays.transition_model,
            block,
            self._get_threshold(indices),
            self._set_current_message(later),
            workspace.buffers,
            workspace.likelihood_buffers,
            trellis,
            lane_weights,
            log2_scales,
            marginals,
        )
        if status != COMPLETED or marginals.log2_totals.min() < -1e19:
            return None, None, 1.0
        scale_differences = (log2_scales - trellis.log2_scales)[::-1].cumsum(axis=0, dtype=float)
        log2_totals = marginals.log2_totals + np.vstack([np.zeros(LANES), scale_differences])
        # Single precision keeps seven digits of each step's own terms.
        rounding_error = 3e-7 * np.abs(np.vstack([log2_scales, marginals.log2_totals])).max() * np.sqrt(length)
        log2_loss = (np.ptp(log2_totals, axis=0) - rounding_error).clip(0)
        loss = 0.0 - float(np.expm1(-np.log(2) * log2_loss).mean())
        return marginals, self._copy_current_message(tile_count, later, log2_scales), loss

    def _extract_posterior(self, marginals: Marginals, index: int) -> sparse.csr_array:
        entries = slice(*marginals.starts[index : index + 2])
        parts = marginals.mass[entries].sum(axis=1), marginals.nodes[entries].copy(), [0, entries.stop - entries.start]
        return sparse.csr_array(parts, shape=(1, self.sequence.space.pyramid.node_count))

    def _get_threshold(self, indices: slice) -> float:
        return self.pruning.thresholds[self.pruning_levels[indices].max()]

    def _set_current_message(self, message: Message) -> int:
        buffers = self._workspace.buffers
        tile_count = len(message.tiles)
        buffers.tiles[:tile_count] = message.tiles
        buffers.log2_weights[:tile_count] = message.log2_weights
        return tile_count

    def _copy_current_message(self, tile_count: int, previous: Message, log2_scales: np.ndarray) -> Message:
        buffers = self._workspace.buffers
        log2_scale = previous.log2_scale + log2_scales.sum(axis=0, dtype=float)
        return Message(buffers.tiles[:tile_count].copy(), buffers.log2_weights[:tile_count].copy(), log2_scale)

    def _save_checkpoint(self, direction: Direction, block_index: int, message: Message) -> None:
        self._checkpoint_offsets[direction, block_index] = self._checkpoint_file.seek(0, 2)
        pickle.dump(message, self._checkpoint_file, protocol=5)

    def _load_checkpoint(self, direction: Direction, block_index: int) -> Message:
        self._checkpoint_file.seek(self._checkpoint_offsets[direction, block_index])
        return pickle.load(self._checkpoint_file)
