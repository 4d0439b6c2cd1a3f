"""Simulate long-term studies on sparse arrays, with animals that shelter, commute, migrate, emigrate or are caught.

As in `worlds`, no code is shared with the likelihood, and positions are complex numbers. They are in metres from the
shore of the reserve, the centre of the lake or the head of the river.
"""

from collections.abc import Callable
from enum import Enum, auto
from typing import NamedTuple

import numpy as np
import shapely
from numba import njit

from finpath.simulation.animals import DEFAULT_START_TIME, SimulatedAnimal
from finpath.simulation.arrays import deploy
from finpath.simulation.seabeds import seabed_from
from finpath.simulation.worlds import (
    SECONDS_PER_DAY,
    TICK_SECONDS,
    AcousticArray,
    Sea,
    UserSettings,
    World,
    build_true_track,
    sample_complex_normal,
    to_xy,
)
from finpath.study.animal import Animal

_TIME_STEP_SECONDS = 600
_CELL_SIZE_M = 100
_RMS_SPEED_M_PER_S = 0.25
_VELOCITY_CORRELATION_SECONDS = 600
_MOBILITY_M = 420
_LAKE_RADIUS_M = 2600
_RIVER_LENGTH_M = 25_000
_RIVER_GATES_M = np.array([1500, 6000, 12_000, 18_000, 24_000])


class Rectangle(NamedTuple):
    """An axis-aligned rectangle with complex corners."""

    south_west: complex
    north_east: complex


class StudyArea(NamedTuple):
    """The water, receivers and zones of a simulated site."""

    is_water: Callable[[np.ndarray], np.ndarray]
    grid_extent: Rectangle
    receivers: np.ndarray
    zones: dict[str, Rectangle]
    margin_m: int = 30_000
    """Distance beyond `grid_extent` that animals can reach."""


def _compute_river_northing(easting_m: np.ndarray) -> np.ndarray:
    return 500 * np.sin(easting_m / 1500)


def _is_river_or_sea(positions: np.ndarray) -> np.ndarray:
    is_river = (positions.real > 0) & (abs(positions.imag - _compute_river_northing(positions.real)) < 170)
    return (positions.real > _RIVER_LENGTH_M) | is_river


STUDY_AREAS = {
    "coast": StudyArea(
        is_water=lambda positions: positions.real > 0,
        grid_extent=Rectangle(-500 - 15_000j, 12_000 + 15_000j),
        receivers=(np.array([[950], [2550]]) + 1600j * (np.arange(4) - 1.5)).ravel(),
        zones={"reserve": Rectangle(-3000j, 3500 + 3000j)},
    ),
    "lake": StudyArea(
        is_water=lambda positions: abs(positions) < _LAKE_RADIUS_M,
        grid_extent=Rectangle(-3000 - 3000j, 3000 + 3000j),
        receivers=np.append(-300, -300 + 1500 * np.exp(2j * np.pi * np.arange(1, 6) / 6)),
        zones={"west": Rectangle(-3000 - 3000j, 3000j), "unheard": Rectangle(1000 - 3000j, 3000 + 3000j)},
        margin_m=0,
    ),
    "river": StudyArea(
        is_water=_is_river_or_sea,
        grid_extent=Rectangle(-300 - 4000j, _RIVER_LENGTH_M + 4000 + 4000j),
        receivers=_RIVER_GATES_M + 1j * _compute_river_northing(_RIVER_GATES_M),
        zones={"river": Rectangle(-1000j, _RIVER_LENGTH_M + 1000j)},
    ),
}


class MovementPattern(Enum):
    """How an animal's centre of attraction and its detectability change over the study."""

    RESIDENT = auto()
    SHELTERS_AT_NIGHT = auto()
    COMMUTES_AT_NIGHT = auto()
    MIGRATES = auto()
    """Leaves for half of the study, then returns."""
    EMIGRATES = auto()
    IS_CAUGHT = auto()
    MIGRATES_DOWNSTREAM = auto()


class LongTermScenario(NamedTuple):
    """The site and the behaviour of the animals in one simulated study."""

    area: str = "coast"
    """A key of `STUDY_AREAS`."""
    home_sd_m: float = 500
    """Standard deviation of positions about the centre of attraction."""
    pattern: MovementPattern = MovementPattern.RESIDENT


LIVES = {
    "homebodies": LongTermScenario(),
    "wide rangers": LongTermScenario(home_sd_m=2500),
    "hiders": LongTermScenario(home_sd_m=400, pattern=MovementPattern.SHELTERS_AT_NIGHT),
    "commuters": LongTermScenario(pattern=MovementPattern.COMMUTES_AT_NIGHT),
    "migrants": LongTermScenario(pattern=MovementPattern.MIGRATES),
    "emigrants": LongTermScenario(pattern=MovementPattern.EMIGRATES),
    "caught": LongTermScenario(home_sd_m=700, pattern=MovementPattern.IS_CAUGHT),
    "caught in a lake": LongTermScenario(area="lake", home_sd_m=1000, pattern=MovementPattern.IS_CAUGHT),
    "smolts": LongTermScenario(area="river", home_sd_m=300, pattern=MovementPattern.MIGRATES_DOWNSTREAM),
}


def simulate_lives(life: LongTermScenario, rng: np.random.Generator, animals: int = 4, days: float = 60) -> World:
    """Simulate a study in which every animal has a known release and `end_time`.

    Args:
        life: The scenario, such as a value of `LIVES`.
        rng: Random number generator.
        animals: Number of animals.
        days: Duration of the study.

    Returns:
        The study. A true track has a row every ten minutes, and ends early if the animal is caught.
    """
    area = STUDY_AREAS[life.area]
    extent = area.grid_extent
    is_grid_water = area.is_water(_compute_cell_centres(extent, _CELL_SIZE_M))
    bathymetry = seabed_from(np.where(is_grid_water, 30.0, np.nan), _CELL_SIZE_M)
    origin = complex(bathymetry.west - extent.south_west.real, bathymetry.north - extent.north_east.imag)

    # Animals move on a raster that is larger than the inference grid, with cells of half the size.
    margin = area.margin_m * (1 + 1j)
    domain = Rectangle(extent.south_west - margin, extent.north_east + margin)
    domain_north_west = complex(domain.south_west.real, domain.north_east.imag)
    domain_cell_size = _CELL_SIZE_M / 2
    domain_water = area.is_water(_compute_cell_centres(domain, domain_cell_size))

    tick_count = round(days * SECONDS_PER_DAY / TICK_SECONDS) + 1
    elapsed_days = np.arange(tick_count) * TICK_SECONDS / SECONDS_PER_DAY
    end_time = DEFAULT_START_TIME + np.timedelta64(round(days * SECONDS_PER_DAY), "s")
    array = AcousticArray(area.receivers, tick_count, Sea(deaf=0), rng)
    simulated_animals = []
    for index in range(animals):
        targets, is_stationary = _sample_targets(life.pattern, area, elapsed_days, rng)
        innovations = sample_complex_normal(rng, len(targets))
        positions = _simulate_movement(
            targets, is_stationary, innovations, life.home_sd_m, domain_water, domain_north_west, domain_cell_size
        )
        is_sheltered = is_stationary & (life.pattern is MovementPattern.SHELTERS_AT_NIGHT)
        release = positions[0] + origin
        animal = Animal(
            f"fish-{index + 1}",
            array.simulate_detections(positions, is_sheltered),
            release_time=DEFAULT_START_TIME,
            release_xy=(release.real, release.imag),
            end_time=end_time,
            monitored_until=end_time,
        )
        simulated_animals.append(SimulatedAnimal(animal, build_true_track(positions + origin, _TIME_STEP_SECONDS)))

    zones = {name: shapely.box(*to_xy(np.add(corners, origin)).ravel()) for name, corners in area.zones.items()}
    settings = UserSettings(time_step="10min", detection={"range": 800}, movement={"mobility": _MOBILITY_M})
    return World(bathymetry, deploy(to_xy(area.receivers + origin)), simulated_animals, zones, settings)


def _compute_cell_centres(extent: Rectangle, cell_size: float) -> np.ndarray:
    """Return the complex cell centres of a raster, shape (rows, columns), with row 0 in the north."""
    eastings = np.arange(extent.south_west.real + cell_size / 2, extent.north_east.real, cell_size)
    northings = np.arange(extent.north_east.imag - cell_size / 2, extent.south_west.imag, -cell_size)
    return eastings + 1j * northings[:, None]


def _sample_targets(
    pattern: MovementPattern, area: StudyArea, elapsed_days: np.ndarray, rng: np.random.Generator
) -> tuple[np.ndarray, np.ndarray]:
    """Sample the centre of attraction, and whether the animal is stationary, at each tick until it is caught."""
    duration_days = elapsed_days[-1]
    home = rng.choice(area.receivers) + complex(*rng.uniform(-500, 500, 2))
    daily_jitter = 0.03 * rng.standard_normal(int(duration_days) + 1)
    is_night = (elapsed_days + daily_jitter[elapsed_days.astype(int)]) % 1 > 0.52
    departure_day = rng.uniform(0.2, 0.35) * duration_days
    destination = rng.uniform(500, 5000) + 1j * rng.choice([-1, 1]) * rng.uniform(14_000, 20_000)

    targets = np.full(len(elapsed_days), home)
    match pattern:
        case MovementPattern.SHELTERS_AT_NIGHT:
            return targets, is_night
        case MovementPattern.COMMUTES_AT_NIGHT:
            targets[is_night] += 3500
        case MovementPattern.MIGRATES:
            return_day = departure_day + duration_days / 2
            targets[(elapsed_days > departure_day) & (elapsed_days < return_day)] = destination
        case MovementPattern.EMIGRATES:
            targets[elapsed_days > departure_day] = destination
        case MovementPattern.IS_CAUGHT:
            targets = targets[elapsed_days < 1.5 * departure_day]
        case MovementPattern.MIGRATES_DOWNSTREAM:
            # The target advances only at night, up to 25 km offshore. In the river the animal is stationary by day.
            speed_m_per_s = rng.uniform(0.08, 0.25)
            eastings = np.minimum(800 + np.cumsum(is_night) * TICK_SECONDS * speed_m_per_s, _RIVER_LENGTH_M + 25_000)
            targets = eastings + 1j * _compute_river_northing(eastings.clip(max=_RIVER_LENGTH_M))
            return targets, ~is_night & (eastings < _RIVER_LENGTH_M)
    return targets, np.zeros(len(targets), bool)


@njit(cache=True)
def _simulate_movement(
    targets: np.ndarray,
    is_stationary: np.ndarray,
    innovations: np.ndarray,
    home_sd_m: float,
    water: np.ndarray,
    north_west: complex,
    cell_size: float,
) -> np.ndarray:
    """Integrate an Ornstein–Uhlenbeck velocity with attraction to `targets`, below `_MOBILITY_M` per time step."""
    velocity_sd = _RMS_SPEED_M_PER_S / np.sqrt(2)
    autocorrelation = np.exp(-TICK_SECONDS / _VELOCITY_CORRELATION_SECONDS)
    innovation_sd = velocity_sd * np.sqrt(1 - autocorrelation**2)
    max_speed = 0.95 * _MOBILITY_M / _TIME_STEP_SECONDS
    position = targets[0]
    velocity = 0j
    positions = np.empty(len(targets), np.complex128)
    for tick in range(len(targets)):
        positions[tick] = position
        if is_stationary[tick]:
            continue
        offset = position - targets[tick]
        # The attraction is linear in the offset up to three standard deviations, and constant beyond.
        saturation = min(1, 3 * home_sd_m / max(abs(offset), 1))
        attraction = TICK_SECONDS * (velocity_sd / home_sd_m) ** 2 * offset * saturation
        velocity = autocorrelation * velocity + innovation_sd * innovations[tick] - attraction
        velocity *= min(1, max_speed / abs(velocity))
        next_cell = (position + velocity * TICK_SECONDS - north_west) / cell_size
        row = -next_cell.imag
        column = next_cell.real
        if 0 <= row < water.shape[0] and 0 <= column < water.shape[1] and water[int(row), int(column)]:
            position += velocity * TICK_SECONDS
        else:
            velocity = -velocity / 2
    return positions
