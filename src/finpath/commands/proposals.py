"""Initial values of `time_step`, `detection.range` and `movement.mobility`, estimated from the detections."""

import math
from dataclasses import dataclass, replace

import numpy as np
import pandas as pd

from finpath.commands import detection_statistics
from finpath.commands.detection_statistics import MIN_SAMPLE_COUNT, PingIntervals, estimate_top_speed
from finpath.grid.grid_spec import LonLat, round_cell_size
from finpath.qc.diagnostics import MAX_PLAUSIBLE_RANGE_M, MAX_PLAUSIBLE_SPEED_M_S

_CANDIDATE_STEP_SECONDS = (
    5, 10, 15, 20, 30, 60, 90, 120, 180, 240, 300, 600, 900, 1200, 1800, 3600, 7200, 10_800, 21_600, 43_200,
)  # fmt: skip

# The values to assume when the data are uninformative.
_DEFAULT_STEP_SECONDS = 120
_DEFAULT_MIN_PING_INTERVAL_SECONDS = 10.0
_DEFAULT_RANGE_M = 750.0
_DEFAULT_SPEED_M_S = 1.0

_RANGE_SAFETY_FACTOR = 1.2
"""Half the true range makes the uncertainty radii too small, whereas twice the true range costs little."""
_SPEED_SAFETY_FACTOR = 1.35
"""No transit is perfectly straight, or at top speed throughout."""
_OUTLIER_RANGE_RATIO = 2.5
"""A receiver whose apparent range is this many times that of all others has a wrong position or clock."""
_MAX_TRANSIT_SECONDS = 3 * 3600
"""A longer transit measures an animal's average speed over the day, not its top speed."""
_TARGET_CELL_COUNT = 200_000
_MIN_CELLS_PER_STEP = 3


@dataclass(frozen=True)
class Proposal:
    """A proposed value for one setting.

    Attributes:
        value: In the unit that `Proposals` gives for the setting.
        reason: The explanation that is written as a comment in the config.
        is_guess: Whether the data could not determine the value.
    """

    value: float
    reason: str
    is_guess: bool = False


@dataclass(frozen=True)
class Proposals:
    """The proposed settings of a study.

    Attributes:
        time_step: In seconds.
        range: In metres.
        mobility: In metres per time step.
        cell_size: In metres. None unless the study area is too large for the default cell size.
        suspect_receiver: The names of any receivers that were excluded because their position or clock seems wrong.
    """

    time_step: Proposal
    range: Proposal
    mobility: Proposal
    cell_size: Proposal | None
    suspect_receiver: str | None = None

    def attribute_guesses_to_read_errors(self) -> Proposals:
        """Replace the reason for each guess, for when unreadable detections may be why the data were insufficient."""

        def replace_reason(proposal: Proposal) -> Proposal:
            reason = "A guess: the detections could not all be read. Fix them, and run `finpath init --from` again."
            return replace(proposal, reason=reason) if proposal.is_guess else proposal

        return replace(
            self,
            time_step=replace_reason(self.time_step),
            range=replace_reason(self.range),
            mobility=replace_reason(self.mobility),
        )


def propose_settings(
    detections: pd.DataFrame,
    deployment_positions: LonLat,
    depth_interval_seconds: float | None = None,
    receiver_names: np.ndarray | None = None,
) -> Proposals:
    """Propose a study's time step, detection range and mobility.

    Distances are geodesic, so speeds are underestimated where the route through water is winding.

    Args:
        detections: A table with `animal`, `time` and `deployment`, sorted by the first two.
        deployment_positions: Longitudes and latitudes, each of shape (deployments,).
        depth_interval_seconds: The sampling interval of the archival depths, if there are any.
        receiver_names: The receiver of each deployment. Without it, a suspect receiver is named by its position.

    Returns:
        The proposals, computed without any receivers whose detections are inconsistent with the others'.
    """
    all_series, station_coordinates = detection_statistics.build_detection_series(detections, deployment_positions)
    distances_m = detection_statistics.compute_station_distances(station_coordinates)
    ping_intervals = detection_statistics.estimate_ping_intervals(all_series)
    time_step = _propose_time_step(ping_intervals, depth_interval_seconds)

    min_interval_seconds = ping_intervals.min_seconds if ping_intervals else _DEFAULT_MIN_PING_INTERVAL_SECONDS
    shared_pings = detection_statistics.find_shared_pings(all_series, min_interval_seconds)
    station_pairs = shared_pings[["station_a", "station_b"]].to_numpy(int).T
    detection_range = _estimate_range(station_pairs, distances_m)
    robust_range_m, furthest_station = _estimate_range_without_furthest_station(station_pairs, distances_m)
    if detection_range.value <= 1.25 * robust_range_m:
        # Removing any station lowers the estimate slightly, by chance.
        robust_range_m = detection_range.value
    transits = detection_statistics.find_transits(all_series, distances_m, robust_range_m)

    if detection_range.value > _OUTLIER_RANGE_RATIO * robust_range_m:
        suspect_station = furthest_station
    else:
        suspect_station = detection_statistics.find_station_with_implausible_speeds(transits)
    if suspect_station is None:
        suspect_station = detection_statistics.find_station_with_clock_error(shared_pings)
    if suspect_station is not None:
        return _propose_without_station(
            station_coordinates[suspect_station],
            detections,
            deployment_positions,
            depth_interval_seconds,
            receiver_names,
        )

    plausible_transits = transits[transits["speed_m_s"] <= MAX_PLAUSIBLE_SPEED_M_S]
    plausible_transits, _ = detection_statistics.exclude_fastest_station(plausible_transits)
    speed = _estimate_speed(plausible_transits, robust_range_m, time_step.value)
    if detection_range.is_guess and not speed.is_guess:
        speed = Proposal(speed.value, f"A guess, since it depends on the guessed range. {speed.reason}", is_guess=True)

    cell_size = None
    min_cell_size_m = _compute_min_cell_size(station_coordinates)
    if min_cell_size_m * _MIN_CELLS_PER_STEP > min(speed.value * time_step.value, detection_range.value):
        cell_size = Proposal(
            min_cell_size_m,
            f"The detections are up to {distances_m.max() / 1000:,.0f} km apart, and smaller cells would be very slow. "
            "For finer maps, `select` fewer animals.",
        )
        time_step = _lengthen_time_step(time_step, speed.value, min_cell_size_m)
    return Proposals(
        time_step=time_step,
        range=replace(detection_range, value=_round_to_two_figures(_RANGE_SAFETY_FACTOR * detection_range.value)),
        mobility=replace(speed, value=_round_to_two_figures(speed.value * time_step.value)),
        cell_size=cell_size,
    )


def _propose_without_station(
    station_position: np.ndarray,
    detections: pd.DataFrame,
    deployment_positions: LonLat,
    depth_interval_seconds: float | None,
    receiver_names: np.ndarray | None,
) -> Proposals:
    """Propose settings without the detections at `station_position`, and report its receivers as suspect."""
    is_at_station = (detection_statistics.round_coordinates(deployment_positions) == station_position).all(axis=1)
    if receiver_names is None:
        lon, lat = station_position
        suspect_name = f"at {lon:g}, {lat:g}"
    else:
        suspect_name = ", ".join(sorted(set(receiver_names[is_at_station])))
    remaining_detections = detections[~is_at_station[detections["deployment"]]]
    proposals = propose_settings(remaining_detections, deployment_positions, depth_interval_seconds, receiver_names)
    return replace(proposals, suspect_receiver=", ".join(filter(None, [suspect_name, proposals.suspect_receiver])))


def _propose_time_step(ping_intervals: PingIntervals | None, depth_interval_seconds: float | None) -> Proposal:
    """Propose the depth tags' sampling interval if it is suitable, and otherwise about the ping interval."""
    if ping_intervals:
        median_seconds = ping_intervals.median_seconds
        nearest_seconds = min(_CANDIDATE_STEP_SECONDS, key=lambda seconds: abs(math.log(seconds / median_seconds)))
        time_step = Proposal(nearest_seconds, f"The tags ping about every {median_seconds:.0f} s.")
    else:
        reason = "A guess: there are too few consecutive detections to estimate the ping interval."
        time_step = Proposal(_DEFAULT_STEP_SECONDS, reason, is_guess=True)
    if depth_interval_seconds and time_step.value / 2 <= depth_interval_seconds <= 1800:
        return Proposal(round(depth_interval_seconds), f"The depth tags log every {depth_interval_seconds:.0f} s.")
    return time_step


def _lengthen_time_step(time_step: Proposal, speed_m_s: float, cell_size_m: float) -> Proposal:
    """Lengthen `time_step`, if necessary, until a move at `speed_m_s` spans `_MIN_CELLS_PER_STEP` cells."""
    required_seconds = next(
        (seconds for seconds in _CANDIDATE_STEP_SECONDS if speed_m_s * seconds >= _MIN_CELLS_PER_STEP * cell_size_m),
        _CANDIDATE_STEP_SECONDS[-1],
    )
    if required_seconds <= time_step.value:
        return time_step
    return Proposal(required_seconds, f"Long enough for a move to span {_MIN_CELLS_PER_STEP} cells. {time_step.reason}")


def _estimate_range(station_pairs: np.ndarray, distances_m: np.ndarray) -> Proposal:
    """Estimate the detection range, given that two stations which detect one ping are at most two ranges apart.

    Args:
        station_pairs: The two station indices of each shared ping, of shape (2, pings).
        distances_m: The distances between stations, of shape (stations, stations).
    """
    pair_distances_m = distances_m[station_pairs[0], station_pairs[1]]
    is_plausible = (pair_distances_m > 0) & (pair_distances_m <= 2 * MAX_PLAUSIBLE_RANGE_M)
    pair_distances_m = np.sort(pair_distances_m[is_plausible])
    if len(pair_distances_m) < MIN_SAMPLE_COUNT:
        reason = "A guess: hardly a ping was detected at two receivers. A range test would measure it."
        return Proposal(_DEFAULT_RANGE_M, reason, is_guess=True)
    # Skip the very largest distances, which may be coincidences.
    max_shared_m = pair_distances_m[-2 - len(pair_distances_m) // 2000]
    min_unshared_m = distances_m[distances_m > 1.02 * max_shared_m].min(initial=np.inf)
    observation = f"Receivers up to {max_shared_m:,.0f} m apart detected the same ping"
    if min_unshared_m > 2.3 * max_shared_m:
        range_m = max(0.6 * max_shared_m, min(_DEFAULT_RANGE_M, min_unshared_m / 2))
        reason = f"A guess: {observation.lower()}, and none are slightly further apart to show the limit."
        return Proposal(_round_to_two_figures(range_m), reason, is_guess=True)
    # The limit is between the two distances. It is inflated because pings at the edge of both ranges are too rare to
    # have been observed.
    range_m = 1.2 * math.sqrt(max_shared_m * min_unshared_m) / 2
    return Proposal(_round_to_two_figures(range_m), f"{observation}, and those further apart did not.")


def _estimate_range_without_furthest_station(
    station_pairs: np.ndarray, distances_m: np.ndarray
) -> tuple[float, int | None]:
    """Estimate the range without the station whose removal lowers it most, provided that the result is not a guess.

    Returns:
        That range in metres and that station, or the range from all stations and None if no removal lowers it.
    """
    pair_distances_m = distances_m[station_pairs[0], station_pairs[1]]
    descending_order = np.argsort(np.where(pair_distances_m <= 2 * MAX_PLAUSIBLE_RANGE_M, -pair_distances_m, 0))
    lowest_range_m = _estimate_range(station_pairs, distances_m).value
    furthest_station = None
    for station in np.unique(station_pairs[:, descending_order[:3]]):
        masked_distances_m = distances_m.copy()
        masked_distances_m[station] = np.inf
        masked_distances_m[:, station] = np.inf
        detection_range = _estimate_range(station_pairs, masked_distances_m)
        if not detection_range.is_guess and detection_range.value < lowest_range_m:
            lowest_range_m = detection_range.value
            furthest_station = int(station)
    return lowest_range_m, furthest_station


def _estimate_speed(transits: pd.DataFrame, range_m: float, step_seconds: float) -> Proposal:
    """Estimate the top speed over one time step, in m/s.

    Transits measure it only if animals sustain that speed, in which case long transits are no slower than short ones.
    """
    short_transits = estimate_top_speed(transits[transits["distance_m"] >= 3 * range_m])
    long_transits = estimate_top_speed(transits[transits["distance_m"] >= 5 * range_m])
    if short_transits is None:
        reason = f"A guess of {_DEFAULT_SPEED_M_S:g} m/s: too few animals passed between distant receivers."
        return Proposal(_DEFAULT_SPEED_M_S, reason, is_guess=True)
    observed_m_s = max(short_transits.speed_m_s, (long_transits or short_transits).speed_m_s)
    observation = f"fastest transits between receivers were at {observed_m_s:.2g} m/s"
    if short_transits.sample_count < MIN_SAMPLE_COUNT or short_transits.duration_seconds > _MAX_TRANSIT_SECONDS:
        speed_m_s = max(_DEFAULT_SPEED_M_S, 1.5 * observed_m_s)
        reason = f"A guess of {speed_m_s:.2g} m/s: the {observation}, but are too few or too long to show more."
        return Proposal(speed_m_s, reason, is_guess=True)

    # Apparent speed scales as duration ** -exponent, with 0 for straight movement and 0.5 for a random walk.
    exponent = 0.25
    caveat = "the array is too small to show whether the animals' paths are tortuous"
    if long_transits and long_transits.sample_count >= MIN_SAMPLE_COUNT:
        if long_transits.speed_m_s >= 0.8 * short_transits.speed_m_s:
            reason = f"The {observation}, over short and long distances alike."
            return Proposal(_SPEED_SAFETY_FACTOR * observed_m_s, reason)
        speed_ratio = short_transits.speed_m_s / long_transits.speed_m_s
        duration_ratio = max(long_transits.duration_seconds / short_transits.duration_seconds, 1.1)
        exponent = math.log(speed_ratio) / math.log(duration_ratio)
        caveat = "longer ones were slower, so the animals' paths are tortuous"
    extrapolation_factor = (short_transits.duration_seconds / step_seconds) ** min(exponent, 0.5)
    speed_m_s = observed_m_s * np.clip(extrapolation_factor, _SPEED_SAFETY_FACTOR, 5)
    return Proposal(speed_m_s, f"A guess of {speed_m_s:.2g} m/s: the {observation}, but {caveat}.", is_guess=True)


def _compute_min_cell_size(station_coordinates: np.ndarray) -> float:
    """Compute the smallest cell size, in metres, at which a grid around the stations can be solved in minutes."""
    if len(station_coordinates) < 2:
        return 0.0
    lon, lat = station_coordinates.T
    width_degrees = np.ptp(np.unwrap(lon, period=360)) * math.cos(math.radians(lat.mean()))
    extent_m = 111_000 * np.array([width_degrees, np.ptp(lat)])
    padded_area_m2 = (extent_m + extent_m.max() / 5).prod()
    return round_cell_size(max(2 * math.sqrt(padded_area_m2 / _TARGET_CELL_COUNT), 1))


def _round_to_two_figures(value: float) -> float:
    return float(f"{value:.2g}")
