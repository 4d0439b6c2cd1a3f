"""Simulate the observations of one tagged animal along a known track."""

from datetime import timedelta
from typing import Literal, NamedTuple

import numpy as np
import pandas as pd

from finpath.config import Config, Model
from finpath.grid.grid import Grid
from finpath.simulation.arrays import to_utc_datetime
from finpath.simulation.observations import simulate_depths, simulate_detections
from finpath.study.animal import Animal

DEFAULT_START_TIME = np.datetime64("2024-01-01", "ns")
DEFAULT_TIME_STEP: timedelta = Config.model_fields["time_step"].default


class SimulatedAnimal(NamedTuple):
    """An animal's observations with the ground truth that generated them."""

    animal: Animal
    truth: pd.DataFrame
    """Columns time, x, y and resting (the state of the move out of that step)."""


def tag(
    name: str,
    xy: np.ndarray,
    seabed: Grid,
    deployments: pd.DataFrame,
    model: Model,
    rng: np.random.Generator,
    *,
    resting: np.ndarray | None = None,
    states: Literal["revealed", "held", "given"] = "revealed",
    released: bool = False,
    start: str | np.datetime64 = DEFAULT_START_TIME,
    time_step: timedelta = DEFAULT_TIME_STEP,
) -> SimulatedAnimal:
    """Simulate the detections and depth readings of an animal that follows the track `xy`.

    Args:
        name: Name of the animal.
        xy: True positions in metres, shape (steps, 2).
        seabed: True bathymetry.
        deployments: Receiver deployments, as returned by `deploy`.
        model: Observation model. Detections are simulated if `model.detection` is set, and depths if `model.depth` is.
        rng: Random number generator.
        resting: Whether the move out of each step is a resting move, shape (steps,).
        states: How the observations encode `resting`. With "revealed", depth is constant at rest and otherwise
            changes by more than `movement.resting_below`. With "held", depth is constant at rest, and an active move
            may also leave it almost unchanged. With "given", depth errors are independent and `Animal.states` holds
            the true states.
        released: Whether to record the first position as the animal's release.
        start: Time of the first step, in UTC.
        time_step: Interval between steps.

    Returns:
        The observations and the true track.
    """
    times = to_utc_datetime(start) + np.arange(len(xy)) * np.timedelta64(time_step, "ns")
    truth = pd.DataFrame(
        {"time": times, "x": xy[:, 0], "y": xy[:, 1], "resting": False if resting is None else resting}
    )
    # Independent streams, so that changing the receiver array does not change the depths.
    detection_rng, depth_rng = rng.spawn(2)
    empty_animal = Animal(name)

    detections = empty_animal.detections
    if model.detection:
        detections = simulate_detections(times, xy, deployments, model.detection, detection_rng)

    depths = empty_animal.depths
    if model.depth:
        holds_reading = None if states == "given" else resting
        resting_below = None
        if model.movement and holds_reading is not None and states == "revealed":
            resting_below = model.movement.resting_below
        depth_model = model.depth.resolve_for_animal(name)
        readings = simulate_depths(
            seabed, xy, depth_model, depth_rng, resting=holds_reading, resting_below=resting_below
        )
        depths = pd.DataFrame({"time": times, "depth": readings}).dropna(ignore_index=True)

    state_changes = empty_animal.states
    if states == "given":
        is_state_change = truth["resting"] != truth["resting"].shift()
        state_changes = truth.loc[is_state_change, ["time", "resting"]].reset_index(drop=True)

    animal = Animal(
        name,
        detections,
        depths,
        state_changes,
        release_time=times[0] if released else None,
        release_xy=(float(xy[0, 0]), float(xy[0, 1])) if released else None,
    )
    return SimulatedAnimal(animal, truth)
