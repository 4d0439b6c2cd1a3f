"""Bandwidth selection for kernel smoothing: a normal reference rule, or least-squares cross-validation."""

from typing import Literal, NamedTuple

import numpy as np
from scipy import sparse

from finpath.config.settings import Config
from finpath.errors import InputError
from finpath.grid.grid import Grid
from finpath.spaceuse.position_summary import PositionSummary
from finpath.spaceuse.smoothing import smooth_map

_FOLD_COUNT = 5
_CANDIDATE_FACTORS = 2 ** np.arange(-7, 0.1, 0.5)
"""Candidate bandwidths as multiples of the map's standard deviation, so that they do not depend on the cell size."""
_EARLY_STOPPING_CANDIDATES = 4
"""The search stops after this many consecutive candidates without a lower error."""


class Bandwidth(NamedTuple):
    """The standard deviation of the smoothing kernel along each axis, and how it was selected."""

    metres: float
    method: Literal["given", "rule", "cross-validated"]


def select_bandwidth(summary: PositionSummary, grid: Grid, config: Config) -> Bandwidth:
    """Select the bandwidth by the method that `config.space_use.bandwidth` names.

    A map of a single day has nothing to hold out, so it gets the rule even if cross-validation is requested.

    Args:
        summary: The positions to be smoothed.
        grid: The study's grid.
        config: Its `movement.mobility` caps the rule for a POU, and its `detection.range` sets a floor for centres of
            activity.

    Returns:
        The bandwidth in metres, and the method that was used.

    Raises:
        InputError: If the configured bandwidth exceeds the extent of the grid.
    """
    setting = config.space_use.bandwidth
    if not isinstance(setting, str):
        extent_m = max(grid.shape) * grid.cell_size
        if setting > extent_m:
            raise InputError(f"space_use.bandwidth is {setting:g} m, but the entire grid is {extent_m:g} m across.")
        return Bandwidth(setting, "given")

    use = summary.use
    centres = summary.centres
    min_bandwidth = 0.0
    # Each row is a unit that cross-validation holds out: a day, or a centre if the centres span only one day.
    samples = use.sums
    if centres is None:
        cell_sums = use.sum_by_cell(np.ones(len(use.days)))
        cells = np.flatnonzero(cell_sums)
        position_sd = _compute_position_sd(*grid.centres(cells), cell_sums[cells])
    else:
        position_sd = _compute_position_sd(centres["x"].to_numpy(), centres["y"].to_numpy(), None)
        if config.detection:
            # The standard deviation of a receiver's range. A centre is no more precise, however often it repeats.
            min_bandwidth = config.detection.range / 2
        if samples.shape[0] == 1:
            count = len(centres)
            indices = np.arange(count), centres["cell"]
            samples = sparse.csr_array((np.ones(count), indices), shape=(count, grid.water.size))

    if setting == "cross-validated" and samples.shape[0] > 1:
        if use.node_to_cell_matrix is not None:
            samples = samples @ use.node_to_cell_matrix
        candidates = np.unique(np.maximum(position_sd * _CANDIDATE_FACTORS, min_bandwidth))
        return Bandwidth(_cross_validate(samples, grid, candidates), "cross-validated")

    # Scott's rule in two dimensions.
    reference_bandwidth = position_sd * len(summary.times) ** (-1 / 6)
    if centres is not None:
        return Bandwidth(max(reference_bandwidth, min_bandwidth), "rule")
    # A POU already includes the uncertainty of each step. It omits only the movement between steps.
    max_bandwidth = config.movement.mobility / 4 if config.movement else 0.0
    return Bandwidth(min(reference_bandwidth, max_bandwidth), "rule")


def _compute_position_sd(x: np.ndarray, y: np.ndarray, weights: np.ndarray | None) -> float:
    """Return the square root of the mean of the weighted variances of `x` and `y`."""
    variances = [np.average((axis - np.average(axis, weights=weights)) ** 2, weights=weights) for axis in (x, y)]
    return float(np.sqrt(np.mean(variances)))


def _cross_validate(samples: sparse.csr_array, grid: Grid, candidates: np.ndarray) -> float:
    """Return the candidate with the least squared error on held-out rows of `samples`, shape (samples, cells).

    Entire days are held out because consecutive steps are correlated. `candidates` must be increasing.
    """
    folds = np.arange(samples.shape[0]) % _FOLD_COUNT
    test_maps = [((folds == fold).astype(float) @ samples).reshape(grid.shape) for fold in np.unique(folds)]
    total = np.sum(test_maps, axis=0)
    train_maps = [(total - test).clip(0) / (total.sum() - test.sum()) for test in test_maps]
    errors: list[float] = []
    # Variances add, so each candidate's maps come from smoothing those of the previous candidate further.
    for increment in np.sqrt(np.diff(candidates**2, prepend=0)):
        train_maps = [np.nan_to_num(smooth_map(train, grid, increment)) for train in train_maps]
        fold_maps = zip(train_maps, test_maps, strict=True)
        errors.append(sum(np.vdot(train, test.sum() * train - 2 * test) for train, test in fold_maps))
        if len(errors) - np.argmin(errors) > _EARLY_STOPPING_CANDIDATES:
            break
    return float(candidates[np.argmin(errors)])
