"""Resampling of a grid to larger cells, by the same steps that build a grid from the user's maps."""

from pathlib import Path

import numpy as np
import shapely
from affine import Affine
from pyproj import CRS

from finpath.grid.bathymetry import BathymetryWindow, polygonize_mask, resample_bathymetry
from finpath.grid.coast import trace_coast
from finpath.grid.connectivity import EAST, SOUTH
from finpath.grid.grid import Grid
from finpath.grid.grid_spec import build_grid_spec
from finpath.io.spatial.coordinates import extract_polygons
from finpath.io.spatial.rasters import Raster

_BARRIER_WIDTH_CELLS = 1e-3
"""Width, in fine cells, of the land that represents a closed edge between two water cells."""


def coarsen(chart: Grid, cell_size: float) -> Grid:
    """Resample a grid to a new cell size, keeping its north-west corner.

    A cell that contains any water is a water cell, and land of any width still separates what it separated. The depth
    quantiles of a new cell come from `chart.seabed`, so the relief within each original cell is lost.

    Args:
        chart: The fine grid.
        cell_size: Side of the new cells, in metres. It need not be a multiple of `chart.cell_size`.

    Returns:
        The resampled grid.
    """
    spec = build_grid_spec(CRS(chart.crs), chart.bounds, cell_size)
    water = shapely.difference(polygonize_mask(chart.water), _polygonize_closed_edges(chart))
    water = shapely.transform(water, lambda coordinates: np.round(coordinates * chart.cell_size / cell_size, 6))
    coast = trace_coast(extract_polygons(water), spec.shape)

    seabed = None
    quantiles = None
    if (depths := chart.seabed) is not None:
        transform = Affine(chart.cell_size, 0, chart.west, 0, -chart.cell_size, chart.north)
        raster = Raster(Path(), "array", spec.crs, transform, chart.shape, "m", lambda rows, cols: depths[rows, cols])
        window = BathymetryWindow(raster, spec, depths, transform, is_elevation=False)
        seabed, quantiles = resample_bathymetry(window, coast.water, coast.open_edge_mask)

    row_count, col_count = spec.shape
    rows, cols = (np.nonzero(chart.open_boundary) + np.array(0.5)) * chart.cell_size / cell_size
    open_boundary = np.zeros(spec.shape, bool)
    open_boundary[rows.astype(int).clip(max=row_count - 1), cols.astype(int).clip(max=col_count - 1)] = True
    return Grid(
        crs=chart.crs,
        west=chart.west,
        north=chart.north,
        cell_size=spec.cell_size,
        water=coast.water,
        open_edge_mask=coast.open_edge_mask,
        open_boundary=open_boundary,
        seabed=seabed,
        seabed_quantiles=quantiles,
    )


def _polygonize_closed_edges(grid: Grid) -> shapely.Geometry:
    """Convert the closed edges between water cells to thin land polygons, in cell coordinates."""
    water = grid.water
    half_width = _BARRIER_WIDTH_CELLS / 2
    rows, cols = np.nonzero(water[:, :-1] & water[:, 1:] & (grid.open_edge_mask[:, :-1] & EAST == 0))
    vertical = shapely.box(cols + 1 - half_width, rows - half_width, cols + 1 + half_width, rows + 1 + half_width)
    rows, cols = np.nonzero(water[:-1] & water[1:] & (grid.open_edge_mask[:-1] & SOUTH == 0))
    horizontal = shapely.box(cols - half_width, rows + 1 - half_width, cols + 1 + half_width, rows + 1 + half_width)
    return shapely.union_all([*vertical, *horizontal])
