"""Backward sampling of paths through nodes and states, from stored forward messages."""

from typing import NamedTuple

import numpy as np

from finpath.algorithms.hmm.recursion_kernels import Trellis
from finpath.algorithms.hmm.simd import (
    LANES,
    LOG_ZERO,
    broadcast,
    exp2,
    inline_kernel,
    kernel,
    load,
    load_nodes,
    reduce_max,
    reduce_sum,
    select_above,
    store,
)
from finpath.algorithms.hmm.transition_kernels import (
    COARSEN,
    REFINE,
    START,
    Buffers,
    TransitionModel,
    copy_message,
    switch_states,
)
from finpath.grid.pyramid import PyramidArrays


class PathHeads(NamedTuple):
    """The earliest sampled point of each path. Arrays have shape (paths,)."""

    lane: np.ndarray
    node: np.ndarray
    state: np.ndarray
    log_probability: np.ndarray
    """Of the path from that point on."""
    is_greedy: np.ndarray
    """Whether it always takes the most probable predecessor."""

    def copy(self) -> PathHeads:
        """Return a copy that shares no memory."""
        return PathHeads._make(values.copy() for values in self)


def sample_final_points(
    pyramid: PyramidArrays, trellis: Trellis, lanes: np.ndarray, is_greedy: np.ndarray, rng: np.random.Generator
) -> PathHeads:
    """Sample each path's node and state from the last forward message of its lane."""
    last_message = slice(trellis.starts[-2], trellis.starts[-1])
    log2_weights = trellis.log2_weights[last_message]
    nodes = (trellis.tiles[last_message, None] * pyramid.nodes_per_tile + np.arange(pyramid.nodes_per_tile)).ravel()
    path_count = len(lanes)
    heads = PathHeads(
        lanes, np.zeros(path_count, np.int32), np.zeros(path_count, np.int8), np.zeros(path_count), is_greedy
    )
    for lane in np.unique(lanes):
        log2_density = log2_weights[:, :, lane] if pyramid.nodes_per_tile == 1 else log2_weights.reshape(-1, 1)
        log2_mass = log2_density + pyramid.log2_area[nodes, None].astype(float)
        weights = np.exp2(log2_mass - log2_mass.max()).ravel()
        in_lane = lanes == lane
        draws = rng.choice(len(weights), in_lane.sum(), p=weights / weights.sum())
        draws = np.where(is_greedy[in_lane], weights.argmax(), draws)
        heads.node[in_lane] = nodes[draws // log2_mass.shape[1]]
        heads.state[in_lane] = draws % log2_mass.shape[1]
        heads.log_probability[in_lane] = np.log(weights[draws] / weights.sum())
    return heads


@kernel
def sample_block(
    pyramid: PyramidArrays,
    model: TransitionModel,
    transitions: np.ndarray,
    trellis: Trellis,
    heads: PathHeads,
    rng: np.random.Generator,
    buffers: Buffers,
    nodes: np.ndarray,
    states: np.ndarray,
) -> None:
    """Extend `heads` from a block's last step to the step before it. `nodes` and `states` have shape (paths, steps)."""
    tile_indices = buffers.tile_indices
    departing = buffers.scratch_weights
    nodes_per_tile = pyramid.nodes_per_tile
    move_lists = pyramid.move_list_indices
    move_starts = pyramid.move_list_starts
    shifts = pyramid.shifts
    move_kinds = pyramid.kinds
    child_starts = pyramid.child_starts
    move_weights = model.move_weights
    state_kernels = model.state_kernels
    state_count = len(state_kernels)
    forward = trellis.log2_weights
    capacity = max(np.diff(move_starts).max(), np.diff(child_starts).max(), state_count) + LANES
    candidates = np.empty(capacity, np.int32)
    log2_terms = np.empty(capacity, np.float32)
    factors = np.empty(capacity, np.float32)
    for step_index in range(len(transitions) - 1, -1, -1):
        nodes[:, step_index] = heads.node
        states[:, step_index] = heads.state
        transition = transitions[step_index]
        if transition == START:
            break
        start = trellis.starts[step_index]
        tile_count = trellis.starts[step_index + 1] - start
        _prepare_departures(pyramid, model, transition, trellis, start, tile_count, buffers)

        for path in range(len(heads.node)):
            node = heads.node[path]
            state = heads.state[path]
            lane = heads.lane[path]
            kernel_index = state_kernels[state]
            candidate_count = 0
            if transition == REFINE:
                heads.node[path] = pyramid.parent[node]
                continue
            if transition == COARSEN:
                for child in pyramid.children[child_starts[node] : child_starts[node + 1]]:
                    if tile_indices[child] >= 0:
                        candidates[candidate_count] = child
                        log2_terms[candidate_count] = departing[tile_indices[child], state, lane]
                        factors[candidate_count] = 1
                        candidate_count += 1
                node = pyramid.children[child_starts[node]]
            elif kernel_index >= 0:
                # Indices are unsigned, so that Numba does not test them for counting from the end.
                move_list = move_lists[node // nodes_per_tile]
                target_lane = np.uint32(lane + node % nodes_per_tile)
                for move in range(np.uint64(move_starts[move_list]), np.uint64(move_starts[move_list + 1])):
                    source = node + shifts[move]
                    weight = move_weights[transition, kernel_index, np.uint32(move_kinds[move]), target_lane]
                    source_tile = np.uint32(source if nodes_per_tile == 1 else source // LANES)
                    source_lane = np.uint32(lane if nodes_per_tile == 1 else source % LANES)
                    if weight > 0 and tile_indices[source_tile] >= 0:
                        slot = np.uint32(candidate_count)
                        log2_terms[slot] = departing[np.uint32(tile_indices[source_tile]), state, source_lane]
                        candidates[slot] = source
                        factors[slot] = weight
                        candidate_count += 1
            if candidate_count:
                uniform = -1.0 if heads.is_greedy[path] else rng.random()
                draw, probability = _sample_categorical(log2_terms, factors, candidate_count, uniform)
                node = candidates[draw]
                heads.log_probability[path] += np.log(probability)
            heads.node[path] = node
            if transition >= 0 and state_count > 1 and tile_indices[node] >= 0:
                entry_probability = model.entry_probability[transition, state, lane]
                for previous in range(state_count):
                    exit_probability = model.exit_probability[transition, previous, lane]
                    log2_terms[previous] = forward[start + tile_indices[node], previous, lane]
                    factors[previous] = exit_probability * entry_probability + (1 - exit_probability) * (
                        previous == state
                    )
                uniform = -1.0 if heads.is_greedy[path] else rng.random()
                heads.state[path], probability = _sample_categorical(log2_terms, factors, state_count, uniform)
                heads.log_probability[path] += np.log(probability)
        for index in range(tile_count):
            tile_indices[trellis.tiles[start + index]] = -1


@kernel
def _prepare_departures(
    pyramid: PyramidArrays,
    model: TransitionModel,
    transition: int,
    trellis: Trellis,
    start: int,
    tile_count: int,
    buffers: Buffers,
) -> None:
    """Index a forward message's tiles, and put the log₂ mass that leaves each in `buffers.scratch_weights`."""
    departing = buffers.scratch_weights
    state_count = len(model.state_kernels)
    kernel_count = model.log2_normaliser.shape[1]
    copy_message(trellis.tiles, trellis.log2_weights, start, tile_count, buffers.scratch_tiles, departing, 0)
    if transition >= 0:
        switch_states(model, transition, False, tile_count, departing)
    for index in range(tile_count):
        tile = trellis.tiles[start + index]
        buffers.tile_indices[tile] = index
        for state, kernel_index in enumerate(model.state_kernels):
            mass = load(departing, index * state_count + state) + load_nodes(
                pyramid.log2_area, tile, pyramid.nodes_per_tile
            )
            if transition >= 0 and kernel_index >= 0:
                normaliser_index = (model.normaliser_offsets[transition] + tile) * kernel_count + kernel_index
                mass = mass + load(model.log2_normaliser, normaliser_index)
            store(departing, index * state_count + state, mass)


@inline_kernel
def _sample_categorical(log2_terms: np.ndarray, factors: np.ndarray, count: int, uniform: float) -> tuple[int, float]:
    """Draw one of `count` outcomes with weights `factors` × 2^`log2_terms`, and return it with its probability.

    A negative `uniform` selects the mode. `log2_terms` is overwritten.
    """
    vector_count = -(-count // LANES)
    factors[count : vector_count * LANES] = 0
    log2_terms[count : vector_count * LANES] = LOG_ZERO
    peaks = broadcast(LOG_ZERO)
    for index in range(vector_count):
        peaks = max(peaks, select_above(load(factors, index), 0, load(log2_terms, index), LOG_ZERO))
    weights = log2_terms
    sums = broadcast(0)
    for index in range(vector_count):
        store(weights, index, exp2(min(load(log2_terms, index) - reduce_max(peaks), 0)) * load(factors, index))
        sums = sums + load(weights, index)
    total = reduce_sum(sums)
    if uniform >= 0:
        remaining = uniform * total
        for outcome in range(count):
            remaining -= weights[outcome]
            if remaining < 0:
                return outcome, weights[outcome] / total
    mode = int(weights[:count].argmax())
    return mode, weights[mode] / total
