"""Snapping of receivers, releases and fixes to the water cells of the grid."""

import math
from collections.abc import Iterable

import numpy as np
import pandas as pd

from finpath.config.settings import Config
from finpath.errors import InputError
from finpath.grid.coast import Coast
from finpath.grid.detection_range import find_cells_in_range
from finpath.grid.grid import Grid
from finpath.io.reasons import DropReason, NoteKind
from finpath.io.validation_log import ValidationLog
from finpath.qc.fixes import MAX_FIX_ERROR_SDS

_MIN_DEFAULT_SNAP_M = 1000.0
_MAX_CENTRE_OFFSET_CELLS = 0.49
"""A snapped point is at most this far from its cell's centre on each axis, so that rounding cannot put it on land."""

type Point = tuple[float, float]


def snap_receivers(deployments: pd.DataFrame, grid: Grid, config: Config, log: ValidationLog) -> pd.DataFrame:
    """Move the receivers that are on land to the nearest water.

    Args:
        deployments: receiver, station, x and y (metres, in the grid's coordinates).
        grid: The study's grid.
        config: The study's settings, which give `grid.snap` and `detection.range`.
        log: Receives a note for each receiver that is moved, or kept outside the water.

    Returns:
        `deployments` with the new x and y, and `reason`: the `DropReason` of each unusable row, else None.
    """
    detection_range = config.detection.range if config.detection else grid.cell_size
    cells = grid.cells_at(deployments["x"], deployments["y"])
    in_water = (cells >= 0) & grid.water.ravel()[cells]
    distances_m = _compute_distance_outside(grid, deployments["x"].to_numpy(), deployments["y"].to_numpy())
    is_near_grid = distances_m <= detection_range
    tables = [
        deployments.iloc[:0].assign(reason=None),
        deployments[in_water].assign(reason=None),
        deployments[~is_near_grid].assign(reason=DropReason.RECEIVER_OFF_GRID),
    ]
    for (x, y), rows in deployments[is_near_grid & ~in_water].groupby(["x", "y"]):
        is_on_grid = grid.cells_at(x, y) >= 0
        receivers = _join_names(rows["receiver"])
        station = "" if rows["station"].equals(rows["receiver"]) else f" (station {_join_names(rows['station'])})"
        snapped = _find_nearest_water(grid, x, y, _get_snap_distance(config)) if is_on_grid else None
        if snapped:
            message = f"On land{station}: moved {math.dist(snapped, (x, y)):,.0f} m to the nearest water."
            log.add_note(NoteKind.RECEIVER_MOVED, receivers, message)
            snapped_x, snapped_y = snapped
            tables.append(rows.assign(x=snapped_x, y=snapped_y, reason=None))
        elif len(find_cells_in_range(grid, x, y, detection_range)[0]):
            message = f"Not in the grid's water{station}, but its range reaches it."
            log.add_note(NoteKind.RECEIVER_KEPT, receivers, message)
            tables.append(rows.assign(reason=None))
        else:
            reason = DropReason.RECEIVER_ON_LAND if is_on_grid else DropReason.RECEIVER_OFF_GRID
            tables.append(rows.assign(reason=reason))
    return pd.concat([table.astype({"reason": object}) for table in tables]).sort_index()


def validate_receivers_in_water(deployments: pd.DataFrame, grid: Grid, config: Config) -> None:
    """Check that most of `deployments`, which are those with detections, are in water.

    A few receivers on land indicate a coarse map, but a majority indicates a wrong one. Setting `grid.snap` declares
    that they are expected.

    Raises:
        InputError: If over half are on land and `grid.snap` is not set.
    """
    positions = deployments.drop_duplicates(["x", "y"])
    # Water polygons set the grid's extent, so receivers just off the grid are outside the water too.
    margin_m = _get_snap_distance(config) if config.inputs.water else 0
    distances_m = _compute_distance_outside(grid, positions["x"].to_numpy(), positions["y"].to_numpy())
    positions = positions[distances_m <= margin_m]
    on_land = [row for row in positions.itertuples() if not _find_nearest_water(grid, row.x, row.y, grid.cell_size / 2)]
    if config.grid.snap is not None or len(on_land) <= len(positions) / 2:
        return
    hints_by_input = {
        "water": "inputs.water holds the water and not the land (land goes under inputs.land)",
        "land": "inputs.land holds the land and not the water (water goes under inputs.water)",
        "bathymetry": "the bathymetry's sign is right (grid.bathymetry_is)",
    }
    hints = [hint for kind, hint in hints_by_input.items() if getattr(config.inputs, kind)]
    example = on_land[0]
    nearest = _find_nearest_water(grid, example.x, example.y, max(grid.shape) * grid.cell_size)
    distance = f", {math.dist(nearest, (example.x, example.y)):,.0f} m from a wet cell" if nearest else ""
    raise InputError(
        f"{len(on_land):,} of the {len(positions):,} receivers that heard an animal are on dry land, such as "
        f"{example.receiver}{distance}. Check that {', that '.join(hints)}, and that positions and maps are in the "
        "right coordinate systems. If the map is only too coarse, set grid.snap to the metres that they may move."
    )


def snap_release(name: str, point: Point, grid: Grid, coast: Coast, config: Config, log: ValidationLog) -> Point | None:
    """Move a release position into a water cell.

    Args:
        name: The subject of any note, normally the animal.
        point: x and y in metres, in the grid's coordinates.
        grid: The study's grid.
        coast: The coastline at a finer resolution than the grid.
        config: The study's settings, which give `grid.snap`.
        log: Receives a note if the position is moved or unusable.

    Returns:
        A point in a water cell, or None if the position cannot be used.
    """
    x, y = point
    distance_m = float(_compute_distance_outside(grid, np.array(x), np.array(y)))
    if not distance_m <= grid.cell_size:
        message = f"It is {distance_m:,.0f} m off the grid, so its position is not used. Check it, or widen the grid."
        log.add_note(NoteKind.RELEASE_NOT_USED, name, message)
        return None
    max_distance_m = _get_snap_distance(config)
    snapped, was_in_water = _snap_point(point, grid, coast, max_distance_m)
    if snapped is None:
        message = f"It is over {max_distance_m:,.0f} m from water, so its position is not used. Check it, or grid.snap."
        log.add_note(NoteKind.RELEASE_NOT_USED, name, message)
    elif snapped != point:
        destination = "a cell on its own side of the land" if was_in_water else "the nearest water"
        log.add_note(NoteKind.RELEASE_MOVED, name, f"Moved {math.dist(snapped, point):,.0f} m to {destination}.")
    return snapped


def snap_fixes(fixes: pd.DataFrame, grid: Grid, coast: Coast, config: Config, log: ValidationLog) -> pd.DataFrame:
    """Move the x and y of `fixes` into water cells, and drop the fixes that are off the grid or too far inland."""
    x = fixes["x"].to_numpy()
    y = fixes["y"].to_numpy()
    is_off_grid = ~(_compute_distance_outside(grid, x, y) <= grid.cell_size)
    snapped_x = np.full(len(fixes), np.nan)
    snapped_y = np.full(len(fixes), np.nan)
    for row, error in zip(np.flatnonzero(~is_off_grid), fixes["error"][~is_off_grid], strict=True):
        max_distance_m = max(_get_snap_distance(config), MAX_FIX_ERROR_SDS * error)
        snapped, _ = _snap_point((x[row], y[row]), grid, coast, max_distance_m)
        if snapped:
            snapped_x[row], snapped_y[row] = snapped
    distances_m = pd.Series(np.hypot(snapped_x - x, snapped_y - y), fixes["animal"].astype("str"))
    for name, moves in distances_m[distances_m > 0].groupby(level=0):
        log.add_note(NoteKind.FIXES_MOVED, name, f"{len(moves):,} moved to the water, by up to {moves.max():,.0f} m.")
    is_unusable = np.isnan(snapped_x)
    log.record_dropped("fixes", fixes[is_off_grid], DropReason.FIX_OFF_GRID)
    log.record_dropped("fixes", fixes[is_unusable & ~is_off_grid], DropReason.FIX_ON_LAND)
    return fixes.assign(x=snapped_x, y=snapped_y)[~is_unusable]


def _snap_point(point: Point, grid: Grid, coast: Coast, max_distance_m: float) -> tuple[Point | None, bool]:
    """Return `point` moved into a water cell or None, and whether the finer `coast` already has it in water."""
    x, y = point
    cell = coast.find_connected_cell((x - grid.west) / grid.cell_size, (grid.north - y) / grid.cell_size)
    if cell < 0:
        return _find_nearest_water(grid, x, y, max_distance_m), False
    snapped, _ = _project_into_cells(grid, np.array([cell]), x, y)
    return snapped, True


def _find_nearest_water(grid: Grid, x: float, y: float, max_distance_m: float) -> Point | None:
    """Return (x, y) if its cell is water, else the nearest point in a water cell within `max_distance_m`, else None."""
    cell = int(grid.cells_at(x, y))
    if cell >= 0 and grid.water.ravel()[cell]:
        return x, y
    row = (grid.north - y) // grid.cell_size
    col = (x - grid.west) // grid.cell_size
    radius = max_distance_m // grid.cell_size
    top = int(max(row - radius - 1, 0))
    left = int(max(col - radius - 1, 0))
    rows, cols = np.nonzero(grid.water[top : int(row + radius) + 2, left : int(col + radius) + 2])
    if not len(rows):
        return None
    point, distance_m = _project_into_cells(grid, (rows + top) * grid.shape[1] + cols + left, x, y)
    return point if distance_m <= max_distance_m else None


def _project_into_cells(grid: Grid, cells: np.ndarray, x: float, y: float) -> tuple[Point, float]:
    """Return the point nearest (x, y) inside any of `cells`, and its distance in metres."""
    max_offset = _MAX_CENTRE_OFFSET_CELLS * grid.cell_size
    centres_x, centres_y = grid.centres(cells)
    projected_x = np.clip(x, centres_x - max_offset, centres_x + max_offset)
    projected_y = np.clip(y, centres_y - max_offset, centres_y + max_offset)
    distances_m = np.hypot(projected_x - x, projected_y - y)
    nearest = distances_m.argmin()
    return (float(projected_x[nearest]), float(projected_y[nearest])), float(distances_m[nearest])


def _compute_distance_outside(grid: Grid, x: np.ndarray, y: np.ndarray) -> np.ndarray:
    """Return each point's distance in metres from the grid's bounds, which is 0 inside them."""
    west, south, east, north = grid.bounds
    return np.hypot(x - np.clip(x, west, east), y - np.clip(y, south, north))


def _get_snap_distance(config: Config) -> float:
    if config.grid.snap is not None:
        return config.grid.snap
    return max(config.detection.range if config.detection else 0, _MIN_DEFAULT_SNAP_M)


def _join_names(names: Iterable[str]) -> str:
    return ", ".join(sorted(set(names)))
