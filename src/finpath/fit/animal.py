"""The last stage of the fit: one animal's own parameters, its depth model and its random effects."""

from collections.abc import Sequence
from dataclasses import replace
from typing import NamedTuple, TypedDict

import numpy as np

from finpath.algorithms.hmm.forward_backward import ZeroLikelihoodError
from finpath.algorithms.hmm.marginals import compute_track_points
from finpath.algorithms.hmm.observation_tables import build_detection_table
from finpath.algorithms.hmm.simd import LANES
from finpath.algorithms.posterior import ProgressCallback
from finpath.algorithms.solve import solve_positions
from finpath.config import Config
from finpath.config.algorithm import Algorithm
from finpath.errors import NotApplicableError
from finpath.fit import depth
from finpath.fit.objective import SegmentLikelihood
from finpath.fit.optimizer import maximise_posterior
from finpath.fit.segments import SEGMENT_LENGTH, SMALL_SAMPLE_LENGTH, FitSegment, select_segments, split_record
from finpath.model.ensemble import Ensemble
from finpath.model.observation_model import UserLikelihood
from finpath.model.parameters import PARAMETERS, get_fit_weight
from finpath.results.estimate import Estimate
from finpath.study.animal import Animal
from finpath.study.applicability import NO_DEPTH_MODEL_REASON
from finpath.study.study import Site

_SAMPLE_LENGTH = 2500
_DEPTH_SAMPLE_LENGTH = 4000


class AnimalFit(NamedTuple):
    """The members that track one animal."""

    ensemble: Ensemble
    depth_score: float | None
    """The members' mean gain in held-out log score from depth. None if no detections could be held out."""


class DepthSummary(TypedDict):
    """The `depth` block of summary.json. See docs/fitting.md."""

    gain: float | None
    narrowing: float | None
    used: bool
    members_on_bottom: float
    weight: float


def fit_and_solve(
    site: Site,
    animal: Animal,
    algorithm: str,
    config: Config,
    extra: Sequence[UserLikelihood] = (),
    progress: ProgressCallback | None = None,
) -> Estimate:
    """Run `solve_positions` for ACPF, DCPF or ACDCPF, with the animal's own members if `config` has an `ensemble`."""
    if not (config.ensemble and config.movement):
        return solve_positions(site, animal, algorithm, config, extra, progress)
    ensemble, depth_summary = build_animal_ensemble(site, animal, Algorithm(algorithm), config)
    estimate = solve_positions(site, animal, algorithm, config, extra, progress, ensemble)
    summary = estimate.summary.copy()
    individual = {name: ensemble.parameters[name][0] for name, item in PARAMETERS.items() if item.is_individual}
    summary["movement"] = {
        **{name: float(f"{value:.3g}") for name, value in individual.items()},
        "silence": config.movement.silence,
        **summary["movement"],
    }
    if depth_summary:
        summary["depth"] = {**depth_summary, **summary.get("depth", {})}
    return replace(estimate, summary=summary)


def build_animal_ensemble(
    site: Site, animal: Animal, algorithm: Algorithm, config: Config
) -> tuple[Ensemble, DepthSummary | None]:
    """Build the members that track one animal, from a `config` with a fitted `ensemble`.

    Returns:
        `config.members` members with their random effects, and what its depths did if they are used.

    Raises:
        NotApplicableError: If neither detections nor the config show that the animal keeps to the seabed.
    """
    assert config.ensemble is not None
    model = config.model.resolve_for_track(animal.name, algorithm)
    uses_depths = bool(algorithm.uses_depths and model.depth and len(animal.depths) and site.grid.seabed is not None)
    if uses_depths and not len(animal.detections) and animal.name in config.ensemble.pelagic:
        raise NotApplicableError(NO_DEPTH_MODEL_REASON)
    segments = depth_segments = []
    if model.detection:
        segments = select_segments([split_record(site, animal, Algorithm.ACPF, config)], _SAMPLE_LENGTH)
    if segments and uses_depths:
        long_segments = split_record(site, animal, Algorithm.ACPF, config, 4 * SEGMENT_LENGTH)
        depth_segments = select_segments([[item for item in long_segments if item.has_depths]], _DEPTH_SAMPLE_LENGTH)
    likelihood = SegmentLikelihood(site, model, config.time_step, segments) if segments else None
    ensemble, depth_score = fit_animal(
        Ensemble.from_model(model, site.deployments, LANES),
        likelihood,
        segments if algorithm.uses_detections else [],
        depth_segments,
        float(animal.depths["depth"].median()) if uses_depths else None,
    )
    if uses_depths and depth_score is None and animal.name in config.ensemble.pelagic:
        # Neither held-out detections nor the config show that it keeps to the seabed.
        ensemble = ensemble.replace_parameters(depth_weight=np.zeros(LANES))

    def sample_members(count: int) -> Ensemble:
        members = ensemble.select_members(np.arange(count) * max(LANES // count, 1) % LANES)
        return members.sample_random_effects(site.deployments, config.seed, animal.name)

    if not uses_depths:
        return sample_members(config.members), None
    weights = ensemble.parameters["depth_weight"]
    sample = select_segments([depth_segments], SMALL_SAMPLE_LENGTH)
    return sample_members(config.members), {
        "gain": depth_score,
        "narrowing": _compute_narrowing(sample_members(LANES), likelihood, sample) if likelihood else None,
        "used": bool(np.mean(weights > 0) >= 0.5),
        "members_on_bottom": float(np.mean((ensemble.parameters["bottom_probability"] > 0) & (weights > 0))),
        "weight": round(float(weights.mean()), 3),
    }


def fit_animal(
    ensemble: Ensemble,
    likelihood: SegmentLikelihood | None,
    segments: Sequence[FitSegment],
    depth_segments: Sequence[FitSegment],
    median_depth_m: float | None,
) -> AnimalFit:
    """Adapt the study's members to one animal. Their random effects are not yet drawn.

    Args:
        ensemble: LANES members of the study's fit.
        likelihood: The state space, or None if the animal has no detections.
        segments: The segments from which its individual parameters are estimated.
        depth_segments: Those on which depth models are scored.
        median_depth_m: Its median depth, or None if depths are not used.
    """
    priors = {
        name: parameter.prior._replace(median=ensemble.parameters[name][0])
        for name, parameter in PARAMETERS.items()
        if parameter.is_individual
    }
    objective = None
    if likelihood and segments:
        estimate = ensemble.repeat_estimate(LANES)
        sequences = likelihood.build_sequences(segments, Algorithm.ACPF)
        # Individual parameters concern movement alone, so the detection table is built once.
        table = build_detection_table(likelihood.space, estimate)

        def objective(values: dict[str, np.ndarray]) -> np.ndarray:
            return np.vstack(likelihood.compute_terms(estimate.replace_parameters(**values), sequences, table))

    draws = maximise_posterior(objective, priors, get_fit_weight()).draws
    ensemble = ensemble.replace_parameters(**{name: priors[name].constrain(draws[name]) for name in priors})
    if median_depth_m is None:
        return AnimalFit(ensemble, None)

    assert ensemble.model.ensemble is not None
    candidates = depth.list_depth_models(ensemble.model)
    if not (likelihood and depth_segments):
        # With nothing to score on, the user's statement that the species is benthic stands.
        indices = depth.resample_systematic(candidates.is_benthic / candidates.is_benthic.sum(), LANES)
        members = depth.assign_depth_models(ensemble, indices, median_depth_m)
        return AnimalFit(members.replace_parameters(bottom_probability=np.ones(LANES)), None)
    prior = candidates.compute_prior()
    prior = prior + (ensemble.model.ensemble.depth_models or prior)
    scores = depth.score_depth_models(ensemble, likelihood, depth_segments, median_depth_m).sum(axis=0)
    indices = depth.resample_systematic(depth.compute_model_probabilities(scores, prior), LANES)
    if scores[indices].mean() < 0:
        # Depth made the predictions worse, so every member ignores it.
        indices[:] = 0
    return AnimalFit(
        depth.assign_depth_models(ensemble, indices, median_depth_m), round(float(scores[indices].mean()), 1)
    )


def _compute_narrowing(ensemble: Ensemble, likelihood: SegmentLikelihood, segments: list[FitSegment]) -> float | None:
    """Compute the fraction by which depths shrink the mean 95% radius, with the same members and schedule."""
    sequences = likelihood.build_sequences(segments, Algorithm.ACDCPF)
    all_states = np.ones((1, len(likelihood.space.states)))

    def sum_radii(members: Ensemble) -> float:
        total = 0.0
        for _, recursion in likelihood.iterate_recursions(members, sequences):
            (posterior,) = likelihood.compute_posteriors(recursion, all_states)
            radii = compute_track_points(posterior, recursion.sequence, slice(None)).radius
            total += recursion.sequence.schedule.time_step_count @ radii
        return total

    try:
        without_depths = sum_radii(ensemble.replace_parameters(depth_weight=0))
        return round(float(1 - sum_radii(ensemble) / without_depths), 3) if without_depths else None
    except ZeroLikelihoodError:
        return None
