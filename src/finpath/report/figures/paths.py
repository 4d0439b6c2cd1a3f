"""Figures of an animal's most probable path and sampled paths."""

from pathlib import Path

import numpy as np
import pandas as pd
import shapely
from matplotlib.figure import Figure
lazy import geopandas

from finpath import style
from finpath.report.figures.basemap import Basemap, GridWindow
from finpath.report.figures.panels import Line, Marker, Panel
from finpath.results.estimate import OFF_GRID, Paths

MAX_SHORT_PATH_STEPS = 300
"""With more steps, a map of ten paths is illegible."""


def select_most_probable_paths(paths: Paths, max_count: int) -> list[int]:
    """Select the distinct paths of highest probability.

    Args:
        paths: The most probable path at index 0, followed by sampled paths.
        max_count: Maximum number of paths to select.

    Returns:
        Indices into `paths`: 0, and then sampled paths by descending probability, without duplicates.
    """
    index_by_cells: dict[bytes, int] = {}
    for path_index in (0, *np.argsort(-paths.log_probability, kind="stable")):
        index_by_cells.setdefault(paths.cells[path_index].tobytes(), int(path_index))
        if len(index_by_cells) == max_count:
            break
    return list(index_by_cells.values())


def read_paths_panel(
    basemap: Basemap,
    receivers: pd.DataFrame,
    paths: Paths,
    path_indices: list[int],
    paths_file: Path,
    absences_file: Path | None = None,
) -> Panel:
    """Build the map of the paths in `path_indices`, reading their lines from paths.gpkg and absences.gpkg."""
    visible_cells = np.zeros(basemap.grid.shape, bool)
    visible_cells.flat[np.setdiff1d(paths.cells[path_indices], OFF_GRID)] = True
    if basemap.release_xy:
        visible_cells |= basemap.get_cell_mask(*basemap.release_xy)

    line_width = 1 if len(paths.times) <= MAX_SHORT_PATH_STEPS else 0.5
    most_probable_index, *sampled_indices = path_indices
    lines = []
    if absences_file and (absence_parts := _read_line_parts(absences_file, path_indices)):
        lines.append(Line("Possible routes in absences", "#8d99a6", line_width, absence_parts))
    if sampled_indices:
        lines.append(Line("Drawn at random", style.ORANGE, line_width, _read_line_parts(paths_file, sampled_indices)))
    most_probable_parts = _read_line_parts(paths_file, [most_probable_index])
    lines.append(Line("Most probable path", style.BLUE, 1.8 * line_width, most_probable_parts))
    markers = [
        Marker(label, colour, *map(float, basemap.grid.centres(cell)))
        for label, step, colour in (("Start", 0, "#ffffff"), ("End", -1, style.RED))
        for cell in np.setdiff1d(paths.cells[path_indices, step], OFF_GRID)
    ]
    return Panel(GridWindow.from_mask(visible_cells), receivers, lines=lines, markers=markers)


def plot_seabed_profile(bathymetry: np.ndarray, paths: Paths, path_indices: list[int], depths: pd.DataFrame) -> Figure:
    """Plot the seabed depth under each path, with the tag's depths.

    The seabed is never drawn above the tag. Where the bathymetry is shallower than the tag, it is marked separately.
    """
    figure, [ax] = style.create_figure(2.2)
    cells = paths.cells[path_indices]
    bathymetry_depths = np.where(cells == OFF_GRID, np.nan, bathymetry.ravel()[cells])
    time_step = pd.Timedelta(np.diff(paths.times).min() if len(paths.times) > 1 else 0)
    readings = depths.set_index("time")["depth"]
    tag_depths = readings.reindex(paths.times, method="nearest", tolerance=time_step / 2).to_numpy()
    is_above_tag = bathymetry_depths < tag_depths
    most_probable_profile, *sampled_profiles = np.where(is_above_tag, tag_depths, bathymetry_depths)

    entries = {}
    [entries["Under the most probable path"]] = ax.plot(
        paths.times, most_probable_profile, color=style.BLUE, lw=1.6, zorder=3
    )
    for profile in sampled_profiles:
        [entries["Under those drawn at random"]] = ax.plot(paths.times, profile, color=style.ORANGE, lw=0.8, alpha=0.7)
    conflicts = is_above_tag[0]
    if conflicts.any():
        [entries["Its chart, where above the tag"]] = ax.plot(
            paths.times[conflicts], bathymetry_depths[0, conflicts], "x", color=style.BLUE, ms=3, mew=0.6
        )
    [entries["Tag's depth"]] = ax.plot(depths["time"], depths["depth"], ".", color="black", ms=3, zorder=4)
    ax.set_ylabel("Depth (m)")
    ax.invert_yaxis()
    style.format_date_axis(ax)
    style.add_legend(figure, entries)
    return figure


def _read_line_parts(geopackage: Path, path_indices: list[int]) -> list[np.ndarray]:
    """Read the coordinates of every part of these paths, each with shape (points, 2)."""
    parts = []
    for path_index in path_indices:
        lines = geopandas.read_file(geopackage, where=f"path = {path_index}")
        parts += [shapely.get_coordinates(part) for part in shapely.get_parts(lines.geometry)]
    return parts
