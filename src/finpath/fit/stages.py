"""The study's fit, as an ordered list of stages. `fit.animal` is the last stage, and docs/model.md the method."""

from collections.abc import Callable, Iterable

import numpy as np

from finpath.algorithms.hmm.simd import LANES
from finpath.config import Config, Model
from finpath.config.algorithm import Algorithm
from finpath.config.ensemble import EnsembleConfig
from finpath.config.model import Depth
from finpath.errors import NoPathError
from finpath.fit import depth, priors
from finpath.fit.fit_result import FitResult, build_fit_result
from finpath.fit.fit_state import FitState, Note
from finpath.fit.objective import SegmentLikelihood
from finpath.fit.parameter_space import ACTIVE, RESTING, flatten_model, list_free_keys
from finpath.fit.range_test import build_detectability_series, fit_curve, read_trials
from finpath.fit.receivers import fit_receivers
from finpath.fit.segments import (
    FULL_SAMPLE_LENGTH,
    SEGMENT_LENGTH,
    SMALL_SAMPLE_LENGTH,
    FitSample,
    FitSegment,
    select_segments,
)
from finpath.model.ensemble import Ensemble
from finpath.model.parameters import DEPTH_PARAMETERS
from finpath.study.animal import Animal
from finpath.study.study import Site

_MOBILITY_FACTORS = (2, 4)
_MIN_SCORED_DETECTIONS = 20
_MIN_BENTHIC_SCORE = 3.0
"""The held-out log score that a benthic model must gain before DC and ACDC tie an animal to the seabed."""
_PELAGIC_ERROR_FRACTION = 0.25
"""Their depth error for other animals, as a fraction of the median depth."""
_FREE_DEPTH = Depth.model_validate({"error": "fit", "outliers": "fit", "offset": "fit", "weight": "fit"})
_CONFOUNDED_KEYS = {
    "depth.error.survey": ["depth.error.fixed"],
    "depth.below_seabed": ["depth.error.fixed", "depth.above_seabed"],
    "depth.offset": ["depth.error.fixed", "depth.above_seabed"],
}
"""Keys that move the edges of the depth window only in ways that the listed keys do too."""


def fit_known_tags(state: FitState) -> None:
    """Estimate the detection curve from a range test, and detectability through time from tags at known positions."""
    trials = None
    if state.config.range_test and state.config.detection:
        trials = read_trials(state.site, state.config)
        values, notes = fit_curve(state.settings, trials, state.config)
        state.settings = state.settings | values
        state.notes |= notes
    if state.is_default_model:
        state.base = state.base.replace_config(conditions=build_detectability_series(trials, state.site))


def fit_detection_and_movement(state: FitState) -> None:
    """Estimate the study's parameters from detections alone, so that a wrong bathymetry cannot bias them."""
    config = state.config
    if not config.movement or config.ensemble:
        return
    if state.is_default_model:
        free_priors = priors.select_default_priors(state.settings)
    else:
        initial_values = priors.choose_initial_values(state.settings, state.median_depth_m)
        free_priors = priors.select_published_priors(state.settings, initial_values)
    if state.segments:
        state.likelihood = SegmentLikelihood(state.site, state.build_ensemble().model, config.time_step, state.segments)
    small_sample = select_segments(_list_acoustic_records(state.sample, config), SMALL_SAMPLE_LENGTH)
    state.converged = state.optimise(free_priors, small_sample, Algorithm.ACPF)
    if len(state.segments) > len(small_sample):
        state.converged = state.optimise(free_priors, state.segments, Algorithm.ACPF)
    if state.is_default_model and state.likelihood and state.likelihood.infeasible:
        _extend_mobility(state)
        state.converged = state.optimise(free_priors, state.segments, Algorithm.ACPF)


def _extend_mobility(state: FitState) -> None:
    """Raise `ensemble.reach` if that joins detections which no path could join."""
    for factor in _MOBILITY_FACTORS:
        assert state.likelihood is not None
        ensemble = state.build_ensemble().replace_config(reach=factor)
        likelihood = SegmentLikelihood(state.site, ensemble.model, state.config.time_step, state.segments)
        likelihood.compute_terms(ensemble, likelihood.build_sequences(state.segments, Algorithm.ACPF))
        if len(likelihood.infeasible) < len(state.likelihood.infeasible):
            state.base = state.base.replace_config(reach=factor)
            state.likelihood = likelihood


def fit_receiver_effects(state: FitState) -> None:
    """Estimate each deployment's range, and whether it failed."""
    if state.is_default_model and state.likelihood:
        values = fit_receivers(
            state.build_ensemble(), state.likelihood, state.segments, state.sample.detecting_deployments
        )
        state.base = state.base.replace_parameters(**values)


def fit_depth(state: FitState) -> None:
    """Weigh the candidate depth models, and find the animals that are not shown to keep to the seabed."""
    if "depth.weight" in state.settings and (state.is_default_model or list_free_keys(state.settings, "depth.")):
        _choose_depth_models(state)
    if _can_fit_movement_to_depths(state):
        records = [state.sample.depth_only[name] for name in sorted(state.sample.depth_only)]
        state.segments = select_segments(records, SMALL_SAMPLE_LENGTH)
        model = state.build_ensemble().model.model_copy(update={"detection": None})
        state.likelihood = SegmentLikelihood(state.site, model, state.config.time_step, [])
        step_prior = {name: prior for name, prior in state.priors.items() if name == "step_factor"}
        state.optimise(step_prior, state.segments, Algorithm.DCPF)


def _can_fit_movement_to_depths(state: FitState) -> bool:
    """Test whether the published model has no detections, but a complete benthic model to fit its step with."""
    config = state.config
    if state.segments or state.base.model.ensemble or not (config.movement and config.depth and _has_depths(state)):
        return False
    is_complete = not list_free_keys(flatten_model(config.model), "depth.")
    return is_complete and config.depth.above_seabed != "any" and config.depth.weight == 1


def _choose_depth_models(state: FitState) -> None:
    settings = state.settings
    median_depth_m = state.median_depth_m
    names = [name for name in sorted(state.sample.median_depths_m) if name not in settings["depth.pelagic"]]
    length = max(FULL_SAMPLE_LENGTH // max(len(names), 1), SEGMENT_LENGTH)
    segments = []
    if state.likelihood and _has_depths(state):
        segments = [segment for name in names for segment in select_segments([state.sample.with_depths[name]], length)]
    if not state.is_default_model:
        window_priors = priors.select_window_priors(settings, median_depth_m)
        state.optimise(window_priors, select_segments([segments], SMALL_SAMPLE_LENGTH), Algorithm.ACDCPF)

    ensemble = state.build_ensemble()
    candidates = depth.list_depth_models(ensemble.model)
    scores = {name: np.zeros(len(candidates.weight)) for name in names}
    detection_counts = dict.fromkeys(names, 0)
    if state.likelihood and segments:
        segment_scores = depth.score_depth_models(ensemble, state.likelihood, segments, median_depth_m)
        for segment, score in zip(segments, segment_scores, strict=True):
            scores[segment.animal] += score
            detection_counts[segment.animal] += len(segment.timeline.detected_steps)
    state.has_depth_scores = sum(detection_counts.values()) >= _MIN_SCORED_DETECTIONS
    pelagic = []
    if state.config.depth is None or settings["depth.above_seabed"] == "fit":
        pelagic = [name for name in names if scores[name][candidates.is_benthic].max() <= _MIN_BENTHIC_SCORE]
    pelagic_error_m = _PELAGIC_ERROR_FRACTION * median_depth_m

    if state.is_default_model:
        probabilities = candidates.compute_prior()
        if sum(detection_counts.values()):
            by_animal = [depth.compute_model_probabilities(scores[name], probabilities) for name in names]
            probabilities = np.average(by_animal, axis=0, weights=list(detection_counts.values()))
        state.base = state.base.replace_config(
            depth_models=tuple(probabilities.round(4).tolist()),
            pelagic=dict.fromkeys(pelagic, round(pelagic_error_m, 1)),
        )
    else:
        # The published model has one window for all benthic animals, and only its free keys may change.
        is_allowed = candidates.is_benthic.copy()
        is_allowed &= (candidates.error_factor == 1) | (settings["depth.error.fixed"] == "fit")
        is_allowed &= (candidates.weight == 1) | (settings["depth.weight"] == "fit")
        benthic_scores = sum((scores[name] for name in names if name not in pelagic), np.zeros(len(is_allowed)))
        probabilities = depth.compute_model_probabilities(benthic_scores, is_allowed / is_allowed.sum())
        defaults = {"depth.pelagic_error": pelagic_error_m, "depth.pelagic_weight": 0.0} if pelagic else {}
        state.settings = defaults | settings | {"depth.pelagic": [*settings["depth.pelagic"], *pelagic]}
    members = depth.assign_depth_models(ensemble, depth.resample_systematic(probabilities, LANES), median_depth_m)
    state.base = state.base.replace_parameters(**{name: members.parameters[name] for name in DEPTH_PARAMETERS})


STAGES: dict[str, Callable[[FitState], None]] = {
    "tags at known positions": fit_known_tags,
    "detection and movement": fit_detection_and_movement,
    "receivers": fit_receiver_effects,
    "depth": fit_depth,
}


def fit_model(
    site: Site, animals: Iterable[Animal], config: Config, log_stage: Callable[[str], None] = lambda _: None
) -> FitResult:
    """Estimate the model's parameters, pooled over animals.

    Args:
        site: The grid and deployments.
        animals: The animals. They are read once, in turn.
        config: The settings. The published model estimates only what they leave free.
        log_stage: Called with the name of each stage as it starts.

    Raises:
        NoPathError: If no path fits any record.
    """
    sample = FitSample()
    for animal in animals:
        sample.add_animal(site, animal, config)
    return fit_sample(site, sample, config, FULL_SAMPLE_LENGTH, log_stage)


def fit_sample(
    site: Site, sample: FitSample, config: Config, sample_length: int, log_stage: Callable[[str], None] = lambda _: None
) -> FitResult:
    """Run the stages on about `sample_length` solver steps of `sample`. See `fit_model`."""
    model = config.model
    if config.errors == "persistent" and model.ensemble is None and model.movement is not None:
        model = model.model_copy(update={"ensemble": EnsembleConfig()})
    segments = select_segments(_list_acoustic_records(sample, config), sample_length)
    state = FitState(site, config, sample, {}, Ensemble.from_model(model, site.deployments, LANES), segments)
    _add_missing_blocks(state, config.model)
    for name, run_stage in STAGES.items():
        log_stage(name)
        run_stage(state)
    if state.segments and state.likelihood and state.likelihood.infeasible.issuperset(state.segments):
        raise NoPathError("No path through water fits any record. Check movement.mobility and detection.range.")
    return build_fit_result(state)


def _list_acoustic_records(sample: FitSample, config: Config) -> list[list[FitSegment]]:
    return [sample.acoustic[name] for name in sorted(sample.acoustic)] if config.detection and config.movement else []


def _has_depths(state: FitState) -> bool:
    return bool(state.sample.median_depths_m) and state.site.grid.seabed is not None


def _add_missing_blocks(state: FitState, model: Model) -> None:
    """Set `state.settings` to those of `model`, with "fit" for the keys of the blocks that it leaves out."""
    if _has_depths(state) and model.depth is None:
        repeats_within = model.movement.resting_below if model.movement else None
        model = model.model_copy(update={"depth": _FREE_DEPTH.model_copy(update={"repeats_within": repeats_within})})
    settings = flatten_model(model)
    if model.movement and model.movement.states is None:
        records = [*_list_acoustic_records(state.sample, state.config), *state.sample.depth_only.values()]
        threshold_m = model.movement.resting_below
        has_rest = any(segment.timeline.classify_resting(threshold_m).any() for record in records for segment in record)
        for kernel in (ACTIVE, RESTING) if has_rest else (ACTIVE,):
            settings |= {f"{kernel}.kernel": "gamma", f"{kernel}.shape": "fit", f"{kernel}.scale": "fit"}
    for key, others in _CONFOUNDED_KEYS.items():
        if all(settings.get(name) == "fit" for name in (key, *others)):
            settings[key] = 0.0
            state.notes[key] = Note("fallback", f"cannot be told apart from {' and '.join(others)}")
    state.settings = settings
