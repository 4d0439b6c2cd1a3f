"""An animal's latitude and distance from its first position over time, from its drawn paths."""

import numpy as np
import pandas as pd

from finpath.grid.grid import Grid
from finpath.results.estimate import OFF_GRID
from finpath.spaceuse.intervals import compute_interval

_SAMPLE_COUNT = 500


def summarize_travel(
    draws: np.ndarray,
    times: np.ndarray,
    time_step: np.timedelta64,
    origin_cell: int,
    grid: Grid,
    is_absent: np.ndarray | None = None,
) -> pd.DataFrame:
    """Summarize latitude and distance through water at evenly spaced times, and at each end of a segment or absence.

    Args:
        draws: Cell indices, shape (draws, times).
        times: The times of the draws' steps.
        time_step: If `is_absent` is None, a longer gap in `times` starts a new segment.
        origin_cell: The cell from which distance is measured.
        grid: The study's grid.
        is_absent: Whether each time is in an absence, if absences were solved.

    Returns:
        The animal's rows of travel.csv. Values are the median and 95% interval of the draws that are on the grid, or
        NaN where most are not. `stretch` numbers the segments from 1.
    """
    if is_absent is None:
        segment_starts = np.flatnonzero(np.diff(times) > time_step) + 1
        is_absent = np.zeros(len(times), bool)
    else:
        segment_starts = np.empty(0, int)
    boundaries = np.append(segment_starts, np.flatnonzero(np.diff(is_absent)) + 1)
    even_steps = np.searchsorted(times - times[0], np.linspace(0, 1, _SAMPLE_COUNT) * (times[-1] - times[0]))
    steps = np.unique([*even_steps.clip(max=len(times) - 1), *boundaries, *(boundaries - 1)])

    cells = draws[:, steps].T
    is_on_grid = cells != OFF_GRID
    unique_cells, inverse_indices = np.unique(cells, return_inverse=True)
    _, latitudes = grid.to_lon_lat(*grid.centres(unique_cells))
    distances_km = grid.compute_distances_m(origin_cell).ravel()[unique_cells] / 1000
    lat, lat_lower, lat_upper = _summarize_on_grid(latitudes[inverse_indices], is_on_grid)
    distance_km, distance_lower, distance_upper = _summarize_on_grid(distances_km[inverse_indices], is_on_grid).clip(0)
    return pd.DataFrame(
        {
            "lat": lat,
            "lat_lower": lat_lower,
            "lat_upper": lat_upper,
            "distance_km": distance_km,
            "distance_lower": distance_lower,
            "distance_upper": distance_upper,
            "time": times[steps],
            "stretch": np.searchsorted(segment_starts, steps, side="right") + 1,
            "absent": is_absent[steps],
        }
    )


def _summarize_on_grid(values: np.ndarray, is_on_grid: np.ndarray) -> np.ndarray:
    """Return the median, lower bound and upper bound, shape (3, times), of `values` of shape (times, draws)."""
    time_count, draw_count = values.shape
    on_grid_counts = np.count_nonzero(is_on_grid, axis=1)
    # Sorting puts NaN, and so the draws that are off the grid, last.
    ordered = np.sort(np.where(is_on_grid & np.isfinite(values), values, np.nan))
    statistics = np.full((3, time_count), np.nan)
    for count in np.unique(on_grid_counts[2 * on_grid_counts >= draw_count]):
        time_mask = on_grid_counts == count
        samples = ordered[time_mask, :count]
        statistics[:, time_mask] = [np.median(samples, axis=-1), *compute_interval(samples)]
    return statistics
