"""The interface between the particle methods and the movement model."""

from typing import NamedTuple, Protocol

import numpy as np

from finpath.algorithms.particles.particle_set import ParticleSet
from finpath.model.stencil import Stencil

ANCESTOR_BUFFER_CAPACITY = 2**20


class AncestorBuffer(NamedTuple):
    """A reusable buffer for the possible ancestors of some target cells, in compressed sparse row form.

    Attributes:
        starts: The entries of target n are `starts[n]` to `starts[n + 1]` − 1.
        ancestors: int32 index of a particle of the previous step.
        transition_probabilities: Probability of the move from that particle to the target.
        backward_weights: Proportional, within a target, to the probability that the particle is its ancestor.
    """

    starts: np.ndarray
    ancestors: np.ndarray
    transition_probabilities: np.ndarray
    backward_weights: np.ndarray


def allocate_ancestor_buffer() -> AncestorBuffer:
    """Allocate a buffer for `ANCESTOR_BUFFER_CAPACITY` entries."""
    return AncestorBuffer(
        starts=np.empty(ANCESTOR_BUFFER_CAPACITY + 1, np.int64),
        ancestors=np.empty(ANCESTOR_BUFFER_CAPACITY, np.int32),
        transition_probabilities=np.empty(ANCESTOR_BUFFER_CAPACITY),
        backward_weights=np.empty(ANCESTOR_BUFFER_CAPACITY),
    )


class ParticleTransitions(Protocol):
    """The transition kernel, applied to particles. A `state` is a row of `stencil.weights`.

    Attributes:
        stencil: The offsets and weights of the moves in open water.
        max_ancestors: Maximum number of entries that `find_ancestors` writes for one target.
    """

    stencil: Stencil
    max_ancestors: int

    def propagate_forward(
        self,
        state: int,
        particles: ParticleSet,
        auxiliary_weights: np.ndarray,
        particle_count: int,
        rng: np.random.Generator,
    ) -> ParticleSet:
        """Run the prediction step: compute or estimate the weight that `particles` send to each cell.

        If moves are sampled, their number is proportional to `particle_count`, and they are allocated to particles by
        `auxiliary_weights`, which sum to 1.
        """

    def find_ancestors(
        self, state: int, particles: ParticleSet, targets: np.ndarray, offset: float, output: AncestorBuffer
    ) -> None:
        """Write the moves from `particles` to each cell of `targets`, or a systematic sample at `offset` in [0, 1)."""
