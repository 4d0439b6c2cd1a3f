"""One step of backward reweighting (forward filtering, backward smoothing)."""

from collections.abc import Iterator

import numpy as np
from numba import njit

from finpath.algorithms.particles.model import ParticleModel
from finpath.algorithms.particles.particle_set import ParticleSet, sample_systematic
from finpath.algorithms.particles.transitions import ANCESTOR_BUFFER_CAPACITY, AncestorBuffer

_MIN_POSTERIOR_WEIGHT = 1e-12


def prune_posterior(posterior: np.ndarray, max_count: int, rng: np.random.Generator) -> np.ndarray:
    """Zero the negligible weights of `posterior`, and resample the rest without bias to at most `max_count`."""
    support = np.flatnonzero(posterior > _MIN_POSTERIOR_WEIGHT)
    indices, probabilities = sample_systematic(np.sqrt(posterior[support]), max_count, rng.random())
    pruned = np.zeros_like(posterior)
    pruned[support[indices]] = posterior[support[indices]] / probabilities
    return pruned


def iter_ancestor_batches(
    model: ParticleModel,
    step: int,
    previous_particles: ParticleSet,
    cells: np.ndarray,
    targets: np.ndarray,
    rng: np.random.Generator,
) -> Iterator[tuple[np.ndarray, AncestorBuffer]]:
    """Find the possible ancestors of particles, in batches that fit the model's buffer.

    Args:
        model: The model.
        step: The step of the target particles.
        previous_particles: The filter's particles at `step` − 1.
        cells: The cells of the filter's particles at `step`.
        targets: Sorted indices into `cells`.
        rng: Used if ancestors are sampled.

    Yields:
        A batch of `targets` and their ancestors. The next batch overwrites the buffer.
    """
    batch_size = ANCESTOR_BUFFER_CAPACITY // model.transitions.max_ancestors
    offset = rng.random()
    state = model.states[step - 1]
    for start in range(0, len(targets), batch_size):
        batch = targets[start : start + batch_size]
        model.transitions.find_ancestors(state, previous_particles, cells[batch], offset, model.ancestor_buffer)
        yield batch, model.ancestor_buffer


def reweight_backward(buffer: AncestorBuffer, posterior: np.ndarray, previous_posterior: np.ndarray) -> None:
    """Distribute the `posterior` weight of each target in `buffer` among its ancestors, in `previous_posterior`."""
    _distribute_weights(buffer.starts, buffer.ancestors, buffer.backward_weights, posterior, previous_posterior)


@njit(cache=True, nogil=True, error_model="numpy")
def _distribute_weights(
    starts: np.ndarray,
    ancestors: np.ndarray,
    backward_weights: np.ndarray,
    posterior: np.ndarray,
    previous_posterior: np.ndarray,
) -> None:
    # Unsigned indices spare Numba the check for negative indexing, here and in the other particle kernels.
    for target in range(len(posterior)):
        entries = range(np.uint64(starts[target]), np.uint64(starts[target + 1]))
        total = 0.0
        for entry in entries:
            total += backward_weights[entry]
        if total > 0:
            for entry in entries:
                previous_posterior[np.uint32(ancestors[entry])] += posterior[target] * (backward_weights[entry] / total)
