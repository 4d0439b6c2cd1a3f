"""Conversion of gridded values to xarray objects with CF coordinates."""

from typing import Any

import numpy as np
import xarray as xr
from pyproj import CRS

from finpath.grid.grid import Grid


def build_data_array(
    values: Any, grid: Grid, name: str, long_name: str, units: str = "1", times: np.ndarray | None = None
) -> xr.DataArray:
    """Label gridded values with cell-centre coordinates and the grid's coordinate reference system.

    Args:
        values: A NumPy or Dask array of shape (rows, columns), or (times, rows, columns) if `times` is given.
        grid: The grid of `values`.
        name: The name of the array.
        long_name: Its CF `long_name` attribute.
        units: Its CF `units` attribute. "1" means dimensionless.
        times: The coordinates of the time axis.

    Returns:
        An array with dimensions (y, x) or (time, y, x).
    """
    row_count, column_count = grid.shape
    x, _ = grid.centres(np.arange(column_count))
    _, y = grid.centres(np.arange(row_count) * column_count)
    axes = {}
    if times is not None:
        axes["time"] = "time", times, {"standard_name": "time", "axis": "T"}
    axes["y"] = "y", y, {"standard_name": "projection_y_coordinate", "units": "m", "axis": "Y"}
    axes["x"] = "x", x, {"standard_name": "projection_x_coordinate", "units": "m", "axis": "X"}
    return xr.DataArray(
        values,
        coords={**axes, "spatial_ref": ((), 0, CRS(grid.crs).to_cf())},
        dims=tuple(axes),
        name=name,
        attrs={"long_name": long_name, "units": units, "grid_mapping": "spatial_ref"},
    )
