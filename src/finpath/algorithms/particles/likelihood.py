"""The observation likelihood at particles, on the grid itself or averaged over blocks of cells."""

from functools import lru_cache

import numpy as np
from numba import njit

from finpath.grid.connectivity import EAST, SOUTH, build_open_edge_mask
from finpath.grid.grid import SEABED_QUANTILES, Grid
from finpath.model.depth import KNOT_COUNT, DepthWindows, compute_depth_likelihood
from finpath.model.observation_model import ObservationModel
from finpath.model.sparse_likelihood import SparseLogLikelihood

# A cell whose likelihood is within this factor of an outlier's has almost no seabed in the depth window.
_OUTLIER_LIKELIHOOD_FACTOR = 1.007


class ParticleLikelihood:
    """An observation model on a grid that is coarsened by an integer factor.

    Attributes:
        observations: The observation model on the original grid.
        grid: The coarsened grid. Cell indices refer to it unless stated otherwise.
        get_sparse_likelihood: Returns the likelihood of everything but depth, for a pattern index.
    """

    def __init__(self, observations: ObservationModel, factor: int = 1) -> None:
        """Merge blocks of `factor` × `factor` cells of the observation model's grid."""
        self.observations = observations
        self.grid = observations.grid
        self.get_sparse_likelihood = observations.get_likelihood
        self._factor = factor
        self._knots = observations.bathymetry_knots
        if factor > 1:
            fine_grid = observations.grid
            self._water_counts = _group_into_blocks(fine_grid.water, factor, False).sum(axis=2)
            if self._knots.size:
                self._knots = _coarsen_knots(self._knots, fine_grid.water, factor)
            self.grid = _coarsen_connectivity(fine_grid, self._water_counts > 0, factor)
            self.get_sparse_likelihood = lru_cache(maxsize=256)(self._coarsen_likelihood)

    def to_coarse_cells(self, fine_cells: np.ndarray) -> np.ndarray:
        """Return the cell of `grid` that contains each cell of the original grid."""
        if self._factor == 1:
            return fine_cells
        rows, cols = np.divmod(fine_cells, self.observations.grid.shape[1])
        return rows // self._factor * self.grid.shape[1] + cols // self._factor

    def find_support(self, step: int) -> np.ndarray:
        """Return the sorted int32 cells that the observations at `step`, other than depth, do not rule out."""
        likelihood = self.get_sparse_likelihood(self.observations.pattern_indices[step])
        cells = likelihood.cells if likelihood.default_log_value == -np.inf else np.flatnonzero(self.grid.water)
        return cells.astype(np.int32)

    def evaluate_cells(self, step: int, cells: np.ndarray) -> tuple[np.ndarray, float]:
        """Return the scaled likelihood of the sorted `cells` at `step`, and the log of the factor divided out."""
        windows = self.observations.depth_windows
        sparse = self.get_sparse_likelihood(self.observations.pattern_indices[step])
        likelihood, log_scale = _evaluate_sparse(sparse.cells, sparse.log_values, sparse.default_log_value, cells)
        if windows.weight[step]:
            likelihood *= _evaluate_depth(windows, self._knots, step, cells)
        return likelihood, log_scale

    def compute_outlier_probability(self, step: int, cells: np.ndarray, posterior: np.ndarray) -> float:
        """Compute the probability that the depth reading at `step` is an outlier, given the `posterior` of `cells`."""
        windows = self.observations.depth_windows
        if not (windows.weight[step] and windows.outlier[step]):
            return 0.0
        threshold = (_OUTLIER_LIKELIHOOD_FACTOR * float(windows.outlier[step])) ** float(windows.weight[step])
        return float(posterior @ (_evaluate_depth(windows, self._knots, step, cells) < threshold))

    def _coarsen_likelihood(self, pattern_index: int) -> SparseLogLikelihood:
        """Average the likelihood over the water cells of each block."""
        fine_cells, log_values, default_log_value = self.observations.get_likelihood(pattern_index)
        blocks = self.to_coarse_cells(fine_cells)
        water_counts = self._water_counts.ravel()
        log_scale = log_values.max(initial=default_log_value)
        listed_counts = np.bincount(blocks, minlength=len(water_counts))
        listed_blocks = np.flatnonzero(listed_counts)
        with np.errstate(divide="ignore", invalid="ignore"):
            listed_sums = np.bincount(blocks, np.exp(log_values - log_scale), len(water_counts))
            sums = listed_sums + (water_counts - listed_counts) * np.exp(default_log_value - log_scale)
            log_means = np.log(sums[listed_blocks] / water_counts[listed_blocks]) + log_scale
        return SparseLogLikelihood(listed_blocks, log_means, default_log_value)


def _group_into_blocks(raster: np.ndarray, factor: int, fill: float) -> np.ndarray:
    """Pad `raster` with `fill`, and reshape it to (block rows, block columns, `factor`²)."""
    padded = np.pad(raster, [(0, -size % factor) for size in raster.shape], constant_values=fill)
    row_count, col_count = (size // factor for size in padded.shape)
    return padded.reshape(row_count, factor, col_count, factor).swapaxes(1, 2).reshape(row_count, col_count, -1)


def _coarsen_connectivity(grid: Grid, water: np.ndarray, factor: int) -> Grid:
    """Build the grid of blocks, in which the edge between two blocks is open if any cell edge on it is."""
    edges = _group_into_blocks(grid.open_edge_mask, factor, 0)
    is_east_open = (edges[:, :-1, factor - 1 :: factor] & EAST).any(axis=2)
    is_south_open = (edges[:-1, :, -factor:] & SOUTH).any(axis=2)
    open_edge_mask = build_open_edge_mask(water, is_east_open, is_south_open)
    return Grid(grid.crs, grid.west, grid.north, grid.cell_size * factor, water, open_edge_mask, np.zeros_like(water))


def _coarsen_knots(knots: np.ndarray, water: np.ndarray, factor: int) -> np.ndarray:
    """Approximate each depth quantile of a block by the same quantile of its water cells' values of that quantile."""
    max_ranks = np.maximum(_group_into_blocks(water, factor, False).sum(axis=2, keepdims=True) - 1, 0)
    coarse_knots = np.empty((KNOT_COUNT, max_ranks.size), np.float32)
    for index, quantile in enumerate(SEABED_QUANTILES):
        depths = np.where(water, knots[index].reshape(water.shape), np.nan)
        sorted_depths = np.sort(_group_into_blocks(depths, factor, np.nan))
        ranks = np.rint(max_ranks * quantile).astype(int)
        coarse_knots[index] = np.take_along_axis(sorted_depths, ranks, axis=2).ravel()
    return coarse_knots


@njit(cache=True, nogil=True)
def _evaluate_sparse(
    listed_cells: np.ndarray, log_values: np.ndarray, default_log_value: float, cells: np.ndarray
) -> tuple[np.ndarray, float]:
    """Evaluate a `SparseLogLikelihood` at `cells`. Return the likelihood over its maximum, and the log maximum."""
    values = np.empty(len(cells))
    log_scale = -np.inf
    index = 0
    for particle, cell in enumerate(cells):
        # Both arrays are sorted, so a galloping search continues from the previous match.
        stride = 1
        while index < len(listed_cells) and listed_cells[index] < cell:
            if index + stride < len(listed_cells) and listed_cells[index + stride] < cell:
                index += stride
                stride *= 2
            elif stride > 1:
                stride //= 2
            else:
                index += 1
        if index < len(listed_cells) and listed_cells[index] == cell:
            values[particle] = log_values[index]
        else:
            values[particle] = default_log_value
        log_scale = max(log_scale, values[particle])
    log_scale = log_scale if log_scale > -np.inf else 0.0
    default_value = np.exp(default_log_value - log_scale)
    for particle in range(len(cells)):
        is_default = values[particle] == default_log_value
        values[particle] = default_value if is_default else np.exp(values[particle] - log_scale)
    return values, log_scale


@njit(cache=True, nogil=True)
def _evaluate_depth(windows: DepthWindows, knots: np.ndarray, step: int, cells: np.ndarray) -> np.ndarray:
    likelihood = np.empty(len(cells))
    for particle in range(len(cells)):
        likelihood[particle] = compute_depth_likelihood(windows, knots, step, cells[particle])
    return likelihood
