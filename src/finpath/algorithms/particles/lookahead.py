"""Look-ahead functions of the auxiliary particle filter: approximate likelihoods of later observations, by cell.

They decide which particles resampling keeps. The weights correct for that, so they affect variance and add no bias.
"""

from collections.abc import Callable
from functools import cache

import numpy as np
from numba import njit
from scipy.special import logsumexp

from finpath.algorithms.containers.anchors import find_anchor_steps
from finpath.algorithms.containers.cell_sets import EMPTY_SET, CellSetRegistry
from finpath.algorithms.particles.enumerated_transitions import EnumeratedTransitions
from finpath.algorithms.particles.likelihood import ParticleLikelihood
from finpath.algorithms.particles.particle_set import (
    BlockCache,
    ParticleSet,
    compute_priorities,
    create_exact_particles,
    resample_systematic,
)
from finpath.grid.limits import MAX_DISTANCE_INFLATION
from finpath.model.stencil import Stencil

_SPEED_INTERVAL_COUNT = 256


class ContainerLookahead:
    """A large-deviation estimate of the probability of reaching the next anchor in time.

    It is a smooth version of the acoustic container, and is zero outside it.
    """

    def __init__(self, likelihood: ParticleLikelihood, stencil: Stencil) -> None:
        observations = likelihood.observations
        self._col_count = likelihood.grid.shape[1]
        self._anchors = find_anchor_steps(observations)
        if observations.timeline.release_step is not None:
            self._anchors = np.union1d(self._anchors, [observations.timeline.release_step])
        self._sets = CellSetRegistry(likelihood.grid)
        self._get_anchor_set = cache(
            lambda pattern_index: self._sets.register_cells(likelihood.get_sparse_likelihood(pattern_index).cells)
        )
        self._pattern_indices = observations.pattern_indices
        self._max_speed = stencil.max_step_cells * MAX_DISTANCE_INFLATION
        self._rates = _compute_rate_function(stencil, np.linspace(0, self._max_speed, _SPEED_INTERVAL_COUNT + 1))

    def compute_lookahead(self, step: int, cells: np.ndarray, end_step: int) -> np.ndarray:
        """Compute the relative probability of reaching the first anchor between `step` and `end_step` from `cells`.

        `end_step` may be earlier than `step`. The result is 1 everywhere if there is no such anchor.
        """
        if end_step > step:
            index = np.searchsorted(self._anchors, step + 1)
        else:
            index = np.searchsorted(self._anchors, step) - 1
        if not 0 <= index < len(self._anchors):
            return np.ones(len(cells))
        anchor = self._anchors[index]
        step_count = abs(int(anchor) - step)
        if step_count > abs(end_step - step):
            return np.ones(len(cells))
        set_id = self._get_anchor_set(self._pattern_indices[anchor])
        if set_id == EMPTY_SET:
            return np.ones(len(cells))
        window = self._sets.get_distances(set_id, step_count * self._max_speed + 2)
        return _compute_arrival_probabilities(
            cells, self._col_count, window.top, window.left, window.distances, step_count, self._max_speed, self._rates
        )


def _compute_rate_function(stencil: Stencil, speeds: np.ndarray) -> np.ndarray:
    """Compute Cramér's rate function: −log of the probability, per step, of sustaining each speed in one direction.

    It is the Legendre transform of the cumulant generating function of a move, in the most mobile state.
    """
    tilts = np.append(0, np.geomspace(1e-3, 100, 200))
    exponents = tilts[:, None] * stencil.offsets[:, 0]
    cumulants = np.max([logsumexp(exponents, axis=1, b=weights / weights.sum()) for weights in stencil.weights], axis=0)
    return (np.minimum(speeds, int(stencil.max_step_cells))[:, None] * tilts - cumulants).max(axis=1)


@njit(cache=True, nogil=True, error_model="numpy")
def _compute_arrival_probabilities(
    cells: np.ndarray,
    col_count: int,
    top: int,
    left: int,
    distances: np.ndarray,
    step_count: int,
    max_speed: float,
    rates: np.ndarray,
) -> np.ndarray:
    """Compute exp(−`step_count` × the rate at the speed that each cell requires), scaled to a maximum of 1."""
    costs = np.full(len(cells), np.inf)
    min_cost = 1e300
    max_distance = step_count * max_speed + 1
    for particle in range(len(cells)):
        grid_row = np.int64(np.uint32(cells[particle]) // np.uint32(col_count))
        row = grid_row - top
        col = cells[particle] - grid_row * col_count - left
        if 0 <= row < distances.shape[0] and 0 <= col < distances.shape[1] and distances[row, col] < max_distance:
            fractional_index = distances[row, col] / max_distance * _SPEED_INTERVAL_COUNT
            index = min(int(fractional_index), _SPEED_INTERVAL_COUNT - 1)
            rate = rates[index] + (fractional_index - index) * (rates[index + 1] - rates[index])
            costs[particle] = step_count * rate
            min_cost = min(min_cost, costs[particle])
    probabilities = costs  # Overwritten in place.
    for particle in range(len(cells)):
        probabilities[particle] = np.exp(min_cost - costs[particle])
    return probabilities


class BackwardInformationFilter:
    """A particle filter run backwards in time over one segment, to estimate the likelihood of later observations."""

    def __init__(
        self,
        likelihood: ParticleLikelihood,
        transitions: EnumeratedTransitions,
        container_lookahead: ContainerLookahead,
        states: np.ndarray,
        blocks: list[range],
        particle_count: int,
        seed: int,
        report_steps: Callable[[int], None],
    ) -> None:
        """Run the filter.

        Args:
            likelihood: The likelihood on the coarse grid.
            transitions: The transition kernel on the coarse grid.
            container_lookahead: Provides this filter's look-ahead, to the previous anchor.
            states: (steps,) row of the stencil for the move after each step.
            blocks: The segment's steps, in consecutive blocks.
            particle_count: Maximum number of particles per step.
            seed: Seed from which each block's random stream is derived.
            report_steps: Called with the number of steps in each completed block.
        """
        self._likelihood = likelihood
        self._transitions = transitions
        self._container_lookahead = container_lookahead
        self._states = states
        self._blocks = blocks
        self._particle_count = particle_count
        self._seed = seed
        self._cell_values = np.zeros(likelihood.grid.water.size)  # A scratch buffer, all zero between calls.
        # A block's checkpoint is the particle set of the step after it.
        self._checkpoints: dict[int, ParticleSet | None] = {len(blocks) - 1: None}
        self._particle_sets = BlockCache(self._filter_block)
        for block_index in reversed(range(len(blocks))):
            self._checkpoints[block_index - 1] = self._particle_sets[block_index][0]
            report_steps(len(blocks[block_index]))

    def compute_lookahead(self, block_index: int, step: int, cells: np.ndarray) -> np.ndarray:
        """Estimate the relative likelihood of all observations after `step`. It is 0 where no particle is reachable."""
        steps = self._blocks[block_index]
        if step == steps[-1]:
            next_particles = self._checkpoints[block_index]
        else:
            next_particles = self._particle_sets[block_index][step + 1 - steps.start]
        if next_particles is None or not len(next_particles.cells):
            return np.ones(len(cells))
        message = self._transitions.propagate_backward(self._states[step], next_particles)
        self._cell_values[message.cells] = message.weights
        lookahead = self._cell_values[cells]
        self._cell_values[message.cells] = 0
        return lookahead

    def _filter_block(self, block_index: int) -> list[ParticleSet]:
        """Filter a block backwards from its checkpoint, and return its particle sets in time order."""
        rng = np.random.default_rng([self._seed, block_index])
        particles = self._checkpoints[block_index]
        particle_sets = []
        for step in reversed(self._blocks[block_index]):
            candidates = None
            if particles is not None and len(particles.cells):
                predicted = self._transitions.propagate_backward(self._states[step], particles)
                candidates = self._apply_likelihood(step, predicted)
            # After a collapse this filter restarts, because only the forward filter decides whether a path exists.
            if candidates is None or not len(candidates.cells):
                cells = self._likelihood.find_support(step)
                candidates = self._apply_likelihood(step, create_exact_particles(cells, np.ones(len(cells))))
            lookahead = self._container_lookahead.compute_lookahead(step, candidates.cells, self._blocks[0].start)
            priorities = compute_priorities(candidates.weights, lookahead)
            particles, _ = resample_systematic(candidates, priorities, self._particle_count, rng)
            particles.weights[:] /= particles.weights.sum()
            particle_sets.append(particles)
        return particle_sets[::-1]

    def _apply_likelihood(self, step: int, particles: ParticleSet) -> ParticleSet:
        """Multiply the weights in place by the likelihood at `step`, and return the particles that remain positive."""
        likelihood, _ = self._likelihood.evaluate_cells(step, particles.cells)
        particles.weights[:] *= likelihood
        return particles if particles.weights.all() else particles.select_particles(particles.weights > 0)
