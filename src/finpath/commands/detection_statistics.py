"""Statistics of raw detections, from which `proposals` derives initial settings.

A *station* here is a distinct receiver position. Stations are identified by their index in an array of coordinates.
"""

from dataclasses import dataclass
from datetime import timedelta
from typing import NamedTuple

import numpy as np
import pandas as pd
from pyproj import Geod

from finpath.grid.grid_spec import LonLat
from finpath.qc.diagnostics import MAX_LIKELY_SPEED_M_S
from finpath.qc.isolation import find_isolated

MIN_SAMPLE_COUNT = 10
"""The minimum number of intervals, shared pings or transits from which a statistic is trusted."""
_MAX_DETECTION_COUNT = 400_000
_MIN_DETECTION_LIMIT_PER_ANIMAL = 2000
_MAX_RECEIVERS_PER_PING = 12
_EFFECTIVE_RANGE_FRACTION = 0.85
"""The fraction of the detection range at which a passing animal is first and last detected."""
_ONE_SECOND = np.timedelta64(1, "s")


@dataclass(frozen=True, eq=False)
class DetectionSeries:
    """One animal's detections, in time order.

    Attributes:
        seconds: The time of each detection since the animal's first.
        stations: The station index of each detection.
    """

    seconds: np.ndarray
    stations: np.ndarray


class PingIntervals(NamedTuple):
    """The shortest interval between any tag's pings, and the median interval across tags."""

    min_seconds: float
    median_seconds: float


class TopSpeed(NamedTuple):
    """A robust maximum over transits.

    Attributes:
        speed_m_s: The speed of the fastest transits.
        duration_seconds: The duration of those transits.
        sample_count: The number of animal-hours that have a transit.
    """

    speed_m_s: float
    duration_seconds: float
    sample_count: int


def round_coordinates(deployment_positions: LonLat) -> np.ndarray:
    """Return longitudes and latitudes of shape (deployments, 2), rounded to about a metre to identify stations."""
    return np.column_stack(deployment_positions).round(5)


def build_detection_series(
    detections: pd.DataFrame, deployment_positions: LonLat
) -> tuple[list[DetectionSeries], np.ndarray]:
    """Split detections by animal, without the isolated ones, which may be false.

    Args:
        detections: A table with `animal`, `time` and `deployment`, sorted by the first two.
        deployment_positions: The longitude and latitude of each deployment.

    Returns:
        Each animal's series, and the longitudes and latitudes of the stations in them, of shape (stations, 2).
    """
    coordinates, station_by_deployment = np.unique(round_coordinates(deployment_positions), axis=0, return_inverse=True)
    groups = detections.groupby("animal", observed=True)
    all_series = []
    for _, rows in groups:
        rows = rows.iloc[: max(_MAX_DETECTION_COUNT // groups.ngroups, _MIN_DETECTION_LIMIT_PER_ANIMAL)]
        times = rows["time"].to_numpy()
        stations = station_by_deployment[rows["deployment"].to_numpy()]
        keep_mask = ~find_isolated(times, stations, timedelta(hours=1))
        if keep_mask.any():
            all_series.append(DetectionSeries((times[keep_mask] - times[0]) / _ONE_SECOND, stations[keep_mask]))
    used_stations = np.unique(np.concatenate([np.empty(0, int), *(series.stations for series in all_series)]))
    renumbered = [
        DetectionSeries(series.seconds, np.searchsorted(used_stations, series.stations)) for series in all_series
    ]
    return renumbered, coordinates[used_stations]


def compute_station_distances(station_coordinates: np.ndarray) -> np.ndarray:
    """Compute the geodesic distances in metres, of shape (stations, stations), from longitudes and latitudes."""
    lon, lat = station_coordinates.T
    from_lon, to_lon = np.broadcast_arrays(lon[:, None], lon)
    from_lat, to_lat = np.broadcast_arrays(lat[:, None], lat)
    _, _, distances_m = Geod(ellps="WGS84").inv(from_lon, from_lat, to_lon, to_lat)
    return distances_m


def estimate_ping_intervals(all_series: list[DetectionSeries]) -> PingIntervals | None:
    """Estimate ping intervals from consecutive detections at one station. Return None if there are too few."""
    minima = []
    medians = []
    for series in all_series:
        order = np.argsort(series.stations, kind="stable")
        gap_seconds = np.diff(series.seconds[order])[np.diff(series.stations[order]) == 0]
        gap_seconds = gap_seconds[(gap_seconds >= 1) & (gap_seconds < 1800)]  # A shorter gap is an echo.
        if len(gap_seconds) >= MIN_SAMPLE_COUNT:
            # A tag's longest delay is at most three times its shortest, so longer gaps contain missed pings.
            min_seconds = np.quantile(gap_seconds, 0.05)
            minima.append(min_seconds)
            medians.append(np.median(gap_seconds[gap_seconds <= 3 * min_seconds]))
    return PingIntervals(min(minima), float(np.median(medians))) if minima else None


def find_shared_pings(all_series: list[DetectionSeries], min_ping_interval_seconds: float) -> pd.DataFrame:
    """Find the pairs of an animal's detections that are close enough in time to be the same ping.

    Returns:
        A float table with a row for each pair: `station_a` <= `station_b`, the `animal` index, the `seconds` of the
        earlier detection, and `lag_seconds`, by which the detection at `station_b` follows that at `station_a`.
    """
    columns = ["station_a", "station_b", "animal", "seconds", "lag_seconds"]
    max_lag_seconds = min(min_ping_interval_seconds / 2, 30)
    blocks = [np.empty((len(columns), 0))]
    for animal_index, series in enumerate(all_series):
        for offset in range(1, _MAX_RECEIVERS_PER_PING):
            lag_seconds = series.seconds[offset:] - series.seconds[:-offset]
            indices = np.flatnonzero(lag_seconds <= max_lag_seconds)
            earlier_stations = series.stations[indices]
            later_stations = series.stations[indices + offset]
            block = [
                np.minimum(earlier_stations, later_stations),
                np.maximum(earlier_stations, later_stations),
                np.full(len(indices), animal_index),
                series.seconds[indices],
                lag_seconds[indices] * np.sign(later_stations - earlier_stations),
            ]
            blocks.append(np.vstack(block))
    return pd.DataFrame(np.hstack(blocks).T, columns=columns)


def find_station_with_clock_error(shared_pings: pd.DataFrame) -> int | None:
    """Return the only station that is in every pair with an unstable lag, or None.

    Two stations that detect the same pings keep a constant lag for hours, whereas coincidental matches do not.
    """
    shared_pings = shared_pings.sort_values("seconds")
    changes = shared_pings.groupby(["station_a", "station_b", "animal"])[["seconds", "lag_seconds"]].diff()
    shared_pings = shared_pings.assign(is_stable=changes["lag_seconds"].abs() <= 3)
    consecutive_pings = shared_pings[changes["seconds"] < 3600].query("station_a != station_b")
    stability = consecutive_pings.groupby(["station_a", "station_b"])["is_stable"].agg(["mean", "size"])
    unstable_pairs = stability.index[(stability["size"] >= MIN_SAMPLE_COUNT) & (stability["mean"] < 0.5)]
    if not len(unstable_pairs):
        return None
    common_stations = set.intersection(*(set(pair) for pair in unstable_pairs))
    return int(common_stations.pop()) if len(common_stations) == 1 else None


def find_transits(all_series: list[DetectionSeries], distances_m: np.ndarray, range_m: float) -> pd.DataFrame:
    """Find the transits from a last detection at one station to the next at another, at least 3 × `range_m` away.

    Returns:
        A table with the `animal` index, the `hour` of arrival, the `origin` and `destination` stations, the
        `distance_m` between them, `duration_seconds`, and `speed_m_s` over the distance between their ranges.
    """
    columns = ["animal", "hour", "distance_m", "duration_seconds", "origin", "destination"]
    tables = [pd.DataFrame(columns=columns, dtype=float)]
    for animal_index, series in enumerate(all_series):
        for origin in np.unique(series.stations):
            origin_seconds = series.seconds[series.stations == origin]
            # For each detection, the index in `origin_seconds` of the previous detection at the origin, or -1.
            departure_indices = np.searchsorted(origin_seconds, series.seconds) - 1
            distances_from_origin_m = distances_m[origin, series.stations]
            arrivals = np.flatnonzero((departure_indices >= 0) & (distances_from_origin_m >= 3 * range_m))
            # Keep only the first arrival at each destination after each departure.
            transit_keys = departure_indices[arrivals] * len(distances_m) + series.stations[arrivals]
            _, first_indices = np.unique(transit_keys, return_index=True)
            arrivals = arrivals[first_indices]
            table = {
                "animal": animal_index,
                "hour": series.seconds[arrivals] // 3600,
                "distance_m": distances_from_origin_m[arrivals],
                "duration_seconds": series.seconds[arrivals] - origin_seconds[departure_indices[arrivals]],
                "origin": origin,
                "destination": series.stations[arrivals],
            }
            tables.append(pd.DataFrame(table))
    transits = pd.concat(tables, ignore_index=True)
    travelled_m = transits["distance_m"] - 2 * _EFFECTIVE_RANGE_FRACTION * range_m
    transits["speed_m_s"] = travelled_m / transits["duration_seconds"]
    return transits


def estimate_top_speed(transits: pd.DataFrame) -> TopSpeed | None:
    """Estimate the top speed in a table from `find_transits`. Return None if it is empty."""
    # One movement produces many transits, so count only the fastest of each animal-hour.
    hourly_fastest = transits.sort_values("speed_m_s", ascending=False).drop_duplicates(["animal", "hour"])
    sample_count = len(hourly_fastest)
    if not sample_count:
        return None
    if sample_count >= MIN_SAMPLE_COUNT:
        # Skip the very fastest, which may be errors.
        fastest = hourly_fastest.iloc[1 + sample_count // 200 :].head(3)
    else:
        fastest = hourly_fastest.head(1)
    return TopSpeed(fastest["speed_m_s"].median(), fastest["duration_seconds"].median(), sample_count)


def exclude_fastest_station(transits: pd.DataFrame) -> tuple[pd.DataFrame, int | None]:
    """Remove the transits of the station whose removal lowers the top speed most.

    Returns:
        The remaining transits and that station, or `transits` and None if no transits would remain.
    """
    best_transits = transits
    best_station = None
    lowest_speed_m_s = None
    for station in np.unique(transits.nlargest(3, "speed_m_s")[["origin", "destination"]]).astype(int):
        remaining_transits = transits[(transits["origin"] != station) & (transits["destination"] != station)]
        top_speed = estimate_top_speed(remaining_transits)
        if top_speed and (lowest_speed_m_s is None or top_speed.speed_m_s < lowest_speed_m_s):
            best_transits = remaining_transits
            best_station = int(station)
            lowest_speed_m_s = top_speed.speed_m_s
    return best_transits, best_station


def find_station_with_implausible_speeds(transits: pd.DataFrame) -> int | None:
    """Return the station whose removal cuts an implausible top speed to less than a third, or None."""
    remaining_transits, station = exclude_fastest_station(transits)
    top_speed = estimate_top_speed(transits)
    remaining_top_speed = estimate_top_speed(remaining_transits)
    if top_speed is None or remaining_top_speed is None:
        return None
    threshold_m_s = 3 * remaining_top_speed.speed_m_s
    fast_transits = transits[transits["speed_m_s"] > threshold_m_s]
    # If the fast transits involve only two stations, either could be the cause.
    is_identifiable = len(np.unique(fast_transits[["origin", "destination"]])) > 2
    return station if is_identifiable and top_speed.speed_m_s > max(threshold_m_s, MAX_LIKELY_SPEED_M_S) else None
