"""Centres of activity: the mean position of the receivers that detected an animal in each interval."""

from datetime import timedelta

import numpy as np
import pandas as pd

from finpath.errors import NotApplicableError
from finpath.study.animal import Animal
from finpath.study.study import Site


def compute_centres_of_activity(site: Site, animal: Animal, interval: timedelta) -> pd.DataFrame:
    """Compute the mean position of the receivers that detected the animal in each interval.

    Args:
        site: The grid and the deployments.
        animal: Provides the detections, each of which counts once.
        interval: Length of an interval. Intervals start at the first detection, and empty ones give no centre.

    Returns:
        Columns time (the interval's start), x and y (metres), lon, lat and detections. A centre can fall on land.

    Raises:
        NotApplicableError: If the animal has no detections.
    """
    if animal.detections.empty:
        raise NotApplicableError("no detections")
    times = animal.detections["time"].to_numpy()
    bin_width = np.timedelta64(interval, "ns")
    bins, bin_indices, counts = np.unique((times - times[0]) // bin_width, return_inverse=True, return_counts=True)
    positions = site.deployments[["x", "y"]].to_numpy(float)[animal.detections["deployment"].to_numpy()]
    # Offsets from the first position are averaged, which loses less precision than summing large coordinates.
    x, y = (values[0] + np.bincount(bin_indices, values - values[0]) / counts for values in positions.T)
    lon, lat = site.grid.to_lon_lat(x, y)
    start_times = times[0] + bins * bin_width
    return pd.DataFrame({"time": start_times, "x": x, "y": y, "lon": lon, "lat": lat, "detections": counts})
