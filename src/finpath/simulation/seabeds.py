"""Generate bathymetry for simulations. A seabed is a `Grid` whose cells are small enough to have one depth each."""

from dataclasses import replace
from itertools import pairwise
from typing import NamedTuple

import numpy as np
from scipy import ndimage

from finpath.errors import InputError
from finpath.grid.connectivity import EAST, SOUTH, build_open_edge_mask
from finpath.grid.grid import SEABED_QUANTILES, Grid

# A simulated grid must be georeferenced, for longitudes and sunrise times. This origin is in the west of Scotland.
DEFAULT_CRS = "EPSG:32630"
DEFAULT_WEST = 330_000.0
DEFAULT_NORTH = 6_264_000.0


class _ChannelNode(NamedTuple):
    """A vertex of the centre line of a channel. Half-width and depth are interpolated linearly between vertices."""

    east_km: float
    north_km: float
    half_width_km: float
    depth_m: float


# From the mouth of the loch to its head.
_MAIN_CHANNEL = (
    _ChannelNode(-0.6, 0.7, 1.00, 70),
    _ChannelNode(0.6, 1.2, 0.62, 55),
    _ChannelNode(1.4, 1.6, 0.36, 22),
    _ChannelNode(2.3, 1.9, 0.85, 85),
    _ChannelNode(3.4, 2.2, 1.35, 150),
    _ChannelNode(4.6, 2.7, 1.40, 110),
    _ChannelNode(5.8, 3.2, 0.85, 55),
    _ChannelNode(6.7, 3.5, 0.72, 115),
    _ChannelNode(7.7, 4.1, 0.55, 75),
    _ChannelNode(8.9, 4.9, 0.22, 15),
)
_NORTH_ARM = (
    _ChannelNode(3.5, 2.6, 0.80, 70),
    _ChannelNode(3.2, 3.7, 0.46, 40),
    _ChannelNode(2.5, 4.4, 0.30, 28),
    _ChannelNode(1.9, 4.7, 0.15, 10),
)
_SOUTH_BAY = (_ChannelNode(4.8, 2.0, 0.60, 45), _ChannelNode(5.7, 1.5, 0.52, 28), _ChannelNode(6.5, 1.3, 0.24, 10))
_ISLAND = (_ChannelNode(4.25, 2.45, 0.17, 0), _ChannelNode(4.6, 2.65, 0.27, 0), _ChannelNode(5.05, 2.8, 0.13, 0))


def seabed_from(
    depths: np.ndarray,
    cell_size: float,
    crs: str = DEFAULT_CRS,
    west: float = DEFAULT_WEST,
    north: float = DEFAULT_NORTH,
) -> Grid:
    """Build a seabed from an array of depths.

    Args:
        depths: Metres, positive down, with NaN for land, shape (rows, columns). Row 0 is the northernmost.
        cell_size: Cell side in metres.
        crs: Projected coordinate reference system.
        west: x of the western edge.
        north: y of the northern edge.

    Returns:
        A grid whose open boundary is the water in its outermost cells.
    """
    depths = np.asarray(depths, np.float32)
    water = ~np.isnan(depths)
    open_boundary = water.copy()
    open_boundary[1:-1, 1:-1] = False
    open_edges = build_open_edge_mask(water)
    return Grid(crs, west, north, cell_size, water, open_edges, open_boundary, depths, _broadcast_quantiles(depths))


def _broadcast_quantiles(depths: np.ndarray) -> np.ndarray:
    """Return the within-cell depth quantiles of flat cells, which all equal `depths`."""
    return np.broadcast_to(depths, (len(SEABED_QUANTILES), *depths.shape))


def _sample_fractal_noise(
    shape: tuple[int, int], feature_cells: float, rng: np.random.Generator, roughness: float = 0.3
) -> np.ndarray:
    """Sample a Gaussian random field with a power-law spectrum, standardised to mean 0 and variance 1.

    Its largest features are about `feature_cells` across. `roughness` runs from 0 (smooth) to 1 (equal detail at
    every scale).
    """
    row_count, column_count = shape
    # The FFT is periodic, so the field is generated at twice the size and cropped to decorrelate opposite edges.
    frequency = np.hypot(np.fft.fftfreq(2 * row_count)[:, None], np.fft.rfftfreq(2 * column_count))
    amplitude = np.hypot(frequency, 0.5 / feature_cells) ** (1.5 * roughness - 2.5)
    white_noise = rng.standard_normal((2 * row_count, 2 * column_count))
    field = np.fft.irfft2(np.fft.rfft2(white_noise) * amplitude)[:row_count, :column_count]
    return (field - field.mean()) / field.std()


def open_basin(
    rng: np.random.Generator,
    *,
    width: float = 4200,
    cell_size: float = 15,
    shallowest: float = 26,
    deepest: float = 200,
    roughness: float = 0.2,
) -> Grid:
    """Generate a square of open water. The default size and depths are those of Lavender et al. (2023).

    Args:
        rng: Random number generator.
        width: Side of the square in metres.
        cell_size: Cell side in metres.
        shallowest: Minimum depth in metres.
        deepest: Maximum depth in metres.
        roughness: From 0 (smooth) to 1 (equal detail at every scale).

    Returns:
        A seabed without land.
    """
    side_cells = round(width / cell_size)
    field = _sample_fractal_noise((side_cells, side_cells), side_cells / 2, rng, roughness)
    return seabed_from(np.interp(field, [field.min(), field.max()], [shallowest, deepest]), cell_size)


def loch(rng: np.random.Generator, *, cell_size: float = 20) -> Grid:
    """Generate a sea loch with a mouth to the west, two sills, two basins, a side arm, a bay and an island.

    Args:
        rng: Random number generator. It perturbs the shoreline and the depths; the layout is fixed.
        cell_size: Cell side in metres.

    Returns:
        A seabed of 9.6 × 5.6 km with one connected body of water.
    """
    shape = (round(5600 / cell_size), round(9600 / cell_size))
    cells_per_km = 1000 / cell_size

    def sample_noise(feature_km: float, roughness: float) -> np.ndarray:
        return _sample_fractal_noise(shape, feature_km * cells_per_km, rng, roughness)

    row, column = np.indices(shape) + 0.5
    east_km = column / cells_per_km + 0.085 * sample_noise(0.5, 0.15)
    north_km = (shape[0] - row) / cells_per_km + 0.085 * sample_noise(0.5, 0.15)
    channels = [_rasterize_channel(east_km, north_km, nodes) for nodes in (_MAIN_CHANNEL, _NORTH_ARM, _SOUTH_BAY)]
    offshore_km = np.max([inset_km for inset_km, _ in channels], axis=0) + 0.03 * sample_noise(0.3, 0.3)
    island_inset_km, _ = _rasterize_channel(east_km, north_km, _ISLAND)
    component_labels, _ = ndimage.label((offshore_km > 0) & (island_inset_km < 0))
    water = component_labels == np.bincount(component_labels[component_labels > 0]).argmax()

    channel_depths = ndimage.gaussian_filter(np.max([depths for _, depths in channels], axis=0), 0.1 * cells_per_km)
    shore_taper = np.tanh(ndimage.distance_transform_edt(water) / (0.22 * cells_per_km))
    depths = 2 + channel_depths * shore_taper * np.exp(0.13 * sample_noise(0.5, 0.15))
    return seabed_from(np.where(water, depths.round(1), np.nan), cell_size)


def _rasterize_channel(
    east_km: np.ndarray, north_km: np.ndarray, nodes: tuple[_ChannelNode, ...]
) -> tuple[np.ndarray, np.ndarray]:
    """Return each point's signed distance inside the channel's edge, in kilometres, and its depth in metres."""
    inset_km = np.full(east_km.shape, -np.inf)
    depths = np.zeros(east_km.shape)
    for start, end in pairwise(nodes):
        direction = np.array([end.east_km - start.east_km, end.north_km - start.north_km])
        projection = (east_km - start.east_km) * direction[0] + (north_km - start.north_km) * direction[1]
        fraction = (projection / (direction @ direction)).clip(0, 1)
        # The channel's properties at the nearest point of this segment.
        centre_east_km, centre_north_km, half_width_km, centre_depth_m = (
            start_value + fraction * (end_value - start_value)
            for start_value, end_value in zip(start, end, strict=True)
        )
        distance_km = np.hypot(east_km - centre_east_km, north_km - centre_north_km)
        inset_km = np.maximum(inset_km, half_width_km - distance_km)
        depths = np.maximum(depths, centre_depth_m * np.exp(-1.2 * (distance_km / half_width_km) ** 2))
    return inset_km, depths


def poor_chart(
    seabed: Grid, rng: np.random.Generator, *, blur: float = 100, bias: float = 0, error: float = 0, patch: float = 500
) -> Grid:
    """Simulate a bathymetric survey of `seabed` with the true coastline and inaccurate depths.

    Args:
        seabed: True bathymetry.
        rng: Random number generator.
        blur: Standard deviation in metres of a Gaussian filter applied to the depths.
        bias: Metres added to every depth.
        error: Standard deviation in metres of spatially correlated noise added to the depths.
        patch: Approximate correlation length of that noise, in metres.

    Returns:
        A copy of `seabed` with the surveyed depths.
    """
    depths = _require_depths(seabed)
    has_depth = ~np.isnan(depths)
    blur_cells = blur / seabed.cell_size
    # Normalised convolution, so that land does not count as zero depth.
    weighted_sum = ndimage.gaussian_filter(np.nan_to_num(depths), blur_cells)
    weight = ndimage.gaussian_filter(has_depth.astype(float), blur_cells)
    blurred = np.divide(weighted_sum, weight, out=np.full(seabed.shape, np.nan), where=has_depth)
    surveyed = blurred + bias + error * _sample_fractal_noise(seabed.shape, patch / seabed.cell_size, rng)
    surveyed = np.maximum(surveyed, 0.1).astype(np.float32)
    return replace(seabed, seabed=surveyed, seabed_quantiles=_broadcast_quantiles(surveyed))


def refine(grid: Grid, factor: int = 4) -> Grid:
    """Build a seabed by subdividing the cells of a study's grid.

    The subcells of a cell reproduce its depth quantiles, ordered so that they slope towards its neighbours.

    Args:
        grid: Grid to subdivide.
        factor: Number of subcells along each side of a cell.

    Returns:
        A grid with the same coastline and barriers. It has depths if `grid` does.
    """
    row_count, column_count = grid.shape

    def upsample(array: np.ndarray) -> np.ndarray:
        return array.repeat(factor, 0).repeat(factor, 1)

    water = upsample(grid.water)
    parent_edges = upsample(grid.open_edge_mask)
    # Edges inside a parent cell are always open.
    is_east_open = (parent_edges[:, :-1] & EAST > 0) | (np.arange(1, column_count * factor) % factor > 0)
    is_south_open = (parent_edges[:-1] & SOUTH > 0) | (np.arange(1, row_count * factor) % factor > 0)[:, None]
    open_edges = build_open_edge_mask(water, is_east_open, is_south_open)
    open_boundary = upsample(grid.open_boundary)
    fine_grid = Grid(grid.crs, grid.west, grid.north, grid.cell_size / factor, water, open_edges, open_boundary)
    if grid.seabed is None or grid.seabed_quantiles is None:
        return fine_grid

    # Rank the subcells of each cell by bilinearly interpolated depth.
    subcell_count = factor**2
    interpolated = ndimage.zoom(np.nan_to_num(grid.seabed), factor, order=1, mode="nearest", grid_mode=True)
    interpolated = interpolated.reshape(row_count, factor, column_count, factor).transpose(1, 3, 0, 2)
    ranks = interpolated.reshape(subcell_count, row_count, column_count).argsort(axis=0, kind="stable").argsort(axis=0)

    # Give each subcell the quantile of its rank.
    levels = (np.arange(subcell_count) + 0.5) / subcell_count
    weights = np.array([np.interp(levels, SEABED_QUANTILES, basis) for basis in np.eye(len(SEABED_QUANTILES))])
    depths = np.take_along_axis(np.tensordot(weights, grid.seabed_quantiles, (0, 0)), ranks, axis=0)
    depths = depths.reshape(factor, factor, row_count, column_count).transpose(2, 0, 3, 1)
    depths = depths.reshape(water.shape).astype(np.float32)
    return replace(fine_grid, seabed=depths, seabed_quantiles=_broadcast_quantiles(depths))


def get_seabed_depths(seabed: Grid, xy: np.ndarray) -> np.ndarray:
    """Return the depth in metres at each point of `xy`: NaN on land, in unsurveyed water and off the grid."""
    cells = seabed.cells_at(xy[:, 0], xy[:, 1])
    return np.where(cells >= 0, _require_depths(seabed).ravel()[cells], np.nan).astype(float)


def _require_depths(seabed: Grid) -> np.ndarray:
    if seabed.seabed is None:
        raise InputError("the seabed grid has no depths: give it a bathymetry, or simulate only detections")
    return seabed.seabed
