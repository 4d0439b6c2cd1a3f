"""SIMD kernels for the forward and backward recursions through a block of solver steps.

Each direction prunes independently. The total weight of paths, Σ forward × backward, is the same at every step unless
one direction dropped what the other needed, so its variation measures the pruning error.
"""

from typing import NamedTuple

import numpy as np

from finpath.algorithms.hmm.likelihood_kernels import (
    DetectionTable,
    LikelihoodBuffers,
    Observations,
    add_log_likelihood,
)
from finpath.algorithms.hmm.simd import (
    LANES,
    LOG_ZERO,
    LOG_ZERO_THRESHOLD,
    broadcast,
    exp2,
    kernel,
    load,
    load_nodes,
    log2,
    reduce_max,
    reduce_sum,
    store,
)
from finpath.algorithms.hmm.transition_kernels import (
    Buffers,
    LookAhead,
    TransitionModel,
    apply_transition,
    copy_message,
    max_by_member,
    prune_message,
    sum_by_member,
)
from finpath.grid.pyramid import PyramidArrays

# How a pass ended. Otherwise its status is the index of the solver step that had zero likelihood.
COMPLETED = -1
BUFFER_FULL = -2
MIN_POSTERIOR_MASS = 1e-8
_MAX_LINEAR_THRESHOLD = 60
"""With a larger pruning threshold than this, weights are always summed on the log scale."""


class Block(NamedTuple):
    """Consecutive solver steps, with all that the recursions need to know of them."""

    transitions: np.ndarray
    """The index of the transition that leads into each step."""
    forward_look_ahead: LookAhead
    backward_look_ahead: LookAhead
    detection_table: DetectionTable
    observations: Observations


class Trellis(NamedTuple):
    """The forward messages of a block. Message 0 is that of the step before it."""

    starts: np.ndarray
    """Shape (steps + 2,): where each message begins. If the buffer filled after n steps, the last is −1 − n."""
    tiles: np.ndarray
    log2_weights: np.ndarray
    """Empty if the messages are not stored."""
    log2_scales: np.ndarray
    """Shape (steps, LANES): what was subtracted from each message."""
    log2_totals: np.ndarray
    """Shape (steps, LANES): the total weight left in each. Empty if it is not requested."""


class Marginals(NamedTuple):
    """The posterior at each step of a block, averaged over members, in reverse order and ending before the block."""

    starts: np.ndarray
    nodes: np.ndarray
    mass: np.ndarray
    """Shape (entries, states)."""
    log2_totals: np.ndarray
    """Shape (steps + 1, LANES): log₂ Σ forward × backward, without the scales."""


@kernel
def run_forward_pass(
    pyramid: PyramidArrays,
    model: TransitionModel,
    block: Block,
    threshold: float,
    is_viterbi: bool,
    tile_count: int,
    buffers: Buffers,
    likelihood_buffers: LikelihoodBuffers,
    trellis: Trellis,
) -> tuple[int, int]:
    """Propagate the current message through the block into `trellis`. Returns the status and the number of tiles."""
    tiles = buffers.tiles
    log2_weights = buffers.log2_weights
    use_log_scale = threshold > _MAX_LINEAR_THRESHOLD
    for index in range(-1, len(block.transitions)):
        if index >= 0:
            tile_count = apply_transition(
                pyramid, model, block.transitions[index], False, is_viterbi, use_log_scale, tile_count, buffers
            )
            add_log_likelihood(
                block.detection_table,
                block.observations,
                index,
                pyramid.nodes_per_tile,
                tiles[:tile_count],
                log2_weights,
                likelihood_buffers,
            )
            tile_count = prune_message(
                pyramid, block.forward_look_ahead, index, threshold, tile_count, buffers, trellis.log2_scales[index]
            )
            if not tile_count:
                return index, 0
            if len(trellis.log2_totals):
                sum_message(pyramid, tiles[:tile_count], log2_weights, trellis.log2_totals[index])
        start = trellis.starts[index + 1]
        trellis.starts[index + 2] = start + tile_count
        if start + tile_count > len(trellis.tiles):
            trellis.starts[-1] = -index - 2
            return BUFFER_FULL, tile_count
        if len(trellis.log2_weights):
            copy_message(tiles, log2_weights, 0, tile_count, trellis.tiles, trellis.log2_weights, start)
    return COMPLETED, tile_count


@kernel
def run_backward_pass(
    pyramid: PyramidArrays,
    model: TransitionModel,
    block: Block,
    threshold: float,
    tile_count: int,
    buffers: Buffers,
    likelihood_buffers: LikelihoodBuffers,
    trellis: Trellis,
    lane_weights: np.ndarray,
    log2_scales: np.ndarray,
    marginals: Marginals,
) -> tuple[int, int]:
    """Propagate the backward message from the block's last step to the step before it, filling `marginals`.

    `lane_weights` gives each lane's weight in the mean over members, and `log2_scales` receives what is subtracted at
    each step. Returns the status and the number of tiles.
    """
    step_count = len(block.transitions)
    use_log_scale = threshold > _MAX_LINEAR_THRESHOLD
    for index in range(step_count - 1, -2, -1):
        start = trellis.starts[index + 1]
        stop = trellis.starts[index + 2]
        _combine_messages(
            pyramid,
            trellis.tiles[start:stop],
            trellis.log2_weights[start:stop],
            tile_count,
            buffers,
            lane_weights,
            step_count - 1 - index,
            marginals,
        )
        if index < 0:
            break
        add_log_likelihood(
            block.detection_table,
            block.observations,
            index,
            pyramid.nodes_per_tile,
            buffers.tiles[:tile_count],
            buffers.log2_weights,
            likelihood_buffers,
        )
        tile_count = prune_message(
            pyramid, block.backward_look_ahead, index, threshold, tile_count, buffers, log2_scales[index]
        )
        if not tile_count:
            return index, 0
        tile_count = apply_transition(
            pyramid, model, block.transitions[index], True, False, use_log_scale, tile_count, buffers
        )
    return COMPLETED, tile_count


@kernel
def _combine_messages(
    pyramid: PyramidArrays,
    forward_tiles: np.ndarray,
    forward: np.ndarray,
    backward_count: int,
    buffers: Buffers,
    lane_weights: np.ndarray,
    output_index: int,
    marginals: Marginals,
) -> None:
    """Multiply a forward message by the current backward one, and write the posterior to `marginals`."""
    backward_tiles = buffers.tiles
    backward = buffers.log2_weights
    tile_indices = buffers.tile_indices
    common_tiles = buffers.scratch_tiles
    joint = buffers.scratch_weights
    log2_area = pyramid.log2_area
    nodes_per_tile = pyramid.nodes_per_tile
    state_count = forward.shape[1]
    nodes = marginals.nodes
    mass = marginals.mass

    for index in range(backward_count):
        tile_indices[np.uint32(backward_tiles[index])] = index
    peak = broadcast(LOG_ZERO)
    common_count = 0
    for index in range(len(forward_tiles)):
        backward_index = tile_indices[np.uint32(forward_tiles[index])]
        if backward_index < 0:
            continue
        area = load_nodes(log2_area, forward_tiles[index], nodes_per_tile)
        for state in range(state_count):
            value = (
                load(forward, index * state_count + state) + load(backward, backward_index * state_count + state) + area
            )
            store(joint, common_count * state_count + state, value)
            peak = max(peak, value)
        common_tiles[common_count] = forward_tiles[index]
        common_count += 1
    for index in range(backward_count):
        tile_indices[np.uint32(backward_tiles[index])] = -1

    peak = max(max_by_member(peak, nodes_per_tile), LOG_ZERO_THRESHOLD)
    total = broadcast(0)
    for index in range(common_count * state_count):
        weight = exp2(load(joint, index) - peak, -60)
        store(joint, index, weight)
        total = total + weight
    total = sum_by_member(total, nodes_per_tile)
    store(marginals.log2_totals, output_index, peak + log2(total))

    normaliser = load(lane_weights, 0) / max(total, 1e-30)
    entry = marginals.starts[output_index]
    for index in range(common_count):
        tile_mass = broadcast(0)
        for state in range(state_count):
            tile_mass = tile_mass + load(joint, index * state_count + state)
        if reduce_max(tile_mass * normaliser) <= MIN_POSTERIOR_MASS:
            continue
        if nodes_per_tile == 1:
            for state in range(state_count):
                mass[entry, state] = reduce_sum(load(joint, index * state_count + state) * normaliser)
            nodes[entry] = common_tiles[index]
            entry += 1
            continue
        store(joint, index, tile_mass * normaliser)
        for lane in range(LANES):
            nodes[entry] = common_tiles[index] * LANES + lane
            mass[entry, 0] = joint[index, 0, lane]
            entry += mass[entry, 0] > MIN_POSTERIOR_MASS
    marginals.starts[output_index + 1] = entry


@kernel
def sum_message(pyramid: PyramidArrays, tiles: np.ndarray, log2_weights: np.ndarray, log2_total: np.ndarray) -> None:
    """Write to `log2_total` each member's total weight in a message that `prune_message` has rescaled."""
    state_count = log2_weights.shape[1]
    total = broadcast(0)
    for index in range(len(tiles)):
        area = load_nodes(pyramid.log2_area, tiles[index], pyramid.nodes_per_tile)
        for state in range(state_count):
            total = total + exp2(min(load(log2_weights, index * state_count + state) + area, 100))
    store(log2_total, 0, log2(sum_by_member(total, pyramid.nodes_per_tile)))
