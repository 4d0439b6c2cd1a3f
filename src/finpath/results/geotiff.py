"""Reading and writing maps on the study's grid as GeoTIFF."""

from pathlib import Path

import numpy as np
import rasterio
from rasterio.io import MemoryFile
from rasterio.transform import Affine

from finpath.files import write_atomically
from finpath.grid.grid import Grid

_CREATION_OPTIONS = {"dtype": "float32", "nodata": np.nan, "compress": "deflate", "predictor": 3, "blockysize": 256}


def get_grid_transform(grid: Grid) -> Affine:
    """Return the affine transform from the grid's (column, row) to projected (x, y) in metres."""
    return Affine(grid.cell_size, 0, grid.west, 0, -grid.cell_size, grid.north)


def write_map(values: np.ndarray, grid: Grid, path: Path) -> None:
    """Write `values`, of shape `grid.shape`, to `path` as a single-band float32 GeoTIFF with land as nodata."""
    row_count, column_count = grid.shape
    # GDAL only logs a failed write, so it encodes in memory and Python writes the file.
    with MemoryFile() as memory_file, write_atomically(path) as temporary_path:
        with memory_file.open(
            driver="GTiff",
            crs=grid.crs,
            transform=get_grid_transform(grid),
            height=row_count,
            width=column_count,
            count=1,
            **_CREATION_OPTIONS,
        ) as raster:
            raster.write(np.where(grid.water, values, np.nan).astype(np.float32), 1)
        temporary_path.write_bytes(memory_file.read())


def read_map(path: Path) -> np.ndarray:
    """Read a file from `write_map` as a float64 array of shape (rows, columns), with NaN on land."""
    with rasterio.open(path) as raster:
        return raster.read(1).astype(float)
