"""Encoding of maps as the JSON that static/maps.js draws. `finpath.report.map_data` describes the format."""

import base64
import json
from collections.abc import Sequence
from typing import Any

import numpy as np
import pandas as pd
import shapely

from finpath.grid.grid import Grid
from finpath.report.figures.basemap import Basemap, GridWindow, max_pool
from finpath.report.figures.panels import ISOPLETH_SCALE, ColourScale, Panel
from finpath.report.map_data import Bounds, EncodedLine, PanelData, RasterData, SiteData, ZoneData
from finpath.study.study import Site

_UNITS_PER_CELL = 16
"""The resolution of encoded lines."""
_LON_LAT_LATTICE_SIZE = 17
_MAX_SHORE_POINTS = 60_000
_MAX_RUN_LENGTH = 255


def encode_site(basemap: Basemap, site: Site) -> SiteData:
    """Encode the layers that all maps on the page share."""
    grid = site.grid
    deployments = site.deployments
    station_xy, station_indices = np.unique(deployments[["x", "y"]].to_numpy(float), axis=0, return_inverse=True)
    station_names = deployments["station"].groupby(station_indices).agg(lambda names: ", ".join(names.unique()[:3]))
    station_positions = to_cell_coordinates(grid, *station_xy.T)
    deployment_periods = np.column_stack(
        [station_indices, to_unix_seconds(deployments["start"]), to_unix_seconds(deployments["end"])]
    )

    west, south, east, north = grid.bounds
    lattice_x = np.linspace(west, east, _LON_LAT_LATTICE_SIZE)
    lattice_y = np.linspace(north, south, _LON_LAT_LATTICE_SIZE)
    lon, lat = grid.to_lon_lat(*np.meshgrid(lattice_x, lattice_y))
    # Longitudes are unwrapped across the antimeridian, so that the page can interpolate them.
    lon = (lon - lon[0, 0] + 180) % 360 - 180 + lon[0, 0]
    return {
        "size": grid.shape[::-1],
        "cell": grid.cell_size,
        "water": _encode_outline(basemap.water, grid, _MAX_SHORE_POINTS),
        "zones": _encode_zones(basemap, grid),
        "assumed": [] if grid.assumed_water is None else np.argwhere(grid.assumed_water)[:, ::-1].tolist(),
        "stations": [[name, *position] for name, position in zip(station_names, station_positions, strict=True)],
        "spells": deployment_periods.tolist(),
        "lon": lon.round(6).tolist(),
        "lat": lat.round(6).tolist(),
    }


def _encode_zones(basemap: Basemap, grid: Grid) -> list[ZoneData]:
    max_points = _MAX_SHORE_POINTS // max(len(basemap.zone_names), 10)
    zones = zip(basemap.zone_names, basemap.zone_colours, basemap.zone_geometries, basemap.zone_anchors, strict=True)
    return [
        {
            "name": name,
            "colour": colour,
            "rings": _encode_outline(geometry, grid, max_points),
            "at": to_cell_coordinates(grid, *anchor),
        }
        for name, colour, geometry, anchor in zones
        if geometry.area > 0
    ]


def encode_maps(basemap: Basemap, panels: Sequence[Panel], max_bytes: int) -> str:
    """Encode panels and their legend as JSON. Each panel's raster and lines are coarsened to fit `max_bytes`."""
    first_panel = panels[0]
    legend = {line.label: line.colour for panel in panels for line in panel.lines}
    legend |= {marker.label: marker.colour for panel in panels for marker in panel.markers}
    extents = [panel.window.get_extent(basemap.grid) for panel in panels]
    visible_area = shapely.union_all([shapely.box(west, south, east, north) for west, east, south, north in extents])
    zone_legend = basemap.get_zone_legend(np.flatnonzero(shapely.intersects(basemap.zone_geometries, visible_area)))
    scale = first_panel.scale
    figure = {
        "maps": [encode_panel(basemap, panel, max_bytes) for panel in panels],
        "scale": None if first_panel.classes is None else [scale.title, list(scale.colours.items())],
        "keys": list(legend.items()),
        "zones": None if zone_legend is None else list(zone_legend.items()),
        "receivers": any(len(panel.receivers) for panel in panels),
        "release": basemap.release_xy is not None,
        "assumed": basemap.grid.assumed_water is not None,
    }
    return json.dumps(figure, separators=(",", ":"))


def encode_panel(basemap: Basemap, panel: Panel, max_bytes: int) -> PanelData:
    """Encode one panel, coarsening its raster and its lines to fit `max_bytes` each."""
    grid = basemap.grid
    receivers = panel.receivers
    data: PanelData = {
        "title": panel.title,
        "view": _encode_window(panel.window),
        "overview": _encode_window(panel.overview or panel.window),
        "working": _encode_station_mask(basemap, receivers),
        "heard": _encode_station_mask(basemap, receivers[receivers["heard"]]),
        "release": to_cell_coordinates(grid, *basemap.release_xy) if basemap.release_xy else None,
        "boxes": [_encode_window(close_up) for close_up in panel.close_ups],
        "marks": [[marker.colour, *to_cell_coordinates(grid, marker.x, marker.y)] for marker in panel.markers],
        "lines": [],
    }
    for line in panel.lines:
        # A point takes about 6 bytes of JSON.
        max_points = max(max_bytes // 6 // len(panel.lines), 2)
        data["lines"].append([line.colour, line.width, line.is_arrow, _encode_lines(line.parts, grid, max_points)])
    if panel.classes is not None:
        data["shading"] = _encode_raster(panel.classes, panel.scale, max_bytes)
    return data


def to_cell_coordinates(grid: Grid, x: Any, y: Any) -> Any:
    """Convert metres to cells east and south of the grid's corner, as one [x, y] list or a list of them."""
    return (np.stack([x - grid.west, grid.north - y], axis=-1) / grid.cell_size).round(2).tolist()


def to_unix_seconds(times: Any) -> np.ndarray:
    """Convert times to integer seconds since 1970."""
    return np.asarray(times).astype("datetime64[s]").astype(np.int64)


def encode_base64(values: np.ndarray) -> str:
    """Encode `values` as base64, with one byte for each."""
    return base64.b64encode(values.astype(np.uint8).tobytes()).decode()


def _encode_window(window: GridWindow) -> Bounds:
    return [int(edge) for edge in (window.columns.start, window.rows.start, window.columns.stop, window.rows.stop)]


def _encode_station_mask(basemap: Basemap, receivers: pd.DataFrame) -> str:
    """Encode one bit for each of the site's stations, which is set if it is among `receivers`."""
    mask = np.zeros(len(basemap.station_xy), bool)
    if len(receivers):
        mask[basemap.find_nearest_stations(receivers["x"], receivers["y"])] = True
    return encode_base64(np.packbits(mask))


def _encode_raster(classes: np.ndarray, scale: ColourScale, max_bytes: int) -> RasterData:
    """Run-length encode the bounding box of the non-zero `classes`, at the finest block size that fits `max_bytes`."""
    top, bottom = np.flatnonzero(classes.any(axis=1))[[0, -1]].tolist()
    left, right = np.flatnonzero(classes.any(axis=0))[[0, -1]].tolist()
    for block_size in range(1, max(classes.shape) + 1):
        pooled = max_pool(classes[top : bottom + 1, left : right + 1], block_size)
        pixels = pooled.ravel()
        run_starts = np.union1d(np.flatnonzero(np.diff(pixels)) + 1, np.arange(0, len(pixels), _MAX_RUN_LENGTH))
        # Three runs are eight base64 characters.
        if 8 * len(run_starts) <= 3 * max_bytes:
            break
    run_lengths = np.diff(run_starts, append=len(pixels))
    return {
        "corner": [left, top],
        "block": block_size,
        "columns": pooled.shape[1],
        "runs": encode_base64(np.column_stack([pixels[run_starts], run_lengths])),
        "colours": list(scale.colours.values())[::-1],
        "thickens": scale is ISOPLETH_SCALE,
    }


def _encode_outline(geometry: shapely.Geometry, grid: Grid, max_points: int) -> list[EncodedLine]:
    rings = shapely.get_rings(shapely.get_parts(geometry))
    return _encode_lines([shapely.get_coordinates(ring) for ring in rings], grid, max_points)


def _encode_lines(parts: list[np.ndarray], grid: Grid, max_points: int) -> list[EncodedLine]:
    """Simplify lines (Douglas-Peucker) to `max_points` besides their end points, then quantise and delta-encode."""
    lines = np.array([shapely.LineString(part) for part in parts], object)
    tolerance_m = grid.cell_size / _UNITS_PER_CELL
    simplified = shapely.simplify(lines, tolerance_m, preserve_topology=False)
    # Each pass simplifies the previous result, as a year-long path is slow to simplify from the original.
    while (excess_ratio := shapely.get_num_coordinates(simplified).sum() / (max_points + 2 * len(lines))) > 1:
        tolerance_m *= max(1.5, excess_ratio**0.5)
        simplified = shapely.simplify(simplified, tolerance_m, preserve_topology=False)
    origin = (grid.west, grid.north)
    units_per_metre = np.array([1, -1]) * _UNITS_PER_CELL / grid.cell_size
    encoded_lines = []
    for line in simplified:
        points = ((shapely.get_coordinates(line) - origin) * units_per_metre).round().astype(int)
        encoded_lines.append(np.diff(points, axis=0, prepend=0).ravel().tolist())
    return encoded_lines
