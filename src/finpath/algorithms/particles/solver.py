"""The entry point of the particle solver."""

import numpy as np

from finpath.algorithms.particles.filtering import MIN_EFFECTIVE_SAMPLE_SIZE, AuxiliaryParticleFilter, Retry
from finpath.algorithms.particles.model import ParticleModel
from finpath.algorithms.particles.smoothing import smooth_segment
from finpath.algorithms.posterior import ProgressCallback, join_segments
from finpath.config.model import Movement
from finpath.files import format_iso_utc
from finpath.model.observation_model import ObservationModel
from finpath.results.estimate import Estimate
from finpath.results.schema import EstimateSummary
from finpath.study.timeline import TrackSegment

STEPS_PER_BLOCK = 60
_PASS_COUNT = 3  # The backward information filter, the forward filter and the smoother.


def solve_particles(
    observations: ObservationModel,
    segments: list[TrackSegment],
    movement: Movement,
    draw_count: int,
    rng: np.random.Generator,
    progress: ProgressCallback | None,
    particle_count: int,
) -> Estimate:
    """Estimate one animal's positions with an auxiliary particle filter and backward reweighting.

    Args:
        observations: The animal's observation model.
        segments: The steps to solve. Each segment is solved independently.
        movement: The movement model.
        draw_count: Number of paths to sample from the posterior.
        rng: Source of all randomness.
        progress: Called with the fraction of the work that is complete.
        particle_count: Maximum number of particles per step, before any retry.

    Returns:
        Daily use, the track and any paths. The summary includes effective sample sizes and retries.

    Raises:
        NoPathError: If no path fits the observations, or the filter still collapses after all retries.
    """
    model = ParticleModel(observations, movement)
    step_count = sum(segment.stop - segment.start for segment in segments)
    completed_steps = 0

    def report_steps(count: int) -> None:
        nonlocal completed_steps
        completed_steps += count
        if progress:
            progress(completed_steps / (_PASS_COUNT * step_count))

    posteriors = []
    filter_sample_sizes = []
    smoothed_sample_sizes = []
    retries: list[Retry] = []
    particle_step_count = 0
    for segment in segments:
        blocks = _split_into_blocks(segment)
        particle_filter = AuxiliaryParticleFilter(model, blocks, particle_count, int(rng.integers(2**63)), report_steps)
        posterior, sample_sizes = smooth_segment(
            model, segment, particle_filter, particle_count, draw_count, rng, report_steps
        )
        while sample_sizes.min() < MIN_EFFECTIVE_SAMPLE_SIZE:
            particle_filter.refilter_steps(segment.start + np.flatnonzero(sample_sizes < MIN_EFFECTIVE_SAMPLE_SIZE))
            posterior, sample_sizes = smooth_segment(
                model, segment, particle_filter, particle_count, draw_count, rng, lambda count: None
            )
        posteriors.append(posterior)
        filter_sample_sizes.append(particle_filter.effective_sample_sizes)
        smoothed_sample_sizes.append(sample_sizes)
        retries += particle_filter.retries
        for block_index, block in enumerate(blocks):
            particle_step_count += len(block) * particle_filter.get_particle_count(block_index)
    summary: EstimateSummary = {
        "solver": "particles",
        "particles": particle_count,
        "mean_particles": particle_step_count / step_count,
        "effective_sample_size": {
            "filter": _summarise_sample_sizes(filter_sample_sizes),
            "reweighted": _summarise_sample_sizes(smoothed_sample_sizes),
        },
        "retries": [
            {
                "time": str(format_iso_utc(observations.timeline.clock.to_time(retry.step))),
                "observation": observations.describe_step(retry.step),
                "cause": retry.cause.value,
                "particles": retry.particle_count,
            }
            for retry in retries
        ],
    }
    return join_segments(observations, posteriors, summary)


def _split_into_blocks(segment: TrackSegment) -> list[range]:
    return [
        range(start, min(start + STEPS_PER_BLOCK, segment.stop))
        for start in range(segment.start, segment.stop, STEPS_PER_BLOCK)
    ]


def _summarise_sample_sizes(sizes_by_segment: list[np.ndarray]) -> dict[str, float]:
    sizes = np.concatenate(sizes_by_segment)
    return {"mean": float(sizes.mean()), "least": float(sizes.min())}
