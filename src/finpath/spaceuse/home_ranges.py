"""Core and home ranges as isopleths of a utilization distribution."""

import numpy as np
import pandas as pd
import shapely
from rasterio.features import shapes

from finpath.grid.grid import Grid
from finpath.grid.isopleths import compute_isopleth_masks
from finpath.results.geotiff import get_grid_transform

LEVELS = (50, 95)
"""The percentages of the core range and the home range."""


def compute_home_ranges(ud: np.ndarray, grid: Grid, levels: tuple[int, ...] = LEVELS) -> pd.DataFrame:
    """Find the smallest set of cells that holds each percentage of a map.

    Args:
        ud: Non-negative values of shape `grid.shape`, with NaN on land.
        grid: The study's grid.
        levels: The percentages.

    Returns:
        Columns level, share, area_km2 and geometry. Cells that tie with the last one needed are included, so `share`
        is the fraction of the map that the range actually holds.
    """
    rows = []
    for level, mask in zip(levels, compute_isopleth_masks(ud, [level / 100 for level in levels]), strict=True):
        polygons = shapes(mask.view(np.uint8), mask, transform=get_grid_transform(grid))
        geometry = shapely.MultiPolygon([shapely.geometry.shape(polygon) for polygon, _ in polygons])
        fraction = ud[mask].sum() / np.nansum(ud)
        area_km2 = mask.sum() * grid.cell_size**2 / 1e6
        rows.append((level, fraction, area_km2, geometry))
    return pd.DataFrame(rows, columns=["level", "share", "area_km2", "geometry"])


def get_range_areas(ranges: pd.DataFrame) -> dict[str, float]:
    """Return the areas from `compute_home_ranges` as columns of maps.csv, such as `area95_km2`."""
    return {f"area{level}_km2": area for level, area in zip(ranges["level"], ranges["area_km2"], strict=True)}
