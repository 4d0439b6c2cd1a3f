"""Counts of moves between zones, from drawn paths or, without them, from detections."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np
import pandas as pd
import shapely

from finpath.spaceuse.areas import Areas
from finpath.spaceuse.detections import find_receivers_in_zones
from finpath.spaceuse.gates import get_array_names
from finpath.spaceuse.intervals import compute_interval
from finpath.spaceuse.residence_events import ResidenceEvents
from finpath.study.animal import Animal

_MIN_NESTED_FRACTION = 0.9
"""A zone with more than this fraction of its area in another is nested in it. Digitized zones seldom nest exactly."""
_SAME_TRANSMISSION_TOLERANCE = np.timedelta64(30, "s")
"""Detections this close in time are attributed to one transmission, allowing for clock drift."""
_MIN_SIMULTANEOUS_FRACTION = 0.05
"""Two zones are colocated if more than this fraction of the detections in the less used one are simultaneous."""
_MAX_DETECTION_LAG = 7
"""Each detection is compared with this many that follow it, because many receivers may detect one transmission."""
_MAX_PASSAGE_OVERLAP = np.timedelta64(1, "D")
"""An animal that colocated zones detect together for longer than this resides there, rather than passes through."""


def find_colocated_zones(zones: Areas, animal: Animal, deployments: pd.DataFrame) -> np.ndarray:
    """Find the pairs of zones between which a transition is not a move.

    Two zones are colocated if one is nested in the other, or if they are named after arrays or stations that often
    detected the same transmission of `animal`.

    Returns:
        A symmetric boolean matrix of shape (zones, zones).
    """
    geometries = np.array(zones.geometries, object)
    is_nested = np.eye(len(geometries), dtype=bool)
    inner, outer = shapely.STRtree(geometries).query(geometries, "intersects")
    intersection_areas = shapely.area(shapely.intersection(geometries[inner], geometries[outer]))
    is_nested[inner, outer] |= intersection_areas > _MIN_NESTED_FRACTION * shapely.area(geometries[inner])

    zone_indices = pd.Index(zones.names).get_indexer(get_array_names(deployments))[animal.detections["deployment"]]
    times = animal.detections["time"].to_numpy()[zone_indices >= 0]
    zone_indices = zone_indices[zone_indices >= 0]
    simultaneous_counts = np.zeros(is_nested.shape)
    for lag in range(1, min(len(times), _MAX_DETECTION_LAG + 1)):
        indices = np.flatnonzero(times[lag:] - times[:-lag] <= _SAME_TRANSMISSION_TOLERANCE)
        np.add.at(simultaneous_counts, (zone_indices[indices], zone_indices[indices + lag]), 1)
    detection_counts = np.bincount(zone_indices, minlength=len(geometries))
    thresholds = _MIN_SIMULTANEOUS_FRACTION * np.minimum.outer(detection_counts, detection_counts)
    return is_nested | is_nested.T | (simultaneous_counts + simultaneous_counts.T > thresholds)


def count_moves(
    events: ResidenceEvents, arrivals: np.ndarray, zone_names: Sequence[str], is_colocated: np.ndarray
) -> pd.DataFrame:
    """Count the arrivals in each zone of an animal that was last in a different zone.

    The search for the zone of departure skips events in zones colocated with the zone of arrival, unless the move to
    that location has already been counted.

    Args:
        events: The residence events of all draws.
        arrivals: The indices of the events that begin a visit.
        zone_names: The name of each zone.
        is_colocated: The result of `find_colocated_zones`.

    Returns:
        Columns from_zone, to_zone, moves (the mean over draws), lower, upper and probability (of at least one move).
    """
    zones = events.area_index.astype(int)
    draws = events.draw_index
    departures = arrivals - 1
    pending = np.arange(len(arrivals))
    while len(pending):
        arrival = arrivals[pending]
        departure = departures[pending]
        is_skipped = (
            (departure >= 0)
            & (draws[departure] == draws[arrival])
            & (zones[departure] != zones[arrival])
            & is_colocated[zones[departure], zones[arrival]]
        )
        pending = pending[is_skipped]
        departures[pending] -= 1
    is_move = (departures >= 0) & (draws[departures] == draws[arrivals]) & (zones[departures] != zones[arrivals])
    is_move &= (departures + 1 == arrivals) | is_colocated[zones[departures], zones[departures + 1]]
    departures = departures[is_move]
    arrivals = arrivals[is_move]

    pair_codes, pair_indices = np.unique(zones[departures] * events.area_count + zones[arrivals], return_inverse=True)
    counts = np.bincount(
        pair_indices * events.draw_count + draws[arrivals], minlength=len(pair_codes) * events.draw_count
    ).reshape(-1, events.draw_count)
    from_zones, to_zones = np.divmod(pair_codes, events.area_count)
    names = np.array(zone_names, object)
    lower, upper = compute_interval(counts)
    return pd.DataFrame(
        {
            "from_zone": names[from_zones],
            "to_zone": names[to_zones],
            "moves": counts.mean(axis=1),
            "lower": lower.clip(0),
            "upper": upper,
            "probability": (counts > 0).mean(axis=1),
        }
    )


def count_detected_moves(zones: Areas, animal: Animal, deployments: pd.DataFrame) -> pd.DataFrame:
    """Count moves between the zones of the receivers that detected `animal`. The bounds are NaN."""
    assert zones.geometries is not None
    is_colocated = find_colocated_zones(zones, animal, deployments)
    animal, is_passed = _separate_passages(zones, animal, deployments, is_colocated)
    deployment_indices = animal.detections["deployment"].to_numpy()
    receiver_sequence = deployment_indices[np.diff(deployment_indices, prepend=-1) != 0]
    steps, zone_indices = find_receivers_in_zones(zones.geometries, deployments)[receiver_sequence].nonzero()
    events = ResidenceEvents(
        draw_index=np.zeros_like(steps),
        area_index=zone_indices,
        start=steps,
        stop=steps + 1,
        area_count=len(zones.names),
        draw_count=1,
    )
    return count_moves(events, np.arange(len(steps)), zones.names, is_colocated & ~is_passed)


def _separate_passages(
    zones: Areas, animal: Animal, deployments: pd.DataFrame, is_colocated: np.ndarray
) -> tuple[Animal, np.ndarray]:
    """Find the colocated zones that the animal passed in turn, as it does gates with overlapping detection ranges.

    Returns:
        The animal without its detections in the first zone of each such pair from its arrival in the second, and a
        symmetric boolean matrix of those pairs, shape (zones, zones).
    """
    times = animal.detections["time"].to_numpy()
    zone_indices = pd.Index(zones.names).get_indexer(get_array_names(deployments))[animal.detections["deployment"]]
    extents = pd.Series(times).groupby(zone_indices).agg(["min", "max"]).reindex(range(len(zones.names)))
    arrivals = extents["min"].to_numpy()
    departures = extents["max"].to_numpy()
    is_passed = (
        is_colocated
        & (arrivals[:, None] + _SAME_TRANSMISSION_TOLERANCE < arrivals)
        & (departures[:, None] <= departures + _SAME_TRANSMISSION_TOLERANCE)
        & (departures[:, None] - arrivals <= _MAX_PASSAGE_OVERLAP)
    )
    keep_mask = np.ones(len(times), bool)
    for first_zone, second_zone in np.argwhere(is_passed):
        keep_mask &= (zone_indices != first_zone) | (times < arrivals[second_zone])
    return replace(animal, detections=animal.detections[keep_mask]), is_passed | is_passed.T
