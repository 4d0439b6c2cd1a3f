"""One animal's state-space model, in the form that the particle methods use."""

from finpath.algorithms.particles.enumerated_transitions import EnumeratedTransitions
from finpath.algorithms.particles.likelihood import ParticleLikelihood
from finpath.algorithms.particles.lookahead import ContainerLookahead
from finpath.algorithms.particles.sampled_transitions import SampledTransitions
from finpath.algorithms.particles.transitions import ParticleTransitions, allocate_ancestor_buffer
from finpath.config.model import Movement
from finpath.model.observation_model import ObservationModel
from finpath.model.stencil import build_stencil, select_stencil_rows

MAX_ENUMERATED_STEP_CELLS = 25.5
"""If the maximum step is longer than this, moves are sampled instead of enumerated."""
_COARSE_CELLS_PER_STEP = 5


class ParticleModel:
    """The likelihood and transitions on the grid, and coarse versions of both for the look-ahead functions.

    Attributes:
        observations: The animal's observation model.
        states: (steps,) row of the stencil that applies to the move after each step.
        likelihood: The likelihood on the grid.
        transitions: The transition kernel on the grid.
        coarse_likelihood: The likelihood on cells about a fifth of `mobility` wide, which few particles can cover.
        coarse_transitions: The transition kernel on those cells.
        container_lookahead: The look-ahead to the next detection, on those cells.
        ancestor_buffer: Scratch space for the backward passes.
    """

    def __init__(self, observations: ObservationModel, movement: Movement) -> None:
        grid = observations.grid
        stencil = build_stencil(movement, grid.cell_size)
        self.observations = observations
        self.states = select_stencil_rows(observations.timeline.classify_resting(movement.resting_below), stencil)
        self.likelihood = ParticleLikelihood(observations)
        self.ancestor_buffer = allocate_ancestor_buffer()
        self.transitions: ParticleTransitions
        factor = int(stencil.max_step_cells / _COARSE_CELLS_PER_STEP)
        if factor > 1:
            if stencil.max_step_cells <= MAX_ENUMERATED_STEP_CELLS:
                self.transitions = EnumeratedTransitions(grid, stencil)
            else:
                self.transitions = SampledTransitions(grid, stencil)
            self.coarse_likelihood = ParticleLikelihood(observations, factor)
            coarse_grid = self.coarse_likelihood.grid
            self.coarse_transitions = EnumeratedTransitions(coarse_grid, build_stencil(movement, coarse_grid.cell_size))
        else:
            self.coarse_likelihood = self.likelihood
            self.coarse_transitions = EnumeratedTransitions(grid, stencil)
            self.transitions = self.coarse_transitions
        self.container_lookahead = ContainerLookahead(self.coarse_likelihood, self.coarse_transitions.stencil)
