"""Importance-sampled transitions for a stencil too large to enumerate for every particle.

Moves are straight lines through water. A move that would need a detour around land within one step is omitted.
"""

import numpy as np
from numba import njit
from scipy import ndimage

from finpath.algorithms.particles.particle_set import ParticleSet
from finpath.algorithms.particles.transitions import AncestorBuffer
from finpath.grid.connectivity import ALL_EDGES
from finpath.grid.distance import has_line_of_sight
from finpath.grid.grid import Grid
from finpath.model.stencil import Stencil

PROPOSALS_PER_PARTICLE = 12
# The proposal is a defensive mixture of the kernel and a uniform distribution, so that rare long moves are sampled.
_UNIFORM_MIXTURE_WEIGHT = 0.25
_ANCESTOR_DRAWS = 32
_GOLDEN_RATIO_CONJUGATE = (5**0.5 - 1) / 2
# A cell's normaliser is summed move by move out to this radius in cells, and estimated by ray casting beyond.
_EXACT_RADIUS = 6
_RAY_COUNT = 64
_RAY_ANGLES = (np.arange(_RAY_COUNT) + 0.5) * 2 * np.pi / _RAY_COUNT
_RAY_ROW_STEPS = np.sin(_RAY_ANGLES)
_RAY_COL_STEPS = np.cos(_RAY_ANGLES)


class SampledTransitions:
    """Implements `ParticleTransitions` by sampling moves and ancestors."""

    max_ancestors = _ANCESTOR_DRAWS + 1

    def __init__(self, grid: Grid, stencil: Stencil) -> None:
        self.stencil = stencil
        self._open_edge_mask = grid.open_edge_mask
        # A cell's clearance is its chessboard distance to the nearest cell with a closed edge.
        clearance = ndimage.distance_transform_cdt(grid.open_edge_mask == ALL_EDGES)
        self._clearance = np.minimum(clearance, 2**14).astype(np.int16)
        state_count = len(stencil.weights)
        radius = int(stencil.max_step_cells)
        lengths = np.hypot(*stencil.offsets.T)

        order = np.argsort(lengths, kind="stable")
        self._sorted_offsets = stencil.offsets[order]
        weights = np.ascontiguousarray(stencil.weights[:, order])
        kernel_component = (1 - _UNIFORM_MIXTURE_WEIGHT) * weights / weights.sum(axis=1, keepdims=True)
        proposal = kernel_component + _UNIFORM_MIXTURE_WEIGHT / len(lengths)
        self._proposal_cdf = np.cumsum(proposal, axis=1)
        self._importance_ratios = weights / proposal

        # The kernel by absolute row and column offset. Its last column is zero, for offsets beyond the stencil.
        self._kernel_quadrant = np.zeros((state_count, radius + 1, radius + 2))
        self._kernel_quadrant[:, *np.abs(stencil.offsets.T)] = stencil.weights
        rings = np.rint(lengths).astype(int)
        ring_weights = [np.bincount(rings, row, radius + _EXACT_RADIUS + 2) for row in stencil.weights]
        self._cumulative_ring_weights = np.cumsum(ring_weights, axis=1)
        self._exact_offsets = stencil.offsets[rings <= _EXACT_RADIUS]
        self._normalisers = np.zeros((grid.water.size, state_count), np.float32)  # 0 until computed.

    def propagate_forward(
        self,
        state: int,
        particles: ParticleSet,
        auxiliary_weights: np.ndarray,
        particle_count: int,
        rng: np.random.Generator,
    ) -> ParticleSet:
        """Estimate the weight that `particles` send to each cell.

        Half of the proposals are allocated by `auxiliary_weights`, and half equally among the particles.
        """
        allocation = particle_count * PROPOSALS_PER_PARTICLE / 2 * (auxiliary_weights + 1 / len(auxiliary_weights))
        proposal_counts = np.ceil(allocation).astype(np.int64)
        cells, weights = _propose_moves(
            self._open_edge_mask,
            self._clearance,
            self._sorted_offsets,
            self._proposal_cdf[state],
            self._importance_ratios[state],
            particles.cells,
            particles.weights / self._get_normalisers(state, particles.cells),
            proposal_counts,
            rng.random(proposal_counts.sum()),
        )
        # Sorting cells with their indices packed into the low 32 bits is much faster than argsort.
        packed = np.sort(cells << 32 | np.arange(len(cells)))
        return ParticleSet(*_merge_duplicate_cells(packed, weights))

    def find_ancestors(
        self, state: int, particles: ParticleSet, targets: np.ndarray, offset: float, output: AncestorBuffer
    ) -> None:
        """Write a systematic sample, at `offset`, of the moves from `particles` to each cell of `targets`."""
        col_count = self._open_edge_mask.shape[1]
        rows, cols = np.divmod(particles.cells.astype(np.int64), col_count)
        target_rows = targets // col_count
        radius = int(self.stencil.max_step_cells)
        candidate_starts = np.searchsorted(rows, target_rows - radius)
        candidate_stops = np.searchsorted(rows, target_rows + radius, "right")
        normalisers = self._get_normalisers(state, particles.cells)
        _sample_ancestors(
            self._open_edge_mask,
            self._clearance,
            self._kernel_quadrant[state],
            rows,
            cols,
            particles.weights / normalisers,
            normalisers,
            targets,
            candidate_starts,
            candidate_stops,
            offset,
            *output,
        )

    def _get_normalisers(self, state: int, cells: np.ndarray) -> np.ndarray:
        """Return the total weight of the possible moves from each of `cells`, computing it on first use."""
        _compute_normalisers(
            self._open_edge_mask,
            self._clearance,
            self._kernel_quadrant,
            self._cumulative_ring_weights,
            self._exact_offsets,
            cells[self._normalisers[cells, 0] == 0],
            self._normalisers,
        )
        return self._normalisers[cells, state].astype(float)


@njit(cache=True, nogil=True, error_model="numpy")
def _is_visible(
    open_edge_mask: np.ndarray, clearance: np.ndarray, row: int, col: int, to_row: int, to_col: int
) -> bool:
    """Return `has_line_of_sight`, using ray marching on `clearance` to skip open water."""
    length = max(abs(to_row - row), abs(to_col - col))
    travelled = 0.0
    free_distance = clearance[row, col]
    while free_distance >= 2:
        travelled += free_distance - 1.25
        if travelled >= length:
            return True
        fraction = travelled / length
        ray_row = int(row + fraction * (to_row - row) + 0.5)
        ray_col = int(col + fraction * (to_col - col) + 0.5)
        free_distance = clearance[ray_row, ray_col]
    return has_line_of_sight(open_edge_mask, row, col, to_row, to_col)


@njit(nogil=True, error_model="numpy")
def _cast_ray(open_edge_mask: np.ndarray, clearance: np.ndarray, row: int, col: int, ray: int, max_length: int) -> int:
    """Return the distance in cells from a cell to land in the direction of `ray`, up to `max_length`."""
    ray_row = row
    ray_col = col
    length = 0
    while length < max_length:
        stride = max(clearance[ray_row, ray_col] - 1, 1)
        # Adding 1 before truncation makes coordinates just below 0 round correctly.
        to_row = int(row + (length + stride) * _RAY_ROW_STEPS[ray] + 1.5) - 1
        to_col = int(col + (length + stride) * _RAY_COL_STEPS[ray] + 1.5) - 1
        if clearance[ray_row, ray_col] < 2 and not has_line_of_sight(open_edge_mask, ray_row, ray_col, to_row, to_col):
            break
        ray_row = to_row
        ray_col = to_col
        length = min(length + stride, max_length)
    return length


@njit(cache=True, nogil=True, error_model="numpy")
def _compute_normalisers(
    open_edge_mask: np.ndarray,
    clearance: np.ndarray,
    kernel_quadrant: np.ndarray,
    cumulative_weights: np.ndarray,
    exact_offsets: np.ndarray,
    cells: np.ndarray,
    normalisers: np.ndarray,
) -> None:
    """Write the total weight of the possible moves from each of `cells` to (grid cells, states) `normalisers`.

    `cumulative_weights` is (states, radii): the kernel's weight out to each integer radius.
    """
    row_count, col_count = open_edge_mask.shape
    state_count = len(cumulative_weights)
    max_length = kernel_quadrant.shape[1]
    sums = np.empty(state_count)
    for cell in cells:
        row, col = divmod(np.int64(cell), col_count)
        is_open_water = clearance[row, col] >= max_length
        if clearance[row, col] <= _EXACT_RADIUS:
            sums[:] = 0.0
            for move in range(len(exact_offsets)):
                to_row = row + exact_offsets[move, 0]
                to_col = col + exact_offsets[move, 1]
                is_on_grid = 0 <= to_row < row_count and 0 <= to_col < col_count
                if is_on_grid and has_line_of_sight(open_edge_mask, row, col, to_row, to_col):
                    for state in range(state_count):
                        sums[state] += kernel_quadrant[state, abs(to_row - row), abs(to_col - col)]
        else:
            for state in range(state_count):
                sums[state] = cumulative_weights[state, -1 if is_open_water else _EXACT_RADIUS]
        if not is_open_water:
            for ray in range(_RAY_COUNT):
                length = _cast_ray(open_edge_mask, clearance, row, col, ray, max_length)
                for state in range(state_count):
                    outer_weight = cumulative_weights[state, length] - cumulative_weights[state, _EXACT_RADIUS]
                    sums[state] += max(outer_weight, 0.0) / _RAY_COUNT
        for state in range(state_count):
            normalisers[cell, state] = sums[state]


@njit(cache=True, nogil=True, error_model="numpy")
def _propose_moves(
    open_edge_mask: np.ndarray,
    clearance: np.ndarray,
    offsets: np.ndarray,
    proposal_cdf: np.ndarray,
    importance_ratios: np.ndarray,
    cells: np.ndarray,
    weights: np.ndarray,
    proposal_counts: np.ndarray,
    uniforms: np.ndarray,
) -> tuple[np.ndarray, np.ndarray]:
    """Sample each particle's moves, stratified by length. Return the targets and weights of those within water."""
    row_count, col_count = open_edge_mask.shape
    targets = np.empty(len(uniforms), np.int64)
    target_weights = np.empty(len(uniforms))
    draw_count = 0
    accepted_count = 0
    for particle in range(len(cells)):
        row, col = divmod(np.int64(cells[particle]), col_count)
        for stratum in range(proposal_counts[particle]):
            quantile = (stratum + uniforms[draw_count]) / proposal_counts[particle]
            draw_count += 1
            # Branchless binary search of the CDF.
            move = 0
            span = len(proposal_cdf)
            while span > 1:
                move += span // 2 * (proposal_cdf[np.uint64(move + span // 2 - 1)] <= quantile)
                span -= span // 2
            to_row = row + offsets[move, 0]
            to_col = col + offsets[move, 1]
            is_on_grid = 0 <= to_row < row_count and 0 <= to_col < col_count
            if is_on_grid and _is_visible(open_edge_mask, clearance, row, col, to_row, to_col):
                targets[accepted_count] = to_row * col_count + to_col
                target_weights[accepted_count] = weights[particle] * importance_ratios[move] / proposal_counts[particle]
                accepted_count += 1
    return targets[:accepted_count], target_weights[:accepted_count]


@njit(cache=True, nogil=True, error_model="numpy")
def _merge_duplicate_cells(
    packed: np.ndarray, proposal_weights: np.ndarray
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Sum the proposals in each cell into the fields of a `ParticleSet`. `packed` is sorted cell << 32 | proposal."""
    cells = np.empty(len(packed), np.int32)
    weights = np.empty(len(packed))
    relative_variances = np.empty(len(packed), np.float32)
    count = 0
    for key in packed:
        cell = key >> 32
        weight = proposal_weights[key & 0xFFFFFFFF]
        if count and cells[count - 1] == cell:
            weights[count - 1] += weight
            fraction = weight / weights[count - 1]
            relative_variances[count - 1] = relative_variances[count - 1] * (1 - fraction) ** 2 + fraction**2
        elif weight > 0:
            cells[count] = cell
            weights[count] = weight
            relative_variances[count] = 1
            count += 1
    return cells[:count], weights[:count], relative_variances[:count]


@njit(cache=True, nogil=True, error_model="numpy", fastmath=True)
def _sample_ancestors(
    open_edge_mask: np.ndarray,
    clearance: np.ndarray,
    kernel_quadrant: np.ndarray,
    rows: np.ndarray,
    cols: np.ndarray,
    weights: np.ndarray,
    normalisers: np.ndarray,
    targets: np.ndarray,
    candidate_starts: np.ndarray,
    candidate_stops: np.ndarray,
    offset: float,
    starts: np.ndarray,
    ancestors: np.ndarray,
    transition_probabilities: np.ndarray,
    backward_weights: np.ndarray,
) -> None:
    """Fill in the four arrays of an `AncestorBuffer` by systematic sampling of each target's candidate ancestors.

    Ancestors are first drawn as if there were no land, and only those drawn are tested for a line of sight. If land
    blocks more than half of the draws, every candidate is tested and the draws are repeated.
    """
    cumulative = np.empty(len(rows))
    zero_column = kernel_quadrant.shape[1] - 1
    entry = 0
    starts[0] = 0
    for target in range(len(targets)):
        row, col = divmod(np.int64(targets[target]), open_edge_mask.shape[1])
        # A low-discrepancy sequence gives each target a different offset.
        target_offset = (offset + targets[target] * _GOLDEN_RATIO_CONJUGATE) % 1
        for tests_all_candidates in (False, True):
            total = 0.0
            blocked_count = 0
            entry = starts[target]
            for source in range(np.uint64(candidate_starts[target]), np.uint64(candidate_stops[target])):
                row_distance = np.uint64(abs(rows[source] - row))
                col_distance = np.uint64(min(abs(cols[source] - col), zero_column))
                term = weights[source] * kernel_quadrant[row_distance, col_distance]
                if tests_all_candidates and term > 0:
                    term *= _is_visible(open_edge_mask, clearance, row, col, rows[source], cols[source])
                total += term
                cumulative[source] = total
            source = candidate_starts[target]
            draw_count = 0
            while total > 0 and draw_count < _ANCESTOR_DRAWS:
                threshold = total * (draw_count + target_offset) / _ANCESTOR_DRAWS
                # Branchless binary search, starting from the previous ancestor.
                span = candidate_stops[target] - source
                while span > 1:
                    source += span // 2 * (cumulative[np.uint64(source + span // 2 - 1)] <= threshold)
                    span -= span // 2
                draws_through_source = int(np.ceil(cumulative[source] / total * _ANCESTOR_DRAWS - target_offset))
                multiplicity = max(min(draws_through_source, _ANCESTOR_DRAWS) - draw_count, 1)
                draw_count += multiplicity
                source_row = rows[source]
                source_col = cols[source]
                kernel_weight = kernel_quadrant[abs(source_row - row), min(abs(source_col - col), zero_column)]
                probability = kernel_weight / normalisers[source]
                if probability > 0 and _is_visible(open_edge_mask, clearance, row, col, source_row, source_col):
                    ancestors[entry] = source
                    transition_probabilities[entry] = probability
                    backward_weights[entry] = multiplicity
                    entry += 1
                else:
                    blocked_count += multiplicity
            if blocked_count <= _ANCESTOR_DRAWS // 2:
                break
        starts[target + 1] = entry
