"""The published likelihood of each step's detections and non-detections, over the cells of the grid."""

from functools import cache, lru_cache, reduce
from typing import NamedTuple

import numpy as np

from finpath.config.model import Detection
from finpath.model.detection import Footprint, compute_footprint
from finpath.model.sparse_likelihood import UNINFORMATIVE_LIKELIHOOD, SparseLogLikelihood
from finpath.study.study import Site
from finpath.study.timeline import Timeline


class _Pattern(NamedTuple):
    epoch: int
    """The index of an interval in which the same deployments are in the water."""
    detecting_deployments: tuple[int, ...]


class AcousticLikelihood:
    """Steps with the same operating and detecting deployments share a pattern, and so a likelihood.

    A negative pattern index stands for no acoustic data.

    Attributes:
        pattern_indices: The pattern of each step.
    """

    def __init__(self, site: Site, timeline: Timeline, detection: Detection) -> None:
        self._site = site
        self._detection = detection
        self._positions = site.deployments[["x", "y"]].to_numpy()
        steps = np.arange(len(timeline))
        times = timeline.clock.to_times(steps)
        self._start_steps = np.searchsorted(times, site.deployments["start"].to_numpy())
        self._stop_steps = np.searchsorted(times, site.deployments["end"].to_numpy())
        self._epoch_starts = np.unique(np.concatenate([[0], self._start_steps, self._stop_steps]))
        epochs = np.searchsorted(self._epoch_starts, steps, side="right") - 1

        patterns = {_Pattern(epoch, ()): epoch for epoch in range(len(self._epoch_starts))}
        self.pattern_indices = epochs.copy()
        detected_steps, starts = np.unique(timeline.detected_steps, return_index=True)
        deployments = timeline.detecting_deployments.tolist()
        for step, start, stop in zip(detected_steps, starts, np.append(starts, len(deployments))[1:], strict=True):
            pattern = _Pattern(int(epochs[step]), tuple(deployments[start:stop]))
            self.pattern_indices[step] = patterns.setdefault(pattern, len(patterns))
        self._patterns = list(patterns)
        self.get_footprint = cache(self._compute_footprint)
        self._get_non_detection = lru_cache(maxsize=8)(self._compute_non_detection)

    def get_detecting_deployments(self, pattern: int) -> tuple[int, ...]:
        """Return the indices of the deployments that detected the animal in `pattern`."""
        return () if pattern < 0 else self._patterns[pattern].detecting_deployments

    def get_active_deployments(self, pattern: int) -> np.ndarray:
        """Return the indices of the deployments that are in the water in `pattern`."""
        if pattern < 0:
            return np.empty(0, np.int64)
        step = self._epoch_starts[self._patterns[pattern].epoch]
        return np.flatnonzero((self._start_steps <= step) & (step < self._stop_steps))

    def find_conflicting_steps(self) -> np.ndarray:
        """Return the steps at which the ranges of the detecting receivers have no cell in common."""
        conflicting_patterns = [
            index
            for index, pattern in enumerate(self._patterns)
            if len(pattern.detecting_deployments) > 1 and not len(self._intersect_footprints(index))
        ]
        return np.flatnonzero(np.isin(self.pattern_indices, conflicting_patterns))

    def compute_likelihood(self, pattern: int) -> SparseLogLikelihood:
        """Multiply the probabilities of each receiver's outcome: equations 6 and 10 of Lavender et al. (2023)."""
        if pattern < 0:
            return UNINFORMATIVE_LIKELIHOOD
        epoch, deployments = self._patterns[pattern]
        if not deployments:
            return self._get_non_detection(epoch)
        footprints = [self.get_footprint(deployment) for deployment in deployments]
        common_cells = self._intersect_footprints(pattern)
        cells = common_cells if len(common_cells) else reduce(np.union1d, [item.cells for item in footprints])
        probabilities = np.array([SparseLogLikelihood(*item, 0.0).evaluate_cells(cells) for item in footprints])
        # Remove the non-detection terms of the detecting receivers. One just outside its deployment has none.
        is_active = np.isin(deployments, self.get_active_deployments(pattern))
        log_non_detection = self._get_non_detection(epoch).evaluate_cells(cells)
        log_non_detection = log_non_detection - np.log1p(-probabilities[is_active]).sum(axis=0)
        # With no common cell, the animal moved within the step or sound carried far, so the receivers are averaged.
        log_detection = np.log(probabilities).sum(axis=0) if len(common_cells) else np.log(probabilities.mean(axis=0))
        return SparseLogLikelihood(cells, log_non_detection + log_detection, -np.inf)

    def _intersect_footprints(self, pattern: int) -> np.ndarray:
        cell_sets = [self.get_footprint(deployment).cells for deployment in self.get_detecting_deployments(pattern)]
        return reduce(lambda first, second: np.intersect1d(first, second, assume_unique=True), cell_sets)

    def _compute_footprint(self, deployment: int) -> Footprint:
        x, y = self._positions[deployment]
        return compute_footprint(self._site.grid, x, y, self._detection)

    def _compute_non_detection(self, epoch: int) -> SparseLogLikelihood:
        footprints = [self.get_footprint(deployment) for deployment in self.get_active_deployments(epoch)]
        if not footprints:
            return UNINFORMATIVE_LIKELIHOOD
        cells, indices = np.unique(np.concatenate([footprint.cells for footprint in footprints]), return_inverse=True)
        probabilities = np.concatenate([footprint.probabilities for footprint in footprints])
        return SparseLogLikelihood(cells, np.bincount(indices, np.log1p(-probabilities)), 0.0)
