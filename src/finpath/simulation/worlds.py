"""Simulate misspecified studies, which violate the model's assumptions as real studies do.

Animals move in continuous time, tags transmit at random intervals, and a transmission is detected when the sonar
equation gives a positive signal excess. No code is shared with the likelihood that inference uses.

Positions and velocities are complex numbers: east + i × north.
"""

from dataclasses import dataclass
from typing import Any, NamedTuple, TypedDict

import numpy as np
import pandas as pd
import shapely
from scipy.signal import lfilter

from finpath.grid.grid import Grid
from finpath.simulation.animals import DEFAULT_START_TIME, SimulatedAnimal
from finpath.simulation.arrays import deploy
from finpath.simulation.seabeds import seabed_from
from finpath.study.animal import Animal

TICK_SECONDS = 20
"""Integration step of the continuous-time processes."""
SECONDS_PER_DAY = 86400
_SECONDS_PER_HOUR = 3600
_TIME_STEP_SECONDS = 120
_GRID_WIDTH_M = 6000
_CELL_SIZE_M = 100
_HALF_DETECTION_RANGE_M = 330
"""Distance at which the mean signal excess is 0 dB."""
_ABSORPTION_DB_PER_M = 0.02
"""Includes scattering."""
_SHELTER_LOSS_DB = 30
_FADING_SD_DB = 5
_COLLISION_PROBABILITY = 0.1
_ISLAND_CENTRE = 600 + 500j
"""Metres from the centre of the grid."""
_ISLAND_RADIUS_M = 260.0


@dataclass(frozen=True)
class Swimming:
    """Parameters of an animal's movement."""

    speed: float = 0.25
    """Root-mean-square speed in metres per second."""
    straight_for: float = 300
    """Correlation time of the velocity, in seconds."""
    home: float = 900
    """Standard deviation of positions about the home range centre, in metres."""
    sleeps: bool = False
    """Whether the animal is stationary for about half of each day."""
    shelters: bool = False
    """Whether it shelters while stationary, which strongly attenuates its signal."""
    at_receiver: bool = False
    """Whether its home range is centred on a receiver, as on a reef."""


@dataclass(frozen=True)
class Sea:
    """Sources of variation in detection range.

    Values are standard deviations in decibels unless stated. Near 50% detection, 4 dB changes the range by about 30%.
    """

    receivers: float = 3.5
    """Constant differences in sensitivity between receivers."""
    directions: float = 2.0
    """Anisotropy of a receiver: each of the first two harmonics of the bearing."""
    deaf: int = 1
    """Number of failed receivers, which detect nothing."""
    diel: float = 2.5
    """Daily cycle of noise, common to all receivers."""
    weather: float = 3.5
    """Noise common to all receivers, with a correlation time of half a day."""
    local: float = 1.5
    """Noise independent between receivers, with a correlation time of two hours."""
    tags: float = 1.0
    """Differences in source level between tags."""
    island: float = 15
    """Transmission loss in decibels when land is between the tag and the receiver."""


@dataclass(frozen=True)
class Kind:
    """A scenario: movement, acoustic conditions and a square receiver array."""

    swimming: Swimming = Swimming()
    sea: Sea = Sea()
    receivers_a_side: int = 5
    spacing: float = 600
    """Metres between adjacent receivers."""


KINDS = {
    "uneven receivers": Kind(sea=Sea(receivers=5, directions=3, deaf=2, diel=0, weather=0)),
    "drifting range": Kind(sea=Sea(receivers=1, directions=0, deaf=0, diel=4, weather=5)),
    "residents": Kind(Swimming(speed=0.1, home=250)),
    "cruisers": Kind(Swimming(speed=0.6, straight_for=1500, home=1100)),
    "sleepers": Kind(Swimming(home=700, sleeps=True)),
    "shelterers": Kind(Swimming(speed=0.12, home=150, sleeps=True, shelters=True, at_receiver=True)),
    "leavers": Kind(Swimming(speed=0.5, straight_for=900, home=2200), spacing=1100),
}


class UserSettings(TypedDict):
    """The config keys that a user would know: `time_step`, `detection.range` and `movement.mobility`."""

    time_step: str
    detection: dict[str, float]
    movement: dict[str, float]


class World(NamedTuple):
    """A simulated study with its ground truth."""

    chart: Grid
    """Bathymetry to use for inference."""
    deployments: pd.DataFrame
    tagged: list[SimulatedAnimal]
    """Each true track has a row for every time step, including those outside `chart`."""
    zones: dict[str, shapely.Polygon]
    settings: UserSettings


class AcousticArray:
    """Receivers with time-varying noise, which detect transmissions by the sonar equation."""

    def __init__(
        self, receivers: np.ndarray, tick_count: int, sea: Sea, rng: np.random.Generator, island_centre: complex = 1e9
    ) -> None:
        """Sample the noise level and the anisotropy of each receiver.

        Args:
            receivers: Complex positions in metres, shape (receivers,).
            tick_count: Duration of the study, in ticks.
            sea: Sources of variation in detection range.
            rng: Random number generator, which `simulate_detections` also uses.
            island_centre: Centre of a circular island that attenuates sound. The default is out of range.
        """
        self._receivers = receivers
        self._tick_count = tick_count
        self._sea = sea
        self._rng = rng
        self._island_centre = island_centre

        receiver_count = len(receivers)
        elapsed_days = np.arange(tick_count) * TICK_SECONDS / SECONDS_PER_DAY
        common_noise_db = sea.diel * np.sqrt(2) * np.cos(2 * np.pi * (elapsed_days + rng.random()))
        common_noise_db += sea.weather * _sample_ornstein_uhlenbeck(rng, (tick_count,), SECONDS_PER_DAY / 2)
        local_noise = _sample_ornstein_uhlenbeck(rng, (receiver_count, tick_count), 2 * _SECONDS_PER_HOUR)
        self._noise_db = common_noise_db + sea.local * local_noise
        self._noise_db += sea.receivers * rng.standard_normal((receiver_count, 1))
        self._noise_db[rng.choice(receiver_count, sea.deaf, replace=False)] = np.inf
        self._anisotropy_db = sea.directions * sample_complex_normal(rng, (2, receiver_count, 1))

    def simulate_detections(self, positions: np.ndarray, is_sheltered: np.ndarray) -> pd.DataFrame:
        """Simulate the detections of a tag that transmits at random intervals of 60 to 180 seconds.

        Args:
            positions: Complex position of the tag at each tick, shape (ticks,).
            is_sheltered: Whether the animal is in a shelter at each tick, shape (ticks,).

        Returns:
            Columns time and deployment (an index into the receivers), sorted by time.
        """
        rng = self._rng
        transmission_seconds = np.cumsum(rng.uniform(60, 180, self._tick_count * TICK_SECONDS // 60))
        transmission_seconds = transmission_seconds[transmission_seconds < (len(positions) - 1) * TICK_SECONDS]
        ticks = np.rint(transmission_seconds / TICK_SECONDS).astype(int)

        # The arrays below have shape (receivers, transmissions).
        source_level_db = self._sea.tags * rng.standard_normal() - _SHELTER_LOSS_DB * is_sheltered[ticks]
        signal_excess_db = source_level_db - self._noise_db[:, ticks] - self._compute_loss_db(positions[ticks])
        fading_db = _FADING_SD_DB * rng.standard_normal(signal_excess_db.shape)
        has_collision = rng.random(signal_excess_db.shape) < _COLLISION_PROBABILITY
        receiver_indices, transmission_indices = np.nonzero((signal_excess_db + fading_db > 0) & ~has_collision)

        times = DEFAULT_START_TIME + np.rint(transmission_seconds[transmission_indices]).astype("m8[s]")
        return pd.DataFrame({"time": times, "deployment": receiver_indices}).sort_values("time", ignore_index=True)

    def _compute_loss_db(self, positions: np.ndarray) -> np.ndarray:
        """Compute transmission loss relative to that at `_HALF_DETECTION_RANGE_M`, shape (receivers, positions)."""
        receivers = self._receivers[:, None]
        offsets = positions - receivers
        distances_m = np.maximum(abs(offsets), 1)
        directions = np.exp(1j * np.angle(offsets))
        spreading_db = 20 * np.log10(distances_m / _HALF_DETECTION_RANGE_M)
        loss_db = spreading_db + _ABSORPTION_DB_PER_M * (distances_m - _HALF_DETECTION_RANGE_M)

        # Land blocks a path whose closest point to the island's centre is on the island.
        along_path_m = ((self._island_centre - receivers) / directions).real.clip(0, distances_m)
        is_blocked = abs(receivers + along_path_m * directions - self._island_centre) < _ISLAND_RADIUS_M
        loss_db += self._sea.island * is_blocked

        first_harmonic, second_harmonic = self._anisotropy_db
        loss_db += (first_harmonic * directions + second_harmonic * directions**2).real
        return loss_db


def simulate_world(kind: Kind, rng: np.random.Generator, animals: int = 6, days: float = 2) -> World:
    """Simulate a study in open sea around a small island, with a jittered lattice of receivers.

    Args:
        kind: The scenario, such as a value of `KINDS`.
        rng: Random number generator.
        animals: Number of animals.
        days: Duration of the study.

    Returns:
        The study. Its grid covers 6 × 6 km, which animals may leave, and its time step is two minutes.
    """
    side_cells = _GRID_WIDTH_M // _CELL_SIZE_M
    south_m, east_m = (np.indices((side_cells, side_cells)) + 0.5) * _CELL_SIZE_M - _GRID_WIDTH_M / 2
    is_land = _is_on_island(east_m - 1j * south_m, -_CELL_SIZE_M)
    bathymetry = seabed_from(np.where(is_land, np.nan, 30.0), _CELL_SIZE_M)
    centre = complex(bathymetry.west + _GRID_WIDTH_M / 2, bathymetry.north - _GRID_WIDTH_M / 2)

    lattice_offsets = (np.arange(kind.receivers_a_side) - (kind.receivers_a_side - 1) / 2) * kind.spacing
    lattice = (lattice_offsets + 1j * lattice_offsets[:, None]).ravel()
    receivers = lattice + sample_complex_normal(rng, len(lattice)) * kind.spacing / 8
    receivers = receivers[~_is_on_island(receivers, _CELL_SIZE_M)]

    tick_count = round(days * SECONDS_PER_DAY / TICK_SECONDS)
    array = AcousticArray(receivers, tick_count, kind.sea, rng, _ISLAND_CENTRE)
    simulated_animals = []
    for index in range(animals):
        if kind.swimming.at_receiver:
            home = rng.choice(receivers) + 30 * sample_complex_normal(rng, ())
        else:
            home = kind.spacing * 0.8 * sample_complex_normal(rng, ())
        positions, is_stationary = _simulate_movement(kind.swimming, tick_count, rng, home)
        detections = array.simulate_detections(positions, is_stationary & kind.swimming.shelters)
        truth = build_true_track(positions + centre, _TIME_STEP_SECONDS)
        simulated_animals.append(SimulatedAnimal(Animal(f"fish-{index + 1}", detections), truth))

    west, south, _, north = bathymetry.bounds
    zones = {
        "chart": shapely.box(*bathymetry.bounds),
        "west": shapely.box(west, south, centre.real, north),
        "middle": shapely.Point(centre.real, centre.imag).buffer(700),
    }
    mobility = float(round(2.5 * kind.swimming.speed * _TIME_STEP_SECONDS, -1))
    settings = UserSettings(time_step="2min", detection={"range": 900}, movement={"mobility": mobility})
    return World(bathymetry, deploy(to_xy(receivers + centre)), simulated_animals, zones, settings)


def build_true_track(positions: np.ndarray, step_seconds: int) -> pd.DataFrame:
    """Subsample the complex position at each tick to a table of time, x and y, every `step_seconds`."""
    sampled = positions[:: step_seconds // TICK_SECONDS]
    times = DEFAULT_START_TIME + (np.arange(len(sampled)) * step_seconds).astype("m8[s]")
    return pd.DataFrame({"time": times, "x": sampled.real, "y": sampled.imag})


def to_xy(positions: np.ndarray) -> np.ndarray:
    """Convert complex positions to x and y, shape (positions, 2)."""
    return np.column_stack([positions.real, positions.imag])


def sample_complex_normal(rng: np.random.Generator, shape: int | tuple[int, ...]) -> np.ndarray:
    """Sample complex numbers whose real and imaginary parts are independent standard normals."""
    return rng.standard_normal(shape) + 1j * rng.standard_normal(shape)


def _sample_ornstein_uhlenbeck(
    rng: np.random.Generator, shape: tuple[int, ...], correlation_seconds: float
) -> np.ndarray:
    """Sample a stationary Ornstein–Uhlenbeck process of variance 1, with one value per tick along the last axis."""
    autocorrelation = np.exp(-TICK_SECONDS / correlation_seconds)
    innovations = rng.standard_normal(shape)
    innovations[..., 1:] *= np.sqrt(1 - autocorrelation**2)
    return lfilter([1], [1, -autocorrelation], innovations)


def _is_on_island(positions: Any, buffer_m: float = 0) -> Any:
    """Return whether a complex position, or each in an array, is within `buffer_m` of the island."""
    return abs(positions - _ISLAND_CENTRE) < _ISLAND_RADIUS_M + buffer_m


def _simulate_movement(
    swimming: Swimming, tick_count: int, rng: np.random.Generator, home: complex
) -> tuple[np.ndarray, np.ndarray]:
    """Integrate an Ornstein–Uhlenbeck velocity with attraction to `home`, reflecting it at the island.

    Returns:
        The complex position at each tick, and whether the animal is stationary at each tick.
    """
    day_count = tick_count * TICK_SECONDS // SECONDS_PER_DAY + 2
    active_starts = (np.arange(-1, day_count) + rng.normal(0.25, 0.04, day_count + 1)) * SECONDS_PER_DAY
    active_ends = active_starts + rng.normal(0.55, 0.05, day_count + 1) * SECONDS_PER_DAY
    transition_seconds = np.column_stack([active_starts, active_ends]).ravel()
    is_rest_period = np.searchsorted(transition_seconds, np.arange(tick_count) * TICK_SECONDS) % 2 == 0
    is_stationary = swimming.sleeps & is_rest_period

    velocity_sd = swimming.speed / np.sqrt(2)
    autocorrelation = np.exp(-TICK_SECONDS / swimming.straight_for)
    innovations = velocity_sd * np.sqrt(1 - autocorrelation**2) * sample_complex_normal(rng, tick_count)
    attraction = TICK_SECONDS * (velocity_sd / swimming.home) ** 2

    position = home
    while _is_on_island(position):
        position += complex(_ISLAND_RADIUS_M)
    velocity = 0j
    positions = []
    for innovation, stays in zip(innovations.tolist(), is_stationary.tolist(), strict=True):
        positions.append(position)
        if stays:
            continue
        velocity = autocorrelation * velocity + innovation - attraction * (position - home)
        velocity *= min(1, 2.5 * swimming.speed / abs(velocity))
        if _is_on_island(position + velocity * TICK_SECONDS):
            velocity = -velocity
        else:
            position += velocity * TICK_SECONDS
    return np.array(positions), is_stationary
