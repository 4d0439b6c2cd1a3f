"""The square metric grid that positions are estimated on."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
from numpy.typing import ArrayLike
lazy from pyproj import Transformer

lazy from finpath.grid.distance import build_neighbour_mask, compute_distances

SEABED_QUANTILES = (0.0, 0.25, 0.5, 0.75, 1.0)


@dataclass(frozen=True, eq=False)
class Grid:
    """A north-up raster of square cells with a water mask and optional bathymetry.

    Row 0 is the northernmost. A cell is identified by its flat index, row × column count + column.

    Attributes:
        crs: Projected coordinate system, as an authority code or WKT.
        west: x of the western edge, in metres.
        north: y of the northern edge, in metres.
        cell_size: Side of a cell, in metres.
        water: bool (rows, columns). True for cells that contain any water.
        open_edge_mask: uint8 (rows, columns). Bit flags of each cell's passable edges; see `build_open_edge_mask`.
        open_boundary: bool (rows, columns). Water through which an animal can leave the grid: cells at the grid's
            edge, or beside no-data that no input confirms as land.
        seabed: float32 (rows, columns). Bottom depth in metres, positive down; NaN on land and in unsurveyed water.
        seabed_quantiles: float32 (5, rows, columns). `SEABED_QUANTILES` of the bottom depth within each cell; NaN
            where `seabed` is.
        assumed_water: bool (rows, columns). Cells with water that no map shows, added to connect the receivers.
    """

    crs: str
    west: float
    north: float
    cell_size: float
    water: np.ndarray
    open_edge_mask: np.ndarray
    open_boundary: np.ndarray
    seabed: np.ndarray | None = None
    seabed_quantiles: np.ndarray | None = None
    assumed_water: np.ndarray | None = None

    @property
    def shape(self) -> tuple[int, int]:
        """The numbers of rows and columns."""
        return self.water.shape[0], self.water.shape[1]

    @property
    def bounds(self) -> tuple[float, float, float, float]:
        """The western, southern, eastern and northern edges, in metres."""
        row_count, col_count = self.shape
        return self.west, self.north - row_count * self.cell_size, self.west + col_count * self.cell_size, self.north

    @cached_property
    def neighbour_mask(self) -> np.ndarray:
        """Bit flags, uint32 (rows, columns), of the neighbours in line of sight; see `build_neighbour_mask`."""
        return build_neighbour_mask(self.open_edge_mask)

    def centres(self, cells: ArrayLike) -> tuple[np.ndarray, np.ndarray]:
        """Compute the coordinates of cell centres.

        Args:
            cells: Flat cell indices, of any shape.

        Returns:
            x and y in metres, each with the shape of `cells`.
        """
        row, col = np.divmod(np.asarray(cells), self.shape[1])
        return self.west + (col + 0.5) * self.cell_size, self.north - (row + 0.5) * self.cell_size

    def cells_at(self, x: ArrayLike, y: ArrayLike) -> np.ndarray:
        """Find the cell that contains each point.

        Args:
            x: Eastings in metres, of any shape.
            y: Northings in metres, of the same shape.

        Returns:
            int64 flat cell indices, with −1 for points off the grid.
        """
        row_count, col_count = self.shape
        col = np.floor((np.asarray(x) - self.west) / self.cell_size)
        row = np.floor((self.north - np.asarray(y)) / self.cell_size)
        is_on_grid = (row >= 0) & (row < row_count) & (col >= 0) & (col < col_count)
        return np.where(is_on_grid, row * col_count + col, -1).astype(np.int64)

    def find_nearest_water_cells(self, x: np.ndarray, y: np.ndarray) -> np.ndarray:
        """Find the cell that contains each point if it is water, and otherwise the nearest water cell.

        Args:
            x: (points,) eastings in metres.
            y: (points,) northings in metres.

        Returns:
            int64 (points,) flat cell indices.
        """
        cells = self.cells_at(x, y)
        for index in np.flatnonzero((cells < 0) | ~self.water.ravel()[cells]):
            water_cells = np.flatnonzero(self.water)
            water_x, water_y = self.centres(water_cells)
            cells[index] = water_cells[np.hypot(water_x - x[index], water_y - y[index]).argmin()]
        return cells

    def to_row_col(self, x: ArrayLike, y: ArrayLike) -> tuple[np.ndarray, np.ndarray]:
        """Convert `x` and `y` in metres to fractional rows and columns, which are integers at cell centres."""
        row = (self.north - np.asarray(y)) / self.cell_size - 0.5
        col = (np.asarray(x) - self.west) / self.cell_size - 0.5
        return row, col

    def to_lon_lat(self, x: ArrayLike, y: ArrayLike) -> tuple[np.ndarray, np.ndarray]:
        """Convert `x` and `y` in metres to WGS 84 longitudes and latitudes in degrees."""
        return Transformer.from_crs(self.crs, "EPSG:4326", always_xy=True).transform(np.asarray(x), np.asarray(y))

    def compute_distances_m(self, cells: ArrayLike, limit: float = np.inf) -> np.ndarray:
        """Compute the shortest distance through water from the nearest of `cells` to every cell.

        Args:
            cells: Flat indices of the source cells.
            limit: Maximum distance to search, in metres.

        Returns:
            (rows, columns) distances in metres; infinite on land and beyond `limit`.
        """
        sources = np.atleast_1d(np.asarray(cells, np.int64))
        return compute_distances(self.neighbour_mask, sources, limit / self.cell_size + 1e-9) * self.cell_size
