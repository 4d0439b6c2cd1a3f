"""Simulate fish with depth tags over a seabed that differs from the bathymetry used for inference."""

from dataclasses import dataclass, replace

import numpy as np
import pandas as pd

from finpath.config import Config
from finpath.grid.coarsen import coarsen
from finpath.simulation.animals import SimulatedAnimal, tag
from finpath.simulation.arrays import deploy, regular_array
from finpath.simulation.seabeds import get_seabed_depths, open_basin, poor_chart
from finpath.simulation.walks import bouts, walk
from finpath.simulation.worlds import UserSettings, World

_STEPS_PER_DAY = 720
_TIDE_AMPLITUDE_M = 1.25
_TIDE_PERIOD_STEPS = 372.6
_MEAN_BOUT_STEPS = 60
_TRUE_CONFIG = Config(
    detection={"range": 750, "alpha": 4, "beta": 0.01},
    movement={
        "mobility": 500,
        "states": {
            "active": {"kernel": "gamma", "shape": 3, "scale": 55 / 3},
            "resting": {"kernel": "gamma", "shape": 1, "scale": 0.2},
        },
    },
)


@dataclass(frozen=True)
class DepthScenario:
    """The bathymetry error and the vertical behaviour of the animals in one simulated study."""

    fine_error_sd_m: float = 0
    """Bathymetry error with a correlation length of about 200 m."""
    broad_error_sd_m: float = 0
    """Bathymetry error with a correlation length of about 800 m."""
    is_pelagic: bool = False
    """Whether the animals swim in midwater and never rest."""


DIVERS = {
    "chart off by 2 m": DepthScenario(fine_error_sd_m=2),
    "chart off by 5 m": DepthScenario(fine_error_sd_m=5),
    "also by 15 m over 800 m": DepthScenario(fine_error_sd_m=5, broad_error_sd_m=15),
    "in midwater": DepthScenario(fine_error_sd_m=2, is_pelagic=True),
}


def simulate_divers(kind: DepthScenario, rng: np.random.Generator, animals: int = 3, days: float = 3) -> World:
    """Simulate skate on correlated walks, with two-hour bouts of rest and activity and ascents from the seabed.

    Args:
        kind: The scenario, such as a value of `DIVERS`.
        rng: Random number generator.
        animals: Number of animals.
        days: Duration of the study.

    Returns:
        The study. Each animal has a known release, and its last true position can serve as a recapture.
    """
    assert _TRUE_CONFIG.movement is not None
    step_count = round(days * _STEPS_PER_DAY)
    seabed = open_basin(rng, width=9000, cell_size=25, shallowest=10, deepest=220, roughness=0.3)
    bathymetry = poor_chart(seabed, rng, blur=0, error=kind.fine_error_sd_m, patch=200)
    bathymetry = poor_chart(bathymetry, rng, blur=0, error=kind.broad_error_sd_m, patch=800)
    receiver_xy = regular_array(seabed, 16, rng)
    deployments = deploy(receiver_xy)

    # Animals are released at the six receivers nearest to the centre of the grid.
    centre_xy = np.reshape(seabed.bounds, (2, 2)).mean(axis=0)
    release_points = receiver_xy[np.hypot(*(receiver_xy - centre_xy).T).argsort()[:6]]
    simulated_animals = []
    for index in range(animals):
        resting = bouts(step_count, rng, resting=_MEAN_BOUT_STEPS, active=_MEAN_BOUT_STEPS)
        if kind.is_pelagic:
            resting[:] = False
        release_xy = release_points[index % len(release_points)]
        xy = walk(
            seabed,
            _TRUE_CONFIG.movement,
            step_count,
            rng,
            start=release_xy,
            resting=resting,
            persistence=0.7,
            home=release_xy,
            home_radius=3000,
        )
        name = f"fish-{index + 1}"
        animal, truth = tag(name, xy, seabed, deployments, _TRUE_CONFIG.model, rng, resting=resting, released=True)
        readings = _sample_depth_readings(get_seabed_depths(seabed, xy), resting, kind.is_pelagic, rng)
        depths = pd.DataFrame({"time": truth["time"], "depth": readings})
        simulated_animals.append(SimulatedAnimal(replace(animal, depths=depths), truth))

    settings = UserSettings(time_step="2min", detection={"range": 750}, movement={"mobility": 500})
    return World(coarsen(bathymetry, 100), deployments, simulated_animals, {}, settings)


def _sample_depth_readings(
    bottom_depths: np.ndarray, resting: np.ndarray, is_pelagic: bool, rng: np.random.Generator
) -> np.ndarray:
    """Sample readings from an autocorrelated height above the seabed, a tide and sensor noise."""
    step_count = len(bottom_depths)
    window = np.hanning(21)
    smooth_noise = np.convolve(rng.standard_normal(step_count), window / np.linalg.norm(window), "same")
    # Height above the seabed, as a fraction of the water column.
    relative_height = 0.5 + 0.2 * smooth_noise if is_pelagic else np.where(resting, 0, 0.4 * (smooth_noise - 1))
    tide_m = _TIDE_AMPLITUDE_M * np.sin(2 * np.pi * np.arange(step_count) / _TIDE_PERIOD_STEPS)
    true_depths = bottom_depths * (1 - relative_height.clip(0, 0.95)) + tide_m
    return (true_depths + 0.1 * rng.standard_normal(step_count)).clip(0)
