"""SIMD kernels for one transition of either recursion, on the active set of tiles.

A message is a list of `tiles`, with `log2_weights` per unit area of shape (tiles, states, LANES). Movement kernels are
symmetric, so the backward transition is the forward one with its parts in reverse order.
"""

from typing import NamedTuple

import numpy as np

from finpath.algorithms.hmm.simd import (
    LANES,
    LOG_ZERO,
    LOG_ZERO_THRESHOLD,
    Vector,
    broadcast,
    exp2,
    inline_kernel,
    kernel,
    load,
    load_nodes,
    load_unaligned,
    log2,
    reduce_max,
    reduce_min,
    reduce_sum,
    select_above,
    sqrt,
    store,
)
from finpath.grid.pyramid import PyramidArrays

# The transition indices that stand for no movement: the first step, and changes of mesh.
START = -1
COARSEN = -2
REFINE = -3
# Weights are summed on the linear scale, raised clear of underflow, unless they span too many powers of two.
_LOG2_SCALE = 100
_LINEAR_SCALE = np.float32(2.0**_LOG2_SCALE)
_MAX_LOG2_SPAN = 70
_MIN_LOG2_WEIGHT = -110


class TransitionModel(NamedTuple):
    """The probabilities of moves and of changes of state, for each type of transition."""

    state_kernels: np.ndarray
    """The index of each state's movement kernel, or −1 if it is stationary."""
    move_weights: np.ndarray
    """Shape (transitions, kernels, kinds of move, LANES)."""
    exit_probability: np.ndarray
    entry_probability: np.ndarray
    """Shape (transitions, states, LANES). See `model.movement.StateTransitions`."""
    log2_selection: np.ndarray
    """Shape (tiles, kernels, LANES): the covariates' weight on a destination. Empty if there is none."""
    log2_normaliser: np.ndarray
    """Shape (..., kernels, LANES): minus log₂ of the summed weight of a tile's moves."""
    normaliser_offsets: np.ndarray
    """For each transition, what to add to a tile to index `log2_normaliser`."""


class Buffers(NamedTuple):
    """Scratch memory for one pass at a time."""

    tiles: np.ndarray
    log2_weights: np.ndarray
    """The current message."""
    scratch_tiles: np.ndarray
    scratch_weights: np.ndarray
    tile_indices: np.ndarray
    """Each tile's index in a message. It is −1 between uses."""
    outgoing: np.ndarray
    """Shape (margin + tiles + margin, LANES): the weight that leaves each tile. It is 0 between uses."""


class LookAhead(NamedTuple):
    """For each solver step, an optimistic bound on the cost of reaching the next known position."""

    row: np.ndarray
    col: np.ndarray
    radius: np.ndarray
    """The circle that holds that position, in cells."""
    penalty: np.ndarray
    """The loss in log₂ weight per squared cell of distance from the circle."""


@inline_kernel
def max_by_member(values: Vector, nodes_per_tile: int) -> Vector:
    """Take the maximum over the lanes that belong to each member."""
    return values if nodes_per_tile == 1 else broadcast(reduce_max(values))


@inline_kernel
def sum_by_member(values: Vector, nodes_per_tile: int) -> Vector:
    """Sum over the lanes that belong to each member."""
    return values if nodes_per_tile == 1 else broadcast(reduce_sum(values))


@kernel
def apply_transition(
    pyramid: PyramidArrays,
    model: TransitionModel,
    transition: int,
    is_backward: bool,
    is_viterbi: bool,
    use_log_scale: bool,
    tile_count: int,
    buffers: Buffers,
) -> int:
    """Propagate the current message through one transition, and return its new number of tiles.

    With `is_viterbi`, each node takes the maximum over its incoming moves, and not their sum.
    """
    if transition == START:
        return tile_count
    if transition < 0:
        if (transition == COARSEN) != is_backward:
            return _coarsen_message(pyramid, tile_count, buffers)
        return _refine_message(pyramid, tile_count, buffers)
    log2_weights = buffers.log2_weights
    state_count = len(model.state_kernels)
    if not is_backward:
        switch_states(model, transition, is_backward, tile_count, log2_weights)
    dilated_count = _dilate_active_set(pyramid, tile_count, buffers.tiles, buffers.tile_indices)
    for state in range(state_count):
        if model.state_kernels[state] >= 0:
            use_log_scale = _apply_moves(
                pyramid,
                model,
                transition,
                state,
                is_backward,
                is_viterbi,
                use_log_scale,
                tile_count,
                dilated_count,
                buffers,
            )
        else:
            for index in range(tile_count, dilated_count):
                store(log2_weights, index * state_count + state, broadcast(LOG_ZERO))
    if is_backward:
        switch_states(model, transition, is_backward, dilated_count, log2_weights)
    return dilated_count


@kernel
def switch_states(
    model: TransitionModel, transition: int, is_backward: bool, tile_count: int, log2_weights: np.ndarray
) -> None:
    """Apply the Markov chain of states, which is a diagonal matrix plus one of rank one."""
    state_count = len(model.state_kernels)
    if state_count == 1:
        return
    exits = model.exit_probability[transition]
    entries = model.entry_probability[transition]
    to_pool = entries if is_backward else exits
    from_pool = exits if is_backward else entries
    for start in range(0, tile_count * state_count, state_count):
        peak = load(log2_weights, start)
        for state in range(1, state_count):
            peak = max(peak, load(log2_weights, start + state))
        pooled = broadcast(0)
        for state in range(state_count):
            weight = exp2(load(log2_weights, start + state) - peak, -80)
            pooled = pooled + weight * load(to_pool, state)
            store(log2_weights, start + state, weight - weight * load(exits, state))
        for state in range(state_count):
            weight = load(log2_weights, start + state) + pooled * load(from_pool, state)
            store(log2_weights, start + state, peak + log2(weight))


@kernel
def _dilate_active_set(pyramid: PyramidArrays, tile_count: int, tiles: np.ndarray, tile_indices: np.ndarray) -> int:
    """Append the tiles that are one move away, and return the new count."""
    move_lists = pyramid.move_list_indices
    shift_starts = pyramid.tile_shift_starts
    shifts = pyramid.tile_shifts
    row_widths = pyramid.open_water_row_widths
    dilated_count = tile_count
    # Indices are unsigned, so that Numba does not test them for counting from the end.
    for index in range(tile_count):
        tile_indices[np.uint32(tiles[index])] = index
    for index in range(tile_count):
        source = tiles[index]
        move_list = np.uint32(move_lists[np.uint32(source)])
        width = row_widths[move_list]
        if width:
            # A tile in open water whose four neighbours are active reaches nothing that they do not.
            in_row = max(np.uint32(tile_indices[source - 1]), np.uint32(tile_indices[source + 1]))
            in_col = max(np.uint32(tile_indices[source - width]), np.uint32(tile_indices[source + width]))
            if max(in_row, in_col) < tile_count:
                continue
        for move in range(np.uint64(shift_starts[move_list]), np.uint64(shift_starts[move_list + np.uint32(1)])):
            tile = np.uint32(source + shifts[move])
            if tile < len(move_lists) and tile_indices[tile] < 0:
                tile_indices[tile] = dilated_count
                tiles[dilated_count] = tile
                dilated_count += 1
    for index in range(dilated_count):
        tile_indices[np.uint32(tiles[index])] = -1
    return dilated_count


@kernel
def _apply_moves(
    pyramid: PyramidArrays,
    model: TransitionModel,
    transition: int,
    state: int,
    is_backward: bool,
    is_viterbi: bool,
    use_log_scale: bool,
    tile_count: int,
    dilated_count: int,
    buffers: Buffers,
) -> bool:
    """Convolve one state's weights with its kernel, and return whether that needed the log scale.

    The first state decides the scale for all, since switching keeps their weights close.
    """
    tiles = buffers.tiles
    log2_weights = buffers.log2_weights
    outgoing = buffers.outgoing
    log2_area = pyramid.log2_area
    nodes_per_tile = pyramid.nodes_per_tile
    move_lists = pyramid.move_list_indices
    move_starts = pyramid.move_list_starts
    shifts = pyramid.shifts
    kinds = pyramid.kinds
    state_count = len(model.state_kernels)
    kernel_count = model.move_weights.shape[1]
    kernel_index = model.state_kernels[state]
    weights = model.move_weights[transition, kernel_index]
    margin = (len(outgoing) - len(move_lists)) // 2
    source_terms = model.log2_selection if is_backward else model.log2_normaliser
    target_terms = model.log2_normaliser if is_backward else model.log2_selection
    source_offset = 0 if is_backward else model.normaliser_offsets[transition]
    target_offset = model.normaliser_offsets[transition] if is_backward else 0

    peak = broadcast(LOG_ZERO)
    for index in range(tile_count):
        tile = tiles[index]
        value = load(log2_weights, index * state_count + state) + load_nodes(log2_area, tile, nodes_per_tile)
        if len(source_terms):
            value = value + load(source_terms, (source_offset + tile) * kernel_count + kernel_index)
        store(log2_weights, index * state_count + state, value)
        peak = max(peak, value)
    peak = max(max_by_member(peak, nodes_per_tile), LOG_ZERO_THRESHOLD)
    if not use_log_scale:
        for index in range(tile_count):
            value = load(log2_weights, index * state_count + state) - peak
            store(outgoing, margin + tiles[index], exp2(value, _MIN_LOG2_WEIGHT) * _LINEAR_SCALE)
            use_log_scale |= state == 0 and LOG_ZERO_THRESHOLD < reduce_max(value) < -_MAX_LOG2_SPAN
    if use_log_scale:
        for index in range(tile_count):
            # One is subtracted, so that 0 can still mark an inactive tile.
            store(outgoing, margin + tiles[index], load(log2_weights, index * state_count + state) - peak - 1)

    stride = LANES // nodes_per_tile
    for index in range(dilated_count):
        tile = tiles[index]
        move_list = np.uint32(move_lists[np.uint32(tile)])
        start = np.uint64(move_starts[move_list])
        stop = np.uint64(move_starts[move_list + np.uint32(1)])
        origin = (margin + tile) * LANES
        if use_log_scale:
            value = _gather_logs(outgoing, origin, stride, shifts, kinds, weights, start, stop, is_viterbi)
        else:
            incoming = _gather_weights(outgoing, origin, stride, shifts, kinds, weights, start, stop, is_viterbi)
            value = log2(incoming, _LOG2_SCALE)
        if len(target_terms):
            value = value + load(target_terms, (target_offset + tile) * kernel_count + kernel_index)
        store(log2_weights, index * state_count + state, value + peak)
    for index in range(tile_count):
        store(outgoing, margin + tiles[index], broadcast(0))
    return use_log_scale


@inline_kernel
def _gather_weights(
    outgoing: np.ndarray,
    origin: int,
    stride: int,
    shifts: np.ndarray,
    kinds: np.ndarray,
    weights: np.ndarray,
    start: int,
    stop: int,
    is_viterbi: bool,
) -> Vector:
    """Sum, or maximise, the weights that arrive along the moves from `start` to `stop`."""
    total = broadcast(0)
    if is_viterbi:
        for move in range(start, stop):
            total = max(total, load_unaligned(outgoing, origin + stride * shifts[move]) * load(weights, kinds[move]))
        return total
    other_total = broadcast(0)
    for move in range(start, stop):
        # Two accumulators alternate, which hides the latency of the addition.
        updated = total + load_unaligned(outgoing, origin + stride * shifts[move]) * load(weights, kinds[move])
        total = other_total
        other_total = updated
    return total + other_total


@inline_kernel
def _gather_logs(
    outgoing: np.ndarray,
    origin: int,
    stride: int,
    shifts: np.ndarray,
    kinds: np.ndarray,
    weights: np.ndarray,
    start: int,
    stop: int,
    is_viterbi: bool,
) -> Vector:
    """Do the same by a streaming log-sum-exp, which is far slower but cannot underflow."""
    peak = broadcast(LOG_ZERO_THRESHOLD)
    total = broadcast(0)
    for move in range(start, stop):
        value = load_unaligned(outgoing, origin + stride * shifts[move])
        value = select_above(value, -0.5, LOG_ZERO, value + 1 + log2(load(weights, kinds[move])))
        new_peak = max(peak, value)
        total = total * exp2(peak - new_peak) + exp2(value - new_peak)
        peak = new_peak
    return select_above(total, 0, peak if is_viterbi else peak + log2(total), LOG_ZERO)


@kernel
def _refine_message(pyramid: PyramidArrays, tile_count: int, buffers: Buffers) -> int:
    """Move the message to the next finer mesh, where each node takes its parent's density."""
    old_tiles = buffers.scratch_tiles
    old_weights = buffers.scratch_weights
    copy_message(buffers.tiles, buffers.log2_weights, 0, tile_count, old_tiles, old_weights, 0)
    new_count = 0
    for index in range(tile_count):
        tile = old_tiles[index]
        for child in pyramid.children[pyramid.child_starts[tile] : pyramid.child_starts[tile + 1]]:
            copy_message(old_tiles, old_weights, index, 1, buffers.tiles, buffers.log2_weights, new_count)
            buffers.tiles[new_count] = child
            new_count += 1
    return new_count


@kernel
def _coarsen_message(pyramid: PyramidArrays, tile_count: int, buffers: Buffers) -> int:
    """Move the message to the next coarser mesh, where each node takes the mean density of its children."""
    tiles = buffers.tiles
    log2_weights = buffers.log2_weights
    old_tiles = buffers.scratch_tiles
    old_weights = buffers.scratch_weights
    tile_indices = buffers.tile_indices
    state_count = log2_weights.shape[1]
    copy_message(tiles, log2_weights, 0, tile_count, old_tiles, old_weights, 0)
    new_count = 0
    for index in range(tile_count):
        tile = old_tiles[index]
        parent = pyramid.parent[tile]
        is_new = tile_indices[parent] < 0
        if is_new:
            tile_indices[parent] = new_count
            tiles[new_count] = parent
            new_count += 1
        for state in range(state_count):
            value = load(old_weights, index * state_count + state) + (
                pyramid.log2_area[tile] - pyramid.log2_area[parent]
            )
            if not is_new:
                total = load(log2_weights, tile_indices[parent] * state_count + state)
                value = max(total, value) + log2(1 + exp2(min(total, value) - max(total, value)))
            store(log2_weights, tile_indices[parent] * state_count + state, value)
    tile_indices[tiles[:new_count]] = -1
    return new_count


@inline_kernel
def copy_message(
    source_tiles: np.ndarray,
    source_weights: np.ndarray,
    source_start: int,
    tile_count: int,
    target_tiles: np.ndarray,
    target_weights: np.ndarray,
    target_start: int,
) -> None:
    """Copy `tile_count` tiles of a message, with their weights."""
    state_count = source_weights.shape[1]
    for index in range(tile_count):
        target_tiles[target_start + index] = source_tiles[source_start + index]
    for index in range(tile_count * state_count):
        value = load(source_weights, source_start * state_count + index)
        store(target_weights, target_start * state_count + index, value)


@kernel
def prune_message(
    pyramid: PyramidArrays,
    look_ahead: LookAhead,
    step_index: int,
    threshold: float,
    tile_count: int,
    buffers: Buffers,
    log2_scale: np.ndarray,
) -> int:
    """Drop the tiles whose score is `threshold` (log₂) below the best for every member, and rescale the rest.

    A score is a tile's weight times its look-ahead weight. `log2_scale` receives what was subtracted in each lane.
    Returns the number of tiles left, or 0 if any member has no path.
    """
    tiles = buffers.tiles
    log2_weights = buffers.log2_weights
    scores = buffers.scratch_weights
    nodes_per_tile = pyramid.nodes_per_tile
    log2_area = pyramid.log2_area
    rows = pyramid.row
    cols = pyramid.col
    state_count = log2_weights.shape[1]
    target_row = look_ahead.row[step_index]
    target_col = look_ahead.col[step_index]
    radius = look_ahead.radius[step_index]
    penalty = look_ahead.penalty[step_index]
    best_score = broadcast(LOG_ZERO)
    best_mass = broadcast(LOG_ZERO)
    for index in range(tile_count):
        tile = tiles[index]
        mass = load(log2_weights, index * state_count)
        for state in range(1, state_count):
            mass = max(mass, load(log2_weights, index * state_count + state))
        mass = mass + load_nodes(log2_area, tile, nodes_per_tile)
        row_offset = load_nodes(rows, tile, nodes_per_tile) - target_row
        col_offset = load_nodes(cols, tile, nodes_per_tile) - target_col
        distance = max(sqrt(row_offset * row_offset + col_offset * col_offset) - radius, 0)
        score = mass - distance * distance * penalty
        store(scores, index, score)
        best_mass = select_above(score, best_score, mass, best_mass)
        best_score = max(best_score, score)
    if nodes_per_tile > 1:
        best_mass = broadcast(reduce_max(select_above(reduce_max(best_score), best_score, LOG_ZERO, best_mass)))
        best_score = broadcast(reduce_max(best_score))
    if reduce_min(best_score) < LOG_ZERO_THRESHOLD:
        return 0
    min_score = max(best_score - threshold, LOG_ZERO_THRESHOLD)
    kept_count = 0
    for index in range(tile_count):
        if reduce_max(load(scores, index) - min_score) > 0:
            for state in range(state_count):
                value = max(load(log2_weights, index * state_count + state) - best_mass, LOG_ZERO)
                store(log2_weights, kept_count * state_count + state, value)
            tiles[kept_count] = tiles[index]
            kept_count += 1
    store(log2_scale, 0, best_mass)
    return kept_count


@kernel
def compute_normalisers(pyramid: PyramidArrays, model: TransitionModel, transition: int, tiles: np.ndarray) -> None:
    """Fill `model.log2_normaliser` for one transition, on the `tiles` of its mesh that hold water."""
    move_lists = pyramid.move_list_indices
    move_starts = pyramid.move_list_starts
    shifts = pyramid.shifts
    kinds = pyramid.kinds
    log2_area = pyramid.log2_area
    selection = model.log2_selection
    kernel_count = model.move_weights.shape[1]
    for kernel_index in range(kernel_count):
        weights = model.move_weights[transition, kernel_index]
        for tile in tiles:
            at_source = load(selection, tile * kernel_count + kernel_index) if len(selection) else broadcast(0)
            total = broadcast(0)
            for move in range(move_starts[move_lists[tile]], move_starts[move_lists[tile] + 1]):
                if pyramid.nodes_per_tile > 1:
                    total = total + load(weights, kinds[move])
                    continue
                target = tile + shifts[move]
                at_target = load(selection, target * kernel_count + kernel_index) if len(selection) else broadcast(0)
                total = total + load(weights, kinds[move]) * exp2(min(at_target - at_source + log2_area[target], 100))
            index = (model.normaliser_offsets[transition] + tile) * kernel_count + kernel_index
            store(model.log2_normaliser, index, 0 - at_source - log2(max(total, 1e-36)))
