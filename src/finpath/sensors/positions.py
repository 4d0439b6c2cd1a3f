"""What an animal's positions add to its readings: their zone, and its height above the seabed."""

from dataclasses import dataclass

import numpy as np
import pandas as pd
from scipy import sparse

from finpath.results.estimate import OFF_GRID, Estimate
from finpath.sensors.distributions import Subsets
from finpath.sensors.readings import HEIGHT_ABOVE_SEABED, SensorReadings

_MAX_DRAWS = 40
"""Statistics pool all of a record's steps, so more paths would add memory and little precision."""
_MIN_CHARTED_FRACTION = 0.5
"""A step has a height only if at least this fraction of the paths is in cells with a bottom depth."""


@dataclass(frozen=True, eq=False)
class PathDraws:
    """Draws from the posterior of an animal's path, at its mapped steps.

    Attributes:
        times: Sorted naive UTC datetime64[ns], shape (steps,).
        cells: Flat cell indices or `OFF_GRID`, shape (steps, draws).
        time_step: The duration of a step.
    """

    times: np.ndarray
    cells: np.ndarray
    time_step: np.timedelta64


@dataclass(frozen=True, eq=False)
class ZoneSeries:
    """The zones that an animal was in, at the times when its position is known.

    Attributes:
        names: The name of each zone.
        times: Sorted distinct naive UTC datetime64[ns], shape (times,).
        probabilities: The probability of being in each zone, shape (times, zones).
        tolerance: The maximum interval between a reading and the time that gives its zone.
    """

    names: tuple[str, ...]
    times: np.ndarray
    probabilities: sparse.csr_array
    tolerance: np.timedelta64

    def build_subsets(self, reading_times: np.ndarray) -> Subsets:
        """Build a subset of `reading_times` for each zone. A reading without a position is in none."""
        reading_indices, position_indices = _match_nearest_times(reading_times, self.times, self.tolerance)
        selection = sparse.csr_array(
            (np.ones(len(reading_indices)), (reading_indices, position_indices)),
            shape=(len(reading_times), len(self.times)),
        )
        return Subsets(list(self.names), (selection @ self.probabilities).T.tocsr())


def extract_path_draws(estimate: Estimate) -> PathDraws | None:
    """Return the posterior draws of `estimate` outside absences, or None if it has none."""
    paths = estimate.drop_absences().paths
    if paths is None or len(paths.cells) < 2 or not len(paths.times):
        return None
    time_step = np.timedelta64(round(estimate.summary["step_seconds"] * 1e9), "ns")
    # Path 0 is the most probable path, which is not a draw.
    return PathDraws(paths.times, paths.cells[1 : 1 + _MAX_DRAWS].T, time_step)


def build_zones_from_paths(draws: PathDraws, names: tuple[str, ...], cover: sparse.csr_array) -> ZoneSeries:
    """Average the zones of the drawn cells. `cover` is each cell's fraction in each zone, shape (cells, zones)."""
    step_count, draw_count = draws.cells.shape
    is_on_grid = draws.cells != OFF_GRID
    step_indices, _ = np.nonzero(is_on_grid)
    cell_probabilities = sparse.csr_array(
        (np.full(len(step_indices), 1 / draw_count), (step_indices, draws.cells[is_on_grid])),
        shape=(step_count, cover.shape[0]),
    )
    return ZoneSeries(names, draws.times, cell_probabilities @ cover, draws.time_step / 2)


def build_zones_from_detections(
    detections: pd.DataFrame, names: tuple[str, ...], is_in_zone: np.ndarray, time_step: np.timedelta64
) -> ZoneSeries:
    """Average the zones of the receivers that detected the animal at each time.

    Args:
        detections: time and deployment, with at least one row.
        names: The name of each zone.
        is_in_zone: Whether each deployment is in each zone, shape (deployments, zones).
        time_step: A detection gives the zone of readings within half of this.

    Returns:
        The zones at each distinct time of detection.
    """
    times, time_indices, receiver_counts = np.unique(detections["time"], return_inverse=True, return_counts=True)
    deployment_fractions = sparse.csr_array(
        (1 / receiver_counts[time_indices], (time_indices, detections["deployment"])),
        shape=(len(times), len(is_in_zone)),
    )
    return ZoneSeries(names, times, deployment_fractions @ sparse.csr_array(is_in_zone, dtype=float), time_step / 2)


def compute_heights(depths: SensorReadings, draws: PathDraws, bottom_depths: np.ndarray) -> SensorReadings | None:
    """Compute the height above the seabed under each path, from the depth reading nearest to each step.

    Args:
        depths: The animal's depths, in metres.
        draws: Its paths.
        bottom_depths: The bottom depth of each cell in metres, or NaN, shape (rows, columns).

    Returns:
        Heights in metres, which are negative where a reading is below the cell's bottom depth. None if no step has
        both a reading and a bottom depth.
    """
    step_indices, reading_indices = _match_nearest_times(draws.times, depths.times, draws.time_step / 2)
    # A reading midway between two steps matches both.
    reading_indices, first_matches = np.unique(reading_indices, return_index=True)
    cells = draws.cells[step_indices[first_matches]]
    heights = np.where(cells == OFF_GRID, np.nan, bottom_depths.ravel()[cells]) - depths.values[reading_indices]
    is_charted = np.isfinite(heights).mean(axis=1) >= _MIN_CHARTED_FRACTION
    if not is_charted.any():
        return None
    # Rounding to the centimetre limits the number of distinct values.
    heights = heights[is_charted].round(2)
    return SensorReadings(HEIGHT_ABOVE_SEABED, depths.source, depths.times[reading_indices[is_charted]], heights)


def _match_nearest_times(
    query_times: np.ndarray, sorted_times: np.ndarray, tolerance: np.timedelta64
) -> tuple[np.ndarray, np.ndarray]:
    """Return the indices of the `query_times` within `tolerance` of any of `sorted_times`, and of the nearest one."""
    after = np.searchsorted(sorted_times, query_times).clip(max=len(sorted_times) - 1)
    before = (after - 1).clip(min=0)
    nearest = np.where(query_times - sorted_times[before] <= sorted_times[after] - query_times, before, after)
    query_indices = np.flatnonzero(abs(sorted_times[nearest] - query_times) <= tolerance)
    return query_indices, nearest[query_indices]
