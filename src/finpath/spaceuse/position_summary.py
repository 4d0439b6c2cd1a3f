"""A common representation of one animal's positions, from an estimate, drawn paths or centres of activity."""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import NamedTuple

import numpy as np
import pandas as pd
from scipy import ndimage, sparse
from scipy.spatial import KDTree

from finpath.grid.connectivity import EAST, SOUTH
from finpath.grid.grid import Grid
from finpath.results.estimate import OFF_GRID, DailyUse, Estimate
from finpath.study.animal import Animal
from finpath.study.study import Site


class Steps(NamedTuple):
    """The instants that the rows of a `PositionSummary` represent, in order of time. Every split by time uses them.

    Attributes:
        times: The time of each step.
        row_indices: The index into `PositionSummary.times` of the row that represents each step.
        weights: The weight of each step: 1, or for a detection its fraction of a centre of activity.
    """

    times: np.ndarray
    row_indices: np.ndarray
    weights: np.ndarray


@dataclass(frozen=True, eq=False)
class PositionSummary:
    """One animal's positions according to one algorithm.

    Attributes:
        use: The expected steps in each cell on each day.
        times: The times of the steps, or of the centres of activity.
        draws: The cells of the posterior draws, shape (draws, times). The most probable path is not a draw.
        centres: For centres of activity: x, y, the water `cell` that represents each, and whether it was `moved` there.
        step_counts: The number of steps that each of `times` represents. None unless absences are included.
        is_absent: Whether each of `times` is in an absence.
        detection_times: For centres of activity, the times of the detections that they average.
    """

    use: DailyUse
    times: np.ndarray
    draws: np.ndarray | None = None
    centres: pd.DataFrame | None = None
    step_counts: np.ndarray | None = None
    is_absent: np.ndarray | bool = False
    detection_times: np.ndarray | None = None

    @property
    def includes_absences(self) -> bool:
        """Whether `times` continues through the absences, and so has no gaps."""
        return self.step_counts is not None

    @cached_property
    def steps(self) -> Steps:
        """The steps of every row: those since the previous row in an absence, or the detections of a centre."""
        row_indices = np.arange(len(self.times))
        if self.step_counts is not None:
            row_indices = row_indices.repeat(self.step_counts)
            time_step = (self.times[-1] - self.times[0]) // max(len(row_indices) - 1, 1)
            times = self.times[0] + np.arange(len(row_indices)) * time_step
            return Steps(times, row_indices, np.ones(len(times)))
        if self.detection_times is None:
            return Steps(self.times, row_indices, np.ones(len(self.times)))
        times = self.detection_times[self.detection_times >= self.times[0]]
        rows_without_detections = np.setdiff1d(row_indices, np.searchsorted(self.times, times, side="right") - 1)
        times = np.sort(np.append(times, self.times[rows_without_detections]))
        row_indices = np.searchsorted(self.times, times, side="right") - 1
        return Steps(times, row_indices, 1 / np.bincount(row_indices)[row_indices])

    @property
    def first_step_times(self) -> np.ndarray:
        """The time of the first of each row's `steps`."""
        return self.steps.times[np.diff(self.steps.row_indices, prepend=-1) > 0]


def summarize_mapped_steps(estimate: Estimate, times: np.ndarray) -> PositionSummary:
    """Summarize an estimate over its mapped steps.

    Args:
        estimate: The result of any algorithm but `coa`.
        times: The datetime64[ns] times of the mapped steps.
    """
    draws = _get_draws(estimate)
    if draws is not None and estimate.absence_use is not None and estimate.track is not None:
        # Unlike boolean indexing, `compress` keeps each draw's steps contiguous in memory.
        draws = draws.compress(~estimate.track["absent"].to_numpy(), axis=1)
    return PositionSummary(estimate.use, times, draws)


def summarize_monitoring_period(estimate: Estimate) -> PositionSummary | None:
    """Summarize an estimate over its mapped steps and absences, or return None if it has no solved absence."""
    if estimate.absence_use is None or estimate.track is None or not len(estimate.absence_use.days):
        return None
    times = estimate.track["time"].to_numpy()
    time_step = np.timedelta64(round(estimate.summary["step_seconds"] * 1e9), "ns")
    return PositionSummary(
        estimate.use.add(estimate.absence_use),
        times,
        _get_draws(estimate),
        step_counts=np.diff(times, prepend=times[0] - time_step) // time_step,
        is_absent=estimate.track["absent"].to_numpy(),
    )


def _get_draws(estimate: Estimate) -> np.ndarray | None:
    if estimate.paths is None or len(estimate.paths.cells) < 2:
        return None
    return estimate.paths.cells[1:]


def summarize_draws(draws: np.ndarray, times: np.ndarray, grid: Grid) -> PositionSummary:
    """Summarize the empirical distribution of equally weighted paths, given as cells of shape (draws, times)."""
    days, day_indices = np.unique(times.astype("datetime64[D]"), return_inverse=True)
    cells = draws.ravel()
    day_indices = np.tile(day_indices, len(draws))
    is_on_grid = cells >= 0
    counts = sparse.csr_array(
        (np.ones(is_on_grid.sum()), (day_indices[is_on_grid], cells[is_on_grid])), shape=(len(days), grid.water.size)
    )
    off_grid = None if is_on_grid.all() else np.bincount(day_indices, ~is_on_grid) / len(draws)
    return PositionSummary(DailyUse(days, counts / len(draws), off_grid), times, draws)


def summarize_centres(centres: pd.DataFrame, site: Site, animal: Animal) -> PositionSummary:
    """Summarize centres of activity.

    A centre on land, off the grid, or in a water body with no receiver that detected the animal is moved to the
    nearest cell of a water body that has one.

    Args:
        centres: Columns time, x and y.
        site: The grid and the deployments.
        animal: The animal's record.
    """
    grid = site.grid
    receivers = site.deployments.iloc[animal.detections["deployment"].unique()]
    water_bodies = label_water_bodies(grid)
    receiver_cells = find_nearest_cells(grid, grid.water, receivers["x"], receivers["y"])
    is_accessible = np.isin(water_bodies, water_bodies.flat[receiver_cells])
    cells = find_nearest_cells(grid, is_accessible, centres["x"], centres["y"])
    times = centres["time"].to_numpy()
    days, day_indices = np.unique(times.astype("datetime64[D]"), return_inverse=True)
    counts = sparse.csr_array((np.ones(len(cells)), (day_indices, cells)), shape=(len(days), grid.water.size))
    snapped_centres = centres[["x", "y"]].assign(cell=cells, moved=cells != grid.cells_at(centres["x"], centres["y"]))
    detection_times = animal.detections["time"].to_numpy()
    return PositionSummary(DailyUse(days, counts), times, centres=snapped_centres, detection_times=detection_times)


def select_steps(summary: PositionSummary, step_mask: np.ndarray) -> tuple[PositionSummary, bool]:
    """Restrict `summary`, which has no absences, to the rows in `step_mask`, and return whether the result is exact.

    Use is stored by UTC day. For a partly selected day it is recomputed from the draws or centres of activity, or
    scaled pro rata if there are neither.
    """
    use = summary.use
    draws = summary.draws
    centres = summary.centres
    day_indices = np.searchsorted(use.days, summary.times.astype("datetime64[D]"))
    day_fractions = np.bincount(day_indices, step_mask) / np.bincount(day_indices)
    paths = draws if centres is None else centres["cell"].to_numpy()[None]

    day_weights = day_fractions if paths is None else np.floor(day_fractions)
    sums = use.sum_by_cell(sparse.diags_array(day_weights, format="csr"))
    off_grid = None if use.off_grid is None else day_weights * use.off_grid
    if paths is not None:
        partial_day_steps = np.flatnonzero(step_mask & (day_fractions[day_indices] < 1))
        cells = paths[:, partial_day_steps].ravel()
        cell_days = np.tile(day_indices[partial_day_steps], len(paths))
        is_on_grid = cells != OFF_GRID
        weights = np.full(is_on_grid.sum(), 1 / len(paths))
        sums = sums + sparse.csr_array((weights, (cell_days[is_on_grid], cells[is_on_grid])), shape=sums.shape)
        if off_grid is not None:
            off_grid += np.bincount(cell_days[~is_on_grid], minlength=len(day_fractions)) / len(paths)

    detection_times = None
    if summary.detection_times is not None:
        detection_times = summary.steps.times[step_mask[summary.steps.row_indices]]
    day_mask = day_fractions > 0
    subset = replace(
        summary,
        use=DailyUse(use.days[day_mask], sums.tocsr()[day_mask], None if off_grid is None else off_grid[day_mask]),
        times=summary.times[step_mask],
        draws=None if draws is None else draws[:, step_mask],
        centres=None if centres is None else centres[step_mask],
        detection_times=detection_times,
    )
    return subset, paths is not None or bool(np.all(day_fractions % 1 == 0))


def sum_use_by_cell(summary: PositionSummary, step_mask: np.ndarray) -> tuple[np.ndarray, float]:
    """Return the expected number of the rows in `step_mask` in each cell, shape (cells,), and off the grid."""
    day_indices = np.searchsorted(summary.use.days, summary.times.astype("datetime64[D]"))
    is_complete_day = np.bincount(day_indices, ~step_mask, len(summary.use.days)) == 0
    parts = [(summary.use, is_complete_day.astype(float))]
    partial_day_mask = step_mask & ~is_complete_day[day_indices]
    if partial_day_mask.any():
        subset, _ = select_steps(summary, partial_day_mask)
        parts.append((subset.use, np.ones(len(subset.use.days))))
    cell_sums = np.sum([use.sum_by_cell(day_weights) for use, day_weights in parts], axis=0)
    return cell_sums, float(sum(day_weights @ use.off_grid for use, day_weights in parts if use.off_grid is not None))


def label_water_bodies(grid: Grid, blocked_mask: np.ndarray | bool = False) -> np.ndarray:
    """Label the connected components of the water from 1, with 0 on land and in `blocked_mask`, shape `grid.shape`."""
    # At twice the resolution, each cell and each edge between two cells has a pixel of its own.
    row_count, column_count = grid.shape
    is_open = np.zeros((2 * row_count, 2 * column_count), bool)
    is_open[::2, ::2] = grid.water & np.logical_not(blocked_mask)
    is_open[::2, 1::2] = grid.open_edge_mask & EAST
    is_open[1::2, ::2] = grid.open_edge_mask & SOUTH
    labels, _ = ndimage.label(is_open)
    return labels[::2, ::2].copy()


def find_nearest_cells(grid: Grid, allowed_mask: np.ndarray, x: pd.Series, y: pd.Series) -> np.ndarray:
    """Return the cell that contains each point if it is in `allowed_mask`, or else the nearest cell that is."""
    cells = grid.cells_at(x, y)
    is_outside = (cells < 0) | ~allowed_mask.ravel()[cells]
    if is_outside.any():
        boundary_cells = np.flatnonzero(allowed_mask & ~ndimage.binary_erosion(allowed_mask))
        tree = KDTree(np.column_stack(grid.centres(boundary_cells)))
        _, nearest = tree.query(np.column_stack([x, y])[is_outside])
        cells[is_outside] = boundary_cells[nearest]
    return cells
