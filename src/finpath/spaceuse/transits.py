"""The distances and speeds implied by consecutive detections at different receivers."""

import math
from functools import cache
from typing import NamedTuple

import numpy as np
import pandas as pd

from finpath.config.settings import Config
from finpath.grid.detection_range import find_cells_in_range
from finpath.grid.limits import MAX_DISTANCE_INFLATION
from finpath.grid.routes import Router
from finpath.spaceuse.position_summary import find_nearest_cells
from finpath.study.animal import Animal
from finpath.study.study import Site


class _TransitDistances(NamedTuple):
    """Distances through water between two receivers, and between the nearest edges of their detection ranges."""

    between_receivers_m: float
    between_ranges_m: float


class TransitCalculator:
    """Computes transits, caching the distances between each pair of receiver positions across animals."""

    def __init__(self, site: Site, config: Config) -> None:
        self._site = site
        self._config = config
        self._router = Router(site.grid)
        xy = site.deployments[["x", "y"]].to_numpy(float)
        self._positions, self._position_by_deployment = np.unique(xy, axis=0, return_inverse=True)
        self._cells = find_nearest_cells(site.grid, site.grid.water, *self._positions.T)
        self._get_distances = cache(self._compute_distances)

    def compute_transits(self, animal: Animal) -> pd.DataFrame:
        """Return the animal's rows of transits.csv: one for each two consecutive detections at different positions."""
        times = animal.detections["time"].to_numpy()
        deployments = animal.detections["deployment"].to_numpy()
        positions = self._position_by_deployment[deployments]
        stations = self._site.deployments["station"].to_numpy(object)[deployments]
        departures = np.flatnonzero(np.diff(positions))
        arrivals = departures + 1

        unordered_pairs = np.sort([positions[departures], positions[arrivals]], axis=0)
        unique_pairs, pair_indices = np.unique(unordered_pairs, axis=1, return_inverse=True)
        pair_distances = np.reshape([self._get_distances(*pair) for pair in unique_pairs.T.tolist()], (-1, 2))
        distances_m, min_distances_m = pair_distances[pair_indices.ravel()].T

        seconds = (times[arrivals] - times[departures]) / np.timedelta64(1, "s")
        positive_seconds = np.where(seconds > 0, seconds, np.nan)
        required_mobility = min_distances_m / np.maximum(seconds / self._config.time_step.total_seconds(), 1)
        mobility = self._config.movement.mobility if self._config.movement else np.nan
        is_too_fast = pd.Series(required_mobility > mobility, dtype="boolean")
        return pd.DataFrame(
            {
                "departed": times[departures],
                "arrived": times[arrivals],
                "from_station": stations[departures],
                "to_station": stations[arrivals],
                "metres": distances_m,
                "speed": distances_m / positive_seconds,
                "least_metres": min_distances_m,
                "least_speed": min_distances_m / positive_seconds,
                "mobility_needed": required_mobility,
                "too_fast": is_too_fast.mask(np.isnan(required_mobility - mobility)),
            }
        )

    def _compute_distances(self, start_index: int, end_index: int) -> _TransitDistances:
        """Compute the distances between two of the unique receiver positions."""
        grid = self._site.grid
        start = self._positions[start_index]
        end = self._positions[end_index]
        cells = self._cells[[start_index, end_index]]
        end_cell = self._cells[end_index]
        distance_m = self._router.compute_distance_m(cells[:1], end_cell)
        is_straight = False
        if math.isfinite(distance_m):
            waypoints = self._router.build_polyline(cells)[1:-1]
            is_straight = not len(waypoints)
            vertices = np.vstack([start, np.column_stack(grid.centres(waypoints)), end])
            distance_m = float(np.hypot(*np.diff(vertices, axis=0).T).sum())
        if self._config.detection is None:
            return _TransitDistances(distance_m, math.nan)

        range_m = self._config.detection.range
        min_distance_m = max(math.dist(start, end) - 2 * range_m, 0.0)
        if not is_straight:
            # Sound may cross land, so the ranges may be much closer through water than the receivers are.
            cells_in_range, _ = find_cells_in_range(grid, start[0], start[1], range_m)
            margin_m = math.dist(end, np.ravel(grid.centres(end_cell))) + grid.cell_size / 2**0.5
            graph_distance_m = self._router.compute_distance_m(cells_in_range, end_cell, range_m + margin_m)
            min_distance_m = max(min_distance_m, graph_distance_m / MAX_DISTANCE_INFLATION)
        return _TransitDistances(distance_m, min_distance_m)
