"""Zones that are the water around receivers, and so exist only while those receivers are deployed."""

from typing import NamedTuple

import numpy as np
import pandas as pd
import shapely

from finpath.grid.layers import Zones
from finpath.spaceuse.gates import get_array_names

_AREA_TOLERANCE = 1e-3
"""The fraction of a zone's area that rounding may put out of range of its receivers, or into another zone."""


class ZoneSchedule(NamedTuple):
    """When each zone exists.

    Attributes:
        change_times: The increasing datetime64[ns] times that divide all time into epochs, shape (epochs − 1,).
        is_active: Whether each zone exists in each epoch, shape (epochs, zones).
    """

    change_times: np.ndarray
    is_active: np.ndarray

    def find_epochs(self, times: np.ndarray) -> np.ndarray:
        """Return the index of the epoch of each of `times`."""
        return np.searchsorted(self.change_times, times, side="right")


def find_receiver_zone_schedule(zones: Zones, deployments: pd.DataFrame, range_m: float) -> ZoneSchedule | None:
    """Find when each zone had a receiver deployed, if the zones are the water around receivers.

    They are if they do not overlap, and each is named after an array or station, contains its receivers and lies
    within `range_m` of them. That describes the zones that a study gets by default.

    Returns:
        The schedule, or None if the zones exist regardless of the receivers.
    """
    zone_indices = pd.Index(zones.names).get_indexer(get_array_names(deployments))
    points = shapely.points(deployments[["x", "y"]].to_numpy(float))
    for zone_index, geometry in enumerate(zones.geometries):
        zone_points = points[zone_indices == zone_index]
        in_range = shapely.union_all(shapely.buffer(zone_points, range_m))
        is_out_of_range = geometry.difference(in_range).area > _AREA_TOLERANCE * geometry.area
        if is_out_of_range or not shapely.intersects(geometry, zone_points).any():
            return None
    if shapely.union_all(zones.geometries).area < (1 - _AREA_TOLERANCE) * shapely.area(zones.geometries).sum():
        return None

    is_in_zone = zone_indices >= 0
    bounds = deployments[["start", "end"]].to_numpy("datetime64[ns]")[is_in_zone]
    change_times = np.unique(bounds)
    count_changes = np.zeros((len(change_times) + 1, len(zones.names)), np.int16)
    np.add.at(count_changes, (np.searchsorted(change_times, bounds, "right"), zone_indices[is_in_zone, None]), [1, -1])
    return ZoneSchedule(change_times, count_changes.cumsum(axis=0, dtype=np.int16) > 0)
