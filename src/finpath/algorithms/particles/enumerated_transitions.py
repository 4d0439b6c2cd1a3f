"""Exact transitions for a stencil small enough to enumerate every move of every particle.

The transition probabilities are the same as the exact solver's.
"""

from typing import NamedTuple

import numpy as np
from numba import njit

from finpath.algorithms.particles.particle_set import ParticleSet, create_exact_particles
from finpath.algorithms.particles.transitions import AncestorBuffer
from finpath.grid.connectivity import ALL_EDGES
from finpath.grid.detours import BLOCKED, LENGTH_UNITS_PER_CELL, STRAIGHT, compute_move_codes
from finpath.grid.grid import Grid
from finpath.model.stencil import Stencil

MAX_MOVE_CACHE_BYTES = 200_000_000
_UNCACHED_SLOT = 0
_OPEN_WATER_SLOT = 1
_FIRST_COASTAL_SLOT = 2


class _MoveCache(NamedTuple):
    """The moves from recently visited cells near land. All cells in open water share one slot.

    Attributes:
        cell_slots: int32 (cells,) slot of each cell.
        slot_cells: int32 (slots,) cell of each coastal slot.
        codes: uint16 (slots, moves), from `compute_move_codes`.
        normalisers: (slots, states) sum of the weights of the moves.
        coastal_count: (1,) number of coastal slots in use. It is an array so that a kernel can update it.
    """

    cell_slots: np.ndarray
    slot_cells: np.ndarray
    codes: np.ndarray
    normalisers: np.ndarray
    coastal_count: np.ndarray


class EnumeratedTransitions:
    """Implements `ParticleTransitions` without sampling."""

    def __init__(self, grid: Grid, stencil: Stencil) -> None:
        self.stencil = stencil
        self._grid = grid
        cell_count = grid.water.size
        state_count, move_count = stencil.weights.shape
        self.max_ancestors = move_count
        self._shifts = stencil.offsets @ np.array([grid.shape[1], 1])
        code_lengths = np.arange(stencil.max_step_cells * LENGTH_UNITS_PER_CELL + 2) / LENGTH_UNITS_PER_CELL
        self._detour_weights = stencil.compute_detour_weights(code_lengths)
        bytes_per_slot = 2 * move_count + 8 * state_count + 4
        self._capacity = min(MAX_MOVE_CACHE_BYTES // bytes_per_slot, cell_count)
        slot_count = _FIRST_COASTAL_SLOT + self._capacity
        self._cache = _MoveCache(
            cell_slots=np.zeros(cell_count, np.int32),
            slot_cells=np.zeros(slot_count, np.int32),
            codes=np.zeros((slot_count, move_count), np.uint16),
            normalisers=np.zeros((slot_count, state_count)),
            coastal_count=np.zeros(1, np.int64),
        )
        self._cache.normalisers[_OPEN_WATER_SLOT] = stencil.weights.sum(axis=1)
        # Scratch buffers. `_cell_sums` and `_particle_numbers` are all zero between calls.
        self._cell_sums = np.zeros(cell_count)
        self._particle_numbers = np.zeros(cell_count, np.int32)
        self._reached_cells = np.empty(cell_count + 1, np.int32)

    def propagate_forward(
        self,
        state: int,
        particles: ParticleSet,
        auxiliary_weights: np.ndarray,
        particle_count: int,
        rng: np.random.Generator,
    ) -> ParticleSet:
        """Compute the exact weight that `particles` send to each cell. The last three arguments are unused."""
        weights = particles.weights / self._get_normalisers(state, particles.cells)
        return create_exact_particles(*self._convolve_weights(state, particles.cells, weights))

    def propagate_backward(self, state: int, particles: ParticleSet) -> ParticleSet:
        """Compute, for each cell, the sum over `particles` of weight × the probability of moving to the particle."""
        cells, sums = self._convolve_weights(state, particles.cells, particles.weights)
        return create_exact_particles(cells, sums / self._get_normalisers(state, cells))

    def find_ancestors(
        self, state: int, particles: ParticleSet, targets: np.ndarray, offset: float, output: AncestorBuffer
    ) -> None:
        """Write every move from `particles` to each cell of `targets`. `offset` is unused."""
        normalisers = self._get_normalisers(state, particles.cells)
        self._particle_numbers[particles.cells] = np.arange(1, len(normalisers) + 1)
        output.starts[0] = 0
        for batch in self._split_into_batches(len(targets)):
            _enumerate_ancestors(
                targets[batch],
                self._load_slots(targets[batch]),
                self._cache.codes,
                self._shifts,
                self.stencil.weights[state],
                self._detour_weights[state],
                self._particle_numbers,
                particles.weights,
                normalisers,
                output.starts[batch.start :],
                output.ancestors,
                output.transition_probabilities,
                output.backward_weights,
            )
        self._particle_numbers[particles.cells] = 0

    def _convolve_weights(self, state: int, cells: np.ndarray, weights: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Apply the unnormalised kernel to the `weights` of `cells`. Return the sorted cells reached and their sums."""
        reached_count = 0
        for batch in self._split_into_batches(len(cells)):
            reached_count = _scatter_weights(
                cells[batch],
                self._load_slots(cells[batch]),
                self._cache.codes,
                self._shifts,
                self.stencil.weights[state],
                self._detour_weights[state],
                weights[batch],
                self._cell_sums,
                self._reached_cells,
                reached_count,
            )
        reached_cells = np.sort(self._reached_cells[:reached_count])
        sums = self._cell_sums[reached_cells]
        self._cell_sums[reached_cells] = 0
        return reached_cells, sums

    def _get_normalisers(self, state: int, cells: np.ndarray) -> np.ndarray:
        batches = self._split_into_batches(len(cells))
        return np.concatenate([self._cache.normalisers[self._load_slots(cells[batch]), state] for batch in batches])

    def _split_into_batches(self, cell_count: int) -> list[slice]:
        """Split cells into batches that fit the cache."""
        return [slice(start, start + self._capacity) for start in range(0, cell_count, self._capacity)]

    def _load_slots(self, cells: np.ndarray) -> np.ndarray:
        """Return the cache slots of `cells`, computing any missing moves. The cache is cleared if it could overflow."""
        cache = self._cache
        slots = cache.cell_slots[cells]
        uncached_count = len(slots) - np.count_nonzero(slots)
        if not uncached_count:
            return slots
        if cache.coastal_count[0] + uncached_count > self._capacity:
            cache.cell_slots[cache.slot_cells[_FIRST_COASTAL_SLOT:][: cache.coastal_count[0]]] = _UNCACHED_SLOT
            cache.coastal_count[0] = 0
        _fill_cache(
            cells,
            self._grid.open_edge_mask,
            self._grid.neighbour_mask,
            self.stencil.offsets,
            self.stencil.max_step_cells,
            self.stencil.weights,
            self._detour_weights,
            cache,
        )
        return cache.cell_slots[cells]


@njit(cache=True, nogil=True)
def _fill_cache(
    cells: np.ndarray,
    open_edge_mask: np.ndarray,
    neighbour_mask: np.ndarray,
    offsets: np.ndarray,
    max_step_cells: float,
    straight_weights: np.ndarray,
    detour_weights: np.ndarray,
    cache: _MoveCache,
) -> None:
    """Assign a slot to each of `cells` that has none, and compute the move codes and normalisers of coastal cells."""
    for cell in cells:
        if cache.cell_slots[cell] != _UNCACHED_SLOT:
            continue
        row, col = divmod(np.int64(cell), open_edge_mask.shape[1])
        if _is_open_water(open_edge_mask, row, col, int(max_step_cells)):
            cache.cell_slots[cell] = _OPEN_WATER_SLOT
            continue
        slot = _FIRST_COASTAL_SLOT + cache.coastal_count[0]
        cache.coastal_count[0] += 1
        cache.cell_slots[cell] = slot
        cache.slot_cells[slot] = cell
        codes = compute_move_codes(open_edge_mask, neighbour_mask, row, col, offsets, max_step_cells)
        for state in range(len(straight_weights)):
            total = 0.0
            for move in range(len(codes)):
                code = codes[move]
                cache.codes[slot, move] = code
                if code != BLOCKED:
                    total += straight_weights[state, move] if code == STRAIGHT else detour_weights[state, code]
            cache.normalisers[slot, state] = total


@njit(inline="always")
def _is_open_water(open_edge_mask: np.ndarray, row: int, col: int, radius: int) -> bool:
    """Test whether all cells within `radius` rows and columns are on the grid and have no closed edge."""
    row_count, col_count = open_edge_mask.shape
    common_edges = 0
    if radius <= row < row_count - radius and radius <= col < col_count - radius:
        common_edges = ALL_EDGES
        for other_row in range(row - radius, row + radius + 1):
            for other_col in range(col - radius, col + radius + 1):
                common_edges &= open_edge_mask[other_row, other_col]
    return common_edges == ALL_EDGES


@njit(cache=True, nogil=True)
def _scatter_weights(
    cells: np.ndarray,
    slots: np.ndarray,
    codes: np.ndarray,
    shifts: np.ndarray,
    straight_weights: np.ndarray,
    detour_weights: np.ndarray,
    weights: np.ndarray,
    cell_sums: np.ndarray,
    reached_cells: np.ndarray,
    reached_count: int,
) -> int:
    """Add weight × kernel to `cell_sums`, append newly reached cells to `reached_cells`, and return their new count."""
    for particle in range(len(cells)):
        cell = cells[particle]
        cell_codes = codes[slots[particle]]
        weight = weights[particle]
        for move in range(len(shifts)):
            code = cell_codes[move]
            if code != BLOCKED:
                target = np.uint64(cell + shifts[move])
                old_sum = cell_sums[target]
                new_sum = old_sum + weight * (straight_weights[move] if code == STRAIGHT else detour_weights[code])
                cell_sums[target] = new_sum
                if old_sum == 0 and new_sum > 0:
                    reached_cells[reached_count] = target
                    reached_count += 1
    return reached_count


@njit(cache=True, nogil=True, error_model="numpy")
def _enumerate_ancestors(
    targets: np.ndarray,
    slots: np.ndarray,
    codes: np.ndarray,
    shifts: np.ndarray,
    straight_weights: np.ndarray,
    detour_weights: np.ndarray,
    particle_numbers: np.ndarray,
    weights: np.ndarray,
    normalisers: np.ndarray,
    starts: np.ndarray,
    ancestors: np.ndarray,
    transition_probabilities: np.ndarray,
    backward_weights: np.ndarray,
) -> None:
    """Fill in the four arrays of an `AncestorBuffer`. `particle_numbers` is 1 + the particle in each cell, or 0.

    The unnormalised kernel is symmetric, so the moves into a cell are read from the moves out of it.
    """
    entry = np.uint64(starts[0])
    for target in range(len(targets)):
        cell = targets[target]
        cell_codes = codes[slots[target]]
        for move in range(len(shifts)):
            code = cell_codes[move]
            particle_number = 0 if code == BLOCKED else particle_numbers[np.uint64(cell + shifts[move])]
            if particle_number:
                ancestor = np.uint32(particle_number - 1)
                kernel_weight = straight_weights[move] if code == STRAIGHT else detour_weights[code]
                probability = kernel_weight / normalisers[ancestor]
                ancestors[entry] = ancestor
                transition_probabilities[entry] = probability
                backward_weights[entry] = probability * weights[ancestor]
                entry += np.uint64(1)
        starts[target + 1] = entry
