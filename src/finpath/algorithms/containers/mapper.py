"""The maps of AC, DC and ACDC for any set of steps. Both proportion of use and the per-step maps are computed here."""

from functools import lru_cache
from itertools import pairwise

import numpy as np

from finpath.algorithms.containers.containers import Containers
from finpath.algorithms.containers.kernel import CellTable, sum_maps
from finpath.errors import NoPathError
from finpath.model.depth import KNOT_COUNT, MIN_LAYER_THICKNESS_M
from finpath.model.observation_model import ObservationModel
from finpath.study.timeline import TrackSegment

# Cells are grouped into bands by their relief, so that a few steep cells do not widen the search among flat cells.
_RELIEF_BAND_EDGES_M = np.array([4.0, 12.0, 36.0, 108.0])
_MAX_CACHED_CELLS = 4_000_000
_MIN_RELATIVE_LOG_LIKELIHOOD = -600.0


class StepMapper:
    """Computes the normalised maps of one animal's steps.

    Attributes:
        containers: The acoustic containers of the steps.
    """

    def __init__(self, observations: ObservationModel, segments: list[TrackSegment], mobility: float | None) -> None:
        """Find the containers of `segments`, and raise `NoPathError` if one is empty."""
        self._observations = observations
        self.containers = Containers(observations, segments, mobility)
        water_cells = np.flatnonzero(observations.grid.water)
        self._uses_depths = bool(observations.bathymetry_knots.size)
        if self._uses_depths:
            self._sort_cells_by_depth(water_cells)
        self._get_table = lru_cache(maxsize=max(_MAX_CACHED_CELLS // len(water_cells), 2))(self._build_table)

    def accumulate_maps(self, steps: np.ndarray, total: np.ndarray) -> np.ndarray:
        """Add the maps of `steps` to `total`.

        Args:
            steps: (steps,) mapped steps of the timeline.
            total: (cells,) accumulator, with one value for each cell of the grid.

        Returns:
            The sorted steps whose depth fits no cell of the container.

        Raises:
            NoPathError: If a step's map is zero everywhere.
        """
        observations = self._observations
        containers = self.containers
        sort_keys = (
            containers.offsets[steps],
            observations.depth_windows.shallowest[steps],
            observations.pattern_indices[steps],
            containers.leg_indices[steps],
        )
        steps = steps[np.lexsort(sort_keys)]
        leg_indices = containers.leg_indices[steps]
        pattern_indices = observations.pattern_indices[steps]
        offsets = containers.offsets[steps]
        group_starts = np.flatnonzero(np.diff(leg_indices) | np.diff(pattern_indices)) + 1
        is_outlier, is_empty = np.empty((2, len(steps)), bool)
        for start, stop in pairwise([0, *group_starts.tolist(), len(steps)]):
            group = slice(start, stop)
            cells, table = self._get_table(int(leg_indices[start]), int(pattern_indices[start]))
            sums, is_outlier[group], is_empty[group] = sum_maps(
                table, observations.depth_windows, steps[group], offsets[group]
            )
            total[cells] += sums
        if is_empty.any():
            raise NoPathError(self._describe_empty_map(int(steps[is_empty].min())))
        return np.sort(steps[is_outlier])

    def _sort_cells_by_depth(self, water_cells: np.ndarray) -> None:
        """Rank the water cells by relief band and then by minimum depth, and store their layers in that order."""
        knots = self._observations.bathymetry_knots
        min_depths = knots[0, water_cells]
        relief = knots[-1, water_cells] - min_depths
        cell_bands = np.searchsorted(_RELIEF_BAND_EDGES_M, relief)
        order = np.lexsort((min_depths, cell_bands))
        bands = np.unique(cell_bands)
        sorted_cells = water_cells[order]
        self._ranks = np.zeros(self._observations.grid.water.size, np.int32)
        self._ranks[sorted_cells] = np.arange(len(water_cells))
        self._band_starts = np.append(np.searchsorted(cell_bands[order], bands), len(water_cells))
        self._band_relief = np.array([relief[cell_bands == band].max() + 0.01 for band in bands], np.float32)
        sorted_knots = knots.take(sorted_cells, axis=1)
        self._layer_tops = sorted_knots[:-1]
        self._inverse_thicknesses = 1 / np.maximum(np.diff(sorted_knots, axis=0), MIN_LAYER_THICKNESS_M)

    def _build_table(self, leg_index: int, pattern_index: int) -> tuple[np.ndarray, CellTable]:
        """Return the cells of a leg, and their table for one pattern of detections, in the same order."""
        cells, first_offsets, last_offsets = self.containers.compute_leg_containers(self.containers.legs[leg_index])
        # Equations 6 and 10: a cell of the container is weighted by the likelihood of detections and non-detections.
        log_likelihood = self._observations.get_likelihood(pattern_index).evaluate_cells(cells)
        is_possible = np.isfinite(log_likelihood)
        max_log_likelihood = log_likelihood.max() if is_possible.any() else 0
        likelihood = is_possible * np.exp(np.maximum(log_likelihood - max_log_likelihood, _MIN_RELATIVE_LOG_LIKELIHOOD))
        if not self._uses_depths:
            no_layers = np.empty((KNOT_COUNT - 1, 0), np.float32)
            return cells, CellTable(
                acoustic_likelihood=likelihood,
                first_offsets=first_offsets,
                last_offsets=last_offsets,
                layer_tops=no_layers,
                inverse_thicknesses=no_layers,
                band_starts=np.zeros(1, np.int64),
                band_relief=np.empty(0, np.float32),
            )
        # Sorting ranks with their indices packed into the low 32 bits is several times faster than argsort.
        packed = np.sort(self._ranks[cells].astype(np.int64) << 32 | np.arange(len(cells)))
        ranks = packed >> 32
        order = packed & 0xFFFFFFFF
        return cells[order], CellTable(
            acoustic_likelihood=likelihood[order],
            first_offsets=first_offsets[order],
            last_offsets=last_offsets[order],
            layer_tops=self._layer_tops.take(ranks, axis=1),
            inverse_thicknesses=self._inverse_thicknesses.take(ranks, axis=1),
            band_starts=np.searchsorted(ranks, self._band_starts),
            band_relief=self._band_relief,
        )

    def _describe_empty_map(self, step: int) -> str:
        windows = self._observations.depth_windows
        message = f"No cell that the animal could be in fits {self._observations.describe_step(step)}."
        if windows.weight[step] and not windows.outlier[step]:
            message += " Set depth.outliers above 0 to carry on past it, or widen depth.error."
        return message
