"""One animal's estimate as xarray and pandas objects."""

from collections.abc import Callable
from functools import cache
from typing import NamedTuple

import numpy as np
import pandas as pd
import xarray as xr

from finpath.grid.grid import Grid
from finpath.results.data_arrays import build_data_array
from finpath.results.estimate import OFF_GRID, Estimate
from finpath.results.schema import EstimateSummary


class PositionTables(NamedTuple):
    """One estimate's rows of maps.csv and of residency.csv."""

    ranges: pd.DataFrame
    residency: pd.DataFrame


class Positions:
    """One animal's positions according to one algorithm.

    Args:
        estimate: The algorithm's result.
        grid: The study's grid.
        load_tables: Computes or reads the tables. It is called once, on first access to `ranges` or `residency`.
    """

    def __init__(self, estimate: Estimate, grid: Grid, load_tables: Callable[[], PositionTables]) -> None:
        self._estimate = estimate
        self._grid = grid
        self._load_tables = cache(load_tables)

    def __repr__(self) -> str:
        summary = self.summary
        return f"<Positions of {summary['animal']!r} by {summary['algorithm']}: {summary['steps']} steps>"

    @property
    def summary(self) -> EstimateSummary:
        """The content of summary.json."""
        return self._estimate.summary

    @property
    def pou(self) -> xr.DataArray:
        """The proportion of use, with dimensions (y, x). It sums to 1 over the time on the grid, and land is NaN."""
        return build_data_array(self._estimate.use.compute_pou(self._grid), self._grid, "pou", "proportion of use")

    @property
    def ranges(self) -> pd.DataFrame:
        """The rows of maps.csv: core range, home range and area used, for the entire record, months and periods."""
        return self._load_tables().ranges

    @property
    def residency(self) -> pd.DataFrame:
        """The rows of residency.csv: the fraction of time in each zone."""
        return self._load_tables().residency

    @property
    def track(self) -> pd.DataFrame | None:
        """The content of track.csv. None for AC, DC and ACDC."""
        return self._estimate.build_track_table(self._grid)

    @property
    def paths(self) -> xr.Dataset | None:
        """The paths: x and y with dimensions (path, time), and each path's log_probability.

        Path 0 is the most probable. x and y are NaN while a path is off the grid or lost. None if there are no paths.
        """
        paths = self._estimate.paths
        if paths is None:
            return None
        x, y = np.where(paths.cells == OFF_GRID, np.nan, self._grid.centres(paths.cells))
        return xr.Dataset(
            {
                "x": (("path", "time"), x),
                "y": (("path", "time"), y),
                "log_probability": ("path", paths.log_probability),
            },
            coords={"path": np.arange(len(x)), "time": paths.times},
            attrs={"crs": self._grid.crs},
        )
