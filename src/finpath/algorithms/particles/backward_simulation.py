"""Paths through the filter's particles: the Viterbi path, and posterior draws by backward simulation."""

from typing import NamedTuple

import numpy as np
from numba import njit

from finpath.algorithms.particles.particle_set import ParticleSet
from finpath.algorithms.particles.transitions import AncestorBuffer


class _PathState(NamedTuple):
    """The state of the backward pass at one step.

    Attributes:
        scores: (particles,) relative weight of the best path from each particle to the end of the segment.
        successors: int32 (particles,) the particle of the next step on that path.
        draw_particles: (draws,) the particle that each sampled path is at.
    """

    scores: np.ndarray
    successors: np.ndarray
    draw_particles: np.ndarray


class BackwardPathSampler:
    """Runs the Viterbi recursion and backward simulation together, from the last step to the first.

    For each step call `begin_step`, then `add_ancestors` for each batch, then `end_step`. The first step of the segment
    has no ancestors, and needs only `begin_step`.
    """

    def __init__(
        self, final_particles: ParticleSet, step_count: int, draw_count: int, rng: np.random.Generator
    ) -> None:
        particle_count = len(final_particles.cells)
        self._rng = rng
        self._step_index = step_count
        # Path 0 is the Viterbi path.
        self._path_cells = np.empty((1 + draw_count, step_count), np.int32)
        self._log_weights = np.zeros(1 + draw_count)
        self._current = _PathState(
            scores=np.ones(particle_count),
            successors=np.zeros(particle_count, np.int32),
            draw_particles=rng.choice(particle_count, draw_count, p=final_particles.weights),
        )
        # The cells and successors of each step so far, latest step first.
        self._traceback: list[tuple[np.ndarray, np.ndarray]] = []
        self._pruned_twice_count = 0
        self._pruned_once_count = 0

    def begin_step(
        self, cells: np.ndarray, likelihood: np.ndarray, log_scale: float, previous_particle_count: int
    ) -> np.ndarray:
        """Record one step, and multiply the paths by its likelihood.

        Args:
            cells: (particles,) cells of the filter's particles.
            likelihood: (particles,) their likelihood, divided by exp(`log_scale`).
            log_scale: Log of the factor divided out of `likelihood`.
            previous_particle_count: Number of particles at the previous step.

        Returns:
            The particles that paths pass through, which must be among the targets given to `add_ancestors`.
        """
        scores, successors, draw_particles = self._current
        self._step_index -= 1
        self._path_cells[1:, self._step_index] = cells[draw_particles]
        scores *= likelihood
        best_particle = scores.argmax()
        self._log_weights += log_scale + np.log(np.append(scores[best_particle], likelihood[draw_particles]))
        scores /= scores[best_particle]
        self._traceback.append((cells, successors))
        self._previous = _PathState(
            scores=np.zeros(previous_particle_count),
            successors=np.zeros(previous_particle_count, np.int32),
            draw_particles=draw_particles.copy(),
        )
        return np.append(draw_particles, best_particle)

    def add_ancestors(self, targets: np.ndarray, buffer: AncestorBuffer) -> None:
        """Extend the paths at the sorted particles `targets` back to their ancestors in `buffer`."""
        _update_viterbi_scores(
            buffer.starts,
            buffer.ancestors,
            buffer.transition_probabilities,
            targets,
            self._current.scores,
            self._previous.scores,
            self._previous.successors,
        )
        draw_particles = self._current.draw_particles
        draws = np.flatnonzero((draw_particles >= targets[0]) & (draw_particles <= targets[-1]))
        target_indices = np.searchsorted(targets, draw_particles[draws])
        entries = _draw_entries(buffer.starts, buffer.backward_weights, target_indices, self._rng.random(len(draws)))
        self._previous.draw_particles[draws] = buffer.ancestors[entries]
        self._log_weights[1 + draws] += np.log(buffer.transition_probabilities[entries])

    def end_step(self) -> None:
        """Move to the previous step."""
        self._current = self._previous

    def prune_traceback(self) -> None:
        """Free the traceback of particles that are on no best path. Those paths soon coalesce, so few remain.

        Each step is pruned by two consecutive calls, and then left as it is.
        """
        latest_cells, _ = self._traceback[-1]
        survivors = np.arange(len(latest_cells))
        for index in reversed(range(self._pruned_twice_count, len(self._traceback))):
            cells, successors = (array[survivors] for array in self._traceback[index])
            if index > self._pruned_twice_count:
                survivors, successors = np.unique(successors, return_inverse=True)
            self._traceback[index] = cells, successors
        self._pruned_twice_count = self._pruned_once_count
        self._pruned_once_count = len(self._traceback)

    def build_paths(self) -> tuple[np.ndarray, np.ndarray]:
        """Return the (1 + draws, steps) cells of the paths, the Viterbi path first, and the log weight of each."""
        particle = self._current.scores.argmax()
        for step_index, (cells, successors) in enumerate(reversed(self._traceback)):
            self._path_cells[0, step_index] = cells[particle]
            particle = successors[particle]
        return self._path_cells, self._log_weights


@njit(cache=True, nogil=True)
def _update_viterbi_scores(
    starts: np.ndarray,
    ancestors: np.ndarray,
    transition_probabilities: np.ndarray,
    targets: np.ndarray,
    scores: np.ndarray,
    previous_scores: np.ndarray,
    previous_successors: np.ndarray,
) -> None:
    """Maximise each ancestor's score over `targets`, and record the target that attains it."""
    for index, target in enumerate(targets):
        for entry in range(np.uint64(starts[index]), np.uint64(starts[index + 1])):
            ancestor = np.uint32(ancestors[entry])
            score = transition_probabilities[entry] * scores[target]
            if score > previous_scores[ancestor]:
                previous_scores[ancestor] = score
                previous_successors[ancestor] = target


@njit(cache=True, nogil=True)
def _draw_entries(
    starts: np.ndarray, backward_weights: np.ndarray, target_indices: np.ndarray, uniforms: np.ndarray
) -> np.ndarray:
    """Draw one entry of the ancestor buffer for each of `target_indices`, by inverting the CDF of its weights."""
    entries = np.empty(len(target_indices), np.int64)
    for draw, target in enumerate(target_indices):
        assert starts[target] < starts[target + 1], "every particle has an ancestor"
        remaining = 0.0
        for entry in range(starts[target], starts[target + 1]):
            remaining += backward_weights[entry] * uniforms[draw]
        for entry in range(starts[target], starts[target + 1]):
            entries[draw] = entry
            remaining -= backward_weights[entry]
            if remaining < 0:
                break
    return entries
