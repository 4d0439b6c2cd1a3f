"""The depth model: the density of a depth reading, given the seabed at the animal's position.

In the published model a reading admits a window of seabed depths. In the default model it is a mixture of a reading
on the seabed, with a Student's t error, and one anywhere in the water above it.
"""

from functools import lru_cache
from typing import NamedTuple

import numpy as np
from numba import njit

from finpath.config.model import Depth
from finpath.grid.grid import SEABED_QUANTILES, Grid

KNOT_COUNT = len(SEABED_QUANTILES)
MIN_LAYER_THICKNESS_M = np.float32(1e-4)
T3_PEAK_DENSITY = np.float32(2 / np.pi / np.sqrt(3))
T3_SQUARED_SCALE = 0.63
"""The squared scale of the t distribution with 3 degrees of freedom that best fits a standard normal."""
_WINDOW_TOLERANCE_M = 1e-3
"""Windows include their ends, in single precision too."""


class DepthWindows(NamedTuple):
    """The published depth likelihood at each step. Arrays have shape (steps,).

    With s the fraction of a cell's seabed inside the window, the likelihood is
    (inlier × s ^ effective_sample_fraction + outlier) ^ weight.
    """

    shallowest: np.ndarray
    deepest: np.ndarray
    """The limits of the window, in metres."""
    inlier: np.ndarray
    outlier: np.ndarray
    """Densities per metre."""
    weight: np.ndarray
    """0 where there is no reading, or where it repeats the last."""
    effective_sample_fraction: np.ndarray
    """1, unless `model.depth_autocorrelation` lowers it."""


class DepthMixture(NamedTuple):
    """The default depth likelihood at each step. Arrays have shape (steps,)."""

    reading: np.ndarray
    """The seabed depth in metres that the reading implies, if the animal is on the bottom."""
    squared_scale: np.ndarray
    """Of the reading's error, in square metres."""
    bottom_probability: np.ndarray
    outlier: np.ndarray
    weight: np.ndarray
    """As in `DepthWindows`."""


def compute_half_width(depth: Depth, reading_m: float) -> float:
    """Compute half of the range of seabed depths, in metres, that a benthic animal's reading admits."""
    height_m = 0 if depth.above_seabed == "any" else depth.above_seabed
    survey_error_m = float(np.hypot(depth.error.survey, depth.error.relative * reading_m))
    return depth.error.fixed + survey_error_m + (height_m + depth.below_seabed) / 2


def compute_depth_mixture(
    readings: np.ndarray, depth: Depth, grid: Grid, added_error_m: float, bottom_probability: float
) -> DepthMixture:
    """Convert the windows of a `depth` block to the terms of the default likelihood.

    Args:
        readings: Depths in metres, with shape (steps,), and NaN where there is none.
        depth: The block. With `above_seabed: any`, no reading is on the bottom.
        grid: The grid, with a bathymetry.
        added_error_m: Added to the half-width of each window.
        bottom_probability: The probability that a reading was made on the seabed.
    """
    if depth.above_seabed == "any":
        depth = depth.model_copy(update={"above_seabed": 0.0})
        bottom_probability = 0
    windows = compute_depth_windows(readings, depth, grid)
    half_width = (windows.deepest - windows.shallowest) / 2
    # With half of the half-width as its scale, a t distribution with 3 degrees of freedom puts 86% inside the window.
    scale = np.maximum(half_width + added_error_m, 0.1) / 2
    return DepthMixture(
        reading=windows.shallowest + half_width,
        squared_scale=scale**2,
        bottom_probability=np.full_like(scale, bottom_probability),
        outlier=np.maximum(windows.outlier, 1e-9),
        weight=windows.weight,
    )


def compute_mixture_likelihood(mixture: DepthMixture, seabed_m: np.ndarray, variance_m2: np.ndarray) -> np.ndarray:
    """Compute the tempered density of each reading at each position (equation 10 of docs/model.md).

    Args:
        mixture: The readings.
        seabed_m: The mean depth of the seabed at each position.
        variance_m2: Its variance within each position.

    Returns:
        Shape (steps, positions).
    """
    reading, squared_scale, bottom_probability, outlier, weight = (values[:, None] for values in mixture)
    scale = np.sqrt(squared_scale + T3_SQUARED_SCALE * variance_m2)
    residual = (reading - seabed_m) / scale
    on_bottom = T3_PEAK_DENSITY / (1 + residual**2 / 3) ** 2 / scale
    is_deep_enough = 0.5 - 0.5 * residual / np.sqrt(2 + residual**2)
    in_water_column = is_deep_enough / np.maximum(np.maximum(seabed_m, reading), 1)
    return (bottom_probability * on_bottom + (1 - bottom_probability) * in_water_column + outlier) ** weight


def compute_depth_windows(readings: np.ndarray, depth: Depth, grid: Grid) -> DepthWindows:
    """Compute the seabed depths that each reading admits: equations 11 and 12 of Lavender et al. (2023).

    Args:
        readings: Depths in metres, with shape (steps,), and NaN where there is none.
        depth: The `depth` block, with nothing left to fit.
        grid: The grid, with a bathymetry.
    """
    max_depth_m = _find_max_depth(grid)
    depths_m = np.nan_to_num(readings)
    error_m = depth.error.fixed + np.hypot(depth.error.survey, depth.error.relative * depths_m) + _WINDOW_TOLERANCE_M
    shallowest = depths_m + depth.offset - error_m - depth.below_seabed
    if depth.above_seabed == "any":
        deepest = np.full_like(depths_m, 1e6)
        width = np.full_like(depths_m, max_depth_m)
    else:
        deepest = depths_m + depth.offset + error_m + depth.above_seabed
        width = deepest - shallowest
    if depth.repeats_within is None:
        is_counted = ~np.isnan(readings)
    else:
        is_counted = find_changed_readings(readings, depth.repeats_within)
    windows = DepthWindows(
        shallowest=shallowest,
        deepest=deepest,
        inlier=(1 - depth.outliers) / width,
        outlier=np.full_like(depths_m, depth.outliers / max_depth_m),
        weight=is_counted * depth.weight,
        effective_sample_fraction=np.ones_like(depths_m),
    )
    return DepthWindows._make(values.astype(np.float32) for values in windows)


@lru_cache(maxsize=2)
def _find_max_depth(grid: Grid) -> float:
    assert grid.seabed_quantiles is not None
    return max(float(np.nanmax(grid.seabed_quantiles[-1])), 1.0)


@njit(cache=True, nogil=True)
def find_changed_readings(readings: np.ndarray, tolerance_m: float) -> np.ndarray:
    """Mark the readings that differ by over `tolerance_m` from the last marked one, so that slow drift counts."""
    is_changed = np.zeros(len(readings), np.bool_)
    last_reading = np.inf
    for step, reading in enumerate(readings):
        if abs(reading - last_reading) > tolerance_m + 1e-9:
            is_changed[step] = True
            last_reading = reading
    return is_changed


def create_empty_windows(step_count: int) -> DepthWindows:
    """Return windows of weight 0 for `step_count` steps."""
    return DepthWindows(*np.zeros((len(DepthWindows._fields), step_count), np.float32))


def compute_bathymetry_knots(grid: Grid, depth: Depth) -> np.ndarray:
    """Compute the depths in metres that divide each cell's seabed into layers of equal area.

    Unsurveyed water may have any depth that occurs elsewhere on the grid.

    Args:
        grid: The grid, with a bathymetry.
        depth: With `seabed: centre`, all of a cell's knots are its one depth.

    Returns:
        float32, with shape (KNOT_COUNT, cells).
    """
    assert grid.seabed is not None and grid.seabed_quantiles is not None
    knots = (
        grid.seabed_quantiles if depth.seabed == "range" else np.broadcast_to(grid.seabed, (KNOT_COUNT, *grid.shape))
    )
    unsurveyed = np.nanmax(grid.seabed_quantiles[-1]) * np.array(SEABED_QUANTILES, np.float32)[:, None, None]
    return np.where(np.isnan(knots), unsurveyed, knots).astype(np.float32, copy=False).reshape(KNOT_COUNT, -1)


@njit(inline="always")
def compute_layer_fraction(
    top: np.float32, inverse_thickness: np.float32, shallowest: np.float32, deepest: np.float32
) -> np.float32:
    """Compute the fraction of the layer that starts at depth `top` which lies between `shallowest` and `deepest`."""
    zero = np.float32(0)
    one = np.float32(1)
    above_deepest = min(max((deepest - top) * inverse_thickness, zero), one)
    above_shallowest = min(max((shallowest - top) * inverse_thickness, zero), one)
    return above_deepest - above_shallowest


@njit(cache=True, nogil=True, error_model="numpy")
def compute_window_fraction(knots: np.ndarray, cell: int, shallowest: np.float32, deepest: np.float32) -> np.float32:
    """Compute the fraction of a cell's seabed that lies between `shallowest` and `deepest` metres."""
    fraction = np.float32(0)
    for layer in range(KNOT_COUNT - 1):
        top = knots[layer, cell]
        inverse_thickness = np.float32(1) / max(knots[layer + 1, cell] - top, MIN_LAYER_THICKNESS_M)
        fraction += compute_layer_fraction(top, inverse_thickness, shallowest, deepest)
    return fraction / np.float32(KNOT_COUNT - 1)


@njit(cache=True, nogil=True)
def compute_depth_likelihood(windows: DepthWindows, knots: np.ndarray, step: int, cell: int) -> float:
    """Compute the published likelihood of the reading at `step` in `cell`, from `compute_bathymetry_knots`."""
    if windows.weight[step] == 0:
        return 1.0
    fraction = compute_window_fraction(knots, cell, windows.shallowest[step], windows.deepest[step])
    return compute_reading_density(windows, step, fraction)


@njit(cache=True, nogil=True)
def compute_reading_density(windows: DepthWindows, step: int, fraction: np.float32) -> float:
    """Compute the likelihood of the reading at `step` in a cell with `fraction` of its seabed inside the window."""
    weight = windows.weight[step]
    if fraction > 0 and windows.effective_sample_fraction[step] < 1:
        fraction **= windows.effective_sample_fraction[step]
    density = float(windows.inlier[step] * fraction + windows.outlier[step])
    return density if weight == 1 else density**weight
