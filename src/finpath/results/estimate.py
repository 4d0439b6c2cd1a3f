"""The in-memory result of one position algorithm for one animal."""

from dataclasses import dataclass, field
from typing import Any

import numpy as np
import pandas as pd
from scipy import sparse

from finpath.grid.grid import Grid
from finpath.results.schema import EstimateSummary

OFF_GRID = -1
"""The cell index of a path while the animal is outside the grid or lost (dead, caught or untagged)."""


@dataclass(frozen=True, eq=False)
class DailyUse:
    """Position probability summed over the mapped steps of each UTC day, so that any set of days can be mapped.

    Attributes:
        days: Increasing datetime64[D], shape (days,).
        sums: Expected number of steps at each node, shape (days, nodes). A row sums to that day's number of mapped
            steps minus `off_grid`.
        off_grid: Expected number of steps outside the grid or lost, shape (days,). None if the model allows neither.
        node_to_cell_matrix: The fraction of each node's probability in each cell, shape (nodes, cells). None if the
            nodes are the grid's cells.
    """

    days: np.ndarray
    sums: sparse.csr_array
    off_grid: np.ndarray | None = None
    node_to_cell_matrix: sparse.csr_array | None = None

    @property
    def step_counts(self) -> np.ndarray:
        """The number of steps in each day, on or off the grid, shape (days,)."""
        return self.sums.sum(axis=1, dtype=float) + (0 if self.off_grid is None else self.off_grid)

    def sum_by_cell(self, weights: np.ndarray | sparse.csr_array) -> Any:
        """Sum the days with `weights` of shape (..., days), giving shape (..., cells). Sparse weights stay sparse."""
        node_sums = weights @ self.sums
        if self.node_to_cell_matrix is None:
            return node_sums
        return node_sums @ self.node_to_cell_matrix

    def sum_by_area(self, cover: sparse.csr_array) -> np.ndarray:
        """Compute the expected number of steps in each area on each day.

        Args:
            cover: The fraction of each cell that lies in each area, shape (cells, areas).

        Returns:
            An array of shape (days, areas).
        """
        node_cover = cover if self.node_to_cell_matrix is None else self.node_to_cell_matrix @ cover
        return (self.sums @ node_cover).toarray()

    def add(self, other: DailyUse) -> DailyUse:
        """Return the day-by-day sum with `other`, which must have the same nodes. Both must have `off_grid`."""
        assert self.off_grid is not None and other.off_grid is not None
        days, day_indices = np.unique(np.append(self.days, other.days), return_inverse=True)
        row_count = len(day_indices)
        row_to_day_matrix = sparse.csr_array((np.ones(row_count), (day_indices, np.arange(row_count))))
        sums = row_to_day_matrix @ sparse.vstack([self.sums, other.sums], format="csr")
        off_grid = row_to_day_matrix @ np.append(self.off_grid, other.off_grid)
        return DailyUse(days, sums, off_grid, self.node_to_cell_matrix)

    def compute_fraction_on_grid(self, day_weights: np.ndarray | None = None) -> float:
        """Compute the fraction of mapped time on the grid, which the POU describes. The remainder is in no zone.

        Args:
            day_weights: A weight or a boolean for each day, shape (days,). By default all days have weight 1.
        """
        if self.off_grid is None:
            return 1.0
        weights = self._resolve_weights(day_weights)
        steps_on_grid = float((weights @ self.sums).sum())
        return steps_on_grid / (steps_on_grid + float(weights @ self.off_grid))

    def compute_pou(self, grid: Grid, day_weights: np.ndarray | None = None) -> np.ndarray:
        """Compute the proportion of use (POU).

        Args:
            grid: The study's grid.
            day_weights: A weight or a boolean for each day, shape (days,). By default all days have weight 1.

        Returns:
            An array of shape `grid.shape` that sums to 1 over water and is NaN on land.
        """
        cell_sums = self.sum_by_cell(self._resolve_weights(day_weights))
        return np.where(grid.water, cell_sums.reshape(grid.shape) / cell_sums.sum(), np.nan)

    def _resolve_weights(self, day_weights: np.ndarray | None) -> np.ndarray:
        return np.ones(len(self.days)) if day_weights is None else day_weights.astype(float)


@dataclass(frozen=True, eq=False)
class Paths:
    """The most probable (Viterbi) path, at index 0, followed by draws from the posterior.

    Attributes:
        times: The times of the track's rows, shape (times,). With `errors: independent` they skip absences, and a
            path is discontinuous there.
        cells: Flat cell indices or `OFF_GRID`, int32 of shape (paths, times).
        log_probability: Log posterior probability of each entire path, shape (paths,).
    """

    times: np.ndarray
    cells: np.ndarray
    log_probability: np.ndarray


@dataclass(frozen=True, eq=False)
class Estimate:
    """The positions of one animal according to one algorithm.

    Attributes:
        use: Daily use over the mapped steps.
        summary: The content of summary.json. A solver supplies only some of its keys.
        track: PF algorithms only. Columns time, x, y and radius95; with `errors: persistent`, also off_grid, lost and
            absent. A row in an absence represents all the steps since the previous row.
        paths: PF algorithms only, unless the config sets `paths: 0`.
        absence_use: Daily use over the absences, with the same nodes as `use`. None if absences were not solved.
    """

    use: DailyUse
    summary: EstimateSummary = field(default_factory=EstimateSummary)
    track: pd.DataFrame | None = None
    paths: Paths | None = None
    absence_use: DailyUse | None = None

    def drop_absences(self) -> Estimate:
        """Return the estimate restricted to its mapped steps."""
        if self.track is None or self.absence_use is None or not len(self.absence_use.days):
            return self
        is_mapped = ~self.track["absent"].to_numpy()
        paths = self.paths
        if paths is not None:
            paths = Paths(paths.times[is_mapped], paths.cells[:, is_mapped], paths.log_probability)
        return Estimate(self.use, self.summary, self.track[is_mapped].reset_index(drop=True), paths)

    def build_track_table(self, grid: Grid) -> pd.DataFrame | None:
        """Return the track with the columns of track.csv, which adds lon and lat, or None if there is no track."""
        if self.track is None:
            return None
        lon, lat = grid.to_lon_lat(self.track["x"], self.track["y"])
        leading_columns = ["time", "x", "y", "lon", "lat"]
        other_columns = self.track.columns.difference(leading_columns, sort=False)
        return self.track.assign(lon=lon, lat=lat)[[*leading_columns, *other_columns]]
