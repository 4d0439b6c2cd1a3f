"""Sample detections and depth readings from the observation model, given a true track."""

import numpy as np
import pandas as pd
from numba import njit

from finpath.config.model import Depth, Detection
from finpath.errors import InputError
from finpath.grid.grid import Grid
from finpath.model.detection import compute_detection_probability
from finpath.simulation.seabeds import get_seabed_depths


def simulate_detections(
    times: np.ndarray, xy: np.ndarray, deployments: pd.DataFrame, detection: Detection, rng: np.random.Generator
) -> pd.DataFrame:
    """Simulate the detections of a tag that transmits once per step. Receivers detect it independently.

    Args:
        times: Sorted transmission times, shape (steps,).
        xy: True positions in metres, shape (steps, 2).
        deployments: Columns x, y, start and end.
        detection: Detection probability curve, with no parameter set to `fit`.
        rng: Random number generator.

    Returns:
        Columns time and deployment (a row index of `deployments`), sorted by time.
    """
    if np.isnan([detection.alpha, detection.beta]).any():
        raise InputError("detection: a simulation needs numbers for alpha and beta, not `fit`")
    x, y = np.ascontiguousarray(xy.T)
    start_steps = np.searchsorted(times, deployments["start"].to_numpy())
    stop_steps = np.searchsorted(times, deployments["end"].to_numpy())

    steps_by_deployment = []
    for receiver_x, receiver_y, start, stop in zip(
        deployments["x"], deployments["y"], start_steps, stop_steps, strict=True
    ):
        candidate_steps = start + np.flatnonzero(np.abs(x[start:stop] - receiver_x) <= detection.range)
        distances_m = np.hypot(x[candidate_steps] - receiver_x, y[candidate_steps] - receiver_y)
        probabilities = compute_detection_probability(detection, distances_m)
        steps_by_deployment.append(candidate_steps[rng.random(len(candidate_steps)) < probabilities])

    detected_steps = np.concatenate([np.empty(0, np.int64), *steps_by_deployment])
    detection_counts = [len(steps) for steps in steps_by_deployment]
    deployment_indices = np.repeat(np.arange(len(steps_by_deployment)), detection_counts)
    order = np.argsort(detected_steps, kind="stable")
    return pd.DataFrame({"time": times[detected_steps[order]], "deployment": deployment_indices[order]})


def simulate_depths(
    seabed: Grid,
    xy: np.ndarray,
    depth_model: Depth,
    rng: np.random.Generator,
    *,
    resting: np.ndarray | None = None,
    resting_below: float | None = None,
) -> np.ndarray:
    """Simulate one depth reading at each position.

    A reading is uniform over the interval that `depth_model` allows at the true seabed depth. Outliers are uniform
    between the surface and the maximum depth of `seabed`.

    Args:
        seabed: True bathymetry.
        xy: True positions in metres, shape (steps, 2).
        depth_model: Depth observation model, with no parameter set to `fit`.
        rng: Random number generator.
        resting: Whether the move out of each step is a resting move, shape (steps,). A resting move repeats the
            previous reading, including its error, clipped to the allowed interval. By default errors are independent.
        resting_below: Minimum change in metres across an active move, where the allowed interval is wide enough.
            The state can then be recovered from the change in depth.

    Returns:
        Depths in metres, positive down, shape (steps,). NaN over unsurveyed water.
    """
    max_height_m = np.inf if depth_model.above_seabed == "any" else depth_model.above_seabed
    error = depth_model.error
    parameter_values = (
        error.fixed,
        error.survey,
        error.relative,
        max_height_m,
        depth_model.below_seabed,
        depth_model.outliers,
        depth_model.offset,
    )
    if np.isnan(parameter_values).any():
        raise InputError("depth: a simulation needs a number for every parameter, not `fit`")
    if error.relative > 0.5:
        raise InputError(f"depth.error.relative {error.relative}: a simulation takes at most 0.5")
    is_resting = np.zeros(len(xy), bool) if resting is None else np.asarray(resting, bool)
    if is_resting.shape != (len(xy),):
        raise InputError(f"resting has {is_resting.size} values: give one for each of the {len(xy)} positions")

    bottom_depths = np.maximum(get_seabed_depths(seabed, xy) - depth_model.offset, 0)
    # The error depends on the reading, so each bound is found by fixed-point iteration. Every iteration multiplies
    # the residual by at most `error.relative`.
    iteration_count = int(np.log(1e-6) / np.log(max(error.relative, 1e-7))) + 1
    min_depths = bottom_depths
    max_depths = bottom_depths
    for _ in range(iteration_count):
        error_at_min = np.hypot(error.survey, error.relative * min_depths)
        error_at_max = np.hypot(error.survey, error.relative * max_depths)
        min_depths = np.maximum(bottom_depths - max_height_m - error.fixed - error_at_min, 0)
        max_depths = bottom_depths + depth_model.below_seabed + error.fixed + error_at_max

    readings = _sample_readings(min_depths, max_depths, rng.random(len(xy)), is_resting, float(resting_below or 0))
    is_outlier = rng.random(len(xy)) < depth_model.outliers
    assert seabed.seabed is not None
    readings[is_outlier] = rng.uniform(0, np.nanmax(seabed.seabed), is_outlier.sum())
    return readings


@njit(cache=True, nogil=True)
def _sample_readings(
    min_depths: np.ndarray, max_depths: np.ndarray, uniforms: np.ndarray, resting: np.ndarray, min_change_m: float
) -> np.ndarray:
    """Map `uniforms` to readings within their bounds, each conditional on the previous reading and the state."""
    readings = min_depths + uniforms * (max_depths - min_depths)
    for step in range(1, len(readings)):
        previous = readings[step - 1]
        lower = min_depths[step]
        upper = max_depths[step]
        if np.isnan(previous) or np.isnan(lower):
            continue
        if resting[step - 1]:
            readings[step] = min(max(previous, lower), upper)
            continue
        # An active move excludes the readings within `min_change_m` of the previous one.
        excluded_start = min(max(previous - min_change_m, lower), upper)
        excluded_width = min(max(previous + min_change_m, lower), upper) - excluded_start
        if excluded_width < upper - lower:
            reading = lower + uniforms[step] * (upper - lower - excluded_width)
            readings[step] = reading + excluded_width if reading >= excluded_start else reading
    return readings
