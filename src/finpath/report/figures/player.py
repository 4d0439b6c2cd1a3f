"""The data of the time slider: an animal's position estimate at a few hundred times."""

from collections.abc import Mapping
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from finpath.grid.grid import Grid
from finpath.report.figures.basemap import Basemap, GridWindow
from finpath.report.figures.encoding import encode_base64, encode_panel, to_cell_coordinates, to_unix_seconds
from finpath.report.figures.panels import Panel
from finpath.report.formatting import SECONDS_PER_DAY
from finpath.report.map_data import PlayerData, PlayerFrame, PlayerKind
from finpath.results.estimate import OFF_GRID, DailyUse, Estimate, Paths
from finpath.study.animal import Animal

_FRAME_COUNT = 400
_MAX_POSITIONS_PER_FRAME = 100
_MIN_SAMPLED_PATHS = 10
_TIME_BIN_COUNT = 600
_OFF_GRID_BYTE = 255
"""Each coordinate of a sampled position is one byte. This value marks a position off the grid."""
_GOLDEN_RATIO_CONJUGATE = 0.618034


class _FrameSamples(NamedTuple):
    """The position estimates at the times of the frames."""

    kind: PlayerKind
    times: np.ndarray
    """Unix seconds, with shape (frames,)."""
    track: pd.DataFrame
    """A row for each frame: x, y and radius95, and optionally off_grid, lost and absent."""
    cells: np.ndarray
    """Sampled cell indices, with shape (frames, positions)."""


def build_player_data(
    basemap: Basemap, window: GridWindow, estimate: Estimate, animal: Animal, deployments: pd.DataFrame
) -> PlayerData:
    """Build the time slider of `estimate`. `window` is widened to hold the track if it has absences."""
    summary = estimate.summary
    step_seconds = summary["step_seconds"]
    start, end = _parse_interval(summary.get("monitored", summary))
    unsolved_gaps = [_parse_interval(gap) for gap in summary.get("unknown", ())]
    min_absence_seconds = (end - start) / _TIME_BIN_COUNT / 2
    absences = [
        [absence_start, absence_end]
        for absence_start, absence_end in map(_parse_interval, summary.get("absences", ()))
        if absence_end - absence_start > min_absence_seconds
    ]
    if estimate.track is None:
        samples = _sample_daily_maps(basemap.grid, estimate.use, start, end)
    else:
        samples = _sample_track(estimate.track, estimate.paths, unsolved_gaps, start, end)
        if absences:
            track_cells = basemap.get_cell_mask(estimate.track["x"], estimate.track["y"])
            window = _merge_windows(window, GridWindow.from_mask(track_cells))
    frames = _encode_frames(basemap.grid, samples)

    detection_times = to_unix_seconds(animal.detections["time"])
    depth_times = to_unix_seconds(animal.depths["time"])
    depths = animal.depths["depth"].to_numpy()
    detection_stations = np.empty(0, int)
    if len(detection_times):
        deployment_stations = basemap.find_nearest_stations(deployments["x"], deployments["y"])
        detection_stations = deployment_stations[animal.detections["deployment"]]
    for frame in frames:
        frame["heard"] = _find_latest_detection(frame["time"], detection_times, detection_stations, step_seconds)
        frame["depth"] = _find_depth(frame["time"], depth_times, depths, step_seconds)

    depth_bins = pd.Series(depths, dtype=float).groupby(_bin_times(depth_times, start, end))
    depth_extremes = depth_bins.agg(["min", "max"]).loc[0:_TIME_BIN_COUNT].round(1)
    return {
        "kind": samples.kind,
        "map": encode_panel(basemap, Panel(window, basemap.receivers), max_bytes=0),
        "span": [start, end],
        "unknown": unsolved_gaps,
        "absent": absences,
        "frames": frames,
        "spans": _TIME_BIN_COUNT,
        "detections": np.unique(_bin_times(detection_times, start, end).clip(0, _TIME_BIN_COUNT)).tolist(),
        "depths": [list(row) for row in depth_extremes.itertuples()],
    }


def _parse_interval(interval: Mapping[str, Any]) -> list[int]:
    """Convert the ISO 8601 times `first` and `last` of `interval` to Unix seconds."""
    return [int(to_unix_seconds(np.datetime64(interval[key].removesuffix("Z")))) for key in ("first", "last")]


def _merge_windows(first: GridWindow, second: GridWindow) -> GridWindow:
    rows = slice(min(first.rows.start, second.rows.start), max(first.rows.stop, second.rows.stop))
    columns = slice(min(first.columns.start, second.columns.start), max(first.columns.stop, second.columns.stop))
    return GridWindow(rows, columns)


def _select_evenly(count: int) -> np.ndarray:
    """Return up to `_FRAME_COUNT` evenly spaced indices below `count`."""
    return np.linspace(0, count - 1, min(count, _FRAME_COUNT)).round().astype(int)


def _sample_daily_maps(grid: Grid, daily_use: DailyUse, start: int, end: int) -> _FrameSamples:
    """Sample positions from daily maps by inverse transform sampling, for algorithms that store no track."""
    day_indices = _select_evenly(len(daily_use.days))
    # Every prefix of this low-discrepancy sequence covers the map, which matters as the size limit truncates it.
    quantiles = (np.arange(_MAX_POSITIONS_PER_FRAME) * _GOLDEN_RATIO_CONJUGATE + 0.5) % 1
    daily_maps = (daily_use.sums[index : index + 1] for index in day_indices)
    cells = np.array(
        [
            daily_map.indices[np.searchsorted(daily_map.data.cumsum(), quantiles * daily_map.data.sum())]
            for daily_map in daily_maps
        ]
    )
    x, y = grid.centres(cells)
    mean_x = x.mean(axis=1)
    mean_y = y.mean(axis=1)
    radius_m = np.quantile(np.hypot(x - mean_x[:, None], y - mean_y[:, None]), 0.95, axis=1)
    noon_times = (to_unix_seconds(daily_use.days[day_indices]) + SECONDS_PER_DAY // 2).clip(start, end)
    return _FrameSamples("days", noon_times, pd.DataFrame({"x": mean_x, "y": mean_y, "radius95": radius_m}), cells)


def _sample_track(
    track: pd.DataFrame, paths: Paths | None, unsolved_gaps: list[list[int]], start: int, end: int
) -> _FrameSamples:
    """Select the steps of `track` that become frames, with the positions of the sampled paths if there are enough."""
    times = to_unix_seconds(track["time"])
    steps = _select_evenly(len(track))
    if "absent" in track and track["absent"].any():
        # Absences have few rows, so half of the frames are evenly spaced in time instead.
        steps = np.append(steps[::2], np.searchsorted(times, np.linspace(start, end, _FRAME_COUNT // 2)))
    # The first step after a gap is included, so that even the shortest segment has a frame.
    steps_after_gaps = np.searchsorted(times, [gap_end for _, gap_end in unsolved_gaps[: _FRAME_COUNT // 4]])
    steps = np.unique(np.append(steps, steps_after_gaps).clip(max=len(track) - 1))
    # Path 0 is the most probable path, not a sample.
    if paths is None or len(paths.cells) - 1 < _MIN_SAMPLED_PATHS:
        return _FrameSamples("mean", times[steps], track.iloc[steps], np.empty((len(steps), 0), int))
    return _FrameSamples(
        "draws", times[steps], track.iloc[steps], paths.cells[1 : _MAX_POSITIONS_PER_FRAME + 1, steps].T
    )


def _encode_frames(grid: Grid, samples: _FrameSamples) -> list[PlayerFrame]:
    track = samples.track
    centres = to_cell_coordinates(grid, track["x"], track["y"])
    radii = track["radius95"].round().astype(int)
    states = track.reindex(columns=["off_grid", "lost", "absent"], fill_value=0).astype(float).round(2)
    frames = []
    for time, centre, radius, (off_grid, lost, absent), cells in zip(
        samples.times.tolist(), centres, radii, states.to_numpy().tolist(), samples.cells, strict=True
    ):
        frame: PlayerFrame = {"time": time, "centre": centre, "radius": radius}
        if off_grid:
            frame["off"] = off_grid
        if lost:
            frame["lost"] = lost
        if absent:
            frame["absent"] = absent
        frame["box"], frame["points"] = _encode_positions(cells, grid)
        frames.append(frame)
    return frames


def _encode_positions(cells: np.ndarray, grid: Grid) -> tuple[list[int], str]:
    """Quantise cell indices to one byte per coordinate, and return a frame's `box` and `points`."""
    rows, columns = np.divmod(cells, grid.shape[1])
    positions = np.column_stack([columns, rows])
    is_on_grid = cells != OFF_GRID
    origin = positions[is_on_grid].min(axis=0) if is_on_grid.any() else np.zeros(2, int)
    block_size = int((positions[is_on_grid] - origin).max(initial=0)) // _OFF_GRID_BYTE + 1
    quantised = np.where(is_on_grid[:, None], (positions - origin) // block_size, _OFF_GRID_BYTE)
    return [*origin.tolist(), block_size], encode_base64(quantised)


def _find_latest_detection(time: int, times: np.ndarray, stations: np.ndarray, step_seconds: float) -> list[int] | None:
    """Return the station index and age in seconds of the last detection up to the end of the step at `time`."""
    index = np.searchsorted(times, time + step_seconds / 2, side="right") - 1
    if index < 0:
        return None
    return [int(stations[index]), int(max(time - times[index], 0))]


def _find_depth(time: int, times: np.ndarray, depths: np.ndarray, step_seconds: float) -> float | None:
    """Return the first depth reading within half a step of `time`, or None."""
    index = np.searchsorted(times, time - step_seconds / 2)
    if index < len(times) and times[index] <= time + step_seconds / 2:
        return round(float(depths[index]), 1)
    return None


def _bin_times(times: np.ndarray, start: int, end: int) -> np.ndarray:
    return np.round((times - start) / max(end - start, 1) * _TIME_BIN_COUNT).astype(int)
