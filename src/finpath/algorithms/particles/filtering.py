"""The forward auxiliary particle filter, which backtracks and uses more particles wherever it collapses."""

from bisect import bisect_right
from collections.abc import Callable
from enum import StrEnum
from typing import NamedTuple

import numpy as np

from finpath.algorithms.particles.lookahead import BackwardInformationFilter
from finpath.algorithms.particles.model import ParticleModel
from finpath.algorithms.particles.particle_set import (
    BlockCache,
    ParticleSet,
    compute_effective_sample_size,
    compute_priorities,
    create_exact_particles,
    resample_systematic,
)
from finpath.algorithms.particles.reweighting import iter_ancestor_batches, prune_posterior, reweight_backward
from finpath.algorithms.posterior import create_no_path_error
from finpath.errors import NoPathError

MAX_PARTICLES = 1_000_000
MIN_EFFECTIVE_SAMPLE_SIZE = 4.0
_RETRY_GROWTH_FACTOR = 4
_MAX_RETRY_LEVEL = 3
_MAX_REFILTER_COUNT = 4
_OUTLIER_RUN_LENGTH = 3
"""This many consecutive depth outliers suggest that the filter has diverged."""
# A poor fit is accepted at this retry level if the last retry raised the log likelihood by no more than the tolerance.
# One depth outlier costs about 10.
_CONFIRMATION_RETRY_LEVEL = 2
_LOG_LIKELIHOOD_TOLERANCE = 4.0
_CHECK_PARTICLE_COUNT = 200
_MIN_BACKWARD_PARTICLES = 1000
_CONTAINER_MIXTURE_WEIGHT = 1e-3
# A block's random streams: 1 + its retry level for filtering, and this one for the check.
_CHECK_STREAM = 5


class RetryCause(StrEnum):
    """The reason for a retry. The values are written to `summary.json`."""

    ZERO_LIKELIHOOD = "dead end"
    LOW_EFFECTIVE_SAMPLE_SIZE = "small effective size"
    DEPTH_OUTLIER_RUN = "run of depths that miss the seabed"
    ZERO_LOOKAHEAD = "no particle where the later record points"


class CollapseError(Exception):
    """The particles no longer represent the posterior at `step`."""

    def __init__(self, step: int, cause: RetryCause) -> None:
        self.step = step
        self.cause = cause


class Retry(NamedTuple):
    """A collapse at `step`, and the number of particles that were then tried."""

    step: int
    cause: RetryCause
    particle_count: int


class FilterState(NamedTuple):
    """The filter after one step.

    Attributes:
        particles: The filtering distribution. Its weights sum to 1.
        auxiliary_weights: The weights times the look-ahead, normalised: an approximate smoothing distribution.
        log_weight: Log of the total weight of all paths so far, each starting with weight 1.
        log_lookahead_weight: `log_weight` plus the log of the mean look-ahead. It is comparable between retries.
        is_approximate: Whether any step so far involved sampling.
    """

    particles: ParticleSet
    auxiliary_weights: np.ndarray
    log_weight: float
    log_lookahead_weight: float
    is_approximate: bool


class AuxiliaryParticleFilter:
    """The forward pass over one segment, in blocks of steps with a checkpoint after each.

    Attributes:
        blocks: The segment's steps, in consecutive blocks.
        particle_sets: The filtering distributions of each block.
        retries: Every retry so far.
        effective_sample_sizes: (steps,) effective sample size of the filter, from the segment's start.
    """

    def __init__(
        self,
        model: ParticleModel,
        blocks: list[range],
        particle_count: int,
        seed: int,
        report_steps: Callable[[int], None],
    ) -> None:
        """Run the backward information filter and then the forward filter.

        Args:
            model: The model.
            blocks: The segment's steps, in consecutive blocks.
            particle_count: Maximum number of particles per step, before any retry.
            seed: Seed from which each block's random streams are derived.
            report_steps: Called with the number of steps in each completed block, once for each of the two filters.

        Raises:
            NoPathError: If no path fits the observations, or the retries are exhausted.
        """
        self._model = model
        self.blocks = blocks
        self._particle_count = particle_count
        self._seed = seed
        self._backward_filter = BackwardInformationFilter(
            model.coarse_likelihood,
            model.coarse_transitions,
            model.container_lookahead,
            model.states,
            blocks,
            max(particle_count, _MIN_BACKWARD_PARTICLES),
            seed,
            report_steps,
        )
        self._retry_levels = np.zeros(len(blocks), int)
        self._checkpoints: dict[int, FilterState | None] = {-1: None}
        self._poor_fit_log_weights: dict[int, float] = {}
        self._refilter_count = 0
        self.particle_sets = BlockCache(lambda block_index: self._filter_block(block_index)[0])
        self.retries: list[Retry] = []
        self.effective_sample_sizes = np.empty(blocks[-1].stop - blocks[0].start)
        self._filter_from(0, report_steps)

    @property
    def log_weight(self) -> float:
        """The log of the total weight of all paths through the segment, each starting with weight 1."""
        final_state = self._checkpoints[len(self.blocks) - 1]
        assert final_state is not None
        return final_state.log_weight

    def get_particle_count(self, block_index: int) -> int:
        """Return the maximum number of particles per step in a block, at its current retry level."""
        return min(self._particle_count * _RETRY_GROWTH_FACTOR ** int(self._retry_levels[block_index]), MAX_PARTICLES)

    def refilter_steps(self, steps: np.ndarray) -> None:
        """Filter again with more particles at the sorted `steps`, whose smoothed effective sample size was too low."""
        cause = RetryCause.LOW_EFFECTIVE_SAMPLE_SIZE
        self._refilter_count += 1
        if self._refilter_count > _MAX_REFILTER_COUNT:
            raise self._create_exhaustion_error(self._find_block(steps[0]), CollapseError(int(steps[0]), cause))
        # The latest steps come first, because backtracking from a block also adds particles to those before it.
        first_block = len(self.blocks)
        for step in steps[::-1].tolist():
            block_index = self._find_block(step)
            if block_index < first_block:
                first_block = self._prepare_retry(block_index, CollapseError(step, cause))
        self._poor_fit_log_weights.clear()
        self._filter_from(first_block, lambda step_count: None)

    def _find_block(self, step: int) -> int:
        return bisect_right(self.blocks, step, key=lambda block: block.start) - 1

    def _filter_from(self, block_index: int, report_steps: Callable[[int], None]) -> None:
        """Filter from `block_index` to the end of the segment, backtracking after each collapse."""
        while block_index < len(self.blocks):
            try:
                particle_sets, state = self._filter_block(block_index)
                self._check_block(block_index, particle_sets, state)
            except CollapseError as collapse:
                block_index = self._prepare_retry(block_index, collapse)
                continue
            if block_index not in self._checkpoints:
                report_steps(len(self.blocks[block_index]))
            self.particle_sets[block_index] = particle_sets
            self._checkpoints[block_index] = state
            block_index += 1

    def _prepare_retry(self, block_index: int, collapse: CollapseError) -> int:
        """Raise the retry level, and return the block to restart from, which is twice as far back at each level."""
        if self._retry_levels[block_index] == _MAX_RETRY_LEVEL:
            raise self._create_exhaustion_error(block_index, collapse) from None
        level = self._retry_levels[block_index] + 1
        first_block = max(block_index - 2 ** (level - 1), 0)
        retried = slice(first_block, block_index + 1)
        self._retry_levels[retried] = np.maximum(self._retry_levels[retried], level)
        self.retries.append(Retry(collapse.step, collapse.cause, self.get_particle_count(block_index)))
        return int(first_block)

    def _create_exhaustion_error(self, block_index: int, collapse: CollapseError) -> NoPathError:
        return NoPathError(
            f"The particles ran out at {self._model.observations.describe_step(collapse.step)} ({collapse.cause}), "
            f"even after backtracking and trying {self.get_particle_count(block_index):,}. A path may still exist: "
            "raise particles, or use solver: exact, with a larger grid.cell_size if need be, which also tells whether "
            "none does."
        )

    def _filter_block(self, block_index: int) -> tuple[list[ParticleSet], FilterState]:
        """Filter a block from the previous checkpoint. Return its particle sets and its final state."""
        rng = np.random.default_rng([self._seed, block_index, 1 + int(self._retry_levels[block_index])])
        state = self._checkpoints[block_index - 1]
        particle_sets = []
        for step in self.blocks[block_index]:
            state = self._filter_step(block_index, step, state, rng)
            particle_sets.append(state.particles)
        assert state is not None
        return particle_sets, state

    def _filter_step(
        self, block_index: int, step: int, previous: FilterState | None, rng: np.random.Generator
    ) -> FilterState:
        """Predict, multiply by the likelihood, and resample with the look-ahead."""
        model = self._model
        particle_count = self.get_particle_count(block_index)
        if previous is None:
            cells = model.likelihood.find_support(step)
            candidates = create_exact_particles(cells, np.ones(len(cells)))
            log_weight = 0.0
            is_approximate = False
        else:
            candidates = model.transitions.propagate_forward(
                model.states[step - 1], previous.particles, previous.auxiliary_weights, particle_count, rng
            )
            log_weight = previous.log_weight
            is_approximate = (
                previous.is_approximate or not len(candidates.cells) or bool(candidates.relative_variances.any())
            )
        likelihood, log_scale = model.likelihood.evaluate_cells(step, candidates.cells)
        candidates.weights[:] *= likelihood
        if not candidates.weights.all():
            candidates = candidates.select_particles(candidates.weights > 0)
        if not len(candidates.cells):
            if is_approximate:
                raise CollapseError(step, RetryCause.ZERO_LIKELIHOOD)
            raise create_no_path_error(model.observations, step)

        coarse_cells = model.coarse_likelihood.to_coarse_cells(candidates.cells)
        container_lookahead = model.container_lookahead.compute_lookahead(step, coarse_cells, self.blocks[-1].stop - 1)
        backward_lookahead = self._backward_filter.compute_lookahead(block_index, step, coarse_cells)
        container_priorities = compute_priorities(candidates.weights, container_lookahead)
        priorities = container_priorities + compute_priorities(candidates.weights, backward_lookahead)
        particles, indices = resample_systematic(candidates, priorities, particle_count, rng)
        total_weight = particles.weights.sum()
        particles.weights[:] /= total_weight
        log_weight += log_scale + np.log(total_weight)

        container_weights = particles.weights * container_lookahead[indices]
        if not container_weights.any():
            container_weights = particles.weights
        auxiliary_weights = container_weights * (_CONTAINER_MIXTURE_WEIGHT / container_weights.sum())
        backward_weights = particles.weights * backward_lookahead[indices]
        mean_lookahead = backward_weights.sum()
        log_lookahead_weight = -np.inf
        if mean_lookahead:
            auxiliary_weights += backward_weights / mean_lookahead
            log_lookahead_weight = log_weight + np.log(mean_lookahead)
        self.effective_sample_sizes[step - self.blocks[0].start] = compute_effective_sample_size(
            container_weights, particles.relative_variances, particle_count
        )
        return FilterState(
            particles=particles,
            auxiliary_weights=auxiliary_weights / auxiliary_weights.sum(),
            log_weight=log_weight,
            log_lookahead_weight=log_lookahead_weight,
            is_approximate=is_approximate or len(indices) < len(candidates.cells),
        )

    def _check_block(self, block_index: int, particle_sets: list[ParticleSet], state: FilterState) -> None:
        """Reweight a block backwards, and raise `CollapseError` if its posterior is degenerate or fits poorly."""
        if not state.is_approximate:
            return
        model = self._model
        steps = self.blocks[block_index]
        rng = np.random.default_rng([self._seed, block_index, _CHECK_STREAM])
        posterior = state.auxiliary_weights
        outlier_run_length = 0
        outlier_run_start = None
        for step, particles in zip(reversed(steps), reversed(particle_sets), strict=True):
            sample_size = compute_effective_sample_size(posterior, particles.relative_variances, MAX_PARTICLES)
            if sample_size < MIN_EFFECTIVE_SAMPLE_SIZE:
                raise CollapseError(step, RetryCause.LOW_EFFECTIVE_SAMPLE_SIZE)
            posterior = prune_posterior(posterior / posterior.sum(), _CHECK_PARTICLE_COUNT, rng)
            targets = np.flatnonzero(posterior)
            if model.observations.depth_windows.weight[step]:
                outlier_probability = model.likelihood.compute_outlier_probability(
                    step, particles.cells[targets], posterior[targets]
                )
                outlier_run_length = outlier_run_length + 1 if outlier_probability > 0.5 else 0
                if outlier_run_length >= _OUTLIER_RUN_LENGTH:
                    outlier_run_start = step
            if step > steps.start:
                previous = particle_sets[step - 1 - steps.start]
                previous_posterior = np.zeros(len(previous.cells))
                for batch, buffer in iter_ancestor_batches(model, step, previous, particles.cells, targets, rng):
                    reweight_backward(buffer, posterior[batch], previous_posterior)
                posterior = previous_posterior
        if outlier_run_start is not None:
            self._confirm_poor_fit(block_index, state, CollapseError(outlier_run_start, RetryCause.DEPTH_OUTLIER_RUN))
        elif state.log_lookahead_weight == -np.inf:
            self._confirm_poor_fit(block_index, state, CollapseError(steps[-1], RetryCause.ZERO_LOOKAHEAD))

    def _confirm_poor_fit(self, block_index: int, state: FilterState, collapse: CollapseError) -> None:
        """Raise `collapse` unless retries have shown that more particles fit no better.

        A poor fit need not be a collapse: real depth records contain outliers, and the backward filter can diverge too.
        """
        previous_log_weight = self._poor_fit_log_weights.get(block_index, np.inf)
        self._poor_fit_log_weights[block_index] = state.log_lookahead_weight
        has_improved = state.log_lookahead_weight > previous_log_weight + _LOG_LIKELIHOOD_TOLERANCE
        if self._retry_levels[block_index] < _CONFIRMATION_RETRY_LEVEL or has_improved:
            raise collapse
