"""The model's predictions for a segment with some of its detections held out."""

from dataclasses import replace
from typing import NamedTuple

import numpy as np
from scipy import sparse

from finpath.algorithms.hmm.marginals import TrackPoints, compute_track_points
from finpath.algorithms.hmm.observation_tables import compute_node_curves
from finpath.algorithms.hmm.observations import ObservationSequence
from finpath.algorithms.hmm.simd import LANES
from finpath.config import Config
from finpath.config.algorithm import Algorithm
from finpath.config.model import Model
from finpath.fit.animal import fit_animal
from finpath.fit.objective import SegmentLikelihood
from finpath.fit.segments import SMALL_SAMPLE_LENGTH, FitSample, FitSegment, select_segments
from finpath.model.detection import compute_stationary_rate
from finpath.model.ensemble import Ensemble
from finpath.study.study import Site

_RECENT_STEPS = 10


class Prediction(NamedTuple):
    """The model's expectations at held-out steps."""

    detection_probability: np.ndarray
    """Shape (steps, deployments)."""
    seabed_m: np.ndarray
    """The depth of the seabed under the animal. NaN without a bathymetry."""


class Validator:
    """A model that was fitted to training segments, with the state space for its test segments."""

    def __init__(
        self, site: Site, model: Model, config: Config, training: FitSample, segments: list[FitSegment]
    ) -> None:
        self.uses_depths = model.depth is not None and site.grid.seabed is not None
        # Solving every time step makes the schedule independent of the held-out detections, and of the algorithm.
        self.likelihood = SegmentLikelihood(site, model, config.time_step, segments, aggregate_steps=False)
        self._training_likelihood = SegmentLikelihood(site, model, config.time_step, segments)
        self._ensemble = Ensemble.from_model(model, site.deployments, LANES)
        self._training = training
        self._seed = config.seed

    def build_predictor(self, animal: str) -> Predictor:
        """Build the members that would track `animal`, from its training segments alone."""
        ensemble = self._ensemble
        if ensemble.model.ensemble:
            segments = select_segments([self._training.acoustic[animal]], SMALL_SAMPLE_LENGTH)
            depth_segments = [segment for segment in segments if segment.has_depths]
            median_depth_m = self._training.median_depths_m.get(animal) if self.uses_depths else None
            ensemble = fit_animal(
                ensemble, self._training_likelihood, segments, depth_segments, median_depth_m
            ).ensemble
            ensemble = ensemble.sample_random_effects(self.likelihood.space.site.deployments, self._seed, animal)
        return Predictor(self.likelihood, ensemble)


class Predictor:
    """One animal's members, which place it from part of its record.

    Attributes:
        space: The state space.
        swimming_rates: Shape (nodes, deployments): the mean detection rate of a swimming animal.
    """

    def __init__(self, likelihood: SegmentLikelihood, ensemble: Ensemble) -> None:
        self.space = space = likelihood.space
        self._likelihood = likelihood
        self._ensemble = ensemble
        pairs = space.receiver_geometry.pairs
        shape = (space.pyramid.node_count, len(space.site.deployments))
        rates = compute_stationary_rate(compute_node_curves(space, ensemble), ensemble).mean(axis=2)
        self._state_rates = [
            sparse.csr_array((values, (pairs.node, pairs.deployment)), shape=shape) for values in rates.T
        ]
        self.swimming_rates = sum(
            (
                state.fraction * matrix
                for state, matrix in zip(space.states, self._state_rates, strict=False)
                if state.name == "swimming"
            ),
            sparse.csr_array(shape),
        )

    def build_receiver_masks(self, segment: FitSegment) -> tuple[np.ndarray, np.ndarray]:
        """Return which deployments were operating and which detected, both of shape (steps, deployments)."""
        return self._likelihood.build_sequence(segment, Algorithm.ACPF).build_receiver_masks(np.arange(len(segment)))

    def predict_steps(self, segment: FitSegment, algorithm: Algorithm, held_out_steps: np.ndarray) -> Prediction:
        """Predict the steps of the mask `held_out_steps`. Depths are not held out."""
        sequence = self._likelihood.build_sequence(segment, algorithm, held_out_steps)
        indices = sequence.find_solver_steps(np.flatnonzero(held_out_steps))
        by_state = [posterior[indices] for posterior in self._smooth(segment, sequence, np.eye(len(self.space.states)))]
        # The lost state has no rates, since it is never detected.
        probabilities = [
            (posterior @ rates).toarray() for posterior, rates in zip(by_state, self._state_rates, strict=False)
        ]
        seabed_m = np.full(len(indices), np.nan)
        if self.space.site.grid.seabed is not None:
            mean_seabed_m, _ = self.space.seabed_moments
            seabed_m = np.sum([posterior @ mean_seabed_m for posterior in by_state], axis=0)
        return Prediction(np.sum(probabilities, axis=0), seabed_m)

    def compute_track(self, segment: FitSegment, held_out_deployments: np.ndarray | None = None) -> TrackPoints:
        """Compute the ACPF track at the steps with a detection, without the mask `held_out_deployments`."""
        sequence = self._likelihood.build_sequence(segment, Algorithm.ACPF, held_out_deployments=held_out_deployments)
        (posterior,) = self._smooth(segment, sequence, np.ones((1, len(self.space.states))))
        indices = sequence.find_solver_steps(np.unique(segment.timeline.detected_steps))
        return TrackPoints._make(values[indices] for values in compute_track_points(posterior, sequence, slice(None)))

    def compare_array_halves(self, segment: FitSegment) -> np.ndarray:
        """Test whether the tracks from two halves of the array agree, at each step that both detected recently.

        If each radius holds 95%, the tracks lie within the root of their summed squares at about 95% of steps.
        """
        timeline = segment.timeline
        counts = np.bincount(timeline.detecting_deployments, minlength=len(self.space.site.deployments))
        in_second_half = np.argsort(np.argsort(-counts, kind="stable")) % 2 == 1
        steps = np.unique(timeline.detected_steps)
        # A half without detections has only the prior to offer, which tests no radius.
        is_comparable = np.ones(len(steps), bool)
        for half in (in_second_half, ~in_second_half):
            half_steps = timeline.detected_steps[half[timeline.detecting_deployments]]
            start, stop = np.searchsorted(half_steps, [steps - _RECENT_STEPS, steps + _RECENT_STEPS + 1])
            is_comparable &= stop > start
        if not is_comparable.any():
            return np.empty(0, bool)
        start = max(steps[is_comparable][0] - _RECENT_STEPS, 0)
        stop = min(steps[is_comparable][-1] + _RECENT_STEPS + 1, len(segment))
        overlap = replace(segment, timeline=timeline.slice_steps(start, stop))
        first = self.compute_track(overlap, in_second_half)
        second = self.compute_track(overlap, ~in_second_half)
        agrees = np.hypot(first.row - second.row, first.col - second.col) <= np.hypot(first.radius, second.radius)
        return agrees[is_comparable[(steps >= start) & (steps < stop)]]

    def _smooth(
        self, segment: FitSegment, sequence: ObservationSequence, state_weights: np.ndarray
    ) -> list[sparse.csr_array]:
        _, recursion = next(self._likelihood.iterate_recursions(self._ensemble, {segment: sequence}))
        return self._likelihood.compute_posteriors(recursion, state_weights)
