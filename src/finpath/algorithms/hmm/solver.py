"""The grid solver's entry point: the equal mixture of the members' posteriors, for one animal."""

from collections.abc import Callable
from functools import partial

import numpy as np

from finpath.algorithms.hmm.approximations import check_approximations
from finpath.algorithms.hmm.forward_backward import ForwardBackward, Workspace, ZeroLikelihoodError
from finpath.algorithms.hmm.marginals import MarginalAccumulator
from finpath.algorithms.hmm.observation_tables import build_bathymetry_table, build_detection_table
from finpath.algorithms.hmm.observations import ExtraLikelihoods, ModelArrays, ObservationSequence
from finpath.algorithms.hmm.resolution import compute_mean_receiver_count, count_doublings
from finpath.algorithms.hmm.sampling import BackwardSampler
from finpath.algorithms.hmm.schedule import COARSEST
from finpath.algorithms.hmm.simd import LANES
from finpath.algorithms.hmm.state_space import StateSpace
from finpath.algorithms.hmm.transition_tables import build_transition_model
from finpath.algorithms.posterior import Posterior, ProgressCallback, create_no_path_error, join_segments
from finpath.config import Config
from finpath.config.algorithm import Algorithm
from finpath.config.model import Model
from finpath.model.detection import compute_likelihood_weight
from finpath.model.ensemble import Ensemble
from finpath.model.movement import compute_activity_centre
from finpath.model.observation_model import ObservationModel
from finpath.results.estimate import Estimate
from finpath.results.schema import EstimateSummary
from finpath.seeding import generator
from finpath.study.timeline import TrackSegment, get_mapped_steps

_EXTRA_MOVE_NODES = 1.5
_FORWARD_COST_FRACTION = 0.25


def solve_on_grid(
    observations: ObservationModel,
    segments: list[TrackSegment],
    animal: str,
    algorithm: Algorithm,
    config: Config,
    ensemble: Ensemble,
    draw_count: int,
    progress: ProgressCallback | None = None,
) -> Estimate:
    """Compute one animal's posterior, and sample paths from it.

    Args:
        observations: The animal's observations.
        segments: The mapped parts of its timeline. The default model solves the absences between them too.
        animal: Its name, which seeds the paths.
        algorithm: ACPF, DCPF or ACDCPF.
        config: Only `time_step` and `seed` are used.
        ensemble: The members.
        draw_count: The number of paths to sample.
        progress: Called with the fraction of the work that is done.

    Raises:
        NoPathError: If no path fits the observations.
    """
    is_mapped = np.zeros(len(observations.timeline), bool)
    is_mapped[get_mapped_steps(segments)] = True
    report_progress = progress or (lambda _: None)
    smooth = partial(_smooth_sequence, ensemble=ensemble, is_mapped=is_mapped, draw_count=draw_count, seed=config.seed)
    model = ensemble.model if algorithm.uses_detections else ensemble.model.model_copy(update={"detection": None})
    try:
        if model.ensemble:
            return _solve_default(observations, is_mapped, animal, algorithm, model, config, smooth, report_progress)
        return _solve_published(observations, segments, animal, algorithm, model, config, smooth, report_progress)
    except ZeroLikelihoodError as error:
        raise create_no_path_error(observations, error.time_step) from None


type _Smoother = Callable[[ObservationSequence, ProgressCallback], tuple[Posterior, list[ForwardBackward]]]


def _solve_published(
    observations: ObservationModel,
    segments: list[TrackSegment],
    animal: str,
    algorithm: Algorithm,
    model: Model,
    config: Config,
    smooth: _Smoother,
    progress: ProgressCallback,
) -> Estimate:
    """Solve each segment separately, on single cells and time steps."""
    space = StateSpace(observations.site, model, config.time_step, None)
    step_ranges = [range(segment.start, segment.stop) for segment in segments]
    map_steps = [*_find_user_steps(observations, step_ranges), *observations.position_likelihoods]
    if observations.acoustics:
        map_steps += observations.acoustics.find_conflicting_steps().tolist()
    maps = {step: partial(observations.get_likelihood, observations.pattern_indices[step]) for step in map_steps}
    extra = ExtraLikelihoods(maps, is_complete=True)
    boundaries = np.cumsum([0, *map(len, step_ranges)]) / sum(map(len, step_ranges))
    posteriors = []
    recursions = []
    for index, steps in enumerate(step_ranges):
        sequence = ObservationSequence(
            space, animal, observations.timeline, algorithm, steps, extra=extra, max_resolution=0
        )
        posterior, segment_recursions = smooth(
            sequence, partial(_scale_progress, progress, *boundaries[index : index + 2])
        )
        posteriors.append(posterior)
        recursions += segment_recursions
    summary: EstimateSummary = {"solver": "exact", "approximations": check_approximations(recursions, posteriors)}
    return join_segments(observations, posteriors, summary)


def _solve_default(
    observations: ObservationModel,
    is_mapped: np.ndarray,
    animal: str,
    algorithm: Algorithm,
    model: Model,
    config: Config,
    smooth: _Smoother,
    progress: ProgressCallback,
) -> Estimate:
    """Solve the whole timeline on nodes and aggregated steps."""
    timeline = observations.timeline
    receiver_count = compute_mean_receiver_count([timeline])
    build_space = partial(
        StateSpace, observations.site, model, config.time_step, receiver_count, count_doublings([timeline], algorithm)
    )
    user_steps = _find_user_steps(observations, [range(len(timeline))])
    extra = ExtraLikelihoods({step: partial(observations.compute_user_likelihood, step) for step in user_steps})  # type: ignore[misc]
    # A map from depths alone keeps the finest nodes throughout.
    max_resolution = np.where(is_mapped & (not algorithm.uses_detections), 1, COARSEST)
    anchor_steps = np.union1d(timeline.detected_steps, list(observations.position_likelihoods)).astype(int)
    space = build_space()
    has_longer_moves = False
    while True:
        sequence = ObservationSequence(
            space,
            animal,
            timeline,
            algorithm,
            extra=extra,
            max_resolution=max_resolution,
            likelihood_weight=compute_likelihood_weight(model, receiver_count),
        )
        try:
            posterior, recursions = smooth(sequence, progress)
            break
        except ZeroLikelihoodError as error:
            # A run at the very limit of mobility can fit cells and time steps, but not nodes or aggregated steps.
            start = anchor_steps[anchor_steps < error.time_step][-2:].min(initial=error.time_step)
            if max_resolution[start : error.time_step + 1].any():
                max_resolution[start : error.time_step + 1] = 0
            elif not has_longer_moves:
                space = build_space(_EXTRA_MOVE_NODES)
                has_longer_moves = True
            else:
                raise
    summary: EstimateSummary = {
        "solver": "exact",
        "approximations": check_approximations(recursions, [posterior]),
        "node_size": space.pyramid.meshes[0].node_size_m,
        "movement": {"longest_step": space.mobility_m},
    }
    return join_segments(observations, [posterior], summary, space.pyramid.node_to_cell_matrix)


def _find_user_steps(observations: ObservationModel, step_ranges: list[range]) -> list[int]:
    if not observations.has_user_likelihood:
        return []
    return [step for steps in step_ranges for step in steps if observations.compute_user_likelihood(step) is not None]


def _scale_progress(progress: ProgressCallback, start: float, stop: float, fraction: float) -> None:
    progress(start + (stop - start) * fraction)


def _smooth_sequence(
    sequence: ObservationSequence,
    progress: ProgressCallback,
    *,
    ensemble: Ensemble,
    is_mapped: np.ndarray,
    draw_count: int,
    seed: int,
) -> tuple[Posterior, list[ForwardBackward]]:
    """Run the recursions for LANES members at a time, and combine their posteriors and paths."""
    space = sequence.space
    centre = compute_activity_centre(sequence.timeline, space.site, space.detection_range_m)
    workspace = Workspace(space)
    accumulator = MarginalAccumulator(sequence, is_mapped)
    create_rng = partial(generator, seed, sequence.animal, sequence.algorithm, sequence.steps.start)
    sampler = BackwardSampler(sequence, ensemble, draw_count, workspace, create_rng) if draw_count else None
    first_members = range(0, len(ensemble), LANES)
    recursions = []
    log_likelihood = 0.0
    for pass_index, first_member in enumerate(first_members):
        report = partial(
            _scale_progress, progress, pass_index / len(first_members), (pass_index + 1) / len(first_members)
        )
        members = np.arange(first_member, first_member + LANES)
        lane_weights = (members < len(ensemble)) / len(ensemble) if space.has_member_lanes else np.ones(LANES)
        lanes = ensemble.select_members(members % len(ensemble))
        arrays = ModelArrays(
            lanes,
            build_detection_table(space, lanes),
            build_transition_model(space, lanes, centre),
            build_bathymetry_table(space, lanes, uses_depths=sequence.algorithm.uses_depths),
        )
        recursion = ForwardBackward(sequence, arrays, workspace)
        recursions.append(recursion)
        for done_count in recursion.run_filter():
            report(_FORWARD_COST_FRACTION * done_count / len(sequence))
        for smoothed in recursion.run_smoother(lane_weights):
            accumulator.add_block(smoothed, recursion, is_last_pass=first_member == first_members[-1])
            if sampler:
                sampler.sample_block(recursion, first_member, smoothed.indices, smoothed.trellis)
            report(1 - (1 - _FORWARD_COST_FRACTION) * smoothed.indices.start / len(sequence))
        log_likelihood += float(np.average(recursion.log_likelihood, weights=lane_weights) * min(lane_weights.sum(), 1))
    posterior = accumulator.build_posterior(log_likelihood)
    if sampler:
        if not space.has_member_lanes:
            sampler.decode_viterbi_path(recursion)
        posterior = sampler.attach_paths(posterior, accumulator.point_counts)
    return posterior, recursions
