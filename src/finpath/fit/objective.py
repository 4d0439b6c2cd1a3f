"""The likelihood and the posterior of fit segments, for LANES members at a time."""

from collections.abc import Iterator, Sequence
from datetime import timedelta
from itertools import groupby

import numpy as np
from scipy import sparse

from finpath.algorithms.hmm.forward_backward import ForwardBackward, Workspace, ZeroLikelihoodError
from finpath.algorithms.hmm.likelihood_kernels import DetectionTable
from finpath.algorithms.hmm.observation_tables import build_bathymetry_table, build_detection_table
from finpath.algorithms.hmm.observations import ModelArrays, ObservationSequence
from finpath.algorithms.hmm.resolution import compute_mean_receiver_count, count_doublings
from finpath.algorithms.hmm.schedule import COARSEST
from finpath.algorithms.hmm.simd import LANES
from finpath.algorithms.hmm.state_space import StateSpace
from finpath.algorithms.hmm.transition_tables import build_transition_model
from finpath.config.algorithm import Algorithm
from finpath.config.model import Model
from finpath.fit.segments import FitSegment
from finpath.model.detection import compute_likelihood_weight
from finpath.model.ensemble import Ensemble
from finpath.study.study import Site

_DEPTH_STEPS_PER_TERM = 10

type Sequences = dict[FitSegment, ObservationSequence]


class SegmentLikelihood:
    """Evaluates segments on one state space.

    Attributes:
        space: The state space.
        infeasible: The segments that no path fitted, which were left out.
    """

    def __init__(
        self,
        site: Site,
        model: Model,
        time_step: timedelta,
        segments: Sequence[FitSegment],
        *,
        aggregate_steps: bool = True,
    ) -> None:
        """Build a state space that suits `segments`. Without `aggregate_steps`, every time step is solved singly."""
        timelines = [segment.timeline for segment in segments]
        aggregate_steps &= model.ensemble is not None
        doubling_count = count_doublings(timelines, Algorithm.ACPF) if aggregate_steps else 0
        self.space = StateSpace(site, model, time_step, compute_mean_receiver_count(timelines), doubling_count)
        self.infeasible: set[FitSegment] = set()
        self._max_resolution = COARSEST if aggregate_steps else 0
        self._likelihood_weight = compute_likelihood_weight(model, self.space.mean_receiver_count)
        self._workspace = Workspace(self.space)

    def build_sequence(
        self,
        segment: FitSegment,
        algorithm: Algorithm,
        held_out_steps: np.ndarray | None = None,
        held_out_deployments: np.ndarray | None = None,
    ) -> ObservationSequence:
        """Arrange a segment's observations for the solver. The masks are as in `ObservationSequence`."""
        return ObservationSequence(
            self.space,
            segment.animal,
            segment.timeline,
            algorithm,
            held_out_steps=held_out_steps,
            held_out_deployments=held_out_deployments,
            max_resolution=self._max_resolution,
            likelihood_weight=self._likelihood_weight,
        )

    def build_sequences(self, segments: Sequence[FitSegment], algorithm: Algorithm) -> Sequences:
        """Arrange all observations of each of `segments`."""
        return {segment: self.build_sequence(segment, algorithm) for segment in segments}

    def iterate_recursions(
        self, ensemble: Ensemble, sequences: Sequences, detection_table: DetectionTable | None = None
    ) -> Iterator[tuple[FitSegment, ForwardBackward]]:
        """Yield each segment with its recursions, which have not yet run. Pass `detection_table` to reuse one."""
        detection_table = detection_table or build_detection_table(self.space, ensemble)
        uses_depths = any(sequence.algorithm.uses_depths for sequence in sequences.values())
        bathymetry = build_bathymetry_table(self.space, ensemble, uses_depths=uses_depths)
        for centre, segments in groupby(sequences, lambda segment: segment.centre):
            arrays = ModelArrays(
                ensemble, detection_table, build_transition_model(self.space, ensemble, centre), bathymetry
            )
            for segment in segments:
                yield segment, ForwardBackward(sequences[segment], arrays, self._workspace)

    def compute_terms(
        self, ensemble: Ensemble, sequences: Sequences, detection_table: DetectionTable | None = None
    ) -> list[np.ndarray]:
        """Decompose each segment's log likelihood, given its first step, into prediction errors.

        Returns:
            For each segment, shape (terms, LANES). A term is a detection with the gap before it. It is 0 throughout
            a segment that no path fits.
        """
        terms = []
        for segment, recursion in self.iterate_recursions(ensemble, sequences, detection_table):
            sequence = recursion.sequence
            cumulative = np.zeros((len(sequence), LANES))
            try:
                list(recursion.run_filter(cumulative))
                self.infeasible.discard(segment)
            except ZeroLikelihoodError:
                self.infeasible.add(segment)
                cumulative[:] = 0
            ends_term = np.isin(sequence.schedule.time_step, sequence.circles.time_step)
            ends_term &= sequence.schedule.time_step_count > 0
            ends_term[[0, -1]] = True
            if not sequence.algorithm.uses_detections:
                ends_term[::_DEPTH_STEPS_PER_TERM] = True
            terms.append(np.diff(cumulative[ends_term], axis=0))
        return terms

    def compute_totals(self, ensemble: Ensemble, sequences: Sequences) -> np.ndarray:
        """Compute each segment's log likelihood, with shape (segments, LANES). It is NaN where no path fits."""
        totals = [terms.sum(axis=0) for terms in self.compute_terms(ensemble, sequences)]
        return np.where([[segment in self.infeasible] for segment in sequences], np.nan, totals)

    def compute_posteriors(self, recursion: ForwardBackward, state_weights: np.ndarray) -> list[sparse.csr_array]:
        """Average the members' posteriors, with shape (solver steps, nodes), for each row of `state_weights`.

        Raises:
            ZeroLikelihoodError: If no path fits.
        """
        list(recursion.run_filter())
        blocks = {
            block.indices.start: [block.sum_states(weights, self.space.pyramid.node_count) for weights in state_weights]
            for block in recursion.run_smoother(np.full(LANES, 1 / LANES))
        }
        ordered_blocks = [blocks[start] for start in sorted(blocks)]
        return [sparse.vstack(parts, format="csr") for parts in zip(*ordered_blocks, strict=True)]
