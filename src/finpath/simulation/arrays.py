"""Generate receiver layouts and their deployment tables."""

import numpy as np
import pandas as pd

from finpath.errors import InputError
from finpath.grid.grid import Grid


def is_in_water(grid: Grid, xy: np.ndarray) -> np.ndarray:
    """Return whether each of the points `xy`, shape (points, 2), lies in a water cell of `grid`."""
    cells = grid.cells_at(xy[:, 0], xy[:, 1])
    return (cells >= 0) & grid.water.ravel()[cells]


def random_array(grid: Grid, count: int, rng: np.random.Generator) -> np.ndarray:
    """Sample receiver positions independently and uniformly over the water.

    Args:
        grid: Grid that defines the water.
        count: Number of receivers.
        rng: Random number generator.

    Returns:
        x and y in metres, shape (count, 2).
    """
    return _sample_points_in_cells(grid, rng.choice(np.flatnonzero(grid.water), count), rng)


def regular_array(grid: Grid, count: int, rng: np.random.Generator) -> np.ndarray:
    """Position receivers on a square lattice with a random offset.

    If the lattice has more than `count` points in water, a random subset is returned.

    Args:
        grid: Grid that defines the water.
        count: Number of receivers.
        rng: Random number generator.

    Returns:
        x and y in metres, shape (count, 2).
    """
    lattice_xy, _ = _sample_lattice(grid, count, rng)
    return lattice_xy


def clustered_array(grid: Grid, count: int, rng: np.random.Generator, clusters: float = 0.4) -> np.ndarray:
    """Position receivers in clusters, following Lavender et al. (2023).

    Squares of a regular lattice are selected at random, and receivers are assigned to them round-robin.

    Args:
        grid: Grid that defines the water.
        count: Number of receivers.
        rng: Random number generator.
        clusters: Number of clusters as a fraction of `count`.

    Returns:
        x and y in metres, shape (count, 2).
    """
    lattice_xy, spacing_m = _sample_lattice(grid, count, rng)
    cluster_count = max(round(clusters * count), 1)
    cluster_centres = rng.permutation(lattice_xy)[:cluster_count]
    water_cells = np.flatnonzero(grid.water)
    water_xy = np.column_stack(grid.centres(water_cells))
    half_side_m = max(spacing_m, grid.cell_size) / 2
    cluster_cells = [water_cells[np.abs(water_xy - centre).max(axis=1) <= half_side_m] for centre in cluster_centres]
    receiver_cells = np.array([rng.choice(cluster_cells[index % len(cluster_cells)]) for index in range(count)])
    return _sample_points_in_cells(grid, receiver_cells, rng)


def _sample_points_in_cells(grid: Grid, cells: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    """Sample one uniform point in each of `cells`."""
    return np.column_stack(grid.centres(cells)) + rng.uniform(-0.5, 0.5, (len(cells), 2)) * grid.cell_size


def _sample_lattice(grid: Grid, count: int, rng: np.random.Generator) -> tuple[np.ndarray, float]:
    """Return `count` lattice points in water and the lattice spacing in metres, shrinking it until they fit."""
    water_cell_count = grid.water.sum()
    if not 1 <= count <= water_cell_count:
        raise InputError(f"receiver count {count}: give from 1 to {water_cell_count}, the number of water cells")
    west, south, east, north = grid.bounds
    spacing_m = np.sqrt(water_cell_count / count) * grid.cell_size
    while True:
        x_offset, y_offset = rng.random(2) * spacing_m
        x, y = np.meshgrid(np.arange(west + x_offset, east, spacing_m), np.arange(south + y_offset, north, spacing_m))
        points = np.column_stack([x.ravel(), y.ravel()])
        points = points[is_in_water(grid, points)]
        if len(points) >= count:
            return points[np.sort(rng.choice(len(points), count, replace=False))], spacing_m
        spacing_m *= 0.99


def to_utc_datetime(time: str | np.datetime64) -> np.datetime64:
    """Convert `time` to a UTC `datetime64[ns]`. A time without a time zone is taken as UTC."""
    return pd.Timestamp(time).as_unit("ns").to_datetime64()


def deploy(
    xy: np.ndarray, start: str | np.datetime64 = "2000-01-01", end: str | np.datetime64 = "2100-01-01"
) -> pd.DataFrame:
    """Build a deployments table with one receiver at each position.

    Args:
        xy: Receiver positions in metres, shape (receivers, 2).
        start: Start of every deployment, inclusive.
        end: End of every deployment, exclusive.

    Returns:
        Columns receiver, station, x, y, start and end. Receivers and stations are named R01, R02, …
    """
    names = [f"R{index + 1:02}" for index in range(len(xy))]
    return pd.DataFrame(
        {
            "receiver": names,
            "station": names,
            "x": xy[:, 0],
            "y": xy[:, 1],
            "start": to_utc_datetime(start),
            "end": to_utc_datetime(end),
        }
    )


def service(
    deployments: pd.DataFrame, receiver: str, start: str | np.datetime64, end: str | np.datetime64
) -> pd.DataFrame:
    """Remove a servicing interval from the deployments of one receiver.

    Args:
        deployments: Deployments table, as returned by `deploy`.
        receiver: Name of the receiver.
        start: Time at which the receiver leaves the water.
        end: Time at which it is redeployed.

    Returns:
        A new table, in which a deployment that spans the interval is split in two.
    """
    is_serviced = deployments["receiver"] == receiver
    if not is_serviced.any():
        raise InputError(f"no receiver is named {receiver!r}: choose one of {', '.join(deployments['receiver'])}")
    serviced = deployments[is_serviced]
    before_servicing = serviced.assign(end=serviced["end"].clip(upper=to_utc_datetime(start)))
    after_servicing = serviced.assign(start=serviced["start"].clip(lower=to_utc_datetime(end)))
    combined = pd.concat([deployments[~is_serviced], before_servicing, after_servicing]).sort_index(kind="stable")
    return combined[combined["start"] < combined["end"]].reset_index(drop=True)
