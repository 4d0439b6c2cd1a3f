"""Weighted particle sets, their unbiased resampling without replacement, and a cache of them."""

from collections import OrderedDict
from collections.abc import Callable
from typing import NamedTuple

import numpy as np
from numba import njit

# Gives every cell a positive inclusion probability, even if its look-ahead is zero.
_MIN_PRIORITY = 1e-100
MAX_CACHE_BYTES = 150_000_000


class ParticleSet(NamedTuple):
    """Weighted particles. Particles in the same cell are merged into one.

    Attributes:
        cells: int32 (particles,) flat cell indices, sorted and distinct.
        weights: (particles,) importance weights.
        relative_variances: float32 (particles,) sampling variance of each weight, as a fraction of its square. It is 0
            for a weight that involved no sampling.
    """

    cells: np.ndarray
    weights: np.ndarray
    relative_variances: np.ndarray

    def select_particles(self, selection: np.ndarray) -> ParticleSet:
        """Return the subset that a mask or an index array selects."""
        return ParticleSet(self.cells[selection], self.weights[selection], self.relative_variances[selection])


def create_exact_particles(cells: np.ndarray, weights: np.ndarray) -> ParticleSet:
    """Create a particle set whose `weights` have no sampling variance."""
    return ParticleSet(cells, weights, np.zeros(len(cells), np.float32))


def compute_effective_sample_size(weights: np.ndarray, relative_variances: np.ndarray, max_size: int) -> float:
    """Compute the number of independent draws with the same sampling variance, up to `max_size`.

    If all `relative_variances` are 1, this is the usual (Σw)² / Σw².
    """
    normalised = weights / weights.sum()
    return 1 / max(float((normalised * normalised) @ relative_variances), 1 / max_size)


@njit(cache=True, nogil=True, error_model="numpy", fastmath=True)
def compute_priorities(weights: np.ndarray, lookahead: np.ndarray) -> np.ndarray:
    """Compute resampling priorities proportional to √(`weights` × `lookahead`). They sum to 1, or are all 0.

    The square root allocates particles to the tails, which later observations may favour.
    """
    priorities = np.empty(len(weights))
    total = 0.0
    for particle in range(len(weights)):
        priorities[particle] = np.sqrt(weights[particle] * lookahead[particle])
        total += priorities[particle]
    if total > 0:
        for particle in range(len(weights)):
            priorities[particle] /= total
    return priorities


@njit(cache=True, nogil=True, error_model="numpy", fastmath=True)
def sample_systematic(priorities: np.ndarray, max_count: int, offset: float) -> tuple[np.ndarray, np.ndarray]:
    """Draw distinct indices by systematic sampling without replacement.

    An index has the inclusion probability min(c × priority, 1), with c chosen to give about `max_count` indices.

    Args:
        priorities: (candidates,) non-negative values on any scale.
        max_count: Maximum number of indices. If there are no more candidates than this, all are returned.
        offset: A uniform random number in [0, 1).

    Returns:
        The sorted indices, and the inclusion probability of each.
    """
    scale = 0.0
    previous_certain_count = 0
    if len(priorities) > max_count:
        # Fixed-point iteration for c, since the candidates whose probability is capped at 1 depend on it.
        while True:
            certain_count = 0
            uncertain_total = 0.0
            for index in range(len(priorities)):
                priority = priorities[index] + _MIN_PRIORITY
                certain_count += priority * scale >= 1
                uncertain_total += 0.0 if priority * scale >= 1 else priority
            if certain_count >= max_count or (scale > 0 and certain_count <= previous_certain_count + max_count // 200):
                break
            scale = (max_count - certain_count) / uncertain_total
            previous_certain_count = certain_count
    indices = np.empty(max_count + 1, np.int64)
    probabilities = np.empty(max_count + 1)
    count = 0
    for index in range(len(priorities)):
        probability = min((priorities[index] + _MIN_PRIORITY) * scale, 1.0) if scale else 1.0
        offset += probability
        if offset >= 1 and count <= max_count:
            indices[count] = index
            probabilities[count] = probability
            offset -= 1
            count += 1
    return indices[:count], probabilities[:count]


def resample_systematic(
    candidates: ParticleSet, priorities: np.ndarray, max_count: int, rng: np.random.Generator
) -> tuple[ParticleSet, np.ndarray]:
    """Reduce `candidates` to at most `max_count` particles by systematic resampling without replacement.

    Each weight is divided by its inclusion probability (Horvitz–Thompson), so every cell keeps its expected weight.

    Returns:
        The resampled particles, and their indices in `candidates`.
    """
    indices, probabilities = sample_systematic(priorities, max_count, rng.random())
    relative_variances = (1 - probabilities * (1 - candidates.relative_variances[indices])).astype(np.float32)
    return ParticleSet(
        candidates.cells[indices], candidates.weights[indices] / probabilities, relative_variances
    ), indices


class BlockCache:
    """An LRU cache of the particle sets of blocks of steps. An evicted block is recomputed, with the same result."""

    def __init__(self, compute_block: Callable[[int], list[ParticleSet]]) -> None:
        self._compute_block = compute_block
        self._blocks: OrderedDict[int, list[ParticleSet]] = OrderedDict()
        self._block_bytes: dict[int, int] = {}
        self._total_bytes = 0

    def __getitem__(self, block_index: int) -> list[ParticleSet]:
        if block_index not in self._blocks:
            self[block_index] = self._compute_block(block_index)
        self._blocks.move_to_end(block_index)
        return self._blocks[block_index]

    def __setitem__(self, block_index: int, particle_sets: list[ParticleSet]) -> None:
        byte_count = sum(array.nbytes for particles in particle_sets for array in particles)
        self._total_bytes += byte_count - self._block_bytes.get(block_index, 0)
        self._block_bytes[block_index] = byte_count
        self._blocks[block_index] = particle_sets
        self._blocks.move_to_end(block_index)
        while self._total_bytes > MAX_CACHE_BYTES and len(self._blocks) > 1:
            evicted_index, _ = self._blocks.popitem(last=False)
            self._total_bytes -= self._block_bytes.pop(evicted_index)
