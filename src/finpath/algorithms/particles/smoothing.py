"""The backward pass of the particle smoother over one filtered segment."""

from collections.abc import Callable, Iterator
from itertools import chain, pairwise
from typing import NamedTuple

import numpy as np

from finpath.algorithms.particles.backward_simulation import BackwardPathSampler
from finpath.algorithms.particles.filtering import AuxiliaryParticleFilter
from finpath.algorithms.particles.model import ParticleModel
from finpath.algorithms.particles.particle_set import ParticleSet, compute_effective_sample_size
from finpath.algorithms.particles.reweighting import iter_ancestor_batches, prune_posterior, reweight_backward
from finpath.algorithms.position import compute_centre_and_radius
from finpath.algorithms.posterior import Posterior, compute_log_prior, find_day_boundaries
from finpath.study.timeline import TrackSegment

_MIN_SMOOTHING_PARTICLES = 1000


class _FilteredStep(NamedTuple):
    block_index: int
    step: int
    particles: ParticleSet


def smooth_segment(
    model: ParticleModel,
    segment: TrackSegment,
    particle_filter: AuxiliaryParticleFilter,
    particle_count: int,
    draw_count: int,
    rng: np.random.Generator,
    report_steps: Callable[[int], None],
) -> tuple[Posterior, np.ndarray]:
    """Reweight the filter's particles backwards to get the smoothing distribution of each step.

    Args:
        model: The model.
        segment: The steps that were filtered.
        particle_filter: The completed forward pass.
        particle_count: Number of particles that pruning keeps per step, if above `_MIN_SMOOTHING_PARTICLES`.
        draw_count: Number of paths to sample. If 0, there is no Viterbi path either.
        rng: Spawns the random streams.
        report_steps: Called with the number of steps in each completed block.

    Returns:
        The posterior of the mapped steps, and the (steps,) effective sample sizes from `segment.start`.
    """
    observations = model.observations
    step_count = segment.stop - segment.start
    centre_rows, centre_cols, radii, outlier_probabilities, sample_sizes = np.empty((5, step_count))
    day_boundaries = set(find_day_boundaries(observations, segment).tolist())
    daily_use = []
    day_sums = np.zeros(observations.grid.water.size)
    # Paths have a separate random stream, so that requesting them does not change the maps.
    map_rng, path_rng = rng.spawn(2)
    final_particles = particle_filter.particle_sets[len(particle_filter.blocks) - 1][-1]
    posterior = final_particles.weights
    sampler = BackwardPathSampler(final_particles, step_count, draw_count, path_rng) if draw_count else None

    for current, previous in pairwise(chain(_iter_steps_backwards(particle_filter), [None])):
        assert current is not None
        block_index, step, particles = current
        index = step - segment.start
        support = np.flatnonzero(posterior)
        cells = particles.cells[support]
        mass = posterior[support]
        rows, cols = np.divmod(cells, observations.grid.shape[1])
        centre_rows[index], centre_cols[index], radii[index] = compute_centre_and_radius(
            rows.astype(np.float32), cols.astype(np.float32), mass.astype(np.float32)
        )
        outlier_probabilities[index] = model.likelihood.compute_outlier_probability(step, cells, mass)
        sample_sizes[index] = compute_effective_sample_size(
            posterior, particles.relative_variances, particle_filter.get_particle_count(block_index)
        )
        if step >= segment.first:
            day_sums[cells] += mass
            if step in day_boundaries:
                used_cells = np.flatnonzero(day_sums)
                daily_use.append((step, used_cells, day_sums[used_cells]))
                day_sums[used_cells] = 0

        posterior = prune_posterior(posterior, max(particle_count, _MIN_SMOOTHING_PARTICLES), map_rng)
        is_target = posterior > 0
        previous_count = len(previous.particles.cells) if previous else 0
        if sampler:
            likelihood, log_scale = model.likelihood.evaluate_cells(step, particles.cells)
            is_target[sampler.begin_step(particles.cells, likelihood, log_scale, previous_count)] = True
        if previous:
            previous_posterior = np.zeros(previous_count)
            targets = np.flatnonzero(is_target)
            batches = iter_ancestor_batches(model, step, previous.particles, particles.cells, targets, map_rng)
            for batch, buffer in batches:
                reweight_backward(buffer, posterior[batch], previous_posterior)
                if sampler:
                    sampler.add_ancestors(batch, buffer)
            posterior = previous_posterior / previous_posterior.sum()
            if sampler:
                sampler.end_step()
        if step == particle_filter.blocks[block_index].start:
            report_steps(len(particle_filter.blocks[block_index]))
            if sampler:
                sampler.prune_traceback()

    mapped = slice(segment.first - segment.start, None)
    path_cells = None
    path_log_probability = None
    if sampler:
        path_cells, path_log_weights = sampler.build_paths()
        path_cells = path_cells[:, mapped]
        path_log_probability = np.minimum(path_log_weights - particle_filter.log_weight, 0)
    segment_posterior = Posterior(
        steps=np.arange(segment.first, segment.stop),
        use=daily_use[::-1],
        row=centre_rows[mapped],
        col=centre_cols[mapped],
        radius=radii[mapped],
        outlier_probability=outlier_probabilities[mapped],
        log_likelihood=float(particle_filter.log_weight + compute_log_prior(observations, segment)),
        path_cells=path_cells,
        path_log_probability=path_log_probability,
    )
    return segment_posterior, sample_sizes


def _iter_steps_backwards(particle_filter: AuxiliaryParticleFilter) -> Iterator[_FilteredStep]:
    for block_index in reversed(range(len(particle_filter.blocks))):
        steps = particle_filter.blocks[block_index]
        particle_sets = particle_filter.particle_sets[block_index]
        for step, particles in zip(reversed(steps), reversed(particle_sets), strict=True):
            yield _FilteredStep(block_index, step, particles)
